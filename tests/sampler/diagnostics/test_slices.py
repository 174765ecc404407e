"""Checks that stop and resume, and columns too long to hold."""

import numpy as np
import pytest

from hastings_sampler import saving
from hastings_sampler.diagnostics import check, check_slice
from tests.sampler.diagnostics.runs import autoregression, findings, job_of, summarise

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:hastings_sampler")


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr(check, "EXACT_VALUES", 1000)


@pytest.mark.parametrize("shape", [(4, 300, 50), (3, 7001, 2), (600, 31, 2)])
def test_slicing_changes_nothing_and_reads_are_bounded(monkeypatch, shape):
    monkeypatch.setattr(check, "EXACT_VALUES", 5000)
    monkeypatch.setattr(check, "STEP_VALUES", 5000)
    draws = autoregression(1, shape, 0.5)
    log_density = -(draws**2).sum(axis=2)
    evidence, read = job_of(draws, log_density)

    def bounded_read(columns, draws):
        assert shape[0] * len(columns) * len(draws) <= 5000
        return read(columns, draws)

    result, slices = None, 0
    while not isinstance(result, dict):
        result, slices = check_slice(evidence, bounded_read, result, seconds=0), slices + 1
    assert slices > 10
    assert result == summarise(draws, log_density)
    best = np.unravel_index(log_density.argmax(), log_density.shape)
    assert list(result["best"]["values"].values()) == draws[best].tolist()


def test_a_state_of_another_version_starts_again(monkeypatch):
    draws = autoregression(1, (4, 100, 1), 0.5)
    state = check_slice(*job_of(draws, draws[:, :, 0]), None, seconds=0)
    monkeypatch.setattr(saving, "__version__", "another")
    assert check_slice(*job_of(draws), state, seconds=60) == summarise(draws)


@pytest.mark.parametrize("shape", [(1, 600_001, 1), (8, 80_000, 1)])
@pytest.mark.parametrize("correlation", [0.3, 0.9])
def test_streaming_agrees_with_the_exact_statistics(monkeypatch, shape, correlation):
    normal = autoregression(1, shape, correlation)
    draws = np.concatenate([1e6 + np.exp(normal), np.round(normal)], axis=2)
    exact = summarise(draws)
    monkeypatch.setattr(check, "EXACT_VALUES", 1000)
    summary = summarise(draws)
    assert summary["passed"]
    tolerances = {"mean": 1e-9, "sd": 1e-9, "rhat": 1e-3, "mcse_mean": 0.1, "ess_bulk": 0.2, "ess_tail": 0.2}
    for found, expected in zip(summary["columns"].values(), exact["columns"].values(), strict=True):
        for key, value in expected.items():
            if key in tolerances:
                assert found[key] == pytest.approx(value, rel=tolerances[key]), key
            else:
                assert found[key] == pytest.approx(value, abs=3 * expected["mcse_mean"]), key


@pytest.mark.parametrize(("chains", "length", "correlation"), [(65_536, 40, 0.5), (8000, 300, 0.9)])
def test_many_streamed_chains_have_the_true_ess(chains, length, correlation):
    """ArviZ's estimate is low for many short chains, so it is no reference here."""
    summary = summarise(autoregression(1, (chains, length, 1), correlation))
    time = 1 + 2 * sum((1 - lag / length) * correlation**lag for lag in range(1, length))
    column = summary["columns"]["x0"]
    assert column["ess_bulk"] == pytest.approx(chains * length / time, rel=0.05)
    assert column["mcse_mean"] ** -2 == pytest.approx(chains * length / time, rel=0.05)
    assert column["q95"] == pytest.approx(1.645, abs=0.02)
    assert summary["passed"]


def test_odd_columns_can_be_streamed(streamed):
    draws = autoregression(1, (4, 8192, 6), 0)
    draws[:, :, 0] *= 1e-250
    draws[:, :, 1] *= 1e250
    draws[:, :, 2] = 0.1
    draws[1, 7, 3], draws[2, 9, 4] = np.nan, np.inf
    draws[:, :, 5] = np.arange(4)[:, None]
    tiny, huge, constant, undefined, infinite, apart = summarise(draws)["columns"].values()
    assert (tiny["sd"] * 1e250, huge["sd"] / 1e250) == pytest.approx((1, 1), rel=0.03)
    assert [constant[key] for key in ("mean", "sd", "q95", "ess_tail", "rhat")] == [0.1, 0, 0.1, 32_768, 1]
    assert set(undefined.values()) == {None}
    assert infinite["mean"] is None
    assert infinite["ess_bulk"] == pytest.approx(32_768, rel=0.1)
    assert apart["rhat"] is None
    assert apart["ess_bulk"] < 10


@pytest.mark.parametrize("chains", [4, 1000])
def test_streaming_finds_faults(streamed, chains):
    draws = autoregression(1, (chains, 200_000 // chains, 1), 0.5)
    assert findings(draws) == {}
    assert set(findings(np.exp(draws**2 / 2))) == {"heavy_tails"}
    draws[::4] += 5
    assert "not_converged" in findings(draws)
