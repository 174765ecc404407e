import uuid

import pytest

from tests.service.api.calls import ENDLESS, submit
from tests.support.servers import Server


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture
def label():
    """A value that no other job on a shared server has."""
    return uuid.uuid4().hex


@pytest.fixture
def endless(client):
    """The address of a job that runs until the test ends."""
    path = f"/v1/jobs/{submit(client, ENDLESS)['id']}"
    yield path
    client.delete(path)


@pytest.fixture(scope="session")
def idle(tmp_path_factory):
    """A server with no workers, so its jobs stay queued."""
    with Server(tmp_path_factory.mktemp("idle"), workers=0) as server:
        yield server
