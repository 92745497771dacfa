"""scikit-learn's `X`, `y` and `sample_weight`, as a table and its config."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d

from widedeep.config import Config, DataConfig, NumericConfig
from widedeep.core import WideDeepError, logger, normalize_name, suggest
from widedeep.core.cells import clean_text
from widedeep.data import arrays
from widedeep.data.inference.infer import infer_config

# What pandas' `infer_dtype` calls a column that holds nothing but numbers.
_NUMBERS = {
    *("integer", "integer-na", "floating", "mixed-integer-float"),
    *("decimal", "boolean", "empty"),
}


class InputError(WideDeepError, ValueError):
    """scikit-learn's callers expect a ValueError."""


def as_frame(data: Any) -> pd.DataFrame:
    """`X` with each column's own type. It may share its memory with `X`."""
    if isinstance(data, pd.DataFrame):
        frame = data
    elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        frame = arrays.table_of_stream(data).to_pandas(types_mapper=pd.ArrowDtype)
    else:
        cells = check_array(_as_array(data), dtype=None, ensure_all_finite=False, input_name="X")
        frame = pd.DataFrame(cells, copy=False)
    if frame.empty:
        raise InputError(f"X needs rows and columns, but has the shape {frame.shape}.")
    return frame


def as_labels(values: Any) -> np.ndarray:
    """`y` as one column, of the type that its values share."""
    labels = np.asarray(_as_array(values))
    if labels.dtype == object and labels.ndim in (1, 2):
        labels = pd.Series(labels.ravel()).infer_objects().to_numpy().reshape(labels.shape)
    labels = column_or_1d(labels, warn=True)
    if (missing := pd.isna(labels)).any():
        raise InputError(f"y[{missing.argmax()}] is missing. Leave out the rows without a label.")
    return labels


def as_weights(values: Any, rows: int) -> np.ndarray:
    weights = check_array(values, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise InputError(f"sample_weight must have the shape ({rows},), got {weights.shape}.")
    if weights.min() < 0:
        raise InputError(f"sample_weight must be zero or more, got {weights.min()}.")
    if not weights.any():
        raise InputError("sample_weight is zero in every row, so there is nothing to learn.")
    return weights


def _as_array(values: Any) -> Any:
    # NumPy would turn all of a list into text if one value is.
    return np.array(values, dtype=object) if isinstance(values, list | tuple) else values


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    """Columns are found whatever their case, so the name differs in more than that."""
    normalized = set(map(normalize_name, taken))
    while normalize_name(wanted) in normalized:
        wanted += "_"
    return wanted


def class_names(classes: np.ndarray, rules: DataConfig) -> list[str]:
    """The model's names for `classes`: their own, unless a reader of cells would change one."""
    values = classes.astype(np.int64) if classes.dtype.kind == "f" else classes
    names = [str(value).lower() if classes.dtype == bool else str(value) for value in values]
    if all(name.isprintable() and clean_text(name, rules) == name for name in names):
        return names
    return [f"class_{index}" for index in range(len(names))]


def feature_types(frame: pd.DataFrame, categorical: Any, is_named: bool) -> dict[str, Any]:
    """The config of the features whose type is not left to inference.

    Without a name, nothing but chance says that a column of numbers holds ids or dates.
    """
    types = {}
    for name, column in () if is_named else frame.items():
        if pd.api.types.infer_dtype(column) in _NUMBERS:
            types[name] = {"type": "numeric"}
    given = [categorical] if isinstance(categorical, str | Integral) else categorical
    for column in () if given is None else given:
        types[_column_name(column, list(frame.columns))] = {"type": "categorical"}
    return types


def _column_name(column: Any, names: Sequence[str]) -> str:
    if isinstance(column, str):
        if column not in names:
            raise InputError(f"categorical: X has no column {column!r}. {suggest(column, names)}")
        return str(column)
    is_position = isinstance(column, Integral) and not isinstance(column, bool)
    if not (is_position and -len(names) <= column < len(names)):
        raise InputError(
            f"categorical takes names of columns, or positions from 0 to {len(names) - 1}, got "
            f"{column!r}."
        )
    return names[column]


def config_of(table: pd.DataFrame, label: str, settings: dict[str, Any]) -> Config:
    """What `api.train` infers, but that numbers which were whole in one fold need not stay so."""
    inferred = infer_config(table, label=label, overrides=settings, trusted=list(table))
    for name, choice in inferred.choices.items():
        # Elsewhere these are only told, but in scikit-learn a number is expected to stay one.
        if choice.tell and not choice.warn:
            logger.warning("%r is %s: %s.", name, choice.keys["type"], choice.reason)
    features = dict(inferred.config.features)
    for name, feature in features.items():
        if (
            isinstance(feature, NumericConfig)
            and not feature.offset
            and f"features.{name}.kind" not in settings
        ):
            features[name] = feature.model_copy(update={"kind": "float"})
    return inferred.config.model_copy(update={"features": features})
