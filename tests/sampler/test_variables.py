"""Each type of variable, sampled against a known answer."""

import numpy as np
import pytest
from scipy import stats

from hastings_sampler import SpecError, sample
from hastings_sampler.targets import build_target, log_density_at
from hastings_sampler.targets.spec import TargetSpec
from tests.sampler.harness import Case, Tabulated, check


def target(model, *variables, **data):
    return {"variables": list(variables), "model": model, "data": data}


def x(kind, *shape, **fields):
    return {"name": "x", "type": kind, "shape": list(shape), **fields}


def centred_beta(shape):
    return stats.beta(shape, shape, loc=-1, scale=2)


def dot(first, second):
    return lambda draws: (draws[..., first] * draws[..., second]).sum(axis=-1)


FLAT, SCALE = "target += 0", {"name": "s", "lower": 0}
ROWS = slice(3, 6), slice(6, 9)
CASES = {
    "array bounds": Case(
        target("x ~ normal(0, 1)", x("real", 3, lower="[0, -inf, a]", upper="[inf, inf, 2]"), a=1),
        [(0, stats.halfnorm()), (1, stats.norm()), (2, stats.truncnorm(1, 2))],
    ),
    "triangle": Case(
        target(FLAT, {"name": "a", "lower": 0, "upper": 1}, x("real", lower=0, upper="1 - a")),
        [(0, stats.beta(1, 2)), (1, stats.beta(1, 2))],
    ),
    "bound by an integer": Case(
        target(FLAT, {"name": "k", "type": "integer", "lower": 1, "upper": 2}, x("real", lower=0, upper="k")),
        [(0, stats.bernoulli(2 / 3, loc=1))],
    ),
    "integers under a real": Case(
        target("s ~ exponential(rate=1); x ~ poisson(0.1)", SCALE, x("integer", 20, lower=0, upper="s + 3")),
        [(0, stats.expon()), (1, stats.poisson(0.1))],
    ),
    "offset": Case(
        target("s ~ lognormal(0, 9); x ~ normal(7, s)", SCALE, x("real", 3, offset=7, multiplier="s")),
        [(0, stats.lognorm(9))],
    ),
    "positive_ordered": Case(
        target("x ~ exponential(rate=1)", x("positive_ordered", 3)), [(0, stats.expon(scale=1 / 3))]
    ),
    "sphere": Case(
        target(FLAT, x("unit_vector", 4)),
        [(0, centred_beta(1.5)), (1, centred_beta(1.5)), (3, centred_beta(1.5))],
    ),
    "near a pole": Case(
        target("target += 20 * x[0]", x("unit_vector", 3)), [(0, Tabulated(lambda t: np.exp(20 * t), -1, 1))]
    ),
    "sum_to_zero_vector": Case(
        target("x ~ normal(0, 1)", x("sum_to_zero_vector", 4)),
        [(c, stats.norm(0, 0.75**0.5)) for c in (0, 3)],
    ),
    "sum_to_zero_matrix": Case(
        target("x ~ normal(0, 1)", x("sum_to_zero_matrix", 2, 3)),
        [(c, stats.norm(0, 3**-0.5)) for c in (0, 5)],
    ),
    "column_stochastic_matrix": Case(
        target(FLAT, x("column_stochastic_matrix", 3, 2)), [(1, stats.beta(1, 2)), (4, stats.beta(1, 2))]
    ),
    "LKJ(2)": Case(
        target("target += logdet(x)", x("corr_matrix", 3, 3)),
        [(1, centred_beta(2.5)), (7, centred_beta(2.5))],
    ),
    "two of LKJ(1)": Case(target(FLAT, x("corr_matrix", 2, 3, 3)), [(c, centred_beta(1.5)) for c in (2, 16)]),
    "factor of LKJ(1)": Case(
        target("target += log(x[1, 1])", x("cholesky_factor_corr", 3, 3)),
        [(6, centred_beta(1.5)), (dot(*ROWS), centred_beta(1.5))],
    ),
    "Wishart(6)": Case(
        target("target += logdet(x) - (x[0, 0] + x[1, 1] + x[2, 2]) / 2", x("cov_matrix", 3, 3)),
        [(0, stats.chi2(6)), (8, stats.chi2(6)), (lambda draws: draws.sum(axis=-1), stats.chi2(6, scale=3))],
    ),
    "cholesky_factor_cov": Case(
        target("x ~ normal(0, 1)", x("cholesky_factor_cov", 3, 2)), [(3, stats.halfnorm()), (5, stats.norm())]
    ),
    "nothing to vary": Case(
        target(
            "s ~ exponential(rate=x[0] + sum(none))",
            x("simplex", 1),
            {"name": "none", "shape": [0], "type": "integer", "lower": 0},
            {"name": "one", "shape": [1, 1], "type": "cholesky_factor_corr"},
            SCALE,
        ),
        [(2, stats.expon())],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_draws_follow_the_known_answer_and_pass(name):
    result = check(CASES[name], {"kind": "auto"}, chains=32, draws=1000, thin=3)
    assert result.passed, result.summary["findings"]


@pytest.mark.parametrize("name", ["triangle", "sphere", "LKJ(2)"])
def test_tempering_keeps_the_target(name):
    check(CASES[name], {"kind": "auto"}, chains=32, draws=1000, tempering={"temperatures": 3})


@pytest.mark.parametrize("adapt", [False, True])
def test_a_walk_in_declared_coordinates_keeps_dependent_bounds(adapt):
    check(CASES["triangle"], {"kind": "gaussian", "scale": 0.3, "adapt": adapt}, chains=32, thin=3)


WALKS = [
    {"kind": "gaussian", "scale": 0.1},
    {"kind": "t", "df": 4, "scale": 0.1, "adapt": True},
    {"kind": "distribution", "name": "normal", "params": {"mean": "current"}},
    {"kind": "custom", "draw": "current + normal_rng(0, 1, size=len(current))", "symmetric": True},
]


@pytest.mark.parametrize("proposal", WALKS, ids=lambda each: each["kind"])
@pytest.mark.parametrize("name", ["sphere", "sum_to_zero_vector", "LKJ(2)", "cholesky_factor_cov"])
def test_steps_that_could_never_keep_an_equation_are_refused(name, proposal):
    with pytest.raises(SpecError, match="never keep"):
        sample({"target": CASES[name].target, "proposal": proposal, "draws": 10})


def test_a_custom_proposal_that_keeps_an_equation_is_tested_for_balance():
    case = Case(target("x ~ normal(0, 1)", x("sum_to_zero_vector", 3)), [(2, stats.norm(0, (2 / 3) ** 0.5))])
    draw = "current + [[1, 0], [0, 1], [-1, -1]] @ normal_rng({}, 1, size=2)"
    check(case, {"kind": "custom", "draw": draw.format(0), "symmetric": True})
    with pytest.raises(SpecError, match="not symmetric"):
        check(case, {"kind": "custom", "draw": draw.format(0.5), "symmetric": True})


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ([x("corr_matrix", 3)], r"needs a shape, such as \"shape\": \[3, 3\]"),
        ([x("cov_matrix", 2, 3)], "must be square"),
        ([x("cholesky_factor_cov", 2, 3)], "as many rows as columns"),
        ([x("unit_vector", 1)], "length of at least 2"),
        ([x("simplex", 3, lower=0)], "takes no bounds"),
        ([x("ordered", 3, offset=1)], "takes no offset"),
        ([x("real", 3, lower=[0, 1])], r"shape \[2\], which doesn't fit \[3\]"),
        ([x("real", 2, lower=[0, 3], upper=2)], "between lower 3.0 and upper 2.0"),
        ([x("ordered", 2, lower=[3, 0], upper=[9, 2])], "between lower 3.0 and upper 2.0"),
        ([x("positive_ordered", 2, upper=-1)], "between lower 0.0 and upper -1.0"),
        ([x("real", multiplier=0)], "must be positive"),
        ([x("real", offset="inf")], "must be finite"),
        ([x("real", lower=True)], "not true or false"),
        ([x("real", lower="s"), SCALE], "only the variables before its own, and those of x use s"),
        ([x("real", lower="x - 1")], "those of x use x"),
        ([SCALE, x("real", lower="z")], r"variables\.1\.lower.*`z`"),
        ([x("real", lower="normal_rng(0, 1)")], r"variables\.0\.lower"),
        ([x("real", 0)], "nothing to sample"),
        ([SCALE, x("real", 0, 10**12)], "other axes"),
    ],
)
def test_declarations_that_make_no_sense_are_refused(variables, message):
    with pytest.raises(SpecError, match=message):
        sample({"target": target(FLAT, *variables)})


