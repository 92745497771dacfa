"""Recognises the stock feature columns, and collects them as a config's sections."""

import math
from typing import Any, NamedTuple

import numpy as np

from widedeep.config.feature_columns import INFINITE_BOUNDARY, CrossedColumn
from widedeep.config.features import MAX_LENGTH
from widedeep.importer.graph.keys import Key, as_text, parsed_keys
from widedeep.importer.graph.normalizers import RESHAPES, read_numbers
from widedeep.importer.graph.tensors import (
    ADDITIONS,
    SELECTIONS,
    Graph,
    Tensor,
    Unreadable,
    Variable,
)

Keys = dict[str, Any]
_GATHERS = ("GatherV2", "Gather", "ResourceGather")
# The ops that only prune, reorder or pad ids or weights, each with the input that holds those.
_MOVES = RESHAPES | dict.fromkeys(["Cast", "Unique", "GatherV2", "Gather", "StridedSlice"], 0)
_MOVES |= dict.fromkeys(["SparseFillEmptyRows", "SparseReorder", "SparseSlice"], 1)
_MOVES |= {"SparseToDense": 2}
_COMBINERS = {"SparseSegmentSum": "sum", "SparseSegmentMean": "mean", "SparseSegmentSqrtN": "sqrtn"}
_DIVISIONS = ("RealDiv", "DivNoNan")
_FINDS = ("LookupTableFindV2", "LookupTableFind")
_IMPORTS = ("LookupTableImportV2", "LookupTableImport", "InitializeTableV2", "InitializeTable")
_FILE_IMPORTS = ("InitializeTableFromTextFileV2", "InitializeTableFromTextFile")
_WHOLE_LINE = -2


class TableLookup(NamedTuple):
    """Rows of `table`, picked by the ids of a column and combined."""

    column: Keys
    combiner: str
    table: Variable
    max_norm: float | None


class DenseColumn(NamedTuple):
    """A column as the input of a matrix product. An embedding has a `lookup`."""

    column: Keys
    width: int
    lookup: TableLookup | None = None


