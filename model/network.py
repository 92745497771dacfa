"""The wide & deep network, which training, validation and the export all call."""

import base64
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from widedeep.config import Config
from widedeep.core import WideDeepError
from widedeep.model.attention import Attention, newest_first
from widedeep.model.batch import TrainingBatch
from widedeep.model.blocks import BLOCKS
from widedeep.model.blocks.dense import ACTIVATIONS
from widedeep.model.blocks.user_layer import UserBlock
from widedeep.model.encodings.layer import EncodingWeights, member_rows
from widedeep.model.ensemble import by_member, mean_of_members, repeat_rows, spread_rows
from widedeep.model.features.transform import OWNERS, Encoded
from widedeep.model.layer_description import LayerDescription
from widedeep.model.layers import (
    BuiltinLayer,
    Curves,
    Dense,
    Logits,
    Norm,
    concat,
    scattered,
    stable_name,
)
from widedeep.model.retrieval.layer import Retrieval
from widedeep.model.retrieval.loss import joined_lookups, softmax_loss, split_rows
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics
from widedeep.model.tables.layers import EmbeddingTable, Table, WideTable
from widedeep.model.tables.layout import COLUMN_INPUTS
from widedeep.model.training_only import TrainingOnlyTerm

# The rows that a batch touches, by table and by lookup.
GatheredRows = dict[str, dict[str, tf.Tensor]]
# By feature, as `newest_first` gives them.
PaddedLists = dict[str, tuple[tf.Tensor, tf.Tensor]]


