"""Picks the scores that are logged from a signature's outputs."""

from collections.abc import Mapping

import numpy as np

from widedeep.core import Schema, Task, task_of
from widedeep.core.schema import LOG_PREFIX, LOGGED_SCORE

# Those of `predict`, then those of the `classification` and `regression` signatures.
_OUTPUTS = ("probabilities", "predictions", "scores", "outputs")


def copy_scores(
    outputs: Mapping[str, np.ndarray], schema: Schema | None, rows: int
) -> dict[str, bytes]:
    """For each key to log, all rows' scores as 32-bit floats."""
    floats = {
        name: array
        for name, array in outputs.items()
        if array.dtype.kind == "f" and array.size and array.shape[:1] == (rows,)
    }
    first = _pick(floats, "", task_of(schema) if schema else None)
    if first is None and len(floats) == 1:
        (first,) = floats.values()
    found = {LOGGED_SCORE: first}
    for label in schema.labels if schema else ():
        found[f"{LOG_PREFIX}{label.name}/score"] = _pick(floats, f"{label.name}/", task_of(label))
    return {
        key: scores.astype("<f4", copy=False).tobytes()
        for key, scores in found.items()
        if scores is not None
    }


def _pick(outputs: Mapping[str, np.ndarray], prefix: str, task: Task | None) -> np.ndarray | None:
    for name in _OUTPUTS:
        if (scores := outputs.get(prefix + name)) is not None:
            # A foreign model's two `scores` may be in any order.
            is_binary = task.has_positive_class if task else name == "probabilities"
            return scores[:, 1] if is_binary and scores.shape[1:] == (2,) else scores
    return None
