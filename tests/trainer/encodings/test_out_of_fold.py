"""Whose labels a row's target encoding holds, against sums that are taken row by row."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep.config import LabelConfig, TargetEncodingConfig
from widedeep.trainer.encodings.counter import SumCounter
from widedeep.trainer.encodings.rates import row_sums, target_of

ROWS = 600
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "row": np.arange(ROWS),
        "item": RANDOM.integers(40, size=ROWS),
        "y": RANDOM.integers(2, size=ROWS),
        "amount": RANDOM.normal(50, 10, ROWS),
        "size": RANDOM.choice(list("sml"), ROWS, p=[0.5, 0.3, 0.2]),
        "w": RANDOM.integers(0, 4, ROWS).astype(float),
        "request": np.arange(ROWS) // 7,
        "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(ROWS) // 4, unit="D"),
    }
)
ITEMS = TABLE["item"].to_numpy()


def config_of(label=None, members=1, **sections):
    return {
        "label": label or {"column": "y"},
        "features": {"row": {"type": "numeric"}, "item": {"type": "categorical"}},
        "target_encodings": [{"features": ["item"]}],
        "model": {"members": members},
        "train": {"split_time": "none", "split_key": "none"},
    } | sections


def expected(rows, seen, share, weights=1.0):
    """`seen` is [rows, ROWS]. The inputs are two shrunk log odds, and the count."""
    seen = seen & (ITEMS[rows, None] == ITEMS) & (np.ones(ROWS) * weights > 0)
    seen &= seen.sum(1, keepdims=True) >= 3
    positives, negatives = (seen @ ((TABLE["y"] == each) * weights) for each in (1, 0))
    priors = np.array([[2], [20]]) / (4 * share * (1 - share))
    odds = (positives + priors * share) / (negatives + priors * (1 - share))
    return np.column_stack([*np.log(odds * (1 - share) / share), np.log1p(seen.sum(1)) / 3 - 1])


def by_row(rows, values, absent=-1):
    spread = np.full(ROWS, absent)
    spread[rows] = values
    return spread


def share_of(run):
    return run.plan.encodings.targets[0].centre[0]


def test_a_row_reads_the_other_folds_and_a_held_out_row_reads_all(planned):
    run = planned(TABLE, config_of())
    rows, folds, inputs = run.rows(run.split.training)
    fold = by_row(rows, folds)
    assert (len(rows), len(set(folds))) == (540, 10)
    assert share_of(run) == pytest.approx(TABLE["y"][rows].mean(), abs=1e-3)
    seen = (fold >= 0) & (fold != folds[:, None])
    np.testing.assert_allclose(inputs, expected(rows, seen, share_of(run)), atol=1e-5)
    held, _, served = run.rows(run.split.validation, counted=False)
    wanted = expected(held, fold >= 0, share_of(run))
    # Training has hardly seen an unseen item, so one reads the mean over the rows.
    wanted[wanted[:, 2] == -1] = expected(rows, fold >= 0, share_of(run)).mean(0)
    np.testing.assert_allclose(served, wanted, atol=1e-5)


def test_a_member_never_reads_the_rows_that_validate_it_nor_a_rows_group(planned):
    run = planned(TABLE, config_of(members=2, data={"group": "request"}))
    rows, fold, inputs = run.rows(run.split.training)
    assert len(rows) == ROWS
    assert (pd.Series(fold).groupby(TABLE["request"]).nunique() == 1).all()
    for member in (0, 1):
        seen = (fold != fold[:, None]) & (fold % 2 != member)
        wanted = expected(rows, seen, share_of(run))
        np.testing.assert_allclose(inputs[:, member], wanted, atol=1e-5)


def test_a_worker_reads_what_a_lone_trainer_does(planned):
    run = planned(TABLE, config_of(members=5))
    _, _, whole = run.rows(run.split.training)
    rows, _, own = run.rows(run.split.training.share(1, 2))
    np.testing.assert_allclose(own, whole[rows], atol=1e-6)


def test_weights_and_dropped_negatives_count(planned):
    label = {"column": "y", "weight": "w", "sampled_negatives": 0.25}
    run = planned(TABLE, config_of(label, members=2))
    rows, fold, inputs = run.rows(run.split.training)
    weights = (TABLE["w"] * np.where(TABLE["y"], 1, 4)).to_numpy()
    assert share_of(run) == pytest.approx(np.average(TABLE["y"], weights=weights), abs=2e-3)
    seen = (fold != fold[:, None]) & (fold % 2 != 0)
    wanted = expected(rows, seen, share_of(run), weights / weights[weights > 0].mean())
    np.testing.assert_allclose(inputs[:, 0], wanted, atol=1e-5)


@pytest.mark.parametrize("given", [False, True], ids=["the latest validate", "--eval"])
@pytest.mark.parametrize("group", [{}, {"group": "request"}], ids=["rows", "long groups"])
def test_a_dated_row_reads_only_earlier_slices_and_not_its_group(planned, given, group):
    config = config_of(members=2, train={"split_time": "date"}, data=group)
    run = planned(TABLE, config, eval=TABLE[:50] if given else None)
    rows, _, inputs = run.rows(run.split.final.training)
    holdout, seconds = run.split.holdout, TABLE["date"].astype("datetime64[s]").astype(int)
    slices = np.searchsorted([*holdout.cuts, *[holdout.since] * (not given)], seconds, "right")
    assert slices.max() == 10 - given
    reads = pd.Series(slices).groupby(TABLE["request"]).transform("min") if group else slices
    assert (reads < slices).any() == bool(group)
    seen = slices < np.asarray(reads)[:, None]
    np.testing.assert_allclose(inputs, expected(rows, seen, share_of(run)), atol=1e-5)
    _, _, served = run.rows(run.split.final.training, counted=False)
    np.testing.assert_allclose(served, expected(rows, slices >= 0, share_of(run)), atol=1e-5)


def test_each_label_has_rates_of_its_own_from_the_rows_that_have_it(planned):
    table = TABLE.assign(amount=TABLE["amount"].mask(TABLE["row"] % 3 == 0))
    encodings = [{"features": ["item"], "label": name} for name in ("amount", "size")]
    labels = {"y": {}, "amount": {}, "size": {}}
    run = planned(table, config_of(members=5, labels=labels, target_encodings=encodings))
    _, _, amounts, sizes = run.rows(run.split.training, counted=False)
    scores = (table["amount"] - table["amount"].mean()) / table["amount"].std(ddof=0)
    sums, counts = (scores.groupby(ITEMS).transform(how) for how in ("sum", "count"))
    np.testing.assert_allclose(amounts[:, 0], sums / (counts + 2) * (counts >= 3), atol=1e-5)
    small = (table["size"] == "s").groupby(ITEMS).transform("mean")
    assert sizes.shape[1] == 2 * 3 + 1
    assert np.corrcoef(sizes[:, 0], small)[0, 1] > 0.98


def test_a_table_holds_no_value_of_fewer_rows_than_the_least_count(planned):
    """A value of many rows, of which one has the label, would give that label away too."""
    items = np.append(np.repeat([1, 2, 3, 4], [1, 2, 3, 9]), np.zeros(ROWS - 15, int))
    table = TABLE.assign(item=items, amount=TABLE["amount"].mask(TABLE["row"].between(7, 14)))
    encodings = [{"features": ["item"]}, {"features": ["item"], "label": "amount"}]
    config = config_of(members=5, labels={"y": {}, "amount": {}}, target_encodings=encodings)
    run = planned(table, config)
    assert [len(each.keys) for each in run.plan.statistics.encodings] == [3, 2]
    _, _, clicks, amounts = run.rows(run.split.training, counted=False)
    assert len(np.unique(clicks[:3], axis=0)) == 1
    assert (amounts[6] == amounts[0]).all()
    assert (clicks[6] != clicks[0]).any()
    config["model"]["encoding_min_count"] = 1
    assert [len(each.keys) for each in planned(table, config).plan.statistics.encodings] == [5, 5]


def test_spellings_lists_and_bins_make_one_key_and_an_absent_value_reads_the_mean(planned):
    table = TABLE.assign(
        item=np.where(ITEMS % 2, "Paris", "Rome"), tags=np.where(ITEMS % 3, "a|b", "c")
    )
    config = config_of(members=5)
    config["features"]["tags"] = {"type": "categorical", "list": True, "separator": "|"}
    config["target_encodings"] = [{"features": ["item", "tags", "row"], "bins": 2}]
    run = planned(table, config)
    spec = run.spec
    tensors = {
        "item": tf.constant(["Paris", "PARIS", "Paris", "Paris", "Paris", ""]),
        "tags": tf.constant([["a", "b"], ["b", "a"], ["a", "b"], ["a", "b"], ["c", ""], ["c", ""]]),
        "row": tf.constant([0.0, 0, 299, 300, 0, 0]),
    }
    [part] = spec.layout.encodings
    inputs = spec.transform(spec.reader.from_tensors(tensors))[part].numpy()
    assert [(each == inputs[0]).all() for each in inputs[:5]] == [True, True, True, False, False]
    _, _, served = run.rows(run.split.training, counted=False)
    np.testing.assert_allclose(inputs[5], served.mean(0), atol=1e-5)


def test_the_counter_keeps_the_frequent_keys_exactly_in_bounded_memory():
    label = LabelConfig(column="y", classes=("0", "1"))
    target = target_of(label, np.array([0.0, 1.0]), np.ones(2))
    counter = SumCounter(TargetEncodingConfig(features=("a",), min_count=3, max_size=10), target, 2)
    random, positives = np.random.default_rng(0), np.zeros(10)
    for _ in range(30):
        keys = np.append(np.arange(10).repeat(4), random.integers(100, 2**60, 500))
        labels = random.integers(2, size=len(keys)).astype(float)
        counter.add(keys, keys % 2, row_sums(target, labels, np.ones(len(keys))))
        positives += labels[:40].reshape(10, 4).sum(1)
        assert len(counter._keys) == 20
    table, sums = counter.finish(np.empty((1, 0)))
    assert table.keys.tolist() == list(range(10))
    assert sums.by_fold.sum(1).tolist() == [[120, 120, each] for each in positives]
    assert sums.rows == 30 * 540
