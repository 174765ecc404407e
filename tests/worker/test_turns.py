"""Slices that overrun, on a real Redis. A heavy job is one whose slices begin by waiting at a pause point."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hastings_sampler import engine, sample
from hastings_sampler.pausing import Stopped, pause
from hastings_sampler.plan import make_plan
from hastings_sampler.spec import parse_spec
from hastings_worker import runner, turns
from hastings_worker.errors import LeaseLostError
from hastings_worker.referrals import refer
from hastings_worker.runner import Runner
from hastings_worker.settings import Settings
from hastings_worker.specs import SpecChecker, Terms
from hastings_worker.store import Failure
from hastings_worker.store.tasks import Effort
from hastings_worker.submission import prepare
from tests.support.jobs import ENDED, walk
from tests.support.waiting import wait_for
from tests.worker.records import OWNER

HEAVY = {"labels": {"weight": "heavy"}}


class Bench:
    """One worker, on a thread."""

    def __init__(self, store, **settings):
        self.store, self.open, self.over = store, threading.Event(), threading.Event()
        self.runner = Runner(store, store.tasks("worker"), Settings(slice_seconds=0.01, **settings))
        self.begun, self.unwound = [], []

    def run_slice(self, plan, *args, run=engine.run_slice, **keywords):
        try:
            self.begun.append(plan.seed)
            while plan.spec.labels and not self.open.wait(0.002):
                pause()
        except Stopped:
            self.unwound.append(plan.seed)
            raise
        return run(plan, *args, **keywords)

    def work(self):
        while not self.over.wait(0.002):
            self.runner.take_turn()

    def submit(self, raw):
        spec = parse_spec(raw)
        return self.store.jobs.submit(OWNER, prepare(raw, spec, make_plan(spec)))

    def job(self, job_id):
        return self.store.jobs.get(OWNER, job_id)

    def finish(self, job_id):
        wait_for(lambda: self.job(job_id).status in ENDED)
        return self.job(job_id)

    def assert_right(self, job_id, raw):
        job = self.finish(job_id)
        assert np.array_equal(self.store.draws.read(job, range(100), columns=[0]), sample(raw).samples)


@pytest.fixture
def bench(store, monkeypatch):
    bench = Bench(store)
    monkeypatch.setattr(engine, "run_slice", bench.run_slice)
    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(bench.work)
        yield bench
        bench.over.set()
        bench.open.set()
    working.result()


def test_a_small_job_passes_a_slice_of_the_same_model_which_then_goes_on(bench):
    heavy = bench.submit(walk(seed=2, **HEAVY))
    wait_for(lambda: bench.job(heavy).worker_seconds > 0)
    bench.assert_right(bench.submit(walk()), walk())
    assert bench.job(heavy).status == "running"
    bench.open.set()
    bench.assert_right(heavy, walk(seed=2))
    assert bench.unwound == []


def test_small_jobs_pass_more_heavy_ones_than_can_be_parked(bench, monkeypatch):
    monkeypatch.setattr(turns, "_MOST_PARKED", 2)
    heavy = {seed: bench.submit(walk(seed=seed, **HEAVY)) for seed in range(2, 6)}
    wait_for(lambda: all(bench.job(job_id).worker_seconds > 0 for job_id in heavy.values()))
    small = bench.submit(walk())
    wait_for(lambda: bench.job(small).status != "queued")
    assert len(bench.runner.scheduler._turns) <= 3
    bench.open.set()
    for seed, job_id in (heavy | {1: small}).items():
        bench.assert_right(job_id, walk(seed=seed))


def test_a_slice_is_unwound_when_its_job_is_cancelled_or_out_of_time(bench):
    cancelled = bench.submit(walk(seed=2, **HEAVY))
    wait_for(lambda: bench.begun)
    capped = bench.finish(bench.submit(walk(seed=3, draws=None, until={"max_seconds": 0.2}, **HEAVY)))
    assert capped.error.code == "precision_not_reached"
    bench.store.jobs.cancel(OWNER, cancelled)
    wait_for(lambda: set(bench.unwound) == set(bench.begun))
    wait_for(lambda: bench.runner.scheduler.seconds_stuck() <= 0)


def test_a_job_stops_in_time_for_its_check(bench, monkeypatch):
    monkeypatch.setattr(runner, "least_seconds", lambda chains, draws, columns: float(draws))
    job = bench.finish(bench.submit(walk(draws=None, until={"ess": 1e6, "max_seconds": 600})))
    assert (job.error.code, job.worker_seconds < 600) == ("precision_not_reached", True)
    assert job.draws_available > 0
    assert bench.store.jobs.summary(OWNER, job.id)["draws"] == job.draws_available


def test_the_large_model_of_a_deleted_job_is_freed(bench):
    target = {"variables": [{"name": "x", "shape": [1000]}], "model": "x ~ normal(0, 1)"}
    known, models = bench.runner.known, []
    jobs = [bench.submit(walk(target=target, seed=seed, draws=10, thin=10**9)) for seed in (2, 3)]
    for job_id in jobs:
        models.append(
            wait_for(lambda job_id=job_id: (x := known._jobs.get(job_id)) and weakref.ref(x.plan.compiled))
        )
    gc.disable()
    try:
        for job_id in jobs:
            bench.store.jobs.delete(OWNER, job_id)
        wait_for(lambda: known.tidy() or not any(model() for model in models))
    finally:
        gc.enable()


def test_only_the_running_task_is_blamed_for_a_death_and_a_parked_one_cannot_commit(store):
    bench, tasks = Bench(store), store.tasks("worker")
    first, second = bench.submit(walk()), bench.submit(walk())
    parked = tasks.claim()
    spent, running = tasks.switch(2.0, [parked.token], None, None)
    assert (parked.job, running.job, spent) == (first, second, {parked.token: 2.0})
    with pytest.raises(LeaseLostError):
        tasks.commit_failure(parked, Effort(0, False), Failure("internal_error", ""))
    assert tasks.recover("was killed") == second
    assert store.health().queued_slices == 2


def test_the_turn_that_checks_a_referred_job_goes_on_to_run_it(store, monkeypatch):
    monkeypatch.setattr(runner, "_EXPECTING_SECONDS", 60)
    bench, terms = Bench(store), Terms(OWNER, Settings().limits, (), text_is_factor=True)
    referral = store.jobs.submit(OWNER, refer(terms, SpecChecker.job, [walk()], 60))
    with ThreadPoolExecutor(1) as thread:
        turn = thread.submit(bench.runner.take_turn)
        assert bench.finish(referral).status == "succeeded"
        job = bench.submit(walk())
    turn.result()
    assert bench.job(job).status != "queued"
