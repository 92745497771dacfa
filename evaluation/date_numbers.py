"""Refuses dates that are written as numbers which the model would take for seconds of 1970."""

from collections.abc import Iterable, Iterator

import numpy as np

from widedeep.core.dates import read_digits
from widedeep.data.locations import cell_error
from widedeep.data.sources import Batch
from widedeep.export.metadata import ExportMetadata

_END_OF_1970 = 365 * 86_400
# Below this lie years, months such as 202401, and a spreadsheet's counts of days.
_SMALL = 10**6
_FORMATS = ("%Y%m%d", "%d%m%Y", "%m%d%Y")


def with_date_checks(batches: Iterable[Batch], model: ExportMetadata | None) -> Iterator[Batch]:
    """Passes a table's batches on."""
    names = _dates_after_1970(model) if model else []
    for batch in batches:
        for name in names:
            values = batch.wire(name)
            if _are_no_seconds(numbers := values.drop_null().to_numpy()):
                place = batch.locate(int(np.argmax(values.is_valid())))
                reason = "would be read as seconds, so as a time in 1970"
                fix = "Write the dates as in training, or as 2024-01-31."
                raise cell_error(place, name, int(numbers[0]), reason, fix)
        yield batch


def _dates_after_1970(model: ExportMetadata) -> list[str]:
    """The date features that were not trained on such numbers themselves."""
    later = [each for each in model.profile.features if (each.recent or 0) > _END_OF_1970]
    return list(dict.fromkeys(each.name.rpartition(" (")[0] for each in later))


def _are_no_seconds(numbers: np.ndarray) -> bool:
    if not (len(numbers) and numbers.min() > 0 and numbers.max() < _END_OF_1970):
        return False
    spell_dates = any(read_digits(numbers, form, np.where)[0].all() for form in _FORMATS)
    return bool((spell_dates or numbers.max() < _SMALL) and (numbers % 3600).any())
