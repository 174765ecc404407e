"""Functions of matrices: kernels against LAPACK and SciPy, and gradients against differences."""

import numpy as np
import pytest
import scipy.linalg

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel


def joined(parts):
    return graph.concatenate([graph.flatten(part) for part in parts])


CASES = {
    "det": (graph.det, (3, 3)),
    "log_abs_det": (graph.log_abs_det, (3, 3)),
    "eigh": (lambda a: joined(graph.eigh(a)), (5, 5)),
    "svd": (lambda a: joined(graph.svd(a)), (5, 4)),
    "wide svd": (lambda a: joined(graph.svd(a)), (1, 3)),
    "qr": (lambda a: joined(graph.qr(a)), (3, 4)),
    "complete qr": (lambda a: joined(graph.qr(a, complete=True)), (4, 2)),
    "matrix_exp": (graph.matrix_exp, (3, 3)),
    "matrix_power": (lambda a: graph.matrix_power(a, graph.floor(2 * abs(a[0, 0]))), (2, 2)),
    "sort": (graph.sort, (2, 11)),
}


@pytest.mark.parametrize("name", CASES)
def test_kernels_and_gradients_agree_with_the_evaluator(name):
    function, shape = CASES[name]
    generator, a = np.random.default_rng(1), graph.placeholder("a", shape)
    y = function(a)
    total = graph.sum(y * generator.normal(size=y.shape))
    points, direction = generator.normal(size=(4, *shape)), generator.normal(size=shape)
    found = Kernel({"y": y, "slope": graph.gradient(total, [a])[0]}, 4)({"a": points})
    np.testing.assert_allclose(found["y"], [function(graph.data(each)).value for each in points], atol=1e-12)
    above, below = (graph.evaluate({"y": total}, {"a": points + h * direction})["y"] for h in (1e-6, -1e-6))
    np.testing.assert_allclose((found["slope"] * direction).sum((1, 2)), (above - below) / 2e-6, rtol=1e-6)


def awkward_matrices(size):
    generator, places = np.random.default_rng(2), np.arange(size)
    smooth = np.exp(-(((places - places[:, None]) / 3) ** 2))
    random = generator.normal(size=(size, size))
    return np.array(
        [0 * smooth, np.eye(size), 1 + 0 * smooth, smooth, 1e100 * smooth, 1e-100 * random, random]
    )


def test_decompositions_hold_for_singular_and_scaled_matrices():
    a, points = graph.placeholder("a", (13, 13)), awkward_matrices(13)
    outputs = dict(zip("wzudv", (*graph.eigh(a), *graph.svd(a)), strict=True))
    found = Kernel(outputs, 4)({"a": [*points, np.nan * points[0]]})
    assert np.isnan(found["w"][-1]).all()
    assert np.isnan(found["d"][-1]).all()
    for point, (w, z, u, d, v) in zip(
        points, zip(*(found[name] for name in "wzudv"), strict=True), strict=False
    ):
        tolerance = 1e-13 * abs(point).max()
        np.testing.assert_allclose(z * w @ z.T, (point + point.T) / 2, atol=tolerance)
        np.testing.assert_allclose(u * d @ v.T, point, atol=tolerance)
        np.testing.assert_allclose([each.T @ each for each in (z, u, v)], [np.eye(13)] * 3, atol=1e-13)
        assert (np.diff(w) >= 0).all()
        assert (np.diff(d) <= 0).all()


def test_eigenvalues_that_differ_only_by_rounding_leave_the_gradient_right():
    length, places, y = graph.placeholder("length"), np.arange(30.0), np.random.default_rng(4).normal(size=30)
    covariance = graph.exp(-(((places - places[:, None]) / length) ** 2))
    values, vectors = graph.eigh(covariance)
    forms = graph.sum((y @ vectors) ** 2 / (values + 0.1)), y @ graph.solve(covariance + 0.1 * np.eye(30), y)
    slopes = {str(n): graph.gradient(form, [length])[0] for n, form in enumerate(forms)}
    np.testing.assert_allclose(*Kernel(slopes, 4)({"length": [9, 20, 40, 90]}).values(), rtol=1e-8)


def test_the_exponential_keeps_the_digits_of_what_has_decayed():
    rates = np.array([[-30.0, 0], [30, -0.2]])
    points = np.array([time * rates for time in (0, 1e-9, 0.02, 1, 20)])
    kernel = Kernel({"y": graph.matrix_exp(graph.placeholder("a", (2, 2)))}, 4)
    np.testing.assert_allclose(kernel({"a": points})["y"], scipy.linalg.expm(points), rtol=1e-12)
    assert np.isnan(kernel({"a": [[[np.inf, 0], [0, 1]], [[np.nan, 0], [0, 1]]]})["y"][:, 0]).all()


@pytest.mark.parametrize(("length", "lanes"), [(2, 4), (7, 1), (200, 4)])
def test_ties_are_sorted_in_their_order(length, lanes):
    points = np.random.default_rng(3).integers(0, 5, (lanes, length))
    found = Kernel({"y": graph.argsort(graph.placeholder("x", (length,)))}, lanes)({"x": points})["y"]
    assert found.tolist() == np.argsort(points, kind="stable").tolist()
