"""Redis with replicas: refusals, switches and deaths."""

import signal
from contextlib import closing

import numpy as np
import pytest

from hastings_worker.errors import StartupError, UnavailableError
from hastings_worker.settings import Settings
from hastings_worker.store import Idempotency, Store, durability
from hastings_worker.store.address import connect
from tests.support.faults import Witness
from tests.support.jobs import endless, wait_until, walk
from tests.support.replicas import Pair, WatchedPair
from tests.support.waiting import wait_for
from tests.worker.records import OWNER, commit, new_job, submit


def test_the_service_outlasts_refused_writes_and_follows_a_moving_address(start_server, tmp_path):
    with Pair(tmp_path) as pair:
        server = start_server(redis_url=pair.url)
        children, witness = server.children(), Witness(server.client)

        def refuse_writes():
            busy = witness.submit(endless())
            wait_until(server.client, busy, lambda job: job["status"] == "running")
            pair.primary.client.config_set("min-replicas-to-write", 2)
            reply = server.client.post("/v1/jobs", json=walk())
            assert (reply.status_code, "replicas" in reply.json()["detail"]) == (503, True)
            wait_for(lambda: any("more replicas" in event.get("cause", "") for event in server.events()))
            pair.primary.client.config_set("min-replicas-to-write", 0)
            witness.delete(busy)

        for fault in (refuse_writes, pair.switch_over, pair.fail_over):
            witness.submit(walk(thin=100_000))
            fault()
            witness.submit(walk())
            assert witness.judge() == []
        assert server.children() == children
        server.stop()
        assert "Traceback" not in server.log


def test_the_service_follows_a_sentinel_and_promises_nothing_on_a_deposed_primary(start_server, tmp_path):
    with WatchedPair(tmp_path) as pair:
        server = start_server(redis_url=pair.url)
        witness = Witness(server.client)
        witness.submit(walk(thin=100_000))
        pair.begin_switch()
        witness.submit(walk())
        wait_for(lambda: pair.primary.role() == "slave")
        assert witness.judge() == []
        server.stop()


def test_nothing_is_acknowledged_until_the_replica_has_it_nor_read_from_one(tmp_path, monkeypatch):
    monkeypatch.setattr(durability, "_LONGEST_LAG", 600)
    with Pair(tmp_path) as pair, closing(Store(Settings(redis_url=pair.url))) as store:
        once = Idempotency("key", b"request")
        pair.replica.process.send_signal(signal.SIGSTOP)
        with monkeypatch.context() as hasty:
            hasty.setattr(durability, "_PATIENCE_SECONDS", 1)
            # The second attempt finds the job stored, on the primary alone.
            for _ in range(2):
                with pytest.raises(UnavailableError, match="replicas"):
                    store.jobs.submit(OWNER, new_job(), once)
        pair.replica.process.send_signal(signal.SIGCONT)
        job_id = submit(store)
        pair.switch_over()
        with pytest.raises(UnavailableError):
            store.health()
        assert store.jobs.get(OWNER, job_id).status == "queued"


def test_nothing_goes_to_the_archive_that_the_replica_does_not_know_of(tmp_path, monkeypatch):
    monkeypatch.setattr(durability, "_LONGEST_LAG", 600)
    archive, draws = tmp_path / "archive", np.zeros((2, 200_000, 2))
    settings = {"archive_url": archive.as_uri(), "storage_bytes": "1GiB"}
    with (
        Pair(tmp_path, maxmemory="16mb") as pair,
        closing(Store(Settings(redis_url=pair.url, **settings))) as store,
    ):
        submit(store, draws=10**6)
        tasks = store.tasks("worker")
        commit(tasks, tasks.claim(), draws, done=False)
        written = sorted(archive.rglob("0"))
        assert written
        monkeypatch.setattr(durability, "_PATIENCE_SECONDS", 1)
        pair.replica.process.send_signal(signal.SIGSTOP)
        with pytest.raises(UnavailableError, match="replicas"):
            commit(tasks, tasks.claim(), draws, done=False)
        pair.replica.process.send_signal(signal.SIGCONT)
        assert sorted(archive.rglob("0")) == written


def test_a_sentinel_url_keeps_the_two_kinds_of_login_apart():
    pool = connect("rediss+sentinel://me:p%40ss@a,[::1]:7/jobs/3?sentinel_password=s").connection_pool
    sentinels = [sentinel.get_connection_kwargs() for sentinel in pool.sentinel_manager.sentinels]
    assert [(each["host"], each["port"], each["password"]) for each in sentinels] == [
        ("a", 26379, "s"),
        ("::1", 7, "s"),
    ]
    assert [pool.connection_kwargs[name] for name in ("username", "password", "db")] == ["me", "p@ss", 3]
    assert (pool.service_name, "SSL" in pool.connection_class.__name__) == ("jobs", True)
    for url in ("redis+sentinel://a:1", "redis+sentinel://a,/jobs", "redis+sentinel://a/jobs/first"):
        with pytest.raises(StartupError, match="NAME"):
            connect(url)
