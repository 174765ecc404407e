"""The plots' numbers, from arrays."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from hastings_sampler.spec import parse_target
from hastings_sampler.targets import build_target
from hastings_service.plots.density import density_of
from hastings_service.plots.dependence import autocorrelation, pairs
from hastings_service.plots.histogram import MOST_VALUES, histogram
from hastings_service.plots.series import running_mean, trace
from hastings_service.plots.source import Outlines, Source

seeded = settings(max_examples=150, derandomize=True, deadline=None)


def source_of(values, discrete=False):
    return Source.of_array(np.atleast_2d(np.asarray(values, float))[:, :, None], ["x"], [discrete])


def with_outlines(values, width):
    def read(chains, runs, _):
        whole = values[chains, runs.start * width : runs.stop * width].reshape(len(chains), -1, width)
        return np.stack([whole.min(axis=2), whole.max(axis=2), whole.sum(axis=2)])

    return replace(source_of(values), outlines=Outlines(width, read))


def draws_of(distribution, size=20_000):
    return distribution.rvs(size, random_state=np.random.default_rng(1))


@seeded
@given(st.lists(st.floats(), max_size=40), st.booleans(), st.none() | st.integers(1, 30))
def test_a_histogram_counts_every_draw_once(values, discrete, bins):
    values = np.floor(values) if discrete else np.array(values)
    plot = histogram(source_of(values, discrete), 0, bins=bins)
    edges, finite = np.array(plot["edges"]), values[np.isfinite(values)]
    assert plot["not_finite"] == len(values) - len(finite)
    assert sum(plot["counts"]) + plot["below"] + plot["above"] == len(finite)
    assert len(plot["counts"]) <= (bins or 80)
    if len(finite):
        assert np.isfinite(edges).all()
        assert (edges[1:] > edges[:-1]).all()
        assert plot["counts"] == np.histogram(finite, edges)[0].tolist()
        assert plot["below"] == (finite < edges[0]).sum()


@pytest.mark.parametrize("distribution", [stats.cauchy(), stats.levy(), stats.lognorm(2), stats.t(0.5)])
def test_heavy_tails_leave_a_histogram_readable(distribution):
    plot = histogram(source_of(draws_of(distribution)), 0)
    assert max(plot["counts"]) < 0.5 * 20_000
    assert 0 < plot["below"] + plot["above"] < 0.2 * 20_000
    assert np.dot(plot["density"], np.diff(plot["edges"])) == pytest.approx(sum(plot["counts"]) / 20_000)


@pytest.mark.parametrize("distribution", [stats.lognorm(4), stats.beta(5, 0.1)])
def test_draws_that_crowd_into_one_bin_keep_their_interval_in_view(distribution):
    plot = histogram(source_of(draws_of(distribution)), 0)
    assert max(plot["below"], plot["above"]) <= 0.05 * 20_000


def test_a_small_distant_mode_stays_in_view():
    values = draws_of(stats.norm())
    values[:600] += 200
    plot = histogram(source_of(values), 0)
    assert plot["below"] == plot["above"] == 0


@pytest.mark.parametrize("mean", [0.05, 4, 1e6])
def test_integers_have_whole_number_bins(mean):
    edges = np.array(histogram(source_of(draws_of(stats.poisson(mean)), True), 0)["edges"])
    assert (edges % 1 == 0.5).all()
    assert len(set(np.diff(edges))) == 1
    assert (edges[1] - edges[0] == 1) == (mean < 100)


@pytest.mark.parametrize(("chains", "draws"), [(8, 300_000), (50_000, 40), (1, 2_000_000)])
def test_a_subset_is_bounded_and_spread_over_the_job(chains, draws):
    position = np.add.outer(np.linspace(0, 1, chains), np.linspace(0, 1, draws))
    plot = histogram(source_of(position), 0)
    basis = plot["basis"]
    assert basis["subset"]
    assert sum(plot["counts"]) == basis["chains"] * basis["draws"] <= MOST_VALUES
    assert (plot["edges"][0], plot["edges"][-1]) == (position.min(), position.max())


def curve_of(target, distribution):
    density = density_of(build_target(parse_target(target)))
    return histogram(source_of(draws_of(distribution), density.discrete), 0, density=density)


def variable(**constraints):
    return [{"name": "x", **constraints}]


@pytest.mark.parametrize(
    ("target", "truth"),
    [
        ({"log_density": "5000 - (x - 1e6)^2 / 2e-4"}, stats.norm(1e6, 0.01)),
        ({"density": "7 / (1 + x^2)"}, stats.cauchy()),
        ({"density": "abs(x) < 3"}, stats.uniform(-3, 6)),
        ({"variables": variable(lower=0), "density": "x^-0.8 * exp(-x)"}, stats.gamma(0.2)),
        ({"variables": variable(upper=0), "density": "exp(x)"}, stats.weibull_max(1)),
        ({"variables": variable(lower=0, upper=1), "density": "1 / sqrt(x * (1 - x))"}, stats.beta(0.5, 0.5)),
        ({"variables": variable(type="angle"), "log_density": "cos(x)"}, stats.vonmises(1)),
        ({"variables": variable(type="integer", lower=1), "density": "x^-2"}, stats.zipf(2)),
        ({"name": "poisson", "params": {"rate": 1e7}}, stats.poisson(1e7)),
        ({"name": "bernoulli", "params": {"p": 0.3}}, stats.bernoulli(0.3)),
        ({"name": "gamma", "params": {"shape": 2.5, "scale": 3}}, stats.gamma(2.5, scale=3)),
    ],
)
def test_the_true_curve_is_normalised(target, truth):
    curve = curve_of(target, truth)["curve"]
    expected = (truth.pmf if hasattr(truth, "pmf") else truth.pdf)(curve["x"])
    np.testing.assert_allclose(curve["density"], expected, rtol=0.01)


def test_the_true_curve_counts_a_mode_that_the_draws_missed():
    curve = curve_of({"density": "exp(-x^2 / 2) + 3 * exp(-(x - 40)^2 / 2)"}, stats.norm())["curve"]
    np.testing.assert_allclose(curve["density"], stats.norm.pdf(curve["x"]) / 4, rtol=0.01)


@pytest.mark.parametrize(
    "target",
    [
        {"density": "1 / (1 + abs(x))"},
        {"variables": variable(lower=0), "density": "exp(-x) / x"},
        {"variables": variable(type="integer", lower=1), "density": "1 / x"},
    ],
)
def test_an_improper_target_has_no_curve(target):
    plot = curve_of(target, stats.randint(1, 9))
    assert plot["curve"] is None
    assert "improper" in plot["no_curve"]


def test_a_python_target_that_raises_far_from_its_draws_has_no_curve():
    def tabulated(x):
        if np.abs(x).max() > 50:
            raise KeyError("off the table")
        return -(x**2) / 2

    plot = curve_of({"function": tabulated}, stats.norm())
    assert plot["curve"] is None
    assert "off the table" in plot["no_curve"]


@seeded
@given(
    st.integers(0, 700),
    st.integers(2, 40),
    st.integers(0, 90),
    st.none() | st.integers(1, 700),
    st.booleans(),
)
def test_each_point_of_a_trace_has_the_extremes_of_its_draws(draws, points, offset, limit, outlined):
    values = np.random.default_rng(draws).standard_cauchy((2, draws))
    source = with_outlines(values, 16) if outlined else source_of(values)
    plot = trace(source, 0, points=points, offset=offset, limit=limit)
    shown = range(offset, draws)[:limit]
    assert plot["draws"][:1] == list(shown[:1])
    assert len(plot["draws"]) <= points
    for point, (start, stop) in enumerate(zip(plot["draws"], [*plot["draws"][1:], shown.stop], strict=False)):
        assert 0 < stop - start <= plot["width"]
        assert [chain[point] for chain in plot["low"]] == values[:, start:stop].min(axis=1).tolist()
        assert [chain[point] for chain in plot["high"]] == values[:, start:stop].max(axis=1).tolist()


@seeded
@given(st.integers(1, 700), st.integers(2, 40), st.booleans())
def test_a_running_mean_takes_in_every_draw(draws, points, outlined):
    values = np.random.default_rng(draws).exponential(size=(3, draws))
    plot = running_mean(with_outlines(values, 16) if outlined else source_of(values), 0, points=points)
    assert plot["counts"][-1] == draws
    expected = [[chain[:count].mean() for count in plot["counts"]] for chain in values]
    np.testing.assert_allclose(plot["means"], expected)


def test_autocorrelation_of_a_long_job_rests_on_consecutive_draws():
    noise = np.random.default_rng(2).normal(size=(4, 200_001))
    plot = autocorrelation(source_of(noise[:, 1:] + noise[:, :-1]), 0, lags=3)
    assert plot["basis"]["subset"]
    np.testing.assert_allclose(plot["correlations"], [1, 0.5, 0, 0], atol=0.01)


def test_stuck_chains_do_not_look_independent():
    assert np.isnan(autocorrelation(source_of([[1] * 9, [2] * 9]), 0)["correlations"]).all()


@pytest.mark.parametrize(("chains", "draws"), [(2, 30), (8, 50_000), (5000, 3), (3, 0)])
def test_pairs_are_whole_draws(chains, draws):
    first = np.random.default_rng(3).normal(size=(chains, draws))
    plot = pairs(
        Source.of_array(np.stack([first, -first], axis=2), ["a", "b"], [False] * 2), [1, 0], points=500
    )
    b, a = np.array(plot["values"])
    assert plot["columns"] == ["b", "a"]
    assert min(first.size, 400) <= len(set(a)) == len(a) <= 500
    assert (a == -b).all()
    assert plot["basis"]["subset"] == (first.size > 500)
