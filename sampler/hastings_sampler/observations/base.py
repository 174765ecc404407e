"""What any target can say of its observations, by the names `log_lik` and `y_rep`."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Quantity, Target
from hastings_sampler.errors import refuse
from hastings_sampler.graph import Array, Node, Random, Shape, Values
from hastings_sampler.language.names import FlawedColumnError, Names
from hastings_sampler.limits import Limits
from hastings_sampler.table import Column, Table
from hastings_sampler.targets.spec import TargetSpec

LOG_LIKELIHOOD = ("log_lik", "log_likelihood")
# A name that is the first argument of a log density, or is on the left of a `~`.
_MEASURED = re.compile(r"_(?:lu?p[dm]f|(?:log)?pdf)\s*\(\s*(\w+)|\b(\w+)\s*(?:\[[^~;\n]{0,200}\])?\s*~")

# The derived and generated quantities of a fit, by name.
Named = Mapping[str, Quantity]


@dataclass(frozen=True)
class Observed:
    """Data that a model gives a distribution, and what it computes of them for each draw."""

    name: str
    # None if the model doesn't show which data they are.
    values: Array | None
    # Log likelihoods or replicates, over the variables' inputs.
    node: Node = field(default_factory=lambda: graph.constant(np.nan))
    # If the node is for only some elements of the array of this name, their flat positions and its shape.
    part: tuple[Array, Shape] | None = None
    levels: tuple[str, ...] = ()
    # None for a log likelihood that the target computes itself, which may be of anything.
    discrete: bool | None = False
    # For each value: -1 if it is an upper limit, 1 if it is a lower one, and otherwise 0.
    censored: Array | None = None


def values_of(data: Array | Column) -> Array:
    return data.values if isinstance(data, Column) else data


def spread(data: Mapping[str, Array | Column]) -> dict[str, Array | Column]:
    """With each single value repeated for every row."""
    sizes = {name: values_of(each).shape[:1] for name, each in data.items()}
    first = np.zeros(max([size[0] for size in sizes.values() if size], default=1), int)
    single = {name: data[name] for name, size in sizes.items() if size in ((), (1,))}
    return {
        **data,
        **{
            name: x.take(first) if isinstance(x, Column) else np.atleast_1d(x)[first]
            for name, x in single.items()
        },
    }


@dataclass(frozen=True)
class NewRows:
    # By name, as a spec's data or a table holds them.
    data: Mapping[str, Array | Column]
    # Whether group effects count.
    groups: bool
    # Gives the values of some nodes at a few of the fit's draws, along a new first axis.
    try_out: Callable[[Values], dict[str, Array]]


@dataclass(frozen=True)
class Forecast:
    quantities: list[Quantity]
    # By column, the levels that the fit didn't have.
    new_levels: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Observations:
    """Each method raises SpecError, with what to write, if the target doesn't serve it."""

    target: Target
    spec: TargetSpec
    table: Table | None
    limits: Limits

    how_to_observe: ClassVar = 'Write it as a "model" with `~` on its data, or name a derived `log_lik`.'
    how_to_replicate: ClassVar = 'Write it as a "model" with `~` on data `y`, or name a derived `y_rep`.'

    @property
    def text(self) -> str:
        spec = self.spec
        lines = self.target.settings.get("model", ())
        return spec.stan or spec.model or spec.log_density or spec.density or "\n".join(lines)

    def data(self) -> list[Observed]:
        """Empty if none are found."""
        return self._measured_in(self.text)

    def column_of(self, observed: Observed) -> Column | None:
        """A column whose rows are those of these data."""
        names = Names(self.target.names)
        found = (names.meaning(word).column for word in re.findall(r"\w+", observed.name) if word in names)
        return next(filter(None, found), None)

    def log_likelihoods(self, named: Named) -> list[Observed]:
        names = self.target.names
        names = {
            x: named[x].value if x in named else names[x] for x in LOG_LIKELIHOOD if x in named or x in names
        }
        if (name := next((name for name in LOG_LIKELIHOOD if name in names), None)) is None:
            raise refuse(("target",), f"The target has no pointwise log likelihood. {self.how_to_observe}")
        node = graph.convert(names[name], "real")
        own = "\n".join(
            line for line in re.split(";" if self.spec.stan else "[;\n]", self.text) if name in line
        )
        found = [
            each
            for each in self._measured_in(own) or self.data()
            if each.values is not None and node.size in (each.values.size, *each.values.shape[:1])
        ]
        return [replace(found[0] if len(found) == 1 else Observed(name, None), node=node, discrete=None)]

    def replicates(self, named: Named, random: Random) -> list[Observed]:
        data, found = self.data(), []
        folded = {name.lower(): each.value for name, each in named.items()}
        for each in data:
            stems = [each.name.lower(), *["y"] * (len(data) == 1)]
            nodes = [
                folded[name] for stem in stems for name in (f"{stem}_rep", f"{stem}rep") if name in folded
            ]
            if nodes and each.values is not None and nodes[0].shape == each.values.shape:
                found.append(replace(each, node=nodes[0]))
        if not found:
            raise refuse(("target",), f"The target has no replicates of its data. {self.how_to_replicate}")
        return found

    def forecast(self, rows: NewRows, random: Random) -> Forecast:
        message = (
            'Only a formula, a Stan program or a "model" with `~` on its data can predict. Use "derived".'
        )
        raise refuse(("predict",), message)

    def prior(self) -> Target:
        """The same variables, without the likelihood."""
        message = 'Only in a formula, or a "model" with `~` on its data, can the prior be told apart.'
        raise refuse(("prior_only",), message)

    def _measured_in(self, text: str) -> list[Observed]:
        names, found = self.target.names, []
        for name in dict.fromkeys(first or second for first, second in _MEASURED.findall(text)):
            with suppress(FlawedColumnError):
                if name in names and (values := names[name].value) is not None and values.size:
                    replicate = re.search(rf"\bint\b[^;]*\b{name}_?rep\b", self.spec.stan or "")
                    found.append(Observed(name, values.astype(float), discrete=bool(replicate)))
        return found
