"""Publishing an export if it passes the gate."""

from typing import Any

from widedeep.config import Overrides
from widedeep.core import StrPath
from widedeep.evaluation.evaluator import EvaluationRequest
from widedeep.evaluation.gate.checks import MIN_SLICE_ROWS, GateOptions, Limits
from widedeep.evaluation.gate.promotion import Promotion, promote_version
from widedeep.evaluation.inputs import Names


def promote(
    *,
    model: StrPath,
    to: StrPath,
    data: Any,
    events: Any = None,
    users: Any = None,
    slice: Names = (),
    min: Limits = (),
    max: Limits = (),
    tolerance: Limits = (),
    slice_tolerance: Limits = (),
    min_slice_rows: int = MIN_SLICE_ROWS,
    allow: Names = (),
    group: str | None = None,
    k: int = 10,
    threshold: float = 0.5,
    label: str | None = None,
    weight: str | None = None,
    sampled_negatives: float | None = None,
    report: StrPath | None = None,
    set: Overrides = (),
) -> Promotion:
    """Publishes `model` as the next version of `to`, if it passes every check.

        result = api.promote(model="out/export", to="out/live", data="new.csv", min={"auc": 0.75})
        if not result.passed:
            print([check for check in result.checks if not check.passed])

    A refusal is no exception: it leaves `to` as it was, and `passed` is false. A model that is
    live already is not published again, so it is safe to retry.

    Args:
        model: The candidate: a version folder, or its parent for the live version.
        to: The serving folder. Its live version is the highest that loads.
        data: Labelled rows that neither version was trained on. With `events`, later events.
        slice: Columns on each of whose slices the candidate must not lose either.
        min: Lower bounds on metrics, such as `{"auc": 0.75, "bought/auc": 0.7}`.
        max: Upper bounds on metrics.
        tolerance: The loss allowed against the live version, such as `{"log_loss": "1%"}`.
        slice_tolerance: The same on a slice. By default it is twice `tolerance`.
        min_slice_rows: Smaller slices are not compared.
        allow: Refusals to waive, each by its check's `allowance`, such as `"signatures"`.

    The other arguments are those of `evaluate`.
    """
    options = label, weight, slice, group, k, threshold, report, set, sampled_negatives
    request = EvaluationRequest(data, *options, events=events, users=users)
    rules = GateOptions(min, max, tolerance, slice_tolerance, min_slice_rows)
    return promote_version(model, to, request, rules, allow)
