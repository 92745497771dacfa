import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.trainer.stored.model_dir import ModelDir

STILL = {f"train__{part}__learning_rate": 1e-12 for part in ("wide", "deep", "embeddings")}


@pytest.mark.slow
def test_rows_follow_their_tokens_into_a_new_vocabulary(fit, clicks, answers):
    yesterday = fit(
        clicks(3000, items=range(8))[0],
        "yesterday",
        label__classes=[1, 0],
        model__members=2,
        train__max_steps=200,
    )
    # Today has other items in another order, a new column, and only whole numbers in x.
    table = clicks(1000, seed=1, items=[11, 10, 10, 7, 7, 7, 6, 3])[0]
    table = table.assign(x=table["x"].round().astype(int), extra=np.arange(1000) % 7)
    today = fit(table, warm_start=yesterday.model_dir, train__max_steps=1, **STILL)

    schema = api.inspect(today.model_dir).schema
    assert list(schema.classes) == ["1", "0"]
    assert [(f.name, f.kind) for f in schema.features][::2] == [
        ("x", "float"),
        ("extra", "int64"),
    ]
    assert len(ModelDir(today.model_dir).read_statistics().vocabularies["item"]) == 10
    then, now = (run.model.embeddings("item") for run in (yesterday, today))
    assert set(now.index) == {*then.index, "i10", "i11"}
    np.testing.assert_allclose(now.loc[then.index], then, atol=1e-4)
    probe = pd.DataFrame({"item": now.index, "x": np.linspace(-2, 2, 10), "extra": 1})
    before, after = (answers(run.model_dir, probe)["logits"] for run in (yesterday, today))
    assert before.std() > 1
    np.testing.assert_allclose(after, before, atol=1e-4)

    with pytest.raises(api.WideDeepError, match=r"cannot change label\.classes"):
        fit(table, "other", warm_start=yesterday.model_dir, label__classes=[0, 1])


@pytest.mark.slow
def test_a_moved_range_is_learned_and_the_old_one_scores_as_before(fit, clicks, answers):
    old = clicks(2000)[0]
    old["x"] = old["x"].mask(old.index % 10 == 0)
    keys = {"crosses": [{"features": ["x", "item"], "hash_buckets": 1000}], "train__max_steps": 96}
    yesterday = fit(old, "yesterday", model__activation="tanh", **keys)
    # Some values fall below the old range, some above it, and some crowd one of its bins.
    new, signal = clicks(3000, seed=1)
    x = new["x"].to_numpy()
    new["x"] = np.choose(new.index % 3, [x - 20, x + 20, x / 1000 + 2.5])
    today = fit(new, warm_start=yesterday.model_dir, **keys)
    counts = [len(ModelDir(r.model_dir).read_statistics().knots[0]) for r in (yesterday, today)]
    assert counts[1] > 1.8 * counts[0]

    after = answers(today.model_dir, new)["logits"][:, 0]
    for part in (0, 1):
        rows = (new.index % 3 == part) & (new["item"] == "i1")
        assert np.corrcoef(after[rows], signal[rows])[0, 1] > 0.8

    still = fit(
        new, "still", warm_start=yesterday.model_dir, **keys | {"train__max_steps": 1}, **STILL
    )
    probe = old[~(old["x"].abs() > 2.7)]
    before, after = (answers(run.model_dir, probe)["logits"] for run in (yesterday, still))
    assert before.std() > 1
    np.testing.assert_allclose(after, before, atol=1e-4)


def test_every_feature_type_is_carried_over(shop_model, shop_table, answers, tmp_path, monkeypatch):
    # New labels would rightly change the target encodings, so none is counted.
    monkeypatch.setattr("widedeep.trainer.plan.encodings.EncodingCounter.add", lambda *_: None)
    still = {key.replace("__", "."): value for key, value in STILL.items()}
    api.train(
        train=shop_table(500, seed=2),
        warm_start=shop_model.model_dir,
        model_dir=tmp_path,
        set=still | {"train.max_steps": 1, "train.average_steps": 0, "train.count_decay": 1},
    )
    old, new = (ModelDir(path).read_statistics() for path in (shop_model.model_dir, tmp_path))
    assert old.vocabularies["item"].tolist() != new.vocabularies["item"].tolist()
    # The step has moved the norms' moments, so the weights from before it are compared.
    probe = shop_table(300, seed=4)
    after = answers(tmp_path, probe, weights="best-0")["logits"]
    before = answers(shop_model.model_dir, probe)["logits"]
    assert before.std() > 0.5
    np.testing.assert_allclose(after, before, atol=1e-5)
