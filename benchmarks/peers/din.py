"""DeepCTR's DIN on the film log's rows, with its default layers. It stops early on whole requests.

It runs on TensorFlow 2.15: `make bench-din BENCH_FLAGS="--log FOLDER"`.

It is not tuned, and it does not use an item's position in the history.
"""

import argparse
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.metrics import roc_auc_score

# On import, DeepCTR would ask PyPI for its latest version.
sys.modules["deepctr.utils"] = SimpleNamespace(check_version=lambda version: None)  # type: ignore[assignment]

from deepctr.feature_column import SparseFeat, VarLenSparseFeat  # noqa: E402
from deepctr.models import DIN  # noqa: E402

CATEGORIES = ["user", "item", "age", "gender", "occupation", "year"]
DIM, BATCH = 16, 1024


def encode(train: pd.DataFrame, test: pd.DataFrame) -> tuple[list, list[dict[str, np.ndarray]]]:
    """The feature columns, and each table as arrays. Code 0 is padding, and 1 an unseen value."""
    columns, inputs, codes = [], [{}, {}], {}  # type: ignore[var-annotated]
    for name in [*CATEGORIES, "genres"]:
        values = train[name].explode().astype(str).unique()
        codes[name] = {value: code for code, value in enumerate(values, 2)}
    for name in CATEGORIES:
        columns.append(SparseFeat(name, len(codes[name]) + 2, DIM))
        for arrays, table in zip(inputs, (train, test), strict=True):
            arrays[name] = table[name].astype(str).map(codes[name]).fillna(1).to_numpy(np.int32)
    for name, column, shared in (("hist_item", "history", "item"), ("genres", "genres", "genres")):
        length = int(max(table[column].map(len).max() for table in (train, test)))
        items = SparseFeat(name, len(codes[shared]) + 2, DIM, embedding_name=shared)
        columns.append(VarLenSparseFeat(items, length))
        for arrays, table in zip(inputs, (train, test), strict=True):
            lists = [[codes[shared].get(item, 1) for item in cell] for cell in table[column]]
            arrays[name] = tf.keras.utils.pad_sequences(lists, length, padding="post")
    return columns, inputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    train, test = (pd.read_parquet(arguments.log / f"{name}.parquet") for name in ("train", "test"))
    columns, (fit, scored) = encode(train, test)
    labels, aucs = train["watched"].to_numpy(), []
    for seed in range(arguments.seeds):
        tf.keras.utils.set_random_seed(seed)
        requests = train["request"].drop_duplicates().sample(frac=0.1, random_state=seed)
        held = train["request"].isin(requests).to_numpy()
        model, started = DIN(columns, ["item"], seed=seed), time.perf_counter()
        model.compile("adam", "binary_crossentropy")
        model.fit(
            {name: values[~held] for name, values in fit.items()},
            labels[~held],
            batch_size=BATCH,
            epochs=50,
            validation_data=({name: values[held] for name, values in fit.items()}, labels[held]),
            callbacks=[tf.keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)],
            verbose=2,
        )
        seconds = time.perf_counter() - started
        aucs.append(roc_auc_score(test["watched"], model.predict(scored, BATCH, verbose=0)))
        print(f"seed {seed}: auc {aucs[-1]:.4f}; {seconds:.0f} s", flush=True)
    print(f"DIN watched auc {np.mean(aucs):.4f} ({min(aucs):.4f} to {max(aucs):.4f})")


if __name__ == "__main__":
    main()
