"""The language's functions of arrays, against NumPy and SciPy, and what they refuse."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import linalg, special, stats

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel
from hastings_sampler.errors import SpecError
from hastings_sampler.language.functions import FUNCTIONS
from tests.sampler.language.building import at, build, in_kernel

GENERATOR = np.random.default_rng(0)
A, CUBE = GENERATOR.normal(size=(3, 3)), GENERATOR.normal(size=(2, 3, 4))
S, V = A @ A.T, A[0]
DATA = {"A0": A, "cube0": CUBE}
NAMES = "A = A0 * x; cube = cube0 * x; S = A @ transpose(A); v = A[0]"
SIGNS = np.sign(np.diag(np.linalg.qr(A)[1]))
CASES = {
    "variance(cube, axis=1)": CUBE.var(1, ddof=1),
    "sd(cube) + norm(cube, axis=-1)": CUBE.std(ddof=1) + np.linalg.norm(CUBE, axis=-1),
    "softmax(cube) + log_softmax(cube, axis=1)": special.softmax(CUBE) + special.log_softmax(CUBE, 1),
    "sort(cube, axis=1) + argsort(cube, axis=0)": np.sort(CUBE, 1) + np.argsort(CUBE, 0),
    "sort(A) + flatten(A) + cumsum(A)": np.sort(A, None) + A.ravel() + A.cumsum(),
    "quantile(cube, [0, 0.37, 1])": np.quantile(CUBE, [0, 0.37, 1]),
    "group_sum(A, [2, 0, 2], 4)": [A[1], 0 * V, A[0] + A[2], 0 * V],
    "reshape(cube, [4, 6]) + shape(cube)[1]": CUBE.reshape(4, 6) + 3,
    "concatenate(concatenate(A, v, axis=1), concatenate(x, v))": np.vstack([np.c_[A, V], np.r_[1, V]]),
    "linspace(x, 3, 5) + linspace(x, 3, 1)": np.linspace(1, 3, 5) + 3,
    "lower_triangle(A) + trace(A) + det(A)": np.tril(A) + np.trace(A) + np.linalg.det(A),
    "cholesky(S) + solve_definite(S, A)": np.linalg.cholesky(S) + np.linalg.solve(S, A),
    "solve_lower(A, v) + inverse(A)": np.linalg.solve(np.tril(A), V) + np.linalg.inv(A),
    "pseudo_inverse(outer(v, v[:2]))": np.linalg.pinv(np.outer(V, V[:2])),
    "matrix_exp(A) + matrix_power(A, 6)": linalg.expm(A) + np.linalg.matrix_power(A, 6),
    "eigenvectors(S) * eigenvalues(S) @ transpose(eigenvectors(S))": S,
    "svd_u(A) * singular_values(A) @ transpose(svd_v(A))": A,
    "[qr_q(A), qr_r(A)]": [np.linalg.qr(A)[0] * SIGNS, np.linalg.qr(A)[1] * SIGNS[:, None]],
    "exp_quad_cov(v, 2, 3, other=A[1])": 4 * np.exp(-((V[:, None] - A[1]) ** 2) / 18),
    "[gamma_p(2 * x, v^2), gamma_q(0.3, v^2)]": [special.gammainc(2, V**2), special.gammaincc(0.3, V**2)],
    "inv_inc_beta(2 * x, 0.4, [0, 1e-9, 0.7, 1])": special.betaincinv(2, 0.4, [0, 1e-9, 0.7, 1]),
    "cloglog(inv_cloglog(v)) + lmgamma(3, 2 + v^2)": V + special.multigammaln(2 + V**2, 3),
    "bessel_i([-3, 0, 2], v) + log_bessel_i(0.3, 900 * x)": special.iv([-3, 0, 2], V)
    + np.log(special.ive(0.3, 900))
    + 900,
}


@pytest.mark.parametrize("text", CASES)
def test_a_function_of_variables(text):
    weights = np.random.default_rng(1).normal(size=np.shape(CASES[text]))
    target = build(model=f"{NAMES}; target += weights * ({text})", data=DATA | {"weights": weights})
    assert [at(target, 1), in_kernel(target, [[1]])[0]] == pytest.approx(
        [np.sum(weights * CASES[text])] * 2, 1e-11
    )


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("cholesky([[1, 2], [2, 1]])", "must be positive definite"),
        ("cholesky([[1, 0], [0.5, 1]])", "must be symmetric"),
        ("eigenvalues(A0)", "must be symmetric"),
        ("det(cube)", r"square matrix, not shape \[2, 3, 4\]"),
        ("solve_lower(A, [1, 2])", "can't be solved"),
        ("matrix_power(A, 0.5)", "whole number"),
        ("quantile(v, 2)", "from 0 to 1"),
        ("group_sum(v, [0, 1, 2], 2)", "from 0 to 1"),
        ("reshape(A, [2, 4])", "9 elements"),
        ("concatenate(A, [1, 2])", "don't fit together"),
        ("matern32_cov(v, 1, -1)", "must be positive"),
        ("hmm_marginal(A, eye(3), [0.5, 0.5, 0.5])", "must sum to 1"),
        ("hmm_marginal(A, eye(2), [0.5, 0.5])", "as many log densities"),
        ("exp_quad_cov(arange(9000), x, 1)", "81,000,000 elements"),
        ("linspace(0, 1, 1e12)", "the limit is"),
        ("lmgamma(1e12, x)", "the limit is"),
        ("matrix_exp(eye(3000))", "limit on work"),
        ("CHOLESKY(S)", "nearest known name is 'cholesky'"),
        ("kronecker(S, S)", r"no function `kronecker`\.\n"),
        ("chol(S)", r"Write `cholesky\(A\)`"),
    ],
)
def test_a_refusal(text, why):
    with pytest.raises(SpecError, match=why):
        build(model=f"{NAMES}; target += {text}", data=DATA)


@pytest.mark.parametrize(
    "text",
    ["cholesky([[1, 0], [0, x]])[0, 0]", "eigenvalues([[1, 1], [x, 1]])", "exp_quad_cov([0, 1], x, 1)"],
)
def test_a_value_outside_the_domain_gives_nan(text):
    target = build(model=f"target += {text}")
    assert np.isfinite(in_kernel(target, [[1], [-1]])).tolist() == [True, False]
    assert np.isnan(at(target, -1))


def test_the_manual_names_every_function():
    manual = (Path(__file__).parents[3] / "docs" / "functions.md").read_text().partition("## Stan's names")[0]
    assert set(FUNCTIONS) <= set(re.findall(r"`(\w+)", manual))


def paths_of(emissions, transitions, initial):
    """Every sequence of states, and the log of its joint density with the observations."""
    paths = np.array(list(itertools.product(range(len(initial)), repeat=len(emissions))))
    with np.errstate(divide="ignore"):
        logs = np.log(initial[paths[:, 0]]) + np.log(transitions[paths[:, :-1], paths[:, 1:]]).sum(1)
    return paths, logs + emissions[np.arange(len(emissions)), paths].sum(1)


def test_hidden_markov_models_agree_with_every_path_summed():
    # In the second, a state that has become far too unlikely for a float is needed again.
    emissions = np.array([A[:, :2], [[0, 0], [-900, 0], [0, -2000]], [[0, -np.inf], [-900, 0], [1, 2]]])
    transitions = np.array([[[0.2, 0.8], [0.6, 0.4]], [[0.9, 0.1], [0, 1]], [[0.5, 0.5], [0.3, 0.7]]])
    inputs, initial = {"e": emissions, "t": transitions}, np.array([0.25, 0.75])
    model = graph.placeholder("e", (3, 2)), graph.placeholder("t", (2, 2)), graph.data(initial)
    outputs = {name: FUNCTIONS[name].build(*model) for name in ("hmm_marginal", "hmm_state_probabilities")}
    found = Kernel(outputs | {"slope": graph.gradient(outputs["hmm_marginal"], model[:1])[0]}, 4)(inputs)
    for lane in range(3):
        paths, logs = paths_of(emissions[lane], transitions[lane], initial)
        assert found["hmm_marginal"][lane] == pytest.approx(special.logsumexp(logs))
        for name in ("hmm_state_probabilities", "slope"):
            np.testing.assert_allclose(found[name][lane, :, 1], special.softmax(logs) @ paths, atol=1e-12)


def test_hidden_states_are_drawn_from_their_joint_posterior():
    model = A[:, :2], np.array([[0.2, 0.8], [0.6, 0.4]]), np.array([0.25, 0.75])
    random = graph.Random(graph.placeholder("key", kind="integer"))
    states = FUNCTIONS["hmm_states_rng"].build(random, *map(graph.data, model))
    drawn = Kernel({"states": states})({"key": graph.stream_keys(1, "test", range(40_000))})["states"]
    counts = np.bincount((drawn @ [4, 2, 1]).astype(int), minlength=8)
    assert stats.chisquare(counts, 40_000 * special.softmax(paths_of(*model)[1])).pvalue > 1e-6
