"""Targets that are Python functions, given to `sample()` or installed through an entry point."""

import numpy as np
import pytest

from hastings_sampler import sample
from hastings_sampler.errors import SamplingError, SpecError
from hastings_sampler.targets import catalogue, installed
from tests.sampler.language.building import at, build

WALK = {"proposal": {"kind": "gaussian", "scale": 1.5}, "draws": 200, "burn_in": 0, "start": 1, "seed": 3}
PLUGIN = '''
def shifted(mean=0.0):
    """A normal about `mean`."""
    if mean > 100:
        raise ValueError("too far out")
    return {"function": lambda x: -0.5 * (x - mean) ** 2}
'''


def test_a_function_gives_the_draws_of_the_same_written_target_in_one_call_a_step():
    calls = []

    def log_density(scale, v, y):
        calls.append(len(scale))
        assert (scale > 0).all()
        return -scale - ((v - y) ** 2).sum(axis=1)

    fields = {
        "variables": [{"name": "scale", "lower": 0}, {"name": "v", "shape": [2]}],
        "data": {"y": [1, 2]},
    }
    result = sample({"target": fields | {"function": log_density}, "chains": 24, **WALK})
    written = sample({"target": fields | {"log_density": "-scale - sum((v - y)^2)"}, "chains": 24, **WALK})
    assert np.array_equal(result.samples, written.samples)
    assert len(calls) < 210


def test_auto_samples_a_function():
    result = sample({"target": {"function": lambda x: -0.5 * (x - 3) ** 2}, "seed": 1})
    found = result.summary["columns"]["x"]
    assert abs(found["mean"] - 3) < 5 * found["mcse_mean"]
    assert result.passed


def fails_far_out(x):
    if (x > 2).any():
        raise KeyError("off the table")
    return -(x**2)


@pytest.mark.parametrize(
    ("function", "message"),
    [(fails_far_out, "KeyError: 'off the table'"), (lambda x: 1.0, "one real number")],
)
def test_a_fault_in_the_function_fails_the_job_with_its_message(function, message):
    with pytest.raises(SamplingError, match=message) as failure:
        sample({"target": {"function": function}, **WALK})
    assert failure.value.code == "target_error"
    with pytest.raises(SpecError, match=message):
        at(build(function=function), 3)


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "lab_targets.py").write_text(PLUGIN)
    info = tmp_path / "lab_targets-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: lab-targets\nVersion: 1.0\n")
    entries = "[hastings.targets]\nshifted = lab_targets:shifted\nbroken = lab_targets:missing\n"
    (info / "entry_points.txt").write_text(entries)
    monkeypatch.syspath_prepend(tmp_path)
    installed.entry_points.cache_clear()
    yield
    installed.entry_points.cache_clear()


@pytest.mark.usefixtures("plugin")
def test_an_installed_target_is_listed_and_runs_by_name():
    entries = {entry["name"]: entry for entry in catalogue()}
    assert entries["shifted"]["formula"] == "A normal about `mean`."
    assert "won't load" in entries["broken"]["formula"]
    result = sample({"target": {"name": "shifted", "params": {"mean": 2}}, **WALK})
    assert np.array_equal(
        result.samples, sample({"target": {"log_density": "-(x - 2)^2 / 2"}, **WALK}).samples
    )
    for target, message in (
        ({"name": "shifted", "params": {"meen": 2}}, "'mean'"),
        ({"name": "shifted", "params": {"mean": 200}}, "too far out"),
        ({"name": "shiftd"}, "'shifted'"),
        ({"name": "broken"}, "won't load"),
    ):
        with pytest.raises(SpecError, match=message):
            sample({"target": target})
