"""PSIS-LOO against ArviZ, and the pieces that keep it in bounded memory."""

from functools import partial

import arviz as az
import numpy as np
import pytest

from hastings_sampler import SpecError, compare, graph, sample
from hastings_sampler.diagnostics.records import read_from
from hastings_sampler.distributions import DISTRIBUTIONS
from hastings_sampler.observations.means import mean_of
from hastings_sampler.posterior import fit, intervals
from hastings_sampler.posterior.blocks import block_of
from hastings_sampler.posterior.loo import CrossValidation

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")

RANDOM = np.random.default_rng(3)
X = RANDOM.normal(size=150)
DATA = {"x": X, "y": np.append(X[1:] + RANDOM.normal(size=149), 14)[np.r_[-1, :149]], "g": np.arange(150) % 5}


def fitted(formula, data=DATA):
    """A random walk repeats its draws, which makes ties in the tails."""
    walk = {"proposal": {"kind": "gaussian", "scale": 0.1}, "draws": 200, "thin": 2, "seed": 1}
    return sample({"target": {"formula": formula, "data": data}, **walk}, cores=1)


def for_arviz(result):
    return az.from_dict(posterior={"all": result.samples}, log_likelihood=result.log_likelihood())


@pytest.fixture(scope="module")
def line():
    return fitted("y ~ x")


def test_loo_is_arvizs(line):
    ours, theirs = line.loo(), az.loo(for_arviz(line), pointwise=True)
    assert [ours["elpd"], ours["se"], ours["p"]] == pytest.approx(
        [theirs.elpd_loo, theirs.se, theirs.p_loo], 1e-9
    )
    np.testing.assert_allclose(ours["pareto_k"], theirs.pareto_k, atol=1e-7)
    np.testing.assert_allclose(ours["pointwise"], theirs.loo_i, rtol=1e-9)
    assert ours["k_counts"]["good"] == (theirs.pareto_k <= theirs.good_k).sum() < 150
    assert ours["worst"][0]["observation"] == "y[0]"
    assert "high_pareto_k" in [each["code"] for each in ours["findings"]]


def test_loo_is_the_same_when_it_stops_and_resumes_after_every_step(line, monkeypatch):
    whole, rows, state = CrossValidation(line.fit, 0.5).table()[0], np.empty((0, 5)), b""
    monkeypatch.setattr(fit, "_CALL_VALUES", 40_000)
    work, paused = CrossValidation(line.fit, 0.5), 0
    while len(rows) < 150:
        step = next(work.steps(range(1), len(rows), state))
        rows, state, paused = np.vstack([rows, step[0]]), work.state(), paused + bool(state)
    assert paused
    np.testing.assert_allclose(rows, whole, rtol=1e-9, atol=1e-12)


def test_a_comparison_is_arvizs_and_needs_the_same_observations(line):
    results = {"flat": fitted("y ~ 1"), "line": line}
    theirs = az.compare({name: for_arviz(each) for name, each in results.items()})
    ours = compare(results)["models"]
    assert [each["name"] for each in ours] == list(theirs.index) == ["line", "flat"]
    assert (-ours[1]["difference"], ours[1]["difference_se"]) == pytest.approx(
        theirs.loc["flat", ["elpd_diff", "dse"]].tolist()
    )
    shares, (best, worse) = (
        np.linspace(0, 1, 1001)[:, None],
        (np.exp(results[x].loo()["pointwise"]) for x in theirs.index),
    )
    scores = np.log(shares * best + (1 - shares) * worse).sum(axis=1)
    assert ours[0]["weight"] == pytest.approx(scores.argmax() / 1000, abs=1e-3)
    for other in ({name: x[:-1] for name, x in DATA.items()}, DATA | {"y": DATA["y"] / 2}):
        with pytest.raises(SpecError, match="not fitted to the same observations"):
            compare([line, fitted("y ~ 1", other)])


def test_a_block_of_elements_is_right_and_costs_only_its_share():
    random, beta, places = (
        np.random.default_rng(4),
        graph.placeholder("beta", (3,)),
        graph.data([7, 250, 3999]),
    )
    X, order = graph.data(random.normal(size=(2000, 3))), graph.data(random.permutation(2000)[:900])
    line, mixed = X @ beta, graph.logsumexp(X * beta, 1)
    changed = graph.scatter(graph.exp(line), [order], graph.gather(mixed, order[::-1]))
    whole = graph.concatenate([graph.where(line > 0, changed, beta[0]), graph.flatten((X * beta).T)[:2000]])
    found = graph.evaluate(
        {"whole": whole, "block": block_of(whole, places)}, {"beta": random.normal(size=(2, 3))}
    )
    np.testing.assert_allclose(found["block"], found["whole"][:, places.value])
    assert graph.count_work([block_of(whole, places)]) < graph.count_work([whole]) / 100


@pytest.mark.parametrize("most", [1 << 21, 50])
def test_an_interval_is_exact_whether_or_not_the_draws_fit_in_memory(most, monkeypatch):
    monkeypatch.setattr(intervals, "_VALUES", most)
    draws = np.random.default_rng(5).standard_cauchy((3, 101, 3))
    draws[..., 1], draws[1, 5, 2] = np.round(draws[..., 1]), np.nan
    found = intervals.intervals(partial(read_from, draws), range(3), 3, 101, 0.95)
    np.testing.assert_allclose(found, np.quantile(draws, [0.025, 0.975], axis=(0, 1)))


def test_each_known_mean_is_that_of_the_distributions_draws():
    checked = 0
    for distribution in DISTRIBUTIONS.values():
        bound = distribution.bind(
            named={name: np.array(x, float) for name, x in distribution.example.items()}
        )
        if (mean := mean_of(bound)) is not None and np.isfinite(mean.value).all():
            draw = bound.draw(graph.Random(graph.placeholder("key", kind="integer")))
            draws = graph.evaluate({"it": draw}, {"key": graph.stream_keys(1, "means", range(4000))})["it"]
            assert (abs(draws.mean(0) - mean.value) < 4.5 * draws.std(0) / 4000**0.5).all(), bound.name
            checked += 1
    assert checked > 25
