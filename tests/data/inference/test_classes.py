import pandas as pd
import pytest

from widedeep import api


def table(*classes):
    return {"y": [*classes] * 20, "x": [1.5, 2.5, 0.5, 1.5, 3.5] * 4 * len(classes)}


@pytest.mark.parametrize(
    ("classes", "meant"),
    [
        (("click", "no_click"), "click"),
        (("fraud", "legit"), "fraud"),
        (("Yes", "no"), "Yes"),
        (("Churned", "Not Churned"), "Churned"),
        (("subscribed", "unsubscribed"), "subscribed"),
        (("a b", "c", "c", "c", "c"), "a b"),
        (("no", "yes", "yes", "yes", "yes"), "yes"),
        (("ham", "spam"), "spam"),
        (("<=50K", ">50K"), ">50K"),
        (("cat", "dog"), "dog"),
        ((0, 1, 1, 1, 1), "1"),
        ((False, True, True, True, True), "true"),
    ],
)
def test_the_event_is_the_positive_class(classes, meant, caplog):
    assert api.init(data=table(*classes), label="y").config.label.classes[-1] == meant
    assert not caplog.text


@pytest.mark.parametrize(
    ("classes", "positive", "expected"),
    [
        (("click", "no_click"), "click", ("no_click", "click")),
        (("click", "no_click"), "no_click", ("click", "no_click")),
        (("Yes", "no"), "yes", ("no", "Yes")),
        ((0.0, 1.0), 0, ("1", "0")),
        ((False, True), False, ("true", "false")),
    ],
)
def test_the_positive_class_comes_last(classes, positive, expected, caplog, tmp_path):
    path = tmp_path / "c.toml"
    result = api.init(data=table(*classes), label="y", positive=positive, output=path)
    assert result.config.label.classes == api.Config.load(path).label.classes == expected
    assert "--positive" not in caplog.text


def test_a_converted_folder_keeps_its_order_unless_told(tmp_path):
    api.convert(input=table("a", "b"), label="y", positive="a", output=tmp_path / "s")
    assert api.init(data=tmp_path / "s", label="y").config.label.classes == ("b", "a")
    assert api.init(data=tmp_path / "s", label="y", positive="b").config.label.classes == ("a", "b")


@pytest.mark.parametrize(
    ("classes", "message"),
    [(("a", "b"), "positive is 'c', but the classes are"), (("a", "b", "c"), "for a binary label")],
)
def test_a_positive_class_that_cannot_be_is_refused(classes, message):
    with pytest.raises(api.WideDeepError, match=message):
        api.init(data=table(*classes), label="y", positive="c")


@pytest.mark.parametrize(
    ("classes", "settings", "hints"),
    [
        (range(1, 6), {}, True),
        (range(1, 6), {"label.task": "multiclass"}, False),
        (range(10), {}, False),
    ],
)
def test_a_rating_gets_a_hint(classes, settings, hints, caplog):
    assert api.init(data=table(*classes), label="y", set=settings).config.label.task == "multiclass"
    assert ("label.task=regression" in caplog.text) == hints


def test_the_label_is_a_name():
    frame = pd.DataFrame(table("a", "b"))
    with pytest.raises(api.WideDeepError, match="name of a column, got a Series"):
        api.init(data=frame, label=frame["y"])
    numbered = frame.set_axis([0, 1], axis=1)
    assert api.init(data=numbered, label=0, ignore=numbered.columns[:0]).config.label.column == "0"


def test_grades_are_ranked_within_a_group_but_classes_are_not():
    rows = pd.DataFrame(table(0, 1, 2)).assign(request=lambda t: t.index // 4)
    assert api.init(data=rows, label="y", group="request").config.label.task == "regression"
    assert api.init(data=rows, label="y").config.label.task == "multiclass"
    named = rows.rename(columns={"y": "action_type"})
    assert api.init(data=named, label="action_type", group="request").config.label.classes
