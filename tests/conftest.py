"""Fixtures for a real Redis and a live `hastings serve`."""

import gc
from contextlib import ExitStack, closing

import pytest

from hastings_worker.settings import Settings
from hastings_worker.store import Store
from tests.support.servers import RedisServer, Server


def pytest_collection_finish():
    """Or each full collection would go through every test and every library."""
    gc.freeze()


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as redis:
        yield redis


@pytest.fixture
def redis_url(shared_redis):
    """An empty Redis."""
    shared_redis.client.flushall()
    return shared_redis.url


@pytest.fixture
def store(redis_url):
    with closing(Store(Settings(redis_url=redis_url))) as store:
        yield store


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server with two workers and no keys, which other tests use too."""
    with Server(tmp_path_factory.mktemp("server"), workers=2) as server:
        yield server


@pytest.fixture
def start_server(tmp_path_factory):
    """Starts a server of the test's own, with the settings given and by default one worker."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Server(tmp_path_factory.mktemp("server"), **settings))
