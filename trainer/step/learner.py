"""The training step, and scoring with the weights that it has reached."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from widedeep.data.parallel import ordered_map
from widedeep.model.batch import TrainingBatch
from widedeep.model.features.transform import Encoded
from widedeep.model.network import GatheredRows, WideDeep
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.input.batches import InputPipeline
from widedeep.trainer.step.average import AVERAGE_EVERY, WeightAverage
from widedeep.trainer.step.optimizers import OPTIMIZERS, Optimizer
from widedeep.trainer.step.rows import VariableRows

Scored = tuple[TrainingBatch, np.ndarray, dict[str, tf.Tensor]]


class Learner:
    """A network with its optimizers, its table store and the average of its weights."""

    def __init__(self, network: WideDeep, cluster: Cluster) -> None:
        self.network, self.cluster, self._config = network, cluster, network.spec.config.train
        # By section of `[train]`. They may be assigned between steps.
        self.rates = {
            section: tf.Variable(getattr(self._config, section).learning_rate or 0.0)
            for section in ("wide", "embeddings", "deep")
        }
        self._store = cluster.table_store(network.tables, self._make_optimizer)
        weights = network.dense_weights()
        self._initial = {name: weight.numpy() for name, weight in weights.items()}
        self._dense = {name: cluster.place(weight.value) for name, weight in weights.items()}
        self._optimizers = {
            name: self._make_optimizer(weight, self._dense[name])
            for name, weight in weights.items()
            if weight.trainable
        }
        tables, stored = [table.name for table in network.tables], self._store.state()
        self._live = {name: VariableRows(variable) for name, variable in self._dense.items()}
        self._live |= {name: stored[name] for name in tables}
        self.average = WeightAverage(self._live, tables, self._config.average_steps or 0)
        self.step = cluster.place(tf.Variable(0, dtype=tf.int64))
        # The loss and the weight since `training_loss` was last reset.
        self._sums = cluster.place(tf.Variable(tf.zeros([2])))
        self._take_step: Callable | None = None
        # By whether it scores with the live weights.
        self._score_batch: dict[bool, Callable] = {}

    def state(self) -> dict[str, VariableRows]:
        """All that a checkpoint holds. The live weights are under their own names."""
        state = self._live | {f"{name}.average": rows for name, rows in self.average.rows.items()}
        for name, optimizer in self._optimizers.items():
            state |= optimizer.state(name)
        return state | self._store.state() | {"sums": VariableRows(self._sums)}

    def averaged_weights(self) -> dict[str, VariableRows]:
        """What a model is made of. No checkpoint holds the means, which follow from the tables."""
        means = [table.means for table in self.network.tables if table.means is not None]
        return self._live | self.average.rows | {m.name: VariableRows(m.value) for m in means}

    def weights(self, live: bool) -> dict[str, VariableRows]:
        return self._live if live else self.averaged_weights()

    def initialise(self) -> None:
        """Gives every weight its first value. `restart` must follow."""
        for name, values in self._initial.items():
            self._dense[name].assign(values)
        for table in self.network.tables:
            self._live[table.name].fill(table.initial_rows)

    def restart(self) -> None:
        """Starts optimizing afresh from the live weights."""
        for optimizer in self._optimizers.values():
            optimizer.reset()
        self._store.reset_optimizers()
        self.average.reset()
        self.step.assign(0)
        self._sums.assign([0.0, 0.0])

    def batches(self, pipeline: InputPipeline, first_step: int = 0) -> Any:
        """What `train` takes."""
        return iter(pipeline.batches(self._config.seed, first_step))

    def train(self, batches: Any, step: int, until: int) -> int:
        """Takes the steps after number `step`. Returns the last: `until`, unless interrupted."""
        if self._take_step is None:
            # No XLA: on a CPU, its automatic clustering made a step four times as slow.
            function = tf.function(self.cluster.replicated(self._step), autograph=False)
            self._take_step = function.get_concrete_function(batches)
        while step < until:
            self._take_step(batches)
            step += 1
            if step % AVERAGE_EVERY == 0:
                self.average.update(step)
        return step

    def loss_sums(self) -> np.ndarray:
        """The summed loss and weight since the last reset."""
        return self._sums.numpy().astype(float)

    def training_loss(self, reset: bool = False) -> float:
        """The mean loss since the last reset."""
        loss, weight = self.loss_sums().tolist()
        if reset:
            self._sums.assign([0.0, 0.0])
        return loss / weight if weight else 0.0

    def score(self, batches: Iterable[TrainingBatch], live: bool = False) -> Iterator[Scored]:
        """Each batch with each row's loss times its weight, and each label's score output.

        It scores with the averaged weights, or with the `live` ones.
        """

        def scored(call: tuple[Callable, TrainingBatch]) -> Scored:
            function, batch = call
            losses, outputs = function(batch)
            return batch, losses.numpy().astype(float), outputs

        # One batch leaves a core idle, as each of its layers waits for the one before.
        return ordered_map(scored, ((self._scorer(batch, live), batch) for batch in batches))

    def _scorer(self, batch: TrainingBatch, live: bool) -> Callable:
        if live not in self._score_batch:
            weights = self.weights(live)
            # Traced here, or TensorFlow takes several short runs in a process for retracing.
            function = tf.function(lambda batch: self._score(batch, weights), autograph=False)
            signature = tf.nest.map_structure(of_any_rows, batch)
            self._score_batch[live] = function.get_concrete_function(signature)
        return self._score_batch[live]

    def _make_optimizer(self, weight: keras.Variable, variable: tf.Variable) -> Optimizer:
        section = self.network.optimizer_section(weight)
        config = getattr(self._config, section)
        return OPTIMIZERS[config.optimizer](config, self._rate(section, variable.device), variable)

    def _rate(self, section: str, device: str) -> tf.Variable:
        return self.rates[section]

    def _step(self, batches: tf.data.Iterator) -> None:
        batch, step = batches.get_next(), self.step.assign_add(1)
        self._seed_layers(step)
        trainable = {name: self._dense[name] for name in self._optimizers}
        row_gradients, gradients, sums = self._gradients(batch, trainable)
        # Each worker's norms have seen other rows, so their moving statistics are averaged.
        moving = [v for n, v in self._dense.items() if n not in trainable and v.dtype == tf.float32]
        gradients, totals, sums = self.cluster.all_reduce((gradients, moving, sums))
        for each, total in zip(moving, totals, strict=True):
            each.assign(total / self.cluster.size)
        self._apply(self.network.lookups_of(batch), row_gradients, gradients, sums, step)

    def _gradients(
        self, batch: TrainingBatch, trainable: Mapping[str, Any]
    ) -> tuple[GatheredRows, dict[str, tf.Tensor], tf.Tensor]:
        """Those of the batch's rows and of `trainable`; and its summed loss and weight."""
        sources = self._store.gather(self.network.lookups_of(batch), self._live), trainable
        with tf.GradientTape() as tape:
            tape.watch(sources)
            loss, weight = self.network.summed_loss(batch, sources[0])
        row_gradients, gradients = tf.nest.map_structure(
            tf.convert_to_tensor,  # an Embedding layer's gradient is sparse
            tape.gradient(loss, sources, unconnected_gradients="zero"),
        )
        return row_gradients, gradients, tf.stack([loss, weight])

    def _apply(
        self,
        batch: Encoded,
        row_gradients: GatheredRows,
        gradients: Mapping[str, tf.Tensor],
        sums: tf.Tensor,
        step: tf.Tensor,
    ) -> None:
        self._sums.assign_add(sums)
        weights = self.network.dense_weights()
        for name, gradient in gradients.items():
            self._optimizers[name].update(gradient, step)
            if constraint := weights[name].constraint:
                with tf.device((variable := self._dense[name]).device):
                    variable.assign(constraint(variable))
        self._store.apply_gradients(batch, row_gradients, step)

    def _seed_layers(self, step: tf.Tensor) -> None:
        """Seeds each random layer by the worker and the step, so that a resumed run draws alike."""
        weights = {id(weight) for weight in self.network.weights}
        seeds = [variable for variable in self.network.variables if id(variable) not in weights]
        for index, seed in enumerate(seeds, self.cluster.index << 16):
            seed.assign(tf.stack([tf.constant(index, tf.int64), step]))

    def _score(
        self, batch: TrainingBatch, values: Mapping[str, VariableRows]
    ) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        spec = self.network.spec
        # With folds, a row is scored by the one member that has not learned from it.
        member = None if batch.fold is None else batch.fold % spec.members
        with self.network.using({name: values[name].variables[0] for name in self._dense}):
            gathered = self._store.gather(batch.inputs, values)
            logits = self.network(batch.inputs, rows=gathered, member=member)
        outputs = spec.head.predict(logits)
        scores = {label: outputs[name] for label, name in spec.score_outputs.items()}
        return spec.head.batch_loss(logits, batch) * batch.weight, scores


def of_any_rows(column: tf.Tensor | tf.RaggedTensor | None) -> tf.TypeSpec | None:
    if isinstance(column, tf.RaggedTensor):
        return tf.RaggedTensorSpec([None, None], column.dtype, 1, column.row_splits.dtype)
    return None if column is None else tf.TensorSpec([None, *column.shape[1:]], column.dtype)
