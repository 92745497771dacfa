"""Applies the rules to the columns of one source, and says what they chose."""

import shlex
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from widedeep.config import FEATURE_CONFIGS, DataConfig, LabelConfig
from widedeep.core import listed, logger, normalize_name
from widedeep.core.schema import LOG_PREFIX
from widedeep.data.inference.columns import rules
from widedeep.data.inference.columns.choice import Choice, SampledColumn
from widedeep.data.inference.columns.integers import label_targets
from widedeep.data.inference.columns.leaks import LeakFinder
from widedeep.data.inference.columns.lists import find_separator
from widedeep.data.inference.columns.names import is_index_name
from widedeep.data.inference.table_stats import TableStats
from widedeep.data.sources import Source

_MAX_NAMES = 30


class Chooser:
    """`labels` are complete, and by their columns."""

    def __init__(
        self,
        source: Source,
        options: DataConfig,
        stats: TableStats,
        labels: Mapping[str, LabelConfig],
        group: str | None,
    ) -> None:
        self._source, self._options, self._table_stats = source, options, stats
        self._labels, self._group = labels, group
        self.choices: dict[str, Choice] = {}

    def choose(self, name: str, wanted: bool) -> dict[str, Any]:
        """The feature's keys, or none if the column is left out."""
        self.choices[name] = self._choose(name, wanted)
        return self.choices[name].keys

    def leaks(self, features: Mapping[str, dict[str, Any]], trusted: Collection[str]) -> set[str]:
        """The `features` to leave out, as they give a label away. Both are by column."""
        stats, found = self._table_stats, set()
        usable = {n: keys for n, keys in features.items() if not stats.column(n).unusable_type}
        for column, label in self._labels.items():
            finder = LeakFinder(stats, column, label)
            which = f"the label {column!r}" if len(self._labels) > 1 else "the label"
            for name in [name for name in usable if name not in trusted and name not in found]:
                if how := finder.leak(name, usable):
                    fix = f"If it is known when you predict, add --include {shlex.quote(name)}"
                    self.choices[name] = Choice(f"{how} {which}. {fix}", warn=True)
                    found.add(name)
                # Such a number stays, as the data cannot show whether it or the label came first.
                elif usable[name]["type"] == "numeric" and finder.separates(name):
                    reason = f"it all but gives {which}; if the label is made from it, use --ignore"
                    self.choices[name] = Choice(reason, usable[name], warn=True)
        return found

    @cached_property
    def _targets(self) -> np.ndarray:
        sample = self._table_stats.sample
        if not self._labels:
            return np.full((len(sample("")), 1), np.nan)
        fullest = min(self._labels, key=lambda label: sample(label).null_count)
        return label_targets(sample(fullest), bool(self._labels[fullest].classes))

    @cached_property
    def _group_rows(self) -> np.ndarray:
        """One of the sample's rows for each group."""
        groups = self._table_stats.sample(self._group or "").dictionary_encode()
        return np.unique(groups.indices.fill_null(-1).to_numpy(), return_index=True)[1]

    def _choose(self, name: str, wanted: bool) -> Choice:
        stats, declared = self._table_stats.column(name), self._source.declared
        if not wanted and normalize_name(name).startswith(LOG_PREFIX):
            return Choice("a client added it to its log")
        if stats.unusable_type:
            return Choice(f"its type, {stats.unusable_type}, is not supported", warn=True)
        if not wanted and (name in declared.indexes or is_index_name(name)):
            return Choice("it is a pandas index or a row id", warn=True)
        sample = self._table_stats.sample(name)
        separator = find_separator(name, stats, sample)
        if separator is None and self._group:
            # A history recurs in every row of its group, which makes it look like one category.
            separator = find_separator(name, stats, sample.take(self._group_rows))
        if separator is not None:
            chunks = self._source.chunks([name])
            stats = TableStats(chunks, self._options, False, (), {name: separator}).column(name)
        column = SampledColumn(name, stats, self._table_stats, self._targets)
        return rules.choose(column, wanted, name in declared.categorical)


def report(choices: dict[str, Choice]) -> None:
    for feature_type in FEATURE_CONFIGS:
        if names := [name for name, c in choices.items() if c.keys.get("type") == feature_type]:
            logger.info("Inferred as %s: %s", feature_type, listed(names, _MAX_NAMES))
    told = [name for name, choice in choices.items() if choice.tell and not choice.warn]
    for name in told[:_MAX_NAMES]:
        logger.info("%r is %s: %s.", name, choices[name].keys["type"], choices[name].reason)
    for name, choice in choices.items():
        if choice.warn:
            outcome = f"is {choice.keys['type']}" if choice.keys else "is left out"
            logger.warning("%r %s: %s.", name, outcome, choice.reason)
