"""Runs a study's trials one after another, and keeps the best in the model directory."""

import gc
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Literal

import tensorflow as tf

from widedeep.config import Config, override
from widedeep.core import WideDeepError, logger
from widedeep.model.spec import NetworkSpec
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.fit.stop_metric import StopMetric
from widedeep.trainer.fit.trainer import Trainer
from widedeep.trainer.input.split import split_job
from widedeep.trainer.plan.memory import Oversized, refuse_oversized
from widedeep.trainer.plan.planner import plan_job
from widedeep.trainer.resolve import Resolved
from widedeep.trainer.resume import arguments_of, refuse_changed_config, refuse_changed_inputs
from widedeep.trainer.shard import TrainingData
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.plan import Plan
from widedeep.trainer.stored.run import CurvePoint, Inputs, Run, best_metrics
from widedeep.trainer.stored.weights import Diverged
from widedeep.trainer.tuning.budget import Budget, TrialMonitor, is_hopeless
from widedeep.trainer.tuning.progress import held_warnings, log_trial
from widedeep.trainer.tuning.space import default_choices, is_set, propose
from widedeep.trainer.tuning.study_dir import START_AFRESH, Curve, Study, StudyDir, Trial
from widedeep.trainer.tuning.trial_config import trial_config, trial_plan, trial_space

# A trial that the system kills for its memory would otherwise end every resumed run.
_MAX_STARTS = 3
_Outcome = Literal["unfinished", "finished", "pruned"]


class _TrialFailed(Exception):
    """Its settings cannot be trained. Others may be."""


