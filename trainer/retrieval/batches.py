"""The batches of a model of events. A step's number and the seed decide its negatives."""

from functools import partial

import numpy as np
import tensorflow as tf

from widedeep.model.batch import RetrievalBatch, TrainingBatch
from widedeep.model.features.base import FeatureValues, ListItems
from widedeep.model.features.parsing import Parsed
from widedeep.model.features.transform import Encoded, Transform
from widedeep.model.retrieval.retriever import learned_ids, tower_inputs
from widedeep.trainer.input.batches import InputPipeline
from widedeep.trainer.input.records import Records, with_options, without_autograph
from widedeep.trainer.retrieval.items import TrainingItems
from widedeep.trainer.retrieval.sampler import Sampler

# Among a window's inputs: the place of each row's item, and the prefix of its context's values.
ITEM, _CONTEXT = "event/item", "event/context/"
# The share of a step's items that have only their features, as a new item has.
_WITHOUT_ID = 0.1
# The ranker gets this many rows for each event of a batch.
_RANKED_ROWS = 1
# Parsing takes a tenth of a step's time, which is not worth gigabytes of histories.
_MAX_CACHED_ROWS = 1_000_000


class EventPipeline(InputPipeline):
    """`counts` has each item's positive events among the `records`."""

    def __init__(
        self,
        records: Records,
        items: TrainingItems,
        counts: np.ndarray,
        batch_size: int,
        cache: bool,
        validates: bool = False,
    ) -> None:
        self.items, self.counts, spec = items, counts, items.network.spec
        assert spec.config.events and items.network.retrieval
        self._events, self._retrieval = spec.config.events, items.network.retrieval
        cache = cache and records.rows <= _MAX_CACHED_ROWS
        super().__init__(records, spec, batch_size, cache, validates=validates)

    def inputs_of(self, transform: Transform, parsed: Parsed, values: FeatureValues) -> Encoded:
        items = self.items.items
        own = {ITEM: items.places(items.own_keys(self.spec.reader, values))}
        own |= _flattened(items.context_reader.read(parsed))
        drawn = self.spec.config.draws_negatives
        return own if drawn else own | super().inputs_of(transform, parsed, values)

    def batches(self, seed: int, first_step: int = 0) -> tf.data.Dataset:
        with_draws = partial(self._with_draws, Sampler(self.counts), self._uses_id(), seed)
        numbered = super().batches(seed, first_step).enumerate(first_step)
        return with_options(numbered.map(without_autograph(with_draws)).prefetch(2))

    def positives(self, batch: TrainingBatch) -> tf.Tensor:
        """The numbers of the rows whose item was chosen."""
        first = tf.reshape(batch.target, [tf.size(batch.weight), -1])[:, 0]
        is_binary = self.spec.schema.task == "binary"
        return tf.where(tf.equal(tf.cast(first, tf.float32), 1.0) | (not is_binary))[:, 0]

    def context(self, batch: TrainingBatch, rows: tf.Tensor) -> FeatureValues:
        names = self.items.items.context_reader.lists
        own = {
            name.removeprefix(_CONTEXT): tf.gather(values, rows)
            for name, values in batch.inputs.items()
            if name.startswith(_CONTEXT)
        }
        lists = {n: ListItems(own[f"items/{n}"], None, own[f"weights/{n}"].values) for n in names}
        return FeatureValues(own.get("numbers"), own.get("keys"), lists=lists)

    def _uses_id(self) -> tf.Tensor:
        return tf.constant(learned_ids(self.items.network, self.items.items, self.counts))

    def _with_draws(
        self,
        sampler: Sampler,
        uses_id: tf.Tensor,
        seed: int,
        step: tf.Tensor,
        batch: TrainingBatch,
    ) -> TrainingBatch:
        seeds = tf.random.split(tf.stack([tf.constant(seed, tf.int64), step]), 4)
        rows, items = self.positives(batch), self.items.items
        context, chosen = self.context(batch, rows), tf.gather(batch.inputs[ITEM], rows)
        histories, weight = items.histories(context), tf.gather(batch.weight, rows)
        if not self._retrieval.bonus:  # an item that is never recommended again teaches nothing
            weight *= tf.cast(~histories.hold(chosen[:, None])[:, 0], tf.float32)
        candidates, log_chances = sampler.candidates(chosen, self._events.softmax_items, seeds[0])
        used, places = tf.unique(tf.concat([candidates, chosen, histories.places], 0))
        _, own, seen = tf.split(places, [tf.size(candidates), tf.size(chosen), -1])
        keeps_id = tf.gather(uses_id, used)
        if self._retrieval.items.spans:
            keeps_id &= tf.random.stateless_uniform(tf.shape(used), seeds[1]) >= _WITHOUT_ID
        retrieval = RetrievalBatch(
            users=tower_inputs(self._transform.context(context), self._retrieval.users.parts),
            items=self.items.inputs(used),
            uses_id=keeps_id,
            histories=histories._replace(places=seen),
            chosen=own,
            log_chances=log_chances,
            weight=weight,
            seed=seeds[2],
        )
        if self.spec.config.draws_negatives:
            batch = self._requests(batch, sampler, seeds[3])
        inputs = {
            name: each for name, each in batch.inputs.items() if not name.startswith("event/")
        }
        return batch._replace(inputs=inputs, retrieval=retrieval)

    def _requests(self, batch: TrainingBatch, sampler: Sampler, seed: tf.Tensor) -> TrainingBatch:
        """The batch's first events, each with its own item and then with drawn ones."""
        negatives, items = self._events.negatives or 0, self.items.items
        count = tf.minimum(
            -(-_RANKED_ROWS * self.batch_size // (negatives + 1)), tf.size(batch.weight)
        )
        context, chosen = self.context(batch, tf.range(count)), batch.inputs[ITEM][:count, None]
        places = tf.concat([chosen, sampler.draw([count, negatives], seed)], 1)
        weight = tf.broadcast_to(batch.weight[:count, None], tf.shape(places))
        if not self._retrieval.bonus:
            weight *= tf.cast(~items.histories(context).hold(places), tf.float32)
        places = tf.reshape(places, [-1])
        return TrainingBatch(
            inputs=self._transform.requests(context, items.take(places)),
            target=tf.tile(tf.one_hot(0, negatives + 1, dtype=tf.int32), [count]),
            weight=tf.reshape(weight, [-1]),
            # So that a served logit is the log of how much likelier an item is than the average.
            offset=-tf.math.log(negatives * sampler.size * sampler.chances(places)),
        )


def _flattened(context: FeatureValues) -> Encoded:
    """With one row an event, so that a window can be cached and cut into batches."""
    tensors = {"numbers": context.numbers, "keys": context.keys}
    for name, items in context.lists.items():
        tensors |= {
            f"items/{name}": items.keys,
            f"weights/{name}": items.keys.with_values(items.weights),
        }
    return {_CONTEXT + name: each for name, each in tensors.items() if each is not None}
