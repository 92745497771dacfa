"""Finds a few labels so far from all others that a model of the mean would fit nothing else."""

from collections.abc import Callable

import numpy as np

from widedeep.data.locations import cell_error

_MOST_WILD, _ROWS_A_WILD_ONE = 100, 100
# They are this many times as far out as any other, and hold this share of the squared error.
_GAP, _SHARE = 20, 0.9
_FEW_ROWS = 20


class WildLabels:
    """Takes a regression's labels in batches. `section` is where the config has the label."""

    def __init__(self, column: str, section: str) -> None:
        self._column, self._section = column, section
        self._centre: float | None = None
        # The farthest labels, each with its distance and its place; and the sums of all others.
        self._far: list[tuple[float, float, str]] = []
        self._rows = self._off_centre = self._squares = 0.0

    def add(self, labels: np.ndarray, rows: np.ndarray, locate: Callable[[int], str]) -> None:
        """`rows` are those of the batch that have the labels."""
        if not len(labels):
            return
        self._centre = float(np.median(labels)) if self._centre is None else self._centre
        distances = np.minimum(np.abs(labels - self._centre), 1e100)
        rest, far = np.split(np.argsort(distances), [max(len(labels) - _MOST_WILD - 1, 0)])
        found = sorted(
            [*self._far, *((distances[at], labels[at], locate(rows[at])) for at in far)]
        )[::-1]
        self._far, dropped = found[: _MOST_WILD + 1], found[_MOST_WILD + 1 :]
        self._squares += (distances[rest] ** 2).sum() + sum(each[0] ** 2 for each in dropped)
        self._rows += len(labels)
        self._off_centre += np.count_nonzero(distances)

    def refuse(self) -> None:
        distances = np.array([each[0] for each in self._far])
        for wild in range(1, min(len(distances), int(self._rows) // _ROWS_A_WILD_ONE + 1)):
            squares, others = (
                distances[:wild] @ distances[:wild],
                distances[wild:] @ distances[wild:],
            )
            is_apart = (
                distances[wild - 1] > _GAP * distances[wild] and self._off_centre > wild + _FEW_ROWS
            )
            if is_apart and squares > _SHARE * (squares + others + self._squares):
                _, value, place = self._far[0]
                more = f" and {wild - 1} more are" if wild > 1 else "is"
                reason = (
                    f"{more.strip()} far from the other labels, which lie within "
                    f"{distances[wild]:.3g} of {self._centre:.6g}, and would ruin their fit"
                )
                fix = (
                    f"Correct it, or leave its row out. If it is real, add --set {self._section}"
                    f".keep_outliers=true to fit it too; or in a new model, {self._section}"
                    ".loss=huber to let it pull little."
                )
                raise cell_error(place, self._column, float(value), reason, fix)
