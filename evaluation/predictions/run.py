"""Writes a file of predictions, from a local export or from a server."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from widedeep.config import Overrides
from widedeep.core import Schema, StrPath, WideDeepError, logger
from widedeep.data.sources import open_source
from widedeep.data.storage import locate
from widedeep.evaluation import inputs
from widedeep.evaluation.exported_model import open_model
from widedeep.evaluation.inputs import Names, check_output
from widedeep.evaluation.predictions.tables import local_predictions, served_predictions
from widedeep.evaluation.predictions.writers import writer_for


@dataclass(frozen=True)
class Predictions:
    """What `predict` wrote."""

    output: str
    """The file's path or URI."""
    rows: int
    """The number of rows in it."""
    columns: Sequence[str]
    """The names of its columns."""


def predict(
    *,
    data: Any,
    output: StrPath,
    model: StrPath | None = None,
    target: str | None = None,
    model_name: str | None = None,
    keep: Names = (),
    raw: bool = False,
    set: Overrides = (),
    explain: int = 0,
) -> Predictions:
    """Writes a prediction for each row of `data` to a file, in order, blank rows included.

        api.predict(model="out/export", data="new.csv", keep="id", output="scores.parquet")

    The file has the columns of `keep`, then `prediction`, which is the class as text or the value.
    A binary model adds `probability`, of the positive class. A multiclass model adds
    `probability_CLASS` for each class. With several labels, these columns are the first label's,
    and every label's follow as `LABEL/prediction` and so on.

    Args:
        data: The rows to score: a path, or data in memory. They need no label.
        output: A `.csv`, `.jsonl` (either perhaps with `.gz`) or `.parquet` file. It appears whole
            or not at all, and replaces a file of its name unless that is an input.
        model: A version folder, or its parent for the live version.
        target: In place of `model`, a server: `host:port` for gRPC, or a URL for REST. If another
            version takes over meanwhile, nothing is written.
        model_name: The model's name on that server.
        keep: Columns to copy from `data`.
        raw: Leaves text in a CSV file as it is. Otherwise text that a spreadsheet would run as a
            formula gets a leading `'`.
        set: Keys of `[data]` by which to read this data, such as `{"data.decimal": ","}`.
        explain: Adds this many of the features that move each row's logit most, as the columns
            `baseline`, `feature_1`, `contribution_1` and so on. It needs `model`.
    """
    if (model is None) == (target is None) or (target is None) != (model_name is None):
        raise WideDeepError(
            "Give either --model PATH, or --target HOST:PORT and --model_name NAME."
        )
    if explain < 0:
        raise WideDeepError(f"--explain is a number of features, got {explain}.")
    if explain and model is None:
        raise WideDeepError("--explain needs the export itself, so give --model, not --target.")
    check_output(output, data)
    write = writer_for(output, raw)
    rows, columns = 0, []

    def counted(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        nonlocal rows, columns
        for table in tables:
            rows, columns = rows + len(table), table.column_names
            yield table

    with ExitStack() as stack:
        if model is not None:
            tables = _from_export(stack, model, data, keep, set, explain)
        else:
            assert target is not None and model_name is not None
            tables = _from_server(stack, target, model_name, data, keep, set)
        with locate(output).staged_file() as path:
            write(counted(tables), path)
    return Predictions(os.fspath(output), rows, columns)


def _from_export(
    stack: ExitStack, path: StrPath, data: Any, keep: Names, overrides: Overrides, explain: int
) -> Iterator[pa.Table]:
    model = stack.enter_context(open_model(path))
    batches = inputs.batches_to_score(data, model, keep, overrides)
    _name_the_positive_classes(model.task.classes, model.schema)
    return local_predictions(batches, model, explain)


def _from_server(
    stack: ExitStack, target: str, name: str, data: Any, keep: Names, overrides: Overrides
) -> Iterator[pa.Table]:
    from widedeep.serving import Client, ServingError  # gRPC is slow to import

    client = stack.enter_context(Client(target, name, timeout=60))
    try:
        schema, served = client.schema(), f"The model {name!r} at {target}"
    except ServingError as error:
        if error.code != "UNAVAILABLE":
            raise
        raise WideDeepError(
            f"No server answers at {target}. Start one with `widedeep serve --model_name={name} "
            f"--model_base_path=DIR`, or score a local export with --model. ({error})"
        ) from None
    options = inputs.table_options(schema, overrides)
    source = open_source(data, options, keep_blank=True)
    if not schema:
        inputs.require_records(source, served)
    features = schema.features if schema else ()
    source = source.or_blank(schema.item_features if schema else ())
    _name_the_positive_classes(schema.classes if schema else (), schema)
    batches = source.batches(features, options, inputs.column_names(keep, source))
    return served_predictions(batches, client, schema, served)


def _name_the_positive_classes(first: Sequence[str], schema: Schema | None) -> None:
    others = {f"{label.name}/": label.classes for label in schema.labels[1:]} if schema else {}
    for prefix, classes in {"": first, **others}.items():
        if len(classes) == 2:
            message = "The column `%sprobability` is that of the positive class, %r."
            logger.info(message, prefix, classes[1])
