"""The report's summary in plain words."""

from collections.abc import Iterator, Sequence

from widedeep.core import listed
from widedeep.evaluation.constant import Standing, against_popular_items
from widedeep.evaluation.drift.levels import MOVED, TOO_FEW_ROWS
from widedeep.evaluation.report import wording
from widedeep.evaluation.report.figures import Figures
from widedeep.evaluation.results import Drift, LabelEvaluation, ModelEvaluation, ScoreDrift
from widedeep.metrics.kinds import kind_of

# The summary leaves smaller slices out.
NOTABLE_ROWS = 100
# Sentences, each after its tone.
Findings = Iterator[tuple[str, str]]


def standings(result: ModelEvaluation, figures: Figures | None) -> dict[str, Standing]:
    """By label, how the model does beside a constant or the popular items, where that is known."""
    labels = figures.labels if figures else {}
    found = {name: of.standing for name, of in labels.items()}
    found |= {
        name: against_popular_items(of) for name, of in result.by_label().items() if of.popular
    }
    return {name: standing for name, standing in found.items() if standing}


def alerts(result: ModelEvaluation, figures: Figures | None) -> Findings:
    """A sentence for each label on which the gate's check `constant` would refuse the model."""
    for name, (outcome, reason, _) in standings(result, figures).items():
        if outcome == "better":
            continue
        head = result.by_label()[name]
        subject = f"For {name}, the model" if result.labels else "The model"
        relation = "is worse than" if outcome == "worse" else "cannot be told from"
        sentence = f"{subject} {relation} {_rival(head)} on these {head.unit}: {reason}."
        if outcome == "worse" and head.intervals.get("auc", (0, 1))[0] > 0.5:
            sentence += " It orders the rows better than chance, but its probabilities are off."
        yield "worse" if outcome == "worse" else "moderate", sentence


def label_findings(result: LabelEvaluation, standing: Standing | None) -> Findings:
    metric = result.headline[0]
    title, value = kind_of(metric).title, result.metrics[metric]
    if value is None:
        yield "worse", f"{title} is undefined: {result.undefined[metric]}."
        return
    if standing and standing.outcome == "better":  # any other outcome is an alert
        yield "", f"The model beats {_rival(result)}: {standing.reason}."
    if result.popular:
        yield from _recommendation_findings(result)
    miss = wording.number(result.metrics.get("mae"))
    plainly = {
        "auc": f"In {value:.1%} of pairs of a positive and a negative row, the model scores "
        "the positive one higher.",
        "accuracy": f"The model picks the right class for {value:.1%} of rows.",
        "rmse": f"Predictions miss by {miss} on average.",
    }
    if coverage := result.metrics.get("quantile_coverage"):
        share = f"{coverage:.2f} times as many labels as the quantile's level asks for"
        plainly[metric] = f"{share} lie at or below their prediction."
    if metric in plainly:
        yield "", plainly[metric]
    if (gauc := result.metrics.get("gauc")) is not None and result.groups:
        yield "", f"Within one {result.groups.column}, it does so in {gauc:.1%} of such pairs."
    if change := result.differences.get(metric):
        tone = wording.verdict(result, metric)
        relation = f"{tone} than" if tone else "not significantly different from"
        yield tone, f"{title} is {relation} the baseline's ({wording.number(change.value, '+')})."
    if calibration := result.metrics.get("calibration"):
        low, high = result.intervals.get("calibration", (1, 1))
        if low <= 1 <= high:
            yield "", "The predicted rate of positives agrees with the observed rate."
        else:
            side = "above" if calibration > 1 else "below"
            gap = abs(calibration - 1)
            yield "moderate", f"The predicted rate of positives is {gap:.1%} {side} the observed."
    large = [part for part in result.slices if part.rows >= NOTABLE_ROWS]
    notable = [part for part in large if part.metrics[metric] is not None]
    if len(notable) > 1:
        worst = min if kind_of(metric).better == "higher" else max
        weakest = worst(notable, key=lambda part: part.metrics[metric] or 0.0)
        where = f"{weakest.column} is {weakest.value}: {wording.number(weakest.metrics[metric])}"
        among = f"Of the slices with at least {NOTABLE_ROWS} {result.unit}"
        yield "", f"{among}, {title} is weakest where {where}."
    # Among many slices some look worse by chance, so the level is divided among them.
    level = wording.SIGNIFICANCE / max(len(result.slices), 1)
    if losers := [p for p in result.slices if wording.verdict(p, metric, level) == "worse"]:
        where = listed([f"{part.column} is {part.value}" for part in losers])
        yield "worse", f"{title} is worse than the baseline's where {where}."


def _rival(result: LabelEvaluation) -> str:
    return "the most popular items" if result.popular else "a constant prediction"


def _recommendation_findings(result: LabelEvaluation) -> Findings:
    assert result.popular
    _, hit_rate = result.headline
    own, theirs = (wording.percent(of.metrics[hit_rate] or 0.0) for of in (result, result.popular))
    found = f"{own} of the users later chose one of their {hit_rate.partition('@')[2]} items"
    yield "", f"{found}. With the most popular items, {theirs} did."


def drift_findings(features: Sequence[Drift]) -> Findings:
    if moved := [drift.feature for drift in features if drift.level in MOVED]:
        yield "moderate", f"These features have drifted from the training data: {listed(moved)}."
    elif features and all(drift.level == "stable" for drift in features):
        yield "", "No feature has drifted from the training data."
    yield from row_findings(features)


def row_findings(features: Sequence[Drift]) -> Findings:
    if unknown := [drift.feature for drift in features if drift.level == TOO_FEW_ROWS]:
        which = "any feature has" if len(unknown) == len(features) else "these have"
        names = "" if len(unknown) == len(features) else f": {listed(unknown)}"
        yield "moderate", f"There are too few rows to tell whether {which} drifted{names}."


def score_findings(labels: Sequence[ScoreDrift]) -> Findings:
    for scores in labels:
        state = "are stable" if scores.level == "stable" else f"have moved ({scores.level})"
        state = "come from too few rows to judge" if scores.level == TOO_FEW_ROWS else state
        now, then = wording.number(scores.mean), wording.number(scores.training_mean)
        details = f"their mean was {then} and is {now}, and their shift is {scores.shift:.3f}"
        yield scores.level, f"The scores of {scores.label} {state}: {details}."
