"""Runs the search for crosses on a job's rows, and records what it found."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tomlkit

from widedeep.config import Config, override
from widedeep.config.crosses import CrossConfig
from widedeep.core import TASKS
from widedeep.model.features import FeatureValues
from widedeep.model.heads.multi import is_labelled
from widedeep.model.spec import NetworkSpec
from widedeep.trainer.crosses import find_crosses, sample_rows
from widedeep.trainer.input.records import Records
from widedeep.trainer.input.split import Split


def search_crosses(spec: NetworkSpec, split: Split) -> list[CrossConfig]:
    """The crosses that help the first label."""
    reader, label = spec.reader, spec.config.label
    training, validation = split.training, split.validation
    rows = sample_rows(reader, training.rows)
    if split.folds:  # all rows train, so some are held out for the search alone
        validation, training = training.split(rows[1])

    def read(records: Records, count: int) -> tuple[FeatureValues, np.ndarray, np.ndarray]:
        examples = records.head(max(count, 1))
        values = reader.from_examples(examples, labelled=True, plain=records.plain)
        labels = tf.nest.flatten(values.label)[0]
        present = is_labelled(labels).numpy()
        weights = 1.0 if values.weight is None else values.weight.numpy()
        targets = np.where(present, spec.head.heads[label.column].targets(labels), 0)
        return values, targets, present * weights / spec.statistics.mean_weight

    fit, held = read(training, rows[0]), read(validation, rows[1])
    targets, weights = (fit[1], held[1]), (fit[2], held[2])
    task, total = TASKS[label.task or ""](label.classes), split.training.rows
    found = find_crosses(reader, spec.statistics, fit[0], held[0], targets, weights, task, total)
    return [each.cross for each in found]


def with_crosses(config: Config, crosses: Sequence[CrossConfig]) -> Config:
    return config.model_copy(update={"crosses": (*config.crosses, *crosses)})


def config_text(config: Config, found: Sequence[CrossConfig]) -> str:
    """`config` as TOML, with the crosses that were found in place of the search."""
    fixed = override(with_crosses(config, found), {"model.auto_crosses": False})
    values = fixed.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    note = (
        "# The config with the crosses that were found. Copy it, edit it, and train with --config."
    )
    return f"{note}\n{tomlkit.dumps(values)}"
