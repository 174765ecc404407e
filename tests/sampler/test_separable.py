"""Vectors of integers whose elements are independent given the rest, and so are all decided at once."""

import numpy as np
import pytest
from scipy import stats

from hastings_sampler import graph
from hastings_sampler.density.target import variable_input
from hastings_sampler.structure.separable import split_among
from hastings_sampler.targets import log_density_at
from tests.sampler.harness import Case, check
from tests.sampler.language.building import build

Y = np.array([0.3, 2.1, 1.2, 0.1, 1.7, 0.9])
FIELDS = {
    "variables": [{"name": "z", "shape": [6], "type": "integer", "lower": 0, "upper": 2}, {"name": "s"}],
    "data": {"y": Y, "g": [5, 0, 0, 2, 3, 3], "M": np.cos(np.arange(18.0)).reshape(6, 3)},
}


def parts_of(model):
    target = build(**FIELDS, model=model)
    return target, split_among(target.as_written, variable_input(target.variables[0]))


@pytest.mark.parametrize(
    "model",
    [
        "z ~ categorical([0.2, 0.3, 0.5]); y ~ normal([0, s, 2][z], 1)",
        "y ~ normal(z[g] * s, 1); target += sum(z) / s",
        "M ~ normal(z[:, None] * s, 1 + z[:, None]); s ~ normal()",
        "require z >= (y > 1); require s > -9; target += -s * sum((y - z)^2)",
        "y ~ normal([0, s][z], 1)",
        "for i in range(6) { z[i] ~ poisson(y[i] * exp(s)) }",
    ],
)
def test_each_part_changes_as_the_density_does_with_its_element_alone(model):
    target, parts = parts_of(model)
    points = np.tile([0, 1, 1, 0, 1, 1, 0.7], (19, 1))
    points[np.arange(1, 19), np.repeat(np.arange(6), 3)] = np.tile([0, 1, 2], 6)
    found = graph.evaluate({"parts": parts}, {"variable z": points[:, :6], "variable s": points[:, 6]})[
        "parts"
    ]
    whole = log_density_at(target, points)
    expected = np.where(np.repeat(np.eye(6), 3, axis=0), (whole[1:] - whole[0])[:, None], 0)
    assert np.isfinite(whole[0])
    np.testing.assert_allclose(found[1:] - found[0], expected, atol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        "target += z[1:] * z[:-1]",
        "target += z * z[g]",
        "target += sum(z)^2",
        "target += z * mean(z)",
        "target += (z @ M)^2",
        "target += cumsum(z)^2",
        "target += y[z[z]]",
        "target += (z[:, None] - z)^2",
        "target += max(z)",
        "require sum(z) < 4",
        "require sum(z == 1) > 0",
        "target += where(sum(z == 1) > 0, 1, 2)",
        "target += logaddexp(sum(z), s)",
        "v = s; for i in range(6) { v = v * z[i] + 1 }; target += v",
    ],
)
def test_elements_that_meet_are_not_split(model):
    assert parts_of(model)[1] is None


@pytest.mark.parametrize(
    "fields",
    [
        {"proposal": {"kind": "auto"}},
        {"proposal": {"kind": "componentwise"}, "tempering": {"temperatures": 3}},
    ],
)
@pytest.mark.parametrize(
    ("bounds", "statement", "marginal"),
    [
        ({"upper": 1}, "bernoulli(p)", stats.bernoulli(0.4)),
        ({"upper": 7}, "binomial(7, p)", stats.betabinom(7, 2, 3)),
        ({}, "poisson(4)", stats.poisson(4)),
    ],
)
def test_elements_decided_at_once_follow_the_target(bounds, statement, marginal, fields):
    labels = {"name": "z", "shape": [14], "type": "integer", "lower": 0, **bounds}
    target = {"variables": [{"name": "p"}, labels], "model": f"p ~ beta(2, 3); z ~ {statement}"}
    result = check(Case(target, [(0, stats.beta(2, 3)), (5, marginal)]), **fields, chains=16, thin=20)
    moves = [move["move"] for move in result.settings["proposal"]["tuned"]["moves"]]
    assert moves[1:] == ["steps in every element of z at once"]
