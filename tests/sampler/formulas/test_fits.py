"""Priors, the model that a formula shows, predictions, and mixed models' default jobs."""

import numpy as np
import pytest
from scipy import stats

from hastings_sampler import sample
from hastings_sampler.data import as_table
from hastings_sampler.errors import SpecError
from tests.sampler.formulas.helpers import DATA, KEY, fitted, value_at
from tests.sampler.language.building import at, build

x, y, z = (DATA[name] for name in "xyz")
SLOPES = [0.1, 0.2, 1.5, 2, 0.5, 1, -0.6, -0.6, 1, *np.linspace(-1, 1, 12)]


def test_priors_are_replaced_by_the_narrowest_name():
    priors = {"intercept": "cauchy(1, 2)", "beta": "laplace(0, 3)", "beta_z": "normal(1, 2) T[0, ]"}
    priors |= {
        "sigma": "gamma(2, rate=1)",
        "sd": "half_cauchy(1)",
        "sd_g[x]": "half_normal(4)",
        "cor": "lkj(3)",
    }
    target = fitted("y ~ x + z + (x | g)", priors=priors)
    expected = stats.cauchy.logpdf(0.1, 1, 2) + stats.laplace.logpdf(0.2, 0, 3) + stats.gamma.logpdf(1.5, 2)
    expected += stats.truncnorm.logpdf(0.7, -0.5, np.inf, 1, 2) + stats.beta.logpdf(-0.6, 3, 3, -1, 2)
    expected += stats.halfcauchy.logpdf(2) + stats.halfnorm.logpdf(0.5, 0, 4)
    expected += stats.multivariate_normal.logpdf(
        np.reshape(SLOPES[9:], (6, 2)), cov=[[4, -0.6], [-0.6, 0.25]]
    ).sum()
    assert at(target.prior(), *SLOPES[:2], 0.7, *SLOPES[2:]) == pytest.approx(expected)
    assert target.settings["priors"] == priors


@pytest.mark.parametrize(
    ("formula", "family", "point"),
    [
        ("y ~ poly(z, 1) + (x | g)", "gaussian", SLOPES),
        ("y ~ x + (I(z + 50) | g)", "gaussian", SLOPES),
        ("k ~ a + offset(x)", "ordinal", [-1, 0.5, 0.2, 0.3]),
        ("a ~ x + (1 | b)", "categorical", np.linspace(0.1, 1, 10)),
        ("z | cens(k - 2) ~ 0 + b", "weibull", [0.5, 1, 2]),
    ],
)
def test_the_model_and_the_priors_that_are_shown_can_be_posted_back(formula, family, point):
    target = fitted(formula, family=family)
    written = build(data=DATA, variables=target.settings["variables"], model=target.settings["model"])
    again = fitted(formula, family=family, priors=target.settings["priors"])
    assert np.isfinite(at(target, *point))
    assert at(written, *point) == pytest.approx(at(target, *point)) == at(again, *point)


@pytest.mark.parametrize("formula", ["y ~ b * year", "y ~ year + I(year^2)", "y ~ 0 + b + year"])
def test_default_priors_are_weak_wherever_the_zero_of_a_predictor_is(formula):
    year = 2000 + z
    outcome = 500 + y + np.where(DATA["b"] == "u", z, 0.3 * z**2)
    result = sample(
        {"target": {"formula": formula, "data": DATA | {"y": outcome, "year": year}}, "seed": 1}, cores=1
    )
    design = np.column_stack([np.ones((len(y), int("0 +" not in formula))), result.target.names["X"].value])
    scales, draws = np.linalg.norm(design, axis=0), result.samples.reshape(-1, len(result.columns))[:, :-1]
    least_squares = np.linalg.lstsq(design / scales, outcome)[0] / scales
    assert result.passed
    assert np.all(abs(draws.mean(axis=0) - least_squares) < 0.15 * draws.std(axis=0))


def test_default_priors_are_weak_where_nearly_all_rows_are_censored():
    latent = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    data = {"y": np.minimum(latent, -1.6), "c": latent > -1.6}
    result = sample({"target": {"formula": "y | cens(c) ~ 1", "data": data}, "seed": 1}, cores=1)
    draws = result.samples.reshape(-1, 2)
    assert np.all(abs(np.median(draws, axis=0) - [0, 1]) < 0.4 * draws.std(axis=0))


