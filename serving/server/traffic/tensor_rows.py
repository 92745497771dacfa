"""Rows of the `features` signature: cut from a request, and joined again to be counted."""

import marshal
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from widedeep.core import MISSING_INT64, MISSING_NUMBER, Field, Schema
from widedeep.data.encoding import encode_examples
from widedeep.serving.runtime import Signature

Tensors = Mapping[str, np.ndarray]

_ARROW_TYPES = {"int64": pa.int64(), "float": pa.float32(), "bytes": pa.binary()}
_INTEGER = re.compile(rb"([+-]?[0-9]{1,18})(?:\.0*)?")
# Stands for any value that is not missing. Some, such as 1.5, are no int64.
_PRESENT = 2**62 + 1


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
            column = pa.array(self._on_the_wire(field, tensor.ravel()), _ARROW_TYPES[field.kind])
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
