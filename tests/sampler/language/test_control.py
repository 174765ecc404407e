"""Branches, loops, functions and ragged slices mean what they mean in Python, and cost what arrays cost."""

import numpy as np
import pytest
from scipy import special, stats

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel
from hastings_sampler.errors import SpecError
from hastings_sampler.language.loops import outcomes
from hastings_sampler.language.loops.sweep import TooLargeError
from hastings_sampler.limits import Limits
from tests.sampler.language import control
from tests.sampler.language.building import at, build

ROWS, GROUPS = 3000, 300
_GENERATOR = np.random.default_rng(0)
Y, X, COUNTS = _GENERATOR.normal(size=ROWS), _GENERATOR.normal(size=(ROWS, 4)), _GENERATOR.poisson(1, ROWS)
GROUP = np.sort(_GENERATOR.integers(GROUPS, size=ROWS))
OFFSETS = np.searchsorted(GROUP, np.arange(GROUPS + 1))
FIELDS = {
    "variables": [
        {"name": "a"},
        {"name": "s", "lower": 0},
        {"name": "c", "shape": [4]},
        {"name": "b", "shape": [GROUPS]},
    ],
    "data": {
        "y": Y,
        "X": X,
        "k": COUNTS,
        "g": GROUP,
        "o": OFFSETS,
        "n": np.diff(OFFSETS),
        "N": ROWS,
        "G": GROUPS,
    },
}
POINT = np.r_[0.3, 1.2, _GENERATOR.normal(size=4 + GROUPS) / 3]
A, S, C, B = POINT[0], POINT[1], POINT[2:6], POINT[6:]


def value_and_slope(target, points):
    value, slope = graph.value_and_gradient(target.log_density, graph.placeholder("x", (target.dimensions,)))
    return Kernel({"value": value, "slope": slope}, 4)({"x": np.asarray(points, float)}).values()


def loops(target):
    return [node for node in graph.ordered([target.formula]) if node.op == "loop"]


def give_up(traced, count):
    raise TooLargeError


@pytest.mark.parametrize(
    ("seeds", "way"), [(range(36), "plain"), (range(60, 75), "in turn"), (range(80, 85), "kernel")]
)
def test_generated_programs_mean_what_python_makes_of_them(seeds, way, monkeypatch):
    if way == "in turn":
        monkeypatch.setattr(outcomes, "side_by_side", give_up)
    agreed = [control.agrees(seed, gradient=way == "kernel") for seed in seeds]
    assert False not in agreed
    assert agreed.count(True) > 0.7 * len(seeds)


BY_GROUP = "y ~ normal(b[g], s)"
BY_COUNT = "y[k == 0] ~ normal(a, s); y[k > 0] ~ laplace(b[g[k > 0]], s)"


