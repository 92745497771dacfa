"""The training loop: steps, validation, early stopping and checkpoints."""

import math
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from widedeep.config import defaults
from widedeep.core import logger
from widedeep.data.sources import Listing
from widedeep.trainer.fit.reporting import Reporter
from widedeep.trainer.fit.stop_metric import StopMetric
from widedeep.trainer.fit.validation import Validation, is_surely_lower
from widedeep.trainer.input.batches import InputPipeline
from widedeep.trainer.monitors.base import Monitor, Schedule
from widedeep.trainer.step.average import AVERAGE_EVERY
from widedeep.trainer.step.learner import Learner
from widedeep.trainer.step.rows import VariableRows
from widedeep.trainer.step.table_means import TableMeans
from widedeep.trainer.stored.inventory import spare_names
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.run import CurvePoint, Run, Summary
from widedeep.trainer.stored.weights import Diverged, load_weights

# By default, training runs this many times as long as the last checkpoint took before the next.
_TRAINING_PER_CHECKPOINT_TIME = 50
_CHECKPOINT_BYTES_PER_SECOND = 2e8
# A long patience is for a noisy loss, which may rise three times by chance.
_RISES, _NOISY_RISES, _LONG_PATIENCE = 3, 6, 16
# In multiples of `stop_rise`. After three rises, losses were seen to recover from 2%, but not 3%.
_STEEP = 4


