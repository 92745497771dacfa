"""Finds the columns that give a label away, and tells them from those that are merely strong."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.config import LabelConfig
from widedeep.core.cells import BadValue, wire_value
from widedeep.core.columns import CellError
from widedeep.core.schema import Field
from widedeep.data import arrays
from widedeep.data.inference.column_stats import full_match
from widedeep.data.inference.columns import names
from widedeep.data.inference.columns.integers import sortable
from widedeep.data.inference.table_stats import TableStats

_FEW_ROWS, _FEW_VALUES = 15, 20
# A leak is seldom perfect, as some rows are late or wrong. These are AUCs.
_FILLED_ALIKE, _VALUES_ALIKE = 0.95, 0.98
# The share of exceptions that a rule may have, among the rows that chance would make such.
_EXCEPTIONS = 0.01
_UNSET = r"[-+]?0*[.,]?0*|(?i:false|no?|f)"


class LeakFinder:
    """Compares columns with one label, on the sample's rows that have it."""

    def __init__(self, table_stats: TableStats, column: str, label: LabelConfig) -> None:
        self._table_stats, sample = table_stats, table_stats.sample(column)
        self._rows, self._labels = arrays.present(sample), sortable(sample.drop_null())
        self._codes = self._labels.dictionary_encode().indices.to_numpy()
        self._counts = np.bincount(self._codes)
        self._is_quantity = not label.classes and len(self._counts) > _FEW_VALUES
        # The rows in which something happened: the positive class, or an amount that is often 0.
        self._events = np.zeros(len(self._codes), bool)
        if not label.classes and self._labels.type == "f8":
            amounts = self._labels.to_numpy() != 0
            self._events = amounts if amounts.mean() <= 0.9 else self._events
        elif label.classes and len(label.classes) == 2 and label.kind:
            field, rules = Field(name=column, kind=label.kind), table_stats.column(column).rules
            with suppress(CellError, BadValue):  # the conversion names the row
                positive = wire_value(label.classes[-1], field, rules)
                values = table_stats.wire_sample(field).filter(self._rows)
                self._events = pc.equal(values, positive).fill_null(False).to_numpy(False)

    def leak(self, name: str, features: Mapping[str, dict[str, Any]]) -> str | None:
        """How one of the `features` gives the label away, in words that its name can follow."""
        if len(self._counts) < 2:  # a label may be too rare for the sample
            return None
        cells, keys = self._table_stats.sample(name).filter(self._rows), features[name]
        has_sizes = self._table_stats.column(name).is_list
        filled = cells.to_numpy(False) != "0" if has_sizes else arrays.present(cells)
        if self._is_filled_by_label(filled):
            return "it is filled only for one outcome of"
        if keys.get("list"):
            target = self._holds_events(name, features)
            return target and f"it already holds the {target!r} of each positive row of"
        is_category = keys["type"] == "categorical" and not names.is_entity_name(name)
        if self._is_recoding(cells, is_category):
            return "it is a copy or a recoding of"
        is_set = ~full_match(cells, _UNSET).fill_null(True).to_numpy(False)
        if _mirrors(is_set, self._events, _VALUES_ALIKE) or _implies(is_set, self._events):
            return "it is set only after the outcome of"
        return None

    def separates(self, name: str) -> bool:
        """Whether a threshold on a number all but gives a label of two values."""
        values = sortable(self._table_stats.sample(name).filter(self._rows))
        if len(self._counts) != 2 or self._counts.min() < 2 * _FEW_ROWS or values.type != "f8":
            return False
        ranks = np.mean([pc.rank(values, tiebreaker=tie).to_numpy() for tie in ("min", "max")], 0)
        auc = (ranks[self._codes == 1].mean() - (self._counts[1] + 1) / 2) / self._counts[0]
        return bool(max(auc, 1 - auc) >= _VALUES_ALIKE)

    def _is_filled_by_label(self, filled: np.ndarray) -> bool:
        if filled.all() or not filled.any():
            return False
        common = np.argsort(-self._counts, kind="stable")[:_FEW_VALUES]
        outcomes = [self._codes == code for code in common]
        if len(outcomes) == 2 and _implies(filled, outcomes[1]):  # the rarer may not be positive
            return True
        mirrored = (_mirrors(filled, each, _FILLED_ALIKE) for each in outcomes)
        return _implies(filled, self._events) or any(mirrored)

    def _is_recoding(self, cells: pa.Array, is_category: bool) -> bool:
        if self._is_quantity:
            return _rise_together(sortable(cells), self._labels)
        codes = cells.dictionary_encode(null_encoding="encode").indices.to_numpy()
        values, classes = int(codes.max()) + 1, len(self._counts)
        # More values than these are of an entity, or of a number that the label is cut from.
        most = (
            max(_FEW_VALUES - 1, 2 * classes) if is_category else classes + bool(cells.null_count)
        )
        if values > most:
            return False
        if classes == 2 and any(
            _mirrors(codes == v, self._codes == 1, _VALUES_ALIKE) for v in range(values)
        ):
            return True
        table = np.bincount(codes * classes + self._codes, minlength=values * classes)
        wrong = len(codes) - table.reshape(values, classes).max(1).sum()
        by_chance = len(codes) - self._counts.max()
        allowed = _EXCEPTIONS * (4 if values == classes > 2 else 1) * by_chance
        return bool(by_chance >= _FEW_ROWS + 2 * values and wrong <= allowed)

    def _holds_events(self, name: str, features: Mapping[str, dict[str, Any]]) -> str | None:
        """The column whose value is in the list in nearly all positive rows, and in few others."""
        rarer = min(self._events.sum(), (~self._events).sum())
        if rarer < _FEW_ROWS or features[name].get("length"):
            return None
        rows, items = self._table_stats.sample_items(name, features[name].get("separator"))
        for other, keys in features.items():
            if keys.get("list") or keys["kind"] == "float":
                continue
            same = pc.equal(items, self._table_stats.sample(other).take(rows)).fill_null(False)
            held = np.bincount(rows, same.to_numpy(False), len(self._rows))[self._rows] > 0
            if held[self._events].mean() >= _FILLED_ALIKE and held[~self._events].mean() < 0.5:
                return other
        return None


