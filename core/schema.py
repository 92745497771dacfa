"""The schema: what each feature is on the wire, and how a raw value becomes it.

Shards and exports store it, and the `schema` signature publishes it to clients.
"""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field as Options

Kind = Literal["int64", "float", "bytes"]
# Deployed clients refuse any other name, so each task is published as one of these.
TaskName = Literal["binary", "multiclass", "regression"]

# What stands for a missing value where a position must be filled.
MISSING_INT64 = -(2**63)
MISSING_VALUE: dict[Kind, Any] = {"int64": MISSING_INT64, "float": float("nan"), "bytes": b""}
# The `features` signature takes this for NaN, which strict JSON lacks.
MISSING_NUMBER = -1e38

# The keys that a client adds to the Examples that it logs start with this.
LOG_PREFIX = "widedeep/"
REQUEST_ID = f"{LOG_PREFIX}request_id"
LOGGED_ROW = f"{LOG_PREFIX}row"
LOGGED_VERSION = f"{LOG_PREFIX}version"
LOGGED_TIME = f"{LOG_PREFIX}time"
LOGGED_SCORE = f"{LOG_PREFIX}score"


# With a field's name, the key of its fractions.
FRACTION_PREFIX = "widedeep.fraction/"

# The keys that an Example for `recommend` may hold beside the context. The first is an int64, and
# the second a list of the item's kind.
K_KEY, EXCLUDE_KEY = "widedeep/k", "widedeep/exclude"
DEFAULT_K, MAX_K = 10, 1000
# The most items in one Example's history, and in its exclusions.
MAX_LISTED_ITEMS = 100_000
# The most Examples in one call of `recommend`.
MAX_USERS = 8192


def _optional(default: Any) -> Any:
    """A key that is written only where it is used, so that other models' schemas stay the same."""
    return Options(default, exclude_if=lambda value: not value)


class Field(BaseModel):
    """One key of a tf.Example."""

    model_config = ConfigDict(frozen=True)

    name: str
    """The key's name."""
    kind: Kind
    """The type of its values in an Example."""
    list: bool = False
    """Whether it holds any number of values, in place of one."""
    # Splits a text cell into a list's items. Without one, text in brackets is a list.
    separator: str | None = None
    # Whether the text items np.str_('a') and b'a' of a list in brackets are a. Numbers always are.
    unwrap_items: bool = _optional(False)
    # Those of the schema's `missing` that are values here, as NA is among countries.
    not_missing: tuple[str, ...] = _optional(())
    # A vector has exactly this many items, or none.
    length: int | None = None
    # Missing items are dropped from a list unless their position matters (vectors, weighted
    # lists and their weights); then they are written as MISSING_VALUE.
    keep_gaps: bool = False
    # A date travels as int64 UTC seconds. Text is read by `date_format`, or else as ISO 8601.
    date: bool = False
    date_format: str | None = None
    """The format of a date that is written as text."""
    # A quantity that travels as int64 keeps every digit: -97.5 is -97 under its own key, and the
    # float -0.5 under FRACTION_PREFIX and its name. That key has a float for each item, or is
    # left out if all are whole.
    fractions: bool = _optional(False)
    # The graph subtracts it. The `features` signature takes such a feature as float64, and such a
    # label is predicted as float64.
    offset: int | None = _optional(None)

    @property
    def unwraps(self) -> bool:
        """Whether an item such as `np.int64(1)` of a printed list is read as its value."""
        return self.unwrap_items or self.kind != "bytes"


class Label(BaseModel):
    """One of several labels."""

    model_config = ConfigDict(frozen=True)

    name: str
    """The label's column."""
    kind: Kind
    """The type of its values in an Example."""
    task: TaskName
    """What is predicted."""
    classes: Sequence[str] = ()
    """In the order of the outputs. The last of two is positive. Empty for a regression."""
    loss: str | None = _optional(None)
    """The loss that it was learned with, if the config names one."""
    loss_parameter: float | None = _optional(None)
    """The level of a quantile, or the power of a Tweedie loss."""
    fractions: bool = _optional(False)
    """Whether an int64 label also takes fractions, as a `Field` may."""
    offset: int | None = _optional(None)
    """What the graph subtracts from the label, and adds to its predictions."""

    @property
    def field(self) -> Field:
        """The label as a key of an Example."""
        return Field(name=self.name, kind=self.kind, fractions=self.fractions, offset=self.offset)


class Recommender(BaseModel):
    """What the callers of a model with a catalogue need to know."""

    model_config = ConfigDict(frozen=True)

    item: str
    """The feature that holds an item's id."""
    history: str
    """The feature that holds the ids of a user's earlier items."""
    # The features that the graph fills in from the item's id, where they are absent.
    item_features: tuple[str, ...] = ()
    # Whether `recommend` may return the items of the history.
    repeats: bool = False


class Schema(BaseModel):
    """The features that a model reads, and the labels that it learned.

    `task`, `classes`, `label` and `loss` describe the first label, as deployed clients expect.
    """

    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    """The version of the schema's format."""
    task: TaskName
    """What is predicted."""
    # In output order; the last is a binary task's positive class. Empty for regression.
    classes: Sequence[str] = ()
    features: Sequence[Field]
    """The keys that the model reads from an Example."""
    label: Field
    """The key that holds the label in training data."""
    weight: Field | None = None
    """The key that holds a row's weight in training data, if there is one."""
    # Text loses ASCII white space at both ends if `trim` is set. It is then missing if it is
    # empty or equals one of `missing`.
    trim: bool = True
    missing: Sequence[str] = ()
    """The texts that mean that a value is missing."""
    # The decimal mark of numbers that arrive as text.
    decimal: Literal[".", ","] = "."
    loss: str | None = _optional(None)
    """The loss that the label was learned with, if the config names one."""
    # The level of a quantile, or the power of a Tweedie loss.
    loss_parameter: float | None = _optional(None)
    # All labels, if there are several. Each then has outputs of its own, named by `output_name`.
    labels: Sequence[Label] = _optional(())
    # The features that a `rank` request holds once. Without any, there is no such signature.
    context: Sequence[str] = _optional(())
    # The column that names a row's request. It is in the shards, but is no feature.
    group: Field | None = _optional(None)
    # The columns, such as a position, that only training reads. Callers do not send them.
    training_only: Sequence[Field] = _optional(())
    # Set if the model has the signature `recommend`.
    recommender: Recommender | None = _optional(None)

    @property
    def interpret_numbers(self) -> bool:
        """Callers send a number as it is, and the graph applies `missing` and `date_format`."""
        return False

    @property
    def training_fields(self) -> list[Field]:
        """The features, what only training reads, the labels, the weight and the group."""
        labels = [each.label for each in self.by_label().values()]
        others = filter(None, [self.weight, self.group])
        return [*self.features, *self.training_only, *labels, *others]

    @property
    def item_features(self) -> Sequence[str]:
        """The features that the graph fills in from an item's id, and so a row may lack."""
        return self.recommender.item_features if self.recommender else ()

    def by_label(self) -> dict[str, Self]:
        """For each label, the schema of a model that has only that one."""
        if not self.labels:
            return {self.label.name: self}
        return {
            each.name: self.model_copy(
                update={"task": each.task, "classes": each.classes, "loss": each.loss, "labels": ()}
                | {"label": each.field, "loss_parameter": each.loss_parameter}
            )
            for each in self.labels
        }

    def output_name(self, label: str, output: str) -> str:
        """What a label's output or metric is called. The first label's also has no prefix."""
        return f"{label}/{output}" if self.labels else output
