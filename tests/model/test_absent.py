"""Absent values. The networks are linear and have random weights, so that a mean logit is exact."""

from datetime import date

import numpy as np
import pytest
import tensorflow as tf

from widedeep.config import Config, defaults
from widedeep.core import WideDeepError
from widedeep.model.features import fingerprint
from widedeep.model.features.profile import build_profile, count_profile
from widedeep.model.features.rare_cases import rare_cases
from widedeep.model.features.reader import FeatureReader
from widedeep.model.network import WideDeep
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics
from widedeep.trainer.cluster.sharded_tables import ShardedRows
from widedeep.trainer.plan.statistics import describe_numbers
from widedeep.trainer.step.table_means import TableMeans

ROWS = 2000
LABEL = {"column": "y", "task": "regression", "kind": "float"}
TEXT = {"type": "categorical", "kind": "bytes"}
ABC = TEXT | {"vocabulary": ["a", "b", "c"]}
IDS = {"type": "categorical", "kind": "int64", "identity_buckets": 3}
NUMBER = {"type": "numeric", "kind": "float"}
DATE = {"type": "date", "kind": "int64"}


def draw(values, *shape, seed=0):
    """The first value is the commonest."""
    shares = 1 / np.arange(1, len(values) + 1)
    return np.random.default_rng(seed).choice(values, (ROWS, *shape), p=shares / shares.sum())


def gaps(column):
    return np.full(column.shape, "" if column.dtype.kind == "U" else np.nan)


def read(reader, columns):
    specs = reader.tensor_specs()
    return reader.from_tensors({n: tf.constant(columns[n], specs[n].dtype) for n in specs})


def network_of(features, columns, crosses=(), weights=None):
    model = {"hidden_units": [], "members": 2, "embedding_dim": 3}
    config = {"label": LABEL, "features": features, "crosses": crosses, "model": model}
    reader = FeatureReader(defaults.choose_settings(Config.from_dict(config), ROWS, 1, {}))
    sample = read(reader, columns)
    numbers = np.empty((0, 0)) if sample.numbers is None else sample.numbers.numpy()
    known = {
        n: fingerprint(f["vocabulary"]).numpy() for n, f in features.items() if "vocabulary" in f
    }
    described = describe_numbers(numbers, [64] * numbers.shape[1], 4)
    rare = rare_cases(reader, known, sample, ROWS)
    statistics = Statistics(*described, known, np.array([0.0, 1.0]), 1.0, **rare)
    network, random = WideDeep(NetworkSpec(reader.config, statistics)), np.random.default_rng(1)
    for name, weight in network.named_weights().items():
        # A missing number's scaled value is 0, which is only near its mean.
        spread = 0 if name.startswith("dense0.scaled") or name.endswith("sharpness") else 1
        weight.assign(random.normal(0, spread, weight.shape))
    # As two parameter servers hold them.
    tables = {
        table.name: ShardedRows(*(tf.Variable(table.values[first::2]) for first in (0, 1)))
        for table in network.tables
    }
    TableMeans(network, sample, np.ones(ROWS) if weights is None else np.array(weights)).update(
        tables
    )
    return network


def logits(network, columns):
    return network(network.spec.transform(read(network.spec.reader, columns))).numpy()[:, 0]


def mean_logit(network, columns, name):
    """Of the first row, with each row's value of `name` in turn."""
    first = {each: column[:1].repeat(ROWS, 0) for each, column in columns.items()}
    return logits(network, first | {name: columns[name]}).mean()


def without(columns, *names):
    return columns | {name: gaps(columns[name]) for name in names}


@pytest.mark.parametrize(
    ("feature", "column"),
    [
        (ABC, draw(list("abc"))),
        (TEXT | {"hash_buckets": 50}, draw(list("abcdef"))),
        (IDS, draw(list("012"))),
        (ABC | {"shared_embedding": "both"}, draw(list("cba"))),
        (NUMBER, draw([0.0, 3, 50, 7])),
        (NUMBER | {"boundaries": [2, 10]}, draw([0.0, 3, 50, 7])),
        (NUMBER | {"length": 2}, draw([0.0, 3, 50], 2)),
        (NUMBER | {"list": True}, draw([0.0, 3, 50], 2)),
        (DATE, draw([1.6e9, 1.65e9, 1.7e9])),
        (ABC | {"list": True}, draw(list("abc"), 3)),
        (ABC | {"list": True, "combiner": "sum"}, draw(list("abc"), 3)),
    ],
)
@pytest.mark.slow
def test_an_absent_value_scores_as_its_features_mean(feature, column):
    features = {"x": feature, "other": ABC | {"shared_embedding": "both"}}
    columns = {"x": column, "other": draw(list("abc"), seed=1)}
    network = network_of(features, columns)
    absent = logits(network, without(columns, "x"))[0]
    assert absent == pytest.approx(mean_logit(network, columns, "x"), abs=1e-3)


