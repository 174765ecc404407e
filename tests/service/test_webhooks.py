"""Webhooks, from a live service to receivers on loopback."""

import asyncio
import json
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import ValidationError
from standardwebhooks import Webhook, WebhookVerificationError

from hastings_sampler import SpecError, sample
from hastings_service import webhooks
from hastings_service.cli import main
from hastings_service.client import ApiError, Client
from hastings_worker.errors import NotFoundError
from hastings_worker.settings import Settings
from tests.support.jobs import endless, walk
from tests.support.receivers import Receiver
from tests.support.servers import Server
from tests.support.waiting import wait_for
from tests.worker.records import OWNER, leftovers, new_job, run_to_end

HANG = (None, {})


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Receiver() as listed, Receiver() as second, Receiver() as unlisted:
        settings = {"webhook_origins": f"{listed.origin}/,{second.origin}", "api_keys": "first,second"}
        with (
            Server(tmp_path_factory.mktemp("hooks"), **settings) as server,
            Client(server.url, "first") as client,
        ):
            yield SimpleNamespace(
                server=server, client=client, listed=listed, second=second, unlisted=unlisted
            )
        assert unlisted.received == []


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def verified(client, received):
    return Webhook(client.webhooks()["secret"]).verify(received.body, received.headers)


def settled(client, job):
    def look():
        state = client.job(job.id).state["webhook"]
        return state["status"] in ("delivered", "failed") and state

    return wait_for(look)


def test_each_end_is_told_once_and_signed(live):
    client, url = live.client, f"{live.listed.origin}/ends?token=a%2Fb"
    job = client.run(walk(webhook=url, labels={"order": "é 7"}), progress=False)
    [first] = live.listed.at("/ends?token=a%2Fb", 1)
    shown = ("id", "status", "passed", "error", "draws_available", "labels", "batch", "parent")
    assert verified(client, first) == {
        "type": "job.succeeded",
        "timestamp": job.state["ended_at"],
        "data": {name: job.state[name] for name in shown},
    }
    assert first.job["passed"] is not None
    delivered = {"url": url, "status": "delivered", "attempts": 1, "error": None, "next_attempt_at": None}
    assert settled(client, job) == delivered

    job.extend(50).wait(progress=False)
    assert settled(client, job) == delivered
    _, second = live.listed.at("/ends?token=a%2Fb")
    assert second.job["draws_available"] == 150
    assert second.headers["webhook-id"] != first.headers["webhook-id"]
    assert "token" not in live.server.log


def test_failures_and_cancellations_are_told(live):
    client = live.client
    hopeless = {"target": {"name": "normal"}, "until": {"ess": 1e11, "max_seconds": 0.05}}
    failed = client.submit(hopeless | {"webhook": f"{live.listed.origin}/failed"})
    message = verified(client, *live.listed.at("/failed", 1))
    assert (message["type"], message["data"]["error"]) == ("job.failed", client.job(failed.id).state["error"])

    job = client.submit(endless(webhook=f"{live.listed.origin}/cancelled"))
    assert job.state["webhook"]["status"] == "waiting"
    job.cancel().wait(progress=False, check=False).cancel()
    assert settled(client, job)["status"] == "delivered"
    assert [verified(client, each)["type"] for each in live.listed.at("/cancelled")] == ["job.cancelled"]


def test_a_batch_tells_of_each_job_and_a_derived_job_only_if_asked(live):
    variants = [{}, {"webhook": None}, {"webhook": f"{live.second.origin}/own"}]
    batch = live.client.submit_batch(walk(webhook=f"{live.listed.origin}/batch"), variants)
    [common], [own] = live.listed.at("/batch", 1), live.second.at("/own", 1)
    assert common.job["batch"] == own.job["batch"] == batch.id
    parent = live.client.job(common.job["id"])
    assert parent.derive({"y": "x^2"}).state["webhook"] is None
    child = parent.derive({"y": "x^2"}, webhook=f"{live.listed.origin}/derived")
    assert [(each.job["id"], each.job["parent"]) for each in live.listed.at("/derived", 1)] == [
        (child.id, parent.id)
    ]
    assert len(live.listed.at("/batch")) == 1


