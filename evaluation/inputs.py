"""Opens data the way that a model needs it read, and keeps results from overwriting it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from widedeep.config import DataConfig, Overrides, Section, override, validate
from widedeep.core import Schema, StrPath, WideDeepError
from widedeep.data.decoding import Examples
from widedeep.data.sources import Batch, ExampleSource, Source, open_source
from widedeep.data.storage import list_files, locate
from widedeep.evaluation.date_numbers import with_date_checks
from widedeep.evaluation.exported_model import ExportedModel

Names = str | Iterable[str]


_AS_THEY_ARE = DataConfig(interpret_numbers=False)


class ModelInput(NamedTuple):
    """The data as one model reads it."""

    source: Source
    options: DataConfig


class _DataSection(Section):
    """The one section of the config that `--set` can change for a trained model."""

    data: DataConfig


def table_options(
    schema: Schema | None, overrides: Overrides, trained_with: DataConfig = _AS_THEY_ARE
) -> DataConfig:
    """The table options of training, then the schema's cell rules, then `--set`."""
    values = trained_with.model_dump(exclude_unset=True)
    if schema:
        decimal = "," if schema.decimal == "," else None
        values |= {"trim": schema.trim, "missing": schema.missing, "decimal": decimal}
    return override(validate(_DataSection, {"data": values}, "the export's config"), overrides).data


def open_data(
    data: Any, models: Sequence[ExportedModel], overrides: Overrides, keep_blank: bool = False
) -> list[ModelInput]:
    """A reading for each model. The first export of ours decides a file's layout."""
    ours = next((model.metadata for model in models if model.metadata), None)
    schema, layout = (ours.schema, ours.config.data) if ours else (None, DataConfig())
    options = [table_options(m.schema or schema, overrides, _layout(m, layout)) for m in models]
    source = open_source(data, options[0], keep_blank)
    for model in models:
        if not model.schema:
            records, _ = next(require_records(source, model.name).records())
            if Examples(records[:1]).sequence_names:
                raise WideDeepError(f"{source.name} holds SequenceExamples; give plain Examples.")
            model.probe(records[:1])
    # Trimming starts where a text file is split into cells.
    sources = [
        open_source(data, own) if path_of(data) and own != options[0] else source for own in options
    ]
    return [
        ModelInput(each.or_blank(model.schema.item_features if model.schema else ()), own)
        for each, model, own in zip(sources, models, options, strict=True)
    ]


def batches_to_score(
    data: Any, model: ExportedModel, keep: Names, overrides: Overrides
) -> Iterator[Batch]:
    """Every row, blank or not, in order, with the columns `keep`. It needs no label."""
    source, options = open_data(data, [model], overrides, keep_blank=True)[0]
    features = model.schema.features if model.schema else ()
    batches = source.batches(features, options, column_names(keep, source))
    return with_date_checks(batches, model.metadata if source.is_table else None)


def _layout(model: ExportedModel, shared: DataConfig) -> DataConfig:
    """A foreign model reads numbers as they are."""
    interprets = bool(model.metadata and model.metadata.config.data.interpret_numbers)
    return shared.model_copy(update={"interpret_numbers": interprets})


def require_records(source: Source, model: str) -> ExampleSource:
    if not isinstance(source, ExampleSource):
        raise WideDeepError(
            f"{model} was not exported by widedeep, so it does not say how to encode a table. "
            f"Give TFRecords with the keys and kinds that it parses instead of {source.name}."
        )
    return source


def column_names(given: Names, source: Source) -> list[str]:
    """Each name once. `a,b` is two columns, unless one is named so."""
    names: list[str] = []
    for name in [given] if isinstance(given, str) else given:
        whole = "," not in name or name in source.columns
        names += [name] if whole else [part.strip() for part in name.split(",")]
    return list(dict.fromkeys(names))


def path_of(data: object) -> str | None:
    """None for data in memory."""
    return os.fspath(data) if isinstance(data, str | os.PathLike) else None


def check_report(report: StrPath | None, data: object) -> None:
    if report is not None:
        check_output(report, data)
        if not os.fspath(report).lower().endswith((".html", ".htm")):
            raise WideDeepError(f"The report is HTML, so end {report} in .html.")


def check_output(target: StrPath, data: object) -> None:
    output = locate(target)
    if output.is_dir():
        raise WideDeepError(f"{target} is a folder. Give the name of a file to write.")
    inputs = list_files(source) if output.exists() and (source := path_of(data)) else []
    if any(file.location.identity == output.identity for file in inputs):
        raise WideDeepError(f"{target} is part of the input. Write to another file.")
