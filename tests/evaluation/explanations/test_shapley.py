from itertools import permutations

import numpy as np
import pytest

from widedeep.evaluation.explanations.shapley import AllCoalitions, SampledOrders, shapley_plan


def values_of(plan, game):
    # In two parts, as a wide table's coalitions are asked for.
    coalitions = np.concatenate([plan.coalitions(0, 3), plan.coalitions(3, plan.count + 5)])
    assert not coalitions[0].any() and coalitions[-1].all()
    return plan.shapley_values(np.array([[float(game(members)) for members in coalitions]]))[0]


def test_the_glove_game():
    """One left glove and two right ones make one pair."""
    found = values_of(AllCoalitions(3), lambda has: has[0] and (has[1] or has[2]))
    np.testing.assert_allclose(found, [2 / 3, 1 / 6, 1 / 6])


def test_all_coalitions_give_the_mean_gain_over_all_orders():
    worth = np.random.default_rng(0).normal(size=32)
    gains = np.zeros(5)
    for order in permutations(range(5)):
        sets = np.cumsum([0, *(2**player for player in order)])
        gains[list(order)] += np.diff(worth[sets]) / 120
    found = values_of(AllCoalitions(5), lambda has: worth[has @ 2 ** np.arange(5)])
    np.testing.assert_allclose(found, gains)


def test_sampled_orders_are_exact_for_players_that_act_alone_or_in_pairs():
    random = np.random.default_rng(0)
    alone, paired = random.normal(size=30), np.triu(random.normal(size=(30, 30)), 1)
    found = values_of(SampledOrders(30, 2), lambda has: has @ alone + has @ paired @ has)
    np.testing.assert_allclose(found, alone + (paired.sum(0) + paired.sum(1)) / 2)


@pytest.mark.parametrize("players", [1, 8, 9, 200])
def test_the_values_add_up_and_an_idle_player_gets_none(players):
    def game(has):
        return np.tanh(has[1:] @ np.arange(1, players) / players) + 7

    plan = shapley_plan(players)
    found = values_of(plan, game)
    assert found.sum() == pytest.approx(game(np.ones(players, bool)) - 7)
    assert found[0] == pytest.approx(0)
    assert plan.count <= max(300, 4 * (players + 1))
