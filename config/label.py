"""The config's `[label]` section."""

import re
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import model_validator

from widedeep.config.section import Section, Token
from widedeep.core import TASKS, Kind, normalize_name
from widedeep.core.cells import BOOLEANS, NUMBER


class LabelConfig(Section):
    """What to predict. Whatever is unset is inferred from the data."""

    column: str
    task: str | None = None
    classes: tuple[Token, ...] | None = None
    # The class that a binary model scores. It becomes the last of `classes`.
    positive: Token | None = None
    kind: Kind | None = None
    # The column of example weights. It is a float on the wire unless `weight_kind` says otherwise.
    weight: str | None = None
    weight_kind: Literal["int64", "float"] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        task = None if self.task is None else TASKS[self.task]
        if self.positive is not None and task and task.max_classes != 2:
            raise ValueError(f"positive is for a binary label, but this one is {self.task}")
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


def _class_named(value: str, classes: Sequence[str]) -> str:
    """`True` names the class true or 1, and 1.0 the class 1."""

    def meaning(text: str) -> object:
        folded = normalize_name(text)
        return float(folded) if re.fullmatch(NUMBER, folded) else BOOLEANS.get(folded, folded)

    alike = [value] if value in classes else [c for c in classes if meaning(c) == meaning(value)]
    if len(alike) != 1:
        raise ValueError(f"positive is {value!r}, but the classes are {list(classes)}")
    return alike[0]
