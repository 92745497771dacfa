"""The contenders of the quality benchmark. Each returns its predictions for a table's test rows.

The peers run on one thread, and stop early on a tenth of the training rows. A classifier returns a
probability for each class, in sorted order.
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import linear_model, metrics, preprocessing
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from tables import ROOT, Table, split

from widedeep import api

# What ten minutes of `widedeep tune` can spend on two cores.
TUNING_CPU_SECONDS = 1200
_ONE_HOT_VALUES = 100
_TEXT_COMPONENTS = 64


def run_widedeep(table: Table, seed: int, settings: Mapping[str, Any] = {}) -> np.ndarray:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table.train.to_csv(folder / "train.csv", index=False)
        table.test.to_csv(folder / "test.csv", index=False)
        result = api.train(
            train=folder / "train.csv",
            label=table.label,
            set={"train.seed": seed, **settings},
            model_dir=folder / "model",
            export_dir=folder / "export",
        )
        api.predict(model=result.export, data=folder / "test.csv", output=folder / "out.parquet")
        scores = pd.read_parquet(folder / "out.parquet")
        classes = list(result.model.schema.classes)
    if table.task == "binary":  # the event comes last, whatever its name
        both = np.stack([1 - scores["probability"], scores["probability"]], 1)
        return both[:, np.argsort(classes)]
    if table.task == "multiclass":
        names = sorted(table.train[table.label].unique())
        return scores[[f"probability_{name}" for name in names]].to_numpy()
    return scores["prediction"].to_numpy()


def run_lightgbm(table: Table, seed: int) -> np.ndarray:
    """It cannot read text, so it gets the main components of the TF-IDF matrix."""
    import lightgbm

    rows = _peer_rows(table, seed, blanks=False)
    kinds = {c: pd.CategoricalDtype(table.train[c].dropna().unique()) for c in table.categories}
    fit, held_out, test = (
        part.drop(columns=[table.label, *table.texts])
        .assign(**{c: part[c].where(part[c].isin(kinds[c].categories)) for c in kinds})
        .astype(kinds)
        .join(pd.DataFrame(components).add_prefix("text"))
        for part, components in zip(rows, _text_components(table, rows), strict=True)
    )
    kind = lightgbm.LGBMRegressor if table.task == "regression" else lightgbm.LGBMClassifier
    model = kind(n_estimators=5000, random_state=seed, verbose=-1, n_jobs=1).fit(
        fit,
        rows[0][table.label],
        eval_X=held_out,
        eval_y=rows[1][table.label],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    return _predictions(model, table, test)


def run_catboost(table: Table, seed: int, settings: Mapping[str, Any] = {}) -> np.ndarray:
    rows = _peer_rows(table, seed)
    model = _fit_catboost(table, rows, seed, settings)
    return _predictions(model, table, rows[2].drop(columns=table.label))


def run_tuned_catboost(table: Table, seed: int) -> np.ndarray:
    """The best of Optuna's trials by the held-out loss. The first trial is the defaults."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    rows, end = _peer_rows(table, seed), time.process_time() + TUNING_CPU_SECONDS
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))

    def loss(model: Any) -> float:
        return next(iter(model.get_best_score()["validation"].values()))

    best = _fit_catboost(table, rows, seed, {})
    while time.process_time() < end:
        trial = study.ask()
        settings = {
            "iterations": 3000,
            "learning_rate": trial.suggest_float("learning_rate", 0.02, 0.3, log=True),
            "depth": trial.suggest_int("depth", 3, 9),
            "l2_leaf_reg": trial.suggest_float("l2_leaf_reg", 0.5, 30, log=True),
            "random_strength": trial.suggest_float("random_strength", 0.1, 10, log=True),
            "one_hot_max_size": trial.suggest_int("one_hot_max_size", 2, 32, log=True),
        }
        model = _fit_catboost(table, rows, seed, settings, _Deadline(end))
        study.tell(trial, loss(model))
        best = min(best, model, key=loss)
    return _predictions(best, table, rows[2].drop(columns=table.label))


def run_tabm(table: Table, seed: int) -> np.ndarray:
    """It reads a category as one-hot, so one with many values is a target encoding as well."""
    rows, label = _peer_rows(table, seed), table.label
    numbers = [part.drop(columns=[label, *table.categories, *table.texts]) for part in rows]
    gaps = numbers[0].columns[numbers[0].isna().any()]
    columns = [
        [each.astype(float).fillna(numbers[0].astype(float).median()), each[gaps].isna(), text]
        for each, text in zip(numbers, _text_components(table, rows), strict=True)
    ]
    if ids := [c for c in table.categories if rows[0][c].nunique() > _ONE_HOT_VALUES]:
        kind = "continuous" if table.task == "regression" else table.task
        rates = preprocessing.TargetEncoder(target_type=kind)
        columns[0].append(rates.fit_transform(rows[0][ids], rows[0][label]))
        for own, part in zip(columns[1:], rows[1:], strict=True):
            own.append(rates.transform(part[ids]))
    arrays = {}
    for name, part, own in zip(("fit", "held_out", "test"), rows, columns, strict=True):
        frequent = [rows[0][c].value_counts().index[:_ONE_HOT_VALUES] for c in table.categories]
        codes = [values.get_indexer(part[values.name]) + 1 for values in frequent]
        arrays[f"{name}_numbers"] = np.hstack(own, dtype=float)
        arrays[f"{name}_codes"] = np.array(codes, int).reshape(-1, len(part)).T
        arrays[f"{name}_labels"] = part[label].to_numpy()
    classes = 0 if table.task == "regression" else table.train[label].nunique()
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/rows.npz", **arrays)
        script = ROOT / "benchmarks/peers/tabm_model.py"
        options = json.dumps({"folder": folder, "classes": classes, "seed": seed})
        subprocess.run([ROOT / ".venv-tabm/bin/python", script, options], check=True)
        return np.load(f"{folder}/predictions.npy")


