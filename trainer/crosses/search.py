"""Screens pairs of features, and keeps those that lower the validation loss."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from statistics import NormalDist

import numpy as np

from widedeep.config.model import CrossConfig
from widedeep.core.tasks import Task
from widedeep.model.features import FeatureValues
from widedeep.model.features.reader import FeatureReader
from widedeep.model.statistics import Statistics
from widedeep.trainer.crosses.additive import AdditiveModel
from widedeep.trainer.crosses.columns import Cells, read_columns

# The work is bounded by counts and not by a clock, so that every worker chooses alike.
_MAX_ROWS = 1 << 18
_FIT_BUDGET = 1 << 23  # rows x columns x classes
_SCREEN_BUDGET = 1 << 26  # rows x pairs x classes
_MAX_PAIRS = 4096
_MAX_CLASSES = 8
_MIN_SWEEPS, _MAX_SWEEPS, _TRIAL_SWEEPS = 5, 30, 2
_MAX_TRIALS, _MAX_CROSSES = 32, 16

_MIN_ROWS = 100
_FALSE_ALARM_RATE = 0.001
# Shares of the validation loss: what each cross must gain, and what all must.
_MIN_GAIN, _MIN_TOTAL_GAIN = 0.0005, 0.005
# The deep side learns by itself how numbers and a few categories combine.
_MIN_COMBINATIONS = 100

_BUCKETS_PER_CELL = 4
# The wide weights, over all members and classes, of one cross and of all.
_CROSS_WEIGHTS, _ALL_WEIGHTS = 1 << 22, 1 << 24

Pair = tuple[str, str]


@dataclass(frozen=True)
class FoundCross:
    """`gain` is the share of the validation loss that it removes, after those found before it."""

    cross: CrossConfig
    gain: float


def search_rows(reader: FeatureReader, rows: int) -> tuple[int, int]:
    """How many of `rows` rows to read for `find_crosses`: to train on, and to validate on."""
    rows = min(rows, _affordable_rows(reader, 1))
    return rows - rows // 4, rows // 4


def find_crosses(
    reader: FeatureReader,
    statistics: Statistics,
    training: FeatureValues,
    validation: FeatureValues,
    targets: tuple[np.ndarray, np.ndarray],
    weights: tuple[np.ndarray, np.ndarray],
    task: Task,
    total_rows: int,
) -> list[FoundCross]:
    """The crosses to add to `reader.config`, whose `model.members` must be chosen.

    `training` and `validation` are disjoint random samples. `targets` and `weights` hold an array
    for each: class indices or standardised values, and example weights, with 0 for a row that lacks
    the label. The model will train on `total_rows`.
    """
    if reader.config.model.type == "deep":
        return []
    classes = _frequent_classes(targets[0], weights[0]) if task.has_classes else None
    width = len(classes) if classes is not None and len(classes) > 2 else 1
    rows = _usable_rows(targets, weights, classes, _affordable_rows(reader, width))
    if min(map(len, rows)) < _MIN_ROWS or (classes is not None and len(classes) < 2):
        return []
    columns = read_columns(reader, statistics, (training, validation), rows)
    crossable = columns.crossable
    values = {name: crossable[name].size if name in reader.categories else 1 for name in crossable}
    least = 1 if reader.config.model.type == "wide" else _MIN_COMBINATIONS
    if len(values) < 2 or math.prod(sorted(values.values())[-2:]) < least:
        return []

    model = _constant_model(targets, weights, rows, classes)
    # Small terms go first, so that an id is left only what its groups do not explain.
    terms = sorted([*crossable.values(), *columns.others], key=lambda cells: cells.size)
    row_work = sum(map(len, rows)) * width
    # What the sweeps leave unfitted would be credited to a cross, so spare budget goes to them.
    sweeps = _MIN_SWEEPS * _FIT_BUDGET // (row_work * len(terms))
    for cells in terms * min(sweeps, _MAX_SWEEPS):
        model.step(cells)

    names = sorted(crossable, key=lambda name: -model.strength(crossable[name]))
    given = [set(cross.features) for cross in reader.config.crosses]
    pairs = (
        (a, b) for a, b in _pairs(names) if values[a] * values[b] >= least and {a, b} not in given
    )
    affordable = min(_MAX_PAIRS, _SCREEN_BUDGET // row_work)
    promising = _screen(model, crossable, list(islice(pairs, affordable)))
    logits = len(task.classes) if len(task.classes) > 2 else 1
    copies = logits * (reader.config.model.members or 1)
    return _add_greedily(model, crossable, promising, total_rows, copies)


def _affordable_rows(reader: FeatureReader, width: int) -> int:
    terms = len(reader.categories) + 2 * len(reader.numbers) + len(reader.config.crosses)
    return min(_MAX_ROWS, _FIT_BUDGET // max(terms, 1)) // width


def _frequent_classes(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A softmax over some classes has the same terms as one over all, so a few can stand in."""
    totals = np.bincount(targets[weights > 0].astype(int), weights[weights > 0])
    order = np.argsort(-totals, kind="stable")[:_MAX_CLASSES]
    return order[totals[order] > 0]


