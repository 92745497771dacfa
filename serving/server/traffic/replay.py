"""Runs sampled rows through an export again, for their scores and what is missing from them."""

from typing import Any

import numpy as np

from widedeep.core import Schema, task_of
from widedeep.serving.runtime import SavedModel
from widedeep.serving.runtime.tensors import Feed
from widedeep.serving.server.traffic import candidate_rows
from widedeep.serving.server.traffic.tensor_rows import TensorRows

# Each label's score for every row, and each feature's number of missing rows.
Replayed = tuple[list[np.ndarray], np.ndarray]


class Replay:
    """`metadata` is the content of the export's widedeep.json."""

    def __init__(self, model: SavedModel, metadata: dict[str, Any]) -> None:
        self._model, self._schema = model, Schema(**metadata["schema"])
        schema, profile = self._schema, metadata["profile"]
        self.tasks = {label: task_of(own) for label, own in schema.by_label().items()}
        self._outputs = [
            schema.output_name(label, task.score_output) for label, task in self.tasks.items()
        ]
        self._profile = profile["tensor"]
        self._switch = {profile["switch"]: np.array(True)} if profile.get("switch") else {}
        cells = _missing_cells(schema, profile["features"])
        self.features, self._cells = list(cells), list(cells.values())
        signature = model.signatures["features"]
        self.tensor_rows = TensorRows(schema, signature, "default_signature" in metadata)

    def warm_up(self) -> list[float]:
        """Has the graph optimized for each run below. Returns the scores of an empty Example."""
        self.run("features", [self.tensor_rows.blank()])
        return [float(scores[0]) for scores in self.run("predict", [b""])[0]]

    def run(self, signature: str, rows: list[bytes]) -> Replayed:
        if signature == "rank":
            rows = candidate_rows.as_examples(rows, self._schema)
        if signature != "features":
            outputs, missing = self._run_examples(rows)
        else:
            tensors = self.tensor_rows.join(rows)
            outputs = list(self._model.run("features", tensors, self._outputs).values())
            missing = self._run_examples(self.tensor_rows.as_examples(tensors))[1]
        pairs = zip(outputs, self.tasks.values(), strict=True)
        return [task.one_score(out) for out, task in pairs], missing

    def _run_examples(self, examples: Feed) -> Replayed:
        predict = self._model.signatures["predict"]
        feeds = {predict.inputs["examples"].name: examples, **self._switch}
        fetches = [self._profile, *(predict.outputs[name].name for name in self._outputs)]
        counts, *outputs = self._model.run_tensors(feeds, fetches)
        return outputs, counts[self._cells]


def _missing_cells(schema: Schema, entries: list[dict[str, Any]]) -> dict[str, int]:
    """Where the profile counts each feature's missing rows. Of several parts, the first tells."""
    names, cells, start = {field.name for field in schema.features}, dict[str, int](), 0
    for entry in entries:
        name = entry["name"]
        cells.setdefault(name if name in names else name.rpartition(" (")[0], start)
        start += len(entry["labels"])
    return {field.name: cells[field.name] for field in schema.features if field.name in cells}
