"""Takes this process's part in the cluster of `TF_CONFIG`."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from widedeep.core import WideDeepError, logger
from widedeep.model.tensorflow_import import import_tensorflow
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.cluster.link import ChiefLink, follow_chief, patience_seconds
from widedeep.trainer.cluster.tf_config import ClusterConfig
from widedeep.trainer.monitors.displays import metrics_text
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.run import validation_metrics

_POLL_SECONDS = 0.5


def is_follower(config: ClusterConfig) -> bool:
    """Whether this task runs no training loop of its own."""
    return config.own != config.chief if config.servers else config.own.role == "evaluator"


def follow(config: ClusterConfig, folder: ModelDir) -> None:
    """Does a follower's part until the chief has finished, and raises if it has failed."""
    if config.own.role != "evaluator":
        import_tensorflow()
        from widedeep.trainer.cluster.parameter_servers import start_server
        from widedeep.trainer.fit.devices import describe_device

        start_server(config)
        if config.own in config.workers:
            logger.info("%s", describe_device())
        follow_chief(config)
        return
    with showing_validations(folder):
        if config.servers:
            follow_chief(config)
        else:
            follow_directory(folder)


@contextmanager
def joined(config: ClusterConfig | None) -> Iterator[Cluster]:
    """Waits for the other tasks. Followers are told how the body ends."""
    if not config or len(config.tasks) == 1:
        yield Cluster()
    elif config.servers:
        with ChiefLink(config) as link:
            import_tensorflow()
            from widedeep.trainer.cluster.parameter_servers import ParameterServers

            link.wait_for_all()
            yield ParameterServers(config, link)
    else:
        import_tensorflow()
        from widedeep.trainer.cluster.mirrored import MirroredWorkers

        yield MirroredWorkers(config)


@contextmanager
def showing_validations(folder: ModelDir) -> Iterator[None]:
    shown: set[float] = set()

    def show() -> None:
        with suppress(WideDeepError):  # there is no summary before the first checkpoint
            for point in folder.read_summary()["curve"]:
                if point["step"] not in shown:
                    shown.add(point["step"])
                    text = metrics_text(validation_metrics(point))
                    logger.info("Step %s: validation %s", f"{point['step']:,}", text)

    def watch() -> None:
        while not ended.wait(_POLL_SECONDS):
            show()

    ended, watcher = threading.Event(), threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
    show()


def follow_directory(folder: ModelDir) -> None:
    """Waits for a trainer to come and go, and raises unless it has finished the run."""
    deadline = time.monotonic() + patience_seconds()
    while not (came := folder.is_in_use()) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    while folder.is_in_use():
        time.sleep(_POLL_SECONDS)
    if not ((run := folder.read_run()) and run.progress.final):
        what = "stopped before the end. See its message" if came else f"never came to {folder.path}"
        raise WideDeepError(f"The chief {what}.")