@pytest.mark.parametrize(
    ("variable", "inside", "outside"),
    [
        (x("unit_vector", 2), [0.6, 0.800000001], [0.6, 0.8001]),
        (x("sum_to_zero_vector", 3), [1e12 / 3, 1e12 / 7, -1e13 / 21], [1, 2, -2.9999]),
        (x("corr_matrix", 2, 2), [1, 0.5, 0.500000001, 1.000000001], [1, 1.5, 1.5, 1]),
        (x("cov_matrix", 2, 2), [4e9, 1e9 / 3, 1e9 / 3 + 1e-6, 1e9], [4, 1, 0, 1]),
        (x("cholesky_factor_corr", 2, 2), [1, 0, -0.6, 0.8], [1, 0, 0.6, -0.8]),
        (x("cholesky_factor_cov", 2, 2), [2, 0, -1, 3], [2, 1e-30, -1, 3]),
        (x("row_stochastic_matrix", 2, 2), [0.1, 0.9, 0.5, 0.5], [0.1, 0.5, 0.9, 0.5]),
    ],
    ids=lambda each: each["type"] if isinstance(each, dict) else "",
)
def test_constraints_leave_room_for_rounding_and_no_more(variable, inside, outside):
    built = build_target(TargetSpec.model_validate(target(FLAT, variable)))
    assert log_density_at(built, [inside, outside]).tolist() == [0, -np.inf]
    assert built.explain(np.array(outside)).startswith(
        "The variable x is outside its constraints: it must be"
    )


