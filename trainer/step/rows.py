"""Reads and writes a variable in pieces, so that a large table is never held twice."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import tensorflow as tf

_PIECE_VALUES = 1 << 20


class VariableRows:
    """The rows of a variable. A scalar counts as one row."""

    def __init__(self, variable: tf.Variable) -> None:
        self._variable = variable
        # A subclass may spread the rows over several.
        self.variables: tuple[tf.Variable, ...] = (variable,)
        self.shape = tuple(variable.shape) or (1,)
        self.dtype = np.dtype(variable.dtype.as_numpy_dtype)

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        if start == 0 and stop in (None, self.shape[0]):
            return np.reshape(self._variable.numpy(), self.shape)
        return self.gather(tf.range(start, stop or self.shape[0])).numpy()

    def gather(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._variable, rows)

    def zeros_like(self) -> Self:
        """New variables, each on the device of one of these."""
        zeros = []
        for variable in self.variables:
            with tf.device(variable.device):
                zeros.append(tf.Variable(tf.zeros(variable.shape)))
        return type(self)(*zeros)

    def write(self, start: int, values: tf.Tensor | np.ndarray) -> None:
        if len(values) == self.shape[0]:
            self._variable.assign(tf.reshape(values, self._variable.shape))
        else:
            rows = tf.range(start, start + len(values))
            self._variable.scatter_update(tf.IndexedSlices(values, rows))

    def pieces(self) -> Iterator[tuple[int, int]]:
        """Where each piece of about a million values starts and stops."""
        rows, size = self.shape[0], max(1, _PIECE_VALUES // math.prod(self.shape[1:]))
        return ((start, min(start + size, rows)) for start in range(0, rows, size))

    def fill(self, piece: Callable[[int, int], Any]) -> None:
        """Overwrites every row with `piece(start, stop)`, which may also be one number."""
        for start, stop in self.pieces():
            values = tf.convert_to_tensor(piece(start, stop), self.dtype)
            self.write(start, tf.broadcast_to(values, (stop - start, *self.shape[1:])))
