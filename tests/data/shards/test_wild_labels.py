import numpy as np
import pytest

from widedeep import api

ROWS = 20_000  # more than a batch
RANDOM = np.random.default_rng(0)
X, NORMAL = RANDOM.random(ROWS), RANDOM.normal(10, 3, ROWS)


def convert(labels, folder, *keys):
    return api.convert(input={"x": X, "y": labels}, label="y", output=folder, set=keys).rows


@pytest.mark.parametrize(
    ("rows", "value", "message"),
    [([0], 1e6, "row 1,.* 1000000.0 is far"), ([5, 19_000], -99999, "and 1 more are far")],
)
def test_a_wild_label_is_refused_with_its_row_unless_the_loss_is_given(
    rows, value, message, tmp_path
):
    labels = NORMAL.copy()
    labels[rows] = value
    with pytest.raises(api.WideDeepError, match=message):
        convert(labels, tmp_path)
    assert convert(labels, tmp_path, "label.loss=squared") == ROWS


@pytest.mark.parametrize(
    "labels",
    [np.exp(2 * (NORMAL - 10) / 3), np.where(X < 0.0005, NORMAL**3, 0), np.sort(NORMAL**5)],
)
def test_a_long_tail_is_not_wild(labels, tmp_path):
    assert convert(labels, tmp_path) == ROWS


@pytest.mark.parametrize("keys", [(), ("label.loss=poisson",), ("label.loss=tweedie",)])
def test_a_wild_count_is_refused_whether_its_loss_is_inferred_or_given(keys, tmp_path):
    labels = RANDOM.negative_binomial(1, 0.2, ROWS)
    labels[7] = 999_999
    with pytest.raises(api.WideDeepError, match=r"row 8,.*label\.keep_outliers=true"):
        convert(labels, tmp_path, *keys)
    assert convert(labels, tmp_path, *keys, "label.keep_outliers=true") == ROWS
