import codecs
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import pytest

import hastings_sampler
from tests.service.api.calls import WALK, fetch, problem, refusal, run, submit
from tests.support.waiting import wait_for


def draws_of(client, job):
    return np.array(fetch(client, f"/v1/jobs/{job['id']}/samples")["samples"])


def test_a_job_gives_the_draws_and_rates_of_the_sampler(client):
    reply = client.post("/v1/jobs?wait=60", json=WALK)
    job, expected = reply.json(), hastings_sampler.sample(WALK)

    assert (reply.status_code, reply.headers["location"]) == (202, f"/v1/jobs/{job['id']}")
    assert (job["status"], job["progress"], job["draws_available"], job["seed"]) == ("succeeded", 1, 200, 7)
    assert job["acceptance_rate"] == list(expected.acceptance_rate)
    assert np.array_equal(draws_of(client, job), expected.samples)
    times = [datetime.fromisoformat(job[name]) for name in ("created_at", "started_at", "ended_at")]
    assert times == sorted(times)


def test_the_spec_is_shown_only_when_asked_for(client):
    job = run(client)
    assert "spec" not in job
    assert fetch(client, f"/v1/jobs/{job['id']}", include="spec") == job | {"spec": WALK}


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (json.dumps(WALK).encode(), "application/x-www-form-urlencoded"),
        (codecs.BOM_UTF8 + json.dumps(WALK).encode(), "text/plain"),
        (json.dumps(WALK).encode("utf-16"), "application/json"),
        (json.dumps(WALK).replace("200", "2e2").encode(), "multipart/form-data"),
    ],
    ids=["curl", "bom", "utf-16", "exponent"],
)
def test_json_is_read_however_it_was_saved_and_sent(client, body, content_type):
    reply = client.post("/v1/jobs?wait=60", content=body, headers={"Content-Type": content_type})
    assert reply.json()["acceptance_rate"] == run(client)["acceptance_rate"]


def test_a_wait_that_runs_out_gives_the_job_as_it_stands(idle):
    job = submit(idle.client, wait=0.05)
    assert (job["status"], job["waiting"]["reason"], job["passed"]) == ("queued", "no_worker", None)
    problem(idle.client.get(f"/v1/jobs/{job['id']}/summary"), 409, "no_summary")


def test_the_summary_describes_the_draws(client):
    job = run(client)
    summary = fetch(client, f"/v1/jobs/{job['id']}/summary")
    assert summary["columns"]["x"]["mean"] == pytest.approx(draws_of(client, job).mean())
    assert (summary["passed"], summary["findings"]) == (job["passed"], job["findings"])


def test_cancel_keeps_the_draws_and_checks_them(client, endless):
    wait_for(lambda: fetch(client, endless)["draws_available"])
    before = fetch(client, f"{endless}/samples")["samples"]
    problem(client.post(f"{endless}/extend", json={"draws": 5}), 409)

    job = client.post(f"{endless}/cancel?wait=60").json()

    assert (job["status"], job["passed"]) == ("cancelled", False)
    assert fetch(client, f"{endless}/samples", limit=len(before[0]))["samples"] == before
    assert client.post(f"{endless}/cancel").json() == job


def test_an_extended_job_equals_a_longer_one_and_a_retry_adds_nothing(client, label):
    path = f"/v1/jobs/{run(client)['id']}/extend?wait=60"
    for _ in range(2):
        job = client.post(path, json={"draws": 50}, headers={"Idempotency-Key": label}).json()
        assert (job["status"], job["draws_available"]) == ("succeeded", 250)
    assert np.array_equal(draws_of(client, job), hastings_sampler.sample(WALK | {"draws": 250}).samples)


def test_a_job_extends_to_a_precision(client):
    job = client.post(f"/v1/jobs/{run(client)['id']}/extend?wait=60", json={"until": {"ess": 1500}}).json()
    assert job["status"] == "succeeded"
    assert job["ess"] >= 1500


@pytest.mark.parametrize(
    "body", [{}, {"draws": 0}, {"draws": 1, "until": {}}, {"draws": 1e300}, {"drawz": 1}, []]
)
def test_a_bad_extension_is_refused(client, body):
    problem(client.post(f"/v1/jobs/{run(client)['id']}/extend", json=body), 422)


def test_a_deleted_job_is_gone_even_if_it_ran(client, endless):
    assert client.delete(endless).status_code == 204
    for path in ("", "/samples", "/summary", "/events"):
        problem(client.get(endless + path), 404, "not_found")
    problem(client.delete(endless), 404)
    problem(client.post(f"{endless}/cancel"), 404)


def test_concurrent_retries_make_one_job(idle, label):
    spec, headers = WALK | {"labels": {"test": label}}, {"Idempotency-Key": label}
    with ThreadPoolExecutor(8) as threads:
        replies = list(
            threads.map(lambda _: idle.client.post("/v1/jobs", json=spec, headers=headers), range(16))
        )

    [job] = fetch(idle.client, "/v1/jobs", label=f"test:{label}")["jobs"]
    assert {(reply.status_code, reply.json()["id"]) for reply in replies} == {(202, job["id"])}
    problem(idle.client.post("/v1/jobs", json=WALK, headers=headers), 422, "idempotency_key_reused")


def test_listing_pages_from_newest_to_oldest(idle, label):
    ids = [submit(idle.client, WALK | {"labels": {"test": f"{label}:<b>é"}})["id"] for _ in range(5)]
    query, found = {"label": f"test:{label}:<b>é", "limit": 2}, []
    for _ in range(3):
        page = fetch(idle.client, "/v1/jobs", **query)
        found += [job["id"] for job in page["jobs"]]
        query["cursor"] = page["next_cursor"]
    assert (found, query["cursor"]) == (ids[::-1], None)


def test_bulk_delete_takes_only_ended_jobs_that_match(idle, label):
    client = idle.client
    ended, queued = (submit(client, WALK | {"labels": {"test": label}})["id"] for _ in range(2))
    other = submit(client)["id"]
    for job_id in (ended, other):
        client.post(f"/v1/jobs/{job_id}/cancel")
    assert [
        job["id"] for job in fetch(client, "/v1/jobs", label=f"test:{label}", status="queued")["jobs"]
    ] == [queued]

    assert client.delete("/v1/jobs", params={"label": f"test:{label}"}).json() == {"deleted": 1}
    assert [client.get(f"/v1/jobs/{job_id}").status_code for job_id in (ended, queued, other)] == [
        404,
        200,
        200,
    ]


@pytest.mark.parametrize(
    "query",
    [
        "",
        "label=",
        "label=plain",
        "batch=",
        "status=cancelled&lable=a:b",
        "label=a:b&label=a:c",
        "batch=a&batch=b",
    ],
)
def test_bulk_delete_never_guesses_at_a_filter(idle, query):
    loc, _ = refusal(idle.client.delete(f"/v1/jobs?{query}"))
    assert loc[0] == "query"
