"""Kernels that call BLAS and LAPACK: values, gradients, bad matrices, and bits at any width."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.stats

from hastings_sampler import graph, threads
from hastings_sampler.codegen import Kernel
from hastings_sampler.graph.symmetry import is_surely_symmetric
from hastings_sampler.targets import build_target
from hastings_sampler.targets.spec import TargetSpec

N = 70
SIDES = np.random.default_rng(0).normal(size=(N, 33))
RIDGE = 2 * N**0.5 * np.eye(N)


def joined(*parts):
    return graph.concatenate([graph.flatten(part) for part in parts])


def factor(a):
    return graph.cholesky(a + 2 * RIDGE)


CASES = {
    "products": lambda a: joined(a @ SIDES, a[:40] @ a.T, SIDES.T @ a, a[:, :30].T @ a.T),
    "gram": lambda a: joined(a[:40] @ a[:40].T, a.T @ a),
    "cholesky": lambda a: joined(factor(a), factor(a) @ a[0], a[1] @ factor(a)),
    "triangles": lambda a: joined(
        graph.solve_cholesky(factor(a), a[0]),
        graph.solve_cholesky(factor(a), a[:33].T),
        graph.solve_lower(a + RIDGE, SIDES),
        graph.solve_upper(a + RIDGE, a[1]),
    ),
    "solve": lambda a: joined(graph.solve(a, a[0]), graph.solve(a.T, SIDES), graph.inverse(a)),
    "determinants": lambda a: joined(graph.det(a / 5), graph.log_abs_det(a), graph.logdet(a + RIDGE)),
    "eigh": lambda a: joined(*graph.eigh(a)),
    "values alone": lambda a: joined(graph.eigh(a)[0], graph.svd(a[:20])[1]),
    "svd": lambda a: joined(*graph.svd(a[:, :25])),
    "qr": lambda a: joined(*graph.qr(a[:, :25])),
    "matrix_exp": lambda a: graph.matrix_exp(a[:30, :30] / 9),
    "in a loop": lambda a: graph.repeat(2, {"x": a}, lambda _, now: {"x": factor(now["x"]) @ a / N})["x"],
}


@pytest.mark.parametrize("name", CASES)
def test_routines_and_their_gradients_agree_with_the_evaluator(name):
    generator, a = np.random.default_rng(1), graph.placeholder("a", (N, N))
    y = CASES[name](a)
    total = graph.sum(y * generator.normal(size=y.shape))
    points, direction = generator.normal(size=(3, N, N)), generator.normal(size=(N, N))
    values, slopes = Kernel({"y": y}), Kernel({"slope": graph.gradient(total, [a])[0]})
    assert values.lanes == slopes.lanes == 1
    expected = graph.evaluate({"y": y}, {"a": points})["y"]
    np.testing.assert_allclose(values({"a": points})["y"], expected, rtol=1e-8, atol=1e-10)
    above, below = (graph.evaluate({"y": total}, {"a": points + h * direction})["y"] for h in (1e-7, -1e-7))
    found = (slopes({"a": points})["slope"] * direction).sum((1, 2))
    np.testing.assert_allclose(found, (above - below) / 2e-7, rtol=1e-4)


def test_a_bad_matrix_gives_nan_quietly_and_leaves_the_next_chain_alone(capfd):
    a, eye = graph.placeholder("a", (N, N)), np.eye(N)
    outputs = {"factor": graph.cholesky(a), "eigen": graph.eigh(a)[1], "svd": graph.svd(a)[1]}
    outputs |= {"det": graph.det(a), "logdet": graph.logdet(a), "solved": graph.solve(a, SIDES[:, 0])}
    swapped, infinite = eye[[1, 0, *range(2, N)]], np.where(eye, 1, np.inf)
    found = Kernel(outputs)({"a": [np.nan * eye, infinite, 0 * eye, swapped, eye]})
    assert np.isnan(found["factor"][:4, -1, -1]).all()
    assert np.isnan(found["eigen"][:2]).all()
    assert np.isnan(found["svd"][:2]).all()
    assert not np.isfinite(found["solved"][2]).any()
    np.testing.assert_array_equal(found["det"][2:], [0, -1, 1])
    np.testing.assert_array_equal(found["logdet"][2:], [-np.inf, np.nan, 0])
    np.testing.assert_array_equal(found["factor"][4], eye)
    assert capfd.readouterr() == ("", "")


def test_a_factor_of_many_panels_is_triangular_and_gives_the_inverse_as_a_gradient():
    size, a = 777, graph.placeholder("a", (777, 777))
    matrix = np.exp(-((np.arange(size) - np.arange(size)[:, None]) ** 2) / 900) + 1e-6 * np.eye(size)
    slope = graph.gradient(2 * graph.sum(graph.log(graph.diagonal(graph.cholesky(a)))), [a])[0]
    early = matrix - 2 * np.diag(np.arange(size) == 100)
    found = Kernel({"factor": graph.cholesky(a), "slope": slope})({"a": [early, matrix]})
    factor, half = found["factor"][1], found["slope"][1] / 2
    assert np.isnan(found["factor"][0]).all()
    assert not np.triu(factor, 1).any()
    np.testing.assert_allclose(factor @ factor.T, matrix, rtol=0, atol=1e-14)
    np.testing.assert_allclose((half + half.T) @ matrix, np.eye(size), atol=1e-6)
    np.testing.assert_allclose(np.sum((half + half.T) * matrix), size, rtol=0, atol=1e-7)


X, Y = np.random.default_rng(2).normal(size=(2, 130))
STAN = """data { int N; array[N] real x; vector[N] y; } parameters { real<lower=0> sd, rho, noise; }
model { matrix[N, N] K = gp_exp_quad_cov(x, sd, rho); %s }"""
PROCESSES = {
    "added": STAN % "y ~ multi_normal(rep_vector(0, N), add_diag(K, noise));",
    "factored": STAN
    % "y ~ multi_normal_cholesky(0 * y, cholesky_decompose(K + noise * identity_matrix(N)));",
    "looped": STAN % "for (n in 1:N) K[n, n] += noise; y ~ multi_normal(rep_vector(0, N), K);",
}


def process(name):
    spec = {"stan": PROCESSES[name], "data": {"N": len(X), "x": X.tolist(), "y": Y.tolist()}}
    point = graph.placeholder("point", (3,))
    value, slope = graph.value_and_gradient(build_target(TargetSpec(**spec)).log_density, point)
    return {"value": value, "slope": slope}


@pytest.mark.parametrize("name", PROCESSES)
def test_a_gaussian_process_has_the_textbook_density_and_gradient(name):
    (sd, rho, noise), squares = (1.3, 0.7, 0.2), (X - X[:, None]) ** 2
    found = Kernel(process(name))({"point": [[sd, rho, noise]]})
    signal = sd**2 * np.exp(-squares / (2 * rho**2))
    covariance = signal + noise * np.eye(len(X))
    inverse = np.linalg.inv(covariance)
    weights = (np.outer(inverse @ Y, inverse @ Y) - inverse) / 2
    slope = [np.sum(weights * each) for each in (2 * signal / sd, signal * squares / rho**3, np.eye(len(X)))]
    np.testing.assert_allclose(found["value"], scipy.stats.multivariate_normal(cov=covariance).logpdf(Y))
    np.testing.assert_allclose(found["slope"][0], slope, rtol=1e-10)


@threads.one_blas_thread()
def test_bits_depend_on_no_count_of_lanes_chains_or_cores():
    outputs, points = process("added"), np.random.default_rng(3).uniform(0.2, 2, (11, 3))
    alone = Kernel(outputs, 1)
    expected = np.concatenate([alone({"point": point[None]})["slope"] for point in points])
    for lanes, cores in [(2, 1), (8, 2), (32, 3)]:
        with threads.using_cores(lambda cores=cores: cores):
            np.testing.assert_array_equal(Kernel(outputs, lanes)({"point": points})["slope"], expected)


def test_the_blas_that_a_kernel_loads_is_held_to_one_thread():
    script = """
