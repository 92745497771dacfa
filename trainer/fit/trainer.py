"""Fits a plan's network, from the start or from a checkpoint."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from widedeep.config import Config, defaults, override
from widedeep.core import WideDeepError, listed, logger
from widedeep.data.progress import stage
from widedeep.model.network import WideDeep
from widedeep.model.spec import NetworkSpec
from widedeep.trainer.cluster.async_learner import AsyncLearner
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.cluster.parameter_servers import ParameterServers
from widedeep.trainer.encodings.folds import Folds
from widedeep.trainer.encodings.out_of_fold import OutOfFold
from widedeep.trainer.fit.devices import describe_device
from widedeep.trainer.fit.loop import Loop, Refit, stopped_early
from widedeep.trainer.fit.probes import DEEP_SECTIONS, Prober
from widedeep.trainer.fit.recovery import Recovery
from widedeep.trainer.fit.reporting import Reporter, reporting
from widedeep.trainer.fit.servable import refuse_unservable
from widedeep.trainer.fit.validation import Validation, validation_of
from widedeep.trainer.input.batches import InputPipeline, window_steps
from widedeep.trainer.input.records import Records
from widedeep.trainer.input.split import MAX_FOLD_VALIDATION_ROWS, Split
from widedeep.trainer.monitors.base import Monitor
from widedeep.trainer.plan import memory
from widedeep.trainer.plan.found import config_text, with_found
from widedeep.trainer.resolve import Resolved
from widedeep.trainer.resume import refuse
from widedeep.trainer.retrieval.batches import EventPipeline
from widedeep.trainer.retrieval.items import TrainingItems
from widedeep.trainer.retrieval.validation import EventValidation
from widedeep.trainer.shard import TrainingData
from widedeep.trainer.step.learner import Learner
from widedeep.trainer.step.rows import VariableRows
from widedeep.trainer.step.table_means import TableMeans
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.plan import Plan
from widedeep.trainer.stored.run import Run, Summary
from widedeep.trainer.stored.weights import load_weights
from widedeep.trainer.warm_start.parent import Parent
from widedeep.trainer.warm_start.weights import ParentWeights


class Trainer:
    """Every worker has one. Only the chief's writes to the model directory."""

    def __init__(self, job: Resolved, plan: Plan, split: Split, cluster: Cluster) -> None:
        self._config, self._arguments, self._parent = job.config, job.arguments, job.parent
        self._job, self._split, self._cluster = job, split, cluster
        self._spec = spec = NetworkSpec(plan.config, plan.statistics)
        self._batch_size = -(-(plan.config.train.batch_size or 1) // cluster.size)
        memory.refuse_oversized(spec, cluster.server_memory)
        if plan.events and not cluster.holds_tables:
            raise WideDeepError("A model of events cannot train on parameter servers.")
        self._encodings = None
        if plan.config.target_encodings:
            self._encodings = OutOfFold(spec, plan.encodings, Folds.of(split))
        self._network = WideDeep(spec, job.layer, holds_tables=cluster.holds_tables)
        self._layer = self._network.describe_layer()
        if self._parent and self._layer:
            self._parent.refuse_changed_layer(self._layer)
        refuse_unservable(self._network)
        self._items = plan.events and TrainingItems(self._network, plan.events.catalogue)

    def probed(self, plan: Plan) -> tuple["Trainer", Plan]:
        """The plan with the choices that only short runs can make, and its trainer.

        They are step sizes, and whether to keep the encodings that were found.
        """
        rate, given = plan.config.train.wide.learning_rate or 0.0, self._config.train
        found, is_fresh = self._doubtful_encodings(plan), not self._parent
        sizes = self._split.final.training.rows, len(self._spec.reader.numbers)
        tries_wide = not given.wide.learning_rate and defaults.needs_wide_trials(
            self._config, *sizes, is_fresh, doubts_encodings=bool(found)
        )
        tries_deep = self._goes_on_from_estimator and bool(self._spec.layout.deep_inputs())
        tries_deep &= not (given.deep.learning_rate or given.embeddings.learning_rate)
        # The towers' loss is most of what a trial of events would measure.
        if self._items or not (tries_wide or tries_deep or found):
            return self, plan
        start = partial(self._initialise, report=False)
        prober = Prober(self._learner, start, self._pipeline, self._validation)
        if tries_deep:
            logger.info("Trying step sizes for the deep side...")
            share, train = prober.deep_share(rate), plan.config.train
            rates = {
                f"train.{name}.learning_rate": share * getattr(train, name).learning_rate
                for name in DEEP_SECTIONS
            }
            logger.info("Chose %s", ", ".join(f"{key} = {v:.3g}" for key, v in rates.items()))
            plan = replace(plan, config=override(plan.config, rates))
        if tries_wide:
            logger.info("Trying step sizes for the wide side...")
            probes = prober.wide_rates(defaults.first_wide_rate(self._config, *sizes, is_fresh))
            rate = probes[0]["learning_rate"] if probes else rate
            logger.info("Chose train.wide.learning_rate = %.3g", rate)
            config = override(plan.config, {"train.wide.learning_rate": rate})
            plan = replace(plan, config=config, probes=probes)
        if found and not prober.encodings_help(rate, found):
            logger.info("The target encodings that were found did not help, so they are left out.")
            plan = plan.with_first_encodings(found.start)
            for name in ("_learner", "_pipeline", "_validation", "_encodings", "_network"):
                vars(self).pop(name)  # so that two models are never held at once
            return Trainer(self._job, plan, self._split, self._cluster), plan
        self._learner.rates["wide"].assign(rate)
        return self, plan

    def begin(self, plan: Plan, data: TrainingData, folder: ModelDir) -> Run:
        """Stores the plan in place of what `folder` holds. The first checkpoint stores the run."""
        self._cluster.barrier()  # no worker may still be reading what is replaced
        if self._cluster.is_chief:
            folder.clear(keep=data.folders)
            if self._split.folds and not plan.config.target_encodings:
                # The plan may have had encodings, for which the rows are numbered otherwise.
                folds = self._split.stored_sample(plan.config).fold
                plan = replace(plan, sample_folds=np.asarray(folds))
            folder.write_plan(plan)
            _report_found(self._config, plan, folder)
        return Run(
            config=self._config,
            inputs=data.inputs,
            origin=data.origin,
            holdout=self._job.holdout,
            layer=self._layer,
            resolved=plan.config,
            probes=plan.probes,
            found_crosses=plan.found_crosses,
            found_encodings=plan.found_encodings,
            default_signature=self._parent.default_signature if self._parent else None,
        )

    def fit(self, run: Run, folder: ModelDir, monitor: Monitor) -> None:
        if run.layer and self._layer and (difference := self._layer.difference_from(run.layer)):
            refuse(folder.path, [difference])
        run.config, run.arguments = self._config, self._arguments  # the limits may have risen
        limit, cluster = self._step_limit(run, folder), self._cluster
        recovery = Recovery(folder, cluster, list(self._network.named_weights()))
        is_over = limit == run.progress.step or stopped_early(run)
        if is_over and recovery.has_final_weights(run.progress):
            logger.info("%s is trained already.", folder.path)
        else:
            learner = self._learner
            begins_refit = self._split.all_rows and not (is_over and run.progress.refit_step)
            if run.origin.parent and begins_refit and not self._parent:
                self._parent = Parent.again(self._job.warm_start or "", run.origin.parent.model_id)
            if run.progress.checkpoint:
                recovery.go_back_if_damaged(run, list(learner.state()))
                logger.info("Resuming from step %s.", f"{run.progress.step:,}")
                load_weights(learner.state(), folder.weights(run.progress.checkpoint))
                learner.step.assign(run.progress.step)
            else:
                self._initialise(report=True)
            cluster.barrier()  # all have read the checkpoint before the chief may remove it
            self._train(run, folder, limit, monitor)
        self._give_layer_final_weights(run, folder)

    def _doubtful_encodings(self, plan: Plan) -> range:
        """The places of the encodings that were found, if the search may have misjudged them.

        It sees neither later rows, nor new entities, nor what the deep side makes of numbers.
        """
        places, found = len(plan.config.target_encodings), plan.found_encodings
        # A parent's weights rely on its encodings, and a user's layer cannot be built anew.
        is_open = not self._layer and not (self._parent and self._parent.config.model.auto_crosses)
        is_doubtful = bool(self._split.holdout.fields) or all(each.bins for each in found)
        return range(places - len(found) * (is_open and is_doubtful), places)

    @property
    def _goes_on_from_estimator(self) -> bool:
        return bool(self._parent and self._parent.config.feature_columns)

    @cached_property
    def _learner(self) -> Learner:
        for name, label in self._config.labels.items():
            if share := label.sampled_negatives:
                message = "Scores are corrected for %.4g%% of %s's negatives kept."
                logger.info(message, 100 * share, name)
        if isinstance(self._cluster, ParameterServers):
            return AsyncLearner(self._network, self._cluster)
        logger.info("%s", describe_device())
        return Learner(self._network, self._cluster)

    @cached_property
    def _pipeline(self) -> InputPipeline:
        return self._pipeline_of(self._split.training)

    def _pipeline_of(self, records: Records, cached_rows: int = 0) -> InputPipeline:
        cluster, spec = self._cluster, self._spec
        own = records.share(cluster.index, cluster.size)
        # With parameter servers a worker reads other rows each epoch, so a cache is of no use.
        cache = (
            self._config.train.cache
            and cluster.holds_tables
            and memory.cache_fits(spec, own.rows + cached_rows)
        )
        if items := self._items:
            is_earlier = self._split.all_rows and records is not self._split.all_rows
            counts = items.catalogue.earlier_counts if is_earlier else items.catalogue.counts
            return EventPipeline(own, items, counts, self._batch_size, cache)
        folds, encodings = self._split.folds, self._encodings
        return InputPipeline(own, spec, self._batch_size, cache, folds, encodings=encodings)

    @cached_property
    def _validation(self) -> Validation:
        if isinstance(self._pipeline, EventPipeline):
            return EventValidation(self._learner, self._split.validation, self._pipeline)
        return validation_of(self._learner, self._split, self._pipeline)

    def _steps_per_epoch(self, records: Records) -> int:
        # Not from this worker's own rows, as all must stop at the same step.
        return int(window_steps(records, self._spec, self._batch_size * self._cluster.size).sum())

    def _refit(self) -> Refit | None:
        if not (records := self._split.all_rows):
            return None
        pipeline = self._pipeline_of(records, self._pipeline.rows * self._pipeline.cached)
        before, epoch = map(self._steps_per_epoch, (self._split.training, records))
        limit = defaults.step_limit(self._config, epoch)

        def steps(best_step: int) -> int:
            # As many epochs as the best weights had, but at least one, so that no row is missed.
            return min(limit, round(max(best_step / before, 1) * epoch))

        return Refit(pipeline, steps, partial(self._initialise, report=False))

    def _step_limit(self, run: Run, folder: ModelDir) -> int:
        limit = defaults.step_limit(self._config, self._steps_per_epoch(self._split.training))
        if limit < run.progress.step:
            raise WideDeepError(
                f"{folder.path} is already at step {run.progress.step:,}, past this run's "
                f"last, {limit:,}. train.epochs and train.max_steps may only rise. To start "
                "afresh, give --overwrite (in Python, overwrite=True)."
            )
        return limit

    def _initialise(self, *, report: bool) -> None:
        self._learner.initialise()
        if self._parent:
            fresh = ParentWeights(self._parent, self._network).copy_to(self._learner.state())
            if fresh and report:
                logger.info("New or changed since the warm start's model: %s", ", ".join(fresh))
        self._learner.restart()

    def _train(self, run: Run, folder: ModelDir, limit: int, monitor: Monitor) -> None:
        with stage("Reading the validation rows"):
            rows, spec = self._split.last_use_of_sample(), self._spec
            values, weights = rows.read(spec.reader), rows.traffic_weights(spec.config)
            means = TableMeans(self._network, values, weights)
            del rows, values
            pipeline, validation = self._pipeline, self._validation
            listings, refit = self._split.listings, self._refit()
        loop = Loop(run, folder, self._learner, means, pipeline, validation, listings, refit)
        shown = reporting(limit, pipeline.steps_per_epoch, folder)
        with shown if self._cluster.is_chief else nullcontext(Reporter()) as reporter:
            if self._parent and not run.progress.step:
                loop.validate(reporter)  # the parent is the model to beat
                if self._goes_on_from_estimator and not validation.stop_metric.metric:
                    run.progress.parent_losses = validation.part_losses()
            loop.train(limit, reporter, monitor, self._comparison)
        if self._cluster.is_chief and isinstance(validation, EventValidation):
            validation.warn_of_popularity(folder.read_summary())
        elif self._cluster.is_chief:
            self._warn_of_a_constant(folder.read_summary())

    def _comparison(self, loss: float) -> Summary:
        """The final loss beside a constant's, or the popular items'. Every worker calls it."""
        split, validation = self._split, self._validation
        if isinstance(validation, EventValidation):
            return validation.comparison_with_popularity(loss)
        rows, constant = split.validation.rows, validation.constant_loss()
        rows = min(rows, MAX_FOLD_VALIDATION_ROWS) if split.folds else rows
        return {"validation": {"rows": rows, "loss": loss, "constant_loss": constant}}

    def _warn_of_a_constant(self, summary: Summary) -> None:
        reader, validation = self._spec.reader, summary["validation"]
        rows, columns = self._split.training.rows, len(reader.numbers + reader.categories)
        loss, constant = validation["loss"], validation["constant_loss"]
        if loss >= constant:
            logger.warning(
                "The model is no better than a constant: its validation loss is %.4g, against "
                "%.4g. Add rows or stronger features, or leave weak ones out.",
                *(loss, constant),
            )
        elif defaults.is_short(rows, columns):
            logger.warning(
                "With %s rows for %s inputs, the validation metrics are hopeful, and on new rows "
                "the model may be worse than a constant. Check it with --test.",
                *(f"{rows:,}", f"{columns:,}"),
            )

    def _give_layer_final_weights(self, run: Run, folder: ModelDir) -> None:
        """The user's layer ends with the weights that are exported, not with the last step's."""
        if (layer := self._network.user_layer) is None:
            return
        self._cluster.barrier()  # the chief has written them
        own, named = {id(weight) for weight in layer.weights}, self._network.named_weights()
        rows = {name: VariableRows(w.value) for name, w in named.items() if id(w) in own}
        load_weights(rows, folder.weights(run.progress.final or ""))


def _report_found(config: Config, plan: Plan, folder: ModelDir) -> None:
    crosses, encodings = plan.found_crosses, plan.found_encodings
    if crosses or encodings:
        if not plan.probes:  # without the search, trials would choose the rate
            rate = plan.config.train.wide.learning_rate
            config = override(config, {"train.wide.learning_rate": rate})
        file = folder.write_config_with_crosses(config_text(with_found(config, crosses, encodings)))
        features = (" x ".join(each.features) for each in encodings or crosses)
        names = listed(list(dict.fromkeys(features)))  # several labels or bins may share them
        found = "target encodings of" if encodings else "the crosses"
        logger.info("Found %s %s. To keep or edit them, see %s.", found, names, file)
