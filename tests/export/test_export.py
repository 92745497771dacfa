import json
import os
import shutil
import stat

import grpc
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from tensorflow_serving.apis import (
    classification_pb2,
    predict_pb2,
    prediction_log_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)

from widedeep import api
from widedeep.data.sources.opening import open_source
from widedeep.export import exporter, signatures
from widedeep.export.metadata import read_metadata
from widedeep.serving.runtime import SavedModel
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.trained import TrainedModel

CLASS_OUTPUTS = {
    "all_class_ids": ("int32", "C"),
    "all_classes": ("string", "C"),
    "class_ids": ("int64", 1),
    "classes": ("string", 1),
    "probabilities": ("float32", "C"),
}


def examples_of(export, table):
    schema = read_metadata(export).schema
    batches = open_source(table).batches(schema.features, schema)
    return [example for batch in batches for example in batch.examples.to_pylist()]


def signature_defs(export):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        return tf.compat.v1.saved_model.load(session, ["serve"], str(export)).signature_def


def described(tensors):
    return {
        name: (tf.as_dtype(info.dtype).name, *(dim.size for dim in info.tensor_shape.dim[1:]))
        for name, info in tensors.items()
        if info.tensor_shape.dim[0].size == -1
    }


def expect(outputs, classes):
    return {n: (dtype, classes if size == "C" else size) for n, (dtype, size) in outputs.items()}


@pytest.fixture(scope="module")
def small_model(tmp_path_factory):
    """Trains a model of one member for a task's labels."""

    def train(labels, **keys):
        folder = tmp_path_factory.mktemp("small")
        table = pd.DataFrame(
            {"x": np.arange(300) % 3 + 0.5, "c": list("ab") * 150, "y": labels * 100}
        )
        settings = {"train.max_steps": 96, "train.wide.learning_rate": 0.3, "model.members": 1}
        return table, api.train(
            train=table,
            label="y",
            include=["x"],
            set=settings | keys,
            model_dir=folder / "m",
            export_dir=folder / "e",
        )

    return train


def test_a_binary_export_has_the_estimators_signatures(census_model):
    found = signature_defs(census_model.export)
    logits = {"logits": ("float32", 1), "logistic": ("float32", 1)}
    assert set(found) == {
        *("serving_default", "predict", "classification", "regression", "features", "schema")
    }
    for name in ("serving_default", "predict", "features"):
        assert described(found[name].outputs) == expect(CLASS_OUTPUTS | logits, 2)
    assert described(found["predict"].inputs) == {"examples": ("string",)}
    assert found["classification"].method_name == "tensorflow/serving/classify"
    assert found["regression"].method_name == "tensorflow/serving/regress"


def test_multiclass(small_model):
    table, result = small_model(["red", "green", "blue"], **{"model.activation": "silu"})
    found = signature_defs(result.export)
    assert "regression" not in found
    logits = {"logits": ("float32", "C")}
    assert described(found["predict"].outputs) == expect(CLASS_OUTPUTS | logits, 3)
    with SavedModel(result.export) as model:
        outputs = model.run("predict", {"examples": examples_of(result.export, table[:3])})
    assert outputs["classes"].tolist() == [[b"red"], [b"green"], [b"blue"]]
    assert outputs["class_ids"].tolist() == [[2], [1], [0]]


@pytest.mark.slow
def test_regression_with_the_wide_side_alone(small_model):
    table, result = small_model([1000.5, 2000.0, 9000.0], **{"model.type": "wide"})
    found = signature_defs(result.export)
    assert "classification" not in found
    assert described(found["predict"].outputs) == {"predictions": ("float32", 1)}
    with SavedModel(result.export) as model:
        outputs = model.run("regression", {"inputs": examples_of(result.export, table[:3])})
    np.testing.assert_allclose(outputs["outputs"][:, 0], table["y"][:3], atol=100)