from threadpoolctl import threadpool_info
from hastings_sampler import codegen, graph, threads
with threads.one_blas_thread():
    codegen.Kernel({"y": graph.cholesky(graph.placeholder("a", (99, 99)))})
    assert {library["num_threads"] for library in threadpool_info()} == {1}
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}, check=True)


def test_small_matrices_and_minor_ones_keep_the_lanes():
    small, large, rows = (graph.placeholder("abc"[n], s) for n, s in enumerate([(9, 9), (N, N), (10**6,)]))
    assert Kernel({"y": graph.cholesky(small)}).lanes == 8
    assert Kernel({"y": graph.cholesky(large)[-1, -1] + graph.sum(graph.exp(rows))}).lanes == 8


def test_symmetry_is_proved_only_where_it_holds():
    s, v, w = graph.placeholder("s"), graph.placeholder("v", (4,)), graph.placeholder("w", (4,))
    a, rows, places = graph.placeholder("a", (4, 4)), graph.placeholder("rows", (4, 2)), graph.arange(4)
    gaps, cube, known = v[:, None] - v, rows[:, None] - rows, np.arange(16.0).reshape(4, 4)
    outer, mixed = v[:, None] * v, v[:, None] - w
    symmetric = [outer, a + a.T, a @ a.T, abs(gaps), graph.sum(cube * cube, 2), s * (known + known.T)]
    symmetric += [graph.exp(gaps * gaps) + graph.diagonal_matrix(w), graph.scatter(outer, [places] * 2, w)]
    others = [
        a,
        gaps,
        a - a.T,
        a @ a,
        a * a,
        v[:, None] * w,
        v[:, None] / v,
        s * known,
        outer * v,
        abs(mixed),
    ]
    others += [graph.sum(cube, 2), graph.where(np.eye(4, dtype=bool), s, a), graph.where(known > 5, v, s)]
    others += [graph.scatter(a, [places] * 2, w), graph.scatter(outer, [places, places[::-1]], w)]
    others += [outer * known[0], graph.multiply_add(v[:, None], w, v), graph.broadcast(v, (4, 4))]
    assert all(map(is_surely_symmetric, symmetric))
    assert not any(map(is_surely_symmetric, others))
