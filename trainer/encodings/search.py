"""Finds the features and combinations whose label rates are worth having, in NumPy.

A regression is fitted to every feature's out-of-fold rate. Then, best first, the rate of a pair
joins it, or that of a chosen combination with one more feature, while it lowers the loss by more
than chance would. The work is bounded by counts and not by a clock, so that every worker chooses
alike.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from widedeep.config.model import MAX_ENCODED_FEATURES
from widedeep.data.progress import Stage, stage
from widedeep.trainer.encodings.counter import distinct_values
from widedeep.trainer.encodings.rates import is_known, shrunk_rates
from widedeep.trainer.encodings.regression import Regression
from widedeep.trainer.stored.encodings import Target

_BUDGET = 1 << 26  # rows x targets x candidates
_MAX_CANDIDATES = 2000
# So many of the best candidates are judged again after each choice.
_POOL = 64
_MAX_CATEGORIES, _MAX_COMBINATIONS = 32, 16
# Of a score test. Two rows of one value each count for the other, which doubles it under chance.
_LEAST_STATISTIC = 25
# Shares of the loss: what each combination must gain, and what all must.
_MIN_GAIN, _MIN_TOTAL_GAIN = 0.0003, 0.002
_PRIOR_ROWS = 4.0
# Up to so many possible pairs of values, marking them in a table is quicker than hashing them.
_MARKED_A_ROW = 16
# With fewer values, a weight for each does as well, and the deep side learns how they combine.
_MANY_VALUES = 100


class Combination(NamedTuple):
    features: frozenset[str]
    # Those of its numbers, or 0 if no choice of bins would change it.
    bins: int
    # Each row's value, numbered from 0 without gaps.
    cells: np.ndarray
    size: int

    @classmethod
    def of(cls, features: frozenset[str], bins: int, values: np.ndarray) -> "Combination":
        distinct, cells = distinct_values(values)
        return cls(features, bins, cells, len(distinct))

    def joined(self, other: "Combination") -> "Combination":
        name = self.features | other.features, self.bins or other.bins
        pairs, possible = self.cells * other.size + other.cells, self.size * other.size
        if possible > _MARKED_A_ROW * len(pairs):
            return self.of(*name, pairs)
        occurs = np.zeros(possible, bool)
        occurs[pairs] = True
        found, numbers = np.flatnonzero(occurs), np.empty(possible, np.int32)
        numbers[found] = np.arange(len(found))
        return Combination(*name, numbers[pairs].astype(np.intp), len(found))


@dataclass(frozen=True)
class LabelledRows:
    target: Target
    # As `row_sums` gives them.
    sums: np.ndarray
    # Each row counts in `fold`, and reads the folds of `visible[reading_fold]`.
    fold: np.ndarray
    reading_fold: np.ndarray
    visible: np.ndarray
    min_count: int

    def rates(self, values: Combination) -> np.ndarray:
        """[targets, N], out of fold."""
        # Most values of a combination are too rare to get a rate. They share the first cells.
        is_frequent = is_known(np.bincount(values.cells), self.min_count)
        folds, size = len(self.visible), int(is_frequent.sum()) + 1
        firsts = (np.cumsum(is_frequent) * is_frequent * folds)[values.cells]
        counted = firsts + self.fold
        totals = [
            (np.bincount(counted, each, size * folds).reshape(-1, folds) @ self.visible.T).ravel()
            for each in self._channels
        ]
        targets = len(self.target.centre)
        counts, sums = totals[:-targets], totals[-targets:]
        rows, weight = counts[0].copy(), counts[-1]  # one channel serves both, if it can
        rows[:folds] = 0
        rates = shrunk_rates(self.target, weight[:, None], np.stack(sums, 1), _PRIOR_ROWS, np.log)
        by_cell = (rates.T * is_known(rows, self.min_count)).astype(np.float32)
        return by_cell.take(firsts + self.reading_fold, 1)

    @cached_property
    def _channels(self) -> np.ndarray:
        """Those of `sums`, but without the rows' counts if their weights are the same."""
        is_unweighted = np.array_equal(self.sums[:, 0], self.sums[:, 1])
        return self.sums[:, int(is_unweighted) :].T.astype(float, order="C")

    def regressions(self, rates: np.ndarray) -> list[Regression]:
        """One for each target. `rates` is [targets, inputs, N]."""
        weights = self.sums[:, 1].copy()
        labels = self.sums[:, 2:].T / np.maximum(weights, 1e-30)
        shares = self.target.centre.tolist() if len(self.target.classes) else [None]
        return [Regression(x, y, weights, p) for x, y, p in zip(rates, labels, shares, strict=True)]


