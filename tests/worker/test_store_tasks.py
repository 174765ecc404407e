"""Leases, recovery and whose turn it is."""

import asyncio
from collections import Counter

import pytest

from hastings_worker.errors import LeaseLostError
from hastings_worker.settings import Settings
from hastings_worker.store import Changes, Failure
from hastings_worker.store.tasks import Effort
from tests.worker.records import BRIEFLY, OWNER, commit, conclude, new_job, run_to_end, submit

A_SLICE = Effort(0.1, go_on=False)


def outlast(store, silent):
    """Let the lease of the worker called `silent` run out, and sweep."""
    store.redis.zadd("hastings:workers", {silent: 0})
    # So that a stalled test machine doesn't look like an outage of Redis.
    store.redis.hset("hastings:totals", "swept_at", 2**40)
    return store.sweep()


def test_a_paused_worker_that_wakes_cannot_write(store):
    job_id, paused, other = submit(store), store.tasks("paused"), store.tasks("other")
    commit(paused, paused.claim(), 3, done=False, checkpoint=b"after three")
    stale = paused.claim()
    assert outlast(store, "paused") == [job_id]
    fresh = other.claim()
    assert other.checkpoint(fresh) == b"after three"
    blobs = store.redis.keys("hastings:blob:*")
    with pytest.raises(LeaseLostError):
        commit(paused, stale, 7, done=True)
    assert sorted(store.redis.keys("hastings:blob:*")) == sorted(blobs)
    paused.hand_back()
    assert store.health().queued_slices == 0
    commit(other, fresh, 2, done=False)
    assert store.jobs.get(OWNER, job_id).draws_available == 5


def test_a_commit_that_arrives_twice_counts_once(store):
    job_id, tasks = submit(store), store.tasks("worker")
    claim = tasks.claim()
    commit(tasks, claim, 3, done=False, effort=Effort(0.001, go_on=True))
    with pytest.raises(LeaseLostError):
        commit(tasks, claim, 3, done=False)
    assert store.jobs.get(OWNER, job_id).draws_available == 3


def test_a_worker_lingers_with_its_job_only_while_no_other_waits(store):
    job_id, tasks, lingering = submit(store), store.tasks("worker"), Effort(0.1, go_on=False, linger=True)
    claim = commit(tasks, tasks.claim(), 1, done=False, effort=lingering)
    assert claim.job == job_id
    other = submit(store)
    assert commit(tasks, claim, 1, done=False, effort=lingering) is None
    assert tasks.claim().job == other


def test_a_claim_whose_reply_was_lost_is_not_stuck(store):
    job_id, tasks = submit(store), store.tasks("worker")
    tasks.claim()
    assert tasks.claim().job == job_id


def test_an_outage_of_redis_costs_no_worker_its_lease(store):
    submit(store)
    busy = store.tasks("busy")
    claim = busy.claim()
    store.redis.zadd("hastings:workers", {"busy": 0})
    assert store.sweep() == []
    commit(busy, claim, 1, done=False)


def test_three_deaths_on_one_slice_fail_the_job_after_its_check(store):
    job_id, tasks = submit(store), store.tasks("worker")
    for _ in range(3):
        tasks.claim()
        tasks.recover("was killed")
        commit(tasks, tasks.claim(), 1, done=False)
    for _ in range(3):
        assert tasks.claim().shard == 0
        tasks.recover("was killed by signal 11")
    claim = tasks.claim()
    assert (claim.shard, claim.halted.code) == (None, "worker_crashed")
    assert "signal 11" in claim.halted.message

    tasks.commit_failure(claim, BRIEFLY, Failure("internal_error", "The check failed too."))
    job = store.jobs.get(OWNER, job_id)
    assert (job.status, job.error.code, job.draws_available) == ("failed", "worker_crashed", 3)


def test_workers_that_come_back_were_not_killed_by_their_slice(store):
    job_id, tasks = submit(store), store.tasks("worker")
    for _ in range(5):
        tasks.claim()
        assert outlast(store, "worker") == [job_id]
        tasks.renew()
    assert store.jobs.get(OWNER, job_id).status == "running"


def test_idle_workers_lend_their_cores_to_slices_on_their_own_machine(store):
    first, second, *idle = (store.tasks(f"here host {number}") for number in range(6))
    for tasks in (*idle, store.tasks("elsewhere host 0")):
        tasks.renew()
    submit(store, shards=(2, 2, 2))
    first.claim()
    claim = second.claim()
    assert (first.borrow_cores(2), first.borrow_cores(64), second.borrow_cores(64)) == (2, 3, 0)
    assert (first.borrow_cores(64), second.borrow_cores(64)) == (2, 1)
    commit(second, claim, 10, done=True)
    assert first.borrow_cores(64) == 4


def test_readers_see_the_draws_that_every_shard_has(store):
    job_id, tasks = submit(store, shards=(2, 2)), store.tasks("worker")
    seen = []
    for draws, done in ((7, False), (4, False), (3, True), (6, True)):
        commit(tasks, tasks.claim(), draws, done=done)
        seen.append(store.jobs.get(OWNER, job_id).draws_available)
    assert seen == [0, 4, 4, 10]
    assert store.jobs.get(OWNER, job_id).phase == "checking"
    conclude(tasks)


def test_a_small_job_passes_long_ones_and_a_batch(store):
    tasks = store.tasks("worker")
    for _ in range(3):
        submit(store, shards=(2,) * 64)
        commit(tasks, tasks.claim(), 1, done=False, effort=A_SLICE)
    store.batches.submit(OWNER, [new_job() for _ in range(1000)])
    small = submit(store)
    assert store.jobs.get(OWNER, small).waiting.position < 500
    assert small in [tasks.claim().job for tasks in map(store.tasks, map(str, range(500)))]


def test_a_new_job_goes_before_those_that_have_had_time(store):
    tasks = store.tasks("worker")
    submit(store, shards=(2,) * 64)
    commit(tasks, tasks.claim(), 1, done=False, effort=Effort(2, go_on=False))
    first, second = submit(store), submit(store)
    assert [job.waiting.position for job in store.jobs.get_some(OWNER, [first, second])[0]] == [1, 2]
    assert [run_to_end(store), run_to_end(store)] == [first, second]


def test_owners_share_the_workers_time_whatever_they_queue(store):
    tasks = store.tasks("worker")
    store.batches.submit("many", [new_job(shards=(2, 2)) for _ in range(200)])
    for _ in range(20):
        commit(tasks, tasks.claim(), 0, done=False, effort=A_SLICE)
    lone, turns = submit(store, "one"), Counter()
    for _ in range(100):
        claim = tasks.claim()
        turns[claim.job] += 1
        commit(tasks, claim, 0, done=False, effort=A_SLICE)
    assert 45 <= turns[lone] <= 55


def test_watchers_wake_for_their_own_job_and_after_a_cut(store, redis_url):
    async def watch():
        mine, other = new_job(), new_job()
        async with Changes(Settings(redis_url=redis_url)) as changes:
            with changes.watch(mine.id) as every, changes.watch(mine.id, endings_only=True) as endings:
                assert await every.wait(60)
                assert await endings.wait(60)
                store.jobs.submit(OWNER, mine)
                store.jobs.submit(OWNER, other)
                store.tasks("worker").claim()
                store.jobs.cancel(OWNER, other.id)
                assert await every.wait(60)
                assert not await endings.wait(0.05)
                store.jobs.cancel(OWNER, mine.id)
                assert await endings.wait(60)
                assert store.redis.client_kill_filter(_type="pubsub") == 1
                assert await endings.wait(60)

    asyncio.run(watch())