class ColumnReader:
    """Gives a column as its config keys, in which each column that it is made of is nested."""

    def __init__(self, graph: Graph) -> None:
        self.parsed = parsed_keys(graph)
        # The keys that some column reads, each with its feature's config keys.
        self.features: dict[str, Keys] = {}
        self._tables = {t.inputs[0]: t for t in graph.with_ops(*_IMPORTS, *_FILE_IMPORTS)}

    def dense(self, tensor: Tensor) -> DenseColumn:
        tensor = tensor.past(RESHAPES)
        if lookup := self.lookup(tensor):
            width = lookup.table.shape[1]
            own = {"type": "embedding", "column": lookup.column, "dimension": width}
            return DenseColumn(own | {"combiner": lookup.combiner}, width, lookup)
        if tensor.op == "OneHot":
            column = self.categorical(tensor.inputs[0])
            length = self.features[column.get("feature", "")].get("length", 1)
            return DenseColumn(column, int(tensor.inputs[1].constant()) * length)
        if tensor.op == "Sum" and (hot := tensor.inputs[0]).op == "OneHot":
            size = int(hot.inputs[1].constant())
            column = self.categorical(hot.inputs[0], size)
            return DenseColumn({"type": "indicator", "column": column}, size)
        if tensor.op in ("ScatterNd", "SparseToDense"):
            return self._weighted_indicator(tensor)
        column = self._numbers(tensor, "numeric")
        return DenseColumn(column, self.features[column["feature"]].get("length", 1))

    def lookup(self, tensor: Tensor) -> TableLookup | None:
        """None if it is no result of `embedding_lookup_sparse`."""
        tensor = tensor.past(RESHAPES | {"Cast": 0})
        if tensor.op in SELECTIONS and tensor.inputs[1].op == "ZerosLike":  # for the empty rows
            tensor = tensor.inputs[2].past({"Cast": 0})
        weights, combiner = None, _COMBINERS.get(tensor.op, "sum")
        if tensor.op in _DIVISIONS and tensor.inputs[0].op == "SegmentSum":
            tensor, total = tensor.inputs
            combiner = "sqrtn" if total.op == "Sqrt" else "mean"
        if tensor.op == "SegmentSum" and tensor.inputs[0].op == "Mul":
            rows, weights = tensor.inputs[0].inputs
        elif tensor.op in _COMBINERS:
            rows = tensor.inputs[0]
        else:
            return None
        clipped, max_norm = rows.past({"GatherV2": 0, "Gather": 0}), None
        if clipped.op in _DIVISIONS:  # rows * max_norm / max(norm, max_norm)
            rows, max_norm = (
                clipped.inputs[0].inputs[0],
                float(clipped.inputs[0].inputs[1].constant()),
            )
        gathers = (each for each in rows.ancestors() if each.op in _GATHERS)
        first = next((each for each in gathers if "Var" in each.inputs[0].op), rows)
        table = first.inputs[0].variable()
        column = self.categorical(first.nearest(["Unique"]), table.shape[0])
        return TableLookup(self._weighted(column, weights), combiner, table, max_norm)

    def categorical(self, tensor: Tensor, size: int | None = None) -> Keys:
        """The column that gives some ids. `size` is their number, if their user shows it."""
        tensor = tensor.past(_MOVES)
        if tensor.op in ADDITIONS:  # each place of a vector has its own buckets
            tensor = tensor.inputs[0].past(_MOVES)
        if tensor.op == "GatherNd" and tensor.inputs[0].op == "Bucketize":  # it is weighted
            tensor = tensor.inputs[0]
        if tensor.op == "Bucketize":
            given = np.clip(tensor.attr("boundaries").list.f, -INFINITE_BOUNDARY, INFINITE_BOUNDARY)
            finite = list(map(_shortest, given))
            return self._numbers(tensor.inputs[0], "bucketized") | {"boundaries": finite}
        if tensor.op == "StringToHashBucketFast":
            buckets = tensor.attr("num_buckets").i
            return self._values(tensor.inputs[0], "hashed") | {"hash_buckets": buckets}
        if tensor.op == "SparseCross":
            return self._cross(tensor)
        if tensor.op in _FINDS:
            return self._vocabulary(tensor)
        if tensor.op in SELECTIONS and (known := tensor.inputs[1].past(_MOVES)).op in _FINDS:
            hashed = tensor.inputs[2].nearest(["StringToHashBucketFast"])
            return self._vocabulary(known) | {"oov_buckets": hashed.attr("num_buckets").i}
        if tensor.op in SELECTIONS and tensor.inputs[0].op == "LogicalOr":
            is_outside, default, ids = tensor.inputs
            buckets = int(is_outside.nearest(["GreaterEqual"]).inputs[1].constant())
            own = {"buckets": buckets, "default_id": int(default.constant())}
            return self._values(ids, "identity") | own
        column = self._values(tensor, "identity")
        if self.features[column["feature"]]["kind"] == "bytes":
            return column | {"type": "raw"}
        return column | ({"buckets": size} if size else {})

    def _weighted_indicator(self, tensor: Tensor) -> DenseColumn:
        """Its ids have become the second column of a sparse tensor's indices."""
        merged = tensor.nearest(["SparseReorder"])
        indices, weights, shape = merged.inputs
        size = int(shape.past(_MOVES).inputs[1].past({"Pack": 0}).constant().item())
        column = self._weighted(self.categorical(indices.inputs[1], size), weights)
        return DenseColumn({"type": "indicator", "column": column}, size)

    def _cross(self, tensor: Tensor) -> Keys:
        count, inputs = tensor.attr("N").i, tensor.inputs
        dense = inputs[3 * count : 3 * count + len(tensor.attr("dense_types").list.type)]
        parts = [self.categorical(each) for each in (*inputs[count : 2 * count], *dense)]
        keys = {"columns": parts, "hash_buckets": tensor.attr("num_buckets").i}
        if (key := tensor.attr("hash_key").i) != CrossedColumn.model_fields["hash_key"].default:
            keys["hash_key"] = key
        return {"type": "crossed", **keys}

    def _vocabulary(self, find: Tensor) -> Keys:
        table, values, default = find.inputs
        if not (source := self._tables.get(table)):
            raise find.unknown()
        column = self._values(values, "vocabulary")
        if source.op in _IMPORTS:
            vocabulary = source.inputs[1].constant().tolist()
        elif source.attr("key_index").i == _WHOLE_LINE:
            # TensorFlow leaves out every carriage return.
            lines = source.graph.asset(source.inputs[1]).replace(b"\r", b"").split(b"\n")
            size = source.attr("vocab_size").i
            vocabulary = [line for line in (lines[:size] if size > 0 else lines) if line]
            if self.features[column["feature"]]["kind"] == "int64":
                vocabulary = list(map(int, vocabulary))
        else:
            raise source.unknown()
        if (default_id := int(default.constant())) != -1:
            column["default_id"] = default_id
        what = f"the vocabulary of {column['feature']!r}"
        return column | {"vocabulary": as_text(vocabulary, what)}

    def _values(self, tensor: Tensor, kind: str) -> Keys:
        """A column of a category's values. A GatherNd has dropped a dense tensor's padding."""
        tensor = tensor.past(_MOVES | {"AsString": 0})
        source = tensor.inputs[0].past(_MOVES) if tensor.op == "GatherNd" else tensor
        if source not in self.parsed or (key := self.parsed[source]).kind == "float":
            raise source.unknown()
        self._add_feature(key, {"type": "categorical", "list": True})
        column: Keys = {"type": kind, "feature": key.name}
        if tensor != source:
            column["drop_padding"] = True
        if any(value not in ("", -1) or tensor == source for value in key.default):
            column["default"] = list(key.default)
        return column

    def _numbers(self, tensor: Tensor, kind: str) -> Keys:
        key, normalizer = read_numbers(tensor, self.parsed)
        column: Keys = {"type": kind, "feature": key.name}
        self._add_number(key)
        if key.default and math.isnan(key.default[0]):
            column["absent_is_nan"] = True
        return column | ({"normalizer": normalizer} if normalizer else {})

    def _weighted(self, column: Keys, weights: Tensor | None) -> Keys:
        if weights is None:
            return column
        source = weights.past(_MOVES | {"GatherNd": 0})
        if source not in self.parsed:
            raise source.unknown()
        self._add_number(key := self.parsed[source])
        return {"type": "weighted", "column": column, "weights": key.name}

    def _add_number(self, key: Key) -> None:
        keys: Keys = {"type": "numeric"}
        if key.length and key.length > MAX_LENGTH:
            raise Unreadable(f"{key.name!r} has {key.length:,} values, of {MAX_LENGTH:,} allowed")
        if key.length != 1:
            keys |= {"length": key.length} if key.length else {"list": True}
        if np.isfinite(key.default).all() and key.default:
            default = [_shortest(v) if key.kind == "float" else v for v in key.default]
            keys["default"] = default if len(set(default)) > 1 else default[0]
        elif not np.isnan(key.default).all():
            raise Unreadable(f"the default_value of {key.name!r} is {list(key.default)}")
        self._add_feature(key, keys)

    def _add_feature(self, key: Key, keys: Keys) -> None:
        keys = {"type": keys["type"], "kind": key.kind} | keys | {"side": "feature_columns"}
        # An integer that is read both ways is a number.
        if keys["type"] == "numeric" or key.name not in self.features:
            self.features[key.name] = keys


