"""The config's `[label]` section."""

from typing import Literal, Self

from pydantic import model_validator

from widedeep.config.section import Section, Token
from widedeep.core import Kind
from widedeep.core.schema import Task


class LabelConfig(Section):
    """What to predict. Whatever is unset is inferred from the data."""

    column: str
    task: Task | None = None
    classes: tuple[Token, ...] | None = None
    kind: Kind | None = None
    # The column of example weights. It is a float on the wire unless `weight_kind` says otherwise.
    weight: str | None = None
    weight_kind: Literal["int64", "float"] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.classes is None:
            return self
        if self.task == "regression":
            raise ValueError("a regression label has no classes")
        if len(set(self.classes)) != len(self.classes) or len(self.classes) < 2:
            raise ValueError(f"classes must be two or more distinct values, got {self.classes}")
        if self.task == "binary" and len(self.classes) != 2:
            raise ValueError(f"a binary label has two classes, got {len(self.classes)}")
        return self
