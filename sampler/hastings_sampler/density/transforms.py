"""A target's continuous variables as one vector of free reals, and its density over those."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.density.bijections import Bijection
from hastings_sampler.density.cancellation import Anchored, without_cancellation
from hastings_sampler.density.located import Linked, Located, located
from hastings_sampler.density.target import Target
from hastings_sampler.density.variables import Variable, inputs_of, variable_input
from hastings_sampler.graph import Array, Node, Shape, Values

# Measured from a bound this far away, a value near zero would lose its digits. Rejection enforces it instead.
FAR_BOUND = 1e6


def stack_shape(variable: Variable) -> Shape:
    """Its shape with the leading axes as one."""
    return variable.size // math.prod(variable.event), *variable.event


def free_shape(variable: Variable) -> Shape:
    if not (variable.size and variable.event):
        return (variable.size,)
    return stack_shape(variable)[0], int(variable.constraint.independent(variable.event).sum())


@dataclass(frozen=True, eq=False)
class Piece:
    """A variable, or some elements of a real one, with its own map, which may read `variable_input`s."""

    variable: Variable
    bijection: Bijection
    # In the flattened variable, with the shape that the map acts on. None is all of it, as a stack of events.
    places: Array | None = None
    # The coordinates of the position that `forward` reads.
    parents: Array = field(default_factory=lambda: np.empty(0, int))

    @property
    def elements(self) -> Array:
        return np.arange(self.variable.size) if self.places is None else self.places.ravel()

    @cached_property
    def _run(self) -> slice | None:
        """Its places, if they follow one another."""
        places = self.elements
        return slice(int(places[0]), int(places[-1]) + 1) if (np.diff(places) == 1).all() else None

    def read(self, whole: Node, stack: Shape) -> Node:
        if self.places is None:
            return graph.reshape(whole, stack)
        return graph.reshape(graph.flatten(whole)[self._run or self.elements], self.places.shape)

    def written(self, whole: Node, part: Node) -> Node:
        flat, part = graph.flatten(whole), graph.flatten(part)
        if self._run:
            flat = graph.concatenate([flat[: self._run.start], part, flat[self._run.stop :]])
        else:
            flat = graph.scatter(flat, [self.elements], part)
        return graph.reshape(flat, whole.shape)


def _fitted(node: Node, variable: Variable, places: Array | None) -> Node:
    """A bound, offset or multiplier, for those of the variable's elements."""
    if not node.shape:
        return node
    flat = graph.flatten(graph.broadcast(node, variable.shape))
    return graph.reshape(flat, stack_shape(variable)) if places is None else flat[places]


def _usable(node: Node, held: frozenset[Node]) -> bool:
    """Discrete variables move while the free coordinates stand still, so no map may read them."""
    return node.value is not None or not inputs_of([node]) & held


def mapped_bounds(variable: Variable, held: frozenset[Node], places: Array | None) -> list[Node | None]:
    """The lower and upper bounds that a map is to keep. Rejection enforces the others."""
    known = variable.known_limits
    reach, bounds = np.where((known[0] < 0) & (known[1] > 0), FAR_BOUND, np.inf), list[Node | None]()
    for node, ends, far in zip(variable.limits, known, (-np.inf, np.inf), strict=True):
        ends = np.where(abs(ends) < reach, ends, far)
        ends = ends.reshape(stack_shape(variable)) if places is None else ends[places]
        if node.value is None and _usable(node, held):
            bounds.append(_fitted(node, variable, places))
        else:
            alike = (ends == ends.flat[0]).all()
            bounds.append(None if np.isinf(ends).all() else graph.data(ends.flat[0] if alike else ends))
    return bounds


def declared_map(variable: Variable, held: frozenset[Node], places: Array | None) -> Bijection:
    lower, upper = mapped_bounds(variable, held, places)
    location, scale = (
        _fitted(node, variable, places) if node is not None and _usable(node, held) else graph.constant(plain)
        for node, plain in ((variable.offset, 0.0), (variable.multiplier, 1.0))
    )
    if variable.offset is None and variable.multiplier is None:
        return variable.constraint.bijection(variable.event, lower, upper)
    return located(location, scale, lower, upper)


def _in_order(pieces: list[Piece], target: Target) -> list[Piece]:
    """Each after those that it reads."""
    ordered, pending = list[Piece](), np.zeros(target.dimensions, bool)

    def mark(piece: Piece, waits: bool) -> None:
        pending[target.places[piece.variable.name].start + piece.elements] = waits

    for piece in pieces:
        mark(piece, True)
    while pieces:
        waiting = list[Piece]()
        for piece in pieces:
            mark(piece, waits := bool(pending[piece.parents].any()))
            (waiting if waits else ordered).append(piece)
        assert len(waiting) < len(pieces), "the maps read each other in a circle"
        pieces = waiting
    return ordered


