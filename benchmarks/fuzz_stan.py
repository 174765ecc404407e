"""Fuzzes the Stan front end: every program must be built or refused, within caps on time and memory.

    python -m benchmarks.fuzz_stan --seconds 600 [--programs FOLDER]

Programs are made by mangling sound ones, token by token. A failure prints its seed and spec. FOLDER holds
more to start from, as gzipped JSON with a "program" and its "data".
"""

import argparse
import contextlib
import gzip
import json
import random
import re
import warnings
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.fuzz_language import DEBRIS, LIMITS, fuzz
from hastings_sampler import graph
from hastings_sampler.errors import SpecError
from hastings_sampler.plan import make_plan
from hastings_sampler.spec import parse_spec

DATA = {"N": 3, "y": [1, 0, 2], "g": [1, 2, 2], "X": [[2, 1, 0], [1, 2, 0], [0, 0, 1]], "none": []}
HEAD = "data { int<lower=0> N; array[N] int y; array[N] int<lower=1> g; matrix[N, N] X; vector[0] none; }"
PROGRAMS = [
    HEAD + "parameters { vector[N] b; real<lower=0> s; vector<multiplier=s>[2] r; } transformed parameters {"
    " vector[N] m = X * b; for (n in 1:N) m[n] += r[g[n]]; } model { r ~ normal(0, s); y ~ poisson_log(m);"
    " s ~ student_t(3, 0, 1) T[0, ]; } generated quantities { array[N] int k = poisson_log_rng(m); }",
    "functions { real f_lpmf(int y, real a) { if (y == 0) return log1m(a); return log(a) - y; }"
    " int count(array[] int y) { int k = 0; for (v in y) { if (v > 0) k += 1; } return k; } }"
    + HEAD
    + "transformed data { int K = count(y); } parameters { real<lower=0, upper=1> a; simplex[K] w; } model {"
    " for (n in 1:N) y[n] ~ f(a); target += a > 0.5 ? log_sum_exp(w[1:K]) : w[K]; }",
    HEAD
    + "parameters { cholesky_factor_corr[N] L; row_vector[N] z; real<lower=z[1]> c; } model { real t = c;"
    " int i = 0; while (t < 3) { t += 1; i += 1; if (i > 5) break; } L ~ lkj_corr_cholesky(2);"
    " z' ~ multi_normal_cholesky(X[:, 1], L); for (n in 2:N) target += -sum(square(X[n, 1:n] - t)); }",
    "functions { vector f(real t, vector u, real k) { return [-k * u[1], k * u[1]]'; } }"
    + HEAD
    + "parameters { real<lower=0> k; } model { array[2] vector[2] u = ode_rk45(f, [1, 0]', 0, {1.0, 2}, k);"
    ' if (k > 9) reject("k is ", k); u[:, 2] ~ lognormal(N %/% 2, 1); }',
]
WORDS = [
    *DEBRIS,
    *[
        "0",
        "1",
        "-1",
        "2",
        "1000000",
        "2147483648",
        "1e308",
        "1e999",
        ".5",
        "?",
        ":",
        ".*",
        "./",
        "%/%",
        "&&",
        "||",
        "!",
        "+=",
        "~",
        "/*",
        "*/",
        "//",
        "#include",
        "T",
    ],
    *[
        "real",
        "int",
        "vector",
        "matrix",
        "array",
        "tuple",
        "complex",
        "void",
        "if",
        "else",
        "while",
        "return",
        "break",
        "continue",
        "jacobian",
    ],
]
TOKEN = re.compile(r"[\w.]+|\S")
LARGEST_FILE = 20_000


@cache
def sound_targets(folder: Path | None) -> list[dict[str, Any]]:
    files = sorted(folder.glob("*.json.gz")) if folder else []
    cases = [json.loads(gzip.decompress(f.read_bytes())) for f in files if f.stat().st_size < LARGEST_FILE]
    own = [{"stan": program, "data": DATA} for program in PROGRAMS]
    return own * (1 + len(cases) // 16) + [{"stan": case["program"], "data": case["data"]} for case in cases]


def mangled(chance: random.Random, text: str) -> str:
    """Most changes put a token of the same kind in another's place, so that many get past the parser."""
    tokens = list(TOKEN.finditer(text))
    start, end = (old := chance.choice(tokens)).span()
    alike = [
        each[0]
        for each in tokens
        if (each[0][0].isalpha(), each[0][0].isdigit()) == (old[0][0].isalpha(), old[0][0].isdigit())
    ]
    new = chance.choice(
        [*chance.choices(alike, k=4), chance.choice(WORDS), "", old[0] * chance.choice([2, 300])]
    )
    return text[:start] + new + text[end:]


def random_spec(seed: int, options: argparse.Namespace) -> dict[str, Any]:
    chance = random.Random(seed)
    target = dict(chance.choice(sound_targets(options.programs)))
    target["stan"] = re.sub(r"//.*|/\*[\s\S]*?\*/", "", target["stan"])
    for _ in range(chance.choice([1, 1, 2, 3])):
        target["stan"] = mangled(chance, target["stan"])
    if target["data"] and chance.random() < 0.1:
        odd = chance.choice([None, "NaN", "x", [], [[]], [1, [2]], -1, 0, 0.5, 1e10, 2**70, True, {"1": 2}])
        target["data"] = target["data"] | {chance.choice(sorted(target["data"])): odd}
    return {"target": target, "chains": 1, "seed": 1}


def attempt(raw: dict[str, Any]) -> str:
    """Builds a job, finds a start, and evaluates its gradient and generated quantities there."""
    try:
        with warnings.catch_warnings(action="error"):
            plan = make_plan(parse_spec(raw), limits=LIMITS)
            key, position = (
                graph.placeholder("key", kind="integer"),
                graph.placeholder("x", (plan.dimensions,)),
            )
            outputs = {"gradient": graph.gradient(plan.target.log_density(position), [position])[0]}
            outputs |= {"values": plan.derived.values(position, graph.Random(key))} if plan.derived else {}
            with contextlib.suppress(TimeoutError):
                graph.evaluate(outputs, {"key": [1], "x": plan.starts}, seconds=0.5)
    except SpecError as refusal:
        str(refusal).encode()
        return "refused"
    return "built"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path)
    fuzz(parser, random_spec, attempt)
