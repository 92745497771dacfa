"""`widedeep tune`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from widedeep.api._events import EventArguments
from widedeep.api._json import json_document
from widedeep.api._model import Model
from widedeep.api._train import (
    check_export_flags,
    parent_keys,
    publish,
    score_export,
    signature_check,
    split_flags,
)
from widedeep.config import Config, Overrides
from widedeep.core import StrPath, WideDeepError
from widedeep.data.inference.config_text import check_replaceable, write_config
from widedeep.data.inference.partial_config import Labels, label_names, names_of, with_flags
from widedeep.trainer.resolve import TrainingRequest
from widedeep.trainer.stored.trained import TrainedModel
from widedeep.trainer.tuning.budget import Budget
from widedeep.trainer.tuning.pipeline import run_tuning
from widedeep.trainer.tuning.study_dir import Study

if TYPE_CHECKING:
    import pandas as pd

    from widedeep.evaluation.report.notebook import Evaluation


@dataclass(frozen=True, kw_only=True)
class TuneResult:
    """What `tune` returns.

    Attributes:
        model_dir: The model directory, which holds the best trial.
        export: The version folder, or its URI. None without `export_dir`.
        metric: What the scores measure on the validation rows: `train.stop_metric`, or else "loss".
        default_score: The score of the first trial, which has the default settings.
        best_score: The score of the best trial.
        best_trial: The best trial's number in `trials`. The first is 0.
        changes: The keys in which the best trial differs from the first, as `set` takes them.
        config: The best trial's config. With it and the same data, `train` gives `model` again.
        model: The best trial's model.
        model_id: A digest of that model, as `versions` shows it for the export.
        trials: A row for each trial, with its `state`, `score`, `repeat_score`, `epochs`,
            `seconds`, the searched keys and any `error`.
        test: The export's evaluation on `test`, if that was given.
    """

    model_dir: Path
    export: Path | str | None
    metric: str
    default_score: float
    best_score: float
    best_trial: int
    changes: dict[str, Any]
    config: Config = field(repr=False)
    model: Model = field(repr=False, compare=False)
    model_id: str
    trials: "pd.DataFrame" = field(repr=False, compare=False)
    test: "Evaluation | None" = None

    def to_dict(self) -> dict[str, Any]:
        """What `tune --json` prints: all but `config` and `model`, as built-in types."""
        values = {name: v for name, v in vars(self).items() if name not in ("config", "model")}
        values["trials"] = self.trials.reset_index().to_dict("records")
        return json_document(values | {"test": self.test and self.test.to_dict()})


def tune(
    *,
    train: Any = None,
    model_dir: StrPath,
    events: Any = None,
    user: str | None = None,
    item: str | None = None,
    time: str | None = None,
    users: Any = None,
    items: Any = None,
    minutes: float | None = None,
    trials: int | None = None,
    output: StrPath | None = None,
    eval: Any = None,
    eval_sampled_negatives: float | None = None,
    test: Any = None,
    config: StrPath | Config | None = None,
    label: Labels | None = None,
    group: str | None = None,
    positive: str | int | None = None,
    categorical: Iterable[str] = (),
    ignore: Iterable[str] = (),
    include: Iterable[str] = (),
    split_time: str | None = None,
    split_key: str | None = None,
    set: Overrides = (),
    export_dir: StrPath | None = None,
    default_signature: str | None = None,
    warm_start: StrPath | None = None,
    overwrite: bool = False,
) -> TuneResult:
    """Searches the settings that the config leaves open, and keeps the best model in `model_dir`.

        result = tune(train=frame, label="clicked", model_dir="out/tuned", minutes=10)
        print(result.default_score, result.best_score, result.changes)

    It stops after `minutes` or `trials`, whichever comes first. They count over all calls on
    `model_dir`, so the same call resumes, and a larger budget goes on. The first trial is what
    `train` gives, and another trial must beat it with two seeds.

    Args:
        train: The training rows, in any form that `api.train` takes.
        model_dir: The folder for the trials and the best model, on a local or mounted disk.
        events: In place of `train`, a table of events from which to learn to recommend.
        user: The column of `events` that names the user.
        item: The column of `events` that names the item.
        time: The column of `events` that has the time.
        users: A table with a row for each user, and the user's features.
        items: A table with a row for each item to recommend, and the item's features.
        minutes: Stop after this many minutes. The export and the test come on top.
        trials: Stop after this many trials.
        output: Write the best config to this TOML file.
        eval: Validation data, on which trials are judged. Without it, training rows are held out.
        eval_sampled_negatives: The share of the negative rows that `eval` keeps, or 1 if it keeps
            all. Required with `eval` if a label has `sampled_negatives`.
        test: Labelled data on which to score the export at the end. It needs `export_dir`.
        config: A TOML file or a `Config`. The keys that it gives are not searched.
        label: The column to predict, or a list of such columns. The rest is inferred.
        group: The column that names each row's request, for ranking. It is no feature.
        positive: The class whose probability is the first label's score. By default it is inferred.
        categorical: Columns to treat as categories.
        ignore: Columns to leave out.
        include: Columns to keep although they look like leaks.
        split_time: Validate on the latest rows by this column, as for `api.train`.
        split_key: Validate on all rows of some values of this column, as for `api.train`.
        set: Config keys, such as `{"train.epochs": 3}`. They are not searched.
        export_dir: Publish the best model as the next version of this folder or URI.
        default_signature: The signature that answers callers who name none, as for `export`. It
            needs `export_dir`.
        warm_start: The model from whose weights every trial starts, as for `api.train`.
        overwrite: Start afresh, in place of the search that `model_dir` holds.

    Returns:
        The trials, and the best one's score, config and model.

    Raises:
        WideDeepError: An argument, the config or the data is wrong, or `model_dir` holds another
            run or is in use.
    """
    budget = Budget(minutes, trials)
    check_export_flags(export_dir, model_dir, test, default_signature)
    if output is not None:
        check_replaceable(output, "tune")
        if isinstance(config, str | Path) and Path(config).resolve() == Path(output).resolve():
            raise WideDeepError(
                "--output must be another file than --config, which resuming reads."
            )
    splits = split_flags(split_time, split_key, eval)
    log = EventArguments(events, user, item, time, users, items)
    request = TrainingRequest(
        train=log.or_rows("train", train, **splits),
        eval=eval,
        eval_sampled_negatives=eval_sampled_negatives,
        test=test,
        config=config,
        labels=label_names(label),
        categorical=names_of(categorical),
        ignore=names_of(ignore),
        include=names_of(include),
        overrides=with_flags(set, positive, group=group, **splits, **log.columns),
        **parent_keys(warm_start, model_dir, overwrite, label, config),
        check_export=signature_check(default_signature),
        overwrite=overwrite,
    )
    with run_tuning(request, model_dir, budget) as tuner:
        study, trained = tuner.study, TrainedModel.read(tuner.folder)
        first, best = study.trials[0], study.trials[study.best]
        best_config = tuner.config(best)
        if output is not None:
            write_config(best_config, output)
        version = publish(trained, export_dir, default_signature)
    assert first.score is not None and best.score is not None
    defaults = study.settings(first)
    return TuneResult(
        model_dir=tuner.folder.path,
        export=version,
        metric=tuner.metric.name,
        default_score=first.score,
        best_score=best.score,
        best_trial=best.number,
        changes={key: v for key, v in study.settings(best).items() if v != defaults[key]},
        config=best_config,
        model=Model(trained),
        model_id=trained.model_id(),
        trials=_trials_frame(study),
        test=score_export(version, request),
    )


def _trials_frame(study: Study) -> "pd.DataFrame":
    import pandas as pd

    rows = [
        {
            **trial.model_dump(include={"state", "score", "repeat_score"}),
            "epochs": trial.curve[-1][0] if trial.curve else None,
            "seconds": trial.seconds,
            **study.settings(trial),
            "error": trial.error,
        }
        for trial in study.trials
    ]
    numbers = dict.fromkeys(["score", "repeat_score", "epochs"], float)
    return pd.DataFrame(rows).astype(numbers).rename_axis("trial")
