"""What the server must know of a widedeep export's `recommend` signature.

The graph pads its outputs to the largest k among the Examples that it runs. Those may be one piece
of a request, or several callers' requests, so the outputs are fitted to the request's own k.
"""

import numpy as np
from google.protobuf.message import DecodeError
from tensorflow.core.example.feature_pb2 import Feature

from widedeep.core.messages import build_classes
from widedeep.core.schema import DEFAULT_K, K_KEY, MAX_K, MAX_USERS
from widedeep.serving.runtime import StatusError
from widedeep.serving.server.batching import Feeds
from widedeep.serving.server.versions.servable import Servable

# A user costs far more than a row of `predict`, and the deadline is checked between pieces.
_PIECE_USERS = 64
# The features' values stay serialized, as a history can be long.
_Example = build_classes(
    Example={"features": (1, "Features")},
    Features={"feature": (1, ["Entry"])},
    Entry={"key": (1, "bytes"), "value": (2, "bytes")},
)["Example"]
_K_KEY = K_KEY.encode()


def is_recommend(servable: Servable, signature_name: str) -> bool:
    return servable.is_widedeep and signature_name == "recommend"


def piece_users(servable: Servable) -> int:
    return min(_PIECE_USERS, servable.batcher.batch_rows) if servable.batcher else _PIECE_USERS


def largest_k(inputs: Feeds) -> int:
    """The width of the request's reply. Refuses what the graph cannot see in a single piece."""
    ((alias, examples),) = inputs.items()
    if examples.dtype != object or examples.ndim != 1:
        raise StatusError(f"{alias!r} takes a vector of serialized Examples.")
    if len(examples) > MAX_USERS:
        raise StatusError(
            f"The request has {len(examples):,} Examples, and the limit is {MAX_USERS:,}. Split it."
        )
    return max((_k_of(example, at) for at, example in enumerate(examples)), default=DEFAULT_K)


def fit_width(output: np.ndarray, k: int) -> np.ndarray:
    """Cuts or pads `items` or `scores` to `k` columns. `sizes` stays as it is."""
    if output.ndim == 1:
        return output
    fitted = np.full((len(output), k), b"" if output.dtype == object else 0, output.dtype)
    fitted[:, : output.shape[1]] = output[:, :k]
    return fitted


def _k_of(example: bytes, index: int) -> int:
    try:
        entries = _Example.FromString(example).features.feature
        # Of a repeated key, TensorFlow's parser takes the last value.
        given = next((entry.value for entry in reversed(entries) if entry.key == _K_KEY), b"")
        values = Feature.FromString(given).int64_list.value
    except DecodeError:
        raise StatusError(f"Example {index} is not a serialized tf.Example.") from None
    # The graph refuses a k that is out of range or of another kind.
    return values[0] if values and 1 <= values[0] <= MAX_K else DEFAULT_K
