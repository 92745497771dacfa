"""The Python client against a real server, over gRPC and over REST."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.serving import Client, RecordWriter, ServingError, WideDeepError


@pytest.fixture(scope="module")
def server(census_model):
    base_path = census_model.export.parent
    with api.serve(model_base_path=base_path, model_name="census", port=0, rest_api_port=-1) as one:
        yield one


@pytest.fixture(params=["target", "rest_url"])
def address(request, server):
    return getattr(server, request.param)


@pytest.fixture
def client(address):
    with Client(address, "census", timeout=60, batch_size=64) as client:
        yield client


@pytest.fixture(scope="module")
def frame(census_dir):
    return pd.read_csv(census_dir / "test.csv.gz", nrows=200)


@pytest.fixture(scope="module")
def examples(frame):
    """The rows as TensorFlow's own classes hold them. The census marks a missing value with ?."""
    examples = [tf.train.Example() for _ in range(len(frame))]
    for name, column in frame.items():
        for example, value in zip(examples, column, strict=True):
            if isinstance(value, int):
                example.features.feature[name].int64_list.value.append(value)
            elif isinstance(value, str) and value != "?":
                example.features.feature[name].bytes_list.value.append(value.encode())
    return examples


@pytest.fixture(scope="module")
def expected(census_model, examples):
    model = tf.saved_model.load(census_model.export)
    outputs = model.signatures["predict"](
        examples=tf.constant([one.SerializeToString() for one in examples])
    )
    return {name: tensor.numpy() for name, tensor in outputs.items()}


def assert_scores(result, expected, rows=slice(None)):
    assert sorted(result) == sorted(expected)
    for name, array in expected.items():
        if array.dtype == object:
            assert result[name].tolist() == array[rows].astype(str).tolist()
        else:
            np.testing.assert_allclose(result[name], array[rows], atol=1e-5, strict=True)


