"""The request to the `rank` signature, and its reply as `predict` would have given it."""

import numpy as np

from widedeep.core import Schema
from widedeep.core.example_list import ExampleList
from widedeep.serving.clients.python.batches import Outputs
from widedeep.serving.clients.python.protocol import ServingError

SIGNATURE = "rank"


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
