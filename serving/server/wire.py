"""Protobuf's wire format, for long requests and replies: as messages they take far more memory."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from google.protobuf.message import DecodeError
from tensorflow_serving.apis.model_pb2 import ModelSpec

from widedeep.core.wire import DELIMITED, VARINT, field_header, read_varint
from widedeep.serving.server.pieces import MAX_ROWS, Part, too_many_rows

MAP_KEY, MAP_VALUE = 1, 2
_FIXED_SIZES = {1: 8, 5: 4}
# Field numbers: a request's `inputs` or `input`; an Input's two lists; their `examples`; `context`.
_INPUT, _EXAMPLE_LISTS, _EXAMPLES, _CONTEXT, _STRING_VAL = 2, (1, 2), 1, 2, 8
_ALIASES = (b"examples", b"inputs")  # of the tensors that hold serialized Examples
_TAKE_INPUT = ("ClassificationRequest", "RegressionRequest", "MultiInferenceRequest")


@dataclass(frozen=True)
class Serialized:
    """Stands in for a response message. Joined serializations merge, as messages do."""

    parts: Sequence[Part]

    def SerializeToString(self) -> bytes:
        return b"".join(self.parts)


def as_field(number: int, *parts: Part) -> list[Part]:
    """Makes the parts of a message or a string those of field `number`, from 1 to 15."""
    return [field_header(number, sum(map(len, parts))), *parts]


def peek_model_spec(message_name: str, request: bytes) -> ModelSpec | None:
    """The model_spec of a prediction that was refused unparsed. Serializers write it first."""
    field = memoryview(request)
    with suppress(IndexError, DecodeError):
        for _ in range(2 if message_name == "MultiInferenceRequest" else 1):  # there, in a task
            if field[0] != 1 << 3 | DELIMITED:
                return None
            field = next(_fields(field, 1))
        return ModelSpec.FromString(bytes(field))
    return None


def refuse_too_many_examples(message_name: str, request: bytes) -> None:
    """Counts before the request is parsed, which takes twenty times the size of empty Examples."""
    _refuse_too_many(request, _examples(message_name, memoryview(request)))


def refuse_too_many_candidates(serialized_list: bytes) -> None:
    """The same for an ExampleListWithContext."""
    _refuse_too_many(serialized_list, _fields(memoryview(serialized_list), _EXAMPLES, _CONTEXT))


def _refuse_too_many(message: bytes, examples: Iterator[memoryview]) -> None:
    if len(message) <= 2 * MAX_ROWS:  # each takes two bytes at least
        return
    with suppress(IndexError, KeyError):  # the parser reports a malformed message
        for _ in islice(examples, MAX_ROWS, None):
            raise too_many_rows()


def _examples(message_name: str, request: memoryview) -> Iterator[memoryview]:
    for source in _fields(request, _INPUT):
        if message_name in _TAKE_INPUT:
            for listed in _fields(source, *_EXAMPLE_LISTS):
                yield from _fields(listed, _EXAMPLES)
        elif message_name == "PredictRequest" and next(_fields(source, MAP_KEY), b"") in _ALIASES:
            for tensor in _fields(source, MAP_VALUE):
                yield from _fields(tensor, _STRING_VAL)


def _fields(message: memoryview, *numbers: int) -> Iterator[memoryview]:
    """The contents of the length-delimited fields that have one of `numbers`."""
    at = 0
    while at < len(message):
        tag, at = read_varint(message, at)
        if tag & 7 == DELIMITED:
            size, start = read_varint(message, at)
            at = start + size
            if tag >> 3 in numbers:
                yield message[start:at]
        elif tag & 7 == VARINT:
            _, at = read_varint(message, at)
        else:
            at += _FIXED_SIZES[tag & 7]
