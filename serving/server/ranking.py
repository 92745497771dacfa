"""Runs a widedeep export's `rank` signature, whose rows are the candidates inside its strings.

A piece is a few short lists, or a part of a long one. The graph pads a piece to the longest list
of its batch, so each list's scores are cut out, and padded again to the request's longest.
"""

import functools
import math
import time
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from google.protobuf.message import DecodeError

from widedeep.core.example import MAX_LIST_BYTES, MAX_LISTS, ExampleList
from widedeep.serving.runtime import Code, Signature, StatusError
from widedeep.serving.server import pieces, wire
from widedeep.serving.server.pieces import MAX_ROWS, SHORT_REQUEST_ROWS, Timeout
from widedeep.serving.server.traffic.candidate_rows import take_candidates
from widedeep.serving.server.versions.servable import Servable

SIZES = "sizes"

Outputs = dict[str, np.ndarray]


def is_rank(servable: Servable, signature_name: str) -> bool:
    return servable.is_widedeep and signature_name == "rank"


class RankRequest:
    """Refuses lists that would cost too much. A score takes `value_bytes` of the reply."""

    def __init__(
        self,
        servable: Servable,
        signature: Signature,
        inputs: dict[str, np.ndarray],
        aliases: list[str],
        value_bytes: int,
    ) -> None:
        self._servable, self._signature, self._aliases = servable, signature, aliases
        ((self._input, lists),) = inputs.items()
        if lists.dtype != object or lists.ndim != 1:
            raise StatusError(
                f"{self._input!r} takes a vector of serialized ExampleListWithContext."
            )
        servable.warn_if_unbatchable(signature, inputs)
        if servable.batcher:
            servable.batcher.check_rows(len(lists))
        self._lists = lists
        self._sizes, self._repeated_bytes = _measure(lists)
        self._longest = max(self._sizes, default=0)
        if (rows := len(lists) * self._longest) > SHORT_REQUEST_ROWS:
            servable.check_size(self._repeated_bytes, "The contexts, once for each candidate, take")
            values = sum(math.prod(self.shape_of(alias)) for alias in aliases)
            servable.check_size(values * value_bytes, f"The reply to {rows:,} rows would take")

    def shape_of(self, alias: str) -> tuple[int, ...]:
        if alias == SIZES:
            return (len(self._lists),)
        return (len(self._lists), self._longest, *(self._signature.outputs[alias].shape or ())[2:])

    def answer(
        self,
        timeout: Timeout,
        write: Callable[[np.ndarray], bytes],
        append: Callable[[bytearray, bytes], None],
    ) -> Iterator[dict[str, bytearray]]:
        """Each list's outputs. `write` serializes some candidates, and `append` joins those."""
        step, began = pieces.piece_rows(self._servable), time.monotonic()
        together = max(step // max(self._longest, 1), 1)
        if self._servable.batcher:
            together = min(together, self._servable.batcher.batch_rows)
        for first in range(0, len(self._lists), together):
            sizes = self._sizes[first : first + together]
            lists = self._lists[first : first + together]
            cuts = _cut(lists[0], step) if sizes[0] > step else iter([lists])
            parts: list[dict[str, bytearray]] = [{} for _ in sizes]
            for start in range(0, max(self._longest, 1), step):
                done, rows = first * self._longest + start, len(self._lists) * self._longest
                left = pieces.time_left(timeout, began, done, rows) if done else timeout
                length = min(step, self._longest - start)
                outputs = self._run(next(cuts, None), length, left)
                for at, (size, of_list) in enumerate(zip(sizes, parts, strict=True)):
                    for alias, array in outputs.items():
                        if alias != SIZES and start:
                            append(of_list[alias], write(array[at]))
                        elif not start:
                            value = np.array(size, array.dtype) if alias == SIZES else array[at]
                            of_list[alias] = bytearray(write(value))
            yield from parts
        if traffic := self._servable.traffic:
            take = functools.partial(take_candidates, self._lists, self._sizes)
            traffic.add("rank", sum(self._sizes), self._repeated_bytes, take)

    def _run(self, lists: np.ndarray | None, length: int, timeout: Timeout) -> Outputs:
        """The outputs, [lists, length, ...]. Without `lists` they are one list's padding."""
        infos = {alias: self._signature.outputs[alias] for alias in self._aliases}
        count = 1 if lists is None else len(lists)
        outputs = {
            alias: np.zeros((count, length, *self.shape_of(alias)[2:]), info.dtype)
            for alias, info in infos.items()
        }
        if lists is not None:
            feeds = {self._signature.inputs[self._input].name: lists}
            fetches = [info.name for info in infos.values()]
            arrays = pieces.run_piece(self._servable, "Predict", feeds, fetches, timeout, length)
            for alias, array in zip(infos, arrays, strict=True):
                if alias != SIZES:
                    outputs[alias][:, : array.shape[1]] = array[:, :length]
        return outputs


def _measure(lists: np.ndarray) -> tuple[list[int], int]:
    """Each list's number of candidates, and the bytes of a context for every candidate."""
    # The graph cannot apply its own limits to a request that it sees in pieces.
    if len(lists) > MAX_LISTS:
        message = f"The request has {len(lists):,} lists, and the limit is {MAX_LISTS:,}. Split it."
        raise StatusError(message, Code.RESOURCE_EXHAUSTED)
    sizes, longest, repeated_bytes = [], 0, 0
    for index, serialized in enumerate(lists):
        if len(serialized) > MAX_LIST_BYTES:
            message = f"List {index} is over {MAX_LIST_BYTES >> 20} MiB, the limit. Split it."
            raise StatusError(message, Code.RESOURCE_EXHAUSTED)
        wire.refuse_too_many_candidates(serialized)
        try:
            parsed = ExampleList.FromString(serialized)
        except DecodeError:
            raise StatusError(f"List {index} is not a serialized ExampleListWithContext.") from None
        if len(parsed.context) > 1:
            raise StatusError(f"List {index} has {len(parsed.context)} contexts. Give it one.")
        sizes.append(len(parsed.examples))
        repeated_bytes += sum(map(len, parsed.context)) * sizes[-1]
        if len(lists) * (longest := max(longest, sizes[-1])) > MAX_ROWS:
            raise StatusError(
                f"Padded to the longest list, the request has more than {MAX_ROWS:,} candidates, "
                "which is the limit. Split it.",
                Code.RESOURCE_EXHAUSTED,
            )
    return sizes, repeated_bytes


def _cut(serialized: bytes, step: int) -> Iterator[np.ndarray]:
    """A long list as lists of `step` candidates, each with the context."""
    parsed = ExampleList.FromString(serialized)
    examples = iter(parsed.examples)
    while some := list(islice(examples, step)):
        yield np.array(
            [ExampleList(examples=some, context=parsed.context).SerializeToString()], object
        )
