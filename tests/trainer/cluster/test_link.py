"""The chief's link to the other tasks, over real sockets, with threads for tasks."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from widedeep.core import WideDeepError, memory_limit
from widedeep.trainer.cluster.joining import follow_directory
from widedeep.trainer.cluster.link import ChiefLink, follow_chief, free_address
from widedeep.trainer.cluster.tf_config import ClusterConfig, ClusterTask
from widedeep.trainer.stored.model_dir import ModelDir


@pytest.fixture
def config(monkeypatch):
    monkeypatch.setenv("WIDEDEEP_CLUSTER_TIMEOUT", "30")
    chief, worker, ps = (
        ClusterTask(r, 0, free_address("127.0.0.1")) for r in ("chief", "worker", "ps")
    )
    return ClusterConfig(chief, chief, [worker], [ps])


@pytest.fixture
def follow():
    with ThreadPoolExecutor(4) as pool:
        yield lambda config, task: pool.submit(follow_chief, replace(config, own=task))


def test_tasks_that_start_first_wait_and_end_with_the_chief(config, follow):
    tasks = [follow(config, task) for task in config.tasks[1:]]
    time.sleep(0.3)
    with ChiefLink(config) as link:
        for junk in (b"", b"GET / HTTP/1.1\r\n\r\n", b"[1]\n"):
            with socket.create_connection(config.chief.host_and_port()) as probe:
                probe.sendall(junk)
        link.wait_for_all()
        link.raise_if_server_died()
        assert link.memory["ps 0"] == memory_limit()
        assert not any(task.done() for task in tasks)
    assert [task.result(10) for task in tasks] == [None, None]


def test_the_chiefs_error_reaches_every_task(config, follow):
    tasks = [follow(config, task) for task in config.tasks[1:]]
    with pytest.raises(WideDeepError), ChiefLink(config) as link:
        link.wait_for_all()
        raise WideDeepError("There is no column 'é'.")
    for task in tasks:
        assert str(task.exception(10)) == "The chief has stopped: There is no column 'é'."


def test_a_task_of_another_cluster_is_turned_away(config, follow):
    other = replace(config, workers=[])
    with ChiefLink(config):
        assert "has another cluster" in str(follow(other, other.servers[0]).exception(10))


@pytest.mark.slow
def test_no_task_waits_for_ever(config, follow, monkeypatch, tmp_path):
    monkeypatch.setenv("WIDEDEEP_CLUSTER_TIMEOUT", "0.3")
    assert "did not answer" in str(follow(config, config.workers[0]).exception(10))
    missing = pytest.raises(WideDeepError, match=r"worker 0, ps 0 did not join within 0\.3 seconds")
    with missing, ChiefLink(config) as link:
        link.wait_for_all()
    with pytest.raises(WideDeepError, match="The chief never came"):
        follow_directory(ModelDir(tmp_path))


def test_an_evaluator_without_servers_notices_a_run_that_stops_short(tmp_path):
    folder = ModelDir(tmp_path)
    with ThreadPoolExecutor(1) as pool:
        with folder.locked():
            evaluator = pool.submit(follow_directory, folder)
            time.sleep(1)
            assert not evaluator.done()
        assert "stopped before the end" in str(evaluator.exception(10))
