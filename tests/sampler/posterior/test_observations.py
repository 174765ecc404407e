"""What written models, formulas and Stan programs give after a fit, against SciPy at the same draws."""

import numpy as np
import pytest
from scipy import stats

from hastings_sampler import SpecError, sample

RANDOM = np.random.default_rng(1)
X = np.round(RANDOM.normal(size=12), 2)
Y = np.round(np.abs(1 + X + RANDOM.normal(size=12)) + 0.1, 2)
GROUP = np.array([2, 0, 1, 1, 2, 2, 0, 2, 1, 2, 2, 0])
CITY = np.array(["Bath", "Leeds", "York"])[GROUP].tolist()
DATA = {"x": X, "y": Y, "g": GROUP, "city": CITY, "N": 12}
VARIABLES = [{"name": "a"}, {"name": "s", "lower": 0}]
PRIORS = "a ~ normal(0, 2); s ~ lognormal(0, 0.3)\n"
SHORT = {"proposal": {"kind": "gaussian", "scale": 0.3}, "draws": 40, "burn_in": 100, "seed": 1}


def fit(model, variables=VARIABLES, data=DATA, **fields):
    target = {"variables": variables, "data": data, "model": PRIORS + model}
    return sample({"target": target, **SHORT, **fields}, cores=1)


def column(result, name):
    """(chain, draw, element)"""
    return result.samples[
        ..., [at for at, x in enumerate(result.columns) if name in (x, x.partition("[")[0])]
    ]


@pytest.mark.parametrize(
    "model",
    [
        "y ~ normal(a * x, s); target += normal_logpdf(a, 0, N)",
        "for i in range(N) { y[i] ~ normal(a * x[i], s) }",
        "for k in range(3) { y[g == k] ~ normal(a * x[g == k], s) }",
        "for k in range(3) { own = y[g == k]; own ~ normal(a * x[g == k], s) }",
        "y[x > 0] ~ normal(a * x[x > 0], s); y[x <= 0] ~ normal(a * x[x <= 0], s)",
        "for i in range(N) { if a > 0 { y[i] ~ normal(a * x[i], s) } else { y[i] ~ normal(x[i] * a, s) } }",
        "log_lik = normal_logpdf(y, a * x, s); target += log_lik",
        "y ~ normal(a * x, s); log_prior = -log(s / sd(y)); target += log_prior",
        "y ~ normal(a * x, s); if a > 9 { target += -inf }",
    ],
)
def test_the_log_likelihood_is_in_the_order_of_the_rows_however_it_is_written(model):
    result = fit(model)
    exact = stats.norm.logpdf(Y, column(result, "a") * X, column(result, "s"))
    np.testing.assert_allclose(result.log_likelihood()["y"], exact, rtol=1e-10)


def test_truncation_counts_in_the_likelihood_and_in_replicates():
    result = fit("for i in range(N) { y[i] ~ normal(a, s) T[0.05, ] }", draws=100)
    a, s = column(result, "a"), column(result, "s")
    exact = stats.truncnorm((0.05 - a) / s, np.inf, a, s)
    np.testing.assert_allclose(result.log_likelihood()["y"], exact.logpdf(Y), rtol=1e-9)
    assert stats.kstest(exact.cdf(result.posterior_predictive()["y"]).ravel(), "uniform").pvalue > 1e-6


def test_a_recurrence_has_an_observation_for_each_step_that_it_measures():
    result = fit("m = 0\nfor t in range(1, N) { m = 0.5 * m + a * y[t - 1]; y[t] ~ normal(m, s) }")
    sums = np.array([sum(0.5 ** (t - 1 - k) * Y[k] for k in range(t)) for t in range(1, 12)])
    exact = stats.norm.logpdf(Y[1:], column(result, "a") * sums, column(result, "s"))
    np.testing.assert_allclose(result.log_likelihood()["y"], exact, rtol=1e-10)
    assert {each["observation"] for each in result.loo()["worst"]} < {f"y[{t}]" for t in range(1, 12)}


@pytest.mark.parametrize("model", ["log(y) ~ normal(a, s)", "for i in range(N) { log(y[i]) ~ normal(a, s) }"])
def test_an_expression_of_data_is_what_is_observed(model):
    result = fit(model)
    (found,) = result.log_likelihood().values()
    np.testing.assert_allclose(found, stats.norm.logpdf(np.log(Y), column(result, "a"), column(result, "s")))


