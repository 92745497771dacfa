"""The graph of the `recommend` signature, and the catalogue that an export holds for it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import tensorflow as tf

from widedeep.config import CategoricalConfig
from widedeep.config.events import HISTORY
from widedeep.core import MISSING_INT64, Field
from widedeep.core.schema import DEFAULT_K, EXCLUDE_KEY, K_KEY, MAX_K, MAX_LISTED_ITEMS, MAX_USERS
from widedeep.data.events.catalogue import Catalogue, item_field
from widedeep.export.pieces import PiecewiseScorer, first_piece_inline
from widedeep.export.rank import require
from widedeep.model.features.parsing import parse
from widedeep.model.features.transform import Transform
from widedeep.model.layers import item_rows
from widedeep.model.network import WideDeep
from widedeep.model.retrieval.items import Items
from widedeep.model.retrieval.retriever import Retriever, item_inputs, item_pieces, learned_ids
from widedeep.trainer.retrieval.items import item_arrays


@dataclass(frozen=True)
class ExportedCatalogue:
    """`arrays` become variables: those of `Items`, and `ids`, `vectors` and `popularity`."""

    arrays: dict[str, np.ndarray]
    ranker_weight: float
    # For eager code.
    items: Items

    @classmethod
    def of(
        cls, network: WideDeep, catalogue: Catalogue, ranker_weight: float
    ) -> "ExportedCatalogue":
        """The network must be using its trained tables."""
        assert network.retrieval
        spec, tower, offered = network.spec, network.retrieval.items, catalogue.offered
        items = Items(spec.reader, arrays := item_arrays(spec.reader, catalogue))
        uses_id = learned_ids(network, items, catalogue.counts)
        vectors = np.empty((len(catalogue), tower.dim), np.float32)
        for places in item_pieces(network, len(catalogue)):
            parts = network.tower_parts(item_inputs(network, spec.transform, items, places))
            vectors[places.numpy()] = tower(parts, tf.constant(uses_id[places.numpy()]))
        ids = catalogue.ids[:offered]
        ids = ids.cast(pa.string()).view(pa.binary()) if ids.type == pa.int64() else ids
        arrays |= {"ids": ids.to_numpy(zero_copy_only=False), "vectors": vectors}
        arrays["popularity"] = np.log1p(catalogue.counts[:offered])
        return cls(arrays, ranker_weight, items)

    def recommend(self, network: WideDeep, examples: list[bytes]) -> dict[str, tf.Tensor]:
        """What the signature must answer, computed eagerly."""
        tensors = {
            name: tf.constant(self.arrays[name]) for name in ("ids", "vectors", "popularity")
        }
        own = Recommending(network, network.spec.transform, self.items, tensors, self.ranker_weight)
        k = own.wanted(serialized := tf.constant(examples))
        return own.padded(own.best(serialized, tf.reduce_max(k)), k)


class Recommending:
    """`tensors` are the catalogue's arrays in the graph that it adds to, or eager ones."""

    def __init__(
        self,
        network: WideDeep,
        transform: Transform,
        items: Items,
        tensors: Mapping[str, tf.Tensor | tf.Variable],
        ranker_weight: float,
    ) -> None:
        config = network.spec.config
        assert config.events
        self._spec, self._items, self._ids = network.spec, items, tensors["ids"]
        vectors, popularity = tensors["vectors"], tensors["popularity"]
        self._retriever = Retriever(network, transform, items, vectors, popularity)
        self._offered, self._weight = self._ids.shape[0], ranker_weight
        self._shortlist = min(config.events.shortlist or 1, self._offered) * bool(ranker_weight)

    def outputs(self, examples: tf.Tensor, scorer: PiecewiseScorer) -> dict[str, tf.Tensor]:
        """For any number of Examples, which are scored a piece at a time."""
        message = f"The signature recommend takes at most {MAX_USERS:,} Examples."
        with tf.control_dependencies([require(tf.size(examples) <= MAX_USERS, message)]):
            wanted = self.wanted(tf.identity(examples))
        most = tf.maximum(tf.reduce_max(wanted), 0)

        def piece(start: tf.Tensor, stop: tf.Tensor) -> list[tf.Tensor]:
            return self.best(examples[start:stop], most)

        # A score takes more than a byte, but each piece reads all vectors, so pieces are long.
        costs = scorer.costs(examples) + (self._offered + self._shortlist * scorer.row_bytes)
        specs = [tf.TensorSpec([None, None], dtype) for dtype in (tf.float32, tf.int32)]
        return self.padded(first_piece_inline(piece, costs, specs), wanted)

    def wanted(self, examples: tf.Tensor) -> tf.Tensor:
        """Each Example's k, or the catalogue's size if that is less."""
        given = parse(examples, [[Field(name=K_KEY, kind="int64")]], [])[K_KEY]
        k = tf.where(tf.equal(given, MISSING_INT64), tf.constant(DEFAULT_K, tf.int64), given)
        message = f"{K_KEY} must be from 1 to {MAX_K:,}."
        with tf.control_dependencies([require(tf.reduce_all((k >= 1) & (k <= MAX_K)), message)]):
            return tf.minimum(tf.cast(k, tf.int32), self._offered)

    def best(self, examples: tf.Tensor, k: tf.Tensor) -> list[tf.Tensor]:
        """The falling scores and the places of each Example's best items, [N, k]."""
        reader, schema = self._items.context_reader, self._spec.schema
        assert schema.recommender
        excluded = Field(name=EXCLUDE_KEY, kind=item_field(schema).kind, list=True)
        lists = {EXCLUDE_KEY: parse(examples, [], [excluded]).lists[EXCLUDE_KEY]}
        lists[HISTORY] = (parsed := reader.parse(examples)).lists[HISTORY]
        message = f"{HISTORY} and {EXCLUDE_KEY} may each hold at most {MAX_LISTED_ITEMS:,} items."
        longest = [tf.reduce_max(each.row_lengths()) for each in lists.values()]
        check = require(tf.reduce_max(longest) <= MAX_LISTED_ITEMS, message)
        context = reader.read(parsed)
        with tf.control_dependencies([check]):
            histories = self._items.histories(context)
        scores, is_new = self._retriever.scores(context, histories)
        hidden = [EXCLUDE_KEY] if schema.recommender.repeats else list(lists)
        cells = tf.concat([self._cells(lists[name]) for name in hidden], 0)
        scores = tf.tensor_scatter_nd_update(scores, cells, tf.fill(tf.shape(cells)[:1], -np.inf))
        scores, places = tf.math.top_k(scores, tf.maximum(k, self._shortlist))
        if self._shortlist:
            logits = self._retriever.ranker_logits(context, places[:, : self._shortlist])
            weights = tf.where(is_new, 0.0, self._weight)[:, None]
            scores, order = tf.math.top_k(_raised(scores, weights * logits), k)
            places = tf.gather(places, order, batch_dims=1)
        return [scores, places]

    def padded(self, best: list[tf.Tensor], k: tf.Tensor) -> dict[str, tf.Tensor]:
        scores, places = best
        kept = (tf.range(tf.shape(scores)[1]) < k[:, None]) & (scores > -np.inf)
        return {
            "items": tf.where(kept, tf.gather(self._ids, places), ""),
            "scores": tf.where(kept, scores, 0.0),
            "sizes": tf.reduce_sum(tf.cast(kept, tf.int32), 1),
        }

    def _cells(self, ids: tf.RaggedTensor) -> tf.Tensor:
        """The row and the place of each offered item of the lists, however long they are."""
        reader = self._items.context_reader
        feature = reader.config.features[HISTORY]
        assert isinstance(feature, CategoricalConfig)
        whole = feature.model_copy(update={"max_length": None, "attend_to": None})
        lists = {HISTORY: ids.with_values(reader.marked(ids.values))}
        keys = reader.types[HISTORY].read_list(HISTORY, whole, lists).lists[HISTORY].keys
        places = self._items.places(keys.values)
        offered = tf.where((places >= 0) & (places < self._offered))[:, 0]
        return tf.gather(tf.stack([item_rows(keys), places], 1), offered)


def _raised(scores: tf.Tensor, terms: tf.Tensor) -> tf.Tensor:
    """Adds `terms` to the first scores, and the least of them to the others, which so stay last."""
    size = tf.shape(terms)[1]
    rest = scores[:, size:] + tf.reduce_min(terms, 1, keepdims=True)
    return tf.concat([scores[:, :size] + terms, rest], 1)
