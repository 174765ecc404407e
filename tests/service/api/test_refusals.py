"""Bad input gets a small problem document that names the cause, and queues nothing."""

import json

import pytest

from tests.service.api.calls import WALK, fetch, problem, refusal

BODY_ROUTES = ["/v1/jobs", "/v1/batches", "/v1/log-density", "/v1/jobs/none/extend"]
NOT_JSON = [
    b"",
    b"{",
    b'{"draws": NaN}',
    b"\xff\x00\x80\x81\x82",
    b'{"a": "\\ud800"}',
    b"[" * 100_000,
    b"1e999",
]


@pytest.mark.parametrize("path", BODY_ROUTES)
def test_a_body_that_is_not_a_json_object_is_refused(idle, path):
    for body in NOT_JSON:
        problem(idle.client.post(path, content=body), 422, "invalid_json")
    for body in (b"null", b"[]", b"3", b'"text"'):
        assert "object" in refusal(idle.client.post(path, content=body))[1]


def test_bad_json_is_pointed_at(idle):
    [error] = problem(idle.client.post("/v1/jobs", content=b'{\n "draws": Infinity}'), 422)["errors"]
    assert (error["line"], error["column"]) == (2, 11)
    assert "Infinity" in error["msg"]


def test_a_bad_spec_names_its_field_and_queues_nothing(idle, label):
    spec = WALK | {"labels": {"test": label}}
    loc, message = refusal(idle.client.post("/v1/jobs", json=spec | {"burnin": 5}))
    assert "burnin" in str(loc) + message
    assert "burn_in" in message
    assert refusal(idle.client.post("/v1/jobs", json=spec | {"start": -1}))[0][0] == "start"
    assert fetch(idle.client, "/v1/jobs", label=f"test:{label}")["jobs"] == []


def test_an_error_in_an_expression_has_its_line_and_column(idle):
    reply = idle.client.post("/v1/jobs", json={"target": {"model": "x ~ normal(0, 1)\ntarget += nope"}})
    [error] = problem(reply, 422, "invalid_spec")["errors"]
    assert (error["loc"][:2], error["line"], error["column"]) == (["target", "model"], 2, 11)


@pytest.mark.parametrize(
    "change",
    [
        {"x" * 1_000_000: 1},
        {"target": {"name": "x" * 1_000_000}},
        {"labels": {str(number): number for number in range(10_000)}},
        {"target": {"density": "(" * 20_000 + "x" + ")" * 20_000}},
        {"target": {"density": "x+" * 500_000 + "x"}},
        {"target": {"variables": [{"name": "x", "shape": [10**9, 10**9]}], "log_density": "-sum(x^2)"}},
        {"target": {"log_density": "-x^2 * sum(arange(1e12))"}},
        {"start": json.loads("[" * 500 + "1" + "]" * 500)},
        {"chains": 10**9},
        {"draws": 10**18},
        {"thin": 1e300},
        {"seed": 2**80},
    ],
    ids=range(12),
)
def test_input_past_a_limit_gets_a_small_refusal(idle, change):
    reply = idle.client.post("/v1/jobs", json=WALK | change)
    problem(reply, 422, "invalid_spec")
    assert len(reply.content) < 10_000


@pytest.mark.parametrize("field", ["spec", "variants"])
def test_deep_nesting_in_a_batch_is_refused(idle, field):
    deep = '{"a":' * 1000 + "1" + "}" * 1000
    spec, variant = (deep, "{}") if field == "spec" else ("{}", deep)
    reply = idle.client.post("/v1/batches", content=f'{{"spec": {spec}, "variants": [{variant}]}}')
    assert refusal(reply)[0][0] == field


def test_the_framework_refuses_in_the_same_form(idle):
    problem(idle.client.get("/v2/jobs"), 404, "not_found")
    problem(idle.client.put("/v1/jobs"), 405, "method_not_allowed")
    problem(idle.client.get("/v1/jobs/%00%ff*"), 404, "not_found")
    assert problem(idle.client.get("/v1/jobs?cursor=x"), 422)["detail"].startswith("The cursor")
