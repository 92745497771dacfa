import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from widedeep import api
from widedeep.core import WideDeepError
from widedeep.data.events import engine, log
from widedeep.data.events.inference import infer_events
from widedeep.data.events.training import EventTables

COLUMNS = {"events.user": "user", "events.item": "item", "events.time": "time"}
EVENT = st.tuples(st.integers(0, 2), st.integers(0, 6), st.booleans(), st.integers(0, 9))


def rows_of(source, config):
    fields = {field.name: field for field in source._fields.values()}
    batches = source.batches(list(fields.values()), config.data, list(fields))
    return [row for batch in batches for row in batch.kept.to_pylist()]


@settings(
    max_examples=25,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(EVENT, min_size=1, max_size=40), st.booleans(), st.booleans(), st.integers(1, 5))
def test_no_history_holds_its_own_event_or_a_later_one(
    monkeypatch, drawn, labelled, grouped, length
):
    """Each event has an item of its own, which is its number, so a history names its events."""
    monkeypatch.setattr(engine, "CHUNK_ROWS", 7)  # so that a user's events span chunks
    monkeypatch.setattr(log, "_ITEMS_AT_ONCE", 3 * length)
    last = [(9, 0, True, 50), (9, 0, False, 50), *[(9, 99, True, 51)] * 6]
    events = pd.DataFrame([*drawn, *last], columns=["user", "time", "clicked", "request"])
    events["item"] = range(len(events))
    overrides = COLUMNS | {"features.history.max_length": length}
    overrides |= {"data.group": "request"} if grouped else {}
    ignored = [name for name, used in (("clicked", labelled), ("request", grouped)) if not used]
    inferred, _ = infer_events(
        EventTables(events), None, ["clicked"] * labelled, (), ignored, overrides
    )
    rows = rows_of(inferred.source, inferred.config)

    assert sorted(row["item"] for row in rows) == list(events["item"])
    every = list(events.itertuples())
    for row in rows:
        own = every[row["item"]]
        mine = sorted((e for e in every if e.user == own.user), key=lambda e: (e.time, e.item))
        start = next(e for e in mine if e is own or (grouped and e.request == own.request))
        earlier = [e.item for e in mine[: mine.index(start)] if e.clicked or not labelled]
        assert (row["history"] or []) == earlier[-length:]


@pytest.mark.parametrize(
    "times",
    [
        [3, 1, 2],
        [0.75, 0.25, 0.5],
        [-1, -2.5, -2.25],
        [1_700_000_000_900, 1_700_000_000_100, 1_700_000_000_500],
        [1_700_000_000.9, 1_700_000_000.1, 1_700_000_000.5],
        [1_700_000_000_000_000_003, 1_700_000_000_000_000_001, 1_700_000_000_000_000_002],
        ["2024-01-01 00:00:00.9", "2024-01-01 00:00:00.05", "2024-01-01 00:00:00.1"],
        ["2024-01-01T09:00+00:00", "2024-01-01T12:00+05:00", "2024-01-01T10:00+02:00"],
        ["01/02/2024", "13/01/2024", "14/01/2024"],
        [20240201, 20240113, 20240114],
        pd.to_datetime([9, 1, 5], unit="ns"),
        pd.to_datetime([9, 1, 5], unit="D").date,
    ],
    ids=str,
)
@pytest.mark.parametrize("as_text", [False, True])
def test_times_keep_their_order_however_they_are_spelled(convert, tmp_path, times, as_text):
    events = pd.DataFrame({"user": 1, "item": ["c", "a", "b"], "time": times})
    if as_text:
        events.to_csv(tmp_path / "events.csv", index=False)
        events = tmp_path / "events.csv"
    assert convert(events).histories == {"a": [], "b": ["a"], "c": ["a", "b"]}


def test_the_latest_tenth_validates_even_if_all_times_are_equal(convert):
    rows = convert([(n % 3, n, 5) for n in range(30)]).rows
    assert sorted(row["item"] for row in rows if row["widedeep/latest"]) == [27, 28, 29]


