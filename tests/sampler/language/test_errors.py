"""Refusals: each names its place, its cause and the fix, and comes before anything large is made."""

import tracemalloc

import pytest

from hastings_sampler.errors import SpecError
from hastings_sampler.language import build_derived
from hastings_sampler.limits import Limits
from hastings_sampler.targets import log_density_at
from tests.sampler.language.building import at, build

FIELDS = {
    "variables": [{"name": "mu"}, {"name": "sigma", "lower": 0}, {"name": "v", "shape": [3]}],
    "data": {"y": [1, 2, 3], "g": [1, 2, 3], "n": 3, "X": [[1, 2], [3, 4], [5, 6]]},
}


def refusal(**fields):
    with pytest.raises(SpecError) as caught:
        build(**fields)
    return caught.value.problems[0]


def test_an_error_shows_its_field_line_column_and_a_caret():
    problem = refusal(**FIELDS, model=["mu ~ normal(0, 1)", "\ty ~ normal(mu, sigmaa)"])
    assert (problem.loc, problem.line, problem.column) == (("target", "model"), 2, 17)
    message, line, caret = problem.msg.split("\n")
    assert message.startswith("line 2, column 17: `sigmaa`")
    assert "'sigma'" in message
    assert (line[caret.index("^") :], caret.strip()) == ("sigmaa)", "^^^^^^")


@pytest.mark.parametrize(
    ("model", "pointed_at", "advice"),
    [
        ("target += dnorm(mu, 0, 1, log=TRUE)", "dnorm", "normal_pdf(x, mean=0, sd=1)"),
        ("target += normpdf(mu, 0, 1)", "normpdf", "normal_pdf"),
        ("target += normal_lpdf(mu | 0, 1)", "|", "normal_logpdf"),
        ("target += normal(mu, 1)", "normal", "normal_pdf"),
        ("mu ~ dnorm(0, 1)", "dnorm", "normal(mean=0, sd=1)"),
        ("v ~ multi_normal(y, eye(3))", "multi_normal", "multivariate_normal"),
        ("mu ~ nromal(0, 1)", "nromal", "'normal'"),
        ("sigma ~ gamma(2, 3)", "gamma", "rate"),
        ("sigma ~ exponential(2)", "exponential", "scale"),
        ("mu ~ normal(0, -1)", "normal", "sd"),
        ("mu ~ normal(0, 1) T[0]", "T[", "T[0, ]"),
        ("target += np.exp(mu)", "np.", "drop `np.`"),
        ("m <- mu + 1", "<-", "`=`"),
        ("m = v.^2", ".^", "drop the dot"),
        ("m = 2mu", "2m", "`*`"),
        ("m = mu(1 - mu)", "mu(", "multiply"),
        ("m = X %*% [1, 2]", "%*%", "`@`"),
        ("m = X' @ v", "'", "transpose"),
        ("m = X.T", ".T", "transpose"),
        ("m = c(1, 2)", "c(", "[a, b]"),
        ("m = max(mu, 0)", "0", "maximum"),
        ("m = log(mu, 2)", "2", "log(x)"),
        ("m = e^mu", "e^", "exp(1)"),
        ("m = mu if mu > 0 else 0", "if", "where"),
        ("m = [1:3]", "1:3", "arange"),
        ("m = 1 // the mean", "//", "`#`"),
        ("m = normal_rng(0, 1)", "normal_rng", "derived"),
        ("m = sum(X, axis=2)", "2", "no axis 2"),
        ("m = exp(mu\ntarget += m", "(", "not closed"),
        ("m = mu +", "", "ends too soon"),
        ("m += 1", "m", "assigned before"),
        ("m = 0; m = v", "m = v", "shape"),
        ("mu = 1", "mu", "can't be assigned"),
        ("y[0] = 1", "y", "can't be assigned"),
        ("real m = 1;", "real", '"variables"'),
        ("model {", "model", "no blocks"),
        ("require mu > 0 && sigma > 1", "&&", "`and`"),
        ("for (i in 1:n) { y[i] ~ normal(mu, 1) }", "for", "range(0, n)"),
        ("for i in range(n):", "for", "{ ... }"),
        ("for i in range(v) { target += i }", "v)", "one number"),
        ("for i in range(1, n + 1) { y[i] ~ normal(mu, 1) }", "i]", "Indices start at 0"),
        ("for i in range(n) { target += v[i - 1] }", "i - 1", "index -1"),
        ("for i in range(n) { for j in range(i + 1) { target += X[i, j] } }", "j]", "index 2"),
        ("y ~ normal(v[g], 1)", "g", "Indices start at 0"),
        ("m = v[1.5]", "1.5", "whole number"),
        ("m = v[1:4]", "1:4", "0:3"),
        ("m = sort(v[0:floor(mu)])", "sort", "known from the data"),
        ("m = v[v > 0]", "v > 0", "where("),
        ("m = mu[0]", "mu", '"shape"'),
        ("m = v + [1, 2]", "+", "shapes [3] and [2]"),
        ("m = X @ v", "@", "[3, 2] and [3]"),
        ("y ~ bernoulli(inv_logit(mu))", "y", "Row 2, column 'y' holds 2"),
        ("ode u = 1 from t = 0 at [2, 1] { u' = -u }", "[2", "increasing"),
        ("ode u = 1, w = 2 from t = 0 at y { u' = -u }", "w", "w' = "),
        ("u' = 1", "u", "inside an `ode`"),
        ("log(sigma) ~ normal(0, 1)", "log", "`target += normal_logpdf(log(sigma), 0, 1) - log(sigma)`"),
        ("s = sigma^2; t = 2*s; t ~ normal(0, 1)", "t ~", "without the Jacobian"),
        ("(v - mu) / sigma ~ normal(0, 1)", "(v", "Jacobian"),
        ("exp(v[0:n]) * len(y) ~ normal()", "exp", "Jacobian"),
        ("s = mu; for i in range(n) { s ~ normal(0, 1); s = s * v[i] }", "s ~", "Jacobian"),
    ],
)
def test_a_mistake_is_pointed_at_and_explained(model, pointed_at, advice):
    problem = refusal(**FIELDS, model=model)
    assert model.split("\n")[problem.line - 1][problem.column - 1 :].startswith(pointed_at)
    assert advice in problem.msg


