"""What expressions, densities and statements mean."""

import numpy as np
import pytest
from scipy import special, stats

from hastings_sampler import graph, sample
from hastings_sampler.codegen import Kernel
from hastings_sampler.errors import SamplingError, SpecError
from hastings_sampler.language import build_derived
from hastings_sampler.limits import Limits
from hastings_sampler.targets import log_density_at
from tests.sampler.language.building import at, build, column, in_kernel

Y = np.array([2.0, -1.0, 0.5, 4.0])
M = np.array([[2.0, 1.0], [0.5, 3.0]])
INDEXED = {"variables": [{"name": "k", "type": "integer"}], "data": {"y": Y}}


def loops(target):
    return sum(node.op == "loop" for node in graph.ordered([target.formula]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -9),
        ("2^-1^2 + 2**x**2", 512.5),
        ("12 / x / 2 - 1 - 1", 0),
        ("(1 < x < 2) + (1 < x < 4) + (x == 3) + (x != 3)", 2),
        ("not x > 3 and 0 or x", 1),
        ("(x > 1) - (x > 0) - (x > 2)", -1),
        ("1e1 + .5 + 2. + floor(pi) + (inf > x)", 16.5),
        ("x +\n 1  # a comment", 4),
        ("sum(y[1:] - y[:-1]) + y[x] + len(M)", 8),
        ("sum(y[y > 0]) + y[x > 1]", 5.5),
        ("sum(M[[0, 1], [1, 0]]) + sum(M[:, 1] * [1, 10])", 32.5),
        ("sum(diag(M)) + logdet(M) + cumsum(M, axis=1)[1, 1]", 8.5 + np.log(5.5)),
        ("sum(arange(1, 8, 3)) + sum(ones([2, 3]) + zeros(3))", 18),
        (
            "atan2(x, -1) + log10(x) + logit(1/x) + tan(x)",
            np.arctan2(3, -1) + np.log10(3) - np.log(2) + np.tan(3),
        ),
        ("normal_logcdf(-20*x, sd=2) + normal_cdf(x)", special.log_ndtr(-30) + special.ndtr(3)),
        ("poisson_pdf(x, 2) + poisson_pdf(x/2, 2) + beta_pdf(x, 2, 2)", stats.poisson.pmf(3, 2)),
        ("log(0.5*normal_pdf(x, 103, 1) + 0.5*normal_pdf(x, -97, 1))", stats.norm.logpdf(100)),
    ],
)
def test_an_expression(text, expected):
    assert at(build(log_density=text, data={"y": Y, "M": M}), 3) == pytest.approx(expected)


MANY = np.random.default_rng(1).normal(size=10_000)


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("prod(normal_pdf(y, x, 1))", 0.5, stats.norm.logpdf(MANY, 0.5).sum()),
        ("prod(normal_pdf(y, 0, 1)) * x", 2, stats.norm.logpdf(MANY).sum() + np.log(2)),
        ("prod(-abs(y) * x)", 1e-3, np.log(abs(MANY) * 1e-3).sum()),
        ("exp(-1000*x) + 2*exp(-1001*x)", 1, -1000 + np.log1p(2 / np.e)),
        ("exp(-1000*x) - exp(-1001*x)", 1, -1000 + np.log1p(-1 / np.e)),
        ("[0.3, 0.7] @ normal_pdf(x, [-1, 1], 1)", 101, np.log(0.7) + stats.norm.logpdf(100)),
        ("mean(exp(-x * [1, 2]))", 900, -900 - np.log(2)),
        ("x^2000 * (1 - x)^3000", 0.5, -5000 * np.log(2)),
        ("1e-200*1e-200*x + 1e-200*1e-200", 1, np.log(2) - 400 * np.log(10)),
        ("1 - inv_logit(x)", 60, -60),
        ("normal_cdf(x)", -50, special.log_ndtr(-50)),
        ("x * (x - 1)", -2, np.log(6)),
        ("-x^3", -2, np.log(8)),
        ("x^0 * (1 - x)^2", 0, 0),
        ("9 - x^2", 3, -np.inf),
        ("9 - abs(x)^(x - 1)", 3, -np.inf),
        ("(x > 0) * sqrt(x) * exp(-x)", -1, -np.inf),
        ("(x > 0) * sqrt(x) + (x <= 0) * exp(x)", -1, -1),
        ("where(x > 0, x^-2000, exp(x))", 2, -2000 * np.log(2)),
        ("x^-6 * exp(-1/x)", 1e-80, -1e80),
        ("x^0.5", -1, np.nan),
        ("x * exp(x)", -800, np.inf),
    ],
)
def test_a_density_is_right_beyond_what_floats_hold(text, x, expected):
    target = build(density=text, data={"y": MANY})
    assert [at(target, x), in_kernel(target, [[x]])[0]] == pytest.approx([expected] * 2, nan_ok=True)


