"""What training on from an imported Estimator gains, from few rows and from all.

The Estimator learns a table's training rows but for the last 4,500. Each seed has 1,500 of those as
its few new rows. "All" is every training row, most of which the Estimator has seen.

The published figures take `--tables census flights criteo diamonds --criteo FILE`, and for unscaled
numbers `--tables census --raw --ignore fnlwgt`. The rules for training on were chosen with
`--validation`, on those tables, housing and lectures.
"""

import argparse
import json
import logging
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import workload
from contenders import HERE, PYTHONS
from quality import score
from tables import Table, load, split

from widedeep import api
from widedeep.config import assignments
from widedeep.data.encoding import encode_examples
from widedeep.data.shards.records import ShardWriter
from widedeep.data.storage import staged

FEW_ROWS, SEEDS = 1500, 3
MOST_LISTED = 50
# By table, the epochs that its Estimator trains for.
EPOCHS = {"census": 10, "criteo": 1, "flights": 1, "diamonds": 20, "housing": 40, "lectures": 2}


def as_records_have_it(table: Table, ignored: Sequence[str] = ()) -> Table:
    """With classes as their numbers, and the label under the name that the Estimator reads."""
    classes = sorted(table.train[table.label].unique())

    def changed(rows: pd.DataFrame) -> pd.DataFrame:
        labels = rows[table.label]
        labels = labels.astype(float) if table.task == "regression" else labels.map(classes.index)
        return rows.drop(columns=[table.label, *ignored]).assign(label=labels)

    return Table(changed(table.train), changed(table.test), "label", table.task)


def write_records(table: Table, rows: pd.DataFrame, path: Path) -> Path:
    columns = {}
    for name, values in rows.items():
        column = pa.array(values, from_pandas=True)
        if name in table.categories:
            columns[name] = column.cast(pa.string()).cast(pa.binary())
        else:
            is_class = name == "label" and table.task != "regression"
            columns[name] = column.cast(pa.int64() if is_class else pa.float32(), safe=False)
    with open(path, "wb") as file:
        ShardWriter(file).write(encode_examples(columns))
    return path


def trained_estimator(table: Table, folder: Path, epochs: int, scaled: bool) -> Path:
    """It is trained only once."""
    if folder.exists():
        return folder / "export"
    rows = table.train[: -FEW_ROWS * SEEDS]
    numbers = {
        name: {
            "mean": values.mean(),
            "spread": values.std() or 1.0,
            "boundaries": np.unique(np.float32(values.quantile(np.arange(1, 10) / 10))).tolist(),
        }
        for name, values in rows.drop(columns=["label", *table.categories]).items()
    }
    distinct = {name: sorted(rows[name].dropna().unique()) for name in table.categories}
    job = {
        "numbers": numbers,
        "categories": {name: each * (len(each) <= MOST_LISTED) for name, each in distinct.items()},
        "classes": 0 if table.task == "regression" else rows["label"].nunique(),
        "epochs": epochs,
        "scaled": scaled,
    }
    with staged(folder) as scratch:
        scratch.mkdir()
        write_records(table, rows, scratch / "rows.tfrecord")
        (scratch / "job.json").write_text(json.dumps(job), encoding="utf-8")
        command = [PYTHONS["estimator.py"], HERE / "peers" / "usual_estimator.py", scratch]
        subprocess.run(command, check=True, capture_output=True)
    return folder / "export"


def runs(
    table: Table, export: Path, work: Path, ways: list[str], seeds: int, settings: list[str]
) -> Iterator[dict[str, Any]]:
    test = write_records(table, table.test, work / "test.tfrecord")
    imported = api.import_estimator(estimator=export, label="label", model_dir=work / "imported")

    def measured(way: str, model: api.Model) -> dict[str, Any]:
        scores = model.predict(test)
        if table.task == "regression":
            return {"way": way} | score(table, scores["prediction"].to_numpy())
        positive = scores["probability"].to_numpy()
        return {"way": way} | score(table, np.stack([1 - positive, positive], 1))

    yield measured("import", imported.model)
    both = {f"features.{name}.side": "both" for name in table.train.columns.drop("label")}
    for seed in range(seeds):
        few = table.train[len(table.train) - FEW_ROWS * (seed + 1) :][:FEW_ROWS]
        warm = {"warm_start": imported.model_dir}
        choices: dict[str, tuple[pd.DataFrame, dict[str, Any], dict[str, Any]]] = {
            "few": (few, warm, {}),
            "all": (table.train, warm, {}),
            "all_both": (table.train, warm, both | {"model.auto_crosses": True}),
            "few_afresh": (few, {"label": "label"}, {}),
            "all_afresh": (table.train, {"label": "label"}, {}),
        }
        for way in ways:
            rows, start, keys = choices[way]
            keys = {"train.seed": seed} | keys | assignments(settings)
            records = write_records(table, rows, work / "train.tfrecord")
            trained = api.train(
                train=records, model_dir=work / way, overwrite=True, set=keys, **start
            )
            yield measured(way, trained.model) | {"best_step": trained.best_step}


def main() -> None:
    ways = ["few", "all", "all_both", "few_afresh", "all_afresh"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=list(EPOCHS), default=["census", "diamonds"])
    parser.add_argument("--criteo", type=Path, help="the file of the table criteo")
    parser.add_argument("--ways", nargs="+", choices=ways, default=ways)
    parser.add_argument("--seeds", type=int, choices=range(1, SEEDS + 1), default=SEEDS)
    parser.add_argument("--raw", action="store_true", help="the Estimator scales no number")
    parser.add_argument("--ignore", nargs="+", default=[], help="columns to leave out")
    parser.add_argument("--validation", action="store_true", help="leave the test rows unused")
    parser.add_argument("--set", action="append", default=[])
    flags = parser.parse_args()
    logging.getLogger("widedeep").setLevel(logging.ERROR)
    for name in flags.tables:
        table = as_records_have_it(load(name, flags.criteo), flags.ignore)
        if flags.validation:
            table = replace(table, **dict(zip(("train", "test"), split(table.train), strict=True)))
        options = [*flags.ignore, *["raw"] * flags.raw, *["validation"] * flags.validation]
        folder = workload.WORK_DIR / "-".join(["usual", name, *options])
        export = trained_estimator(table, folder, EPOCHS[name], not flags.raw)
        with tempfile.TemporaryDirectory() as work:
            found = pd.DataFrame(
                runs(table, export, Path(work), flags.ways, flags.seeds, flags.set)
            )
        shown = found.drop(columns="ece", errors="ignore").groupby("way", sort=False)
        summary = shown.mean().assign(worst_error=shown["error"].max())
        print(f"{name}\n{summary.to_string(float_format='{:.5g}'.format)}", flush=True)


if __name__ == "__main__":
    main()
