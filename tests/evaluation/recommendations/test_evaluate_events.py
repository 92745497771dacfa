import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from widedeep import api
from widedeep.api import WideDeepError
from widedeep.cli.main import main
from widedeep.data.events.training import Together


def by_user(lists, targets, k):
    """Each user's hit, recall and NDCG."""
    rows = {}
    for user, wanted in targets.items():
        ranks = [rank for rank, item in enumerate(lists[user], 1) if item in wanted]
        ideal = sum(1 / math.log2(1 + rank) for rank in range(1, min(k, len(wanted)) + 1))
        gain = sum(1 / math.log2(1 + rank) for rank in ranks)
        rows[user] = float(bool(ranks)), len(ranks) / len(wanted), gain / ideal
    return pd.DataFrame(rows, [f"{name}@{k}" for name in ("hit_rate", "recall", "ndcg")]).T


def test_the_metrics_equal_those_of_plain_python(recommender, films, small_catalogue):
    events, users = pd.concat([recommender.past, recommender.later]).sort_index(), recommender.users
    is_later = (events.groupby("user").cumcount(ascending=False) < 2) | (events["user"] < 9)
    past = events[~is_later]
    again = past.groupby("user").head(1)[:5].assign(time=2 * 10**9)
    later = pd.concat([events[is_later], again, again, again[:3].assign(film="unheard of")])
    later = later[later["user"] < 280]
    halves = Together((past[:500], past[500:]))
    result = films.evaluate(
        later, events=halves, users=users, k=3, slice="country", baseline=small_catalogue
    )

    targets, seen = (table.groupby("user")["film"].agg(set) for table in (later, past))
    counts = past["film"].value_counts()
    order = sorted(recommender.items["film"], key=lambda film: -counts.get(film, 0))
    popular = {
        n: [film for film in order if film not in seen.get(n, ())][:3] for n in targets.index
    }
    own, other = (
        model.recommend(past, users, 3).groupby("user")["film"].agg(list)
        for model in (films, api.load(small_catalogue))
    )
    cases = [(result, own, 132), (result.popular, popular, 132), (result.baseline, other, 22)]
    for measured, lists, items in cases:
        coverage = len({film for user in targets.index for film in lists[user]}) / items
        expected = dict(by_user(lists, targets, 3).mean()) | {"coverage@3": coverage}
        assert measured.metrics == pytest.approx(expected)

    each = by_user(own, targets, 3)["ndcg@3"]
    gains, found = each - by_user(popular, targets, 3)["ndcg@3"], result.popular.differences
    margin = np.array([-1, 1]) * 1.9685 * gains.sem()
    assert found["ndcg@3"].interval == pytest.approx(gains.mean() + margin, abs=1e-4)
    assert vars(result.targets) == {
        "users": 280,
        "new_users": 9,
        "count": targets.map(len).sum(),
        "not_offered": 3,
        "seen": 5,
        "offered_items": 132,
    }
    slices = {part.value: part.metrics["ndcg@3"] for part in result.slices}
    sizes = past["user"].value_counts().reindex(each.index, fill_value=0)
    ranges = pd.cut(sizes, [-1, 0, 4, 19], labels=["0 (new users)", "1 to 4", "5 to 19"])
    means = [each.groupby(key, observed=True).mean() for key in (ranges, users["country"])]
    assert slices == pytest.approx(dict(means[0]) | dict(means[1]))


def test_the_command_prints_tables_json_and_a_report(recommender, film_files, tmp_path, capsys):
    recommender.users.assign(plan="<b>gold</b>").to_csv(tmp_path / "users.csv", index=False)
    files = film_files | {"users": tmp_path / "users.csv"}
    flags = ["evaluate", *(f"--{name}={path}" for name, path in files.items()), "--slice=plan"]
    assert main([*flags, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["metrics"]["ndcg@10"] > 2 * found["popular"]["metrics"]["ndcg@10"]
    assert main([*flags, f"--report={tmp_path}/report.html"]) == 0
    printed, page = capsys.readouterr().out, (tmp_path / "report.html").read_text()
    assert "on 300 users" in printed and "By plan" in printed
    for text in (printed, page):
        assert all(f"{of['metrics']['ndcg@10']:.4f}" in text for of in (found, found["popular"]))
    assert "Hit rate by the length of the history" in page
    assert "&lt;b&gt;gold" in page and "<b>gold" not in page


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"events": None}, "an AUC would mean nothing"),
        ({"group": "user"}, "--group is for a label"),
        ({"threshold": 0.2}, "--threshold is for a label"),
        ({"weight": "time"}, "Drop --weight"),
        ({"importance": True}, "--importance"),
        ({"slice": "contry"}, "no column 'contry'"),
        ({"k": 1001}, "from 1 to 1,000"),
    ],
)
def test_flags_that_do_not_apply_are_refused(recommender, films, options, refusal):
    tables = {"events": recommender.past, "users": recommender.users}
    with pytest.raises(WideDeepError, match=refusal):
        films.evaluate(recommender.later, **tables | options)


def test_leaks_are_refused(recommender, films):
    past, later, users = recommender.past, recommender.later, recommender.users
    with pytest.raises(WideDeepError, match=r"300 events of .* are in .* too"):
        films.evaluate(later, events=pd.concat([past, later]), users=users)
    with pytest.raises(WideDeepError, match="earlier than their user's last event"):
        films.evaluate(past, events=later, users=users)


def test_a_model_of_rows_takes_no_events(recommender, films, handmade, clicks):
    tables = {"events": recommender.past, "users": recommender.users}
    with pytest.raises(WideDeepError, match="has no catalogue, so it takes rows"):
        api.evaluate(model=handmade(), data=recommender.later, **tables)
    with pytest.raises(WideDeepError, match=r"cannot be compared: .* has no catalogue"):
        films.evaluate(recommender.later, baseline=handmade(), **tables)
    with pytest.raises(WideDeepError, match="--users needs --events"):
        api.evaluate(model=handmade(), data=clicks, users=recommender.users)


def test_a_labelled_model_is_measured_as_a_ranker_too(impressions):
    model, past, later = api.load(impressions.export), impressions.past, impressions.later
    result = model.evaluate(later, events=past, slice="device", baseline=model)
    clicks = later[later["clicked"] == 1]
    assert result.targets.count == len(clicks.drop_duplicates(["user", "product"]))
    assert (list(result.labels), result.targets.seen) == (["product", "clicked"], 0)

    earlier = pd.concat([past, later]).query("clicked == 1").groupby("user")
    clicked = {user: (own["time"].values, own["product"].values) for user, own in earlier}
    histories = [
        clicked[user][1][clicked[user][0] < time].tolist()
        for user, time in zip(later["user"], later["time"], strict=True)
    ]
    rows, ranker = later.assign(history=histories), result.labels["clicked"]
    auc = roc_auc_score(later["clicked"], model.predict(rows)["probability"])
    assert ranker.metrics["auc"] == pytest.approx(auc) == ranker.baseline.metrics["auc"]
    assert ranker.metrics == pytest.approx(model.evaluate(rows).metrics)
    assert {part.value for part in ranker.slices} == {"tv", "phone"}
    page = result._repr_html_()
    assert "Hits: product" in page and "Predictions: clicked" in page
    with pytest.raises(WideDeepError, match=r"no column 'history'.* --events"):
        model.evaluate(later)
