"""Absent values in trained models, their exports and their warm starts."""

import shutil
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.model.features.reader import FeatureReader
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.warm_start.parent import Parent
from widedeep.trainer.warm_start.statistics import inherit_statistics

STILL = {f"train__{part}__learning_rate": 1e-12 for part in ("wide", "deep", "embeddings")}
STILL["train__max_steps"] = 1


@pytest.fixture(scope="module")
def gappy(shop_table):
    """Each column is absent from a fifth of the rows."""
    table, random = shop_table(200, seed=5).drop(columns="signal"), np.random.default_rng(0)
    for name in table.columns.difference(["bought", "recency"]):
        table[name] = table[name].astype(object).mask(random.random(200) < 0.2, None)
    return table.assign(recency=table["recency"].mask(table["history"].isna(), None))


def test_the_export_and_its_explanations_agree_with_the_network(shop_model, gappy, answers):
    expected, model = (
        answers(shop_model.model_dir, gappy)["logits"][:, 0],
        api.load(shop_model.export),
    )
    np.testing.assert_allclose(
        model.predict(gappy).iloc[:, 1], 1 / (1 + np.exp(-expected)), atol=1e-5
    )
    np.testing.assert_allclose(model.explain(gappy[:20]).sum(axis=1), expected[:20], atol=1e-3)


@pytest.mark.slow
def test_a_feature_that_begins_and_ceases_to_be_missing(fit, clicks, answers):
    table = clicks(3000, items=[1, 1, 1, 1, 3, 3, 3, 0])[0]
    absent, holes = table.assign(item=None), np.arange(3000) % 5 == 0
    first = fit(
        table, "first", eval=absent, model__type="wide", train__max_steps=96, train__patience=0
    )
    mean = answers(first.model_dir, table)["logits"].mean()
    before = answers(first.model_dir, absent)["logits"][:, 0]
    assert before.mean() == pytest.approx(mean, abs=1e-4)
    loss = np.mean(np.logaddexp(0, before) - table["y"] * before)
    assert first.metrics["loss"] == pytest.approx(loss, abs=1e-5)

    # The missing row starts from the mean.
    gappy = table.assign(item=table["item"].mask(holes), y=table["y"].mask(holes, 0))
    wide = {"model__type": "wide"}
    second = fit(gappy, "second", warm_start=first.model_dir, **wide, **STILL)
    assert not ModelDir(second.model_dir).read_statistics().rarely_missing[-1]
    np.testing.assert_allclose(answers(second.model_dir, absent)["logits"][:, 0], before, atol=1e-4)

    # Once it has been learned, it is kept through rows that have no gaps.
    others = clicks(3000, items=[0, 0, 0, 1])[0]
    third = fit(others, "third", warm_start=second.model_dir, **wide, **STILL)
    np.testing.assert_allclose(answers(third.model_dir, absent)["logits"][:, 0], before, atol=1e-4)


def test_a_parent_that_was_stored_without_means_keeps_the_rows_that_it_learned(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[2] / "stored" / "version-1.zip", tmp_path)
    folder = ModelDir(tmp_path / "model")
    reader = FeatureReader(folder.read_run().resolved)
    without_gaps = replace(
        folder.read_statistics(),
        rarely_missing=np.ones(len(reader.columns), bool),
        rarely_unseen=np.ones(len(reader.categories), bool),
    )
    parent = Parent.read(folder)
    sample = reader.from_examples(np.array(parent.plan.sample, object))
    found = inherit_statistics(parent, reader, without_gaps, sample, len(parent.plan.sample))
    learned = {column[0] for column in compress(reader.columns, ~found.rarely_missing)}
    assert learned == {"unit price", "ratings", "history", "tags"}
    assert {"age", "年龄"} <= set(compress(reader.categories, ~found.rarely_unseen))


@pytest.mark.slow
def test_training_counts_an_absent_value_as_its_default(fit, clicks, final_weights):
    table, holes = clicks(500)[0], np.arange(500) % 3 == 0
    gappy = table.assign(x=table["x"].mask(holes), item=table["item"].mask(holes))
    given = {"features__x__default": 9, "features__item__default": "other", "train__max_steps": 16}
    run = fit(gappy, "gappy", **given)
    filled = fit(gappy.fillna({"x": 9, "item": "other"}), "filled", **given)
    assert final_weights(run.model_dir) == final_weights(filled.model_dir)
    embedded = run.model.embeddings("item", values=[None, "other"])
    pd.testing.assert_series_equal(embedded.iloc[0], embedded.iloc[1], check_names=False)
