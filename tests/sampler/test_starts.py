"""Starts are found for latent values that must each agree with a datum, which no random point does."""

import numpy as np
import pytest

from hastings_sampler.engine.shard import new_group
from hastings_sampler.plan import make_plan
from hastings_sampler.spec import parse_spec
from hastings_sampler.structure.space import Space
from hastings_sampler.targets import log_density_at
from hastings_sampler.tuning.contest import Contest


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


def test_starts_of_a_binary_vector_differ_in_their_sums():
    flags = {"variables": [{"name": "z", "shape": [200], "type": "integer", "lower": 0, "upper": 1}]}
    spec = {"target": flags | {"log_density": "0 * sum(z)"}, "chains": 32, "seed": 1}
    shares = make_plan(parse_spec(spec)).starts.mean(axis=1)
    assert shares.min() < 0.15
    assert shares.max() > 0.85


def test_pilots_begin_in_each_mirrored_mode_of_a_target_too_large_to_search():
    modes = "logaddexp(sum(normal_logpdf(x, 3, 1)), sum(normal_logpdf(x, -3, 0.5)))"
    plan = make_plan(
        parse_spec({"target": {"variables": [{"name": "x", "shape": [200]}], "log_density": modes}})
    )
    means = Contest([Space(plan.target)]).at_starts(new_group(plan, plan.shards[0]))["position"].mean(axis=1)
    assert means.min() < -2.5
    assert means.max() > 2.5
