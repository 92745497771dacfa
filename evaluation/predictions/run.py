"""Writes a file of predictions, from a local export or from a server."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from widedeep.config import Overrides
from widedeep.core import StrPath, WideDeepError
from widedeep.data.sources.opening import open_source
from widedeep.evaluation import inputs
from widedeep.evaluation.exported_model import open_model
from widedeep.evaluation.inputs import Names
from widedeep.evaluation.outputs import check_output, output_file
from widedeep.evaluation.predictions.tables import local_predictions, served_predictions
from widedeep.evaluation.predictions.writers import writer_for


@dataclass(frozen=True)
class Predictions:
    output: str
    rows: int
    columns: Sequence[str]


def write_predictions(
    data: Any,
    output: StrPath,
    model: StrPath | None,
    target: str | None,
    model_name: str | None,
    keep: Names,
    raw: bool,
    overrides: Overrides,
) -> Predictions:
    if (model is None) == (target is None) or (target is None) != (model_name is None):
        raise WideDeepError(
            "Give either --model PATH, or --target HOST:PORT and --model_name NAME."
        )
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
            tables = _from_export(stack, model, data, keep, overrides)
        else:
            assert target is not None and model_name is not None
            tables = _from_server(stack, target, model_name, data, keep, overrides)
        with output_file(output) as path:
            write(counted(tables), path)
    return Predictions(os.fspath(output), rows, columns)


def _from_export(
    stack: ExitStack, path: StrPath, data: Any, keep: Names, overrides: Overrides
) -> Iterator[pa.Table]:
    model = stack.enter_context(open_model(path))
    source, options = inputs.open_data(data, [model], overrides)[0]
    features = model.schema.features if model.schema else ()
    batches = source.batches(features, options, inputs.column_names(keep, source))
    return local_predictions(batches, model)


def _from_server(
    stack: ExitStack, target: str, name: str, data: Any, keep: Names, overrides: Overrides
) -> Iterator[pa.Table]:
    from widedeep.serving import Client  # gRPC is slow to import
    from widedeep.serving.clients.python.protocol import ServingError

    client = stack.enter_context(Client(target, name, timeout=60))
    try:
        schema, served = client.schema(), f"The model {name!r} at {target}"
    except ServingError as error:
        if error.code != "UNAVAILABLE":
            raise
        raise WideDeepError(
            f"No server answers at {target}. Start one with `widedeep serve --model_name {name} "
            f"--model_base_path DIR`, or score a local export with --model. ({error})"
        ) from None
    options = inputs.table_options(schema, overrides)
    source = open_source(data, options)
    if not schema:
        inputs.require_records(source, served)
    features = schema.features if schema else ()
    batches = source.batches(features, options, inputs.column_names(keep, source))
    return served_predictions(batches, client, schema, served)
