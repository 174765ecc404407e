"""The targets of steps.py, each three ways: as a spec, over arrays for NumPy and JAX, and as Numba's loops.

The peers' forms drop constants and hoist what depends on data alone, as a careful author would.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

# RK4 steps between two observations of the ODE. They give the log density to about 1e-5.
SUBSTEPS = 12


@dataclass(frozen=True)
class Target:
    spec: dict[str, Any]
    start: list[float]
    # The sd of the Gaussian random walk.
    scale: float
    # (xp, scan, x, *data), where xp is numpy or jax.numpy and x is (coordinate, chain) or (coordinate,).
    over_arrays: Callable[..., Any]
    # (x, *data), for one chain.
    as_loops: Callable[..., float]
    data: tuple[Any, ...] = ()
    # About how many terms one evaluation has, beyond its coordinates.
    terms: int = 0


def written(variables: list[dict[str, Any]], model: list[str], **data: np.ndarray) -> dict[str, Any]:
    return {
        "variables": variables,
        "model": model,
        "data": {key: each.tolist() for key, each in data.items()},
    }


def gamma() -> Target:
    def over_arrays(xp, scan, x):
        return xp.where(x[0] > 0, 1.43 * xp.log(xp.abs(x[0])) - x[0], -xp.inf)

    def as_loops(x):
        return 1.43 * math.log(x[0]) - x[0] if x[0] > 0 else -math.inf

    return Target({"name": "gamma", "params": {"shape": 2.43, "scale": 1}}, [2], 3, over_arrays, as_loops)


def student_t() -> Target:
    def over_arrays(xp, scan, x):
        return -3 * xp.log(1 + 0.2 * x[0] ** 2)

    def as_loops(x):
        return -3 * math.log(1 + 0.2 * x[0] ** 2)

    return Target({"name": "student_t", "params": {"df": 5}}, [0], 2.8, over_arrays, as_loops)


def elliptical(size: int, df: int | None) -> Target:
    """A multivariate normal, or with `df` a multivariate t, with a dense covariance."""
    factor = np.random.default_rng(size).normal(size=(size, 3 * size))
    covariance, mean = factor @ factor.T / (3 * size), np.linspace(-1, 1, size)
    whitener = np.linalg.inv(np.linalg.cholesky(covariance))

    def over_arrays(xp, scan, x, whitener, shift):
        distance = ((x.T @ whitener.T - shift) ** 2).sum(axis=-1)
        return -distance / 2 if df is None else -(df + size) / 2 * xp.log(1 + distance / df)

    def as_loops(x, whitener, shift):
        distance = 0.0
        for row in range(size):
            white = -shift[row]
            for column in range(size):
                white += whitener[row, column] * x[column]
            distance += white * white
        return -distance / 2 if df is None else -(df + size) / 2 * math.log(1 + distance / df)

    normal = {
        "name": "multivariate_normal",
        "params": {"mean": mean.tolist(), "covariance": covariance.tolist()},
    }
    t = {
        "name": "multivariate_t",
        "params": {"df": df, "loc": mean.tolist(), "scale_matrix": covariance.tolist()},
    }
    data = (whitener, whitener @ mean)
    return Target(t if df else normal, (mean + 0.7).tolist(), 1.8 / size**0.5, over_arrays, as_loops, data)


def banana() -> Target:
    def over_arrays(xp, scan, x):
        return -(x[0] ** 2 / 100 + (x[1] + 0.03 * x[0] ** 2 - 3) ** 2 + (x[2:] ** 2).sum(axis=0)) / 2

    def as_loops(x):
        total = x[0] ** 2 / 100 + (x[1] + 0.03 * x[0] ** 2 - 3) ** 2
        for index in range(2, 10):
            total += x[index] ** 2
        return -total / 2

    spec = written(
        [{"name": "x", "shape": [10]}],
        ["target += -(x[0]^2 / 100 + (x[1] + 0.03 * x[0]^2 - 3)^2 + sum(x[2:10]^2)) / 2"],
    )
    return Target(spec, [1.0] * 10, 0.7, over_arrays, as_loops)


def regression(rows: int, size: int, logistic: bool) -> Target:
    """The term that is linear in the coefficients needs only X'y."""
    rng = np.random.default_rng(rows)
    design, truth = rng.normal(size=(rows, size)), rng.normal(0, 0.3, size)
    y = (
        rng.binomial(1, 1 / (1 + np.exp(-design @ truth)))
        if logistic
        else rng.poisson(np.exp(design @ truth))
    )

    def over_arrays(xp, scan, x, design, moments):
        rates = xp.exp(design @ x)
        return moments @ x - (xp.log(1 + rates) if logistic else rates).sum(axis=0) - (x**2).sum(axis=0) / 50

    def as_loops(x, design, moments):
        total = 0.0
        for index in range(size):
            total += x[index] * (moments[index] - x[index] / 50)
        for row in range(len(design)):
            linear = 0.0
            for index in range(size):
                linear += design[row, index] * x[index]
            total -= math.log(1 + math.exp(linear)) if logistic else math.exp(linear)
        return total

    likelihood = "y ~ bernoulli(logit=X @ b)" if logistic else "y ~ poisson(exp(X @ b))"
    spec = written([{"name": "b", "shape": [size]}], ["b ~ normal(0, 5)", likelihood], X=design, y=y)
    scale = (4.5 if logistic else 2) / (rows * size) ** 0.5
    return Target(spec, truth.tolist(), scale, over_arrays, as_loops, (design, y @ design), rows)