def test_a_start_that_is_given_in_part_is_completed_within_dependent_bounds():
    spec = target(FLAT, {"name": "a", "lower": 0, "upper": 1e5}, x("real", 5, lower="a", upper="a + 1e-3"))
    draws = sample({"target": spec, "start": {"a": 777}, "draws": 10, "seed": 1}).samples
    assert ((draws[..., 1:] > draws[..., :1]) & (draws[..., 1:] < draws[..., :1] + 1e-3)).all()


@pytest.mark.parametrize(
    "fields",
    [
        target("x[0] ~ normal(5, 1); target += gamma_logpdf(x[1] - x[0], 0.1, rate=1)", x("ordered", 2)),
        target("s ~ normal(5, 1); target += gamma_logpdf(x - s, 0.1, rate=1)", SCALE, x("real", lower="s")),
        target("x ~ lkj(2, 0.1)", x("corr_matrix", 2, 2)),
    ],
    ids=["gap", "dependent bound", "singular"],
)
def test_mass_that_rounds_onto_a_joint_constraint_fails_the_job(fields):
    result = sample({"target": fields, "draws": 2000, "seed": 1})
    assert "mass_at_bound" in [finding["code"] for finding in result.findings]
    assert not result.passed


@pytest.mark.parametrize(("name", "kind"), [("lkj", "corr_matrix"), ("lkj_cholesky", "cholesky_factor_corr")])
def test_the_types_have_the_measure_of_their_distributions(name, kind):
    check(
        Case(target(f"x ~ {name}(4, 2)", x(kind, 4, 4)), [(12, centred_beta(3))]), {"kind": "auto"}, chains=16
    )
