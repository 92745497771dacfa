"""Turns what a caller passes to `Client.rank` into serialized Examples.

Serialized Examples merge when they are joined, so a feature is encoded once, as an Example of its
own, and joined to those that need it. No key is written twice: TensorFlow's parser would log that
as data loss, and would keep the earlier value where the later one is missing.
"""

from collections.abc import Collection, Sequence
from typing import Any

from google.protobuf.message import DecodeError

from widedeep.core import Schema, WideDeepError
from widedeep.core.schema import FRACTION_PREFIX
from widedeep.serving.clients.python import rows
from widedeep.serving.clients.python.inputs.tables import Wording
from widedeep.serving.clients.python.protocol import wire
from widedeep.serving.clients.python.rows import RawRows

CONTEXT = Wording("The context", "The context")
_CANDIDATES = Wording("The table of candidates", "Candidate {}")

# A feature as an Example in each candidate: empty if it is missing, and None if it is not given.
_Column = list[bytes | None]


class Candidates:
    """A context and its candidates, read once, so that they can be encoded for another schema."""

    def __init__(self, context: Any, candidates: Any, allow_similar_keys: bool = False) -> None:
        self._allow_similar_keys = allow_similar_keys
        self._context = collect_context(
            context, "Call rank once for each request, with its context before its candidates."
        )
        self._candidates = rows.collect_rows(candidates, _CANDIDATES)

    def __len__(self) -> int:
        return len(self._candidates)

    @property
    def given(self) -> tuple[rows.Rows, rows.Rows]:
        """The candidates and the context, as the caller gave them."""
        return self._candidates, self._context

    def serialize(self, schema: Schema | None, can_rank: bool) -> tuple[bytes | None, list[bytes]]:
        """The context and the candidates for `rank`, or else None and whole Examples."""
        fields = schema.features if schema else ()
        candidates = rows.settle_form(self._candidates, schema, fields)
        if not len(candidates):
            return None, []
        context = settle_context(self._context, schema)
        if schema is None and not isinstance(context, list) and not isinstance(candidates, list):
            return None, _merge_by_value(context, candidates)
        liftable = set(schema.context if schema and can_rank else ())
        shared, given = read_context(context, schema, [field.name for field in fields])
        if schema and not isinstance(candidates, list):
            candidates = rows.match_names(candidates, [field.name for field in fields])
        keys = _keys_in(candidates) if isinstance(candidates, list) else candidates.keys
        if schema:
            self._check_names(candidates, keys, schema, given)
        apart = liftable | shared.keys()
        own, columns = _read_candidates(candidates, frozenset().union(*keys), schema, apart)
        varying = {}
        for name, column in columns.items():
            default = shared.pop(name, b"")
            merged = [default if cell is None else cell for cell in column]
            if merged.count(merged[0]) == len(merged):
                shared[name] = merged[0]
            else:
                varying[name] = merged
        ranks = bool(liftable) and liftable.isdisjoint(varying)
        lifted = b"".join(shared.pop(name) for name in sorted(liftable & shared.keys()) if ranks)
        if varying:
            own = list(map(b"".join, zip(own, *varying.values(), strict=True)))
        if copied := b"".join(shared.values()):
            own = [example + copied for example in own]
        return lifted if ranks else None, own

    def _check_names(
        self,
        candidates: rows.Rows,
        keys: Sequence[Collection[str]],
        schema: Schema,
        in_context: Collection[str],
    ) -> None:
        if not isinstance(candidates, list):
            rows.require_feature(candidates, schema, in_context)
        if not self._allow_similar_keys:
            where = _CANDIDATES.row.format if isinstance(candidates, list) else candidates.where
            rows.refuse_near_misses(keys, schema, where, in_context)
        _require_candidate_feature(frozenset().union(*keys), schema, in_context)
        if not isinstance(candidates, list):
            rows.warn_of_absent_columns(candidates, schema, in_context)


