import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.data.sources.opening import open_source
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.trained import TrainedModel


@pytest.fixture(scope="session")
def clicks():
    """Makes a small table. `signal` is the true logit of `y`."""

    def make(rows, seed=0, items=range(8), offset=0.0):
        random = np.random.default_rng(seed)
        x, item = random.normal(size=rows), random.choice(items, rows)
        signal = 1.5 * x + np.where(item % 2, 1.5, -1.5) + offset
        labels = (random.logistic(size=rows) < signal).astype(int)
        return pd.DataFrame({"x": x, "item": [f"i{n}" for n in item], "y": labels}), signal

    return make


@pytest.fixture
def fit(tmp_path):
    """Trains a small model without trial runs. Keys are given with `__` for the dot."""

    def train(table, name="model", label="y", warm_start=None, eval=None, flags=(), **keys):
        settings = {"model.hidden_units": [16], "train.wide.learning_rate": 0.1}
        settings |= {key.replace("__", "."): value for key, value in keys.items()}
        return api.train(
            train=table,
            eval=eval,
            label=label,
            model_dir=tmp_path / name,
            warm_start=warm_start,
            set=settings,
            **dict(flags),
        )

    return train


@pytest.fixture(scope="session")
def answers():
    """The trainer's outputs for a table's rows."""

    def answer(model_dir, table, weights=None):
        folder = ModelDir(model_dir)
        trained = TrainedModel.read(folder)
        for file in folder.weights(weights).iterdir() if weights else ():
            trained.weights[file.stem] = np.load(file)
        network = trained.network()
        spec = network.spec
        schema = spec.schema
        batches = open_source(table).batches(schema.features, schema)
        examples = [example for batch in batches for example in batch.examples.to_pylist()]
        batch = spec.transform(spec.reader.from_examples(tf.constant(examples)))
        return {name: t.numpy() for name, t in spec.head.predict(network(batch)).items()}

    return answer
