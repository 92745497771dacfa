"""How figures read, in the terminal, in the report and in the gate's checks."""

import math
from collections.abc import Sequence
from dataclasses import replace

from widedeep.evaluation.drift.features import DISTINCT, LENGTH
from widedeep.evaluation.results import (
    Change,
    DataDrift,
    Drift,
    LabelEvaluation,
    ModelEvaluation,
    Slice,
    Targets,
)
from widedeep.metrics.comparison import Comparison
from widedeep.metrics.kinds import kind_of

SIGNIFICANCE = 0.05


def number(value: float | None, sign: str = "") -> str:
    """Four decimals, but more for tiny values and fewer for large ones."""
    if value is None:
        return "undefined"
    if 0 < abs(value) < 1e-5 or abs(value) >= 1e12 or not math.isfinite(value):
        return f"{value:{sign}.1e}"
    magnitude = math.floor(math.log10(abs(value))) if value else 0
    decimals = max(4 - magnitude, 0) if magnitude > 0 else max(4, 1 - magnitude)
    return f"{value:{sign},.{decimals}f}"


def interval(ends: tuple[float, float] | None, sign: str = "") -> str:
    return f"{number(ends[0], sign)} to {number(ends[1], sign)}" if ends else ""


def percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def before_and_after(moved: Change) -> tuple[str, str]:
    formats = {DISTINCT: "{:,.0f}".format, LENGTH: "{:,.1f}".format}
    spell = formats.get(moved.statistic, percent)
    return spell(moved.before), spell(moved.after)


def rows_text(result: DataDrift) -> str:
    worth = f" (in requests, so worth {result.independent_rows:,})"
    return f"{result.rows:,} rows{worth if result.independent_rows < result.rows else ''}"


def unmoved_text(unmoved: Sequence[Drift], moved: Sequence[Drift]) -> str:
    """One line in place of the features that have not moved. A date's parts count as one."""
    count = len({drift.column for drift in unmoved} - {drift.column for drift in moved})
    if not count:
        return "The other parts of these features show no drift"
    verb = "feature shows" if count == 1 else "features show"
    line = f"{count:,} {'other ' if moved else ''}{verb} no drift"
    is_sure = all(drift.level == "stable" for drift in unmoved)
    return line if is_sure else f"{line}, but there are too few rows to be sure"


def sampling_note(result: ModelEvaluation, head: LabelEvaluation) -> str:
    assert result.sampled_negatives
    if result.sampled_negatives == 1:
        return "The rows keep all their negatives."
    times = f"{1 / result.sampled_negatives:.4g} times"
    note = f"A row that is negative for {result.sampled_label} counts {times}, to undo sampling."
    if any("@" in name for name in head.metrics):
        note += " NDCG, recall@k and MRR rank the kept rows only, so they stay biased."
    return note


def against_popular(result: LabelEvaluation | Slice) -> Comparison:
    """The same metrics, with the popular items as their baseline."""
    assert result.popular
    return replace(result, baseline=result.popular, differences=result.popular.differences)


def targets_notes(targets: Targets) -> list[str]:
    """What the recommendations were measured against."""
    notes = [
        f"The users made {targets.count:,} later choices, out of {targets.offered_items:,} items."
    ]
    if targets.new_users:
        share = f"{targets.new_users:,} ({percent(targets.new_users / targets.users)})"
        notes.append(f"Users without a history, who get the popular items: {share}.")
    reasons = {"not on offer": targets.not_offered, "in the user's history": targets.seen}
    if missed := sum(reasons.values()):
        why = " and ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        share = percent(missed / targets.count)
        notes.append(f"{share} of the choices cannot be recommended, and count as misses: {why}.")
    return notes


def change(result: Comparison, metric: str) -> str:
    """The difference from the baseline, with its verdict and its margin of error."""
    if not (found := result.differences.get(metric)):
        return ""
    margin = f" ±{number(found.interval[1] - found.value)}" if found.interval else ""
    return f"{verdict(result, metric)} {number(found.value, '+')}{margin}".strip()


def verdict(result: Comparison, metric: str, level: float = SIGNIFICANCE) -> str:
    """`better` or `worse` than the baseline where the difference is significant, else nothing."""
    found, better = result.differences.get(metric), kind_of(metric).better
    if not found or found.p_value is None or found.p_value >= level:
        return ""
    if better == "one":
        value = result.metrics[metric] or 0.0
        return "better" if abs(value - 1) < abs(value - found.value - 1) else "worse"
    return "better" if (found.value > 0) == (better == "higher") else "worse"
