"""The group column itself."""

from widedeep.core import Kind, WideDeepError
from widedeep.core.schema import REQUEST_ID
from widedeep.data.inference.column_stats import ColumnStats


def group_kind(name: str, stats: ColumnStats, origin: str) -> Kind:
    """int64 for whole numbers however they are spelled, so that 7, "7" and 7.0 are one group."""
    where = f"{origin}: the group {name!r}"
    if not (stats.filled_rows or stats.unusable_type):
        raise WideDeepError(f"{where} is empty in every row.")
    # Only text has firsts, and any text can be an id.
    is_no_id = not stats.firsts and (stats.fractional or stats.counts["date"])
    if stats.unusable_type or stats.max_size > 1 or is_no_id or stats.stored_kind == "float":
        raise WideDeepError(f"{where} must be one id a row. Store it as integers or as text.")
    if name == REQUEST_ID:  # the model is to read later logs, which hold it as bytes
        return stats.stored_kind or "bytes"
    return stats.category_kind
