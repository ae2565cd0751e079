import uuid

import httpx
import pytest

from tests.postgres import Postgres
from tests.programs import require


@pytest.fixture(scope="session")
def postgres():
    require("initdb")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "scd.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session")
def http(server_url):
    with httpx.Client(base_url=server_url, timeout=120, trust_env=False) as client:
        yield client


@pytest.fixture
def path():
    """Of a stream that does not exist yet."""
    return f"/v1/streams/{uuid.uuid4().hex}"
