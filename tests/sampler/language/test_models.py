"""The ready-made models, against their formulas in SciPy."""

import numpy as np
import pytest
from scipy import special, stats

from hastings_sampler import sample
from hastings_sampler.errors import SpecError
from hastings_sampler.plan import make_plan
from hastings_sampler.spec import parse_spec
from hastings_sampler.targets import catalogue
from tests.sampler.language.building import at, build, column

GENERATOR = np.random.default_rng(4)
X = GENERATOR.normal([1000, 0], [5, 0.01], size=(60, 2))
COUNTS = GENERATOR.poisson(1.0, 60)
TABLE = {
    "dose_mg": column("Dose (mg)", [1, 2, 3, 4, 5, 6]),
    "site": column("site", [0, 1, 2, 0, 1, 2], "text", levels=("east", "far north", "west")),
    "smoker": column("smoker", [1, 0, 0, 1, 1, 0], "boolean"),
    "outcome": column("outcome", [0, 1, 0, 1, 1, 1], "text", levels=("died", "lived")),
    "weight": column("weight", [np.nan] * 6, flaw="Row 2 of 'weight' is empty."),
}


@pytest.mark.parametrize("entry", catalogue(), ids=lambda entry: entry["name"])
def test_each_entry_of_the_catalogue_has_a_spec_that_starts(entry):
    plan = make_plan(parse_spec(entry["spec"] | {"chains": 1, "seed": 1}))
    assert np.isfinite(at(plan.target, *plan.starts[0]))
    assert entry["formula"]


@pytest.mark.parametrize(
    ("name", "y", "center", "unit", "likelihood"),
    [
        (
            "logistic_regression",
            COUNTS > 0,
            0,
            1,
            lambda y, eta: stats.bernoulli.logpmf(y, special.expit(eta)),
        ),
        (
            "poisson_regression",
            COUNTS,
            np.log(COUNTS.mean() + 0.5 / 60),
            1,
            lambda y, eta: stats.poisson.logpmf(y, np.exp(eta)),
        ),
        (
            "linear_regression",
            COUNTS,
            COUNTS.mean(),
            COUNTS.std(),
            lambda y, eta: stats.norm.logpdf(y, eta, 0.7),
        ),
    ],
)
def test_a_regression_is_its_likelihood_times_priors_scaled_to_the_data(name, y, center, unit, likelihood):
    intercept, beta, sigma = -9.5, np.array([0.01, 20]), [0.7] * (name == "linear_regression")
    expected = likelihood(y, intercept + X @ beta).sum() + stats.expon.logpdf(sigma, scale=unit).sum()
    expected += stats.norm.logpdf(intercept + X.mean(axis=0) @ beta, center, 2.5 * unit)
    expected += stats.norm.logpdf(beta, 0, 2.5 * unit / X.std(axis=0)).sum()
    target = build(name=name, params={"X": X.tolist(), "y": y.tolist()})
    assert at(target, intercept, *beta, *sigma) == pytest.approx(expected, abs=2e-3)


def test_columns_become_named_coefficients_and_priors_can_be_replaced():
    params = {"X": ["Dose (mg)", "site", "smoker"], "y": "outcome"}
    params["priors"] = {"intercept": "cauchy(0, 5)", "beta": "laplace(0, 2)"}
    target = build(name="logistic_regression", dataset="d", table=TABLE, params=params)
    assert target.columns == (
        "intercept",
        "beta_dose_mg",
        "beta_site_far_north",
        "beta_site_west",
        "beta_smoker",
    )
    assert target.settings["priors"] == params["priors"]
    assert target.settings["success"] == "lived"
    beta = [0.1, 0.2, -0.3, 0.4]
    eta = -1 + 0.1 * np.arange(1, 7) + [0, 0.2, -0.3] * 2 + 0.4 * TABLE["smoker"].values
    expected = stats.bernoulli.logpmf(TABLE["outcome"].values, special.expit(eta)).sum()
    expected += stats.cauchy.logpdf(-1, 0, 5) + stats.laplace.logpdf(beta, 0, 2).sum()
    assert at(target, -1, *beta) == pytest.approx(expected)


