"""`widedeep inspect`."""

from widedeep.config import Overrides
from widedeep.core import StrPath
from widedeep.data.description import DataDescription
from widedeep.export.description import ExportDescription, ModelDescription, describe_path


def inspect(
    path: StrPath, *, records: int = 3, set: Overrides = ()
) -> DataDescription | ModelDescription | ExportDescription:
    """Describes TFRecords or a table, a model directory, or an export."""
    return describe_path(path, records, set)