class NamedColumns:
    """`[feature_columns]` as it is written: flat, and named as the Estimator names its columns."""

    def __init__(self) -> None:
        self.sections: dict[str, Keys] = {}
        # By the name that a column would have, the names of the columns that differ from it.
        self._namesakes: dict[str, list[str]] = {}

    def add(self, column: Keys, side: str | None = None) -> str:
        """Returns its name. A column that is on the other side already is put on both."""
        column = dict(column)
        if "column" in column:
            column["column"] = self.add(column["column"])
        if "columns" in column:
            column["columns"] = [self.add(part) for part in column["columns"]]
        namesakes = self._namesakes.setdefault(wanted := _name_of(column), [])
        for name in namesakes:
            if merged := _merged(self.sections[name], column, side):
                self.sections[name] = merged
                return name
        names = (wanted, *(f"{wanted}_{number}" for number in range(2, len(self.sections) + 3)))
        namesakes.append(name := next(each for each in names if each not in self.sections))
        self.sections[name] = column | ({"side": side} if side else {})
        return name


def _shortest(number: float) -> float:
    """0.1 for the float32 nearest to it, so that a config reads as it was typed."""
    return float(str(np.float32(number)))


def _merged(known: Keys, column: Keys, side: str | None) -> Keys | None:
    """None if the two differ. An identity column's size does not show where it is crossed."""
    open_keys = {"side"} | {"buckets"} & (known.keys() ^ column.keys())
    if known["type"] != "embedding":
        open_keys.add("combiner")  # it is of the wide side alone
    differs = any(known.get(key) != column.get(key) for key in {*known, *column} - open_keys)
    if differs or (side and known.get("side") in (side, "both")):
        return None
    sides = {"side": "both" if known.get("side") else side} if side else {}
    return known | column | sides


def _name_of(column: Keys) -> str:
    kind = column["type"]
    if kind == "crossed":
        return "_X_".join(sorted(part.removesuffix("_raw") for part in column["columns"]))
    if kind == "weighted":
        return f"{column['column']}_weighted_by_{column['weights']}"
    if "column" in column:
        return f"{column['column']}_{'shared_' * ('shared' in column)}{kind}"
    return f"{column['feature']}_{kind}" if kind in ("bucketized", "raw") else column["feature"]
