"""FTRL, Adagrad and Adam on whole variables or on some rows, through TensorFlow's fused kernels.

Keras's optimizers touch every row of a table for a sparse gradient. Where several workers
update a variable, they take turns at a dense one. Rows are not locked.
"""

from abc import ABC, abstractmethod
from functools import partial

import tensorflow as tf

from widedeep.config import OptimizerConfig
from widedeep.trainer.step.rows import VariableRows

_EPSILON = 1e-7
BETA1, BETA2 = 0.9, 0.99


class Optimizer(ABC):
    """Updates one variable. `rate` is shared with others, and may be assigned between steps."""

    SLOTS: tuple[str, ...]

    def __init__(self, config: OptimizerConfig, rate: tf.Variable, variable: tf.Variable) -> None:
        self.config, self.rate, self.variable = config, rate, variable
        self._decays = bool(config.weight_decay)
        with tf.device(variable.device):
            self.slots = {slot: tf.Variable(tf.zeros(variable.shape)) for slot in self.SLOTS}

    def state(self, name: str) -> dict[str, VariableRows]:
        """The variable and its slots, as a checkpoint names them."""
        slots = {f"{name}.{slot}": variable for slot, variable in self.slots.items()}
        return {key: VariableRows(each) for key, each in ({name: self.variable} | slots).items()}

    def reset(self) -> None:
        """Forgets all steps, and goes on from the variable's present value."""
        with tf.device(self.variable.device):
            for name, slot in self.slots.items():
                VariableRows(slot).fill(partial(self._initial_slot, name))

    def update(self, gradient: tf.Tensor, step: tf.Tensor, rows: tf.Tensor | None = None) -> None:
        """Takes step number `step`, from 1, where the variable is. `rows` must be distinct."""
        with tf.device(self.variable.device):
            self._decay(rows)
            self._apply(gradient, step, rows)

    def update_alone(self, gradient: tf.Tensor, step: tf.Tensor, rows: tf.Tensor) -> None:
        """`update`, for rows that nobody else writes meanwhile.

        TensorFlow's kernels for arithmetic on rows in place take several times as long as reading
        the rows, computing, and writing them back. But that would lose another worker's update.
        """
        self.update(gradient, step, rows)

    def _subtract(self, rows: tf.Tensor, change: tf.Tensor) -> None:
        """Decays the rows, and then takes `change` off them."""
        values = tf.gather(self.variable, rows)
        _write(self.variable, rows, (values * self._kept() if self._decays else values) - change)

    def _initial_slot(self, name: str, start: int, stop: int) -> tf.Tensor | float:
        return (self.config.initial_accumulator or 0.0) if name == "accumulator" else 0.0

    def _decay(self, rows: tf.Tensor | None) -> None:
        """Shrinks the variable, or its distinct `rows`, apart from any gradient, as AdamW does."""
        if not self._decays:
            return
        kept = self._kept()
        if rows is None:
            self.variable.assign(self.variable * kept)
        else:
            tf.raw_ops.ResourceScatterMul(resource=self.variable.handle, indices=rows, updates=kept)

    def _kept(self) -> tf.Tensor:
        return tf.maximum(1 - self.rate * self.config.weight_decay, 0.0)

    @abstractmethod
    def _apply(self, gradient: tf.Tensor, step: tf.Tensor, rows: tf.Tensor | None) -> None: ...


class Adagrad(Optimizer):
    SLOTS = ("accumulator",)

    def update_alone(self, gradient: tf.Tensor, step: tf.Tensor, rows: tf.Tensor) -> None:
        squares = tf.gather(self.slots["accumulator"], rows) + tf.square(gradient)
        _write(self.slots["accumulator"], rows, squares)
        self._subtract(rows, self.rate * gradient / (tf.sqrt(squares) + _EPSILON))

    def _apply(self, gradient: tf.Tensor, step: tf.Tensor, rows: tf.Tensor | None) -> None:
        arguments = {"var": self.variable.handle, "accum": self.slots["accumulator"].handle}
        arguments |= {"grad": gradient, "lr": self.rate, "epsilon": _EPSILON}
        if rows is None:
            tf.raw_ops.ResourceApplyAdagradV2(**arguments, use_locking=True)
        else:
            tf.raw_ops.ResourceSparseApplyAdagradV2(**arguments, indices=rows)


