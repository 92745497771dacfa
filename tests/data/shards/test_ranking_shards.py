import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.config import override
from widedeep.core import WideDeepError
from widedeep.data.inference.infer import infer_config
from widedeep.data.shards.prepare import training_shards
from widedeep.data.sources import open_source
from widedeep.trainer.shard import validation_shards

# Row n has x = n. Every third row has only the first label, and every fifth row has no group.
TABLE = pd.DataFrame(
    {
        "x": [n + 0.5 for n in range(120)],
        "age": [20 + n // 4 for n in range(120)],
        "request": [n // 4 if n % 5 else None for n in range(120)],
        "w": 2.0,
        "a": [n % 2 for n in range(120)],
        "b": [n % 7 - 1.5 if n % 3 else None for n in range(120)],
    }
)
OPTIONS = {"label": ["a", "b"], "group": "request", "set": ["label.weight=w"]}


def records(folder):
    """By TensorFlow's reader, each row's keys and their one value."""
    for record in tf.data.TFRecordDataset(sorted(map(str, folder.glob("*.tfrecord")))):
        keys = tf.train.Example.FromString(record.numpy()).features.feature
        yield {key: getattr(v, v.WhichOneof("kind")).value[0] for key, v in keys.items()}


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranking") / "shards"
    return folder, api.convert(input=TABLE, output=folder, **OPTIONS).config


def test_a_missing_label_or_group_is_an_absent_key(converted):
    rows = {int(row["x"]): row for row in records(converted[0])}
    assert len(rows) == 120
    assert rows[15] == {"x": 15.5, "age": 23, "w": 2, "a": 1}
    assert rows[29] == {"x": 29.5, "age": 27, "request": 7, "w": 2, "a": 1, "b": -0.5}
    roles = {"a": "label", "b": "label", "request": "group", "age": "context", "w": "weight"}
    assert api.inspect(converted[0]).roles == roles


def test_a_split_keeps_groups_whole(tmp_path):
    api.convert(input=TABLE, output=tmp_path, split="one=0.5,two=0.5", **OPTIONS)
    one, two = ({row.get("request") for row in records(tmp_path / p)} for p in ("one", "two"))
    assert one & two == {None}
    assert len(one | two) == 31


@pytest.mark.parametrize(
    ("label", "keys", "rows", "in_place"),
    [
        (None, [], 120, True),
        (["b", "a"], [], 120, True),
        ("a", [], 120, True),
        ("b", ["data.skip_unlabelled=true"], 80, False),
    ],
)
def test_some_of_a_folders_labels(converted, tmp_path, label, keys, rows, in_place):
    inferred = infer_config(converted[0], label=label, overrides=keys)
    config = inferred.config
    assert list(config.labels) == list(label or "ab")
    assert config.features == converted[1].features
    assert (config.label.weight, config.data.group) == ("w", "request")
    shards = training_shards(inferred.source, config, tmp_path)
    assert (shards.rows, shards.folder is None) == (rows, in_place)


def test_a_folders_feature_becomes_a_label_or_the_group(converted, tmp_path):
    assert list(infer_config(converted[0], label="age").config.features) == ["x"]
    api.convert(input=TABLE, output=tmp_path, label="a", ignore=["w"])
    config = infer_config(tmp_path, label=["a", "b"], overrides=["data.group=request"]).config
    assert {name: f.context for name, f in config.features.items()} == {"x": False, "age": True}


@pytest.mark.parametrize(
    ("label", "keys", "message"),
    [
        ("b", [], r"record \d+, column 'b': the label is empty"),
        (None, ["labels.b.loss=poisson"], r"record \d+, column 'b': -.\.5 is below 0"),
    ],
)
def test_a_folder_is_checked_for_what_is_new(converted, tmp_path, label, keys, message):
    inferred = infer_config(converted[0], label=label, overrides=keys)
    with pytest.raises(WideDeepError, match=message):
        training_shards(inferred.source, inferred.config, tmp_path)


def test_a_row_needs_one_label_or_else_the_sampled_one(converted, tmp_path):
    def rows(*keys):
        return training_shards(gappy, override(converted[1], keys), tmp_path).rows

    gappy = open_source(TABLE.assign(a=TABLE.a.where(~TABLE.index.isin([2, 3]))))
    skip, sampled = "data.skip_unlabelled=true", "labels.a.sampled_negatives=0.5"
    with pytest.raises(WideDeepError, match=r"row 4: all labels \('a', 'b'\) are empty"):
        rows()
    with pytest.raises(WideDeepError, match="row 3: the label 'a' is empty, but with sampled_neg"):
        rows(sampled)
    assert (rows(skip), rows(skip, sampled)) == (119, 118)


def test_only_validation_rows_may_lack_a_label_or_the_group(converted, tmp_path, caplog):
    config, without_b = converted[1], TABLE.assign(b=None)
    api.convert(input=without_b, config=config, output=tmp_path / "stored")
    for data in (without_b, tmp_path / "stored"):
        assert validation_shards(open_source(data), config, tmp_path / "work").rows == 120
        with pytest.raises(WideDeepError, match="the label 'b' is empty in every row"):
            training_shards(open_source(data), config, tmp_path / "work")
    ungrouped = open_source(TABLE.drop(columns="request"))
    assert validation_shards(ungrouped, config, tmp_path / "work").rows == 120
    assert "validated without groups" in caplog.text
    with pytest.raises(WideDeepError, match=r"no column 'request', the group, which train\.stop_"):
        validation_shards(ungrouped, override(config, "train.stop_metric=a/ndcg@5"), tmp_path)
