"""Why a request failed, in words for the log, which others than the caller read.

A reason may hold names, such as a model's or a feature's, and sizes. It holds no value of a row.
"""

import os
import re
import traceback

from widedeep.serving.runtime import Code, StatusError

# TensorFlow's messages can quote a whole row. These beginnings are known to hold no value.
_WITHOUT_VALUES = re.compile(
    r"Could not parse example input"
    r"|Name: <unknown>, Key: [^\n,]+, Index: \d+\.  (?:"
    r"Data types don't match\. Expected type: \w+(?:, Actual type: \w+)?"
    r"|Data types don't match\. Data type: \w+ but expected type: \w+"
    r"|Number of \w+ values != expected|Can't parse serialized Example)"
    r"|Name: <unknown>, Feature: [^\n,]+ is required but could not be found"
    r"|Expects arg\[\d+\] to be \w+ but \w+ is provided"
)
# Each assertion that widedeep puts in a graph has one fixed text, which ends with a full stop.
_ASSERTION = re.compile(r"assertion failed: \[([^\]\n]+\.)\]\n")
_NODE = re.compile(r"\{\{node ([\w./-]+)\}\}\]\]\Z")
_NODE_CHARACTERS = 300  # from the message's end
_FRAMES = 4


class RequestError(StatusError):
    """The caller gets `message`, and the log gets `reason`. Give both if `message` has a value."""

    def __init__(self, message: str, code: Code = Code.INVALID_ARGUMENT, reason: str = "") -> None:
        super().__init__(message, code)
        self.reason = reason or message


def reason_of(error: StatusError) -> str:
    return error.reason if isinstance(error, RequestError) else str(error)


def graph_error(error: StatusError, is_widedeep: bool) -> RequestError:
    """For an error from a run of the graph."""
    if isinstance(error, RequestError):
        return error
    message = str(error)
    if known := _WITHOUT_VALUES.match(message):
        reason = f"{known[0]}."
    elif is_widedeep and (assertion := _ASSERTION.match(message)):
        reason = assertion[1]
    elif error.code is Code.DEADLINE_EXCEEDED:
        reason = "The deadline passed while the graph ran."
    else:
        node = _NODE.search(message[-_NODE_CHARACTERS:])
        place = f" at the node {node[1]}" if node else ""
        reason = f"The graph failed{place}. Only the caller gets the message, as it may quote rows."
    return RequestError(message, error.code, reason)


def internal_error(error: BaseException) -> RequestError:
    """For a fault of the server. The log gets its type and place, as its text may quote rows."""
    places = [
        f"{os.path.basename(frame.f_code.co_filename)}:{line} in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    reason = f"{type(error).__name__} at {', from '.join(reversed(places[-_FRAMES:]))}."
    return RequestError(repr(error), Code.INTERNAL, reason)
