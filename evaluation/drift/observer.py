"""Watches scored rows go by, in bounded memory, and compares them with those of training."""

import re
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data import arrays
from widedeep.data.sources import Batch
from widedeep.evaluation.drift import chance
from widedeep.evaluation.drift.features import FeatureSamples, drift_of_features
from widedeep.evaluation.drift.levels import (
    ENOUGH_ROWS,
    SHIFTS,
    TOO_FEW_ROWS,
    DriftCheck,
    stability_index,
)
from widedeep.evaluation.drift.requests import Requests, value_keys
from widedeep.evaluation.exported_model import ExportedModel, Scored
from widedeep.evaluation.results import Drift, ScoreDrift
from widedeep.export.metadata import ExportedFeature
from widedeep.model.feature_counts import (
    COMMON_CELLS,
    MAX_LABEL,
    FeatureCounts,
    common_texts,
    exact_print,
    loose_print,
)
from widedeep.model.sketches import RequestSample, independent_rows

_SAMPLED_REQUESTS, _SAMPLED_VALUES = 1 << 15, 1 << 22
_RARE_SHARE = 0.1
_SEARCHED_TEXTS = 1000


class Observer:
    """The model must be one of widedeep's."""

    def __init__(self, model: ExportedModel, is_table: bool) -> None:
        assert model.metadata
        self._model, self._schema = model, model.metadata.schema
        self._profile, self._config = model.metadata.profile, model.metadata.config.features
        self._lists = {field.name for field in self._schema.features if field.list}
        self._lists |= {
            each.name for each in self._profile.features if each.length_spread is not None
        }
        self._sampled = self._profile.sketched
        size = min(_SAMPLED_REQUESTS, _SAMPLED_VALUES // max(len(self._sampled), 1))
        self._sample = RequestSample(size, len(self._sampled))
        ids = [each.name for each in self._profile.features if _rarely_repeats(each)]
        self._requests = Requests(self._schema.context, ids, is_table)
        self.rows = 0
        self._counts = np.zeros(sum(len(each.counts) for each in self._profile.features), np.int64)
        self._names = [CellNames(e, self._config.get(e.name)) for e in self._profile.features]
        scores = self._profile.scores
        self._score_counts = {label: np.zeros(len(scores[label].counts), int) for label in scores}
        self._score_sums = dict.fromkeys(scores, 0.0)

    def add(self, batch: Batch, scored: Scored, group: pa.Array | None) -> None:
        assert scored.counts is not None
        self.rows += len(batch)
        self._counts += scored.counts
        for names, counts in zip(self._names, self._by_feature(scored.counts), strict=True):
            names.add(batch, counts)
        self._sample.add_rows(self._requests.of(batch, group), partial(self._values, batch))
        heads = zip(self._model.labels, self._model.tasks, scored.outputs, strict=True)
        for label, task, output in heads if self._profile.scores else ():
            edges, scores = self._profile.scores[label].edges, task.one_score(output)
            cells = np.searchsorted(edges, scores)
            self._score_counts[label] += np.bincount(cells, minlength=len(edges) + 1)
            self._score_sums[label] += float(scores.sum(dtype=float))

    @property
    def independent_rows(self) -> float:
        """The effective sample size."""
        return independent_rows(self._sample.weights) * self.rows / self._sample.weights.sum()

    def features(self) -> list[Drift]:
        named = zip(self._profile.features, self._names, strict=True)
        entries = [entry.model_copy(update={"labels": names.labels}) for entry, names in named]
        pairs = zip(entries, self._by_feature(self._counts), strict=True)
        return drift_of_features([self._feature(*pair) for pair in pairs])

    def scores(self) -> list[ScoreDrift]:
        found = []
        for label, then in self._profile.scores.items():
            before, after = np.array(then.counts), self._score_counts[label]
            odds = chance.of_cells(before, after, (then.independent_rows, self.independent_rows))
            shift, mean = stability_index(before, after), self._score_sums[label] / self.rows
            level = DriftCheck(label, then.mean, mean, shift, SHIFTS, odds).level(
                len(self._profile.scores)
            )
            if (
                level == "stable"
                and min(then.independent_rows, self.independent_rows) < ENOUGH_ROWS
            ):
                level = TOO_FEW_ROWS
            shares = [(counts / counts.sum()).tolist() for counts in (after, before)]
            found.append(ScoreDrift(label, level, shift, mean, then.mean, then.edges, *shares))
        return found

    def _by_feature(self, counts: np.ndarray) -> list[np.ndarray]:
        return np.split(counts, np.cumsum([len(e.counts) for e in self._profile.features]))[:-1]

    def _feature(self, entry: FeatureCounts, counts: np.ndarray) -> FeatureSamples:
        name = entry.name if entry.name in self._config else entry.name.rpartition(" (")[0]
        keys, rows = self._config[name], entry.rows
        draws = entry.independent_rows or rows or sum(entry.counts), self.independent_rows
        values = self._sample.column(self._sampled.index(name)) if name in self._sampled else None
        return FeatureSamples(
            *(name, entry, counts, (rows, self.rows), draws, values),
            is_list=entry.name in self._lists,
            is_date=keys.type == "date",
            is_hashed=bool(keys.hash_buckets),
            has_given_values=bool(keys.vocabulary or keys.identity_buckets),
        )

    def _values(self, batch: Batch, rows: np.ndarray) -> np.ndarray:
        if self._profile.values_tensor:
            return self._model.fetch(batch.examples.take(rows), self._profile.values_tensor)
        # The graph does not give its keys, but any will do to find the commonest value.
        keys = np.empty((len(rows), len(self._sampled)), np.int64)
        markers = pa.array(self._schema.missing, pa.binary())
        for column, name in enumerate(self._sampled):
            values = batch.wire(name).take(rows)
            if not pa.types.is_integer(values.type):
                values = pc.if_else(pc.is_in(values, markers), None, values)
            keys[:, column] = value_keys(values)
        return keys


def _rarely_repeats(entry: FeatureCounts) -> bool:
    """Whether neighbouring rows would seldom share a category by chance."""
    is_rare = max(entry.counts[COMMON_CELLS], default=0) <= _RARE_SHARE * sum(entry.counts[1:])
    return entry.type == "categorical" and is_rare


class CellNames:
    """Finds the text of a feature's commonest values, which an export lacks, in the given rows."""

    def __init__(self, entry: FeatureCounts, feature: ExportedFeature | None) -> None:
        self._name, self._weight_separator = entry.name, getattr(feature, "weight_separator", None)
        self._is_text = bool(feature and feature.type == "text")
        self.labels, named = list(entry.labels), common_texts(entry)
        cells = enumerate(entry.prints, COMMON_CELLS.start)
        self._sought = {cell: known for cell, known in cells if self.labels[cell] not in named}

    def add(self, batch: Batch, counts: np.ndarray) -> None:
        """`counts` are the batch's by cell. A value is sought in the first batch that has it."""
        if not (present := [cell for cell in self._sought if counts[cell]]):
            return
        values = batch.wire(self._name)
        values = (values.flatten() if arrays.is_list(values.type) else values).drop_null()
        texts = [_text(value) for value in pc.unique(values).to_pylist()]
        if self._is_text:
            texts = _words(values[:_SEARCHED_TEXTS])
        if self._weight_separator:
            texts += [text.rpartition(self._weight_separator)[0] for text in texts]
        exact = {exact_print(text): text for text in texts}
        loose = {loose_print(text): text for text in texts}
        for cell in present:
            known = self._sought.pop(cell)
            self.labels[cell] = exact.get(known.exact) or loose.get(known.loose, self.labels[cell])


def _text(value: object) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value))[:MAX_LABEL]


def _words(texts: pa.Array) -> list[str]:
    """Likely items of a text feature. They only name its cells, so they need not be exact."""
    text = b" ".join(texts.to_pylist()).decode(errors="replace").lower()
    words = re.findall(r"[^\W_]+|[!?]", re.sub("['\u2019]", "", text))
    return [*{*words, *text, *map(" ".join, pairwise(words))}]