@pytest.mark.parametrize(
    "left",
    [
        "2*mu - sigma/3",
        "sum(v) + v[1:]",
        "[1, 2, 3] @ v",
        "log(y)",
        "log(y / sigma)",
        "y - exp(mu)",
        "cumsum(v)",
    ],
)
def test_a_left_side_that_is_linear_or_holds_data_needs_no_jacobian(left):
    assert at(build(**FIELDS, model=f"{left} ~ normal(0, 1)"), 0, 1, 0, 0, 0) < 0


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({}, "exactly one"),
        ({"density": "1", "model": "x ~ normal()"}, "not density and model"),
        ({"name": "gama"}, "'gamma'"),
        ({"name": "gaussian"}, "'normal'"),
        ({"name": "normal", "data": {"n": 1}}, '"params"'),
        ({"log_density": "x ~ normal(0, 1)"}, '"model"'),
        ({"log_density": ""}, "ends too soon"),
        ({"model": ["# nothing"]}, "no statements"),
        ({"log_density": "-x^2", "data": {"x": 1}}, "Declare"),
        ({"log_density": "-x^2", "data": {"a b": 1}}, "can't be a name"),
        ({"log_density": "-x^2", "dataset": "d"}, "no table"),
        ({"function": "os.system"}, "Only sample()"),
        ({"log_density": "-v^2", "variables": [{"name": "v", "shape": [2]}]}, "sum("),
        ({"log_density": "0", "variables": [{"name": "a"}, {"name": "a"}]}, "twice"),
        ({"log_density": "0", "variables": [{"name": "for"}]}, "reserved"),
        ({"log_density": "0", "variables": [{"name": "a", "type": "simplex"}]}, "shape"),
        ({"log_density": "0", "variables": [{"name": "a", "lower": 1, "upper": 1}]}, "No real value"),
    ],
)
def test_a_targets_fields_are_checked(fields, advice):
    assert advice in refusal(**fields).msg