def _mirrors(flags: np.ndarray, outcome: np.ndarray, least_auc: float) -> bool:
    """Whether `flags` are `outcome`, or its opposite, in nearly all rows."""
    if (rarer := min(outcome.sum(), (~outcome).sum())) < _FEW_ROWS:
        return False
    gap = flags[outcome].mean() - flags[~outcome].mean()
    # A condition for a rare outcome has a high AUC too, but holds in many more rows.
    return bool(
        (1 + abs(gap)) / 2 >= least_auc and (flags ^ outcome ^ (gap < 0)).sum() <= rarer / 4
    )


def _implies(flags: np.ndarray, outcome: np.ndarray) -> bool:
    """Whether the flagged rows, though maybe few, all have the outcome."""
    by_chance = flags.sum() * (1 - outcome.mean())
    return bool(by_chance >= 2 * _FEW_ROWS and (flags & ~outcome).sum() <= _EXCEPTIONS * by_chance)


def _rise_together(values: pa.Array, labels: pa.Array) -> bool:
    """Whether the values are the labels in another unit, rounded or in bands. Any noise says no."""
    if not values.type == labels.type == "f8" or values.null_count > len(values) / 2:
        return False
    finite = pc.and_(pc.is_finite(values), pc.is_finite(labels))
    x, y = values.filter(finite).to_numpy(), labels.filter(finite).to_numpy()
    for sign in (1, -1):
        order = np.lexsort((sign * y, x))
        steps, is_edge = np.diff(sign * y[order]), np.diff(x[order]) != 0
        edges, inside = steps[is_edge], steps[~is_edge & (steps > 0)]
        if len(edges) < 2 or len(x) < 2 * _FEW_ROWS or (edges <= 0).mean() > 4 * _EXCEPTIONS:
            continue
        # Bands of a label touch. The labels at each value of a strong feature lie apart.
        return bool(
            not len(inside)
            or np.median(edges) <= 10 * np.median(inside)
            or len(inside) < len(edges)
        )
    return False
