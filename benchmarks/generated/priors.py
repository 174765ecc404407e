"""Variables on the line, the half line and the unit interval, with priors drawn at random."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, log_expit, logit

from benchmarks.generated.quadrature import Axis
from benchmarks.generated.writing import Variable

Random = np.random.Generator


def number(value: float) -> str:
    """Text that both languages read as this real."""
    return f"({float(value)!r})" if value < 0 else repr(float(value))


def pick(rng: Random, *choices):
    return choices[rng.integers(len(choices))]


def units(rng: Random) -> tuple[float, float]:
    """A shift and a unit: ordinary ones, tiny or huge units, or a place far from zero."""
    unit = pick(rng, 1.0, 1.0, 10.0 ** rng.integers(-12, -2), 10.0 ** rng.integers(3, 13))
    return pick(rng, 0.0, 0.0, pick(rng, -1, 1) * unit * 10.0 ** rng.integers(2, 9)), unit


def _near(low: float, high: float) -> np.ndarray:
    return np.linspace(low, high, 7)


def real(
    name: str,
    rng: Random,
    shift: float = 0,
    unit: float = 1,
    width: float = 10,
    marks: Sequence[float] = (),
    kinds: Sequence[str] = ("normal", "normal", "cauchy", "uniform"),
    reach: float = 12,
) -> Variable:
    """Its coordinate is in units from the shift, and its prior is `width` of them wide."""
    centre, scale, kind = number(shift), number(width * unit), pick(rng, *kinds)
    z, ends = f"(({name} - {centre}) / {scale})", shift + 3 * width * unit * np.array([-1, 1])
    log_prior, density = {
        "normal": (
            lambda u: -0.5 * (u / width) ** 2,
            pick(rng, f"exp(-{z}^2 / 2)", f"normal_pdf({z}, 0, 1)"),
        ),
        "cauchy": (lambda u: -np.log1p((u / width) ** 2), f"(1 / (1 + {z}^2))"),
    }.get(kind, (np.zeros_like, "1"))
    reach = (3 if kind == "uniform" else reach) * width
    return Variable(
        name,
        Axis(-reach, reach, [*marks, *_near(-6, 6)], closed=kind == "uniform"),
        log_prior,
        lambda u: u,
        lambda x: (x - shift) / unit,
        density,
        (f"{kind}({centre}, {scale})",) * 2 if density != "1" else None,
        dict(zip(("lower", "upper"), ends.tolist(), strict=True)) if kind == "uniform" else {},
    )


def positive(name: str, rng: Random, unit: float = 1, kinds: Sequence[str] = ()) -> Variable:
    """Its coordinate is the log of its value in units."""
    x, scale, rate = f"({name} / {number(unit)})", number(5 * unit), number(1 / unit)
    kind = pick(rng, *(kinds or ("lognormal", "half_normal", "exponential", "gamma")))
    log_prior, density, sampled = {
        "lognormal": (
            lambda u: -(u**2) / 8,
            f"(exp(-log({x})^2 / 8) / {x})",
            (f"lognormal({number(np.log(unit))}, 2)",) * 2,
        ),
        "half_normal": (
            lambda u: u - np.exp(2 * u) / 50,
            f"exp(-{x}^2 / 50)",
            (f"half_normal({scale})", f"normal(0, {scale})"),
        ),
        "exponential": (
            lambda u: u - np.exp(u),
            f"exp(-{x})",
            (f"exponential(rate={rate})", f"exponential({rate})"),
        ),
        "gamma": (
            lambda u: 0.4 * u - np.exp(u),
            f"({x}^(-0.6) * exp(-{x}))",
            (f"gamma(0.4, rate={rate})", f"gamma(0.4, {rate})"),
        ),
    }[kind]
    axis = Axis(-40, 14, _near(-4, 3))
    return Variable(name, axis, log_prior, np.exp, lambda x: np.log(x / unit), density, sampled, {"lower": 0})


def probability(name: str, rng: Random, reach: float = 30) -> Variable:
    """Its coordinate is the log odds."""
    a, b = pick(rng, (1.0, 1.0), (0.5, 0.5), (2.0, 5.0))
    return Variable(
        name,
        Axis(-reach, 30, _near(-4, 4)),
        lambda u: a * log_expit(u) + b * log_expit(-u),
        expit,
        logit,
        f"({name}^{number(a - 1)} * (1 - {name})^{number(b - 1)})",
        (f"beta({a}, {b})",) * 2,
        {"lower": 0, "upper": 1},
    )
