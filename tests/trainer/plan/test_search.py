import numpy as np
import pytest
import tensorflow as tf

from widedeep.config import Config
from widedeep.core.tasks import default_task
from widedeep.model.features import FeatureValues
from widedeep.model.features.reader import FeatureReader
from widedeep.model.statistics import Statistics
from widedeep.trainer.crosses import find_crosses, search, search_rows
from widedeep.trainer.crosses.additive import AdditiveModel
from widedeep.trainer.plan.statistics import describe_numbers

ROWS = 12_000
SIZES = {"user": 150, "shop": 20, "item": 120, "day": 7, "size": 3}


class Table:
    """Random categories, of the given numbers of values, and the number `x`."""

    def __init__(self, sizes=SIZES, rows=ROWS, seed=0):
        self.random, self.rows = np.random.default_rng(seed), rows
        self.keys = {name: self.random.integers(size, size=rows) for name, size in sizes.items()}
        self.x = self.random.normal(size=rows)

    def effect(self, *names, width=1):
        """A random effect for each combination of values: [rows, width]."""
        keys = np.stack([self.keys[name] for name in names])
        cells = np.ravel_multi_index(keys, keys.max(1) + 1)
        return self.random.normal(size=(cells.max() + 1, width))[cells]

    def additive(self, width=1):
        return sum(self.effect(name, width=width) for name in self.keys) / 2 + self.x[:, None] / 2

    def labels(self, logits, classes):
        if not classes:
            values = logits[:, 0] + self.random.normal(size=self.rows)
            return (values - values.mean()) / values.std()
        logits = np.pad(logits, [(0, 0), (classes - logits.shape[1], 0)])
        return np.argmax(logits + self.random.gumbel(size=logits.shape), 1)

    def search(self, targets, classes=2, weights=None, total_rows=None, features=(), **sections):
        task = default_task([f"c{n}" for n in range(classes)])
        label = {"column": "y", "task": task.schema_name, "kind": "bytes" if classes else "float"}
        label |= {"classes": task.classes} if classes else {}
        all_features = {name: {"type": "categorical", "kind": "int64"} for name in self.keys}
        all_features |= {"x": {"type": "numeric", "kind": "float"}, **dict(features)}
        config = Config.from_dict({"label": label, "features": all_features, **sections})
        reader = FeatureReader(config)
        numbers = np.tile(np.float32(self.x)[:, None], len(reader.numbers))
        keys = np.stack([self.keys[name] for name in reader.categories], 1)
        values = FeatureValues(numbers=tf.constant(numbers), keys=tf.constant(keys))
        described = describe_numbers(numbers, [64] * len(reader.numbers), 10)
        statistics = Statistics(*described, {}, np.zeros(0), 1.0)
        weights = np.ones(self.rows) if weights is None else weights
        cut = self.rows * 3 // 4
        return find_crosses(
            reader,
            statistics,
            values.rows(0, cut),
            values.rows(cut, self.rows),
            (targets[:cut], targets[cut:]),
            (weights[:cut], weights[cut:]),
            task,
            total_rows or self.rows,
        )


def pairs(found):
    return [set(each.cross.features) for each in found]


@pytest.fixture
def table():
    return Table()


@pytest.fixture
def planted(table):
    return table.labels(table.additive() + table.effect("user", "day"), 2)


@pytest.mark.parametrize(("classes", "width"), [(0, 1), (2, 1), (3, 3), (12, 12)])
def test_planted_pairs_are_found_strongest_first(table, classes, width):
    logits = table.additive(width) + table.effect("item", "size", width=width) * 0.7
    logits += table.effect("shop", "day", width=width) * 1.2
    found = table.search(table.labels(logits, classes), classes)
    assert pairs(found) == [{"shop", "day"}, {"item", "size"}]


def test_the_gain_is_the_share_of_the_loss_that_the_cross_removes(table):
    """An effect of variance 1 beside noise of variance 1 is half of the squared error."""
    [found] = table.search(table.labels(table.effect("item", "size"), 0), classes=0)
    assert found.gain == pytest.approx(0.4, abs=0.1)  # the two features alone explain a third


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("strength", [0, 1, 4])
@pytest.mark.slow
def test_noise_and_additive_effects_give_none(classes, strength):
    table = Table(seed=classes + strength)
    table.keys["chain"] = table.keys["user"] // 10
    table.keys["copy"] = table.keys["item"]
    logits = strength * table.additive(3 if classes == 3 else 1)
    assert table.search(table.labels(logits, classes), classes) == []


def test_the_best_of_many_pairs_of_noise_is_not_taken():
    table = Table({f"c{n}": 12 for n in range(30)}, rows=600)
    assert table.search(table.random.integers(2, size=600)) == []


def test_a_label_without_noise_that_is_additive_gives_none(table):
    table.keys["chain"] = table.keys["user"] // 10
    values = sum(table.effect(name) for name in table.keys)[:, 0]
    assert table.search(values / values.std(), classes=0) == []


def test_an_effect_that_the_validation_rows_lack_is_not_taken(table):
    in_training = np.arange(ROWS)[:, None] < ROWS * 3 // 4
    assert table.search(table.labels(2 * table.effect("user", "day") * in_training, 2)) == []


