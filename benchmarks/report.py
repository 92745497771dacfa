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
TENTH = "widedeep-tenth-of-rows"
WAITS = {
    "census": "census, with its test",
    "small": "2,000 rows, a second time",
    "export": "The table to an export",
    "pass": "One pass over TFRecords",
    "auc": "To an AUC of 0.72",
}
# Title, contender, the one it is divided by, and figure.
RATIOS = [
    ("Examples/s, parsing on every pass / Estimator", "widedeep", "estimator", SPEED),
    ("Examples/s, cache on / Estimator", "widedeep-cached", "estimator", SPEED),
    ("Examples/s, parsing on every pass / stock Keras", "widedeep", "keras", SPEED),
    ("Examples/s, parsing on every pass / PyTorch", "widedeep", "pytorch", SPEED),
    ("Examples/s, parsing on every pass / TorchRec", "widedeep", "torchrec", SPEED),
    ("Speed kept at ten times the buckets", "widedeep-10x-buckets", "widedeep", SPEED),
    ("The same for the Estimator", "estimator-10x-buckets", "estimator", SPEED),
    ("The same for stock Keras", "keras-10x-buckets", "keras", SPEED),
    ("Examples/s / the dense layers alone", "widedeep", "dense", SPEED),
    ("Peak memory, cache off / Estimator", "widedeep", "estimator", "peak_mib"),
    ("Peak memory, cache on / Estimator", "widedeep-cached", "estimator", "peak_mib"),
    ("Peak memory / (1.2 x tables + runtime)", "widedeep", "budget", "peak_mib"),
    ("Launch to first step / Estimator", "widedeep", "estimator", "launch_seconds"),
    ("`predict`, 1 row / Estimator", "widedeep", "estimator", "ms_at_1"),
    ("`predict`, 500 rows / Estimator", "widedeep", "estimator", "ms_at_500"),
    ("`predict`, 1 row / stock Keras", "widedeep", "keras", "ms_at_1"),
    ("`predict`, 500 rows / stock Keras", "widedeep", "keras", "ms_at_500"),
    ("`predict`, 1 row / baseline", "widedeep", "baseline", "ms_at_1"),
    ("`predict`, 500 rows / baseline", "widedeep", "baseline", "ms_at_500"),
    ("Ten times the rows: time in steps", "widedeep", TENTH, "step_seconds"),
    ("Ten times the rows: wall time", "widedeep", TENTH, "wall_seconds"),
    ("Ten times the rows: peak memory", "widedeep", TENTH, "peak_mib"),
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
    waits = [
        [title, name, _spread([run["seconds"] for run in runs], ".1f"), _over(results[key], name)]
        for key, title in WAITS.items()
        for name, runs in results[key].items()
    ]
    _print_table(["Wait", "Of", "Seconds", "widedeep's over it"], waits)
    ratios = [*_ratios(_derive(results["train"])), *_ratios(results["predict"])]
    _print_table(["Ratio", "Measured"], ratios)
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
    for title, ours, theirs, figure in RATIOS:
        pairs = zip(runs.get(ours, ()), runs.get(theirs, ()), strict=False)
        if ratios := [a[figure] / b[figure] for a, b in pairs if figure in a]:
            yield [title, _spread(ratios, ".2f")]


def _over(runs: Runs, name: str) -> str:
    pairs = zip(runs["widedeep"], runs[name], strict=False)
    ratios = [ours["seconds"] / theirs["seconds"] for ours, theirs in pairs]
    return "" if name == "widedeep" else _spread(ratios, ".2f")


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
