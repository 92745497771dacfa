"""The Example that `Client.recommend` sends, and the answer that it returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widedeep.core import Field, Schema, WideDeepError
from widedeep.core.cells import to_builtin
from widedeep.core.example import encode_example
from widedeep.core.schema import EXCLUDE_KEY, K_KEY, MAX_K, MAX_LISTED_ITEMS, Recommender
from widedeep.serving.clients.python import candidates, rows
from widedeep.serving.clients.python.inputs import tables
from widedeep.serving.clients.python.protocol import Prediction, ServingError

SIGNATURE = "recommend"


@dataclass(frozen=True)
class Recommendation:
    """One user's best items, as `Client.recommend` returns them."""

    items: list[int] | list[str]
    """The items' ids, best first. They are integers if the item's feature is int64, else text."""
    scores: list[float]
    """Each item's score. It only orders the items of one answer, and is no probability."""
    version: int
    """The number of the version that answered."""
    schema: Schema = field(repr=False)
    """That version's schema."""


class RecommendRequest:
    """A call's arguments, read once, so that they can be encoded for another schema."""

    def __init__(self, context: Any, k: int, exclude: Any, allow_similar_keys: bool) -> None:
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 1 <= k <= MAX_K:
            raise WideDeepError(f"k must be an integer from 1 to {MAX_K:,}. Received {k!r}.")
        self._k, self._allow_similar_keys = int(k), allow_similar_keys
        self._context = candidates.collect_context(context, "Call recommend once for each user.")
        self._exclude = _ids_in(exclude)
        if len(self._exclude) > MAX_LISTED_ITEMS:
            raise WideDeepError(
                f"exclude may hold {MAX_LISTED_ITEMS:,} items. Received {len(self._exclude):,}."
            )

    def serialize(self, schema: Schema | None) -> bytes:
        schema, recommender, item = _catalogue_of(schema)
        context = candidates.settle_context(self._context, schema)
        shared, given = candidates.read_context(context, schema, schema.context)
        if not self._allow_similar_keys:
            unread = [each.name for each in schema.features if each.name not in schema.context]
            rows.refuse_near_misses([given], schema, candidates.CONTEXT.row.format, unread)
        if recommender.history not in given:
            raise WideDeepError(
                f"The context has no {recommender.history!r}. Send the ids of the user's items "
                "under that key, oldest first, or an empty list for a new user."
            )
        ids = Field(name=EXCLUDE_KEY, kind=item.kind, list=True, not_missing=item.not_missing)
        exclusions = tables.Dicts([{EXCLUDE_KEY: self._exclude}], candidates.CONTEXT)
        # Serialized Examples merge when they are joined.
        return b"".join(
            [
                *(shared.get(name, b"") for name in schema.context),
                *rows.serialize_fields(exclusions, [ids], schema),
                encode_example([(K_KEY, "int64", [self._k])]),
            ]
        )


def read_reply(reply: Prediction) -> Recommendation:
    """Drops the padding. A server that batches may have padded to another caller's k."""
    schema, _, item = _catalogue_of(reply.schema)
    try:
        (size,) = reply["sizes"].tolist()
        texts, scores = (reply[name].ravel()[:size].tolist() for name in ("items", "scores"))
        if len(texts) == len(scores) == size:
            items = list(map(int, texts)) if item.kind == "int64" else texts
            return Recommendation(items, scores, reply.version, schema)
    except (KeyError, TypeError, ValueError):
        pass
    raise ServingError("INTERNAL", "The reply does not hold one list of items and their scores.")


def _catalogue_of(schema: Schema | None) -> tuple[Schema, Recommender, Field]:
    """The schema, what it says of the catalogue, and the item's feature."""
    if schema is None or (recommender := schema.recommender) is None:
        raise WideDeepError(
            "The model has no catalogue to recommend from. Train it with --events, or score your "
            "own candidates with rank."
        )
    return schema, recommender, next(f for f in schema.features if f.name == recommender.item)


def _ids_in(exclude: Any) -> list[Any]:
    if tables.is_series(exclude):
        return tables.series_values(exclude)
    if tables.is_of(exclude, "pandas", "DataFrame"):  # which would yield its columns' names
        raise WideDeepError("exclude is a DataFrame. Pass its column of item ids.")
    exclude = to_builtin(exclude)
    is_one = isinstance(exclude, str | bytes | bytearray) or not isinstance(exclude, Iterable)
    return [exclude] if is_one else list(exclude)