class _Candidate(NamedTuple):
    gain: float
    # What it joins. Its own cells would take twice the memory of its rates.
    parts: tuple[Combination, Combination]
    rates: np.ndarray


def find_combinations(
    columns: Sequence[Combination], rows: LabelledRows, has_deep_side: bool
) -> list[Combination]:
    """`columns` are the single features."""
    rates = np.stack([rows.rates(column) for column in columns], 1)
    constants = rows.regressions(rates[:, :0])
    alone = _gains(constants, rates)
    order = np.argsort(-alone, kind="stable")
    strong = [columns[at] for at in order if _is_significant(constants, alone[at])]
    categories = [each for each in strong if not each.bins][:_MAX_CATEGORIES]
    # Beside an id, the rates of the others help too: the deep side learns from them sooner than
    # from their embeddings, and so before it has learned the ids by heart.
    has_ids = any(each.size >= _MANY_VALUES for each in categories)
    room = min(_MAX_CANDIDATES, _BUDGET // rates[:, 0].size)
    ranked, models = [columns[at] for at in order], rows.regressions(rates)
    with stage("Searching for target encodings", unit=f"of at most {room:,} tried") as progress:
        search = _Search(ranked, rows, models, room, progress)
        return categories * has_ids + search.run(_MANY_VALUES if has_deep_side else 0)


class _Search:
    """If there is no `room` for all pairs, those of the first `columns` are tried."""

    def __init__(
        self,
        columns: list[Combination],
        rows: LabelledRows,
        models: list[Regression],
        room: int,
        progress: Stage,
    ) -> None:
        self._progress = progress
        self._columns, self._rows, self._models, self._room = columns, rows, models, room
        self._tried: set[tuple[frozenset[str], int]] = set()
        self._pool: list[_Candidate] = []

    def run(self, least_values: int) -> list[Combination]:
        columns, models = self._columns, self._models
        pairs = (p for at, first in enumerate(columns) for p in self._grown(first, columns[:at]))
        self._judge(pairs, self._room // 2)
        loss, found, total = sum(model.loss for model in models), list[Combination](), 0.0
        for _ in range(2 * _MAX_COMBINATIONS):
            if not self._pool or len(found) == _MAX_COMBINATIONS:
                break
            gain, (parent, column), rates = self._pool.pop(0)
            if gain < _MIN_GAIN * loss or not _is_significant(models, gain):
                break
            for model, own in zip(models, rates, strict=True):
                model.add(own)
            best = parent.joined(column)
            if best.size >= least_values:
                found.append(best)
                total += gain
            self._judge(self._grown(best, columns), self._room)
        return found if total >= _MIN_TOTAL_GAIN * loss else []

    def _grown(self, parent: Combination, columns: list[Combination]) -> Iterator[_Candidate]:
        """The parent with each column, unless one of the two already tells the other."""
        for column in columns if len(parent.features) < MAX_ENCODED_FEATURES else ():
            name = parent.features | column.features, parent.bins or column.bins
            if column.bins not in (0, name[1]) or name[0] == parent.features or name in self._tried:
                continue
            self._tried.add(name)
            both = parent.joined(column)
            if both.size > max(parent.size, column.size):
                yield _Candidate(0, (parent, column), self._rows.rates(both))

    def _judge(self, candidates: Iterator[_Candidate], most_tried: int) -> None:
        """Ranks the pool anew, with as many of `candidates` as there is room for."""
        while True:
            count = min(_POOL, max(most_tried - len(self._tried), 0))
            new = list(islice(candidates, count))
            self._progress.advance(len(new))
            if pool := self._pool + new:
                gains = _gains(self._models, np.stack([each.rates for each in pool], 1))
                best = np.argsort(-gains, kind="stable")[:_POOL]
                self._pool = [pool[at]._replace(gain=gains[at]) for at in best]
            if len(new) < _POOL:
                return


def _gains(models: list[Regression], rates: np.ndarray) -> np.ndarray:
    return np.sum([model.gains(own) for model, own in zip(models, rates, strict=True)], 0)


def _is_significant(models: list[Regression], gain: float) -> bool:
    """Each further target adds to the statistic under chance."""
    least = _LEAST_STATISTIC + 2 * (len(models) - 1)
    return bool(2 * gain > least * np.mean([model.dispersion for model in models]))
