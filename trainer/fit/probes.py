"""Short trial runs, which choose what only training can, judged on the validation rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from widedeep.config import defaults
from widedeep.data.progress import stage
from widedeep.model.batch import TrainingBatch
from widedeep.trainer.fit.validation import Validation, is_surely_lower
from widedeep.trainer.input.batches import InputPipeline
from widedeep.trainer.step.average import AVERAGE_EVERY
from widedeep.trainer.step.learner import Learner

_FACTOR = 5
_EPOCHS = 2
_STEP_RANGE = (96, 384)
# A trial that ends before the deep side has learned favours too high a rate, and small batches
# take more steps to get there.
_SMALL_BATCH, _SMALL_BATCH_STEPS = 64, 576
# For the same reason, short trials within this share of the best loss are judged by where they are
# heading: each is credited with twice its latest gain.
_CLOSE, _FURTHER_GAINS = 0.03, 2
# Even so, near ties end better at the lower rate. Beside a deep side, each higher one must gain
# this share of the loss.
_MARGIN = 0.01
_LONG_TRIAL = 6  # validations
DEEP_SECTIONS, _DEEP_SHARES = ("deep", "embeddings"), (0.01, 0.1, 1.0)


class Trial(NamedTuple):
    loss: float
    latest_gain: float


class Prober:
    """`start` resets the weights. No trial depends on the run's own length, which may rise."""

    def __init__(
        self, learner: Learner, start: Callable, pipeline: InputPipeline, validation: Validation
    ) -> None:
        self._learner, self._start = learner, start
        self._pipeline, self._validation = pipeline, validation
        steps = min(max(_EPOCHS * pipeline.steps_per_epoch, _STEP_RANGE[0]), _STEP_RANGE[1])
        self._stride = steps // 2 // AVERAGE_EVERY * AVERAGE_EVERY
        if defaults.is_short(pipeline.rows, len(learner.network.spec.reader.numbers)):
            self._stride = AVERAGE_EVERY  # else the deep side overfits before the first validation
        is_small = pipeline.batch_size <= _SMALL_BATCH
        self._validations = _SMALL_BATCH_STEPS // self._stride if is_small else 2
        self._trials: dict[float, Trial] = {}
        self._runs = 0

    def wide_rates(self, rate: float) -> list[dict[str, float]]:
        """The best validation loss of each rate that was tried around `rate`, best first."""
        trials = {tried: self._trial_of(tried) for tried in (rate / _FACTOR, rate)}
        margin = _MARGIN if self._learner.network.spec.layout.deep_inputs() else 0.0
        is_rising = ranked(trials, margin)[:1] == [rate]
        onward = rate * _FACTOR if is_rising else rate / _FACTOR / _FACTOR
        trials[onward] = self._trial_of(onward)
        rates = ranked(trials, margin)
        return [{"learning_rate": each, "validation_loss": trials[each].loss} for each in rates]

    def deep_share(self, wide_rate: float) -> float:
        """Gives the deep side and the embeddings a share of their step sizes, and returns it.

        An Estimator's inputs and hidden units may be of any size, so a usual step may wreck what
        it has learned. A larger share must be surely better than a smaller one.
        """
        rates = [self._learner.rates[section] for section in DEEP_SECTIONS]
        usual, best, lowest = [float(rate) for rate in rates], _DEEP_SHARES[0], None

        def assign(share: float) -> None:
            for rate, value in zip(rates, usual, strict=True):
                rate.assign(share * value)

        for share in _DEEP_SHARES:
            assign(share)
            self._run(wide_rate, self._pipeline, self._validation)
            losses = self._validation.part_losses()
            if lowest is None or is_surely_lower(losses, lowest):
                best, lowest = share, losses
        assign(best)
        return best

    def encodings_help(self, rate: float, numbers: Sequence[int]) -> bool:
        """Whether a trial with the target encodings at those places is as good as one without."""
        masks = {
            part: np.repeat([n not in numbers for n in each.numbers], each.width).astype(np.float32)
            for part, each in self._learner.network.spec.layout.encodings.items()
        }

        def hide(batch: TrainingBatch) -> TrainingBatch:
            hidden = {part: batch.inputs[part] * mask for part, mask in masks.items()}
            return batch._replace(inputs=batch.inputs | hidden)

        shown = self._pipeline, self._validation
        hidden = self._pipeline.mapped(hide), self._validation.mapped(hide)
        loss, without = self._trial_of(rate).loss, self._run(rate, *hidden).loss
        if without < loss <= without + _CLOSE * abs(without) and self._validations < _LONG_TRIAL:
            # More inputs take more steps to settle, so a narrow defeat gets longer trials.
            loss, without = (self._run(rate, *each, _LONG_TRIAL).loss for each in (shown, hidden))
        return loss <= without

    def _trial_of(self, rate: float) -> Trial:
        if rate not in self._trials:
            self._trials[rate] = self._run(rate, self._pipeline, self._validation)
        return self._trials[rate]

    def _run(
        self, rate: float, pipeline: InputPipeline, validation: Validation, validations: int = 0
    ) -> Trial:
        learner, stride, validations = self._learner, self._stride, validations or self._validations
        learner.rates["wide"].assign(rate)
        self._start()
        batches, losses = learner.batches(pipeline), []
        self._runs += 1
        with stage(f"Trial run {self._runs}", validations * stride, "steps") as progress:
            for step in range(0, validations * stride, stride):
                learner.train(batches, step, step + stride)
                losses.append(validation.loss())
                progress.advance(stride)
                if losses[-1] > min(losses):
                    break
        gain = losses[-2] - losses[-1] if validations == 2 == len(losses) else 0.0
        return Trial(min(filter(math.isfinite, losses), default=math.inf), gain if gain > 0 else 0)


def ranked(trials: Mapping[float, Trial], margin: float) -> list[float]:
    """The rates, best first, without those that diverged."""
    finite = {rate: trial for rate, trial in trials.items() if trial.loss < math.inf}
    best = min((trial.loss for trial in finite.values()), default=0.0)

    def score(rate: float) -> float:
        loss, gain = finite[rate]
        heading = loss - _FURTHER_GAINS * gain * (loss <= best + _CLOSE * abs(best))
        return heading + margin * abs(best) * math.log(rate, _FACTOR)

    return sorted(finite, key=score)
