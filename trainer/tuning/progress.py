"""Shows a study as it goes: one line for each trial, and nothing from within one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from widedeep.core import logger
from widedeep.trainer.tuning.study_dir import Study, Trial


def log_trial(study: Study, trial: Trial, metric: str) -> None:
    best = study.trials[study.best]
    title = f"Trial {trial.number}" if trial.number else "Trial 0, the defaults"
    lead = "The best so far" if trial is best else f"Best: {best.score:.5g}, trial {best.number}"
    logger.info("%s (%.0f s): %s %s.", title, trial.seconds, _outcome(trial, best, metric), lead)


def _outcome(trial: Trial, best: Trial, metric: str) -> str:
    if trial.state == "failed":
        return f"failed. {trial.error}"
    score = f"validation {metric} {trial.score:.5g}"
    if trial.state == "unfinished":
        return f"{score} when the time ran out."
    if trial.state == "pruned":
        return f"{score}, pruned at epoch {trial.curve[-1][0]:.1f}."
    if trial.repeat_score is None:
        return f"{score}."
    return f"{score}, {'and wins' if trial is best else 'but loses'} with another seed."


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Silences a run, with its progress bar, and gathers its warnings."""
    held: list[str] = []

    def hold(record: logging.LogRecord) -> bool:
        held.append(record.getMessage())
        return False

    level = logger.level
    logger.setLevel(logging.WARNING)
    logger.addFilter(hold)
    try:
        yield held
    finally:
        logger.removeFilter(hold)
        logger.setLevel(level)
