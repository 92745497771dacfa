"""How far each feature has moved from the rows that a model was trained on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from widedeep.evaluation.drift import chance
from widedeep.evaluation.drift.levels import (
    ENOUGH_ROWS,
    MOVED,
    SHIFTS,
    TOO_FEW_ROWS,
    DriftCheck,
    stability_index,
)
from widedeep.evaluation.results import Drift, Level
from widedeep.model.feature_counts import COMMON_CELLS, FeatureCounts
from widedeep.model.sketches import ValueSketch, independent_rows

MISSING_CELL, UNSEEN_CELL = 0, 1
MISSING, NEW_VALUES, COMMONEST = "missing", "new values", "commonest value"
DISTINCT, LENGTH, PRESENT = "distinct values", "mean length", "present"

# A category is an id if this share of its rows lies outside the commonest values. New ids arrive
# every day, so drift is moderate only when the share of rows with a known id falls by a third, and
# large when it falls by two thirds.
_ID_SHARE, _KNOWN_LOST = 0.2, (1 / 3, 2 / 3)
# The stability index hardly notices the loss of a share below the first. That is moderate drift
# when nine tenths of it are gone, and never large.
_RARE, _RARE_LOST = 0.1, (0.9, 2)
_COMMONEST_GAIN = 0.1, 0.25
_DISTINCT_FALL, _LENGTH_CHANGE = (math.log(2), math.log(4)), (math.log(1.5), math.log(3))
# The spread of a list's length, where the export does not give it.
_ASSUMED_SPREAD = 3.0
_ALL_CELLS = 13  # missing, unseen, ten common values, and the others
_TEN_YEARS = 10 * 365 * 86_400


@dataclass(frozen=True)
class FeatureSamples:
    """One histogram of a feature, in training and now. A date or a vector has several."""

    feature: str
    trained: FeatureCounts
    counts: np.ndarray
    # The number of rows in training, if it is known, and now.
    rows: tuple[int | None, int]
    # The effective sample sizes, which are smaller if rows come in requests.
    draws: tuple[float, float]
    # A sample of its keys or dates, with their weights.
    values: tuple[np.ndarray, np.ndarray] | None = None
    is_list: bool = False
    is_date: bool = False
    is_hashed: bool = False
    # Whether the user chose the known values, so that an unseen one may be common.
    has_given_values: bool = False

    def checks(self) -> Iterator[DriftCheck]:
        rates, rows = self.missing_rates, (self.rows[0] or self._before.sum(), self.rows[1])
        cells = [np.array([rate, 1 - rate]) * n for rate, n in zip(rates, rows, strict=True)]
        if self.rows[0] or not rates[0]:  # else training's share of empty rows is unknown
            odds = chance.of_shares(*rates, self.draws)
            yield DriftCheck(MISSING, *rates, stability_index(*cells), SHIFTS, odds)
        # The likeliest of them, with a Bonferroni correction.
        if falls := list(self._falls()):
            worst = min(falls, key=lambda each: (each.effect < _RARE_LOST[0], each.chance))
            yield worst._replace(chance=worst.chance * len(falls))
        if self.is_later_date:
            return
        yield from self._cells()
        if self.is_list:
            yield from self._length()
        if self.trained.type == "categorical" and self.trained.sketch:
            yield from self._sketches(self.trained.sketch)
        elif self.trained.type == "categorical" and self._before[1:].any():
            yield from self._without_sketch()

    def could_show_drift(self, checks: int) -> bool:
        """Whether these rows would tell if the feature had stuck at what it mostly is."""
        if self.draws[1] < ENOUGH_ROWS:
            return False
        stuck = np.zeros_like(self.counts)
        if 0.5 < self.missing_rates[0] < 1:
            stuck[MISSING_CELL] = self.rows[1]
        elif self._is_id or self.is_later_date or np.count_nonzero(self._before[2:]) < 2:
            return True
        else:
            stuck[MISSING_CELL], stuck[self._fullest] = self.counts[0], self.counts[1:].sum()
        return any(each.level(checks) in MOVED for each in replace(self, counts=stuck).checks())

    @property
    def missing_rates(self) -> tuple[float, float]:
        then, now = self._before, self.counts
        return float(then[0] / max(self.rows[0] or then.sum(), 1)), float(now[0] / self.rows[1])

    @property
    def unseen_rates(self) -> tuple[float, float]:
        if self.is_hashed and self.trained.sketch and self._new_share is not None:
            pairs = zip(
                (self.trained.sketch.new_share, self._new_share), self.missing_rates, strict=True
            )
            then, now = (share * (1 - missing) for share, missing in pairs)
            return then, now
        return float(_shares(self._before)[UNSEEN_CELL]), float(_shares(self.counts)[UNSEEN_CELL])

    @property
    def shift(self) -> float:
        return stability_index(*self._compared_cells)

    @property
    def largest_change(self) -> tuple[str, float, float]:
        cell, before, after = _largest_change(*self._compared_cells)
        return self.trained.labels[cell], before, after

    @property
    def _present_draws(self) -> tuple[float, float]:
        then, now = self.missing_rates
        return self.draws[0] * (1 - then), self.draws[1] * (1 - now)

    @cached_property
    def _before(self) -> np.ndarray:
        return np.array(self.trained.counts)

    @cached_property
    def _fullest(self) -> int:
        return int(_present(self._before).argmax())

    @cached_property
    def _is_id(self) -> bool:
        uncommon = self._before[UNSEEN_CELL] + self._before[-1]
        return self.trained.type == "categorical" and uncommon >= _ID_SHARE * self._before[1:].sum()

    @cached_property
    def _compared_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """An id's unseen values join the uncommon ones, as training rows have too few unseen."""
        before, after = self._before.copy(), self.counts.copy()
        for cells in (before, after) if self._is_id else ():
            cells[-1], cells[UNSEEN_CELL] = cells[-1] + cells[UNSEEN_CELL], 0
        return before, after

    @cached_property
    def _new_share(self) -> float | None:
        if not (self.trained.sketch and self.values and len(self.values[0])):
            return None
        keys, weights = self.values
        return float(np.average(~self.trained.sketch.holds(keys), weights=weights))

    @property
    def is_later_date(self) -> bool:
        """Whether the dates may follow training's. Then other days and months are no drift."""
        if not self.is_date:
            return False
        if self.trained.recent is None or not self.values or not len(self.values[0]):
            return True
        return bool(0 <= np.quantile(self.values[0], 0.1) - self.trained.recent < _TEN_YEARS)

    def _cells(self) -> Iterator[DriftCheck]:
        then, now = map(_present, self._compared_cells)
        cell, before, after = _largest_change(then, now)
        odds, shift = chance.of_cells(then, now, self._present_draws), stability_index(then, now)
        yield DriftCheck(self._name_of(cell), before, after, shift, SHIFTS, odds)

    def _name_of(self, cell: int) -> str:
        names = {UNSEEN_CELL: "out of range"}
        if self.trained.type == "categorical":
            names = {UNSEEN_CELL: "unseen values", len(self.counts) - 1: "uncommon values"}
        return names.get(cell, f"share of {self.trained.labels[cell]}")

    def _falls(self) -> Iterator[DriftCheck]:
        """A check for each rare thing: any value at all, any but the usual one, and each value."""
        then, now, labels = _present(self._before), _present(self.counts), self.trained.labels
        known = self.trained.requests
        requests = known.total if known else self.draws[0]

        def fall(
            name: str, before: float, after: float, held_by: float | None, of: Sequence[float]
        ) -> Iterator[DriftCheck]:
            """`before` and `after` are counts, out of `of`. `held_by` requests had the first."""
            if not (0 < before < _RARE * of[0] and of[1]):
                return
            shares, rows = (before / of[0], after / of[1]), self.rows[0] or of[0]
            if held_by is None:  # at the least, whole requests had it
                held_by = shares[0] * min(of[0] / rows, 1) * requests
            # Fewer requests, or shorter ones, give it fewer chances to show.
            ratio = of[1] / of[0] * min(self.draws[1] / self.rows[1] * rows / requests, 1)
            odds = chance.of_fall(held_by, after, ratio)
            yield DriftCheck(name, *shares, 1 - shares[1] / shares[0], _RARE_LOST, odds)

        if self.rows[0]:
            filled = self.rows[0] - self._before[0], self.rows[1] - self.counts[0]
            held_by = known.with_a_value if known else None
            yield from fall(PRESENT, *filled, held_by, (self.rows[0], self.rows[1]))
        if self._is_id or self.is_later_date:  # ids come and go
            return
        totals, cells = (then.sum(), now.sum()), np.flatnonzero(then)
        if len(cells) > 2:
            before, after = (each.sum() - each[self._fullest] for each in (then, now))
            held_by = known.with_another_value if known else None
            yield from fall(f"other than {labels[self._fullest]}", before, after, held_by, totals)
        has_ranges = self.trained.type == "numeric" and any(" to " in each for each in labels)
        # Values that are unseen in training's own rows are too rare to be expected again.
        for cell in cells[cells != UNSEEN_CELL] if len(cells) == 2 or not has_ranges else ():
            held_by = known.by_cell[cell] if known else None
            yield from fall(self._name_of(cell), then[cell], now[cell], held_by, totals)

    def _length(self) -> Iterator[DriftCheck]:
        items = [cells[1:].sum() for cells in (self._before, self.counts)]
        if not (self.rows[0] and all(items)):
            return
        filled = [1 - rate for rate in self.missing_rates]
        before, after = items[0] / self.rows[0] / filled[0], items[1] / self.rows[1] / filled[1]
        # 1 is added to the spread, as the mean of a few rows is far from normally distributed.
        spread = self.trained.length_spread
        odds = chance.of_means(
            before, after, _ASSUMED_SPREAD if spread is None else 1 + spread, self._present_draws
        )
        yield DriftCheck(LENGTH, before, after, abs(math.log(after / before)), _LENGTH_CHANGE, odds)

    def _sketches(self, then: ValueSketch) -> Iterator[DriftCheck]:
        if not (then.size and self.values and self._new_share is not None):
            return
        now = ValueSketch.of(*self.values)
        draws = then.independent_rows, now.independent_rows
        # The estimate from the keys that were seen once has up to three times a share's variance.
        yield _new_values(then.new_share, self._new_share, (draws[0] / 3, draws[1]), _KNOWN_LOST)
        yield _commonest(then.commonest_share, now.commonest_share, draws)
        size = min(then.size, now.size)
        before, after = then.distinct_among(size), now.distinct_among(size)
        fall, odds = math.log(before / after), chance.of_distinct(before, after)
        yield DriftCheck(DISTINCT, before, after, fall, _DISTINCT_FALL, odds)

    def _without_sketch(self) -> Iterator[DriftCheck]:
        then, now = (_shares(_present(cells)) for cells in (self._before, self.counts))
        draws = self._present_draws
        if self._is_id and not self.is_hashed and now.any():
            # With many rare values, fresh rows have far more unseen ones than training had.
            lost = _KNOWN_LOST if then[UNSEEN_CELL] <= 0.1 else (0.9, 0.9)
            yield _new_values(then[UNSEEN_CELL], now[UNSEEN_CELL], draws, lost)
        # Where no value was common enough for a cell, one row stands for the commonest.
        commonest = float(then[COMMON_CELLS].max(initial=1 / self._before[1:].sum()))
        # Skip it if every value has a cell, or if the commonest may lie outside a given vocabulary.
        if (len(then) < _ALL_CELLS and not then[-1]) or (
            self.has_given_values and then[UNSEEN_CELL] > commonest
        ):
            return
        if self.values and len(self.values[0]):
            sketch = ValueSketch.of(*self.values)
            draws = draws[0], independent_rows(self.values[1])
            yield _commonest(commonest, sketch.commonest_share, draws)


