"""A check is limited by its own processor time and memory."""

import asyncio
import threading

import numpy as np
import pytest

from hastings_sampler.pausing import reserve
from hastings_sampler.plan import make_plan
from hastings_sampler.spec import parse_spec
from hastings_service.checking import CheckPool
from hastings_service.problems import ProblemError
from hastings_worker.allowance import allow_for

MIB = 1 << 20


def checked(work, seconds=60):
    pool = CheckPool(100 * MIB)
    try:
        return asyncio.run(pool.run("a", work, seconds))
    except ProblemError as refusal:
        return refusal.status, refusal.code
    finally:
        pool.close()


def plan(shape, model, **fields):
    spec = {"target": {"variables": [{"name": "x", "shape": shape}], "model": model}, **fields}
    return lambda: make_plan(parse_spec(spec)).chains


def test_waiting_is_not_held_against_a_spec():
    release = threading.Event()
    assert checked(lambda: release.wait(60), seconds=0.05) == (503, "busy")
    release.set()


@pytest.mark.parametrize("array", ["arange(45000000)", "eye(7000)", "sin(ones(45000000) + [1])"])
def test_a_huge_array_is_refused_before_it_is_made(array):
    assert checked(plan([], f"x ~ normal(sum(sin(x * {array})), 1)")) == (422, "check_too_large")


def test_many_chains_are_checked_in_little_memory():
    assert checked(plan([700], "x ~ normal(0, 1)", chains=65_536)) == 65_536


def test_what_is_held_counts_and_what_is_freed_does_not():
    def fill(keep):
        held = []
        for _ in range(4):
            reserve(40 * MIB)
            held.append(keep(np.ones(40 * MIB, np.uint8)))
        return len(held)

    assert checked(lambda: fill(len)) == 4
    assert checked(lambda: fill(np.asarray)) == (422, "check_too_large")


def test_data_earn_a_check_more_memory():
    assert checked(lambda: allow_for(lambda: 20 * MIB) or reserve(200 * MIB)) is None
    assert checked(lambda: allow_for(lambda: MIB) or reserve(200 * MIB)) == (422, "check_too_large")
