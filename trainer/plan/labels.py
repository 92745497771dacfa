"""What all training rows say of the labels: whether they vary, and whether any is negative."""

from collections.abc import Collection
from itertools import chain

import numpy as np

from widedeep.config import Config, defaults
from widedeep.core import WideDeepError
from widedeep.trainer.input.records import Records
from widedeep.trainer.input.sample import Sample


def refuse_one_class(config: Config, records: Records, sample: Sample, is_warm_start: bool) -> None:
    """As when a day's clicks were not joined. It reads past the `sample` only if that has one.

    A fresh regression may learn a constant, as that replaces nothing that was learned.
    """
    seen = {
        name: set[float]() for name, each in config.labels.items() if each.classes or is_warm_start
    }
    for rows in chain([sample], Sample.without_features(records, sample.schema)):
        labels = rows.labels(config)
        for name, values in seen.items():
            values.update(np.unique(labels[name][~np.isnan(labels[name])])[:2])
        if not (seen := {name: values for name, values in seen.items() if len(values) < 2}):
            return
    for name, values in seen.items():
        for value in values:
            classes = config.labels[name].classes
            shown = repr(classes[int(value)]) if classes else f"{value:g}"
            raise WideDeepError(
                f"The label {name!r} is {shown} in every training row that has one, so there is "
                "nothing to learn. Check that the labels were joined, or add more rows."
            )


def with_non_negative(
    config: Config, records: Records, sample: Sample, negative: Collection[str] = ()
) -> Config:
    """Fills in each regression's `non_negative`. `negative` are known to have had such labels."""
    is_open = [
        n for n, each in config.labels.items() if not each.classes and each.non_negative is None
    ]
    # Such a loss refuses negative labels, and predicts none.
    is_open = [name for name in is_open if not config.labels[name].learns_ratios]
    never = set(is_open) - set(negative)
    later = Sample.without_features(records, sample.schema) if len(sample) < records.rows else ()
    for rows in chain([sample], later):
        labels = rows.labels(config)
        if not (never := {name for name in never if not (labels[name] < 0).any()}):
            break
    first, *others = (
        defaults.fill(label, non_negative=name in never) if name in is_open else label
        for name, label in config.labels.items()
    )
    return config.model_copy(
        update={"label": first, "other_labels": {each.column: each for each in others}}
    )
