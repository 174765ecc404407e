"""Specs of known weight, and driving jobs over HTTP."""

import io

import numpy as np

from tests.support.waiting import wait_for

ENDED = {"succeeded", "failed", "cancelled"}


def walk(**fields):
    """A Gaussian walk on a gamma target. `thin` sets its work, and `draws` and `chains` its size."""
    target = {"name": "gamma", "params": {"shape": 2.43, "scale": 1}}
    proposal = {"kind": "gaussian", "scale": 3}
    return {"target": target, "proposal": proposal, "chains": 4, "draws": 100, "seed": 1, **fields}


def endless(**fields):
    """Makes draws steadily, and would take hours."""
    return walk(**{"draws": 100_000, "thin": 1_000_000, **fields})


def submit(client, spec):
    return client.post("/v1/jobs", json=spec).raise_for_status().json()["id"]


def get(client, job_id):
    return client.get(f"/v1/jobs/{job_id}").raise_for_status().json()


def wait_until(client, job_id, condition):
    """Give the job once it meets the condition, waiting out any outage."""

    def poll():
        reply = client.get(f"/v1/jobs/{job_id}")
        return reply.status_code != 503 and condition(reply.raise_for_status().json()) and reply.json()

    return wait_for(poll)


def finish(client, job_id):
    def poll():
        job = client.get(f"/v1/jobs/{job_id}", params={"wait": 10}).raise_for_status().json()
        return job["status"] in ENDED and job

    return wait_for(poll, 600)


def as_array(reply):
    return np.load(io.BytesIO(reply.raise_for_status().content))


def samples(client, job_id, **params):
    return as_array(client.get(f"/v1/jobs/{job_id}/samples", params={"format": "npy", **params}))
