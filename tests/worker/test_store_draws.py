"""Whatever the shape and the slicing, reading gives what indexing the whole array would."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from hastings_sampler.diagnostics import Evidence, check
from hastings_sampler.rounds import STATISTICS
from hastings_worker.errors import NotFoundError
from hastings_worker.store import OUTLINE_DRAWS
from hastings_worker.store import draws as draws_module
from tests.worker.records import OWNER, commit, submit


def store_array(store, shards, draws, columns, slices, random):
    """Gives the job, and all its values with the log density last."""
    values = random.standard_normal((draws, columns + 1, sum(shards))).transpose(2, 0, 1)
    job_id, tasks = submit(store, draws=draws, shards=shards, columns=columns), store.tasks("worker")
    first_chains = np.cumsum((0, *shards))
    cuts = [pairwise([0, *sorted(random.integers(0, draws, slices - 1).tolist()), draws]) for _ in shards]
    for _ in range(slices * len(shards)):
        claim = tasks.claim()
        start, stop = next(cuts[claim.shard])
        part = values[first_chains[claim.shard] : first_chains[claim.shard + 1], start:stop]
        commit(tasks, claim, part, burn_in=-part, done=stop == draws)
    return store.jobs.get(OWNER, job_id), values


def pick(random, size):
    """A stretch, an increasing selection, or any numbers with repeats."""
    start = random.integers(size)
    anyhow = random.integers(0, size, random.integers(1, 8)).tolist()
    return [range(start, random.integers(start, size) + 1), sorted(set(anyhow)), anyhow][random.integers(3)]


@pytest.mark.parametrize(
    ("shards", "draws", "columns", "slices"),
    [
        ((1,), 300_000, 1, 2),
        ((8, 8, 3), 20_000, 4, 3),
        ((4, 4), 3000, 30, 2),
        ((3, 2), 500, 2, 40),
        ((1024,) * 64, 6, 1, 2),
        ((2,), 5, 100_000, 2),
    ],
)
def test_reads_equal_indexing(store, monkeypatch, shards, draws, columns, slices):
    random = np.random.default_rng(draws)
    job, values = store_array(store, shards, draws, columns, slices, random)
    assert np.array_equal(store.draws.read(job, range(draws)), values[:, :, :-1])
    monkeypatch.setattr(draws_module, "PIECE_VALUES", 50_000)
    for trial in range(25):
        chains, wanted, start = (
            pick(random, sum(shards)),
            pick(random, columns + 1),
            int(random.integers(draws)),
        )
        span = range(start, int(random.integers(start, draws)) + 1)
        options = {"chains": chains, "columns": wanted, "burn_in": trial % 5 == 0}
        expected = values[np.ix_(chains, span, wanted)] * (-1 if options["burn_in"] else 1)
        assert np.array_equal(store.draws.read(job, span, **options), expected)
        pieces = [piece.values for piece in store.draws.stream(job, span, **options)]
        assert b"".join(piece.data for piece in pieces) == expected.tobytes()
        assert max(piece.size for piece in pieces) <= max(50_000, len(wanted))


@pytest.mark.parametrize(("shards", "columns"), [((8,), 19), ((16,), 9)])
def test_one_column_or_one_chain_is_read_without_the_rest(store, shards, columns):
    job, _ = store_array(store, shards, 10_000, columns, 1, np.random.default_rng(0))
    for selection in ({"columns": [3]}, {"chains": [5]}):
        before = store.redis.info("stats")["total_net_output_bytes"]
        values = store.draws.read(job, range(10_000), **selection)
        assert store.redis.info("stats")["total_net_output_bytes"] - before < 1.2 * values.nbytes


@pytest.mark.parametrize(("shards", "columns", "slices"), [((2, 1), 3, 4), ((9, 5), 1, 30), ((1,), 1, 200)])
def test_an_outline_equals_that_of_the_draws(store, shards, columns, slices):
    random = np.random.default_rng(slices)
    job, values = store_array(store, shards, 40 * OUTLINE_DRAWS + 9, columns, slices, random)
    for _ in range(20):
        runs, chains, column = (
            range(*sorted(random.integers(0, 41, 2).tolist())),
            pick(random, job.chains),
            int(random.integers(columns + 1)),
        )
        cut = values[chains, : 40 * OUTLINE_DRAWS, column].reshape(len(chains), 40, OUTLINE_DRAWS)[
            :, runs.start : runs.stop
        ]
        low, high, total = store.draws.outline(job, runs, column=column, chains=chains)
        assert np.array_equal(low, cut.min(axis=2))
        assert np.array_equal(high, cut.max(axis=2))
        assert np.allclose(total, cut.sum(axis=2), rtol=0, atol=1e-11)
        assert np.array_equal(
            store.draws.outline(job, runs, column=column, chains=chains, burn_in=True)[0], -high
        )


def test_a_check_passes_over_low_densities_and_finds_the_same_best_draw(store, monkeypatch):
    monkeypatch.setattr(check, "STEP_VALUES", 3 * 700)
    job, values = store_array(store, (2, 1), 30_009, 1, 4, np.random.default_rng(0))
    searched = []

    def read(columns, draws):
        searched.extend(draws if 1 in columns else ())
        return store.draws.read(job, draws, columns=columns)

    evidence = Evidence(
        job.columns, job.discrete, 1, 3, 30_009, ceiling=partial(store.draws.ceiling, job, 30_009)
    )
    best = check.check_slice(evidence, read, None, seconds=np.inf)["best"]
    assert [*best["values"].values(), best["log_density"]] == max(
        values.reshape(-1, 2).tolist(), key=lambda x: x[1]
    )
    assert len(searched) < 15_000


def test_draws_that_are_not_there_are_never_made_up(store):
    job, _ = store_array(store, (2,), 10, 1, 2, np.random.default_rng(0))
    assert store.draws.read(job, range(10, 10)).shape == (2, 0, 1)
    with pytest.raises(NotFoundError):
        store.draws.read(job, range(5, 11))
    with pytest.raises(IndexError):
        store.draws.read(job, range(5), columns=[2 + len(STATISTICS)])
    store.jobs.delete(OWNER, job.id)
    with pytest.raises(NotFoundError):
        store.draws.read(job, range(5))
