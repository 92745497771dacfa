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

    def _initial_slot(self, name: str, start: int, stop: int) -> tf.Tensor | float:
        return (self.config.initial_accumulator or 0.0) if name == "accumulator" else 0.0

    def _decay(self, rows: tf.Tensor | None) -> None:
        """Shrinks the variable, or its distinct `rows`, apart from any gradient, as AdamW does."""
        if not self.config.weight_decay:
            return
        kept = tf.maximum(1 - self.rate * self.config.weight_decay, 0.0)
        if rows is None:
            self.variable.assign(self.variable * kept)
        else:
            tf.raw_ops.ResourceScatterMul(resource=self.variable.handle, indices=rows, updates=kept)

    @abstractmethod
    def _apply(self, gradient: tf.Tensor, step: tf.Tensor, rows: tf.Tensor | None) -> None: ...


class Adagrad(Optimizer):
    SLOTS = ("accumulator",)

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

    def _apply(self, gradient: tf.Tensor, step: tf.Tensor, rows: tf.Tensor | None) -> None:
        variable, (momentum, velocity) = self.variable, self.slots.values()
        power1, power2 = (tf.pow(beta, tf.cast(step, tf.float32)) for beta in (BETA1, BETA2))
        if rows is None:
            arguments = {"var": variable.handle, "m": momentum.handle, "v": velocity.handle}
            arguments |= {"beta1_power": power1, "beta2_power": power2, "lr": self.rate}
            arguments |= {"beta1": BETA1, "beta2": BETA2, "epsilon": _EPSILON, "grad": gradient}
            tf.raw_ops.ResourceApplyAdam(**arguments, use_locking=True)
            return
        first = BETA1 * tf.gather(momentum, rows) + (1 - BETA1) * gradient
        second = BETA2 * tf.gather(velocity, rows) + (1 - BETA2) * tf.square(gradient)
        momentum.scatter_update(tf.IndexedSlices(first, rows))
        velocity.scatter_update(tf.IndexedSlices(second, rows))
        rate = self.rate * tf.sqrt(1 - power2) / (1 - power1)
        variable.scatter_sub(tf.IndexedSlices(rate * first / (tf.sqrt(second) + _EPSILON), rows))


OPTIMIZERS: dict[str | None, type[Optimizer]] = {"ftrl": Ftrl, "adagrad": Adagrad, "adam": Adam}
