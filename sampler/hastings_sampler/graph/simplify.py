from hastings_sampler.graph.node import Node


def simplify(scalar: Node) -> Node:
    return scalar
