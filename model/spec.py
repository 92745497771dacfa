"""A model without its weights."""

from functools import cached_property

import numpy as np

from widedeep.config import Config
from widedeep.core import task_of
from widedeep.model.features.reader import FeatureReader
from widedeep.model.features.transform import Transform, deep_binning
from widedeep.model.heads.multi import joint_head
from widedeep.model.statistics import Statistics
from widedeep.model.tables.layout import CurveSpec, Layout
from widedeep.model.training_only import TrainingOnlyReader


class NetworkSpec:
    """A config in which every default is chosen, its statistics, and what follows from them."""

    def __init__(self, config: Config, statistics: Statistics) -> None:
        self.config = config
        self.statistics = statistics
        self.reader = FeatureReader(config, statistics.states)
        self.schema = self.reader.schema
        self.layout = Layout(config, self.reader, statistics)
        self.head = joint_head(config, self.schema, [statistics.label, *statistics.other_labels])
        self.members = config.model.members or 1
        pairs = zip(config.training_only, statistics.training_only, strict=True)
        self.training_only = [(TrainingOnlyReader(config, name), known) for name, known in pairs]

    @property
    def score_outputs(self) -> dict[str, str]:
        """For each label, the output of `predict` that holds its scores."""
        labels = self.config.labels.items()
        return {n: self.schema.output_name(n, task_of(each).score_output) for n, each in labels}

    @cached_property
    def transform(self) -> Transform:
        """The transform for eager code and `tf.function`s."""
        return self.new_transform()

    def new_transform(self, in_function: bool = False) -> Transform:
        return Transform(self.reader, self.statistics, self.layout, in_function)

    def curve_shares(self, curves: CurveSpec) -> np.ndarray:
        """[numbers, cells]: the share of values in each cell of the curves' numbers."""
        binning = deep_binning(self.reader, self.statistics, self.layout.scaled[curves.scaled])
        columns = deep_binning(self.reader, self.statistics, curves.numbers).columns
        return binning.pad([self.statistics.shares[column] for column in columns])