FORMS = {
    "DataFrame": lambda frame: frame,
    "shuffled columns, own index": lambda frame: frame.iloc[:, ::-1].set_index(frame.index[::-1]),
    "nullable types": lambda frame: frame.convert_dtypes(),
    "categories and floats": lambda frame: frame.astype({"sex": "category", "age": "float32"}),
    "objects": lambda frame: frame.astype(object),
    "Arrow table": pa.Table.from_pandas,
    "dict of lists": lambda frame: frame.to_dict("list"),
    "dict of arrays": lambda frame: {name: column.to_numpy() for name, column in frame.items()},
    "dicts": lambda frame: frame.to_dict("records"),
    "generator": lambda frame: (row._asdict() for row in frame.itertuples()),
    "padded text": lambda frame: pd.read_csv(io.StringIO(frame.to_csv()), dtype=str) + " ",
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_rows_in_any_form_score_as_tensorflow_scores_them(client, frame, expected, form):
    assert_scores(client.predict(form(frame)), expected)
    assert_scores(client.predict(form(frame[:3])), expected, slice(3))


def test_examples_one_row_and_no_rows(client, frame, examples, expected):
    serialized = [example.SerializeToString() for example in examples]
    for rows in (examples, serialized, pa.array(serialized), pd.Series(serialized)):
        assert_scores(client.predict(rows), expected)
    for row in (frame.iloc[0], frame.iloc[0].to_dict(), serialized[0], examples[0]):
        assert_scores(client.predict(row), expected, slice(1))
    for rows in ([], frame[:0], dict(frame[:0])):
        assert_scores(client.predict(rows), expected, slice(0))


def test_the_result_names_its_version_and_schema(client, census_model):
    result = client.predict({"age": 40})
    assert result.version == int(census_model.export.name)
    assert result.schema == client.schema()
    assert list(result.schema.classes) == ["<=50K", ">50K"]


def test_encoded_rows_keep_their_label(client, frame, examples):
    read = {field.name for field in client.schema().features} | {"income"}
    for encoded, example in zip(client.encode(frame), examples, strict=True):
        wanted = {name: one for name, one in example.features.feature.items() if name in read}
        assert dict(tf.train.Example.FromString(encoded).features.feature) == wanted
    assert client.encode([]) == []


def test_logged_records_are_evaluated_and_trained_on(server, frame, census_model, tmp_path):
    with Client(server.target, "census") as client:
        for name, rows in [("a.tfrecord", frame[:150]), ("b.tfrecord.gz", frame[150:])]:
            with RecordWriter(tmp_path / "log" / name) as writer:
                writer.write(client.encode(rows))
        unfinished = RecordWriter(tmp_path / "log" / "c.tfrecord")
        unfinished.write(client.encode(frame[:50]))
    logged, given = (
        api.evaluate(model=census_model.export, data=data).metrics
        for data in (tmp_path / "log", frame)
    )
    assert logged == pytest.approx(given)
    unfinished.close()
    unread = [name for name in frame if name not in ("age", "income")]
    short = {"train.max_steps": 2, "model.members": 1, "train.wide.learning_rate": 0.1}
    arguments = {"label": "income", "ignore": unread, "model_dir": tmp_path / "model", "set": short}
    assert api.train(train=tmp_path / "log", **arguments).steps == 2


def test_a_signature_with_one_output_keeps_its_name(address, frame, expected):
    with Client(address, "census", signature="regression") as client:
        np.testing.assert_allclose(
            client.predict(frame)["outputs"], expected["logistic"], atol=1e-5
        )


def test_bad_input_is_located(client, frame):
    damaged = frame.astype({"age": object})
    damaged.loc[150, "age"] = "forty"
    for rows, message in [
        (damaged, r"Row 150, feature 'age': 'forty' is not a number"),
        ([{"age": 1}, {"ages": 1}], r"Row 1 has none of the model's features.*Did you mean 'age'"),
        (pd.DataFrame(frame.to_numpy()), "The table has none of the model's features"),
        (pd.concat([frame, frame["age"]], axis=1), "several columns named 'age'"),
        ("rows.csv", "Row 0 is 'rows.csv'. Pass a DataFrame"),
        ([{"age": 1}, b""], "Row 1 is b''"),
    ]:
        with pytest.raises(api.WideDeepError, match=message):
            client.predict(rows)


def test_a_misspelled_feature_is_refused_unless_that_is_allowed(server):
    row = {"age": 40, "Hours-per-week": 50, "request_id": 7}
    message = "^The table has the unknown key 'Hours-per-week', .* 'hours_per_week'"
    with Client(server.target, "census") as client, pytest.raises(WideDeepError, match=message):
        client.predict(pd.DataFrame([row]))
    with Client(server.target, "census", allow_similar_keys=True) as client:
        assert client.predict(row)["logits"] == client.predict({"age": 40})["logits"]
        assert client.encode(row) == client.encode({"age": 40})


@pytest.mark.parametrize(
    ("name", "options", "rows", "code"),
    [
        ("no/such?model", {}, {"age": 1}, "NOT_FOUND"),
        ("census", {"version": 99}, {"age": 1}, "NOT_FOUND"),
        ("census", {"label": "absent"}, {"age": 1}, "INVALID_ARGUMENT"),
        ("census", {}, [b"\xff not an Example"], "INVALID_ARGUMENT"),
    ],
)
def test_the_servers_refusal_is_reported(address, name, options, rows, code):
    with Client(address, name, **options) as client, pytest.raises(ServingError) as refusal:
        client.predict(rows)
    assert refusal.value.code == code
    assert refusal.value.message


@pytest.mark.slow
def test_it_and_the_runtime_need_no_tensorflow_which_may_be_imported_later(server, census_model):
    program = f"""
import sys
from widedeep.serving.runtime import SavedModel
assert not {{"grpc", "requests", "widedeep.serving.clients"}} & set(sys.modules)

from widedeep.serving import Client
clients = [Client(address, "census") for address in {[server.target, server.rest_url]}]
model, examples = SavedModel(sys.argv[1]), clients[0].encode({{"age": 40}})
def logits():
    own = model.run("predict", {{"examples": examples}})
    return [each["logits"].item() for each in (own, *(c.predict(examples) for c in clients))]
before = logits()
assert "tensorflow" not in sys.modules

from tensorflow_serving.apis import prediction_service_pb2_grpc
assert "tensorflow" in sys.modules and logits() == before
"""
    subprocess.run([sys.executable, "-c", program, census_model.export], check=True)
