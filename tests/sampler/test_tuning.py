"""The stages of tuning one by one, and the invariance of frozen moves however badly they are tuned."""

import numpy as np
import pytest
from scipy import stats

from hastings_sampler import graph, sample
from hastings_sampler.adaptation.mixture import MixtureAdaptation
from hastings_sampler.adaptation.trajectories import HamiltonianAdaptation, NutsAdaptation
from hastings_sampler.chains.group import Group
from hastings_sampler.chains.stepper import stepper_for
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.metric import Metric, fit_metric
from hastings_sampler.fitting.mixture import Mixture
from hastings_sampler.fitting.multistart import advance_search, first_wave
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.limits import Limits
from hastings_sampler.moves.base import CEILING, LEARNING_RATE, Cycle
from hastings_sampler.moves.hamiltonian import Hamiltonian
from hastings_sampler.moves.independence import MixtureIndependence
from hastings_sampler.moves.nuts import Nuts
from hastings_sampler.proposals.auto import AutoSpec
from hastings_sampler.spec import parse_target
from hastings_sampler.structure.space import Space
from hastings_sampler.targets import build_target
from hastings_sampler.tuning import tuner
from tests.sampler.harness import BADLY_SCALED, on_circle

LANES = 40_000
SKEWED_AND_CIRCULAR = {
    "variables": [{"name": "x", "lower": 0}, {"name": "a", "type": "angle"}],
    "model": "x ~ gamma(2, rate=1); a ~ von_mises(3, 1)",
}
POOR_MIXTURE = Mixture(
    np.array([0.8, 0.2]),
    np.array([[1.5, 2.0], [-1.0, 3.5]]),
    np.array([[[0.3, 0], [0.4, 0.6]], [[1, 0.5], [0, 2]]]),
    5.0,
)
POOR_METRIC = Metric(np.array([0.5, 2.0]), np.array([[0.6, 0.8]]), np.array([1.7]))


def target_of(spec):
    return build_target(parse_target(spec))


def laplace_of(spec):
    target, rng = target_of(spec), np.random.default_rng(0)
    oracle, group = (
        Oracle(Space(target)),
        Group(0, range(8), rng.uniform(-2, 2, (8, target.dimensions)), False),
    )
    with np.errstate(all="ignore"):
        found = first_wave(group, oracle, rng)
        while not isinstance(found, Laplace):
            found = advance_search(found, oracle, rng, 1e9)
    return found


def poor_independence(space):
    return MixtureAdaptation(
        MixtureIndependence(space), Oracle(space), POOR_MIXTURE, np.array([0, 2.0]), 0.2, 1.7, -1.0
    )


def poor_hamiltonian(space):
    return HamiltonianAdaptation(Hamiltonian(space), Oracle(space), POOR_METRIC, 0.9, most_steps=4, level=1)


def poor_nuts(space):
    return NutsAdaptation(Nuts(space), Oracle(space), POOR_METRIC, 0.4, most_steps=64)


def refining_nuts(space):
    return NutsAdaptation(Nuts(space), Oracle(space), POOR_METRIC, 3.0, most_steps=16, level=1)


def run_frozen(adaptations, starts, draws=1, thin=25):
    space = adaptations[0].move.space
    settings = {name: a for each in adaptations for name, a in each.settings().items()}
    settings |= {LEARNING_RATE: np.array(0.0), CEILING: np.array(np.inf)}
    stepper = stepper_for(Cycle(space.target, space, tuple(each.move for each in adaptations)), 8)
    keys, first = graph.stream_keys(0, "test", range(len(starts))), stepper.begin(starts, settings)
    return first, *stepper.run(first, keys, settings, first_step=0, draws=draws, thin=thin)


@pytest.mark.parametrize(
    "makers",
    [
        [poor_independence],
        [poor_hamiltonian],
        [poor_nuts],
        [poor_hamiltonian, poor_independence],
        [refining_nuts, poor_independence],
    ],
)
def test_frozen_moves_keep_exact_draws_exact(makers):
    space, rng = Space(target_of(SKEWED_AND_CIRCULAR)), np.random.default_rng(0)
    answers = stats.gamma(2), on_circle(3, 1)
    starts = np.column_stack([answer.ppf(rng.random(LANES)) for answer in answers])
    first, state, _ = run_frozen([make(space) for make in makers], starts)
    assert np.mean(state["position"] != starts) > 0.95
    for values, answer in zip(state["position"].T, answers, strict=True):
        assert stats.kstest(values, answer.cdf).pvalue > 1e-4
    for name in {"walk step", "nominal step"} & set(state):
        assert (state[name] == first[name]).all()


def test_refined_steps_keep_a_funnels_neck():
    target = {
        "variables": [{"name": "v"}, {"name": "x"}],
        "model": "v ~ normal(0, 3); x ~ normal(0, exp(v / 2))",
    }
    v, z = np.random.default_rng(0).standard_normal((2, 10_000)) * [[3], [1]]
    starts = np.column_stack([v, z * np.exp(v / 2)])
    _, state, _ = run_frozen([refining_nuts(Space(target_of(target)))], starts, thin=5)
    after, x = state["position"].T
    assert np.mean(after[v < -4] != v[v < -4]) > 0.8
    assert stats.kstest(after, stats.norm(0, 3).cdf).pvalue > 1e-4
    assert stats.kstest(x / np.exp(after / 2), stats.norm.cdf).pvalue > 1e-4


