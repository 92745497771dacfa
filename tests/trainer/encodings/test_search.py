"""What the search finds in tables with a known law. No network is trained."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from widedeep.config import Config
from widedeep.core import WideDeepError
from widedeep.model.spec import NetworkSpec
from widedeep.trainer.encodings.rates import row_sums
from widedeep.trainer.encodings.regression import Regression
from widedeep.trainer.encodings.search import Combination, LabelledRows
from widedeep.trainer.stored.encodings import Target

ROWS = 8000
RANDOM = np.random.default_rng(0)
A, B, C, D = RANDOM.integers(0, 12, (4, ROWS))
USER = RANDOM.integers(0, 400, ROWS)
IDS = pd.DataFrame({"a": A, "b": B, "c": C, "d": D, "user": USER}).map("v{}".format)
PAIR, TRIPLE = RANDOM.normal(size=(12, 12))[A, B], RANDOM.normal(size=(12, 12, 12))[A, B, C]
NOISE = RANDOM.logistic(size=ROWS)


def found(planned, table, labels=("y",), **arguments):
    encodings = planned(table, labels=labels, **arguments).plan.found_encodings
    return [(each.label, each.bins, " ".join(each.features)) for each in encodings]


def test_a_pair_grows_into_a_triple_and_an_id_brings_the_other_categories(planned):
    logits = PAIR + 1.5 * TRIPLE + RANDOM.normal(size=400)[USER]
    names = [name for *_, name in found(planned, IDS.assign(y=logits > NOISE))]
    # The pair gives a and b small effects of their own. d has none.
    assert names == ["user", "a", "b", "a b", "a b c"]


def test_the_search_reads_more_rows_than_the_sample_and_counting_waits_for_it(planned, monkeypatch):
    monkeypatch.setattr("widedeep.trainer.input.split.SAMPLE_ROWS", 100)
    monkeypatch.setattr("widedeep.trainer.input.batches.WINDOW_ROWS", 500)
    monkeypatch.setattr("widedeep.trainer.plan.counting._VALUES_AHEAD", 3 * 500 * (5 + 4))
    plan = planned(IDS.assign(y=PAIR > NOISE), labels=["y"]).plan
    assert [each.features for each in plan.found_encodings] == [("a", "b")]
    by_pair = pd.Series(PAIR > NOISE).groupby([A, B]).agg(["size", "sum"])
    counted = plan.encodings.sums[0].by_fold.sum(1)[:, [0, 2]]
    assert sorted(counted.tolist()) == sorted(by_pair.to_numpy().tolist())
    assert sorted(plan.counts.features["user"].counts) == sorted(np.bincount(USER))


def test_random_labels_and_features_that_only_add_up_give_none(planned):
    table = IDS.assign(y=NOISE > 0, z=A % 2 + B % 3 + NOISE, size=RANDOM.choice(list("sml"), ROWS))
    assert found(planned, table, ["y", "z", "size"]) == []


def test_a_label_of_a_request_is_not_found_through_the_requests_other_rows(planned):
    request = np.arange(ROWS) // 8
    table = IDS.iloc[request].reset_index(drop=True).assign(request=request, y=NOISE[request] > 0)
    assert found(planned, table.assign(x=NOISE[::-1]), overrides={"data.group": "request"}) == []


def test_each_label_gets_its_own_and_numbers_are_binned(planned):
    north, east = RANDOM.random((2, ROWS))
    price = RANDOM.normal(size=(32, 32))[(north * 32).astype(int), (east * 32).astype(int)]
    size = np.array(list("sml"))[np.digitize(PAIR + NOISE / 3, [-0.5, 0.5])]
    table = IDS.assign(north=north, east=east, price=price + NOISE / 3, size=size)
    assert found(planned, table, ["price", "size"])[:2] == [
        (None, 32, "north east"),
        ("size", None, "a b"),
    ]


def test_a_feature_on_one_side_and_a_given_encoding_are_left_alone(planned):
    table = IDS.assign(y=2 * PAIR > NOISE)
    assert found(planned, table, overrides={"features.a.side": "wide"}) == []
    given = {"label": {"column": "y"}, "target_encodings": [{"features": ["b", "a"]}]}
    plan = planned(table, given).plan
    assert (len(plan.config.target_encodings), plan.found_encodings) == (1, [])


def test_a_gain_is_the_fall_in_the_loss_of_a_refitted_regression():
    inputs = RANDOM.normal(size=(2, ROWS)).astype(np.float32)
    inputs[1] += inputs[0]
    labels, weights = inputs[0] + 0.2 * inputs[1] > NOISE, np.ones(ROWS, np.float32)
    model = Regression(inputs[:1], labels.astype(np.float32), weights, 0.5)
    fits = [LogisticRegression().fit(x.T, labels).predict_proba(x.T) for x in (inputs[:1], inputs)]
    before, after = (log_loss(labels, each, normalize=False) for each in fits)
    assert model.loss == pytest.approx(before, rel=1e-4)
    assert model.gains(np.stack([inputs[1], -inputs[1]])) == pytest.approx(
        [before - after, 0], 0.02
    )


@pytest.mark.parametrize(
    ("encodings", "message"),
    [
        ([{"features": ["itme"]}], "Did you mean 'item'"),
        ([{"features": ["item"], "label": "z"}], "'z', which is no label"),
        ([{"features": ["when"]}], "cannot use 'when'"),
        ([{"features": ["item", "item"]}], "uses 'item' twice"),
        ([{"features": ["item"] * 5}], "at most 4"),
        ([{"features": ["item"]}, {"features": ["item"], "label": "y", "bins": 3}], "given twice"),
    ],
)
def test_a_wrong_encoding_is_refused(encodings, message):
    features = {"item": {"type": "categorical"}, "when": {"type": "date"}}
    with pytest.raises(WideDeepError, match=message):
        Config.from_dict(
            {"label": {"column": "y"}, "features": features, "target_encodings": encodings}
        )


@pytest.mark.parametrize("attends", [False, True])
def test_there_is_no_search_beside_a_history(planned, attends):
    item = {"type": "categorical", "shared_embedding": "items"}
    features = {"a": {"type": "categorical"}, "b": item}
    features["past"] = (
        item | {"list": True, "context": True} | ({"attend_to": "b"} if attends else {})
    )
    config = {"label": {"column": "y"}, "features": features, "model": {"auto_crosses": True}}
    table = IDS.assign(y=2 * PAIR > NOISE, past=IDS["c"])
    assert found(planned, table, (), config=config) == [(None, None, "a b")] * (not attends)


def test_binned_numbers_with_few_rows_for_their_inputs_stay_on_the_wide_side(planned):
    north, east = np.random.default_rng(1).random((2, 1500))
    soil = RANDOM.integers(0, 5, (16, 16))[(north * 16).astype(int), (east * 16).astype(int)]
    table = pd.DataFrame({"north": north, "east": east, "depth": soil + NOISE[:1500] / 9})
    plan = planned(table.assign(soil=[f"s{n}" for n in soil]), labels=("soil", "depth")).plan
    # Five classes give an encoding 11 inputs, and a regression gives it 3.
    sides = {(each.label, each.side) for each in plan.found_encodings}
    assert sides == {(None, "wide"), ("depth", "both")}
    layout = NetworkSpec(plan.config, plan.statistics).layout
    assert [each.width for each in layout.wide_encodings.values()] == [11, 3]
    assert [each.width for each in layout.deep_encodings.values()] == [3]


@pytest.mark.parametrize("values", [5, 2000])  # marked in a table, and hashed
def test_a_pair_numbers_its_values_without_gaps(values):
    a, b = np.random.default_rng(1).integers(0, values, (2, 3000))
    first, second = Combination.of(frozenset("a"), 0, a), Combination.of(frozenset("b"), 8, b)
    both = first.joined(second)
    assert (both.features, both.bins) == ({"a", "b"}, 8)
    assert set(both.cells) == set(range(both.size))
    assert len({*zip(a, b, strict=True)}) == len({*zip(a, b, both.cells, strict=True)}) == both.size


@pytest.mark.parametrize("weights", [np.ones(300), np.arange(300) % 4 + 0.5])
def test_the_searchs_rates_equal_those_of_plain_python(weights):
    random = np.random.default_rng(2)
    values, fold, labels = (
        random.zipf(1.5, 300),
        random.integers(0, 3, 300),
        random.normal(size=300),
    )
    target = Target(np.empty(0, int), np.zeros(1), np.ones(1), np.ones(1))
    rows = LabelledRows(target, row_sums(target, labels, weights), fold, fold, 1 - np.eye(3), 3)
    others = [(values == v) & (fold != f) for v, f in zip(values, fold, strict=True)]
    expected = [
        labels[m] @ weights[m] / (sum(weights[m]) + 4) if sum(m) >= 3 else 0 for m in others
    ]
    assert 0 < expected.count(0) < 300
    rates = rows.rates(Combination.of(frozenset("a"), 0, values))
    np.testing.assert_allclose(rates, [expected], atol=1e-6)