def _new_values(
    before: float, after: float, draws: tuple[float, float], thresholds: tuple[float, float]
) -> DriftCheck:
    lost = 1 - (1 - after) / (1 - before) if before < 1 else 0
    odds = chance.of_shares(before, after, draws)
    return DriftCheck(NEW_VALUES, before, after, lost, thresholds, odds)


def _commonest(before: float, after: float, draws: tuple[float, float]) -> DriftCheck:
    # A Bonferroni correction: any of up to 1 / before values could be the commonest now.
    odds = chance.of_shares(before, after, draws) / before
    return DriftCheck(COMMONEST, before, after, after - before, _COMMONEST_GAIN, odds)


def _largest_change(before: np.ndarray, after: np.ndarray) -> tuple[int, float, float]:
    then, now = _shares(before), _shares(after)
    cell = int(np.abs(now - then).argmax())
    return cell, float(then[cell]), float(now[cell])


def _present(counts: np.ndarray) -> np.ndarray:
    """With the cell of missing values emptied, as those have a check of their own."""
    return np.append(0, counts[1:])


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / max(counts.sum(), 1)


def drift_of_features(features: Sequence[FeatureSamples]) -> list[Drift]:
    """The worst first."""
    checks = [list(feature.checks()) for feature in features]
    count, found = sum(map(len, checks)), []
    for feature, own in zip(features, checks, strict=True):
        moved = [each for each in own if each.level(count) != "stable"]
        moved.sort(key=lambda each: -each.severity)
        level: Level = moved[0].level(count) if moved else "stable"
        drift = Drift(
            feature=feature.trained.name,
            level=level if moved or feature.could_show_drift(count) else TOO_FEW_ROWS,
            shift=feature.shift,
            missing_rate=feature.missing_rates[1],
            training_missing_rate=feature.missing_rates[0],
            unseen_rate=feature.unseen_rates[1],
            training_unseen_rate=feature.unseen_rates[0],
            largest_change=feature.largest_change,
            column=feature.feature,
            changes=[each.change(count) for each in moved],
            note="Only gaps count, as time moves on." if feature.is_later_date else "",
        )
        found.append((moved[0].severity if moved else 0, drift))
    return [drift for _, drift in sorted(found, key=lambda pair: (-pair[0], -pair[1].shift))]
