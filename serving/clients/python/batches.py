"""Splits a call into requests, and joins their answers."""

from collections.abc import Iterator, Sequence

import numpy as np

from widedeep.serving.clients.python.protocol import ExampleSignature, output_type

Outputs = dict[str, np.ndarray]

# Even as base64 this stays under the 4 MiB at which gRPC servers and proxies stop by default.
_REQUEST_BYTES = 2**21


def split(examples: list[bytes], most_rows: int, context_bytes: int = 0) -> Iterator[list[bytes]]:
    """A row above the size limit is sent alone. Each request also holds `context_bytes`."""
    start, size, most_bytes = 0, 0, _REQUEST_BYTES - context_bytes
    for index, example in enumerate(examples):
        if index > start and (index - start == most_rows or size + len(example) > most_bytes):
            yield examples[start:index]
            start, size = index, 0
        size += len(example)
    yield examples[start:]


def join(parts: Sequence[Outputs], batches: Sequence[list[bytes]]) -> Outputs | None:
    """Returns None unless each output has an entry of one shape for each row."""
    if len(parts) == 1:
        return parts[0]
    for part, batch in zip(parts, batches, strict=True):
        wanted = {name: (len(batch), *array.shape[1:]) for name, array in parts[0].items()}
        if {name: array.shape for name, array in part.items()} != wanted:
            return None
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def no_rows(signature: ExampleSignature) -> Outputs:
    """The answer to no rows, which TensorFlow Serving never gives when it batches."""
    outputs = {}
    for name, info in signature.outputs.items():
        trailing = [max(dim.size, 0) for dim in info.tensor_shape.dim[1:]]
        outputs[name] = np.empty((0, *trailing), output_type(name, info.dtype)[0])
    return outputs
