"""The loss of a step on events: a softmax over items for the towers, and the ranker's own."""

from typing import TYPE_CHECKING

import tensorflow as tf

from widedeep.model.batch import RetrievalBatch, TrainingBatch
from widedeep.model.features.transform import Encoded
from widedeep.model.layers import concat
from widedeep.model.tables.layout import Lookup

if TYPE_CHECKING:
    from widedeep.model.network import GatheredRows, WideDeep

_MASKED = -1e4


def joined_lookups(network: "WideDeep", batch: TrainingBatch) -> Encoded:
    """The ids of the ranker, the users and the items, so that a step gathers and updates once."""
    joined = {}
    for lookup in network.spec.layout.lookups:
        ids = concat(list(_ids(lookup, batch).values()), 0)
        joined[lookup.name] = tf.RaggedTensor.from_tensor(ids[None]) if lookup.is_list else ids
    return joined


def split_rows(
    network: "WideDeep", batch: TrainingBatch, rows: "GatheredRows"
) -> list["GatheredRows"]:
    """The rows of `joined_lookups`: the ranker's, the users' and the items'."""
    shares: list[GatheredRows] = [{name: {} for name in rows} for _ in range(3)]
    for table in network.tables:
        for lookup in table.spec.lookups():
            ids, gathered = _ids(lookup, batch), rows[table.name][lookup.name]
            pieces = [gathered]
            if len(ids) > 1:
                pieces = tf.split(gathered, tf.stack(list(map(tf.size, ids.values()))), 0, len(ids))
            for at, piece in zip(ids, pieces, strict=True):
                shares[at][table.name][lookup.name] = piece
    return shares


def softmax_loss(
    network: "WideDeep", batch: RetrievalBatch, users: "GatheredRows", items: "GatheredRows"
) -> tf.Tensor:
    """Summed over the events. A candidate's logit is lowered by the log of its chance (logQ)."""
    retrieval = network.retrieval
    assert retrieval
    vectors = retrieval.items(network.tower_parts(batch.items, items, False), batch.uses_id)
    parts, candidates = network.tower_parts(batch.users, users, False), tf.size(batch.log_chances)
    logits = retrieval(parts, batch.histories, vectors, vectors[:candidates], seed=batch.seed)
    if not retrieval.bonus:  # they are never recommended, so the towers need not learn that
        logits = batch.histories.added_to(logits, _MASKED)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
        batch.chosen, tf.nn.bias_add(logits, -batch.log_chances)
    )
    return tf.reduce_sum(losses * batch.weight)


def _ids(lookup: Lookup, batch: TrainingBatch) -> dict[int, tf.Tensor]:
    assert batch.retrieval
    sides = batch.inputs, batch.retrieval.users, batch.retrieval.items
    return {at: lookup.flat_ids(side) for at, side in enumerate(sides) if lookup.name in side}
