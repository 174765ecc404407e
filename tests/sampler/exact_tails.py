"""The two tails of each continuous or counting distribution, in as many digits as mpmath is set to."""

from mpmath import mp

# Past this, mpmath's own series are slow or give up.
_LARGE = 2000


def _outward(log_density, start, step):
    """The integral of a density from `start`, in pieces that double, for as long as they add anything."""
    top, total, near, far = log_density(start), 0, 0, step
    while True:
        piece = abs(
            mp.quad(lambda t: mp.exp(log_density(start + t) - top), [near, far], method="gauss-legendre")
        )
        total, near, far = total + piece, far, 2 * far
        if piece < total * 1e-22:
            return total * mp.exp(top)


def _unimodal(log_density, x, curvature):
    slope = mp.diff(log_density, x)
    tail = _outward(log_density, x, (-1 if slope > 0 else 1) / (abs(slope) + mp.sqrt(curvature)))
    return (tail, 1 - tail) if slope > 0 else (1 - tail, tail)


def gamma(x, shape, rate=1):
    if shape < _LARGE:
        return mp.gammainc(shape, 0, x * rate, regularized=True), mp.gammainc(
            shape, x * rate, regularized=True
        )
    constant = mp.loggamma(shape)
    return _unimodal(lambda t: shape * t - mp.exp(t) - constant, mp.log(x * rate), x * rate)


def _beta(a, b, odds):
    x, y = odds / (1 + odds), 1 / (1 + odds)
    if max(a, b) < _LARGE:
        with mp.extraprec(int(abs(mp.log(odds, 2)))):
            x, y = odds / (1 + odds), 1 / (1 + odds)
            return mp.betainc(a, b, 0, x, regularized=True), mp.betainc(b, a, 0, y, regularized=True)
    constant = mp.log(mp.beta(a, b))
    return _unimodal(
        lambda t: a * t - (a + b) * mp.log1p(mp.exp(t)) - constant, mp.log(odds), (a + b) * x * y + 1
    )


def student_t(x, df):
    tail = _beta(df / 2, mp.mpf(0.5), df / x**2)[0] / 2
    return (tail, 1 - tail) if x < 0 else (1 - tail, tail)


def _of_hazard(hazard):
    return -mp.expm1(-hazard), mp.exp(-hazard)


def _summed(mass, x, first, last):
    return mp.fsum(map(mass, range(first, int(x) + 1))), mp.fsum(map(mass, range(int(x) + 1, last + 1)))


def beta_negative_binomial(x, size, a, b):
    with mp.extradps(150):
        masses = (mp.binomial(k + size - 1, k) * mp.beta(a + size, b + k) for k in range(int(x) + 1))
        lower = mp.fsum(masses) / mp.beta(a, b)
        return lower, 1 - lower


def chi_squared(x, df, ncp):
    count = int(ncp / 2 + mp.sqrt(ncp * x) + 20 * mp.sqrt(ncp) + 60)
    weights = [mp.exp(-ncp / 2) * (ncp / 2) ** k / mp.factorial(k) for k in range(count)]
    parts = [gamma(x / 2, df / 2 + k) for k in range(count)]
    return tuple(mp.fdot(weights, side) for side in zip(*parts, strict=True))


def skew_normal(x, loc, scale, slant):
    z = (x - loc) / scale
    if slant < 0:
        return skew_normal(-z, 0, 1, -slant)[::-1]
    light = _outward(
        lambda t: mp.log(2 * mp.npdf(t) * mp.ncdf(slant * t)),
        -abs(z),
        -1 / (1 + slant) / (1 + abs(z) * (1 + slant)),
    )
    return (light, 1 - light) if z < 0 else (light + mp.erf(z / mp.sqrt(2)), 2 * mp.ncdf(-z) - light)


def exp_mod_normal(x, loc, scale, rate):
    z, k = (x - loc) / scale, rate * scale
    carried = mp.exp(k * k / 2 - k * z) * mp.ncdf(z - k)
    return mp.ncdf(z) - carried, mp.ncdf(-z) + carried


