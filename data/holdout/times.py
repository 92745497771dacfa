"""Finds the column that says when a row's event happened."""

from contextlib import suppress

import numpy as np

from widedeep.core import WideDeepError
from widedeep.core.columns import CellError
from widedeep.core.schema import Field
from widedeep.data.inference.columns import names
from widedeep.data.inference.columns.choice import SampledColumn
from widedeep.data.inference.columns.numbers import choose_time
from widedeep.data.inference.columns.rules import date_keys
from widedeep.data.inference.table_stats import TableStats

_YEAR = 365 * 86_400
# Dates of birth span more than this, in any language.
_LONGEST_YEARS = 25
_FILLED_SHARE = 0.95
# The rank correlation of two times of one event, such as a trip's start and its end.
_SAME_ORDER = 0.95


def time_field(name: str, sample: TableStats) -> Field:
    """How to read a column that is no feature as times: as dates, or else as numbers."""
    stats = sample.column(name)
    if not stats.only_numbers:
        return Field(
            name=name,
            kind="int64",
            date=True,
            date_format=date_keys(name, stats).get("date_format"),
        )
    no_labels = np.full((len(sample.sample(name)), 1), np.nan)
    if time := stats.counts and choose_time(SampledColumn(name, stats, sample, no_labels)):
        return Field(name=name, kind="int64", date=True, date_format=time.keys["date_format"])
    return Field(name=name, kind=stats.number_kind)


def sampled_times(field: Field, sample: TableStats) -> np.ndarray:
    """NaN where a row has none. Raises `CellError`."""
    return sample.wire_sample(field).to_numpy(zero_copy_only=False).astype(float)


def dates_of(
    known: dict[str, Field], others: list[str], sample: TableStats
) -> dict[Field, np.ndarray]:
    """The sample's seconds in each column of dates. `others` are those that have no field yet."""
    dates = {}
    for name in (*known, *others):
        stats = sample.column(name)
        if (
            name in others
            and stats.counts["word"] + stats.counts["formatted"] > stats.counts["date"]
        ):
            continue
        # A feature's faults are reported with their rows when it is converted.
        with suppress(WideDeepError, CellError):
            if (field := known.get(name) or time_field(name, sample)).date:
                dates[field] = sampled_times(field, sample)
    return dates


def event_times(dates: dict[Field, np.ndarray]) -> list[Field]:
    """The likeliest ones. Several are returned only if they disagree on the rows' order."""
    ranks = {field: _likelihood(field.name, seconds) for field, seconds in dates.items()}
    best = [field for field, rank in ranks.items() if rank and rank == max(ranks.values())]
    orders = [np.searchsorted(np.sort(dates[field]), dates[field]) for field in best]
    return best[:1] if len(best) > 1 and np.corrcoef(orders).min() > _SAME_ORDER else best


def _likelihood(name: str, seconds: np.ndarray) -> int:
    filled = seconds[~np.isnan(seconds)]
    if len(filled) < _FILLED_SHARE * len(seconds) or not np.ptp(filled):
        return 0
    role = names.time_role(name)
    if role == "event":
        return 2
    return int(role == "time" and np.ptp(filled) < _LONGEST_YEARS * _YEAR)
