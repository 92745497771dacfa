"""scikit-learn's own checks. `make test-sklearn` runs them all, and `make test` the quick ones."""

from functools import partial

import numpy as np
import pytest
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import estimator_checks_generator

from widedeep import api

# The checks that must fail, and why. docs/scikit-learn.md sums them up.
CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Its weights leave nine rows, and a fit needs ten. With more it would still fail: rows are "
        "shuffled into batches and some are held out, so a weight of 2 is not a row given twice."
    ),
}
# These train nothing.
QUICK = {
    "check_all_zero_sample_weights_error",
    "check_classifiers_one_label",
    "check_classifiers_one_label_sample_weights",
    "check_classifiers_regression_target",
    "check_complex_data",
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_estimator_sparse_array",
    "check_estimator_sparse_matrix",
    "check_estimator_sparse_tag",
    "check_estimator_tags_renamed",
    "check_estimators_empty_data_messages",
    "check_estimators_unfitted",
    "check_fit1d",
    "check_fit2d_1sample",
    "check_get_params_invariance",
    "check_mixin_order",
    "check_no_attributes_set_in_init",
    "check_parameters_default_constructible",
    "check_requires_y_none",
    "check_set_params",
    "check_supervised_y_no_nan",
    "check_valid_tag_types",
}
# Both sides and the early stopping of a real model, without the searches that come before it.
SETTINGS = {"model.auto_crosses": False, "train.wide.learning_rate": 0.1, "train.max_steps": 96}


def cases():
    for kind in (api.WideDeepClassifier, api.WideDeepRegressor):
        for estimator, check in estimator_checks_generator(kind(hidden_units=(16,), set=SETTINGS)):
            name = getattr(check, "func", check).__name__
            marks = [] if name in QUICK else [pytest.mark.sklearn_checks, pytest.mark.slow]
            if reason := CANNOT_APPLY.get(name):
                marks.append(pytest.mark.xfail(reason=reason, raises=ValueError, strict=True))
            yield pytest.param(estimator, check, marks=marks, id=f"{kind.__name__}-{name}")


@pytest.mark.parametrize(("estimator", "check"), list(cases()))
def test_a_check_of_scikit_learn_passes(estimator, check, monkeypatch):
    if getattr(check, "func", check) is estimator_checks.check_methods_sample_order_invariance:
        # It asks for 1e-7, but a row's place in the batch can change a 32-bit float's last digits.
        close = partial(np.testing.assert_allclose, rtol=1e-4)
        monkeypatch.setattr(estimator_checks, "assert_allclose_dense_sparse", close)
    check(estimator)
