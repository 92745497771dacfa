"""What a model knows of its training data besides its weights. It needs no TensorFlow."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

CROSS_BINS = 10
NO_SPELLINGS = np.empty((0, 2), np.int64)


class EncodingTable(NamedTuple):
    """What a model looks up for one target encoding. An export holds it."""

    # For each of its features in sorted order, the edges between a number's bins, padded with inf.
    edges: np.ndarray
    # The fingerprints of the values that were seen often enough.
    keys: np.ndarray
    # The network's inputs for an absent value, for an unseen one, and then for each key.
    inputs: np.ndarray


class KnownValues(NamedTuple):
    """The values of a training-only feature that have a term, and their shares of the rows."""

    keys: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True)
class Statistics:
    """All that the transform needs besides the config. Bins follow `FeatureReader.numbers`."""

    knots: list[np.ndarray]  # each bin's lowest value, rising
    shares: list[np.ndarray]  # the share of present values in each bin
    moments: np.ndarray  # [numbers, 2]: mean and standard deviation
    cross_knots: list[np.ndarray]  # coarser bins, for crosses
    vocabularies: dict[str, np.ndarray]  # keys, in row order
    label: np.ndarray  # the first label's prior, as its head defines it
    mean_weight: float
    other_labels: list[np.ndarray] = field(default_factory=list)
    # The cases that training sees too seldom to learn, which score as their feature's mean: a flag
    # for each of `FeatureReader.columns`, and for each of its `categories`. Without flags, no
    # case is rare.
    rarely_missing: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    rarely_unseen: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    # What `FeatureType.fit` has learned, by feature and then by name.
    states: dict[str, Mapping[str, np.ndarray]] = field(default_factory=dict)
    # By feature, [N, 2]: the rising keys of other spellings, such as paris, each beside the key of
    # the vocabulary that it stands for.
    spellings: dict[str, np.ndarray] = field(default_factory=dict)
    # One for each of the config's `target_encodings`.
    encodings: list[EncodingTable] = field(default_factory=list)
    # A warm start may add bins or join them. It keeps `shares`, on which the curves are centred,
    # and sets these: what the deep side sees at each knot; the share of the latest runs' values in
    # each bin; and what a cross hashes for each of its bins, and last for a missing value.
    heights: list[np.ndarray] = field(default_factory=list)
    recent_shares: list[np.ndarray] = field(default_factory=list)
    cross_ids: list[np.ndarray] = field(default_factory=list)
    # One for each of the config's `training_only`.
    training_only: list[KnownValues] = field(default_factory=list)

    def to_bytes(self) -> bytes:
        names, keys = json.dumps(list(self.vocabularies)), list(self.vocabularies.values())
        arrays = vars(self) | {"vocabulary_names": names, "vocabularies": keys}
        # A column's name may be no valid name for a file in the archive, so they are numbered.
        parts = [(name, key) for name, state in self.states.items() for key in state]
        del arrays["states"], arrays["spellings"], arrays["encodings"], arrays["training_only"]
        arrays |= numbered_arrays("encoding", self.encodings)
        arrays |= numbered_arrays("training_only", self.training_only)
        if self.spellings:
            arrays["spellings"] = [self.spellings.get(n, NO_SPELLINGS) for n in self.vocabularies]
        arrays |= {f"state{at}": self.states[name][key] for at, (name, key) in enumerate(parts)}
        return to_npz(arrays | ({"state_names": json.dumps(parts)} if parts else {}))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = from_npz(content)
        names = json.loads(str(arrays.pop("vocabulary_names")))
        arrays["vocabularies"] = dict(zip(names, arrays["vocabularies"], strict=True))
        spellings = zip(names, arrays.get("spellings", ()), strict=False)
        arrays["spellings"] = {name: pairs for name, pairs in spellings if len(pairs)}
        arrays["mean_weight"] = float(arrays["mean_weight"])
        states: dict[str, Any] = {}
        for at, (name, key) in enumerate(json.loads(str(arrays.pop("state_names", "[]")))):
            states.setdefault(name, {})[key] = arrays.pop(f"state{at}")
        encodings = take_numbered(arrays, "encoding", EncodingTable)
        known = take_numbered(arrays, "training_only", KnownValues)
        return cls(**arrays, states=states, encodings=encodings, training_only=known)


def usual_keys(keys: np.ndarray, spellings: np.ndarray | None) -> np.ndarray:
    """`keys`, with those of one feature's other `spellings` replaced by the vocabulary's."""
    if spellings is None or not len(spellings):
        return keys
    found = spellings[np.searchsorted(spellings[:, 0], keys).clip(max=len(spellings) - 1)]
    return np.where(found[:, 0] == keys, found[:, 1], keys)


def to_npz(values: dict[str, Any]) -> bytes:
    """An .npz file, in which a list of arrays is joined, with `NAME_ends` beside it."""
    arrays, file = dict(values), io.BytesIO()
    for name, parts in values.items():
        if isinstance(parts, list):
            arrays[name] = np.concatenate(parts) if parts else np.empty(0)
            arrays[f"{name}_ends"] = np.cumsum([len(part) for part in parts], dtype=np.int64)
    np.savez(file, **arrays)
    return file.getvalue()


def numbered_arrays(prefix: str, tuples: Sequence[Any]) -> dict[str, np.ndarray]:
    """The fields of some named tuples, by the names that they take in an archive."""
    return {
        f"{prefix}{at}_{name}": values
        for at, each in enumerate(tuples)
        for name, values in each._asdict().items()
    }


def take_numbered(arrays: dict[str, Any], prefix: str, kind: Any) -> list[Any]:
    """The inverse of `numbered_arrays`. It removes them from `arrays`."""
    found: list[Any] = []
    while f"{prefix}{len(found)}_{kind._fields[0]}" in arrays:
        found.append(kind(*(arrays.pop(f"{prefix}{len(found)}_{name}") for name in kind._fields)))
    return found


def from_npz(content: bytes) -> dict[str, Any]:
    arrays = dict(np.load(io.BytesIO(content)))
    for name in [name for name in arrays if f"{name}_ends" in arrays]:
        arrays[name] = np.split(arrays[name], arrays.pop(f"{name}_ends"))[:-1]
    return arrays