def mixture() -> Target:
    rng = np.random.default_rng(1)
    y = rng.normal(np.where(rng.random(500) < 0.4, -2, 2))

    def over_arrays(xp, scan, x, y):
        first, second, first_sd, second_sd, weight = (each[..., None] for each in x)
        density = weight / first_sd * xp.exp(-0.5 / first_sd**2 * (y - first) ** 2)
        density += (1 - weight) / second_sd * xp.exp(-0.5 / second_sd**2 * (y - second) ** 2)
        total = xp.log(density).sum(axis=-1) - (x[:4] ** 2).sum(axis=0) / 50
        return xp.where((x[2:] > 0).all(axis=0) & (x[4] < 1), total, -xp.inf)

    def as_loops(x, y):
        first, second, first_sd, second_sd, weight = x[0], x[1], x[2], x[3], x[4]
        if min(first_sd, second_sd, weight, 1 - weight) <= 0:
            return -math.inf
        total = -(first**2 + second**2 + first_sd**2 + second_sd**2) / 50
        for value in y:
            density = weight / first_sd * math.exp(-0.5 / first_sd**2 * (value - first) ** 2)
            density += (1 - weight) / second_sd * math.exp(-0.5 / second_sd**2 * (value - second) ** 2)
            total += math.log(density)
        return total

    variables = [
        {"name": "mu", "shape": [2]},
        {"name": "sd", "shape": [2], "lower": 0},
        {"name": "w", "lower": 0, "upper": 1},
    ]
    model = [
        "mu ~ normal(0, 5); sd ~ half_normal(5)",
        "first = log(w) + normal_logpdf(y, mu[0], sd[0])",
        "target += logaddexp(first, log1p(-w) + normal_logpdf(y, mu[1], sd[1]))",
    ]
    return Target(written(variables, model, y=y), [-2, 2, 1, 1, 0.4], 0.04, over_arrays, as_loops, (y,), 500)


def hierarchical() -> Target:
    """Yes-or-no outcomes with an intercept for each of 20 groups, and one slope."""
    rng = np.random.default_rng(1)
    group, z, effects = rng.integers(20, size=400), rng.normal(size=400), rng.normal(size=20)
    y = rng.binomial(1, 1 / (1 + np.exp(-effects[group] - z / 2)))

    def over_arrays(xp, scan, x, group, z, signs):
        prior = -(x[:3] ** 2).sum(axis=0) / 8 - ((x[3:] - x[0]) ** 2).sum(axis=0) / (2 * x[1] ** 2)
        linear = x[3:][group].T + x[2][..., None] * z
        total = prior - 20 * xp.log(x[1]) - xp.log(1 + xp.exp(signs * linear)).sum(axis=-1)
        return xp.where(x[1] > 0, total, -xp.inf)

    def as_loops(x, group, z, signs):
        if x[1] <= 0:
            return -math.inf
        total = -(x[0] ** 2 + x[1] ** 2 + x[2] ** 2) / 8 - 20 * math.log(x[1])
        for index in range(20):
            total -= (x[3 + index] - x[0]) ** 2 / (2 * x[1] ** 2)
        for row in range(len(z)):
            total -= math.log(1 + math.exp(signs[row] * (x[3 + group[row]] + x[2] * z[row])))
        return total

    variables = [{"name": "mu"}, {"name": "tau", "lower": 0}, {"name": "b"}, {"name": "a", "shape": [20]}]
    model = [
        "mu ~ normal(0, 2); tau ~ half_normal(2); b ~ normal(0, 2); a ~ normal(mu, tau)",
        "y ~ bernoulli(logit=a[group] + b * z)",
    ]
    spec, data = written(variables, model, group=group, z=z, y=y), (group, z, 1.0 - 2 * y)
    return Target(spec, [0, 1, 0.5, *effects.tolist()], 0.15, over_arrays, as_loops, data, 400)


