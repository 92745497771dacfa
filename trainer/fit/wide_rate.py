"""Chooses the wide side's step size by short trial runs, judged on the validation rows."""

import math
from collections.abc import Callable

from widedeep.config import defaults
from widedeep.trainer.fit.validation import Validation
from widedeep.trainer.input.batches import InputPipeline
from widedeep.trainer.step.average import AVERAGE_EVERY
from widedeep.trainer.step.learner import Learner

_FACTOR = 5
_EPOCHS = 2
_STEP_RANGE = (96, 384)
# A trial that ends before the deep side has learned favours too high a rate, and small batches
# take more steps to get there.
_SMALL_BATCH, _SMALL_BATCH_STEPS = 64, 576


def probe_wide_rate(
    learner: Learner, start: Callable, pipeline: InputPipeline, validation: Validation
) -> list[dict[str, float]]:
    """The best validation loss of each rate tried, best first. `start` resets the weights.

    The trials do not depend on the run's own length, so that raising it changes nothing.
    """
    settings = learner.network.spec.config.train
    rate = settings.wide.learning_rate or 0.0
    steps = min(max(_EPOCHS * pipeline.steps_per_epoch, _STEP_RANGE[0]), _STEP_RANGE[1])
    stride = steps // 2 // AVERAGE_EVERY * AVERAGE_EVERY
    if defaults.is_short(pipeline.rows, len(learner.network.spec.reader.numbers)):
        stride = AVERAGE_EVERY  # else the deep side overfits before the first validation
    validations = _SMALL_BATCH_STEPS // stride if pipeline.batch_size <= _SMALL_BATCH else 2

    def trial(tried: float) -> float:
        learner.rates["wide"].assign(tried)
        start()
        batches, losses = learner.batches(pipeline), []
        for step in range(0, validations * stride, stride):
            learner.train(batches, step, step + stride)
            losses.append(validation.loss())
            if losses[-1] > min(losses):
                break
        return min(filter(math.isfinite, losses), default=math.inf)

    lower = rate / _FACTOR
    losses = {tried: trial(tried) for tried in (rate, lower)}
    onward = lower / _FACTOR if losses[lower] <= losses[rate] else rate * _FACTOR
    losses[onward] = trial(onward)
    ranked = [tried for tried in sorted(losses, key=losses.__getitem__) if losses[tried] < math.inf]
    return [{"learning_rate": tried, "validation_loss": losses[tried]} for tried in ranked]