def test_features_are_joined_and_the_catalogue_counted(convert, caplog):
    events = [(1, "a", 1), (2, "a", 2), (3, "b", 3), (1, "gone", 4), (2, "b", 5)]
    users = pd.DataFrame({"USER": [2.0, 1.0], "age": [20, 10]})
    items = pd.DataFrame({"item": ["new", "b", "a"], "price": [0.5, 1.5, 2.5]})
    converted = convert(events, users=users, items=items)

    rows = sorted(converted.rows, key=lambda row: row["widedeep/event_time"])
    assert [(row["age"], row["price"]) for row in rows] == [
        *((10, 2.5), (20, 2.5), (None, 1.5), (10, None), (20, 1.5))
    ]
    assert "lacks the user of 1 of 5 events, such as 3" in caplog.text
    assert "lacks the item of 1 of 5 events, such as 'gone'" in caplog.text
    catalogue = converted.learned.catalogue
    assert (catalogue.ids.to_pylist(), catalogue.offered) == ([b"new", b"b", b"a", b"gone"], 3)
    assert (list(catalogue.counts), list(catalogue.earlier_counts)) == ([0, 2, 2, 1], [0, 1, 2, 1])
    assert {n for n, f in converted.config.features.items() if f.context} == {"history", "age"}


EVENTS = [(n % 4, f"i{n % 7}", n) for n in range(20)]
ITEMS = pd.DataFrame({"item": [f"i{n}" for n in range(7)], "price": range(7)})


@pytest.mark.parametrize(
    ("events", "arguments", "message"),
    [
        ([*EVENTS, (1, "i1", None)], {}, "row 21, column 'time'.* needs a time"),
        ([*EVENTS, (None, "i1", 3)], {}, "row 21, column 'user'.* needs a user"),
        ([*EVENTS, (1, "", 3)], {}, "row 21, column 'item'.* needs an item"),
        ([(1, "a", "01/02/2024"), (1, "b", "03/02/2024")], {}, "ambiguous.*events.time_format="),
        (EVENTS, {"items": pd.concat([ITEMS, ITEMS[2:4]])}, "'i2' has several rows, and so do 1"),
        (EVENTS, {"users": pd.DataFrame({"user": [0, 1, 1, 2]})}, "'user': 1 has several rows"),
        (EVENTS, {"items": ITEMS[:2]}, "lacks the item of 14 of 20 events.*spell the ids alike"),
        (EVENTS, {"items": ITEMS.rename(columns={"item": "id"})}, "has no column 'item'"),
        (EVENTS, {"items": ITEMS, "users": {"user": [0, 1, 2], "Price": [1, 5, 2]}}, "Both the"),
        (EVENTS, {"time": "when"}, "has no column 'when'"),
        (EVENTS, {"time": None}, "--events needs --time COLUMN"),
        (EVENTS, {"time": "user"}, "three different columns"),
        (EVENTS, {"ignore": ["nothing"]}, "has no column 'nothing'"),
        (EVENTS, {"split": "a=0.5,b=0.5"}, "--split is for rows"),
        (EVENTS, {"input": "rows.csv"}, "either --input or --events"),
        (EVENTS, {"set": {"model.members": 3}}, "cannot have model.members above 1"),
        (EVENTS, {"set": {"events.negatives": 0}}, "need events.negatives of 1 or more"),
        (EVENTS, {"set": {"label.loss": "softmax"}}, "label.loss needs --label"),
    ],
)
def test_refusals(convert, tmp_path, events, arguments, message):
    with pytest.raises(WideDeepError, match=message):
        convert(events, **arguments)
    assert not list(tmp_path.iterdir())


def test_a_column_that_is_known_only_afterwards_is_left_out(convert, caplog):
    events = pd.DataFrame([(n % 9, n % 7, n) for n in range(90)], columns=["user", "item", "time"])
    events = events.assign(rating=events["time"] % 5, genre=events["item"] % 3)
    assert list(convert(events).config.features) == ["item", "history"]
    assert "left out: 'rating', 'genre'" in caplog.text

    features = convert(events, include=["rating", "user"]).config.features
    assert features["rating"].context and features["user"].context
    with pytest.raises(WideDeepError, match="'genre' has one value for each item"):
        convert(events, include=["genre"])


def test_a_column_of_two_tables_is_the_items_unless_it_is_the_label(convert, caplog):
    events = pd.DataFrame(EVENTS, columns=["user", "item", "time"])
    events = events.assign(price=99 + events["time"], rating=events["time"] % 5 + 0.5)
    converted = convert(events, items=ITEMS.assign(rating=3.0 + ITEMS["price"]), label="rating")
    assert list(converted.config.features) == ["item", "history", "price"]
    assert {(row["item"], row["price"]) for row in converted.rows} == {
        (f"i{n}", n) for n in range(7)
    }
    assert "The events have 'price' too" in caplog.text


