"""Runs a long request a piece at a time, and keeps only each piece's part of the reply.

Only a widedeep export is split, as another model's rows may depend on each other.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from types import EllipsisType

import numpy as np

from widedeep.serving.runtime import Code, StatusError
from widedeep.serving.server.batching import Feeds
from widedeep.serving.server.reasons import graph_error
from widedeep.serving.server.versions.servable import Servable

MAX_ROWS = 1_000_000  # an empty row takes two bytes to send, so bytes alone bound no work
# Up to this many rows, a reply may be of any size.
SHORT_REQUEST_ROWS = 4096
_PIECE_ROWS = 1024  # bounds the graph's memory, and the time between checks of the deadline
_PIECE_VALUES = 2**15  # in the widest output

# An index into an input: some rows, or all of a tensor of any rank.
Piece = slice | EllipsisType
Timeout = float | None  # in seconds
Part = bytes | bytearray


def too_many_rows() -> StatusError:
    message = f"The request has more than {MAX_ROWS:,} rows, which is the limit. Split it."
    return StatusError(message, Code.RESOURCE_EXHAUSTED)


def count_rows(servable: Servable, shapes: Iterable[Sequence[int]]) -> int | None:
    """The rows of a request whose inputs have `shapes`, or None if it must run whole."""
    if not servable.is_widedeep:
        return None
    lengths = {shape[0] if shape else None for shape in shapes}
    if max(filter(None, lengths), default=0) > MAX_ROWS:
        raise too_many_rows()
    return lengths.pop() if len(lengths) == 1 else None


def piece_rows(servable: Servable) -> int:
    return min(_PIECE_ROWS, math.ceil(_PIECE_VALUES / servable.widest_output))


def time_left(timeout: Timeout, began: float, done: int, rows: int) -> Timeout:
    """What remains of `timeout`, which counts from `began` on the monotonic clock."""
    left = None if timeout is None else timeout - (time.monotonic() - began)
    if left is not None and left <= 0:
        message = f"The deadline passed after {done:,} of {rows:,} rows."
        raise StatusError(message, Code.DEADLINE_EXCEEDED)
    return left


def run_piece(
    servable: Servable,
    api: str,
    feeds: Feeds,
    fetches: Sequence[str],
    timeout: Timeout,
    candidates: int = 0,
) -> list[np.ndarray]:
    """`Servable.run`, with errors that keep the rows out of the log."""
    try:
        return servable.run(api, feeds, fetches, timeout, candidates)
    except StatusError as error:
        raise graph_error(error, servable.is_widedeep) from None


def in_pieces(
    servable: Servable,
    rows: int | None,
    timeout: Timeout,
    answer: Callable[[Piece, Timeout], Sequence[bytes]],
    append: Callable[[bytearray, bytes], None] = bytearray.extend,
    step: int = 0,
    list_length: int = 1,
) -> Sequence[Part]:
    """`answer` gives a piece's bytes for each part of the reply, and `append` joins them.

    `step` replaces `piece_rows`. A row that is answered with a list counts as `list_length` rows.
    """
    step = step or piece_rows(servable)
    if rows is None or rows <= step:
        return answer(..., timeout)
    if servable.batcher:
        servable.batcher.check_rows(rows)
    parts: list[bytearray] = []
    began = time.monotonic()
    for start in range(0, rows, step):
        stop = min(start + step, rows)
        pieces = answer(slice(start, stop), time_left(timeout, began, start, rows))
        if start:
            for part, piece in zip(parts, pieces, strict=True):
                append(part, piece)
        else:
            parts = [bytearray(piece) for piece in pieces]
        if rows * list_length > SHORT_REQUEST_ROWS:
            # Estimated from the pieces so far, so that a reply too large is refused early.
            expected = sum(map(len, parts)) * rows // stop
            servable.check_size(expected, f"The reply to {rows:,} rows would take")
    return parts
