"""A job for each distribution, proposal, variable type and feature of the language, at any size."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hastings_sampler import catalogue
from hastings_sampler.distributions import DISTRIBUTIONS

Spec = dict[str, Any]
WALK = {"kind": "gaussian", "scale": 0.01}
# Over the number `a`, the three numbers `b`, and rows of data: `y`, `X`, `g` (0 to 2) and `t` (increasing).
STATEMENTS = {
    "broadcasting": "y ~ student_t(4, a + b[0] * t, 2)",
    "matrix product": "y ~ logistic(X @ b, 1)",
    "gather": "y ~ laplace(b[g], exp(a))",
    "where": "target += where(y > a, -(y - a), -2 * (a - y))",
    "cumsum": "y ~ cauchy(cumsum(tanh(a * t)) / len(t), 1)",
    "special functions": "target += normal_logcdf(a + y) - lgamma(2 + exp(a) * t) + erf(a * y)",
    "trigonometry": "target += sin(a + t) * y + atan2(y, b[0]) / len(y)",
    "logsumexp": "target += logsumexp(-(y[:, None] - b)^2, axis=1)",
    "for": "h = 0; for i in range(0, len(y)) { y[i] ~ normal(h, 2); h = tanh(a) * h + b[0] * y[i] }",
    "require": "require max(abs(y - a)) < 50",
    "ode": "ode u = 1 from t = 0 at t { u' = -exp(a) * u + b[0] }; y ~ normal(u, 2)",
    "linear algebra": "S = eye(3) + outer(b, b); target += -logdet(S) - mean(solve(S, transpose(X))^2)",
}
TYPES = {
    "real": {},
    "bounded": {"lower": 0, "upper": 3},
    "integer": {"type": "integer", "lower": 0, "upper": 9},
    "ordered": {"type": "ordered"},
    "simplex": {"type": "simplex"},
    "angle": {"type": "angle"},
    "permutation": {"type": "permutation"},
}


def _written(rows: int, **form: str) -> Spec:
    generator = np.random.default_rng(rows)
    data = {
        "y": generator.normal(size=rows),
        "X": generator.normal(size=(rows, 3)),
        "g": generator.integers(3, size=rows),
        "t": np.linspace(0.1, 2, rows),
    }
    variables = [{"name": "a"}, {"name": "b", "shape": [3]}]
    target = {"variables": variables, "data": {name: each.tolist() for name, each in data.items()}, **form}
    return {"target": target, "proposal": WALK, "start": 0.1}


def jobs(size: int) -> Iterator[tuple[str, Spec]]:
    """`size` is the rows of data. Variables have about its square root of coordinates."""
    prior, length = "a ~ normal(0, 1); b ~ normal(0, 1); ", round(size**0.5)
    for name, family in DISTRIBUTIONS.items():
        named = {"name": name, "params": family.example}
        proposal = WALK if name == "gaussian_dlm" else {"kind": "distribution", **named}
        yield f"distribution {name}", {"target": named, "proposal": proposal}
    for entry in catalogue.proposals():
        example = {
            key: value for key, value in entry["spec"].items() if key not in ("draws", "until", "chains")
        }
        yield f"proposal {entry['kind']}", example
    yield "proposal tempering", {"target": {"name": "normal"}, "tempering": {"temperatures": 4}}
    for name, statement in STATEMENTS.items():
        yield f"language {name}", _written(size, model=prior + statement)
    yield "language density", _written(size, density="prod(cauchy_pdf(y, a, 1)) * prod(normal_pdf(b, 0, 1))")
    yield "language derived", _written(size, model=prior) | {"derived": {"most": "max(normal_rng(X @ b, 1))"}}
    for name, fields in TYPES.items():
        target = {
            "variables": [{"name": "x", "shape": [length], **fields}],
            "log_density": f"-sum((x - arange({length}) / {length})^2) / {length}",
        }
        yield f"type {name}", {"target": target}
