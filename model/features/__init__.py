"""The feature transform: from raw values to table rows and scaled numbers."""

from widedeep.model.features import categorical, date, numeric, text
from widedeep.model.features.base import (
    FEATURE_TYPES,
    FeatureType,
    FeatureValues,
    ListItems,
    State,
    TrainingRows,
    fingerprint,
)
