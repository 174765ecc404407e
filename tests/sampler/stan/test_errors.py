"""A mistake in a program or its data is refused, with its place and its cause."""

import pytest

from hastings_sampler.errors import SpecError
from hastings_sampler.limits import Limits
from tests.sampler.language.building import build, column

HEAD = "data { int N; vector[N] y; }\nparameters { real a; vector[2] b; }\n"
DATA = {"N": 3, "y": [1, 2, 3]}


def refusal(program, data=DATA, **fields):
    """The message, and the text above its carets."""
    with pytest.raises(SpecError) as caught:
        build(stan=program, data=data, **fields)
    (problem,) = caught.value.problems
    assert problem.loc == ("target", "stan")
    message, line, carets = problem.msg.split("\n")
    assert message.startswith(f"line {problem.line}, column {problem.column}: ")
    return message, "".join(each for each, mark in zip(line, carets, strict=False) if mark == "^")


@pytest.mark.parametrize(
    ("body", "marked", "words"),
    [
        ("a ~ normal(0, 1)\n b ~ normal(0, 1);", ")", "`;` is missing"),
        ("a ~ normal(0, (1);", "(", "not closed"),
        ("vectr[2] c;", "vectr", "'vector'"),
        ("rael c;", "rael", "'real'"),
        ("real in;", "in", "reserved"),
        ("target += a ** 2;", "*", "a ^ b"),
        ("target += 2 a;", "a", "operator"),
        ("if (a = 1) target += 1;", "=", "`==`"),
        ("for n in 1:N {}", "n", "`(` must come first"),
        ("/* a", "/*", "never closed"),
        ("#include priors.stan\n", "#include", "no file is ever read"),
        ("y ~ normal(aa, 1);", "aa", "'a'"),
        ("y ~ nromal(a, 1);", "nromal", "'normal'"),
        ("y ~ poisson(a);", "poisson", "can't take (vector, real)"),
        ("target += normal(a, 1);", "normal", "normal_lpdf"),
        ("target += poisson_lpdf(N | a);", "poisson_lpdf", "poisson_lpmf"),
        ("target += exp(a | 1);", "| 1", "Write `,`"),
        ("target += sqr(a);", "sqr", "'sqrt'"),
        ("target += b(1);", "b", "`b[i]`"),
        ("target += pi;", "pi", "`pi()`"),
        ("target += b * b;", "*", "`.*`"),
        ("target += {1, 2} + 1;", "+", "to_vector"),
        ("target += a + b + y;", "+", "[2] and [3]"),
        ("target += b[1:1] + y;", "+", "[1] and [3]"),
        ("target += y[0];", "0", "from 1 to 3"),
        ("target += y[-1];", "-1", "from 1 to 3"),
        ("for (n in 1:N) target += b[n];", "n", "from 1 to 2"),
        ("target += y[a];", "a", "not real"),
        ("target += y[1, 1];", "y[1, 1]", "2 indices"),
        ("target += a.1;", ".1", "no part 1"),
        ("target += N %/% 0;", "N %/% 0", "zero"),
        ("target += normal_rng(0, 1);", "normal_rng", "generated quantities"),
        ("target += 3000000000;", "3000000000", "too large"),
        ("int n = 1.5;", "1.5", "int, not real"),
        ("row_vector[2] r = b;", "b", "Transpose"),
        ("vector[3] c = b;", "c", "[3]"),
        ("real a;", "a", "declared already"),
        ("real<lower=0> c;", "real<lower=0>", "local"),
        ("real[2] c;", "real[2]", "array[N] real"),
        ("vector[a > 0] c;", "c", "known from the data"),
        ("vector[2 - N] c;", "c", "negative"),
        ("vector[1000000000] c;", "c", "limit"),
        ("a = 1;", "a", "declared in `parameters`"),
        ("for (n in 1:N) n = 2;", "n", "loop's variable"),
        ("{ real c; } target += c;", "c", "not declared"),
        ("break;", "break;", "inside a loop"),
        ("return;", "return;", "inside a function"),
        ("normal_lpdf(a | 0, 1);", "normal_lpdf(a | 0, 1)", "target +="),
        ("jacobian += a;", "jacobian += a;", "transformed parameters"),
        ("N ~ poisson(a) T[0.5, ];", "0.5", "int"),
        ("if (a > 0) a ~ von_mises(0, 2);", "a ~ von_mises(0, 2);", "von_mises_lpdf"),
        ("complex z;", "complex", "Complex numbers"),
        ("target += get_real(2);", "get_real", "complex numbers"),
        ("target += integrate_1d(a);", "integrate_1d", "not supported"),
        (f"target += {'(' * 200}a{')' * 200};", None, "nested"),
    ],
)
def test_a_mistake_in_the_model(body, marked, words):
    message, found = refusal(f"{HEAD}model {{ {body} }}")
    assert words in message
    assert marked in (found, None)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("real a;", "belongs in a block"),
        ("parameter { real a; }", "'parameters'"),
        ("model { } parameters { real a; }", "order"),
        ("parameters { int n; }", "can't hold an int"),
        ("parameters { real a = 1; }", "only declares"),
        ("parameters { real<lower=1, upper=0> a; }", "lies between"),
        ("parameters { real<lower=0, offset=1> a; }", "<lower=a, upper=b>"),
        ("parameters { vector<lower=[0]'>[2] a; }", "size [1]"),
        ("parameters { vector[30000] a; }", "limit is 20,000"),
        ("functions { real f(real x); }", "C++"),
        ("functions { real f(real x) { if (x > 0) return x; } }", "without a `return`"),
        ("functions { real f(real x) { x = 1; return x; } }", "argument"),
        ("functions { int f(real x) { return x; } }", "int, not real"),
        ("functions { void f(real x) { x ~ std_normal(); } }", "`_lp`"),
        ("functions { real f(vector[2] x) { return 1; } }", "no sizes"),
        ("functions { void f() {} void f() {} }", "defined already"),
        (
            "functions { void f(int a, real b) {} void f(real a, int b) {} } model { f(1, 1); }",
            "equally well",
        ),
        (
            "functions { real f(real x) { return x < 1 ? x : f(x / 2); } }"
            "parameters { real a; } model { target += f(a); }",
            "ended by data",
        ),
        ("transformed data { real<lower=0> c = -1; }", "`c` is -1, but it must be >= 0"),
        ('transformed data { if (1) reject("too few"); }', "too few"),
        ('transformed data { fatal_error("too few"); }', "too few"),
    ],
)
def test_a_mistake_in_a_block(program, words):
    with pytest.raises(SpecError) as caught:
        build(stan=program)
    assert words in str(caught.value)
    assert caught.value.problems[0].line == 1


