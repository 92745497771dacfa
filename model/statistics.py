"""What a model knows of its training data besides its weights."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Statistics:
    """All that the transform needs besides the config. Bins follow `FeatureReader.numbers`."""

    knots: list[np.ndarray]  # each bin's lowest value, rising
    shares: list[np.ndarray]  # the share of present values in each bin
    moments: np.ndarray  # [numbers, 2]: mean and standard deviation
    cross_knots: list[np.ndarray]  # coarser bins, for crosses
    vocabularies: dict[str, np.ndarray]  # keys, in row order
    label: np.ndarray  # as the head defines it
    mean_weight: float