def run_tfidf(table: Table, seed: int) -> np.ndarray:
    """A logistic or ridge regression on words and word pairs, and on the other columns.

    Its penalty is chosen on the held-out rows, and it is then fitted on those too.
    """
    rows, label = _peer_rows(table, seed), table.label
    whole = pd.concat(rows[:2])
    penalties = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)

    def fitted(train: pd.DataFrame, test: pd.DataFrame, tried: tuple) -> list[np.ndarray]:
        matrices = _linear_inputs(table, train, test)
        if table.task == "regression":
            models = [linear_model.Ridge(penalty) for penalty in tried]
        else:
            models = [linear_model.LogisticRegression(C=1 / each, max_iter=2000) for each in tried]
        return [_predictions(m.fit(matrices[0], train[label]), table, matrices[1]) for m in models]

    loss = metrics.mean_squared_error if table.task == "regression" else metrics.log_loss
    losses = [loss(rows[1][label], each) for each in fitted(rows[0], rows[1], penalties)]
    return fitted(whole, rows[2], (penalties[np.argmin(losses)],))[0]


class _Deadline:
    def __init__(self, end: float) -> None:
        self._end = end

    def after_iteration(self, info: Any) -> bool:
        return time.process_time() < self._end


def _fit_catboost(
    table: Table, rows: list[pd.DataFrame], seed: int, settings: Mapping[str, Any], *callbacks: Any
) -> Any:
    import catboost

    fit, held_out, label = rows[0], rows[1], table.label
    kind = catboost.CatBoostRegressor if table.task == "regression" else catboost.CatBoostClassifier
    quiet = {"verbose": False, "allow_writing_files": False}
    return kind(random_seed=seed, thread_count=1, **quiet, **settings).fit(
        fit.drop(columns=label),
        fit[label],
        cat_features=table.categories,
        text_features=list(table.texts) or None,
        eval_set=(held_out.drop(columns=label), held_out[label]),
        early_stopping_rounds=50,
        callbacks=list(callbacks) or None,
    )


def _peer_rows(table: Table, seed: int, blanks: bool = True) -> list[pd.DataFrame]:
    """The rows to fit, to stop on and to test, with classes as numbers.

    Text is lower-cased, and its words and Chinese characters are set apart by spaces, as CatBoost
    splits only there.
    """
    parts, classes = [], pd.Index(sorted(table.train[table.label].unique()))
    for part in (*split(table.train.sample(frac=1, random_state=seed), 0.9), table.test):
        part = part.fillna(dict.fromkeys(table.categories if blanks else (), ""))
        for name in table.texts:
            words = part[name].fillna("").astype(object).str.lower()
            part[name] = words.str.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+").str.join(" ")
        if table.task != "regression":
            part[table.label] = classes.get_indexer(part[table.label])
        parts.append(part)
    return parts


def _tfidf() -> TfidfVectorizer:
    return TfidfVectorizer(token_pattern=r"\S+", ngram_range=(1, 2), min_df=2, sublinear_tf=True)


def _text_components(table: Table, parts: list[pd.DataFrame]) -> list[np.ndarray]:
    columns = [[np.empty((len(part), 0))] for part in parts]
    for name in table.texts:
        words, svd = _tfidf(), TruncatedSVD(_TEXT_COMPONENTS, random_state=0)
        svd.fit(words.fit_transform(parts[0][name]))
        for own, part in zip(columns, parts, strict=True):
            own.append(svd.transform(words.transform(part[name])))
    return [np.hstack(own) for own in columns]


def _linear_inputs(table: Table, train: pd.DataFrame, test: pd.DataFrame) -> list[Any]:
    numbers = train.columns.difference([table.label, *table.categories, *table.texts])
    known = train[numbers].astype(float)
    words = {name: _tfidf().fit(train[name]) for name in table.texts}
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore")
    matrices = []
    for part in (train, test):
        scaled = ((part[numbers].astype(float) - known.mean()) / known.std()).fillna(0).clip(-5, 5)
        blocks = [sparse.csr_array(scaled.to_numpy())]
        blocks += [each.transform(part[name]) for name, each in words.items()]
        if names := table.categories:
            blocks.append(one_hot.fit(train[names]).transform(part[names]))
        matrices.append(sparse.hstack(blocks, "csr"))
    return matrices


def _predictions(model: Any, table: Table, rows: Any) -> np.ndarray:
    return model.predict(rows) if table.task == "regression" else model.predict_proba(rows)
