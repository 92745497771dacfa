"""The scikit-learn estimators. TensorFlow is imported at the first `fit` or `predict`."""

import copy
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from widedeep.api import _estimator_inputs as inputs
from widedeep.api._estimator_inputs import InputError
from widedeep.api._model import Model
from widedeep.api._train import train
from widedeep.config import DataConfig, Overrides, assignments
from widedeep.core import WideDeepError, default_task
from widedeep.core.cells import to_builtin
from widedeep.data.inference.partial_config import partial_config

# The config keys that each parameter sets.
_KEYS = {
    "hidden_units": ("model.hidden_units",),
    "embedding_dim": ("model.embedding_dim",),
    "dropout": ("model.dropout",),
    "members": ("model.members",),
    "epochs": ("train.epochs",),
    "batch_size": ("train.batch_size",),
    "learning_rate": ("train.deep.learning_rate",),
    "random_state": ("train.seed", "data.seed"),
}
# The config keys that follow from the arguments of `fit`.
_KEYS_OF_FIT = {
    **dict.fromkeys(("label.column", "label.task", "label.classes", "label.kind", "labels"), "y"),
    **dict.fromkeys(("label.weight", "label.weight_kind"), "sample_weight"),
}


class _LabelColumn(NamedTuple):
    """Its values, and its config keys."""

    values: np.ndarray
    keys: dict[str, Any]


