"""The large models of matrices.py and large_models.py, with simulated data."""

import numpy as np

PROCESS = """
sd ~ lognormal(0, 1)
length ~ lognormal(0, 1)
noise ~ lognormal(0, 1)
y ~ multivariate_normal(0, exp_quad_cov(x, sd, length) + noise^2 * eye(N))
"""
_STAN = """
data { int N; array[N] real x; vector[N] y; }
parameters { real<lower=0> sd, length, noise; }
model {
  matrix[N, N] K = add_diag(gp_exp_quad_cov(x, sd, length), square(noise));
  sd ~ lognormal(0, 1);
  length ~ lognormal(0, 1);
  noise ~ lognormal(0, 1);
  y ~ %s;
}
"""
STAN_PROCESSES = {
    "multi_normal": _STAN % "multi_normal(rep_vector(0, N), K)",
    "multi_normal_cholesky": _STAN % "multi_normal_cholesky(rep_vector(0, N), cholesky_decompose(K))",
}
LOGISTIC = """
beta ~ normal(0, 2.5)
y ~ bernoulli(logit=X @ beta)
"""
GROUPS = """
mu ~ normal(0, 2.5)
tau ~ half_normal(1)
alpha ~ normal(mu, tau)
beta ~ normal(0, 2.5)
y ~ bernoulli(logit=alpha[group] + X @ beta)
"""


def process_data(points):
    random = np.random.default_rng(1)
    x = np.sort(random.uniform(0, 10, points))
    return {"N": points, "x": x, "y": np.sin(x) + 0.5 * np.cos(2.3 * x) + 0.3 * random.normal(size=points)}


def process(points, stan=None):
    if stan:
        return {"stan": STAN_PROCESSES[stan], "data": process_data(points)}
    variables = [{"name": name, "lower": 0} for name in ("sd", "length", "noise")]
    return {"model": PROCESS, "variables": variables, "data": process_data(points)}


def logistic(rows, columns, groups=0):
    random = np.random.default_rng(2)
    table, group = random.normal(size=(rows, columns)), random.integers(max(groups, 1), size=rows)
    logits = table @ random.normal(0, columns**-0.5, columns)
    logits += random.normal(-0.3, 0.7, groups)[group] if groups else 0
    data = {"X": table, "y": 1.0 * (random.logistic(size=rows) < logits)}
    variables = [{"name": "beta", "shape": [columns]}]
    if not groups:
        return {"model": LOGISTIC, "variables": variables, "data": data}
    variables += [{"name": "mu"}, {"name": "tau", "lower": 0}, {"name": "alpha", "shape": [groups]}]
    return {"model": GROUPS, "variables": variables, "data": data | {"group": group}}
