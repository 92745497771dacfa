"""From what the user asked for to a model directory that holds the best trial."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from widedeep.core import StrPath, WideDeepError
from widedeep.model.tensorflow_import import import_tensorflow
from widedeep.trainer.cluster.base import Cluster, explaining_failures
from widedeep.trainer.cluster.tf_config import read_tf_config
from widedeep.trainer.resolve import TrainingRequest, read_parent, resolve
from widedeep.trainer.shard import discarding_refused_shards, shard
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.run import Run
from widedeep.trainer.tuning.budget import Budget
from widedeep.trainer.tuning.study_dir import START_AFRESH, Study, StudyDir

if TYPE_CHECKING:
    from widedeep.trainer.tuning.tuner import Tuner


@contextmanager
def run_tuning(request: TrainingRequest, model_dir: StrPath, budget: Budget) -> Iterator["Tuner"]:
    """Runs trials until the budget is spent, then yields with the directory still locked."""
    files = StudyDir(folder := ModelDir(model_dir))
    request.check_paths()
    _refuse_cluster()
    cluster = Cluster()
    with folder.locked():
        files.refuse_foreign()
        study, first = (None, None) if request.overwrite else _stored_study(files)
        with explaining_failures(cluster):
            with discarding_refused_shards(folder, cluster):
                if request.import_parent and not first:
                    request.import_parent()
                job = resolve(request, folder, first)
                # Later trials start from the parent too, so a resumed study needs it.
                job = replace(job, parent=read_parent(request, folder)) if first else job
                data = shard(request, job, folder, first)
                import_tensorflow()
                from widedeep.trainer.tuning.tuner import Tuner

                tuner = Tuner(job, data, files, study if first else None, budget)
                with data.unchanged():
                    tuner.start(first)
            try:
                with data.unchanged():
                    tuner.search()
            except WideDeepError:
                if not (tuner.study.defaults or folder.read_run()):
                    files.remove()
                raise
        yield tuner


def _stored_study(files: StudyDir) -> tuple[Study | None, Run | None]:
    """The study to resume, and the run of its first trial if that has reached a checkpoint."""
    study = files.read()
    if study and study.defaults:
        return study, study.defaults
    run = files.model.read_run()
    if run and not study:
        raise WideDeepError(f"{files.model.path} holds a run of train. {START_AFRESH}")
    return study, run


def _refuse_cluster() -> None:
    if (config := read_tf_config()) and (tasks := len({config.own, *config.tasks})) > 1:
        raise WideDeepError(
            f"tune runs in one process, but TF_CONFIG has {tasks} tasks. Unset it, and then give "
            "the config from --output to train on the cluster."
        )
