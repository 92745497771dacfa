"""Tells a dict of arrays from one row whose features are lists. Only the schema can.

Whatever can be one row is one row. A dict is a table if all that the model reads of it are arrays,
and one of them cannot be a row's value.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from widedeep.core import Field, Schema, WideDeepError
from widedeep.core.cells import PRINTED_LIST, clean_text
from widedeep.core.names import NameMatcher, as_object
from widedeep.serving.clients.python.inputs.tables import Frame, Wording, features_in, is_series


def arrays_in(row: Mapping[str, Any], matcher: NameMatcher, wording: Wording) -> dict[str, Any]:
    """All that the model reads of `row`, by name, if those are all arrays. Else nothing."""
    read = {key: cell for key, cell in row.items() if matcher.may_hold_feature(key)}
    objects = {key for key, cell in read.items() if as_object(cell) is not None}
    if not all(_is_array(cell) for key, cell in read.items() if key not in objects):
        return {}
    found = features_in(matcher, read, wording.row.format(0))
    found |= {
        str(key): read[key] for key in read if key not in objects and matcher.is_parent(str(key))
    }
    return found if all(map(_is_array, found.values())) else {}


def is_table(arrays: Mapping[str, Any], fields: Mapping[str, Field]) -> bool:
    return any(_is_no_cell(array, fields.get(name)) for name, array in arrays.items())


def may_be_meant_as_table(
    arrays: Mapping[str, Any], fields: Mapping[str, Field], schema: Schema
) -> bool:
    """Whether arrays that are read as one row would be another table than that row."""
    if len(sizes := set(map(len, arrays.values()))) != 1:
        return False
    given = [(fields[name], array) for name, array in arrays.items() if name in fields]
    if sizes == {0}:
        return not all(field.list for field, _ in given)
    return any(_holds_list_text(array, field, schema) for field, array in given if field.list)


def as_table(arrays: Mapping[str, Any], unread: Sequence[str], wording: Wording) -> Frame:
    (first, size), *others = ((name, len(array)) for name, array in sorted(arrays.items()))
    for name, other_size in others:
        if other_size != size:
            raise WideDeepError(
                f"{wording.table} is a dict of arrays of unequal length: {first!r} has {size} "
                f"values, but {name!r} has {other_size}. Give each a value for each row."
            )
    return Frame(list(arrays.values()).__getitem__, [*arrays, *unread], size, {}, wording)


def _is_array(cell: Any) -> bool:
    if isinstance(cell, np.ndarray):
        return cell.ndim > 0
    if isinstance(cell, str | int | float):
        return False
    return (isinstance(cell, list | tuple) and as_object(cell) is None) or is_series(cell)


def _is_no_cell(array: Any, field: Field | None) -> bool:
    """`field` is None for an object that holds features."""
    if is_series(array) or (field and not field.list and len(array) > 1):
        return True
    if isinstance(array, np.ndarray) and array.dtype != object:
        return array.ndim > 1
    return any(_is_nested(item) for item in array if not isinstance(item, str | int | float))


def _is_nested(item: Any) -> bool:
    return _is_array(item) or as_object(item) is not None or hasattr(item, "toArray")


def _holds_list_text(array: Any, field: Field, schema: Schema) -> bool:
    texts = (clean_text(item, schema) or "" for item in array if isinstance(item, str))
    separator = field.separator
    return any((separator and separator in t) or re.fullmatch(PRINTED_LIST, t) for t in texts)
