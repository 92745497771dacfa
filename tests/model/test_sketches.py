from itertools import combinations

import numpy as np
import pytest

from widedeep.model.sketches import RequestSample, ValueSketch, independent_rows


def test_a_sketch_by_hand():
    keys = np.array([5, 5, 5, -1, -1, 2**40 + 9, 7])
    sketch = ValueSketch.model_validate_json(
        ValueSketch.of(keys, np.array([1, 1, 1, 2, 2, 1, 2])).model_dump_json()
    )
    assert (sketch.repeats, sketch.size) == ({1: 2, 2: 1, 3: 1}, 7)
    assert (sketch.commonest_share, sketch.new_share) == pytest.approx((0.4, 0.3))
    assert sketch.independent_rows == 100 / 16
    assert sketch.holds(np.array([-1, 6, 2**40 + 9])).tolist() == [True, False, True]
    for size in range(1, 8):
        every_draw = [len(set(draw)) for draw in combinations(keys, size)]
        assert sketch.distinct_among(size) == pytest.approx(np.mean(every_draw))


def test_a_sample_keeps_one_row_of_some_requests_wherever_their_rows_lie():
    random, sample = np.random.default_rng(0), RequestSample(200, 2)
    requests = np.repeat(np.arange(1000), 1 + np.arange(1000) % 4)
    places = np.arange(len(requests)) - np.searchsorted(requests, requests)
    for part in np.array_split(random.permutation(np.stack([requests, places], 1)), 9):
        sample.add_rows(part[:, 0], part.__getitem__)
    kept, place = (sample.column(index)[0] for index in (0, 1))
    assert len(set(kept)) == 200 and 400 < kept.mean() < 600
    assert sample.weights.tolist() == (1 + kept % 4).tolist()
    assert set(place[kept % 4 == 3]) == {0, 1, 2, 3}
    assert independent_rows(np.full(20, 500)) == 20
