"""Completes a config from the tables of events, users and items."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from widedeep.config import Config, EventsConfig, Overrides, assignments, override, validate
from widedeep.config.events import CHOSEN, HISTORY
from widedeep.core import Kind, StrPath, WideDeepError, listed, logger, normalize_name
from widedeep.core.names import spelled_as
from widedeep.data.events.learned import LearnedEvents
from widedeep.data.events.log import Table
from widedeep.data.events.training import EventTables, OpenTables, TrainingEvents
from widedeep.data.inference.columns.choice import Choice
from widedeep.data.inference.columns.chooser import report
from widedeep.data.inference.config_builder import ConfigBuilder, report_labels
from widedeep.data.inference.infer import InferredConfig
from widedeep.data.inference.partial_config import (
    Labels,
    label_names,
    label_sections,
    load_config,
    names_of,
    partial_config,
)
from widedeep.data.inference.table_stats import TableStats
from widedeep.data.progress import stage
from widedeep.data.sources import no_column

Keys = dict[str, Any]

_HISTORY_LENGTH = 100
_NEGATIVES = 15
# Below this share, repeats are mostly a second click on what the user has just seen.
_REPEAT_SHARE = 0.1
# Longer vectors are pretrained ones, whose single numbers mean nothing.
_SHORT_VECTOR = 8
# The sampled events that must repeat an item, to show that the item decides a column.
_WITNESSES = 50


def infer_events(
    tables: EventTables,
    config: StrPath | Config | None = None,
    label: Labels | None = None,
    categorical: Iterable[str] = (),
    ignore: Iterable[str] = (),
    overrides: Overrides = (),
    include: Iterable[str] = (),
    parent: LearnedEvents | None = None,
) -> tuple[InferredConfig, TrainingEvents]:
    """As `infer_config`. The second result holds the tables, which it has begun to read."""
    given, labels = load_config(config), label_names(label)
    partial = partial_config(given, labels, assignments(overrides))
    values = partial.model_dump(exclude_unset=True)
    if lacking := [key for key in ("user", "item", "time") if key not in (partial.events or {})]:
        raise WideDeepError(f"--events needs {', '.join(f'--{key} COLUMN' for key in lacking)}.")
    partial.check()
    opened, infer = OpenTables.of(tables, partial.data), not (given and given.features)
    builder = _Builder(opened, values, infer, names_of(include))
    with stage("Reading the events"):
        complete = builder.finish(names_of(categorical), names_of(ignore))
        events = TrainingEvents(opened, complete, parent)
        if builder.events.repeats is None:
            complete = override(complete, {"events.repeats": _repeats(events.repeat_share())})
            events = events.with_config(complete)
    return InferredConfig(complete, events.source(), builder.choices, infer, None), events


def _repeats(share: float) -> bool:
    repeats = share >= _REPEAT_SHARE
    outcome = "seen items may be recommended again" if repeats else "seen items are left out"
    logger.info("%.0f%% of the events repeat a user's item, so %s.", 100 * share, outcome)
    return repeats


class _Builder:
    """Each table's features are inferred from that table, in which an item counts once."""

    def __init__(
        self, tables: OpenTables, values: Keys, infer: bool, include: Sequence[str]
    ) -> None:
        self._tables, self._values, self._infer, self._include = tables, values, infer, include
        self.events = validate(EventsConfig, values["events"], "events")
        self._given: dict[str, Keys] = values.get("features", {})
        self.choices: dict[str, Choice] = {}
        label, source = values.get("label", {}).get("column"), tables.events.source
        self._is_labelled = label is not None and not self.events.negatives
        if label == CHOSEN and not source.has_column(CHOSEN):
            self._is_labelled = False
        if not self._is_labelled and (label not in (None, CHOSEN) or values.get("labels")):
            raise WideDeepError("events.negatives is for events without a label. Leave one out.")
        keys = {key for key, value in values.get("label", {}).items() if value is not None}
        if not self._is_labelled and (given := keys & {"loss", "positive", "sampled_negatives"}):
            raise WideDeepError(f"label.{min(given)} needs --label, the column that it is about.")
        if not self._is_labelled and self.events.negatives == 0:
            raise WideDeepError("Events without --label need events.negatives of 1 or more.")

    def finish(self, categorical: Sequence[str], ignore: Sequence[str]) -> Config:
        events, tables, values = self.events, self._tables, self._values
        self._flags = categorical, ignore, self._include
        sides = [table for table in (tables.events, tables.users, tables.items) if table]
        columns = [name for table in sides for name in table.source.columns]
        inherited = {HISTORY, *events.user_features, *events.item_features}
        for name in (*categorical, *ignore, *self._include, *self._given):
            if name not in inherited and spelled_as(name, columns) not in columns:
                raise no_column(" or ".join(t.source.name for t in sides), name, columns)
        user_kind = events.user_kind or self._kind(events.user, tables.users)
        item = {"type": "categorical"} | self._given.get(events.item, {})
        item["kind"] = item.get("kind") or self._kind(events.item, tables.items)
        users = self._side(tables.users, events.user_features)
        items = self._side(tables.items, events.item_features)
        if both := [name for name in users if spelled_as(name, items) in items]:
            raise WideDeepError(
                f"Both the users and the items have a column {both[0]!r}. Rename one, or give it "
                "to --ignore."
            )
        for keys in users.values():
            keys["context"] = True
        for keys in items.values():
            if (keys.get("length") or 0) > _SHORT_VECTOR:
                keys |= {"side": "deep", "embedding_dim": 0} | keys
        own = self._own_features(item, user_kind, [*users, *items])
        values["features"] = self._item_and_history(item) | users | items | own
        values["events"] |= {
            "user_kind": user_kind,
            "user_features": _columns(users),
            "item_features": _columns(items),
            "negatives": 0 if self._is_labelled else events.negatives or _NEGATIVES,
        }
        config = Config.from_dict(values)
        if self._is_labelled:
            report_labels(config)
        report(self.choices)
        return config

    def _kind(self, key: str, side: Table | None) -> Kind:
        """int64 if both tables hold only whole numbers, so that 7 and 7.0 are one id."""
        kinds = set()
        for source in (table.source for table in (self._tables.events, side) if table):
            column = spelled_as(key, source.columns)
            stats = TableStats(source.chunks([column]), self._tables.engine.options, typed=False)
            if stats.column(column).is_list or stats.column(column).unusable_type:
                raise WideDeepError(f"{source.name}: {column!r} must be one id a row.")
            kinds.add(stats.column(column).category_kind)
        return "int64" if kinds == {"int64"} else "bytes"

    def _item_and_history(self, item: Keys) -> dict[str, Keys]:
        """They share a vocabulary, which holds every item as it is spelled."""
        name = self.events.item
        item = {"shared_embedding": name, "normalize": False} | item
        if not item.keys() & {"hash_buckets", "identity_buckets", "vocabulary"}:
            item = {"min_count": 1, "max_size": 10_000_000} | item
        shared = {key: item[key] for key in item.keys() - {"side", "context", "default"}}
        own = {"list": True, "context": True, "attend_to": name, "max_length": _HISTORY_LENGTH}
        own |= {"unwrap_items": False} if item["kind"] == "bytes" else {}  # an id may be `[a]`
        history = {key: shared[key] for key in item if key in shared} | own
        self.choices[name] = Choice("the item", item)
        self.choices[HISTORY] = Choice("the user's earlier items", history)
        return {
            name: {"type": item["type"]} | item,
            HISTORY: history | self._given.get(HISTORY, {}),
        }

    def _side(self, table: Table | None, inherited: Sequence[str]) -> dict[str, Keys]:
        if table is None:  # it is asked for once the config is complete
            return {name: self._given[name] for name in inherited if name in self._given}
        source = table.source
        if missing := [n for n in inherited if n in self._given and not source.has_column(n)]:
            raise source.no_column(missing[0])
        roles = [*label_sections(self._values), *filter(None, [self._group, self._weight])]
        features = self._features_of(table, {}, [HISTORY, *self._key_columns, *roles], {}).features
        if self._infer and (both := list(filter(self._tables.events.source.has_column, features))):
            message = "The events have %s too, but the values of %s are used."
            logger.warning(message, listed(list(map(repr, both))), source.name)
        return features

    @property
    def _key_columns(self) -> list[str]:
        return [self.events.user, self.events.item, self.events.time]

    def _own_features(self, item: Keys, user_kind: Kind, taken: Sequence[str]) -> dict[str, Keys]:
        """Those of the events' other columns. It completes the labels and the group too."""
        events, values, source = self.events, self._values, self._tables.events.source
        asked = set(map(normalize_name, (*self._include, *self._given)))
        fixed = {events.item: dict(item)}
        if normalize_name(events.user) in asked:
            user = {"type": "categorical", "kind": user_kind, "context": True}
            fixed[events.user] = user | self._given.get(events.user, {})
        skipped = [*taken, HISTORY]
        skipped += [n for n in (events.user, events.time) if normalize_name(n) not in asked]
        sections: Keys = {key: values[key] for key in ("label", "labels") if key in values}
        if not self._is_labelled:
            sections, weight = {}, self._weight
            known = asked | set(map(normalize_name, [*skipped, *self._key_columns, weight or ""]))
            known |= set(map(normalize_name, [*self._flags[1], self._group or ""]))
            unused = [name for name in source.columns if normalize_name(name) not in known]
            _report_unused(unused if self._infer else [])
            skipped += [*unused, *filter(None, [weight])]
            drawn = {"column": CHOSEN, "task": "binary", "classes": ["0", "1"], "kind": "int64"}
            values["label"] = values.get("label", {}) | drawn
        builder = self._features_of(self._tables.events, sections, skipped, fixed)
        if self._group:
            values["data"]["group_kind"] = builder.values["data"]["group_kind"]
        own = dict(builder.features)
        own.pop(spelled_as(events.item, own), None)
        for name, keys in () if self._is_labelled else own.items():
            keys["context"] = True  # a drawn item takes the place of the event's own, and no more
            if self._infer:
                self._refuse_item_column(name, builder)
        return own

    @property
    def _group(self) -> str | None:
        return self._values.get("data", {}).get("group")

    @property
    def _weight(self) -> str | None:
        return self._values.get("label", {}).get("weight")

    def _features_of(
        self, table: Table, labels: Keys, skipped: Sequence[str], fixed: dict[str, Keys]
    ) -> ConfigBuilder:
        """`fixed` are features whose keys are known. `labels` are completed in place."""
        source, is_events = table.source, table is self._tables.events
        left_out = set(map(normalize_name, skipped))

        def own(names: Iterable[str]) -> list[str]:
            return [n for n in names if source.has_column(n) and normalize_name(n) not in left_out]

        data = dict(self._values.get("data", {}))
        data |= {} if is_events else {"group": None, "group_kind": None}
        features = {name: dict(self._given[name]) for name in own(self._given)} | fixed
        values = {**labels, "data": data, "features": features}
        builder = ConfigBuilder(source, values, None, self._infer)
        categorical, ignore, include = map(own, self._flags)
        builder.correct(categorical, [*ignore, *filter(source.has_column, skipped)], include)
        builder.trusted = {*fixed}
        builder.complete()
        if labels and "missing" in values["data"]:  # a class may be named like a marker
            self._values.setdefault("data", {})["missing"] = values["data"]["missing"]
        self.choices |= builder.choices
        return builder

    def _refuse_item_column(self, name: str, builder: ConfigBuilder) -> None:
        """As context, it would tell the model which item was chosen."""
        stats, columns = builder.table_stats, self._tables.events.source.columns
        items, values = (
            stats.sample(spelled_as(n, columns)).dictionary_encode("encode").indices.to_numpy()
            for n in (self.events.item, name)
        )
        distinct, pairs = len(np.unique(items)), np.unique([items, values], axis=1).shape[1]
        if pairs == distinct <= len(items) - _WITNESSES and values.any():
            raise WideDeepError(
                f"{name!r} has one value for each item, so it would give away which item an event "
                "has. Put it in a table of items, and give that as --items."
            )


def _columns(features: dict[str, Keys]) -> list[str]:
    """Their own, and those of their lists' weights."""
    return [*features, *(keys["weights"] for keys in features.values() if keys.get("weights"))]


def _report_unused(names: Sequence[str]) -> None:
    if names:
        logger.warning(
            "Every event counts as a choice of its item, and these columns are left out: %s. If "
            "one says whether the item was chosen, give it as --label. If it is known when you "
            "ask for recommendations, as a device is, give it to --include.",
            listed(list(map(repr, names))),
        )
