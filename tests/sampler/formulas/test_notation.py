"""What a formula means. The designs are those of R's `model.matrix`."""

import numpy as np
import pytest
from scipy import stats

from hastings_sampler.errors import SpecError
from tests.sampler.formulas.helpers import DATA, fitted, value_at
from tests.sampler.language.building import at, build

x, y, z, k = (DATA[name] for name in "xyzk")
p, q, r = (DATA["a"] == level for level in "pqr")
u, v = (DATA["b"] == level for level in "uv")


@pytest.mark.parametrize(
    ("right", "columns"),
    [
        ("a * b", {"a_q": q, "a_r": r, "b_v": v, "a_q_b_v": q * v, "a_r_b_v": r * v}),
        ("b / x", {"b_v": v, "b_u_x": u * x, "b_v_x": v * x}),
        ("x + b %in% x", {"x": x, "x_b_v": x * v}),
        ("x:z + z", {"z": z, "x_z": x * z}),
        ("(x + z + b)^2 - x:z - x", {"z": z, "b_v": v, "x_b_u": x * u, "x_b_v": x * v, "z_b_v": z * v}),
        ("0 + x + b + a", {"x": x, "b_u": u, "b_v": v, "a_q": q, "a_r": r}),
        ("-1 + I(x > 0)", {"I_x_gt_0_false": x <= 0, "I_x_gt_0_true": x > 0}),
        (". - a - g - k - `Dose (mg)`", {"x": x, "z": z, "b_v": v}),
        ("`Dose (mg)` + log(z, 2) + I(-x^2)", {"Dose_mg": z * z, "log_z_2": np.log2(z), "I_x_2": -(x**2)}),
        ("factor(k) + relevel(b, 'v')", {"k_2": k == 2, "k_3": k == 3, "b_u": u}),
        ("factor(a, levels = c('r', 'q', 'p'))", {"a_q": q, "a_p": p}),
        ("scale(z) + I(x - mean(x))", {"scale_z": stats.zscore(z, ddof=1), "I_x_mean_x": x - x.mean()}),
        ("I(a == 'p' | k %in% c(2, 3))", {"I_a_is_p_k_c_2_3": p | (k > 1)}),
        ("poly(z, 2, raw = TRUE)", {"poly_z_1": z, "poly_z_2": z * z}),
    ],
)
def test_terms_become_named_columns(right, columns):
    target = fitted(f"y ~ {right}", {"Dose (mg)": z * z})
    intercept = [] if right.startswith(("0", "-1")) else ["intercept"]
    assert list(target.columns) == [*intercept, *(f"beta_{name}" for name in columns), "sigma"]
    assert np.allclose(target.names["X"].value.T, list(columns.values()))


def test_polynomials_are_orthonormal_as_in_r():
    design = build(formula="y ~ poly(t, 2)", data={"t": [1, 2, 3, 4], "y": [0, 2, 1, 5]}).names["X"].value
    assert np.allclose(design.T, [np.array([-3, -1, 1, 3]) / np.sqrt(20), [0.5, -0.5, -0.5, 0.5]])


def test_group_effects_are_correlated_independent_or_nested():
    target = fitted("y ~ x + offset(z) + (1 + x | g) + (0 + k | g) + (1 || a/b)")
    named = {
        "intercept": 0.3,
        "beta_x": -1,
        "sigma": 2,
        "sd_g[intercept]": 1.5,
        "sd_g[x]": 0.5,
        "sd_g[k]": 0.2,
    }
    named |= {"cor_g[intercept,intercept]": 1, "cor_g[intercept,x]": 0.4, "cor_g[x,intercept]": 0.4}
    named |= {"cor_g[x,x]": 1, "sd_a[intercept]": 0.7, "sd_a_b[intercept]": 0.9}
    assert target.columns[: len(named) + 2] == (*named, "r_g[301,intercept]", "r_g[301,x]")
    assert target.columns[-2:] == ("r_a_b[r:u,intercept]", "r_a_b[r:v,intercept]")

    def expected(effects):
        g, a, ab = effects[:18].reshape(6, 3), effects[18:21], effects[21:]
        own, first = g[DATA["g"] - 301], q + 2 * r
        eta = 0.3 - x + z + own[:, 0] + own[:, 1] * x + own[:, 2] * k + a[first] + ab[2 * first + v]
        groups = stats.multivariate_normal.logpdf(g, cov=[[2.25, 0.3, 0], [0.3, 0.25, 0], [0, 0, 0.04]]).sum()
        others = stats.norm.logpdf(a, 0, 0.7).sum() + stats.norm.logpdf(ab, 0, 0.9).sum()
        return stats.norm.logpdf(y, eta, 2).sum() + groups + others

    one, other = np.random.default_rng(2).normal(size=(2, 27))
    change = at(target, *named.values(), *one) - at(target, *named.values(), *other)
    assert change == pytest.approx(expected(one) - expected(other))


def test_censoring_may_be_on_either_side_and_in_words():
    sides = np.array(["left", "none", "right"])[k - 1]
    target, normal = fitted("y | cens(side) ~ 1", {"side": sides}), stats.norm(0.2, 1.5)
    expected = np.choose(k - 1, [normal.logcdf(y), normal.logpdf(y), normal.logsf(y)])
    assert np.allclose(value_at(target, target.log_likelihood(), [0.2, 1.5]), expected)


