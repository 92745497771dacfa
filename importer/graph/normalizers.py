"""Writes the ops of a `normalizer_fn` as a formula."""

import ast
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from widedeep.config.normalizer import FUNCTIONS, MAX_DEPTH, MAX_LENGTH
from widedeep.importer.graph.keys import PARSERS, Key
from widedeep.importer.graph.tensors import Tensor, Unreadable

_TEMPLATES = {
    **dict.fromkeys(("Add", "AddV2"), "{} + {}"),
    **dict.fromkeys(("Select", "SelectV2"), "where({}, {}, {})"),
    "Sub": "{} - {}",
    "Mul": "{} * {}",
    "RealDiv": "{} / {}",
    "Pow": "{} ** {}",
    "Neg": "-{}",
    "FloorDiv": "{} // {}",
    "FloorMod": "{} % {}",
    "Reciprocal": "1 / {}",
    "Less": "{} < {}",
    "LessEqual": "{} <= {}",
    "Equal": "{} == {}",
    "NotEqual": "{} != {}",
    "Greater": "{} > {}",
    "GreaterEqual": "{} >= {}",
    "LogicalAnd": "{} & {}",
    "LogicalOr": "{} | {}",
    "LogicalNot": "~{}",
    "Minimum": "min({}, {})",
    "Maximum": "max({}, {})",
    "Relu": "max({}, 0)",
    "ClipByValue": "min(max({}, {}), {})",
    "DivNoNan": "divide_no_nan({}, {})",
    "SquaredDifference": "square({} - {})",
    "Rint": "round({})",
    # Log1p is log1p, and IsNan is is_nan.
    **{
        "".join(map(str.capitalize, name.split("_"))): name + "({})"
        for name, arguments in FUNCTIONS.items()
        if arguments == 1
    },
}
_FILLED = {"ZerosLike": "0", "OnesLike": "1"}
RESHAPES = {"Reshape": 0, "ExpandDims": 0, "Squeeze": 0}


def read_numbers(tensor: Tensor, keys: Mapping[Tensor, Key]) -> tuple[Key, str | None]:
    """The one key that a numeric column reads, and its normalizer."""
    tensor = tensor.past(RESHAPES)
    if tensor.op == "Cast" and tensor.cast_dtype == tf.float32:  # as every column ends
        tensor = tensor.inputs[0]
    read = [each for each in tensor.ancestors(lambda each: each.op in PARSERS) if each in keys]
    if not read:
        raise tensor.unknown()
    key = keys[read[0]]
    if read[1:] or key.kind == "bytes" or not key.length:
        raise tensor.past(RESHAPES).unknown()
    text = ast.unparse(ast.parse(_formula(tensor, read[0], key, 0)))  # without needless brackets
    return key, None if text == "x" else text


def _formula(tensor: Tensor, x: Tensor, key: Key, depth: int) -> str:
    where = f"the normalizer_fn of {key.name!r}"
    tensor = tensor.past(RESHAPES | {"Fill": 1})
    if tensor == x:
        return "x"
    if tensor.op in _FILLED:
        return _FILLED[tensor.op]
    if tensor.past({"Cast": 0}).op == "Const":
        return _literal(np.broadcast_to(tensor.constant(), (1, *(key.shape or (1,)))))
    if tensor.op not in (*_TEMPLATES, "Cast"):
        raise tensor.unknown(where)
    if depth >= MAX_DEPTH - 2:
        raise Unreadable(f"{where} is nested more than {MAX_DEPTH} deep")
    operands = [f"({_formula(each, x, key, depth + 1)})" for each in tensor.inputs]
    if sum(map(len, operands)) > MAX_LENGTH:
        raise Unreadable(f"{where} takes over {MAX_LENGTH:,} characters to write")
    return (_TEMPLATES.get(tensor.op) or _cast(tensor)).format(*operands)


def _cast(tensor: Tensor) -> str:
    """A formula holds integers as float64."""
    source, target = tf.as_dtype(tensor.attr("SrcT").type), tensor.cast_dtype
    if target.is_bool:
        return "{} != 0"
    if target == tf.float32:
        return "float32({})"
    if source.is_floating and target.is_integer:
        return "trunc(float64({}))"
    return "{}" if source.is_integer else "float64({})"


def _literal(values: np.ndarray) -> str:
    """NumPy prints a number with the fewest digits that give it back in its own precision."""
    texts = [str(value).removesuffix(".0") for value in values.ravel()]
    return texts[0] if len(set(texts)) == 1 else f"[{', '.join(texts)}]"
