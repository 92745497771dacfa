"""How training goes: resolve, shard, plan, fit.

TensorFlow is imported only once the paths, the config and the data have passed their checks.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from widedeep.core import StrPath, WideDeepError
from widedeep.data.progress import stage
from widedeep.model.tensorflow_import import import_tensorflow
from widedeep.trainer.cluster.base import Cluster, explaining_failures
from widedeep.trainer.cluster.joining import follow, is_follower, joined
from widedeep.trainer.cluster.tf_config import read_tf_config
from widedeep.trainer.resolve import TrainingRequest, resolve
from widedeep.trainer.shard import discarding_refused_shards, shard
from widedeep.trainer.stored.model_dir import ModelDir


def train(request: TrainingRequest, folder: ModelDir, cluster: Cluster) -> None:
    """Trains in `folder`, or resumes the run that is there. Every worker calls it."""
    with stage("Preparing"), discarding_refused_shards(folder, cluster):
        with cluster.chief_first():  # so that the other workers find the shards written
            run = None if request.overwrite else folder.read_run()
            if request.import_parent and cluster.is_chief and not run:
                request.import_parent()
            job = resolve(request, folder, run)
            data = shard(request, job, folder, run, cluster.size)

        with stage("Loading TensorFlow"):
            import_tensorflow()
        from widedeep.trainer.fit.trainer import Trainer
        from widedeep.trainer.input.split import split_job
        from widedeep.trainer.plan.planner import plan_job

        with data.unchanged():
            split = split_job(job, data, cluster)
            plan = folder.read_plan(run) if run else plan_job(job, split)
            trainer = Trainer(job, plan, split, cluster)
            if not run:
                trainer, plan = trainer.probed(plan)
                run = trainer.begin(plan, data, folder)  # stores the plan, in place of any old run
    del plan  # its counts and samples would take memory for the whole run
    with data.unchanged():
        trainer.fit(run, folder, request.monitor)


@contextmanager
def run_training(request: TrainingRequest, model_dir: StrPath) -> Iterator[tuple[ModelDir, bool]]:
    """Takes this task's part, then yields the directory, still locked, and whether it is chief."""
    folder, config = ModelDir(model_dir), read_tf_config()
    request.check_paths()
    if config and config.servers and request.monitor.needs_whole_model:
        raise WideDeepError(
            "callbacks= are given the whole model, which no task holds when there are parameter "
            "servers. Leave them out."
        )
    if config and is_follower(config):
        follow(config, folder)
        _require_shared(folder)
        yield folder, False
        return
    with joined(config) as cluster, ExitStack() as stack:
        with explaining_failures(cluster):
            with cluster.chief_first():
                if cluster.is_chief:
                    stack.enter_context(folder.locked())
                _require_shared(folder)
            train(request, folder, cluster)
            cluster.barrier()
        yield folder, cluster.is_chief


def _require_shared(folder: ModelDir) -> None:
    if not folder.path.is_dir():
        raise WideDeepError(f"{folder.path} must be on a disk that all tasks share.")
