"""Jobs that are heavy in each stage of their work, and a small one to run beside them."""

import numpy as np

SMALL = {"target": {"name": "gamma", "params": {"shape": 2.43, "scale": 1}}}
WALK = {"kind": "gaussian", "scale": 0.01}


def gaussian_process(points=1000):
    x = np.linspace(0, 10, points)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.3, points)
    model = f"""
        a ~ half_normal(2); l ~ lognormal(0, 1); s ~ half_normal(1)
        K = a^2 * exp(-0.5 * (reshape(x, [{points}, 1]) - x)^2 / l^2) + s^2 * eye({points})
        y ~ multivariate_normal(0 * x, K)"""
    variables = [{"name": name, "lower": 0} for name in "als"]
    return {"target": {"variables": variables, "data": {"x": x.tolist(), "y": y.tolist()}, "model": model}}


def scalars(count=2000):
    """Most of its time goes on graphs and in LLVM."""
    model = "v0 ~ normal(0, 1)\n" + "\n".join(f"v{n} ~ normal(sin(v{n - 1}), 1)" for n in range(1, count))
    return {"target": {"variables": [{"name": f"v{n}"} for n in range(count)], "model": model}}


def nested_loops(passes=300):
    """One evaluation is long, and can't be made into array work."""
    loops = "".join(f"for {index} in range(0, {passes}) {{ " for index in "ijk")
    model = f"s = 0.0\n{loops} s = 0.5 * s + sin(s + x) }} }} }}\nx ~ normal(0.01 * s, 1)"
    return {"target": {"variables": [{"name": "x"}], "model": model}}


def log_likelihoods(rows=31_022, derived=True):
    """Most of its time goes on checking."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows).round(4)
    y = (1 + 2 * x + rng.normal(size=rows)).round(4)
    target = {
        "variables": [{"name": "a"}, {"name": "b"}, {"name": "s", "lower": 0}],
        "data": {"x": x.tolist(), "y": y.tolist()},
        "model": "y ~ normal(a + b * x, s)",
    }
    columns = {"log_likelihood": "-0.5 * ((y - a - b * x) / s)^2 - log(s)"}
    return {"target": target, "derived": columns if derived else {}}


HEAVY = {
    "A Gaussian process of 1,000 points": gaussian_process,
    "2,000 scalar variables": scalars,
    "Three nested loops of 300": nested_loops,
    "A log likelihood for each of 31,022 rows": log_likelihoods,
}