class Unconstrained:
    """Discrete variables are held apart. `pieces` take the place of the declared maps for their elements."""

    def __init__(self, target: Target, pieces: Sequence[Piece] = ()) -> None:
        self.target = target = target.narrowed
        # Where each continuous variable's free coordinates lie.
        self.places: dict[Variable, slice] = {}
        self.dimensions, declared = 0, []
        for variable in (each for each in target.variables if not each.discrete):
            start, self.dimensions = self.dimensions, self.dimensions + math.prod(free_shape(variable))
            self.places[variable] = slice(start, self.dimensions)
            taken = [piece.elements for piece in pieces if piece.variable == variable]
            rest = np.setdiff1d(np.arange(variable.size), np.concatenate(taken)) if taken else None
            if self.dimensions > start and (rest is None or rest.size):
                bijection = declared_map(variable, target.discrete_inputs, rest)
                declared.append(Piece(variable, bijection, rest, target.coordinates_read(variable.parents)))
        self._pieces = _in_order([*declared, *pieces], target)
        self._free = graph.placeholder("free coordinates", (self.dimensions,))
        # Which free coordinates are angles, and which are logs of something.
        self.periodic, self.logarithmic = np.zeros((2, self.dimensions), bool)
        for piece in self._pieces:
            shape, at = free_shape(piece.variable), slice(None) if piece.places is None else piece.places
            place, bijection = self.places[piece.variable], piece.bijection
            self.periodic[place].reshape(shape)[at] = bijection.periodic(shape[-1])
            self.logarithmic[place].reshape(shape)[at] = bijection.logarithmic(shape[-1])

    def _own(self, piece: Piece, free: Node) -> Node:
        return piece.read(free[self.places[piece.variable]], free_shape(piece.variable))

    @cached_property
    def _constrained(self) -> tuple[Values, Node]:
        values, total = {}, graph.constant(0.0)
        for variable, place in self.places.items():
            fixed = place.start == place.stop
            values[variable.name] = (
                graph.data(variable.constants.reshape(variable.shape))
                if fixed
                else graph.zeros(variable.shape)
            )
        for piece in self._pieces:
            value, log_jacobian = map(graph.as_node, piece.bijection.forward(self._own(piece, self._free)))
            if piece.parents.size:
                value, log_jacobian = (self.target.at(node, values) for node in (value, log_jacobian))
            values[piece.variable.name] = piece.written(values[piece.variable.name], value)
            total += log_jacobian
        return values, total

    def constrain(self, free: Node) -> tuple[Values, Node]:
        """The continuous variables by name, and the log Jacobian. Rounding can put a value on its bound."""
        values, total = self._constrained
        *found, total = graph.substitute([*values.values(), total], {self._free: free[: self.dimensions]})
        return dict(zip(values, found, strict=True)), total

    def unconstrain(self, position: Node) -> Node:
        values = self.target.split(position)
        free = {variable: graph.zeros((at.stop - at.start,)) for variable, at in self.places.items()}
        for piece in self._pieces:
            part = piece.bijection.inverse(
                piece.read(variable_input(piece.variable), stack_shape(piece.variable))
            )
            free[piece.variable] = piece.written(free[piece.variable], part)
        return self.target.at(graph.concatenate([graph.zeros((0,)), *free.values()]), values)

    @cached_property
    def _formula(self) -> Node:
        """Over the variables' inputs, and over the free coordinates where those keep more digits."""
        anchored: dict[Node, Anchored] = {}
        for rank, piece in enumerate(self._pieces):
            node, bijection = variable_input(piece.variable), piece.bijection
            if isinstance(bijection, Linked):
                node, bijection = bijection.link(node), bijection.inner
            if isinstance(bijection, Located):
                free = self._own(piece, self._free)
                anchor, deviation = (graph.broadcast(part, free.shape) for part in bijection.parts(free))
                if anchor.value is None or anchor.value.any():
                    old = anchored.get(node) or Anchored(node, graph.zeros(node.shape), rank)
                    parts = piece.written(old.anchor, anchor), piece.written(old.deviation, deviation)
                    anchored[node] = Anchored(*parts, rank)
        if not anchored:
            return self.target.formula
        return self.target.rewritten(lambda formula: without_cancellation(formula, anchored))

    def point(self, free: Node, discrete: Values | None = None) -> Values:
        """The "position" at these free coordinates and discrete variables, and two log densities there.

        "log_density" is that of the free coordinates, which has the Jacobian, and "declared_density" is the
        target's own. Both are -inf outside the constraints.
        """
        values, log_jacobian = self.constrain(free)
        values |= discrete or {}
        given = {variable_input(variable): values[variable.name] for variable in self.target.variables}
        given[self._free] = free[: self.dimensions]
        inside, formula = graph.substitute([self.target.inside, self._formula], given)
        return {
            "position": self.target.join(values),
            "log_density": graph.where(inside, formula + log_jacobian, -np.inf),
            "declared_density": graph.where(inside, formula, -np.inf),
        }
