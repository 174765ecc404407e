import threading
import time

import numpy as np
import pytest

from hastings_sampler import graph, sample, threads
from hastings_sampler.chains import widths
from hastings_sampler.codegen import Kernel, crew
from hastings_sampler.codegen.memory import Slot

ROWS, GROUPS = 30_011, 7


def long_loops():
    """Every kind of sink, over rows that no piece or jam divides."""
    rng = np.random.default_rng(0)
    table, group = graph.data(rng.normal(size=(ROWS, 3))), graph.data(rng.integers(GROUPS, size=ROWS))
    slopes, effects = graph.placeholder("slopes", (3,)), graph.placeholder("effects", (GROUPS,))
    eta = table @ slopes + effects[group]
    total = graph.sum(graph.log1p(graph.exp(eta)))
    by_slope, by_effect = graph.gradient(total, [slopes, effects])
    return {
        "total": total,
        "slopes": by_slope,
        "effects": by_effect,
        "rows": graph.tanh(eta),
        "largest": graph.max(graph.sin(eta)),
        "product": graph.prod(1 + 1e-4 * graph.cos(eta)),
        "joined": graph.concatenate([slopes, graph.exp(-eta * eta)]),
        "again": graph.sum(graph.exp(-abs(eta - graph.sum(eta) / ROWS))),
    }


def inputs(count):
    rng = np.random.default_rng(1)
    return {"slopes": rng.normal(size=(count, 3)), "effects": rng.normal(size=(count, GROUPS))}


def on_cores(count, function, *args):
    with threads.using_cores(lambda: count):
        return function(*args)


@pytest.mark.parametrize(("lanes", "count"), [(1, 1), (8, 8), (4, 19), (8, 48)])
def test_a_kernel_gives_the_same_bits_on_any_cores(lanes, count):
    outputs, given = long_loops(), inputs(count)
    kernel = Kernel(outputs, lanes)
    assert Slot("board") in kernel._crew._slots
    alone = kernel(given)
    for name, value in graph.evaluate(outputs, given).items():
        np.testing.assert_allclose(alone[name], value, rtol=1e-9, atol=1e-12)
    for cores in (2, 3):
        np.testing.assert_equal(on_cores(cores, kernel, given), alone)
    assert len(kernel._crew._helpers) == 2


def test_pieces_do_not_depend_on_the_lanes():
    outputs, given = long_loops(), inputs(16)
    np.testing.assert_equal(Kernel(outputs, 2)(given), Kernel(outputs, 16)(given))


def test_a_helper_takes_pieces():
    kernel, given = Kernel(long_loops(), 8), inputs(8)
    board, alone = kernel._crew.own.held[kernel._crew._board], kernel(given)
    for _ in range(5000):
        np.testing.assert_equal(on_cores(2, kernel, given), alone)
        if board[8]:
            return
    pytest.fail("No helper ever finished a piece.")


def test_each_thread_lengthens_its_own_tapes(monkeypatch):
    monkeypatch.setattr(crew, "_THREAD_WORK", 1)
    x = graph.placeholder("x")

    def shrunk(_, carried):
        return {"y": 0.99 * carried["y"]}

    end = graph.while_loop(lambda carried: carried["y"] > 1, {"y": x}, shrunk, limit=10_000)["y"]
    kernel, given = Kernel({"slope": graph.gradient(end, [x])[0]}, 2), {"x": np.arange(2.0, 66.0)}
    steps = np.ceil(-np.log(given["x"]) / np.log(0.99))
    np.testing.assert_allclose(on_cores(3, kernel, given)["slope"], 0.99**steps)


def test_a_job_gives_the_same_draws_on_any_cores():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(6000, 2))
    spec = {
        "target": {
            "variables": [{"name": "b", "shape": [2]}],
            "data": {"x": x, "y": 1.0 * (x @ [1, -1] > rng.logistic(size=len(x)))},
            "model": "y ~ bernoulli(logit=x @ b)",
        },
        "seed": 3,
    }
    one, three = sample(spec, cores=1), sample(spec, cores=3)
    np.testing.assert_array_equal(one.samples, three.samples)
    assert one.summary == three.summary


@pytest.mark.parametrize("cores", [0, -1, 1.5, True])
def test_cores_must_be_a_count(cores):
    with pytest.raises(ValueError, match="cores"):
        sample({"target": {"distribution": "normal"}}, cores=cores)


def test_shared_work_keeps_its_order_and_uses_other_threads():
    both = threading.Barrier(2, timeout=60)

    def square(number):
        if number < 2:
            both.wait()
        return number**2

    assert on_cores(2, threads.share, square, range(9)) == [number**2 for number in range(9)]


def test_shared_work_stops_at_an_error():
    begun = []

    def fail(number):
        begun.append(number)
        time.sleep(0.001)
        raise KeyError(number)

    with pytest.raises(KeyError):
        on_cores(3, threads.share, fail, range(100))
    assert len(begun) <= 3


@pytest.mark.parametrize(
    ("files", "most"),
    [
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, files, most):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert threads.machine_cores(tmp_path) == (most or 64)


def test_narrow_kernels_give_a_job_the_same_draws(monkeypatch):
    target = {"variables": [{"name": "x", "shape": [3]}], "log_density": "-sum((x * [1, 2, 3]) ** 4)"}
    spec = {"target": target, "proposal": {"kind": "nuts"}, "draws": 300, "seed": 4}
    one, used = sample(spec, cores=1), set()
    note = widths.Widths.note
    monkeypatch.setattr(widths, "_PATIENCE", 0)
    monkeypatch.setattr(widths.Widths, "note", lambda *args: (used.add(args[1].lanes), note(*args)))
    for cores in (2, 4):
        np.testing.assert_array_equal(sample(spec, cores=cores).samples, one.samples)
    assert {2, 4} <= used
