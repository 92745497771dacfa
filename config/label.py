"""The config's `[label]` section."""

from typing import Literal, Self

from pydantic import model_validator

from widedeep.config.section import Section, Token
from widedeep.core import TASKS, Kind


class LabelConfig(Section):
    """What to predict. Whatever is unset is inferred from the data."""

    column: str
    task: str | None = None
    classes: tuple[Token, ...] | None = None
    kind: Kind | None = None
    # The column of example weights. It is a float on the wire unless `weight_kind` says otherwise.
    weight: str | None = None
    weight_kind: Literal["int64", "float"] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        task = None if self.task is None else TASKS[self.task]
        if self.classes is None:
            return self
        if task and not task.has_classes:
            raise ValueError(f"a {self.task} label has no classes")
        if len(set(self.classes)) != len(self.classes) or len(self.classes) < 2:
            raise ValueError(f"classes must be two or more distinct values, got {self.classes}")
        if task and (most := task.max_classes) and len(self.classes) > most:
            raise ValueError(f"a {self.task} label has {most} classes, got {len(self.classes)}")
        return self
