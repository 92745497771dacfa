"""Validates a model of events by where each event's item stands in the whole catalogue."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.config.events import RANKER_WEIGHT
from widedeep.core import WideDeepError, logger
from widedeep.metrics.retrieval import gains_at
from widedeep.model.features.base import FeatureValues, ListItems
from widedeep.model.retrieval.histories import Histories
from widedeep.model.retrieval.retriever import Retriever, item_pieces, learned_ids
from widedeep.trainer.fit.validation import Validation
from widedeep.trainer.input.records import Records
from widedeep.trainer.retrieval.batches import ITEM, EventPipeline
from widedeep.trainer.step.learner import Learner, of_any_rows
from widedeep.trainer.step.rows import VariableRows
from widedeep.trainer.stored.run import Summary, best_metrics

# A validation takes as many events as these allow.
_MIN_EVENTS, _MAX_EVENTS, _MAX_SCORES = 1024, 10_000, 2**30
_SCORES_AT_ONCE, _EVENTS_AT_ONCE = 2**25, 256
_RANKER_WEIGHTS = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)
# In standard errors. The ranker costs time in every call, so its gain must be likely.
_SURE_GAIN = 2.0
# In a larger catalogue, so many items stand for those past the best in the softmax's sum.
_SUMMED_ITEMS = 2**14
_UNLISTED = np.iinfo(np.int32).max


class _Placed(NamedTuple):
    """Where some events' items stand."""

    # From 0, or `_UNLISTED` past the best items.
    ranks: tf.Tensor
    # -1 for an item that cannot be recommended.
    losses: tf.Tensor
    # The best items' scores and places, [events, best].
    scores: tf.Tensor
    places: tf.Tensor


