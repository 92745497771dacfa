"""A stand-in for the wide side: a sum of terms, each with a weight for each of its cells."""

from copy import copy
from typing import NamedTuple

import numpy as np

from widedeep.trainer.crosses.columns import Cells

# A term's weights are shrunk as if each cell had this many more rows, which show no effect.
_PRIOR_ROWS = (0.25, 1, 4, 16, 64, 256, 1024)
_LONGEST_STEP = 1.5
# Each class steps as if the others stood still, which overshoots by up to twice.
_SOFTMAX_STEP = 0.6


class Promise(NamedTuple):
    """What a new term would do for the validation rows."""

    gain: float  # the fall in their summed loss, to second order
    z_score: float  # about standard normal if the term is noise


class AdditiveModel:
    """Fitted by Newton steps on one term at a time. The first `training_rows` set the weights, and
    the rest, the validation rows, choose how far each term is shrunk.

    `targets` is [width, N]: standardised values, or else one-hot classes, of which two need only
    the second's row.
    """

    def __init__(
        self, targets: np.ndarray, weights: np.ndarray, training_rows: int, has_classes: bool
    ) -> None:
        self._targets, self._weights, self._has_classes = targets, weights, has_classes
        self._training, self._validation = slice(training_rows), slice(training_rows, None)
        self._terms: dict[Cells, np.ndarray] = {}
        mean = np.average(targets[:, self._training], 1, weights[self._training], keepdims=True)
        if has_classes:
            mean = np.clip(mean, 1e-6, 1 - 1e-6)
            mean = np.log(mean if len(targets) > 1 else mean / (1 - mean))
        self._set_logits(np.broadcast_to(mean, targets.shape))

    def copy(self) -> "AdditiveModel":
        other = copy(self)
        other._terms = dict(self._terms)
        return other

    def step(self, cells: Cells) -> None:
        """Improves the term of `cells`, which is added if it is new."""
        before = self._terms.get(cells, 0.0)
        slopes, curvatures = self._sums(cells, self._training)
        held_slopes, held_curvatures = self._sums(cells, self._validation)
        slopes += curvatures * before
        held_slopes += held_curvatures * before
        prior, gain = self._best_prior(slopes, curvatures, held_slopes, held_curvatures)
        change = (slopes / (curvatures + prior) if gain > 0 else np.zeros_like(slopes)) - before
        if self._has_classes:
            change = np.clip(change, -_LONGEST_STEP, _LONGEST_STEP)
            change *= _SOFTMAX_STEP if len(change) > 1 else 1
        self._terms[cells] = before + change
        self._set_logits(self._logits + change.take(cells.of_row, 1))

    def promise(self, cells: Cells) -> Promise:
        held = cells.of_row[self._validation]
        # Only the cells of validation rows matter, and all others become one, the first.
        seen = np.flatnonzero(np.bincount(held, minlength=cells.size) > 0)
        places = np.zeros(cells.size, np.int32)
        places[seen] = np.arange(1, len(seen) + 1)
        cells = Cells(places.take(cells.of_row).astype(int), len(seen) + 1)
        slopes, curvatures = self._sums(cells, self._training)
        prior, gain = self._best_prior(slopes, curvatures, *self._sums(cells, self._validation))
        effects = (slopes / (curvatures + prior)).take(cells.of_row[self._validation], 1)
        agreement = (effects * self._slopes[:, self._validation]).sum(0)
        return Promise(gain, agreement.sum() / (np.sqrt(np.square(agreement).sum()) or 1.0))

    def strength(self, cells: Cells) -> float:
        """The mean square of a term, over the validation rows."""
        return np.square(self._terms[cells].take(cells.of_row[self._validation], 1)).mean()

    def validation_loss(self) -> float:
        """Summed over the rows."""
        logits, targets = self._logits[:, self._validation], self._targets[:, self._validation]
        if not self._has_classes:
            losses = np.square(logits - targets)[0] / 2
        elif len(logits) == 1:
            losses = (np.logaddexp(0, logits) - logits * targets)[0]
        else:
            losses = np.logaddexp.reduce(logits) - (logits * targets).sum(0)
        return float((losses * self._weights[self._validation]).sum())

    def _set_logits(self, logits: np.ndarray) -> None:
        means, variances = logits, np.ones_like(logits)
        if self._has_classes:
            odds = np.exp(logits)
            means = odds / (odds.sum(0) if len(odds) > 1 else 1 + odds)
            variances = means * (1 - means)
        self._logits = logits
        self._slopes = (self._targets - means) * self._weights
        self._curvatures = variances * self._weights
        self._row_curvature = self._curvatures.mean() + 1e-9

    def _sums(self, cells: Cells, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """The slope and the curvature of the log likelihood in each cell: [width, cells]."""
        slopes, curvatures = (
            np.array([np.bincount(cells.of_row[rows], each[rows], cells.size) for each in values])
            for values in (self._slopes, self._curvatures)
        )
        return slopes, curvatures

    def _best_prior(
        self,
        slopes: np.ndarray,
        curvatures: np.ndarray,
        held_slopes: np.ndarray,
        held_curvatures: np.ndarray,
    ) -> tuple[float, float]:
        """The curvature to add to each cell's that suits the validation rows best, and the gain."""
        gains = {}
        for prior in (rows * self._row_curvature for rows in _PRIOR_ROWS):
            effects = slopes / (curvatures + prior)
            gains[prior] = (effects * (held_slopes - held_curvatures * effects / 2)).sum()
        return max(gains.items(), key=lambda item: item[1])
