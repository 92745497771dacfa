import tomllib

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.data.inference.groups import context, history
from widedeep.data.inference.infer import infer_config
from widedeep.data.sources import base

GROUPS, SIZE = 300, 4


def log(random, **columns):
    """Requests whose rows lie all over the table. A column has a value a request, or a row."""
    request = np.repeat(np.arange(GROUPS), SIZE)
    table = pd.DataFrame({"request": request, "y": random.integers(0, 2, len(request))})
    for name, values in ({"price": random.random(len(request))} | columns).items():
        table[name] = [values[n] for n in request] if len(values) == GROUPS else list(values)
    return table.sample(frac=1, random_state=0)


def features(table, **options):
    return infer_config(
        table, label="y", overrides=["data.group=request"], **options
    ).config.features


def context_of(table, **options):
    config = api.init(data=table, label="y", group="request", **options).config
    return {name for name, feature in config.features.items() if feature.context}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_context_holds_in_every_row_of_every_file(random, tmp_path):
    def but_one(values, odd):
        return [odd, *(values[row // SIZE] for row in range(1, GROUPS * SIZE))]

    ages, tags = random.integers(18, 80, GROUPS), [["a", f"t{n % 9}"] for n in range(GROUPS)]
    table = log(
        random,
        age=ages,
        city=random.choice(["Oslo", "Rome", None], GROUPS),
        tags=tags,
        once_missing=but_one(ages, None),
        once_reversed=but_one(tags, ["t0", "a"]),
        a_indices=[[n % 7, 9] for n in range(GROUPS)],
        a_values=[[0.5, n / 7] for n in range(GROUPS)],
        b_indices=[[n % 7, 9] for n in range(GROUPS)],
        b_values=but_one([[0.5, n / 7] for n in range(GROUPS)], [0.5, 0.25]),
    )
    # The odd row is alone in the last file, and the files spell the group differently.
    table.drop(0)[:500].to_parquet(tmp_path / "a.parquet")
    table.drop(0)[500:].astype({"request": float}).to_parquet(tmp_path / "b.parquet")
    table.loc[[0]].astype({"request": str}).to_parquet(tmp_path / "c.parquet")
    assert context_of(tmp_path) == {"age", "city", "tags", "a_indices"}


def test_groups_beyond_the_memory_are_compared_within_a_batch(random, monkeypatch):
    monkeypatch.setattr(context, "MAX_GROUPS", 20)
    table = log(random, age=random.integers(18, 80, GROUPS)).sort_index()
    table["late"] = [*table.age[:-1], 5]
    assert context_of(table) == {"age"}


@pytest.mark.parametrize("name_of", [int, "r{}".format])
def test_the_remembered_groups_come_from_all_over_the_data(random, monkeypatch, name_of):
    """The first 100 groups share one country, and in them alone the slot never varies."""
    monkeypatch.setattr(context, "MAX_GROUPS", 20)
    monkeypatch.setattr(base, "CHUNK_ROWS", 50)
    table = log(random, country=np.repeat(["a", "b", "c"], 100)).sort_index()
    table["slot"] = np.where(table.request < 100, table.request % 7, table.index % SIZE)
    table["request"] = table.request.map(name_of)
    # A batch holds one row of each of its groups.
    assert context_of(table.iloc[np.argsort(table.index % SIZE, kind="stable")]) == {"country"}


def test_rows_without_a_group_and_rare_values_prove_nothing(random):
    table = log(random, age=random.integers(18, 80, GROUPS))
    table = table.assign(request=table.request.astype(float), coupon=None)
    alone = table[:10].assign(request=range(1000, 1010), coupon="spring")
    ungrouped = table[:10].assign(request=np.nan)
    assert context_of(pd.concat([table, alone, ungrouped])) == {"age"}


def test_says_why_nothing_is_context(random, caplog):
    table = log(random, age=random.integers(18, 80, GROUPS))
    assert not context_of(table.assign(request=range(len(table))))
    assert "No two rows have the same 'request'" in caplog.text
    assert not context_of(table, ignore=["price"])
    assert "nothing to rank by" in caplog.text


def test_given_keys_hold_and_a_wrong_one_is_reported(random, caplog):
    table = log(random, age=random.integers(18, 80, GROUPS), size=random.random(GROUPS * SIZE))
    keys = ["features.age.context=false", "features.size.context=true"]
    config = api.init(data=table.sort_index(), label="y", group="request", set=keys).config
    assert [name for name, feature in config.features.items() if feature.context] == ["size"]
    infer_config(table.sort_index(), config)
    warnings = [message for message in caplog.messages if "'size' has context = true" in message]
    assert len(warnings) == 2
    assert all(", row 2." in message for message in warnings)


def draw(random, values, size, skew=0.0, seed=1):
    """Ids whose popularity falls by `skew`, in an order that `seed` sets, or else their own."""
    shares = np.arange(1, len(values) + 1) ** -skew
    shares = np.random.default_rng(seed).permutation(shares) if seed else shares
    return random.choice(values, size, p=shares / shares.sum())


def histories(random, values, length=None, **options):
    sizes = [length or random.integers(1, 12) for _ in range(GROUPS)]
    return [draw(random, values, size, **options).tolist() for size in sizes]


def attention(found):
    return {
        name: feature.attend_to
        for name, feature in found.items()
        if getattr(feature, "attend_to", None)
    }


ROWS, ITEMS = GROUPS * SIZE, np.arange(1, 201)
SPELLINGS = {
    "native": lambda items: items,
    "bars": lambda items: "|".join(map(str, items)),
    "brackets": str,
    "padded text": lambda items: [f"{item:04d}" for item in items],
    "one length": lambda items: [0] * (12 - len(items)) + items,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_history_is_found_without_names(random, spelling):
    lists = map(SPELLINGS[spelling], histories(random, ITEMS, skew=1.0))
    table = log(
        random,
        a=draw(random, ITEMS, GROUPS, skew=1.0, seed=2),
        b=draw(random, ITEMS, ROWS, skew=1.0, seed=3),
        c=draw(random, ITEMS, ROWS, skew=1.0),
        d=list(lists),
    )
    found = features(table)
    assert attention(found) == {"d": "c"}
    assert {(found[n].type, found[n].shared_embedding) for n in "cd"} == {("categorical", "c")}
    assert (found["d"].type, found["d"].is_list, found["d"].context) == ("categorical", True, True)


def test_each_list_attends_to_its_own_candidate_column(random, caplog):
    table = log(
        random,
        user_id=draw(random, ITEMS, GROUPS),
        page_item=draw(random, ITEMS, GROUPS),
        seller=draw(random, ITEMS, ROWS),
        movie=draw(random, ITEMS, ROWS),
        item_category=draw(random, range(1, 6), ROWS),
        position=np.tile(np.arange(1, SIZE + 1), GROUPS),
        user_history=histories(random, ITEMS),
        items_last_week=histories(random, ITEMS),
        hist_cats=histories(random, range(1, 6)),
        past_ratings=histories(random, range(1, 6)),
        tags=histories(random, ITEMS),
        seen_pages=histories(random, ITEMS + 500),
    )
    expected = {"user_history": "movie", "items_last_week": "movie", "hist_cats": "item_category"}
    caplog.set_level("INFO", "widedeep")
    assert attention(features(table)) == expected
    assert "'seen_pages' has the values of no id column" in caplog.text


@pytest.mark.parametrize(
    ("column", "rows", "items", "options"),
    [
        ("user_id", GROUPS, "user_history", {}),
        ("shop", GROUPS, "history", {"skew": 1.0, "seed": 0}),  # both numbered by popularity
        ("user_id", ROWS, "history", {}),
        ("slot", ROWS, "history", {}),
        ("amount", ROWS, "past_amounts", {"skew": 1.0}),
        ("item", ROWS, "item_prices", {}),
    ],
)
def test_equal_ranges_are_not_enough(random, column, rows, items, options):
    columns = {column: draw(random, ITEMS, rows, **options)}
    columns[items] = histories(random, ITEMS, **options)
    assert not attention(features(log(random, **columns)))


@pytest.mark.parametrize("spelled", [lambda n: n * 7919 % 100_003, "sku-{}".format])
def test_more_ids_than_are_sampled(random, monkeypatch, spelled):
    monkeypatch.setattr(history, "_SIZE", 100)
    ids, others = ([spelled(n) for n in range(start, start + 600)] for start in (1, 601))
    columns = {"a": draw(random, others, ROWS), "b": draw(random, ids, ROWS)}
    table = log(random, **columns, c=histories(random, ids))
    assert attention(features(table, categorical=["a", "b"])) == {"c": "b"}


def test_a_long_tail_of_ids_between_spaces(random):
    ids = np.array([f"N{n}" for n in range(20_000)])
    items = draw(random, ids, (GROUPS, 9), skew=1.0)
    table = log(random, news=draw(random, ids, ROWS, skew=1.0), read=[*map(" ".join, items)])
    found = features(pd.concat([table, table]))
    assert (found["read"].separator, found["read"].attend_to) == (" ", "news")


def test_init_explains_a_history_and_only_a_group_makes_one(random):
    table = log(random, item=draw(random, ITEMS, ROWS), history=histories(random, ITEMS))
    result = api.init(data=table, label="y", group="request", set="features.item.hash_buckets=99")
    assert "oldest first, and the last 100 items" in result.text
    assert api.Config.from_dict(tomllib.loads(result.text)) == result.config
    assert attention(result.config.features) == {"history": "item"}
    assert result.config.features["history"].hash_buckets == 99
    assert "request" not in result.config.features
    assert not attention(api.init(data=table, label="y").config.features)