@pytest.mark.parametrize(("feature", "values"), [(ABC, "abc"), (IDS, "012")])
def test_an_unseen_value_does_too_if_training_had_none(feature, values):
    columns = {"x": draw(list(values))}
    network = network_of({"x": feature}, columns)
    assert logits(network, {"x": ["7"]}) == pytest.approx(logits(network, columns).mean(), abs=1e-4)


@pytest.mark.parametrize(("count", "learns"), [(19, False), (20, True)])
@pytest.mark.parametrize(("odd", "row"), [("", 0), ("z", 1)])
def test_a_case_has_its_own_row_from_twenty_rows_on(count, learns, odd, row):
    column = draw(list("abc"))
    column[:count] = odd
    network = network_of({"x": ABC | {"side": "wide"}}, {"x": column})
    own = network.wide_tables[0].values.numpy()[row].mean() + network.logits.bias.numpy().mean()
    scores = logits(network, {"x": column})
    assert scores[0] == pytest.approx(own if learns else scores[count:].mean(), abs=1e-5)


def test_the_mean_is_weighted():
    columns = {"x": draw(list("abc"))}
    weights = np.where(columns["x"] == "c", 9, 1).astype(np.float32)
    network = network_of({"x": ABC}, columns, weights=tf.constant(weights))
    expected = np.average(logits(network, columns), weights=weights)
    assert logits(network, {"x": [""]}) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("side", ["wide", "both"])
@pytest.mark.parametrize("absent", [["x"], ["n"], ["x", "n"]])
def test_a_cross_keeps_what_its_present_parts_say(side, absent):
    features = {"x": ABC | {"side": "crosses"}, "n": NUMBER | {"side": "crosses"}}
    columns = {"x": draw(list("abc")), "n": draw([1.0, 2.0], seed=1)}
    network = network_of(features, columns, [{"features": ["x", "n"], "side": side}])
    scores, alike = logits(network, columns), np.ones((ROWS, ROWS), bool)
    for name in columns.keys() - absent:
        alike = columns[name][:, None] == columns[name]
    expected = alike @ scores / alike.sum(1)
    np.testing.assert_allclose(logits(network, without(columns, *absent)), expected, atol=0.02)


@pytest.mark.parametrize("absent", ["x", "tags"])
def test_a_cross_of_lists_takes_its_overall_mean(absent):
    crossed = ABC | {"side": "crosses"}
    columns = {"x": draw(list("abc")), "tags": draw(list("abc"), 2, seed=1)}
    crosses = [{"features": ["x", "tags", "tags"], "side": "both"}]
    network = network_of({"x": crossed, "tags": crossed | {"list": True}}, columns, crosses)
    expected = logits(network, columns).mean()
    np.testing.assert_allclose(logits(network, without(columns, absent)), expected, atol=1e-3)


@pytest.mark.parametrize("absent", ["item", "history"])
def test_attention_takes_the_mean_query_and_the_mean_item(absent):
    history = ABC | {"list": True, "attend_to": "item", "context": True}
    features = {"item": ABC, "history": history, "user": ABC | {"context": True}}
    columns = {"item": draw(list("abc")), "history": draw(list("abc"), 1, seed=1)}
    columns["user"] = draw(list("abc"), seed=2)
    network = network_of(features, columns)
    found = logits(network, without(columns, absent))[0]
    assert found == pytest.approx(mean_logit(network, columns, absent), abs=1e-3)


@pytest.mark.parametrize("absent", [["item"], ["history", "user"]])
def test_a_request_scores_absent_values_as_whole_rows_do(absent):
    context = ABC | {"context": True}
    history = context | {"list": True, "attend_to": "item"}
    columns = {"item": draw(list("abc")), "history": draw(list("abc"), 2, seed=1)}
    columns["user"] = draw(list("abc"), seed=2)
    crosses = [{"features": ["user", "item"]}, {"features": ["history", "item"]}]
    network = network_of({"item": ABC, "history": history, "user": context}, columns, crosses)
    first = {name: column[:1] for name, column in without(columns, *absent).items()}
    items, reader = {"item": np.array([*first["item"], "b", "c"])}, network.spec.reader
    request = network.spec.transform.request(*map(read, reader.request_readers(), (first, items)))
    rows = {name: column.repeat(3, 0) for name, column in first.items()} | items
    np.testing.assert_allclose(network(request)[:, 0], logits(network, rows), atol=1e-4)


