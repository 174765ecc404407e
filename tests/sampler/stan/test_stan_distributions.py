"""Each of Stan's probability functions, with its gradient, against stanli on generated arguments."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import stanli
from scipy import integrate

from hastings_sampler import graph
from hastings_sampler.errors import SpecError
from hastings_sampler.stan.distributions import TABLE, truncated_lpdf
from hastings_sampler.stan.signatures import resolve
from hastings_sampler.stan.types import Type
from hastings_sampler.targets.building import build_target
from hastings_sampler.targets.spec import TargetSpec

SITE = SimpleNamespace(
    random=graph.Random(graph.placeholder("key", kind="integer")),
    allow=lambda *size: None,
    insist=lambda holds, reason: None,
)
generator = np.random.default_rng(0)


def covariance(size):
    root = generator.normal(size=(size, size + 2))
    return root @ root.T / size


def correlation(size):
    matrix = covariance(size)
    return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))


def whole(low, high):
    return lambda shape: generator.integers(low, high + 1, shape)


def between(low, high):
    return lambda shape: generator.uniform(low, high, shape)


# Each makes an argument of a given shape.
KINDS = {
    "real": between(-2, 2),
    "small": between(0.3, 0.9),
    "positive": between(1, 4),
    "large": between(4.5, 7),
    "chance": between(0.2, 0.8),
    "spread": between(0.1, 0.3),
    "bit": whole(0, 1),
    "count": whole(0, 4),
    "category": whole(1, 3),
    "trials": whole(6, 9),
    "urn": whole(10, 20),
    "simplex": lambda shape: generator.dirichlet(np.full(shape[-1], 3), shape[:-1]),
    "ordered": lambda shape: np.sort(generator.normal(size=shape)),
    "cov": lambda shape: covariance(shape[0]),
    "corr": lambda shape: correlation(shape[0]),
    "root": lambda shape: np.linalg.cholesky(covariance(shape[0])),
    "corr_root": lambda shape: np.linalg.cholesky(correlation(shape[0])),
}
UNIVARIATE = {
    "std_normal": "real",
    "normal": "real real positive",
    "student_t": "real positive real positive",
    "cauchy": "real real positive",
    "double_exponential": "real real positive",
    "logistic": "real real positive",
    "gumbel": "real real positive",
    "skew_normal": "real real positive real",
    "skew_double_exponential": "real real positive chance",
    "exp_mod_normal": "real real positive small",
    "lognormal": "positive real positive",
    "chi_square": "positive positive",
    "inv_chi_square": "small positive",
    "scaled_inv_chi_square": "positive positive positive",
    "exponential": "positive small",
    "gamma": "positive positive small",
    "inv_gamma": "positive positive positive",
    "weibull": "positive positive positive",
    "rayleigh": "positive positive",
    "frechet": "positive positive positive",
    "loglogistic": "positive positive positive",
    "pareto": "positive small positive",
    "pareto_type_2": "large real positive positive",
    "uniform": "positive small large",
    "beta": "chance positive small",
    "beta_proportion": "chance chance positive",
    "von_mises": "real real positive",
    "bernoulli": "bit chance",
    "bernoulli_logit": "bit real",
    "binomial": "count trials chance",
    "binomial_logit": "count trials real",
    "beta_binomial": "count trials positive small",
    "discrete_range": "category bit trials",
    "poisson": "count positive",
    "poisson_log": "count real",
    "neg_binomial": "count positive small",
    "neg_binomial_2": "count positive positive",
    "neg_binomial_2_log": "count real positive",
    "beta_neg_binomial": "count positive positive small",
    "yule_simon": "category positive",
}
# Where Stan, or stanli, has fewer than all three.
TAILS = dict.fromkeys(("bernoulli_logit", "binomial_logit", "poisson_log", "neg_binomial_2_log"), ())
TAILS |= {"discrete_range": (), "loglogistic": ("cdf",), "beta_proportion": ("lcdf", "lccdf")}
GP = "for (k in 1:2) target += multi_normal_lpdf(a0[k] | rep_vector(0, 3), {} / a2[k]);"
DLM = """vector[3] m = a5; matrix[3, 3] C = a6;
for (t in 1:4) {
  m = a2 * m; C = a2 * C * a2' + a4;
  matrix[2, 2] Q = a1' * C * a1 + V;
  target += multi_normal_lpdf(a0[, t] | a1' * m, Q);
  matrix[3, 2] gain = C * a1 * inverse(Q);
  m += gain * (a0[, t] - a1' * m); C -= gain * Q * gain';
}"""
# Stan's definitions of those that stanli can't run, by the name and the type of the fourth argument.
WRITTEN_OUT = {
    "multi_gp_lpdf": GP.format("a1"),
    "multi_gp_cholesky_lpdf": GP.format("multiply_lower_tri_self_transpose(a1)"),
    "gaussian_dlm_obs_lpdf matrix": DLM.replace("V", "a3"),
    "gaussian_dlm_obs_lpdf vector": DLM.replace("V", "diag_matrix(a3)"),
}


def univariate_cases():
    """Vectors and scalars take turns."""
    for name, kinds in UNIVARIATE.items():
        density = "lpmf" if kinds.startswith(("bit", "count", "category")) else "lpdf"
        tails = TAILS.get(name, ("lcdf", "lccdf", "cdf"))
        for turn, suffix in enumerate((density, *tails)):
            shaped = [kind + "[3]" * ((turn + n) % 3 != 1) for n, kind in enumerate(kinds.split())]
            yield f"{name}_{suffix} {' '.join(shaped)}"


# A kind, then the lengths of a vector or a matrix in brackets, or those of an array of vectors in braces.
CASES = [
    *univariate_cases(),
    "hypergeometric_lpmf count trials urn urn",
    *(f"poisson_binomial_{suffix} count[3] chance[5]" for suffix in ("lpmf", "lcdf", "cdf")),
    "categorical_lpmf category[5] simplex[3]",
    "categorical_logit_lpmf category[5] real[3]",
    "ordered_logistic_lpmf category[5] real[5] ordered[2]",
    "ordered_logistic_lpmf category[5] real[5] ordered{5,3}",
    "ordered_probit_lpmf category[9] real[9] ordered[2]",
    "ordered_probit_lpmf category real ordered[3]",
    "normal_id_glm_lpdf real[4] real[4,2] real real[2] positive",
    "normal_id_glm_lpdf real real[4,2] real[4] real[2] positive[4]",
    "bernoulli_logit_glm_lpmf bit[4] real[4,2] real[4] real[2]",
    "binomial_logit_glm_lpmf count[4] trials[4] real[4,2] real real[2]",
    "poisson_log_glm_lpmf count[4] real[4,2] real real[2]",
    "neg_binomial_2_log_glm_lpmf count[4] real[4,2] real real[2] positive",
    "categorical_logit_glm_lpmf category[4] real[4,2] real[3] real[2,3]",
    "ordered_logistic_glm_lpmf category[4] real[4,2] real[2] ordered[2]",
    "multinomial_lpmf count[4] simplex[4]",
    "multinomial_logit_lpmf count[4] real[4]",
    "dirichlet_multinomial_lpmf count[4] positive[4]",
    "dirichlet_lpdf simplex{2,3} positive[3]",
    "multi_normal_lpdf real{2,3} real[3] cov[3,3]",
    "multi_normal_prec_lpdf real[3] real{2,3} cov[3,3]",
    "multi_normal_cholesky_lpdf real{2,3} real{2,3} root[3,3]",
    "multi_student_t_lpdf real{2,3} positive real[3] cov[3,3]",
    "multi_student_t_cholesky_lpdf real[3] positive real[3] root[3,3]",
    "multi_gp_lpdf real[2,3] cov[3,3] positive[2]",
    "multi_gp_cholesky_lpdf real[2,3] root[3,3] positive[2]",
    "gaussian_dlm_obs_lpdf real[2,4] real[3,2] small[3,3] cov[2,2] cov[3,3] real[3] cov[3,3]",
    "gaussian_dlm_obs_lpdf real[2,4] real[3,2] small[3,3] positive[2] cov[3,3] real[3] cov[3,3]",
    "lkj_corr_lpdf corr[4,4] positive",
    "lkj_corr_cholesky_lpdf corr_root[4,4] small",
    "lkj_cov_lpdf cov[3,3] real[3] positive[3] positive",
    "wishart_lpdf cov[3,3] large cov[3,3]",
    "inv_wishart_lpdf cov[3,3] large cov[3,3]",
    "wishart_cholesky_lpdf root[3,3] large root[3,3]",
    "inv_wishart_cholesky_lpdf root[3,3] large root[3,3]",
    "wiener_lpdf positive[3] positive[3] small chance real",
    "wiener_lpdf positive positive small chance real small",
    "wiener_lpdf positive positive small chance real small spread small",
]


class Argument:
    def __init__(self, text):
        self.kind, _, lengths = text.replace("{", "[").partition("[")
        shape = tuple(map(int, filter(None, lengths[:-1].split(","))))
        self.value = np.asarray(KINDS[self.kind](shape))
        self.whole = self.value.dtype.kind == "i"
        if self.whole:
            self.type = Type("int", len(shape))
        else:
            self.type = Type("vector", 1) if "{" in text else Type(("real", "vector", "matrix")[len(shape)])

    def declared(self, name):
        lengths = [str(length) for length in self.value.shape]
        array, rest = lengths[: self.type.dims], lengths[self.type.dims :]
        array, rest = f"array[{','.join(array)}] " * bool(array), f"[{','.join(rest)}]" * bool(rest)
        return f"{array}{self.type.base}{rest} {name};"

    def flat(self, value):
        return np.ravel(value, "F" if self.type.base == "matrix" else "C")

    def free_part(self, gradient):
        """Off its constraint, a function may be written in any way."""
        if self.kind in ("cov", "corr"):
            return np.tril(gradient + gradient.T, -(self.kind == "corr"))
        if self.kind == "corr_root":
            return np.tril(gradient)[1:]
        return np.tril(gradient) if self.kind.endswith("root") else gradient


def stans(statement, arguments):
    """The target, and its gradient by each real argument."""
    named = {f"a{number}": argument for number, argument in enumerate(arguments)}
    data, parameters = ({n: a for n, a in named.items() if a.whole == wanted} for wanted in (True, False))
    blocks = ["".join(each.declared(name) for name, each in block.items()) for block in (data, parameters)]
    program = f"data {{ {blocks[0]} }} parameters {{ {blocks[1]} real unused; }} model {{ {statement} }}"
    model = stanli.Model(stan_code=program, data={name: each.value.tolist() for name, each in data.items()})
    target, flat = model.log_prob_grad(np.concatenate([*(a.flat(a.value) for a in parameters.values()), [0]]))
    parts = np.split(flat, np.cumsum([each.value.size for each in parameters.values()], dtype=int))
    return target, [
        part.reshape(each.value.shape, order="F" if each.type.base == "matrix" else "C")
        for part, each in zip(parts, parameters.values(), strict=False)
    ]


def ours(build, arguments):
    inputs = {f"a{number}": each.value[None] for number, each in enumerate(arguments) if not each.whole}
    reals = {name: graph.placeholder(name, value.shape[1:]) for name, value in inputs.items()}
    target = build(
        *(reals.get(f"a{n}", graph.data(each.value.astype(float))) for n, each in enumerate(arguments))
    )
    slopes = graph.gradient(graph.simplify(target), list(reals.values()))
    found = graph.evaluate({"target": target, **dict(zip(reals, slopes, strict=True))}, inputs)
    return found.pop("target")[0], [value[0] for value in found.values()]


def assert_agree(found, expected, arguments, *, rough):
    """Stan's own series and quadratures stop early, at about 1e-7 for values and 1e-5 for gradients."""
    assert found[0] == pytest.approx(expected[0], rel=1e-7 if rough else 1e-11)
    tolerance = 1e-4 if rough else 1e-9
    for argument, *pair in zip([a for a in arguments if not a.whole], found[1], expected[1], strict=True):
        np.testing.assert_allclose(*map(argument.free_part, pair), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [pytest.param(case.split()[0], [*map(Argument, case.split()[1:])], id=case) for case in CASES],
)
def test_a_probability_function_and_its_gradient(name, arguments):
    rest = ", ".join(f"a{number}" for number in range(1, len(arguments)))
    key = " ".join([name, *(str(each.type) for each in arguments[3:4])])
    expected = stans(WRITTEN_OUT.get(key, f"target += {name}(a0 | {rest});"), arguments)
    overload = resolve(TABLE.overloads[name], [each.type for each in arguments]).overload
    found = ours(lambda *values: overload.run(SITE, (), values), arguments)
    assert_agree(found, expected, arguments, rough=any(part in name for part in ("cdf", "probit", "wiener")))


@pytest.mark.parametrize(
    ("name", "kinds", "lower", "upper"),
    [
        ("normal", "small real positive", -0.5, 1.0),
        ("gamma", "positive[3] positive[3] small", 0.5, None),
        ("student_t", "small positive real positive", None, 1.5),
        ("poisson", "category[4] positive", 1, 5),
        ("neg_binomial_2", "category positive positive", 1, None),
        ("binomial", "count trials chance", None, 4),
        ("yule_simon", "category positive", 1, 3),
    ],
)
def test_truncation(name, kinds, lower, upper):
    arguments = [*map(Argument, kinds.split())]
    call = f"{name}({', '.join(f'a{number}' for number in range(1, len(arguments)))})"
    # `~` drops constants from the density, but not from the mass, so the density is taken out and put back.
    density = call.replace("(", "_lu" + ("pmf" if arguments[0].whole else "pdf") + "(a0 | ")
    bounds = ", ".join("" if end is None else str(end) for end in (lower, upper))
    statements = f"a0 ~ {call} T[{bounds}]; target += {density.replace('_lu', '_l')} - {density};"
    ends = [None if end is None else graph.data(float(end)) for end in (lower, upper)]
    found = ours(lambda *values: truncated_lpdf(name, values, *ends), arguments)
    assert_agree(found, stans(statements, arguments), arguments, rough=True)


def built(name, *values):
    nodes = [graph.data(np.array(value, float)) for value in values]
    return TABLE.overloads[name][0].run(SITE, (), nodes).value


DRAWN = {name: kinds.split()[1:] for name, kinds in UNIVARIATE.items()} | {
    "hypergeometric": ["trials", "urn", "urn"],
    "poisson_binomial": ["chance[3]"],
    "categorical": ["simplex[3]"],
    "categorical_logit": ["real[3]"],
    "ordered_logistic": ["real", "ordered[2]"],
    "ordered_probit": ["real", "ordered[2]"],
    "bernoulli_logit_glm": ["real[4,2]", "real[4]", "real[2]"],
    "dirichlet": ["positive[3]"],
    **dict.fromkeys(("multi_normal", "multi_normal_prec"), ("real{2,3}", "cov[3,3]")),
    "multi_normal_cholesky": ["real[3]", "root[3,3]"],
    "multi_student_t": ["positive", "real[3]", "cov[3,3]"],
    "multi_student_t_cholesky": ["positive", "real{2,3}", "root[3,3]"],
    **dict.fromkeys(("wishart", "inv_wishart"), ("large", "cov[3,3]")),
    **dict.fromkeys(("wishart_cholesky", "inv_wishart_cholesky"), ("large", "root[3,3]")),
    **dict.fromkeys(("lkj_corr", "lkj_corr_cholesky"), ("trials", "positive")),
    **dict.fromkeys(("multinomial", "multinomial_logit", "dirichlet_multinomial"), ("simplex[3]", "trials")),
}


@pytest.mark.parametrize("name", [name[:-4] for name in TABLE.overloads if name.endswith("_rng")])
def test_draws_have_the_declared_type_and_lie_in_the_support(name):
    """Their distributions are tested where they are defined."""
    arguments = [
        Argument(kind + "[2]" * (name in UNIVARIATE and not n)) for n, kind in enumerate(DRAWN[name])
    ]
    match = resolve(TABLE.overloads[f"{name}_rng"], [each.type for each in arguments])
    values = [each.value.astype(float) for each in arguments]
    node = match.overload.run(SITE, (), [*map(graph.data, values)])
    assert node.ndim == match.result.axes
    draws = graph.evaluate({"x": node}, {"key": graph.stream_keys(1, name, range(8))})["x"]
    values = values[1:] if "lkj" in name else values[:1] if "multinomial" in name else values
    for draw in draws:
        assert np.isfinite(built(name + ("_lpmf" if match.result.base == "int" else "_lpdf"), draw, *values))


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("normal_lpdf", ([1, 2, 3], [0], 1), r"sizes \[3\] and \[1\]"),
        ("normal_lcdf", (1, [0, 1], [1, 2, 3]), r"sizes \[2\] and \[3\]"),
        ("normal_lpdf", (0, 0, [1, -2]), r"sd\[2\] is -2"),
        ("scaled_inv_chi_square_lpdf", (1, 2, -1), "greater than 0"),
        ("multi_normal_lpdf", (np.ones((3, 2)), np.ones((1, 2)), np.eye(2)), "must be the same"),
        ("multi_normal_cholesky_lpdf", ([0, 0], [0, 0], np.ones((2, 2))), "lower triangular"),
        ("poisson_log_glm_lpmf", ([1, 2], np.ones((2, 3)), 0, [1, 1]), "3 columns"),
        ("ordered_logistic_lpmf", (1, 0, [1, 0]), "increasing"),
    ],
)
def test_arguments_that_do_not_fit(name, values, message):
    with pytest.raises(ValueError, match=message):
        built(name, *values)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("normal_lpdf", ([], [], 1), 0),
        ("gamma_lccdf", ([], 2, 1), 0),
        ("gamma_cdf", ([], 2, 1), 1),
        ("categorical_lpmf", ([], [0.5, 0.5]), 0),
        ("categorical_lpmf", (0, [0.5, 0.5]), -np.inf),
        ("dirichlet_lpdf", ([1], [3]), 0),
        ("multi_normal_lpdf", ([], [], np.ones((0, 0))), 0),
        ("multi_normal_lpdf", (np.ones((0, 2)), [0, 0], np.eye(2)), 0),
        ("lkj_corr_cholesky_lpdf", ([[1]], 2), 0),
        ("bernoulli_logit_glm_lpmf", ([1, 0], np.ones((2, 0)), 0, []), np.log(0.25)),
        ("ordered_logistic_lpmf", (1, 0.3, []), 0),
        ("wiener_lpdf", (-2, 1, 0.1, 0.5, 0), -np.inf),
    ],
)
def test_empty_and_single_arguments(name, values, expected):
    assert built(name, *values) == pytest.approx(expected)


