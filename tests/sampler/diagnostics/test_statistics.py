"""The summary's numbers, against ArviZ and against what is known of odd columns."""

import json
import subprocess
import sys

import arviz
import numpy as np
import pytest
from scipy import stats

from hastings_sampler.diagnostics import autocorrelation, bulk_ess, mean_ess, pareto_shape
from tests.sampler.diagnostics.runs import autoregression, summarise, with_rejections

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:hastings_sampler")


def by_arviz(values):
    levels = np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95])
    expected = dict(zip(["q05", "q25", "q50", "q75", "q95"], levels, strict=True))
    if len(values) > 1:
        expected["rhat"] = arviz.rhat(values)
    return expected | {
        "mean": values.mean(),
        "sd": values.std(ddof=1),
        "mcse_mean": arviz.mcse(values),
        "ess_bulk": arviz.ess(values, method="bulk"),
        "ess_tail": arviz.ess(values, method="tail"),
    }


@pytest.mark.parametrize("shape", [(1, 5000), (4, 1001), (3, 11), (7, 54), (64, 330), (2, 20_000)])
@pytest.mark.parametrize(("correlation", "acceptance"), [(-0.6, 1), (0, 0.7), (0.8, 0.5), (0.995, 0.9)])
def test_statistics_equal_arviz(shape, correlation, acceptance):
    draws = autoregression(1, (*shape, 6), correlation)
    draws[:, :, 1] = np.exp(2 * draws[:, :, 1])
    draws[:, :, 2] = np.round(3 * draws[:, :, 2])
    draws[:, :, 3] = draws[:, :, 3] > np.quantile(draws[:, :, 3], 0.7)
    draws[0, :, 4] += 2
    draws[0, :, 5] *= 3
    draws = with_rejections(2, draws, acceptance)
    found = summarise(draws)["columns"]
    for index, column in enumerate(found.values()):
        expected = by_arviz(draws[:, :, index])
        assert {key: column[key] for key in expected} == pytest.approx(expected, rel=1e-6), index
    assert bulk_ess(draws) == pytest.approx([column["ess_bulk"] for column in found.values()])
    assert mean_ess(draws) == pytest.approx(
        [(each["sd"] / each["mcse_mean"]) ** 2 for each in found.values()]
    )


def test_values_that_differ_only_in_their_last_bits_keep_their_ranks():
    steps = np.round(100 * autoregression(1, (4, 500, 1), 0.5))
    found = summarise(np.concatenate([1 + steps * 2.0**-50, -1 + steps * 2.0**-50], axis=2))["columns"]
    for column in found.values():
        assert column["ess_bulk"] == pytest.approx(arviz.ess(steps[:, :, 0]), rel=1e-9)
        assert column["rhat"] == pytest.approx(arviz.rhat(steps[:, :, 0]), rel=1e-9)


def test_equal_columns_share_their_statistics_and_nearly_equal_ones_do_not():
    draws = autoregression(1, (4, 600, 3), 0.5)[:, :, [0, 1, 0, 0, 2, 1, 0]]
    draws[2, 300, 3] += 50
    for index, column in enumerate(summarise(draws)["columns"].values()):
        expected = by_arviz(draws[:, :, index])
        assert {key: column[key] for key in expected} == pytest.approx(expected, rel=1e-6), index


def test_the_headline_figures_are_the_worst_columns():
    summary = summarise(autoregression(1, (4, 200, 5), 0.5))
    columns = summary["columns"].values()
    assert summary["ess"] == min(min(column["ess_bulk"], column["ess_tail"]) for column in columns)
    assert summary["rhat"] == max(column["rhat"] for column in columns)


def test_one_chain_has_the_rhat_of_its_halves():
    draws = autoregression(1, (1, 4000, 2), 0)
    draws[:, :2000, 1] += 1
    steady, shifted = summarise(draws)["columns"].values()
    assert steady["rhat"] < 1.01 < 1.1 < shifted["rhat"]


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**-70, 2.0**600, 2.0**1021])
def test_scale_changes_only_the_units(scale):
    draws = autoregression(1, (4, 300, 1), 0.5)
    plain, scaled = summarise(draws)["columns"]["x0"], summarise(draws * scale)["columns"]["x0"]
    for key, value in plain.items():
        unit = 1 if key in ("ess_bulk", "ess_tail", "rhat") else scale
        assert scaled[key] / unit == pytest.approx(value, rel=1e-9), key


