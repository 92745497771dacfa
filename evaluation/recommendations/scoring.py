"""Asks the recommenders once for each user, and keeps the few bytes of a user that metrics need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data import arrays
from widedeep.data.events.log import EventLog
from widedeep.data.events.requests import Requests
from widedeep.data.parallel import ordered_map
from widedeep.evaluation.recommendations.recommender import Recommender
from widedeep.metrics.metric_sets import GroundTruth
from widedeep.metrics.retrieval import RetrievalMetrics


class Answers(NamedTuple):
    """How one way of recommending did."""

    # For each user, as `RetrievalMetrics.scores` gives them.
    scores: np.ndarray
    # The share of the offered items that were recommended to anyone.
    coverage: float


@dataclass(frozen=True)
class ScoredUsers:
    ids: pa.ChunkedArray
    history_sizes: np.ndarray
    # Its labels count each user's targets.
    truth: GroundTruth
    # The model's, then any baseline's.
    models: list[Answers]
    popular: Answers
    # The targets that the model cannot recommend.
    not_offered: int
    seen: int


class _Tally:
    """Gathers the answers out of one catalogue. A cell is `user * offered + place`."""

    def __init__(self, recommender: Recommender, metrics: RetrievalMetrics) -> None:
        self._recommender, self._metrics = recommender, metrics
        self._offered = len(recommender.ids)
        self._recommended = np.zeros(self._offered, bool)
        self._scores: list[np.ndarray] = []

    def cells(self, lists: pa.Array) -> np.ndarray:
        """Those of each user's items that are offered."""
        places = self._recommender.places(lists.flatten())
        owners = pc.list_parent_indices(lists).to_numpy()
        return (owners * self._offered + places)[places >= 0]

    def add(self, places: np.ndarray, sizes: np.ndarray, targets: np.ndarray) -> None:
        """`places` are the recommended items, one user after another. `targets` are cells."""
        cells = np.repeat(np.arange(len(sizes)), sizes) * self._offered + places
        hits = np.zeros((len(sizes), self._metrics.k), bool)
        hits[np.arange(self._metrics.k) < sizes[:, None]] = np.isin(cells, targets)
        self._scores.append(self._metrics.scores(hits))
        self._recommended[places] = True

    def answers(self) -> Answers:
        return Answers(np.concatenate(self._scores), float(self._recommended.mean()))


def score_users(
    recommenders: Sequence[Recommender],
    logs: Sequence[EventLog],
    batches: Iterable[Requests],
    by_popularity: np.ndarray,
    metrics: RetrievalMetrics,
) -> ScoredUsers | None:
    """`by_popularity` has the places of the first recommender's items. None without users."""

    def ask(requests: Requests) -> tuple[Requests, list[tuple[np.ndarray, np.ndarray]]]:
        answers = []
        for each, log, features in zip(recommenders, logs, requests.features, strict=True):
            items, _, sizes = each.recommend(requests.examples(log, features), metrics.k)
            answers.append((each.places(items), sizes))
        return requests, answers

    tallies = [_Tally(each, metrics) for each in recommenders]
    popular, not_offered, seen = _Tally(recommenders[0], metrics), 0, 0
    ids, history_sizes, target_counts = [], [], []
    for requests, answers in ordered_map(ask, batches):
        for tally, (places, sizes) in zip(tallies, answers, strict=True):
            tally.add(places, sizes, tally.cells(requests.targets))
        targets = popular.cells(requests.targets)
        hidden = targets[:0] if recommenders[0].repeats else popular.cells(requests.histories)
        popular.add(*most_popular(by_popularity, hidden, len(requests), metrics.k), targets)
        ids.append(requests.users)
        history_sizes.append(arrays.list_sizes(requests.histories))
        target_counts.append(arrays.list_sizes(requests.targets))
        not_offered += int(target_counts[-1].sum()) - len(targets)
        seen += int(np.isin(targets, hidden).sum())
    if not ids:
        return None
    counts = np.concatenate(target_counts)
    return ScoredUsers(
        ids=pa.chunked_array(ids),
        history_sizes=np.concatenate(history_sizes),
        truth=GroundTruth(counts, np.broadcast_to(1.0, len(counts))),
        models=[tally.answers() for tally in tallies],
        popular=popular.answers(),
        not_offered=not_offered,
        seen=seen,
    )


def most_popular(
    by_popularity: np.ndarray, hidden: np.ndarray, users: int, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each user's first `k` places but for the `hidden` cells, and how many each user has."""
    offered = len(by_popularity)
    tried = np.minimum(k + np.bincount(hidden // offered, minlength=users), offered)
    owners = np.repeat(np.arange(users), tried)
    places = by_popularity[np.arange(len(owners)) - arrays.offsets_of(tried)[owners]]
    shown = ~np.isin(owners * offered + places, hidden)
    owners, places = owners[shown], places[shown]
    sizes = np.bincount(owners, minlength=users)
    ranks = np.arange(len(owners)) - arrays.offsets_of(sizes)[owners]
    return places[ranks < k], np.minimum(sizes, k)
