"""What is stored opens again: after a kill, from a backup, and in later releases."""

import time

import numpy as np
import pytest

import hastings_sampler.saving
from hastings_sampler import sample
from hastings_sampler.plan import make_plan
from hastings_sampler.spec import parse_spec
from hastings_worker.api_keys import LOCAL_OWNER
from hastings_worker.errors import FormatError
from hastings_worker.runner import Runner
from hastings_worker.settings import Settings
from hastings_worker.store import JobFilter, Store, connection
from hastings_worker.store.keys import FORMAT_VERSION
from hastings_worker.submission import prepare
from hastings_worker.supervision import backup
from tests.support.jobs import walk
from tests.support.servers import RedisServer, Workers, free_port
from tests.worker import stored_format
from tests.worker.records import OWNER, commit, submit


def drain(store):
    """Take turns in this process until nothing waits."""
    runner = Runner(store, store.tasks("worker"), Settings())
    while store.health().queued_slices:
        runner.take_turn()


def test_draws_outlast_the_expiry_that_they_were_staged_with(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "STAGING_SECONDS", 2)
    values = np.arange(40.0).reshape(2, 10, 2)
    with RedisServer(tmp_path) as redis:
        store = Store(Settings(redis_url=redis.url))
        job_id, tasks = submit(store), store.tasks("worker")
        commit(tasks, tasks.claim(), values, done=True)
        redis.kill()
        time.sleep(2.1)
        redis.start()
        assert np.array_equal(
            store.draws.read(store.jobs.get(OWNER, job_id), range(10), columns=[0, 1]), values
        )


def test_a_backup_keeps_what_is_deleted_while_it_is_made(tmp_path, monkeypatch):
    port, values = free_port(), np.arange(40.0).reshape(2, 10, 2)
    options = {"port": port, "bind": "127.0.0.1", "requirepass": "p@ss", "repl_diskless_sync_delay": 0}
    with RedisServer(tmp_path / "redis", **options) as redis:
        settings = Settings(
            redis_url=f"redis://:p%40ss@127.0.0.1:{port}", archive_url=(tmp_path / "a").as_uri()
        )
        store, snapshot = Store(settings), backup._snapshot
        job_id, tasks = submit(store), store.tasks("worker")
        commit(tasks, tasks.claim(), values, done=True)
        redis.client.config_set("maxmemory", 1)
        assert store.mover.move()
        redis.client.config_set("maxmemory", 0)
        monkeypatch.setattr(
            backup, "_snapshot", lambda *words: (snapshot(*words), store.jobs.delete(OWNER, job_id))
        )
        backup.back_up(settings, tmp_path / "backup")
        assert store.archive.empty_trash()
        assert list((tmp_path / "a").iterdir()) == []
    with RedisServer(tmp_path / "backup") as redis:
        store = Store(Settings(redis_url=redis.url))
        assert np.array_equal(
            store.draws.read(store.jobs.get(OWNER, job_id), range(10), columns=[0, 1]), values
        )


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_the_sample_of_each_format_opens_and_goes_on(store, version):
    seen = stored_format.load(stored_format.SAMPLES / f"{version}.jsonl", store.redis)
    store.check_server()
    job = store.jobs.get(LOCAL_OWNER, seen["ended"])
    assert store.draws.read(job, range(job.draws_available)).tolist() == seen["samples"]
    assert store.draws.read(job, range(job.burn_in_available), burn_in=True).tolist() == seen["burn_in"]
    assert store.jobs.summary(LOCAL_OWNER, job.id)["draws"] == 260
    assert store.draws.outline(job, range(1), column=0)[1, 0, 0] == np.max(seen["samples"][0][:256])
    assert store.jobs.page(LOCAL_OWNER, JobFilter("succeeded", {"kept": "yes"})).jobs == [job]
    assert store.datasets.table(LOCAL_OWNER, seen["dataset"])["y"].values.tolist() == [1.5, 2.5]
    assert job.statistics == ()
    for job_id, values in seen.get("sample_stats", {}).items():
        assert (
            store.draws.read(store.jobs.get(LOCAL_OWNER, job_id), range(4), columns=range(1, 8)).tolist()
            == values
        )

    store.jobs.extend(LOCAL_OWNER, job.id, 5)
    drain(store)
    assert store.jobs.get(LOCAL_OWNER, job.id).draws_available == 265
    assert store.batches.get(LOCAL_OWNER, seen["queued_batch"]).counts["succeeded"] == 1


def test_a_newer_format_is_refused_and_left_alone(store, redis_url, tmp_path):
    job_id = submit(store)
    store.redis.set("hastings:format", FORMAT_VERSION + 1)
    before = store.redis.info("persistence")["rdb_changes_since_last_save"]
    for attempt in (
        lambda: store.jobs.get(OWNER, job_id),
        lambda: submit(store),
        store.tasks("worker").claim,
    ):
        with pytest.raises(FormatError, match="Upgrade"):
            attempt()
    with pytest.raises(RuntimeError, match="Upgrade"), Workers(tmp_path, redis_url):
        pass
    assert store.redis.info("persistence")["rdb_changes_since_last_save"] == before


def test_another_engine_goes_on_from_the_last_draws_and_says_so(store, monkeypatch):
    raw = walk(draws=50, proposal={"kind": "gaussian", "scale": 1e-6})
    spec = parse_spec(raw)
    job_id = store.jobs.submit(OWNER, prepare(raw, spec, make_plan(spec)))
    drain(store)
    assert store.jobs.get(OWNER, job_id).notes == ()

    monkeypatch.setattr(hastings_sampler.saving, "__version__", "another")
    store.jobs.extend(OWNER, job_id, 20)
    drain(store)
    job = store.jobs.get(OWNER, job_id)
    draws = store.draws.read(job, range(70))
    assert (job.status, "another version" in job.notes[0]) == ("succeeded", True)
    assert np.array_equal(draws[:, :50], sample(raw).samples)
    assert np.abs(draws[:, 50] - draws[:, 49]).max() < 1e-4
