import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.trainer.model_dir import ModelDir

STILL = {f"train__{part}__learning_rate": 1e-12 for part in ("wide", "deep", "embeddings")}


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

    _, blueprint, _ = ModelDir(today.model_dir).trained()
    assert list(blueprint.schema.classes) == ["1", "0"]
    assert [(f.name, f.kind) for f in blueprint.schema.features][::2] == [
        ("x", "float"),
        ("extra", "int64"),
    ]
    assert len(blueprint.statistics.vocabularies["item"]) == 10
    probe = pd.DataFrame(
        {"item": [f"i{n}" for n in range(13)], "x": np.linspace(-2, 2, 13), "extra": 1}
    )
    before, after = (answers(run.model_dir, probe)["logits"] for run in (yesterday, today))
    assert before.std() > 1
    np.testing.assert_allclose(after, before, atol=1e-4)

    with pytest.raises(api.WideDeepError, match=r"cannot change label\.classes"):
        fit(table, "other", warm_start=yesterday.model_dir, label__classes=[0, 1])


def test_every_feature_type_is_carried_over(shop_model, shop_table, answers, tmp_path):
    still = {key.replace("__", "."): value for key, value in STILL.items()}
    result = api.train(
        train=shop_table(500, seed=2),
        warm_start=shop_model.model_dir,
        model_dir=tmp_path,
        # A step would move the norms' moments, so the start itself must come out best or equal.
        set=still | {"train.max_steps": 1, "train.average_steps": 0},
    )
    start = ModelDir(tmp_path).weights("best-0")
    earlier = ModelDir(shop_model.model_dir).trained()[2]
    assert result.steps == 1
    for name in ("dense0.scaled", "curves8.rises", "norm1.mean", "wide.wide"):
        then, now = (np.load(folder / f"{name}.npy") for folder in (earlier, start))
        assert then.any()
        assert np.array_equal(np.sort(now, None), np.sort(then, None))
