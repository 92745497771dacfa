import pytest

from widedeep import api
from widedeep.config import Config, defaults
from widedeep.trainer.fit.loop import overfits


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        ([0.6, 0.5, 0.501, 0.503, 0.506], True),
        ([0.6, 0.5, 0.501, 0.503, 0.504], False),  # under 1% above the best
        ([0.6, 0.5, 0.52, 0.51, 0.53], False),  # it fell in between
        ([0.5, 0.6, 0.7], False),  # two rises
        ([-0.8, -0.799, -0.795, -0.79], True),  # an AUC, negated
    ],
)
def test_three_rises_to_one_percent_above_the_best_are_overfitting(losses, expected):
    assert overfits(losses, 0.01) == expected
    assert not overfits(losses, None)


@pytest.mark.parametrize(
    ("rows", "train", "expected"),
    [(10**6, {}, 0.01), (10**6, {"patience": 6}, None), (10**4, {}, None)],
)
def test_it_is_a_default_for_large_tables_only(rows, train, expected):
    config = Config.from_dict({"label": {"column": "y"}, "train": train})
    assert defaults.choose_settings(config, rows, 1, {}).train.stop_rise == expected


@pytest.mark.slow
def test_a_run_that_overfits_stops_before_its_patience_ends(shop_table, tmp_path):
    keys = {"model.members": 1, "model.auto_crosses": False, "train.wide.learning_rate": 0.1}
    keys |= {"train.patience": 99, "train.stop_rise": 0.01, "train.max_steps": 4000}
    table = shop_table(400)[["unit price", "Age", "bought"]]
    result = api.train(train=table, label="bought", set=keys, model_dir=tmp_path)
    assert result.best_step < result.steps < 4000


@pytest.mark.parametrize(
    ("classes", "rows", "is_fresh", "decay"),
    [("abc", 5000, True, 0.6), ("abc", 5001, True, 0), ("ab", 99, True, 0), ("abc", 99, False, 0)],
)
def test_a_fresh_small_multiclass_model_decays_its_weights(classes, rows, is_fresh, decay):
    label = {"column": "y", "classes": list(classes)}
    config = Config.from_dict({"label": label, "features": {"x": {"type": "numeric"}}})
    chosen = defaults.choose_settings(config, rows, 1, {}, is_fresh)
    assert (chosen.train.deep.weight_decay or 0) == decay
