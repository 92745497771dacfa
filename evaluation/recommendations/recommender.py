"""An export with a catalogue, and its answers as places in that catalogue."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.config import EventsConfig
from widedeep.config.events import HISTORY
from widedeep.core import WideDeepError
from widedeep.core.schema import MAX_K
from widedeep.data import arrays
from widedeep.data.encoding import encode_examples
from widedeep.data.events.catalogue import item_field
from widedeep.evaluation.exported_model import ExportedModel

# Each costs as much as a user.
_MOST_PROBES = 512


class Recommender:
    def __init__(self, model: ExportedModel) -> None:
        metadata, events = model.metadata, events_of(model)
        if not (metadata and metadata.catalogue and metadata.schema.recommender and events):
            raise WideDeepError(
                f"{model.name} has no catalogue, so it takes rows and no --events. "
                "A recommender is trained with `widedeep train --events`."
            )
        self.model, self.metadata, self.schema = model, metadata, metadata.schema
        self.events, self.catalogue = events, metadata.catalogue
        self.repeats = metadata.schema.recommender.repeats
        self.item_kind = item_field(self.schema).kind
        # How many of a user's last items the network reads.
        self.history_length: int = metadata.config.as_dict()["features"][HISTORY]["max_length"]

    @property
    def has_label(self) -> bool:
        """Whether it learned from rows that were shown and labelled, and not only from choices."""
        return not self.events.negatives

    @cached_property
    def ids(self) -> pa.Array:
        """The offered items, in their wire kind."""
        return self._as_ids(self.model.run_tensors({}, [self.catalogue.ids_tensor])[0])

    def places(self, ids: pa.Array) -> np.ndarray:
        """-1 for an item that is not offered."""
        return pc.index_in(ids, self.ids).fill_null(-1).to_numpy()

    def recommend(self, examples: pa.Array, k: int) -> tuple[pa.Array, np.ndarray, np.ndarray]:
        """All users' items and scores, one user after another, and how many each user has."""
        items, scores, sizes = self.model.recommend(examples, k)
        given = np.arange(items.shape[1]) < sizes[:, None]
        return self._as_ids(items[given]), scores[given], sizes

    def unknown_among(self, ids: pa.Array, counts: np.ndarray) -> tuple[int, object]:
        """About how many of the `counts` events of `ids` have an unknown item, and one such id.

        The export lists only the items that it offers. It knows another item if a history of that
        item changes its answer.
        """
        others = np.flatnonzero(self.places(ids) < 0)
        if not len(others):
            return 0, None
        weights, total = counts[others], counts[others].sum()
        if len(others) > _MOST_PROBES:  # the items of evenly spaced events stand for all
            events = (np.arange(_MOST_PROBES) + 0.5) * total / _MOST_PROBES
            others = others[np.searchsorted(weights.cumsum(), events)]
            weights = np.full(_MOST_PROBES, total / _MOST_PROBES)
        sizes = np.append(np.ones(len(others), np.int64), 0)
        histories = arrays.lists_of(ids.take(others), sizes, sizes == 0)
        items, scores, _ = self.model.recommend(encode_examples({HISTORY: histories}), 3)
        unknown = ((items == items[-1]) & (scores == scores[-1])).all(1)[:-1]
        example = ids[others[unknown.argmax()]].as_py()
        return round(float(weights[unknown].sum())), example

    def _as_ids(self, texts: np.ndarray) -> pa.Array:
        ids = pa.array(texts, pa.binary())
        return ids.view(pa.string()).cast(pa.int64()) if self.item_kind == "int64" else ids


def events_of(model: ExportedModel) -> EventsConfig | None:
    """None for a model that was trained on rows."""
    section = model.metadata.config.as_dict().get("events") if model.metadata else None
    return EventsConfig(**section) if section else None


def check_k(k: int) -> None:
    if not 1 <= k <= MAX_K:
        raise WideDeepError(f"--k must be from 1 to {MAX_K:,} for a recommender, got {k}.")


def why_incomparable(model: ExportedModel, baseline: ExportedModel, on_events: bool) -> str | None:
    """What keeps a baseline from being measured on the same events, or rows, as the model."""
    events = events_of(baseline)
    if not on_events:
        has_no_label = events and events.negatives
        return f"{baseline.name} has learned no label to measure on rows" if has_no_label else None
    new = Recommender(model)
    if not events:
        return f"{baseline.name} has no catalogue to recommend from"
    old = Recommender(baseline)
    kinds = {
        "items": (new.item_kind, old.item_kind),
        "users": (new.events.user_kind, old.events.user_kind),
    }
    for what, (own, other) in kinds.items():
        if own != other:
            return f"the ids of {what} are {own}, but {other} in {baseline.name}"
    return None
