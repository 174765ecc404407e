"""The parts that need no server."""

import asyncio
import subprocess
import sys
import threading

import pytest
from starlette.requests import Request

from hastings_sampler.pausing import pause
from hastings_service.access import RateLimiter
from hastings_service.bodies import BodyReader
from hastings_service.checking import THREADS_PER_OWNER, CheckPool
from hastings_service.problems import ProblemError
from hastings_worker.specs import merge_patch


def test_a_body_counts_against_its_own_owner_until_it_is_done_with_or_stalls():
    reader = BodyReader(10, pause_seconds=0.05)

    def read(owner, *, stalls=False):
        messages = asyncio.Queue()
        messages.put_nowait({"type": "http.request", "body": b"12345678", "more_body": stalls})
        return reader.read(Request({"type": "http", "headers": []}, messages.get), owner, 8, "")

    async def outcome(owner, **options):
        try:
            async with read(owner, **options) as body:
                return body
        except ProblemError as error:
            return error.status

    async def outcomes():
        async with read("a"):
            during = [await outcome("a"), await outcome("b")]
        return [*during, await outcome("a", stalls=True), await outcome("a")]

    assert asyncio.run(outcomes()) == [429, b"12345678", 408, b"12345678"]


def test_the_rate_limit_refills_and_is_apart_for_each_owner():
    now = 0.0
    limiter = RateLimiter(4, lambda: now)

    def admitted(owner):
        for count in range(100):
            try:
                limiter.admit(owner)
            except ProblemError:
                return count
        return None

    assert (admitted("a"), admitted("a"), admitted("b")) == (4, 0, 4)
    now += 0.5
    assert admitted("a") == 2
    now += 1000
    assert admitted("a") == 4


def test_a_check_past_its_time_is_really_stopped():
    started, stopped = threading.Event(), threading.Event()

    def spin():
        try:
            started.set()
            while True:
                pause()
        finally:
            stopped.set()

    async def overrun():
        pool = CheckPool()
        code = "busy"
        while code == "busy":
            with pytest.raises(ProblemError) as refusal:
                await pool.run("a", spin, 0.05)
            code = refusal.value.code
        assert (code, started.is_set()) == ("check_too_slow", True)
        return await pool.run("a", lambda: "still works", 60)

    assert asyncio.run(overrun()) == "still works"
    assert stopped.wait(60)


def test_one_owners_checks_leave_threads_for_another():
    async def crowd():
        pool, release = CheckPool(), threading.Event()
        held = asyncio.gather(*(pool.run("a", release.wait, 60) for _ in range(10 * THREADS_PER_OWNER)))
        await asyncio.sleep(0)
        await pool.run("b", release.set, 60)
        return await held

    assert all(asyncio.run(crowd()))


@pytest.mark.parametrize(
    ("document", "patch", "merged"),
    [
        ({"a": 1, "b": 2}, {"a": None, "c": 3}, {"b": 2, "c": 3}),
        ({"a": {"b": 1, "c": 2}}, {"a": {"b": 5}}, {"a": {"b": 5, "c": 2}}),
        ({"a": [1, 2]}, {"a": [None]}, {"a": [None]}),
        ({"a": 1}, {"a": {"b": {"c": None}}}, {"a": {"b": {}}}),
    ],
)
def test_merge_patch_follows_the_rfc_and_changes_no_input(document, patch, merged):
    before = repr(document)
    assert merge_patch(document, patch) == merged
    assert repr(document) == before


def test_the_reply_schemas_load_nothing_heavy():
    code = "import sys, hastings_service.schemas; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pydantic", "fastapi", "redis", "llvmlite"} & set(loaded.split())
