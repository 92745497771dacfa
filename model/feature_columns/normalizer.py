"""Turns a column's `normalizer` into ops."""

import ast
from collections.abc import Callable

import tensorflow as tf

from widedeep.config.normalizer import operands, operator_of, parse_normalizer

_CASTS = {"float32": tf.float32, "float64": tf.float64}
_OPS: dict[object, Callable[..., tf.Tensor]] = {
    ast.Add: tf.add,
    ast.Sub: tf.subtract,
    ast.Mult: tf.multiply,
    ast.Div: tf.realdiv,
    ast.FloorDiv: tf.math.floordiv,
    ast.Mod: tf.math.floormod,
    ast.Pow: tf.pow,
    ast.USub: tf.negative,
    ast.Lt: tf.less,
    ast.LtE: tf.less_equal,
    ast.Gt: tf.greater,
    ast.GtE: tf.greater_equal,
    ast.Eq: tf.equal,
    ast.NotEq: tf.not_equal,
    ast.BitAnd: tf.logical_and,
    ast.BitOr: tf.logical_or,
    ast.Invert: tf.logical_not,
    "min": tf.minimum,
    "max": tf.maximum,
    "where": tf.where,
    "trunc": lambda x: tf.sign(x) * tf.floor(tf.abs(x)),
}


def normalized(text: str, x: tf.Tensor) -> tf.Tensor:
    """Each step has the precision of its operands, so a result falls in the Estimator's bucket."""
    result = _value(parse_normalizer(text), x, x.dtype)
    return tf.broadcast_to(tf.cast(result, tf.float32), tf.shape(x))


def _value(node: ast.expr, x: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """`dtype` is for a node that has only constants."""
    operator, parts = operator_of(node), operands(node)
    if isinstance(node, ast.Name) and node.id == "x":
        return x
    if isinstance(node, ast.List):
        return tf.constant([float(ast.unparse(part)) for part in parts], dtype)
    if operator is None:
        return tf.constant(float(ast.unparse(node)), dtype)
    if operator in _CASTS:
        return tf.cast(_value(parts[0], x, tf.float64), _CASTS[str(operator)])
    dtype = _own_dtype(parts[operator == "where" :], x) or dtype
    values = [_value(part, x, dtype) for part in parts]
    if operator is ast.Div and not _reads_x(parts[1]):
        # TensorFlow's graph optimizer made this of the Estimator's division. It rounds otherwise.
        return values[0] * tf.math.reciprocal(values[1])
    return (_OPS.get(operator) or getattr(tf.math, str(operator)))(*values)


def _own_dtype(nodes: list[ast.expr], x: tf.Tensor) -> tf.DType | None:
    """That of the first of `nodes` that is no constant."""
    for node in nodes:
        operator = operator_of(node)
        if isinstance(node, ast.Name) and node.id == "x":
            return x.dtype
        if dtype := _CASTS.get(str(operator)) or _own_dtype(
            operands(node)[operator == "where" :], x
        ):
            return dtype
    return None


def _reads_x(node: ast.expr) -> bool:
    return any(isinstance(each, ast.Name) and each.id == "x" for each in ast.walk(node))
