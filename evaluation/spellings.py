"""Warns of cells that are valid, but that the model will not read as their writer meant."""

import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core import Field, logger
from widedeep.data import arrays
from widedeep.data.inference.columns.rules import is_decomposed, normalize_spelling
from widedeep.data.sources import Batch
from widedeep.export.metadata import ExportMetadata

# A file is spelled alike throughout, so its start shows it.
_BATCHES, _VALUES = 4, 500
_END_OF_1970 = 365 * 86_400


def with_spelling_checks(batches: Iterable[Batch], model: ExportMetadata | None) -> Iterator[Batch]:
    """Passes a table's batches on, with at most one warning for each feature."""
    fields = list(model.schema.features) if model else []
    for number, batch in enumerate(batches):
        for field in list(fields) if number < _BATCHES else ():
            if model and (fault := _fault(field, batch, model)):
                logger.warning("%s, column %r: %s.", batch.locations.origin, field.name, fault)
                fields.remove(field)
        yield batch


def _fault(field: Field, batch: Batch, model: ExportMetadata) -> str | None:
    if not (field.date or field.kind == "bytes"):
        return None
    values = batch.wire(field.name)
    values = (values.flatten() if arrays.is_list(values.type) else values).drop_null()
    if field.date:
        return _date_fault(values)
    # The export knows the text of its commonest values alone, between its other cells.
    profile = next((each for each in model.profile.features if each.name == field.name), None)
    known = profile.labels[2:-1] if profile else []
    is_normalized = model.config.get("features", {}).get(field.name, {}).get("normalize")
    by_spelling = {_loosely(value): value for value in known}
    for value in pc.unique(values)[:_VALUES].to_pylist():
        if (text := value.decode(errors="replace")) in known:
            continue
        twin = by_spelling.get(_loosely(text))
        if twin and not (is_normalized and re.fullmatch(r"[-+.\d]+|(?i:true|false)", text)):
            return f"{text!a} is another value to the model than {twin!a}, which it learned"
        if is_decomposed(text) and not any(map(is_decomposed, known)):
            return f"{text!a} has its accents as separate characters, so the model may not know it"
    return None


def _loosely(text: str) -> str:
    return re.sub(r"^0+(?=\d+$)", "", normalize_spelling(text))


def _date_fault(seconds: pa.Array) -> str | None:
    numbers = seconds.to_numpy()
    if len(numbers) and numbers.min() > 0 and numbers.max() < _END_OF_1970 and (numbers % 60).any():
        return f"numbers such as {numbers[0]} are read as seconds, so as dates in 1970"
    return None