@pytest.mark.parametrize("make", [poor_hamiltonian, poor_nuts])
def test_the_statistics_of_a_draw_are_stans(make):
    space = Space(target_of({"variables": [{"name": "x", "shape": [2]}], "model": "x ~ normal(0, 1)"}))
    starts = np.random.default_rng(0).standard_normal((4000, 2))
    _, _, record = run_frozen([make(space)], starts, draws=2, thin=1)
    kinetic = record["energy"][:, 1] + record["draws"][:, 1, -1]
    assert stats.kstest(2 * kinetic, stats.chi2(2).cdf).pvalue > 1e-4
    if make is poor_nuts:
        depth, steps = record["tree_depth"], record["n_steps"]
        assert (2**depth - 1 <= steps).all()
        assert (steps <= 2 ** (depth + 1) - 1).all()
        assert depth.max() > 2


def test_a_mixture_has_the_same_density_in_the_graph_as_in_numpy_and_scipy():
    poor = poor_independence(
        Space(target_of({"variables": [{"name": "x", "shape": [2]}], "log_density": "sum(x)"}))
    )
    points = np.random.default_rng(0).standard_cauchy((50, 2))
    cached = graph.evaluate(
        poor.move.cache({"free": graph.placeholder("free", (2,))}), poor.settings() | {"free": points}
    )
    exact = sum(
        weight * share * stats.multivariate_t(centre, factor @ factor.T, df).pdf(points)
        for weight, centre, factor in zip(
            POOR_MIXTURE.weights, POOR_MIXTURE.centres, POOR_MIXTURE.factors, strict=True
        )
        for share, df in ((0.97, 5), (0.03, 1.25))
    )
    np.testing.assert_allclose(cached["log mixture"], POOR_MIXTURE.log_density(points), atol=1e-12)
    np.testing.assert_allclose(cached["log mixture"], np.log(np.pi * exact), atol=1e-10)


def test_a_refit_finds_the_shape_and_the_tails():
    shape = np.array([[4.0, 3.0], [3.0, 9.0]])
    points = stats.multivariate_t([10, -5], shape, df=3).rvs(20_000, random_state=0)
    mixture = Mixture(np.ones(1), np.zeros((1, 2)), np.eye(2)[None], 20.0)
    for _ in range(4):
        mixture = mixture.refitted(points, len(points), passes=4)
    np.testing.assert_allclose(mixture.centres[0], [10, -5], atol=0.1)
    np.testing.assert_allclose(mixture.factors[0] @ mixture.factors[0].T, shape, rtol=0.3)
    assert 1.4 <= mixture.df <= 3


@pytest.mark.parametrize("size", [10, 300])
def test_a_metric_whitens_a_normal_target_from_any_draws(size):
    rng = np.random.default_rng(0)
    root = np.logspace(-6, 6, size)[:, None] * (np.eye(size) + 20 * np.full((size, size), 1 / size))
    noise = rng.standard_normal((600, size)) * 5
    metric = fit_metric(noise @ root.T, -noise @ np.linalg.inv(root), np.ones(size), most_directions=32)
    widths = np.linalg.svd(metric.whitened(root.T), compute_uv=False)
    assert widths.max() / widths.min() < 3


def test_the_search_gives_laplaces_approximation_at_any_scale():
    laplace, exact = laplace_of(BADLY_SCALED.target), BADLY_SCALED.target["params"]
    assert laplace.peaked.tolist() == [True]
    whitener = np.linalg.inv(np.linalg.cholesky(exact["covariance"]))
    np.testing.assert_allclose(whitener @ (laplace.centres[0] - exact["mean"]), 0, atol=0.05)
    np.testing.assert_allclose(np.linalg.svd(whitener @ laplace.basis[0], compute_uv=False), 1, atol=0.05)


def test_the_search_weighs_modes_and_drops_negligible_ones():
    text = "3 * normal_pdf(x, -30, 2) + normal_pdf(x, 0, 0.1) + 1e-12 * normal_pdf(x, 40, 1)"
    laplace = laplace_of({"density": text})
    np.testing.assert_allclose(laplace.centres[laplace.peaked, 0], [-30, 0], atol=0.01)
    assert np.diff(laplace.mass[laplace.peaked]) == pytest.approx(-np.log(3), abs=0.01)


@pytest.mark.parametrize(
    "spec",
    [
        {"name": "banana"},
        {"variables": [{"name": "x", "shape": [170]}], "model": "x ~ normal(1, 0.001)"},
        {
            "variables": [{"name": "tau", "lower": 0}, {"name": "x", "shape": [3]}],
            "model": "tau ~ half_normal(3); x ~ normal(0, tau); [-2, 1, 3] ~ normal(x, 0.001)",
        },
    ],
    ids=["search and mixture", "rprop and trajectories", "two contests"],
)
def test_tuning_remembers_nothing_but_its_arrays(spec, monkeypatch):
    monkeypatch.setattr(tuner, "PIECE_WORK", 2e7)
    target = target_of(spec)

    def tune(proposal_for_next_call):
        group = Group(5, range(8), np.random.default_rng(0).uniform(1, 2, (8, target.dimensions)), False)
        calls = 1
        while (tuned := proposal_for_next_call(calls).tune(group)) is None:
            group.tuning = {name: np.array(value, order="C") for name, value in group.tuning.items()}
            calls += 1
        assert calls > 2
        return tuned, group.state, group.tuning

    first, second = (AutoSpec(kind="auto").build(target, Limits()) for _ in range(2))
    np.testing.assert_equal(tune(lambda _: first), tune(lambda call: second if call % 2 else first))


def test_tuning_does_not_read_the_goal():
    spec = {"target": {"name": "banana"}, "seed": 3, "thin": 1}
    short, long = (sample(spec | goal).samples for goal in ({"draws": 50}, {"until": {"ess": 500}}))
    np.testing.assert_array_equal(short, long[:, :50])
