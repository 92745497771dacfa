"""Chooses the rows to hold out, from a sample of the data and the keys that the user gave."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np

from widedeep.config import Config, KeysConfig, defaults, schema_of
from widedeep.config.train import NO_SPLIT
from widedeep.core import WideDeepError
from widedeep.core.columns import CellError
from widedeep.core.errors import listed
from widedeep.core.names import spelled_as
from widedeep.core.schema import Field
from widedeep.core.tasks import task_of
from widedeep.data import arrays
from widedeep.data.holdout import times
from widedeep.data.holdout.choice import CARRIED_PREFIX, Holdout
from widedeep.data.holdout.entities import EntityFinder
from widedeep.data.inference.columns import names
from widedeep.data.inference.table_stats import TableStats
from widedeep.data.sources import Source
from widedeep.data.sources.base import Chunk
from widedeep.data.sources.drawn import DRAWN_ROWS, draw_examples
from widedeep.data.sources.tfrecords import ExampleSource

# The latest tenth grows to the second of these, if that is at most a fifth of the rows.
_FEW_ROWS, _ENOUGH_ROWS = 100, 500
_FEW_EVENTS = 10
# Of more columns that are no features, only those named like a time or an entity are read.
_FEW_UNUSED = 10
# The latest rows hold out whole entities too, if this share of them are of new ones.
_NEW_ENTITIES = 0.9
_SLICES = 10


def choose_holdout(source: Source, config: Config, sample: TableStats | None = None) -> Holdout:
    """`sample` saves a pass over the rows, if inference has one of all columns."""
    return _Chooser(source, config, sample).choose()


def choose_order(source: Source, config: Config, sample: TableStats | None = None) -> Holdout:
    """For a run that is given its validation rows: the training rows' time, if they have one."""
    return _Chooser(source, config, sample).order()