@pytest.mark.parametrize(
    ("feature", "column", "sent"),
    [
        (ABC | {"default": "b"}, draw(list("abc")), "b"),
        (TEXT | {"hash_buckets": 50, "default": 7}, draw(list("789")), "7"),
        (IDS | {"default": True}, draw(list("012")), "1"),
        (NUMBER | {"default": 0}, draw([5.0, 0, -3]), 0),
        (NUMBER | {"kind": "int64", "default": 2.5}, draw([5.0, 0, -3]), 2.5),
        (NUMBER | {"length": 2, "default": 5}, draw([5.0, 0, -3], 2), [5, 5]),
        (NUMBER | {"length": 2, "default": [0, -3]}, draw([5.0, 0, -3], 2), [0, -3]),
        (DATE | {"default": date(2021, 1, 1)}, draw([1.6e9, 1.7e9]), 1_609_459_200),
        (
            DATE | {"default": 20210101, "date_format": "%Y%m%d"},
            draw([1.6e9, 1.7e9]),
            1_609_459_200,
        ),
    ],
)
@pytest.mark.slow
def test_an_absent_value_counts_as_its_default(feature, column, sent):
    plain = {key: value for key, value in feature.items() if key != "default"}
    columns = {"x": column, "y2": column[::-1]}
    crosses = [] if "length" in feature else [{"features": ["x", "y2"]}]
    network = network_of({"x": feature, "y2": plain}, columns, crosses)
    assert Config.model_validate_json(network.get_config()["config"]) == network.spec.config
    for given in (columns, without(columns, "y2")):
        expected = logits(network, given | {"x": [sent] * ROWS})
        np.testing.assert_array_equal(logits(network, without(given, "x")), expected)
    # The feature that is read with it has no default.
    assert logits(network, without(columns, "y2"))[0] != logits(network, columns)[0]


def test_drift_counts_a_default_as_missing():
    columns = {"n": draw([1.0, 2.0]), "x": draw(list("abc"))}
    spec = network_of({"n": NUMBER | {"default": 1}, "x": ABC | {"default": "a"}}, columns).spec
    profile = build_profile(spec, read(spec.reader, columns), np.arange(ROWS))
    counts = count_profile(
        profile, spec, spec.transform, read(spec.reader, without(columns, "n", "x"))
    )
    assert np.flatnonzero(counts).tolist() == [0, len(profile[0].labels)]


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (NUMBER | {"default": "many"}, "features.x.default: 'many' must be a number"),
        (NUMBER | {"default": float("nan")}, "give a finite number"),
        (NUMBER | {"default": [1, 2]}, "must be one value"),
        (NUMBER | {"default": [1, 2], "length": 3}, "or 3 numbers"),
        (NUMBER | {"default": 1, "list": True}, "does not apply to a list"),
        (ABC | {"default": "d"}, "is not in the feature's vocabulary"),
        (TEXT | {"default": "NA"}, "means missing itself"),
        (TEXT | {"default": 1.5}, "is not a whole number"),
        (TEXT | {"default": "none", "kind": "int64"}, "is not a number"),
        (IDS | {"default": 3}, "must be from 0 to 2"),
        (DATE | {"default": "Monday"}, "is not a date"),
    ],
)
def test_defaults_that_are_refused(feature, message):
    with pytest.raises(WideDeepError, match=message):
        Config.from_dict({"label": LABEL, "features": {"x": feature}})


def test_a_marker_may_be_a_value_of_one_feature():
    word = {"type": "categorical", "kind": "bytes", "default": "DE"}
    features = {"country": word | {"not_missing": ["NA"]}, "other": word}
    label = {"column": "y", "task": "regression", "kind": "float"}
    reader = FeatureReader(Config.from_dict({"label": label, "features": features}))
    cells = tf.constant(["NA", "?", "DE"])
    values = reader.from_tensors({"country": cells, "other": cells})
    assert values.text.numpy().T.tolist() == [[b"NA", b"DE", b"DE"], [b"DE"] * 3]
    key = values.keys[0, 0].numpy()
    assert [key in reader.missing_keys(name) for name in features] == [False, True]
