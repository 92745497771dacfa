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
    keep_versions: int | None = None,
    model_config_file: StrPath | None = None,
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

    The candidate must beat a constant and meet the bounds, on enough rows that it did not learn
    from. It must break no caller of the live version, and not lose to it beyond the tolerance.

    A refusal is no exception: `passed` is false, no version is added or removed, and `versions`
    lists the refusal. A model that is live already is not published again, so it is safe to retry.

    Args:
        model: The candidate: a version folder, or its parent for the live version.
        to: The serving folder. Its live version is the highest that loads.
        data: Labelled rows that neither version was trained on: a file, folder or glob of tables
            or TFRecords, or data in memory. With `events`, the later events.
        events: For a recommender, the earlier events, which give the users' histories.
        users: With `events`, the users' features, and any columns to slice by.
        slice: Columns on each of whose values the candidate must not lose either.
        min: Lower bounds on metrics, such as `{"auc": 0.75, "bought/auc": 0.7}`.
        max: Upper bounds on metrics, such as `{"log_loss": 0.4}`.
        tolerance: The loss allowed against the live version, such as `{"log_loss": "1%"}`. The
            defaults are 0.005 of AUC, 0.01 of multiclass accuracy, 2% of a loss or an error, and
            5% of a recommender's NDCG and hit rate.
        slice_tolerance: The loss allowed on a slice. By default it is twice `tolerance`.
        min_slice_rows: Slices with fewer rows are not compared.
        allow: Failed checks to waive, each by its `allowance`, such as `"signatures"`.
        keep_versions: After a pass, removes all but this many of the newest versions. The live
            version, the one that `rollback` would restore, labelled versions, and versions with
            files that widedeep did not write always stay. By default nothing is removed.
        model_config_file: The server's model config. `keep_versions` keeps the versions that its
            labels and `specific` policies name. A `models.config` in `to` is always read, and so
            are the labels that `serve` has noted there.
        group: A column such as the user, for ranking metrics. By default it is that of training;
            "" for none.
        k: The last rank at which NDCG and recall are measured, or the items that a user gets.
        threshold: The score above which a binary model predicts the positive class.
        label: The first label's column, if not that of training.
        weight: The example weights' column, if not that of training; "" for none.
        sampled_negatives: The share of the negative rows that `data` keeps.
        report: An HTML file to write, which compares the candidate with the live version.
        set: Table options for this data, such as `{"data.decimal": ","}`.

    Returns:
        The verdict with each check, the new version's folder, and what was removed and kept.

    Raises:
        WideDeepError: If the candidate, the data, the serving folder or a model config cannot be
            used. Also if an old version cannot be removed; the candidate is then published.
    """
    options = label, weight, slice, group, k, threshold, report, set, sampled_negatives
    request = EvaluationRequest(data, *options, events=events, users=users)
    rules = GateOptions(min, max, tolerance, slice_tolerance, min_slice_rows)
    return promote_version(model, to, request, rules, allow, keep_versions, model_config_file)
