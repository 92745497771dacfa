"""What a warm start's target encodings begin with."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from widedeep.config import Config
from widedeep.core import Schema, logger
from widedeep.data.learned_rows import row_fingerprints
from widedeep.model.statistics import EncodingTable
from widedeep.trainer.stored.encodings import EncodingSums, Target
from widedeep.trainer.warm_start.parent import Parent


@dataclass(frozen=True)
class CarriedEncodings:
    # By label.
    targets: dict[str, Target] = field(default_factory=dict)
    # By the encoding's place in the new config.
    tables: dict[int, EncodingTable] = field(default_factory=dict)
    sums: dict[int, EncodingSums] = field(default_factory=dict)
    decay: float = 1.0


def carried_encodings(
    parent: Parent, config: Config, schema: Schema, examples: pa.Array, rows: int
) -> CarriedEncodings:
    """`examples` are a sample of the new rows, of which there are `rows`."""
    plan, places = parent.plan, parent.encodings_for(config)
    labels = [config.encoded_label(each) for each in config.target_encodings]
    targets = {labels[now]: plan.encodings.targets[then] for now, then in places.items()}
    tables = {now: plan.statistics.encodings[then] for now, then in places.items()}
    if places and (reason := _why_labels_may_recur(parent, schema, examples)):
        logger.info("The target encodings count the new rows alone, as %s.", reason)
        return CarriedEncodings(targets, tables)
    sums = {now: plan.encodings.sums[then] for now, then in places.items()}
    decay = plan.counts.decay_factor(rows, config.train.count_decay)
    return CarriedEncodings(targets, tables, sums, decay)


def _why_labels_may_recur(parent: Parent, schema: Schema, examples: pa.Array) -> str | None:
    """The parent's sums would give a row that it has counted that row's own label."""
    fields = parent.spec.schema.features
    if not {each.name for each in fields} <= {each.name for each in schema.features}:
        return "a feature is gone, so they cannot be told from the warm start's rows"
    keys = row_fingerprints(examples, fields)
    for learned in parent.plan.learned_rows:
        if learned.learned_among(len(keys), int(np.isin(learned.singles, keys).sum())):
            return "the warm start's model has learned from some of them"
    return None
