"""The training step, the running average of the weights, and validation."""

from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from widedeep.model.features.transform import Encoded
from widedeep.model.layers import concat
from widedeep.model.network import WideDeep, flat_ids, for_members
from widedeep.model.spec import NetworkSpec
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.step.optimizers import OPTIMIZERS

AVERAGE_EVERY = 8
# Averaging a larger table would make a step's cost grow with the table.
_MAX_AVERAGED_TABLE = 1 << 21


class Learner:
    """A model with its optimizers. `averaged` is the copy that is validated and exported.

    With `folds`, member `m` never learns from the rows of fold `m`, and validates on them.
    """

    def __init__(self, spec: NetworkSpec, folds: bool, cluster: Cluster) -> None:
        self._spec, self._folds, self._cluster = spec, folds, cluster
        train = spec.config.train
        self.model = self.averaged = WideDeep(spec)
        if train.average_steps:
            tables = self.model.tables.items()
            large = {name: t for name, t in tables if t.shape.num_elements() > _MAX_AVERAGED_TABLE}
            self.averaged = WideDeep(spec, large)
        self.live_weights = self.model.tables | self.model.dense_variables()
        self.weights = self.averaged.tables | self.averaged.dense_variables()
        self._averages = {
            name: average
            for name, average in self.weights.items()
            if average is not self.live_weights[name]
        }
        self._trained = {name: w for name, w in self.live_weights.items() if w.trainable}
        self.optimizers = {}
        for part in ("wide", "embeddings", "deep"):
            own = {name: w for name, w in self._trained.items() if _part_of(name) == part}
            if own:
                config = getattr(train, part)
                self.optimizers[part] = OPTIMIZERS[config.optimizer](config, own)
        # The steps taken; and the loss and weight summed since `take_training_loss`.
        self._steps = tf.Variable(0, dtype=tf.int64)
        self._sums = tf.Variable(tf.zeros([2]))
        self._step: Callable | None = None
        self._average = tf.function(self._blend, [tf.TensorSpec([])], autograph=False)
        self._tally: Callable | None = None

    def state(self) -> dict[str, tf.Variable]:
        """Every variable that a checkpoint holds."""
        state = self.live_weights | {f"{name}.average": a for name, a in self._averages.items()}
        for optimizer in self.optimizers.values():
            state |= optimizer.slots
        return state | {"sums": self._sums}

    def set_rates(self, rates: Mapping[str, float]) -> None:
        for part, rate in rates.items():
            self.optimizers[part].rate.assign(rate)

    def set_step(self, step: int) -> None:
        self._steps.assign(step)

    def restart(self) -> None:
        """Starts optimizing afresh from the live weights."""
        for optimizer in self.optimizers.values():
            optimizer.reset()
        for name, average in self._averages.items():
            average.assign(self.live_weights[name])
        self.set_step(0)
        self._sums.assign([0.0, 0.0])

    def train(self, batches: tf.data.Iterator, step: int, until: int) -> None:
        """Takes the steps after number `step`, up to number `until`."""
        if self._step is None:
            step_once = tf.function(self._cluster.replicated(self._train_step), autograph=False)
            self._step = step_once.get_concrete_function(batches)
        while step < until:
            self._step(batches)
            step += 1
            if step % AVERAGE_EVERY == 0:
                self.update_average(step)

    def update_average(self, step: int) -> None:
        if self._averages:
            # Early on, the average looks back over a fixed share of the steps so far.
            span = min(self._spec.config.train.average_steps or 0, step / 4)
            self._average(tf.constant(min(1.0, AVERAGE_EVERY / span)))

    def training_loss(self, reset: bool = False) -> float:
        """The mean loss since the last reset."""
        loss, weight = self._sums.numpy().tolist()
        if reset:
            self._sums.assign([0.0, 0.0])
        return loss / weight if weight else 0.0

    def validate(self, batches: tf.data.Dataset) -> dict[str, float]:
        """The averaged model's `loss` and the head's metrics."""
        if self._tally is None:
            self._tally = tf.function(self._tally_batch, [batches.element_spec], autograph=False)
        total = sum(self._tally(batch).numpy().astype(float) for batch in batches)
        loss, weight, *tally = self._cluster.sum(total)
        weight = weight or 1.0
        return {"loss": float(loss / weight)} | self._spec.head.metrics(np.array(tally), weight)

    def _train_step(self, batches: tf.data.Iterator) -> None:
        spec, cluster = self._spec, self._cluster
        batch = batches.get_next()
        step = self._steps.assign_add(1)
        seed = tf.stack([tf.constant(cluster.index << 16, tf.int64), step])
        weights = batch["weight"] * (
            1 - self._fold_mask(batch) if self._folds else tf.ones([spec.members, 1])
        )
        rows = self.model.gather(batch)
        dense = {name: w for name, w in self._trained.items() if name not in self.model.tables}
        with tf.GradientTape() as tape:
            tape.watch(rows)
            logits, moments = self.model.call(batch, rows, seed)
            loss = tf.reduce_sum(
                tf.stack([spec.head.loss(own, batch["target"]) for own in tf.unstack(logits)])
                * weights
            )
        row_gradients, gradients = tape.gradient(loss, (rows, dense))

        sums = tf.stack([loss, tf.reduce_sum(weights)])
        gradients, moments, sums = cluster.all_reduce((gradients, moments, sums))
        self._sums.assign_add(sums)
        for name, gradient in gradients.items():
            self.optimizers[_part_of(name)].apply(name, gradient, step)
        for norm, total in zip(self.model.norms, moments, strict=True):
            norm.update(total / cluster.size)
        for table in spec.layout.tables:
            self._update_table(table, batch, row_gradients, step)

    def _update_table(
        self, table: str, batch: Encoded, gradients: dict[str, tf.Tensor], step: tf.Tensor
    ) -> None:
        layout, members = self._spec.layout, self._spec.members
        lookups = [lookup for lookup in layout.lookups if lookup.table == table]
        # Both sides as [copies, ids, width]; a wide row holds all members in its width.
        copies = {"wide": 1, "deep": members}
        sides = {
            side: [
                tf.reshape(gradient, [copies[side], -1, gradient.shape[1]])
                for gradient in (gradients[f"{lookup.name}.{side}"] for lookup in lookups)
            ]
            for side in copies
            if f"{table}.{side}" in self.model.tables
        }
        with tf.device("CPU"):
            ids = concat([flat_ids(batch, lookup) for lookup in lookups], 0)
            ids, summed = _sum_by_id(ids, {side: concat(g, 1) for side, g in sides.items()})
            if self._cluster.size > 1:
                summed = {side: self._cluster.join(g, 1) for side, g in summed.items()}
                ids, summed = _sum_by_id(self._cluster.join(ids, 0), summed)
            for side, gradient in summed.items():
                name = f"{table}.{side}"
                rows = for_members(ids, copies[side], layout.tables[table].rows)
                flat = tf.reshape(gradient, [-1, gradient.shape[2]])
                self.optimizers[_part_of(name)].apply(name, flat, step, rows)

    def _fold_mask(self, batch: Encoded) -> tf.Tensor:
        return tf.one_hot(batch["fold"], self._spec.members, axis=0)

    def _blend(self, share: tf.Tensor) -> None:
        for name, average in self._averages.items():
            average.assign_add(share * (self.live_weights[name] - average))

    def _tally_batch(self, batch: Encoded) -> tf.Tensor:
        head = self._spec.head
        if self._folds:
            logits = self.averaged.call(batch, self.averaged.gather(batch))[0]
            logits = tf.reduce_sum(logits * self._fold_mask(batch)[:, :, None], 0)
        else:
            logits = self.averaged.mean_logits(batch)
        targets, weights = batch["target"], batch["weight"]
        sums = [tf.reduce_sum(head.loss(logits, targets) * weights), tf.reduce_sum(weights)]
        return tf.concat([sums, head.metric_sums(logits, targets, weights)], 0)


def _part_of(name: str) -> str:
    """The section of `[train]` that sets a variable's optimizer."""
    if name == "bias" or name.endswith(".wide"):
        return "wide"
    return "embeddings" if name.endswith(".deep") else "deep"


def _sum_by_id(
    ids: tf.Tensor, gradients: dict[str, tf.Tensor]
) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
    """The distinct ids, and each [copies, ids, width] gradient summed over an id's repeats."""
    distinct, places = tf.unique(ids)
    count, summed = tf.size(distinct), {}
    for side, gradient in gradients.items():
        copies, _, width = gradient.shape
        flat = tf.math.unsorted_segment_sum(
            tf.reshape(gradient, [-1, width]), for_members(places, copies, count), copies * count
        )
        summed[side] = tf.reshape(flat, [copies, -1, width])
    return distinct, summed
