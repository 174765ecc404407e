"""A small table, and ways to read a formula's graphs."""

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Random
from tests.sampler.language.building import build

KEY = Random(graph.placeholder("key", kind="integer"))
_RANDOM, _ROWS = np.random.default_rng(1), 72
DATA = {
    "y": _RANDOM.normal(size=_ROWS),
    "x": _RANDOM.normal(size=_ROWS),
    "z": _RANDOM.uniform(1, 5, _ROWS),
    "a": np.tile(["p", "q", "r"], 24),
    "b": np.tile(np.repeat(["u", "v"], 3), 12),
    "g": np.repeat(np.arange(301, 307), 12),
    "k": _RANDOM.integers(1, 4, _ROWS),
}


def fitted(formula, more=None, **fields):
    return build(formula=formula, data=DATA | (more or {}), **fields)


def value_at(target, node, position, times=None):
    """Or its values for that many keys."""
    at = target.at(node, target.split(graph.data(np.asarray(position, float))))
    keys = graph.stream_keys(1, "test", range(times or 1))
    found = graph.evaluate({"it": at}, {"key": keys})["it"]
    return np.broadcast_to(found, (times, *at.shape)) if times else found[0]
