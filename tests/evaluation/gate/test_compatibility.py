from types import SimpleNamespace

import pytest

from widedeep.config import Config, schema_of
from widedeep.core import Field
from widedeep.core.tasks import Regression
from widedeep.evaluation.gate.checks import ALLOWANCES, waived
from widedeep.evaluation.gate.compatibility import compatibility_checks


def model(default="predict", label_offset=0, **keys):
    label = {"column": "y", "task": "regression", "kind": "int64", "offset": label_offset}
    config = Config.from_dict({"label": label, "features": {"x": {"kind": "int64", **keys}}})
    metadata = SimpleNamespace(default_signature=default)
    return SimpleNamespace(
        task=Regression(),
        signatures={"serving_default": ["examples"]},
        outputs={},
        labels=["y"],
        schema=schema_of(config),
        metadata=metadata,
        feature_type=lambda name: config.features[name].type,
    )


@pytest.mark.parametrize(
    ("keys", "passes", "detail"),
    [
        ({"type": "date", "date_format": "%s"}, True, "1 features"),
        ({"type": "date", "date_format": "%Y%m%d"}, True, "1 features"),
        ({"type": "date"}, False, "int64 seconds, live int64"),
        ({"type": "categorical"}, True, "in `features`: x"),
    ],
)
def test_a_live_integer_may_become_a_date_or_an_id_that_is_sent_alike(keys, passes, detail):
    *_, check = compatibility_checks(model(**keys), model(type="numeric"))
    assert check.passed == passes
    assert detail in check.detail


@pytest.mark.parametrize(("default", "passes"), [("regression", True), ("predict", False)])
def test_the_default_signature_must_stay(default, passes):
    checks = compatibility_checks(
        model(default, type="numeric"), model("regression", type="numeric")
    )
    assert [check.name for check in checks if not check.passed] == ["default signature kept"] * (
        not passes
    )


@pytest.mark.parametrize(
    ("new", "old", "refusals"),
    [
        ({"user": True, "added": True}, {"user": True, "dropped": True}, []),
        ({"user": True, "x": False}, {"user": False, "x": False}, []),
        ({"user": True, "x": True}, {"user": True, "x": False}, ["features.x.context=false"]),
        ({"user": True, "x": False}, {"user": True, "x": True}, ["features.x.context=true"]),
        ({"user": False}, {"user": True}, ["rank would go", "features.user.context=true"]),
    ],
)
def test_a_feature_stays_in_its_part_of_a_rank_request(new, old, refusals):
    def ranker(is_context):
        made = model(type="numeric")
        fields = [Field(name=name, kind="int64") for name in is_context]
        context = [name for name in is_context if is_context[name]]
        made.schema = made.schema.model_copy(update={"features": fields, "context": context})
        made.feature_type = lambda name: "numeric"
        made.signatures = {"rank": ["examples"]} if context else {}
        return made

    checks = compatibility_checks(ranker(new), ranker(old))
    details = [check.detail for check in checks if not check.passed]
    assert all(refusal in detail for refusal, detail in zip(refusals, details, strict=True))
    allowed, _ = waived(compatibility_checks(ranker(new), ranker(old)), ["context", "signatures"])
    assert all(check.passed for check in allowed)


def export(outputs, ours=True, default="predict"):
    made = model(default, type="numeric")
    made.outputs = outputs | {"serving_default": outputs[default]}
    made.signatures = {key: ["examples" if key == "predict" else "inputs"] for key in outputs}
    made.signatures["serving_default"] = made.signatures[default]
    made.metadata, made.schema = (made.metadata, made.schema) if ours else (None, None)
    return made


OUTPUTS = {
    "predict": ["logits", "logistic"],
    "classification": ["scores"],
    "regression": ["outputs"],
}


@pytest.mark.parametrize("default", ["classification", "regression"])
def test_replacing_an_estimator_must_keep_its_default_signature(default):
    estimator = export(OUTPUTS, ours=False, default=default)
    assert all(
        check.passed for check in compatibility_checks(export(OUTPUTS, default=default), estimator)
    )
    (refusal,) = [c for c in compatibility_checks(export(OUTPUTS), estimator) if not c.passed]
    assert refusal.allowance == "default_signature"
    assert f"--default_signature {default} " in refusal.detail


def test_callers_of_plain_features_cannot_take_another_set_of_them():
    live, candidate = (model("features", type="numeric") for _ in range(2))
    live.signatures, candidate.signatures = ({"serving_default": n} for n in (["x"], ["x", "new"]))
    (refusal,) = [check for check in compatibility_checks(candidate, live) if not check.passed]
    assert refusal.allowance == "default_signature" and refusal.detail.endswith("differ in new")


@pytest.mark.parametrize(
    ("candidate", "allowance", "detail"),
    [
        (export(OUTPUTS | {"predict": ["logits"]}), "outputs", "logistic of predict would go"),
        (export({"predict": OUTPUTS["predict"]}), "signatures", "classification, regression would"),
        (export(OUTPUTS, default="regression"), "default_signature", "--default_signature predict"),
    ],
)
@pytest.mark.parametrize("ours", [True, False])
def test_a_break_is_refused_unless_it_is_allowed_by_name(candidate, allowance, detail, ours):
    checks = list(compatibility_checks(candidate, export(OUTPUTS, ours)))
    others, needed = waived(checks, ALLOWANCES.keys() - {allowance})
    (refusal,) = [check.detail for check in others if not check.passed]
    assert detail in refusal and refusal.endswith(f"--allow {allowance}") and not needed
    allowed, needed = waived(checks, ALLOWANCES)
    assert all(check.passed for check in allowed) and needed == [allowance]


@pytest.mark.parametrize(
    ("new", "old", "advice"),
    [
        ({"kind": "float"}, {}, "--set features.x.kind=int64, which takes fractions too"),
        ({"offset": 9}, {"kind": "float"}, "--set features.x.kind=float --set features.x.offset=0"),
        ({"label_offset": 9}, {}, "float64, live float32; train with --set label.offset=0"),
        ({}, {"label_offset": 9}, "float32, live float64; train with --set label.offset=9"),
    ],
)
def test_a_change_in_the_type_of_a_number_is_refused_with_the_way_back(new, old, advice):
    checks = compatibility_checks(model(type="numeric", **new), model(type="numeric", **old))
    (refusal,) = [check.detail for check in checks if not check.passed]
    assert refusal.endswith(advice)


def test_a_version_that_takes_fractions_may_replace_one_that_does_not():
    live = model(type="numeric")
    live.schema = live.schema.model_copy(update={"features": [Field(name="x", kind="int64")]})
    assert all(check.passed for check in compatibility_checks(model(type="numeric"), live))
