"""A version holds no text from the training rows, and works from fingerprints of it."""

import base64
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.export.metadata import read_metadata
from widedeep.model.feature_counts import FeatureProfile, without_text

MARKER, NUMBER, WEIGHT = "qzxv", 918_273_600, 3.141_59
CATEGORY = {"type": "categorical"}
FEATURES = {
    "learned": CATEGORY,
    "email": CATEGORY | {"min_count": 1},
    "hashed": CATEGORY | {"hash_buckets": 50},
    "listed": CATEGORY | {"vocabulary": ["red", "blue"]},
    "integer": CATEGORY,
    "identity": CATEGORY | {"identity_buckets": 3},
    "code": CATEGORY | {"normalize": True},
    "user": CATEGORY | {"context": True},
    "tags": CATEGORY | {"list": True, "separator": "|"},
    "history": CATEGORY | {"list": True, "weights": "stays", "attend_to": "learned"},
    "price": {"type": "numeric"},
    "when": {"type": "date"},
}


def marked_rows(count=400):
    n = np.arange(count)

    def marked(stem, kinds):
        return [f"{stem}{MARKER}{k}" for k in n % kinds]

    return pd.DataFrame(
        {
            "learned": marked("McD", 3),
            "email": [f"{MARKER}{k}@example.com" for k in n],
            "hashed": marked("h", 4),
            "listed": np.array(["red", "red", "blue", MARKER])[n % 4],
            "integer": NUMBER + n % 3,
            "identity": np.where(n % 2, 1, NUMBER),
            "code": [f"00{NUMBER + k}" for k in n % 3],
            "user": [f"u{MARKER}{k}" for k in n // 8],
            "tags": [f"{tag}|t{MARKER}" for tag in marked("t", 2)],
            "history": [[item] for item in marked("McD", 5)],
            "stays": [[WEIGHT]] * count,
            "price": n % 7 / 2,
            "when": [f"2024-03-{k + 1:02} 10:17:43" for k in n % 28],
            "request": [f"r{MARKER}{k}" for k in n // 8],
            "weight": np.where(n % 2, WEIGHT, 1),
            "unused": marked("x", 2),
            "y": np.where(n % 3, "no", "yes"),
        }
    )


def content(version):
    return b"".join(file.read_bytes() for file in Path(version).rglob("*") if file.is_file())


@pytest.fixture(scope="module")
def version(train_once):
    config = {"label": {"column": "y", "weight": "weight"}, "features": FEATURES}
    config["crosses"] = [{"features": ["learned", "tags"], "hash_buckets": 20}]
    config["model"] = {"hidden_units": [4], "members": 1}
    config["train"] = {"max_steps": 2, "wide": {"learning_rate": 0.1}}
    config = api.Config.from_dict(config)
    return train_once("marked", train=marked_rows(), config=config, group="request").export


@pytest.fixture(scope="module")
def model(version):
    return api.load(version)


@pytest.mark.slow
def test_no_byte_of_a_version_spells_a_value(version):
    stored, profile = content(version), read_metadata(version).profile.features
    stored += b"".join(base64.b64decode(entry.sketch.keys) for entry in profile if entry.sketch)
    texts = [MARKER, MARKER.upper(), str(NUMBER)[:-1], "2024-03-", "10:17:43", str(WEIGHT)]
    for marker in (*map(str.encode, texts), NUMBER.to_bytes(4, "little")):
        assert marker not in stored
    cells = {entry.name: entry.labels[2:-1] for entry in profile}
    assert cells["listed"] == ["red", "blue"]
    assert cells["learned"] == ["common value 1", "common value 2", "common value 3"]
    assert cells["email"] == cells["user"] == []


@pytest.mark.slow
def test_drift_names_the_values_that_it_is_given(model):
    rows = marked_rows()
    assert api.drift(model=model, data=rows).drifted == []
    stuck = {"learned": f"McD{MARKER}1", "integer": NUMBER, "code": str(NUMBER), "identity": 1}
    result = api.drift(model=model, data=rows.assign(**stuck, tags=f"t{MARKER}0", listed="blue"))
    names = {drift.feature: drift.largest_change[0] for drift in result.features}
    for name in ("learned", "integer", "code"):
        assert names[name] == str(stuck[name])
    assert (names["tags"], names["listed"]) == (f"t{MARKER}0", "blue")
    fewer = api.drift(model=model, data=rows[rows.learned != f"McD{MARKER}1"])
    (gone,) = (drift for drift in fewer.features if drift.feature == "learned")
    assert gone.largest_change[0].startswith("common value ") and gone.largest_change[2] == 0


@pytest.mark.slow
def test_a_word_scores_in_any_case_and_an_id_only_as_it_is(model):
    rows = marked_rows(40).assign(listed="red")
    usual = model.predict(rows)["probability"]
    assert model.predict(rows.assign(listed="RED"))["probability"].equals(usual)
    for column in ("learned", "hashed"):
        upper = rows.assign(**{column: rows[column].str.upper()})
        assert not model.predict(upper)["probability"].equals(usual)


@pytest.mark.slow
@pytest.mark.parametrize("number", [20240301, 1032024, 45352, 2024])
def test_a_date_that_would_be_seconds_of_1970_is_refused(model, number):
    with pytest.raises(api.WideDeepError, match=f"column 'when': .?{number}.? would be read as"):
        model.predict(marked_rows(2).assign(when=number))
    assert len(model.predict(marked_rows(1).assign(when="1970-05-01 12:34:56"))) == 1


@pytest.mark.slow
def test_the_sample_request_has_listed_or_made_up_values(version):
    (row,) = api.inspect(version).sample_request["instances"]
    assert [row[name] for name in ("listed", "learned", "integer")] == ["red", "example", "1"]


@pytest.mark.slow
def test_a_model_of_the_first_release_is_exported_without_its_text(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "version-1.zip", tmp_path)
    again = api.export(model_dir=tmp_path / "model", export_dir=tmp_path / "again").export
    for value in (b"south", b"9007199254741004"):
        assert value in content(tmp_path / "export") and value not in content(again)
    assert api.inspect(tmp_path / "export").sample_request["instances"][0]["shop"] == "south"
    old, new = (api.drift(model=m, data=tmp_path / "shards") for m in (tmp_path / "export", again))
    assert old.drifted == new.drifted == []
    scores = api.load(again).predict(tmp_path / "shards")["probability"]
    np.testing.assert_allclose(
        scores, pd.read_csv(tmp_path / "scores.csv")["probability"], atol=1e-6
    )


def test_rare_values_count_among_the_others():
    labels = ["missing", "unseen", "a", "b", "c", "other"]
    entry = FeatureProfile(
        name="f", type="categorical", labels=labels, counts=[1, 2, 5, 4, 1, 7], keys=[10, 20, 30]
    )
    config = api.Config.from_dict({"label": {"column": "y"}, "features": {"f": CATEGORY}})
    (kept,) = without_text([entry], config)
    assert (kept.counts, kept.keys, len(kept.prints)) == ([1, 2, 5, 12], [10], 1)
