"""Evaluation rows that keep only a share of one label's negatives."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from widedeep.core import WideDeepError
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.scoring import ScoredLabel
from widedeep.evaluation.target import Target

# A calibration above this is too near 1 to blame on sampling.
_SUSPECT_CALIBRATION = 0.9
_STANDARD_ERRORS = 3


def sampled_head(model: ExportedModel) -> tuple[int, float | None]:
    """The head whose negatives were sampled in training, with the share. Else the first."""
    for head, label in enumerate(model.labels):
        if model.metadata and (share := model.metadata.config.of_label(label).sampled_negatives):
            return head, share
    return 0, None


def require_binary(target: Target) -> None:
    if not target.task.has_positive_class:
        raise WideDeepError(
            f"--sampled_negatives is for a binary label, but {target.name!r} is "
            f"{target.schema.task}. Give each row's weight in a column, and name it with --weight."
        )


def unsampled(labels: Sequence[ScoredLabel], head: int, share: float) -> list[ScoredLabel]:
    """Every label's rows, weighted to stand for those that sampling took out."""
    if not labels[head].mask.any():
        raise WideDeepError(
            f"--sampled_negatives needs the label {labels[head].target.name!r} to tell which rows "
            "were sampled, but no row has it."
        )
    factors = np.ones(len(labels[head].mask))
    factors[labels[head].mask] = np.where(labels[head].truth.labels == 0, 1 / share, 1)
    return [
        replace(each, truth=replace(each.truth, weights=each.truth.weights * factors[each.mask]))
        for each in labels
    ]


def refuse_if_in_doubt(label: ScoredLabel, share: float) -> None:
    """Rows are taken as unsampled traffic, unless they hold too many positives for that.

    The scores cannot tell sampling from a rate that has risen, so the user must then say which.
    """
    positive, weights, scores = label.truth.labels == 1, label.truth.weights, label.scores[0]
    observed, predicted = weights[positive].sum(), weights * scores
    noise = math.sqrt((weights * predicted * (1 - scores)).sum())
    if not 0 < predicted.sum() < observed - _STANDARD_ERRORS * noise:
        return
    unweighted = predicted.sum() / observed
    weighted = (predicted[positive].sum() + predicted[~positive].sum() / share) / observed
    fits_better = abs(math.log(weighted)) < -math.log(unweighted)
    if fits_better and unweighted < _SUSPECT_CALIBRATION:
        raise WideDeepError(
            f"These rows may be sampled: the scores of {label.target.name!r} are {unweighted:.2f} "
            f"times its rate in them, and the model's training rows kept {share:g} of the "
            "negatives. Give `evaluate` or `promote` the share that these rows keep, as in "
            f"--sampled_negatives {share:g}, or --sampled_negatives 1 if they keep all."
        )
