import pytest

from . import builds
from .builds import COMPILED
from .drivers import ProcessDriver, PythonDriver
from .ranking_server import RankingServer
from .scripted_server import ScriptedServer


@pytest.fixture(scope="session")
def driver_of():
    """Each language's driver is built and started once a run."""
    started = {"python": PythonDriver()}

    def driver_of(language):
        if language not in started:
            started[language] = ProcessDriver(getattr(builds, language)().driver)
        return started[language]

    yield driver_of
    for driver in started.values():
        driver.close()


@pytest.fixture(params=["python", *COMPILED])
def client(request, driver_of):
    return driver_of(request.param)


@pytest.fixture(params=COMPILED)
def language(request):
    return request.param


@pytest.fixture
def compiled_client(language, driver_of):
    return driver_of(language)


@pytest.fixture
def scripted():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def ranker():
    with RankingServer() as server:
        yield server
