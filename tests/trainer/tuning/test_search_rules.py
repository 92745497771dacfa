"""The space, the sampler, pruning and the config file. Nothing here trains."""

import pytest

from widedeep.config import Config, defaults, override
from widedeep.core import WideDeepError
from widedeep.data.inference.config_text import write_config
from widedeep.trainer.tuning.budget import is_hopeless
from widedeep.trainer.tuning.space import default_choices, propose, search_space
from widedeep.trainer.tuning.study_dir import Study, Trial

TABLE = Config.from_dict(
    {
        "label": {"column": "y"},
        "features": {"x": {"type": "numeric"}, "item": {"type": "categorical"}},
    }
)
HISTORY = {
    "features.seen.type": "categorical",
    "features.seen.list": True,
    "features.seen.attend_to": "item",
}
WIDE = {"train.wide.learning_rate", "train.wide.l2"}
EMBEDDINGS = {"train.embeddings.learning_rate", "train.embeddings.weight_decay"}
DEEP = {"train.deep.learning_rate", "train.deep.weight_decay", "model.dropout"}
SHAPE = {"model.hidden_units", "model.activation", "model.embedding_dim"}
EVERY_KEY = {*WIDE, *EMBEDDINGS, *DEEP, *SHAPE, "train.batch_size"}


def space_of(keys, keeps_shape=False):
    given = override(TABLE, keys)
    resolved = defaults.choose_settings(given, rows=30_000, numbers=1, vocabularies={})
    space = search_space(given, resolved, keeps_shape=keeps_shape, keeps_batch_size=False)
    return given, resolved, space


@pytest.mark.parametrize(
    ("keys", "left_out"),
    [
        ({}, set()),
        ({"model.activation": "relu", "train.wide.l2": 0}, {"model.activation", "train.wide.l2"}),
        ({"model.type": "wide"}, DEEP | EMBEDDINGS | SHAPE),
        ({"model.type": "deep"}, WIDE),
        ({"model.block": "other"}, {"model.dropout", "model.hidden_units", "model.activation"}),
        ({"features.item.side": "wide"}, EMBEDDINGS | {"model.embedding_dim"}),
        ({"train.max_steps": 100}, {"train.batch_size"}),
        (HISTORY, set()),
        (HISTORY | {"features.item.embedding_dim": 32}, {"model.embedding_dim"}),
    ],
)
def test_only_open_keys_that_matter_are_searched(keys, left_out):
    assert space_of(keys)[2].keys() == EVERY_KEY - left_out


def test_a_warm_start_keeps_its_shape():
    assert space_of({}, keeps_shape=True)[2].keys() == EVERY_KEY - SHAPE


@pytest.mark.parametrize(
    "keys",
    [{}, HISTORY, {"train.deep.optimizer": "ftrl"}, {"train.wide.optimizer": "adam"}],
)
def test_every_value_is_valid_and_the_default_is_among_them(keys):
    given, resolved, space = space_of(keys)
    for key, values in space.items():
        assert len({override(given, {key: value}).model_dump_json() for value in values}) == len(
            values
        )
    chosen = {key: space[key][index] for key, index in default_choices(space, resolved).items()}
    assert (chosen["train.batch_size"], chosen["model.hidden_units"]) == (512, [128, 64])
    assert chosen["train.embeddings.learning_rate"] == resolved.train.embeddings.learning_rate


def search(space, loss, trials):
    first = dict.fromkeys(space, 0)
    study = Study(space=space, trials=[Trial(number=0, choices=first, score=loss(first))])
    while len(study.trials) < trials and (choices := propose(study, float, seed=0)):
        study.trials.append(Trial(number=len(study.trials), choices=choices, score=loss(choices)))
    return study.trials


def test_a_small_space_is_tried_once_and_quietly(capfd, recwarn):
    trials = search({"a": [1, 2], "b": [1, 2, 3]}, lambda choices: 1.0, trials=99)
    assert sorted((t.choices["a"], t.choices["b"]) for t in trials) == [
        (a, b) for a in range(2) for b in range(3)
    ]
    assert capfd.readouterr().err == ""
    assert not recwarn


def test_proposals_move_towards_low_losses():
    space = {key: list(range(7)) for key in "abcd"}
    trials = search(space, lambda choices: sum((n - 5) ** 2 for n in choices.values()), trials=40)
    # A random choice has a mean loss of 4 * (25 + 16 + 9 + 4 + 1 + 0 + 1) / 7 = 32.
    assert sum(trial.score for trial in trials[-10:]) / 10 < 16


def curve(*losses, every=1.0):
    return [(every * (index + 1), loss) for index, loss in enumerate(losses)]


@pytest.mark.parametrize(
    ("tried", "hopeless"),
    [
        (curve(0.9, 0.8, 0.79, 0.78), True),  # 0.78 - 2 * 0.02 is above 0.4
        (curve(1.2, 1.0, 0.85, 0.7), False),  # behind, but 0.7 - 2 * 0.3 is below 0.4
        (curve(0.5, 0.44, 0.44, 0.44), False),  # flat, but ahead at this epoch
        (curve(0.9, 0.9, every=4), False),  # too few validations
        (curve(*[0.9] * 10, every=0.25), False),  # many steps, but not yet half of 6 epochs
        (curve(*[0.9] * 12, every=0.25), True),
    ],
)
def test_pruning_compares_by_epoch_and_spares_a_slow_learner(tried, hopeless):
    assert is_hopeless(tried, [curve(0.7, 0.6, 0.5, 0.45, 0.42, 0.4, 0.41)]) == hopeless


def test_only_an_unedited_config_is_replaced(tmp_path):
    file = tmp_path / "best.toml"
    odd = override(TABLE, {'features.a "b"\x1b[2J.c\n\u2028年.type': "numeric"})
    for config in (TABLE, odd, odd):
        write_config(config, file)
        assert Config.load(file) == config
    file.write_text(edited := "# mine\n" + file.read_text())
    with pytest.raises(WideDeepError, match="is not as tune wrote it"):
        write_config(TABLE, file)
    assert file.read_text() == edited
