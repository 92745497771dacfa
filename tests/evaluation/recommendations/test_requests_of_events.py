import numpy as np
import pandas as pd
import pytest

from widedeep.config import DataConfig, EventsConfig
from widedeep.core import Field, Schema, WideDeepError
from widedeep.core.schema import Recommender
from widedeep.data.decoding import decode_examples
from widedeep.data.events import engine, requests
from widedeep.data.events.log import EventLog
from widedeep.data.events.requests import PastEvents
from widedeep.evaluation.recommendations.scoring import most_popular

FEATURES = [
    Field(name="item", kind="int64"),
    Field(name="history", kind="int64", list=True),
    Field(name="age", kind="int64"),
    Field(name="user", kind="bytes"),
]


@pytest.fixture
def log():
    schema = Schema(
        task="binary",
        classes=["0", "1"],
        features=FEATURES,
        label=Field(name="liked", kind="int64"),
        recommender=Recommender(item="item", history="history"),
    )
    events = EventsConfig(user="user", item="item", time="at", user_features=("age",), negatives=0)
    return EventLog(engine.DuckDBEngine(DataConfig()), schema, events)


def random_events(seed, rows, users):
    random = np.random.default_rng(seed)
    columns = {"user": [f"u{n}" for n in random.zipf(1.3, rows) % users]}
    sizes = {"item": 30, "at": 9, "liked": 2}
    return pd.DataFrame(
        columns | {name: random.integers(n, size=rows) for name, n in sizes.items()}
    )


@pytest.mark.parametrize("has_later", [False, True])
def test_requests_equal_those_of_pandas(log, monkeypatch, has_later):
    """Times tie within and between the two tables, and a user's rows span several chunks."""
    monkeypatch.setattr(engine, "CHUNK_ROWS", 7)
    monkeypatch.setattr(requests, "_USERS_AT_ONCE", 2)
    monkeypatch.setattr(requests, "MAX_LISTED_ITEMS", 20)
    tables, later = [random_events(0, 200, 40), random_events(1, 99, 40)], random_events(2, 90, 60)
    ages = {f"u{n}": 20 + n for n in range(3, 70)}
    users = log.load_users(log.open({"user": list(ages), "age": list(ages.values())}))
    past = PastEvents(log, [log.open(table) for table in tables])
    found = []
    loaded = log.load_events(log.open(later), as_rows=False) if has_later else None
    for batch in past.requests([users], loaded):
        sent = decode_examples(batch.examples(log, batch.features[0]), FEATURES)
        assert sent["user"] == batch.users
        columns = batch.users, sent["age"], sent["history"], batch.targets
        for user, age, history, targets in zip(*(c.to_pylist() for c in columns), strict=True):
            found.append((user.decode(), age, history or [], sorted(targets or [])))

    events = pd.concat(tables).sort_values("at", kind="stable")
    histories = events[events["liked"] == 1].groupby("user")["item"].agg(list)
    targets = later[later["liked"] == 1].groupby("user")["item"].agg(set) if has_later else {}
    asked = sorted(targets.index if has_later else {*events["user"], *ages})
    assert histories.map(len).max() > 20
    assert found == [
        (user, ages.get(user), histories.get(user, [])[-20:], sorted(targets.get(user, [])))
        for user in asked
    ]


@pytest.mark.parametrize(
    ("event", "refusal"),
    [
        (("a", 2, 5.5), "1 events of later are in .* too, such as one of the user 'a'"),
        (("a", 3, 5.25), "earlier than their user's last event"),
        (("a", 3, 5.5), None),
        (("a", 2, 6), None),
        (("b", 3, 2), None),
    ],
)
def test_later_events_must_be_new_and_no_earlier(log, event, refusal):
    def table(*rows):
        return log.open(pd.DataFrame(rows, columns=["user", "item", "at"]).assign(liked=1))

    past = PastEvents(log, [table(("a", 1, 4), ("b", 1, 1)), table(("a", 2, 5.5))])
    later = log.load_events(table(event), as_rows=False)
    if refusal:
        with pytest.raises(WideDeepError, match=refusal):
            past.refuse_leaks(later, "later")
    else:
        past.refuse_leaks(later, "later")


def test_the_popular_items_skip_what_a_user_has_seen():
    """Of four items, the first user has seen none, the second 2 twice, and the third all but 1."""
    places, sizes = most_popular(np.array([2, 0, 3, 1]), np.array([6, 6, 8, 10, 11]), 3, 2)
    assert (places.tolist(), sizes.tolist()) == ([2, 0, 0, 3, 1], [2, 2, 1])
