"""Applies the rules to the columns of one source, and says what they chose."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from widedeep.config import FEATURE_CONFIGS, DataConfig
from widedeep.core import listed, logger, normalize_name
from widedeep.core.schema import LOG_PREFIX
from widedeep.data import arrays
from widedeep.data.inference.columns import rules
from widedeep.data.inference.columns.choice import Choice, SampledColumn
from widedeep.data.inference.columns.integers import label_targets
from widedeep.data.inference.columns.leaks import find_leak
from widedeep.data.inference.columns.lists import find_separator
from widedeep.data.inference.columns.names import is_index_name
from widedeep.data.inference.table_stats import TableStats
from widedeep.data.sources import Source

_MAX_NAMES = 30


class Chooser:
    """`labels` says for each label's column whether it holds classes."""

    def __init__(
        self,
        source: Source,
        options: DataConfig,
        stats: TableStats,
        labels: Mapping[str, bool],
        group: str | None,
    ) -> None:
        self._source, self._options, self._table_stats = source, options, stats
        self._labels, self._group = labels, group
        self.choices: dict[str, Choice] = {}

    def choose(self, name: str, wanted: bool) -> dict[str, Any]:
        """The feature's keys, or none if the column is left out."""
        self.choices[name] = self._choose(name, wanted)
        return self.choices[name].keys

    def warn_of_leak(self, name: str, keys: dict[str, Any]) -> None:
        stats = self._table_stats.column(name)
        if stats.unusable_type:
            return
        sample = self._table_stats.sample(name)  # of a list, its sizes
        present = sample.to_numpy(False) != "0" if stats.is_list else arrays.present(sample)
        leaks = []
        for label, has_classes in self._labels.items():
            if what := find_leak(sample, present, self._table_stats.sample(label), has_classes):
                which = f" {label!r}" if len(self._labels) > 1 else ""
                leaks.append(f"{what} gives the label{which} away")
        if leaks:
            choice = self.choices.setdefault(name, Choice("as given", keys))
            choice.reason += (
                f"; {'; '.join(leaks)}; use --ignore unless it is known when you predict"
            )
            choice.warn = True

    @cached_property
    def _targets(self) -> np.ndarray:
        sample = self._table_stats.sample
        fullest = min(self._labels, key=lambda label: sample(label).null_count)
        return label_targets(sample(fullest), self._labels[fullest])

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
        separator = find_separator(stats, sample)
        if separator is None and self._group:
            # A history recurs in every row of its group, which makes it look like one category.
            separator = find_separator(stats, sample.take(self._group_rows))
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
