"""Specs and short calls that the API's tests share."""

import json

WALK = {
    "target": {"name": "gamma", "params": {"shape": 2.43, "scale": 1}},
    "proposal": {"kind": "gaussian", "scale": 3},
    "chains": 3,
    "draws": 200,
    "seed": 7,
}
# Runs for hours and stores little.
ENDLESS = WALK | {"draws": 100_000, "thin": 2_000_000}
# Slow to evaluate in NumPy, though within every limit on size.
SLOW_TARGET = {"model": ["s = x", "for i in range(0, 40000000) { s = sin(s) + x }", "target += -s^2"]}
SLOW_POINTS = {"target": SLOW_TARGET, "points": [[n] for n in range(100)]}


def submit(client, spec=WALK, **params):
    reply = client.post("/v1/jobs", json=spec, params=params)
    assert reply.status_code == 202, reply.text
    return reply.json()


def run(client, spec=WALK):
    job = submit(client, spec, wait=60)
    assert job["status"] == "succeeded", job
    return job


def fetch(client, path, **params):
    reply = client.get(path, params=params)
    assert reply.status_code == 200, reply.text
    return reply.json()


def problem(reply, status, code=None):
    """The reply's problem document, once it is seen to be one."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    document = reply.json()
    assert document["status"] == status
    assert document["detail"]
    assert code in (None, document["code"])
    return document


def refusal(reply):
    """The location and message of a 422's first error."""
    error = problem(reply, 422)["errors"][0]
    return error["loc"], error["msg"]


def events(reply):
    """The name and data of each server-sent event."""
    name = None
    for line in reply.iter_lines():
        field, _, value = line.partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, json.loads(value)


def metric(client, sample):
    lines = client.get("/metrics").text.splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"{sample} "))
