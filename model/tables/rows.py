"""Writes variables in pieces, so that a large table is never held twice."""

from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

_PIECE_VALUES = 1 << 20


def fill_rows(
    table: tf.Variable, piece: Callable[[int, list[int]], tf.Tensor | np.ndarray]
) -> None:
    """Overwrites a variable with `piece(first row, shape)`."""
    for start, stop in _pieces(table):
        values = piece(start, [stop - start, *table.shape[1:]])
        if stop - start == table.shape[0]:
            table.assign(values)
        else:
            table.scatter_update(tf.IndexedSlices(values, tf.range(start, stop)))


def fill_with(variable: tf.Variable, value: float) -> None:
    fill_rows(variable, lambda _, shape: tf.fill(shape, value))


def copy_rows(variable: tf.Variable, values: Callable[[], np.ndarray]) -> None:
    fill_rows(variable, lambda start, shape: np.array(values()[start : start + shape[0]]))


def _pieces(variable: tf.Variable) -> Iterator[tuple[int, int]]:
    rows = variable.shape[0]
    size = max(1, _PIECE_VALUES // variable.shape[1:].num_elements())
    return ((start, min(start + size, rows)) for start in range(0, rows, size))
