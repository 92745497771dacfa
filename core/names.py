"""Finds features in a row whose keys are nested, or in another letter case."""

import unicodedata
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from widedeep.core.cells import to_builtin
from widedeep.core.errors import WideDeepError


def normalize_name(name: str) -> str:
    """What two spellings of a column's name have in common."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def as_object(cell: Any) -> Mapping[Any, Any] | None:
    """A cell's own keys and values, if it is a dict or a Spark Row."""
    return cell if isinstance(cell, Mapping) else cell.asDict() if hasattr(cell, "asDict") else None


class NameMatcher:
    """Reads `{"User": {"age": 3}}` as `{"user.age": 3}`, as the table readers do."""

    def __init__(self, features: Collection[str]) -> None:
        self._features = features
        self._alike: dict[str, list[str]] = {}
        for name in features:
            self._alike.setdefault(normalize_name(name), []).append(name)
        self._parents = {n[:at] for n in self._alike for at in range(len(n)) if n[at] == "."}

    def may_hold_feature(self, key: Any) -> bool:
        return normalize_name(str(key)) in self._alike or self.is_parent(str(key))

    def is_parent(self, path: str) -> bool:
        return normalize_name(path) in self._parents

    def cells(self, row: Mapping[Any, Any]) -> dict[str, Any]:
        """The features that `row` gives. A key that is spelled exactly wins."""
        entries = list(self._entries(row, ""))
        exact = {key: cell for key, cell in reversed(entries) if key in self._features}
        alike: dict[str, Any] = {}
        for key, cell in entries:
            names = () if key in exact else self._alike.get(normalize_name(key), ())
            for name in (name for name in names if name not in exact):
                if name in alike:
                    raise WideDeepError(f"has several keys that spell the feature {name!r}")
                alike[name] = cell
        return alike | exact

    def _entries(self, row: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        yield from ((f"{prefix}{key}", cell) for key, cell in row.items())
        for key, cell in row.items():
            if not self.is_parent(path := f"{prefix}{key}"):
                continue
            if (inner := as_object(cell)) is not None:
                yield from self._entries(inner, f"{path}.")
            elif to_builtin(cell) is None:
                # Everything in an absent object is missing, and the row is still one of features.
                start = normalize_name(path) + "."
                below = (n for n in self._features if normalize_name(n).startswith(start))
                yield from ((name, None) for name in below)


def normalize_spelling(text: str) -> str:
    """What a value has in common with its likely misspellings."""
    return normalize_name(text).strip(". \u200b'\"") or text


def spelled_as(name: str, known: Collection[str]) -> str:
    """The one of `known` that `name` means, or else `name` itself."""
    if name in known:
        return name
    return next((each for each in known if normalize_name(each) == normalize_name(name)), name)
