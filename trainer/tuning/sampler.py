"""Proposes the next trial, with Optuna's tree-structured Parzen estimator."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from widedeep.trainer.tuning.study import Study, Trial

# The defaults are a good start, so few trials are drawn at random.
_RANDOM_TRIALS = 4


def propose(study: Study, as_loss: Callable[[float], float], seed: int) -> dict[str, int] | None:
    """Choices that no trial has had, or None if there are no more.

    They depend only on the seed and the trials so far, so a resumed study proposes the same.
    """
    tried = [trial.choices for trial in study.trials]
    if len(tried) >= math.prod(map(len, study.space.values())):
        return None
    ranges: dict[str, BaseDistribution] = {
        key: IntDistribution(0, len(values) - 1) for key, values in study.space.items()
    }
    random = np.random.default_rng([seed, len(tried)])
    with _quiet_optuna():
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, multivariate=True, seed=int(random.integers(2**31))
        )
        history = optuna.create_study(sampler=sampler)
        history.add_trials([_frozen(trial, ranges, as_loss) for trial in study.trials])
        choices = history.ask(ranges).params
    while choices in tried:
        key = list(study.space)[random.integers(len(study.space))]
        choices[key] = int(random.integers(len(study.space[key])))
    return choices


def _frozen(
    trial: Trial, ranges: dict[str, BaseDistribution], as_loss: Callable[[float], float]
) -> FrozenTrial:
    # The sampler ignores a failed trial, and would go there again. It ranks these last instead.
    loss = math.inf if trial.state == "failed" or trial.score is None else as_loss(trial.score)
    return create_trial(
        state=TrialState.COMPLETE, params=trial.choices, distributions=ranges, value=loss
    )


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
