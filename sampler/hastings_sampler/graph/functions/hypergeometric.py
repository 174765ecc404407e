"""Hypergeometric functions, by their series. Where that can't give ten digits, the result is NaN."""

import numpy as np

from hastings_sampler.graph import arrays
from hastings_sampler.graph.elementwise import equal, where
from hastings_sampler.graph.functions.powers import power
from hastings_sampler.graph.loops import Values, while_loop
from hastings_sampler.graph.node import Node

_MOST_TERMS = 100_000


def hypergeometric(a: Node, b: Node, z: Node) -> Node:
    """pFq, for vectors of upper and lower parameters and one number z."""
    # A term may be small for a while and then grow, until every factor has passed through zero.
    turned = -arrays.min(arrays.concatenate([a, b]))

    def add_term(k: Node, carried: Values) -> Values:
        ratio = arrays.prod(a + k) / arrays.prod(b + k) * z / (k + 1.0)
        term, total = carried["term"] * ratio, carried["sum"] + carried["term"]
        rest_is_small = abs(carried["term"]) <= 1e-17 * abs(total) * (1.0 - abs(ratio))
        going = ~(rest_is_small & (k > turned) | equal(term, 0.0)) & (abs(term) < np.inf)
        return {"term": term, "sum": total, "sizes": carried["sizes"] + abs(term), "going": going}

    start = {"term": 1.0, "sum": 0.0, "sizes": 1.0, "going": True}
    end = while_loop(lambda carried: carried["going"], start, add_term, limit=_MOST_TERMS, typical=50)
    return where(~end["going"] & (end["sizes"] < 1e5 * abs(end["sum"])), end["sum"], np.nan)


def hypergeometric_2f1(a: Node, b: Node, c: Node, z: Node) -> Node:
    """Pfaff's transformation turns a negative z into one in (0, 1), with the smaller of a and b kept."""
    less, more, negative = where(a < b, a, b), where(a < b, b, a), z < 0.0
    upper = arrays.stack([less, where(negative, c - more, more)])
    series = hypergeometric(upper, c[None], where(negative, z / (z - 1.0), z))
    return where(negative, power(1.0 - z, -less), 1.0) * series
