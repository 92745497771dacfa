"""The first half of the feature transform: raw values to numbers and 64-bit keys.

It needs no statistics, so the statistics are gathered from its output.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.config import Config, FeatureConfig, KeysConfig, schema_of
from widedeep.core import MISSING_NUMBER, MISSING_VALUE, Field, Kind
from widedeep.core.cells import missing_numbers, missing_quantities
from widedeep.model.features.base import FEATURE_TYPES, FeatureType, FeatureValues, State
from widedeep.model.features.numeric import offset_of
from widedeep.model.features.parsing import ABSENT_FLOAT, Parsed, is_ragged, parse
from widedeep.model.layers import concat

Fill = Callable[["FeatureReader", FeatureValues], FeatureValues]


class NumberColumn(NamedTuple):
    """A number that the model sees: a numeric feature, or one `part` derived from a feature."""

    feature: str
    part: str = ""


class FeatureReader:
    """Reads the features of a complete config from Examples or from named tensors.

    `numbers` and `categories` name the columns of what it reads, and `lists` its lists of keys.
    `states` holds what each fitted feature has learned. Its `config` has no training-only feature.
    """

    def __init__(
        self,
        config: Config,
        states: Mapping[str, State] = {},
        types: Mapping[str, FeatureType] | None = None,
    ) -> None:
        self.schema, features = schema_of(config), config.served_features
        self.config = config = config.model_copy(update={"features": features})
        self.types = _feature_types(config) if types is None else types
        self.keyed, self._states = config.features_of(KeysConfig), states
        self._fill: Fill | None = None

        def stack_of(name: str) -> tuple:
            feature, feature_type = features[name], self.types[name]
            return feature_type.order, feature.type, feature_type.stack(feature), feature.kind

        fields = {field.name: field for field in self.schema.features}
        self._list_fields = list(filter(is_ragged, fields.values()))
        wanted = config.linked_columns.read_features
        self._raw_fields = {name: fields[name] for name in features if name in wanted}
        self._ragged = [name for name in features if is_ragged(fields[name])]
        self.lists = [name for name, feature in self.keyed.items() if feature.gives_list]
        used = {name for cross in config.crosses for name in cross.features}
        used |= {name for each in config.target_encodings for name in each.features}
        # The lists whose keys only drift needs, as the network reads them through feature columns.
        self.only_raw = {
            name
            for name in wanted.intersection(self.lists) - used
            if features[name].side == "feature_columns"
        }
        fixed = [name for name in features if not is_ragged(fields[name])]
        self._alone = [name for name in fixed if self.types[name].fits_on or name in self.lists]
        stacked = sorted((name for name in fixed if name not in self._alone), key=stack_of)
        self._stacks = [[fields[n] for n in names] for _, names in groupby(stacked, stack_of)]
        self._matrices = [*self._stacks, *([fields[name]] for name in self._alone)]

        names = [*stacked, *self._alone, *self._ragged]
        self.categories = [name for name in names if name in self.keyed and name not in self.lists]
        self.numbers = [
            NumberColumn(name, part)
            for name in names
            for part in self.types[name].parts(features[name])
        ]

    @property
    def columns(self) -> list[tuple[str, ...]]:
        """The numbers, categories and lists, each named as its `SparseFeature` is."""
        return [*self.numbers, *((name,) for name in (*self.categories, *self.lists))]

    def missing_keys(self, name: str) -> np.ndarray:
        return self.types[name].missing_keys(self.config.features[name])

    def only(self, names: Container[str]) -> "FeatureReader":
        features = {name: each for name, each in self.config.features.items() if name in names}
        config = self.config.model_copy(update={"features": features})
        return FeatureReader(config, self._states, self.types).filled_by(self._fill)

    def filled_by(self, fill: Fill | None) -> "FeatureReader":
        """A reader that gives itself and what it has read to `fill`, and returns the result."""
        reader = copy(self)
        reader._fill = fill
        return reader

    def request_readers(self) -> tuple["FeatureReader", "FeatureReader"]:
        """A reader of the context's features, and one of the candidate's."""
        context = set(self.schema.context)
        return self.only(context), self.only(self.config.features.keys() - context)

    def parse(
        self, examples: tf.Tensor, others: Sequence[Field] = (), plain: bool = False
    ) -> Parsed:
        """The features' wire values, and those of the scalar fields `others`."""
        stacks = [*self._matrices, *([field] for field in others)]
        return parse(examples, stacks, self._list_fields, plain=plain)

    def from_examples(self, examples: tf.Tensor, to_score: bool = False) -> FeatureValues:
        return self.read(self.parse(examples), to_score=to_score)

    def tensor_specs(self) -> dict[str, tf.TensorSpec]:
        """What `from_tensors` takes. A field that is no feature holds a list's weights."""
        dtypes = {
            name: _dtype(self.types[name], each) for name, each in self.config.features.items()
        }
        shapes = {f.name: [None, f.length] if f.list else [None] for f in self.schema.features}
        return {name: tf.TensorSpec(shapes[name], dtypes.get(name, tf.float32)) for name in shapes}

    def from_tensors(self, tensors: Mapping[str, tf.Tensor]) -> FeatureValues:
        matrices = []
        for stack in self._matrices:
            columns = [tf.reshape(tensors[field.name], [-1, field.length or 1]) for field in stack]
            matrices.append(self.types[stack[0].name].from_tensor(_with_nan(concat(columns, 1))))
        lists = {
            field.name: _as_lists(_with_nan(tensors[field.name])) for field in self._list_fields
        }
        for name in self._ragged:
            lists[name] = lists[name].with_values(self.types[name].from_tensor(lists[name].values))
        values = self.read(Parsed(self._matrices, matrices, lists), to_score=True)
        features, types = self.config.features, self.types
        raw = {n: types[n].raw_from_tensor(each, features[n]) for n, each in values.raw.items()}
        return replace(values, raw=raw)

    def read(
        self, parsed: Parsed, fold: tf.Tensor | None = None, to_score: bool = False
    ) -> FeatureValues:
        """`fold` is that of each row, if they are training rows. `to_score` skips `only_raw`."""
        values = self._read(parsed, fold, to_score)
        return self._fill(self, values) if self._fill else values

    def _read(self, parsed: Parsed, fold: tf.Tensor | None, to_score: bool) -> FeatureValues:
        features, types, rules = self.config.features, self.types, self.config.data
        stacks = [(types[s[0].name], [features[f.name] for f in s], s) for s in self._stacks]
        sent = [self._read_stack(parsed, *each) for each in stacks]
        others = [
            types[n].read_alone(
                n, features[n], self.marked(parsed[n]), self._states.get(n, {}), fold
            )
            for n in self._alone
        ]
        raw = {field.name: parsed.lists[field.name] for field in self._list_fields}
        lists = {name: each.with_values(self.marked(each.values)) for name, each in raw.items()}
        ragged = [name for name in self._ragged if not (to_score and name in self.only_raw)]
        others += [types[name].read_list(name, features[name], lists) for name in ragged]
        as_sent = self._joined([*sent, *others])
        unread = {
            name: raw[name] if name in raw else self.marked(parsed.matrix([field]))
            for name, field in self._raw_fields.items()
        }
        if not any(feature.default_values(rules) for feature in features.values()):
            return replace(as_sent, raw=unread)
        pairs = zip(sent, stacks, strict=True)
        filled = [with_defaults(values, own, each) for values, (own, each, _) in pairs]
        return replace(self._joined([*filled, *others]), before_defaults=as_sent, raw=unread)

    def _read_stack(
        self, parsed: Parsed, own: FeatureType, features: list[FeatureConfig], stack: list[Field]
    ) -> FeatureValues:
        if not (own.keys_each_value and (pool := parsed.pools.get(tuple(stack)))):
            return own.read(self.marked(parsed.matrix(stack)), features)
        # Keys are quicker to place than strings, and scoring never reads the text.
        values = own.read(self.marked(pool.values), features)
        return FeatureValues(keys=pool.placed(values.keys), text=pool.placed(values.text))

    def marked(self, values: tf.Tensor) -> tf.Tensor:
        """Makes the numbers that `data.missing` lists missing, for every caller."""
        kind: Kind = "int64" if values.dtype == tf.int64 else "float"
        rules, is_exact = self.config.data, values.dtype == tf.float64
        markers = missing_quantities(rules) if is_exact else missing_numbers(rules, kind)
        if values.dtype == tf.string or not markers:
            return values
        marked = tf.reduce_any(tf.equal(values[..., None], tf.constant(markers, values.dtype)), -1)
        gap = ABSENT_FLOAT if values.dtype == tf.float32 else MISSING_VALUE[kind]
        return tf.where(marked, tf.constant(gap, values.dtype), values)

    def _joined(self, parts: list[FeatureValues]) -> FeatureValues:
        numbers = [part.numbers for part in parts if part.numbers is not None]
        keyed = [part for part in parts if part.keys is not None]
        lists = {name: items for part in parts for name, items in part.lists.items()}
        return FeatureValues(
            numbers=concat(numbers, 1) if numbers else None,
            keys=concat([part.keys for part in keyed], 1) if keyed else None,
            text=concat([part.text for part in keyed], 1) if keyed else None,
            lists={name: lists[name] for name in self.lists if name in lists},
        )