class _WideDeepEstimator(BaseEstimator, ABC):
    model_: Model

    def __init__(
        self,
        *,
        hidden_units: Sequence[int] | None = None,
        embedding_dim: int | None = None,
        dropout: float | None = None,
        members: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        categorical: Sequence[str | int] | None = None,
        random_state: int | np.random.RandomState | None = None,
        set: Overrides | None = None,
    ) -> None:
        """A parameter that is left as None is chosen from the data, as `api.train` chooses it.

        Args:
            hidden_units: The widths of the dense layers, `model.hidden_units`. Giving them makes
                `members` 1, unless you give that too.
            embedding_dim: The length of each category's embedding, `model.embedding_dim`.
            dropout: The share of the dense layers' outputs that training drops, `model.dropout`.
            members: The number of copies of the model whose logits are averaged, `model.members`.
            epochs: The most passes over the rows, `train.epochs`. Early stopping may end a fit
                sooner.
            batch_size: The number of rows in one step, `train.batch_size`.
            learning_rate: The step size of the dense layers, `train.deep.learning_rate`. That of
                the wide side is chosen for you.
            categorical: The names or positions of columns of numbers that are categories.
            random_state: The seed, `train.seed` and `data.seed`. None is 0, so fits repeat. A
                `RandomState` gives a new seed for each fit.
            set: Any other config keys, such as `{"label.loss": "poisson", "train.patience": 3}`. A
                key that a parameter or `fit` gives, such as `label.task`, is refused. Where a
                message suggests `--set KEY=VALUE`, put that here.
        """
        self.hidden_units = hidden_units
        self.embedding_dim = embedding_dim
        self.dropout = dropout
        self.members = members
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.categorical = categorical
        self.random_state = random_state
        self.set = set

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains afresh, in a temporary folder, and keeps the model in memory.

        A fit needs ten rows, and holds some of its rows out for early stopping. No column is left
        out as a leak. Missing values are allowed in `X`.

        In `model_` and its export, the label is named as the Series `y` was, or else `label`, and
        the weight is named `weight`. Either gets a `_` at its end if a column has that name.

        Args:
            X: A pandas or Polars frame, an Arrow table, an array, or a list of rows. The types of
                named columns are inferred, as `api.train` infers them. Columns without names are
                called `x0`, `x1` and so on, and those that hold numbers are numeric unless they are
                in `categorical`. A sparse matrix is refused: leave out the one-hot encoder, as text
                needs none.
            y: For a classifier, text, bools or whole numbers. For a regressor, finite numbers. A
                missing label is refused.
            sample_weight: Each row's weight. A row whose weight is zero is left out altogether,
                also from the count by which a message names a row.
        """
        # If this fit fails, the last one's model must not answer for the new columns and classes.
        if hasattr(self, "model_"):
            del self.model_
        with _as_input_errors():
            settings = self._settings()
            rules = partial_config(None, (), settings).data
            table = self._table(X, y=y, reset=True)
            labels = inputs.as_labels(y)
            check_consistent_length(table, labels)
            weights = np.ones(len(table))
            if sample_weight is not None:
                weights = inputs.as_weights(sample_weight, len(table))
            kept = weights > 0
            target = self._label_column(labels, kept, rules)
            if len(table) == 1:
                raise InputError("X has 1 sample, which is too few to train on.")

            table, is_named = table[kept], hasattr(self, "feature_names_in_")
            types = inputs.feature_types(table, self.categorical, is_named)
            name = getattr(y, "name", None)
            label = inputs.unused_name(name if name and isinstance(name, str) else "label", table)
            columns, keys = {label: target.values[kept]}, target.keys
            if sample_weight is not None:
                keys["label.weight"] = inputs.unused_name("weight", [*table, label])
                columns[keys["label.weight"]] = weights[kept]
            table = pd.concat([table, pd.DataFrame(columns, index=table.index)], axis=1)
            config = inputs.config_of(table, label, {"features": types} | keys | settings)
            with tempfile.TemporaryDirectory(prefix="widedeep-") as scratch:
                result = train(train=table, config=config, model_dir=Path(scratch, "model"))
        self.model_ = result.model
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        # `categorical` stays off: it means that X must hold nothing but codes of categories.
        return tags

    @abstractmethod
    def _label_column(
        self, labels: np.ndarray, kept: np.ndarray, rules: DataConfig
    ) -> _LabelColumn:
        """Checks the labels, of which those that are `kept` will train."""

    def _predictions(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        with _as_input_errors():
            return self.model_.predict(self._table(X, reset=False))

    def _table(self, X: Any, **options: Any) -> pd.DataFrame:
        """`X` under the names that the model knows its columns by."""
        frame = inputs.as_frame(X)
        validate_data(self, frame, skip_check_array=True, **options)
        numbered = [f"x{index}" for index in range(self.n_features_in_)]
        names = list(map(str, getattr(self, "feature_names_in_", numbered)))
        return frame.set_axis(names, axis=1).reset_index(drop=True)

    def _settings(self) -> dict[str, Any]:
        """The config keys of the parameters. A key that is given twice is refused."""
        settings, owners = dict[str, Any](), dict(_KEYS_OF_FIT)
        for parameter, keys in _KEYS.items():
            if (value := getattr(self, parameter)) is None:
                continue
            if parameter == "random_state" and not isinstance(value, Integral):
                value = check_random_state(value).randint(2**31 - 1)
            settings |= dict.fromkeys(keys, to_builtin(value))
            owners |= dict.fromkeys(keys, parameter)
        # Overriding writes into the tables that it is given.
        given = copy.deepcopy(assignments(self.set or ()))
        for key in given:
            for owned, owner in owners.items():
                if f"{key}.".startswith(f"{owned}.") or owned.startswith(f"{key}."):
                    raise InputError(f"set has {key!r}, but {owner} gives {owned}. Leave it out.")
        if "features" in given:
            raise InputError("set takes a feature's keys one by one, as 'features.NAME.type'.")
        return settings | {key: to_builtin(value) for key, value in given.items()}


class WideDeepClassifier(ClassifierMixin, _WideDeepEstimator):
    """A wide and deep model of two or more classes, for scikit-learn.

        classifier = api.WideDeepClassifier().fit(frame, labels)
        classifier.predict_proba(frame)

    It clones and pickles, and runs in `Pipeline`, `cross_val_score` and `GridSearchCV`.

    Attributes:
        classes_: The labels as they were given, sorted, in the order of `predict_proba`.
        model_: The fitted `api.Model`, to explain or export. It takes columns by name, so give it
            an array as `pd.DataFrame(array).add_prefix("x")`. Its classes keep their names, unless
            one would be changed when it is read as a cell, as `NA` would. Then all are named
            `class_0`, `class_1` and so on, in the order of `classes_`.
        n_features_in_: The number of columns of `X`.
        feature_names_in_: The names of the columns of `X`, if it had names.
    """

    def predict(self, X: Any) -> np.ndarray:
        """Returns each row's likeliest class, as it was given in `y`.

        Args:
            X: The rows, with the columns of `fit` in the same order.
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns each class's probability, as 32-bit floats of the shape `[rows, classes]`.

        Args:
            X: The rows, with the columns of `fit` in the same order.
        """
        frame = self._predictions(X)
        if len(self.classes_) > 2:
            return frame[[f"probability_{name}" for name in self._class_names]].to_numpy(copy=True)
        schema, positive = self.model_.schema, frame["probability"].to_numpy()
        assert schema
        # `label.positive` may have put the classes in another order.
        order = [schema.classes.index(name) for name in self._class_names]
        return np.column_stack([1 - positive, positive])[:, order]

    def _label_column(
        self, labels: np.ndarray, kept: np.ndarray, rules: DataConfig
    ) -> _LabelColumn:
        if labels.dtype == object and not all(isinstance(label, str) for label in labels):
            kinds = ", ".join(sorted({type(label).__name__ for label in labels}))
            raise InputError(f"Unknown label type: y holds {kinds}. Give text, integers or bools.")
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(weighted := np.unique(codes[kept])) < 2:
            only = to_builtin(self.classes_[weighted[0]])
            raise InputError(f"y has only one class to train on, {only!r}. It needs two or more.")
        self._class_names = names = inputs.class_names(self.classes_, rules)
        is_numbered = self.classes_.dtype.kind in "if" and not names[0].startswith("class_")
        keys = {
            "label.task": default_task(names).schema_name,
            "label.classes": names,
            "label.kind": "int64" if is_numbered else "bytes",
        }
        return _LabelColumn(np.array(names, dtype=object)[codes], keys)


class WideDeepRegressor(RegressorMixin, _WideDeepEstimator):
    """A wide and deep model of a number, for scikit-learn.

        regressor = api.WideDeepRegressor(set={"label.loss": "poisson"}).fit(frame, counts)
        regressor.predict(frame)

    It clones and pickles, and runs in `Pipeline`, `cross_val_score` and `GridSearchCV`. A few
    values of `y` that lie very far from all others are refused, unless `set` gives
    `label.keep_outliers` or a loss that takes them.

    Attributes:
        model_: The fitted `api.Model`, to explain or export. It takes columns by name, so give it
            an array as `pd.DataFrame(array).add_prefix("x")`.
        n_features_in_: The number of columns of `X`.
        feature_names_in_: The names of the columns of `X`, if it had names.
    """

    def predict(self, X: Any) -> np.ndarray:
        """Returns each row's value, as 32-bit floats, or as 64-bit ones if `y` needed an offset.

        Args:
            X: The rows, with the columns of `fit` in the same order.
        """
        return self._predictions(X)["prediction"].to_numpy(copy=True)

    def _label_column(
        self, labels: np.ndarray, kept: np.ndarray, rules: DataConfig
    ) -> _LabelColumn:
        if labels.dtype.kind in "mM":
            raise InputError(f"y holds {labels.dtype}. Give it as numbers, in a unit of your own.")
        values = check_array(labels, ensure_2d=False, dtype=np.float64, input_name="y")
        return _LabelColumn(values, {"label.task": default_task(()).schema_name})


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except WideDeepError as error:
        raise InputError(str(error)) from None
