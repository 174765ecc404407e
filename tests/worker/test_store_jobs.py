"""What owners can do to jobs, batches and datasets."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from hastings_sampler.rounds import Round, Until
from hastings_sampler.table import Column
from hastings_worker import errors
from hastings_worker.settings import Settings
from hastings_worker.store import Idempotency, JobFilter, Store
from tests.worker.records import OWNER, commit, conclude, leftovers, new_job, run_to_end, submit

TABLE = {
    "x": Column("größe (cm)", "real", np.array([1.5, np.nan, -0.0]), flaw="Row 2 is empty."),
    "kind": Column("kind", "text", np.array([0.0, 1.0, 0.0]), levels=("a\nb", "c")),
}


def test_a_job_goes_from_queued_to_succeeded(store):
    job_id = submit(store, labels={"a": "b"})
    queued = store.jobs.get(OWNER, job_id)
    assert (queued.status, queued.waiting.reason, queued.acceptance_rate) == (
        "queued",
        "no_worker",
        [None, None],
    )
    assert store.jobs.summary(OWNER, job_id) is None

    run_to_end(store)
    job = store.jobs.get(OWNER, job_id)
    assert (job.status, job.progress, job.draws_available, job.passed) == ("succeeded", 1, 10, True)
    assert (job.waiting, job.phase, job.checking, job.error) == (None, None, False, None)
    assert (job.acceptance_rate, job.acceptance_rate_after_burn_in) == ([0.25] * 2, [0.5] * 2)
    assert job.created_at <= job.started_at <= job.ended_at
    assert job.revision > queued.revision
    assert store.jobs.spec(OWNER, job_id) == {"target": {}}
    assert store.jobs.summary(OWNER, job_id)["draws"] == 10
    assert store.redis.ttl(f"hastings:job:{job_id}") == -1
    assert {store.redis.ttl(name) for name in store.redis.keys("hastings:blob:*")} == {-1}


def test_another_owner_sees_and_changes_nothing(store):
    dataset = store.datasets.add(OWNER, TABLE, {}).id
    batch = store.batches.submit(OWNER, [new_job()])
    job_id = run_to_end(store)
    attempts = [
        *((getattr(store.jobs, name), job_id) for name in ("get", "spec", "summary", "cancel", "delete")),
        *((getattr(store.batches, name), batch.id) for name in ("get", "cancel", "delete")),
        *((getattr(store.datasets, name), dataset) for name in ("get", "table", "delete")),
        (store.jobs.extend, job_id, 5),
        (store.jobs.submit, new_job(dataset=dataset)),
    ]
    for method, *arguments in attempts:
        with pytest.raises(errors.NotFoundError):
            method("other", *arguments)
    assert store.jobs.page("other", JobFilter(batch=batch.id)).jobs == store.datasets.list("other") == []
    assert store.jobs.summaries("other", [job_id]) == [None]
    assert store.jobs.delete_ended("other", JobFilter()) == store.usage("other").own_bytes == 0


@pytest.mark.parametrize("name", ["", "a:b", "*", "\0", "é" * 1000])
def test_any_text_is_safe_as_an_id(store, name):
    submit(store)
    with pytest.raises(errors.NotFoundError):
        store.jobs.get(OWNER, name)
    assert store.jobs.page(OWNER, JobFilter(batch=name, labels={name: name})).jobs == []


def test_listing_pages_through_filters_newest_first(store):
    jobs = [new_job(labels={"half": str(n % 2), "third": str(n % 3)}) for n in range(4500)]
    ids = store.batches.submit(OWNER, jobs).jobs
    assert ids == tuple(new.id for new in jobs)
    wanted, found, cursor = JobFilter("queued", {"half": "0", "third": "1"}), [], None
    while (page := store.jobs.page(OWNER, wanted, cursor, limit=250)).next_cursor:
        found, cursor = found + page.jobs, page.next_cursor
    assert [job.id for job in found + page.jobs] == list(ids[4::6][::-1])
    assert len(page.jobs) == 250

    store.jobs.cancel_many(OWNER, [ids[0], *ids[1::2]])
    rare = store.jobs.page(OWNER, JobFilter("cancelled", {"half": "0"}))
    assert [job.id for job in rare.jobs] == [ids[0]]
    with pytest.raises(errors.LimitError, match="cursor"):
        store.jobs.page(OWNER, JobFilter(), "²")


@pytest.mark.parametrize(
    "wide",
    [
        lambda: new_job(shards=(1024,) * 64, draws=1),
        lambda: new_job(columns=4000),
        lambda: replace(new_job(), settings={"proposal": "x" * 1_000_000}),
    ],
    ids=["chains", "columns", "settings"],
)
def test_a_page_of_wide_jobs_ends_early_and_the_next_goes_on(store, wide):
    ids = store.batches.submit(OWNER, [wide() for _ in range(20)]).jobs
    first = store.jobs.page(OWNER, JobFilter())
    second = store.jobs.page(OWNER, JobFilter(), first.next_cursor)
    assert 10 < len(first.jobs) < 20
    assert ([job.id for job in first.jobs + second.jobs], second.next_cursor) == (list(ids[::-1]), None)
    assert store.jobs.get_some(OWNER, ["gone", *ids])[1] == 1 + len(first.jobs)


def test_labels_that_join_to_the_same_text_stay_apart(store):
    submit(store, labels={"a": "bc"})
    assert store.jobs.page(OWNER, JobFilter(labels={"ab": "c"})).jobs == []


def test_concurrent_retries_make_one_job(store):
    retry = Idempotency("key", b"body")
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: store.jobs.submit(OWNER, new_job(), retry), range(32)))
    assert [job.id for job in store.jobs.page(OWNER, JobFilter()).jobs] == list(ids)
    assert store.jobs.submit("other", new_job(), retry) not in ids
    with pytest.raises(errors.IdempotencyError):
        store.jobs.submit(OWNER, new_job(), Idempotency("key", b"another body"))
    with pytest.raises(errors.IdempotencyError):
        store.batches.submit(OWNER, [new_job()], retry)


def test_extending_continues_once_for_each_key(store):
    job_id = submit(store)
    with pytest.raises(errors.ConflictError):
        store.jobs.extend(OWNER, job_id, 5)
    run_to_end(store)
    with pytest.raises(errors.LimitError, match="1000000010 draws"):
        store.jobs.extend(OWNER, job_id, 10**9)
    for _ in range(2):
        store.jobs.extend(OWNER, job_id, 5, Idempotency("key", b"5"))
    job = store.jobs.get(OWNER, job_id)
    assert (job.status, job.goal, job.ended, job.passed) == ("queued", 15, False, None)
    claim = store.tasks("worker").claim()
    assert (claim.shard, claim.round, claim.checked, claim.seconds_spent) == (
        None,
        Round("check", 10, 1),
        10,
        0,
    )


def test_cancel_is_immediate_fences_workers_and_is_checked_afterwards(store):
    job_id, tasks = submit(store), store.tasks("worker")
    commit(tasks, tasks.claim(), 4, done=False)
    claim = tasks.claim()
    store.jobs.cancel(OWNER, job_id)
    with pytest.raises(errors.LeaseLostError):
        commit(tasks, claim, 4, done=False)
    job = store.jobs.get(OWNER, job_id)
    assert (job.status, job.draws_available, job.checking, job.passed) == ("cancelled", 4, True, None)

    conclude(tasks)
    job = store.jobs.get(OWNER, job_id)
    assert (job.status, job.checking, job.passed) == ("cancelled", False, True)
    assert store.usage(OWNER).own_bytes == job.stored_bytes


def test_deleting_leaves_nothing_behind(store):
    dataset = store.datasets.add(OWNER, TABLE, {})
    jobs = [new_job(dataset=dataset.id, labels={"n": str(n)}) for n in range(3)]
    batch = store.batches.submit(OWNER, jobs, Idempotency("key", b""))
    run_to_end(store)
    tasks = store.tasks("worker")
    commit(tasks, tasks.claim(), 4, done=False, burn_in=np.zeros((2, 3, 2)))
    claim = tasks.claim()
    assert store.batches.get(OWNER, batch.id).counts["succeeded"] == 1
    with pytest.raises(errors.ConflictError):
        store.datasets.delete(OWNER, dataset.id)

    assert store.jobs.delete_ended(OWNER, JobFilter(batch=batch.id)) == 1
    store.batches.delete(OWNER, batch.id)
    store.datasets.delete(OWNER, dataset.id)
    with pytest.raises(errors.LeaseLostError):
        commit(tasks, claim, 4, done=False)
    assert [name for name in leftovers(store) if not name.startswith(b"rq:")] == []
    assert store.usage(OWNER).reserved_bytes == store.health().queued_slices == 0
    assert set(store.metrics().jobs.values()) == {0}


def test_a_table_comes_back_as_it_went_in(store):
    first = store.datasets.add(OWNER, TABLE, {"rows": 3})
    large = {"y": Column("y", "real", np.arange(600_000.0)[::2])}
    second = store.datasets.add(OWNER, large, {})
    assert store.datasets.list(OWNER) == [second, first]
    assert store.datasets.get(OWNER, first.id).description == {"rows": 3}
    for dataset, table in ((first, TABLE), (second, large)):
        stored = store.datasets.table(OWNER, dataset.id)
        assert list(stored) == list(table)
        for name, column in table.items():
            assert vars(stored[name]) | {"values": 0, "rows": None} == vars(column) | {"values": 0}
            assert stored[name].values.tobytes() == column.values.tobytes()


def test_room_is_reserved_at_submission_and_freed_by_cancelling(redis_url):
    store = Store(Settings(redis_url=redis_url, storage_bytes=1_000_000))
    job_id = submit(store, draws=20_000)
    with pytest.raises(errors.StoreFullError, match=r"needs 630\.\d KiB .* is free.*thin.*delete"):
        submit(store, draws=20_000)
    with pytest.raises(errors.StoreFullError):
        store.batches.submit(OWNER, [new_job(), new_job(draws=20_000)])
    with pytest.raises(errors.StoreFullError):
        store.datasets.add(OWNER, {"y": Column("y", "real", np.zeros(50_000))}, {})
    assert store.usage(OWNER).jobs["queued"] == 1
    store.jobs.cancel(OWNER, job_id)
    submit(store, draws=20_000)
    with pytest.raises(errors.StoreFullError):
        store.jobs.extend(OWNER, job_id, 20_000)


def test_a_round_too_large_to_reserve_runs_until_the_room_is_gone(redis_url):
    store = Store(Settings(redis_url=redis_url, storage_bytes=1_000_000))
    submit(store, goal=Until())
    tasks = store.tasks("worker")
    commit(tasks, tasks.claim(), 10, done=True)
    conclude(tasks, Round("sample", 1_000_000, 1))
    assert store.usage(OWNER).reserved_bytes < 20_000
    for _ in range(4):
        commit(tasks, tasks.claim(), 10_000, done=False)
    claim = tasks.claim()
    assert (claim.round, claim.halted.code) == (Round("check", 40_010, 1), "precision_not_reached")


def test_burn_in_that_outgrows_the_store_fails_its_own_job(redis_url):
    store = Store(Settings(redis_url=redis_url, storage_bytes=1_000_000))
    job_id, tasks = submit(store), store.tasks("worker")
    commit(tasks, tasks.claim(), 0, done=False, burn_in=np.zeros((2, 600_000, 2)))
    assert store.jobs.get(OWNER, job_id).error.code == "storage_full"
    assert store.redis.keys("hastings:blob:*") == []


def test_queued_jobs_are_limited_for_each_owner(redis_url):
    store = Store(Settings(redis_url=redis_url, max_queued_jobs=2, max_batch_jobs=2))
    store.batches.submit(OWNER, [new_job(), new_job()])
    with pytest.raises(errors.QueueFullError, match="limit of 2"):
        submit(store)
    with pytest.raises(errors.LimitError):
        store.batches.submit("other", [new_job() for _ in range(3)])
    submit(store, "other")
