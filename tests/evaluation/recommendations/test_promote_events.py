import shutil

import pytest

from widedeep import api
from widedeep.cli.main import main
from widedeep.evaluation.gate import judge


def failed(result):
    return {check.name: check.allowance for check in result.checks if not check.passed}


@pytest.fixture
def promote(recommender, tmp_path):
    def run(live=None, **options):
        if live:
            shutil.copytree(live, tmp_path / "live" / "1")
        tables = {"data": recommender.later, "events": recommender.past, "users": recommender.users}
        given = {"model": recommender.export, "to": tmp_path / "live", **tables}
        return api.promote(**given | options)

    return run


def test_the_command_publishes_a_good_model_within_its_bounds(film_files, tmp_path, capsys):
    flags = ["promote", *(f"--{n}={path}" for n, path in film_files.items()), f"--to={tmp_path}"]
    assert main([*flags, "--min=hit_rate@10=0.3"]) == 0
    assert "pass  beats the popular items" in capsys.readouterr().out
    assert (tmp_path / "1" / "saved_model.pb").exists()


def test_events_that_it_learned_from_are_refused(recommender, promote):
    past = recommender.past
    is_last = past.groupby("user").cumcount(ascending=False) == 0
    result = promote(events=past[~is_last], data=past[is_last])
    assert failed(result) == {"rows are new to it": "overlap"}


def test_it_must_beat_the_popular_items_on_enough_users(recommender, promote):
    strangers = recommender.later.assign(user=lambda later: (later["user"] + 1) % 300, time=2e9)
    assert failed(promote(data=strangers[:99], max={"coverage@10": 0.1})) == {
        "enough users": "rows",
        "beats the popular items": "constant",
        "coverage@10 at most 0.1": None,
    }


def test_a_catalogue_that_loses_is_refused(recommender, small_catalogue, promote):
    result = promote(live=recommender.export, model=small_catalogue)
    assert failed(result).items() >= {"ndcg@10": "loss", "hit_rate@10": "loss"}.items()
    assert "22 items, 0 added and 110 dropped" in [check.detail for check in result.checks]


def test_a_new_catalogue_of_the_live_model_is_published(small_catalogue, promote):
    result = promote(live=small_catalogue, slice="history", min_slice_rows=50)
    assert (result.passed, result.already_live, result.export.name) == (True, False, "2")
    assert "ndcg@10 where history is 5 to 19" in [check.name for check in result.checks]


def test_another_kind_of_item_breaks_the_callers(impressions, promote):
    result = promote(live=impressions.export)
    expected = {
        "wire kind of history kept",
        "items' column kept",
        "comparable with the live version",
    }
    assert result.evaluation is None and failed(result).keys() >= expected
    assert any("history are no longer recommended" in check.detail for check in result.checks)


def test_the_gate_checks_a_labelled_models_ranker(impressions, promote, monkeypatch):
    """As if the live version's callers sent no history."""
    monkeypatch.setattr(judge, "new_features", lambda *_: ["history"])
    tables = {"events": impressions.past, "data": impressions.later, "users": None}
    bounds = {"clicked/auc": 0.999, "ndcg@10": 0.1}
    result = promote(impressions.export, model=impressions.export, min=bounds, **tables)
    without = {
        f"{name} for callers who do not send history" for name in ("product/ndcg@10", "clicked/auc")
    }
    assert failed(result).keys() >= {"clicked/auc at least 0.999", *without}
    passed = {check.name for check in result.checks if check.passed}
    assert {"product/ndcg@10 at least 0.1", "clicked/log_loss", "rows are new to it"} <= passed
