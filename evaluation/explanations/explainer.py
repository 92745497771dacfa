"""Explains an export's logits, from the export alone."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from widedeep.core import WideDeepError, suggest
from widedeep.data.parallel import ordered_map
from widedeep.evaluation.explanations.shapley import COALITIONS, shapley_plan
from widedeep.evaluation.exported_model import ExportedModel

_CALL_BYTES = 64 * 2**20
_MOST_ROWS = 256


class Contributions(NamedTuple):
    """A row's baseline and contributions add up to its logit."""

    baseline: np.ndarray  # [N]
    by_column: np.ndarray  # [N, columns]


class Explainer:
    """Explains one label: by default the first, and of several classes the predicted one."""

    def __init__(
        self,
        model: ExportedModel,
        label: str | None = None,
        class_name: str | None = None,
        coalitions: int = COALITIONS,
    ) -> None:
        if not model.metadata:
            raise WideDeepError(f"{model.name} was not exported by widedeep, so it cannot explain.")
        if not model.metadata.explanation:
            raise WideDeepError(
                f"{model.name} was exported by a release without explanations. Export its model "
                "directory again; it need not be trained again."
            )
        self._model, self._tensors = model, model.metadata.explanation
        self.columns = self._tensors.columns
        numbers = {name: number for number, name in enumerate(self.columns)}
        self._players = [numbers[name] for name in self._tensors.deep_columns]
        self._plan = shapley_plan(len(self._players), coalitions)
        self._logits = _logit_numbers(model, label, class_name)

    def explain(self, examples: pa.Array) -> Contributions:
        fitting = max(1, _CALL_BYTES // self._tensors.row_bytes)
        rows = min(max(1, fitting // self._plan.count), _MOST_ROWS)
        pieces = (examples[start : start + rows] for start in range(0, len(examples), rows))
        none = Contributions(np.empty(0), np.empty((0, len(self.columns))))
        results = [none, *ordered_map(lambda piece: self._explain(piece, fitting), pieces)]
        return Contributions(*map(np.concatenate, zip(*results, strict=True)))

    def _explain(self, examples: pa.Array, coalitions_at_once: int) -> Contributions:
        tensors, parts = self._tensors, []
        for start in range(0, self._plan.count, coalitions_at_once):
            coalitions = self._plan.coalitions(start, start + coalitions_at_once)
            feeds = {tensors.examples: examples, tensors.coalitions: coalitions}
            wide, deep = self._model.run_tensors(feeds, [tensors.wide, tensors.deep])
            parts.append(deep[:, :, self._logits])
        wide, deep = wide[:, :, self._logits].astype(float), np.concatenate(parts, 1).astype(float)
        rows, best = np.arange(len(examples)), (wide.sum(1) + deep[:, -1]).argmax(1)
        by_column, deep = wide[rows, :, best], deep[rows, :, best]
        by_column[:, self._players] += self._plan.shapley_values(deep)
        return Contributions(deep[:, 0], by_column)


def strongest(found: Contributions, columns: list[str], count: int) -> dict[str, pa.Array]:
    """The columns that `predict --explain` adds: by size of contribution, whatever its sign."""
    order = np.argsort(-np.abs(found.by_column), axis=1, kind="stable")[:, :count]
    values = np.take_along_axis(found.by_column, order, 1).astype(np.float32)
    # Only the baseline of a label with an offset has more digits than a float32.
    narrow = found.baseline.astype(np.float32)
    added = {"baseline": pa.array(narrow if (narrow == found.baseline).all() else found.baseline)}
    for rank in range(order.shape[1]):
        added[f"feature_{rank + 1}"] = pa.array(columns).take(order[:, rank])
        added[f"contribution_{rank + 1}"] = pa.array(values[:, rank])
    return added


def _logit_numbers(model: ExportedModel, label: str | None, class_name: str | None) -> list[int]:
    """The logits among which each row's largest is explained."""
    label = model.labels[0] if label is None else label
    if label not in model.labels:
        raise WideDeepError(f"{model.name} has no label {label!r}. {suggest(label, model.labels)}")
    widths = [task.logits for task in model.tasks]
    head = model.labels.index(label)
    first, classes = sum(widths[:head]), model.tasks[head].classes
    if class_name is None:
        return list(range(first, first + widths[head]))
    if widths[head] == 1:
        raise WideDeepError(f"{label!r} has one logit, so there is no class to choose.")
    if class_name not in classes:
        hint = suggest(class_name, classes)
        raise WideDeepError(f"{label!r} has no class {class_name!r}. {hint}")
    return [first + classes.index(class_name)]
