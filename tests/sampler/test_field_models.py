"""Models from many fields, as their users write them, against answers from quadrature or enumeration.

Each model gives its target and the posterior means of some columns.
"""

import itertools

import numpy as np
import pytest
from scipy import integrate, special, stats

from hastings_sampler import sample

POSITIVE, SHARE = {"lower": 0}, {"lower": 0, "upper": 1}
BINARY = SHARE | {"type": "integer"}


def written(variables, model, **data):
    return {
        "variables": [{"name": name, **fields} for name, fields in variables.items()],
        "data": {name: np.asarray(values, float).tolist() for name, values in data.items()},
        "model": model,
    }


def cells(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def weigh(log_density, **axes):
    """A grid's points, a column for each axis, and their posterior weights."""
    points = {name: a.reshape(-1, 1) for name, a in zip(axes, np.meshgrid(*axes.values()), strict=True)}
    return points, special.softmax(log_density(**points).ravel())


def grid_means(log_density, **axes):
    points, weights = weigh(log_density, **axes)
    return {name: weights @ values[:, 0] for name, values in points.items()}


def total(terms):
    return terms.sum(axis=1, keepdims=True)


def elements(name, means):
    return {f"{name}[{index}]": mean for index, mean in enumerate(means)}


def a_thousand_clinics(rng):
    error = rng.uniform(0.5, 3, 1000)
    y = rng.normal(2, np.hypot(1, error))

    def marginal(mu, tau):
        return total(stats.norm.logpdf(y, mu, np.hypot(tau, error))) - mu**2 / 200 - tau**2 / 50

    axes = {"mu": cells(1.5, 2.5, 30), "tau": cells(0.4, 1.6, 30)}
    points, weights = weigh(marginal, **axes)
    pooling = error**2 / (points["tau"] ** 2 + error**2)
    effects = weights @ (y + pooling * (points["mu"] - y))
    model = "mu ~ normal(0, 10); tau ~ half_normal(5); effect ~ normal(mu, tau); y ~ normal(effect, error)"
    target = written({"mu": {}, "tau": POSITIVE, "effect": {"shape": [1000]}}, model, y=y, error=error)
    return target, grid_means(marginal, **axes) | elements("effect", effects)


def censored_survival(rng):
    lives, limits = 400 * rng.weibull(1.5, 80), rng.uniform(0, 700, 80)
    died, days = lives < limits, np.minimum(lives, limits)

    def log_density(shape, scale):
        life = stats.weibull_min(shape, scale=scale)
        priors = stats.lognorm.logpdf(shape, 1) + stats.lognorm.logpdf(scale, 2, scale=np.exp(5))
        return priors + total(np.where(died, life.logpdf(days), life.logsf(days)))

    model = """shape ~ lognormal(0, 1); scale ~ lognormal(5, 2)
        days[died == 1] ~ weibull(shape, scale); target += -(days[died == 0] / scale)^shape"""
    target = written({"shape": POSITIVE, "scale": POSITIVE}, model, days=days, died=died)
    return target, grid_means(log_density, shape=cells(0.5, 3.5, 60), scale=cells(200, 1000, 60))


def epidemic(rng):
    days = np.arange(1, 21)

    def infected(contact, recovery):
        def rates(_, state):
            well, ill = state.reshape(2, -1)
            return np.concatenate([-contact * well * ill / 1000, (contact * well / 1000 - recovery) * ill])

        first = np.repeat([997.0, 3.0], np.size(contact))
        return integrate.solve_ivp(rates, (0, 20), first, t_eval=days, rtol=1e-8).y[np.size(contact) :]

    def log_density(contact, recovery):
        priors = stats.lognorm.logpdf(contact, 1) + stats.lognorm.logpdf(recovery, 1, scale=np.exp(-1))
        return priors + total(stats.poisson.logpmf(cases, infected(contact[:, 0], recovery[:, 0])))

    cases = rng.poisson(infected(0.9, 0.3)[0])
    model = """contact ~ lognormal(0, 1); recovery ~ lognormal(-1, 1)
        ode S = 997, I = 3 from t = 0 at days {
            new = contact * S * I / 1000; S' = -new; I' = new - recovery * I
        }
        cases ~ poisson(I)"""
    target = written({"contact": POSITIVE, "recovery": POSITIVE}, model, cases=cases, days=days)
    return target, grid_means(log_density, contact=cells(0.84, 0.96, 40), recovery=cells(0.27, 0.33, 40))


def zero_inflated_counts(rng):
    y = rng.poisson(1.2, 60) * (rng.random(60) > 0.3)

    def log_density(p, rate):
        return total(np.log(p * (y == 0) + (1 - p) * stats.poisson.pmf(y, rate))) + np.log(rate) - rate

    model = "rate ~ gamma(2, rate=1); target += log(p * (y == 0) + (1 - p) * poisson_pdf(y, rate))"
    target = written({"p": SHARE, "rate": POSITIVE}, model, y=y)
    return target, grid_means(log_density, p=cells(0, 1, 100), rate=cells(0, 4, 60))


def herd_of_unknown_size(_):
    """The size has a long tail, and lies along a thin curved ridge with the chance of being seen."""
    seen, sizes = np.array([53, 57, 66, 67, 72]), np.arange(72, 5001)
    ways = (special.gammaln(sizes + 1) - special.gammaln(sizes - seen[:, None] + 1)).sum(axis=0)
    weights = special.softmax(
        ways + special.betaln(seen.sum() + 1, 5 * sizes - seen.sum() + 1) - np.log(sizes)
    )
    variables = {"size": {"type": "integer", "lower": 72, "upper": 5000}, "p": SHARE}
    target = written(variables, "target += -log(size); seen ~ binomial(size, p)", seen=seen)
    return target, {"size": weights @ sizes, "p": weights @ ((seen.sum() + 1) / (5 * sizes + 2))}


def spike_and_slab(rng):
    x = rng.normal(size=(40, 8))
    x[:, 1] = x[:, 0] + 0.2 * x[:, 1]
    y = x[:, 0] + 0.4 * x[:, 2] + rng.normal(size=40)
    subsets = np.array(list(itertools.product([0, 1], repeat=8)))
    evidence = [stats.multivariate_normal.logpdf(y, cov=np.eye(40) + 4 * (x * z) @ x.T) for z in subsets]
    weights = special.softmax(evidence + subsets.sum(axis=1) * special.logit(0.3))
    model = "z ~ bernoulli(0.3); b ~ normal(0, 2); y ~ normal(X @ (z * b), 1)"
    target = written({"z": BINARY | {"shape": [8]}, "b": {"shape": [8]}}, model, X=x, y=y)
    return target, elements("z", weights @ subsets)


def bearings_across_the_cut(rng):
    y = rng.vonmises(3.1, 1.5, 15) % (2 * np.pi)

    def log_density(heading, kappa):
        return total(stats.vonmises.logpdf(y, kappa, heading)) - kappa / 3

    model = "kappa ~ exponential(scale=3); y ~ von_mises(heading, kappa)"
    target = written({"heading": {"type": "angle"}, "kappa": POSITIVE}, model, y=y)
    return target, grid_means(log_density, heading=cells(-np.pi, np.pi, 200), kappa=cells(0, 9, 60))


def consensus_ranking(rng):
    ranks = (np.arange(6) + rng.normal(0, 2.5, (5, 6))).argsort().argsort()
    orders = np.array(list(itertools.permutations(range(6))))
    weights = special.softmax(-0.4 * np.abs(orders[:, None] - ranks).sum(axis=(1, 2)))
    variables = {"rank": {"type": "permutation", "shape": [6]}}
    target = written(variables, "target += -0.4 * abs(ranks - rank)", ranks=ranks)
    return target, elements("rank", weights @ orders)


def ordinal_ratings(rng):
    x = rng.normal(size=50)
    y = np.digitize(x + rng.logistic(size=50), [-0.5, 0.3])

    def log_density(b, first, gap):
        edges = np.hstack([first - np.inf, first, first + gap, first + np.inf])
        chances = special.expit(edges[:, y + 1] - b * x) - special.expit(edges[:, y] - b * x)
        return total(np.log(chances)) - (b**2 + first**2 + (first + gap) ** 2) / 18

    means = grid_means(log_density, b=cells(-1, 3.5, 24), first=cells(-3, 1.5, 24), gap=cells(0, 2.5, 30))
    model = """b ~ normal(0, 3); c ~ normal(0, 3); edges = [-inf, c[0], c[1], inf]
        target += log(inv_logit(edges[y + 1] - b * x) - inv_logit(edges[y] - b * x))"""
    target = written({"b": {}, "c": {"type": "ordered", "shape": [2]}}, model, x=x, y=y)
    return target, {"b": means["b"], "c[0]": means["first"], "c[1]": means["first"] + means["gap"]}


def period_from_uneven_times(rng):
    """The frequency has dozens of narrow modes."""
    t = np.sort(rng.uniform(0, 100, 25))
    y, frequencies = 1.2 * np.sin(2.3 * t + 1) + rng.normal(size=25), cells(0.1, 5, 10_000)
    waves = np.stack([np.sin(np.outer(frequencies, t)), np.cos(np.outer(frequencies, t))], axis=2)
    precision, fit = waves.mT @ waves + np.eye(2), (y @ waves)[..., None]
    evidence = (fit.mT @ np.linalg.solve(precision, fit)).ravel() - np.linalg.slogdet(precision)[1]
    model = "a ~ normal(0, 1); y ~ normal(a[0] * sin(w * t) + a[1] * cos(w * t), 1)"
    target = written({"w": {"lower": 0.1, "upper": 5}, "a": {"shape": [2]}}, model, t=t, y=y)
    return target, {"w": special.softmax(evidence / 2) @ frequencies}


def drifting_level(rng):
    """The joint density is unbounded as either scale shrinks. A Kalman filter gives the answer."""
    y = rng.normal(np.cumsum(rng.normal(0, 0.3, 100)), 1)

    def log_density(drift, noise):
        level, variance, height = 0, 100, -(drift**2) / 2 - noise**2 / 8
        for value in y:
            spread = variance + noise**2
            height -= ((value - level) ** 2 / spread + np.log(spread)) / 2
            level, variance = (
                level + variance / spread * (value - level),
                variance * noise**2 / spread + drift**2,
            )
        return height

    model = """drift ~ half_normal(1); noise ~ half_normal(2); x[0] ~ normal(0, 10)
        x[1:] ~ normal(x[:-1], drift); y ~ normal(x, noise)"""
    target = written({"drift": POSITIVE, "noise": POSITIVE, "x": {"shape": [100]}}, model, y=y)
    return target, grid_means(log_density, drift=cells(0, 1.2, 100), noise=cells(0.5, 1.6, 60))


def rainfall_with_no_declared_bound(_):
    return written({"x": {}}, "x ~ gamma(0.05, rate=1)"), {"x": 0.05}


@pytest.mark.parametrize(
    "model",
    [
        a_thousand_clinics,
        censored_survival,
        epidemic,
        zero_inflated_counts,
        herd_of_unknown_size,
        spike_and_slab,
        bearings_across_the_cut,
        consensus_ranking,
        ordinal_ratings,
        period_from_uneven_times,
        drifting_level,
        rainfall_with_no_declared_bound,
    ],
)
def test_a_target_alone_gives_the_known_means(model):
    target, means = model(np.random.default_rng(0))
    result = sample({"target": target, "seed": 1})
    columns = result.summary["columns"]
    errors = {
        name: (columns[name]["mean"] - mean) / columns[name]["mcse_mean"] for name, mean in means.items()
    }
    assert result.passed
    assert max(map(abs, errors.values())) < stats.norm.isf(1e-5 / len(errors)), errors
