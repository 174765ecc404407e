"""A check that outgrows the API is done by a worker, with the same outcome."""

import numpy as np
import pytest

from hastings_sampler import sample
from tests.service.api.calls import problem
from tests.support.jobs import finish, samples, submit
from tests.support.servers import Server

ROWS = 10_000
Y = np.random.default_rng(0).poisson(3, ROWS)
WALK = {"proposal": {"kind": "gaussian", "scale": 0.01}, "draws": 20, "burn_in": 0, "chains": 2, "seed": 1}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("referrals"), workers=1, max_check_bytes=1000) as running:
        yield running


@pytest.fixture(scope="module")
def target(server):
    table = server.client.post("/v1/datasets", content="y\n" + "\n".join(map(str, Y))).json()["id"]
    return {"variables": [{"name": "a"}], "model": "a ~ normal(0, 2); y ~ poisson(exp(a))", "dataset": table}


@pytest.fixture
def referred(server):
    """Makes a request that must be referred."""

    def request(method, path, body=None):
        before = server.log.count("check referred")
        reply = server.client.request(method, path, json=body)
        assert server.log.count("check referred") > before, reply.text
        return reply

    return request


def stored(server):
    usage = server.client.get("/v1/usage").json()
    return usage["jobs"], usage["storage"]["own_bytes"]


def test_a_referred_job_has_the_same_draws_and_what_follows_it_works(server, target, referred):
    job = referred("POST", "/v1/jobs", {"target": target, **WALK}).json()["id"]
    assert finish(server.client, job)["status"] == "succeeded"
    inline = {**target, "dataset": None, "data": {"y": Y}}
    assert np.array_equal(samples(server.client, job), sample({"target": inline, **WALK}).samples)
    new = referred("POST", f"/v1/jobs/{job}/derive?wait=60", {"derived": {"b": "2 * a"}}).json()
    assert np.array_equal(samples(server.client, new["id"]), 2 * samples(server.client, job))
    assert len(referred("GET", f"/v1/jobs/{job}/loo?wait=60").json()["pareto_k"]) == ROWS


def test_a_batch_keeps_each_variants_columns(server, target, referred):
    variants = [{}, {"derived": {"b": "a + 1"}}, {"seed": 2}]
    batch = referred("POST", "/v1/batches", {"spec": {"target": target, **WALK}, "variants": variants}).json()
    assert [finish(server.client, job)["columns"] for job in batch["jobs"]] == [["a"], ["a", "b"], ["a"]]


def test_densities_and_descriptions_are_relayed_and_leave_nothing_stored(server, target, referred):
    before = stored(server)
    found = referred("POST", "/v1/log-density", {"target": target, "points": [[0], [1], [1e300]]}).json()
    first, second, outside = found["log_density"]
    assert (second - first, outside) == (pytest.approx(Y.sum() - ROWS * (np.e - 1) - 1 / 8), None)
    assert referred("POST", "/v1/describe", {"target": target}).json()["columns"] == ["a"]
    assert stored(server) == before


def test_a_bad_spec_gets_the_workers_refusal(target, referred):
    bad = {**target, "model": "y ~ poisson(exp(a))\na ~ norml(0, 2)"}
    reply = referred("POST", "/v1/jobs", {"target": bad})
    problem(reply, 422, "invalid_spec")
    [error] = reply.json()["errors"]
    assert (error["loc"], error["line"]) == (["target", "model"], 2)
    assert "'normal'" in error["msg"]
    problem(referred("POST", "/v1/log-density", {"target": target, "points": [[]]}), 422, "invalid_request")


def test_a_worker_has_limits_too(tmp_path):
    model = "x ~ normal(sum(sin(x * arange(40000000))), 1)"
    with Server(tmp_path, workers=1, max_kernel_bytes=1 << 20) as server:
        reply = server.client.post(
            "/v1/jobs", json={"target": {"variables": [{"name": "x"}], "model": model}}
        )
        problem(reply, 422, "check_too_large")
        assert "a worker" in reply.json()["detail"]
        assert finish(server.client, submit(server.client, {"target": {"name": "normal"}}))["passed"]