class Interrupted(KeyboardInterrupt):
    """Training has checkpointed and stopped for a signal."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(
            f"Stopped, with a checkpoint at step {step}. The same command resumes, if it has no "
            "--overwrite (in Python, overwrite=True)."
        )
        self.signal_number = signal_number


class Refit(NamedTuple):
    """What it takes to train afresh on all rows, once the latest have shown for how long."""

    pipeline: InputPipeline
    # From the best step to the steps to take.
    steps: Callable[[int], int]
    initialise: Callable[[], None]


class Loop:
    """Trains until `limit`, or until validation stops improving."""

    def __init__(
        self,
        run: Run,
        folder: ModelDir,
        learner: Learner,
        means: TableMeans,
        pipeline: InputPipeline,
        validation: Validation,
        data_files: Sequence[Listing],
        refit: Refit | None = None,
    ) -> None:
        self._refit, self._refit_steps = refit, 0
        self._stop_metric, self._data_files = validation.stop_metric, data_files
        self._run, self._folder, self._learner = run, folder, learner
        self._pipeline, self._validation, self._cluster = pipeline, validation, learner.cluster
        self._means = means
        self._progress, self._settings = run.progress, run.resolved.train
        self._saved = run.progress.model_copy(deep=True)
        self._saved_at = time.monotonic()
        values = sum(math.prod(rows.shape) for rows in learner.state().values())
        self._checkpoint_cost = 4 * values / _CHECKPOINT_BYTES_PER_SECOND
        self._first_step_time: float | None = None
        # The validation loss that early stopping on it would keep, once training has ended.
        self._final_loss = math.nan

    def train(
        self, limit: int, reporter: Reporter, monitor: Monitor, compare: Callable[[float], Summary]
    ) -> None:
        """`compare` gives what a finished run's summary says of its final loss."""
        progress, every = self._progress, self._settings.validate_every or 1
        batches = self._learner.batches(self._pipeline, progress.step)
        schedule = Schedule(progress.step, limit, self._pipeline.steps_per_epoch, progress.curve)
        monitor.begin(self._learner, schedule, self._validate_live)
        with self._cluster.deferring_signals() as signals:
            asked_to_stop, between_checks = False, self._cluster.steps_between_checks
            while progress.step < limit and not (asked_to_stop or stopped_early(self._run)):
                ends = (_next_multiple(progress.step, n) for n in (between_checks, every))
                until = monitor.before_steps(progress.step, min(limit, *ends))
                if self._refit and monitor.needs_whole_model:
                    self._note_rates()
                self._take_steps(batches, until)
                reporter.advance(progress.step)
                monitor.after_steps(progress.step)
                if progress.step == until and until % every == 0:
                    self.validate(reporter)
                    monitor.validated(progress.step, self._stop_metric.loss_at(progress.curve[-1]))
                stop, due, asked_to_stop = self._cluster.any_worker(
                    self._cluster.is_interrupted(), self._checkpoint_is_due(), monitor.should_stop
                )
                if stop or due:
                    self._checkpoint()
                if stop:
                    raise Interrupted(signals[0] if signals else signal.SIGTERM, progress.step)
            self._checkpoint()
            curve, best_step, final = self._pick_weights(reporter)
            keeps_parent = progress.parent_losses and not best_step
            if self._refit and monitor.keeps_model(curve) and not keeps_parent:
                monitor.end()  # while the weights are those that it has watched
                final = self._refitted(self._refit, best_step, signals, reporter)
                monitor = Monitor()
            progress.final, progress.refit, progress.refit_step = final, None, 0
            # In one commit, as the gate reads the comparison and a finished run is not resumed.
            self._commit(curve, best_step, compare(self._final_loss))
        if self._cluster.any_worker(bool(signals))[0]:  # one came while the last weights were saved
            raise Interrupted(signals[0] if signals else signal.SIGTERM, progress.step)
        if self._cluster.is_chief and len(curve) > 1 and best_step == curve[0]["step"]:
            _warn_of_first_weights(best_step, self._stop_metric, bool(self._refit_steps))
        monitor.end()

    def validate(self, reporter: Reporter) -> None:
        progress = self._progress
        point = self._measure(reporter)
        self._learner.training_loss(reset=True)
        progress.curve.append(point)
        loss, best = self._stop_metric.loss_at(point), progress.best_loss
        is_best = self._beats_best(loss)
        least = defaults.min_gain(self._run.resolved)
        gained = best is None or (is_best and loss < best - abs(best) * least)
        progress.validations_since_best = 0 if gained else progress.validations_since_best + 1
        if self._settings.patience and is_best:
            progress.best_loss, progress.best_step = loss, progress.step
            progress.best = self._save_model("best")
        losses = [self._stop_metric.loss_at(each) for each in progress.curve]
        if overfits(losses, self._settings.stop_rise, patience := self._settings.patience or 0):
            progress.validations_since_best = patience

    def _beats_best(self, loss: float) -> bool:
        """`loss` is that of the averaged weights."""
        progress = self._progress
        if progress.best_loss is None or not loss < progress.best_loss:
            return progress.best_loss is None
        if progress.parent_losses and not progress.best_step:
            return is_surely_lower(self._validation.part_losses(), progress.parent_losses)
        return True

    def _validate_live(self) -> dict[str, float]:
        self._means.update(self._learner.state())
        return self._validation.measure(live=True)

    def _save_model(self, kind: str) -> str:
        self._means.update(weights := self._learner.averaged_weights())
        return self._save(kind, weights)

    def _take_steps(self, batches: Any, until: int) -> None:
        progress = self._progress
        if self._first_step_time is None:  # its time is mostly tracing
            progress.step = self._learner.train(batches, progress.step, progress.step + 1)
            self._first_step_time = time.time()
        started = time.perf_counter()
        until = self._learner.train(batches, progress.step, until)
        if not math.isfinite(self._learner.training_loss()):
            raise Diverged(f"The loss is not finite at step {until}.")
        progress.seconds += time.perf_counter() - started
        rows = self._pipeline.rows_before(until) - self._pipeline.rows_before(progress.step)
        progress.examples += rows * self._cluster.size
        progress.step = until

    def _measure(self, reporter: Reporter) -> CurvePoint:
        step = self._progress.step
        self._means.update(self._learner.averaged_weights())
        metrics = self._validation.measure()
        if not math.isfinite(metrics["loss"]):
            raise Diverged(f"The validation loss is not finite at step {step}.")
        point: CurvePoint = {"step": step, "epoch": step / self._pipeline.steps_per_epoch}
        point["train_loss"] = self._learner.training_loss()
        point |= {f"validation_{name}": value for name, value in metrics.items()}
        reporter.validated(point, self._speed())
        return point

    def _pick_weights(self, reporter: Reporter) -> tuple[list[CurvePoint], int, str | None]:
        """The curve, the best step and its weights. They are no checkpoint, so a run can go on."""
        progress = self._progress
        curve, best_step, final = list(progress.curve), progress.best_step, progress.best
        if progress.step % AVERAGE_EVERY and not stopped_early(self._run):
            self._learner.average.update(progress.step)
            curve = [point for point in curve if point["step"] < progress.step]
        if not curve or curve[-1]["step"] < progress.step:
            curve.append(self._measure(reporter))
        if self._beats_best(self._stop_metric.loss_at(curve[-1])):
            best_step, final = progress.step, self._save_model("final")
        candidates = curve if self._settings.patience else curve[-1:]
        candidates = curve[:1] if progress.parent_losses and not best_step else candidates
        self._final_loss = min(point["validation_loss"] for point in candidates)
        return curve, best_step, final

    def _note_rates(self) -> None:
        rates = {section: float(rate) for section, rate in self._learner.rates.items()}
        if rates != next(reversed(self._progress.rates.values()), None):
            self._progress.rates[self._progress.step] = rates

    def _refitted(
        self, refit: Refit, best_step: int, signals: Sequence[int], reporter: Reporter
    ) -> str:
        """Trains afresh on all rows, or goes on from a refit's checkpoint. Returns the weights."""
        learner, progress, cluster = self._learner, self._progress, self._cluster
        self._refit_steps = steps = refit.steps(best_step)
        logger.info("Training afresh for %s steps on all rows, the latest too...", f"{steps:,}")
        reporter.restart(steps, refit.pipeline.steps_per_epoch)
        refit.initialise()
        if step := progress.refit_step:
            load_weights(learner.state(), self._folder.weights(progress.refit or ""))
            learner.step.assign(step)
        cluster.barrier()  # all have read the checkpoint before the chief may remove it
        batches = learner.batches(refit.pipeline, step)
        while step < steps:
            if begun := [first for first in progress.rates if first <= step]:
                for section, rate in progress.rates[begun[-1]].items():
                    learner.rates[section].assign(rate)
            changes = (first for first in progress.rates if first > step)
            until = min(steps, _next_multiple(step, cluster.steps_between_checks), *changes)
            reporter.advance(step := learner.train(batches, step, until))
            stop, due = cluster.any_worker(cluster.is_interrupted(), self._checkpoint_is_due())
            if stop or due:
                progress.refit, progress.refit_step = self._save("refit", learner.state()), step
                progress.final = None
                self._commit(progress.curve, progress.best_step)
                self._saved_at = time.monotonic()
            if stop:
                raise Interrupted(signals[0] if signals else signal.SIGTERM, progress.step)
        if step % AVERAGE_EVERY:
            learner.average.update(step)
        return self._save_model("final")

    def _checkpoint_is_due(self) -> bool:
        interval = self._run.config.train.checkpoint_seconds
        if interval is None:
            interval = min(600.0, max(1.0, _TRAINING_PER_CHECKPOINT_TIME * self._checkpoint_cost))
        return time.monotonic() - self._saved_at >= interval

    def _checkpoint(self) -> None:
        progress, started = self._progress, time.monotonic()
        if progress.checkpoint and progress.step == self._saved.step:
            return
        progress.checkpoint, progress.final = self._save("checkpoint", self._learner.state()), None
        progress.refit, progress.refit_step = None, 0  # the best step may have moved
        if self._saved.checkpoint:
            unused = {"final": None, "refit": None, "refit_step": 0}
            self._run.previous = self._saved.model_copy(update=unused)
        self._commit(progress.curve, progress.best_step)
        self._saved_at = time.monotonic()
        self._checkpoint_cost = self._saved_at - started

    def _save(self, kind: str, weights: Mapping[str, VariableRows]) -> str:
        folder, is_chief = self._folder, self._cluster.is_chief
        if is_chief:
            folder.prune_weights(self._run.previous, self._saved, self._progress)
        for name in spare_names(f"{kind}-{self._progress.step}"):
            if not self._cluster.any_worker(is_chief and folder.has_weights(name))[0]:
                break
        if is_chief:
            folder.write_weights(name, weights)
        return name

    def _commit(
        self, curve: list[CurvePoint], best_step: int, comparison: Summary | None = None
    ) -> None:
        for files in self._data_files:  # so that nothing learned from a changed file is kept
            files.check()
        self._saved = self._progress.model_copy(deep=True)
        if not self._cluster.is_chief:
            return
        summary = Summary(
            rows=self._pipeline.rows * self._cluster.size,
            steps=self._progress.step,
            finished=self._progress.final is not None,
            best_step=best_step,
            stopped_early=stopped_early(self._run),
            examples_per_second=self._speed(),
            first_step_time=self._first_step_time,
            probes=self._run.probes,
            found_crosses=[list(cross.features) for cross in self._run.found_crosses],
            found_encodings=[list(each.features) for each in self._run.found_encodings],
            curve=curve,
        )
        if self._run.holdout.reason:
            summary["holdout"] = self._run.holdout.model_dump(mode="json", exclude_defaults=True)
        if self._refit and self._refit_steps and summary["finished"]:
            summary["rows"] = self._refit.pipeline.rows * self._cluster.size
            summary["refit_steps"] = self._refit_steps
        self._folder.write_summary(summary | (comparison or Summary()))
        self._folder.write_run(self._run)
        self._folder.prune_weights(self._run.previous, self._saved)

    def _speed(self) -> float:
        return self._progress.examples / self._progress.seconds if self._progress.examples else 0.0


