import json

import pytest

from widedeep import api
from widedeep.trainer.cluster.tf_config import read_tf_config

A, B, C = (f"127.0.0.1:{port}" for port in (1, 2, 3))


@pytest.fixture
def read(monkeypatch):
    def read(cluster, role, index=0):
        config = {"cluster": cluster, "task": {"type": role, "index": index}}
        monkeypatch.setenv("TF_CONFIG", json.dumps(config))
        return read_tf_config()

    return read


@pytest.mark.parametrize(
    ("cluster", "names"),
    [
        ({"ps": [A], "worker": [B], "master": [C]}, ["master 0", "worker 0", "ps 0"]),
        ({"worker": [A, B], "ps": [C], "chief": []}, ["worker 0", "worker 1", "ps 0"]),
        ({"worker": [A], "chief": [B], "evaluator": [C]}, ["chief 0", "worker 0"]),
    ],
)
def test_the_chief_comes_first_and_an_evaluator_need_not_be_listed(read, cluster, names):
    config = read(cluster, "evaluator")
    assert [task.name for task in config.tasks] == names
    assert config.own.name == "evaluator 0"


@pytest.mark.parametrize(
    ("cluster", "role", "message"),
    [
        ({"worker": [A], "PS": [B]}, "worker", "unknown job 'PS'. Did you mean 'ps'"),
        ({"chief": [A, B]}, "chief", "more than one chief"),
        ({"chief": [A], "master": [B]}, "chief", "more than one chief"),
        ({"ps": [A]}, "ps", "neither a chief nor a worker"),
        ({"worker": [A]}, "ps", "ps 0, is not in its cluster"),
        ({"worker": ["127.0.0.1", B]}, "worker", "worker 0 '127.0.0.1', which is no host:port"),
        ("nonsense", "worker", "not valid"),
    ],
)
def test_other_shapes_are_refused(read, cluster, role, message):
    with pytest.raises(api.WideDeepError, match=message):
        read(cluster, role)


def test_callbacks_are_refused_on_parameter_servers(read, tmp_path, clicks):
    import keras

    read({"chief": [A], "ps": [B]}, "chief")
    with pytest.raises(api.WideDeepError, match="callbacks= are given the whole model"):
        api.train(
            train=clicks(20)[0],
            label="y",
            model_dir=tmp_path,
            callbacks=[keras.callbacks.History()],
        )
