"""Takes the logits apart into a linear side and hidden layers."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from widedeep.importer.graph.columns import ColumnReader, DenseColumn, NamedColumns, TableLookup
from widedeep.importer.graph.keys import PARSERS
from widedeep.importer.graph.tensors import ADDITIONS, Tensor, Unreadable, Variable
from widedeep.model.blocks.dense import ACTIVATIONS

_CUSTOM = "a custom model_fn"


class WideTerm(NamedTuple):
    """A column's wide weights are the rows of `lookup`, or `kernel`, or their product."""

    lookup: TableLookup | None
    kernel: Variable | None


class BatchNorm(NamedTuple):
    scale: Variable
    shift: Variable
    mean: Variable
    variance: Variable


class Layer(NamedTuple):
    kernel: Variable
    bias: Variable
    # Of the layer's input.
    norm: BatchNorm | None = None


class CannedNetwork:
    """What could be read of a network. `faults` names each part that could not."""

    def __init__(self, reader: ColumnReader) -> None:
        self._reader, self.columns = reader, NamedColumns()
        self.faults: list[str] = []
        self.wide: dict[str, WideTerm] = {}
        self.wide_biases: list[Variable] = []
        # In the order of the first kernel's rows.
        self.deep: dict[str, DenseColumn] = {}
        # The last gives the logits.
        self.layers: list[Layer] = []
        self._activations: set[str] = set()

    def read(self, logits: Tensor) -> None:
        if logits.op in (*ADDITIONS, "AddN"):
            for term in logits.inputs:
                self.read(term)
            return
        with self._noting_faults(logits):
            if logits.op != "BiasAdd":
                self._read_wide_term(logits)
            elif self._is_deep(logits.inputs[0]):
                self._read_deep_side(logits)
            else:
                self.wide_biases.append(logits.inputs[1].variable())
                self.read(logits.inputs[0])

    def salvage(self, start: Tensor) -> None:
        """Adds each column that lies before a tensor which could not be read."""
        found: set[Tensor] = set()
        for tensor in start.ancestors(lambda each: each in found or each.op in PARSERS):
            with suppress(Unreadable, LookupError, ValueError, TypeError):
                if tensor.op == "Reshape" and not tensor.inputs[0].op.startswith("Shape"):
                    dense = self._reader.dense(tensor)
                    if "linear_model" not in tensor.node_name:
                        self.columns.add(dense.column, "deep")
                    else:
                        is_plain = dense.lookup and "embedding" not in dense.lookup.table.name
                        self.columns.add(
                            dense.column["column"] if is_plain else dense.column, "wide"
                        )
                    found.add(tensor)

    @property
    def model_keys(self) -> dict[str, Any]:
        """Those of `[model]`."""
        if self.faults and not self.layers:
            return {}
        keys: dict[str, Any] = {"members": 1} if self.layers else {"type": "wide", "members": 1}
        if self.layers:
            keys["hidden_units"] = [layer.kernel.shape[1] for layer in self.layers[:-1]]
            keys["activation"] = min(self._activations, default="relu")
            keys["batch_norm"] = any(layer.norm for layer in self.layers)
        return keys

    @contextmanager
    def _noting_faults(self, tensor: Tensor) -> Iterator[None]:
        try:
            try:
                yield
            except (LookupError, ValueError, TypeError):  # an op has other inputs than a column's
                raise tensor.unknown() from None
        except Unreadable as fault:
            self.faults.append(str(fault))
            self.salvage(tensor)

    def _is_deep(self, product: Tensor) -> bool:
        """A linear side with one dense column looks like a deep one with no hidden layer."""
        return product.op == "MatMul" and product.inputs[1].variable().name.endswith("/kernel")

    def _read_wide_term(self, term: Tensor) -> None:
        if term.op == "MatMul":
            column, _, lookup = self._reader.dense(term.inputs[0])
            self.wide[self.columns.add(column, "wide")] = WideTerm(
                lookup, term.inputs[1].variable()
            )
        elif lookup := self._reader.lookup(term):
            combiner = {} if lookup.combiner == "sum" else {"combiner": lookup.combiner}
            self.wide[self.columns.add(lookup.column | combiner, "wide")] = WideTerm(lookup, None)
        else:
            raise term.unknown(_CUSTOM)

    def _read_deep_side(self, output: Tensor) -> None:
        if self.layers:
            raise Unreadable(f"{_CUSTOM} gives it two deep sides")
        layers: list[Layer] = []
        while True:
            product, bias = output.inputs
            if product.op != "MatMul":
                raise product.unknown(_CUSTOM)
            hidden, kernel = product.inputs
            before = [each for each in hidden.ancestors(_is_layer) if _is_layer(each)]
            norm, hidden = _without_norm(hidden) if before else (None, hidden)
            layers.insert(0, Layer(kernel.variable(), bias.variable(), norm))
            if not before:
                break
            if before[1:] or any(each.op in PARSERS for each in hidden.ancestors(_is_layer)):
                raise hidden.unknown(_CUSTOM)
            output = before[0]
            self._activations.add(_activation(output, hidden, layers[0].kernel.shape[0]))
        if len(self._activations) > 1 or len({bool(layer.norm) for layer in layers[1:]}) > 1:
            raise Unreadable(f"{_CUSTOM} gives its hidden layers different activations or norms")
        self.layers = layers
        self._read_inputs(hidden.inputs[:-1] if hidden.op == "ConcatV2" else [hidden])

    def _read_inputs(self, tensors: list[Tensor]) -> None:
        inputs = []
        for tensor in tensors:
            with self._noting_faults(tensor):
                inputs.append(self._reader.dense(tensor))
        users = Counter(each.lookup.table for each in inputs if each.lookup)
        for each in inputs:
            column = each.column
            if each.lookup and users[each.lookup.table] > 1:
                path = each.lookup.table.name.removesuffix("/embedding_weights")
                column = column | {"shared": path.rpartition("/")[2]}
            self.deep[self.columns.add(column, "deep")] = each


def _is_layer(tensor: Tensor) -> bool:
    return tensor.op == "BiasAdd"


def _without_norm(output: Tensor) -> tuple[BatchNorm | None, Tensor]:
    """Batch normalization is `x * factor + (shift - mean * factor)`."""
    if output.op not in ADDITIONS or [each.op for each in output.inputs] != ["Mul", "Sub"]:
        return None, output
    (inputs, factor), (shift, moved) = (each.inputs for each in output.inputs)
    root, scale = factor.inputs
    parts = scale, shift, moved.inputs[0], root.inputs[0].inputs[0]
    return BatchNorm(*(part.variable() for part in parts)), inputs


def _activation(before: Tensor, after: Tensor, units: int) -> str:
    """By its values, as each release of TensorFlow spells some of them with other ops."""
    points = np.linspace(-8, 8, 33, dtype=np.float32)[:, None].repeat(units, 1)
    values = points if before == after else before.graph.run(before, points, after.name)
    for name, activation in ACTIVATIONS.items():
        if np.allclose(activation(points), values, 1e-5, 1e-6):
            return name
    raise Unreadable(f"its activation_fn ({after.node_name}) is none of {', '.join(ACTIVATIONS)}")
