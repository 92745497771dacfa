"""Shapley values from a function's values on coalitions: exact for few players, else sampled.

Sampling is antithetic, as in SHAP's PermutationExplainer: each order of the players is paired with
its reverse. That is exact for players that act alone or in pairs. Either way, the values add up to
the difference between all players and none.
"""

import math

import numpy as np

# About how many coalitions a row is scored on.
COALITIONS = 256
_FEWEST_PAIRS = 2


class AllCoalitions:
    """Coalition number `n` holds the players whose bits are set in `n`."""

    def __init__(self, players: int) -> None:
        self.count = 2**players
        self._members = (np.arange(self.count)[:, None] >> np.arange(players) & 1).astype(bool)
        # The share of all orders in which a player follows exactly a given set of `size` others.
        chances = [1 / (players * math.comb(players - 1, size)) for size in range(players)]
        chance, sizes = np.array([*chances, 0.0]), self._members.sum(1, keepdims=True)
        self._weights = np.where(self._members, chance[sizes - 1], -chance[sizes])

    def coalitions(self, start: int, stop: int) -> np.ndarray:
        """[coalitions, players] booleans. The first coalition is empty, and the last is full."""
        return self._members[start:stop]

    def shapley_values(self, values: np.ndarray) -> np.ndarray:
        """[N, coalitions] -> [N, players]."""
        return values @ self._weights


class SampledOrders:
    """For each order, the coalitions of its first 0, 1, ... players. They are always the same."""

    def __init__(self, players: int, pairs: int) -> None:
        draws = np.random.RandomState(0)  # its numbers are the same in every NumPy
        places = np.array([draws.permutation(players) for _ in range(pairs)])
        # Each player's place in each order.
        self._places = np.concatenate([places, players - 1 - places])
        self.count = len(self._places) * (players + 1)

    def coalitions(self, start: int, stop: int) -> np.ndarray:
        numbers = np.arange(start, min(stop, self.count))
        orders, sizes = np.divmod(numbers, self._places.shape[1] + 1)
        return self._places[orders] < sizes[:, None]

    def shapley_values(self, values: np.ndarray) -> np.ndarray:
        gains = np.diff(values.reshape(len(values), len(self._places), -1))
        return np.take_along_axis(gains, self._places[None], 2).mean(1)


def shapley_plan(players: int, coalitions: int = COALITIONS) -> AllCoalitions | SampledOrders:
    if 2**players <= coalitions:
        return AllCoalitions(players)
    return SampledOrders(players, max(_FEWEST_PAIRS, round(coalitions / 2 / (players + 1))))