def test_a_collinear_design_is_fitted_with_a_prior_of_ones_own():
    assert np.isfinite(at(fitted("y ~ x + I(2 * x)", priors={"beta": "normal(0, 1)"}), 0, 1, 1, 1))


def test_new_rows_go_through_the_fits_own_centring_bases_and_levels():
    target = fitted("y ~ scale(x) * a + poly(z, 2) + I((x - mean(x))^2) + offset(k) + (1 | g:b)")
    point, rows = np.linspace(0.1, 2, target.dimensions), [70, 5, 11]
    new = as_table({name: values[rows] for name, values in DATA.items() if name != "y"})
    whole, some = (value_at(target, target.predict(table, KEY).mean, point) for table in (None, new))
    assert np.allclose(some, whole[rows])


def test_a_new_group_is_drawn_once_from_its_population():
    target = fitted("y ~ x + (x | g)")
    prediction = target.predict(as_table({"x": [0, 1, 0, 0], "g": ["new", "new", "other", "302"]}), KEY)
    means = value_at(target, prediction.mean, SLOPES, times=20_000)
    effects = [means[:, 0], means[:, 1] - means[:, 0], means[:, 2]]
    assert prediction.new_levels == {"g": ["new", "other"]}
    assert np.allclose(means[:, 3], 0.1 + SLOPES[11])
    assert np.allclose(np.mean(effects, axis=1), [0.1, 0.2, 0.1], atol=0.06)
    assert np.allclose(np.cov(effects), [[4, -0.6, 0], [-0.6, 0.25, 0], [0, 0, 4]], rtol=0.05, atol=0.08)
    assert np.allclose(
        value_at(target, target.predict(as_table({"x": [2]}), KEY, groups=False).mean, SLOPES), 0.5
    )


@pytest.mark.parametrize(
    ("rows", "advice"),
    [
        ({"a": ["s"], "k": [1], "z": [1]}, "'s', a level"),
        ({"a": ["p"], "k": [4], "z": [1]}, "'4', a level"),
        ({"a": ["p"], "k": [1], "z": [0]}, "`log(z)` is -inf"),
        ({"a": ["p"], "k": [1]}, "'z' is missing"),
    ],
)
def test_a_mistake_in_new_rows_is_named(rows, advice):
    with pytest.raises(SpecError) as refusal:
        fitted("y ~ a + factor(k) + log(z)").predict(as_table(rows), KEY)
    assert advice in str(refusal.value)


def _grown(groups, rows):
    random, g = np.random.default_rng(3), np.repeat(np.arange(groups), rows)
    effects = random.multivariate_normal([0, 0], [[1, 0.2], [0.2, 0.25]], groups)[g]
    t, h = random.normal(size=len(g)), random.integers(6, size=len(g))
    return {
        "g": g,
        "h": h,
        "t": t,
        "y": 1 + effects[:, 0] + (0.5 + effects[:, 1]) * t + random.normal(size=len(g)),
    }


def test_slopes_on_a_year_are_reported_as_written_and_agree_with_reml():
    data = _grown(30, 10)
    result = sample(
        {"target": {"formula": "y ~ t + (t | g)", "data": data | {"t": data["t"] + 2000}}, "seed": 1}
    )
    draws = dict(zip(result.columns, result.samples.reshape(-1, len(result.columns)).T, strict=True))
    assert result.passed
    assert np.allclose(draws["sd_g[t]"], draws["sd_g_centred[t]"])
    sd, slope, cor = draws["sd_g[intercept]"], draws["sd_g[t]"], draws["cor_g[intercept,t]"]
    at_2000 = np.sqrt(sd**2 + 4000 * cor * sd * slope + (2000 * slope) ** 2)
    effect = draws["r_g[3,intercept]"] + 2000 * draws["r_g[3,t]"]
    # From statsmodels' MixedLM.
    answers = [0.4919, 1.0117, 1.0014, 0.6244, 2.0665]
    for found, reml in zip([draws["beta_t"], draws["sigma"], at_2000, slope, effect], answers, strict=True):
        assert abs(np.median(found) - reml) < 0.4 * found.std()


@pytest.mark.parametrize(
    ("formula", "groups"), [("y ~ t + (1 | g)", 3), ("y ~ t + (t || g) + (1 | h) + (1 | g:h)", 12)]
)
def test_mixed_models_pass_by_default(formula, groups):
    assert sample({"target": {"formula": formula, "data": _grown(groups, 20)}, "seed": 1}, cores=1).passed
