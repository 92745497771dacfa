"""Checks a model against the machine's memory before anything is allocated."""

from collections.abc import Sequence

from widedeep.config import TextConfig
from widedeep.core import WideDeepError, memory_limit
from widedeep.model.spec import NetworkSpec
from widedeep.trainer.step.optimizers import OPTIMIZERS

_MAX_TABLE_ROWS = 2**31 - 1
_LIST_ITEMS_GUESS, _TEXT_ITEMS_GUESS = 64, 512
# Most feature columns have one id a row, but any may have many.
_COLUMN_ITEMS_GUESS = 8


class Oversized(WideDeepError):
    """The model does not fit in memory."""


def model_bytes(spec: NetworkSpec) -> int:
    """The weights and their optimizer state."""
    train, values = spec.config.train, 0
    wide, deep = (1 + len(OPTIMIZERS[s.optimizer].SLOTS) for s in (train.wide, train.embeddings))
    for table in spec.layout.tables.values():
        wide_weights = spec.head.width if table.wide else 0
        values += table.rows * spec.members * (wide_weights * wide + table.dim * deep)
    width = sum(spec.layout.deep_widths().values())
    for units in spec.config.model.hidden_units or ():
        values += 4 * spec.members * width * units  # with two slots and an average
        width = units
    return 4 * values


def refuse_oversized(spec: NetworkSpec, server_memory: Sequence[int] = ()) -> None:
    """With parameter servers, each must have room for an equal share."""
    tables, servers = spec.layout.tables.values(), len(server_memory)
    needed, limit = model_bytes(spec) / (servers or 1), min(server_memory, default=memory_limit())
    most_rows = max((table.rows for table in tables), default=0) * spec.members
    if needed <= 0.85 * limit and most_rows <= _MAX_TABLE_ROWS:
        return
    sizes = [(s.rows * (t.dim + t.wide), s) for t in tables for s in t.offsets]
    each = f" on each of {servers} parameter servers" if servers > 1 else ""
    message = (
        f"The model needs {needed / 2**30:,.1f} GiB of memory{each} with its optimizer state, and "
        f"{'the smallest server' if servers else 'this machine'} has {limit / 2**30:,.1f} GiB; "
        f"a table may have {_MAX_TABLE_ROWS:,} rows. "
    )
    if sizes:
        largest = max(sizes, key=lambda pair: pair[0])[1]
        message += f"The largest is {' x '.join(largest.name)!r}, with {largest.rows:,} rows. "
    raise Oversized(
        f"{message}Lower hash_buckets, max_size, embedding_dim or hidden_units, or train on "
        f"{'more ' if servers else ''}parameter servers."
    )


def cache_fits(spec: NetworkSpec, rows: int, holds_model: bool = True) -> bool:
    """Whether `rows` encoded rows take at most half of the memory that the model leaves."""
    layout = spec.layout
    values = 2 + len(spec.config.labels) + sum(map(len, layout.scaled.values()))
    values += 2 * sum(len(curves.numbers) for curves in layout.curves.values())
    values += spec.members * sum(each.width * len(each.names) for each in layout.encodings.values())
    texts = spec.config.features_of(TextConfig)
    lengths = {each.items: each.length for each in layout.attention.values()}
    columns = [s for table in layout.tables.values() for s in table.offsets if s.kind == "column"]
    for sparse in (*columns, *layout.column_inputs):
        is_vector = spec.config.feature_columns[sparse.name[0]].type == "numeric"
        values += 3 * (sparse.rows if is_vector else _COLUMN_ITEMS_GUESS)
    for lookup in (each for each in layout.lookups if not each.is_joined):
        items = lengths.get(lookup, _LIST_ITEMS_GUESS)
        if text := texts.get(lookup.features[0].name[0]):
            items = min(2 * text.max_length, _TEXT_ITEMS_GUESS)
        values += 2 * items if lookup.is_list else len(lookup.features)
    return 4 * values * rows <= (memory_limit() - model_bytes(spec) * holds_model) / 2
