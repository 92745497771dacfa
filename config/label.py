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
    """What to predict. Whatever is unset is inferred from the data."""

    column: str
    task: str | None = None
    classes: tuple[Token, ...] | None = None
    # The class that a binary model scores. It becomes the last of `classes`.
    positive: Token | None = None
    kind: Kind | None = None
    # Subtracted in 64 bits, for a regression whose labels lie too close together for 32.
    offset: Offset | None = None
    # The column of example weights. It is a float on the wire unless `weight_kind` says otherwise.
    weight: str | None = None
    weight_kind: Literal["int64", "float"] | None = None
    # One of the task's `losses`.
    loss: str | None = None
    # The level that the loss `quantile` predicts, and the power of the loss `tweedie`.
    quantile: Annotated[float, Field(gt=0, lt=1)] | None = None
    tweedie_power: Annotated[float, Field(gt=1, lt=2)] | None = None
    # Whether a prediction below 0 becomes 0. Unset, it does if no training label is negative.
    non_negative: bool | None = None
    # Fits a few labels that lie far from all others, which are otherwise refused.
    keep_outliers: bool | None = None
    # What this label's loss is multiplied by, among several.
    loss_weight: PositiveFloat = 1.0
    # The share of this label's negative rows that the training data keeps.
    sampled_negatives: Annotated[float, Field(gt=0, le=1)] | None = None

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
