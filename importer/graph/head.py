"""What the signatures say of the label, and of the callers."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.importer.graph.keys import as_text
from widedeep.importer.graph.tensors import Graph, Tensor, Unreadable

_SIGNATURES = {
    tf.saved_model.CLASSIFY_METHOD_NAME: "classification",
    tf.saved_model.REGRESS_METHOD_NAME: "regression",
}
_CLASS_OUTPUTS = {"logits", "probabilities", "class_ids", "classes"}


class CannedHead(NamedTuple):
    logits: Tensor
    # The keys of `[label]`, but for its column.
    label: dict[str, Any]
    default_signature: str


def read_head(graph: Graph) -> CannedHead:
    signatures = graph.meta.signature_def
    if "predict" not in signatures:
        raise Unreadable(
            "it has no signature predict, so it has a custom model_fn or is no Estimator"
        )
    outputs = {key: info.name for key, info in signatures["predict"].outputs.items()}
    default = _SIGNATURES.get(signatures["serving_default"].method_name, "predict")
    if "predictions" in outputs and "logits" not in outputs:
        if (width := _width(graph, "predictions")) != 1:
            raise Unreadable(f"its label_dimension is {width}, and a label here is one number")
        # The loss and the sign are said, or later rows would choose them.
        label = {"task": "regression", "kind": "float", "loss": "squared", "non_negative": False}
        return CannedHead(graph.tensor(outputs["predictions"]), label, default)
    if not (outputs.keys() >= _CLASS_OUTPUTS and "classification" in signatures):
        what = "several heads" if any("/" in key for key in outputs) else "a head of another kind"
        raise Unreadable(
            f"it has {what}, or a custom model_fn: its outputs are {', '.join(sorted(outputs))}"
        )
    logits, width = graph.tensor(outputs["logits"]), _width(graph, "logits")
    named = signatures["classification"].outputs["classes"].name
    names = graph.run(logits, np.zeros((1, width), np.float32), named)[0].tolist()
    classes = as_text(names, "its label_vocabulary")
    kind = "int64" if classes == [str(number) for number in range(len(classes))] else "bytes"
    label = {"task": "binary" if width == 1 else "multiclass", "classes": classes, "kind": kind}
    return CannedHead(logits, label, default)


def _width(graph: Graph, output: str) -> int:
    sizes = graph.meta.signature_def["predict"].outputs[output].tensor_shape.dim
    if len(sizes) != 2 or sizes[1].size < 1:
        raise Unreadable(f"it has a custom model_fn: its {output} are no matrix")
    return sizes[1].size
