"""Work can be parked or stopped anywhere, and that never changes the draws."""

import math
import threading

import numpy as np
import pytest

from hastings_sampler import SamplingError, compiled, graph, sample
from hastings_sampler.codegen import Kernel, kernel, machine
from hastings_sampler.pausing import Control, Stopped, pause, time_limit
from hastings_sampler.plan import make_plan
from hastings_sampler.spec import parse_spec

SPEC = {
    "target": {
        "variables": [{"name": "m"}, {"name": "s", "lower": 0}],
        "data": {"y": [1, 2, 4, 3, 2]},
        "model": "s ~ half_normal(3); y ~ student_t(4, m, s)",
    },
    "derived": {"z": "m / s"},
    "draws": 50,
    "seed": 1,
}


class StopsAfter(Control):
    def __init__(self, pauses):
        super().__init__(math.inf)
        self.wanted, self.left = True, pauses

    def wait(self):
        self.left -= 1
        if self.left < 0:
            raise Stopped


def forget_code():
    kernel._compile.cache_clear()
    kernel._machine_code.cache_clear()


def test_a_model_that_was_stopped_again_and_again_gives_the_same_draws(monkeypatch):
    expected, stops = sample(SPEC).samples, 0
    monkeypatch.setattr(compiled.this_thread, "models", compiled.Models())
    forget_code()
    while True:
        try:
            with StopsAfter(int(20 * 1.4**stops)).governing():
                found = sample(SPEC).samples
            break
        except Stopped:
            stops += 1
    assert stops > 10
    assert np.array_equal(found, expected)


def test_parked_work_waits_until_it_is_resumed():
    control, passed = Control(math.inf), threading.Event()

    def work():
        with control.governing():
            pause()
            passed.set()

    control.park()
    threading.Thread(target=work).start()
    assert not passed.wait(0.05)
    control.resume()
    assert passed.wait(60)


def test_a_call_that_would_take_days_can_be_stopped():
    x = graph.placeholder("x")
    endless = Kernel(graph.repeat(10**14, {"x": x}, lambda _, state: {"x": graph.sin(state["x"]) + x}))
    endless.optimise()
    with pytest.raises(Stopped), time_limit(0.05):
        endless({"x": [1.0]})


def test_a_call_on_a_vast_batch_can_be_stopped():
    x, places = graph.placeholder("x"), np.arange(1000.0)
    covariance = graph.exp(-np.abs(places - places[:, None]) * x)
    batched = Kernel({"y": graph.sum(graph.cholesky(covariance))})
    batched.optimise()
    with pytest.raises(Stopped), time_limit(0.05):
        batched({"x": np.ones(10**7)})


def test_max_seconds_ends_a_job_that_is_still_tuning():
    loops = "".join(f"for {index} in range(0, 300) {{ " for index in "ijk")
    model = f"s = 0.0; {loops} s = 0.5 * s + sin(s + x) }} }} }}; x ~ normal(0.01 * s, 1)"
    with pytest.raises(SamplingError, match="max_seconds") as failure:
        sample({"target": {"variables": [{"name": "x"}], "model": model}, "until": {"max_seconds": 0.3}})
    assert failure.value.samples.size == 0


def test_another_process_compiles_the_same_code_and_is_killed_on_a_stop(monkeypatch):
    x, points, children = graph.placeholder("x"), {"x": np.linspace(-3, 3, 8)}, []
    outputs = {"y": graph.exp(graph.sin(x))}
    expected = Kernel(outputs)(points)["y"]

    def output(child, wait=machine._output):
        children.append(child)
        if len(children) == 2:
            control.stop()
        return wait(child)

    monkeypatch.setattr(machine, "_output", output)
    forget_code()
    with (control := Control(patience=0)).governing():
        built = Kernel(outputs)
        assert np.array_equal(built(points)["y"], expected)
        with pytest.raises(Stopped):
            built.optimise()
    assert [child.returncode for child in children] == [0, -9]


def test_the_starts_of_a_chain_do_not_depend_on_how_many_are_sought():
    target = {"variables": [{"name": "x", "shape": [15_000]}], "model": "x ~ normal(0, 1)"}
    few, many = (make_plan(parse_spec({"target": target, "chains": n, "seed": 1})) for n in (8, 80))
    assert len(many.first_starts()) < 80 == len(np.unique(many.starts[:, 0]))
    assert np.array_equal(many.starts[:8], few.starts)
