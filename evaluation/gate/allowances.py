"""The ways to break a caller that `promote --allow` can let pass."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from widedeep.core import WideDeepError, suggest
from widedeep.evaluation.results import Check

# Each one's name, with that of the checks that it waives.
ALLOWANCES = {
    "default_signature": ("default signature kept",),
    "signatures": ("signatures kept",),
    "outputs": ("outputs kept",),
    "labels": ("labels kept", "first label kept"),
    "context": ("context kept",),
}
_OF_CHECK = {check: name for name, checks in ALLOWANCES.items() for check in checks}


def parse_allowances(given: str | Iterable[str]) -> set[str]:
    texts = [given] if isinstance(given, str) else given
    names = {name.strip() for text in texts for name in text.split(",")} - {""}
    for name in sorted(names - ALLOWANCES.keys()):
        raise WideDeepError(f"--allow cannot take {name!r}. {suggest(name, ALLOWANCES)}")
    return names


def waived(checks: Iterable[Check], allowed: Collection[str]) -> tuple[list[Check], list[str]]:
    """The checks with `allowed` applied, and those of `allowed` that were needed."""
    results, needed = [], set()
    for check in checks:
        if check.passed or not (name := _OF_CHECK.get(check.name)):
            results.append(check)
        elif name in allowed:
            results.append(replace(check, passed=True, detail=f"allowed: {check.detail}"))
            needed.add(name)
        else:
            hint = f"If no caller relies on it, give --allow {name}"
            results.append(replace(check, detail=f"{check.detail}. {hint}"))
    return results, sorted(needed)
