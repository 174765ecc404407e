"""The plot routes, against the draws that the same server gives."""

import io

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy import stats

from hastings_service.plots import replies
from tests.support.waiting import wait_for

PLOTS = {
    "histogram": replies.Histogram,
    "trace": replies.Trace,
    "running_mean": replies.RunningMean,
    "autocorrelation": replies.Autocorrelation,
    "pairs": replies.Pairs,
}
WALK = {"target": {"density": "exp(-x^2 / 2)"}, "proposal": {"kind": "gaussian", "scale": 2}, "seed": 5}


def run(server, wait=60, **fields):
    reply = server.client.post("/v1/jobs", params={"wait": wait}, json=WALK | fields)
    return reply.raise_for_status().json()["id"]


def plot(server, job, name, **query):
    reply = server.client.get(f"/v1/jobs/{job}/plots/{name}", params=query).raise_for_status()
    return TypeAdapter(PLOTS[name]).validate_json(reply.content, strict=True)


def draws(server, job, **query):
    reply = server.client.get(f"/v1/jobs/{job}/samples", params={"format": "npy", **query})
    return np.load(io.BytesIO(reply.content))[:, :, 0]


@pytest.fixture(scope="module")
def job(server):
    derived = {"root": "sqrt(x)", "powers": "x^arange(9)"}
    return run(server, chains=40, draws=3001, start=50, keep_burn_in=True, derived=derived)


@pytest.mark.parametrize("query", [{}, {"phase": "burn_in"}, {"chains": "33,2"}])
@pytest.mark.parametrize("points", [3, 400])
def test_a_trace_keeps_the_extremes_and_a_running_mean_ends_at_the_mean(server, job, query, points):
    trace, means = (plot(server, job, name, points=points, **query) for name in ("trace", "running_mean"))
    values = draws(server, job, **query | {"chains": trace["chains"], "columns": "x"})
    assert trace["basis"]["subset"]
    assert (np.max(trace["high"], axis=1) == values.max(axis=1)).all()
    assert (np.min(trace["low"], axis=1) == values.min(axis=1)).all()
    np.testing.assert_allclose(np.array(means["means"])[:, -1], values.mean(axis=1))


@pytest.mark.parametrize("offset", [0, 1, 700])
def test_a_short_stretch_of_a_trace_has_its_own_extremes(server, job, offset):
    query = {"offset": offset, "limit": 255, "chains": 7}
    trace = plot(server, job, "trace", points=2, **query)
    assert np.max(trace["high"]) == draws(server, job, **query).max()


def test_only_the_target_s_own_column_has_its_curve(server, job):
    curve = plot(server, job, "histogram")["curve"]
    np.testing.assert_allclose(curve["density"], stats.norm.pdf(curve["x"]), rtol=1e-6)
    assert plot(server, job, "histogram", column="log_density")["curve"] is None
    plane = run(
        server, target={"variables": [{"name": "x", "shape": [2]}], "model": "x ~ normal()"}, draws=20
    )
    assert plot(server, plane, "histogram")["curve"] is None


def test_draws_that_are_not_finite_are_counted(server, job):
    assert plot(server, job, "histogram", column="root")["not_finite"] == (draws(server, job) < 0).sum()


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("histogram?column=rot", "root"),
        ("trace?column=powers", "powers[0]"),
        ("trace?chains=0:40", "at most 32"),
        ("pairs?columns=powers", "at most 8"),
        ("autocorrelation?lag=3", "lags"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(server, job, path, words):
    reply = server.client.get(f"/v1/jobs/{job}/plots/{path}")
    assert reply.status_code == 422
    assert words in reply.json()["detail"]


def test_plots_answer_before_the_first_draw_and_while_the_job_runs(server):
    waiting = run(server, wait=0, draws=10, burn_in=10**9)
    assert [plot(server, waiting, name)["basis"]["draws"] for name in PLOTS] == [0] * 5
    assert server.client.get(f"/v1/jobs/{waiting}/plots/trace?phase=burn_in").status_code == 422
    server.client.delete(f"/v1/jobs/{waiting}")

    running = run(server, wait=0, draws=100_000, thin=10_000)
    wait_for(lambda: plot(server, running, "trace")["draws"])
    assert all(0 < plot(server, running, name)["basis"]["draws"] < 100_000 for name in PLOTS)
    server.client.delete(f"/v1/jobs/{running}")
