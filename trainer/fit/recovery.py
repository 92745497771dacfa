"""Finds the last point of a run whose weights are whole."""

from collections.abc import Collection, Iterator

from widedeep.core import WideDeepError, logger
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.run import Progress, Run
from widedeep.trainer.stored.weights import DamagedWeights, stored

_NO_BEST = {"best": None, "best_step": 0, "best_loss": None, "validations_since_best": 0}


class Recovery:
    """All workers make the same calls, and come to the same answers."""

    def __init__(self, folder: ModelDir, cluster: Cluster, weights: Collection[str]) -> None:
        self._folder, self._cluster, self._weights = folder, cluster, weights
        # Checking reads every byte, so each folder is checked once, and only if it is needed.
        self._is_whole: dict[str, bool] = {}

    def has_final_weights(self, progress: Progress) -> bool:
        return progress.final is not None and self._open(progress.final, self._weights)

    def go_back_if_damaged(self, run: Run, state: Collection[str]) -> None:
        """Leaves `run` with a checkpoint that holds all of `state`, and best weights that open."""
        last = run.progress
        points = [point for point in (last, run.previous) if point]

        def usable() -> Iterator[Progress]:
            return (point for point in points if self._open(point.checkpoint, state))

        exact = next((point for point in usable() if self._open(point.best, self._weights)), None)
        if not (chosen := exact or next(usable(), None)):
            raise self._nothing_opens(last)
        if chosen is not last:
            logger.warning(
                "The weights of step %s in %s are damaged. Going back to step %s.",
                *(f"{last.step:,}", self._folder.path, f"{chosen.step:,}"),
            )
            run.previous = None
        if not exact:
            logger.warning(
                "The best weights so far, of step %s, are damaged. Training goes on without them, "
                "so it may end with other weights than an unbroken run.",
                f"{chosen.best_step:,}",
            )
            chosen = chosen.model_copy(update=_NO_BEST)
        if not self._open(chosen.final, self._weights):
            logger.warning("The final weights in %s are damaged.", self._folder.path)
            chosen = chosen.model_copy(update={"final": None})
        if not self._open(chosen.refit, state):  # it starts again, and ends with the same weights
            chosen = chosen.model_copy(update={"refit": None, "refit_step": 0})
        if chosen is not last:
            run.progress = chosen
            if self._cluster.is_chief:  # before any weights that it names are removed
                self._folder.write_run(run)

    def _open(self, name: str | None, variables: Collection[str]) -> bool:
        if name is not None and name not in self._is_whole:
            [is_damaged] = self._cluster.any_worker(self._is_damaged(name, variables))
            self._is_whole[name] = not is_damaged
        return name is None or self._is_whole[name]

    def _is_damaged(self, name: str, variables: Collection[str]) -> bool:
        try:
            self._folder.checked_weights(name)
            for variable in variables:  # a directory without its list of files has no checksums
                stored(self._folder.weights(name), variable)
        except DamagedWeights:
            return True
        return False

    def _nothing_opens(self, last: Progress) -> WideDeepError:
        path, kept = self._folder.path, last.final or last.best
        usable = kept and self._open(kept, self._weights)
        warm = f", with --warm_start {path} to keep its best weights" if usable else ""
        return WideDeepError(
            f"The checkpoint {self._folder.weights(last.checkpoint or '')} is damaged, and no "
            f"earlier one opens. Restore it from a copy, or train in a new --model_dir{warm}."
        )