def test_derived_names_and_points_are_checked():
    target = build(**FIELDS, log_density="0")
    for derived, advice in (
        ({"mu": "1"}, "already"),
        ({"d": "zeros(200000)"}, "limit"),
        ({"d": "v[3]"}, "index"),
    ):
        with pytest.raises(SpecError, match=advice):
            build_derived(target, derived, Limits())
    with pytest.raises(SpecError, match="5 coordinates"):
        log_density_at(target, [[1, 2]])


@pytest.mark.parametrize(
    "fields",
    [
        {"log_density": "x + " * 30_000 + "x"},
        {"log_density": "(" * 3000 + "x" + ")" * 3000},
        {"log_density": "-" * 3000 + "x"},
        {"log_density": "x" + "^x" * 3000},
        {"log_density": "[" * 20 + "x" + "]" * 20},
        {"model": "".join(f"for i{n} in range(2) {{" for n in range(500)) + "}" * 500},
        {"log_density": "sum(arange(1e12))"},
        {"log_density": "sum(eye(1e6))"},
        {"log_density": "sum(outer(arange(1e5), arange(1e5)))"},
        {"log_density": "sum(arange(1e5)[:, None] > arange(1e5))"},
        {"log_density": "sum(normal_logpdf(0, arange(1e5)[:, None], 1 + arange(1e5)))"},
        {"log_density": "sum(ones([10, 1e5])[zeros(1e5)])"},
        {"log_density": "logdet(x * ones([5000, 5000]))"},
        {"model": "for i in range(1e15) { target += x }"},
        {"model": "s = x; for i in range(4e7) { s = sin(s) + cos(s) + exp(s) }; target += s"},
        {"log_density": "0", "variables": [{"name": "a", "shape": [10**6, 10**6]}]},
    ],
)
def test_what_is_past_a_limit_is_refused_before_it_is_made(fields):
    build(log_density="x")
    tracemalloc.start()
    try:
        assert "limit" in refusal(**fields).msg
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_arrays_computed_from_data_share_one_limit():
    model = [f"a{n} = arange(900) + {n}" for n in range(5)]
    assert "limit" in refusal(model=model, limits=Limits(max_elements=1000)).msg


def test_what_is_long_or_deep_but_within_the_limits_works():
    assert at(build(log_density=" + ".join(["x"] * 3000)), 1) == 3000
    assert at(build(density="exp(-" * 45 + "x" + ")" * 45), 1) == pytest.approx(-0.567143)
    nested = "".join(f"for i{n} in range(1) {{" for n in range(90)) + "s = s * x; t = s" + "}" * 90
    assert at(build(model=f"s = 2; {nested}; target += s + t"), 3) == 12


@pytest.mark.parametrize("model", ["X[:, :1] ~ normal(v, 1)", "y ~ poisson(exp(X[:, :1] * mu))"])
def test_a_column_against_a_row_is_refused(model):
    assert "[:, 0]" in refusal(**FIELDS, model=model).msg


@pytest.mark.parametrize(("prior", "wanted"), [("poisson(3)", "integer"), ("dirichlet(y)", "simplex")])
def test_a_start_that_fails_for_want_of_a_type_names_the_type(prior, wanted):
    target = build(**FIELDS, model=f"v ~ {prior}")
    assert f'"type": "{wanted}"' in target.explain([0, 1, 0.5, 0.6, 0.7])


def test_all_mistakes_are_told_but_none_that_follows_from_another():
    lines = [
        "a = 2x",
        "b = a + 1",
        "x ~ nromal(0, 1)",
        "c = z",
        "x ~ normal(c + b, 1)",
        "x ~ normal(z, 1)",
        "d = x[3]",
    ]
    with pytest.raises(SpecError) as raised:
        build(model=lines)
    assert [problem.line for problem in raised.value.problems] == [1, 3, 4, 7]
