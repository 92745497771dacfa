"""Calls Keras callbacks as `fit` would."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from widedeep.core import WideDeepError
from widedeep.model.keras_model import keras_model
from widedeep.trainer.monitors.base import Monitor, Schedule
from widedeep.trainer.step.learner import Learner

_BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")


class KerasCallbacks(Monitor):
    """Their `model` has the live weights, and their logs are of those weights."""

    needs_whole_model = True

    def __init__(self, callbacks: Sequence[keras.callbacks.Callback]) -> None:
        for callback in callbacks:
            if not isinstance(callback, keras.callbacks.Callback):
                raise WideDeepError(f"callbacks= takes Keras callbacks, got {callback!r}.")
        self._given = list(callbacks)
        # Training is faster when it need not pause after each step.
        hooks = [getattr(callback, hook) for callback in callbacks for hook in _BATCH_HOOKS]
        self._every_step = not all(hook.__qualname__.startswith("Callback.") for hook in hooks)
        self._epoch: int | None = None
        self._logs: dict[str, float] = {}

    def begin(
        self, learner: Learner, schedule: Schedule, validate: Callable[[], dict[str, float]]
    ) -> None:
        self._learner, self._validate, self._steps = learner, validate, schedule.steps_per_epoch
        self._model = keras_model(learner.network)
        self._model.stop_training, self._model.optimizer = False, _LearningRates(learner)
        epochs = -(-schedule.limit // self._steps)
        self._callbacks = keras.callbacks.CallbackList(
            self._given, True, model=self._model, epochs=epochs, steps=self._steps, verbose=0
        )
        self._callbacks.on_train_begin()

    def before_steps(self, step: int, until: int) -> int:
        if self._epoch is None:
            self._epoch, self._epoch_sums = step // self._steps, np.zeros(2)
            self._callbacks.on_epoch_begin(self._epoch)
        if self._every_step:
            self._callbacks.on_train_batch_begin(step % self._steps)
        self._sums_before = self._learner.loss_sums()
        return min(until, step + 1 if self._every_step else (self._epoch + 1) * self._steps)

    def after_steps(self, step: int) -> None:
        self._epoch_sums += self._learner.loss_sums() - self._sums_before
        if self._every_step:
            self._callbacks.on_train_batch_end((step - 1) % self._steps, {"loss": self._loss()})
        if step % self._steps == 0:
            self._end_epoch()
        self.should_stop = bool(self._model.stop_training)

    def end(self) -> None:
        if self._epoch is not None:  # as in Keras, an epoch that is cut short ends too
            self._end_epoch()
        self._callbacks.on_train_end(self._logs)

    def _loss(self) -> float:
        loss, weight = self._epoch_sums
        return float(loss / (weight or 1.0))

    def _end_epoch(self) -> None:
        self._callbacks.on_test_begin()
        self._callbacks.on_test_end(metrics := self._validate())
        self._logs = {"loss": self._loss()} | {f"val_{name}": v for name, v in metrics.items()}
        self._callbacks.on_epoch_end(self._epoch, self._logs)
        self._epoch = None


class _LearningRates:
    """What a callback sees as the optimizer. Its rate is the deep layers'; embeddings keep pace.

    FTRL's rate stays, as its weights are in proportion to it, and would all jump.
    """

    def __init__(self, learner: Learner) -> None:
        settings = learner.network.spec.config.train
        self._rate = self._first_rate = float(learner.rates["deep"])
        self._scaled = [
            (learner.rates[section], float(learner.rates[section]))
            for section in ("deep", "embeddings")
            if getattr(settings, section).optimizer != "ftrl"
        ]

    @property
    def learning_rate(self) -> np.float32:
        return np.float32(self._rate)

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        self._rate = float(value)
        for variable, first in self._scaled:
            variable.assign(first * self._rate / self._first_rate)
