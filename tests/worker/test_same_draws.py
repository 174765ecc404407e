"""The service gives the bits that `sample()` does, however the work is cut up."""

import numpy as np
import pytest

from hastings_sampler import sample
from tests.support.jobs import as_array, endless, finish, samples, submit, wait_until, walk
from tests.support.servers import Server

SPECS = {
    "one chain": walk(chains=1, draws=5000),
    "many shards": walk(chains=150, draws=300, thin=3, burn_in=77, keep_burn_in=True),
    "until": {"target": {"name": "banana"}, "until": {"ess": 1000}, "seed": 3},
    "wide": {
        "target": {"variables": [{"name": "x", "shape": [70]}], "model": "x ~ normal(0, 1)"},
        "proposal": {"kind": "gaussian", "scale": 0.28},
        "thin": 200,
        "until": {"ess": 500, "rhat": 1.05},
        "seed": 1,
    },
    "nuts": walk(draws=300, thin=2, proposal={"kind": "nuts"}),
    "derived": walk(draws=700, derived={"y": "normal_rng(x, 1)"}),
}
SLICINGS = {
    "one worker, long slices": {"workers": 1, "slice_seconds": 60},
    "two workers, tiny slices": {"workers": 2, "slice_seconds": 0.0005, "slice_bytes": 4096},
}


@pytest.fixture(scope="module", params=SLICINGS)
def client(request, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), **SLICINGS[request.param]) as server:
        yield server.client


@pytest.mark.parametrize("name", SPECS)
def test_a_job_equals_sample(client, name):
    job, expected = finish(client, submit(client, SPECS[name])), sample(SPECS[name])
    assert (job["status"], job["error"]) == ("succeeded", None)
    assert samples(client, job["id"]).tobytes() == expected.samples.tobytes()
    assert job["acceptance_rate"] == list(expected.acceptance_rate)
    assert client.get(f"/v1/jobs/{job['id']}/summary").json() == expected.summary
    statistics = as_array(client.get(f"/v1/jobs/{job['id']}/sample-stats", params={"format": "npy"}))
    assert statistics.tobytes() == np.dstack([*expected.sample_stats.values()]).tobytes()


def test_kept_burn_in_is_the_start_of_the_raw_chain(client):
    job = finish(client, submit(client, SPECS["many shards"]))
    raw = sample(walk(chains=150, draws=77, burn_in=0)).samples
    assert samples(client, job["id"], phase="burn_in").tobytes() == raw.tobytes()


@pytest.mark.parametrize("proposal", [walk()["proposal"], {"kind": "auto"}], ids=["walk", "auto"])
def test_an_extended_job_equals_one_that_asked_for_it_all(client, proposal):
    job_id = finish(client, submit(client, walk(chains=40, draws=100, proposal=proposal)))["id"]
    client.post(f"/v1/jobs/{job_id}/extend", json={"draws": 250}).raise_for_status()
    assert finish(client, job_id)["draws_available"] == 350
    expected = sample(walk(chains=40, draws=350, proposal=proposal))
    assert samples(client, job_id).tobytes() == expected.samples.tobytes()


def test_a_cancelled_job_holds_a_prefix_and_can_go_on(server):
    client, spec = server.client, endless(chains=40, draws=20_000, thin=100_000)
    job_id = submit(client, spec)
    wait_until(client, job_id, lambda job: job["draws_available"] > 0)
    assert client.post(f"/v1/jobs/{job_id}/cancel").json()["status"] == "cancelled"
    kept = wait_until(client, job_id, lambda job: job["passed"] is not None)["draws_available"]
    client.post(f"/v1/jobs/{job_id}/extend", json={"draws": 3}).raise_for_status()
    assert finish(client, job_id)["status"] == "succeeded"
    assert samples(client, job_id).tobytes() == sample(spec | {"draws": kept + 3}).samples.tobytes()


def test_a_job_out_of_time_fails_with_checked_draws_and_can_go_on(server):
    client = server.client
    spec = walk(thin=100, until={"ess": 1e12, "max_seconds": 0.5})
    del spec["draws"]
    job = finish(client, submit(client, spec))
    assert (job["status"], job["error"]["code"]) == ("failed", "precision_not_reached")
    assert (job["passed"] is not None) == (job["draws_available"] > 0)

    client.post(f"/v1/jobs/{job['id']}/extend", json={"until": {"ess": 1000}}).raise_for_status()
    job = finish(client, job["id"])
    assert (job["status"], job["error"]) == ("succeeded", None)
    assert (
        samples(client, job["id"]).tobytes()
        == sample(walk(thin=100, draws=job["draws_available"])).samples.tobytes()
    )
