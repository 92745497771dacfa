"""What the training loop tells whoever watches it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from widedeep.trainer.stored.run import CurvePoint

if TYPE_CHECKING:
    from widedeep.trainer.step.learner import Learner


class Schedule(NamedTuple):
    first_step: int  # the steps already taken
    limit: int
    steps_per_epoch: int
    curve: list[CurvePoint]  # each validation is appended to it


class Monitor:
    """Watches nothing. Every worker has its own, and makes the same calls."""

    # Once set, the run finishes with its best weights so far. The same call would train on.
    should_stop = False
    needs_whole_model = False

    def begin(
        self, learner: "Learner", schedule: Schedule, validate: Callable[[], dict[str, float]]
    ) -> None:
        """`validate` measures the live weights, with no effect on the run."""

    def before_steps(self, step: int, until: int) -> int:
        """The step to train up to, which is at most `until`."""
        return until

    def after_steps(self, step: int) -> None: ...

    def validated(self, step: int, loss: float) -> None:
        """`loss` is what early stopping lowers: the validation loss, or the stop metric as one."""

    def keeps_model(self, curve: list[CurvePoint]) -> bool:
        """Whether anyone will use the final weights. If not, no time is spent on a refit."""
        return True

    def end(self) -> None:
        """The run has finished, and was neither interrupted nor failed."""