@pytest.mark.parametrize(
    ("arrays", "loop"),
    [
        (
            "y ~ normal(a + b[g] * k, s)",
            "m = zeros(N); for i in range(N) { m[i] = a + b[g[i]] * k[i] }; y ~ normal(m, s)",
        ),
        ("y ~ normal(X @ c + b[g], s)", "m = X @ c; for i in range(N) { m[i] += b[g[i]] }; y ~ normal(m, s)"),
        (
            "y ~ normal(a + X @ c, s)",
            "for i in range(N) { m = a; for j in range(4) { m += X[i, j] * c[j] }; y[i] ~ normal(m, s) }",
        ),
        (
            "y ~ normal(X @ c, s)",
            (
                "m = zeros(N); for j in range(4) { for i in range(N) { m[i] += X[i, j] * c[j] } }; "
                "y ~ normal(m, s)"
            ),
        ),
        (
            "X ~ normal(outer(y, c), s)",
            "m = X; for j in range(4) { for i in range(N) { m[i, j] = y[i] * c[j] } }; X ~ normal(m, s)",
        ),
        ("k ~ poisson(exp(b[g]))", "for i in range(N) { k[i] ~ poisson(exp(b[g[i]])) }"),
        (
            BY_COUNT,
            "for i in range(N) { if k[i] == 0 { y[i] ~ normal(a, s) } else { y[i] ~ laplace(b[g[i]], s) } }",
        ),
        (
            BY_COUNT,
            (
                "for i in range(N) { if k[i] == 0 { y[i] ~ normal(a, s); continue }; "
                "y[i] ~ laplace(b[g[i]], s) }"
            ),
        ),
        (
            BY_COUNT,
            "def f(z, m, zero) { if zero { return normal_logpdf(z, a, s) }; "
            "return laplace_logpdf(z, m, s) }\n"
            "for i in range(N) { target += f(y[i], b[g[i]], k[i] == 0) }",
        ),
        (BY_GROUP, "for j in range(G) { y[o[j]:o[j + 1]] ~ normal(b[j], s) }"),
        (BY_GROUP, "for j in range(G) { y[g == j] ~ normal(b[j], s) }"),
        (BY_GROUP, "for j in range(G) { y[(g >= j) and (g < j + 1)] ~ normal(b[j], s) }"),
        (BY_GROUP, "for j in range(G) { for i in range(o[j], o[j + 1]) { y[i] ~ normal(b[j], s) } }"),
        (BY_GROUP, "p = 0; for j in range(G) { y[p:p + n[j]] ~ normal(b[j], s); p += n[j] }"),
        (BY_GROUP, "p = 0; for j in range(G) { for i in range(n[j]) { y[p] ~ normal(b[j], s); p += 1 } }"),
        (BY_GROUP, "m = y; for j in range(G) { m[o[j]:o[j + 1]] = b[j] * ones(n[j]) }; y ~ normal(m, s)"),
        (
            BY_GROUP,
            "e = o * 0; for j in range(G) { e[j + 1] = e[j] + n[j]; m = b[j] * ones(e[j + 1] - e[j]); "
            "y[e[j]:e[j + 1]] ~ normal(m, s) }",
        ),
        (BY_GROUP, "i = 0; while i < N { y[i] ~ normal(b[g[i]], s); i += 1 }"),
        (
            "y[k > 0] ~ normal(a, s)",
            (
                "m = 0; rows = zeros(N); for i in range(N) { if k[i] { rows[m] = i; m += 1 } }; "
                "y[rows[:m]] ~ normal(a, s)"
            ),
        ),
    ],
)
def test_a_loop_over_rows_costs_what_its_array_form_does(arrays, loop):
    plain, looped = build(**FIELDS, model=arrays), build(**FIELDS, model=loop)
    assert at(looped, *POINT) == pytest.approx(at(plain, *POINT), rel=1e-11)
    assert not loops(looped)
    assert looped.work <= 1.1 * plain.work


def test_sums_into_groups_and_triangles_are_array_work():
    model = [
        "t = zeros(G); for i in range(N) { t[g[i]] += exp(a * y[i]) }; target += sqrt(t + 1)",
        "for i in range(G) { for j in range(i) { target += -abs(b[i] - b[j]) } }",
        "for i in range(1, G) { target += logsumexp(b[:i]) * mean(y[:i] * b[:i]) }",
    ]
    expected = np.sqrt(np.bincount(GROUP, np.exp(A * Y), GROUPS) + 1).sum() - abs(B - B[:, None]).sum() / 2
    expected += sum(special.logsumexp(B[:i]) * np.mean(Y[:i] * B[:i]) for i in range(1, GROUPS))
    target = build(**FIELDS, model=model)
    assert at(target, *POINT) == pytest.approx(expected)
    assert not loops(target)
    assert len(graph.ordered([target.formula])) < 200


@pytest.mark.parametrize(("lag", "carried"), [(1, [()]), (3, [()] * 3), (6, [(ROWS - 5,)])])
def test_only_what_recurs_stays_in_the_loop(lag, carried):
    model = (
        f"e = zeros(N); for i in range(6, N) {{ e[i] = sin(y[i] * s) + a * e[i - {lag}]; "
        f"target += cos(e[i]) }}"
    )
    e, target = np.zeros(ROWS), build(**FIELDS, model=model)
    for i in range(6, ROWS):
        e[i] = np.sin(Y[i] * S) + A * e[i - lag]
    assert next(iter(value_and_slope(target, [POINT]))) == pytest.approx(np.cos(e[6:]).sum())
    (loop,) = loops(target)
    assert {node.op for node in graph.ordered([loop]) if node.loops}.isdisjoint({"sin", "cos"})
    assert [each.shape for each in loop.attr.carried] == carried


