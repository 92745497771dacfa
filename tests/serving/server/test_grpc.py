import grpc
import numpy as np
import pytest
import tensorflow as tf
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest
from tensorflow_serving.apis.inference_pb2 import MultiInferenceRequest
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.regression_pb2 import RegressionRequest

from widedeep import api
from widedeep.serving.server import grpc_server

from .caller import Caller, example, example_list, model_config, model_spec, refused

IA = "INVALID_ARGUMENT"
PAIR = {"n": np.array([1, 2]), "s": [b"a", b"b"]}


def classify(caller, signature, source):
    spec = model_spec("odd", signature_name=signature)
    reply = caller.prediction.Classify(ClassificationRequest(model_spec=spec, input=source))
    return [[(c.label, c.score) for c in row.classes] for row in reply.result.classifications]


def test_output_filter(odd):
    assert set(odd.predict("odd", PAIR, signature_name="pair").outputs) == {
        "twice",
        "text",
        "raw_bytes",
    }
    outputs = odd.predict("odd", PAIR, ["twice"], signature_name="pair").outputs
    assert {alias: proto.int64_val for alias, proto in outputs.items()} == {"twice": [2, 4]}
    for aliases in (["nope"], ["twice", "twice"]):
        with refused(IA, "output_filter"):
            odd.predict("odd", PAIR, aliases, signature_name="pair")


def test_zero_rows_give_empty_outputs(odd):
    reply = odd.predict("odd", {"x": np.zeros((0, 3), np.float32)}, signature_name="float32")
    assert tf.make_ndarray(reply.outputs["y"]).shape == (0, 3)


def test_a_message_may_be_larger_than_grpcs_default(odd):
    reply = odd.predict("odd", {"x": np.ones(2**21, np.float32)}, signature_name="total")
    assert reply.outputs["y"].float_val == [2**21]


def test_an_example_overrides_its_context(odd):
    source = {"example_list_with_context": {"context": example(0.25), "examples": [{}, example(1)]}}
    assert classify(odd, "labelled", source) == [
        [("no", 0.75), ("yes", 0.25)],
        [("no", 0.0), ("yes", 1.0)],
    ]


@pytest.mark.parametrize(
    ("signature", "text"), [("nope", "no signature"), ("pair", "'inputs'"), ("flat", "shape")]
)
def test_classify_needs_a_fitting_signature(odd, signature, text):
    with refused(IA, text):
        classify(odd, signature, example_list(1.0))


def test_regress_needs_a_fitting_signature(odd):
    spec = model_spec("odd", signature_name="labelled")
    with refused(IA, "'outputs'"):
        odd.prediction.Regress(RegressionRequest(model_spec=spec, input=example_list(1.0)))


@pytest.mark.parametrize(
    ("tasks", "code"),
    [
        ([], IA),
        ([("odd", "labelled", "classify"), ("other", "flat", "classify")], IA),
        ([("odd", "labelled", "classify")] * 2, IA),
        ([("odd", "labelled", "predict")], "UNIMPLEMENTED"),
        ([("nope", "labelled", "classify")], "NOT_FOUND"),
    ],
)
def test_multi_inference_faults(odd, tasks, code):
    request = MultiInferenceRequest(input=example_list(1.0))
    for name, signature, method in tasks:
        spec = model_spec(name, signature_name=signature)
        request.tasks.add(model_spec=spec, method_name=f"tensorflow/serving/{method}")
    with refused(code):
        odd.prediction.MultiInference(request)


def test_choosing_a_model(odd):
    with refused(IA):
        odd.prediction.Predict(PredictRequest())
    with refused(IA, "label"):
        odd.predict("nope", PAIR, version_label="nope")
    with refused("NOT_FOUND", "Version 0"):
        odd.predict("odd", PAIR, version=0)
    with refused(IA):
        odd.models.GetModelStatus(GetModelStatusRequest())
    with refused("NOT_FOUND"):
        odd.status("")
    with refused("NOT_FOUND"):
        odd.status("odd", version=2)
    assert len(odd.status("odd", version_label="ignored")) == 1
    with refused(IA, "metadata_field"):
        odd.prediction.GetModelMetadata(GetModelMetadataRequest(model_spec={"name": "nope"}))


def test_error_text_is_cut(odd):
    with pytest.raises(grpc.RpcError) as caught:
        odd.predict("é" * 100_000, PAIR)
    assert caught.value.code() == grpc.StatusCode.NOT_FOUND
    assert len(caught.value.details().encode()) <= 1024


def test_health_and_reflection(odd):
    for service in ("", "PredictionService", "ModelService"):
        reply = health_pb2_grpc.HealthStub(odd.channel).Check(
            health_pb2.HealthCheckRequest(service=service)
        )
        assert reply.status == reply.SERVING
    database = ProtoReflectionDescriptorDatabase(odd.channel)
    assert "tensorflow.serving.ModelService" in database.get_services()
    file = database.FindFileContainingSymbol("tensorflow.serving.PredictionService")
    assert "Predict" in [method.name for method in file.service[0].method]


@pytest.mark.parametrize(
    ("peer", "local"),
    [
        ("ipv4:127.0.0.1:4000", True),
        ("ipv6:%5B::1%5D:4000", True),
        ("ipv6:[::ffff:127.0.0.1]:4000", True),
        ("unix:", True),
        ("ipv4:192.0.2.7:4000", False),
        ("ipv6:%5B2001:db8::1%5D:4000", False),
        ("ipv6:[::ffff:192.0.2.7]:4000", False),
        ("unknown", False),
    ],
)
def test_which_peers_are_local(peer, local):
    assert grpc_server.is_local(peer) == local


@pytest.mark.parametrize(
    ("flags", "allowed"),
    [({}, []), ({"allow_reload": True}, [True]), ({"allow_remote_reload": True}, [True, False])],
    ids=["default", "allow_reload", "allow_remote_reload"],
)
def test_who_may_reload(built_models, monkeypatch, flags, allowed):
    with api.serve(model_base_path=built_models / "two", port=0, **flags) as server:
        caller = Caller(server.target)
        for is_local in (True, False):
            if not is_local:
                monkeypatch.setattr(grpc_server, "is_local", lambda peer: False)
            name = f"local-{is_local}"
            models = [model_config(each, built_models / "two") for each in ("default", name)]
            if is_local in allowed:
                assert caller.reload(*models).status.error_code == 0
            else:
                with refused("PERMISSION_DENIED", "--allow_reload"):
                    caller.reload(*models[1:])
            assert caller.y("default") == 3.0
            assert caller.y(name) == (3.0 if is_local in allowed else None)


def test_unix_socket(start, built_models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    start(model_base_path=built_models / "two", grpc_socket_path="grpc.sock")
    assert Caller("unix:grpc.sock").y("default") == 3.0
