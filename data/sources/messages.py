"""Tells an ExampleListWithContext from an Example or a SequenceExample."""

import pyarrow as pa
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from widedeep.core.wire import DELIMITED

_ENTRY_VALUE = 2
_PROBED_RECORDS = 100


def holds_lists(records: pa.Array) -> bool | None:
    """By the first record that has a feature. None if the first few have none, or are damaged.

    In an Example, the messages two levels down are entries, with a key and a value. A list has
    one level more, so there they are Features, which hold entries alone.
    """
    try:
        for record in records[:_PROBED_RECORDS]:
            for _, outer in _fields(record.as_py()):
                for _, inner in _fields(outer):
                    if fields := _fields(inner):
                        return not _has_value(fields) and _has_value(_fields(fields[0][1]))
    except DecodeError:
        pass
    return None


def _has_value(fields: list[tuple[int, bytes]]) -> bool:
    return any(number == _ENTRY_VALUE for number, _ in fields)


def _fields(message: bytes) -> list[tuple[int, bytes]]:
    fields = UnknownFieldSet(Empty.FromString(message))
    return [(field.field_number, field.data) for field in fields if field.wire_type == DELIMITED]
