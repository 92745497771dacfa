"""The checks that a candidate must pass. Whatever cannot be measured overall counts as failed."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from widedeep.core import WideDeepError, suggest
from widedeep.evaluation.report.notebook import Evaluation
from widedeep.evaluation.report.wording import SIGNIFICANCE, number
from widedeep.evaluation.results import LabelEvaluation, Slice
from widedeep.export.lineage.records import Check
from widedeep.metrics.comparison import Comparison
from widedeep.metrics.kinds import kind_of
from widedeep.metrics.metric_sets import Metrics

# `metric=value` strings as on the command line, or a mapping.
Limits = str | Iterable[str] | Mapping[str, float | str]

# Retraining moves a slice's metrics more than the whole's.
SLICE_TOLERANCE_FACTOR = 2
MIN_SLICE_ROWS = 200
# The rows must rule out a loss of this many tolerances.
_REAL_LOSS_FACTOR = 2
_OF_CALLERS = (
    *("task", "wire_kinds", "signatures", "default_signature", "outputs", "labels", "context"),
    *("shared_outputs", "new_features"),
)
_OF_EVIDENCE = ("weight", "group", "overlap", "rows", "constant", "undefined", "loss", "slices")
# Each one's name, with when to give it.
ALLOWANCES = {
    **dict.fromkeys(_OF_CALLERS, "If no caller relies on it"),
    **dict.fromkeys(_OF_EVIDENCE, "To publish all the same"),
}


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
    # The tasks' own tolerances. A tighter one asks for no more rows than these do.
    defaults: Mapping[str, Tolerance] = field(default_factory=dict)

    def checks(self, result: Evaluation) -> list[Check]:
        checks = list(self._bounds(result))
        tests = sum(_find(result, name)[0].baseline is not None for name in self.tolerances)
        for name, tolerance in self.tolerances.items():
            head, metric = _find(result, name)
            if head.baseline is None:
                checks.append(_defined(name, head, metric))
            else:
                live = head.baseline.metrics[metric] or 0.0
                checks.append(_no_loss(name, head, metric, tolerance.of(live), tests))
                if checks[-1].passed and name in self.defaults:
                    allowed = max(tolerance.of(live), self.defaults[name].of(live))
                    checks += _too_few_rows(name, head, metric, allowed)
        return checks + list(self._slices(result))

    def without_features(self, result: Evaluation, absent: Sequence[str]) -> Iterator[Check]:
        """`result` is of the candidate when it is not sent the features `absent`."""
        for name, tolerance in self.tolerances.items():
            head, metric = _find(result, name)
            if head.baseline:
                allowed = tolerance.of(head.baseline.metrics[metric] or 0.0)
                where = f"{name} for callers who do not send {', '.join(absent)}"
                yield Check(where, *_within(head, metric, allowed), "new_features")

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
                yield replace(_no_loss(where, part, metric, allowed, count), allowance="slices")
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
                largest = f"{max(sizes):,} {head.unit}"
                why = f"the largest has {largest}, and --min_slice_rows is {least:,}"
                yield Check(name, False, f"none could be compared: {why}", "slices")
            elif small:
                left = f"{len(small):,} of {len(sizes):,} ({sum(small):,} {head.unit})"
                why = f"as they have under {least:,} {head.unit}"
                yield Check(name, True, f"{left} are not compared, {why}", "slices")


def _find(result: Evaluation, name: str) -> tuple[LabelEvaluation, str]:
    """The label and the metric that a limit is on."""
    label, _, metric = name.rpartition("/")
    return result.labels[label] if label else result, metric


def _defined(name: str, result: Comparison, metric: str) -> Check:
    value = result.metrics[metric]
    detail = f"undefined: {result.undefined[metric]}" if value is None else number(value)
    return Check(f"{name} is defined", value is not None, detail, "undefined")


def _no_loss(name: str, result: Comparison, metric: str, allowed: float, tests: int) -> Check:
    """Fails on a loss beyond `allowed` that is significant among `tests` tests (Bonferroni)."""
    assert result.baseline
    for whose, measured in (("candidate", result), ("live version", result.baseline)):
        if reason := measured.undefined.get(metric):
            return Check(name, False, f"undefined for the {whose}: {reason}", "undefined")
    passed, detail = _within(result, metric, allowed)
    if passed:
        return Check(name, True, detail, "loss")
    if (p_value := result.differences[metric].p_value) is None:
        return Check(name, False, f"{detail}, with no interval to tell it from chance", "loss")
    corrected = min(p_value / 2 * tests, 1.0)  # one-sided
    if corrected >= SIGNIFICANCE:
        return Check(name, True, f"{detail} but not significant (p = {corrected:.2g})", "loss")
    shown = "< 1e-10" if corrected < 1e-10 else f"= {corrected:.2g}"
    return Check(name, False, f"{detail} and significant (p {shown})", "loss")


def _within(result: Comparison, metric: str, allowed: float) -> tuple[bool, str]:
    if not (result.baseline and metric in result.differences):
        return False, "undefined"
    loss = _as_loss(metric, result.differences[metric].value)
    detail = f"{number(result.metrics[metric])}, live {number(result.baseline.metrics[metric])}"
    if loss <= 0:
        return True, f"{detail}: no loss"
    side = "within" if loss <= allowed else "beyond"
    return loss <= allowed, f"{detail}: a loss of {number(loss)}, {side} {number(allowed)}"


def _too_few_rows(name: str, result: LabelEvaluation, metric: str, allowed: float) -> list[Check]:
    """A loss that is not significant may yet be large, if its interval is wide."""
    change, title = result.differences[metric], f"enough {result.unit} for {name}"
    if change.interval is None:
        return [Check(title, False, "they give no interval", "rows")]
    worst = max(_as_loss(metric, end) for end in change.interval)
    if worst <= _REAL_LOSS_FACTOR * allowed:
        return []
    detail = f"they leave open a loss of {number(worst)}, over twice the tolerance"
    if allowed:
        needed = result.rows * ((change.interval[1] - change.value) / allowed) ** 2
        detail += f". Give about {float(f'{max(needed, 2 * result.rows):.2g}'):,.0f} {result.unit}"
    return [Check(title, False, detail, "rows")]


def _as_loss(metric: str, change: float) -> float:
    return -change if kind_of(metric).better == "higher" else change


class GateOptions(NamedTuple):
    """The gate's flags, as `promote` takes them."""

    minimums: Limits = ()
    maximums: Limits = ()
    tolerances: Limits = ()
    slice_tolerances: Limits = ()
    min_slice_rows: int = MIN_SLICE_ROWS


def parse_gate(
    metric_set: Metrics, options: GateOptions, labels: Mapping[str, Metrics] | None = None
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
        for name, tolerance in each.tolerances.items()
    }
    of_tasks = _parse("tolerance", defaults, comparable)
    overall = of_tasks | _parse("tolerance", tolerances, comparable)
    lowest = {metric: bound.amount for metric, bound in _parse("min", minimums, names).items()}
    highest = {metric: bound.amount for metric, bound in _parse("max", maximums, names).items()}
    wider = {m: replace(t, amount=t.amount * SLICE_TOLERANCE_FACTOR) for m, t in overall.items()}
    on_slices = wider | _parse("slice_tolerance", slice_tolerances, comparable)
    return Gate(lowest, highest, overall, on_slices, min_slice_rows, of_tasks)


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
        if check.passed or not (name := check.allowance):
            results.append(check)
        elif name in allowed:
            results.append(replace(check, passed=True, detail=f"allowed: {check.detail}"))
            needed.add(name)
        else:
            hint = f"{ALLOWANCES[name]}, give --allow {name}"
            results.append(replace(check, detail=f"{check.detail}. {hint}"))
    return results, sorted(needed)
