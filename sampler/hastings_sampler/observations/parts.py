"""What can be recorded of a value and its distribution. Each is an array in the value's shape."""

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions import Distribution
from hastings_sampler.graph import Node
from hastings_sampler.language.site import Site
from hastings_sampler.observations.means import mean_of


def log_density(site: Site, x: Node, distribution: Distribution) -> Node:
    """Each element of a vector has the whole vector's."""
    density = distribution.log_density(x)
    return graph.broadcast(graph.reshape(density, density.shape + (1,) * len(distribution.event)), x.shape)


def draw(site: Site, x: Node, distribution: Distribution) -> Node:
    return distribution.draw(site.random, x.shape[: x.ndim - len(distribution.event)])


def mean(site: Site, x: Node, distribution: Distribution) -> Node:
    found = mean_of(distribution)
    return graph.broadcast(np.nan if found is None else found, x.shape)


def chance(category: int, site: Site, x: Node, distribution: Distribution) -> Node:
    return graph.exp(distribution.log_density(graph.broadcast(float(category), x.shape)))
