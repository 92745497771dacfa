from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from widedeep.serving.runtime import Code, SavedModel, StatusError

# On both sides of 22 bytes, the most that TensorFlow stores inline.
STRINGS = [b"", b"a\0", b"x" * 22, b"y" * 23, b"\xff" * 100_000]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tf.Module()
    root.weight = tf.Variable(3.0)
    root.kept = tf.Variable([""], shape=[None])
    root.table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.string, "")

    def keep(text):
        root.table.insert(tf.constant([1], tf.int64), text)
        return {"size": tf.size(root.kept.assign(text))}

    def scale(x):
        return {"y": root.weight * x, "checked": tf.debugging.check_numerics(x, "x")}

    def recall(key):
        return {"table": root.table.lookup(key), "variable": root.kept.read_value()}

    def slow(x):
        return {"y": tf.while_loop(lambda y: y[0] >= 0, lambda y: [tf.abs(y)], [x])[0]}

    def signature(function, dtype, shape=None):
        return tf.function(function, [tf.TensorSpec(shape, dtype)], autograph=False)

    signatures = {
        "echo": signature(lambda text: {"same": text, "sizes": tf.strings.length(text)}, tf.string),
        "scale": signature(scale, tf.float32, [None, 2]),
        "keep": signature(keep, tf.string, [1]),
        "recall": signature(recall, tf.int64, [1]),
        "forever": signature(slow, tf.float32, [None]),
    }
    path = tmp_path_factory.mktemp("runtime") / "modèle 1"
    tf.saved_model.save(root, str(path), signatures)
    return path


@pytest.fixture(scope="module")
def model(folder):
    with SavedModel(folder) as loaded:
        yield loaded


def test_signatures(model):
    x = model.signatures["scale"].inputs["x"]
    assert (x.name, x.dtype, x.shape) == ("scale_x:0", np.float32, (-1, 2))
    text = model.signatures["echo"].inputs["text"]
    assert (text.dtype, text.shape) == (object, None)


@pytest.mark.parametrize(
    "feed",
    [
        STRINGS,
        np.array(STRINGS, object),
        pa.array(STRINGS),
        pa.array([b"cut off", *STRINGS], pa.large_binary()).slice(1),
        pa.chunked_array([STRINGS[:2], STRINGS[2:]]),
    ],
    ids=["list", "numpy", "arrow", "slice", "chunks"],
)
def test_strings_in_every_container(model, feed):
    outputs = model.run("echo", {"text": feed})
    assert outputs["same"].tolist() == STRINGS
    assert outputs["sizes"].tolist() == [0, 2, 22, 23, 100_000]


@pytest.mark.parametrize(
    ("feed", "expected"),
    [
        (np.array([["é", "b"], ["c", ""]]).T, [["é".encode(), b"c"], [b"b", b""]]),
        (np.array(b"scalar", object), b"scalar"),
        (pa.array([], pa.binary()), []),
        (pa.array(["", ""]), [b"", b""]),
    ],
)
def test_string_shapes(model, feed, expected):
    assert model.run("echo", {"text": feed})["same"].tolist() == expected


@pytest.mark.parametrize("odd_one", [b"a\0b", b"ends in\0", b"x" * 22, b"x" * 23])
def test_many_short_strings(model, odd_one):
    strings = [b"yes", b"", "蓝色".encode()] * 20 + [odd_one]
    assert model.run("echo", {"text": strings})["same"].tolist() == strings


def test_a_model_may_keep_the_strings_that_it_was_fed(model):
    model.run("keep", {"text": [b"k" * 100]})
    for _ in range(20):
        model.run("echo", {"text": [b"z" * 100]})
    outputs = model.run("recall", {"key": np.array([1])})
    assert outputs["table"].tolist() == outputs["variable"].tolist() == [b"k" * 100]


def test_threads_get_their_own_results_at_any_size(model):
    def check(rows):
        x = np.arange(2 * rows, dtype=np.float32).reshape(2, rows).T
        np.testing.assert_array_equal(model.run("scale", {"x": x}, ["y"])["y"], 3 * x)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, [0, 1, 7, 100_000] * 20))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("scales", {}), "Did you mean 'scale'"),
        (("scale", {"z": np.float32([1])}), r"takes \['x'\]"),
        (("scale", {"x": np.float32([1])}, ["check"]), "Did you mean 'checked'"),
        (("scale", {"x": np.float64([1])}), "float but double"),
        (("scale", {"x": np.float32([np.nan])}), "NaN"),
    ],
)
def test_bad_calls(model, arguments, message):
    with pytest.raises(StatusError, match=message) as caught:
        model.run(*arguments)
    assert caught.value.code == Code.INVALID_ARGUMENT


@pytest.mark.parametrize("name", ["absent:0", "scale_x:1", ""])
def test_unknown_tensors(model, name):
    with pytest.raises(StatusError, match="no dense tensor"):
        model.run_tensors({}, [name])


def test_a_timeout_stops_a_large_run(model):
    signature = model.signatures["forever"]
    feeds = {signature.inputs["x"].name: np.ones(100_000, np.float32)}
    with pytest.raises(StatusError) as caught:
        model.run_tensors(feeds, [signature.outputs["y"].name], timeout=0.05)
    assert caught.value.code == Code.DEADLINE_EXCEEDED


def test_a_closed_model_refuses_to_run(folder):
    with SavedModel(folder) as model:
        pass
    model.close()
    with pytest.raises(StatusError, match="unloaded"):
        model.run("echo", {"text": []})


def test_incomplete_folders_do_not_load(folder, tmp_path):
    with pytest.raises(StatusError, match="Cannot load"):
        SavedModel(tmp_path)
    (tmp_path / "saved_model.pb").symlink_to(folder / "saved_model.pb")
    with pytest.raises(StatusError, match=r"variables\.index is missing"):
        SavedModel(tmp_path)