def test_a_regression_predicts_by_column_and_through_derived():
    params = {"X": ["dose_mg", "site", "smoker"], "y": "outcome"}
    params["predict"] = {"Dose (mg)": [2, 9], "site": ["east", "west"], "smoker": "yes"}
    spec = {
        "target": {"name": "logistic_regression", "dataset": "d", "params": params},
        "draws": 20,
        "seed": 1,
    }
    spec["derived"] = {"by_hand": "inv_logit(intercept + 9*beta_dose_mg + beta_site_west + beta[3])"}
    result = sample(spec | {"proposal": {"kind": "gaussian", "scale": 0.3}}, table=TABLE)
    assert result.columns[-3:] == ["prediction[0]", "prediction[1]", "by_hand"]
    draws = result.samples
    assert np.allclose(draws[..., -3], special.expit(draws[..., :5] @ [1, 2, 0, 0, 1]))
    assert np.allclose(draws[..., -2], draws[..., -1])


@pytest.mark.parametrize(
    ("params", "loc", "advice"),
    [
        ({"X": ["dose"], "y": "outcome"}, ("X", 0), "'dose_mg'"),
        ({"X": ["weight"], "y": "outcome"}, ("X", 0), "Row 2"),
        ({"X": ["site"], "y": "dose_mg"}, ("y",), "0 or 1"),
        ({"X": ["dose_mg"], "y": "site"}, ("y",), "text"),
        ({"X": [1, 2], "y": "outcome"}, ("y",), "2 rows"),
        ({"X": [[1, 5], [1, 6]], "y": [0, 1]}, ("X",), "own intercept"),
        ({"X": ["site"]}, ("y",), "required"),
        ({"X": ["site"], "y": "outcome", "prior": {}}, ("prior",), "'priors'"),
        ({"X": ["site"], "y": "outcome", "priors": {"beta": "gamma(1, 2)"}}, ("priors", "beta"), "rate"),
        (
            {"X": ["site"], "y": "outcome", "priors": {"beta": "normal(); y = 1"}},
            ("priors", "beta"),
            "one distribution",
        ),
        ({"X": ["site"], "y": "outcome", "predict": {"site": "wets"}}, ("predict", "site"), "'west'"),
        ({"X": ["site", "smoker"], "y": "outcome", "predict": {"site": "west"}}, ("predict",), "'smoker'"),
    ],
)
def test_a_regressions_mistakes_are_named(params, loc, advice):
    with pytest.raises(SpecError) as refusal:
        build(name="logistic_regression", dataset="d", table=TABLE, params=params)
    (problem,) = refusal.value.problems
    assert problem.loc == ("target", "params", *loc)
    assert advice in problem.msg


def test_a_mixture_is_a_weighted_sum_of_normals():
    priors = {"weight": "dirichlet([1, 1])", "mu": "normal(0, 9)", "sigma": "exponential(rate=1)"}
    target = build(name="normal_mixture", params={"y": COUNTS.tolist(), "priors": priors})
    expected = np.log(stats.norm.pdf(COUNTS[:, None], [0, 2], [0.5, 1]) @ [0.3, 0.7]).sum()
    expected += stats.norm.logpdf([0, 2], 0, 9).sum() - 1.5
    assert at(target, 0.3, 0.7, 0, 2, 0.5, 1) == pytest.approx(expected)


def test_the_banana_and_the_funnel():
    banana, funnel = (build(name=name, params={"dimensions": 3}) for name in ("banana", "funnel"))
    assert at(banana, 5, 1, 2) == pytest.approx(stats.norm.logpdf([5, 1, 2], [0, 2.25, 0], [10, 1, 1]).sum())
    assert at(funnel, 2, 1, 3) == pytest.approx(stats.norm.logpdf([2, 1, 3], 0, [3, np.e, np.e]).sum())
