"""Decides whether a command may go on with the run that a model directory holds."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from widedeep.config import Config
from widedeep.core import WideDeepError
from widedeep.model.layer_description import LayerDescription

# Keys of a run's `inputs`.
TRAINING_DATA, VALIDATION_DATA = "training data", "validation data"
# These change how long or how fast a run trains, but no step of it.
_FREE_KEYS: dict[str, Any] = {
    "train": {"epochs", "max_steps", "cache", "checkpoint_seconds"},
    "data": {"reshuffle"},  # the fingerprint tells whether the rows come in the same order
    "label": {"positive"},  # which `classes` repeats
    "other_labels": {"__all__": {"positive"}},
}


def refuse_changed_config(folder: Path, then: Config, now: Config) -> None:
    stored, given = (config.model_dump(mode="json", exclude=_FREE_KEYS) for config in (then, now))
    _refuse(folder, [f"{key} was {a!r} and is now {b!r}" for key, a, b in _changes(stored, given)])


def refuse_changed_inputs(folder: Path, then: dict[str, Any], now: dict[str, Any]) -> None:
    _refuse(folder, [f"the {key} changed, from {a} to {b}" for key, a, b in _changes(then, now)])


def refuse_changed_layer(folder: Path, then: LayerDescription, now: LayerDescription) -> None:
    _refuse(folder, list(filter(None, [now.difference_from(then)])))


def _refuse(folder: Path, changes: list[str]) -> None:
    if changes:
        more = f", and {len(changes) - 3} more differ" if len(changes) > 3 else ""
        raise WideDeepError(
            f"{folder} holds another run: {'; '.join(changes[:3])}{more}. To replace it, give "
            "--overwrite (in Python, overwrite=True). Or give a new --model_dir, with "
            f"--warm_start {folder} to start from this model."
        )


def _changes(then: Any, now: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then | now:
            yield from _changes(then.get(key), now.get(key), f"{path}.{key}" if path else key)
    elif then != now:
        yield path, _brief(then), _brief(now)


def _brief(value: Any) -> Any:
    return {key: v for key, v in value.items() if v} if isinstance(value, dict) else value