def test_the_t_quantile_and_its_gradient():
    arguments = [*map(Argument, ("chance[3]", "positive", "real", "positive"))]
    found = ours(lambda *values: graph.sum(TABLE.overloads["student_t_qf"][0].build(*values)), arguments)
    assert_agree(found, stans("target += student_t_qf(a0, a1, a2, a3);", arguments), arguments, rough=True)


def test_the_wiener_tails_are_integrals_of_its_density():
    parameters = (1.5, 0.2, 0.3, -0.8)
    for name, ends in (("wiener_lcdf_unnorm", (0.2, 0.9)), ("wiener_lccdf_unnorm", (0.9, 20))):
        area = integrate.quad(lambda y: np.exp(built("wiener_lpdf", y, *parameters)), *ends, epsrel=1e-6)[0]
        assert built(name, 0.9, *parameters) == pytest.approx(np.log(area))


@pytest.mark.parametrize(
    ("density", "refused"),
    [
        ("poisson_lpmf(k | exp(a))", True),
        ("categorical_logit_lpmf(k[2] + 1 | [a, 0]')", True),
        ("exponential_lpdf(k | exp(a))", True),
        ("lognormal_lpdf(k[2] + 1 | a, 1)", False),
        ("weibull_lpdf(k | exp(a), 1)", False),
        ("(k[2] < 0 ? 0 : poisson_lpmf(k[2] | exp(a)))", False),
    ],
)
def test_data_outside_the_support_are_refused_where_stan_raises(density, refused):
    program = f"data {{array[2] int k;}} parameters {{real a;}} model {{target += log1p_exp({density});}}"
    spec, model = (
        TargetSpec(stan=program, data={"k": [1, -1]}),
        stanli.Model(stan_code=program, data={"k": [1, -1]}),
    )
    with pytest.raises(RuntimeError) if refused else nullcontext():
        model.log_prob_grad(np.zeros(1))
    with pytest.raises(SpecError, match="can't give") if refused else nullcontext():
        build_target(spec)
