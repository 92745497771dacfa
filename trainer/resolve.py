"""The first stage: from the user's arguments to a complete config."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from widedeep.config import Config, Overrides, assignments
from widedeep.config.model import USER_BLOCK
from widedeep.core import StrPath, WideDeepError, logger
from widedeep.data.events.converted import ConvertedEvents
from widedeep.data.events.inference import infer_events
from widedeep.data.events.training import EventTables, OpenTables, TrainingEvents
from widedeep.data.holdout.choice import Holdout
from widedeep.data.holdout.chooser import choose_holdout, choose_order
from widedeep.data.inference.infer import infer_config
from widedeep.data.inference.partial_config import load_config
from widedeep.data.progress import stage
from widedeep.data.sources import Source, open_source
from widedeep.data.storage import list_files
from widedeep.trainer.advice import advising
from widedeep.trainer.fit.stop_metric import StopMetric
from widedeep.trainer.monitors.base import Monitor
from widedeep.trainer.resume import Arguments, arguments_of, refuse, resumed_config
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.run import Run
from widedeep.trainer.warm_start.parent import Parent

if TYPE_CHECKING:
    import keras


@dataclass(frozen=True, kw_only=True)
class TrainingRequest:
    """The arguments of `api.train` that decide what is trained."""

    train: Any
    eval: Any = None
    eval_sampled_negatives: float | None = None
    test: Any = None
    config: StrPath | Config | None = None
    labels: Sequence[str] = ()
    categorical: Sequence[str] = ()
    ignore: Sequence[str] = ()
    include: Sequence[str] = ()
    overrides: Overrides = ()
    warm_start: StrPath | None = None
    # Writes the model directory `warm_start`, if that is to be imported first.
    import_parent: Callable[[], object] | None = None
    # The default signature of the version that stands for `warm_start`.
    parent_signature: str | None = None
    # Raises if the model of a config could not be exported as the user asked.
    check_export: Callable[[Config], None] | None = None
    overwrite: bool = False
    # The user's Keras layer, in place of the block.
    layer: "keras.layers.Layer | None" = None
    monitor: Monitor = field(default_factory=Monitor)

    def check_paths(self) -> None:
        """Reports a wrong path before any long work."""
        tables = vars(self.train).values() if isinstance(self.train, EventTables) else [self.train]
        for data in (*tables, self.eval, self.test):
            if isinstance(data, str | Path):
                list_files(data)


@dataclass(frozen=True)
class Resolved:
    """A config whose labels and features are known, though not yet its sizes and step sizes."""

    config: Config
    arguments: Arguments
    source: Source
    # Whether the features were picked from the source's columns.
    chose_features: bool
    # The ensemble's size, if a stored model has fixed it.
    members: int | None
    holdout: Holdout
    eval_sampled_negatives: float | None
    parent: Parent | None
    layer: "keras.layers.Layer | None"
    # Where the parent lies. A resumed run reads it only if it must.
    warm_start: StrPath | None = None
    events: TrainingEvents | ConvertedEvents | None = None


def resolve(request: TrainingRequest, folder: ModelDir, run: Run | None) -> Resolved:
    """`run` is the one to resume. Then nothing is inferred, and no data is read."""
    if request.overwrite and isinstance(request.config, str | Path):
        folder.refuse_own_file(request.config)
    if run and not run.inputs:
        raise WideDeepError(
            f"{folder.path} holds an imported Estimator. To train on from it, give it as "
            "--warm_start, and another --model_dir."
        )
    if run and run.layer and request.layer is None:
        raise WideDeepError(run.layer.needed(folder.path))
    given, overrides = load_config(request.config), assignments(request.overrides)
    if request.layer is not None:
        block = overrides.get("model.block", given and given.model.block)
        if block not in (None, USER_BLOCK):
            raise WideDeepError(f"network= takes the place of model.block, which is {block!r}.")
        overrides["model.block"] = USER_BLOCK
    flags = request.labels, request.categorical, request.ignore
    arguments = arguments_of(given, *flags, overrides, request.include)

    parent = None if run else read_parent(request, folder)
    events: TrainingEvents | ConvertedEvents | None = None
    if run:
        config, members = resumed_config(folder.path, run, arguments), run.resolved.model.members
        events, chose_features = _resumed_events(request, folder, run, config), False
        source = events.source() if events else open_source(request.train, config.data)
    else:
        if parent:
            parent.refuse_other_data(isinstance(request.train, EventTables))
            parent.refuse_changed_keys(overrides)
            given = given or (None if request.labels else parent.config)
            overrides = parent.inherited_keys(given, request.labels) | overrides
        kept = parent.config.features if parent else ()
        group = overrides.get("data.group", given and given.data.group)
        with advising(group, parent.config if parent else None):
            given_all = request.train, given, *flags, overrides, request.include
            if isinstance(request.train, EventTables):
                inferred, events = infer_events(*given_all, parent.plan.events if parent else None)
            else:
                inferred = infer_config(*given_all, kept)
        config, source, chose_features = inferred.config, inferred.source, inferred.chose_features
        members = parent.plan.config.model.members if parent else None

    if config.model.block == USER_BLOCK and request.layer is None:
        raise WideDeepError(
            f'model.block = "{USER_BLOCK}" stands for a Keras layer. Give it as network= to '
            "api.train, or remove the key."
        )
    if config.needs_whole_groups and not config.data.group:
        raise WideDeepError("This loss compares the rows of a request. Give its column as --group.")
    StopMetric.of(config)  # a wrong name is reported before the data is converted
    if request.check_export:
        request.check_export(config)
    if parent:
        parent.refuse_changed_contract(config)
    share = _eval_sampled_negatives(request, config)
    if config.events and not events:
        events = ConvertedEvents.of(source, config)
        if request.eval is not None or request.test is not None:
            raise WideDeepError(
                "The histories of --eval and --test go on from the training events, so give those "
                "as --events, and not as shards."
            )
    holdout = run.holdout if run else Holdout()
    if not run and request.eval is None:
        with stage("Choosing the validation rows"):
            sample = inferred.table_stats
            holdout = events.holdout if events else choose_holdout(source, config, sample)
        logger.info("Validating on %s.", holdout.reason)
    elif not run and (config.model.auto_crosses or config.target_encodings):
        holdout = choose_order(source, config, inferred.table_stats)
    return Resolved(
        *(config, arguments, source, chose_features and not events, members, holdout, share),
        *(parent, request.layer, request.warm_start, events),
    )


def _resumed_events(
    request: TrainingRequest, folder: ModelDir, run: Run, config: Config
) -> TrainingEvents | None:
    if not isinstance(request.train, EventTables):
        return None
    if not config.events:
        refuse(folder.path, ["it was trained on rows, and not on events"])
    learned = None
    if origin := run.origin.parent:  # the rows' histories go on from the parent's
        learned = Parent.again(request.warm_start or "", origin.model_id).plan.events
    return TrainingEvents(OpenTables.of(request.train, config.data), config, learned)


def _eval_sampled_negatives(request: TrainingRequest, config: Config) -> float | None:
    """Their share of positives cannot tell sampled rows from those of a quieter day."""
    share = request.eval_sampled_negatives
    label = next((each for each in config.labels.values() if each.sampled_negatives), None)
    if label and request.eval is not None and share is None:
        raise WideDeepError(
            f"The training rows keep {label.sampled_negatives:g} of the negatives of "
            f"{label.column!r}. Say what the --eval rows keep: --eval_sampled_negatives "
            f"{label.sampled_negatives:g} if they were sampled alike, or 1 if not."
        )
    if share is None:
        return None
    if not (isinstance(share, Real) and 0 < share <= 1):
        raise WideDeepError(
            f"--eval_sampled_negatives must be above 0 and at most 1, got {share!r}."
        )
    if share < 1 and not (label and request.eval is not None):
        raise WideDeepError(
            "--eval_sampled_negatives needs --eval, and a label with sampled_negatives."
        )
    return float(share) if label and request.eval is not None else None


def read_parent(request: TrainingRequest, folder: ModelDir) -> Parent | None:
    if request.warm_start is None:
        return None
    if (source := ModelDir(request.warm_start)).path.resolve() == folder.path.resolve():
        raise WideDeepError("--warm_start must be another directory than --model_dir.")
    parent = Parent.read(source)
    if parent.layer and request.layer is None:
        raise WideDeepError(parent.layer.needed(request.warm_start))
    return replace(parent, default_signature=request.parent_signature or parent.default_signature)
