"""A feature's embeddings, as a DataFrame indexed by value."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from widedeep.config import CategoricalConfig, KeysConfig
from widedeep.config.feature_columns import ValuesColumn
from widedeep.core import MISSING_VALUE, Field, WideDeepError, logger, suggest
from widedeep.core.columns import CellError
from widedeep.data.cells import from_values
from widedeep.model.features.parsing import DTYPES
from widedeep.model.features.reader import with_defaults
from widedeep.model.spec import NetworkSpec
from widedeep.model.tables.layout import FIRST_KNOWN_ROW, MISSING_ROW, UNSEEN_ROW
from widedeep.trainer.stored.plan import parse_values
from widedeep.trainer.stored.trained import TrainedModel


def embeddings_of(model: TrainedModel, name: str, values: Iterable[Any] | None) -> pd.DataFrame:
    """The members' embeddings lie side by side, so a dot product sums over the members."""
    spec = NetworkSpec(model.run.resolved, model.plan.statistics)
    places = {
        sparse.name[0]: (table, sparse)
        for table in spec.layout.tables.values()
        for sparse in table.offsets
        if table.dim and sparse.kind in ("category", "column")
    }
    if name not in places:
        hint = suggest(name, places) if places else "This model has none."
        raise WideDeepError(f"{name!r} is no categorical feature with an embedding. {hint}")
    table, sparse = places[name]
    if sparse.kind == "column":
        index, rows = _column_ids(spec, name, values)
    elif values is None:
        index, rows = _known_values(model, name)
    else:
        index = pd.Index([values] if isinstance(values, str) else list(values))
        rows = _rows_of(spec, name, index.tolist())
    is_known = (rows >= 0) & (rows < sparse.rows)  # a feature column gives zeros for the others
    rows = rows * is_known + table.offsets[sparse]
    members = model.weight(f"{table.name}.deep").reshape(spec.members, table.rows, table.dim)
    found = members[:, rows] * is_known[:, None]
    if means := table.means.get(sparse):
        stored = model.weight(f"{table.name}.deep.means").reshape(spec.members, -1, table.dim)
        found[:, np.isin(rows, means.rows)] = stored[:, None, means.start]
    return pd.DataFrame(np.concatenate(found, axis=1), index.rename(name))


def _column_ids(
    spec: NetworkSpec, name: str, values: Iterable[Any] | None
) -> tuple[pd.Index, np.ndarray]:
    from widedeep.model.feature_columns.lookup import ColumnLookup

    columns, own = spec.config.feature_columns, name
    while len(columns[own].parts) == 1:
        (own,) = columns[own].parts
    if not isinstance(column := columns[own], ValuesColumn):
        raise WideDeepError(f"{name!r} embeds a {column.type} column, which has no values.")
    values = [values] if isinstance(values, str) else values
    listed = getattr(column, "vocabulary", None) or range(getattr(column, "buckets", 0))
    if values is None and not (values := listed):
        raise WideDeepError(f"{name!r} is hashed, so name the values that you want, with values=.")
    index, kind = pd.Index(list(values)), spec.config.features[column.feature].kind or "bytes"
    wire = _as_sent(index.tolist(), Field(name=column.feature, kind=kind), spec)
    raw = {column.feature: tf.RaggedTensor.from_tensor(wire)}
    ids = ColumnLookup(spec.reader, spec.statistics, spec.layout, False).ids(raw)[own].ids
    return index, ids.to_tensor(-1, [len(index), 1]).numpy()[:, 0]


def _as_sent(values: list[Any], field: Field, spec: NetworkSpec) -> tf.Tensor:
    """[N, 1]."""
    try:
        wire = from_values(values, field, spec.schema).fill_null(MISSING_VALUE[field.kind])
    except CellError as error:
        raise WideDeepError(f"values= of {field.name!r}: {error}") from None
    return tf.constant(wire.to_pylist(), DTYPES[field.kind])[:, None]


def _known_values(model: TrainedModel, name: str) -> tuple[pd.Index, np.ndarray]:
    feature = model.run.resolved.features_of(KeysConfig)[name]
    if feature.identity_buckets:
        ids = np.arange(feature.identity_buckets)
        return pd.Index(ids), ids + FIRST_KNOWN_ROW
    if (stored := parse_values(model.plan.values).get(name)) is None:
        if not feature.hash_buckets and not len(model.plan.statistics.vocabularies[name]):
            return pd.Index([]), np.empty(0, int)
        why = "is hashed" if feature.hash_buckets else "has no stored values"
        raise WideDeepError(
            f"{name!r} {why}, so name the values that you want: embeddings({name!r}, values=[...])."
        )
    if stored.null_count:
        message = "%s values of %r came from a warm start that did not name them, and are left out."
        logger.warning(message, f"{stored.null_count:,}", name)
    known = stored.drop_null().to_pylist()
    if feature.kind == "int64":
        index = pd.Index([int(value) for value in known])
    else:
        index = pd.Index([value.decode(errors="backslashreplace") for value in known])
    return index, np.flatnonzero(stored.is_valid()) + FIRST_KNOWN_ROW


def _rows_of(spec: NetworkSpec, name: str, values: list[Any]) -> np.ndarray:
    """Reads the values as the model reads them in a request."""
    if not isinstance(feature := spec.config.features[name], CategoricalConfig):
        raise WideDeepError(
            f"values= is for a categorical feature, but {name!r} is {feature.type}."
        )
    single = feature.model_copy(update={"list": False, "weights": None})
    [field] = single.wire_fields(name)
    column, feature_type = _as_sent(values, field, spec), spec.reader.types[name]
    keys = with_defaults(feature_type.read(column, [single]), feature_type, [single]).keys
    rows = spec.transform.category_rows(keys, [name]).numpy()[:, 0]
    shared = rows == MISSING_ROW if feature.hash_buckets else rows <= UNSEEN_ROW
    if shared.any():
        message = "%r has no embedding of its own for %s of the values, such as %r."
        logger.warning(message, name, f"{shared.sum():,}", values[shared.argmax()])
    return rows
