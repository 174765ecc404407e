"""Room for every key, and expiry."""

from dataclasses import replace

import numpy as np
import pytest

from hastings_sampler.rounds import Round, Until
from hastings_sampler.table import Column
from hastings_worker import errors
from hastings_worker.api_keys import fingerprint
from hastings_worker.settings import Settings
from hastings_worker.store import JobFilter, Store
from tests.support.servers import RedisServer
from tests.support.waiting import wait_for
from tests.worker.records import OWNER, commit, conclude, leftovers, new_job, run_to_end, submit

TABLE = {"y": Column("y", "real", np.zeros(3))}
KEYS = "a owner=owner, b owner=other, c owner=third"
MOMENT = 1e-6


def fill(add):
    """Add until the store refuses, and give its reason."""
    for _ in range(1000):
        try:
            add()
        except errors.StoreFullError as error:
            return str(error)
    pytest.fail("The store never filled.")


def test_by_default_no_key_can_take_the_room_of_the_others(redis_url):
    store = Store(Settings(redis_url=redis_url, api_keys=KEYS, storage_bytes=6_000_000))
    assert "delete jobs" in fill(lambda: submit(store, draws=3000))
    assert 3_890_000 < store.usage(OWNER).own_bytes <= store.usage(OWNER).quota_bytes == 4_000_000
    fill(lambda: submit(store, "other", draws=3000))
    assert store.usage("third").free_bytes >= 1_000_000
    submit(store, "third", draws=30_000)


def test_a_job_that_overruns_takes_nothing_from_the_others(redis_url):
    store = Store(Settings(redis_url=redis_url, api_keys=KEYS, storage_bytes=6_000_000))
    submit(store)
    tasks = store.tasks("worker")
    commit(tasks, tasks.claim(), 0, done=False, burn_in=np.zeros((2, 300_000, 2)))
    assert [store.usage(owner).free_bytes for owner in (OWNER, "other")] == [0, 1_000_000]


def test_one_who_has_nothing_is_not_told_to_delete_it(redis_url):
    store = Store(Settings(redis_url=redis_url, api_keys=KEYS, storage_bytes=6_000_000))
    assert "delete" not in fill(lambda: submit(store, draws=200_000))


def test_specs_that_cant_be_archived_leave_room_in_redis_for_the_others(tmp_path):
    with RedisServer(tmp_path, maxmemory="16mb") as redis:
        store = Store(Settings(redis_url=redis.url, api_keys=KEYS, archive_url=(tmp_path / "a").as_uri()))
        large = b'{"target": "%s"}' % (b"x" * 500_000)
        assert "can't be archived" in fill(lambda: store.jobs.submit(OWNER, replace(new_job(), spec=large)))
        store.jobs.submit("other", replace(new_job(draws=10_000_000), spec=large))


def test_a_job_under_until_stops_at_its_owners_quota(redis_url):
    store = Store(Settings(redis_url=redis_url, api_keys=KEYS, quota_bytes=1_000_000))
    submit(store, goal=Until())
    tasks = Store(Settings(redis_url=redis_url)).tasks("a worker that knows no keys")
    commit(tasks, tasks.claim(), 10, done=True)
    conclude(tasks, Round("sample", 1_000_000, 1))
    for _ in range(4):
        commit(tasks, tasks.claim(), 10_000, done=False)
    assert tasks.claim().halted.code == "precision_not_reached"


def test_raising_maxmemory_gives_room_at_once(tmp_path):
    with RedisServer(tmp_path, maxmemory="16mb") as redis:
        store = Store(Settings(redis_url=redis.url))
        with pytest.raises(errors.StoreFullError):
            submit(store, draws=1_000_000)
        redis.client.config_set("maxmemory", "64mb")
        submit(store, draws=1_000_000)


def test_the_entries_of_keys():
    keys = Settings(api_keys="plain words, YQ==  quota=2 KiB owner=ada, b owner=ada", quota_bytes=7)
    assert [key.secret for key in keys.keys] == ["plain words", "YQ==", "b"]
    assert keys.quotas() == {fingerprint("plain words"): 7, "ada": 2048}
    for wrong in (
        "qouta=1GB",
        "quota=lots",
        "quota=0",
        "owner=",
        "owner=a owner=b",
        "owner=a b",
        ", s3cret owner=a",
    ):
        with pytest.raises(ValueError, match="key") as refusal:
            Settings(api_keys=f"s3cret {wrong}")
        assert "s3cret" not in str(refusal.value)


def test_a_wide_batch_is_refused_early_or_holds_its_columns_once(redis_url):
    store = Store(Settings(redis_url=redis_url, storage_bytes=20_000_000))
    variants = (new_job(columns=9000) for _ in range(400))
    with pytest.raises(errors.StoreFullError, match="variant 13 "):
        store.batches.gather(OWNER, variants)
    first, second = store.batches.gather(OWNER, [new_job(columns=9000), new_job(columns=9000)])
    assert first.definition.columns is second.definition.columns
    ids = store.batches.submit(OWNER, [first, new_job(), second]).jobs
    assert [len(store.jobs.get(OWNER, job_id).columns) for job_id in ids] == [9000, 1, 9000]


def expire_all(store):
    while store.expire():
        pass
    return [job.id for job in store.jobs.page(OWNER, JobFilter()).jobs]


def test_nothing_expires_unless_asked(store):
    store.datasets.add(OWNER, TABLE, {})
    submit(store)
    run_to_end(store)
    assert not store.redis.exists("hastings:expiring")


def test_a_job_expires_only_once_it_has_ended(store):
    job_id = store.jobs.submit(OWNER, new_job(), expiry=MOMENT)
    assert expire_all(store) == [job_id]
    run_to_end(store)
    store.jobs.extend(OWNER, job_id, 5)
    assert (expire_all(store), store.jobs.get(OWNER, job_id).expires_at) == ([job_id], None)
    store.jobs.cancel(OWNER, job_id)
    wait_for(lambda: expire_all(store) == [])
    assert leftovers(store) == []


def test_an_expiry_can_be_taken_back_by_its_owner_alone(store):
    job_id = store.jobs.submit(OWNER, new_job(), expiry=MOMENT)
    run_to_end(store)
    with pytest.raises(errors.NotFoundError):
        store.jobs.expire("other", job_id, "never")
    store.jobs.expire(OWNER, job_id, "never")
    assert expire_all(store) == [job_id]


def test_a_dataset_outlasts_the_jobs_that_use_it(store):
    dataset = store.datasets.add(OWNER, TABLE, {}, MOMENT)
    job_id = submit(store, dataset=dataset.id)
    expire_all(store)
    assert store.datasets.list(OWNER) == [dataset]
    store.jobs.delete(OWNER, job_id)
    expire_all(store)
    assert leftovers(store) == []


def test_a_job_outlasts_those_that_are_reading_it(store):
    parent = store.jobs.submit(OWNER, new_job(), expiry=MOMENT)
    run_to_end(store)
    new = new_job()
    child = store.jobs.submit(OWNER, replace(new, definition=replace(new.definition, parent=parent)))
    assert expire_all(store) == [child, parent]
    run_to_end(store)
    store.jobs.expire(OWNER, parent, MOMENT)
    assert expire_all(store) == [child]
