import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.api._estimator_inputs import config_of
from widedeep.data.inference.infer import infer_config

ROWS = 3000
RANDOM = np.random.default_rng(0)
X, DRAW = RANDOM.normal(size=ROWS), RANDOM.random(ROWS)
CLICK = (RANDOM.random(ROWS) < 0.2).astype(int)
PRICE = np.exp(RANDOM.normal(5, size=ROWS)).round(2)
SPENT = CLICK * PRICE
ANIMAL = RANDOM.choice(["cat", "dog", "eel", "fox"], ROWS)
ITEM = RANDOM.integers(40, size=ROWS)
BOUGHT = CLICK * (DRAW < 0.15)


def history(holds):
    before = RANDOM.integers(40, size=(ROWS, 4)).tolist()
    rows = zip(before, ITEM, holds, strict=True)
    return ["|".join(f"f{n}" for n in [*past, *[item] * bool(has)]) for past, item, has in rows]


def table(label, column):
    items = [f"f{n}" for n in ITEM]
    return pd.DataFrame({"noise": X[::-1], "item": items, "c": column, "y": label})


@pytest.mark.parametrize(
    ("label", "column", "how"),
    [
        (CLICK, 1 - CLICK, "a copy"),
        (CLICK, CLICK ^ (DRAW < 0.005), "a copy"),
        (CLICK, np.where(CLICK, np.where(X > 0, "paid", "sent"), ANIMAL), "a recoding"),
        (ANIMAL, np.unique(ANIMAL, return_inverse=True)[1] * 7 % 5, "a recoding"),
        (PRICE, PRICE * 100, "a recoding"),
        (PRICE, np.where(PRICE > 999, np.inf, PRICE), "a recoding"),
        (PRICE, -np.log(PRICE).round(3), "a recoding"),
        (PRICE, np.digitize(PRICE, [50, 100, 200, 400]), "a recoding"),
        (CLICK, BOUGHT, "set only after"),
        (CLICK, np.where(BOUGHT, "yes", "no"), "set only after"),
        (np.where(CLICK, "click", "no_click"), BOUGHT * PRICE, "set only after"),
        (SPENT, BOUGHT, "set only after"),
        (CLICK, np.where(BOUGHT, PRICE, np.nan), "filled only"),
        (CLICK, np.where(CLICK, None, ANIMAL), "filled only"),
        (CLICK, history(CLICK), "already holds the 'item'"),
    ],
)
def test_a_leak_is_left_out(label, column, how):
    inferred = infer_config(table(label, column), label="y")
    assert list(inferred.config.features) == ["noise", "item"]
    assert how in inferred.choices["c"].reason


@pytest.mark.parametrize(
    ("label", "column"),
    [
        (3 * X + DRAW / 100, X),
        (3 * ITEM + DRAW, ITEM),
        (SPENT, PRICE),
        ((X + DRAW > 1).astype(int), X),
        ((X > 0).astype(int), X),
        (CLICK, CLICK ^ (DRAW < 0.05)),
        (CLICK, BOUGHT | (DRAW > 0.995)),
        # All of a rare outcome's rows meet a condition, but so do many more.
        ((DRAW < 0.01).astype(int), np.where(DRAW < 0.04, "transfer", "card")),
        (ANIMAL, np.where(ANIMAL == "eel", "fish", "mammal")),
        (CLICK, history(CLICK * (DRAW < 0.6))),
        # The label of an entity is validated on other entities.
        (ITEM % 2, [f"p{n}" for n in ITEM]),
    ],
)
def test_a_strong_column_stays(label, column):
    assert "c" in infer_config(table(label, column), label="y").config.features


def test_the_user_may_keep_a_leak(tmp_path):
    rows = table(CLICK, BOUGHT)
    assert "c" not in api.init(data=rows, label="y", categorical=["c"]).config.features
    included = api.convert(input=rows, label="y", include=["C"], output=tmp_path).config
    assert "c" in included.features
    assert "c" in infer_config(rows, config=included).config.features
    assert "c" in api.init(data=tmp_path, label="y").config.features
    assert "c" in config_of(rows, "y", {}).features
    with pytest.raises(api.WideDeepError, match="both --ignore and --include"):
        api.init(data=rows, label="y", include=["c"], ignore=["c"])
    with pytest.raises(api.WideDeepError, match="no column 'd'"):
        api.init(data=rows, label="y", include=["d"])
