"""One table with an outcome for each family, made without random numbers so that it never changes."""

import numpy as np
from scipy import special, stats

ROWS = 600


def table(rows: int = ROWS) -> dict[str, np.ndarray]:
    """Weyl sequences stand in for uniform draws."""
    first, second, third, u, v = (np.arange(1, rows + 1) * np.sqrt(p) % 1 for p in (2, 3, 5, 7, 11))
    x, site = stats.norm.ppf(first), np.array(["east", "north", "west"])[(3 * second).astype(int)]
    eta, n = 0.4 + 0.6 * x - 0.5 * (site == "north") + 0.3 * (site == "west"), 1 + (8 * third).astype(int)
    mean, chance, latent = np.exp(eta), special.expit(eta), eta + special.logit(u)
    dispersed = stats.nbinom.ppf(u, 2, 2 / (2 + 4 * mean))
    time = mean * stats.weibull_min.ppf(u, 1.7)
    odds = np.cumsum(special.softmax([0 * eta, eta, 0.5 - x], axis=0), axis=0)
    return {
        "x": x,
        "site": site,
        "n": n,
        "real": 10 + 3 * eta + 2 * stats.norm.ppf(u),
        "wild": eta + stats.t.ppf(u, 3),
        "cured": np.where(latent > 0, "yes", "no"),
        "hits": stats.binom.ppf(u, n, chance),
        "count": stats.poisson.ppf(u, n * mean),
        "steady": stats.poisson.ppf(u, 12 + 2 * eta),
        "dispersed": dispersed,
        "inflated": stats.poisson.ppf(u, 3 * mean) * (v > 0.3),
        "both": dispersed * (v > 0.3),
        "amount": stats.gamma.ppf(u, 3) * mean / 3,
        "time": np.minimum(time, 1 + 3 * v),
        "running": time > 1 + 3 * v,
        "share": stats.beta.ppf(u, 8 * chance, 8 * (1 - chance)),
        "rating": 1 + np.digitize(latent, [-1, 0.3, 1.5]),
        "choice": np.array(["bus", "car", "tram"])[(u > odds[:2]).sum(axis=0)],
    }


# By "family" or "family link".
FORMULAS = {
    "gaussian": "real ~ x * site",
    "gaussian log": "real ~ x + site",
    "student": "wild ~ x + site",
    "bernoulli": "cured ~ x + site",
    "bernoulli probit": "cured ~ x + site",
    "binomial": "hits | trials(n) ~ x + site",
    "binomial cloglog": "cbind(hits, n - hits) ~ x + site",
    "poisson": "count ~ x + site + offset(log(n))",
    "poisson identity": "steady ~ x + site",
    "negative_binomial": "dispersed ~ x + site",
    "zero_inflated_poisson": "inflated ~ x + site",
    "zero_inflated_negative_binomial": "both ~ x + site",
    "gamma": "amount ~ x + site",
    "gamma inverse": "amount ~ site",
    "lognormal": "amount ~ x + site",
    "weibull": "time | cens(running) ~ x + site",
    "beta": "share ~ x + site",
    "ordinal": "rating ~ x + site",
    "ordinal probit": "rating ~ x + site",
    "categorical": "choice ~ x + site",
}


def target(case: str) -> dict[str, object]:
    family, _, link = case.partition(" ")
    return {"formula": FORMULAS[case], "family": family, "link": link or None, "data": table()}