def _require_candidate_feature(
    given: frozenset[str], schema: Schema, in_context: Collection[str]
) -> None:
    """Candidates may differ only in the context's features, if none of their keys is unknown."""
    features = [field.name for field in schema.features]
    wanted = [name for name in features if name not in schema.context] or features
    if not given.isdisjoint(features) and (
        not given.union(in_context).isdisjoint(wanted)
        or all(map(rows.matcher_of(frozenset(features)).may_hold_feature, given))
    ):
        return
    raise WideDeepError(
        "Candidate 0 has no feature of a candidate, nor has any other. They have "
        f"{sorted(map(str, given))!r:.200}, and the model wants {wanted!r:.400}."
    )


def _merge_by_value(context: RawRows, candidates: RawRows) -> list[bytes]:
    """Without a schema a feature's kind depends on all its values, so they are merged first."""
    rows.serialize_rows(context, None)  # so that its faults are not blamed on a candidate
    (shared,) = rows.as_dicts(context)
    merged = [{**shared, **row} for row in rows.as_dicts(candidates)]
    return rows.serialize_rows(rows.collect_rows(merged, _CANDIDATES), None)


def collect_context(context: Any, advice: str) -> rows.Rows:
    collected = rows.collect_rows(context, CONTEXT)
    if len(collected) != 1:
        raise WideDeepError(f"The context must be one row, but has {len(collected)}. {advice}")
    return collected


def settle_context(context: rows.Rows, schema: Schema | None) -> rows.Rows:
    settled = rows.settle_form(context, schema, schema.features if schema else ())
    return settled if len(settled) == 1 else context  # read as one row, its error names the feature


def read_context(
    context: rows.Rows, schema: Schema | None, wanted: Collection[str]
) -> tuple[dict[str, bytes], Collection[str]]:
    """Each feature as an Example, and all the names given. Only `wanted` ones are converted."""
    if schema is None or isinstance(context, list):
        features = _parse(rows.serialize_rows(context, None)[0], CONTEXT.row)
        shared = {name: _take(features, name) for name in sorted(_names(features))}
        return shared, list(shared)
    context = rows.match_names(context, wanted)
    (given,) = context.keys
    fields = [field for field in schema.features if field.name in given and field.name in wanted]
    return {f.name: rows.serialize_fields(context, [f], schema)[0] for f in fields}, given


def _read_candidates(
    candidates: rows.Rows, given: frozenset[str], schema: Schema | None, apart: set[str]
) -> tuple[list[bytes], dict[str, _Column]]:
    """Examples without the features `apart`, and a column for each of those that is `given`."""
    if schema is None or isinstance(candidates, list):
        return _take_apart(rows.serialize_rows(candidates, None), sorted(apart & given))
    fields = [field for field in schema.features if field.name in given]
    columns: dict[str, _Column] = {}
    for field in (field for field in fields if field.name in apart):
        column = columns[field.name] = [*rows.serialize_fields(candidates, [field], schema)]
        for at, keys in enumerate(candidates.keys):
            if field.name not in keys:
                column[at] = None
    others = [field for field in fields if field.name not in apart]
    return rows.serialize_fields(candidates, others, schema), columns


def _keys_in(examples: list[bytes]) -> list[list[str]]:
    return [_names(_parse(one, _CANDIDATES.row, at)) for at, one in enumerate(examples)]


def _take_apart(examples: list[bytes], names: list[str]) -> tuple[list[bytes], dict[str, _Column]]:
    if not names:
        return examples, {}
    rests = []
    columns: dict[str, _Column] = {name: [] for name in names}
    for example in map(wire.Example.FromString, examples):
        features = example.features.feature
        for name, column in columns.items():
            column.append(_take(features, name) if name in features else None)
        rests.append(example.SerializeToString())
    return rests, columns


def _parse(example: bytes, where: str, index: int = 0) -> Any:
    """The Example's map of features."""
    try:
        return wire.Example.FromString(example).features.feature
    except DecodeError:
        raise WideDeepError(f"{where.format(index)} is not a serialized tf.Example.") from None


def _names(features: Any) -> list[str]:
    return [key for key in features if not key.startswith(FRACTION_PREFIX)]


def _take(features: Any, name: str) -> bytes:
    """Removes a feature and its fractions from the map, and returns them as an Example."""
    example = wire.Example()
    for key in filter(features.__contains__, (name, FRACTION_PREFIX + name)):
        example.features.feature[key].CopyFrom(features[key])
        del features[key]
    return example.SerializeToString()