def _dtype(feature_type: FeatureType, feature: FeatureConfig) -> tf.DType:
    """A feature's type in the `features` signature."""
    return tf.float64 if offset_of(feature) else feature_type.tensor_dtype


def _feature_types(config: Config) -> dict[str, FeatureType]:
    """Each feature's type. They may run ops, so they cannot be made while a graph is traced."""
    names = {feature.type for feature in config.features.values()}
    instances = {name: FEATURE_TYPES[name](config.data) for name in names}
    return {name: instances[feature.type] for name, feature in config.features.items()}


def _as_lists(values: tf.Tensor) -> tf.RaggedTensor:
    """A caller may send [N], one value a row, such as `a|b`, where the signature says [N, L]."""
    shape = tf.concat([tf.raw_ops.Shape(input=values), [1]], 0)[:2]
    return tf.RaggedTensor.from_tensor(tf.reshape(values, shape))


def _with_nan(values: tf.Tensor) -> tf.Tensor:
    """Compares in float32, as a JSON parser may be off in a double's last digit."""
    if not values.dtype.is_floating:
        return values
    missing = tf.equal(tf.cast(values, tf.float32), MISSING_NUMBER)
    return tf.where(missing, tf.constant(np.nan, values.dtype), values)


def is_among(keys: tf.Tensor, by_column: Sequence[np.ndarray]) -> tf.Tensor:
    """Whether each of [N, columns] is one of its column's few keys."""
    padded = np.stack([np.resize(own, max(map(len, by_column))) for own in by_column], 1)
    return tf.reduce_any(tf.equal(keys, padded[:, None]), 0)


def with_defaults(
    values: FeatureValues, feature_type: FeatureType, features: Sequence[FeatureConfig]
) -> FeatureValues:
    """Fills in the absent `values` of a stack. The defaults are read as a caller's values are."""
    given = [feature.default_values(feature_type.rules) for feature in features]
    if not any(given):
        return values
    gap = b"" if feature_type.tensor_dtype == tf.string else np.nan
    row: list[object] = []
    for feature, own in zip(features, given, strict=True):
        row += own or [gap] * (feature.wire_fields("")[0].length or 1)
    tensor = feature_type.from_tensor(tf.constant([row], _dtype(feature_type, features[0])))
    defaults = feature_type.read(tensor, features)
    if values.keys is None:
        absent = tf.math.is_nan(values.numbers)
        return FeatureValues(tf.where(absent, defaults.numbers, values.numbers))
    own = [feature_type.missing_keys(feature) for feature in features]
    absent = is_among(values.keys, own) & list(map(bool, given))
    return FeatureValues(
        keys=tf.where(absent, defaults.keys, values.keys),
        text=tf.where(absent, defaults.text, values.text),
    )