@pytest.mark.parametrize(
    ("formula", "why"),
    [({"density": "sin(x) * exp(-x^2)"}, "negative"), ({"density": "exp(-x^2) / (x > 0)"}, r"\+inf")],
)
def test_a_negative_or_infinite_density_fails_the_job_and_says_which(formula, why):
    with pytest.raises(SamplingError, match=why):
        sample({"target": formula, "proposal": {"kind": "gaussian", "scale": 1}, "start": 1, "draws": 100})


def test_a_start_with_no_density_names_the_statement():
    model = ["x ~ normal(0, 1)", "for i in range(3) {", "  require x < 10 - i", "}", "1 ~ uniform(0, x)"]
    target = {"variables": [{"name": "x", "lower": -5}], "model": model}
    for start, why in (
        (9, "line 3 .*false"),
        (0.5, "line 5 .*zero"),
        (-1, "line 5 .*(NaN|zero)"),
        (-6, "> -5"),
    ):
        with pytest.raises(SpecError, match=why):
            sample({"target": target, "start": start})
    assert not build(**target).explain(np.array([2.0]))


def test_require_wins_over_a_nan_that_it_guards():
    assert at(build(model="require x > 0; target += log(x)"), -1) == -np.inf


@pytest.mark.parametrize(
    "formula",
    [
        {"log_density": "y[k]"},
        {"log_density": "y[k] > 100"},
        {"density": "sum(exp(y)[[k, 0]])"},
        {"model": "for i in range(2) { target += y[k] * i }"},
        {"model": "h = y; h[k] = 0; target += sum(h)"},
        {"log_density": "sum(where([0, 1], sum(y[[k, 0]]), 0))"},
    ],
)
def test_an_index_out_of_range_never_takes_a_neighbour(formula):
    target = build(**INDEXED, **formula)
    points = [[-1], [0], [3], [4], [1e15]]
    for found in (log_density_at(target, points), in_kernel(target, points)):
        assert np.isnan(found).tolist() == [True, False, False, True, True]
    assert "index is out of range" in target.explain(np.array([4.0]))


def test_an_index_counts_only_where_it_is_used():
    guarded = build(**INDEXED, model="target += where(k < 4, y[k], 7); require k >= 4 or y[k] > 0")
    assert in_kernel(guarded, [[0], [1], [9]]).tolist() == [2, -np.inf, 7]
    for model in (
        "for i in range(4) { target += where(i > 0, k * y[i - 1], 0) }",
        "target += where(arange(4) > 0, k * y[arange(4) - 1], 0)",
    ):
        assert at(build(**INDEXED, model=model), 2) == 3


@pytest.mark.parametrize(
    ("model", "expected", "loop_count"),
    [
        ("for i in range(len(y)) { y[i] ~ normal(x, 1) }", stats.norm.logpdf(Y, 3).sum(), 0),
        ("s = 1; for i in range(4) { s = s + x*y[i] - i }; target += s", 11.5, 0),
        ("for i in range(2) { for j in range(2) { target += x * M[i, j] * (j + 1) } }", 31.5, 0),
        (
            "for i in range(2) { M[i] ~ multivariate_normal([x, 0], eye(2)) }",
            stats.norm.logpdf(M, [3, 0]).sum(),
            0,
        ),
        ("for i in range(3, -1, -2) { last = y[i] }; target += last * x", -3, 0),
        ("for i in range(2, 2) { target += y[99] }; target += x", 3, 0),
        ("for i in range(4) { target += x * sum(y[0:i + 1]) }", 30, 0),
        ("for i in range(4) { for j in range(i) { target += x * y[j] } }", 13.5, 0),
        ("a = 1; b = x; for i in range(5) { c = a + b; a = b; b = c }; target += b", 29, 1),
        ("s = x; for i in range(3) { s = s + 1; target += s }", 15, 0),
        ("h = zeros(4); for i in range(1, 4) { h[i] = x*h[i - 1] + y[i] }; target += h", -7, 1),
    ],
)
def test_a_loop_is_array_work_unless_its_passes_depend_on_each_other(model, expected, loop_count):
    target = build(model=model, data={"y": Y, "M": M})
    assert [at(target, 3), in_kernel(target, [[3]])[0]] == pytest.approx([expected] * 2)
    assert loops(target) == loop_count


