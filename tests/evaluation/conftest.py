"""Rows with a known law, and hand-made exports whose scores NumPy can repeat."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from widedeep.core import Field, Label, Schema
from widedeep.export.metadata import ExportedConfig, ExportMetadata, Profile
from widedeep.model.feature_counts import FeatureCounts


@pytest.fixture(scope="session")
def clicks():
    """`y` is "yes" with probability sigmoid(x / 10). One row in twenty is in the west."""
    rng, n = np.random.default_rng(0), 6000
    x = rng.integers(-30, 31, n)
    return pd.DataFrame(
        {
            "id": [f"{row:05}" for row in range(n)],
            "x": x,
            "region": rng.choice(["north", "south", "west"], n, p=[0.55, 0.4, 0.05]),
            "user": rng.integers(0, 1500, n),
            "w": rng.integers(0, 4, n),
            "y": np.where(rng.random(n) < expit(x / 10), "yes", "no"),
        }
    )


@pytest.fixture(scope="session")
def actions(clicks):
    """`clicks` with more labels. A third of the rows lack `bought`, and a tenth of the rest `y`."""
    rng, row = np.random.default_rng(1), clicks.index
    bought = np.where(rng.random(len(row)) < expit(clicks.x / 20), "yes", "no")
    return clicks.assign(
        y=clicks.y.mask((row % 3 > 0) & (row % 10 == 1)),
        bought=pd.Series(bought).mask(row % 3 == 0),
        spent=(clicks.x / 2 + rng.normal(size=len(row))).round().mask(row % 2 == 0),
    )


@pytest.fixture(scope="session")
def three_heads(handmade):
    """The true model of `actions`."""
    return handmade(others=(("bought", 0.05, ("no", "yes")), ("spent", 0.5, ())))


@pytest.fixture(scope="session")
def clicks_csv(clicks, tmp_path_factory):
    path = tmp_path_factory.mktemp("clicks") / "clicks.csv"
    clicks.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def write_records():
    """Writes a DataFrame as TFRecords, with TensorFlow's own classes."""
    import tensorflow as tf

    def write(frame, path):
        with tf.io.TFRecordWriter(str(path)) as writer:
            for row in frame.to_dict("records"):
                example = tf.train.Example()
                for name, value in row.items():
                    feature = example.features.feature[name]
                    if isinstance(value, str):
                        feature.bytes_list.value.append(value.encode())
                    else:
                        feature.int64_list.value.append(value)
                writer.write(example.SerializeToString())
        return path

    return write


@pytest.fixture(scope="session")
def handmade(tmp_path_factory):
    """Makes an export whose class i has the logit `i * slope * x`, or whose value is `slope * x`.

    In the west the slope is `west`, if given. A `foreign` export has no metadata, as an
    Estimator's has none. `others` holds the name, slope and classes of each label after the first,
    and `sampled` a label with its `sampled_negatives`. Other keywords go to the schema, and
    `features` names those that it lists.
    """
    import tensorflow as tf

    @functools.cache
    def make(
        slope=0.1,
        west=None,
        classes=("no", "yes"),
        kind="int64",
        foreign=False,
        label="y",
        others=(),
        sampled=None,
        **rules,
    ):
        def head(value, classes):
            if not classes:
                return {"predictions": value}
            return {
                "probabilities": tf.nn.softmax(value * tf.range(len(classes), dtype=tf.float32)),
                "all_classes": tf.tile([list(classes)], [tf.size(value), 1]),
            }

        @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")])
        def predict(examples):
            spec = {
                "x": tf.io.FixedLenFeature([], "int64" if kind == "int64" else "float32", 0),
                "region": tf.io.FixedLenFeature([], tf.string, ""),
            }
            parsed = tf.io.parse_example(examples, spec)
            in_west, x = parsed["region"] == "west", tf.cast(parsed["x"], tf.float32)
            value = (tf.where(in_west, slope if west is None else west, slope) * x)[:, None]
            cells = tf.where(parsed["region"] == "", 0, tf.where(in_west, 2, 3))
            outputs = {"counts": tf.math.bincount(cells, minlength=5, dtype=tf.int64)}
            heads = {label: head(value, classes)}
            heads |= {name: head(own * x[:, None], names) for name, own, names in others}
            for name, of_head in heads.items() if others else ():
                outputs |= {f"{name}/{key}": tensor for key, tensor in of_head.items()}
            return outputs | heads[label]

        folder = tmp_path_factory.mktemp("handmade") / "1"
        tf.saved_model.save(tf.Module(), str(folder), {"predict": predict})
        if not foreign:
            (folder / "assets.extra").mkdir()
            labels = {label: classes} | {name: names for name, _, names in others}
            _metadata(folder, labels, kind, sampled, rules).write(folder)
        return folder

    return make


def _metadata(folder, classes_by_label, kind, sampled, rules):
    from widedeep.serving.runtime import SavedModel

    with SavedModel(folder) as model:
        tensor = model.signatures["predict"].outputs["counts"].name
    first, *others = [
        Label(
            name=name,
            kind="bytes" if classes else "float",
            task={0: "regression", 2: "binary"}.get(len(classes), "multiclass"),
            classes=classes,
        )
        for name, classes in classes_by_label.items()
    ]
    fields = {"x": Field(name="x", kind=kind), "region": Field(name="region", kind="bytes")}
    schema = Schema(
        task=first.task,
        classes=first.classes,
        features=[fields[name] for name in rules.pop("features", fields)],
        label=Field(name=first.name, kind=first.kind),
        labels=[first, *others] if others else (),
        **rules,
    )
    labels = ["missing", "unseen", "west", "elsewhere", "other"]
    region = FeatureCounts(
        name="region", type="categorical", labels=labels, counts=[0, 0, 50, 950, 0]
    )
    config = {"features": {"x": {"type": "numeric"}, "region": {"type": "categorical"}}}
    if sampled:
        keys = {"sampled_negatives": sampled[1]}
        config |= {"label": keys} if sampled[0] == first.name else {"labels": {sampled[0]: keys}}
    return ExportMetadata(
        "handmade", schema, ExportedConfig(**config), {}, Profile(tensor=tensor, features=[region])
    )
