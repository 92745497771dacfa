"""Runs the search for crosses on the samples, and records what it found."""

from collections.abc import Sequence

import numpy as np
import tomlkit

from widedeep.config import Config, override
from widedeep.config.model import CrossConfig
from widedeep.core import task_of
from widedeep.model.features import FeatureValues
from widedeep.model.features.parsing import is_present
from widedeep.model.spec import NetworkSpec
from widedeep.trainer.crosses import find_crosses
from widedeep.trainer.input.groups import GroupedRecords
from widedeep.trainer.input.sample import Sample
from widedeep.trainer.input.split import Split


def search_crosses(spec: NetworkSpec, split: Split) -> list[CrossConfig]:
    """The crosses that help the first label."""
    label, (trained, held) = spec.config.label, split.search_rows
    training, validation = split.training_sample, split.validation_sample
    if split.folds:  # all rows train, so some requests are held out for the search alone
        records, requests = split.training, training.requests
        if isinstance(records, GroupedRecords) and records.holdout.key:
            requests = records.keys_of(training.examples).numpy()
        is_held = requests <= np.sort(requests)[max(held - 1, 0)]
        training, validation = (training.take(np.flatnonzero(is_held == n)) for n in (0, 1))

    def read(rows: Sample) -> tuple[FeatureValues, np.ndarray, np.ndarray]:
        present = is_present(labels := rows.columns[label.column]).numpy()
        targets = np.where(present, spec.head.heads[label.column].targets(labels), 0)
        return rows.read(spec.reader), targets, present * rows.weights / spec.statistics.mean_weight

    fit, check = read(training.first(trained)), read(validation.first(held))
    known = (fit[1], check[1]), (fit[2], check[2]), task_of(label), split.training.rows
    found = find_crosses(spec.reader, spec.statistics, fit[0], check[0], *known)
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