@pytest.mark.parametrize(("repeated", "repeats"), [(1, False), (3, True)])
def test_repeats_are_inferred(convert, repeated, repeats):
    events = [(0, n, n) for n in range(20)] + [(0, n, 50) for n in range(repeated)]
    logged_twice = events[:10]
    assert convert(events + logged_twice).config.events.repeats is repeats


def test_the_config_from_init_gives_the_same_rows(film_tables, tmp_path):
    events, users, items = film_tables
    tables = {"users": users, "items": items, "item": "film"}
    text = api.init(events=events, user="user", time="time", **tables).text
    (tmp_path / "films.toml").write_text(text)
    first = api.convert(events=events, user="user", time="time", **tables, output=tmp_path / "a")
    again = api.convert(
        events=events,
        users=users,
        items=items,
        config=tmp_path / "films.toml",
        output=tmp_path / "b",
    )
    assert first.config == again.config
    [one], [other] = (list((tmp_path / name).glob("part-*")) for name in "ab")
    assert one.read_bytes() == other.read_bytes()
    kinds = {name: feature.type for name, feature in first.config.features.items()}
    assert (kinds["title"], first.config.features["plot"].side) == ("text", "deep")


@pytest.mark.parametrize("gives_all", [False, True])
def test_a_warm_start_learns_the_new_events_with_their_whole_histories(convert, gives_all):
    old = [("ann", "a", 1), ("ann", "b", 2), ("bob", "a", 3), ("bob", "c", 4)]
    new = [("ann", "d", 5), ("eve", "a", 6), ("bob", "b", 7)]
    parent = convert(old)
    events = pd.DataFrame(old * gives_all + new, columns=["user", "item", "time"])
    inferred, training = infer_events(EventTables(events), parent.config, parent=parent.learned)

    rows = [(row["item"], row["history"]) for row in rows_of(inferred.source, inferred.config)]
    of_ann = [(b"a", None), (b"b", [b"a"]), (b"d", [b"a", b"b"])]
    assert rows == [*of_ann, (b"a", None), (b"c", [b"a"]), (b"b", [b"a", b"c"]), (b"a", None)]
    learned = training.learned()
    assert learned.catalogue.ids.to_pylist() == [b"a", b"b", b"c", b"d"]
    assert list(learned.catalogue.counts) == pytest.approx([2.4, 1.7, 0.7, 1])
    assert (len(learned.last_events()), learned.last_time) == (7, (7, 0))


def test_a_warm_start_learns_a_sample_of_the_earlier_events_again(convert):
    events = pd.DataFrame(
        {"user": range(1005), "item": 1, "time": range(1005), "y": [0, 1, 1] * 335}
    )
    parent = convert(events[:1000], label="y")
    inferred, _ = infer_events(EventTables(events), parent.config, parent=parent.learned)
    users = [row["user"] for row in rows_of(inferred.source, inferred.config)]
    assert users[-5:] == list(range(1000, 1005)) and 75 < len(users[:-5]) < 125

    alone, _ = infer_events(
        EventTables(events[995:].assign(time=2000)), parent.config, parent=parent.learned
    )
    with pytest.raises(WideDeepError, match="would forget the earlier ones"):
        rows_of(alone.source, alone.config)


def test_a_warm_start_on_the_same_moment_does_not_find_its_events_in_their_histories(convert):
    events = pd.DataFrame({"user": 1, "item": ["a", "b"], "time": 9})
    parent = convert(events)
    inferred, _ = infer_events(EventTables(events), parent.config, parent=parent.learned)
    assert [row["history"] for row in rows_of(inferred.source, inferred.config)] == [None, [b"a"]]


def test_validation_events_go_on_from_the_training_events():
    events = pd.DataFrame({"user": 1, "item": ["a", "b", "c", "d"], "time": range(4)})
    inferred, training = infer_events(EventTables(events[:2]), overrides=COLUMNS)
    rows = rows_of(training.validation_source(events[2:]), inferred.config)
    assert [row["history"] for row in rows] == [[b"a", b"b"], [b"a", b"b", b"c"]]
    with pytest.raises(WideDeepError, match=r"2 of the 3 events .* are training events"):
        rows_of(training.validation_source(events[:3]), inferred.config)
