"""The checks that a candidate must pass. Whatever cannot be measured overall counts as failed."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from widedeep.core import WideDeepError, suggest
from widedeep.evaluation.metrics.kinds import kind_of
from widedeep.evaluation.metrics.metric_sets import MetricSet
from widedeep.evaluation.report.wording import SIGNIFICANCE, number
from widedeep.evaluation.results import Check, Comparison, Evaluation

# `metric=value` strings as on the command line, or a mapping.
Limits = str | Iterable[str] | Mapping[str, float | str]

# Retraining moves a slice's metrics more than the whole's.
SLICE_TOLERANCE_FACTOR = 2
MIN_SLICE_ROWS = 200


@dataclass(frozen=True)
class Tolerance:
    amount: float
    # A percentage of the live version's value.
    relative: bool = False

    def of(self, live: float) -> float:
        return self.amount * abs(live) / 100 if self.relative else self.amount


@dataclass(frozen=True)
class Gate:
    minimums: Mapping[str, float] = field(default_factory=dict)
    maximums: Mapping[str, float] = field(default_factory=dict)
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    slice_tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    min_slice_rows: int = MIN_SLICE_ROWS

    def checks(self, result: Evaluation) -> list[Check]:
        checks = list(self._bounds(result))
        if result.baseline is None:
            return checks + [_defined(result, metric) for metric in self.tolerances]
        for metric, tolerance in self.tolerances.items():
            allowed = tolerance.of(result.baseline.metrics[metric] or 0.0)
            checks.append(_no_loss(metric, result, metric, allowed, len(self.tolerances)))
        return checks + list(self._slices(result))

    def _bounds(self, result: Evaluation) -> Iterator[Check]:
        for word, sign, bounds in (("at least", 1, self.minimums), ("at most", -1, self.maximums)):
            for metric, bound in bounds.items():
                value = result.metrics[metric]
                passed = value is not None and sign * value >= sign * bound
                yield Check(f"{metric} {word} {bound:g}", passed, _defined(result, metric).detail)

    def _slices(self, result: Evaluation) -> Iterator[Check]:
        assert result.baseline
        large = [part for part in result.slices if part.rows >= self.min_slice_rows]
        # A slice of one class has no AUC, but its log loss still shows a worse model.
        tests = [(p, m) for p, m in product(large, self.slice_tolerances) if m in p.differences]
        for part, metric in tests:
            assert part.baseline
            # A percentage of an easy slice's tiny loss would be no tolerance at all.
            live = max(abs(of.metrics[metric] or 0.0) for of in (part.baseline, result.baseline))
            allowed = self.slice_tolerances[metric].of(live)
            name = f"{metric} where {part.column} is {part.value}"
            yield _no_loss(name, part, metric, allowed, len(tests))
        for column in dict.fromkeys(part.column for part in result.slices):
            sizes = [part.rows for part in result.slices if part.column == column]
            name, least = f"slices of {column}", self.min_slice_rows
            small = [rows for rows in sizes if rows < least]
            if not any(part.column == column for part, _ in tests):
                why = f"the largest has {max(sizes):,} rows, and --min_slice_rows is {least:,}"
                yield Check(name, False, f"none could be compared: {why}")
            elif small:
                left = f"{len(small):,} of {len(sizes):,} ({sum(small):,} rows) are not compared"
                yield Check(name, True, f"{left}, as they have under {least:,} rows")


def _defined(result: Comparison, metric: str) -> Check:
    value = result.metrics[metric]
    detail = f"undefined: {result.undefined[metric]}" if value is None else number(value)
    return Check(f"{metric} is defined", value is not None, detail)


def _no_loss(name: str, result: Comparison, metric: str, allowed: float, tests: int) -> Check:
    """Fails on a loss beyond `allowed` that is significant among `tests` tests (Bonferroni)."""
    assert result.baseline
    for whose, measured in (("candidate", result), ("live version", result.baseline)):
        if reason := measured.undefined.get(metric):
            return Check(name, False, f"undefined for the {whose}: {reason}")
    change = result.differences[metric]
    loss = -change.value if kind_of(metric).better == "higher" else change.value
    detail = f"{number(result.metrics[metric])}, live {number(result.baseline.metrics[metric])}"
    if loss <= 0:
        return Check(name, True, f"{detail}: no loss")
    detail += f": a loss of {number(loss)}"
    if loss <= allowed:
        return Check(name, True, f"{detail}, within {number(allowed)}")
    detail += f", beyond {number(allowed)}"
    if change.p_value is None:
        return Check(name, False, f"{detail}, with no interval to tell it from chance")
    corrected = min(change.p_value / 2 * tests, 1.0)  # one-sided
    if corrected >= SIGNIFICANCE:
        return Check(name, True, f"{detail} but not significant (p = {corrected:.2g})")
    shown = "< 1e-10" if corrected < 1e-10 else f"= {corrected:.2g}"
    return Check(name, False, f"{detail} and significant (p {shown})")


class GateOptions(NamedTuple):
    """The gate's flags, as `promote` takes them."""

    minimums: Limits = ()
    maximums: Limits = ()
    tolerances: Limits = ()
    slice_tolerances: Limits = ()
    min_slice_rows: int = MIN_SLICE_ROWS


def parse_gate(metric_set: MetricSet, options: GateOptions) -> Gate:
    minimums, maximums, tolerances, slice_tolerances, min_slice_rows = options
    if min_slice_rows < 1:
        raise WideDeepError(f"--min_slice_rows must be at least 1, got {min_slice_rows}.")
    names = metric_set.names
    comparable = [name for name in names if not name.startswith("calibration")]
    overall = _parse("tolerance", metric_set.task.tolerances, comparable)
    overall |= _parse("tolerance", tolerances, comparable)
    lowest = {metric: bound.amount for metric, bound in _parse("min", minimums, names).items()}
    highest = {metric: bound.amount for metric, bound in _parse("max", maximums, names).items()}
    wider = {m: replace(t, amount=t.amount * SLICE_TOLERANCE_FACTOR) for m, t in overall.items()}
    on_slices = wider | _parse("slice_tolerance", slice_tolerances, comparable)
    return Gate(lowest, highest, overall, on_slices, min_slice_rows)


def _parse(flag: str, limits: Limits, metrics: Sequence[str]) -> dict[str, Tolerance]:
    if isinstance(limits, Mapping):
        limits = [f"{metric}={value}" for metric, value in limits.items()]
    is_bound, parsed = flag in ("min", "max"), {}
    for limit in [limits] if isinstance(limits, str) else limits:
        metric, _, text = (part.strip() for part in limit.partition("="))
        try:
            amount = float(text if is_bound else text.removesuffix("%"))
        except ValueError:
            amount = math.nan
        if not math.isfinite(amount) or (amount < 0 and not is_bound):
            example = "auc=0.9" if is_bound else "auc=0.005 or log_loss=2%"
            raise WideDeepError(f"--{flag} takes metric=number, such as {example}, got {limit!r}.")
        if metric not in metrics:
            raise WideDeepError(f"--{flag} cannot take {metric!r} here. {suggest(metric, metrics)}")
        parsed[metric] = Tolerance(amount, text.endswith("%"))
    return parsed
