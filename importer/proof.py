"""Scores the same Examples through the Estimator and through the import, and compares them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from widedeep.config import Config
from widedeep.core import WideDeepError, printable
from widedeep.importer.graph.tensors import Unreadable
from widedeep.model.feature_columns.ids import numeric_inputs
from widedeep.model.features.reader import FeatureReader
from widedeep.model.features.transform import Encoded
from widedeep.model.network import WideDeep
from widedeep.serving.runtime import SavedModel, StatusError

TOLERANCE = 1e-4
_SCORES = ["logits", "probabilities", "predictions"]
_ROWS_AT_ONCE = 1024
# Finding the rows on which the Estimator fails takes a run or two for each.
_MOST_FAILED_RUNS = 4000
# Float32 keeps seven digits, so inputs above this size round by more than the tolerance allows.
_LARGE_INPUT = 100.0


class Answers(NamedTuple):
    """The Examples that the Estimator answered with finite scores, and those scores."""

    what: str
    examples: pa.Array
    # `logits` and `probabilities`, or `predictions`.
    outputs: Mapping[str, np.ndarray]
    # The Examples that it failed on, or in which it met a NaN.
    failed: int


def ask_estimator(runtime: SavedModel, config: Config, examples: pa.Array, what: str) -> Answers:
    """`what` is how messages call the Examples."""
    signature = runtime.signatures["predict"]
    names = [name for name in _SCORES if name in signature.outputs]
    if len(signature.inputs) != 1:
        raise Unreadable(f"its receiver takes {', '.join(signature.inputs)}, not Examples alone")
    numeric = [each for each in config.feature_columns.values() if each.type == "numeric"]
    numbers = FeatureReader(config).only({each.features[0] for each in numeric})
    rows = np.arange(len(examples))
    pending = np.split(rows, rows[_ROWS_AT_ONCE::_ROWS_AT_ONCE])[::-1]
    answered, parts, errors, failed = [], [], list[str](), 0
    while pending and len(errors) < _MOST_FAILED_RUNS:
        sent = examples.take(piece := pending.pop())
        try:
            part = runtime.run("predict", dict.fromkeys(signature.inputs, sent), names)
            if len(part[names[0]]) != len(piece):  # an unsafe lookup drops the last empty rows
                raise StatusError("it gives fewer scores than rows")
        except StatusError as error:
            errors.append(str(error).strip().splitlines()[0])
            pending += np.array_split(piece, 2)[::-1] if len(piece) > 1 else []
            failed += len(piece) == 1
        else:
            is_finite = np.isfinite(part[names[0]]).all(1)
            if numeric:
                is_finite &= _have_finite_inputs(numbers, sent)
            answered.append(piece[is_finite])
            parts.append({name: values[is_finite] for name, values in part.items()})
            failed += int((~is_finite).sum())
    if not sum(map(len, answered)):
        reason = printable(errors[-1]) if errors else "its scores are NaN"
        raise WideDeepError(f"The Estimator scores none of {what}: {reason}")
    outputs = {name: np.concatenate([part[name] for part in parts]) for name in names}
    return Answers(what, examples.take(np.concatenate(answered)), outputs, failed)


def _have_finite_inputs(reader: FeatureReader, examples: pa.Array) -> np.ndarray:
    """A ReLU may turn a NaN into 0, so the Estimator's score for such a row means nothing."""
    raw = reader.from_examples(tf.constant(examples.to_pylist())).raw
    return np.isfinite(np.concatenate(numeric_inputs(reader.config, raw), 1)).all(1)


def largest_difference(network: WideDeep, answers: Answers, are_generated: bool) -> float:
    """Between probabilities, or between predictions in units of their spread.

    It raises if that, or the difference between logits as a share of large ones, is too large.
    """
    spec, worst = network.spec, 0.0
    for start in range(0, len(answers.examples), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        examples = answers.examples[rows].to_pylist()
        try:
            batch = spec.transform(spec.reader.from_examples(tf.constant(examples), to_score=True))
        except tf.errors.InvalidArgumentError as error:
            reason = error.message.partition("assertion failed: ")[2] or error.message
            raise Unreadable(f"the import fails on {answers.what}: {reason}") from None
        ours = {name: each.numpy() for name, each in spec.head.predict(network(batch)).items()}
        theirs = {name: values[rows] for name, values in answers.outputs.items()}
        raw, score = next(iter(theirs)), next(reversed(theirs))
        sizes = np.maximum(np.abs(theirs[raw]).max(1) / spec.head.scale, _input_sizes(batch))
        errors = {n: np.abs(ours[n] - theirs[n]).max(1) / spec.head.scale for n in (raw, score)}
        shares = errors[raw] / sizes
        differences = errors[score] / sizes if are_generated or raw == score else errors[score]
        if not (misses := np.maximum(shares, differences)).max() <= TOLERANCE:
            at = int(np.nan_to_num(misses, nan=np.inf).argmax())
            raise Unreadable(
                f"the two differ on {answers.what}. The Estimator's {raw} are {theirs[raw][at]}, "
                f"and the import's {ours[raw][at]}, for {_shown(examples[at])}"
            )
        worst = max(worst, float(differences.max()))
    return worst


def _input_sizes(batch: Encoded) -> np.ndarray:
    """For each row, by how many times its largest input is too large; at least 1."""
    inputs = [tf.reduce_max(abs(each), 1) for name, each in batch.items() if "_weights" in name]
    return np.max(inputs, 0).clip(_LARGE_INPUT) / _LARGE_INPUT


def _shown(example: bytes) -> str:
    features = sorted(tf.train.Example.FromString(example).features.feature.items())
    kinds = [(name, each, each.WhichOneof("kind")) for name, each in features]
    return (
        f"{ {name: list(getattr(each, kind).value) for name, each, kind in kinds if kind}!r:.600}"
    )
