"""Starts are found for latent values that must each agree with a datum, which no random point does."""

import numpy as np
import pytest

from hastings_sampler.plan import make_plan
from hastings_sampler.spec import parse_spec
from hastings_sampler.targets import log_density_at


def spec(variable, model, count):
    y = np.random.default_rng(0).integers(0, 9, count).tolist()
    variables = [{"name": "m"}, {"name": "u", "shape": [count], **variable}]
    return {
        "target": {"variables": variables, "data": {"y": y}, "model": f"m ~ normal(0, 1); {model}"},
        "seed": 1,
    }


@pytest.mark.parametrize(
    ("variable", "model", "count"),
    [
        ({"lower": 0}, "u ~ lognormal(m, 1); require u > y", 3000),
        ({"type": "integer", "lower": 0, "upper": 1}, "y ~ binomial(8, u * inv_logit(m))", 200),
        ({}, "u ~ normal(m, 1); require (u > 0) == (y > 3)", 200),
        ({}, "u ~ normal(m, 3); require y < u < y + 1", 30),
        ({}, "u ~ normal(m, 3); y ~ uniform(u - 1, u + 1)", 30),
    ],
    ids=["censored", "occupied", "probit", "interval", "rounded"],
)
def test_a_start_is_found_at_a_modest_scale(variable, model, count):
    plan = make_plan(parse_spec(spec(variable, model, count)))
    assert np.isfinite(log_density_at(plan.target, plan.starts)).all()
    assert np.abs(plan.starts).max() < 1000
    assert len(np.unique(plan.starts, axis=0)) > 1