@pytest.mark.parametrize("value", [0, 0.1, -3e300])
def test_a_constant_column_is_known_exactly(value):
    summary = summarise(np.full((4, 301, 1), value), discrete=[True])
    same = dict.fromkeys(["mean", "q05", "q25", "q50", "q75", "q95"], value)
    assert summary["columns"]["x0"] == same | {
        "sd": 0,
        "mcse_mean": 0,
        "ess_bulk": 1200,
        "ess_tail": 1200,
        "rhat": 1,
    }
    assert summary["findings"] == []


def test_derived_columns_that_are_not_finite_spoil_nothing_else():
    draws = autoregression(1, (4, 500, 4), 0)
    draws[1, 7, 1], draws[2, 9, 2], draws[:, :, 3] = np.nan, np.inf, -np.inf
    summary = summarise(draws, variables=1)
    sound, undefined, infinite, always_infinite = summary["columns"].values()
    assert sound == pytest.approx(by_arviz(draws[:, :, 0]))
    assert set(undefined.values()) == {None}
    assert infinite["mean"] is infinite["sd"] is always_infinite["q50"] is None
    assert infinite["q50"] == np.median(draws[:, :, 2])
    assert infinite["ess_bulk"] == pytest.approx(arviz.ess(draws[:, :, 2]))
    assert summary["passed"]
    json.dumps(summary, allow_nan=False)


@pytest.mark.parametrize("chains", [1, 2, 500])
@pytest.mark.parametrize("length", [0, 1, 2, 3])
def test_too_few_draws_never_pass(chains, length):
    draws = np.random.default_rng(1).normal(size=(chains, length, 2))
    summary = summarise(draws)
    assert not summary["passed"]
    assert summary["rhat"] is None
    assert summary["columns"]["x1"]["mean"] == (pytest.approx(draws[:, :, 1].mean()) if length else None)
    assert (summary["best"] is None) == (length == 0)
    json.dumps(summary, allow_nan=False)


@pytest.mark.parametrize("length", [2, 5, 9])
def test_very_short_chains_claim_no_more_than_they_hold(length):
    draws = autoregression(1, (4000, length, 1), 0.9)
    error = draws.mean(axis=1).std() / np.sqrt(4000)
    assert summarise(draws)["columns"]["x0"]["mcse_mean"] == pytest.approx(error, rel=0.05)


def test_the_best_draw_has_the_highest_density():
    draws = autoregression(1, (3, 50, 2), 0)
    log_density = np.full((3, 50), -5.0)
    log_density[2, 17] = -1
    best = summarise(draws, log_density)["best"]
    assert best == {"log_density": -1, "values": {"x0": draws[2, 17, 0], "x1": draws[2, 17, 1]}}


@pytest.mark.parametrize("lags", [10, 400, 9999])
def test_autocorrelation_equals_arviz(lags):
    draws = autoregression(1, (3, 700, 2), 0.8)
    draws[:, :, 1] = 0.1
    found = autocorrelation(draws, lags)
    covariances = arviz.autocov(draws[:, :, 0]).mean(axis=0)[:lags]
    assert found[:, 0] == pytest.approx(covariances / covariances[0], abs=1e-9)
    assert found[:, 1].tolist() == [1] + [0] * (len(found) - 1)


def test_pareto_shape_recovers_the_truth():
    shapes = np.array([-0.5, 0, 0.5, 1.5])
    excesses = stats.genpareto.ppf((np.arange(1000) + 0.5) / 1000, shapes[:, None], scale=7)
    assert pareto_shape(excesses) == pytest.approx(shapes, abs=0.02)


def test_importing_leaves_scipy_alone():
    code = "import sys, hastings_sampler.diagnostics; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