def test_official_stubs_get_the_trainers_scores(census_model, census_dir):
    table = pd.read_csv(census_dir / "test.csv.gz", nrows=200).drop(columns="income")
    examples = [tf.train.Example() for _ in table.index]
    for example, row in zip(examples, table.to_dict("records"), strict=True):
        for name, value in row.items():  # raw cells, "?" among them
            feature = example.features.feature[name]
            if isinstance(value, str):
                feature.bytes_list.value.append(value.encode())
            else:
                feature.int64_list.value.append(value)
    network = TrainedModel.read(ModelDir(census_model.model_dir)).network()
    spec = network.spec
    values = spec.reader.from_examples(tf.constant(examples_of(census_model.export, table)))
    expected = tf.sigmoid(network(spec.transform(values))).numpy()[:, 0]
    serialized = tf.make_tensor_proto([example.SerializeToString() for example in examples])

    def request(kind, signature):
        built = kind(model_spec={"name": "census", "signature_name": signature})
        if kind is not predict_pb2.PredictRequest:
            built.input.example_list.examples.extend(examples)
        return built

    def predict(signature, alias, output):
        built = request(predict_pb2.PredictRequest, signature)
        built.inputs[alias].CopyFrom(serialized)
        return tf.make_ndarray(stub.Predict(built).outputs[output])[:, -1]

    with (
        api.serve(
            model_base_path=census_model.export.parent, model_name="census", port=0
        ) as server,
        grpc.insecure_channel(server.target) as channel,
    ):
        stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        classified = stub.Classify(
            request(classification_pb2.ClassificationRequest, "classification")
        )
        regressed = stub.Regress(request(regression_pb2.RegressionRequest, "regression"))
        for scores in (
            predict("", "examples", "logistic"),
            predict("predict", "examples", "probabilities"),
            predict("classification", "inputs", "scores"),
            predict("regression", "inputs", "outputs"),
            [row.classes[1].score for row in classified.result.classifications],
            [row.value for row in regressed.result.regressions],
        ):
            np.testing.assert_allclose(scores, expected, atol=1e-5)
        # What relied on the Estimator's default signature is refused, not misread.
        for call in (
            lambda: stub.Classify(request(classification_pb2.ClassificationRequest, "")),
            lambda: stub.Regress(request(regression_pb2.RegressionRequest, "")),
            lambda: predict("", "inputs", "scores"),
        ):
            with pytest.raises(grpc.RpcError) as refusal:
                call()
            assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_row_scores_the_same_alone_in_a_batch_and_as_plain_tensors(
    shop_model, shop_table, shop_config, tmp_path
):
    moved = shutil.copytree(shop_model.export, tmp_path / "elsewhere")
    table = shop_table(40, seed=3)
    examples = examples_of(moved, table)
    [(features, _)] = api.dataset(data=table, config=api.Config.from_dict(shop_config))
    with SavedModel(moved) as model:
        together = model.run("predict", {"examples": examples})["logits"]
        alone = [model.run("predict", {"examples": [row]})["logits"][0] for row in examples]
        plain = model.run("features", {name: t.numpy() for name, t in features.items()})["logits"]
        none = model.run("predict", {"examples": []})
        schema = model.run("schema", {"examples": [b"", b""]})["schema"]
    np.testing.assert_allclose(alone, together, atol=1e-5)
    # The dataset is shuffled, and the vector tells which row of the table each one is.
    firsts = np.float32([vector[0] for vector in table["vector"]]).tolist()
    rows = [firsts.index(first) for first in features["vector"][:, 0].numpy()]
    np.testing.assert_allclose(plain, together[rows], atol=1e-5)
    assert none["all_classes"].shape == (0, 2)
    assert {"name": "年龄", "kind": "int64", "list": False}.items() <= json.loads(schema[1])[
        "features"
    ][4].items()
    loaded = tf.saved_model.load(str(moved)).signatures["serving_default"]
    np.testing.assert_allclose(
        loaded(examples=tf.constant(examples))["logits"], together, atol=1e-5
    )


def test_every_signature_has_a_warm_up_request(shop_model):
    records = tf.data.TFRecordDataset(
        str(shop_model.export / "assets.extra/tf_serving_warmup_requests")
    )
    logs = [prediction_log_pb2.PredictionLog.FromString(record.numpy()) for record in records]
    requests = [getattr(log, log.WhichOneof("log_type")).request for log in logs]
    assert {r.model_spec.signature_name for r in requests} == set(signature_defs(shop_model.export))


@pytest.mark.slow
def test_each_weight_is_stored_once_and_smaller_tables_score_alike(small_model, tmp_path):
    keys = {"features.c.hash_buckets": 9999, "model.hidden_units": [4], "features.x.side": "wide"}
    table, result = small_model([0, 1, 1], **keys)
    stored = tf.train.list_variables(str(result.export / "variables/variables"))
    # c's 10,000 rows of 8 + 1, x's three bins and missing row, the layers 8-4-1, and the bias.
    sizes = [np.prod(shape) for name, shape in stored if not name.endswith("/means")]
    assert sum(sizes) == 90_000 + 4 + (32 + 4) + (4 + 1) + 1

    umask = os.umask(0o022)
    try:
        versions = [
            api.export(model_dir=result.model_dir, export_dir=tmp_path, table_bits=bits).export
            for bits in (16, 8)
        ]
    finally:
        os.umask(umask)
    assert [version.name for version in versions] == ["1", "2"]
    for path in tmp_path.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o755 if path.is_dir() else 0o644)
    sizes, logits = [], []
    for version in (result.export, *versions):
        sizes.append(sum(file.stat().st_size for file in version.glob("variables/*")))
        with SavedModel(version) as model:
            logits.append(model.run("predict", {"examples": examples_of(version, table)})["logits"])
    assert sizes == pytest.approx([360_000, 200_000, 140_000], rel=0.02)
    np.testing.assert_allclose(logits[1:], [logits[0]] * 2, atol=0.01)


def test_training_again_publishes_no_duplicate(census_model, census_dir):
    again = api.train(
        train=census_dir / "train.csv.gz",
        config=census_dir / "census.toml",
        model_dir=census_model.model_dir,
        export_dir=census_model.export.parent,
    )
    assert again == census_model
    assert sorted(os.listdir(census_model.export.parent)) == [".widedeep", "1"]


def test_an_export_that_scores_differently_is_not_published(census_model, tmp_path, monkeypatch):
    def shifted(folder, network, weights, *others):
        weights = weights | {"logits/bias": weights["logits/bias"] + np.float32(0.001)}
        return signatures.write_saved_model(folder, network, weights, *others)

    monkeypatch.setattr(exporter, "write_saved_model", shifted)
    with pytest.raises(api.WideDeepError, match="differs from the trainer's"):
        api.export(model_dir=census_model.model_dir, export_dir=tmp_path)
    assert not os.listdir(tmp_path)


def test_weights_that_are_not_finite_are_not_exported(shop_model, tmp_path):
    copy = shutil.copytree(shop_model.model_dir, tmp_path / "model")
    np.load(ModelDir(copy).trained()[1] / "wide.wide.npy", mmap_mode="r+")[-1] = np.nan
    (copy / "widedeep-files.json").unlink()  # or the checksum would refuse them first
    with pytest.raises(api.WideDeepError, match="not finite"):
        api.export(model_dir=copy, export_dir=tmp_path / "export")
