"""The clients against a real server, with the census model and with one that is not ours."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.serving import Client

from . import builds
from .drivers import Refusal

pytestmark = pytest.mark.slow

TENSORS = {
    "floats": np.array([[0.5, -1.0, 2.0]], np.float32),
    "double": np.array(0.1),
    "ints": np.array([], np.int32),
    "longs": np.array([-(2**63), 2**53 + 1]),
    "flags": np.array([True, False]),
    "text": np.array("北京 🙂"),
}


@pytest.fixture(scope="module")
def census_target(census_model):
    with api.serve(
        model_base_path=census_model.export.parent, model_name="census", port=0
    ) as server:
        yield server.target


@pytest.fixture(scope="module")
def census_rows(census_dir):
    return pd.read_csv(census_dir / "test.csv.gz", nrows=500).to_dict("records")


@pytest.fixture(scope="module")
def python_client(census_target):
    with Client(census_target, "census", timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def foreign_target(tmp_path_factory):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="inputs")])
    def halve(inputs):
        return {
            "y": tf.io.parse_example(inputs, {"x": tf.io.FixedLenFeature([], tf.float32)})["x"] / 2
        }

    specs = {
        name: tf.TensorSpec(None, tf.constant(array).dtype, name) for name, array in TENSORS.items()
    }
    echo = tf.function(lambda **tensors: tensors).get_concrete_function(**specs)
    folder = tmp_path_factory.mktemp("foreign")
    tf.saved_model.save(tf.Module(), folder / "7", {"serving_default": halve, "echo": echo})
    with api.serve(model_base_path=folder, model_name="foreign", port=0) as server:
        yield server.target


def test_census_scores_match_python_from_eight_threads(
    compiled_client, census_target, census_rows, python_client
):
    expected = python_client.predict(census_rows)
    assert np.ptp(expected["logistic"]) > 0.9
    compiled_client.connect(census_target, "census")
    assert compiled_client.classes() == ["<=50K", ">50K"]
    for result in compiled_client.predict_many(8, census_rows):
        np.testing.assert_allclose(
            result["probabilities"], expected["probabilities"], rtol=0, atol=1e-6, strict=True
        )
        for name in ("class_ids", "classes", "all_class_ids"):
            np.testing.assert_array_equal(result[name], expected[name], strict=True)
    again = compiled_client.predict_examples(result["examples"])
    np.testing.assert_allclose(again["probabilities"], expected["probabilities"], rtol=0, atol=1e-6)


def test_no_rows_give_the_outputs_of_one_row_emptied(client, census_target, census_rows):
    client.connect(census_target, "census")
    one, none = client.predict(census_rows[:1]), client.predict([])
    assert (none.keys(), none["version"]) == (one.keys(), one["version"])
    for name in one.keys() - {"version", "examples"}:
        np.testing.assert_array_equal(none[name], one[name][:0], strict=True)


def test_the_example_program(language, census_target, python_client):
    people = [
        {
            "age": 45,
            "education": "Masters",
            "marital_status": "Married-civ-spouse",
            "hours_per_week": 50,
        },
        {"age": 22, "education": "HS-grad", "marital_status": "Never-married"},
    ]
    lines = builds.run(*getattr(builds, language)().example, census_target).splitlines()
    printed = [float(line.removeprefix("P(>50K) = ")) for line in lines]
    assert printed == pytest.approx(python_client.predict(people)["logistic"][:, 0], abs=1e-4)


def test_logged_records_train_a_model(compiled_client, census_rows, python_client, tmp_path):
    path = str(tmp_path / "log.tfrecord")
    schema = json.loads(python_client.schema().model_dump_json())
    compiled_client.encode(census_rows, schema, path=path)
    records = [record.numpy() for record in tf.data.TFRecordDataset(path)]  # checks each checksum
    np.testing.assert_allclose(
        python_client.predict(records)["logits"],
        python_client.predict(census_rows)["logits"],
        atol=1e-5,
    )
    unread = [name for name in census_rows[0] if name not in ("age", "relationship", "income")]
    trained = api.train(
        train=path,
        label="income",
        ignore=unread,
        model_dir=tmp_path / "model",
        set={"train.max_steps": 50, "model.members": 1, "train.wide.learning_rate": 0.3},
    )
    assert trained.model.evaluate(path).metrics["auc"] > 0.7


def test_a_model_with_no_schema(client, foreign_target):
    client.connect(foreign_target, "foreign")
    assert client.classes() is None
    result = client.predict([{"x": 3.0}, {"x": -1.0}])
    assert (result["version"], result["y"].tolist()) == (7, [1.5, -0.5])
    with pytest.raises(Refusal, match=r"^INVALID_ARGUMENT"):
        client.predict([{"x": 3}])


@pytest.mark.parametrize("signature", ["echo", "absent"])
def test_a_signature_that_takes_no_examples_is_refused(client, foreign_target, signature):
    client.connect(foreign_target, "foreign", signature=signature)
    with pytest.raises(Refusal, match=f"signature .{signature}.*serving_default"):
        client.predict([{"x": 3.0}])


def test_plain_tensors(compiled_client, foreign_target):
    compiled_client.connect(foreign_target, "foreign")
    result = compiled_client.predict_tensors("echo", TENSORS)
    for name, sent in TENSORS.items():
        np.testing.assert_array_equal(result[name], sent, strict=name != "text")
    assert result["text"].shape == ()
    short = {"type": "float32", "shape": [2, 2], "values": ["1"]}
    with pytest.raises(Refusal, match="does not hold 1 values"):
        compiled_client.call("tensors", signature="echo", inputs={"floats": short})


def test_model_status(client, foreign_target):
    client.connect(foreign_target, "foreign")
    assert client.status() == [[7, "AVAILABLE", ""]]
    client.connect(foreign_target, "absent")
    with pytest.raises(Refusal, match=r"^NOT_FOUND .*absent"):
        client.status()


@pytest.mark.system
def test_go_unit_tests():
    builds.go()
    assert builds.run("go", "test", ".", cwd=builds.CLIENTS / "go").startswith("ok")