class Ftrl(Optimizer):
    SLOTS = ("accumulator", "linear")

    def _initial_slot(self, name: str, start: int, stop: int) -> tf.Tensor | float:
        if name != "linear":
            return super()._initial_slot(name, start, stop)
        # FTRL computes a weight from its slots alone, so they must imply the starting weight.
        config, weights = self.config, VariableRows(self.variable)
        curvature = (config.initial_accumulator or 0.0) ** 0.5 / self.rate + 2 * config.l2
        is_whole = stop - start == weights.shape[0]
        piece = self.variable if is_whole else weights.gather(tf.range(start, stop))
        return -piece * curvature - tf.sign(piece) * config.l1

    def _apply(self, gradient: tf.Tensor, step: tf.Tensor, rows: tf.Tensor | None) -> None:
        arguments = {"var": self.variable.handle, "accum": self.slots["accumulator"].handle}
        arguments |= {"linear": self.slots["linear"].handle, "grad": gradient, "lr": self.rate}
        arguments |= {"l1": float(self.config.l1), "l2": float(self.config.l2), "lr_power": -0.5}
        if rows is None:
            tf.raw_ops.ResourceApplyFtrl(**arguments, use_locking=True)
        else:
            tf.raw_ops.ResourceSparseApplyFtrl(**arguments, indices=rows)


class Adam(Optimizer):
    """On a table it is lazy: the moments of a row decay only when the row is touched."""

    SLOTS = ("momentum", "velocity")

    def update_alone(self, gradient: tf.Tensor, step: tf.Tensor, rows: tf.Tensor) -> None:
        self._subtract(rows, self._change(gradient, step, rows))

    def _apply(self, gradient: tf.Tensor, step: tf.Tensor, rows: tf.Tensor | None) -> None:
        if rows is not None:
            self.variable.scatter_sub(tf.IndexedSlices(self._change(gradient, step, rows), rows))
            return
        (momentum, velocity), (power1, power2) = self.slots.values(), _powers(step)
        arguments = {"var": self.variable.handle, "m": momentum.handle, "v": velocity.handle}
        arguments |= {"beta1_power": power1, "beta2_power": power2, "lr": self.rate}
        arguments |= {"beta1": BETA1, "beta2": BETA2, "epsilon": _EPSILON, "grad": gradient}
        tf.raw_ops.ResourceApplyAdam(**arguments, use_locking=True)

    def _change(self, gradient: tf.Tensor, step: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """Moves the rows' moments, and returns what to take off their weights."""
        (momentum, velocity), (power1, power2) = self.slots.values(), _powers(step)
        first = BETA1 * tf.gather(momentum, rows) + (1 - BETA1) * gradient
        second = BETA2 * tf.gather(velocity, rows) + (1 - BETA2) * tf.square(gradient)
        _write(momentum, rows, first)
        _write(velocity, rows, second)
        rate = self.rate * tf.sqrt(1 - power2) / (1 - power1)
        return rate * first / (tf.sqrt(second) + _EPSILON)


def _powers(step: tf.Tensor) -> list[tf.Tensor]:
    return [tf.pow(beta, tf.cast(step, tf.float32)) for beta in (BETA1, BETA2)]


def _write(variable: tf.Variable, rows: tf.Tensor, values: tf.Tensor) -> None:
    tf.raw_ops.ResourceScatterUpdate(resource=variable.handle, indices=rows, updates=values)


OPTIMIZERS: dict[str | None, type[Optimizer]] = {"ftrl": Ftrl, "adagrad": Adagrad, "adam": Adam}
