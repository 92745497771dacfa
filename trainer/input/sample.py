"""Some rows, parsed once, and what planning reads from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import tensorflow as tf

from widedeep.config import Config
from widedeep.core import Schema
from widedeep.model.features import FeatureValues
from widedeep.model.features.numeric import as_float
from widedeep.model.features.parsing import Parsed, is_present, parse_fields
from widedeep.model.features.reader import FeatureReader
from widedeep.model.heads import Head
from widedeep.model.heads.multi import head_of
from widedeep.trainer.input.groups import group_keys
from widedeep.trainer.input.records import Records, with_options

LABELS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Sample:
    schema: Schema
    examples: tf.Tensor
    columns: Parsed
    # Each row's fold, if they are training rows.
    fold: tf.Tensor | None = None

    @classmethod
    def of(cls, examples: tf.Tensor, schema: Schema, plain: bool = False) -> Self:
        return cls(schema, examples, parse_fields(examples, schema.training_fields, plain=plain))

    @classmethod
    def without_features(cls, records: Records, schema: Schema) -> Iterator[Self]:
        """All of `records`, a batch at a time, with only their labels, weight and group parsed."""
        schema = schema.model_copy(update={"features": ()})
        for examples in with_options(records.examples().batch(LABELS_AT_ONCE)):
            yield cls.of(examples, schema, records.plain)

    def __len__(self) -> int:
        return len(self.examples)

    def take(self, rows: np.ndarray) -> "Sample":
        fold = None if self.fold is None else tf.gather(self.fold, rows)
        return Sample(self.schema, tf.gather(self.examples, rows), self.columns.take(rows), fold)

    def first(self, rows: int) -> "Sample":
        return self if rows >= len(self) else self.take(np.arange(rows))

    def read(self, reader: FeatureReader) -> FeatureValues:
        return reader.read(self.columns, self.fold)

    @cached_property
    def groups(self) -> tf.Tensor | None:
        group = self.schema.group
        return group_keys(self.columns[group.name], self.examples) if group else None

    @property
    def requests(self) -> np.ndarray:
        """A number for each row's request. Without a group, each is a request of its own."""
        return np.arange(len(self)) if self.groups is None else self.groups.numpy()

    @property
    def weights(self) -> np.ndarray:
        if not (weight := self.schema.weight):
            return np.ones(len(self))
        return as_float(self.columns[weight.name]).numpy().astype(float)

    def labels(self, config: Config) -> dict[str, np.ndarray]:
        """By column: each row's class index or value, and NaN where the row lacks that label."""
        heads = {name: head_of(label, self.schema) for name, label in config.labels.items()}
        return {name: _values(self.columns[name], head) for name, head in heads.items()}

    def sampling_weights(self, config: Config, kept: float | None = None) -> np.ndarray:
        """How many rows each stands for: a kept negative counts for those that were dropped.

        `kept` is the share of the negatives in these rows, if not that in the training rows.
        """
        for name, label in config.labels.items():
            if label.sampled_negatives:
                share = kept or label.sampled_negatives
                return np.where(self.labels(config)[name] == 0, 1 / share, 1.0)
        return np.ones(len(self))

    def traffic_weights(self, config: Config) -> np.ndarray:
        return self.weights * self.sampling_weights(config)

    def unsampled(self, config: Config, share: float | None = None) -> "Sample":
        """Drops as large a share of the other rows as the data dropped of the negatives."""
        weights = self.sampling_weights(config, share)
        kept = np.random.default_rng(0).random(len(weights)) * weights.max() < weights
        return self if kept.all() else self.take(np.flatnonzero(kept))


def _values(labels: tf.Tensor, head: Head) -> np.ndarray:
    values = head.targets(labels) if head.schema.classes else labels
    return np.where(is_present(labels), values.numpy(), np.nan)
