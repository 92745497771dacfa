"""`evaluate`: scores an export on labelled data."""

from contextlib import ExitStack
from typing import Any

from widedeep.config import Overrides
from widedeep.core import StrPath
from widedeep.evaluation.evaluator import EvaluationRequest, Evaluator
from widedeep.evaluation.exported_model import open_model
from widedeep.evaluation.inputs import Names
from widedeep.evaluation.results import Evaluation


def evaluate(
    *,
    model: StrPath,
    data: Any,
    baseline: StrPath | None = None,
    slice: Names = (),
    group: str | None = None,
    k: int = 10,
    threshold: float = 0.5,
    label: str | None = None,
    weight: str | None = None,
    importance: bool = False,
    report: StrPath | None = None,
    set: Overrides = (),
) -> Evaluation:
    """Measures an export as it will be served, on serialized Examples.

        result = api.evaluate(model="export", data="tomorrow.csv", slice="country")
        print(result.metrics["auc"], result.intervals["auc"])

    Args:
        model: A version folder, or its parent for the newest version.
        data: A file, folder or glob of tables or TFRecords, or data in memory.
        baseline: Another export, to compare with on the same rows.
        slice: Columns by whose values the metrics are broken down.
        group: A column such as the user or the query. It adds GAUC and NDCG, and the intervals
            then count a group's rows as one draw.
        k: The rank at which NDCG stops.
        threshold: The score above which a binary model predicts the positive class.
        label: The label's column, if not that of training. An Estimator export needs it.
        weight: The example weights' column, if not that of training; "" for none.
        importance: Also measures each feature's permutation importance.
        report: An HTML file to write.
        set: Table options for this data, such as `{"data.decimal": ","}`.
    """
    request = EvaluationRequest(
        data=data,
        label=label,
        weight=weight,
        slice=slice,
        group=group,
        k=k,
        threshold=threshold,
        report=report,
        set=set,
    )
    with ExitStack() as stack:
        paths = [model] if baseline is None else [model, baseline]
        models = [stack.enter_context(open_model(path)) for path in paths]
        return Evaluator(models, request).run(importance)
