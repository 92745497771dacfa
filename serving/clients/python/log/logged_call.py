"""One call that waits to be logged, and its records.

Serialized Examples merge when they are joined, so a record is joined from small Examples.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, repeat

import numpy as np

from widedeep.core import Schema, Task, task_of
from widedeep.core.example import encode_example
from widedeep.core.schema import (
    FRACTION_PREFIX,
    LOG_PREFIX,
    LOGGED_ROW,
    LOGGED_SCORE,
    LOGGED_TIME,
    LOGGED_VERSION,
    REQUEST_ID,
)
from widedeep.core.tfrecord import frame
from widedeep.serving.clients.python.log.labels import LabelCells
from widedeep.serving.clients.python.protocol import wire

_ROWS_A_PIECE = 256
# What Python takes besides the content.
_BYTES_A_CALL, _BYTES_A_ROW = 1024, 48
# Those of `predict`, then those of the `classification` and `regression` signatures.
_OUTPUTS = ("probabilities", "predictions", "scores", "outputs")
_LOG_KEYS = (LOG_PREFIX, FRACTION_PREFIX + LOG_PREFIX)


@dataclass(slots=True)
class LoggedCall:
    request_id: bytes
    time: float
    version: int
    # The features that `rank` was sent once. No Example has one of them.
    context: bytes
    examples: list[bytes]
    # Whether the Examples are known to hold no label and no key of a log.
    is_plain: bool
    scores: dict[str, np.ndarray]
    labels: LabelCells | None

    def memory(self) -> int:
        content = sum(map(len, (self.request_id, self.context, *self.examples)))
        content += sum(scores.nbytes for scores in self.scores.values())
        labels = self.labels.memory() if self.labels else 0
        return content + labels + _BYTES_A_CALL + _BYTES_A_ROW * len(self.examples)

    def records(self) -> Iterator[bytes]:
        """The rows as a TFRecord file holds them, some at a time."""
        of_call = encode_example(
            [
                (REQUEST_ID, "bytes", [self.request_id]),
                (LOGGED_VERSION, "int64", [self.version]),
                (LOGGED_TIME, "int64", [int(self.time)]),
            ]
        )
        rows = len(self.examples)
        parts: list[Iterable[bytes]] = [repeat(of_call), map(_position, range(rows))]
        for key, scores in self.scores.items():
            if scores.dtype == np.float64:
                parts.append([encode_example([(key, "int64", row)]) for row in scores.tolist()])
                continue
            size = len(floats := scores.tobytes()) // rows
            parts += [repeat(_before_floats(key, size)), np.frombuffer(floats, f"V{size}").tolist()]
        labels = self.labels.encode() if self.labels else []
        sent: list[Iterable[bytes]] = [self.examples, repeat(self.context)]
        # A serialized context or candidate may repeat a label. The candidate's comes last, to win.
        whole = [*sent, *labels] if self.labels and self.labels.of_rows else [*labels, *sent]
        parts += whole if self.is_plain else [map(_merged, _joined(whole))]
        records = _joined(parts)
        while piece := list(islice(records, _ROWS_A_PIECE)):
            yield frame(piece)


def _joined(columns: list[Iterable[bytes]]) -> Iterator[bytes]:
    return map(b"".join, zip(*columns, strict=False))


def _merged(example: bytes) -> bytes:
    """Keeps the last value of a key that recurs, and no key of an earlier log."""
    message = wire.Example.FromString(example)
    if LOG_PREFIX.encode() in example:
        features = message.features.feature
        for key in [key for key in features if key.startswith(_LOG_KEYS)]:
            del features[key]
    return message.SerializeToString()


@functools.lru_cache(maxsize=4096)
def _position(row: int) -> bytes:
    return encode_example([(LOGGED_ROW, "int64", [row])])


@functools.lru_cache(maxsize=256)
def _before_floats(key: str, size: int) -> bytes:
    """An Example of one float feature ends in its values."""
    return encode_example([(key, "float", [0.0] * (size // 4))])[:-size]


def copy_scores(
    outputs: Mapping[str, np.ndarray], schema: Schema | None, rows: int
) -> dict[str, np.ndarray]:
    """For each key to log, all rows' scores: float32, or float64 for a label with an offset."""
    floats = {
        name: array
        for name, array in outputs.items()
        if array.dtype.kind == "f" and array.size and array.shape[:1] == (rows,)
    }
    first = _pick(floats, "", task_of(schema) if schema else None)
    if first is None and len(floats) == 1:
        (first,) = floats.values()
    found = {LOGGED_SCORE: first}
    for label in schema.labels if schema else ():
        found[f"{LOG_PREFIX}{label.name}/score"] = _pick(floats, f"{label.name}/", task_of(label))
    return {
        key: scores.astype(scores.dtype if schema else "<f4")
        for key, scores in found.items()
        if scores is not None
    }


def _pick(outputs: Mapping[str, np.ndarray], prefix: str, task: Task | None) -> np.ndarray | None:
    for name in _OUTPUTS:
        if (scores := outputs.get(prefix + name)) is not None:
            # A foreign model's two `scores` may be in any order.
            is_binary = task.has_positive_class if task else name == "probabilities"
            return scores[:, 1] if is_binary and scores.shape[1:] == (2,) else scores
    return None
