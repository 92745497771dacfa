"""All four clients refuse the same keys."""

import pytest

from .drivers import Refusal
from .scripted_server import schema_with

pytestmark = pytest.mark.slow

NEAR_MISSES = {
    "city": ["ctiy", "icty", "cty", "cityy", "CTIY"],
    "age": ["aeg", "ages"],
    "price": ["prise", "prices"],
    "hours_per_week": ["Hours per_week", "hoursPerWeek", "hours_per_weak", "huors-per-wek"],
    "clicks_7d": ["clciks_7d", "clicks7d"],
    "一二三四五六七": ["一二三四五六八"],
}
OTHER_THINGS = {
    "city": ["city_id", "city2", "cities", "_", ""],
    "price3": ["price2", "price", "price33"],
    "weight": ["height", "eight"],
    "user_age": ["user_page", "userWage"],
    "src_ip": ["src_id"],
    "positionX": ["positionY"],
    "date": ["data"],
    "lat": ["alt"],
    "day_1234": ["day_1243"],
    "一二三丁": ["一二三七"],  # only their last bytes differ
}


def schema_of(*features, **others):
    fields = [{"name": name, "kind": "int64"} for name in ["x", *features]]
    return schema_with("int64", features=fields, **others)


def test_a_near_miss_of_an_absent_feature_is_refused(client):
    for feature, keys in NEAR_MISSES.items():
        for key in keys:
            message = (
                f"^ROW [Rr]ow 1 has the unknown key .{key}., and lacks the feature .{feature}."
            )
            with pytest.raises(Refusal, match=message):
                client.encode([{feature: 1}, {"x": 1, key: 1}], schema_of(feature))
            assert client.encode([{feature: None, key: 1}], schema_of(feature))


def test_a_key_that_means_something_else_is_ignored(client):
    for feature, keys in OTHER_THINGS.items():
        assert client.encode([dict.fromkeys(["x", *keys], 1)], schema_of(feature))


def test_a_key_that_the_schema_knows_is_no_misspelling(client, scripted):
    label = {"name": "click", "kind": "int64"}
    scripted.schemas = {1: schema_of("county", "country", "clicks", "shop.a", "shops", label=label)}
    client.connect(scripted.target, "model")
    assert client.predict([{"x": 1, "COUNTY": 1, "click": 1, "shop": {"a": 1}}])["version"] == 1
    assert client.encode([{"x": 1, "clikc": 1}], schema_of(label=label))


def test_a_client_may_allow_similar_keys(client, ranker):
    rows = [{"item": 1, "solt": 2}]
    client.connect(ranker.target, "model")
    with pytest.raises(Refusal, match=r"(?i)allow_?similar_?keys"):
        client.predict(rows)
    client.connect(ranker.target, "model", allow_similar_keys=True)
    client.predict(rows)
    client.rank({"usre": 7}, rows)
    assert ranker.scored == [{"item": 1}] * 2
