"""Finds the features that are too seldom missing, or unseen, for training to learn that case."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from widedeep.model.features.base import FeatureValues
from widedeep.model.features.reader import FeatureReader

# A case is rare if it is below both.
_LEAST_ROWS, _LEAST_SHARE = 20, 0.01


def rare_cases(
    reader: FeatureReader, vocabularies: Mapping[str, np.ndarray], sample: FeatureValues, rows: int
) -> dict[str, Any]:
    """`rarely_missing` and `rarely_unseen` of `Statistics`, from a sample of `rows` rows."""
    missing = [] if sample.numbers is None else list(np.isnan(sample.numbers).mean(0))
    unseen, columns = [], () if sample.keys is None else sample.keys.numpy().T
    for name, keys in zip(reader.categories, columns, strict=True):
        if size := reader.keyed[name].identity_buckets:
            is_known = (keys >= 0) & (keys < size)
        else:
            is_known = np.isin(keys, vocabularies.get(name, ()))
        is_missing = np.isin(keys, reader.missing_keys(name))
        missing.append(np.mean(is_missing & ~is_known))
        unseen.append(np.mean(~is_missing & ~is_known))
    missing += [np.mean(sample.lists[name].keys.row_lengths() == 0) for name in reader.lists]
    least = min(_LEAST_SHARE, _LEAST_ROWS / rows)
    return {"rarely_missing": np.array(missing) < least, "rarely_unseen": np.array(unseen) < least}