@pytest.mark.parametrize(
    ("declaration", "value", "words"),
    [
        ("int x", 1.5, "whole number"),
        ("int x", "NaN", "whole number"),
        ("int x", 2**31, "32 bits"),
        ("real x", [1], "one number, but the data are of size [1]"),
        ("matrix[2, 1] x", [[1, 2]], "[2, 1], but the data are of size [1, 2]"),
        ("vector[2] x", [], "size [0]"),
        ("vector[2] x", [1, None], "at [2], not null"),
        ("vector[2] x", [1, "NA"], "at [2], not 'NA'"),
        ("matrix[2, 2] x", [[1, 2], [3]], "rectangular"),
        ("array[2, 2] int<upper=3> x", [[1, 2], [4, 3]], "`x[2,1]` is 4, but it must be <= 3"),
        ("real<lower=0> x", "NaN", "must be >= 0"),
        ("simplex[2] x", [0.5, 0.6], "sum of 1"),
        ("cov_matrix[2] x", [[1, 2], [2, 1]], "positive definite"),
        ("tuple(real, real) x", [1, 2], "A tuple is an object"),
    ],
)
def test_a_mistake_in_the_data(declaration, value, words):
    message, marked = refusal(f"data {{ {declaration}; }} parameters {{ real a; }}", {"x": value})
    assert words in message
    assert marked == "x"


def test_missing_and_unusable_data():
    assert "no `y`. The nearest known name is 'Y'" in refusal(HEAD, {"N": 1, "Y": [1], "yy_other": 1})[0]
    assert "also a column" in refusal(HEAD, table={"y": column("y", [1, 2, 3])})[0]
    assert "holds text" in refusal(HEAD, {"N": 2}, table={"y": column("y", [0, 1], "text")})[0]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"stan": "parameters { simplex[1] p; }"}, "no parameters that can vary"),
        ({"stan": ""}, "no parameters"),
        ({"stan": "parameters { vector[0] a; } generated quantities { real b = 1; }"}, "no parameters"),
        ({"stan": HEAD, "variables": [{"name": "a"}]}, "its own parameters"),
        ({"stan": HEAD, "limits": Limits(max_text=20)}, "limit is 20"),
        (
            {
                "stan": HEAD + "model { for (i in 1:9999) target += sin(i * a); }",
                "limits": Limits(max_work=1000),
            },
            "limit on work",
        ),
    ],
)
def test_a_program_that_is_refused_as_a_whole(fields, words):
    with pytest.raises(SpecError, match=words):
        build(data=DATA, **fields)