class Tuner:
    """Call `start`, and then `search`."""

    def __init__(
        self,
        job: Resolved,
        data: TrainingData,
        files: StudyDir,
        study: Study | None,
        budget: Budget,
    ) -> None:
        self._job, self._data, self._files, self._budget = job, data, files, budget
        self.folder, self.metric = files.model, StopMetric.of(job.config)
        self.study = study or Study(inputs=_study_inputs(job))
        budget.earlier_seconds = self.study.seconds

    def start(self, first: Run | None) -> None:
        """Checks the study to resume, whose first trial's run is `first`, or else begins one."""
        job, data, study = self._job, self._data, self.study
        refuse_changed_inputs(self.folder.path, study.inputs, _study_inputs(job))
        # A key that is given with its default value does not show as a change.
        if fixed := [key for key in study.space if is_set(job.config, key)]:
            raise WideDeepError(
                f"{self.folder.path} holds a study that searches {fixed[0]}, which is now set. "
                + START_AFRESH
            )
        if study.defaults:
            self._files.promote(study.best, data.folders)
            self._refuse_replaced_model(study.defaults)
        self._split = split_job(job, data)
        if first:
            self._plan = self.folder.read_plan(first)
            return
        # These check the data, so nothing is removed before.
        self._plan = plan_job(job, self._split)
        refuse_oversized(NetworkSpec(self._plan.config, self._plan.statistics))
        self.folder.clear(keep=data.folders)
        self._files.remove_trials()
        self._save()

    def search(self) -> None:
        study = self.study
        if not study.defaults:
            self._run_defaults()
        while study.defaults and (trial := self._next_trial()):
            self._run_trial(trial)
        for warning in study.trials[study.best].warnings:
            logger.warning("%s", warning)

    def config(self, trial: Trial) -> Config:
        """With it, `train` repeats the trial."""
        return self._settings_of(trial) if trial.number else self._job.config

    def _settings_of(self, trial: Trial) -> Config:
        assert self.study.defaults, "the first trial has not finished"
        return trial_config(self._job.config, self.study.defaults, self.study.settings(trial))

    def _run_defaults(self) -> None:
        """The first trial trains in the model directory itself, as `train` does."""
        study, trial, run = self.study, self.study.trials[0], self.folder.read_run()
        has_model = trial.score is not None and run and run.progress.final
        if self._budget.allows(0) or not has_model:
            with self._timed(trial):
                state, trial.warnings = self._train(self._job, self._plan, self.folder)
                self._record(trial, self.folder)
                if state == "finished":
                    self._begin_search()
            log_trial(self.study, trial, self.metric.name)
        if not study.defaults:
            logger.warning(
                "The time ran out before the defaults had finished, so nothing was tuned. The "
                "model has their best weights so far. More --minutes go on from there."
            )

    def _begin_search(self) -> None:
        first, _ = self.folder.trained()
        space = trial_space(self._job, first, self._split)
        trial = self.study.trials[0]
        trial.state, trial.choices = "finished", default_choices(space, first.resolved)
        self.study.space, self.study.defaults = space, first

    def _next_trial(self) -> Trial | None:
        study, last = self.study, self.study.trials[-1]
        if last.state == "unfinished":
            return last if self._budget.allows(last.number) else None
        self._files.remove_trials()
        if not self._budget.allows(last.number + 1):
            return None
        choices = propose(study, self.metric.as_loss, self._job.config.train.seed)
        if choices is None:
            if study.space:
                logger.info("Every combination of the open keys has been tried.")
            else:
                logger.warning(
                    "There is nothing to tune: the config sets every key that is searched."
                )
            return None
        study.trials.append(Trial(number=last.number + 1, choices=choices))
        return study.trials[-1]

    def _run_trial(self, trial: Trial) -> None:
        with self._timed(trial):
            try:
                if trial.starts >= _MAX_STARTS:
                    raise _TrialFailed(
                        "It was killed each time it started, perhaps for its memory."
                    )
                trial.starts += 1
                self._save()
                self._judge(trial)
            except _TrialFailed as failure:
                trial.state, trial.error = "failed", str(failure)
            finally:
                trial.starts = 0
        self._files.promote(self.study.best, self._data.folders)
        log_trial(self.study, trial, self.metric.name)

    def _judge(self, trial: Trial) -> None:
        """A trial becomes the best only if it wins with two seeds, as one may be lucky."""
        study, is_better = self.study, self._is_better
        folder, best = self._files.trial(trial.number), study.trials[study.best]
        state = self._fit(trial, self.config(trial), folder, prunes=True)
        self._record(trial, folder)
        if state == "finished" and is_better(trial.score, best.score):
            with suppress(_TrialFailed):  # if the best trial fails with another seed, it loses
                if not self._repeat(best, running=trial):
                    return
            if not self._repeat(trial, running=trial):
                return
            if is_better(trial.repeat_score, best.repeat_score):
                study.best = trial.number
        trial.state = state

    def _repeat(self, trial: Trial, running: Trial) -> bool:
        """Trains it with the next seed, if that is not done yet. False if the time runs out."""
        if trial.repeat_score is not None:
            return True
        if self._budget.is_out_of_time:
            return False
        config = self._settings_of(trial)
        config = override(config, {"train.seed": config.train.seed ^ 1})
        folder = self._files.trial(trial.number, repeat=True)
        if self._fit(running, config, folder, prunes=False) == "unfinished":
            return False
        trial.repeat_score = self._score(folder)
        self._save()
        self._files.remove_trials(keep=[self._files.trial(running.number)])
        return True

    def _fit(self, running: Trial, config: Config, folder: ModelDir, prunes: bool) -> _Outcome:
        self._files.claim(folder)
        job = replace(self._job, config=config, arguments=arguments_of(config))
        run = folder.read_run()
        finished = [each.curve for each in self.study.trials if each.state == "finished"]

        def should_prune(points: list[CurvePoint]) -> bool:
            running.starts = 0
            return prunes and is_hopeless(self._curve(points), finished)

        def may_win(points: list[CurvePoint]) -> bool:
            best = self.study.trials[self.study.best].score
            lowest = min(loss for _, loss in self._curve(points))
            return prunes and (best is None or lowest < self.metric.as_loss(best))

        try:
            plan = folder.read_plan(run) if run else trial_plan(job, self._plan, self._split)
            state, warnings = self._train(job, plan, folder, should_prune, may_win)
        except Oversized as error:
            raise _TrialFailed(error) from None
        except Diverged:
            raise _TrialFailed("Training diverged.") from None
        except (MemoryError, tf.errors.ResourceExhaustedError):
            raise _TrialFailed("It ran out of memory.") from None
        if prunes and warnings:
            running.warnings = warnings
        return state

    def _train(
        self,
        job: Resolved,
        plan: Plan,
        folder: ModelDir,
        prunes: Callable[[list[CurvePoint]], bool] = lambda _: False,
        may_win: Callable[[list[CurvePoint]], bool] = lambda _: True,
    ) -> tuple[_Outcome, list[str]]:
        gc.collect()  # the last run's graphs and cached rows hold cycles
        monitor = TrialMonitor(self._budget, prunes, self._save, may_win)
        with held_warnings() as warnings:
            trainer = Trainer(job, plan, self._split, Cluster())
            if not (run := folder.read_run()):
                trainer, plan = trainer.probed(plan)
                run = trainer.begin(plan, self._data, folder)
            trainer.fit(run, folder, monitor)
        if not monitor.should_stop or folder.read_summary()["stopped_early"]:
            return "finished", warnings
        return "pruned" if monitor.is_pruned else "unfinished", []

    def _record(self, trial: Trial, folder: ModelDir) -> None:
        trial.score, trial.curve = self._score(folder), self._curve(folder.read_summary()["curve"])

    def _score(self, folder: ModelDir) -> float:
        """That of the weights which a run has kept."""
        return best_metrics(folder.read_summary())[self.metric.name]

    def _curve(self, points: list[CurvePoint]) -> Curve:
        return [(point["epoch"], self.metric.loss_at(point)) for point in points]

    def _is_better(self, score: float | None, other: float | None) -> bool:
        """Any score is better than none."""
        as_loss = self.metric.as_loss
        return score is not None and (other is None or as_loss(score) < as_loss(other))

    def _refuse_replaced_model(self, first: Run) -> None:
        """`train` may have been run in the directory."""
        if not (run := self.folder.read_run()):
            raise WideDeepError(f"{self.folder.path} has lost its study's model. {START_AFRESH}")
        best = self.study.trials[self.study.best]
        refuse_changed_config(self.folder.path, run.config, self.config(best))
        refuse_changed_inputs(self.folder.path, run.inputs, first.inputs)
        if not run.progress.final or self._score(self.folder) != best.score:
            raise WideDeepError(
                f"{self.folder.path} has been trained on since it was tuned. {START_AFRESH}"
            )

    @contextmanager
    def _timed(self, trial: Trial) -> Iterator[None]:
        started = self._budget.used_seconds
        try:
            yield
        finally:
            trial.seconds += self._budget.used_seconds - started
            self._save()

    def _save(self) -> None:
        self.study.seconds = self._budget.used_seconds
        self._files.write(self.study)


def _study_inputs(job: Resolved) -> Inputs:
    """What a run may change on resuming, but which would make trials unlike the finished ones."""
    limits = {f"train.{key}": getattr(job.config.train, key) for key in ("epochs", "max_steps")}
    parent = "none"
    if job.parent:
        parent = hashlib.sha256((job.parent.path / "model.json").read_bytes()).hexdigest()[:12]
    inputs: Inputs = {f"key {key}": value or "unset" for key, value in limits.items()}
    return inputs | {"warm start's model": parent}