@keras.saving.register_keras_serializable("widedeep")
class WideDeep(keras.Model):
    """Logits = a bias + the sum of the wide weights + a dense layer on the block's output.

    network = WideDeep(spec)
    logits = network(spec.transform(spec.reader.from_examples(examples)))

    `layer` is a user's own, in place of the config's block. Without `holds_tables`, the caller
    supplies their rows.
    """

    def __init__(
        self,
        spec: NetworkSpec,
        layer: keras.layers.Layer | None = None,
        name: str = "wide_deep",
        holds_tables: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, autocast=False, **kwargs)
        self.spec, members, layout = spec, spec.members, spec.layout
        tables, seed = layout.tables.values(), spec.config.train.seed
        width, held = spec.head.width, holds_tables
        self.wide_tables = [WideTable(t, members, width, held) for t in tables if t.wide]
        self.encoding_weights = [
            EncodingWeights(name, each, members, width)
            for name, each in layout.wide_encodings.items()
        ]
        self.training_terms = [
            TrainingOnlyTerm(each.part, known, members, spec.head.curvature())
            for each, known in spec.training_only
        ]
        self.logits = Logits(members, spec.head.initial_logits(), bool(spec.schema.context))
        self.embedding_tables = [EmbeddingTable(t, members, seed, held) for t in tables if t.dim]
        rare = layout.rarely_missing
        self.curves = [
            Curves(name, members, spec.curve_shares(c), c.dim, [n in rare for n in c.numbers])
            for name, c in layout.curves.items()
        ]
        self.attention = [
            Attention(name, members, each.dim, each.length)
            for name, each in layout.attention.items()
        ]
        self.block: keras.layers.Layer | None = None
        self.deep_logits: Dense | None = None
        self.towers: list[Tower] = []
        if layout.deep_inputs():
            self._build_deep_side(layer)
        elif layer is not None:
            raise WideDeepError("network= is the deep side, but this config puts no feature there.")
        self.retrieval = Retrieval(spec) if spec.config.events else None
        self.built = True

    @property
    def tables(self) -> list[Table]:
        return [*self.wide_tables, *self.embedding_tables]

    @property
    def user_layer(self) -> keras.layers.Layer | None:
        return self.block.layer if isinstance(self.block, UserBlock) else None

    def describe_layer(self) -> LayerDescription | None:
        if not isinstance(self.block, UserBlock):
            return None
        return self.block.describe(self.sample_block_inputs())

    def sample_block_inputs(self) -> dict[str, Any]:
        """Two rows for each member, of fixed random numbers."""
        layout, rows, draws = self.spec.layout, 2 * self.spec.members, np.random.RandomState(0)

        def draw(*shape: int) -> tf.Tensor:
            return tf.constant(draws.uniform(-1, 1, (rows, *shape)), tf.float32)

        lists = {
            each.feature: (draw(min(each.length, 3), each.dim), draw(min(each.length, 3)))
            for each in layout.attention.values()
        }
        return self._block_inputs([draw(width) for width in layout.deep_widths().values()], lists)

    def call(
        self,
        batch: Encoded,
        rows: GatheredRows | None = None,
        member: tf.Tensor | None = None,
        training: bool = False,
    ) -> tf.Tensor:
        """The members' mean logits, [N, width]; or for each example, those of its one `member`."""
        if rows is None:
            rows = {table.name: {} for table in self.tables}
        logits, members = self._member_logits(batch, rows, training), self.spec.members
        if member is None:
            return mean_of_members(logits, members)
        chosen = tf.one_hot(member, members, axis=0)[:, :, None]
        return tf.reduce_sum(by_member(logits, members) * chosen, 0)

    def lookups_of(self, batch: TrainingBatch) -> Encoded:
        """The ids of the rows that `summed_loss` takes."""
        return joined_lookups(self, batch) if batch.retrieval else batch.inputs

    def summed_loss(self, batch: TrainingBatch, rows: GatheredRows) -> tuple[tf.Tensor, tf.Tensor]:
        """The training loss and the weight, summed over examples and members.

        It reads no means, which are not kept up to date between steps.
        """
        members = self.spec.members
        if batch.retrieval:
            rows, *of_towers = split_rows(self, batch, rows)
        logits = self._member_logits(batch.inputs, rows, training=True, use_means=False)
        logits = logits if batch.offset is None else logits + batch.offset[:, None]
        losses = self.spec.head.training_loss(logits, repeated := batch.by_members(members))
        loss, weight = tf.reduce_sum(losses * repeated.weight), tf.reduce_sum(repeated.weight)
        if batch.retrieval:
            loss += softmax_loss(self, batch.retrieval, *of_towers)
        if penalties := self.losses:  # a Keras regularizer is scaled for a mean loss
            loss += sum(penalties) * weight / members
        return loss, weight

    def named_weights(self) -> dict[str, keras.Variable]:
        """Every weight, under the name that it is stored by.

        Other layers' weights are numbered, as the names that Keras makes up differ between runs.
        """
        named = {w.name: w for layer in self._builtin_layers() for w in layer.weights}
        if isinstance(self.block, UserBlock):  # its weights may have no names of their own
            named |= {f"network{n}": weight for n, weight in enumerate(self.block.weights)}
        own = {id(weight) for weight in named.values()}
        others = [weight for weight in self.weights if id(weight) not in own]
        return named | {f"layer{n}.{weight.name}": weight for n, weight in enumerate(others)}

    def optimizer_section(self, weight: keras.Variable) -> str:
        """The section of `[train]` whose optimizer a weight takes, by the layer that owns it."""
        owners = {"wide": [*self.wide_tables, self.logits], "embeddings": self.embedding_tables}
        for section, layers in owners.items():
            if any(weight is owned for layer in layers for owned in layer.weights):
                return section
        return "deep"

    def dense_weights(self) -> dict[str, keras.Variable]:
        """The named weights that belong to no table."""
        tables = {weight.name for table in self.tables for weight in table.weights}
        return {name: weight for name, weight in self.named_weights().items() if name not in tables}

    def precompute(self) -> dict[str, Any]:
        """What an export stores beside the tables: precomputed arrays, and the other weights."""
        stored: dict[str, Any] = self.dense_weights()
        for layer in self._builtin_layers():
            if exported := layer.precompute():
                for weight in layer.weights:
                    del stored[weight.name]
                stored |= {f"{layer.name}/{key}": values for key, values in exported.items()}
        return stored

    @contextmanager
    def using(self, variables: Mapping[str, Any]) -> Iterator[keras.StatelessScope]:
        """Calls made within read `variables` instead, and the scope takes their assignments.

        Names are those of `named_weights` or `precompute`, or `TABLE/KEY` for `exported_rows`.
        """
        weights, exported = self.named_weights(), defaultdict[str, dict](dict)
        for name in variables.keys() - weights.keys():
            layer_name, _, key = name.partition("/")
            exported[layer_name][key] = variables[name]
        replaced = [(weight, variables[n]) for n, weight in weights.items() if n in variables]
        try:
            for layer in self._builtin_layers():
                layer.exported = exported[layer.name]
            with keras.StatelessScope(replaced, collect_losses=True) as scope:
                yield scope
        finally:
            for layer in self._builtin_layers():
                layer.exported = {}

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "trainable": self.trainable,
            "config": self.spec.config.model_dump_json(exclude_none=True),
            "statistics": base64.b64encode(self.spec.statistics.to_bytes()).decode(),
            "layer": keras.saving.serialize_keras_object(self.user_layer),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        statistics = Statistics.from_bytes(base64.b64decode(config["statistics"]))
        spec = NetworkSpec(Config.model_validate_json(config["config"]), statistics)
        layer = keras.saving.deserialize_keras_object(config.get("layer"))
        return cls(spec, layer, config["name"], trainable=config["trainable"])

    def _build_deep_side(self, layer: keras.layers.Layer | None) -> None:
        spec, model = self.spec, self.spec.config.model
        widths, norm, depth = spec.layout.deep_widths(), None, len(model.hidden_units or ())
        with _seeded_initializers(spec.config.train.seed):
            if layer is None:
                self.block = BLOCKS[model.block or "dense"].create(spec)
            else:
                self.block = UserBlock(layer, spec.members)
                self.block.build_for(self.sample_block_inputs())
            if self.block is not None:
                widths = {"kernel": self.block(self.sample_block_inputs()).shape[1]}
        if self.block is not None and model.batch_norm:
            norm = Norm(f"norm{max(depth - 1, 0)}", spec.members, widths["kernel"])
        seed, width, context = spec.config.train.seed, spec.head.width, spec.layout.context_parts()
        name = f"dense{depth}"
        self.deep_logits = Dense(name, spec.members, widths, width, seed, norm, 0.1, context)
        if self.block is not None and model.tower_units:
            self.towers = [Tower(spec, label, widths["kernel"]) for label in spec.head.heads]

    def _member_logits(
        self, batch: Encoded, rows: GatheredRows, training: bool, use_means: bool = True
    ) -> tf.Tensor:
        sums = [s for t in self.wide_tables for s in t(rows[t.name], batch, use_means=use_means)]
        sums += [layer(batch[layer.part]) for layer in self.encoding_weights]
        # Only the batches of training and validation have these inputs.
        sums += [layer(batch[layer.name]) for layer in self.training_terms if layer.name in batch]
        parts, lists = self.deep_parts(batch, rows, use_means)
        if (owners := batch.get(OWNERS)) is not None:
            sums, parts = self._for_each_candidate(sums, parts, owners)
        return self.logits_from(sums, parts, lists, training)

    def _for_each_candidate(
        self, sums: list[tf.Tensor], parts: list[tf.Tensor], owners: tf.Tensor
    ) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """Repeats what was computed once for each of several requests."""
        layout = self.spec.layout
        lookups = [lookup for table in self.wide_tables for lookup in table.spec.lookups()]
        names = [lookup.name for lookup in lookups], layout.deep_inputs()
        context = layout.context_parts() | {lookup.name for lookup in lookups if lookup.context}
        sums, parts = (
            [tf.gather(t, owners) if n in context else t for n, t in zip(own, tensors, strict=True)]
            for own, tensors in zip(names, (sums, parts), strict=True)
        )
        return sums, parts

    def tower_parts(
        self, batch: Encoded, rows: GatheredRows | None = None, use_means: bool = True
    ) -> dict[str, tf.Tensor]:
        """By name, those of `deep_parts` whose inputs `batch` has, but for attention."""
        parts = {
            lookup.name: table.embed(rows[table.name] if rows else {}, batch, lookup, use_means)
            for table in self.embedding_tables
            for lookup in table.spec.lookups()
            if lookup.name in batch
        }
        return parts | self._number_parts(batch, use_means)

    def _number_parts(self, batch: Encoded, use_means: bool) -> dict[str, tf.Tensor]:
        parts = {
            c.name: c(batch[f"{c.name}_cells"], batch[f"{c.name}_fractions"], use_means=use_means)
            for c in self.curves
            if f"{c.name}_cells" in batch
        }
        scaled = filter(batch.__contains__, self.spec.layout.scaled)
        return parts | {name: repeat_rows(batch[name], self.spec.members) for name in scaled}

    def logits_from(
        self,
        wide_sums: list[tf.Tensor],
        parts: list[tf.Tensor],
        lists: PaddedLists,
        training: bool = False,
    ) -> tf.Tensor:
        """[members * N, width], from sums of wide weights and from what `deep_parts` gives."""
        if self.deep_logits is None:
            return self.logits(wide_sums, None)
        if self.block is not None:
            parts = [self.block(self._block_inputs(parts, lists), training=training)]
        deep = self.deep_logits(parts, training=training)
        if self.towers:
            deep += concat([tower(parts[0]) for tower in self.towers], 1)
        return self.logits(wide_sums, deep)

    def wide_terms(self, batch: Encoded) -> tf.Tensor:
        """The members' mean weight of each wide feature: [N, features, width]."""
        terms, width = [], self.spec.head.width
        for table in self.wide_tables:
            own = concat([table.terms({}, batch, lookup) for lookup in table.spec.lookups()], 1)
            shape = [-1, own.shape[1], own.shape[2] // width, width]
            terms.append(tf.reduce_mean(tf.reshape(own, shape), 2))
        return concat(terms + [each.terms(batch[each.part]) for each in self.encoding_weights], 1)

    def wide_features(self) -> list[Sequence[str]]:
        """The features on which each of `wide_terms` depends."""
        lookups = [lookup for table in self.wide_tables for lookup in table.spec.lookups()]
        keys = [(sparse.kind, *sparse.name) for lookup in lookups for sparse in lookup.features]
        keys += [name for each in self.encoding_weights for name in each.spec.names]
        return list(map(self.spec.layout.features_of, keys))

    def deep_parts(
        self, batch: Encoded, rows: GatheredRows | None = None, use_means: bool = True
    ) -> tuple[list[tf.Tensor], PaddedLists]:
        """The parts in the order of `Layout.deep_inputs`, and the lists that are attended to."""
        layout, members = self.spec.layout, self.spec.members
        attended = [each.items for each in layout.attention.values()]
        parts: dict[str, tf.Tensor] = {}
        items: dict[str, tf.Tensor] = {}
        stand_ins: dict[str, tf.Tensor] = {}
        for table in self.embedding_tables:
            lookups, own = table.spec.lookups(), rows[table.name] if rows else {}
            for lookup in (k for k in lookups if k in attended):
                items[lookup.name] = table.rows_of(own, batch, lookup)
                if use_means and table.spec.has_means(lookup):
                    stand_ins[lookup.name] = table.mean_item(batch, lookup)
            embedded = table(own | items, batch, use_means=use_means)
            parts |= zip((k.name for k in lookups), embedded, strict=True)
        parts |= self._number_parts(batch, use_means)
        lists = {}
        for layer, each in zip(self.attention, layout.attention.values(), strict=True):
            name, start = each.items.name, each.place * each.dim
            lists[each.feature] = newest_first(items[name], batch[f"{name}_weights"], members)
            queries = parts[each.query.name][:, start : start + each.dim]
            if each.query.context and not each.items.context:
                queries = spread_rows(queries, tf.shape(parts[name])[0])
            parts[layer.name] = layer(queries, *lists[each.feature], stand_ins.get(name))
        parts |= {name: member_rows(batch[name], members) for name in layout.deep_encodings}
        if layout.column_inputs:
            width = layout.deep_widths()[COLUMN_INPUTS]
            inputs = scattered(batch[COLUMN_INPUTS], batch[f"{COLUMN_INPUTS}_weights"], width)
            parts[COLUMN_INPUTS] = repeat_rows(inputs, members)
        return list(parts.values()), lists

    def _block_inputs(self, parts: list[tf.Tensor], lists: PaddedLists) -> dict[str, Any]:
        if getattr(self.block, "reads_parts", False):
            return {"parts": parts}
        if self.spec.schema.context:
            total = tf.reduce_max([tf.shape(part)[0] for part in parts])
            parts, lists = tf.nest.map_structure(lambda t: spread_rows(t, total), (parts, lists))
        flat, by_name = concat(parts, 1), defaultdict(list)
        inputs = [each for part in self.spec.layout.deep_inputs().values() for each in part]
        columns = tf.split(flat, [width for _, width in inputs], 1)
        for ((kind, *names), _), column in zip(inputs, columns, strict=True):
            by_name[" x ".join(names) if kind == "cross" else names[0]].append(column)
        fields = {name: concat(each, 1) for name, each in by_name.items()}
        sequences = {
            name: (tf.reverse(items, [1]), tf.reverse(tf.not_equal(weights, 0), [1]))
            for name, (items, weights) in lists.items()
        }
        return {"flat": flat, "fields": fields, "sequences": sequences}

    def _builtin_layers(self) -> list[BuiltinLayer]:
        owners = self, self.block, *self.towers, self.retrieval
        stacks = [getattr(each, "layers", ()) for each in owners]
        layers = [layer for stack in stacks for layer in stack]
        return [layer for layer in layers if isinstance(layer, BuiltinLayer)]


@contextmanager
def _seeded_initializers(seed: int) -> Iterator[None]:
    """Keras's initializers take their seeds from `random`, whose state belongs to the caller."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


def tower_name(label: str) -> str:
    return stable_name("tower", label)


class Tower(keras.layers.Layer):
    """Dense layers from the block's output to a term of one head's logits.

    The term is added to the linear one that every model has. So a model with one label can warm
    start one with several.
    """

    def __init__(self, spec: NetworkSpec, label: str, inputs: int) -> None:
        super().__init__(name=tower_name(label), autocast=False)
        model, seed = spec.config.model, spec.config.train.seed
        self._activation = ACTIVATIONS[model.activation]
        self.layers, self.built = [], True
        sizes = [*(model.tower_units or ()), spec.head.heads[label].width]
        for index, units in enumerate(sizes):
            name, gain = f"{self.name}_{index}", 1.0 if index + 1 < len(sizes) else 0.0
            self.layers.append(
                Dense(name, spec.members, {"kernel": inputs}, units, seed, gain=gain)
            )
            inputs = units

    def call(self, hidden: tf.Tensor) -> tf.Tensor:
        for layer in self.layers[:-1]:
            hidden = self._activation(layer([hidden]))
        return self.layers[-1]([hidden])
