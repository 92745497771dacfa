"""Runs sampled rows through an export again, for their scores and what is missing from them."""

import marshal
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep.core import MISSING_INT64, MISSING_NUMBER, Field, Schema, task_of
from widedeep.data.cells import WIRE_TYPE
from widedeep.data.encoding import encode_examples
from widedeep.serving.runtime import SavedModel, Signature
from widedeep.serving.runtime.tensors import Feed
from widedeep.serving.server.traffic import candidate_rows

# Each label's score for every row, and each feature's number of missing rows.
Replayed = tuple[list[np.ndarray], np.ndarray]
Tensors = Mapping[str, np.ndarray]

_INTEGER = re.compile(rb"([+-]?[0-9]{1,18})(?:\.0*)?")
# Stands for any value that is not missing. Some, such as 1.5, are no int64.
_PRESENT = 2**62 + 1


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


class TensorRows:
    """`takes_missing_number` is false for the exports in which -1e38 is a number like any other."""

    def __init__(self, schema: Schema, signature: Signature, takes_missing_number: bool) -> None:
        self._fields, self._trim = list(schema.features), schema.trim
        self._dtypes = [signature.inputs[field.name].dtype for field in self._fields]
        self._takes_missing_number = takes_missing_number
        self._markers = {text.encode() for text in ("", str(MISSING_INT64), *schema.missing)}
        self._marked = [int(found[1]) for found in map(_INTEGER.fullmatch, self._markers) if found]
        # The values in a row, or None for any number of them.
        self._widths = {f.name: f.length or (None if f.list else 1) for f in self._fields}

    def count(self, tensors: Tensors) -> int:
        name, width = next(iter(self._widths.items()))
        return tensors[name].size // width if width else len(tensors[name])

    def take(self, tensors: Tensors, count: int, positions: Sequence[int]) -> list[bytes]:
        """Each row as bytes, which have a known size and hold on to nothing of the request."""
        if count == 1:
            return [marshal.dumps([tensors[name].ravel().tolist() for name in self._widths])]
        index = np.array(positions)
        columns = [tensors[name].reshape(count, -1)[index] for name in self._widths]
        cells = [(each.ravel() if each.shape[1] == 1 else each).tolist() for each in columns]
        return list(map(marshal.dumps, zip(*cells, strict=True)))

    def blank(self) -> bytes:
        """A row in which every feature is missing."""
        return marshal.dumps([[] for _ in self._fields])

    def join(self, rows: list[bytes]) -> dict[str, np.ndarray]:
        columns = [
            [cell if isinstance(cell, list) else [cell] for cell in column]
            for column in zip(*map(marshal.loads, rows), strict=True)
        ]
        # One length for all lists, so that each stays as long as its weights.
        lists = (c for c, width in zip(columns, self._widths.values(), strict=True) if not width)
        longest = max((len(cell) for column in lists for cell in column), default=0)
        tensors = {}
        for field, dtype, column in zip(self._fields, self._dtypes, columns, strict=True):
            width = self._widths[field.name] or longest
            gaps = [b"" if dtype == np.object_ else np.nan] * width
            matrix = np.array([cell + gaps[len(cell) :] for cell in column], dtype)
            tensors[field.name] = matrix if field.list else matrix[:, 0]
        return tensors

    def as_examples(self, tensors: Tensors) -> pa.Array:
        """Examples in which the same values are missing. The graph counts only Examples."""
        columns = {}
        for field in self._fields:
            tensor = tensors[field.name]
            column = pa.array(self._on_the_wire(field, tensor.ravel()), WIRE_TYPE[field.kind])
            if field.list:
                offsets = np.arange(len(tensor) + 1, dtype=np.int32) * tensor.shape[1]
                column = pa.ListArray.from_arrays(offsets, column)
            columns[field.name] = column
        return encode_examples(columns)

    def _on_the_wire(self, field: Field, values: np.ndarray) -> np.ndarray:
        if values.dtype == object:
            if field.kind == "bytes":
                return values
            integers = {text: self._integer(text) for text in set(values)}
            return np.array([integers[text] for text in values], np.int64)
        if self._takes_missing_number:
            with np.errstate(over="ignore"):
                is_missing = values.astype(np.float32) == np.float32(MISSING_NUMBER)
            values = np.where(is_missing, np.nan, values)
        if field.kind == "float":
            return values
        values = np.floor(values) if field.date else values
        whole = np.where(np.isnan(values), MISSING_INT64, _PRESENT)
        for number in self._marked:  # as a float32, 99999999 is another integer
            whole[values == values.dtype.type(number)] = number
        return whole

    def _integer(self, text: bytes) -> int:
        text = text.strip() if self._trim else text
        if text in self._markers:
            return MISSING_INT64
        return int(found[1]) if (found := _INTEGER.fullmatch(text)) else _PRESENT
