"""Prints the figures of compare.py as Markdown: `python benchmarks/report.py out/bench.json`."""

import json
import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import workload

# Each contender's figures, one dict a repeat.
Runs = Mapping[str, Sequence[Mapping[str, Any]]]

SPEED = "examples_per_second"
# Title, contender, the one it is divided by, figure, the ratio that it must reach, the goal.
AT_LEAST = [
    ("Examples/s, parsing on every pass / Estimator", "widedeep", "estimator", SPEED, 3, 4),
    ("Examples/s, cache on / Estimator", "widedeep-cached", "estimator", SPEED, 3, 4),
    ("Examples/s, parsing on every pass / stock Keras", "widedeep", "keras", SPEED, 4, 8),
    ("Examples/s, parsing on every pass / PyTorch", "widedeep", "pytorch", SPEED, 1, None),
    ("Examples/s, parsing on every pass / TorchRec", "widedeep", "torchrec", SPEED, 1, None),
    ("Speed kept at ten times the buckets", "widedeep-10x-buckets", "widedeep", SPEED, 0.9, 0.95),
    ("The same for the Estimator", "estimator-10x-buckets", "estimator", SPEED, None, None),
    ("The same for stock Keras", "keras-10x-buckets", "keras", SPEED, None, None),
    ("Examples/s / the dense layers alone", "widedeep", "dense", SPEED, None, None),
]
TENTH = "widedeep-tenth-of-rows"
AT_MOST = [
    ("Peak memory, cache off / Estimator", "widedeep", "estimator", "peak_mib", 1, None),
    ("Peak memory, cache on / Estimator", "widedeep-cached", "estimator", "peak_mib", 1, None),
    ("Peak memory / (1.2 x tables + runtime)", "widedeep", "budget", "peak_mib", None, 1),
    ("Launch to first step / Estimator", "widedeep", "estimator", "launch_seconds", 0.5, 0.25),
    ("`predict`, 1 row / Estimator", "widedeep", "estimator", "ms_at_1", 0.24, 0.15),
    ("`predict`, 500 rows / Estimator", "widedeep", "estimator", "ms_at_500", 0.7, 0.4),
    ("`predict`, 1 row / stock Keras", "widedeep", "keras", "ms_at_1", 1, 0.5),
    ("`predict`, 500 rows / stock Keras", "widedeep", "keras", "ms_at_500", 1, 0.5),
    ("One pass, launch to exit / Estimator", "widedeep", "estimator", "pass_seconds", 0.8, 0.5),
    ("Ten times the rows: time in steps", "widedeep", TENTH, "step_seconds", None, None),
    ("Ten times the rows: wall time", "widedeep", TENTH, "wall_seconds", None, None),
    ("Ten times the rows: peak memory", "widedeep", TENTH, "peak_mib", None, None),
]


def print_report(results: Mapping[str, Any]) -> None:
    print(f"{results['rows']:,} rows of {results['table']}; {results['machine']}.")
    print("Each cell is the median of the repeats (lowest to highest).")
    training = {SPEED: ",.0f", "launch_seconds": ".1f", "peak_mib": ",.0f", "steps": ",.0f"}
    titles = ["Examples/s", "Launch to first step, s", "Peak memory, MiB", "Steps"]
    _print_figures(["Training", *titles], results["train"], training)
    _print_figures(
        ["`predict`, ms", "1 row", "100 rows", "500 rows"],
        results["predict"],
        dict.fromkeys(["ms_at_1", "ms_at_100", "ms_at_500"], ".2f"),
    )
    for section, title in (("pass", "One pass over TFRecords"), ("wall", "Table to export")):
        header = [title, "Wall time, s", *titles]
        _print_figures(header, results[section], {"wall_seconds": ".1f", **training})
    passes = {
        name: [{"pass_seconds": run["wall_seconds"]} for run in repeats]
        for name, repeats in results["pass"].items()
    }
    sections = _derive(results["train"]), passes, results["predict"]
    ratios = [row for runs in sections for row in _ratios(runs)]
    _print_table(["Ratio", "Measured", "Must reach", "Goal"], ratios)
    if results["serve"]:
        print(f"\nThe embedded server:\n\n```text\n{results['serve']}```")


def _derive(runs: Runs) -> Runs:
    """Adds the time spent in steps, and the memory budget as if it were a contender."""
    config = workload.click_config()
    batch_size = config["train"]["batch_size"]
    # Adagrad keeps one accumulator for each weight, FTRL two.
    floats_per_id = 2 * config["model"]["embedding_dim"] + 3
    tables_mib = 4 * floats_per_id * len(workload.IDS) * workload.BUCKETS / 2**20
    derived = {
        name: [{**run, "step_seconds": run["steps"] * batch_size / run[SPEED]} for run in repeats]
        for name, repeats in runs.items()
    }
    # The dense layers' process stands for the runtime.
    budget = [{"peak_mib": 1.2 * tables_mib + run["peak_mib"]} for run in runs.get("dense", ())]
    return {**derived, "budget": budget}


def _ratios(runs: Runs) -> Iterator[list[str]]:
    """Each ratio is taken within a repeat, so that slow drift of the machine cancels."""
    for sign, measures in ((1, AT_LEAST), (-1, AT_MOST)):
        for title, ours, theirs, figure, *targets in measures:
            pairs = zip(runs.get(ours, ()), runs.get(theirs, ()), strict=False)
            if ratios := [a[figure] / b[figure] for a, b in pairs if figure in a]:
                median = statistics.median(ratios)
                verdicts = [
                    f"{target}: {'met' if sign * median >= sign * target else 'MISSED'}"
                    if target
                    else ""
                    for target in targets
                ]
                yield [title, _spread(ratios, ".2f"), *verdicts]


def _print_figures(header: list[str], runs: Runs, formats: Mapping[str, str]) -> None:
    rows = [
        [name, *(_spread([run[key] for run in repeats], form) for key, form in formats.items())]
        for name, repeats in runs.items()
    ]
    _print_table(header, rows)


def _spread(values: Sequence[float], form: str) -> str:
    low, median, high = (format(f(values), form) for f in (min, statistics.median, max))
    return median if low == high else f"{median} ({low} to {high})"


def _print_table(header: list[str], rows: list[list[str]]) -> None:
    if not rows:
        return
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print()
    for row in (header, ["-" * width for width in widths], *rows):
        print("|", " | ".join(map(str.ljust, row, widths)), "|")


if __name__ == "__main__":
    print_report(json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")))
