import numpy as np
import pytest

from widedeep.config import DataConfig
from widedeep.core import Field
from widedeep.core.example import encode_example
from widedeep.core.schema import REQUEST_ID
from widedeep.data.sources import open_source
from widedeep.evaluation.drift.requests import Requests

USER = [Field(name="user", kind="int64")]


def sizes(data, context=(), ids=()):
    """The rows of each request."""
    source = open_source(data)
    requests = Requests(context, ids, source.is_table)
    found = [requests.of(batch, None) for batch in source.batches(USER, DataConfig())]
    return np.unique(np.concatenate(found), return_counts=True)[1].tolist()


def test_runs_of_a_context_go_on_across_batches_but_not_for_ever():
    assert sizes({"user": np.arange(35_000) // 700}, ["user"]) == [700] * 50
    assert sizes({"user": [1, 1, 2, 1, *[3] * 2100]}, ["user"]) == [2, 1, 1, 1000, 1000, 100]


def test_a_logged_id_parts_two_requests_of_one_user():
    log = [
        encode_example([("user", "int64", [1]), (REQUEST_ID, "bytes", [n])])
        for n in (b"a", b"a", b"b")
    ]
    assert sizes(log, ["user"]) == [2, 1]


@pytest.mark.parametrize(
    ("users", "expected"),
    [
        ([5, 5, 5, 9, 9, 2], [3, 2, 1]),
        ([5] * 6, [1] * 6),
        ([1, 2, 5, 5, 5, 5], [1] * 6),
        ([None, None, 1, None, None, 2], [1] * 6),
    ],
    ids=["requests", "stuck", "stuck later", "gaps"],
)
def test_without_a_context_an_id_that_comes_in_runs_tells_requests(users, expected):
    assert sizes({"user": users}, ids=["user"]) == expected
