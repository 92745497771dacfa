"""The checks that a candidate must pass. Whatever cannot be measured overall counts as failed."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from widedeep.core import WideDeepError, suggest
from widedeep.evaluation.metrics.kinds import kind_of
from widedeep.evaluation.metrics.metric_sets import MetricSet
from widedeep.evaluation.report.wording import SIGNIFICANCE, number
from widedeep.evaluation.results import Check, Comparison, Evaluation, LabelEvaluation, Slice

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
    """Limits by metric. With several labels, a metric is named `LABEL/METRIC`."""

    minimums: Mapping[str, float] = field(default_factory=dict)
    maximums: Mapping[str, float] = field(default_factory=dict)
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    slice_tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    min_slice_rows: int = MIN_SLICE_ROWS

    def checks(self, result: Evaluation) -> list[Check]:
        checks = list(self._bounds(result))
        tests = sum(_find(result, name)[0].baseline is not None for name in self.tolerances)
        for name, tolerance in self.tolerances.items():
            head, metric = _find(result, name)
            if head.baseline is None:
                checks.append(_defined(name, head, metric))
            else:
                allowed = tolerance.of(head.baseline.metrics[metric] or 0.0)
                checks.append(_no_loss(name, head, metric, allowed, tests))
        return checks + list(self._slices(result))

    def _bounds(self, result: Evaluation) -> Iterator[Check]:
        for word, sign, bounds in (("at least", 1, self.minimums), ("at most", -1, self.maximums)):
            for name, bound in bounds.items():
                head, metric = _find(result, name)
                value = head.metrics[metric]
                passed = value is not None and sign * value >= sign * bound
                yield Check(f"{name} {word} {bound:g}", passed, _defined(name, head, metric).detail)

    def _slices(self, result: Evaluation) -> Iterator[Check]:
        heads = {label: head for label, head in result.by_label().items() if head.baseline}
        tests = {label: list(self._slice_tests(result, head)) for label, head in heads.items()}
        count = sum(map(len, tests.values()))
        for label, head in heads.items():
            for part, name, metric in tests[label]:
                assert part.baseline and head.baseline
                # A percentage of an easy slice's tiny loss would be no tolerance at all.
                live = max(abs(of.metrics[metric] or 0.0) for of in (part.baseline, head.baseline))
                allowed = self.slice_tolerances[name].of(live)
                where = f"{name} where {part.column} is {part.value}"
                yield _no_loss(where, part, metric, allowed, count)
            compared = {part.column for part, _, _ in tests[label]}
            yield from self._small_slices(head, compared, f" for {label}" if result.labels else "")

    def _slice_tests(
        self, result: Evaluation, head: LabelEvaluation
    ) -> Iterator[tuple[Slice, str, str]]:
        for part in head.slices:
            for name in self.slice_tolerances if part.rows >= self.min_slice_rows else ():
                owner, metric = _find(result, name)
                # A slice of one class has no AUC, but its log loss still shows a worse model.
                if owner is head and metric in part.differences:
                    yield part, name, metric

    def _small_slices(
        self, head: LabelEvaluation, compared: Collection[str], whose: str
    ) -> Iterator[Check]:
        for column in dict.fromkeys(part.column for part in head.slices):
            sizes = [part.rows for part in head.slices if part.column == column]
            name, least = f"slices of {column}{whose}", self.min_slice_rows
            small = [rows for rows in sizes if rows < least]
            if column not in compared:
                why = f"the largest has {max(sizes):,} rows, and --min_slice_rows is {least:,}"
                yield Check(name, False, f"none could be compared: {why}")
            elif small:
                left = f"{len(small):,} of {len(sizes):,} ({sum(small):,} rows) are not compared"
                yield Check(name, True, f"{left}, as they have under {least:,} rows")


def _find(result: Evaluation, name: str) -> tuple[LabelEvaluation, str]:
    """The label and the metric that a limit is on."""
    label, _, metric = name.rpartition("/")
    return result.labels[label] if label else result, metric


def _defined(name: str, result: Comparison, metric: str) -> Check:
    value = result.metrics[metric]
    detail = f"undefined: {result.undefined[metric]}" if value is None else number(value)
    return Check(f"{name} is defined", value is not None, detail)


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


def parse_gate(
    metric_set: MetricSet, options: GateOptions, labels: Mapping[str, MetricSet] | None = None
) -> Gate:
    """`metric_set` is the first label's. `labels` holds each label's, as `Evaluation` does."""
    minimums, maximums, tolerances, slice_tolerances, min_slice_rows = options
    if min_slice_rows < 1:
        raise WideDeepError(f"--min_slice_rows must be at least 1, got {min_slice_rows}.")
    labels = labels or {}
    sets = {f"{label}/": each for label, each in labels.items()} if len(labels) > 1 else {}
    first = next(iter(sets), "")
    # What may be typed, with the name that it stands for.
    names = {name: first + name for name in metric_set.names}
    for label, each in labels.items():
        names |= {f"{label}/{name}": f"{label}/{name}" if sets else name for name in each.names}
    comparable = {
        typed: name
        for typed, name in names.items()
        if not name.rpartition("/")[2].startswith("calibration")
    }
    defaults = {
        prefix + name: tolerance
        for prefix, each in (sets or {"": metric_set}).items()
        for name, tolerance in each.task.tolerances.items()
    }
    overall = _parse("tolerance", defaults, comparable)
    overall |= _parse("tolerance", tolerances, comparable)
    lowest = {metric: bound.amount for metric, bound in _parse("min", minimums, names).items()}
    highest = {metric: bound.amount for metric, bound in _parse("max", maximums, names).items()}
    wider = {m: replace(t, amount=t.amount * SLICE_TOLERANCE_FACTOR) for m, t in overall.items()}
    on_slices = wider | _parse("slice_tolerance", slice_tolerances, comparable)
    return Gate(lowest, highest, overall, on_slices, min_slice_rows)


def _parse(flag: str, limits: Limits, metrics: Mapping[str, str]) -> dict[str, Tolerance]:
    if isinstance(limits, Mapping):
        limits = [f"{metric}={value}" for metric, value in limits.items()]
    is_bound, parsed = flag in ("min", "max"), {}
    for limit in [limits] if isinstance(limits, str) else limits:
        metric, _, text = (part.strip() for part in limit.rpartition("="))
        try:
            amount = float(text if is_bound else text.removesuffix("%"))
        except ValueError:
            amount = math.nan
        if not (metric and math.isfinite(amount)) or (amount < 0 and not is_bound):
            example = "auc=0.9" if is_bound else "auc=0.005 or log_loss=2%"
            raise WideDeepError(f"--{flag} takes metric=number, such as {example}, got {limit!r}.")
        if metric not in metrics:
            raise WideDeepError(f"--{flag} cannot take {metric!r} here. {suggest(metric, metrics)}")
        parsed[metrics[metric]] = Tolerance(amount, text.endswith("%"))
    return parsed
