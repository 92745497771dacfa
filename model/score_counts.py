"""The histogram of a label's scores on validation rows, against which later scores are compared."""

import numpy as np
from pydantic import BaseModel

from widedeep.model.sketches import independent_rows

_CELLS = 10
# Scores closer than this share of their range may be equal ones that were rounded differently.
_ROUNDING = 1e-4


class ScoreCounts(BaseModel):
    """A label's scores on validation rows, in the cells that `edges` part."""

    edges: list[float]
    counts: list[int]
    mean: float
    independent_rows: float


def count_scores(scores: np.ndarray, requests: np.ndarray) -> ScoreCounts:
    """Cells of about a tenth each. An edge lies in a gap, so that equal scores stay together."""
    rising = np.sort(scores.astype(float))
    gaps = np.flatnonzero(np.diff(rising) > _ROUNDING * (rising[-1] - rising[0]))
    tenths = np.arange(1, _CELLS) * len(rising) / _CELLS
    cuts = np.unique([gaps[np.abs(gaps + 1 - at).argmin()] for at in tenths if len(gaps)])
    edges = [(rising[cut] + rising[cut + 1]) / 2 for cut in cuts]
    return ScoreCounts(
        edges=edges,
        counts=np.bincount(np.searchsorted(edges, rising)).tolist(),
        mean=rising.mean(),
        independent_rows=independent_rows(np.unique(requests, return_counts=True)[1]),
    )
