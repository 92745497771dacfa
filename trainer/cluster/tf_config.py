"""Reads the cluster from `TF_CONFIG`."""

import json
import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from widedeep.core import WideDeepError, suggest

_ROLES = ("chief", "master", "worker", "ps", "evaluator")


@dataclass(frozen=True)
class ClusterTask:
    role: str
    number: int
    address: str = ""

    @property
    def name(self) -> str:
        return f"{self.role} {self.number}"

    def host_and_port(self) -> tuple[str, int]:
        try:
            parts = urlsplit(f"//{self.address}")
            if parts.hostname and parts.port:
                return parts.hostname, parts.port
        except ValueError:
            pass
        raise WideDeepError(f"TF_CONFIG gives {self.name} {self.address!r}, which is no host:port.")


@dataclass(frozen=True)
class ClusterConfig:
    own: ClusterTask
    # The chief or master, or else the first worker.
    chief: ClusterTask
    # The other workers.
    workers: list[ClusterTask]
    servers: list[ClusterTask]

    @property
    def tasks(self) -> list[ClusterTask]:
        """All but evaluators, which training does not wait for."""
        return [self.chief, *self.workers, *self.servers]


def read_tf_config() -> ClusterConfig | None:
    """None if it describes no cluster."""
    try:
        settings = json.loads(os.environ.get("TF_CONFIG") or "{}")
        jobs = {
            role: [ClusterTask(role, number, str(address)) for number, address in enumerate(tasks)]
            for role, tasks in settings.get("cluster", {}).items()
            if tasks
        }
        if not jobs:
            return None
        own = ClusterTask(settings["task"]["type"], int(settings["task"]["index"]))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise WideDeepError(
            f"TF_CONFIG is not valid ({error!r}). It must be like "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from None
    if other := sorted(set(jobs) - set(_ROLES)):
        raise WideDeepError(
            f"TF_CONFIG has the unknown job {other[0]!r}. {suggest(other[0], _ROLES)}"
        )
    chiefs = jobs.get("chief", []) + jobs.get("master", [])
    if len(chiefs) > 1:
        raise WideDeepError("TF_CONFIG has more than one chief or master.")
    if not (trainers := chiefs + jobs.get("worker", [])):
        raise WideDeepError("TF_CONFIG has neither a chief nor a worker.")
    listed = {task.name: task for tasks in jobs.values() for task in tasks}
    if own.name not in listed and own.role != "evaluator":  # the Estimator's was often not listed
        raise WideDeepError(f"TF_CONFIG's task, {own.name}, is not in its cluster.")
    config = ClusterConfig(listed.get(own.name, own), trainers[0], trainers[1:], jobs.get("ps", []))
    for task in config.tasks if len(config.tasks) > 1 else ():
        task.host_and_port()
    return config