def test_the_recurrences_of_groups_go_side_by_side():
    model = "e = y; for j in range(G) { for i in range(o[j] + 1, o[j + 1]) { e[i] += b[j] * sin(e[i - 1]) } }"
    e, target = Y.copy(), build(**FIELDS, model=[model, "target += -e^2"])
    for i in 1 + np.flatnonzero(np.diff(GROUP) == 0):
        e[i] += B[GROUP[i]] * np.sin(e[i - 1])
    assert next(iter(value_and_slope(target, [POINT]))) == pytest.approx(-e @ e)
    assert [each.shape for loop in loops(target) for each in loop.attr.carried] == [(GROUPS,)]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("for j in range(3) { if b[i + j] > 9 { break }; m[i] += a; t = t / 2 + 1 }", 12 * A + 2 - 0.5**11),
        ("for j in range(i) { m[i] += a; if a > 0 { break } }", 3 * A),
        (
            "w = 0; while w < 3 { w += 1; if b[w] > 9 { break }; t += a }; t += logdet(eye(i + 1) * s)",
            12 * A + 10 * np.log(S),
        ),
    ],
)
def test_a_recurrence_may_say_what_is_summed(body, expected):
    target = build(
        **FIELDS, model=f"m = zeros(4); t = 0; for i in range(4) {{ {body} }}; target += sum(m) + t"
    )
    assert at(target, *POINT) == pytest.approx(expected)


def test_a_loop_is_lowered_for_each_size_where_padding_will_not_do():
    model = (
        "for j in range(G) { m = k[j] + 1; y[j:j + m] ~ multivariate_normal(b[j] * ones(m), s * eye(m) + a) }"
    )
    densities = [
        stats.multivariate_normal.logpdf(Y[j : j + m], np.full(m, B[j]), S * np.eye(m) + A)
        for j, m in enumerate(COUNTS[:GROUPS] + 1)
    ]
    assert at(build(**FIELDS, model=model), *POINT) == pytest.approx(sum(densities))


def test_each_subject_solves_an_ode_at_its_own_times():
    times = np.arange(ROWS) - OFFSETS[GROUP] + 1.0
    model = (
        "for j in range(G) { ode u = b[j] from t = 0 at ts[g == j] { u' = -a * u }; "
        "y[g == j] ~ normal(u, s) }"
    )
    target = build(variables=FIELDS["variables"], data=FIELDS["data"] | {"ts": times}, model=model)
    assert at(target, *POINT) == pytest.approx(stats.norm.logpdf(Y, B[GROUP] * np.exp(-A * times), S).sum())


@pytest.mark.parametrize(
    "body",
    ["y[o[j]:o[j + 1]] ~ laplace(b[j], s)", "for i in range(o[j], o[j + 1]) { y[i] ~ laplace(b[j], s) }"],
)
def test_a_few_long_groups_do_not_make_all_long(body):
    counts = np.r_[np.arange(GROUPS - 1) % 5, 10_000]
    y, offsets = np.random.default_rng(1).normal(size=counts.sum()), np.r_[0, counts.cumsum()]
    model = f"for j in range({GROUPS}) {{ {body}; target += logsumexp(s * y[o[j]:o[j + 1] + (j < 299)]) }}"
    target = build(variables=FIELDS["variables"], data={"y": y, "o": offsets}, model=model)
    expected = sum(special.logsumexp(S * y[offsets[j] : offsets[j + 1] + 1]) for j in range(GROUPS))
    assert at(target, *POINT) == pytest.approx(expected + stats.laplace.logpdf(y, B.repeat(counts), S).sum())
    assert target.work < 100 * len(y)


def test_variables_may_say_where_a_slice_ends():
    model = "y[:x] ~ normal(0, 1); y[x:] ~ normal(z[x:len(y)] / 2, 2); target += mean(y[:x] * z[:x])"
    y, z = Y[:6], Y[6:14]
    target = build(model=model, data={"y": y, "z": z})
    for x in (1, 4, 6):
        densities = np.r_[stats.norm.logpdf(y[:x]), stats.norm.logpdf(y[x:], z[x:6] / 2, 2)]
        assert at(target, x) == pytest.approx(densities.sum() + np.mean(y[:x] * z[:x]))
    assert np.isnan([at(target, x) for x in (-1, 2.5, 7)]).all()


def test_a_graph_does_not_depend_on_what_else_is_built():
    def operations(model):
        return [(node.op, node.shape) for node in graph.ordered([build(**FIELDS, model=model).formula])]

    model = "for i in range(2) { for j in range(4) { if k[i + j] { target += exp(c[j] - a) } } }"
    alone = operations(model)
    other = build(**FIELDS, model="target += exp(c - a)")
    assert operations(model) == alone
    assert other.work


def test_a_hierarchy_written_as_a_loop_is_seen():
    (latent,) = build(**FIELDS, model="for j in range(G) { b[j] ~ normal(a, s) }").latents
    assert (latent.value.op, latent.value.shape, latent.scale.op) == ("input", (GROUPS,), "input")


