"""Warns of cells that are valid, but that the model will not read as their writer meant."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core import Field, logger
from widedeep.core.names import is_decomposed
from widedeep.data import arrays
from widedeep.data.sources import Batch
from widedeep.export.metadata import ExportMetadata
from widedeep.model.feature_counts import common_texts, exact_print, loose_print

# A file is spelled alike throughout, so its start shows it.
_BATCHES, _VALUES = 4, 500
_END_OF_1970 = 365 * 86_400
_UNNAMED_TWIN = "the same text in another case or form"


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
    # The export knows the fingerprints of its commonest values alone.
    profile = next((each for each in model.profile.features if each.name == field.name), None)
    known, listed = (profile.prints, common_texts(profile)) if profile else ([], [])
    is_normalized = (feature := model.config.features.get(field.name)) and feature.normalize
    exact, twins = {each.exact for each in known}, {each.loose: each.exact for each in known}
    texts = [value.decode(errors="replace") for value in pc.unique(values)[:_VALUES].to_pylist()]
    for text in texts:
        if exact_print(text) in exact:
            continue
        twin = twins.get(loose_print(text))
        if twin and not (is_normalized and re.fullmatch(r"[-+.\d]+|(?i:true|false)", text)):
            guesses = (*listed, *texts, *_respellings(text))
            found = next((guess for guess in guesses if exact_print(guess) == twin), None)
            learned = _UNNAMED_TWIN if found is None else ascii(found)
            return f"{text!a} is another value to the model than {learned}, which it learned"
        if is_decomposed(text) and not any(each.is_decomposed for each in known):
            return f"{text!a} has its accents as separate characters, so the model may not know it"
    return None


def _respellings(text: str) -> Iterator[str]:
    """The likeliest other spellings of a value."""
    for form in ("NFC", "NFD", "NFKC"):
        normal = unicodedata.normalize(form, text)
        for stem in (normal, normal.strip(". '\""), f"{normal}."):
            yield from (stem, stem.lower(), stem.upper(), stem.title(), stem.capitalize())
    yield from (text.lstrip("0").zfill(width) for width in range(1, 21))


def _date_fault(seconds: pa.Array) -> str | None:
    numbers = seconds.to_numpy()
    if len(numbers) and numbers.min() > 0 and numbers.max() < _END_OF_1970 and (numbers % 60).any():
        return f"numbers such as {numbers[0]} are read as seconds, so as dates in 1970"
    return None
