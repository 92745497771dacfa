"""JSON values to tensors and Examples, and back, as TensorFlow Serving's REST API has them."""

import base64
import itertools
import json
import json.scanner
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from tensorflow.core.example.example_pb2 import Example

from widedeep.core import MISSING_NUMBER
from widedeep.serving.runtime import StatusError
from widedeep.serving.server.pieces import MAX_ROWS, Part, too_many_rows
from widedeep.serving.server.reasons import RequestError

# JSON text in parts, which are sent one after another.
Text = list[Part]

_MAX_RANK = 32  # the most dimensions that NumPy 1 gives an array
_LARGE_BODY_BYTES = 2**20
# numpy's kind of a dtype: (the JSON types that it takes, their description)
_ACCEPTED: dict[str, tuple[set[type], str]] = {
    "f": ({float, int}, "a number"),
    "i": ({int}, "an integer"),
    "u": ({int}, "an integer"),
    "b": ({bool}, "true or false"),
}


def parse(body: bytes, object_hook: Callable[[dict], Any] | None = None) -> dict[str, Any]:
    decoder: Any = json.JSONDecoder(object_hook=object_hook)
    if len(body) > _LARGE_BODY_BYTES:
        # The scanner in C keeps the GIL to the end, and health checks would wait for it.
        decoder.parse_array = _parse_counted_array
        decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    try:
        # Bytes that are not UTF-8 pass through to string tensors; text after the object is ignored.
        value, _ = decoder.raw_decode(body.decode(errors="surrogateescape").lstrip())
    except RecursionError:
        raise StatusError("The JSON is nested too deeply.") from None
    except ValueError as error:
        raise StatusError(f"The body is not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise StatusError("The body must be a JSON object.")
    return value


def _parse_counted_array(position: tuple[str, int], scan_once: Callable) -> Any:
    """Refuses a list of too many strings or objects, which are rows, without reading on."""
    rows = 0

    def scan(text: str, at: int) -> Any:
        nonlocal rows
        rows += text.startswith(('"', "{"), at)
        if rows > MAX_ROWS:
            raise too_many_rows()
        return scan_once(text, at)

    return json.decoder.JSONArray(position, scan)  # type: ignore[attr-defined]


def decode_base64(value: dict[str, Any]) -> Any:
    """An `object_hook`, as a dict for each row would take far more than the body does."""
    try:
        return value if is_named(value) else _to_bytes(value, "")
    except StatusError:  # raised again once the input's name is known
        return value


def dump(value: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="surrogateescape")


def extend_list(text: bytearray, more: bytes) -> None:
    """Both are JSON lists, and neither is empty."""
    text[-1:] = b"," + more[1:]


def join_members(members: Mapping[str, Text]) -> Text:
    parts = [part for key, text in members.items() for part in (b",", dump(key) + b":", *text)]
    return [b"{", *parts[1:], b"}"]


def is_named(value: Any) -> bool:
    """Whether `value` maps aliases to values, and is not itself a base64 string."""
    return isinstance(value, dict) and not (len(value) == 1 and isinstance(value.get("b64"), str))


def to_tensor(value: Any, dtype: np.dtype | None, alias: str) -> np.ndarray:
    shape: list[int] = []
    items = [value]
    while items and isinstance(items[0], list):
        shape.append(len(items[0]))
        if len(shape) > _MAX_RANK:
            raise StatusError(f"{alias!r} has more than {_MAX_RANK} dimensions.")
        if any(not isinstance(item, list) or len(item) != shape[-1] for item in items):
            raise StatusError(f"{alias!r} is ragged: lists at one depth must be equally long.")
        items = list(itertools.chain.from_iterable(items))
    if dtype is None or dtype.kind not in "fiubO" or dtype == np.float16:
        raise StatusError(f"{alias!r} has a type that JSON cannot carry. Use gRPC.")
    if dtype.kind == "O":
        return np.array([_to_bytes(item, alias) for item in items], dtype).reshape(shape)
    types, description = _ACCEPTED[dtype.kind]
    if not types.issuperset(map(type, items)):
        wrong = next(item for item in items if type(item) not in types)
        if wrong is None:
            raise StatusError(
                f"{alias!r} takes {description}, not None. "
                f"A widedeep model takes {MISSING_NUMBER:g} for a missing number."
            )
        raise _wrong_value(f"{alias!r} takes {description}", wrong)
    try:
        with np.errstate(over="ignore"):
            return np.array(items, dtype).reshape(shape)
    except OverflowError:
        raise StatusError(f"{alias!r} holds a number outside the range of {dtype}.") from None


def from_tensor(array: np.ndarray, alias: str = "") -> Any:
    kind, items = array.dtype.kind, array.ravel().tolist()
    if kind == "O" and alias.endswith("_bytes"):
        items = [{"b64": base64.b64encode(item).decode()} for item in items]
    elif kind == "O":
        items = [item.decode(errors="surrogateescape") for item in items]
    elif array.dtype == np.float32:
        # Six digits where they read back as the same float32, and else nine.
        short = [float(f"{item:g}") for item in items]
        exact = (np.array(short, np.float32) == array.ravel()).tolist()
        items = [short[at] if exact[at] else float(f"{item:.9g}") for at, item in enumerate(items)]
    elif kind not in "iub" and array.dtype != np.float64:
        raise StatusError(f"{alias!r} has a type that JSON cannot carry. Use gRPC.")
    return np.array(items, object).reshape(array.shape).tolist()


def fill_example(features: Any, example: Example) -> None:
    """The JSON token alone gives a feature its kind: 2 is an int64, and 2.0 a float."""
    if not isinstance(features, dict):
        raise _wrong_value("An example must be a JSON object", features)
    for name, value in features.items():
        items = value if isinstance(value, list) else [value]
        types = set(map(type, items))
        try:
            feature = example.features.feature[name]
            if not items:
                continue
            if types <= {int, bool}:
                feature.int64_list.value.extend(map(int, items))
            elif types == {float}:
                feature.float_list.value.extend(items)
            elif types <= {str, dict}:
                feature.bytes_list.value.extend([_to_bytes(item, name) for item in items])
            else:
                rule = f"Feature {name!r} must hold only integers, only floats or only strings"
                raise _wrong_value(rule, value)
        except ValueError as error:
            reason = f"Feature {name!r} does not fit in an Example."
            raise RequestError(f"Feature {name!r}: {error}", reason=reason) from None


def _to_bytes(item: Any, name: str) -> bytes:
    try:
        if isinstance(item, bytes):
            return item
        if isinstance(item, str):
            return item.encode(errors="surrogateescape")
        if isinstance(item, dict) and not is_named(item):
            text = item["b64"]
            return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError as error:
        message = f"{name!r} holds {reprlib.repr(item)}: {error}."
        raise RequestError(message, reason=f"{name!r} holds invalid base64 or Unicode.") from None
    raise _wrong_value(f'{name!r} takes a string or {{"b64": ...}}', item)


def _wrong_value(rule: str, value: Any) -> RequestError:
    reason = f"{rule}, not this {type(value).__name__}."
    return RequestError(f"{rule}, not {reprlib.repr(value)}.", reason=reason)
