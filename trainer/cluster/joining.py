"""Takes this process's part in the cluster of `TF_CONFIG`."""

from collections.abc import Iterator
from contextlib import contextmanager

from widedeep.core import logger
from widedeep.model.tensorflow_import import import_tensorflow
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.cluster.evaluator import follow_directory, showing_validations
from widedeep.trainer.cluster.link import ChiefLink, follow_chief
from widedeep.trainer.cluster.tf_config import ClusterConfig
from widedeep.trainer.stored.model_dir import ModelDir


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