def test_a_vector_is_one_observation_and_a_gap_is_none():
    data = {"Y": np.column_stack([X, Y]), "z": [1.0, None, 2.0]}
    model = "Y ~ multivariate_normal([a, a], [[s, 0], [0, s]]); z[not missing(z)] ~ normal(a, 1)"
    result = fit(model, data=data)
    a, found = column(result, "a"), result.log_likelihood()
    exact = sum(stats.norm.logpdf(each, a, np.sqrt(column(result, "s"))) for each in (X, Y))
    np.testing.assert_allclose(found["Y"], exact)
    np.testing.assert_allclose(found["z"], stats.norm.logpdf([1, 2], a))
    assert result.posterior_predictive()["Y"].shape == (8, 40, 12, 2)
    assert result.loo()["observations"] == 14


def test_text_is_observed_by_the_names_of_its_levels():
    variables = [*VARIABLES, {"name": "b", "shape": [["York", "Bath", "Leeds"]]}]
    result = fit("b ~ normal(0, 1); city ~ categorical(logit=b)", variables)
    chances = np.exp(column(result, "b")) / np.exp(column(result, "b")).sum(2, keepdims=True)
    np.testing.assert_allclose(result.log_likelihood()["city"], np.log(chances[..., (GROUP + 1) % 3]))
    (outcome,) = result.ppc()["outcomes"]
    assert dict(zip(outcome["levels"], outcome["observed"], strict=True)) == {
        "York": 0.5,
        "Bath": 0.25,
        "Leeds": 0.25,
    }


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("target += normal_logpdf(y, a, s)", "assign `log_lik`"),
        ("y ~ normal(a, s); target += -N * normal_logccdf(0, a, s)", "not be the whole likelihood"),
        ("y ~ normal(a, s); target += -12 * normal_logccdf(0, a, s)", "not be the whole likelihood"),
        ("y ~ normal(a, s); target += normal_logpdf(0.3, a, s)", "not be the whole likelihood"),
        ("y ~ normal(a, s); for i in range(12) { target += -normal_logccdf(0, a, s) }", "not be the whole"),
        ("y ~ normal(a, s); y ~ normal(a, 2)", "twice"),
        ("def f(v) { v ~ normal(a, s) }\nf(y)", "by their own name"),
    ],
)
def test_a_likelihood_that_has_no_clear_observations_is_refused(model, words):
    with pytest.raises(SpecError, match=words):
        fit(model).loo()


GROUPED = [*VARIABLES, {"name": "mu", "shape": ["city"]}]


def test_new_rows_keep_the_fits_centring_and_a_new_group_is_drawn_once_from_its_population():
    model = "for i in range(N) { y[i] ~ normal(mu[city[i]] + a * (x[i] - centre) / sd(x), s) }"
    result = fit(f"centre = mean(x); mu ~ normal(1, 3 * s)\n{model}", GROUPED, draws=400)
    new = result.derive(
        {"gap": "prediction[2] - prediction[1]"}, predict={"x": [5, 0, 1], "city": ["York", "Ayr", "Ayr"]}
    )
    a, s, z = column(result, "a"), column(result, "s"), (np.array([5, 0, 1]) - X.mean()) / X.std(ddof=1)
    effects = column(new, "prediction") - a * z
    np.testing.assert_allclose(effects[..., :1], column(result, "mu[York]"))
    np.testing.assert_allclose(column(new, "gap"), a * (z[2] - z[1]), atol=1e-12)
    for noise in ((effects[..., 1:2] - 1) / 3, column(new, "observation") - column(new, "prediction")):
        assert stats.kstest((noise / s).ravel(), "norm").pvalue > 1e-6
    assert "'Ayr'" in new.notes[0]
    assert new.predictions()["rows"][1][:2] == [0, "Ayr"]


@pytest.mark.parametrize(
    ("model", "rows", "words"),
    [
        ("y ~ normal(a * x + mu[city], s)", {"city": ["York"]}, "lack: x"),
        ("y ~ normal(a * x / sum(x) + mu[city], s)", {"x": 1, "city": "York"}, "another model"),
        ("y[1:] ~ normal(a * y[:-1] + x[1:], s)", {"x": [1, 2]}, "lack: y"),
        ("y ~ normal(mu[city], s)", {"city": ["Ayr"]}, "new elements of `mu`"),
        ("for i in range(12) { y[i] ~ normal(a * x[i], s) }", {"x": [1]}, "doesn't reach"),
        ("y ~ normal(a * x, s)", {"x": ["high"]}, "not a number"),
        ("y ~ normal(a * x, s)", {"w": [1]}, "The model has"),
    ],
)
def test_a_prediction_that_would_be_wrong_is_refused(model, rows, words):
    with pytest.raises(SpecError, match=words):
        fit(model, GROUPED).derive(predict=rows)


