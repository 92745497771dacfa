"""The record of a study, from which it resumes."""

from typing import Any, Literal

from pydantic import BaseModel

from widedeep.trainer.stored.run import Inputs, Run

# Dotted keys of the config, with their values.
Settings = dict[str, Any]
# The epoch of each validation, and its score as a loss.
Curve = list[tuple[float, float]]


class Trial(BaseModel):
    """One config. A score is the watched metric on the validation rows, at the kept weights."""

    number: int
    # Its place among each searched key's values. The first trial has none.
    choices: dict[str, int] = {}
    state: Literal["unfinished", "finished", "pruned", "failed"] = "unfinished"
    score: float | None = None
    # With another seed. Only a trial that might be the best has one.
    repeat_score: float | None = None
    curve: Curve = []
    seconds: float = 0.0
    # How often it has been started since it last validated or stopped in good order.
    starts: int = 0
    error: str | None = None
    # What `train` would have warned of.
    warnings: list[str] = []


class Study(BaseModel):
    version: Literal[1] = 1
    # What a resumed study must share, beyond what a resumed run must.
    inputs: Inputs = {}
    # The first trial's run, once it has finished. The other trials take its choices.
    defaults: Run | None = None
    # The values of each searched key, kept so that a later release resumes in the same space.
    space: dict[str, list[Any]] = {}
    trials: list[Trial] = [Trial(number=0)]
    best: int = 0
    seconds: float = 0.0

    def settings(self, trial: Trial) -> Settings:
        return {key: self.space[key][index] for key, index in trial.choices.items()}
