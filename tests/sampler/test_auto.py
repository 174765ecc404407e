"""`auto`, from a target alone to its draws, on each kind of target that it must handle."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.generated.trials import errors, generate, is_wrong
from hastings_sampler import SamplingError, SpecError, sample
from hastings_sampler.moves.hamiltonian import Hamiltonian
from hastings_sampler.tuning.contest import Contest
from tests.sampler.harness import Case, Tabulated, assert_follows, check, named, on_circle, weighted

AUTO = {"kind": "auto"}
CHAINS = 32


def variable(name, *shape, **fields):
    return {"name": name, "shape": list(shape), **fields} if shape else {"name": name, **fields}


def model(text, *variables, **data):
    return {
        "variables": list(variables),
        "model": text,
        "data": {k: np.asarray(v).tolist() for k, v in data.items()},
    }


def density(text, *variables):
    return {"variables": list(variables), "density": text}


def bits(count):
    return variable("z", count, type="integer", lower=0, upper=1)


def above(column, level):
    return lambda samples: 1.0 * (samples[..., column] > level)


def moves_of(result):
    return " and ".join(move["move"] for move in tuned(result)["moves"])


def tuned(result):
    return result.settings["proposal"]["tuned"]


def group_scale(y, noise):
    """Of tau, where y ~ normal(theta, noise), theta ~ normal(0, tau) and tau ~ half_normal(3)."""

    def posterior(tau):
        log_likelihood = stats.norm.logpdf(y, 0, np.hypot(tau[:, None], noise)).sum(axis=1)
        return np.exp(log_likelihood - log_likelihood.max() - tau**2 / 18)

    return Tabulated(posterior, 0, 15)


def hierarchy(y, noise):
    text = "tau ~ half_normal(3); theta ~ normal(0, tau); y ~ normal(theta, noise)"
    target = model(text, variable("tau", lower=0), variable("theta", len(y)), y=y, noise=noise)
    return Case(target, [(0, group_scale(y, noise))])


X = variable("x")
GROUP_MEANS = np.random.default_rng(0).normal(0, 2, 12)
SCALES = np.logspace(-9, 9, 200)
ONES = np.arange(13)
WRITTEN_FUNNEL = {
    "variables": [variable("v"), variable("z", 5)],
    "log_density": "-v^2 / 18 - sum(z^2) * exp(-v) / 2 - 5 * v / 2",
}
KINDS = {
    "tiny and huge scales": Case(
        model("a ~ student_t(4, 1, 1e-9); b ~ gamma(3, scale=1e9)", variable("a"), variable("b", lower=0)),
        [(0, stats.t(4, 1, 1e-9)), (1, stats.gamma(3, scale=1e9))],
    ),
    "heavier than Cauchy": Case(model("x ~ student_t(0.7, 1e5, 3)", X), [(0, stats.t(0.7, 1e5, 3))]),
    "undeclared support": Case(
        model("x ~ exponential(rate=3)", variable("x", 2)), [(1, stats.expon(0, 1 / 3))]
    ),
    "a requirement": Case(
        model("require sum(x) < 1", variable("x", 2, lower=0, upper=1)), [(0, stats.beta(1, 2))]
    ),
    "kinks": Case(model("x ~ laplace(5, 0.01)", variable("x", 3)), [(2, stats.laplace(5, 0.01))]),
    "a curved ridge": Case(
        model("a ~ normal(1, 3); b ~ normal(a^2, 0.3)", variable("a"), variable("b")), [(0, stats.norm(1, 3))]
    ),
    "a spike on a slab": Case(
        density("normal_pdf(x, 0, 0.001) + normal_pdf(x, 0, 1)", X),
        [(above(0, 0.1), stats.bernoulli(stats.norm.sf(0.1) / 2))],
    ),
    "far modes": Case(
        density("normal_pdf(x, 0, 1) + 4 * normal_pdf(x, 500, 3)", X), [(above(0, 250), stats.bernoulli(0.8))]
    ),
    "a narrow mode in many dimensions": Case(
        density("prod(normal_pdf(x, -3, 0.5)) + 3 * prod(normal_pdf(x, 4, 1))", variable("x", 10)),
        [(above(0, -0.5), stats.bernoulli(0.75))],
    ),
    "weak groups": hierarchy(GROUP_MEANS, 4.0),
    "strong groups": hierarchy(GROUP_MEANS, 0.02),
    "many scales in many dimensions": Case(
        model("x ~ logistic(3 * s, s)", variable("x", 200), s=SCALES),
        [(column, stats.logistic(3 * SCALES[column], SCALES[column])) for column in (0, 100, 199)],
    ),
    "an integer tied to a real": Case(
        model("k ~ poisson(250); x ~ normal(k, 0.3)", variable("k", type="integer"), X),
        [(0, stats.poisson(250))],
    ),
    "an indicator": Case(
        model("z ~ bernoulli(0.3); x ~ normal(20 * z, 1)", bits(1), X), [(0, stats.bernoulli(0.3))]
    ),
    "many counts": Case(
        named("poisson", rate=np.logspace(0, 4, 13).tolist()),
        [(0, stats.poisson(1)), (12, stats.poisson(1e4))],
    ),
    "a fixed total": Case(model("require sum(z) == 3", bits(10)), [(4, stats.bernoulli(0.3))]),
    "every type at once": Case(
        model(
            "target += p[0]; x ~ gamma(3, rate=1); a ~ von_mises(-3, 2); z ~ bernoulli(0.2)",
            *(
                variable("p", 4, type="permutation"),
                variable("x", lower=0),
                variable("a", type="angle"),
                bits(3),
            ),
        ),
        [
            (0, weighted(np.exp(range(4)))),
            (4, stats.gamma(3)),
            (5, on_circle(-3, 2)),
            (6, stats.bernoulli(0.2)),
        ],
    ),
    "opposite angles": Case(
        model("target += 20 * cos(2 * a)", variable("a", type="angle")),
        [(0, Tabulated(lambda a: np.exp(20 * np.cos(2 * a)), -np.pi, np.pi))],
    ),
    "order statistics": Case(
        model("target += 0 * x", variable("x", 5, type="ordered", lower=0, upper=1)), [(1, stats.beta(2, 4))]
    ),
    "an ODE": Case(
        model("ode u = 1 from t = 0 at [1] { u' = k * u }; 2 ~ lognormal(log(u), 0.1)", variable("k")),
        [(0, stats.norm(np.log(2), 0.1))],
    ),
    "a Python function": Case(
        {"variables": [variable("x", 2, lower=0)], "function": lambda x: (2 * np.log(x) - x).sum(axis=1)},
        [(0, stats.gamma(3))],
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_draws_follow_the_target(kind):
    check(KINDS[kind], AUTO, chains=CHAINS, thin=4, draws=1500)


@pytest.mark.parametrize("spec", [{"chains": 1, "draws": 128_000}, {"start": 1e8}, {"burn_in": 0}], ids=str)
def test_other_fields_of_a_job(spec):
    check(Case(named("logistic"), [(0, stats.logistic())]), AUTO, **spec)


def test_a_target_that_is_nearly_normal_takes_independent_candidates():
    result = sample({"target": model("x ~ normal(x0, 2)", variable("x", 40), x0=np.arange(40)), "seed": 1})
    assert moves_of(result).startswith("an independence proposal")
    assert tuned(result)["steps_per_effective_draw"] < 2


def test_one_that_is_not_takes_trajectories():
    result = sample({"target": named("gamma", shape=[2] * 40, rate=1), "seed": 1})
    assert moves_of(result) == "Hamiltonian Monte Carlo"


def test_walls_in_many_dimensions_take_one_coordinate_at_a_time():
    result = check(
        Case(model("require abs(x - 1) < 4", variable("x", 20)), [(7, stats.uniform(-3, 8))]),
        AUTO,
        chains=16,
        thin=10,
    )
    assert moves_of(result) == "a random walk in one coordinate at a time"


def test_a_funnel_is_sampled_in_non_centred_coordinates():
    result = check(Case(named("funnel"), [(0, stats.norm(0, 3))]), AUTO, chains=CHAINS)
    assert tuned(result)["non_centred"] == ["z"]
    v, z = result.samples[..., 0], result.samples[..., 1:]
    exact = stats.norm.logpdf(v, 0, 3) + stats.norm.logpdf(z, 0, np.exp(v / 2)[..., None]).sum(axis=2)
    np.testing.assert_allclose(result.log_density, exact, atol=1e-9)


@pytest.mark.parametrize(("trials", "non_centred"), [(400, None), (2, ["a"])])
def test_a_dear_hierarchy_takes_the_centring_that_its_data_suit(trials, non_centred):
    rng = np.random.default_rng(0)
    y = rng.binomial(trials, stats.logistic.cdf(rng.normal(0, 0.5, 1000)))
    text = "mu ~ normal(0, 2); tau ~ half_normal(1); a ~ normal(mu, tau); y ~ binomial(n, logit=a)"
    target = model(text, variable("mu"), variable("tau", lower=0), variable("a", 1000), y=y, n=trials)
    assert tuned(sample({"target": target, "draws": 10, "seed": 1})).get("non_centred") == non_centred


def test_centred_trajectories_that_miss_a_neck_are_not_kept(monkeypatch):
    """They get their turn when the non-centred ones make way, as those do that take long to arrive."""
    usual, case = Contest._makes_way, generate(20890)

    def makes_way(contest, trial):
        is_first = isinstance(trial.move, Hamiltonian) and trial.move.space is contest.space
        return trial.windows > 0 if is_first else usual(contest, trial)

    monkeypatch.setattr(Contest, "_makes_way", makes_way)
    result = sample(case.spec | {"seed": 1, "until": {}})
    assert tuned(result)["non_centred"] == ["e"]
    assert not is_wrong(
        errors(case, dict(zip(result.columns, result.samples.transpose(2, 0, 1), strict=True)))
    )


def test_no_u_turn_trajectories_reach_a_funnels_neck_and_a_ridges_ends():
    check(Case(WRITTEN_FUNNEL, [(0, stats.norm(0, 3))]), {"kind": "nuts"}, draws=1000, thin=10)
    check(KINDS["a curved ridge"], {"kind": "nuts"}, draws=1500, thin=4)


def test_trajectories_of_one_length_do_not_pass_in_a_funnel():
    spec = {"proposal": {"kind": "hmc"}, "chains": 16, "draws": 1000, "thin": 2, "seed": 1}
    assert not sample({"target": WRITTEN_FUNNEL, **spec}).passed


def test_a_latent_path_is_not_lost_down_its_necks():
    """The density is unbounded as either scale goes to zero, where there is almost no mass."""
    rng = np.random.default_rng(0)
    y = np.cumsum(rng.normal(0, 0.5, 60)) + rng.normal(0, 1, 60)
    text = "q ~ half_normal(1); s ~ half_normal(2); x[1:] ~ normal(x[:-1], q); y ~ normal(x, s)"
    target = model(text, variable("q", lower=0), variable("s", lower=0), variable("x", 60), y=y)
    result = sample({"target": target, "draws": 500, "thin": 4, "seed": 1})
    assert (np.median(result.samples[..., :2], axis=1) > 0.2).all()


def test_swapped_labels_are_all_found_and_reported():
    y = np.concatenate([np.random.default_rng(0).normal(mean, 1, 30) for mean in (-6, 0, 6)])
    components = " + ".join(f"normal_pdf(y, m[{k}], 1)" for k in range(3))
    text = f"m ~ normal(0, 10); target += log({components})"
    result = sample({"target": model(text, variable("m", 3), y=y), "chains": 16, "draws": 2000, "seed": 1})
    assert_follows(np.digitize(result.samples[..., 0], [-3, 3]), stats.randint(0, 3))
    assert "6 modes" in {finding["code"]: finding["message"] for finding in result.findings}["several_modes"]


def test_modes_that_no_move_crosses_bring_tempering():
    magnet = {"variables": [bits(12)], "log_density": "0.3 * sum(2 * z - 1)^2 + 0.04 * sum(2 * z - 1)"}
    spins = 2 * ONES - 12
    ones = weighted(stats.binom.pmf(ONES, 12, 0.5) * np.exp(0.3 * spins**2 + 0.04 * spins))
    result = sample({"target": magnet, "chains": 16, "draws": 3000, "thin": 4, "seed": 1})
    assert_follows(result.samples.sum(axis=2), ones)
    assert len(tuned(result)["temperatures"]) > 2


@pytest.mark.parametrize(
    "target",
    [
        model("a + b ~ normal(0, 1)", variable("a"), variable("b")),
        model("a ~ normal(0, 1)", variable("a"), variable("b", lower=0)),
        model("y ~ bernoulli(logit=b * t)", variable("b"), y=[0, 0, 1, 1], t=[-2, -1, 1, 2]),
        model("target += 0 * k", variable("k", type="integer", lower=0)),
        model("target += x", X),
        density("1 / x", variable("x", lower=0, upper=1)),
        density("normal_pdf(x, 0, 1) + 1e-9", X),
    ],
    ids=["ridge", "no prior", "separation", "flat count", "rising", "pole", "floor"],
)
def test_an_improper_target_fails(target):
    with pytest.raises(SamplingError) as failure:
        sample({"target": target, "seed": 1})
    assert failure.value.code == "improper_target"


def test_a_negative_density_fails_and_names_the_point():
    with pytest.raises(SamplingError, match=r"x = .* negative") as failure:
        sample({"target": density("(x + 2) * normal_pdf(x, 0, 1)", X), "start": 1, "seed": 1})
    assert failure.value.code == "invalid_density"


@pytest.mark.parametrize(("kind", "words"), [("a Python function", "gradient"), ("many counts", "discrete")])
def test_hmc_refuses_a_target_without_a_gradient(kind, words):
    with pytest.raises(SpecError, match=words):
        sample({"target": KINDS[kind].target, "proposal": {"kind": "hmc"}})


@pytest.mark.parametrize(
    ("target", "mean"),
    [
        (named("student_t", df=3, loc=1), 1),
        (density("0.3 * normal_pdf(x, -5, 1) + 0.7 * normal_pdf(x, 5, 0.5)", X), 2),
        (named("poisson", rate=3.5), 3.5),
    ],
    ids=["heavy-tailed", "bimodal", "discrete"],
)
def test_error_bars_are_calibrated(target, mean):
    """Over 600 seeds, a coverage of 95% has a standard error of 0.9%, so the limits are 4.5 away."""
    results = [sample({"target": target, "seed": seed}) for seed in range(600)]
    estimates = [result.summary["columns"][result.columns[0]] for result in results]
    assert (
        0.91 <= np.mean([abs(each["mean"] - mean) <= 1.96 * each["mcse_mean"] for each in estimates]) <= 0.99
    )
    assert np.mean([result.passed for result in results]) > 0.95
