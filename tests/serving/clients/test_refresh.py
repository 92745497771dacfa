"""A server comes back with another model under the same version number.

A client looks for that every 10 seconds, so one fixture starts them all, to wait together.
"""

import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from widedeep.serving.clients.python import refresher

from . import builds
from .drivers import ProcessDriver, PythonDriver, Refusal
from .scripted_server import ScriptedServer, failing, schema_with

pytestmark = pytest.mark.slow

ROWS = [{"x": 3}]
REFUSALS = {"failed": "INTERNAL", "denied": "UNAUTHENTICATED"}


def start(stack, command, case):
    server = stack.enter_context(ScriptedServer())
    client = ProcessDriver(command) if command else PythonDriver()
    stack.callback(client.close)
    client.connect(server.target, "model")
    client.predict(ROWS)
    run = SimpleNamespace(server=server, client=client, asked=threading.Event(), meanwhile=None)

    def refresh(context):
        if case == "held":  # a request that waited for the refresh would never be answered
            run.meanwhile = client.predict(ROWS)["kind"], context.is_active()
        run.asked.set()
        if case in REFUSALS:
            failing(REFUSALS[case])(context)

    server.schemas = {1: schema_with("decimal" if case == "unreadable" else "float")}
    server.metadata_script = [refresh] * (100 if case in REFUSALS else 1)
    return run


@pytest.fixture(scope="module", params=["python", *builds.COMPILED])
def refreshed(request):
    """A language's cases start together, as each waits for a refresh."""
    command = None if request.param == "python" else getattr(builds, request.param)().driver
    with ExitStack() as stack:
        # The Python client's first refresh comes sooner. Its next one keeps the usual interval.
        with patch.object(refresher, "_INTERVAL_SECONDS", 1.0):
            runs = {case: start(stack, command, case) for case in ("held", "unreadable", *REFUSALS)}

        def refreshed(case):
            assert runs[case].asked.wait(60)
            return runs[case]

        yield refreshed


def outcome_after_change(client):
    for _ in range(500):  # well before the next refresh
        try:
            if (kind := client.predict(ROWS)["kind"][0]) != "int64_list":
                return kind
        except Refusal as refusal:
            return str(refusal)
        time.sleep(0.01)
    return "unchanged"


def test_requests_go_on_during_a_refresh_which_then_finds_the_new_model(refreshed):
    run = refreshed("held")
    assert run.meanwhile == (["int64_list"], True)
    assert outcome_after_change(run.client) == "float_list"


def test_a_failed_refresh_fails_no_request(refreshed):
    run = refreshed("failed")
    assert [run.client.predict(ROWS)["version"] for _ in range(20)] == [1] * 20


def test_a_schema_that_cannot_be_read_stops_the_scoring(refreshed):
    assert "unknown kind" in outcome_after_change(refreshed("unreadable").client)


def test_a_refresh_that_is_denied_is_left_to_the_next_request(refreshed):
    assert outcome_after_change(refreshed("denied").client).startswith("UNAUTHENTICATED")
