"""A candidate must beat a constant, on enough rows that it did not learn from."""

import hashlib
import json
import shutil

import numpy as np
import pyarrow as pa
import pytest

from widedeep import api
from widedeep.core import Field
from widedeep.data.encoding import encode_examples
from widedeep.data.learned_rows import LearnedRows, row_fingerprints, samples_file
from widedeep.export.metadata import METADATA_FILE, ROWS_FILE, read_metadata


@pytest.fixture
def refusals(tmp_path, clicks):
    """The details of the failed checks, by their allowance, which must then let the model pass."""

    def promote(model, data=clicks, live=None, **flags):
        shutil.rmtree(to := tmp_path / "live", ignore_errors=True)
        if live:
            shutil.copytree(live, to / "1")
        result = api.promote(model=model, to=to, data=data, **flags)
        failed = {check.allowance: check.detail for check in result.checks if not check.passed}
        if failed:
            assert all(detail.endswith(f"--allow {name}") for name, detail in failed.items())
            assert api.promote(model=model, to=to, data=data, allow=failed, **flags).passed
            assert api.versions(to)[0].lineage.gate.allowed == sorted(failed)
        return failed

    return promote


@pytest.mark.slow
def test_a_first_version_must_beat_a_constant(refusals, handmade, clicks):
    assert refusals(handmade()) == {}
    assert list(refusals(handmade(0.0))) == ["constant"]
    # It orders the rows as well as any model, but its probabilities are far too bold.
    assert "above a constant's" in refusals(handmade(1.0))["constant"]
    values = clicks.assign(y=clicks.x / 2 + clicks.w)
    assert refusals(handmade(0.5, classes=()), values) == {}
    assert list(refusals(handmade(-0.5, classes=()), values)) == ["constant"]


def test_a_model_of_the_median_beats_a_constant_in_spite_of_outliers(refusals, handmade, clicks):
    outliers = clicks.assign(y=clicks.x / 2 + 2000 * (clicks.index % 500 == 0))
    assert api.evaluate(model=handmade(0.5, classes=()), data=outliers).metrics["r2"] < 0.02
    assert refusals(handmade(0.5, classes=()), outliers) == {}


@pytest.mark.parametrize(
    ("validation", "refused"),
    [
        (None, "2% is needed"),
        ({"rows": 16_000, "loss": 0.6929, "constant_loss": 0.6931}, "10% is needed"),
        ({"rows": 16_000, "loss": 0.685, "constant_loss": 0.6931}, None),
    ],
)
def test_a_small_gain_counts_only_if_training_saw_one_too(
    refusals, handmade, tmp_path, validation, refused
):
    """The gain is 1.3%, and far beyond chance."""
    model = shutil.copytree(handmade(0.002), tmp_path / "model")
    stored = json.loads((model / METADATA_FILE).read_text())
    (model / METADATA_FILE).write_text(
        json.dumps(stored | {"training": {"validation": validation}})
    )
    found = refusals(model)
    assert refused in found["constant"] if refused else found == {}


def test_few_rows_few_groups_or_few_positives_are_refused(refusals, handmade, clicks):
    assert "count as 90 rows, of 100" in refusals(handmade(), clicks[:90])["rows"]
    assert refusals(handmade(), clicks[:200]) == {}
    assert "3 groups" in refusals(handmade(), group="region")["rows"]
    rare = clicks[(clicks.y == "no") | (clicks.index < 30)]
    assert "rarer class" in refusals(handmade(), rare)["rows"]


def test_the_weight_and_the_group_of_training_must_be_there(refusals, handmade, clicks):
    model = handmade(weight=Field(name="w", kind="float"), group=Field(name="user", kind="int64"))
    assert refusals(model) == {}
    for flag, column in (("weight", "w"), ("group", "user")):
        renamed = clicks.rename(columns={column: "other"})
        assert list(refusals(model, renamed)) == [flag]
        assert refusals(model, renamed, **{flag: "other"}) == {}
        assert refusals(model, renamed, **{flag: ""}) == {}


@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.slow
def test_callers_who_send_no_new_feature_must_not_lose(
    refusals, handmade, clicks, write_records, tmp_path, foreign
):
    live = handmade(foreign=True) if foreign else handmade(features=("x",))
    data = write_records(clicks[:2000].assign(region="west"), tmp_path / "rows.tfrecord")
    found = refusals(handmade(0.02, west=0.1), data, live)
    assert list(found) == ["new_features"] and "beyond" in found["new_features"]
    assert refusals(handmade(0.095, west=0.1), data, live) == {}


def test_training_rows_are_refused(refusals, handmade, clicks, tmp_path):
    random = np.random.default_rng(0)
    rows = clicks.assign(region=random.integers(0, 10**6, len(clicks)).astype(str))
    model = shutil.copytree(handmade(), tmp_path / "model")
    features = read_metadata(model).schema.features

    def sample(learned):
        examples = encode_examples(
            {"region": pa.array(learned.region, pa.binary()), "x": pa.array(learned.x)}
        )
        return LearnedRows.of(row_fingerprints(examples[:1000], features), len(learned))

    (model / ROWS_FILE).write_bytes(samples_file([sample(rows[:2000]), sample(rows[2000:3000])]))
    assert "it learned from about 100% of the 2,000" in refusals(model, rows[:2000])["overlap"]
    assert "started from learned from about 25%" in refusals(model, rows[2000:])["overlap"]
    assert refusals(model, rows[3000:]) == {}


def test_a_row_keeps_its_fingerprint():
    """It is stored. The digest is BLAKE2b's of this Example, whose keys are in order."""
    example = bytes.fromhex("0a180a0a0a016112050a030a01780a0a0a016212051a030a0107")
    expected = int.from_bytes(
        hashlib.blake2b(example, digest_size=8).digest(), "little", signed=True
    )
    written = encode_examples({"y": pa.array([1]), "b": pa.array([7]), "a": pa.array([b"x"])})
    fields = [
        Field(name="b", kind="int64"),
        Field(name="c", kind="float"),
        Field(name="a", kind="bytes"),
    ]
    assert row_fingerprints(written, fields).tolist() == [expected]


@pytest.mark.parametrize("values", [10, 1000, 30_000, 10**6, 10**12])
@pytest.mark.parametrize("skewed", [False, True])
def test_rows_that_repeat_by_chance_are_no_overlap(values, skewed):
    random = np.random.default_rng(0)

    def draw(count):
        return (values ** random.random(count) if skewed else values * random.random(count)).astype(
            int
        )

    for rows in (100, 5000, 100_000) * 5:
        training = draw(20_000)
        sample = LearnedRows.of(training[:8000], len(training))
        assert sample.learned_among(rows, np.isin(sample.singles, draw(rows)).sum()) == 0
    if values >= 10**6:
        mixed = np.concatenate([training[::10], draw(2000)])
        found = sample.learned_among(4000, np.isin(sample.singles, mixed).sum())
        assert 1400 < found < 2300  # of 2,000; where rows repeat, it errs on the low side
