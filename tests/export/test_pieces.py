import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from widedeep.core.example import encode_example
from widedeep.export.metadata import read_metadata
from widedeep.export.signatures import blank_tensors
from widedeep.model.feature_counts import without_text
from widedeep.model.features.profile import count_profile
from widedeep.serving.runtime import SavedModel, StatusError
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.trained import TrainedModel

# The pool is the process's, and is sized by the first model that loads.
ONE_THREAD = """
import sys
from widedeep.core.example import encode_example
from widedeep.serving.runtime import SavedModel

examples = [encode_example([("history", "int64", list(range(20)))])] * 20_000
for optimized in (False, True):
    with SavedModel(sys.argv[1], inter_op_threads=1, always_optimize=optimized) as model:
        print(len(model.run("predict", {"examples": examples})["logits"]))
"""


@pytest.fixture(scope="module")
def network(shop_model):
    return TrainedModel.read(ModelDir(shop_model.model_dir)).network()


@pytest.fixture(scope="module")
def model(shop_model):
    with SavedModel(shop_model.export) as loaded:
        yield loaded


def test_pieces_give_the_logits_and_counts_of_one_pass(shop_model, network, model):
    """Many short rows, crosses that fill several pieces, and a list that is summed in parts."""
    random = np.random.default_rng(0)
    sizes = [*random.integers(0, 9, (9000, 2)), *[(300, 300)] * 8, (0, 300_000)]
    examples = [
        encode_example(
            [
                ("Age", "int64", random.integers(18, 80, 1).tolist()),
                ("tags", "bytes", random.choice([b"a", b"b", b"c"], tags).tolist()),
                ("history", "int64", random.integers(0, 20, items).tolist()),
                ("recency", "float", random.normal(size=items).tolist()),
            ]
        )
        for tags, items in random.permutation(sizes)
    ]
    spec, profile = network.spec, read_metadata(shop_model.export).profile
    values = spec.reader.from_examples(tf.constant(examples))
    batch = spec.transform(values)
    rows = {
        t.name: {k.name: t.rows_of({}, batch, k) for k in t.spec.lookups()} for t in network.tables
    }
    expected = network(batch, rows=rows)
    cells = without_text(
        TrainedModel.read(ModelDir(shop_model.model_dir)).plan.profile, spec.config
    )

    predict = model.signatures["predict"]
    feeds = {predict.inputs["examples"].name: examples, profile.switch: np.array(True)}
    logits, counts = model.run_tensors(feeds, [predict.outputs["logits"].name, profile.tensor])
    np.testing.assert_allclose(logits, expected, rtol=2e-3, atol=1e-4)  # sums of 90,000 floats
    np.testing.assert_array_equal(counts, count_profile(cells, spec, spec.transform, values))


def test_several_pieces_need_only_one_thread(shop_model):
    command = [sys.executable, "-c", ONE_THREAD, shop_model.export]
    assert subprocess.check_output(command, timeout=120).split() == [b"20000"] * 2


def test_plain_tensors_must_agree_in_their_rows(network, model):
    tensors = blank_tensors(network.spec.reader) | {"tags": np.array([[b"a"], [b"b"]], object)}
    with pytest.raises(StatusError, match="differ in their number of rows"):
        model.run("features", tensors)


def test_a_vector_of_another_length_is_refused_by_name(model):
    for length in (2, 6):
        examples = [encode_example([("vector", "float", [1.0] * length)])]
        with pytest.raises(StatusError, match="feature vector, which takes 3 or none"):
            model.run("predict", {"examples": examples})


def test_the_schema_is_not_copied_without_end(model):
    assert len(model.run("schema", {"examples": [b""] * 4096})["schema"]) == 4096
    with pytest.raises(StatusError, match="One is enough"):
        model.run("schema", {"examples": [b""] * 100_000})
