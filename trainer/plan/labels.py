"""Refuses training rows whose label never varies, as when a day's clicks were not joined."""

from itertools import chain

import numpy as np

from widedeep.config import Config
from widedeep.core import WideDeepError
from widedeep.trainer.input.records import Records
from widedeep.trainer.input.sample import Sample


def refuse_one_class(config: Config, records: Records, sample: Sample, is_warm_start: bool) -> None:
    """Reads on past the `sample` only for a label that has one value there.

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
