"""A store of format 1, left with a job half run, opens whole, however often its migration is cut short."""

from contextlib import closing

import numpy as np
import pytest

from hastings_worker import errors
from hastings_worker.api_keys import fingerprint
from hastings_worker.runner import Runner
from hastings_worker.settings import Settings
from hastings_worker.store import Store, migration
from hastings_worker.store.connection import Connection
from tests.support.servers import RedisServer
from tests.worker import stored_format
from tests.worker.records import leftovers

OWNER = fingerprint("old key")
SAMPLE = stored_format.SAMPLES / "1-unfinished.jsonl"


def start_and_die(store, monkeypatch, steps):
    """Gives whether it died, which it does if it comes to more than so many steps."""
    call, left = Connection.call, iter(range(steps))

    def mortal(*arguments, **request):
        if next(left, None) is None:
            raise errors.UnavailableError
        return call(*arguments, **request)

    with monkeypatch.context() as patch:
        patch.setattr(Connection, "call", mortal)
        patch.setattr(migration, "KEYS_PER_STEP", 4)
        try:
            store.check_server()
        except errors.UnavailableError:
            return True
    return False


def draws_of(store, job_id):
    job = store.jobs.get(OWNER, job_id)
    return store.draws.read(job, range(job.draws_available))


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path / "redis") as redis:
        yield redis


def test_it_opens_whole_after_a_kill_at_each_step(redis, tmp_path, monkeypatch):
    seen = stored_format.load(SAMPLE, redis.client)
    with closing(Store(Settings(redis_url=redis.url, archive_url=(tmp_path / "archive").as_uri()))) as store:
        steps = 2
        while start_and_die(store, monkeypatch, steps):
            assert redis.client.get("hastings:format") == b"2"
            steps += 1
            redis.kill()
            redis.start()
            store.redis.connection_pool.disconnect()
        assert steps > 4

        redis.client.config_set("maxmemory", 1)
        while store.mover.move():
            pass
        redis.client.config_set("maxmemory", "1gb")
        assert len(redis.client.keys("hastings:blob:*")) == 1, "all but the running job's checkpoint"
        assert {job: draws_of(store, job).tolist() for job in seen["samples"]} == seen["samples"]
        assert store.datasets.table(OWNER, seen["dataset"])["kind"].levels == ("a", "b")

        assert store.tasks("gone").recover("was killed") == seen["running"]
        redis.client.delete("hastings:struck:gone")
        store.jobs.extend(OWNER, seen["ended"], 5)
        runner = Runner(store, store.tasks("worker"), Settings())
        while store.health().queued_slices:
            runner.take_turn()
        for name, count in (("ended", 25), ("running", 120), ("queued", 50)):
            job = store.jobs.get(OWNER, seen[name])
            assert (job.status, job.error, job.draws_available) == ("succeeded", None, count)
        assert np.array_equal(draws_of(store, seen["running"])[:, :30], seen["samples"][seen["running"]])

        store.jobs.delete_many(OWNER, [seen["ended"], seen["running"], seen["queued"]])
        store.datasets.delete(OWNER, seen["dataset"])
        assert (leftovers(store), list((tmp_path / "archive").iterdir())) == ([], [])
        assert redis.client.hmget("hastings:totals", "reserved", "pinned", "archived") == [b"0"] * 3