def _usable_rows(
    targets: tuple[np.ndarray, np.ndarray],
    weights: tuple[np.ndarray, np.ndarray],
    classes: np.ndarray | None,
    most: int,
) -> list[np.ndarray]:
    """The row numbers to use of each sample, at most `most` in all."""
    training, validation = (
        np.flatnonzero((weight > 0) & (classes is None or np.isin(target, classes)))
        for target, weight in zip(targets, weights, strict=True)
    )
    validation = validation[: max(most // 4, most - len(training))]
    return [training[: most - len(validation)], validation]


def _constant_model(
    targets: tuple[np.ndarray, np.ndarray],
    weights: tuple[np.ndarray, np.ndarray],
    rows: list[np.ndarray],
    classes: np.ndarray | None,
) -> AdditiveModel:
    target, weight = (
        np.concatenate([each[kept] for each, kept in zip(pair, rows, strict=True)], dtype=float)
        for pair in (targets, weights)
    )
    target = target[None]
    if classes is not None:
        target = (target == classes[1 if len(classes) == 2 else 0 :, None]).astype(float)
    return AdditiveModel(target, weight / weight.mean(), len(rows[0]), classes is not None)


def _pairs(names: list[str]) -> Iterator[Pair]:
    """All pairs of the first two names, then of the first three, and so on."""
    return ((first, second) for at, second in enumerate(names) for first in names[:at])


def _screen(model: AdditiveModel, columns: dict[str, Cells], pairs: list[Pair]) -> list[Pair]:
    """The pairs whose gain is more than chance would give any of so many, best first."""
    promises = {(a, b): model.promise(columns[a].hashed_cross(columns[b])) for a, b in pairs}
    least = NormalDist().inv_cdf(1 - _FALSE_ALARM_RATE / max(len(pairs), 1))
    passed = [pair for pair in pairs if promises[pair].z_score > least]
    return sorted(passed, key=lambda pair: -promises[pair].gain)[:_MAX_TRIALS]


def _add_greedily(
    model: AdditiveModel, columns: dict[str, Cells], pairs: list[Pair], total_rows: int, copies: int
) -> list[FoundCross]:
    """`copies` is the number of weights that the real model has for a bucket."""
    found: list[FoundCross] = []
    first_loss, room = model.validation_loss(), _ALL_WEIGHTS
    for pair in pairs:
        first, second = (columns[name] for name in pair)
        cells = first.cross(second)
        buckets = min(_buckets(cells, total_rows), min(room, _CROSS_WEIGHTS) // copies)
        is_nested = cells.size == max(first.size, second.size)
        if is_nested or buckets < cells.size or len(found) == _MAX_CROSSES:
            continue
        # Refitting the two features is no gain of their cross.
        for term in (first, second):
            model.step(term)
        trial = model.copy()
        for term in (cells, first, second) * _TRIAL_SWEEPS:
            trial.step(term)
        gain = (model.validation_loss() - trial.validation_loss()) / first_loss
        if gain >= _MIN_GAIN:
            names = tuple(sorted(pair, key=list(columns).index))
            found.append(FoundCross(CrossConfig(features=names, hash_buckets=buckets), gain))
            model, room = trial, room - buckets * copies
    return found if sum(each.gain for each in found) >= _MIN_TOTAL_GAIN else []


def _buckets(cells: Cells, total_rows: int) -> int:
    """A power of two with room for the cells that `total_rows` will have."""
    # By Heaps' law, cells grow as a power of the rows: the share of cells that were seen once.
    power = np.mean(np.bincount(cells.of_row) == 1)
    expected = cells.size * max(1, total_rows / len(cells.of_row)) ** power
    return 1 << int(_BUCKETS_PER_CELL * expected).bit_length()
