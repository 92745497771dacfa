"""The real Estimators that `make_estimators.py` has packed, and their imports."""

import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.importer import pipeline
from widedeep.model.statistics import from_npz
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.trained import TrainedModel


@pytest.fixture(scope="session")
def estimator(tmp_path_factory):
    """The folder of an export, by its name and its TensorFlow."""
    root = tmp_path_factory.mktemp("estimators")

    def folder(name, version="2.15"):
        if not (root / version).exists():
            with tarfile.open(Path(__file__).with_name(f"estimators-{version}.tar.xz")) as archive:
                archive.extractall(root / version, filter="data")
        return root / version / name

    return folder


@pytest.fixture(scope="session")
def recorded(estimator):
    """Some odd Examples, and the outputs that the Estimator's own TensorFlow gave them."""

    def read(name, version="2.15"):
        outputs = from_npz(Path(f"{estimator(name, version)}.npz").read_bytes())
        return [example.tobytes() for example in outputs.pop("examples")], outputs

    return read


@pytest.fixture(autouse=True)
def short_proof(monkeypatch):
    monkeypatch.setattr(pipeline, "GENERATED_ROWS", 512)


@pytest.fixture(scope="session")
def imported(estimator, tmp_path_factory):
    @cache
    def run(name, version):
        folder = tmp_path_factory.mktemp("imported") / "model"
        return api.import_estimator(estimator=estimator(name, version), label="y", model_dir=folder)

    return lambda name, version="2.15": run(name, version)


@pytest.fixture(scope="session")
def outputs_of():
    def outputs(model_dir, examples):
        network = TrainedModel.read(ModelDir(model_dir)).network()
        batch = network.spec.transform(network.spec.reader.from_examples(tf.constant(examples)))
        return {name: t.numpy() for name, t in network.spec.head.predict(network(batch)).items()}

    return outputs


@pytest.fixture(scope="session")
def people():
    """Rows for the Estimators with few columns. They know all of `signal` but `hours`."""

    def make(rows, seed=0):
        random = np.random.default_rng(seed)
        table = pd.DataFrame(
            {
                "age": random.integers(18, 80, rows).astype(np.float32),
                "colour": random.choice(["red", "green", "blue"], rows),
                "Job": random.choice(["cook", "nurse", "pilot"], rows),
                "hours": random.normal(size=rows).astype(np.float32),
            }
        )
        signal = (table.age - 45) / 15 + 1.5 * (table.colour == "red") - (table.Job == "cook")
        return table, signal + table.hours / 2

    return make


@pytest.fixture(scope="session")
def write_records():
    """Writes a table, or serialized Examples, with TensorFlow's classes. Returns the latter."""

    def feature(value):
        if isinstance(value, str):
            return {"bytes_list": {"value": [value.encode()]}}
        return {"int64_list" if isinstance(value, int) else "float_list": {"value": [value]}}

    def write(path, rows):
        if isinstance(rows, pd.DataFrame):
            features = ({n: feature(v) for n, v in row.items()} for row in rows.to_dict("records"))
            rows = [tf.train.Example(features={"feature": f}).SerializeToString() for f in features]
        with tf.io.TFRecordWriter(str(path)) as writer:
            for example in rows:
                writer.write(example)
        return rows

    return write
