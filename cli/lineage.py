"""Prints where versions came from."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from widedeep.core import listed, printable
from widedeep.evaluation.report.wording import number
from widedeep.export.lineage.listing import Lineage, Version
from widedeep.export.lineage.records import GateVerdict
from widedeep.export.lineage.refusals import Refusal
from widedeep.trainer.stored.run import DataOrigin

_HEADLINE = ("loss", "auc", "gauc", "log_loss", "accuracy", "rmse", "mae")
_OF_RECOMMENDERS = ("hit_rate", "ndcg")
_SHOWN_REFUSALS = _SHOWN_CHECKS = 5


def print_versions(versions: Sequence[Version]) -> None:
    for at, version in enumerate(versions):
        print(("\n" if at else "") + f"Version {version.number}" + (" (live)" * version.is_live))
        lines = [("fault", version.fault)] if version.fault else []
        _print_lines([*lines, *_summary(version.lineage)] or [("lineage", "none is recorded")])


def print_refusals(refusals: Sequence[Refusal]) -> None:
    for at, refusal in enumerate(refusals[:_SHOWN_REFUSALS]):
        print(("\n" if at else "") + f"Refused at {printable(refusal.refused)}")
        _print_lines(list(_refusal(refusal)))
    if earlier := refusals[_SHOWN_REFUSALS:]:
        print(f"\n--json lists {len(earlier)} more that were refused earlier.")


def print_lineage(lineage: Lineage | None) -> None:
    if not lineage:
        return
    checks = lineage.gate.checks if lineage.gate else []
    lines = [*_summary(lineage), *(("", f"{check.name}: {check.detail}") for check in checks)]
    lines += [("" if at else "config", line) for at, line in enumerate(_settings(lineage.config))]
    if lines:
        print("Lineage")
        _print_lines(lines)


def _print_lines(lines: Sequence[tuple[str, str]]) -> None:
    for title, text in lines:
        print(f"  {title:<12}{printable(text)}")


def _summary(lineage: Lineage) -> Iterator[tuple[str, str]]:
    if lineage.restores is not None:
        yield "rollback", f"a copy of version {lineage.restores}"
    if lineage.model_id:
        yield "model id", lineage.model_id
    if lineage.exported:
        yield "exported", " from ".join(filter(None, [lineage.exported, lineage.model_dir]))
    if lineage.data:
        yield "data", _data(lineage.data)
        if lineage.validation:
            yield "eval data", _data(lineage.validation)
        parent = lineage.parent
        names = [parent.model_dir, f"model id {parent.model_id}"] if parent else ["none"]
        yield "warm start", ", ".join(filter(None, names))
    if lineage.metrics:
        yield "validation", _metrics(lineage.metrics)
    if lineage.gate:
        yield from _verdict(lineage.gate)
    elif lineage.model_id:
        yield "gate", "no verdict is recorded"


def _data(data: DataOrigin) -> str:
    return f"{_rows(data.rows, data.paths)}, fingerprint {data.fingerprint}"


def _rows(rows: int, paths: Sequence[str] | None, unit: str = "rows") -> str:
    if paths is None:
        return f"{rows:,} {unit}"
    return f"{rows:,} {unit} " + (f"of {listed(paths, 3)}" if paths else "in memory")


def _verdict(gate: GateVerdict) -> Iterator[tuple[str, str]]:
    against = _against(gate.live)
    allowed = f", with --allow {','.join(gate.allowed)}" if gate.allowed else ""
    yield "gate", f"passed {len(gate.checks)} checks {against} at {gate.promoted}{allowed}"
    yield "", _scores(gate.metrics, gate.rows, gate.data)


def _refusal(refusal: Refusal) -> Iterator[tuple[str, str]]:
    yield "candidate", refusal.candidate
    if refusal.model_id:
        yield "model id", refusal.model_id
    failed = [check for check in refusal.checks if not check.passed]
    yield "gate", f"failed {len(failed)} of {len(refusal.checks)} checks {_against(refusal.live)}"
    if refusal.rows is not None:
        yield "", _scores(refusal.metrics, refusal.rows, refusal.data)
    for check in failed[:_SHOWN_CHECKS]:
        yield "failed", f"{check.name}: {check.detail}"
    if more := failed[_SHOWN_CHECKS:]:
        yield "", f"and {len(more)} more, which --json lists"


def _against(live: int | None) -> str:
    return "as the first version" if live is None else f"against version {live}"


def _scores(metrics: Mapping[str, float | None], rows: int, data: Sequence[str] | None) -> str:
    unit = "users" if _recommends(metrics) else "rows"
    return f"{_metrics(metrics)} on {_rows(rows, data, unit)}"


def _metrics(metrics: Mapping[str, float | None]) -> str:
    kinds = {name: name.rpartition("/")[2].partition("@")[0] for name in metrics}
    headline = _HEADLINE + (_OF_RECOMMENDERS if _recommends(metrics) else ())
    shown = [name for name in metrics if kinds[name] in headline]
    return ", ".join(f"{name} {number(metrics[name])}" for name in shown)


def _recommends(metrics: Mapping[str, float | None]) -> bool:
    return any(name.startswith("hit_rate@") for name in metrics)


def _brief(value: object) -> str:
    text = repr(value)
    return textwrap.shorten(text, 80, placeholder=" ...]") if isinstance(value, list) else text


def _settings(config: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """A line for each table of the config, without the keys that are empty or off."""
    tables = {key: value for key, value in config.items() if isinstance(value, dict)}
    keys = {k: v for k, v in config.items() if k not in tables and v is not False and v != []}
    if prefix and keys:
        yield f"{prefix[:-1]}: " + ", ".join(
            f"{key}={_brief(value)}" for key, value in keys.items()
        )
    for name, table in tables.items():
        yield from _settings(table, f"{prefix}{name}.")
    for cross in () if prefix else config.get("crosses", ()):
        yield from _settings(cross, "crosses.")
