"""A probability that is given by its log and the log of its complement."""

import numpy as np

from hastings_sampler.graph.elementwise import function
from hastings_sampler.graph.exponential import exp
from hastings_sampler.graph.node import Node


@function(lambda log_p, log_q: np.exp(log_p) + np.zeros_like(log_q), lambda p, *logs: (p, 0), cost=24)
def probability(log_p: Node, log_q: Node) -> Node:
    """p, from log(p) and log(1 - p). Logs of p, of 1 - p and of differences then come from those two."""
    return exp(log_p)
