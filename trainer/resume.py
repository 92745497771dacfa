"""Decides whether a command may go on with the run that a model directory holds."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from widedeep.config import Config, Overrides
from widedeep.core import WideDeepError
from widedeep.core.cells import to_builtin
from widedeep.core.names import spelled_as
from widedeep.data.inference.partial_config import as_categorical, partial_config
from widedeep.trainer.stored.run import Inputs, Run

# The config keys that the user gave, nested as in the TOML file, and the columns to `ignore`
# and to `include`.
Arguments = dict[str, Any]
_Change = tuple[tuple[str, ...], Any, Any]
# These change how long or how fast a run trains, but no step of it.
_FREE_KEYS: dict[str, Any] = {
    "train": {"epochs", "max_steps", "cache", "checkpoint_seconds"},
    "label": {"positive"},  # which `classes` repeats
    "other_labels": {"__all__": {"positive"}},
}


def arguments_of(
    config: Config | None,
    labels: Sequence[str] = (),
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    overrides: Overrides = (),
    include: Sequence[str] = (),
) -> Arguments:
    given = partial_config(config, labels, overrides)
    if labels or config:
        given.check()
    values = to_jsonable_python(given.model_dump(exclude_unset=True), fallback=to_builtin)
    features = values.setdefault("features", {})
    for name in categorical:
        name = spelled_as(name, features)
        features[name] = as_categorical(features.get(name, {}))
    return values | {"ignore": sorted(ignore), "include": sorted(include)}


def resumed_config(folder: Path, run: Run, arguments: Arguments) -> Config:
    """The run's config, with each argument that has changed put into it. Few may differ then."""
    stored, changes = run.config, list(_changes(run.arguments, arguments))
    values = stored.model_dump(mode="json", exclude_defaults=True)
    features = values["features"]
    for name in stored.histories:  # which have another default
        features[name]["side"] = stored.features[name].side
    # `tune` searches the keys that are left out, so one that is given must stay so at its default.
    settings = _changes({}, {key: arguments.get(key) for key in ("model", "train")})
    for (section, *path), then, now in (*changes, *settings):
        if section == "ignore":
            refuse(folder, [f"{name!r} was ignored" for name in then or () if name not in now])
        elif section == "include":
            refuse(folder, [f"{name!r} was included" for name in then or () if name not in now])
            refuse(
                folder,
                [f"{n!r} was no feature" for n in now if spelled_as(n, features) not in features],
            )
        elif section == "features":
            _put(features, [spelled_as(path[0], features), *path[1:]], now)
        else:
            _put(values, [section, *path], now)
    gone = run.arguments.get("features", {}).keys() - arguments["features"].keys()
    gone = {name for name in gone if "type" not in features.get(spelled_as(name, features), ())}
    for name in (*arguments["ignore"], *gone):
        features.pop(spelled_as(name, features), None)
    try:
        config = Config.from_dict(values)
    except WideDeepError:  # the new arguments do not fit what was inferred from the old
        refuse(folder, [_described(change) for change in changes])
        raise
    refuse_changed_config(folder, stored, config)
    return config


def refuse_changed_config(folder: Path, then: Config, now: Config) -> None:
    stored, given = (config.model_dump(mode="json", exclude=_FREE_KEYS) for config in (then, now))
    names = stored["features"].keys() ^ given["features"].keys()
    added = [f"{n!r} was {'a' if n in then.features else 'no'} feature" for n in sorted(names)]
    refuse(folder, added or [_described(change) for change in _changes(stored, given)])


def refuse_changed_inputs(folder: Path, then: Inputs, now: Inputs) -> None:
    changed = [key for key in then if then[key] != now.get(key, then[key])]
    refuse(folder, [f"the {key} changed, from {then[key]} to {now[key]}" for key in changed])


def refuse(folder: Path, changes: Sequence[str]) -> None:
    if changes:
        more = f", and {len(changes) - 3} more differ" if len(changes) > 3 else ""
        raise WideDeepError(
            f"{folder} holds another run: {'; '.join(changes[:3])}{more}. To replace it, give "
            "--overwrite (in Python, overwrite=True). Or give a new --model_dir, with "
            f"--warm_start {folder} to start from this model."
        )


def _changes(then: Any, now: Any, path: tuple[str, ...] = ()) -> Iterator[_Change]:
    """The keys that differ, with their two values. None stands for a key that is left out."""
    if isinstance(then, dict) or isinstance(now, dict):
        then, now = then or {}, now or {}
        for key in then | now:
            yield from _changes(then.get(key), now.get(key), (*path, key))
    elif then != now:
        yield path, then, now


def _put(values: dict[str, Any], path: Sequence[str], value: Any) -> None:
    """None removes the key."""
    for section in path[:-1]:
        values = values.setdefault(section, {})
    values.pop(path[-1], None)
    values.update({} if value is None else {path[-1]: value})


def _described(change: _Change) -> str:
    path, then, now = change
    return f"{'.'.join(path)} was {then!r} and is now {now!r}"
