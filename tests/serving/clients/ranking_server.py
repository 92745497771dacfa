"""A scripted server whose model has `rank`, and three labels."""

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import input_pb2, predict_pb2

from .scripted_server import ScriptedServer

LABELS = [
    {"name": "seen", "kind": "bytes", "task": "binary", "classes": ["no", "yes"]},
    {"name": "a/b 北", "kind": "int64", "task": "multiclass", "classes": ["1", "2", "3"]},
    {"name": "minutes", "kind": "float", "task": "regression", "loss": "poisson"},
]


def ranking_schema(context=("user", "history"), more=()):
    features = [{"name": name, "kind": "int64"} for name in ("user", "item", "slot", *more)]
    return {
        "version": 1,
        "task": "binary",
        "classes": ["no", "yes"],
        "features": [*features, {"name": "history", "kind": "bytes", "list": True}],
        "label": {"name": "seen", "kind": "bytes"},
        "weight": {"name": "weight", "kind": "float"},
        "labels": LABELS,
        "context": list(context),
        "group": {"name": "request", "kind": "bytes"},
    }


def values_in(example):
    """Each feature's one value, or for `history` its list."""
    row = {}
    for name, feature in example.features.feature.items():
        values = list(getattr(feature, feature.WhichOneof("kind")).value)
        values = [value.decode() if isinstance(value, bytes) else value for value in values]
        row[name] = values if name == "history" else values[0]
    return row


class RankingServer(ScriptedServer):
    """`scored` has the rows that the model saw. `lists` has each context and its candidates.

    A row's logit is its item. `rank` pads with two rows, as if a longer list shared its batch.
    """

    def __init__(self):
        super().__init__()
        self.schemas = {1: ranking_schema()}
        self.scored, self.lists = [], []
        self.declare("rank", {"examples": tf.string})
        self.declare("predict", {}, {"logits": tf.TensorSpec([None, 1])})
        self.declare("other", {"examples": tf.string})

    def Predict(self, request, context):
        name = request.model_spec.signature_name
        if name == "schema":
            return super().Predict(request, context)
        self.requests.append(request)
        if self.script:
            self.script.pop(0)(context)
        reply = predict_pb2.PredictResponse()
        reply.model_spec.version.value = version = self._version(request, context)
        strings = request.inputs["examples"].string_val
        if name != "rank":
            outputs = self._score([values_in(tf.train.Example.FromString(s)) for s in strings])
        elif in_context := self.schemas[version].get("context"):
            outputs = self._rank(*strings, in_context)
        else:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "No signature rank")
        for name, value in (outputs | self.constants).items():
            reply.outputs[name].CopyFrom(tf.make_tensor_proto(value))
        return reply

    def scoring_calls(self):
        return [name for name in self.signatures_called() if name != "schema"]

    def _rank(self, serialized, in_context):
        parsed = input_pb2.ExampleListWithContext.FromString(serialized)
        shared, candidates = values_in(parsed.context), list(map(values_in, parsed.examples))
        self.lists.append((shared, candidates))
        shared = {name: value for name, value in shared.items() if name in in_context}
        own = [{k: v for k, v in row.items() if k not in in_context} for row in candidates]
        outputs = self._score([shared | row for row in own])
        padded = {name: np.pad(array, [(0, 2), (0, 0)])[None] for name, array in outputs.items()}
        return padded | {"sizes": np.int32([len(candidates)])}

    def _score(self, rows):
        self.scored += rows
        items = np.float32([[row.get("item", 0)] for row in rows])
        return {
            "logits": items,
            "seen/logits": items,
            "a/b 北/logits": -np.abs(items - np.float32([0, 2, 4])),
            "minutes/predictions": 10 * items,
        }
