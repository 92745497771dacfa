"""What only the C++ client has to guard against."""

import pytest

from . import builds
from .drivers import ProcessDriver, Refusal, tag_rows

pytestmark = pytest.mark.slow

ROWS = [{"x": 3}]

pytestmark = pytest.mark.system


@pytest.fixture
def client():
    driver = ProcessDriver(builds.cpp().driver)
    yield driver
    driver.close()


def test_a_child_scores_unless_its_parent_was_connected(client, scripted):
    client.connect(scripted.target, "model")
    assert client.call("fork", rows=tag_rows(ROWS)) == 0
    client.predict(ROWS)
    parent = scripted.peers[-1]
    assert client.call("fork", rows=tag_rows(ROWS)) == 1
    client.predict(ROWS)
    assert scripted.peers[-1] == parent


def test_a_header_is_sent_or_refused_and_never_aborts_the_program(client, scripted):
    seen = {}
    scripted.script = [lambda context: seen.update(context.invocation_metadata())]
    client.connect(scripted.target, "model", headers={"X-Token": "abc"})
    client.predict(ROWS)
    assert seen["x-token"] == "abc"
    for headers in ({"x token": "abc"}, {"x-token": "abc\n"}):
        with pytest.raises(Refusal, match="cannot be sent"):
            client.connect(scripted.target, "model", headers=headers)
