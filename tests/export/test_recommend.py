"""The `recommend` signature, and the filling in of an item's features."""

import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.core import WideDeepError
from widedeep.core.schema import EXCLUDE_KEY, K_KEY, MAX_K, MAX_LISTED_ITEMS, MAX_USERS
from widedeep.data.sources import open_source
from widedeep.export.metadata import read_metadata
from widedeep.model.retrieval.histories import Histories
from widedeep.serving.runtime import SavedModel, StatusError

USER = {"history": ["f3", "f9", "f15"], "age": [30], "country": ["jp"]}


def example(values):
    features = {}
    for name, items in values.items():
        if isinstance(items[0], str):
            features[name] = {"bytes_list": {"value": [each.encode() for each in items]}}
        else:
            features[name] = {"int64_list": {"value": items}}
    return tf.train.Example(features={"feature": features}).SerializeToString()


def caller(model):
    def recommend(*users):
        """For each user, its items' scores in their order."""
        signature = model.signatures["recommend"]
        feeds = {signature.inputs["examples"].name: np.array(list(map(example, users)), object)}
        names = [signature.outputs[name].name for name in ("items", "scores", "sizes")]
        items, scores, sizes = model.run_tensors(feeds, names)
        assert items.shape == scores.shape and not scores[items == b""].any()
        assert list((items != b"").sum(1)) == list(sizes)
        rows = zip(items, scores, strict=True)
        return [{i.decode(): s for i, s in zip(*row, strict=True) if i} for row in rows]

    return recommend


@pytest.fixture(scope="module")
def recommend(recommender):
    with SavedModel(recommender.export) as model:
        yield caller(model)


def kinds(found):
    return [int(film[1:]) % 6 for film in found]


def test_it_finds_the_users_kind_and_leaves_out_what_was_seen(recommend):
    [found] = recommend(USER)
    assert kinds(found) == [3] * 10 and found.keys().isdisjoint(USER["history"])
    assert list(found.values()) == sorted(found.values(), reverse=True)


def test_it_leaves_out_a_history_that_is_longer_than_the_model_reads(recommend):
    seen = [f"f{n}" for n in range(3, 120, 6)]
    assert recommend(USER | {"history": seen, K_KEY: [200]})[0].keys() == {
        f"f{n}" for n in range(132)
    } - set(seen)


def test_an_exclusion_changes_nothing_else(recommend):
    [whole] = recommend(USER)
    first, *rest = whole
    [found] = recommend(USER | {EXCLUDE_KEY: [f" {first} ", "unknown"], K_KEY: [9]})
    assert found == pytest.approx({film: whole[film] for film in rest}, abs=1e-5)


def test_an_answer_does_not_depend_on_the_others_in_its_batch(recommend):
    users = [USER | {K_KEY: [3]}, {"age": [4]}, USER | {"history": ["f4"], K_KEY: [60]}] * 60
    together = recommend(*users)
    for user, found in zip(users[-3:], together[-3:], strict=True):
        [alone] = recommend(user)
        assert list(found) == list(alone) and found == pytest.approx(alone, abs=1e-4)
    assert list(together[2].values()) == sorted(together[2].values(), reverse=True)


@pytest.mark.parametrize("user", [{"age": [30]}, {"history": ["never heard of"]}])
def test_a_new_user_gets_the_popular_items(recommender, recommend, user):
    counts = recommender.past["film"].value_counts()
    [found] = recommend(user)
    assert list(found.values()) == pytest.approx(np.log1p(counts[:10].to_numpy()))
    assert [counts[film] for film in found] == list(counts[:10])


def test_an_item_without_events_is_recommended_and_informs_a_history(recommend):
    [found] = recommend(USER | {K_KEY: [25]})
    assert {film for film in found if int(film[1:]) >= 120} == {"f123", "f129"}
    assert kinds(recommend(USER | {"history": ["f124"]})[0]) == [4] * 10


@pytest.mark.parametrize(
    ("users", "message"),
    [
        ([{K_KEY: [0]}], "from 1 to 1,000"),
        ([{K_KEY: [MAX_K + 1]}], "from 1 to 1,000"),
        ([{EXCLUDE_KEY: ["f1"] * (MAX_LISTED_ITEMS + 1)}], "at most 100,000 items"),
        ([{}] * (MAX_USERS + 1), "at most 8,192 Examples"),
    ],
)
def test_limits(recommend, users, message):
    with pytest.raises(StatusError, match=message):
        recommend(*users)


