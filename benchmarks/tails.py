"""Compares compiled log CDFs and their complements with mpmath, at random parameters of every size.

    python -m benchmarks.tails --points 500

Prints each distribution's worst relative error and where it was. Fails if one is over the manual's bound.
"""

import argparse
import sys
from collections.abc import Callable

import numpy as np

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel
from hastings_sampler.distributions import DISTRIBUTIONS
from tests.sampler.exact_tails import exact_logs

_BOUND = 1e-9
Point = dict[str, float]


class Points:
    """Each public method gives a value `x` and the parameters for the distribution of its name."""

    def __init__(self, seed: int) -> None:
        self._generator = np.random.default_rng(seed)

    def _size(self, low: float, high: float) -> float:
        return float(10 ** self._generator.uniform(low, high))

    def _any(self, *values: float) -> float:
        return float(self._generator.choice(values))

    def _signed(self, low: float, high: float) -> float:
        return self._any(-1, 1) * self._any(self._size(low, high), self._size(-1, 1))

    def _shape(self) -> float:
        return self._any(self._size(-12, -2), self._size(-3, 3), self._size(3, 4.5), self._size(4, 8))

    def _near(self, mean: float, sd: float) -> float:
        return self._any(abs(mean + sd * self._signed(-2, 1.5)), mean * self._size(-30, 3), self._size(-2, 1))

    def gamma(self) -> Point:
        shape = self._shape()
        return {"x": self._near(shape, shape**0.5), "shape": shape, "rate": 1}

    def beta(self) -> Point:
        a, b = self._shape(), self._shape()
        odds = a / b * np.exp(min((1 / a + 1 / b) ** 0.5, 5) * self._signed(-2, 1.5))
        return {"x": min(odds / (1 + odds), 1 - 1e-15), "a": a, "b": b}

    def student_t(self) -> Point:
        return {"x": self._signed(-20, 30), "df": self._shape()}

    def negative_binomial(self) -> Point:
        mean, size = self._size(-3, 6), self._shape()
        return {"x": self._near(mean, (mean + mean**2 / size) ** 0.5) // 1, "mean": mean, "size": size}

    def beta_binomial(self) -> Point:
        n = self._size(0, 3.5) // 1
        return {
            "x": self._any(0, n - 1, n * self._size(-1, 0) // 1),
            "n": n,
            "a": self._shape(),
            "b": self._shape(),
        }

    def beta_negative_binomial(self) -> Point:
        return {"x": self._size(-0.5, 2.5) // 1, **{key: self._size(-3, 2) for key in ("size", "a", "b")}}

    def hypergeometric(self) -> Point:
        n = self._size(0, 3) // 1
        urn = {key: n + self._size(-1, 8) // 1 for key in ("successes", "failures")}
        return {"x": n * self._size(-2, 0) // 1, "n": n, **urn}

    def chi_squared(self) -> Point:
        df, ncp = self._size(-2, 3), self._size(-4, 2.5)
        return {"x": self._near(df + ncp, (2 * df + 4 * ncp) ** 0.5) % 3000, "df": df, "ncp": ncp}

    def skew_normal(self) -> Point:
        return {"x": self._signed(-9, 2.5), "loc": 0, "scale": 1, "slant": self._signed(-3, 4)}

    def exp_mod_normal(self) -> Point:
        return {"x": self._signed(-3, 5), "loc": 0, "scale": 1, "rate": self._size(-12, 5)}

    def von_mises(self) -> Point:
        x, loc = self._generator.uniform(-np.pi, np.pi, 2)
        return {"x": x, "loc": 2 * loc, "kappa": self._size(-3, 2)}

    def wiener(self) -> Point:
        bias, drift = self._generator.uniform(0.01, 0.99), self._signed(-8, 1.7)
        return {"x": self._signed(-2, 1.5), "boundary": 1, "delay": 0, "bias": bias, "drift": drift}


def worst_error(name: str, point: Callable[[], Point], count: int) -> tuple[float, Point]:
    points = [point() for _ in range(count)]
    exact = np.array([exact_logs(name, p["x"], {k: v for k, v in p.items() if k != "x"}, 70) for p in points])
    named = {key: graph.placeholder(key) for key in points[0] if key != "x"}
    tails = graph.stack(DISTRIBUTIONS[name].bind(named=named).tails(graph.placeholder("x")))
    found = Kernel({"tails": tails}, 4)({key: [each[key] for each in points] for key in points[0]})["tails"]
    errors = np.nan_to_num(abs(found - exact) / (abs(exact) + 1e-300), nan=np.inf).max(axis=1)
    return float(errors.max()), points[errors.argmax()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    points, errors = Points(options.seed), []
    for name in filter(DISTRIBUTIONS.__contains__, vars(Points)):
        error, where = worst_error(name, getattr(points, name), options.points)
        errors.append(error)
        print(f"{name:24} {error:.0e} at {', '.join(f'{k}={v:.6g}' for k, v in where.items())}", flush=True)
    sys.exit(max(errors) > _BOUND)


if __name__ == "__main__":
    main()
