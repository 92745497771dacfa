"""An import's export, as the Estimator's callers and the gate see it."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from widedeep import api
from widedeep.core.example import encode_example
from widedeep.serving.runtime import SavedModel

pytestmark = pytest.mark.slow

SMALL = "DNNLinearCombined_binary_v1"
# Serialized Examples merge when they are joined.
LABEL = encode_example([("y", "int64", [1])])


@pytest.fixture(scope="module")
def exported(imported, tmp_path_factory):
    folders = {}

    def export(name):
        if name not in folders:
            folders[name] = tmp_path_factory.mktemp("export")
            api.export(model_dir=imported(name).model_dir, export_dir=folders[name])
        return folders[name] / "1"

    return export


@pytest.mark.parametrize("name", ["every_column_v2", "Linear_regression_v1"])
def test_each_signature_answers_as_it_did(name, estimator, exported, recorded):
    """The graph optimizer is on, as in TensorFlow Serving. It must keep NaN apart from absent."""
    examples = recorded(name)[0]
    with (
        SavedModel(estimator(name)) as old,
        SavedModel(exported(name), always_optimize=True) as new,
    ):
        for key, signature in old.signatures.items():
            assert signature.serialized.split(b"tensorflow/")[-1] in new.signatures[key].serialized
            inputs = dict.fromkeys(signature.inputs, examples)
            before, after = old.run(key, inputs), new.run(key, inputs)
            assert after.keys() == before.keys()
            for output, values in before.items():
                assert (after[output].dtype, after[output].shape) == (values.dtype, values.shape)
                if values.dtype == np.float32:
                    np.testing.assert_allclose(after[output], values, 2e-5, 2e-5)
                else:
                    np.testing.assert_equal(after[output], values)


def test_plain_tensors_score_as_examples_do(exported, recorded):
    """In `features`, "" and NaN are padding, so the rows that hold such values are left out."""
    examples, expected = recorded("every_column_v2")
    rows = []
    for example in examples:
        features = tf.train.Example.FromString(example).features.feature
        rows.append({n: [*getattr(f, f.WhichOneof("kind")).value] for n, f in features.items()})
    kept = [
        at
        for at, row in enumerate(rows)
        if not any(v == b"" or v != v for values in row.values() for v in values)
    ]
    assert len(kept) >= 5
    with SavedModel(exported("every_column_v2")) as model:
        tensors = {}
        for name, info in model.signatures["features"].inputs.items():
            width = 1 if len(info.shape) == 1 else info.shape[1] if info.shape[1] > 0 else 4
            cells = [rows[at].get(name, []) for at in kept]
            if info.dtype == object:
                cells = [[v if isinstance(v, bytes) else b"%d" % v for v in own] for own in cells]
            padding = [b"" if info.dtype == object else np.nan] * width
            matrix = np.array([(own + padding)[:width] for own in cells], info.dtype)
            tensors[name] = matrix[:, 0] if len(info.shape) == 1 else matrix
        logits = model.run("features", tensors)["logits"]
    np.testing.assert_allclose(logits, expected["logits"][kept], 2e-5, 2e-5)


def test_explanations_add_up_and_name_the_features(exported, people):
    model, table = api.load(exported(SMALL)), people(20)[0]
    parts, scores = model.explain(table), model.predict(table)["probability"]
    assert sorted(parts) == ["Job", "age", "baseline", "colour"]
    np.testing.assert_allclose(parts.sum(axis=1), np.log(scores / (1 - scores)), atol=1e-3)
    # The colour is on the wide side alone, so each colour has one contribution.
    assert parts["colour"].groupby(table.colour).std().max() < 1e-6 < parts["colour"].std()


def test_drift_needs_rows_and_then_sees_a_change(estimator, exported, people, tmp_path):
    table = people(1000, seed=1)[0]
    with pytest.raises(api.WideDeepError, match="imported without --data"):
        api.drift(model=exported(SMALL), data=table)
    keys = {"estimator": estimator(SMALL), "label": "y", "model_dir": tmp_path}
    model = api.import_estimator(**keys, data=people(1000)[0]).model
    assert api.drift(model=model, data=table).drifted == []
    changed = table.assign(colour=table.colour.str.upper())
    assert api.drift(model=model, data=changed).drifted == ["colour"]


def test_an_old_caller_sees_the_same_scores_while_promote_swaps_the_model(
    estimator, exported, recorded, people, write_records, tmp_path
):
    serving, (examples, expected) = tmp_path / "serving", recorded(SMALL)
    shutil.copytree(estimator(SMALL), serving / "1700000000")
    table, signal = people(2000)
    write_records(tmp_path / "test", table.assign(y=(signal > 0).astype(int)))
    request = ClassificationRequest(model_spec={"name": "old"})
    request.input.example_list.examples.extend(map(tf.train.Example.FromString, examples))
    options = {"model_name": "old", "port": 0, "file_system_poll_wait_seconds": 0.05}
    with (
        api.serve(model_base_path=serving, **options) as server,
        grpc.insecure_channel(server.target) as channel,
        ThreadPoolExecutor(3) as pool,
    ):

        def call():
            answer = PredictionServiceStub(channel).Classify(request, timeout=60)
            rows = [row.classes for row in answer.result.classifications]
            assert {(no.label, yes.label) for no, yes in rows} == {("0", "1")}
            scores = [[each.score for each in row] for row in rows]
            np.testing.assert_allclose(scores, expected["probabilities"], atol=1e-5)
            return answer.model_spec.version.value

        def keep_calling():
            versions = set()
            while len(versions) < 2 and time.monotonic() < deadline:
                time.sleep(0.01)
                versions.add(call())
            return versions

        candidate, deadline = exported(SMALL), time.monotonic() + 120
        callers = [pool.submit(keep_calling) for _ in range(3)]
        try:
            promotion = api.promote(model=candidate, to=serving, data=tmp_path / "test")
            assert promotion.passed, promotion.checks
        except BaseException:
            deadline = 0
            raise
        assert [caller.result() for caller in callers] == [{1700000000, 1700000001}] * 3
    assert api.versions(serving)[0].lineage.gate.allowed == []
    assert "same scores" in [check.name for check in promotion.checks]


def test_a_receivers_own_input_name_is_warned_of_and_stops_promote(
    estimator, exported, recorded, write_records, tmp_path, caplog
):
    shutil.copytree(estimator("own_input_name"), tmp_path / "serving" / "1")
    api.import_estimator(estimator=tmp_path / "serving", label="y", model_dir=tmp_path / "model")
    assert "will have to name its input 'examples', not 'input'" in caplog.text
    write_records(tmp_path / "test", [each + LABEL for each in recorded(SMALL)[0]])
    promotion = api.promote(model=exported(SMALL), to=tmp_path / "serving", data=tmp_path / "test")
    failed = [check.detail for check in promotion.checks if not check.passed]
    assert failed[0].startswith("predict would take examples in place of input")


def test_an_import_of_another_estimator_must_earn_its_place(
    estimator, exported, people, write_records, tmp_path
):
    shutil.copytree(estimator("Linear_binary_v1"), tmp_path / "serving" / "1")
    table, signal = people(2000)
    write_records(tmp_path / "test", table.assign(y=(signal > 0).astype(int)))
    promotion = api.promote(model=exported(SMALL), to=tmp_path / "serving", data=tmp_path / "test")
    assert {"beats a constant", "auc"} <= {c.name for c in promotion.checks if not c.passed}