def _warn_of_first_weights(step: int, stop_metric: StopMetric, is_refitted: bool) -> None:
    watched = stop_metric.name
    if not step:
        kept = "it learns the new rows only once" if is_refitted else "its weights are kept"
        logger.warning("Training never clearly beat the warm start's %s, so %s.", watched, kept)
        return
    other = "" if stop_metric.metric else ", or stop on another metric with train.stop_metric"
    logger.warning(
        "The best weights are those of the first validation, at step %s: the %s only got worse. "
        "Lower train.validate_every or the learning rates, add weight_decay%s.",
        *(f"{step:,}", watched, other),
    )


def stopped_early(run: Run) -> bool:
    patience = run.resolved.train.patience
    return bool(patience and run.progress.validations_since_best >= patience)


def overfits(losses: list[float], share: float | None, patience: int) -> bool:
    """Whether the loss has risen several times in a row, to `share` above its best."""
    if not share:
        return False
    rise, least = losses[-1] - min(losses), share * abs(min(losses))
    rises = _RISES if patience < _LONG_PATIENCE or rise > _STEEP * least else _NOISY_RISES
    last = losses[-rises - 1 :]
    return rise > least and len(last) > rises and all(a < b for a, b in pairwise(last))


def _next_multiple(step: int, interval: int) -> int:
    return (step // interval + 1) * interval
