"""Requests that a server replays before a version takes traffic. They hold no user's rows."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import input_pb2, prediction_log_pb2

from widedeep.model.features.reader import FeatureReader

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"


def write_warmup(folder: Path, reader: FeatureReader, signatures: Mapping[str, str]) -> None:
    """One request for each signature, of a row in which every feature is missing.

    `signatures` maps each name to the signature that it stands for.
    """
    with tf.io.TFRecordWriter(str(folder / WARMUP_FILE)) as writer:
        for alias, signature in signatures.items():
            log = prediction_log_pb2.PredictionLog()
            if signature in ("classification", "regression"):
                call = log.classify_log if signature == "classification" else log.regress_log
                request = call.request
                request.input.example_list.examples.add()
            else:
                request = log.predict_log.request
                inputs = blank_tensors(reader) if signature == "features" else {"examples": [b""]}
                if signature == "rank":
                    one = input_pb2.ExampleListWithContext(examples=[{}])
                    inputs = {"examples": [one.SerializeToString()]}
                for name, values in inputs.items():
                    request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
            request.model_spec.signature_name = alias
            writer.write(log.SerializeToString(deterministic=True))


def blank_tensors(reader: FeatureReader) -> dict[str, np.ndarray]:
    tensors = {}
    for name, spec in reader.tensor_specs().items():
        blank = b"" if spec.dtype == tf.string else np.nan
        tensors[name] = np.full([n or 1 for n in spec.shape], blank, spec.dtype.as_numpy_dtype)
    return tensors