def test_a_redirect_is_not_followed_and_the_message_comes_again(live):
    live.listed.replies["/moved"] = [(307, {"Location": live.unlisted.origin, "Set-Cookie": "a=b"})]
    job = live.client.submit(walk(webhook=f"{live.listed.origin}/moved"))
    assert settled(live.client, job)["attempts"] == 2
    first, second = live.listed.at("/moved")
    assert (first.body, first.headers["webhook-id"]) == (second.body, second.headers["webhook-id"])
    assert "cookie" not in map(str.lower, second.headers)
    assert live.unlisted.received == []


def test_a_receiver_ends_the_attempts_with_410(live):
    live.listed.replies["/gone"] = [(410, {})]
    state = settled(live.client, live.client.submit(walk(webhook=f"{live.listed.origin}/gone")))
    assert (state["status"], state["attempts"], state["error"]) == ("failed", 1, "The receiver answered 410.")


def test_only_listed_origins_are_accepted(live):
    listed, unlisted = live.listed.origin, live.unlisted.origin
    address = unlisted.removeprefix("http://")
    parent = live.client.run(walk(), progress=False)
    for url in (
        unlisted,
        f"{listed}@{address}/",
        f"{unlisted}\\@{listed.removeprefix('http://')}/",
        f"{unlisted}#@{listed}",
        listed.replace("http", "https"),
        listed.replace("//", "//user:password@"),
        f"{listed}/a\r\nHost: {address}",
        f" {listed}",
        f"{listed}/{'a' * 2048}",
        "http://[::1",
        address,
        "",
    ):
        for submit in (
            lambda url: live.client.submit(walk(webhook=url)),
            lambda url: live.client.submit_batch(walk(), [{}, {"webhook": url}]),
            lambda url: parent.derive({"y": "x"}, webhook=url),
        ):
            with pytest.raises(ApiError, match="webhook") as refusal:
                submit(url)
            assert refusal.value.status == 422
    assert next(live.client.jobs()).id == parent.id


def test_each_key_has_its_own_secret_and_can_replace_it(live):
    with Client(live.server.url, "second") as other:
        other.submit(walk(webhook=f"{live.listed.origin}/other"))
        [received] = live.listed.at("/other", 1)
        assert verified(other, received)
        with pytest.raises(WebhookVerificationError):
            verified(live.client, received)
        assert other.webhooks()["secret"] != other.webhooks(rotate=True)["secret"]
        other.submit(walk(webhook=f"{live.listed.origin}/other"))
        assert verified(other, live.listed.at("/other", 2)[1])
    assert live.server.client.get("/v1/webhooks").status_code == 401


def test_the_command_line(live, tmp_path, monkeypatch, capsys):
    (spec := tmp_path / "job.json").write_text(json.dumps(walk()))
    words = ["run", str(spec), "--webhook", f"{live.listed.origin}/command"]
    assert main(words) == 2
    assert "--url" in capsys.readouterr().err
    monkeypatch.setenv("HASTINGS_URL", live.server.url)
    monkeypatch.setenv("HASTINGS_API_KEY", "first")
    assert (
        main(words)
        == main(["inspect", live.listed.at("/command", 1)[0].job["id"]])
        == main(["webhooks"])
        == 0
    )
    shown = capsys.readouterr().out
    assert words[-1] in shown
    assert live.client.webhooks()["secret"] in shown


def test_a_silent_receiver_holds_up_nothing_else_and_its_messages_survive_a_restart(live):
    count = webhooks.AT_ONCE + 4
    live.second.replies["/silent"] = [HANG] * 1000
    batch = live.client.submit_batch(walk(webhook=f"{live.second.origin}/silent"), [{}] * count)
    live.second.at("/silent", webhooks.AT_ONCE)
    prompt = live.client.submit(walk(webhook=f"{live.listed.origin}/prompt"))
    assert settled(live.client, prompt)["status"] == "delivered"
    batch.wait(progress=False)
    secret = live.client.webhooks()["secret"]

    assert live.server.stop() == 0
    live.second.replies.clear()
    live.server.start()
    jobs = list(live.client.jobs(batch=batch.id))
    assert [settled(live.client, job)["status"] for job in jobs] == ["delivered"] * count
    told = {
        Webhook(secret).verify(each.body, each.headers)["data"]["id"] for each in live.second.at("/silent")
    }
    assert told == {job.id for job in jobs}