def von_mises(x, loc, kappa):
    with mp.extradps(int(kappa)):
        orders = range(1, int(60 + 3 * kappa))
        waves = (
            mp.besseli(n, kappa) / n * (mp.sin(n * (x - loc)) + mp.sin(n * (mp.pi + loc))) for n in orders
        )
        lower = (x + mp.pi + 2 * mp.fsum(waves) / mp.besseli(0, kappa)) / (2 * mp.pi)
        return lower, 1 - lower


def wiener(x, boundary, delay, bias, drift):
    u, v = (abs(x) - delay) / boundary**2, drift * boundary * (1 if x < 0 else -1)
    w = bias if x < 0 else 1 - bias
    with mp.extradps(int(abs(v))):
        terms = (
            k * mp.sinpi(k * w) * mp.exp(-((k * mp.pi) ** 2) * u / 2) / (v * v + (k * mp.pi) ** 2)
            for k in range(1, int(mp.sqrt(mp.dps / u)) + 5)
        )
        later = 2 * mp.pi * mp.exp(-v * w - v * v * u / 2) * mp.fsum(terms)
        return (later, 1 - later) if x < 0 else (1 - later, later)


EXACT = {
    "normal": lambda x: (mp.ncdf(x), mp.ncdf(-x)),
    "student_t": student_t,
    "cauchy": lambda x: student_t(x, mp.mpf(1)),
    "laplace": lambda x: _of_hazard(abs(x) + mp.log(2))[:: 1 if x > 0 else -1],
    "logistic": lambda x: (mp.sigmoid(x), mp.sigmoid(-x)),
    "gumbel": lambda x: _of_hazard(mp.exp(-x))[::-1],
    "skew_normal": skew_normal,
    "exp_mod_normal": exp_mod_normal,
    "wiener": wiener,
    "half_normal": lambda x: gamma(x * x / 2, mp.mpf(0.5)),
    "half_cauchy": lambda x: (2 * mp.atan(x) / mp.pi, 2 * mp.acot(x) / mp.pi),
    "exponential": lambda x, rate: _of_hazard(x * rate),
    "gamma": gamma,
    "inverse_gamma": lambda x, shape, scale: gamma(scale / x, shape)[::-1],
    "chi_squared": chi_squared,
    "weibull": lambda x, shape, scale: _of_hazard((x / scale) ** shape),
    "frechet": lambda x, shape, scale: _of_hazard((scale / x) ** shape)[::-1],
    "pareto": lambda x, shape, scale: _of_hazard(shape * mp.log(x / scale)),
    "beta": lambda x, a, b: _beta(a, b, x / (1 - x)),
    "von_mises": von_mises,
    "binomial": lambda x, n, logit: _beta(x + 1, n - x, mp.exp(logit))[::-1],
    "geometric": lambda x, p: _of_hazard(-(x + 1) * mp.log1p(-p)),
    "poisson": lambda x, rate: gamma(rate, x + 1)[::-1],
    "negative_binomial": lambda x, mean, size: _beta(size, x + 1, size / mean),
    "beta_binomial": lambda x, n, a, b: _summed(
        lambda k: mp.binomial(n, k) * mp.beta(a + k, b + n - k) / mp.beta(a, b), x, 0, int(n)
    ),
    "beta_negative_binomial": beta_negative_binomial,
    "hypergeometric": lambda x, n, successes, failures: _summed(
        lambda k: (
            mp.binomial(successes, k) * mp.binomial(failures, n - k) / mp.binomial(successes + failures, n)
        ),
        x,
        0,
        int(n),
    ),
}


def exact_logs(name, x, params, digits=40):
    """log P(X <= x) and log P(X > x), as floats."""
    with mp.workdps(digits):
        lower, upper = EXACT[name](mp.mpf(x), **{key: mp.mpf(value) for key, value in params.items()})
        return [float(mp.log(a) if a < b else mp.log1p(-b)) for a, b in ((lower, upper), (upper, lower))]
