"""Evaluations a second of one vectorised NumPy log density, by a Gaussian walk here and by emcee."""

import numpy as np

import hastings_sampler
from benchmarks import harness
from benchmarks.harness import number

DIMENSIONS = 4
_generator = np.random.default_rng(0)
DESIGN, OUTCOMES = _generator.normal(size=(500, DIMENSIONS)), _generator.integers(2, size=500)


def normal(x):
    return -0.5 * (x * x).sum(axis=1)


def logistic(x):
    linear = x @ DESIGN.T
    return linear @ OUTCOMES - np.log1p(np.exp(linear)).sum(axis=1) + normal(x)


def compare(function, chains, steps):
    import emcee

    starts = np.random.default_rng(1).normal(0, 0.1, (chains, DIMENSIONS))
    spec = {
        "target": {"function": function, "variables": [{"name": "x", "shape": [DIMENSIONS]}]},
        "proposal": {"kind": "gaussian", "scale": 0.1},
        "start": starts,
        "burn_in": 0,
        "draws": steps,
    }

    def by_emcee():
        # Its Gaussian move evaluates all walkers in one call, where its default makes two.
        move = emcee.moves.GaussianMove(0.01)
        emcee.EnsembleSampler(chains, DIMENSIONS, function, moves=move, vectorize=True).run_mcmc(
            starts, steps
        )

    runs = (lambda: hastings_sampler.sample(spec), by_emcee)
    return [chains * steps / harness.best_time(run, patience=5)[0] / 1e6 for run in runs]


def main():
    harness.pin()
    harness.print_header(
        "Millions of evaluations a second.", "Target", "Chains", "hastings", "emcee", "Ratio"
    )
    for function in (normal, logistic):
        for chains in (8, 64, 1024):
            ours, theirs = compare(function, chains, 100_000 // chains)
            harness.print_row(function.__name__, chains, number(ours), number(theirs), number(ours / theirs))


if __name__ == "__main__":
    main()
