"""Sample statistics in the store, where only some shards, slices or names may have them."""

from contextlib import closing

import numpy as np
import pytest

from hastings_sampler.plan import make_plan
from hastings_sampler.spec import parse_spec
from hastings_worker.errors import NotFoundError, StoreFullError
from hastings_worker.settings import Settings
from hastings_worker.store import Store
from hastings_worker.submission import prepare
from tests.support.jobs import walk
from tests.worker.records import OWNER, commit, leftovers, new_job, submit

DIVERGING, ENERGY, DEPTH = 2, 3, 4


def test_draws_that_have_none_read_as_nan_and_nothing_is_left_behind(store):
    job_id, tasks = submit(store, draws=900, shards=(2, 2)), store.tasks("worker")
    energies = np.random.default_rng(1).normal(size=(4, 900))
    energies[2:], energies[:, 300:600] = np.nan, np.nan
    for _ in range(6):
        claim = tasks.claim()
        own = energies[2 * claim.shard :][:2, claim.stored["draws"] :][:, :300]
        statistics = {} if np.isnan(own).all() else {"diverging": own * 0, "energy": own}
        commit(tasks, claim, 300, done=claim.stored["draws"] == 600, statistics=statistics)
    job = store.jobs.get(OWNER, job_id)
    assert job.statistics == ("diverging", "energy")
    for draws in (range(900), range(310, 590), range(299, 601), range(300, 600), range(899, 900)):
        found = store.draws.read(job, draws, columns=[ENERGY, 0, DEPTH])
        np.testing.assert_array_equal(found[..., 0], energies[:, draws])
        assert (found[..., 1] == 0).all()
        assert np.isnan(found[..., 2]).all()
    store.jobs.delete(OWNER, job_id)
    assert [name for name in leftovers(store) if not name.startswith(b"rq:")] == []
    assert store.usage(OWNER).reserved_bytes == 0
    with pytest.raises(NotFoundError):
        store.draws.read(job, range(10), columns=[DIVERGING])


@pytest.fixture
def small_store(redis_url):
    with closing(Store(Settings(redis_url=redis_url, storage_bytes=40_000_000))) as store:
        yield store


def test_a_job_that_is_sure_to_have_them_needs_room_when_it_is_submitted(small_store):
    def new(kind):
        spec = parse_spec(raw := walk(proposal={"kind": kind}, draws=500_000))
        return prepare(raw, spec, make_plan(spec, verify=False))

    with pytest.raises(StoreFullError):
        small_store.jobs.submit(OWNER, new("nuts"))
    small_store.jobs.submit(OWNER, new("auto"))


@pytest.mark.parametrize(("draws", "code"), [(200_000, None), (1_000_000, "storage_full")])
def test_any_other_reserves_it_with_its_first_slice(small_store, draws, code):
    job_id, tasks = small_store.jobs.submit(OWNER, new_job(draws)), small_store.tasks("worker")
    commit(tasks, tasks.claim(), 10, done=False, statistics={"diverging": np.zeros((2, 10))})
    error = small_store.jobs.get(OWNER, job_id).error
    assert (error and error.code) == code
    assert (small_store.usage(OWNER).reserved_bytes > 8 * 2 * 8 * draws) == (code is None)
