"""A written model's observations are the data on the left of its `~`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.density.target import Target
from hastings_sampler.errors import SpecError, refuse
from hastings_sampler.graph import Random
from hastings_sampler.language import syntax
from hastings_sampler.language.budget import BuildBudget
from hastings_sampler.language.loops import changed_by
from hastings_sampler.language.names import Names
from hastings_sampler.language.programs import lower_statements
from hastings_sampler.language.scope import Scope
from hastings_sampler.language.source import Source
from hastings_sampler.language.syntax import Increment, Sampling, Statement
from hastings_sampler.observations import parts
from hastings_sampler.observations.base import LOG_LIKELIHOOD, Named, Observations, Observed
from hastings_sampler.observations.statements import (
    Part,
    Recorded,
    Recorder,
    is_data,
    left_side,
    mapped,
    names_in,
)
from hastings_sampler.observations.terms import doubtful
from hastings_sampler.targets.written import target_of


class OfWritten(Observations):
    how_to_observe: ClassVar = "Put its data on the left of a `~`, or assign `log_lik` a value for each row."
    how_to_replicate: ClassVar = "Put its data `y` on the left of a `~`, or name a derived `y_rep`."

    @cached_property
    def source(self) -> Source:
        return Source(self.text, ("target", "model"))

    @cached_property
    def statements(self) -> Sequence[Statement]:
        from hastings_sampler.language.parser import parse_model

        return parse_model(self.source, self.limits.max_nesting)

    @cached_property
    def given(self) -> Names:
        """The data and the variables."""
        return Names(self.target.names).without(changed_by(self.statements))

    @cached_property
    def unknown(self) -> set[str]:
        """The names that data don't decide."""
        names, assigned = self.target.names, changed_by(self.statements)
        varying = {name for name in assigned if name not in names or names[name].value is None}
        return varying | {variable.name for variable in self.target.variables}

    def scope(self, given: Names, random: Random | None = None) -> Scope:
        return Scope(self.source, BuildBudget(self.limits), given, random)

    def _observed(self, wanted: Mapping[str, Part], random: Random | None = None) -> dict[str, Recorded]:
        recorder = Recorder(self.scope(self.given, random), self.unknown, lambda name: wanted)
        return {name: each for name, each in recorder.run(self.statements).items() if each.seen.any()}

    def data(self) -> list[Observed]:
        with suppress(SpecError):
            if found := self._observed({}):
                return [_of_values(name, each, "value") for name, each in found.items()]
        return super().data()

    def whole(self, recorded: dict[str, Recorded]) -> dict[str, Recorded]:
        """These observations, unless a `target +=` may be a part of their likelihood, as for censoring."""
        for each in doubtful(self._without_likelihood, self._data) if recorded else ():
            if isinstance(each, Increment):
                message = (
                    "With this, the `~` on data may not be the whole likelihood. Truncate with `T[lower, "
                    "upper]`, or give `log_lik` a value for each row and add it to the target. If this is a "
                    "part of the prior, write `log_prior = ...` and `target += log_prior`."
                )
                raise self.source.error(each.span, message)
        return recorded

    def log_likelihoods(self, named: Named) -> list[Observed]:
        """Its own `log_lik` comes first."""
        has_own = any(name in named or name in self.target.names for name in LOG_LIKELIHOOD)
        found = {} if has_own else self.whole(self._observed({"density": parts.log_density}))
        return [_of_densities(*each) for each in found.items()] or super().log_likelihoods(named)

    def replicates(self, named: Named, random: Random) -> list[Observed]:
        """Its own `y_rep` comes first."""
        if any(name.lower().endswith("rep") for name in named):
            with suppress(SpecError):
                return super().replicates(named, random)
        found = self.whole(self._observed({"draw": parts.draw}, random))
        return [_of_values(*each, "draw") for each in found.items()] or super().replicates(named, random)

    def prior(self) -> Target:
        kept = self._without_likelihood
        for each in doubtful(kept, self._data):
            message = (
                "This may be of the prior or of the likelihood. Write a prior as `variable ~ ...` or "
                "`target += log_prior`, and a likelihood as `data ~ ...` or `target += log_lik`."
            )
            raise self.source.error(each.span, message)
        if _count_terms(kept) == _count_terms(self.statements):
            message = "The model has no `~` on data and no `target += log_lik`, so nothing can be left out."
            raise refuse(("prior_only",), message)
        lower_statements(scope := self.scope(self.given), kept)
        built, target = target_of(scope, self.target.variables), self.target
        return replace(built, names=target.names, settings=target.settings, derived=target.derived)

    @property
    def _data(self) -> set[str]:
        return set(self.given) - self.unknown

    @cached_property
    def _without_likelihood(self) -> list[Statement]:
        def change(outermost: Statement, piece: Any) -> Any:
            if isinstance(piece, Sampling) and not isinstance(outermost, syntax.Definition):
                goes = is_data(left_side(piece, outermost), outermost, self.unknown)
            else:
                goes = isinstance(piece, Increment) and bool(names_in(piece.value) & set(LOG_LIKELIHOOD))
            return syntax.Block(piece.span, 0, ()) if goes else piece

        return [mapped(each, partial(change, each)) for each in self.statements]


def _count_terms(statements: Sequence[Statement]) -> int:
    return sum(isinstance(each, Sampling | Increment) for each in syntax.flattened(statements))


def _of_values(name: str, recorded: Recorded, part: str) -> Observed:
    node, values = recorded.parts[part], recorded.values
    if recorded.seen.all():
        return Observed(name, values, node, None, recorded.levels, recorded.discrete)
    places = np.flatnonzero(recorded.seen)
    some = graph.gather(graph.flatten(node), graph.data(places))
    return Observed(
        name, values.ravel()[places], some, (places, values.shape), recorded.levels, recorded.discrete
    )


def _of_densities(name: str, recorded: Recorded) -> Observed:
    whole = _of_values(name, recorded, "density")
    if (recorded.seen == recorded.firsts).all():
        return whole
    places = np.flatnonzero(recorded.firsts)
    firsts = graph.gather(graph.flatten(recorded.parts["density"]), graph.data(places))
    return replace(whole, node=firsts, part=(places, recorded.values.shape))
