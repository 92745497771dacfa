"""The keys that are searched, their values, and the choice of each trial's values."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from widedeep.config import Config, KeysConfig, OptimizerConfig
from widedeep.trainer.tuning.study_dir import Study, Trial

_RATE_FACTORS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
_DEEP_RATE_FACTORS = (1 / 4, 1 / 2, 1, 2, 4)
# Gradients are summed, so this counts in rows: it holds back the weights of rare values.
_L2 = (0.0, 1.0, 4.0, 16.0, 64.0)
# The share of a weight that a step takes off, at the default rate.
_STEP_DECAYS = {"deep": (0, 1e-4, 3e-4, 1e-3, 3e-3), "embeddings": (0, 3e-4, 1e-3, 3e-3, 1e-2)}
_DROPOUTS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.4)
# The defaults are a good start, so few trials are drawn at random.
_RANDOM_TRIALS = 4


def search_space(
    given: Config, resolved: Config, *, keeps_shape: bool, keeps_batch_size: bool
) -> dict[str, list[Any]]:
    """The keys that matter to this model and that `given` leaves open. `resolved` has defaults."""
    model, train = resolved.model, resolved.train
    space: dict[str, list[Any]] = {}
    if model.type != "deep":
        space |= _optimizer("wide", train.wide, _RATE_FACTORS)
    if model.type != "wide":
        space |= _optimizer("deep", train.deep, _DEEP_RATE_FACTORS)
        if _has_embeddings(resolved):
            space |= _optimizer("embeddings", train.embeddings, _RATE_FACTORS)
        if _embedding_dim_applies(given) and not keeps_shape:
            dim = model.embedding_dim or 1
            space["model.embedding_dim"] = [dim // 2, dim, 2 * dim, *([4 * dim] * (dim <= 16))]
        if model.block in (None, "dense") and model.hidden_units:
            space["model.dropout"] = sorted({*_DROPOUTS, model.dropout or 0.0})
            if not keeps_shape:
                space["model.hidden_units"] = _layer_sizes(list(model.hidden_units))
                space["model.activation"] = ["relu", "silu"]
    if given.train.embeddings.optimizer != "ftrl":  # l2 needs FTRL named in its own section
        space.pop("train.embeddings.l2", None)
    # Another batch size would change what the user's counts of steps mean.
    if not (keeps_batch_size or given.train.max_steps or given.train.validate_every):
        size = train.batch_size or 1
        space["train.batch_size"] = [size // 2, size, 2 * size]
    return {key: values for key, values in space.items() if not is_set(given, key)}


def default_choices(space: dict[str, list[Any]], resolved: Config) -> dict[str, int]:
    """The default's place among each key's values."""
    values = resolved.model_dump(mode="json", include={"model", "train"})
    return {
        key: options.index(reduce(dict.get, key.split("."), values) or 0)  # type: ignore[arg-type]
        for key, options in space.items()
    }


def _optimizer(
    part: str, config: OptimizerConfig, factors: Iterable[float]
) -> dict[str, list[Any]]:
    rate = config.learning_rate or 0.0
    space = {"learning_rate": _multiples(rate, factors)}
    if config.optimizer == "ftrl":
        space["l2"] = list(_L2)
    elif config.weight_decay:
        space["weight_decay"] = _multiples(config.weight_decay, _DEEP_RATE_FACTORS)
    else:
        decays = _STEP_DECAYS.get(part, _STEP_DECAYS["embeddings"])
        space["weight_decay"] = [float(f"{decay / rate:.2g}") for decay in decays]
    return {f"train.{part}.{key}": values for key, values in space.items()}


def _multiples(value: float, factors: Iterable[float]) -> list[float]:
    return [value if factor == 1 else float(f"{value * factor:.3g}") for factor in factors]


def _layer_sizes(units: list[int]) -> list[list[int]]:
    """Narrower, the default, deeper, wider, and both."""
    narrow, wide = [max(1, n // 2) for n in units], [2 * n for n in units]
    return [narrow, units, [units[0], *units], wide, [wide[0], *wide]]


def _has_embeddings(config: Config) -> bool:
    sides = [feature.side for feature in config.features_of(KeysConfig).values()]
    columns = config.feature_columns.values()
    sides += [each.side for each in columns if each.side and each.type == "embedding"]
    return any(side in ("both", "deep") for side in sides) or any(
        cross.side != "wide" for cross in config.crosses
    )


def _embedding_dim_applies(given: Config) -> bool:
    """Whether a category takes `model.embedding_dim`, and none must match one that does not."""
    attending = {*given.histories, *given.histories.values()}
    deep = {n: f for n, f in given.features_of(KeysConfig).items() if f.side in ("both", "deep")}
    tied = [f for name, f in deep.items() if f.shared_embedding or name in attending]
    is_open = any(feature.embedding_dim is None for feature in deep.values())
    return is_open and not any(feature.embedding_dim for feature in tied)


def is_set(config: Config, key: str) -> bool:
    *path, name = key.split(".")
    section: Any = reduce(getattr, path, config)
    return name in section.model_fields_set and getattr(section, name) is not None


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
