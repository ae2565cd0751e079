import pytest
from hypothesis import settings

from scd_client import Client
from scd_server.process import ServerProcess

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server_url():
    """A server that all tests share, so each needs stream names of its own."""
    with ServerProcess() as server:
        yield server.url


@pytest.fixture
def client(server_url):
    with Client(server_url) as client:
        yield client


@pytest.fixture
def own_server():
    """A server to kill(), stop() and start() again."""
    with ServerProcess() as server:
        yield server