@pytest.mark.parametrize(
    ("outcome", "success", "reported", "ones"),
    [
        ("b", None, "v", v),
        ("b", "u", "u", u),
        ("t", None, "1", u),
        ("t", False, "0", v),
        ("I(t + 1)", 2, "2", u),
    ],
)
def test_the_level_that_counts_as_one_is_reported_and_can_be_chosen(outcome, success, reported, ones):
    target = fitted(f"{outcome} ~ x", {"t": u}, family="bernoulli", success=success)
    assert target.settings["success"] == reported
    assert np.allclose(
        value_at(target, target.log_likelihood(), [2, 0]), -np.logaddexp(0, np.where(ones, -2, 2))
    )


def test_columns_and_levels_may_be_called_anything():
    awkward = np.array(['a"b', "c\\", "d,e]\n#"])[k - 1]
    target = fitted("sigma ~ beta + X + eta + (1 | eta)", {"sigma": y, "beta": x, "X": z, "eta": awkward})
    plain = fitted("y ~ x + z + factor(k) + (1 | k)")
    point = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
    assert target.columns[5] == "sigma"
    assert at(target, *point) == pytest.approx(at(plain, *point))


def test_only_the_columns_in_use_lose_their_gaps():
    gaps = {"x": [None, *x[1:]], "z": [*z[:-1], None]}
    assert fitted("y ~ . - z - g", gaps, drop_missing=True).settings["rows"] == len(y) - 1


@pytest.mark.parametrize(
    ("formula", "fields", "advice"),
    [
        ("y", {}, "one `~`"),
        ("y ~ (x", {}, "never closed"),
        ("y ~ x z", {}, "backquotes"),
        ("y ~ x | g", {}, "in brackets"),
        ("y ~ x^2", {}, "`I(x^2)`"),
        ("y ~ xx", {}, "nearest known name is 'x'"),
        ("y ~ __import__('os')", {}, "no function"),
        ("y ~ log(x)", {}, "column 'x' makes it nan"),
        ("y ~ log(a)", {}, "is text"),
        ("y ~ gap", {}, "Row 2, column 'gap'"),
        ("y ~ x + one", {}, "beta_one is constant"),
        ("y ~ x + z + I(1 + 2 * x)", {}, "can't be told from the intercept and beta_x."),
        ("y ~ a * I(a == 'p')", {}, "never occurs"),
        ("y ~ (1 | one)", {}, "only one level"),
        ("y ~ (1 | x)", {}, "can't be told from the noise"),
        ("y ~ (1 | g) + (x | g)", {}, "intercept twice"),
        ("y ~ " + "(" * 200 + "x" + ")" * 200, {}, "nested"),
        ("y ~ " + " * ".join(f"I(x + {n})" for n in range(40)), {}, "too many"),
        ("a ~ x", {}, "holds text"),
        ("one ~ x", {}, "constant"),
        ("z ~ x", {"family": "poisson"}, "a count. Row 1"),
        ("y ~ x", {"family": "gamma"}, "above 0"),
        ("z ~ x", {"family": "beta"}, "below 1"),
        ("k ~ x", {"family": "bernoulli"}, "0 or 1"),
        ("b ~ x", {"family": "bernoulli", "success": "U"}, "'u'"),
        ("k ~ x", {"family": "binomial"}, "trials(n)"),
        ("k | trials(2) ~ x", {"family": "binomial"}, "more than the trials"),
        ("a ~ x", {"family": "ordinal"}, "order"),
        ("y | cens(k) ~ x", {}, "Censoring is"),
        ("y | weights(k) ~ x", {}, "one of"),
        ("y ~ x", {"family": "Normal"}, "gaussian"),
        ("y ~ x", {"link": "logit"}, "identity or log"),
        ("y ~ x", {"priors": {"Intercept": "normal(0, 1)"}}, "'intercept'"),
        ("y ~ x", {"priors": {"beta_x": "normal(); target += 1"}}, "one distribution"),
        ("y ~ x", {"priors": {"beta_x": "normal(0, z)"}}, "one number"),
        ("y ~ x", {"priors": {"sigma": "exponential(1)"}}, "priors.sigma: exponential"),
        ("y ~ (x | g)", {"priors": {"cor_g": "normal(0, 1)"}}, "lkj"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named(formula, fields, advice):
    with pytest.raises(SpecError) as refusal:
        fitted(formula, {"one": 1 + 0 * x, "gap": [1, None, *x[2:]]}, **fields)
    assert advice in str(refusal.value)


@pytest.mark.parametrize(
    ("left", "successes", "trials"),
    [("cbind(k, 3 - k)", k, 3), ("cbind(k > 1, k)", k > 1, (k > 1) + k), ("k | trials(4)", k, 4)],
)
def test_a_binomial_outcome_has_its_trials(left, successes, trials):
    target = fitted(f"{left} ~ 1", family="binomial")
    found = value_at(target, target.log_likelihood(), [0.0])
    assert found == pytest.approx(stats.binom.logpmf(successes, trials, 0.5))
