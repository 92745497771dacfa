"""Whether a model beats a constant: the rule, and that the gate, report and terminal share it."""

import html
import re

import numpy as np
import pytest

from widedeep import api
from widedeep.cli.evaluation_tables import print_metrics
from widedeep.core.tasks import Binary, Multiclass, Regression
from widedeep.evaluation.constant import against_constant
from widedeep.evaluation.gate.evidence import recommendation_checks
from widedeep.evaluation.report.notebook import Evaluation
from widedeep.evaluation.results import Popular, Targets
from widedeep.metrics.comparison import Difference
from widedeep.metrics.metric_sets import METRIC_SETS, GroundTruth

VALIDATED = {"validation": {"rows": 1000, "loss": 0.5, "constant_loss": 0.6}}


def standing(task, labels, scores, weights=None, groups=None):
    truth = GroundTruth(labels, np.ones(len(labels)) if weights is None else weights, groups)
    return against_constant(METRIC_SETS[task.schema_name](task), truth, scores, VALIDATED)


def verdicts(page):
    return [html.unescape(found) for found in re.findall(r'class="verdict \w+">(.*?)</p>', page)]


def test_a_binary_model_by_hand():
    """Half the rows are positive, so a constant's loss is ln 2 = 0.693."""
    labels = np.arange(200) % 2
    right = standing(Binary(), labels, np.where(labels, 0.8, 0.2))  # -ln 0.8 = 0.223
    assert right[:2] == ("better", "its log loss is 67.81% below a constant's")
    wrong = standing(Binary(), labels, np.where(labels, 0.2, 0.8))  # -ln 0.2 = 1.609
    assert wrong[:2] == ("worse", "its log loss is 132.19% above a constant's")
    assert standing(Binary(), labels, np.full(200, 0.5, np.float32)).outcome == "unclear"


def test_weights_decide_and_a_group_is_one_draw():
    labels, is_right = np.arange(1000) % 2, np.arange(1000) < 750
    scores = np.where(labels == is_right, 0.7, 0.3)
    assert standing(Binary(), labels, scores).outcome == "better"
    assert standing(Binary(), labels, scores, np.where(is_right, 1.0, 9)).outcome == "worse"
    in_groups = standing(Binary(), labels, scores, groups=np.arange(1000) // 250)
    assert in_groups.outcome == "unclear" and in_groups.needs_more_rows


@pytest.mark.parametrize(("own", "outcome"), [(0.8, "better"), (1 / 3, "unclear"), (0.1, "worse")])
def test_a_multiclass_model(own, outcome):
    task, labels = Multiclass(("a", "b", "c")), np.arange(300) % 3
    output = np.where(np.eye(3)[labels], own, (1 - own) / 2)
    scores = METRIC_SETS["multiclass"](task).scores(output, [0, 1, 2], labels)
    assert standing(task, labels, scores).outcome == outcome


@pytest.mark.parametrize(
    ("loss", "parameter", "named"),
    [
        ("squared", None, "squared error"),
        ("huber", None, "squared error"),
        ("poisson", None, "Poisson deviance"),
        ("tweedie", 1.5, "Tweedie deviance"),
        ("quantile", 0.5, "pinball loss"),
    ],
)
def test_a_regression_with_each_loss(loss, parameter, named):
    task, labels = Regression((), loss, parameter), np.arange(900) % 9 + 1.0
    found = standing(task, labels, labels + 0.5)
    assert found.outcome == "better" and named in found.reason
    assert standing(task, labels, np.full(900, 5.0)).outcome == "unclear"
    assert standing(task, labels, 10 - labels).outcome == "worse"
    assert standing(task, np.ones(900), labels) == ("unclear", "all labels are equal", False)


def test_the_true_means_of_rare_large_amounts_beat_a_constant_by_their_deviance():
    random = np.random.default_rng(0)
    chances = 0.05 * np.exp(0.5 * random.normal(size=30_000))
    amounts = (random.random(30_000) < chances) * random.lognormal(0, 1.5, 30_000)
    means = chances * np.exp(1.5**2 / 2)
    assert standing(Regression(()), amounts, means).outcome == "unclear"
    tweedie = Regression((), "tweedie", 1.5)
    assert standing(tweedie, amounts, means).outcome == "better"
    assert standing(tweedie, amounts, random.permutation(means)).outcome != "better"


def test_the_gate_the_report_and_the_terminal_agree_on_each_label(
    three_heads, actions, tmp_path, capsys
):
    """`y` is as the model has it, `bought` is the other way round, and `spent` never varies."""
    rows = actions.assign(bought=actions.bought.map({"yes": "no", "no": "yes"}), spent=1.0)
    page = tmp_path / "report.html"
    result = api.promote(model=three_heads, to=tmp_path / "live", data=rows, report=page)
    gate = {check.name: check for check in result.checks if check.allowance == "constant"}
    assert [check.passed for check in gate.values()] == [True, False, False]
    reason = gate["beats a constant for bought"].detail.partition(". ")[0]
    expected = [
        f"For bought, the model is worse than a constant prediction on these rows: {reason}.",
        "For spent, the model cannot be told from a constant prediction on these rows: all labels "
        "are equal.",
    ]
    text = page.read_text()
    assert verdicts(text) == expected and text.index('class="verdict') < text.index("<section")
    assert text.count("The model beats a constant prediction") == 1
    print_metrics(result.evaluation)
    assert capsys.readouterr().out.splitlines()[:2] == expected


def test_a_model_that_is_only_too_bold_is_told_so(handmade, clicks, capsys):
    print_metrics(api.evaluate(model=handmade(1.0), data=clicks))
    first = capsys.readouterr().out.splitlines()[0]
    assert first.startswith("The model is worse than a constant prediction on these rows")
    assert first.endswith("It orders the rows better than chance, but its probabilities are off.")


@pytest.mark.parametrize(
    ("gain", "p_value", "relation"),
    [
        (0.05, 0.0019, None),
        (0.05, 0.0021, "cannot be told from"),
        (0.05, None, "cannot be told from"),
        (-0.05, 0.0019, "is worse than"),
    ],
)
def test_a_recommender_beside_the_popular_items(gain, p_value, relation, capsys):
    """The p-value is two-sided, and the gate asks for 0.001 on one side."""
    names = ["ndcg@10", "hit_rate@10"]
    result = Evaluation(
        model="films",
        task="recommend",
        classes=[],
        label="film",
        rows=500,
        headline=names,
        metrics=dict.fromkeys(names, 0.1 + gain),
        targets=Targets(500, 0, 500, 0, 0, 99),
        popular=Popular(
            rows=500,
            metrics=dict.fromkeys(names, 0.1),
            differences=dict.fromkeys(names, Difference(gain, None, p_value)),
        ),
    )
    *_, check = recommendation_checks(result)
    page = result._repr_html_()
    assert check.passed == ("The model beats the most popular items" in page) == (not relation)
    print_metrics(result)
    first = capsys.readouterr().out.splitlines()[0]
    assert verdicts(page) == ([first] if relation else [])
    assert first.startswith(f"The model {relation} the most popular" if relation else "films on")