def test_seen_items_stay_in_where_users_repeat_them(impressions):
    with SavedModel(impressions.export) as model:
        history = {"history": [2, 7, 2], K_KEY: [8]}
        found, without = caller(model)(history, history | {EXCLUDE_KEY: [7]})
    assert set(found) == {str(n) for n in range(2, 40, 5)} and "7" not in without


@pytest.fixture(scope="module")
def model(recommender):
    return api.load(recommender.export)


def candidates(table):
    return table.assign(age=30, country="jp", history=[USER["history"]] * len(table))


def test_predict_fills_in_what_an_item_lacks(recommender, model):
    whole = candidates(recommender.items)
    expected = model.predict(whole)["probability"]
    blank = whole.assign(**dict.fromkeys(["kind", "title", "tags", "price", "plot"]))
    assert list(model.predict(blank)["probability"]) == pytest.approx(list(expected), abs=1e-6)
    ids_alone = candidates(recommender.items[["film"]])
    assert list(model.predict(ids_alone)["probability"]) == pytest.approx(list(expected), abs=1e-6)

    changed = model.predict(whole.assign(kind="war", tags=[["a"]] * len(whole)))["probability"]
    partly = model.predict(blank.assign(kind="war", tags=[["a"]] * len(whole)))["probability"]
    assert list(partly) == pytest.approx(list(changed), abs=1e-6)
    assert (changed - expected).abs().max() > 0.01


def test_a_score_is_the_towers_product_plus_the_weighted_logit_of_predict(
    recommender, recommend, model
):
    others = [f"f{n}" for n in range(132) if n not in (21, 27)]
    [alone] = recommend(USER | {EXCLUDE_KEY: others})
    scored = model.predict(candidates(pd.DataFrame({"film": ["f21", "f27"]})))["probability"]
    logits = np.log(scored / (1 - scored)).to_numpy()
    network = api.load(recommender.model_dir)._source.network()
    spec, tower = network.spec, network.retrieval
    rows = candidates(
        recommender.items.set_index("film").loc[[*USER["history"], "f21", "f27"]].reset_index()
    )
    [batch] = open_source(rows).batches(spec.schema.features, spec.config.data)
    parts = network.tower_parts(
        spec.transform(spec.reader.from_examples(batch.examples.to_pylist()))
    )
    vectors = tower.items(parts, tf.ones(5, tf.bool))
    history = Histories(*map(tf.constant, ([0, 0, 0], [2, 1, 0], [0, 1, 2], 1)))
    user = tower.users({name: part[:1] for name, part in parts.items()}, history, vectors)
    expected = (vectors[3:].numpy() @ user[0].numpy()) + 0.5 * logits
    assert [alone["f21"], alone["f27"]] == pytest.approx(expected, abs=1e-3)


def test_export_swaps_the_catalogue(recommender, recommend, tmp_path):
    items = recommender.items
    twins = items[items["film"].isin(["f123", "f124"])].assign(film=["new love", "new war"])
    offered = pd.concat([twins, items[20:60]])
    shutil.copytree(recommender.export, tmp_path / "1")
    version = api.export(model_dir=recommender.model_dir, export_dir=tmp_path, items=offered).export
    with SavedModel(version) as swapped:
        [found] = caller(swapped)(USER | {K_KEY: [100]})
    [before] = recommend(USER | {K_KEY: [25]})

    assert found.keys() == set(offered["film"])
    # The history's films are no longer offered, and count as before.
    assert found["f21"] == pytest.approx(before["f21"], abs=1e-4)
    assert list(found).index("new love") < 10 < list(found).index("new war")
    metadata = read_metadata(version)
    assert (metadata.catalogue.items, metadata.catalogue.new_items) == (42, 2)
    assert metadata.model_id == read_metadata(recommender.export).model_id
    assert api.rollback(to=tmp_path).restored == 1


def test_a_swap_is_checked(recommender, census_model, tmp_path):
    for model_dir, items, message in [
        (recommender.model_dir, recommender.items.drop(columns="kind"), "has no column 'kind'"),
        (recommender.model_dir, recommender.items.iloc[[0, 1, 0]], "'f0' has several rows"),
        (census_model.model_dir, recommender.items, "--items is for a model of events"),
    ]:
        with pytest.raises(WideDeepError, match=message):
            api.export(model_dir=model_dir, export_dir=tmp_path, items=items)
    assert not list(tmp_path.iterdir())