def test_work_on_data_alone_gives_sizes():
    model = [
        (
            "def steps(m) { z = 0; "
            "while m > 1 { if m == 2 * floor(m / 2) { m = m / 2 } else { m = 3*m + 1 }; z += 1 }; return z }"
        ),
        "def fibonacci(m) { if m < 2 { return m }; return fibonacci(m - 1) + fibonacci(m - 2) }",
        "most = zeros(G); for i in range(N) { if k[i] > most[g[i]] { most[g[i]] = k[i] } }",
        "total = 0; for j in range(7) { total += sum(ones(steps(j + 1))) + fibonacci(j) }",
        "target += len(zeros(sum(most))) + 1000 * len(zeros(total))",
    ]
    most = sum(COUNTS[j == GROUP].max(initial=0) for j in range(GROUPS))
    assert at(build(**FIELDS, model=model), *POINT) == most + 1000 * (39 + 20)


@pytest.mark.parametrize(
    ("model", "value", "slope"),
    [
        ("if x > 0 { target += sqrt(x) + y[floor(x) + 9]; require x > 5 } else { target += x^2 }", 4, -4),
        ("m = y; if x > 0 { for i in range(1, 3) { m[i] = log(x) * m[i - 1] } }; target += m * x", -12, 6),
        (
            "m = x * y; for i in range(3) { if y[i] > 2 { m[i] = log(y[i] - 2 + x^2) } }; target += m",
            np.log(5) - 6,
            2.2,
        ),
        ("def f(z) { if z < 0 { return 3 * z }; return log(z) }\ntarget += f(x)", -6, 3),
        (
            (
                "def f(z) { for i in range(3) { if y[i] > -z { return z * i } }; "
                "return sqrt(z) }\ntarget += f(x)"
            ),
            -4,
            2,
        ),
        ("z = x; while z < 1 { z = z + x^2 / 4; if z > 5 { target += log(x) } }; target += z", 1, -2),
        (
            "for i in range(3) { if y[i] + x > 0.5 { break }; target += x * sqrt(-x - y[i] + 1) }",
            -2 * 2**0.5 - 2,
            2**0.5 * 1.5 + 2,
        ),
        ("if len(y) > 3 { target += y[3] + missing }; target += x", -2, 1),
        ("if x > 0 { y ~ bernoulli(0.5) }; target += x", -2, 1),
        ("if x > 0 { target += normal_logpdf(1, 0, -1) }; target += x", -2, 1),
    ],
)
def test_nothing_in_an_untaken_branch_counts(model, value, slope):
    found = value_and_slope(build(model=model, data={"y": [1, 2, 3]}), [[-2]])
    assert [each.item() for each in found] == pytest.approx([value, slope])


def test_recursion_that_data_end_is_unfolded():
    model = "def power(z, m) { if m == 0 { return 1 }; return z * power(z, m - 1) }\n"
    assert at(build(model=model + "target += power(x, 300)"), 1.01) == pytest.approx(1.01**300)
    assert at(build(model=model + "for i in range(20) { target += power(x, i) }"), 2) == 2**20 - 1


def test_a_check_in_a_taken_branch_counts():
    target = build(model="if x > 0 { require x > 1; target += y[floor(x)] }", data={"y": [1, 2, 3]})
    np.testing.assert_equal([at(target, x) for x in (-1, 0.5, 2.5, 3.5)], [0, -np.inf, 3, np.nan])


@pytest.mark.parametrize(
    "model",
    [
        "z = 1; while z > 0 { z = z + x }",
        "z = 1; while z > 0 { z = z + x; w = 0; while w < 1000 * x { w += 1 } }",
        "for i in range(floor(1e9 * x)) { target += 1e-9 }",
    ],
)
def test_a_loop_that_does_not_end_is_cut_off_and_named(model):
    target = build(model=model, limits=Limits(max_work=3000))
    assert at(target, -1) == 0
    assert np.isnan(at(target, 1))
    assert "doesn't end" in target.explain([1])


@pytest.mark.parametrize(
    "model", ["require x > 0; while z < 9 { z += x }", "while z < 9 { z += x; require z > 0 }"]
)
def test_a_rejection_ends_a_loop(model):
    target = build(model=f"z = 1; {model}")
    found = graph.evaluate({"y": target.formula}, {"variable x": [1, -1]}, seconds=5)["y"]
    assert found.tolist() == [0, -np.inf]


