from datetime import UTC, datetime

import numpy as np
import pytest
import tensorflow as tf

from widedeep.core.dates import digit_count, integer_seconds, read_digits

FORMATS = ["%Y%m%d", "%d%m%Y", "%y%m%d%H", "%Y%m%d%H", "%Y%m%d%H%M%S", "%Y%m"]


@pytest.mark.parametrize("date_format", FORMATS)
def test_integers_are_read_as_strptime_reads_their_digits(date_format):
    random = np.random.default_rng(0)
    moments = [datetime.fromtimestamp(s, UTC) for s in random.integers(1e8, 3e9, 500).tolist()]
    texts = [moment.strftime(date_format) for moment in moments]
    expected = [datetime.strptime(t, date_format).replace(tzinfo=UTC).timestamp() for t in texts]
    numbers = np.array(list(map(int, texts)))
    assert integer_seconds(numbers, date_format, np.where).tolist() == expected
    assert integer_seconds(tf.constant(numbers), date_format, tf.where).numpy().tolist() == expected
    assert digit_count(date_format) == len(texts[0])


@pytest.mark.parametrize("date_format", [*FORMATS, "%y%m%d%H%M", "%s", None])
def test_seconds_of_our_time_stay_seconds(date_format):
    seconds = np.append(np.random.default_rng(0).integers(2e8, 1.96e9, 100_000), -(2**63))
    assert (integer_seconds(seconds, date_format, np.where) == seconds).all()


def test_a_day_that_does_not_exist_is_no_date():
    days = np.array([20240229, 20230229, 19000229, 20241301, 20240100, 20240431, -20240101])
    assert read_digits(days, "%Y%m%d", np.where)[0].tolist() == [True] + [False] * 6
