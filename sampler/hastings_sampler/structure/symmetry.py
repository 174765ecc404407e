"""Axes of a target's variables that may all be reordered together, as a mixture's labels can."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice, product

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Target
from hastings_sampler.graph import Array, Node

_MOST_LABELS, _MOST_CANDIDATES = 32, 128


@dataclass(frozen=True)
class Symmetry:
    target: Target
    labels: int
    # For each variable, its axes that run over the labels.
    axes: tuple[tuple[int, ...], ...]

    @property
    def names(self) -> list[str]:
        return [
            variable.name for variable, axes in zip(self.target.variables, self.axes, strict=True) if axes
        ]

    def relabelled(self, position: Node, order: Node) -> Node:
        """Label k takes the values of label `order[k]`."""
        values = self.target.split(position)
        for variable, axes in zip(self.target.variables, self.axes, strict=True):
            for axis in axes:
                values[variable.name] = values[variable.name][(*[slice(None)] * axis, order)]
        return self.target.join(values)

    def coordinates(self, order: Array) -> Array:
        """The same, as indices of a position."""
        every = graph.data(np.arange(float(self.target.dimensions)))
        return np.asarray(self.relabelled(every, graph.data(order)).value, int)

    @property
    def by_label(self) -> Array:
        """As (label, coordinate), the places in a position that belong to one label alone."""
        parts = [np.empty((self.labels, 0), int)]
        for variable, axes in zip(self.target.variables, self.axes, strict=True):
            if axes:
                first = self.target.places[variable.name].start
                places = first + np.arange(variable.size).reshape(variable.shape)
                own = np.moveaxis(places, axes, range(len(axes)))[(np.arange(self.labels),) * len(axes)]
                parts.append(own.reshape(self.labels, -1))
        return np.concatenate(parts, axis=1)


def candidates(target: Target) -> Iterator[Symmetry]:
    """Those that the shapes allow, with the most axes first."""
    lengths = {length for variable in target.variables for length in variable.shape}
    for labels in sorted(lengths & set(range(2, _MOST_LABELS + 1))):
        choices = []
        for variable in target.variables:
            axes = [axis for axis, length in enumerate(variable.shape) if length == labels]
            choices.append([some for count in range(len(axes), -1, -1) for some in combinations(axes, count)])
        count = min(math.prod(map(len, choices)) - 1, _MOST_CANDIDATES)
        yield from (Symmetry(target, labels, axes) for axes in islice(product(*choices), count))
