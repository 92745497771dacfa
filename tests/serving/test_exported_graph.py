"""What servers need of an export's graph: a tensor for each output, and every op on the CPU."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2, saved_model_pb2

from widedeep.core import WideDeepError
from widedeep.serving.runtime import SavedModel, Signature, TensorInfo, saved_model, shared_outputs
from widedeep.serving.runtime.checker import verifying


def read_proto(export):
    return saved_model_pb2.SavedModel.FromString((export / "saved_model.pb").read_bytes())


def test_shared_outputs_are_named():
    def signature(**names):
        return Signature({}, {k: TensorInfo(v, None, None) for k, v in names.items()}, b"")

    signatures = {
        "one": signature(a="x:0", b="x:1", c="x:0", d="y:0", e="y:0"),
        "two": signature(a="x:0", sparse="", ragged=""),
    }
    assert shared_outputs(signatures) == ["a and c of one", "d and e of one"]


@pytest.mark.slow
def test_every_output_has_a_tensor_of_its_own(ranking_export):
    signatures = dict(read_proto(ranking_export).meta_graphs[0].signature_def)
    assert signatures.pop("serving_default") == signatures["predict"]
    assert {"logistic", "seen/logistic"} <= set(signatures["rank"].outputs)
    outputs = [info.name for each in signatures.values() for info in each.outputs.values()]
    assert len(set(outputs)) == len(outputs)


@pytest.mark.slow
def test_a_shared_tensor_fails_the_check_but_still_runs(ranking_export, tmp_path):
    export, proto = shutil.copytree(ranking_export, tmp_path / "1"), read_proto(ranking_export)
    outputs = proto.meta_graphs[0].signature_def["predict"].outputs
    outputs["logistic"].name = outputs["seen/logistic"].name
    (export / "saved_model.pb").write_bytes(proto.SerializeToString())
    shared = r"share a tensor.*logistic and seen/logistic of predict"
    with pytest.raises(WideDeepError, match=shared), verifying(export) as verify:
        verify([])
    with SavedModel(export) as model:
        served = model.run("predict", {"examples": [b""]})
    np.testing.assert_array_equal(served["logistic"], served["seen/probabilities"][:, 1:])


@pytest.mark.slow
def test_every_op_is_on_the_cpu(ranking_export):
    graph = read_proto(ranking_export).meta_graphs[0].graph_def
    bodies = [node for function in graph.library.function for node in function.node_def]
    for nodes in (graph.node, bodies):
        assert {"While", "ParseExampleV2"} <= {node.op for node in nodes}
        # TensorFlow gives a read no device, and runs it where its variable is.
        assert {node.device for node in nodes if node.op != "ReadVariableOp"} == {"/device:CPU:*"}


@pytest.mark.parametrize(("is_widedeep", "counts"), [(True, {"GPU": 0}), (False, {})])
def test_a_session_for_an_export_has_no_gpu(tmp_path, monkeypatch, is_widedeep, counts):
    tf.saved_model.save(tf.Module(), str(tmp_path))
    if is_widedeep:
        (tmp_path / "assets.extra").mkdir()
        (tmp_path / saved_model.METADATA_FILE).touch()
    configs, load = [], saved_model._load

    def recording_load(path, tags, config):
        configs.append(config_pb2.ConfigProto.FromString(config))
        return load(path, tags, config)

    monkeypatch.setattr(saved_model, "_load", recording_load)
    for always_optimize in (False, True):
        SavedModel(tmp_path, always_optimize=always_optimize).close()
    assert [dict(config.device_count) for config in configs] == [counts] * 2
