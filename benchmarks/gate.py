"""How often the gate passes a census model of shuffled labels, and one that is only retrained.

    python benchmarks/gate.py [--models 5] [--tries 100]

Each try draws its rows from the test file, and its models from those that were trained.
"""

import argparse
import itertools
import logging
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import tables as real_tables

from widedeep import api
from widedeep.evaluation.evaluator import EvaluationRequest
from widedeep.evaluation.exported_model import ExportedModel, load_model
from widedeep.evaluation.gate.checks import GateOptions
from widedeep.evaluation.gate.judge import Judge

CONFIG = real_tables.ROOT / "data/census/census.toml"
SIZES = [10, 20, 40, 100, 300, 1000, 5000, 16_281]


def trained(rows: pd.DataFrame, seed: int, shuffled: bool, folder: Path) -> ExportedModel:
    if shuffled:
        rows = rows.assign(income=np.random.default_rng(seed).permutation(rows["income"]))
    name = f"{len(rows)}-{seed}-{shuffled}"
    result = api.train(
        train=rows,
        config=CONFIG,
        set={"train.seed": seed, "data.seed": seed},
        model_dir=folder / name,
        export_dir=folder / f"{name}-export",
    )
    return load_model(result.export)


def outcome(
    pairs: Iterable[Sequence[ExportedModel]], test: pd.DataFrame, size: int, tries: int
) -> str:
    """`pairs` are each a candidate and any live version."""
    passed, reasons = 0, Counter[str | None]()
    for seed, models in zip(range(tries), itertools.cycle(pairs)):
        request = EvaluationRequest(
            data=test.sample(size, random_state=seed),
            label=None,
            weight=None,
            slice=(),
            group=None,
            k=10,
            threshold=0.5,
            report=None,
            set=(),
        )
        checks = Judge(models, request, GateOptions(), ()).verdict().checks
        reasons.update(failed := {check.allowance for check in checks if not check.passed})
        passed += not failed
    return f"{passed} of {tries} pass {dict(reasons) or ''}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=5)
    parser.add_argument("--tries", type=int, default=100)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    census = real_tables.census()
    train, test = census.train, census.test
    seeds = range(arguments.models)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        good = [trained(train, seed, False, folder) for seed in seeds]
        tables = train, train.sample(2000, random_state=0)
        shuffled = [trained(rows, seed, True, folder) for rows in tables for seed in seeds]
        cases = {
            "shuffled, first": [[model] for model in shuffled],
            "shuffled, over a good one": [[model, good[0]] for model in shuffled],
            "retrained": list(itertools.permutations(good, 2)),
        }
        for size, (name, pairs) in itertools.product(SIZES, cases.items()):
            tries = len(pairs) if size == len(test) else arguments.tries
            print(f"{size:>6} rows, {name}: {outcome(pairs, test, size, tries)}", flush=True)


if __name__ == "__main__":
    main()
