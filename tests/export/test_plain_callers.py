"""Callers that name no signature, or that can only post plain JSON."""

import json
import logging

import grpc
import numpy as np
import pytest
import requests
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from widedeep import api
from widedeep.cli.main import main
from widedeep.core.example import encode_example
from widedeep.export.metadata import read_metadata
from widedeep.serving import Client
from widedeep.serving.runtime import SavedModel

# Every number is missing, but for two in the vector and a rating.
ROW = {
    **dict.fromkeys(["unit price", "Age", "when"], -1e38),
    **dict.fromkeys(["age", "_id", "年龄", "item", "shop", "review"], ""),
    "history": ["3", "4"],
    "recency": [-1e38, 2],
    "tags": ["a"],
    "vector": [1, -1e38, 2],
    "ratings": [-1e38, 4],
}
EXAMPLE = encode_example(
    [
        ("history", "int64", [3, 4]),
        ("recency", "float", [1, 2]),
        ("tags", "bytes", [b"a"]),
        ("vector", "float", [1, np.nan, 2]),
        ("ratings", "float", [4]),
    ]
)


def post(server, route, body):
    with requests.Session() as session:
        session.trust_env = False
        url = f"{server.rest_url}/v1/models/default{route}"
        return session.post(url, json.dumps(body, allow_nan=False), timeout=60).json()


def serve(folder, **flags):
    return api.serve(model_base_path=folder, port=0, rest_api_port=-1, **flags)


@pytest.mark.slow
def test_the_estimators_callers_need_no_change(tmp_path, caplog, run_cli):
    rows = {"x": np.arange(300) % 3 + 0.5, "y": [0, 1, 1] * 100}
    folder, model_dir = tmp_path / "export", tmp_path / "model"

    def train(steps, **more):
        settings = {"train.max_steps": steps, "model.members": 1, "model.type": "wide"}
        settings["train.wide.learning_rate"] = 0.1
        return api.train(train=rows, label="y", set=settings, **more)

    train(8, model_dir=model_dir)
    with pytest.raises(api.WideDeepError, match="predict, classification, regression, features"):
        api.export(model_dir=model_dir, export_dir=folder, default_signature="schema")
    flags = ["--model_dir", model_dir, "--export_dir", folder]
    assert run_cli("export", *flags, "--default_signature", "classification").returncode == 0
    # A retrained model keeps the default.
    assert train(16, model_dir=tmp_path / "next", export_dir=folder).export == folder / "2"
    with caplog.at_level(logging.WARNING, "widedeep"):
        api.export(model_dir=tmp_path / "next", export_dir=folder, default_signature="regression")
    assert "changes from classification to regression" in caplog.text
    assert main(["export", f"--model_dir={model_dir}", f"--export_dir={folder}"]) == 0
    defaults = [read_metadata(folder / number).default_signature for number in "1234"]
    assert defaults == ["classification", "classification", "regression", "regression"]

    policy = f'name: "default" base_path: "{folder}" model_platform: "tensorflow"'
    policy += " model_version_policy { specific { versions: [2, 3] } }"
    (tmp_path / "models.config").write_text(f"model_config_list {{ config {{ {policy} }} }}")
    with (
        serve(None, model_config_file=tmp_path / "models.config") as server,
        Client(server.target, "default") as client,
        grpc.insecure_channel(server.target) as channel,
    ):
        expected = pytest.approx(client.predict({"x": 2.0})["logistic"][0, 0])
        request = ClassificationRequest(model_spec={"name": "default", "version": {"value": 2}})
        example = request.input.example_list.examples.add()
        example.ParseFromString(encode_example([("x", "float", [2.0])]))
        (row,) = PredictionServiceStub(channel).Classify(request).result.classifications
        assert row.classes[1].score == expected
        assert post(server, "/versions/3:regress", {"examples": [{"x": 2.0}]})["results"] == [
            expected
        ]


def test_strict_json_scores_as_an_example_does(shop_model, tmp_path, caplog):
    with caplog.at_level(logging.WARNING, "widedeep"):
        api.export(
            model_dir=shop_model.model_dir, export_dir=tmp_path, default_signature="features"
        )
        assert "must pad" in caplog.text
        with (
            serve(tmp_path, enable_batching=True) as server,
            Client(server.target, "default") as client,
        ):
            expected = client.predict([EXAMPLE])["logits"][0]
            assert "with batching on" not in caplog.text
            for _ in range(2):
                (row,) = post(server, ":predict", {"instances": [ROW]})["predictions"]
                np.testing.assert_allclose(row["logits"], expected, atol=1e-6)
                empty = post(server, ":predict", {"signature_name": "predict", "inputs": []})
                assert empty["outputs"]["logits"] == []
            refusal = post(server, ":predict", {"instances": [ROW | {"Age": None}]})
    assert "takes -1e+38 for a missing number" in refusal["error"]
    assert caplog.text.count("differ in the length of history, ratings, recency, tags") == 1
    assert caplog.text.count("never answers a request of no rows") == 1


def test_lists_that_start_with_a_gap_survive_tensorflow_servings_padding(shop_model):
    """With pad_variable_length_inputs, it pads a request's tensor with the tensor's first value."""
    lists = {"history": "", "tags": "", "recency": -1e38, "ratings": -1e38}

    def logit(row, padding):
        row = row | {name: row[name] + row[name][:1] * padding for name in lists}
        tensors = {name: np.array([value], inputs[name].dtype) for name, value in row.items()}
        return model.run("features", tensors)["logits"].item()

    with SavedModel(shop_model.export) as model:
        inputs = model.signatures["features"].inputs
        after_a_gap = ROW | {name: [gap, *ROW[name]] for name, gap in lists.items()}
        assert logit(after_a_gap, 5) == pytest.approx(logit(ROW, 0), abs=1e-6)
        assert logit(ROW, 5) != pytest.approx(logit(ROW, 0), abs=1e-3)
