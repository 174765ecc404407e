"""Dense algebra on one core, beside NumPy with LAPACK: microseconds for each of eight chains or more.

NumPy's Gaussian process has its distances ready, works in place, checks nothing and takes its gradient
through one inverse. Each other row is the quicker of NumPy's batched function and SciPy's bare wrapper.
"""

import time
from functools import partial

import numpy as np
from scipy.linalg import blas, lapack

from benchmarks import harness
from benchmarks.harness import number
from benchmarks.large_targets import STAN_PROCESSES, process, process_data
from hastings_sampler import graph
from hastings_sampler.codegen import Kernel
from hastings_sampler.targets import build_target
from hastings_sampler.targets.spec import TargetSpec

CHAINS, PATIENCE = 8, 0.1
# Ours, NumPy's for a batch, and SciPy's for one matrix that lies by columns.
OPERATIONS = {
    "cholesky": (graph.cholesky, np.linalg.cholesky, partial(lapack.dpotrf, lower=1)),
    "solve": (
        lambda a: graph.solve(a, a[0]),
        lambda a: np.linalg.solve(a, a[:, 0, :, None]),
        lambda a: lapack.dgesv(a, a[0]),
    ),
    "inverse": (graph.inverse, np.linalg.inv, lambda a: lapack.dgetri(*lapack.dgetrf(a)[:2])),
    "product": (lambda a: a @ a, lambda a: a @ a, lambda a: blas.dgemm(1, a, a)),
    "eigenvalues": (lambda a: graph.eigh(a)[0], np.linalg.eigvalsh, partial(lapack.dsyevd, compute_v=0)),
    "eigenvectors": (lambda a: graph.eigh(a)[1], np.linalg.eigh, lapack.dsyevd),
}


def microseconds(work, chains=CHAINS):
    """For each chain: the least CPU time of a few calls."""
    times = []
    while len(times) < 2 or sum(times) < PATIENCE:
        began = time.thread_time()
        work()
        times.append(time.thread_time() - began)
    return 1e6 * min(times) / chains


def kernel_time(outputs, points):
    kernel = Kernel(outputs, CHAINS)
    kernel.optimise()
    return microseconds(partial(kernel, {"point": points}), len(points))


def by_numpy(squares, y, room, points, *, gradient):
    for sd, length, noise in points:
        signal = np.exp(np.multiply(squares, -0.5 / length**2, out=room[0]), out=room[0])
        covariance = np.multiply(signal, sd**2, out=room[int(gradient)])
        covariance.flat[:: len(y) + 1] += noise**2
        factor = lapack.dpotrf(covariance.T, lower=1, clean=gradient, overwrite_a=1)[0]
        white = blas.dtrsv(factor, y, lower=1)
        found = [-0.5 * white @ white - np.log(factor.diagonal()).sum()]
        if gradient:
            weights = blas.dtrsv(factor, white, lower=1, trans=1)
            inverse = lapack.dpotri(factor, lower=1, overwrite_c=1)[0]
            gap = blas.dsyr(-1.0, weights, a=inverse, lower=1, overwrite_a=1).T
            trace, signal = np.trace(gap), np.multiply(signal, gap, out=signal)
            found += [sd * (trace - 2 * signal.sum()), -(sd**2) / length**3 * np.vdot(signal, squares)]
            found += [-noise * trace]
    return found


def time_process(size, stan):
    data, point = process_data(size), graph.placeholder("point", (3,))
    points = np.random.default_rng(0).uniform(0.3, 1.5, (CHAINS, 3))
    peer = partial(
        by_numpy, (data["x"] - data["x"][:, None]) ** 2, data["y"], np.empty((2, size, size)), points
    )
    log_density = build_target(TargetSpec(**process(size, stan))).log_density
    value, slope = graph.value_and_gradient(log_density, point)
    ours = [kernel_time(each, points) for each in ({"v": log_density(point)}, {"v": value, "slope": slope})]
    return ours, [microseconds(partial(peer, gradient=gradient)) for gradient in (False, True)]


def time_operation(name, size):
    """A kernel makes its matrix and sums its result, as a density would. The peers are spared both."""
    function, batched, bare = OPERATIONS[name]
    roots = np.random.default_rng(0).normal(size=(size, size))
    matrix, scales = (
        roots @ roots.T / size + np.eye(size),
        np.linspace(1, 2, CHAINS * max(1, 2**14 // size**2)),
    )
    ours = kernel_time({"sum": graph.sum(function(graph.placeholder("point") * matrix))}, scales)
    batch = scales[:, None, None] * matrix
    peers = partial(batched, batch), lambda: [bare(a.T) for a in batch]
    return ours, min(microseconds(peer, len(batch)) for peer in peers)


def compared(ours, theirs):
    return number(ours), number(theirs), f"{theirs / ours:.2f}x"


def main():
    parser = harness.options(__doc__)
    parser.add_argument("--points", nargs="*", type=int, default=[100, 400, 1500])
    parser.add_argument("--sizes", nargs="*", type=int, default=[8, 20, 50, 150, 500])
    arguments = parser.parse_args()
    harness.pin()
    header = ["Hastings", "NumPy", "Speed"]
    harness.print_header("A Gaussian process's density, then with its gradient", "Model", *header * 2)
    for form in harness.chosen(["language", *STAN_PROCESSES], arguments):
        for size in arguments.points:
            ours, theirs = time_process(size, form if form in STAN_PROCESSES else None)
            cells = [cell for pair in zip(ours, theirs, strict=True) for cell in compared(*pair)]
            harness.print_row(f"{size:,} points, {form}", *cells)
    harness.print_header("Square matrices", "Operation", *header)
    for name in harness.chosen(OPERATIONS, arguments):
        for size in arguments.sizes:
            harness.print_row(f"{name}, {size}", *compared(*time_operation(name, size)))


if __name__ == "__main__":
    main()
