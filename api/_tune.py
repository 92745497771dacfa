"""`widedeep tune`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from widedeep.api._events import EventArguments
from widedeep.api._import import warm_start_keys
from widedeep.api._model import Model
from widedeep.api._train import check_export_flags, publish, score_export, split_flags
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
    model_dir: Path
    # The version folder, or its URI. None without `export_dir`.
    export: Path | str | None
    # What the scores measure, on the validation rows: `train.stop_metric`, or else "loss".
    metric: str
    default_score: float
    best_score: float
    # Its number in `trials`. The defaults are 0.
    best_trial: int
    # The keys in which the best trial differs from the defaults, as `set=` takes them.
    changes: dict[str, Any]
    # With it and the same data, `train` gives `model` again.
    config: Config = field(repr=False)
    model: Model = field(repr=False, compare=False)
    # A row for each: `state`, `score`, `repeat_score`, `epochs`, `seconds`, the keys and `error`.
    trials: "pd.DataFrame" = field(repr=False, compare=False)
    test: "Evaluation | None" = None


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
    warm_start: StrPath | None = None,
    overwrite: bool = False,
) -> TuneResult:
    """Searches the settings that the config leaves open, and keeps the best model in `model_dir`.

        result = tune(train=frame, label="clicked", model_dir="out/tuned", minutes=10)
        print(result.default_score, result.best_score, result.changes)

    It stops after `minutes` or `trials`, whichever comes first. They count over all calls on
    `model_dir`, so the same call resumes, and a larger budget goes on. `output` is a TOML file for
    the best config. The other arguments are those of `train`, which is the first trial.
    """
    budget = Budget(minutes, trials)
    check_export_flags(export_dir, model_dir, test)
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
        **warm_start_keys(warm_start, model_dir, overwrite, label, config),
        overwrite=overwrite,
    )
    with run_tuning(request, model_dir, budget) as tuner:
        study, trained = tuner.study, TrainedModel.read(tuner.folder)
        first, best = study.trials[0], study.trials[study.best]
        best_config = tuner.config(best)
        if output is not None:
            write_config(best_config, output)
        version = publish(trained, export_dir)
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