def test_a_copy_of_a_chosen_pair_is_not_taken(table, planted):
    table.keys["weekday"] = table.keys["day"]
    assert len(table.search(planted)) == 1


def test_an_id_is_crossed_with_a_number(table):
    labels = table.labels(2 * table.effect("item") * np.sign(table.x)[:, None], 2)
    assert pairs(table.search(labels)) == [{"item", "x"}]


@pytest.mark.parametrize(
    "feature", [{"type": "date"}, {"type": "numeric", "list": True, "length": 2}]
)
def test_dates_and_vectors_are_not_crossed(table, feature):
    labels = table.labels(2 * table.effect("item") * np.sign(table.x)[:, None], 2)
    assert table.search(labels, features={"x": {"kind": "int64", **feature}}) == []


def test_few_combinations_are_left_to_the_deep_side_if_there_is_one(table):
    labels = table.labels(table.effect("day", "size"), 2)
    assert table.search(labels) == []
    assert pairs(table.search(labels, model={"type": "wide"})) == [{"day", "size"}]


def test_a_deep_model_gets_none(table, planted):
    assert table.search(planted, model={"type": "deep"}) == []


def test_a_given_cross_is_not_found_again_under_any_name(table, planted):
    table.keys["weekday"] = table.keys["day"]
    assert table.search(planted, crosses=[{"features": ["day", "user"]}]) == []


@pytest.mark.parametrize("slight", [0.0, 0.001])
def test_weights_decide_which_rows_count(table, slight):
    first = table.random.random(ROWS) < 0.5
    effects = np.where(first[:, None], table.effect("shop", "day"), table.effect("item", "size"))
    labels = table.labels(effects, 2)
    for rows, expected in ((first, {"shop", "day"}), (~first, {"item", "size"})):
        assert pairs(table.search(labels, weights=np.where(rows, 50, slight))) == [expected]


def test_rows_that_lack_the_label_are_left_out(table, planted):
    weights = np.arange(ROWS) % 5
    labels = np.where(weights, planted, -1)
    assert pairs(table.search(labels, weights=weights)) == [{"user", "day"}]
    assert table.search(labels, weights=0 * weights) == []


def test_one_class_gives_none(table):
    assert table.search(np.zeros(ROWS, int)) == []


def test_the_same_rows_give_the_same_answer(table, planted):
    assert table.search(planted) == table.search(planted) != []


def test_buckets_allow_for_the_pairs_of_all_rows():
    table = Table({"user": 3000, "day": 7, "shop": 20})
    table.keys["user"] = table.random.zipf(1.3, ROWS) % 100_000
    labels = table.labels(table.effect("user", "day") + table.effect("shop", "day"), 2)

    def buckets(total_rows):
        found = table.search(labels, total_rows=total_rows)
        return {min(set(f.cross.features) - {"day"}): f.cross.hash_buckets for f in found}

    seen = len(set(zip(table.keys["user"], table.keys["day"], strict=True)))
    few, many = buckets(ROWS), buckets(100 * ROWS)
    assert few["shop"] == many["shop"] == 1024  # 140 pairs, all seen
    assert 4 * seen <= few["user"] <= 8 * seen
    assert many["user"] >= 16 * few["user"]
    assert buckets(10**12)["user"] == 1 << 22


def test_a_cross_whose_weights_would_not_fit_is_left_out(table):
    """1,000 classes and 5 members leave 838 buckets, which 140 pairs fit and 1,050 do not."""
    logits = table.effect("user", "day", width=3) + table.effect("shop", "day", width=3)
    [found] = table.search(table.labels(logits, 3), classes=1000, model={"members": 5})
    assert (set(found.cross.features), found.cross.hash_buckets) == ({"shop", "day"}, 838)


def test_the_work_is_bounded_and_goes_to_the_strongest_features(monkeypatch):
    table = Table({f"c{n}": 12 for n in range(40)})
    labels = table.labels(table.effect("c31") + table.effect("c38") + table.effect("c31", "c38"), 2)
    monkeypatch.setattr(search, "_FIT_BUDGET", 42 * 4000)
    monkeypatch.setattr(search, "_SCREEN_BUDGET", 10 * 4000)
    screened, promise = [], AdditiveModel.promise

    def counted(model, cells):
        screened.append(len(cells.of_row))
        return promise(model, cells)

    monkeypatch.setattr(AdditiveModel, "promise", counted)
    assert pairs(table.search(labels)) == [{"c31", "c38"}]
    assert screened == [4000] * 10


@pytest.mark.parametrize(
    ("columns", "rows", "expected"),
    [(2, 1000, (750, 250)), (2, 10**9, (196_608, 65_536)), (1024, 10**9, (6144, 2048))],
)
def test_samples_shrink_as_columns_grow(columns, rows, expected):
    features = {f"c{n}": {"type": "categorical", "kind": "bytes"} for n in range(columns)}
    label = {"column": "y", "task": "regression", "kind": "float"}
    reader = FeatureReader(Config.from_dict({"label": label, "features": features}))
    assert search_rows(reader, rows) == expected
