"""What must hold while Redis's memory or disk is full, however it was filled."""

import numpy as np

from hastings_sampler import sample
from tests.support.jobs import endless, finish, samples, submit, wait_until, walk


def survive_filling(client, filled, cause):
    """`filled` is a context manager for the time without room, and `cause` a word of its refusals."""
    spec = endless(thin=100_000)
    job_id = submit(client, spec)
    wait_until(client, job_id, lambda job: job["draws_available"] > 0)
    before = samples(client, job_id)

    with filled:
        paused = wait_until(client, job_id, lambda job: (job["waiting"] or {}).get("reason") == "store_full")
        assert paused["status"] == "running"
        refusal = client.post("/v1/jobs", json=walk())
        assert refusal.status_code == 507
        assert cause in refusal.json()["detail"]
        assert np.array_equal(samples(client, job_id, limit=before.shape[1]), before)

    wait_until(client, job_id, lambda job: job["draws_available"] > paused["draws_available"])
    kept = client.post(f"/v1/jobs/{job_id}/cancel").raise_for_status().json()["draws_available"]
    assert np.array_equal(samples(client, job_id), sample(spec | {"draws": kept}).samples)
    assert finish(client, submit(client, walk()))["status"] == "succeeded"
    assert len(client.get("/v1/jobs").json()["jobs"]) == 2
