"""Modes that trajectories don't cross: labels that can switch, and modes with little mass."""

from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from hastings_sampler import sample
from hastings_sampler.fitting import evidence
from hastings_sampler.fitting.labels import find_symmetry
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.fitting.window import Window
from hastings_sampler.spec import parse_target
from hastings_sampler.structure.space import Space
from hastings_sampler.targets import build_target

CENTRES = np.random.default_rng(0).normal(0, 3, (3, 60))


def oracle_of(variables, model, **data):
    return Oracle(Space(build_target(parse_target({"variables": variables, "model": model, "data": data}))))


MIXTURE = [
    {"name": "w", "type": "simplex", "shape": [3]},
    {"name": "mu", "shape": [3, 2]},
    {"name": "other", "shape": [3]},
]
LIKELIHOOD = "other ~ normal([1, 2, 3], 1); target += log(sum(w * exp(-(mu[:, 0] - 1) ** 2 - mu[:, 1] ** 2)))"


def test_only_the_axes_that_switch_are_found():
    assert find_symmetry(oracle_of(MIXTURE, f"mu ~ normal(0, 5); {LIKELIHOOD}")).axes == ((0,), (0,), ())


@pytest.mark.parametrize("prior", ["mu[:, 0] ~ normal([0, 0, 0.001], 5)", "w ~ dirichlet([1, 2, 2])"])
def test_a_prior_that_tells_labels_apart_is_no_symmetry(prior):
    assert find_symmetry(oracle_of(MIXTURE, f"{prior}; {LIKELIHOOD}")) is None


def test_a_transition_matrix_switches_on_both_axes():
    variables = [{"name": "a", "shape": [3, 3]}, {"name": "m", "shape": [3]}]
    assert find_symmetry(oracle_of(variables, "target += m @ a @ (m * m) + trace(a)")).axes == ((0, 1), (0,))


@pytest.mark.parametrize(
    "declared",
    [{"type": "corr_matrix", "shape": [2, 2]}, {"type": "corr_matrix", "shape": [3, 3]}, {"shape": [4]}],
)
def test_what_is_merely_exchangeable_is_left_alone(declared):
    variables = [{"name": "x"} | declared, {"name": "z", "shape": [200]}]
    model = "z ~ normal(0, 1 + arange(200)); target += -sum(x * x)"
    result = sample({"target": {"variables": variables, "model": model}, "draws": 50, "seed": 1})
    assert "switching_labels" not in result.settings["proposal"]["tuned"]


def test_labels_in_many_dimensions_come_in_every_order():
    """Each row is about one of three centres, in any order."""
    orders = np.array(list(permutations(range(3))))
    target = {
        "variables": [{"name": "mu", "shape": [3, 60]}],
        "data": {"centres": CENTRES[orders].reshape(6, -1).tolist()},
        "model": "target += logsumexp(-0.5 * sum((centres - reshape(mu, [180])) ** 2, axis=1))",
    }
    result = sample({"target": target, "seed": 1})
    assert result.settings["proposal"]["tuned"]["switching_labels"] == ["mu"]
    rows = result.samples.reshape(-1, 3, 1, 60)
    nearest = np.square(rows - CENTRES).sum(axis=3).argmin(axis=2)
    shares = (nearest[:, None] == orders).all(axis=2).mean(axis=0)
    np.testing.assert_allclose(shares, 1 / 6, atol=4 * np.sqrt(5 / 36 / 2000))
    residuals = rows[:, :, 0] - CENTRES[nearest]
    assert residuals.std() == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(result.log_density.ravel(), -0.5 * np.square(residuals).sum(axis=(1, 2)))


def window_of(shares, lanes, size=6):
    """Exact draws, with one lane in the mode of each number in `lanes`. The modes differ in width."""
    rng, centres, widths = (
        np.random.default_rng(1),
        50.0 * np.arange(len(shares)),
        0.5 ** np.arange(len(shares)),
    )
    oracle = oracle_of(
        [{"name": "x", "shape": [size]}],
        "target += logsumexp(logs - 0.5 * sum(((x[None, :] - c[:, None]) / s[:, None]) ** 2, axis=1))",
        logs=(np.log(shares) - size * np.log(widths)).tolist(),
        c=centres.tolist(),
        s=widths.tolist(),
    )
    free = stats.norm(centres[lanes, None, None], widths[lanes, None, None]).rvs((len(lanes), 200, size), rng)
    return Window(oracle.space, free, free, oracle.at(free), {}, 0, 0, np.empty(0), len(shares)), oracle, rng


@pytest.mark.parametrize(
    ("shares", "lanes", "light", "left_out"),
    [
        ([1, 0.002], [0, 1, 1, 1, 1], [1, 2, 3, 4], 0.002),
        ([1, 0.01, 1e-6], [0, 1, 2], [2], 1e-6),
        ([1, 0.003, 0.002, 0.004], [0, 1, 2, 3], [2], 0.002),
        ([1, 1], [0, 1], [], 0),
    ],
)
def test_modes_are_given_up_only_while_their_total_is_slight(shares, lanes, light, left_out):
    lost, share = evidence.light_lanes(*window_of(shares, lanes), earlier=0)
    assert np.flatnonzero(lost).tolist() == light
    assert left_out <= share <= 1.5 * left_out
