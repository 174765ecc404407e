"""Chains made without the sampler, whose faults are known, and a way to check them."""

import math

import numpy as np
from scipy.signal import lfilter

from hastings_sampler.diagnostics import Evidence, check_slice


def autoregression(seed, shape, correlation):
    """Stationary standard normal chains, whose autocorrelation time is (1 + c) / (1 - c)."""
    noise = np.random.default_rng(seed).standard_normal(shape)
    noise[:, 1:] *= math.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise, axis=1)


def with_rejections(seed, draws, acceptance):
    """Repeats whole draws, as a chain does when it rejects a candidate."""
    chains, length, _ = draws.shape
    moves = np.random.default_rng(seed).random((chains, length)) < acceptance
    return draws[np.arange(chains)[:, None], np.maximum.accumulate(moves * np.arange(length), axis=1)]


def random_walk(log_density, starts, scale, length):
    """Metropolis chains in one dimension: (chain, draw, 1), and the evidence about them."""
    rng = np.random.default_rng(0)
    position = np.array(starts, dtype=float)
    draws = np.empty((len(position), length, 1))
    for step in range(length):
        candidate = position + scale * rng.standard_normal(len(position))
        accepted = -rng.exponential(size=len(position)) < log_density(candidate) - log_density(position)
        draws[:, step, 0] = position = np.where(accepted, candidate, position)
    rates = (np.diff(draws[:, :, 0]) != 0).mean(axis=1).tolist()
    return draws, {"acceptance_rates": rates, "steps": length, "proposal": "gaussian", "random_walk": True}


def job_of(draws, log_density=None, **known):
    chains, length, columns = draws.shape
    if log_density is None:
        log_density = np.zeros((chains, length))
    stored = np.concatenate([draws, log_density[:, :, None]], axis=2)
    stored.flags.writeable = False
    known = {"discrete": [False] * columns, "variables": columns, **known}
    evidence = Evidence([f"x{index}" for index in range(columns)], chains=chains, draws=length, **known)
    return evidence, lambda columns, draws: stored[:, draws.start : draws.stop, columns.start : columns.stop]


def summarise(draws, log_density=None, **known):
    return check_slice(*job_of(draws, log_density, **known), None, seconds=math.inf)


def findings(draws, **known):
    return {finding["code"]: finding["message"] for finding in summarise(draws, **known)["findings"]}
