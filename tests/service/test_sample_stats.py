"""Each draw's divergence, energy and the like, from the workers to every way of reading them."""

import io

import arviz
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hastings_sampler import sample
from hastings_sampler.rounds import STATISTICS
from hastings_service.client import ApiError, Client
from tests.support.jobs import walk

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:arviz")

# Past 2 it has a cliff, on which some trajectories diverge. Its variable has the name of a statistic.
CLIFF = {"variables": [{"name": "energy"}], "log_density": "-energy^2 / 2 - 1e9 * maximum(energy - 2, 0)^2"}
SPEC = {"target": CLIFF, "proposal": {"kind": "nuts"}, "chains": 3, "draws": 400, "seed": 1}


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture(scope="module")
def job(client):
    return client.run(SPEC | {"draws": 300}).extend(100).wait()


@pytest.fixture(scope="module")
def expected():
    return sample(SPEC).sample_stats


def test_they_mean_what_stan_s_do():
    normal = {"variables": [{"name": "x", "shape": [4]}], "log_density": "-sum(x^2) / 2"}
    stats = sample(SPEC | {"target": normal, "draws": 2000, "derived": {"y": "x[0]"}}).sample_stats
    kinetic = stats["energy"] + stats["lp"]
    assert kinetic.min() > 0
    assert (kinetic.mean(), kinetic.var()) == pytest.approx((2, 2), rel=0.15)
    assert (2 ** stats["tree_depth"] - 1 <= stats["n_steps"]).all()
    assert 0.7 < stats["acceptance_rate"].mean() < 1
    assert (stats["step_size"] > 0).all()
    assert not stats["diverging"].any()


def test_a_thinned_job_keeps_those_of_the_kept_steps(expected):
    for name, values in sample(SPEC | {"draws": 100, "thin": 4}).sample_stats.items():
        assert_array_equal(values, expected[name][:, 3::4])


def test_an_extended_job_has_those_of_sample(job, expected):
    found = job.sample_stats()
    assert list(found) == list(expected) == job.state["sample_stats"] == ["lp", *STATISTICS]
    for name, values in found.items():
        assert_array_equal(values, expected[name])
    part = job.sample_stats(columns=["n_steps", "lp"], chains=[2, 0], offset=290, limit=20)
    assert_array_equal([*part.values()], [expected[name][[2, 0], 290:310] for name in ("n_steps", "lp")])


def test_json_and_csv(server, job, expected):
    path = f"/v1/jobs/{job.id}/sample-stats"
    page = server.client.get(path, params={"limit": 5}).json()
    assert (page["columns"], page["next_offset"]) == (list(expected), 5)
    assert_array_equal(page["samples"], np.dstack([*expected.values()])[:, :5])
    text = server.client.get(path, params={"format": "csv"}).text
    table = pd.read_csv(io.StringIO(text))
    assert list(table) == ["chain", "draw", *expected]
    assert table["energy"].to_numpy() == pytest.approx(expected["energy"].ravel())


def test_arviz_reads_them(job, expected):
    data = job.to_arviz()
    assert data.sample_stats["diverging"].dtype == bool
    assert data.sample_stats["diverging"].sum() == expected["diverging"].sum() > 0
    assert arviz.bfmi(data) == pytest.approx(arviz.bfmi(expected["energy"]))
    assert_array_equal(data.posterior["energy"], job.samples()[..., 0])


def test_other_moves_have_only_the_log_density(client):
    job = client.run(walk(keep_burn_in=True))
    assert list(job.sample_stats()) == list(job.to_arviz(phase="burn_in").sample_stats) == ["lp"]
    assert list(sample(walk()).sample_stats) == ["lp"]
    with pytest.raises(ApiError, match="no column 'energy'"):
        job.sample_stats(columns=["energy"])
