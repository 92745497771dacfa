"""The layers' quicker forms for training, against plain NumPy."""

import numpy as np
import pytest
import tensorflow as tf

from widedeep.model.layers import Curves, Dense


@pytest.mark.parametrize("bins", [4, 300])  # summed by a product, and by a cumulative sum
def test_a_curve_is_the_centred_sum_of_its_rises(bins):
    random, shares = np.random.default_rng(0), np.append(np.full(bins, 1 / bins), 0)
    layer = Curves("curves", 2, np.float32([shares]), 3, [False])
    layer.rises.assign(rises := random.normal(size=(2, 1, bins + 1, 3)))
    cells, fractions = random.integers(0, bins, 20), random.random(20)
    slopes = rises[:, 0, :bins] / bins**0.5
    starts = np.cumsum(slopes, 1) - slopes
    expected = (starts - starts.mean(1, keepdims=True))[:, cells]
    expected += slopes[:, cells] * fractions[:, None]
    points = layer(
        tf.constant(np.int32(cells[:, None])), tf.constant(np.float32(fractions[:, None]))
    )
    np.testing.assert_allclose(points, expected.reshape(40, 3), atol=1e-5)


def test_members_apart_each_take_their_own_weights():
    random, layer = np.random.default_rng(0), Dense("dense", 3, {"a": 2, "b": 5}, 4, seed=0)
    layer.bias.assign(bias := random.normal(size=(3, 1, 4)))
    inputs = np.float32(random.normal(size=(3, 6, 7)))
    expected = inputs @ np.concatenate([part.numpy() for part in layer.kernels], 1) + bias
    np.testing.assert_allclose(layer.apart(tf.unstack(inputs)), expected, atol=1e-5)