@pytest.mark.parametrize(
    "body",
    [
        "y[i] ~ normal(x, sqrt(v)); v = 0.2 + 0.3 * (y[i] - x)^2 + 0.4 * v",
        "v = v * inv_logit(x * y[i]) + h[1]; h = h * [x, 0.5]; target += log(v) * sum(h); require v < 5",
        "for j in range(2) { v = v + x * sin(v * j); target += -v^2 }; y[i] ~ laplace(v, 1)",
    ],
)
def test_a_recurrence_gives_the_same_whether_its_terms_come_inside_it_or_after(body, monkeypatch):
    def compute():
        model = f"v = 1; h = [1, 1]; for i in range(len(y)) {{ {body} }}"
        target = build(model=model, data={"y": np.random.default_rng(0).normal(size=70)})
        value, slope = graph.value_and_gradient(target.log_density, graph.placeholder("x", (1,)))
        outputs = {"value": value, "slope": graph.where(graph.is_finite(value), slope, 0.0)}
        return [node.op for node in graph.ordered([target.formula])], Kernel(outputs)(
            {"x": [[0.3], [0.9], [-0.4], [np.nan]]}
        )

    steps, after = compute()
    monkeypatch.setattr("hastings_sampler.language.loops.sweep._MOST_STACKED", 0)
    other_steps, inside = compute()
    assert steps != other_steps
    for name in after:
        np.testing.assert_allclose(after[name], inside[name], rtol=1e-10)


@pytest.mark.parametrize("lengths", [(100, 50_000), (200_000, 500_000)], ids=["stacked", "too long to stack"])
def test_the_graph_does_not_grow_with_the_data(lengths):
    model = "v = 1; for i in range(len(y)) { y[i] ~ normal(0, sqrt(v)); v = x^2 + y[i]^2 }; y ~ laplace(x, 1)"
    sizes = {len(graph.ordered([build(model=model, data={"y": np.ones(n)}).formula])) for n in lengths}
    assert len(sizes) == 1


def test_variables_and_data_may_share_a_name_with_anything_built_in():
    variables = [{"name": "beta"}, {"name": "pi"}]
    data = {"sum": [1, 2], "from": 3, "range": 4, "target": 5, "λ": 2}
    model = "beta ~ beta(2, 2); for i in range(2) { target += pi * sum(sum) + from + range + target + λ }"
    assert at(build(variables=variables, data=data, model=model), 0.5, 1) == pytest.approx(np.log(1.5) + 34)


@pytest.mark.parametrize(
    ("variable", "inside", "outside"),
    [
        ({"lower": 0, "upper": 1}, [0.5], [[0], [1]]),
        ({"type": "integer", "lower": 0.5, "upper": 2}, [2], [[0], [1.5], [3]]),
        ({"type": "ordered", "shape": [2], "upper": 3}, [1, 2], [[2, 2], [1, 4]]),
        ({"type": "simplex", "shape": 2}, [0.25, 0.75], [[0.5, 0.6], [-0.5, 1.5]]),
        ({"type": "permutation", "shape": [3]}, [2, 0, 1], [[0, 0, 1], [1, 2, 3]]),
    ],
)
def test_the_density_is_zero_outside_a_variables_constraints(variable, inside, outside):
    target = build(variables=[{"name": "x", **variable}], log_density="0")
    assert log_density_at(target, [inside, *outside]).tolist() == [0] + [-np.inf] * len(outside)


def test_a_flawed_column_is_refused_only_where_it_is_used():
    table = {"y": column("y", Y), "age": column("Age", Y * np.nan, flaw="Row 3 of 'Age' is empty.")}
    fields = {"table": table, "dataset": "d", "variables": [{"name": "m"}]}
    target = build(**fields, model="y ~ normal(m, 1)")
    assert at(target, 1) == pytest.approx(stats.norm.logpdf(Y, 1).sum())
    with pytest.raises(SpecError, match="Row 3"):
        build(**fields, model="y ~ normal(m * age, 1)")
    with pytest.raises(SpecError, match="Row 3"):
        build_derived(target, {"d": "m * mean(age)"}, Limits())


def test_derived_columns_see_the_model_and_draw_their_own_noise():
    model = "x ~ normal(0, 1); s = 0; for i in range(3) { s = 2*s + x; last = s + i }"
    derived = {"s": "s", "both": "[last, s > 0]", "new": "normal_rng(x, 2, size=2)", "gap": "new[0] - new[1]"}
    derived |= {"count": "2 * poisson_rng(3)", "up": "x > 0"}
    spec = {
        "target": {"model": model},
        "proposal": {"kind": "gaussian", "scale": 2},
        "draws": 4000,
        "seed": 1,
    }
    result = sample(spec | {"derived": derived})
    assert result.columns == ["x", "s", "both[0]", "both[1]", "new[0]", "new[1]", "gap", "count", "up"]
    x, s, last, _, first, second, gap, count, _ = result.samples.reshape(-1, 9).T
    assert np.array_equal(x, sample(spec).samples.reshape(-1))
    assert np.allclose([s, last, gap], [7 * x, 7 * x + 2, first - second])
    assert np.cov([first - x, second - x]) == pytest.approx(4 * np.eye(2), abs=0.16)
    assert count.mean() == pytest.approx(6, abs=0.1)
    assert build_derived(build(model=model), derived, Limits()).discrete == (False,) * 6 + (True,) * 2
