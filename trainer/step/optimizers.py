"""FTRL, Adagrad and Adam on whole variables or on some rows, through TensorFlow's fused kernels.

Keras's optimizers touch every row of a table for a sparse gradient.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import tensorflow as tf

from widedeep.config.train import OptimizerConfig
from widedeep.model.tables.rows import fill_rows, fill_with

_EPSILON = 1e-7
BETA1, BETA2 = 0.9, 0.99


class Optimizer(ABC):
    """Updates a fixed set of variables. `rate` may be assigned between steps."""

    SLOTS: tuple[str, ...]

    def __init__(self, config: OptimizerConfig, variables: Mapping[str, tf.Variable]) -> None:
        self._config = config
        self._variables = variables
        self.rate = tf.Variable(config.learning_rate or 0.0, dtype=tf.float32)
        self.slots: dict[str, tf.Variable] = {}
        for name, variable in variables.items():
            with tf.device(variable.device):
                for slot in self.SLOTS:
                    self.slots[f"{name}.{slot}"] = tf.Variable(tf.zeros(variable.shape))

    def reset(self) -> None:
        """Forgets all steps, and goes on from the variables' present values."""
        for name, slot in self.slots.items():
            value = self._config.initial_accumulator if name.endswith(".accumulator") else 0.0
            fill_with(slot, value or 0.0)

    def apply(
        self, name: str, gradient: tf.Tensor, step: tf.Tensor, rows: tf.Tensor | None = None
    ) -> None:
        """Takes step number `step`, from 1. `rows` must be distinct."""
        slots = [self.slots[f"{name}.{slot}"] for slot in self.SLOTS]
        self._apply(self._variables[name], slots, gradient, step, rows)

    @abstractmethod
    def _apply(
        self,
        variable: tf.Variable,
        slots: list[tf.Variable],
        gradient: tf.Tensor,
        step: tf.Tensor,
        rows: tf.Tensor | None,
    ) -> None: ...


class Adagrad(Optimizer):
    SLOTS = ("accumulator",)

    def _apply(
        self,
        variable: tf.Variable,
        slots: list[tf.Variable],
        gradient: tf.Tensor,
        step: tf.Tensor,
        rows: tf.Tensor | None,
    ) -> None:
        arguments = {"var": variable.handle, "accum": slots[0].handle, "grad": gradient}
        arguments |= {"lr": self.rate, "epsilon": _EPSILON}
        if rows is None:
            tf.raw_ops.ResourceApplyAdagradV2(**arguments)
        else:
            tf.raw_ops.ResourceSparseApplyAdagradV2(**arguments, indices=rows)


class Ftrl(Optimizer):
    SLOTS = ("accumulator", "linear")

    def reset(self) -> None:
        super().reset()
        # FTRL computes a weight from its slots alone, so they must imply the starting weight.
        config = self._config
        curvature = (config.initial_accumulator or 0.0) ** 0.5 / self.rate + 2 * config.l2
        for name, variable in self._variables.items():

            def linear(start: int, shape: list[int], variable: tf.Variable = variable) -> tf.Tensor:
                weights = tf.gather(variable, tf.range(start, start + shape[0]))
                return -weights * curvature - tf.sign(weights) * config.l1

            fill_rows(self.slots[f"{name}.linear"], linear)

    def _apply(
        self,
        variable: tf.Variable,
        slots: list[tf.Variable],
        gradient: tf.Tensor,
        step: tf.Tensor,
        rows: tf.Tensor | None,
    ) -> None:
        arguments = {"var": variable.handle, "accum": slots[0].handle, "linear": slots[1].handle}
        arguments |= {"grad": gradient, "lr": self.rate, "lr_power": -0.5}
        arguments |= {"l1": float(self._config.l1), "l2": float(self._config.l2)}
        if rows is None:
            tf.raw_ops.ResourceApplyFtrl(**arguments)
        else:
            tf.raw_ops.ResourceSparseApplyFtrl(**arguments, indices=rows)


class Adam(Optimizer):
    """On a table it is lazy: the moments of a row decay only when the row is touched."""

    SLOTS = ("momentum", "velocity")

    def _apply(
        self,
        variable: tf.Variable,
        slots: list[tf.Variable],
        gradient: tf.Tensor,
        step: tf.Tensor,
        rows: tf.Tensor | None,
    ) -> None:
        momentum, velocity = slots
        power1, power2 = (tf.pow(beta, tf.cast(step, tf.float32)) for beta in (BETA1, BETA2))
        if rows is None:
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=momentum.handle,
                v=velocity.handle,
                beta1_power=power1,
                beta2_power=power2,
                lr=self.rate,
                beta1=BETA1,
                beta2=BETA2,
                epsilon=_EPSILON,
                grad=gradient,
            )
            return
        first = BETA1 * tf.gather(momentum, rows) + (1 - BETA1) * gradient
        second = BETA2 * tf.gather(velocity, rows) + (1 - BETA2) * tf.square(gradient)
        momentum.scatter_update(tf.IndexedSlices(first, rows))
        velocity.scatter_update(tf.IndexedSlices(second, rows))
        rate = self.rate * tf.sqrt(1 - power2) / (1 - power1)
        variable.scatter_sub(tf.IndexedSlices(rate * first / (tf.sqrt(second) + _EPSILON), rows))


OPTIMIZERS: dict[str | None, type[Optimizer]] = {"ftrl": Ftrl, "adagrad": Adagrad, "adam": Adam}
