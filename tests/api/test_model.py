import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.serving.runtime import SavedModel


@pytest.fixture(scope="module")
def model(shop_model):
    return api.load(shop_model.model_dir)


@pytest.fixture(scope="module")
def rows(shop_table):
    table = shop_table(64, seed=5)
    return table.set_axis(pd.MultiIndex.from_arrays([table["shop"], np.arange(64) // 2]))


@pytest.fixture(scope="module")
def tensors(rows, shop_config):
    batches = api.dataset(data=rows, config=api.Config.from_dict(shop_config), batch_size=64)
    return next(iter(batches))[0]


def test_frames_keep_their_index_and_score_as_the_export_does(model, shop_model, rows, tmp_path):
    api.predict(model=shop_model.export, data=rows, keep="item", output=tmp_path / "p.parquet")
    written = pd.read_parquet(tmp_path / "p.parquet").set_axis(rows.index)
    for loaded in (model, api.load(shop_model.export.parent)):
        pd.testing.assert_frame_equal(loaded.predict(rows, keep="item"), written, check_exact=True)
    assert model.predict(rows.to_dict("records")).index.equals(pd.RangeIndex(64))
    expected = api.evaluate(model=shop_model.export, data=rows, slice="shop")
    found = model.evaluate(rows, slice="shop", baseline=api.load(shop_model.export))
    assert (found.metrics, found.drift) == (expected.metrics, expected.drift)
    assert (len(found.slices), found.differences["auc"].value) == (2, 0)


def test_a_model_outlives_its_folder_and_pickles(visit_model, visit_rows, tmp_path):
    rows, model = visit_rows(20, 1), api.load(visit_model.export)
    shutil.copytree(visit_model.model_dir, tmp_path / "model")
    shutil.copytree(visit_model.export, tmp_path / "version")
    held = [api.load(tmp_path / "model"), api.load(tmp_path / "version")]
    held.append(pickle.loads(pickle.dumps(held[1])))
    shutil.rmtree(tmp_path)
    held[0] = pickle.loads(pickle.dumps(held[0]))
    for each in held:
        pd.testing.assert_frame_equal(each.predict(rows), model.predict(rows))
    assert held[0].export(visit_model.export.parent) == visit_model.export


def test_mistakes_are_named(model, shop_model, tmp_path):
    export = api.load(shop_model.export)
    for call, message in (
        (lambda: api.load(tmp_path / "none"), "does not exist"),
        (lambda: api.load(shop_model.model_dir, network=object()), "trained without network="),
        (lambda: export.keras, "needs the model directory"),
        (lambda: export.embeddings("item"), "needs the model directory"),
        (lambda: model.embeddings("iten"), "Did you mean 'item'"),
        (lambda: model.embeddings("tags"), "no categorical feature with an embedding"),
        (lambda: model.embeddings("_id"), "is hashed"),
        (lambda: model.embeddings("item", ["ten"]), "'ten' is not"),
    ):
        with pytest.raises(api.WideDeepError, match=message):
            call()


@pytest.mark.parametrize(
    ("feature", "values"),
    [("item", range(20)), ("age", ["red", "蓝色", "a\nb"]), ("年龄", range(5)), ("_id", None)],
)
def test_embeddings_are_what_the_network_reads_for_each_value(model, tensors, feature, values):
    found = model.embeddings(feature, None if values else [2**53, 2**53 + 7])
    assert found.index.name == feature
    assert values is None or sorted(found.index) == sorted(values)
    network, count = model.keras.layers[-1].network, len(found)
    given = {name: tensor[:count] for name, tensor in tensors.items()}
    given[feature] = tf.constant([str(value) for value in found.index])
    batch = network.spec.transform(network.spec.reader.from_tensors(given))
    parts, _ = network.deep_parts(batch, {table.name: {} for table in network.tables})
    inputs = [each for part in network.spec.layout.deep_inputs().values() for each in part]
    columns = tf.split(tf.concat(parts, 1), [width for _, width in inputs], 1)
    read = columns[[key for key, _ in inputs].index(("category", feature))]
    np.testing.assert_array_equal(found, np.hstack(np.split(read, 2)))
    pd.testing.assert_frame_equal(model.embeddings(feature, found.index[::-1]), found[::-1])


def test_values_are_kept_in_the_model_directory_and_not_in_the_export(model, shop_model):
    stored = pd.read_parquet(shop_model.model_dir / "vocabularies.parquet")
    assert sorted(stored[stored.feature == "tags"].value) == [b"a", b"b", b"c"]
    assert not list(shop_model.export.rglob("*.parquet"))
    np.testing.assert_array_equal(model.embeddings("history"), model.embeddings("item"))


@pytest.mark.slow
def test_a_stored_model_gives_the_embeddings_of_values_that_are_named(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "version-1.zip", tmp_path)
    stored = api.load(tmp_path / "model")
    with pytest.raises(api.WideDeepError, match="has no stored values"):
        stored.embeddings("item")
    assert not stored.embeddings("item", [1, 2, 3]).duplicated().any()


RELOAD = """
import json, sys
import widedeep.api.keras
import keras, tensorflow as tf
model = keras.saving.load_model(sys.argv[1])
given = {k: tf.constant(v, model.input[k].dtype) for k, v in json.load(sys.stdin).items()}
print(model.predict(given, verbose=0).tolist())
"""


def test_the_keras_model_gives_the_exports_logits_and_reloads(model, shop_model, tensors, tmp_path):
    with SavedModel(shop_model.export) as saved:
        logits = saved.run("features", {k: v.numpy() for k, v in tensors.items()})["logits"]
    np.testing.assert_allclose(model.keras(tensors), logits, atol=1e-5)
    model.keras.save(tmp_path / "model.keras")
    plain = json.dumps({k: v.numpy().tolist() for k, v in tensors.items()}, default=bytes.decode)
    command = [sys.executable, "-c", RELOAD, tmp_path / "model.keras"]
    result = subprocess.run(command, input=plain, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    np.testing.assert_allclose(json.loads(result.stdout), logits, atol=1e-5)


def test_the_keras_model_trains_as_a_part_of_another(shop_model, tensors, tmp_path):
    model = api.load(shop_model.model_dir)
    part, before = model.keras, model.keras(tensors)
    whole = keras.Model(part.input, keras.layers.Dense(2)(part(part.input)))
    whole.compile(keras.optimizers.Adam(0.01), "mse")
    batches = tf.data.Dataset.from_tensors((tensors, tf.ones([64, 2])))
    losses = whole.fit(batches, epochs=8, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    assert not np.allclose(part(tensors), before, atol=0.01)
    whole.save(tmp_path / "whole.keras")
    reloaded = keras.saving.load_model(tmp_path / "whole.keras")
    np.testing.assert_allclose(reloaded(tensors), whole(tensors), atol=1e-5)
    unchanged = api.load(shop_model.model_dir).embeddings("item")
    pd.testing.assert_frame_equal(model.embeddings("item"), unchanged)
