"""The user's TOML, a module a section, and its defaults."""

from widedeep.config.data import DataConfig
from widedeep.config.events import EventsConfig
from widedeep.config.features import (
    FEATURE_CONFIGS,
    BinnedConfig,
    CategoricalConfig,
    DateConfig,
    FeatureConfig,
    KeysConfig,
    NumericConfig,
    TextConfig,
)
from widedeep.config.label import LabelConfig, with_first_label
from widedeep.config.model import ModelConfig, TargetEncodingConfig
from widedeep.config.root import Config, schema_of
from widedeep.config.section import Overrides, Section, assignments, override, validate
from widedeep.config.train import OptimizerConfig, TrainConfig