def test_sample_gives_the_same_draws_and_tells_nobody(receiver):
    assert np.array_equal(sample(walk(webhook=receiver.origin)).samples, sample(walk()).samples)
    assert receiver.received == []


def test_no_origin_is_listed_by_default(receiver):
    with pytest.raises(SpecError, match="nowhere"):
        webhooks.checked_url(receiver.origin, Settings().webhook_origins)


def test_origins_are_read_as_people_write_them():
    given = "HTTPS://Example.test:443/, http://[::1]:9000,http://my_host:80"
    origins = ("https://example.test", "http://[::1]:9000", "http://my_host")
    assert Settings(webhook_origins=given).webhook_origins == origins
    for entry in (
        "*",
        "https://*.example.test",
        "example.test",
        "https://example.test/path",
        "http://a:99999",
    ):
        with pytest.raises(ValidationError):
            Settings(webhook_origins=entry)


def ended(store, url, expiry=None):
    store.jobs.submit(OWNER, replace(new_job(), webhook=url), expiry=expiry)
    return run_to_end(store)


def claim(store, lease_seconds=60):
    return store.webhooks.claim(16, {}, lease_seconds)


def test_a_dead_senders_message_goes_to_another_and_ends_keep_their_order(store, receiver):
    job_id = ended(store, receiver.origin)
    store.jobs.extend(OWNER, job_id, 5)
    store.jobs.cancel(OWNER, job_id)
    [abandoned], [taken] = claim(store, 0), claim(store)
    store.webhooks.settle(abandoned, "Late.", 0)
    assert (taken.id, taken.job["status"], claim(store)) == (abandoned.id, "succeeded", [])
    store.webhooks.settle(taken, None, None)
    store.webhooks.settle(abandoned, None, None)
    assert [(each.job["status"], each.attempt) for each in claim(store)] == [("cancelled", 1)]


def test_expiry_waits_for_the_message_and_a_deletion_withdraws_it(store, receiver):
    expiring, deleted = ended(store, receiver.origin, expiry=1e-6), ended(store, receiver.origin)
    deliveries = claim(store, 0)
    store.jobs.delete(OWNER, deleted)
    wait_for(store.expire)
    assert store.jobs.get(OWNER, expiring).webhook.status == "pending"
    for delivery in deliveries:
        store.webhooks.settle(delivery, None, None)
    store.expire()
    with pytest.raises(NotFoundError):
        store.jobs.get(OWNER, expiring)
    assert leftovers(store) == [b"hastings:secrets"]


def send_until(store, origins, condition):
    async def send():
        async with webhooks.Sender(store, Settings(webhook_origins=origins)):
            return await asyncio.to_thread(wait_for, condition)

    return asyncio.run(send())


def test_the_last_attempt_may_time_out(store, receiver, monkeypatch):
    monkeypatch.setattr(webhooks, "TIMEOUT_SECONDS", 0.1)
    receiver.replies["/"] = [HANG]
    job_id = ended(store, receiver.origin)
    for _ in range(webhooks.ATTEMPTS - 1):
        claim(store, 0)
    send_until(store, receiver.origin, lambda: store.jobs.get(OWNER, job_id).webhook.status == "failed")
    assert "did not answer" in store.jobs.get(OWNER, job_id).webhook.error


def test_an_origin_that_is_no_longer_listed_gets_nothing_and_pauses_grow(store, receiver):
    job_id, began = ended(store, receiver.origin), time.time()
    for _ in range(10):
        claim(store, 0)
    send_until(store, "", lambda: store.jobs.get(OWNER, job_id).webhook.error)
    state = store.jobs.get(OWNER, job_id).webhook
    assert (state.status, state.attempts, receiver.received) == ("pending", 11, [])
    assert "HASTINGS_WEBHOOK_ORIGINS" in state.error
    assert 800 < state.next_attempt_at.timestamp() - began < 1500
