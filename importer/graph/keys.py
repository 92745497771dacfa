"""The keys that the serving input receiver parses."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from widedeep.core import Kind
from widedeep.importer.graph.tensors import Graph, Tensor, Unreadable
from widedeep.model.features.parsing import DTYPES

PARSERS = ("ParseExample", "ParseExampleV2")
_KINDS = {dtype.as_datatype_enum: kind for kind, dtype in DTYPES.items()}


class Key(NamedTuple):
    name: str
    kind: Kind
    # None if it may have any number of values.
    shape: tuple[int, ...] | None
    # Empty if it has none. A key with a shape is then required.
    default: tuple[Any, ...] = ()

    @property
    def length(self) -> int | None:
        return None if self.shape is None else math.prod(self.shape)


def parsed_keys(graph: Graph) -> dict[Tensor, Key]:
    """By the tensor that holds each one's values."""
    if not (parsers := graph.with_ops(*PARSERS)):
        raise Unreadable(
            "it takes no serialized Examples. Export it with "
            "tf.estimator.export.build_parsing_serving_input_receiver_fn"
        )
    return {tensor: key for parser in parsers for tensor, key in _keys_of(parser).items()}


def _keys_of(parser: Tensor) -> dict[Tensor, Key]:
    sparse, dense = (parser.attr(name).list.type for name in ("sparse_types", "Tdense"))
    inputs, count = parser.inputs, len(sparse) + len(dense)
    if parser.op == "ParseExample":
        names = [each.constant().item() for each in inputs[2 : 2 + count]]
    else:
        names = [*inputs[2].constant(), *inputs[3].constant()]
    names = as_text(names, "a key of its Examples")
    keys = {
        len(sparse) + at: Key(names[at], _KINDS[dtype], None) for at, dtype in enumerate(sparse)
    }
    shapes, defaults = parser.attr("dense_shapes").list.shape, inputs[len(inputs) - len(dense) :]
    for at, (dtype, shape, default) in enumerate(zip(dense, shapes, defaults, strict=True)):
        name, sizes = names[len(sparse) + at], tf.TensorShape(shape).as_list()
        values = default.constant().ravel().tolist()
        values = as_text(values, f"the default of {name!r}")
        if None not in sizes:
            keys[3 * len(sparse) + at] = Key(name, _KINDS[dtype], tuple(sizes), tuple(values))
        elif values in ([""], [-1]):  # a column drops this padding
            keys[3 * len(sparse) + at] = Key(name, _KINDS[dtype], None)
    return {Tensor(parser.node_name, index, parser.graph): key for index, key in keys.items()}


def as_text(values: list[Any], what: str) -> list[Any]:
    """Decodes those that are bytes."""
    try:
        return [value.decode() if isinstance(value, bytes) else value for value in values]
    except UnicodeDecodeError as error:
        raise Unreadable(f"{what} holds {error.object!r:.80}, which is not UTF-8") from None
