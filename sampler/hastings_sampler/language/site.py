"""What a builder that a front end has resolved may ask of the place where it is called."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Latent
from hastings_sampler.distributions import Distribution
from hastings_sampler.graph import Node, Random, Shape
from hastings_sampler.language import ragged
from hastings_sampler.language.scope import Scope, stand_in
from hastings_sampler.language.source import Span


@dataclass(frozen=True)
class Site:
    """Its checks count only where the branches around it are taken."""

    scope: Scope
    span: Span

    @property
    def random(self) -> Random:
        if self.scope.random is None:
            raise ValueError('Random draws are only for a proposal\'s "draw" and for "derived".')
        return self.scope.random

    @property
    def active(self) -> Node:
        return self.scope.active

    def allow(self, shape: Shape, work: float = 0) -> None:
        self.scope.budget.allow(self.span, shape, work)

    def reject_unless(self, holds: Node, reason: str) -> None:
        self.scope.check(self.span, holds, "zero", reason)

    def insist(self, holds: Node, reason: str) -> None:
        self.scope.insist(self.span, holds, reason)

    def total(self) -> Node:
        """The log density so far."""
        scope = self.scope
        if scope.iterations.counters or scope.iterations.open:
            message = "The log density so far can't be read inside a loop this long."
            raise ragged.RaggedError(self.span, [stand_in("total")], message)
        return sum((term.value for term in scope.terms if term.effect == "add"), graph.constant(0.0))

    def sample(self, x: Node, distribution: Distribution) -> Node:
        """The log density of each element of x. The sampler is told that this is how x is drawn."""
        density = distribution.log_density(x)
        self.note(x, distribution)
        return density

    def note(self, x: Node, distribution: Distribution) -> None:
        scope = self.scope
        if scope.is_plain:
            scope.sampled.append((x, distribution))
        whole = np.broadcast_shapes(x.shape, distribution.shape) == x.shape
        if distribution.location_and_scale and whole and scope.active.value:
            location, scale = (getattr(distribution, name) for name in distribution.location_and_scale)
            if scale.varying and (x.varying or scope.is_plain):
                scope.latents.append(Latent(x, location, scale))

    def function(self, name: str, *, closed: bool = False) -> Callable[..., Node]:
        """A defined function. If `closed`, it leaves nothing in the scope, and is NaN where a check fails."""
        callee = self.scope.function(name)
        assert callee is not None

        def call(*arguments: Node) -> Node:
            scope = self.scope
            if closed:
                scope = replace(scope.inner({}, scope.iterations), random=None)
            value = ragged.tightened(scope.iterations, callee(scope, self.span, arguments)[0])
            if ragged.is_ragged(value):
                raise ragged.RaggedError(self.span, value.args[1:])
            value = graph.convert(value, "real")
            return graph.where(scope.sound, value, np.nan) if closed else value

        return call