def test_new_columns_read_the_random_ones_that_were_stored():
    result = fit("y ~ normal(a, s)", derived={"noise": "normal_rng(a * x, s)"}, draws=100)
    first = result.derive(
        {"same": "noise[3]", "fresh": "normal_rng(a * x, s)", "ll": "log_lik", "top": "max(y_rep)"}
    )
    second = first.derive({"both": "fresh - noise"})
    np.testing.assert_array_equal(column(first, "same"), column(result, "noise[3]"))
    np.testing.assert_array_equal(column(second, "both"), column(first, "fresh") - column(result, "noise"))
    assert stats.kstest((column(second, "both") / column(result, "s") / 2**0.5).ravel(), "norm").pvalue > 1e-6
    np.testing.assert_allclose(column(first, "ll"), result.log_likelihood()["y"])
    np.testing.assert_allclose(column(first, "top")[..., 0], result.posterior_predictive()["y"].max(axis=2))
    assert not result.passed
    assert second.findings[0]["code"] == "fit_not_passed"


def test_the_prior_check_draws_from_the_prior_alone():
    check = fit("for i in range(N) { y[i] ~ normal(a, s) }").ppc(prior=True)
    mean, sd = check["outcomes"][0]["statistics"]["mean"], np.sqrt(4 + np.exp(0.18) / 12)
    assert check["prior"]
    assert (mean["lower"], mean["upper"]) == pytest.approx((-1.645 * sd, 1.645 * sd), abs=0.6)
    with pytest.raises(SpecError, match="of the prior or of the likelihood"):
        fit("y[:6] ~ normal(a, s); r = y[6:] - a; target += normal_logpdf(r, 0, s)").ppc(prior=True)
    with pytest.raises(SpecError, match="of the prior or of the likelihood"):
        fit("y ~ normal(a, s); target += -12 * normal_logccdf(0, a, s)").ppc(prior=True)


def test_a_check_finds_what_the_model_misses():
    counts = np.random.default_rng(2).negative_binomial(1, 0.1, 200)
    (outcome,) = (check := fit("n ~ poisson(exp(a))", data={"n": counts}, burn_in=500).ppc())["outcomes"]
    assert outcome["statistics"]["sd"]["p"] == 0
    assert 0.05 < outcome["statistics"]["mean"]["p"] < 0.95
    assert outcome["observed"] == pytest.approx(np.histogram(counts, outcome["edges"])[0] / 200)
    assert "misfit" in [each["code"] for each in check["findings"]]


@pytest.mark.parametrize("at_random", [False, True])
def test_replicates_are_censored_as_the_data_were(at_random):
    random = np.random.default_rng(3)
    times, ends = random.lognormal(0, 1, 300), random.exponential(2, 300) if at_random else 1.5
    target = {
        "formula": "t | cens(c) ~ 1",
        "family": "lognormal",
        "data": {"t": np.minimum(times, ends), "c": times > ends},
    }
    (outcome,) = sample({"target": target, **SHORT}, cores=1).ppc()["outcomes"]
    assert all(0.02 < each["p"] < 0.98 for each in outcome["statistics"].values())
    assert outcome["statistics"]["mean"]["upper"] < 0.75 * times.mean()


STAN = """
data { int N; vector[N] x; vector[N] y; int M; vector[M] x_new; }
parameters { real a; real<lower=0> s; }
model { a ~ normal(0, 2); s ~ lognormal(0, 0.3); y ~ normal(a * x, s); }
generated quantities {
  vector[N] log_lik;
  for (i in 1:N) log_lik[i] = normal_lpdf(y[i] | a * x[i], s);
  array[N] real y_rep = normal_rng(a * x, s);
  vector[M] prediction = a * x_new;
}"""


def test_a_stan_program_serves_by_its_generated_quantities():
    target = {"stan": STAN, "data": {"N": 12, "x": X, "y": Y, "M": 1, "x_new": [0]}}
    result = sample({"target": target, **SHORT, "keep": ["y_rep"]}, cores=1)
    a = column(result, "a")
    np.testing.assert_allclose(result.log_likelihood()["y"], stats.norm.logpdf(Y, a * X, column(result, "s")))
    np.testing.assert_array_equal(result.posterior_predictive()["y"], column(result, "y_rep"))
    assert result.loo()["fingerprint"] == fit("y ~ normal(a, s)").loo()["fingerprint"]
    new = result.derive(predict={"M": 2, "x_new": [1, 3]})
    np.testing.assert_allclose(column(new, "prediction[2]"), 3 * a)
