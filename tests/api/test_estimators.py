import os
import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from widedeep import api
from widedeep.api import _estimator_inputs as inputs
from widedeep.config import DataConfig

QUICK = {"model.auto_crosses": False, "train.wide.learning_rate": 0.5, "train.max_steps": 96}
WIDE = QUICK | {"model.type": "wide", "model.members": 1}
THIRDS = np.arange(90) % 3
X, Y = THIRDS[:, None], THIRDS


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """No test may leave a folder behind."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield tmp_path
    assert [path for path in tmp_path.iterdir() if path.is_dir()] == []


@pytest.fixture(scope="module")
def shop(shop_table):
    table = shop_table(600).set_axis(np.arange(600)[::-1] // 2)
    frame = table[["unit price", "Age", "age", "history", "when", "shop"]]
    frame = frame.rename(columns={"unit price": "Bought", "shop": "weight"})
    return frame.astype({"weight": "category"}), table["bought"], 1 + np.arange(600) % 2


@pytest.fixture(scope="module")
def classifier(shop):
    parameters = {"hidden_units": (8,), "embedding_dim": 3, "dropout": 0.2, "members": 2}
    parameters |= {"epochs": np.int64(4), "batch_size": 32, "learning_rate": 0.01}
    return api.WideDeepClassifier(**parameters, random_state=7, set=QUICK).fit(*shop)


@pytest.fixture(scope="module")
def regressor():
    """Where x is 0, the label 10 has three times the weight of 0. Where it is 1, a third."""
    x, labels = np.arange(2000) % 2, np.arange(2000) // 2 % 2 * 10
    weights = np.where((x == 0) == (labels == 10), 3.0, 1.0)
    rows = np.append(x, 5)[:, None], np.append(labels, 10**9), np.append(weights, 0)
    return api.WideDeepRegressor(batch_size=512, set=WIDE).fit(*rows)


@pytest.mark.slow
def test_a_frame_trains_the_model_that_api_train_does(classifier, shop, tmp_path_factory):
    frame, labels, weights = shop
    settings = {"model.hidden_units": [8], "model.embedding_dim": 3, "model.dropout": 0.2}
    settings |= {"model.members": 2, "train.epochs": 4, "train.batch_size": 32}
    settings |= {"train.deep.learning_rate": 0.01, "train.seed": 7, "data.seed": 7}
    # The rows are shuffled by their place, so the names of the label and weight do not matter.
    expected = api.train(
        train=frame.assign(y=labels.to_numpy(), w=weights),
        label="y",
        set=QUICK | settings | {"label.weight": "w"},
        model_dir=tmp_path_factory.mktemp("same") / "model",
    ).model
    # Every setting bears on them, and comparing them saves an export.
    embeddings = classifier.model_.embeddings("age")
    pd.testing.assert_frame_equal(embeddings, expected.embeddings("age"), atol=1e-5)


@pytest.mark.slow
def test_a_frame_is_scored_as_its_model_scores_it(classifier, shop):
    frame, labels, _ = shop
    probabilities, expected = classifier.predict_proba(frame), classifier.model_.predict(frame)
    np.testing.assert_array_equal(probabilities[:, 1], expected["probability"])
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-6)
    assert classifier.predict(frame).tolist() == expected["prediction"].tolist()
    assert classifier.score(frame, labels) > 0.65
    assert classifier.classes_.tolist() == ["no", "yes"]
    assert (classifier.n_features_in_, list(classifier.feature_names_in_)) == (6, list(frame))
    schema = classifier.model_.schema
    assert [feature.name for feature in schema.features] == list(frame)
    assert (schema.label.name, schema.weight.name) == ("bought_", "weight_")


@pytest.mark.slow
def test_other_forms_of_the_rows_score_alike(classifier, shop):
    frame = shop[0].head(20)
    expected = classifier.predict_proba(frame)
    np.testing.assert_array_equal(classifier.predict_proba(pl.from_pandas(frame)), expected)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        np.testing.assert_array_equal(classifier.predict_proba(frame.to_numpy()), expected)
    with pytest.raises(ValueError, match="same order"):
        classifier.predict(frame.iloc[:, ::-1])
    # Every age was whole in training.
    assert classifier.predict_proba(frame.assign(Age=30.5)).shape == (20, 2)
    with pytest.raises(ValueError, match="column 'Age': 'old' is not a number"):
        classifier.predict(frame.assign(Age="old"))


@pytest.mark.sklearn_checks
@pytest.mark.slow
def test_a_pickle_predicts_in_a_fresh_process(regressor, scratch):
    code = (
        "import pickle, sys; regressor, rows = pickle.load(sys.stdin.buffer);"
        "pickle.dump(regressor.predict(rows), sys.stdout.buffer)"
    )
    answer = subprocess.run(
        [sys.executable, "-c", code],
        input=pickle.dumps((regressor, X)),
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        check=True,
    )
    np.testing.assert_array_equal(pickle.loads(answer.stdout), regressor.predict(X))


@pytest.mark.slow
def test_a_failed_fit_leaves_no_folder_and_no_earlier_model(regressor):
    again = pickle.loads(pickle.dumps(regressor))
    np.testing.assert_array_equal(again.predict(X), regressor.predict(X))
    with pytest.raises(ValueError, match="at least 10 rows, got 6"):
        again.fit(X[:6], Y[:6])
    with pytest.raises(NotFittedError):
        again.predict(X)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "settings"),
    [
        (["NA", "", " a", "a", "None", "A"], {}),
        (["1", "1.0", "01", "True", "true", "yes."], {}),
        ([False, True], {"label.positive": "false"}),
    ],
)
def test_labels_come_back_as_given(classes, settings):
    codes = np.arange(120) % len(classes)
    labels = [classes[code] for code in codes]
    fitted = api.WideDeepClassifier(set=WIDE | settings).fit(codes[:, None], labels)
    predicted = fitted.predict(codes[:, None]).tolist()
    assert predicted == labels
    assert {type(label) for label in predicted} == {type(classes[0])}
    assert fitted.classes_.tolist() == sorted(classes)


@pytest.mark.slow
def test_weights_pull_a_regression_of_two_whole_numbers(regressor):
    np.testing.assert_allclose(regressor.predict([[0], [1]]), [7.5, 2.5], atol=0.3)
    assert not hasattr(regressor, "feature_names_in_")


@pytest.mark.sklearn_checks
@pytest.mark.slow
def test_a_pipeline_is_searched_and_scored_in_two_processes(scratch, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("JOBLIB_TEMP_FOLDER", str(tmp_path_factory.mktemp("joblib")))
    deep = api.WideDeepRegressor(hidden_units=(16,), set=QUICK | {"model.type": "deep"})
    pipeline, folds = make_pipeline(SimpleImputer(), deep), KFold(2)
    grid = {"widedeepregressor__learning_rate": np.array([1e-7, 0.03])}
    search = GridSearchCV(pipeline, grid, cv=folds, refit=False, error_score="raise").fit(X, Y)
    assert search.best_params_ == {"widedeepregressor__learning_rate": 0.03}
    assert search.best_score_ > 0.9

    scores = cross_val_score(pipeline.set_params(**search.best_params_), X, Y, cv=folds, n_jobs=2)
    assert scores.mean() == pytest.approx(search.best_score_, abs=1e-4)


def types_of(data, is_named, categorical=None):
    frame = inputs.as_frame(data).rename(columns=lambda name: name if is_named else f"x{name}")
    settings = {"features": inputs.feature_types(frame, categorical, is_named)}
    labels = np.random.default_rng(0).integers(0, 2, 40)[np.arange(len(frame)) % 40]
    config = inputs.config_of(frame.assign(y=labels), "y", settings)
    return [(feature.type, feature.kind) for feature in config.features.values()]


@pytest.mark.parametrize("dtype", [np.int64, np.float64, object])
def test_unnamed_numbers_stay_numbers_where_named_ones_are_inferred(dtype, caplog):
    rows = np.arange(2000)
    cells = np.column_stack([rows % 40, 1_600_000_000 + 50_000 * rows, rows * 0, rows % 7])
    number, category = ("numeric", "float"), ("categorical", "int64")
    assert types_of(cells.astype(dtype), False) == [number] * 4
    assert types_of(cells.astype(dtype), False, [-1]) == [number] * 3 + [category]

    named = pd.DataFrame(cells.astype(dtype), columns=list("abcd"))
    assert types_of(named, True) == [category, ("date", "int64"), number]
    assert "'b' is date: times counted from 1970." in caplog.messages
    assert types_of(named, True, "d")[-1] == category


def test_a_list_of_rows_keeps_its_numbers_beside_its_text():
    rows = [[index % 40, "ab"[index % 2], None if index % 3 else 0.5] for index in range(2000)]
    number = ("numeric", "float")
    assert types_of(rows, False) == [number, ("categorical", "bytes"), number]


def test_numbers_that_32_bits_cannot_tell_apart_get_an_offset():
    close = 2.0**30 + np.arange(61)  # 32-bit floats are 128 apart here
    frame = pd.DataFrame({"x0": close, "x1": np.arange(61), "y": close[::-1] + 0.5})
    types = inputs.feature_types(frame[["x0", "x1"]], None, is_named=False)
    config = inputs.config_of(frame, "y", {"features": types, "label.task": "regression"})
    found = [(each.kind, each.offset) for each in (*config.features.values(), config.label)]
    assert found == [("int64", 2**30 + 30), ("float", None), ("int64", 2**30 + 30)]


@pytest.mark.parametrize(
    ("labels", "kind", "names"),
    [
        (pd.Series([10, 9], dtype="Int64"), "i", ["9", "10"]),
        (np.array([2, -1], dtype=object), "i", ["-1", "2"]),
        ([1.0, 0.0], "f", ["0", "1"]),
        (pd.Series([True, False], dtype="boolean"), "b", ["false", "true"]),
        (pd.Series(["b", "a"], dtype="category"), "O", ["a", "b"]),
        (["EU", "NA"], "O", ["class_0", "class_1"]),
    ],
)
def test_the_model_names_classes_as_the_user_does_where_it_can(labels, kind, names):
    classes = np.unique(inputs.as_labels(labels))
    assert (classes.dtype.kind, inputs.class_names(classes, DataConfig())) == (kind, names)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"set": {"label.task": "regression"}}, {}, "but y gives label.task"),
        ({"set": {"labels.x0.task": "binary"}}, {}, "but y gives labels"),
        ({"set": ["label.weight=x0"]}, {}, "but sample_weight gives label.weight"),
        ({"set": {"label.loss": "poisson"}}, {}, "multiclass label has no loss"),
        ({"epochs": 2, "set": {"train.epochs": 3}}, {}, "but epochs gives train.epochs"),
        ({"epochs": 2, "set": {"train": {"patience": 3}}}, {}, "but epochs gives train.epochs"),
        ({"set": {"features": {}}}, {}, "one by one"),
        ({"set": {"train.epoch": 3}}, {}, "Did you mean 'epochs'"),
        ({"dropout": 2}, {}, "model.dropout"),
        ({"categorical": ["x9"]}, {}, "no column 'x9'"),
        ({"categorical": [1]}, {}, "positions from 0 to 0, got 1"),
        ({"categorical": [False]}, {}, "positions from 0 to 0, got False"),
        ({}, {"X": pd.DataFrame({"a": []}), "y": []}, r"has the shape \(0, 1\)"),
        ({}, {"y": ["a", np.nan, "b"] * 30}, r"y\[1\] is missing"),
        ({}, {"y": ["1", 1, 2] * 30}, "y holds int, str"),
        ({}, {"sample_weight": -Y}, "zero or more, got -2"),
        ({}, {"sample_weight": Y == 2}, "only one class to train on, 2"),
    ],
)
def test_bad_input_is_refused(parameters, arguments, message):
    with pytest.raises(ValueError, match=message) as raised:
        clone(api.WideDeepClassifier(**parameters)).fit(**{"X": X, "y": Y} | arguments)
    assert isinstance(raised.value, api.WideDeepError)


def test_a_regressor_takes_no_classes_and_no_times():
    with pytest.raises(ValueError, match="could not convert string"):
        api.WideDeepRegressor().fit(X, ["a", "b", "c"] * 30)
    with pytest.raises(ValueError, match="in a unit of your own"):
        api.WideDeepRegressor().fit(X, pd.to_timedelta(Y, "D"))
