"""Prints what `inspect` found."""

import json
import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from widedeep.cli.lineage import print_lineage
from widedeep.core import Schema, printable, task_of
from widedeep.data.description import DataDescription
from widedeep.export.description import ExportDescription, ModelDescription, Recommends
from widedeep.trainer.stored.run import Summary

_MAX_ITEMS, _MAX_CHARACTERS = 8, 60


def print_description(result: DataDescription | ModelDescription | ExportDescription) -> None:
    if isinstance(result, DataDescription):
        _print_data(result)
    elif isinstance(result, ExportDescription):
        _print_export(result)
    else:
        print(f"{result.path}: a model directory")
        if not result.training:
            print(
                f"Training has not finished. Its last checkpoint is at step {result.step:,}; if it "
                "was interrupted, the same train command resumes it."
            )
        if result.network:
            print(
                f"Its deep side is the Keras layer {printable(result.network)}, so it resumes and "
                "exports only from Python, with network=."
            )
        _print_model(result.schema, result.training, result.recommends)
        print_lineage(result.lineage)


def _print_data(data: DataDescription) -> None:
    if data.format == "table":
        print(f"{data.path}: a table of {data.rows:,} rows")
    else:
        files = f"{len(data.files):,} files" if len(data.files) > 1 else "1 file"
        checked = ", as its manifest says" if data.has_manifest else ""
        records = sum(data.files.values())
        held = "" if records == data.rows else f", with {data.rows:,} candidates"
        print(f"{data.path}: {records:,} {data.format} records in {files}{checked}{held}")
    names = {name: f"{name} ({role})" for name, role in data.roles.items()}
    rows = [
        [names.get(c.name, c.name), _kind(c.kind, c.list), _share(c.missing), c.summary]
        for c in data.columns
    ]
    _print_table(["column", "kind", "missing", "values"], rows)
    for number, row in enumerate(data.first_rows, 1):
        print(f"{number}: " + ", ".join(f"{printable(key)}={_short(v)}" for key, v in row.items()))


def _print_export(export: ExportDescription) -> None:
    versions = f" (versions: {', '.join(map(str, export.versions))})" if export.versions else ""
    print(f"{export.path}: {'an export' if export.schema else 'a SavedModel'}{versions}")
    if export.schema:
        _print_model(export.schema, export.training, export.recommends)
    rows = [
        [name, *("\n".join(f"{k}: {v}" for k, v in side.items()) for side in sides.values())]
        for name, sides in export.signatures.items()
    ]
    _print_table(["signature", "inputs", "outputs"], rows)
    print_lineage(export.lineage)
    if export.sample_request:
        body = shlex.quote(json.dumps(export.sample_request))
        print("\nServed as the model NAME, it answers this request. Put in values of your own:\n")
        print(f"  curl http://localhost:8501/v1/models/NAME:predict -d {body}")


def _print_model(schema: Schema, training: Summary, recommends: Recommends | None) -> None:
    if recommends:
        print(f"Recommends from {recommends}")
    for name, label in schema.by_label().items():
        details = f" ({printable(task_of(label).describe_classes())})" if label.classes else ""
        details += f", with the {printable(label.loss)} loss" if label.loss else ""
        print(f"Predicts {printable(name)}: {label.task}{details}")
    if schema.group:
        print(f"Rows are grouped by {printable(schema.group.name)}")
    if imported := training.get("imported"):
        print(f"Imported from an Estimator of TensorFlow {printable(imported['tensorflow'])}")
    elif training:
        state = "Trained" if training.get("finished", True) else "Partly trained"
        steps = (
            f"{training['steps']:,} steps; the weights are those of step {training['best_step']:,}"
        )
        if refit := training.get("refit_steps"):
            steps = (
                f"{refit:,} steps, as step {training['best_step']:,} did best on the latest rows"
            )
        print(f"{state} on {training['rows']:,} rows for {steps}")
        if holdout := training.get("holdout"):
            print(f"Validated on {printable(holdout['reason'])}")
    rows, filled = [], schema.item_features
    for field in schema.features:
        notes = [
            "context" if field.name in schema.context else "",
            "filled in from the item" if field.name in filled else "",
            f"{field.length} items" if field.length else "",
            f"split at {field.separator!r}" if field.separator else "",
            f"date as UTC seconds, from {field.date_format or 'ISO 8601'}" if field.date else "",
        ]
        rows.append([field.name, _kind(field.kind, field.list), ", ".join(filter(None, notes))])
    _print_table(["feature", "kind", ""], rows)


def _print_table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(head, overflow="fold") for head in heads), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text("\n".join(map(printable, cell.split("\n")))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)


def _kind(kind: str | None, is_list: bool) -> str:
    return (kind or "none") + (" list" if is_list else "")


def _share(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _short(value: Any) -> str:
    if isinstance(value, list):
        more = f", ... {len(value)} in all" if len(value) > _MAX_ITEMS else ""
        return f"[{', '.join(map(_short, value[:_MAX_ITEMS]))}{more}]"
    if isinstance(value, str):
        return repr(f"{value[:_MAX_CHARACTERS]}..." if len(value) > _MAX_CHARACTERS else value)
    return f"{value:.7g}" if isinstance(value, float) else printable(str(value))
