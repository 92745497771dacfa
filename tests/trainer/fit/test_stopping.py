import pytest

from widedeep import api
from widedeep.config import Config, defaults, override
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
    assert overfits(losses, 0.01, patience=6) == expected
    assert not overfits(losses, None, patience=6)


def test_a_long_patience_takes_six_rises_or_three_steep_ones():
    losses = [0.5, 0.503, 0.506, 0.509, 0.512, 0.515, 0.518]
    assert overfits(losses, 0.01, patience=16)
    assert not overfits(losses[:-1], 0.01, patience=16)
    assert overfits([0.5, 0.505, 0.51, 0.521], 0.01, patience=16)
    assert not overfits([0.5, 0.505, 0.51, 0.519], 0.01, patience=16)
    assert not overfits([0.5, 0.55, 0.6], 0.01, patience=16)


@pytest.mark.parametrize(
    ("rows", "train", "is_fresh", "expected"),
    [
        (2000, {}, True, (16, 0.01, 1e-4)),
        (2000, {}, False, (16, None, 1e-4)),
        (10**4, {}, True, (6, 0.001, 1e-4)),
        (10**4, {}, False, (6, None, 1e-4)),
        (1024 * 256, {}, True, (6, 0.001, 1e-3)),  # 800 steps are six validations
        (1024 * 1024, {}, True, (2, 0.001, 1e-3)),  # an epoch is two
        (1024 * 8000, {}, True, (4, 0.001, 5e-4)),  # an epoch is four, of 2,000 steps
        (10**9, {}, True, (6, 0.001, 1e-4)),
        (10**6, {}, False, (6, 0.01, 1e-4)),
        (10**6, {"patience": 9}, True, (9, None, 1e-4)),
        (1024 * 1024, {"min_gain": 0}, True, (2, 0.001, 0)),
    ],
)
def test_the_defaults_of_early_stopping(rows, train, is_fresh, expected):
    config = Config.from_dict({"label": {"column": "y"}, "train": train})
    chosen = defaults.choose_settings(config, rows, 1, {}, is_fresh)
    assert (chosen.train.patience, chosen.train.stop_rise, defaults.min_gain(chosen)) == expected


@pytest.mark.parametrize(
    ("keys", "is_fresh", "is_tried"),
    [
        ({}, True, False),
        ({"features.a.side": "deep"}, True, False),
        ({"crosses": [{"features": ["a", "x"], "side": "both"}]}, True, False),
        ({}, False, True),
        ({"model.auto_crosses": False}, True, True),
        ({"model.type": "wide"}, True, True),
        ({"features.a.side": "wide"}, True, True),
        ({"features.a.list": True}, True, True),
        ({"features.a.type": "text"}, True, True),
        ({"crosses": [{"features": ["a", "x"]}]}, True, True),
        ({"train.wide.optimizer": "adam"}, True, True),
    ],
)
def test_the_wide_rate_is_small_unless_the_wide_side_has_work_of_its_own(keys, is_fresh, is_tried):
    features = {"a": {"type": "categorical"}, "x": {"type": "numeric"}}
    config = Config.from_dict({"label": {"column": "y"}, "features": features})
    config = override(config, {"model.auto_crosses": True} | keys)
    assert defaults.needs_wide_trials(config, 10**4, 1, is_fresh) == is_tried
    rate = defaults.choose_settings(config, 10**4, 1, {}, is_fresh).train.wide.learning_rate
    assert (rate == 0.004) != is_tried
    assert defaults.needs_wide_trials(config, 10**4, 1, is_fresh, doubts_encodings=True)
    is_tried_if_large = is_tried and "model.auto_crosses" not in keys
    assert defaults.needs_wide_trials(config, 10**6, 1, is_fresh) == is_tried_if_large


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
