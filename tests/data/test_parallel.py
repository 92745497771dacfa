import threading

import pytest

from widedeep.data.parallel import reading_ahead


def test_reading_begins_at_once_keeps_to_its_count_and_ends_with_the_block():
    read, has_three = [], threading.Event()

    def items():
        for number in range(100):
            read.append(number)
            if len(read) == 3:
                has_three.set()
            yield number

    with reading_ahead(items(), 3) as ahead:
        assert has_three.wait(30)
        assert [next(ahead), next(ahead)] == [0, 1]
    assert read in ([0, 1, 2], [0, 1, 2, 3], [0, 1, 2, 3, 4])


def test_an_error_comes_after_the_items_before_it():
    with reading_ahead((6 // number for number in (1, 2, 0, 3)), 10) as ahead:
        assert [next(ahead), next(ahead)] == [6, 3]
        with pytest.raises(ZeroDivisionError):
            next(ahead)
