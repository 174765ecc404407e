import io

import httpx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hastings_sampler
from hastings_service.routes.samples import PAGE_VALUES
from tests.service.api.calls import WALK, fetch, refusal, run, submit

MATRIX = WALK | {
    "target": {
        "variables": [{"name": "mu"}, {"name": "w", "shape": [2, 2]}],
        "model": "mu ~ normal(0, 1); w ~ normal(0, 1)",
    },
    "proposal": {"kind": "gaussian", "scale": 1},
    "chains": 5,
    "burn_in": 30,
    "keep_burn_in": True,
}


@pytest.fixture(scope="module")
def path(server):
    return f"/v1/jobs/{run(server.client, MATRIX)['id']}/samples"


@pytest.fixture(scope="module")
def expected():
    return hastings_sampler.sample(MATRIX).samples


def test_a_selection_comes_in_the_order_asked(client, path, expected):
    page = fetch(client, path, columns=["w[1, 0],mu", "w[0,1]"], chains="4,0:2", offset=10, limit=20)
    assert page["columns"] == ["w[1,0]", "mu", "w[0,1]"]
    assert (page["offset"], page["next_offset"], page["complete"]) == (10, 30, False)
    assert np.array_equal(page["samples"], expected[[4, 0, 1], 10:30][:, :, [3, 0, 2]])


def test_the_log_density_comes_only_by_name(client, path, expected):
    assert "log_density" not in fetch(client, path)["columns"]
    values = np.array(fetch(client, path, columns="w,log_density")["samples"])
    assert np.array_equal(values[:, :, :4], expected[:, :, 1:])
    assert np.ptp(values[:, :, 4] - stats.norm.logpdf(expected).sum(axis=2)) < 1e-9


def test_kept_burn_in_is_the_start_of_the_raw_chain(client, path):
    raw = hastings_sampler.sample(MATRIX | {"burn_in": 0, "keep_burn_in": False, "draws": 30}).samples
    page = fetch(client, path, phase="burn_in")
    assert page["complete"]
    assert np.array_equal(page["samples"], raw)


def test_burn_in_that_was_not_kept_is_refused(client):
    assert "keep_burn_in" in refusal(client.get(f"/v1/jobs/{run(client)['id']}/samples?phase=burn_in"))[1]


@pytest.mark.parametrize("offset", [200, 2**53])
def test_past_the_end_is_an_empty_last_page(client, path, offset):
    page = fetch(client, path, offset=offset)
    assert (page["samples"], page["next_offset"], page["complete"]) == ([[]] * 5, offset, True)


def test_a_job_without_draws_yet_is_not_complete(idle):
    page = fetch(idle.client, f"/v1/jobs/{submit(idle.client)['id']}/samples", wait=0.05)
    assert (page["samples"], page["next_offset"], page["complete"]) == ([[]] * 3, 0, False)


def test_json_is_paged_and_npy_is_whole(client):
    job = run(client, WALK | {"chains": 64, "draws": PAGE_VALUES // 64 + 10})
    path = f"/v1/jobs/{job['id']}/samples"
    first = fetch(client, path)
    second = fetch(client, path, offset=first["next_offset"])
    whole = np.load(io.BytesIO(client.get(path, params={"format": "npy"}).content))
    client.delete(f"/v1/jobs/{job['id']}")

    assert (first["next_offset"], first["complete"], second["complete"]) == (PAGE_VALUES // 64, False, True)
    assert np.array_equal(np.concatenate([first["samples"], second["samples"]], axis=1), whole)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_table_holds_the_selection_and_says_where_it_stops(client, path, expected, kind):
    reply = client.get(path, params={"format": kind, "chains": "3,1", "columns": "w[1,1]", "offset": 198})
    file = io.BytesIO(reply.content)
    table = pd.read_csv(file) if kind == "csv" else pd.read_parquet(file)

    rows = [[chain, draw, expected[chain, draw, 4]] for chain in (3, 1) for draw in (198, 199)]
    assert (list(table.columns), table.to_numpy().tolist()) == (["chain", "draw", "w[1,1]"], rows)
    assert (reply.headers["hastings-next-offset"], reply.headers["hastings-complete"]) == ("200", "true")
    assert reply.headers["content-disposition"].endswith(f'.{kind}"')


def test_a_download_is_broken_off_if_its_job_is_deleted(server, client):
    logged = len(server.log)
    path = f"/v1/jobs/{run(client, WALK | {'chains': 64, 'draws': 75_000, 'derived': {'y': 'x'}})['id']}"
    with client.stream("GET", f"{path}/samples?format=npy&columns=x,y,log_density") as reply:
        client.delete(path)
        with pytest.raises(httpx.RemoteProtocolError):
            reply.read()
    assert "download broken off" in server.log[logged:]
    assert "Traceback" not in server.log[logged:]


def test_waiting_for_samples_follows_a_running_job(client, endless):
    first = fetch(client, f"{endless}/samples", wait=60)
    second = fetch(client, f"{endless}/samples", offset=first["next_offset"], wait=60)
    assert 0 < first["next_offset"] < second["next_offset"]
    assert not second["complete"]


def test_a_value_that_is_not_finite_is_null(client):
    job = run(client, WALK | {"derived": {"odd": "log(-x)", "huge": "exp(1000 + x)"}})
    assert fetch(client, f"/v1/jobs/{job['id']}/samples", columns="odd,huge")["samples"][0][0] == [None, None]


@pytest.mark.parametrize(
    ("name", "value", "hint"),
    [
        ("columns", "muu", "'mu'"),
        ("columns", "w,w[0,0]", "twice"),
        ("columns", ",", "no column"),
        ("chains", "5", "0 to 4"),
        ("chains", "3:1", "0 to 4"),
        ("chains", "-1", "0 to 4"),
        ("offset", "-1", "0"),
        ("limit", "0", "1"),
        ("wait", "61", "60"),
        ("wait", "nan", "60"),
        ("format", "xlsx", "parquet"),
        ("colums", "mu", "'columns'"),
    ],
)
def test_a_bad_parameter_is_named(client, path, name, value, hint):
    loc, message = refusal(client.get(path, params={name: value}))
    assert loc == ["query", name]
    assert hint in message
