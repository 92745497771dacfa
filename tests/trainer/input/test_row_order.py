"""The sample and the held-out rows come from all over the files, whether or not they are copied."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from scipy import stats

from widedeep.config import Config, override
from widedeep.data.encoding import encode_examples
from widedeep.data.shards import prepare
from widedeep.data.shards.records import ShardWriter
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics
from widedeep.trainer.input import split as split_module
from widedeep.trainer.input.batches import InputPipeline
from widedeep.trainer.input.split import split_rows
from widedeep.trainer.plan import statistics

pytestmark = pytest.mark.slow
FILES, FILE_ROWS = 20, 1000
ROWS = FILES * FILE_ROWS
NUMBERS = np.arange(ROWS)
CONFIG = Config.from_dict(
    {
        "label": {"column": "y", "task": "regression", "kind": "int64"},
        "features": {"c": {"type": "categorical", "kind": "int64", "identity_buckets": 3}},
        "model": {"type": "wide", "members": 5},
    }
)
BINARY = {"task": "binary", "kind": "int64", "classes": ["0", "1"]}


@pytest.fixture(params=[None, False], ids=["default", "in place"])
def prepared(request, tmp_path, monkeypatch):
    """`n` numbers the rows. No config names it, so each file looks like any other."""
    monkeypatch.setattr(prepare, "LARGE_BYTES", 1)

    def prepare_files(config=CONFIG, name="in", **columns):
        columns = {"n": NUMBERS, "y": NUMBERS * 379 % FILE_ROWS, "c": NUMBERS % 3} | columns
        examples = encode_examples({key: pa.array(values) for key, values in columns.items()})
        (tmp_path / name).mkdir()
        for file in range(FILES):
            with (tmp_path / name / f"{file:02}").open("wb") as opened:
                ShardWriter(opened).write(examples.slice(file * FILE_ROWS, FILE_ROWS))
        config = override(config, {"data.reshuffle": request.param})
        return prepare.prepare_shards(tmp_path / name, config, tmp_path / "work")

    return prepare_files


def numbers_of(examples):
    return tf.io.parse_example(examples, {"n": tf.io.FixedLenFeature([], tf.int64)})["n"].numpy()


def all_numbers(records):
    return numbers_of(next(iter(records.examples().batch(ROWS))))


def assert_uniform(numbers):
    """Over the files, along each, and over the places of a short cycle."""
    assert len(set(numbers)) == len(numbers)
    for cells, count in (
        (numbers // FILE_ROWS, FILES),
        (numbers // 100 % 10, 10),
        (numbers % 10, 10),
    ):
        assert stats.chisquare(np.bincount(cells, minlength=count)).pvalue > 1e-3


def spec_of(config):
    return NetworkSpec(
        config, Statistics([], [], np.empty((0, 2)), [], {}, np.array([0, 1.0]), 1.0)
    )


def test_held_out_rows_are_uniform_and_no_worker_trains_on_them(prepared):
    split = split_rows(CONFIG, prepared(), members=1)
    held, shares = all_numbers(split.validation), [split.training.share(n, 3) for n in range(3)]
    assert_uniform(held)
    assert abs(len(held) - ROWS // 10) <= 2 and split.validation.rows == len(held)
    kept = [all_numbers(share) for share in shares]
    assert [share.rows for share in shares] == list(map(len, kept))
    assert sorted(np.concatenate([held, *kept])) == NUMBERS.tolist()
    pieces = [split.training.examples(start, start + 7000) for start in range(0, ROWS, 7000)]
    in_pieces = [numbers_of(next(iter(piece.batch(ROWS)))) for piece in pieces]
    assert sorted(np.concatenate(in_pieces)) == sorted(np.concatenate(kept))


@pytest.mark.parametrize("group", [None, "g"])
def test_the_sample_is_uniform_and_in_random_order(prepared, monkeypatch, group):
    monkeypatch.setattr(split_module, "SAMPLE_ROWS", 3000)
    config = override(CONFIG, {"data.group": group, "data.group_kind": group and "int64"})
    split = split_rows(config, prepared(config, g=NUMBERS // 2), members=1)
    drawn = numbers_of(split.training_sample.examples)
    assert len(drawn) == 3000 and set(drawn).isdisjoint(all_numbers(split.validation))
    assert_uniform(drawn)
    assert_uniform(drawn[:500])
    assert numbers_of(split.training.head(500)[1]).tolist() == drawn[:500].tolist()
    assert split.training_sample.labels(config)["y"].tolist() == (drawn * 379 % FILE_ROWS).tolist()


def test_the_sample_of_given_validation_rows_is_uniform(prepared):
    split = split_rows(CONFIG, prepared(), prepared(name="eval"))
    assert_uniform(numbers_of(split.validation_sample.examples))


def test_members_validate_on_uniform_rows_of_their_own_folds(prepared):
    split = split_rows(CONFIG, prepared(y=NUMBERS), members=5)
    pipeline = InputPipeline(split.training, spec_of(CONFIG), 64, False, split.folds)

    def folds(batches):
        pairs = (zip(b.target.numpy(), b.fold.numpy() % 5, strict=True) for b in batches)
        return {int(number): fold for batch in pairs for number, fold in batch}

    trained, validated = folds(pipeline.first_rows(ROWS)), folds(pipeline.first_rows(4000))
    assert 3800 < len(validated) < len(trained) == ROWS
    assert validated.items() <= trained.items()
    for fold in range(5):
        assert_uniform(np.array([number for number in validated if validated[number] == fold]))


def test_a_rare_labels_prior_counts_rows_from_all_over(prepared, monkeypatch):
    monkeypatch.setattr(statistics, "LABELS_AT_ONCE", 512)
    monkeypatch.setattr("widedeep.trainer.input.sample.LABELS_AT_ONCE", 512)
    monkeypatch.setattr(split_module, "SAMPLE_ROWS", 2000)
    regression = {"task": "regression", "kind": "int64"}
    values = CONFIG.model_dump(include={"features"}, exclude_unset=True)
    config = Config.from_dict(values | {"labels": {"y": regression, "z": regression}})
    shards = prepared(config, z=pa.array(NUMBERS % FILE_ROWS, mask=NUMBERS % 10 > 0))
    split = split_rows(config, shards, members=5)
    mean, _ = statistics.label_prior(config, "z", split.training, split.training_sample, 1)
    assert mean == pytest.approx(495, abs=40)  # three standard errors
