"""Prints evaluations, drift and the gate's checks."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from widedeep.core import printable
from widedeep.evaluation.drift.levels import MOVED
from widedeep.evaluation.report.findings import alerts, row_findings, score_findings
from widedeep.evaluation.report.notebook import DriftResult, Evaluation
from widedeep.evaluation.report.wording import (
    against_popular,
    before_and_after,
    change,
    interval,
    number,
    percent,
    rows_text,
    sampling_note,
    targets_notes,
    verdict,
)
from widedeep.evaluation.results import Drift, LabelEvaluation, Slice
from widedeep.export.lineage.records import Check
from widedeep.metrics.comparison import Comparison

MAX_SLICES = 30
_COLOURS = {"better": "green", "worse": "red", "moderate": "yellow", "large": "red"}


def print_metrics(result: Evaluation) -> None:
    for tone, sentence in alerts(result, result._figures):
        _console().print(_text(sentence), style=f"bold {_COLOURS[tone]}", soft_wrap=True)
    for at, (label, head) in enumerate(result.by_label().items()):
        start = ("\n" if at else "") + (f"{label}: " if result.labels else "")
        if not head.rows:
            _print_title(f"{start}not measured, as {head.undefined[head.headline[0]]}")
            continue
        title = f"{start}{result.model} on {head.rows:,} {head.unit}"
        if result.weight and not head.targets:
            title += f", weighted by {result.weight}"
        if head.baseline:
            title += f", against {result.baseline_model}"
        _print_metrics(title, head, list(_notes(result, head)))


def print_details(result: Evaluation) -> None:
    heads = {f", for {name}" if result.labels else "": h for name, h in result.by_label().items()}
    for whose, head in heads.items():
        if head.lift:
            _print_lift(head, whose)
        for column, parts in groupby(head.slices, lambda part: part.column):
            _print_slices(column, list(parts), head, whose)
    if result.drift:
        _print_features(result.drift)
    for whose, head in heads.items():
        if head.importance:
            _print_importance(head, whose)


def print_checks(checks: Iterable[Check]) -> None:
    console = _console()
    for check in checks:
        mark = ("pass", "green") if check.passed else ("FAIL", "bold red")
        line = Text.assemble(mark, "  ", _text(f"{check.name}: {check.detail}"))
        console.print(line, soft_wrap=True)


def _print_metrics(title: str, result: LabelEvaluation, notes: Sequence[str]) -> None:
    rows: list[list[str | Text]] = []
    others = {"popular items": against_popular(result)} if result.popular else {}
    others |= {"baseline": result} if result.baseline else {}
    for name, value in result.metrics.items():
        if value is None and "@" in name:  # one note covers all its cutoffs
            continue
        rows.append([name, number(value), interval(result.intervals.get(name))])
        for other in others.values():
            assert other.baseline
            rows[-1] += [number(other.baseline.metrics[name]), _difference(other, name)]
    heads = ["metric", "value", "95% interval"]
    heads += [head for name in others for head in (name, "difference")]
    _print_table(title, heads, rows, notes)


def _notes(result: Evaluation, head: LabelEvaluation) -> Iterator[str]:
    if head.targets:
        yield from targets_notes(head.targets)
        return
    if head.threshold is not None:
        yield f"A score above {head.threshold:g} predicts {head.classes[-1]!r}."
    by_reason = groupby(head.undefined, head.undefined.__getitem__)
    for reason, names in ((reason, list(names)) for reason, names in by_reason):
        yield f"{', '.join(names)} {'are' if names[1:] else 'is'} undefined: {reason}."
    if result.baseline_model and not head.baseline:
        yield "The baseline does not predict this label."
    if groups := head.groups:
        yield f"{groups.column} forms {groups.count:,} groups."
        for name, count in groups.left_out.items():
            lack = "one class only" if name == "gauc" else "one row only, or no positive label"
            others = ", as do recall@k and mrr" if name != "gauc" and "mrr" in head.metrics else ""
            if count:
                yield f"{name} leaves out {count:,} groups that hold {lack}{others}."
        if groups.rows_without_group:
            yield f"{groups.rows_without_group:,} rows have no group."
    if result.sampled_negatives:
        yield sampling_note(result, head)


def _print_lift(result: LabelEvaluation, whose: str) -> None:
    has_baseline = result.lift[0].baseline_lift is not None
    heads = ["decile", "mean score", "positive", "lift", "positives so far"]
    rows = []
    for tenth in result.lift:
        rows.append([str(tenth.decile), number(tenth.mean_score), percent(tenth.label_mean)])
        rows[-1] += [f"{tenth.lift:.2f}", percent(tenth.cumulative_recall)]
        rows[-1] += [f"{tenth.baseline_lift:.2f}"] if has_baseline else []
    heads += ["baseline's lift"] if has_baseline else []
    _print_table(f"\nLift by score decile{whose}", heads, rows)


def _print_importance(result: LabelEvaluation, whose: str) -> None:
    ranked, top = result.importance, result.importance[0]
    title = f"\nRise in {top.metric} when a feature is shuffled among {top.rows:,} rows{whose}"
    rows = [[i.feature, number(i.increase, "+"), interval(i.interval, "+")] for i in ranked]
    _print_table(title, ["feature", "rise", "95% interval"], rows)


def _print_slices(column: str, parts: Sequence[Slice], result: LabelEvaluation, whose: str) -> None:
    largest = sorted(range(len(parts)), key=lambda index: -parts[index].rows)[:MAX_SLICES]
    second = "difference" if result.baseline else "95% interval"
    others = [second, "popular items"] if result.popular else [second]
    heads = ["value", result.unit, *(head for name in result.headline for head in (name, *others))]
    rows: list[list[str | Text]] = []
    for part in (parts[index] for index in sorted(largest)):
        rows.append([part.value, f"{part.rows:,}"])
        for name in result.headline:
            ends = interval(part.intervals.get(name))
            beside = _difference(part, name) if result.baseline else ends
            rows[-1] += [number(part.metrics[name]), beside]
            rows[-1] += [number(part.popular.metrics[name])] if part.popular else []
    reasons = {n: p.undefined[n] for p in parts for n in result.headline if n in p.undefined}
    notes = [f"{name} is undefined where {reason}." for name, reason in reasons.items()]
    if len(parts) > MAX_SLICES:
        notes.append(f"--json and --report hold {len(parts) - MAX_SLICES} smaller slices too.")
    _print_table(f"\nBy {column}{whose}", heads, rows, notes)


def print_drift(result: DriftResult) -> None:
    _print_title(f"{result.model} on {rows_text(result)}")
    _print_features(result.features)
    console = _console()
    console.print()
    for level, sentence in score_findings(result.scores):
        console.print(_text(sentence), style=_COLOURS.get(level), soft_wrap=True)


def _print_features(features: Sequence[Drift]) -> None:
    moved = [drift for drift in features if drift.level in MOVED]
    total, count = (len({drift.column for drift in some}) for some in (features, moved))
    title = f"\nDrift since training: {count} of {total} features have moved"
    rows: list[list[str | Text]] = []
    for drift in moved:
        for at, found in enumerate(drift.changes):
            level = Text(found.level, _COLOURS[found.level])
            rows.append(["" if at else drift.feature, level, found.statistic])
            rows[-1] += before_and_after(found)
    if rows:
        _print_table(title, ["feature", "drift", "what changed", "in training", "now"], rows)
    else:
        _print_title(title)
    for style, sentence in row_findings(features):
        _console().print(_text(sentence), style=_COLOURS[style], soft_wrap=True)


def _difference(result: Comparison, metric: str) -> Text:
    return Text(change(result, metric), _COLOURS.get(verdict(result, metric), ""))


def _print_table(
    title: str, heads: list[str], rows: Iterable[Sequence[str | Text]], notes: Sequence[str] = ()
) -> None:
    columns = [
        Column(Text(head), justify="right" if index else "left", overflow="fold")
        for index, head in enumerate(heads)
    ]
    table = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else _text(cell) for cell in row))
    _print_title(title)
    console = _console()
    console.print(table)
    for note in notes:
        console.print(_text(note), style="dim", soft_wrap=True)


def _print_title(title: str) -> None:
    console = _console()
    if title.startswith("\n"):
        console.print()
    console.print(_text(title.lstrip("\n")), style="bold", soft_wrap=True)


def _text(text: str) -> Text:
    """Users' text, free of markup and of a terminal's control codes."""
    return Text(printable(text))


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 200)
