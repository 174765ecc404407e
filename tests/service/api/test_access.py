import json

import httpx
import pytest

from tests.service.api.calls import WALK, fetch, problem, submit
from tests.support.servers import Server
from tests.support.waiting import wait_for

KEYS = ("first-key-of-the-tests", "second-key-of-the-tests")
FRIEND = "https://plots.example"
PUBLIC = {"/healthz", "/readyz", "/v1/targets", "/v1/proposals"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    settings = {"api_keys": ",".join(KEYS), "cors_origins": f"{FRIEND.upper()}/", "log_level": "debug"}
    with Server(tmp_path_factory.mktemp("keyed"), workers=0, **settings) as server:
        yield server


def connect(server, key=None):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return httpx.Client(base_url=server.url, headers=headers, timeout=60, trust_env=False)


@pytest.fixture(scope="module")
def clients(keyed):
    with connect(keyed, KEYS[0]) as first, connect(keyed, KEYS[1]) as second, connect(keyed) as stranger:
        yield first, second, stranger


def operations(client):
    """Every documented method and path, so that a new route is tested without being listed here."""
    paths = fetch(client, "/openapi.json")["paths"]
    return [(method, path) for path, methods in paths.items() for method in methods]


@pytest.mark.parametrize(
    "authorization", [None, "Bearer wrong", f"Basic {KEYS[0]}", b"Bearer \xe9", "Bearer"]
)
def test_every_route_that_shows_data_needs_a_key(clients, authorization):
    *_, stranger = clients
    headers = {"Authorization": authorization} if authorization else {}
    for method, path in operations(stranger):
        reply = stranger.request(method, path, headers=headers, params={"key": KEYS[0]})
        if path in PUBLIC:
            assert reply.status_code != 401
        else:
            problem(reply, 401, "unauthorized")
            assert reply.headers["www-authenticate"] == "Bearer"


def test_a_key_sees_and_changes_only_its_own(clients):
    owner, other, _ = clients
    batch = owner.post("/v1/batches", json={"spec": WALK, "variants": [{}]}).json()
    dataset = owner.post("/v1/datasets", content="y\n1\n2\n").json()
    ids = {"job_id": batch["jobs"][0], "batch_id": batch["id"], "dataset_id": dataset["id"]}

    required = {"levels": {"column": "y"}, "expire": {"after": 3600}}
    for method, path in operations(other):
        if "{" in path:
            query = required.get(path.rpartition("/")[2], {})
            problem(other.request(method, path.format(**ids), json={"draws": 1}, params=query), 404)
    target = {"dataset": dataset["id"], "model": "y ~ normal(x, 1)"}
    problem(other.post("/v1/jobs", json={"target": target}), 422)
    problem(other.post("/v1/log-density", json={"target": target, "points": [[0]]}), 422)
    assert fetch(other, "/v1/jobs", batch=batch["id"])["jobs"] == []
    assert fetch(other, "/v1/datasets")["datasets"] == []
    assert fetch(owner, f"/v1/jobs/{ids['job_id']}")["status"] == "queued"

    owner.post(f"/v1/batches/{batch['id']}/cancel")
    assert other.delete("/v1/jobs?status=cancelled").json() == {"deleted": 0}


def test_idempotency_keys_are_apart_for_each_key(clients, label):
    ids = {
        each.post("/v1/jobs", json=WALK, headers={"Idempotency-Key": label}).json()["id"]
        for each in clients[:2]
    }
    assert len(ids) == 2


def test_the_log_has_the_job_and_never_a_key(keyed, clients):
    job = submit(clients[0])
    clients[0].post(f"/v1/jobs/{job['id']}/cancel", params={"key": KEYS[1]})
    line = wait_for(
        lambda: [line for line in keyed.log.splitlines() if job["id"] in line and "/cancel" in line]
    )[0]

    entry = json.loads(line)
    assert (entry["job"], entry["route"], entry["status"]) == (job["id"], "/v1/jobs/{job_id}/cancel", 422)
    assert not any(key in keyed.log for key in KEYS)


@pytest.mark.parametrize(
    "origin", ["https://other.example", "null", "http://127.0.0.1:1", "http://localhost"]
)
def test_another_sites_page_is_refused(idle, clients, origin):
    for client in (idle.client, clients[0]):
        problem(client.post("/v1/jobs", json=WALK, headers={"Origin": origin}), 403, "forbidden_origin")


def test_the_services_own_page_is_let_in(idle):
    assert idle.client.post("/v1/jobs", json=WALK, headers={"Origin": idle.url}).status_code == 202


def test_a_listed_origin_gets_cors(clients):
    owner, _, stranger = clients
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    preflight = stranger.options("/v1/jobs", headers={"Origin": FRIEND, **asking})
    accepted, refused = (
        each.post("/v1/jobs", json=WALK, headers={"Origin": FRIEND}) for each in (owner, stranger)
    )

    assert [reply.status_code for reply in (preflight, accepted, refused)] == [200, 202, 401]
    assert {reply.headers["access-control-allow-origin"] for reply in (preflight, accepted, refused)} == {
        FRIEND
    }
    assert "Location" in accepted.headers["access-control-expose-headers"]


@pytest.mark.parametrize(
    "host", ["other.example", "127.0.0.1.other.example", "localhost.other.example:80", "["]
)
def test_without_keys_only_local_names_are_answered(idle, clients, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    problem(idle.client.get("/v1/jobs", headers=headers), 403, "forbidden_host")
    assert clients[0].get("/v1/jobs", headers=headers).status_code == 200


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "[::1]:8000", "127.0.0.1"])
def test_every_local_name_is_answered(idle, host):
    assert idle.client.get("/v1/jobs", headers={"Host": host}).status_code == 200
