"""Columns of whole numbers whose names say nothing."""

import logging

import numpy as np
import pytest

from widedeep.data.inference.infer import infer_config

ROWS = 4000


def popular(random, count):
    shares = 1 / np.arange(3, count + 3)
    return random.choice(count, ROWS, p=shares / shares.sum())


IDS = {
    "numbered": lambda random: random.integers(0, 120, ROWS),
    "few": lambda random: random.integers(1, 30, ROWS),
    "by popularity": lambda random: popular(random, 300),
    "like seconds": lambda random: random.integers(1.1e9, 1.7e9, 600)[
        random.integers(0, 600, ROWS)
    ],
    "scattered": lambda random: random.integers(100_000, 300_000, 400)[popular(random, 400)],
}
QUANTITIES = {
    "bell": lambda random: random.normal(40, 12, ROWS).clip(18).astype(int),
    "counts": lambda random: random.poisson(random.gamma(1, 4, ROWS)),
    "round": lambda random: 50 * random.lognormal(2, 0.8, ROWS).astype(int),
    "wide": lambda random: random.lognormal(8, 1, ROWS).astype(int),
    "mostly zero": lambda random: (
        random.integers(1, 5000, 60)[popular(random, 60)] * (random.random(ROWS) < 0.2)
    ),
}


def type_of(values, logits, random, regression=False):
    noisy = logits + random.logistic(size=ROWS)
    table = {"c": values, "y": noisy if regression else noisy > 0}
    return infer_config(table, label="y").config.features["c"].type


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("shape", IDS)
def test_values_with_effects_of_their_own_are_ids(shape, regression, caplog):
    caplog.set_level(logging.INFO, "widedeep")
    random = np.random.default_rng(0)
    values = IDS[shape](random)
    distinct, codes = np.unique(values, return_inverse=True)
    effects = random.normal(0, 1.2, len(distinct))[codes]
    assert type_of(values, effects, random, regression) == "categorical"
    assert "'c' is categorical: whole numbers, but held-out rows" in caplog.text


@pytest.mark.parametrize("shape", ["numbered", "scattered"])
def test_ids_that_say_nothing_alone_are_known_by_their_spread(shape):
    random = np.random.default_rng(0)
    assert type_of(IDS[shape](random), 0, random) == "categorical"


@pytest.mark.parametrize("effect", ["none", "rising", "bent", "wavy"])
@pytest.mark.parametrize("shape", QUANTITIES)
def test_quantities_stay_numbers(shape, effect):
    for seed in range(3):
        random = np.random.default_rng(seed)
        values = QUANTITIES[shape](random)
        rank = np.searchsorted(np.sort(values), values) / ROWS
        logits = {
            "none": 0,
            "rising": 3 * rank,
            "bent": 8 * (rank - 0.5) ** 2,
            "wavy": np.sin(12 * rank),
        }
        assert type_of(values, logits[effect], random) == "numeric"


def test_lists_of_one_length_are_ids_or_a_vector_by_the_label():
    random = np.random.default_rng(0)
    lists = random.integers(0, 100, (ROWS, 3))
    assert type_of(lists, random.normal(size=100)[lists].sum(1), random) == "categorical"
    assert type_of(lists, lists[:, 0] / 20 - 2.5, random) == "numeric"


@pytest.mark.parametrize("wrong", [0.0, 0.015])
def test_a_leak_is_seen_through_some_wrong_rows_and_a_strong_feature_is_none(wrong, caplog):
    random = np.random.default_rng(0)
    y = random.random(ROWS) < 0.1
    noisy = y ^ (random.random(ROWS) < wrong)
    table = {
        "paid": np.where(noisy, random.random(ROWS), np.nan),
        "refund": noisy * random.random(ROWS),
        "status": np.where(noisy, "closed", random.choice(["open", "new"], ROWS)),
        "strong": random.normal(2 * y),
        "sparse": np.where(random.random(ROWS) < 0.1 + 0.6 * y, 1.5, np.nan),
    }
    infer_config(table | {"y": y}, label="y")
    leaks = [r.getMessage().split("'")[1] for r in caplog.records if "--include" in r.getMessage()]
    assert leaks == ["paid", "refund", "status"]
