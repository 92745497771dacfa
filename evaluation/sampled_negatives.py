"""Evaluation rows that keep only a share of one label's negatives."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from widedeep.core import WideDeepError, logger
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.scoring import ScoredLabel
from widedeep.evaluation.target import Target

# A calibration above this is too near 1 to blame on sampling.
_SUSPECT_CALIBRATION = 0.9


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


def warn_if_sampled(label: ScoredLabel, share: float) -> None:
    """Warns if the scores are too low for these rows, and fit better once they are weighted."""
    positive, weights = label.truth.labels == 1, label.truth.weights
    if not (observed := weights[positive].sum()):
        return
    predicted = weights * label.scores[0]
    unweighted = predicted.sum() / observed
    weighted = (predicted[positive].sum() + predicted[~positive].sum() / share) / observed
    if 0 < unweighted < _SUSPECT_CALIBRATION and abs(math.log(weighted)) < -math.log(unweighted):
        logger.warning(
            f"The scores of %r are {unweighted:.2f} times its rate in these rows. The model "
            f"corrects for training rows that kept {share:g} of the negatives. If these rows were "
            f"sampled so too, give --sampled_negatives {share:g}, which makes that {weighted:.2f}.",
            label.target.name,
        )
