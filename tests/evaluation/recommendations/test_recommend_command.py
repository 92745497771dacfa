import pandas as pd
import pyarrow as pa
import pytest

from widedeep import api
from widedeep.api import WideDeepError
from widedeep.cli.main import main
from widedeep.data.encoding import encode_examples
from widedeep.evaluation.recommendations import recommender as recommender_module
from widedeep.serving.runtime import SavedModel


def test_each_user_gets_the_signatures_answer(recommender, films):
    past = recommender.past.drop_duplicates(["user", "time"])
    past, users = past[past["user"] > 0], recommender.users
    found = films.recommend(past.sample(frac=1, random_state=0), users, k=4)
    assert list(found.columns) == ["user", "rank", "film", "score"]
    assert found["user"].tolist() == users["user"].repeat(4).tolist()
    assert found["rank"].tolist() == [1, 2, 3, 4] * len(users)
    assert found.merge(past, on=["user", "film"]).empty

    histories = past.groupby("user")["film"].agg(list)
    columns = {
        "history": pa.array([histories.get(n, []) for n in users["user"]], pa.list_(pa.binary())),
        "age": pa.array(users["age"].tolist()),
        "country": pa.array(users["country"].tolist(), pa.binary()),
    }
    with SavedModel(recommender.export) as model:
        answer = model.run("recommend", {"examples": encode_examples(columns)})
    assert found["film"].tolist() == [item.decode() for item in answer["items"][:, :4].ravel()]
    assert found["score"].to_numpy() == pytest.approx(answer["scores"][:, :4].ravel(), abs=1e-4)


def test_the_command_writes_a_file_and_never_an_input(recommender, film_files, tmp_path, capsys):
    events = recommender.past[recommender.past["user"] > 1].rename(columns={"time": "at"})
    events.to_csv(tmp_path / "events.csv", sep=";", index=False)
    flags = ["recommend", f"--model={recommender.export}", f"--events={tmp_path}/events.csv"]
    flags += [f"--users={film_files['users']}", "--k=2", "--set=events.time=at"]
    assert main([*flags, f"--output={tmp_path}/top.parquet"]) == 0
    printed = capsys.readouterr().out
    assert "600 recommendations for 300 users" in printed and "popular items: 2" in printed
    top = pd.read_parquet(tmp_path / "top.parquet").set_index("user")["film"]
    assert top[0].tolist() == top[1].tolist()
    for table in (tmp_path / "events.csv", film_files["users"]):
        assert main([*flags, f"--output={table}"]) == 2
        assert "part of the input" in capsys.readouterr().err


def test_what_the_model_cannot_use_is_refused(recommender, films):
    past, users = recommender.past, recommender.users
    with pytest.raises(WideDeepError, match="Give them as --users"):
        films.recommend(past)
    with pytest.raises(WideDeepError, match="spell the ids alike"):
        films.recommend(past, users.assign(user=users["user"] + 1000))
    with pytest.raises(WideDeepError, match=r"such as 'F0'\. Check that the ids are spelled"):
        films.recommend(past.assign(film=past["film"].str.upper()), users)
    with pytest.raises(WideDeepError, match="from 1 to 1,000"):
        films.recommend(past, users, k=1001)
    with pytest.raises(WideDeepError, match=r"events\.repeats is fixed by training"):
        films.recommend(past, users, set={"events.repeats": True})


def test_forgotten_items_early_in_a_log_are_only_reported(recommender, films, caplog, monkeypatch):
    monkeypatch.setattr(recommender_module, "_MOST_PROBES", 16)
    past = recommender.past
    old = [past.assign(film=past["film"] + suffix, time=past["time"] - 10**8) for suffix in "ab"]
    assert len(films.recommend(pd.concat([*old, past]), recommender.users, k=1)) == 300
    assert f"about {2 * len(past):,} of the {3 * len(past):,} positive events" in caplog.text


def test_retired_items_are_known_but_not_offered(recommender, small_catalogue, caplog):
    found = api.load(small_catalogue).recommend(recommender.past, recommender.users, k=50)
    assert "does not know" not in caplog.text
    crime = {f"f{n}" for n in range(0, 132, 6)}
    seen = recommender.past.groupby("user")["film"].agg(set)
    assert found.groupby("user")["film"].agg(set).tolist() == [crime - own for own in seen]


def test_inspect_and_the_notebook_describe_a_recommender(recommender, films, capsys):
    said = "132 items. Those of a user's history are left out. The ranker orders a shortlist of 20."
    for path in (recommender.export, recommender.model_dir):
        assert main(["inspect", str(path)]) == 0
        assert f"Recommends from {said}" in capsys.readouterr().out
    for model in (films, api.load(recommender.model_dir)):
        assert said.replace("'", "&#39;") in model._repr_html_()
