"""Reads the cluster from `TF_CONFIG`."""

import json
import os

from widedeep.core import WideDeepError
from widedeep.model.tensorflow_import import import_tensorflow
from widedeep.trainer.cluster.base import Cluster


def join_cluster() -> Cluster:
    """The cluster that `TF_CONFIG` describes. It waits for the other workers."""
    try:
        settings = json.loads(os.environ.get("TF_CONFIG") or "{}")
        jobs = {job: list(tasks) for job, tasks in settings.get("cluster", {}).items() if tasks}
        tasks = [(job, n) for job in sorted(jobs) for n in range(len(jobs[job]))]
        own = (settings["task"]["type"], int(settings["task"]["index"])) if tasks else None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise WideDeepError(
            f"TF_CONFIG is not valid ({error!r}). It must be like "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from None
    if other := sorted(set(jobs) - {"chief", "worker"}):
        raise WideDeepError(
            f"TF_CONFIG has the job {other[0]!r}, but only workers and one chief are supported. "
            "Every worker holds the whole model, and all of them validate it."
        )
    if len(jobs.get("chief", [])) > 1:
        raise WideDeepError("TF_CONFIG has more than one chief.")
    if own and own not in tasks:
        raise WideDeepError(f"TF_CONFIG's task, {own[0]} {own[1]}, is not in its cluster.")
    if not own or len(tasks) == 1:
        return Cluster()
    import_tensorflow()
    from widedeep.trainer.cluster.mirrored import MirroredWorkers

    return MirroredWorkers(tasks.index(own), len(tasks))
