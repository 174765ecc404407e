import socket
from contextlib import ExitStack

import httpx
import pytest

from tests.service.api.calls import WALK, fetch, metric, problem, refusal, submit
from tests.support.servers import Server
from tests.support.waiting import wait_for

LIMITS = {
    "max_body_bytes": 10_000,
    "max_dataset_bytes": 20_000,
    "max_batch_jobs": 5,
    "max_batch_bytes": 20_000,
    "max_queued_jobs": 3,
    "max_chains": 10,
}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    settings = LIMITS | {"storage_bytes": 10_000_000}
    with Server(tmp_path_factory.mktemp("small"), workers=0, **settings) as server:
        yield server


@pytest.fixture
def client(small):
    yield small.client
    for job in fetch(small.client, "/v1/jobs")["jobs"]:
        small.client.delete(f"/v1/jobs/{job['id']}")


def test_usage_states_the_limits_and_follows_reservations(client):
    before = fetch(client, "/v1/usage")
    job = submit(client, WALK | {"draws": 100_000})
    during = fetch(client, "/v1/usage")
    client.delete(f"/v1/jobs/{job['id']}")

    assert LIMITS.items() <= before["limits"].items()
    assert before["storage"]["available_bytes"] - during["storage"]["available_bytes"] >= 3 * 100_000 * 8
    assert during["jobs"]["queued"] == 1
    assert fetch(client, "/v1/usage") == before


@pytest.mark.parametrize("path", ["/v1/jobs", "/v1/batches", "/v1/log-density", "/v1/datasets"])
def test_a_declared_length_over_the_limit_is_refused_unread(small, path):
    address = httpx.URL(small.url)
    with socket.create_connection((address.host, address.port), timeout=60) as connection:
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {10**12}\r\n\r\n".encode()
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_endless_headers_are_cut_off(small):
    address = httpx.URL(small.url)
    with socket.create_connection((address.host, address.port), timeout=60) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\n")
        with pytest.raises(ConnectionError):
            connection.sendall(b"Padding: 0123456789\r\n" * 2_000_000)


def test_a_body_of_no_declared_length_is_cut_off_at_the_limit(client):
    document = problem(client.post("/v1/jobs", content=iter([b" " * 1000] * 11)), 413, "body_too_large")
    assert "10,000" in document["detail"]


def test_bodies_in_flight_share_an_allowance(small, client):
    def post():
        return client.post("/v1/jobs", content=b" " * 9000)

    address = httpx.URL(small.url)
    head = b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 20000\r\n\r\n"
    with ExitStack() as uploads:
        for _ in range(2):
            upload = uploads.enter_context(socket.create_connection((address.host, address.port), timeout=60))
            upload.sendall(head + b"1\n" * 9000)
        wait_for(lambda: metric(client, "hastings_http_open_requests") == 3)
        wait_for(lambda: post().status_code == 429)
        assert "40,000" in problem(post(), 429, "too_many_bodies")["detail"]
        submit(client)
    wait_for(lambda: post().status_code == 422)


def test_a_dataset_has_its_own_limit(client):
    reply = client.post("/v1/datasets", content="y\n" + "1.5\n" * 4000)
    assert reply.json()["rows"] == 4000
    client.delete(reply.headers["location"])


def test_the_operators_limits_reach_the_sampler(client):
    assert refusal(client.post("/v1/jobs", json=WALK | {"chains": 11}))[0] == ["chains"]


def test_a_job_with_no_room_gets_507_and_advice(client):
    document = problem(client.post("/v1/jobs", json=WALK | {"draws": 10_000_000}), 507, "store_full")
    assert "thin" in document["detail"].lower()


def test_a_full_queue_gets_429_until_a_job_ends(client):
    jobs = [submit(client) for _ in range(3)]
    reply = client.post("/v1/jobs", json=WALK)
    problem(reply, 429, "queue_full")
    assert int(reply.headers["retry-after"]) >= 1
    client.post(f"/v1/jobs/{jobs[0]['id']}/cancel")
    submit(client)


def test_a_batch_over_a_limit_queues_nothing(client):
    assert refusal(client.post("/v1/batches", json={"spec": WALK, "variants": [{}] * 6}))[0] == ["variants"]
    heavy = WALK | {"target": {"data": {"y": [1] * 3000}, "model": "y ~ normal(x, 1)"}}
    assert "dataset" in refusal(client.post("/v1/batches", json={"spec": heavy, "variants": [{}] * 5}))[1]
    problem(client.post("/v1/batches", json={"spec": WALK, "variants": [{}] * 4}), 429, "queue_full")
    assert fetch(client, "/v1/jobs")["jobs"] == []