class EventValidation(Validation):
    """`held_out` has the events, and `training` the counts that the towers have learned from.

    Only a history's last items are in a row, so older ones are not left out here.
    """

    def __init__(self, learner: Learner, held_out: Records, training: EventPipeline) -> None:
        config = learner.network.spec.config
        assert config.events
        self._pipeline = EventPipeline(held_out, training.items, training.counts, 1, False, True)
        self._has_ranker_rows = not config.draws_negatives
        batches = self._pipeline.first_rows(held_out.rows)
        super().__init__(learner, batches if self._has_ranker_rows else [], is_shared=False)
        self._items, catalogue = training.items, training.items.catalogue
        self._offered, self._repeats = catalogue.offered, config.events.repeats
        self._shortlist = min(config.events.shortlist or 1, self._offered)
        self._weights = (0.0,) if self._spec.schema.task == "multiclass" else _RANKER_WEIGHTS
        if config.events.ranker_weight is not None:
            self._weights = (config.events.ranker_weight,)
        self._uses_id = tf.constant(
            learned_ids(learner.network, self._items.items, training.counts)
        )
        self._popularity = tf.constant(np.log1p(training.counts[: self._offered]), tf.float32)
        self._events = self._sample(batches)
        self._functions: dict[bool, tuple[Callable, Callable]] = {}

    def loss(self) -> float:
        return self.measure()["loss"]

    def constant_loss(self) -> float:
        """That of always recommending the popular items."""
        own = super().constant_loss() if self._has_ranker_rows else 0.0
        return own + _mean_loss(self._popular[1])

    def comparison_with_popularity(self, loss: float) -> Summary:
        rows = sum(len(event[-1]) for event in self._events)
        return {
            "validation": {"rows": rows, "loss": loss, "constant_loss": self.constant_loss()},
            "popular": self._metrics_of(self._popular[0]),
        }

    def warn_of_popularity(self, summary: Summary) -> None:
        popular = summary["popular"]
        own = best_metrics(summary)[name := f"ndcg@{self.stop_metric.k}"]
        if own <= popular[name]:
            logger.warning(
                "The model is no better than recommending the popular items: its validation %s is "
                "%.4g, against %.4g. Add events, or features of the items.",
                *(name, own, popular[name]),
            )

    def measure(self, live: bool = False) -> dict[str, float]:
        measured = super().measure(live) if self._has_ranker_rows else {"loss": 0.0}
        weights = self._learner.weights(live)
        if live not in self._functions:
            self._functions[live] = self._traced(weights)
        vectors_of, score = self._functions[live]
        pieces = item_pieces(self._learner.network, len(self._items.catalogue))
        vectors = tf.concat([vectors_of(places) for places in pieces], 0)
        scored = [score(vectors, *event) for event in self._events]
        losses, ranks = (np.concatenate(column) for column in zip(*scored, strict=True))
        best = best_weight(gains_at(ranks, self.stop_metric.k))
        measured["loss"] += _mean_loss(losses)
        return measured | self._metrics_of(ranks[:, best]) | {RANKER_WEIGHT: self._weights[best]}

    def _metrics_of(self, ranks: np.ndarray) -> dict[str, float]:
        gains = gains_at(ranks, k := self.stop_metric.k)
        return {f"hit_rate@{k}": float((gains > 0).mean()), f"ndcg@{k}": float(gains.mean())}

    def _sample(self, batches: tf.data.Dataset) -> list[tuple]:
        """The first positive events, as the arguments of `_score`. The shards are shuffled."""
        pipeline, events = self._pipeline, []
        left = int(np.clip(_MAX_SCORES // self._offered, _MIN_EVENTS, _MAX_EVENTS))
        step = int(np.clip(_SCORES_AT_ONCE // self._offered, 1, _EVENTS_AT_ONCE))
        for batch in batches:
            positives = pipeline.positives(batch)[:left]
            for start in range(0, len(positives), step):
                context = pipeline.context(batch, rows := positives[start : start + step])
                lists = {name: (each.keys, each.weights) for name, each in context.lists.items()}
                chosen = tf.gather(batch.inputs[ITEM], rows)
                events.append((context.numbers, context.keys, lists, chosen))
            if not (left := left - len(positives)):
                break
        if not events:
            raise WideDeepError("No validation event is positive, so there is nothing to find.")
        return events

    def _traced(self, weights: Mapping[str, VariableRows]) -> tuple[Callable, Callable]:
        network, transform = self._learner.network, self._spec.transform
        tables = {table.name for table in network.tables}
        variables = {
            f"{name}/values" if name in tables else name: rows.variables[0]
            for name, rows in weights.items()
        }

        def vectors_of(places: tf.Tensor) -> tf.Tensor:
            assert network.retrieval
            with network.using(variables):
                parts = network.tower_parts(self._items.inputs(places))
                return network.retrieval.items(parts, tf.gather(self._uses_id, places))

        def score(vectors: tf.Tensor, *event: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            retriever = Retriever(network, transform, self._items.items, vectors, self._popularity)
            with network.using(variables):
                return self._score(retriever, _context(*event[:-1]), event[-1])

        assert network.retrieval
        vectors = tf.TensorSpec([len(self._uses_id), network.retrieval.items.dim])
        event = tf.nest.map_structure(of_any_rows, self._events[0])
        return (
            tf.function(vectors_of, autograph=False).get_concrete_function(
                tf.TensorSpec([None], tf.int32)
            ),
            tf.function(score, autograph=False).get_concrete_function(vectors, *event),
        )

    def _score(
        self, retriever: Retriever, context: FeatureValues, chosen: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Each event's loss, and its item's rank with each of the ranker's weights."""
        scores, is_new = retriever.scores(
            context, histories := self._items.items.histories(context)
        )
        placed, size = self._placed(self._unseen(scores, histories), chosen), self._shortlist
        ranks = tf.tile(placed.ranks[:, None], [1, len(self._weights)])
        if any(self._weights):  # only where the item is on the shortlist can its rank change
            rows = tf.where((placed.ranks < size) & ~is_new)[:, 0]
            rank, _, best, places = (tf.gather(each, rows) for each in placed)
            logits = retriever.ranker_logits(context.take(rows), places[:, :size])
            blended = best[:, None, :size] + logits[:, None] * tf.constant(self._weights)[:, None]
            own = tf.gather(blended, rank, axis=2, batch_dims=1)
            changed = tf.math.count_nonzero(blended > own[:, :, None], 2, dtype=tf.int32)
            ranks = tf.tensor_scatter_nd_update(ranks, rows[:, None], changed)
        return placed.losses, ranks

    def _unseen(self, scores: tf.Tensor, histories: Histories) -> tf.Tensor:
        return scores if self._repeats else histories.added_to(scores, -np.inf)

    def _placed(self, scores: tf.Tensor, chosen: tf.Tensor) -> _Placed:
        is_offered = (chosen >= 0) & (chosen < self._offered)
        own = tf.gather(scores, tf.where(is_offered, chosen, 0), batch_dims=1)
        is_open = is_offered & tf.not_equal(own, -np.inf)
        count = min(max(self._shortlist, self.stop_metric.k), self._offered)
        best, places = tf.math.top_k(scores, count)
        is_own = tf.equal(places, chosen[:, None]) & is_open[:, None]
        ranks = tf.reduce_min(tf.where(is_own, tf.range(count), _UNLISTED), 1)
        if self._offered > _SUMMED_ITEMS:
            drawn = np.random.default_rng(0).choice(self._offered, _SUMMED_ITEMS, replace=False)
            others = tf.gather(scores, np.sort(drawn), axis=1)
            stands_for = math.log(self._offered / _SUMMED_ITEMS)
            scores = tf.concat(
                [best, tf.where(others < best[:, -1:], others + stands_for, -np.inf)], 1
            )
        losses = tf.where(is_open, tf.reduce_logsumexp(scores, 1) - own, -1.0)
        return _Placed(ranks, losses, best, places)

    @cached_property
    def _popular(self) -> tuple[np.ndarray, np.ndarray]:
        """The ranks and the losses of recommending the popular items."""
        placed = []
        for *context, chosen in self._events:
            scores = tf.tile(self._popularity[None], [len(chosen), 1])
            histories = self._items.items.histories(_context(*context))
            placed.append(self._placed(self._unseen(scores, histories), chosen)[:2])
        ranks, losses = (np.concatenate(column) for column in zip(*placed, strict=True))
        return ranks, losses


def best_weight(gains: np.ndarray) -> int:
    """The column of `gains`, [events, weights], that is surely best; or else the first."""
    best = int(gains.mean(0).argmax())
    change = gains[:, best] - gains[:, 0]
    return best if change.mean() > _SURE_GAIN * change.std() / math.sqrt(len(change)) else 0


def _mean_loss(losses: np.ndarray) -> float:
    counted = losses[losses != -1]
    return float(counted.mean(dtype=float)) if len(counted) else 0.0


def _context(numbers: tf.Tensor, keys: tf.Tensor, lists: dict) -> FeatureValues:
    items = {name: ListItems(own, None, weights) for name, (own, weights) in lists.items()}
    return FeatureValues(numbers, keys, lists=items)