@pytest.mark.parametrize(
    ("model", "pointed_at", "advice"),
    [
        ("z = 1; while z > 0 { z += 1 }", "z >", "doesn't end"),
        (
            "def f(z) { if z < 1 { return z }; return f(z / 2) }\ntarget += f(x)",
            "f(z /",
            "`f` nest too deeply",
        ),
        (
            "def f(z, m) { if z > m { return f(z, m + 1) }; return m }\ny ~ normal(f(x, 0), 1)",
            "f(z, m +",
            "deeply",
        ),
        ("def f(m) { return f(m + 1) }\ntarget += f(0)", "f(m +", "`f` nest too deeply"),
        (
            "def f(m) { if m > 1 { return 1 } }\nfor i in range(3) { target += f(i) }",
            "f(m)",
            "without a `return`",
        ),
        ("def f(m) { if m > 1 { return y }; return 1 }\ntarget += f(x)", "if", "shapes [] and [3]"),
        ("def f(m) { return m }\ntarget += f(1, 2)", "f(1", "`f(m)`"),
        ("def f(m) { target += m }\nz = f(1)", "f(1", "doesn't return"),
        ("def f(m) { return z }\nz = 1; target += f(1)", "z }", "`z` is not"),
        ("def f(m) { return 1 }\ndef f(k) { return 2 }", "f(k", "twice"),
        ("if x > 0 { def f(m) { return 1 } }", "f(m", "outside"),
        ("def f(m, 2) { return 1 }", "f(m", "def name(a, b)"),
        ("def f(m) { m ~ normal(0, 1) }\nf(exp(x))", "m ~", "Jacobian"),
        ("z = x; if x > 0 { z = 2 * x }; z ~ normal(0, 1)", "z ~", "Jacobian"),
        ("if x > 0 { z = 1 }; target += z * x", "z *", "`z` is not"),
        ("if y > 0 { target += x }", "y >", "where("),
        ("if x > 0:\n  target += x", "if", "if a { ... }"),
        ("if x > 0 { target += x } elif x < 0 { target += 1 }", "elif", "else if"),
        ("break", "break", "inside a loop"),
        ("for i in range(3) { return 1 }", "return", "inside a function"),
        ("exp(x)", "exp", "ends too soon"),
        ("for i in range(3) { target += y[0:i + 2] }", "0:", "index 3"),
        ("for i in range(3) { target += y[0:i][i] }", "i] }", "out of range"),
        ("for i in range(1, 4) { target += y[0:i] + y[1:3] }", "+ y[1", "don't fit"),
        ("m = y; for i in range(3) { m[0:i] = y[0:2] }", "m[", "doesn't fit"),
        ("p = 0; for i in range(3) { target += y[p] * x; p += 2 }", "p]", "index 4"),
        ("y ~ normal(x, 1) T[2, ]", "y", "can't give"),
    ],
)
def test_a_mistake_is_pointed_at_and_explained(model, pointed_at, advice):
    with pytest.raises(SpecError) as caught:
        build(model=model, data={"y": [1, 2, 3]}, limits=Limits(max_work=3000))
    (problem,) = caught.value.problems
    assert model.split("\n")[problem.line - 1][problem.column - 1 :].startswith(pointed_at)
    assert advice in problem.msg


def test_the_new_words_are_still_names():
    data = {
        name: number for number, name in enumerate(["if", "else", "while", "def", "break", "continue"], 1)
    }
    model = [
        "return = if + else; T = [1, 2]; return += while",
        "if if > def { target += 1 }",
        "else if break - continue < 0 { target += return + T[1] } else { target += 3 }",
        "while ~ normal(x, 1)",
    ]
    assert at(build(model=model, data=data), 3) == pytest.approx(8 + stats.norm.logpdf(0))


def test_truncation_and_censoring_take_one_line():
    y = np.array([1.0, 2, 3])
    for model, expected in {
        "y ~ normal(x, 2) T[0.5, 4]": stats.truncnorm.logpdf(y, 0.25 - 0.15, 2 - 0.15, 0.3, 2).sum(),
        "y ~ poisson(x) T[1, ]": (stats.poisson.logpmf(y, 0.3) - stats.poisson.logsf(0, 0.3)).sum(),
        "for i in range(3) { y[:i] ~ normal(x, 1) T[, y[i]] }": sum(
            (stats.norm.logpdf(y[:i], 0.3) - stats.norm.logcdf(y[i], 0.3)).sum() for i in range(3)
        ),
        "target += weibull_logccdf(y, 2, x) + logistic_logcdf(y, x, 1)": (
            special.log_expit(y - 0.3) - (y / 0.3) ** 2
        ).sum(),
        "target += normal_ccdf(y, x, 1) - cauchy_cdf(y, x, 1)": (
            stats.norm.sf(y, 0.3) - stats.cauchy.cdf(y, 0.3)
        ).sum(),
    }.items():
        assert at(build(model=model, data={"y": y}), 0.3) == pytest.approx(expected)
