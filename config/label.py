"""The config's `[label]` and `[labels.NAME]` sections."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from widedeep.config.offsets import Offset, with_kind_of_offset
from widedeep.config.section import Section, Token
from widedeep.core import TASKS, Kind, normalize_name, suggest
from widedeep.core.cells import BOOLEANS, NUMBER

_LOSS_KEYS = {"quantile": "quantile", "tweedie_power": "tweedie"}
# A higher power gives up more of the squared error.
_LOSS_PARAMETERS = {"quantile": 0.5, "tweedie": 1.2}


class LabelConfig(Section):
    """The column that the model predicts. The keys that you leave out are inferred from the data.

    For several labels, write a `[labels.COLUMN]` section for each, with the same keys except
    `column`. The first label is also `label`, so `--set label.loss=huber` changes the first.
    """

    column: str
    """The name of the label's column. `--label` sets it."""
    task: str | None = None
    """Whether the label has two classes, has more, or is a number.

    Default: `binary` for a label with two values. `multiclass` for text, and for whole numbers with
    up to 20 values that recur. `regression` for other numbers, and with a group also for grades
    such as 0, 1 and 2. Giving `loss` sets the task too.
    """
    classes: tuple[Token, ...] | None = None
    """The label's values, in the order of the model's outputs. The last of two is positive.

    Up to 1,000 classes are inferred. List them here if there are more.

    Default: Sorted, with numbers by their value. Of two words, the event comes last, such as
    `click` or `fraud`. If the words do not say which is the event, a class that is over three times
    as rare as the other comes last.
    """
    positive: Token | None = None
    """The class whose probability a binary model gives. `--positive` sets it.

    That class moves to the end of `classes`.

    Default: The last of `classes`.
    """
    kind: Kind | None = None
    """The type that holds the label in a `tf.Example`.

    Default: Inferred.
    """
    offset: Offset | None = None
    """For a regression, an integer that is subtracted from the label before it is rounded.

    The model computes with 32-bit floats, which cannot tell 1,700,000,000 from 1,700,000,003. With
    an offset it can, and its predictions are 64-bit floats with the offset added back. An offset
    needs `kind = "int64"`, and cannot be used with the losses `poisson` and `tweedie`. 0 means no
    offset.

    Default: Inferred, if the labels lie too close together for 32 bits.
    """
    weight: str | None = None
    """A column that gives each row's weight in the loss, which is 0 or more.

    A row has one weight. With several labels, give it on the first, and it holds for all.

    Default: Every row has the weight 1.
    """
    weight_kind: Literal["int64", "float"] | None = None
    """The type that holds the weight in a `tf.Example`.

    Default: That of the TFRecords that hold the weight; otherwise `float`.
    """
    loss: str | None = None
    """What training minimises. Giving a loss also sets `task`.

    A regression takes one of five:

    - `squared` suits most numbers. The model predicts the mean.
    - `poisson` is for counts and durations, of 0 or more. The model predicts the mean, which is
      never negative.
    - `tweedie` is for amounts with many zeros, such as spend or claims. The model predicts the
      mean, which is never negative.
    - `huber` is for numbers with outliers. The model predicts a value between the mean and the
      median, which the outliers move little.
    - `quantile` is for a bound, such as the time by which nine in ten orders arrive. The key
      `quantile` gives the level.

    `poisson` and `tweedie` weigh an error by the size of the prediction. If only the RMSE matters,
    try `squared` too.

    A binary label with a group may take `softmax`, which makes the rows of one request compete. The
    outputs are still each row's own probability.

    Default: The log loss for classes, and `squared` for a regression. If the features are inferred
    and there is no group, a label that is never negative, is 0 in a tenth of the rows or more, and
    has a long tail gets `poisson` if it holds small whole numbers, and otherwise `tweedie`.
    """
    quantile: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The share of the labels that should be at or below the prediction.

    Giving it sets `loss` to `quantile`.

    Default: 0.5, the median.
    """
    tweedie_power: Annotated[float, Field(gt=1, lt=2)] | None = None
    """The Tweedie loss assumes that the label's variance grows with its mean to this power.

    Giving it sets `loss` to `tweedie`.

    Default: 1.2.
    """
    non_negative: bool | None = None
    """For a regression, whether a prediction below 0 becomes 0.

    Default: `true` if no training label is negative.
    """
    keep_outliers: bool | None = None
    """For a regression, whether to train on a few labels that lie very far from all others.

    Such labels are usually mistakes, so they are refused. They are those that lie 20 times as far
    out as any other, and make up 90% of the squared error. Giving the loss `squared`, `huber` or
    `quantile` also accepts them.

    Default: `false`.
    """
    loss_weight: PositiveFloat = 1.0
    """With several labels, what this label's loss is multiplied by.

    A label that few rows have counts for little, unless you raise its weight.
    """
    sampled_negatives: Annotated[float, Field(gt=0, le=1)] | None = None
    """The share of a binary label's negative rows that the training data keeps.

    Give it if the data has every positive row but only a sample of the negative ones. The scores
    are then corrected to be those of unsampled traffic. Do not also weight the negative rows up,
    which would correct twice. With several labels, give it only on the label by which rows were
    dropped.

    Default: The rows count as unsampled.
    """

    @property
    def learns_ratios(self) -> bool:
        return self.loss in ("poisson", "tweedie")

    @property
    def refuses_outliers(self) -> bool:
        """A `squared` that is given asks to fit them, and the other losses resist them."""
        is_sensitive = self.task == "regression" and (not self.loss or self.learns_ratios)
        return is_sensitive and not self.keep_outliers

    @property
    def loss_parameter(self) -> float | None:
        given = self.quantile or self.tweedie_power
        return given or _LOSS_PARAMETERS.get(self.loss or "")

    @model_validator(mode="before")
    @classmethod
    def _task_of_the_loss(cls, values: Any) -> Any:
        for key, own in _LOSS_KEYS.items() if isinstance(values, dict) else ():
            if values.get(key) is not None:
                values = values | {"loss": values.get("loss") or own}
                if values["loss"] != own:
                    raise ValueError(f"{key} is for the loss {own}, not {values['loss']}")
        if not (isinstance(values, dict) and (loss := values.get("loss"))) or values.get("task"):
            return values
        tasks = {known: name for name, task in reversed(TASKS.items()) for known in task.losses}
        if str(loss) not in tasks:
            raise ValueError(f"there is no loss {loss!r}. {suggest(str(loss), tasks)}")
        return values | {"task": tasks[loss]}

    @model_validator(mode="before")
    @classmethod
    def _kind_of_an_offset(cls, values: Any) -> Any:
        return with_kind_of_offset(values)

    @model_validator(mode="after")
    def _check_offset(self) -> Self:
        task = None if self.task is None else TASKS[self.task]
        if self.offset and (self.classes or self.positive or (task and task.has_classes)):
            raise ValueError("offset is for a regression, but this label has classes")
        if self.non_negative and (self.classes or self.positive or (task and task.has_classes)):
            raise ValueError("non_negative is for a regression, but this label has classes")
        if self.offset and self.learns_ratios:
            raise ValueError(f"the loss {self.loss} learns a label's ratios, so it takes no offset")
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        task = None if self.task is None else TASKS[self.task]
        if self.positive is not None and task and task.max_classes != 2:
            raise ValueError(f"positive is for a binary label, but this one is {self.task}")
        if self.sampled_negatives and task and task.max_classes != 2:
            raise ValueError(f"sampled_negatives is for a binary label, not a {self.task} one")
        if self.loss and task and self.loss not in task.losses:
            hint = suggest(self.loss, task.losses) if task.losses else "Leave it unset."
            if self.loss == "softmax":
                hint = "It ranks a binary label's rows within a group. Leave it unset."
            raise ValueError(f"a {self.task} label has no loss {self.loss!r}. {hint}")
        if self.classes is None:
            return self
        if task and not task.has_classes:
            raise ValueError(f"a {self.task} label has no classes")
        if len(set(self.classes)) != len(self.classes) or len(self.classes) < 2:
            raise ValueError(f"classes must be two or more distinct values, got {self.classes}")
        if task and (most := task.max_classes) and len(self.classes) > most:
            raise ValueError(f"a {self.task} label has {most} classes, got {len(self.classes)}")
        if self.positive is not None:
            if len(self.classes) > 2:
                raise ValueError(f"positive needs two classes, got {len(self.classes)}")
            positive = _class_named(self.positive, self.classes)
            ordered = tuple(sorted(self.classes, key=lambda name: name == positive))
            # A section is frozen only for its users.
            self.__dict__.update(classes=ordered, positive=positive)
        return self


def with_first_label(values: Any) -> Any:
    """A config's values, with the first label under `label` and only the others under `labels`."""
    if not (isinstance(values, dict) and isinstance(values.get("labels"), dict)):
        return values
    first = _keys_of(values.get("label", {}))
    others = {str(name): _keys_of(keys) for name, keys in values["labels"].items()}
    for name, keys in others.items():
        if keys.setdefault("column", name) != name:
            raise ValueError(f"labels.{name} is named after its column, so it takes no other")
    first |= others.pop(first.get("column", next(iter(others), "")), {})
    rest = {key: value for key, value in values.items() if key != "labels"}
    return rest | {"label": first} | ({"labels": others} if others else {})


def _keys_of(label: Any) -> dict[str, Any]:
    if isinstance(label, LabelConfig):
        return label.model_dump(exclude_unset=True)
    if not isinstance(label, dict):
        raise ValueError(f"a label is a section, such as [labels.clicked], got {label!r}")
    return dict(label)


def _class_named(value: str, classes: Sequence[str]) -> str:
    """`True` names the class true or 1, and 1.0 the class 1."""

    def meaning(text: str) -> object:
        folded = normalize_name(text)
        return float(folded) if re.fullmatch(NUMBER, folded) else BOOLEANS.get(folded, folded)

    alike = [value] if value in classes else [c for c in classes if meaning(c) == meaning(value)]
    if len(alike) != 1:
        raise ValueError(f"positive is {value!r}, but the classes are {list(classes)}")
    return alike[0]
