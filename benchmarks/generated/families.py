"""Families of models. Each draws its data, its scales and its wording, and gives its likelihood in log space.

A likelihood takes the variables in their natural units, and shares no code with the sampler.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import gammaln, log_expit, log_ndtr, logsumexp, xlog1py, xlogy

from benchmarks.generated.priors import Random, number, pick, positive, probability, real, units
from benchmarks.generated.quadrature import Array, Axis
from benchmarks.generated.writing import Model, Variable


def log1m_exp(x: Array) -> Array:
    return np.where(x > -0.7, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def log_between(log_cdf: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """log(F(high) - F(low)) for a symmetric distribution, from its nearer tail."""
    far, near = np.where(low + high > 0, [-high, -low], [low, high])
    return log_cdf(near) + log1m_exp(log_cdf(far) - log_cdf(near))


def log_normal(y: Array, mean: Array, sd: Array | float) -> Array:
    return -0.5 * ((y - mean) / sd) ** 2 - np.log(sd)


def _log_cloglog(z: Array) -> Array:
    return np.where(z < -30, z, log1m_exp(-np.exp(z)))


# The ways to write each distribution function of Z, its log, and the log of its complement.
LINKS = {
    "probit": (
        ("normal_cdf(Z)", "0.5 * (1 + erf(Z / sqrt(2)))", "1 - normal_cdf(-Z)", "0.5 * erfc(-Z / sqrt(2))"),
        log_ndtr,
        lambda z: log_ndtr(-z),
    ),
    "logit": (
        ("inv_logit(Z)", "1 / (1 + exp(-Z))", "exp(Z) / (1 + exp(Z))", "(1 + tanh(Z / 2)) / 2"),
        log_expit,
        lambda z: log_expit(-z),
    ),
    "cloglog": (("1 - exp(-exp(Z))", "-expm1(-exp(Z))"), _log_cloglog, lambda z: -np.exp(z)),
}


def _cdf(rng: Random, link: str) -> Callable[[str], str]:
    text = pick(rng, *LINKS[link][0])
    return lambda z: f"({text.replace('Z', f'({z})')})"


def _floats(**columns: Array) -> dict[str, Array]:
    return {name: np.asarray(column, float) for name, column in columns.items()}


def dose_response(rng: Random) -> Model:
    """Counts at several doses, often with one far dose that went the wrong way, or with guessing."""
    link, unit, size = pick(rng, *LINKS), units(rng)[1], pick(rng, 30, 400, 5000)
    _, log_p, log_q = LINKS[link]
    far = pick(rng, -1, 1) * {"probit": pick(rng, 9, 45), "logit": pick(rng, 60, 900), "cloglog": 5}[link]
    x, n = np.append(np.linspace(-2, 2, 6), far), np.append(np.full(6, size), 1)
    guess = pick(rng, 0, 0, 0.25)
    k = rng.binomial(n, guess + (1 - guess) * np.exp(log_p(x)))
    k[-1] = far < 0 if rng.random() < 0.7 else k[-1]
    variables = [real("b", rng, 0, unit, marks=np.linspace(0, 2, 6)), real("a", rng)][: pick(rng, 1, 2)]
    p = _cdf(rng, link)("a + b * x" if variables[1:] else "b * x")

    def log_likelihood(b: Array, a: Array | float = 0) -> Array:
        hit = np.logaddexp(np.log(guess), np.log1p(-guess) + log_p(a + b * x))
        return k * hit + np.where(n > k, (n - k) * log_q(a + b * x), 0)

    names = {"p": f"{guess} + (1 - {guess}) * {p}" if guess else p}
    sampled = ("k ~ binomial(n, p)",) * 2
    return Model(
        variables, log_likelihood, "p^k * (1 - p)^(n - k)", {"x": x / unit, "n": n, "k": k}, names, sampled
    )


def binary_rows(rng: Random) -> Model:
    """Enough rows for the plain sum to be tried first, and outliers that it must hand back."""
    link, rows = pick(rng, *LINKS), pick(rng, 40, 600)
    _, log_p, log_q = LINKS[link]
    x = np.append(rng.normal(size=rows), {"probit": 12, "logit": 90, "cloglog": 6}[link])
    y = np.append(rng.random(rows) < np.exp(log_p(2 * x[:-1])), rng.random() < 0.3).astype(int)
    return Model(
        [real("b", rng, width=3)],
        lambda b: np.concatenate([log_p(b * x[y == 1]), log_q(b * x[y == 0])], axis=-1),
        pick(rng, "y * p + (1 - y) * (1 - p)", "p^y * (1 - p)^(1 - y)"),
        {"x": x, "y": y},
        {"p": _cdf(rng, link)("b * x")},
        ("y ~ bernoulli(p)",) * 2,
    )


def truncated(rng: Random) -> Model:
    """Normal data that are seen only in a window, which may lie far in a tail."""
    (shift, unit), low = units(rng), pick(rng, -1.0, 0.0, 2.0)
    high, cdf = low + pick(rng, 1.0, 4.0, np.inf), _cdf(rng, "probit")
    y = low + np.minimum(high - low, 3) * rng.beta(1, pick(rng, 1, 4, 60), pick(rng, 3, 12))
    y = (shift + unit * y - shift) / unit
    variables = [real("m", rng, shift, unit, pick(rng, 5, 30), kinds=("normal", "uniform"))]
    variables += [positive("s", rng, unit, ("half_normal", "exponential"))] * (rng.random() < 0.4)
    sd, ends = "s" if variables[1:] else number(unit), [number(shift + unit * end) for end in (low, high)]
    upper = cdf(f"({ends[1]} - m) / {sd}") if high < np.inf else "1"
    window = f"T[{ends[0]}, {ends[1] if high < np.inf else ''}]"
    return Model(
        variables,
        lambda m, s=1.0: log_normal(y, m, s) - log_between(log_ndtr, (low - m) / s, (high - m) / s),
        f"normal_pdf(y, m, {sd}) / seen",
        _floats(y=shift + unit * y),
        {"seen": f"{upper} - {cdf(f'({ends[0]} - m) / {sd}')}"},
        (f"y ~ normal(m, {sd}) {window}",) * 2,
    )


def intervals(rng: Random) -> Model:
    """Values that are known only to lie in bins, one of them far out."""
    (shift, unit), link = units(rng), pick(rng, "probit", "logit")
    low = np.floor(np.append(rng.normal(size=pick(rng, 4, 15)), pick(rng, -1, 1) * pick(rng, 2, 15, 70)))
    variables = [real("m", rng, shift, unit), positive("s", rng, unit)][: pick(rng, 1, 1, 2)]
    cdf, sd = _cdf(rng, link), "s" if variables[1:] else number(unit)
    return Model(
        variables,
        lambda m, s=1.0: log_between(LINKS[link][1], (low - m) / s, (low + 1 - m) / s),
        "above - below",
        _floats(low=shift + unit * low, high=shift + unit * (low + 1)),
        {"above": cdf(f"(high - m) / {sd}"), "below": cdf(f"(low - m) / {sd}")},
    )


def lifetimes(rng: Random) -> Model:
    """Weibull times, censored or truncated, with a survivor long after the rest."""
    unit, rows, shape = units(rng)[1], pick(rng, 6, 25), pick(rng, 1.0, 2.0)
    t, died = np.append(rng.weibull(shape, rows), pick(rng, 2, 60)), np.append(rng.random(rows) < 0.8, False)
    rate, weights = positive("r", rng, 1 / unit), np.append(np.full(rows, pick(rng, 1, 300)), 1)
    data, hazard = _floats(t=t * unit, died=died, w=weights), f"(r * t)^{shape}"
    if rng.random() < 0.5:
        return Model(
            [rate],
            lambda r: weights * (died * shape * np.log(r) - (r * t) ** shape),
            "(f^died * (1 - F)^(1 - died))^w",
            data,
            {"F": f"1 - exp(-{hazard})", "f": f"{hazard} / t * exp(-{hazard})"},
        )
    t = rng.random(rows)
    return Model(
        [rate],
        lambda r: shape * np.log(r) - (r * t) ** shape - log1m_exp(-(r**shape)),
        f"{hazard} / t * exp(-{hazard}) / seen",
        _floats(t=t * unit),
        {"seen": f"1 - exp(-(r * {number(unit)})^{shape})"},
    )


def mixture(rng: Random) -> Model:
    """A moving component and a fixed one, with a value far from both."""
    (shift, unit), apart = units(rng), pick(rng, 3, 8)
    y = np.append(rng.normal(size=12) + apart * (rng.random(12) < 0.4), pick(rng, 1, -50, 70))
    y = (shift + unit * y - shift) / unit
    variables = [real("m", rng, shift, unit, 30, y), probability("w", rng)][: pick(rng, 1, 1, 2)]
    weight, sd, fixed = "w" if variables[1:] else "0.6", number(unit), rng.random() < 0.5
    second = number(shift + apart * unit) if fixed else f"m + {number(apart * unit)}"
    return Model(
        variables,
        lambda m, w=0.6: np.logaddexp(
            np.log(w) + log_normal(y, m, 1), np.log1p(-w) + log_normal(y, apart + m * (not fixed), 1)
        ),
        f"{weight} * first + (1 - {weight}) * second",
        _floats(y=shift + unit * y),
        {"first": f"normal_pdf(y, m, {sd})", "second": f"normal_pdf(y, {second}, {sd})"},
    )


def inflated_counts(rng: Random) -> Model:
    """Poisson counts with extra zeros, or with none."""
    mean, rows = pick(rng, 0.3, 4.0, 900.0), pick(rng, 5, 20)
    k, rate = rng.poisson(mean, rows), positive("r", rng, mean)
    poisson = pick(rng, "exp(k * log(r) - r - lgamma(k + 1))", "r^k * exp(-r) / exp(lgamma(k + 1))")

    def log_poisson(r: Array) -> Array:
        return xlogy(k, r * mean) - r * mean - gammaln(k + 1)

    if rng.random() < 0.4:
        k = np.maximum(k, 1)
        return Model(
            [rate],
            lambda r: log_poisson(r) - log1m_exp(-r * mean),
            "f / (1 - exp(-r))",
            _floats(k=k),
            {"f": poisson},
        )
    k = k * (rng.random(rows) < 0.7)
    return Model(
        [rate, probability("w", rng)],
        lambda r, w: np.logaddexp(np.log(w * (k == 0)), np.log1p(-w) + log_poisson(r)),
        "w * (k == 0) + (1 - w) * f",
        _floats(k=k),
        {"f": poisson},
    )


def pooled_tests(rng: Random) -> Model:
    """Pools that are positive if any of their members is, however rare that is."""
    rarity = 10.0 ** -pick(rng, 1, 4, 12, 20)
    size, n = np.ceil(rng.uniform(0.2, 3, 6) / rarity), np.full(6, 10)
    size[-1] *= pick(rng, 1, 100)
    k = np.minimum(rng.binomial(n, -np.expm1(size * np.log1p(-rarity))), 9)
    prevalence = probability("q", rng, 70)
    return Model(
        [replace(prevalence, axis=replace(prevalence.axis, marks=np.log(rarity) + np.arange(-5, 5)))],
        lambda q: k * log1m_exp(xlog1py(size, -q)) + (n - k) * xlog1py(size, -q),
        "p^k * (1 - p)^(n - k)",
        {"members": size, "n": n, "k": k},
        {"p": pick(rng, "1 - (1 - q)^members", "1 - exp(members * log(1 - q))")},
        ("k ~ binomial(n, p)",) * 2,
    )


def peaks(rng: Random) -> Model:
    """Modes that are far apart, or narrow."""
    (shift, unit), count, dimensions = units(rng), pick(rng, 2, 2, 3), pick(rng, 1, 1, 2)
    centres = np.round(rng.normal(size=(count, dimensions)) * pick(rng, 5, 100, 3000) ** (1 / dimensions), 1)
    sds, weights = rng.choice([1, 1, 0.3, 0.02][: 5 - dimensions], count), rng.dirichlet(np.full(count, 4))
    marks = [np.ravel(centres[:, [j]] + sds[:, None] * np.linspace(-6, 6, 5)) for j in range(dimensions)]
    variables = [
        real(name, rng, shift, unit, abs(centres).max() + 8, marks[j], ("flat", "uniform"), 2)
        for j, name in enumerate("uv"[:dimensions])
    ]
    terms = [
        [
            number(weight),
            *(
                f"normal_pdf({v}, {number(shift + unit * c)}, {number(unit * sd)})"
                for v, c in zip("uv", centre, strict=False)
            ),
        ]
        for weight, centre, sd in zip(weights, centres, sds, strict=True)
    ]
    return Model(
        variables,
        lambda *x: logsumexp(
            np.log(weights) + sum(log_normal(each, centres[:, j], sds) for j, each in enumerate(x)),
            -1,
            keepdims=True,
        ),
        " + ".join(map(" * ".join, terms)),
    )


def robust_location(rng: Random) -> Model:
    """Cauchy errors about clusters of values, each of which makes a mode."""
    shift, unit = units(rng)
    y = np.repeat(rng.normal(size=2) * pick(rng, 3, 50, 2000), 3) + rng.normal(size=6)
    y = (shift + unit * y - shift) / unit
    return Model(
        [real("m", rng, shift, unit, abs(y).max() + 10, np.add.outer(y, [-30, -3, 0, 3, 30]).ravel())],
        lambda m: -np.log1p((y - m) ** 2),
        f"1 / (1 + ((y - m) / {number(unit)})^2)",
        _floats(y=shift + unit * y),
        sampled=(f"y ~ cauchy(m, {number(unit)})",) * 2,
    )


def period(rng: Random) -> Model:
    """The period of a wave, or its lag in whole steps, from values at uneven times."""
    t, whole = np.sort(rng.uniform(0, pick(rng, 30, 150), 20)), rng.random() < 0.3
    if whole:
        axis, declared = Axis(0, 400, whole=True), {"type": "integer", "lower": 0, "upper": 400}
        truth, text = rng.integers(400), "sin((t - P)^2 / 97)"
    else:
        axis, declared = Axis(1, 20, 1 / np.linspace(0.05, 1, 1500), closed=True), {"lower": 1, "upper": 20}
        truth, text = rng.uniform(1.5, 15), "sin(2 * pi * t / P)"

    def wave(x: Array) -> Array:
        return np.sin((t - x) ** 2 / 97 if whole else 2 * np.pi * t / x)

    y = wave(truth) + 0.7 * rng.normal(size=len(t))
    return Model(
        [Variable("P", axis, np.zeros_like, np.asarray, np.asarray, declared=declared)],
        lambda x: log_normal(y, wave(x), 0.7),
        "normal_pdf(y, wave, 0.7)",
        _floats(t=t, y=y),
        {"wave": text},
        ("y ~ normal(wave, 0.7)",) * 2,
    )


def hierarchy(rng: Random) -> Model:
    """Normal group effects, which integrate out exactly."""
    (shift, unit), groups = units(rng), pick(rng, 4, 8, 20)
    error = rng.uniform(0.5, 2, groups) * pick(rng, 1, 1, 0.05)
    y = rng.normal(size=groups) * np.hypot(error, pick(rng, 0, 0.3, 3))
    y = (shift + unit * y - shift) / unit
    centred = rng.random() < 0.7
    ours = (
        "e ~ normal(m, s); y ~ normal(e, error)"
        if centred
        else "e ~ normal(0, 1); y ~ normal(m + s * e, error)"
    )
    stan = f"{ours};" if centred else "e ~ std_normal(); y ~ normal(m + s * to_vector(e), error);"
    return Model(
        [real("m", rng, shift, unit), positive("s", rng, unit)],
        lambda m, s: log_normal(y, m, np.hypot(s, error)),
        data=_floats(y=shift + unit * y, error=unit * error),
        own_text=(ours, stan),
        others=[{"name": "e", "shape": [groups]}],
    )


def compartments(rng: Random) -> Model:
    """A dose passes through two compartments, which may differ in units or speed, or have a daily source."""
    dose, volume, hour = (10.0 ** pick(rng, 0, 0, -9, 7) for _ in range(3))
    fast, source = pick(rng, 3.0, 3.0, 2000.0), pick(rng, 0.0, 0.0, 0.2)
    t = np.sort(rng.uniform(0.2, pick(rng, 6, 40), 6))

    def log_level(r: Array) -> Array:
        gap = abs(fast - r)
        passed = np.log(fast / gap) - np.minimum(r, fast) * t + log1m_exp(-gap * t)
        forced = -np.expm1(-r * t) / r + (r * np.sin(6 * t) - 6 * np.cos(6 * t) + 6 * np.exp(-r * t)) / (
            r**2 + 36
        )
        return np.logaddexp(passed, np.log(source * forced))

    y = log_level(np.array(0.6)) + 0.3 * rng.normal(size=len(t))
    ka, inflow = (
        number(fast / hour),
        f"{number(source * dose / volume / hour)} * (1 + sin(t * {number(6 / hour)}))",
    )
    rates = f"-{ka} * gut", f"{ka} * gut / {number(volume)} - r * blood" + (f" + {inflow}" if source else "")
    ours = (
        f"ode gut = {number(dose)}, blood = 0 from t = 0 at times "
        f"{{ gut' = {rates[0]}; blood' = {rates[1]} }}\n"
        "y ~ lognormal(log(blood), 0.3)"
    )
    stan = (
        "vector rates(real t, vector x, real r) { real gut = x[1]; real blood = x[2]; "
        f"return [{rates[0]}, {rates[1]}]'; }} || "
        f"y ~ lognormal(log(ode_bdf(rates, [{number(dose)}, 0]', 0, times, r)[:, 2]), 0.3);"
    )
    return Model(
        [positive("r", rng, 1 / hour, ("lognormal", "exponential"))],
        lambda r: log_normal(y, log_level(r), 0.3),
        data=_floats(times=t * hour, y=np.exp(y) * dose / volume),
        own_text=(ours, stan),
    )


FAMILIES: list[Callable[[Random], Model]] = [
    *(dose_response, dose_response, binary_rows, truncated, truncated, intervals, lifetimes, mixture),
    *(
        inflated_counts,
        pooled_tests,
        peaks,
        peaks,
        robust_location,
        period,
        hierarchy,
        hierarchy,
        compartments,
    ),
]