def garch() -> Target:
    y, variance = np.random.default_rng(1).normal(size=200), 1.0
    for index in range(len(y)):
        y[index] *= variance**0.5
        variance = 0.3 + 0.3 * y[index] ** 2 + 0.4 * variance

    def over_arrays(xp, scan, x, y):
        mu, base, shock, memory = x
        squares = (y - mu[..., None]).T ** 2
        variances = scan(
            lambda last, drive: (drive + memory * last, last), xp.ones_like(mu), base + shock * squares
        )[1]
        total = -(xp.log(variances) + squares / variances).sum(axis=0) / 2
        return xp.where((x[1:] > 0).all(axis=0) & (shock + memory < 1), total, -xp.inf)

    def as_loops(x, y):
        if min(x[1], x[2], x[3], 1 - x[2] - x[3]) <= 0:
            return -math.inf
        total, variance = 0.0, 1.0
        for value in y:
            square = (value - x[0]) ** 2
            total += math.log(variance) + square / variance
            variance = x[1] + x[2] * square + x[3] * variance
        return -total / 2

    variables = [{"name": "mu"}, *({"name": name, "lower": 0} for name in ("base", "shock", "memory"))]
    model = [
        "require shock + memory < 1",
        "v = 1",
        "for i in range(0, len(y)) {",
        "  y[i] ~ normal(mu, sqrt(v))",
        "  v = base + shock * (y[i] - mu)^2 + memory * v",
        "}",
    ]
    return Target(written(variables, model, y=y), [0, 0.3, 0.3, 0.4], 0.06, over_arrays, as_loops, (y,), 200)


def predator_prey() -> Target:
    """The peers take fixed RK4 steps, which spares them the error control that Hastings does."""

    def paths(xp, scan, x):
        def slope(u, v):
            return (x[0] - x[1] * v) * u, (x[3] * u - x[2]) * v

        def step(state, _):
            (u, v), h = state, 1 / SUBSTEPS
            a = slope(u, v)
            b = slope(u + h / 2 * a[0], v + h / 2 * a[1])
            c = slope(u + h / 2 * b[0], v + h / 2 * b[1])
            d = slope(u + h * c[0], v + h * c[1])
            state = tuple(state[i] + h / 6 * (a[i] + 2 * (b[i] + c[i]) + d[i]) for i in range(2))
            return state, xp.array(state)

        start = (xp.full_like(x[0], 2), xp.full_like(x[0], 1))
        return scan(step, start, xp.arange(20 * SUBSTEPS))[1][SUBSTEPS - 1 :: SUBSTEPS]

    def over_arrays(xp, scan, x, y):
        total = -2 * ((paths(xp, scan, x).T - y.T) ** 2).sum(axis=(-1, -2)) - (x**2).sum(axis=0) / 2
        return xp.where((x > 0).all(axis=0), total, -xp.inf)

    def as_loops(x, y):
        def slope(u, v):
            return (x[0] - x[1] * v) * u, (x[3] * u - x[2]) * v

        if x.min() <= 0:
            return -math.inf
        u, v, h, total = 2.0, 1.0, 1 / SUBSTEPS, -(x[0] ** 2 + x[1] ** 2 + x[2] ** 2 + x[3] ** 2) / 2
        for time in range(len(y)):
            for _ in range(SUBSTEPS):
                a = slope(u, v)
                b = slope(u + h / 2 * a[0], v + h / 2 * a[1])
                c = slope(u + h / 2 * b[0], v + h / 2 * b[1])
                d = slope(u + h * c[0], v + h * c[1])
                u += h / 6 * (a[0] + 2 * (b[0] + c[0]) + d[0])
                v += h / 6 * (a[1] + 2 * (b[1] + c[1]) + d[1])
            total -= 2 * ((u - y[time, 0]) ** 2 + (v - y[time, 1]) ** 2)
        return total

    truth = np.array([0.6, 0.3, 0.8, 0.25])
    y = np.random.default_rng(1).normal(paths(np, numpy_scan, truth), 0.5)
    model = [
        "p ~ half_normal(1)",
        "ode u = 2, v = 1 from t = 0 at times { u' = (p[0] - p[1] * v) * u; v' = (p[3] * u - p[2]) * v }",
        "y[:, 0] ~ normal(u, 0.5); y[:, 1] ~ normal(v, 0.5)",
    ]
    spec = written([{"name": "p", "shape": [4], "lower": 0}], model, y=y, times=np.arange(1.0, 21))
    return Target(spec, truth.tolist(), 0.01, over_arrays, as_loops, (y,), 20 * SUBSTEPS * 4)


def numpy_scan(step: Callable[..., Any], carried: Any, inputs: np.ndarray) -> tuple[Any, np.ndarray]:
    """`jax.lax.scan` for NumPy."""
    outputs = []
    for each in inputs:
        carried, output = step(carried, each)
        outputs.append(output)
    return carried, np.array(outputs)


WARM_UP = Target({"name": "laplace"}, [0], 1, lambda xp, scan, x: -abs(x[0]), lambda x: -abs(x[0]))
SIZES = (100, 1000, 100_000)
NAMED = {
    "gamma 1-D": gamma,
    "student_t 1-D": student_t,
    "multivariate_normal 2-D": partial(elliptical, 2, None),
    "multivariate_t 10-D": partial(elliptical, 10, 7),
    "multivariate_normal 50-D": partial(elliptical, 50, None),
}
WRITTEN = {
    "banana 10-D": banana,
    **{f"logistic {rows} x 10": partial(regression, rows, 10, True) for rows in SIZES},
    **{f"poisson {rows} x 6": partial(regression, rows, 6, False) for rows in SIZES},
    "mixture 500": mixture,
    "hierarchical 400 x 23": hierarchical,
    "garch 200": garch,
    "ode 20 x 4": predator_prey,
}
