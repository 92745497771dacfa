"""Assigns each row to a part of a split: at random, by group, by a key, or by time."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.config import Config, DateConfig, schema_of
from widedeep.core import Field, WideDeepError, logger
from widedeep.core.sampling import mix, row_keys
from widedeep.data import arrays
from widedeep.data.cells import CellError, from_values, interpreted, is_text, to_wire
from widedeep.data.holdout.choice import Holdout, kept_values
from widedeep.data.inference.columns.rules import date_keys
from widedeep.data.inference.table_stats import TableStats
from widedeep.data.sources import Batch, Source

# Each part's name, with its fraction or the time at which it ends.
Parts = dict[str, str]
_MAX_PARTS = 10
_EXAMPLE = "such as train=0.8,test=0.2"


def parse_parts(split: str | Iterable[str] | Mapping[str, Any]) -> Parts:
    if isinstance(split, Mapping):
        pairs = [(str(name), str(value)) for name, value in split.items()]
    else:
        texts = split.split(",") if isinstance(split, str) else split
        pairs = [(text.partition("=")[0].strip(), text.partition("=")[2].strip()) for text in texts]
    parts = dict(pairs)
    named = all(re.fullmatch(r"[^\W_][\w-]*", name) and value for name, value in pairs)
    if not (named and 2 <= len({name.lower() for name in parts}) == len(pairs) <= _MAX_PARTS):
        raise WideDeepError(f"--split takes 2 to {_MAX_PARTS} named parts, {_EXAMPLE}: {split!r}.")
    return parts


class Splitter:
    """Gives each row a position, and cuts the positions into parts. Call it on batches in order."""

    def __init__(
        self,
        parts: Parts,
        source: Source,
        config: Config,
        key: str | None,
        time: str | None,
        holdout: Holdout,
    ) -> None:
        """Without a `key` or a `time`, the entities of `holdout` stay whole."""
        if key and time:
            raise WideDeepError("Give --split_key or --split_time, not both.")
        self._rules, self._seed, self._rows = config.data, config.data.seed + 2, 0
        self._field = Field(name=key, kind="bytes") if key else None
        self.keep = [column for column in (key, time) if column]
        self._entity = () if self.keep else holdout.key
        if self._entity:
            logger.info("The parts hold %s.", holdout.reason)
            stored = schema_of(config).training_fields
            self.keep = [field.name for field in self._entity if field not in stored]
        self._by_time, self._group = bool(time), config.data.group
        values = list(parts.values())
        if time:
            self._cuts = self._time_cuts(values, source, config, time)
        else:
            self._cuts = (_fraction_cuts(values) * 2.0**64).astype(np.uint64)

    def __call__(self, batch: Batch) -> np.ndarray:
        if not self._field:
            positions = row_keys(self._rows, len(batch), self._seed)
            self._rows += len(batch)
            if columns := self._together(batch):
                texts = (c if is_text(c.type) else c.cast(pa.string()) for c in columns)
                keys = arrays.joined([text.cast(pa.binary()).fill_null(b"") for text in texts])
                grouped = pc.binary_length(keys).to_numpy() > 0
                positions = np.where(grouped, self._positions(keys), positions)
        elif self._by_time:
            positions = self._values(batch, self._field).to_numpy()
        else:
            positions = self._positions(self._values(batch, self._field))
        return np.searchsorted(self._cuts, positions, side="right")

    def _together(self, batch: Batch) -> list[pa.Array]:
        """The columns whose equal values stay in one part."""
        if self.keep:
            return [kept_values(batch, field, self._rules) for field in self._entity]
        names = [field.name for field in self._entity] or filter(None, [self._group])
        return list(map(batch.wire, names))

    def _positions(self, values: pa.Array) -> np.ndarray:
        keys = values.dictionary_encode()
        hashes = np.fromiter(map(google_crc32c.value, keys.dictionary.to_pylist()), np.uint64)
        return mix(hashes, self._seed)[keys.indices.to_numpy()]

    def _values(self, batch: Batch, field: Field) -> pa.Array:
        if (values := kept_values(batch, field, self._rules)).null_count:
            place = batch.locate(int(arrays.present(values).argmin()))
            raise WideDeepError(f"{place}, column {field.name!r}: the split needs a value here.")
        return values

    def _time_cuts(self, ends: list[str], source: Source, config: Config, time: str) -> np.ndarray:
        table_stats = TableStats(source.chunks([time]), config.data, not source.is_table)
        stats, feature = table_stats.column(time), config.features_of(DateConfig).get(time)
        is_date = not stats.only_numbers or feature is not None
        spelling = {"date_format": feature.date_format} if feature and feature.date_format else None
        self._field = Field.model_validate(
            {"name": time, "kind": "int64" if is_date else stats.number_kind, "date": is_date}
            | (spelling or date_keys(time, stats))
        )
        if ends[-1] == "rest":
            try:
                cuts = from_values(ends[:-1], self._field, self._rules).to_numpy(False)
            except CellError as error:
                raise WideDeepError(f"--split: {error}.") from None
            if not (cuts == cuts).all() or (np.diff(cuts) <= 0).any():
                raise WideDeepError(f"--split: the times must rise, got {', '.join(ends)}.")
            return cuts
        # The sample holds text, and a value that cannot be read is refused later, with its row.
        as_text = self._field.model_copy(update={"date": not stats.only_numbers})
        sample = table_stats.sample(time).drop_null()
        while True:
            try:
                read = interpreted(to_wire(sample, as_text, self._rules), self._field, self._rules)
                times = np.sort(read.to_numpy())
                break
            except CellError as error:
                sample = sample[: error.row]
        at = np.round(_fraction_cuts(ends) * len(times)).astype(int)
        return times[np.minimum(at, len(times) - 1)] if len(times) else at


def _fraction_cuts(values: list[str]) -> np.ndarray:
    try:
        fractions = [float(value) for value in values]
    except ValueError:
        fractions = [math.nan]
    if not (all(0 < fraction < 1 for fraction in fractions) and math.isclose(sum(fractions), 1)):
        raise WideDeepError(
            f"--split takes fractions that add up to 1, {_EXAMPLE}, or with --split_time the "
            f"parts' ends, such as train=2024-06-01,test=rest. Got {', '.join(values)}."
        )
    return np.cumsum(fractions)[:-1]
