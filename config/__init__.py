"""The user's TOML, a module a section, and its defaults."""

from widedeep.config.data import DataConfig
from widedeep.config.features import FeatureConfig
from widedeep.config.overrides import Overrides, override
from widedeep.config.root import Config, schema_of

__all__ = ["Config", "DataConfig", "FeatureConfig", "Overrides", "override", "schema_of"]