class _Chooser:
    def __init__(self, source: Source, config: Config, sample: TableStats | None) -> None:
        self._source, self._config, self._given_sample = source, config, sample
        self._schema = schema_of(config)

    def choose(self) -> Holdout:
        time, key = self._config.train.split_time, self._config.train.split_key
        if time not in (None, NO_SPLIT):
            return self._given_time(time)
        if key not in (None, NO_SPLIT):
            return self._by_key([self._column(key)], "as split_key says")
        if time == key == NO_SPLIT:
            return self._at_random("split_time and split_key are none")
        latest = self._at_random("split_time is none") if time else self._latest()
        entities = None if key or self._config.data.group else self._entities(bool(latest.time))
        return entities if entities and not self._are_new(entities, latest) else latest

    def order(self) -> Holdout:
        time = self._config.train.split_time
        found = {} if time == NO_SPLIT else self._given(time) if time else self._event_times()[0]
        if len(found) != 1:
            return Holdout()
        [(field, values)] = found.items()
        cuts, carried = self._slices(values), self._is_carried(field)
        return Holdout(
            time=field, is_given=True, cuts=cuts, carried=carried, reason="the rows of --eval"
        )

    def _at_random(self, reason: str) -> Holdout:
        group = self._config.data.group
        rows = f"random values of {group!r}" if group else "random rows"
        return Holdout(reason=f"{rows}, as {reason}")

    def _event_times(self) -> tuple[dict[Field, np.ndarray], list[Field]]:
        """The likeliest times of a row's event, with the sample's; and all columns of dates."""
        known = {name: field for name, field in self._fields.items() if name in self._columns}
        others = [name for name in self._columns if name not in self._stored]
        dates = times.dates_of(known, others, self._sample)
        return {field: dates[field] for field in times.event_times(dates)}, list(dates)

    def _latest(self) -> Holdout:
        found, dates = self._event_times()
        if len(found) != 1:
            if not (unclear := [repr(_own_name(field.name)) for field in found or dates]):
                return self._at_random("no column holds dates")
            which = "which of" if unclear[1:] else "whether"
            return self._at_random(
                f"it is unclear {which} {listed(unclear)} is the time of a row's event. If one "
                "is, give it as --split_time"
            )
        [(field, seconds)] = found.items()
        name, (since, share) = _own_name(field.name), self._cut(seconds)
        if not self._are_enough(seconds, since, share):
            return self._at_random(
                f"the latest rows by {name!r} are too few, or are most of the rows"
            )
        return self._by_time(field, seconds, since, "as that is the time of a row's event")

    def _given(self, time: str) -> dict[Field, np.ndarray]:
        field = self._fields.get(name := self._column(time))
        if not field or field.kind == "bytes":
            field = times.time_field(name, self._sample)
        try:
            return {field: times.sampled_times(field, self._sample)}
        except CellError as error:
            raise WideDeepError(
                f"--split_time {name}: {error}. It takes dates or numbers."
            ) from None

    def _given_time(self, name: str) -> Holdout:
        [(field, seconds)] = self._given(name).items()
        since, share = self._cut(seconds)
        if not 0 < share < 1:
            raise WideDeepError(
                f"--split_time: {name!r} has one value or none, so no rows are the latest. Give "
                f"another column, or {NO_SPLIT}."
            )
        return self._by_time(field, seconds, since, "as split_time says")

    def _cut(self, values: np.ndarray) -> tuple[float, float]:
        """The time from which rows are held out, and their share. Equal times stay together."""
        wanted = defaults.held_out_rows(self._config, self._rows)
        if not self._config.train.validation_fraction:
            wanted = max(wanted, min(_ENOUGH_ROWS, self._rows // 5))
        values = values[self._labelled]
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if not len(distinct):
            return 0.0, 0.0
        shares = np.cumsum(counts[::-1]) / len(values)
        misses = np.abs(np.log(shares * self._rows / wanted))
        at = misses[: max(len(misses) - 1, 1)].argmin()
        return float(distinct[::-1][at]), float(shares[at])

    def _slices(self, values: np.ndarray) -> tuple[float, ...]:
        known = np.sort(values[self._labelled & ~np.isnan(values)])
        cuts = known[np.arange(1, _SLICES) * len(known) // _SLICES] if len(known) else known
        return tuple(np.unique(cuts[cuts > known[:1]]).tolist())

    def _are_enough(self, values: np.ndarray, since: float, share: float) -> bool:
        if share * self._rows < _FEW_ROWS or share > 0.6:
            return False
        # The sample may have few of a large table's latest rows, so it is judged by its tenth.
        rows = self._labelled & (values >= min(since, np.nanquantile(values, 0.9)))
        labels = self._sample.sample(self._label).filter(rows)
        counts = labels.value_counts().field("counts").to_numpy()
        return (1 - counts.max() / len(labels)) * share * self._rows >= _FEW_EVENTS

    def _by_time(self, field: Field, values: np.ndarray, since: float, why: str) -> Holdout:
        start = f"{since:.15g}"
        if field.date:
            moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=since)
            start = f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")
        reason = f"the latest rows by {_own_name(field.name)!r}, from {start} on, {why}"
        cuts = self._slices(np.where(values < since, values, np.nan))
        carried = self._is_carried(field)
        return Holdout(time=field, since=since, cuts=cuts, carried=carried, reason=reason)

    def _entities(self, is_dated: bool) -> Holdout | None:
        has_classes, features = task_of(self._config.label).has_classes, self._config.features
        finder = EntityFinder(self._sample, self._label, has_classes, self._rows)
        categories = set(map(self._column, self._config.features_of(KeysConfig)))
        undated = [n for n in self._columns if not self._sample.column(n).counts["date"]]
        if name := finder.entity(undated, categories, is_dated):
            return self._by_key([name], "as the rows of each have the same label")
        scalars = [n for n, f in self._fields.items() if f.name in features and n in self._columns]
        if key := finder.near_copies(scalars):
            return self._by_key(key, "as rows that agree in those are near copies, label and all")
        return None

    def _by_key(self, columns: Sequence[str], why: str) -> Holdout:
        def field_of(name: str) -> Field:
            kind = self._sample.column(name).stored_kind
            return Field(name=name, kind=kind or "bytes")

        key = tuple(self._fields.get(name) or field_of(name) for name in columns)
        shown = listed([repr(_own_name(name)) for name in columns])
        reason = f"unseen values of {shown}, {why}"
        return Holdout(key=key, carried=self._is_carried(key[0]), reason=reason)

    def _are_new(self, entities: Holdout, latest: Holdout) -> bool:
        """Whether the latest rows are of entities that the earlier rows lack."""
        if not latest.time or self._rows > len(self._labelled):  # a sample makes any entity new
            return False
        is_latest = times.sampled_times(latest.time, self._sample) >= latest.since
        cells = [self._sample.sample(self._column(field.name)) for field in entities.key]
        codes = [each.dictionary_encode().indices.fill_null(-1).to_numpy() for each in cells]
        keys = np.unique(codes, axis=1, return_inverse=True)[1]
        return np.isin(keys[is_latest], keys[~is_latest], invert=True).mean() >= _NEW_ENTITIES

    def _is_carried(self, field: Field) -> bool:
        """Examples keep their keys, but a table's rows are written with their fields alone."""
        return self._source.is_table and field not in self._fields.values()

    def _column(self, name: str) -> str:
        """The source's name for a column."""
        source = self._source
        if not (source.is_table or source.manifest) and name in self._stored_names:
            return name  # finding the records' keys would take a pass
        column = spelled_as(name, source.columns) if source.is_table else name
        for each in (column, CARRIED_PREFIX + name):
            if each in source.columns:
                return each
        raise source.no_column(name)

    @cached_property
    def _stored_names(self) -> set[str]:
        return {field.name for field in self._schema.training_fields}

    @cached_property
    def _stored(self) -> dict[str, Field]:
        """The fields that the shards will hold, by the source's names."""
        manifest = self._source.manifest
        fields = (*(manifest.columns if manifest else ()), *self._schema.training_fields)
        return {self._column(field.name): field for field in fields}

    @cached_property
    def _fields(self) -> dict[str, Field]:
        return {name: field for name, field in self._stored.items() if not field.list}

    @cached_property
    def _columns(self) -> list[str]:
        """Those that might be a time or an entity."""
        no_features = self._schema.training_fields[len(self._schema.features) :]
        roles = {self._column(field.name) for field in no_features}
        stats = {n: self._sample.column(n) for n in self._sample.names if n not in roles}
        return [n for n, s in stats.items() if s.filled_rows and not (s.is_list or s.unusable_type)]

    @cached_property
    def _label(self) -> str:
        return self._column(self._config.label.column)

    @cached_property
    def _labelled(self) -> np.ndarray:
        return arrays.present(self._sample.sample(self._label))

    @property
    def _rows(self) -> int:
        if self._source.manifest:
            return self._source.manifest.rows
        return self._drawn[1] or self._sample.rows

    @cached_property
    def _drawn(self) -> tuple[Source, int | None]:
        """What to sample from, and the data's rows if that may hold fewer."""
        source = self._source
        if self._given_sample or source.manifest or not isinstance(source, ExampleSource):
            return source, None
        return draw_examples(source)

    @cached_property
    def _sample(self) -> TableStats:
        source, rules = self._source, self._config.data

        def read(chunks: Iterator[Chunk]) -> TableStats:
            if source.manifest and source.manifest.shuffled:
                chunks = _head(chunks)
            return TableStats(chunks, rules, not source.is_table, of_sample=True)

        try:
            return self._given_sample or read(self._drawn[0].chunks_without(self._unread()))
        except WideDeepError:  # a column that the model does not use may hold anything
            return read(source.chunks(list(self._stored)))

    def _unread(self) -> list[str]:
        unused = (
            [n for n in self._source.columns if n not in self._stored]
            if self._source.is_table
            else []
        )
        given = filter(None, (self._config.train.split_time, self._config.train.split_key))
        wanted = {spelled_as(name, unused) for name in given}
        wanted |= {name for name in unused if names.time_role(name) or names.is_entity_name(name)}
        return [name for name in unused if name not in wanted and len(unused) > _FEW_UNUSED]


def _own_name(name: str) -> str:
    return name.removeprefix(CARRIED_PREFIX)


def _head(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    rows = 0
    for chunk in chunks:
        yield chunk
        if (rows := rows + len(chunk.table)) >= DRAWN_ROWS:
            return
