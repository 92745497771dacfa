"""Splits a call into requests to `predict` or `rank`, and joins their answers."""

from collections.abc import Iterator, Sequence

import numpy as np

from widedeep.core import Schema
from widedeep.core.example import ExampleList
from widedeep.serving.clients.python.protocol import ExampleSignature, ServingError, output_type

Outputs = dict[str, np.ndarray]

# Even as base64 this stays under the 4 MiB at which gRPC servers and proxies stop by default.
_REQUEST_BYTES = 2**21
RANK = "rank"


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


def serialize_list(context: bytes, candidates: list[bytes]) -> bytes:
    return ExampleList(examples=candidates, context=[context]).SerializeToString()


def unpad(outputs: Outputs, candidates: int) -> Outputs:
    """One row a candidate. A server that batches may have padded them to another caller's list."""
    sizes = outputs.pop("sizes", np.zeros(0)).tolist()
    shapes = [array.shape for array in outputs.values()]
    if sizes != [candidates] or any(len(s) < 2 or s[0] != 1 or s[1] < candidates for s in shapes):
        raise ServingError("INTERNAL", f"The reply does not hold a list of {candidates} scores.")
    return {name: array[0, :candidates] for name, array in outputs.items()}


def class_outputs(outputs: Outputs, schema: Schema) -> Outputs:
    """The outputs of `predict` that are not floats, by the rules of the export's heads."""
    heads = {"": schema.classes} | {f"{label.name}/": label.classes for label in schema.labels}
    derived: Outputs = {}
    for prefix, classes in heads.items():
        if not classes:
            continue
        logits, names = outputs[f"{prefix}logits"], np.array(classes, object)
        best = (logits > 0 if logits.shape[1] == 1 else logits.argmax(1)[:, None]).astype(np.int64)
        derived |= {
            f"{prefix}class_ids": best,
            f"{prefix}classes": names[best],
            f"{prefix}all_class_ids": np.arange(len(names), dtype=np.int32)[None].repeat(
                len(best), 0
            ),
            f"{prefix}all_classes": names[None].repeat(len(best), 0),
        }
    return derived
