"""A written model's predictions for new rows.

The model is lowered again with the new rows after its own. Summaries of the data, such as `mean(x)`, keep the
values that they had in the fit. A variable that grows, as by a new group, has its new elements drawn from its
`~`. Whatever else could make that wrong is caught by trying the result at some of the fit's draws.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import cycle
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Quantity
from hastings_sampler.density.variables import Variable, variable_input
from hastings_sampler.distributions import Distribution
from hastings_sampler.distributions.truncation import Truncated
from hastings_sampler.errors import SpecError, refuse
from hastings_sampler.graph import Array, Node, Random, Values
from hastings_sampler.language.scope import Scope
from hastings_sampler.language.site import Site
from hastings_sampler.language.source import Span
from hastings_sampler.language.syntax import Apply, Call
from hastings_sampler.observations import parts
from hastings_sampler.observations.base import Forecast, NewRows, spread
from hastings_sampler.observations.joining import Joined
from hastings_sampler.observations.means import mean_of
from hastings_sampler.observations.statements import Part, Recorded, Recorder, mapped
from hastings_sampler.observations.written import OfWritten
from hastings_sampler.targets.declarations import declared_data, declared_variables

_PREDICT = ("predict",)
_SUMMARIES = ("mean", "sd", "variance", "min", "max", "quantile")
_CATEGORIES = ("categorical", "ordered_logistic", "ordered_probit")


class _Summaries:
    """Notes the values of the summaries of data in one lowering, and gives them back in later ones."""

    def __init__(self) -> None:
        self._noted = defaultdict[Span, list[Node]](list)

    def noting(self, piece: Any) -> Any:
        def note(value: Node) -> Node:
            self._noted[piece.span].append(value)
            return value

        return _around(piece, note)

    def recalling(self, piece: Any) -> Any:
        """A function may meet other data on each call, and a loop's body is lowered any number of times."""
        noted = self._noted.get(piece.span, []) if isinstance(piece, Call) else []
        steady = all(np.array_equal(np.asarray(x.value), np.asarray(noted[0].value)) for x in noted)
        values = cycle(noted) if steady else iter(noted)
        return _around(piece, lambda value: x if (x := next(values, value)).shape == value.shape else value)


def _around(piece: Any, change: Callable[[Node], Node]) -> Any:
    if not (isinstance(piece, Call) and piece.function.name in _SUMMARIES):
        return piece
    return Apply(piece.span, piece.depth, lambda site, x: x if x.value is None else change(x), (piece,))


class OfModel(OfWritten):
    def forecast(self, rows: NewRows, random: Random) -> Forecast:
        if self.spec.model is None:
            return super().forecast(rows, random)
        if not rows.groups:
            raise refuse(("groups",), "Only a formula's group effects can be left out.")
        return _Forecaster(self, rows, random).forecast()


class _Forecaster:
    def __init__(self, model: OfModel, rows: NewRows, random: Random) -> None:
        self._model, self._rows, self._key = model, rows, random.fork().key
        self._summaries = _Summaries()
        recorder = Recorder(model.scope(model.given), model.unknown, lambda _: {"density": parts.log_density})
        self._fitted = model.whole(recorder.run(mapped(model.statements, self._summaries.noting)))
        if not self._fitted:
            raise refuse(_PREDICT, "The model has no data on the left of a `~`, so nothing can be predicted.")
        self._joined = Joined(model, spread(rows.data), self._fitted)

    def forecast(self) -> Forecast:
        quantities, densities = self._predicted(())
        found = self._rows.try_out({each.name: each.value for each in quantities} | densities)
        self._check_old_rows(found)
        if (lacking := self._joined.lacking) and self._matter(lacking, found):
            name = next((name for name in lacking if self._matter([name], found)), ", ".join(lacking))
            raise refuse(_PREDICT, f"The predictions depend on what the new rows lack: {name}.")
        for name, values in found.items():
            if name.startswith("observation") and np.isnan(values).all(axis=0).any():
                cause = "a new row is out of range, or new elements of a variable depend on each other"
                raise refuse(_PREDICT, f"Some of `{name}` is not a number: {cause}.")
        return Forecast(quantities, self._joined.new_levels)

    def _matter(self, lacking: Collection[str], found: Mapping[str, Array]) -> bool:
        other = self._rows.try_out({each.name: each.value for each in self._predicted(lacking)[0]})
        return not all(_alike(found[name], values) for name, values in other.items())

    def _check_old_rows(self, found: Mapping[str, Array]) -> None:
        fitted = self._rows.try_out({name: each.parts["density"] for name, each in self._fitted.items()})
        for name, before in fitted.items():
            if not _alike(before, found[f"#{name}"]):
                raise refuse(
                    _PREDICT,
                    f"With more rows, the model gives the fitted `{name}` another distribution, so it is "
                    "another model. Give what it computes from whole columns as numbers in its data.",
                )

    def _parts(self, grown: Mapping[str, Variable], name: str) -> dict[str, Part]:
        if name in grown:
            return {"draw": partial(_draw_within, grown[name])}
        chances = {str(k): partial(parts.chance, k) for k in range(_categories(self._fitted[name]))}
        return {"density": parts.log_density, "draw": parts.draw, **(chances or {"mean": parts.mean})}

    def _predicted(self, high: Collection[str]) -> tuple[list[Quantity], Values]:
        """The predictions, and the log densities of the fitted rows."""
        model, spec = self._model, self._joined.spec(high)
        variables, data = declared_variables(spec, declared_data(spec, None, model.limits), model.limits)
        pairs = [pair for pair in zip(model.target.variables, variables, strict=True) if _grew(*pair)]
        grown = {new.name: new for _, new in pairs}
        scope = model.scope(
            data.plus({each.name: variable_input(each) for each in variables}), Random(self._key)
        )
        recorder = Recorder(scope, model.unknown, partial(self._parts, grown))
        recorded = recorder.run(mapped(model.statements, self._summaries.recalling), grown)
        quantities = list(self._quantities(scope, recorded))
        densities = {
            f"#{name}": recorded[name].parts["density"][tuple(map(slice, each.values.shape))]
            for name, each in self._fitted.items()
        }
        nodes = graph.substitute_named(
            {x.name: x.value for x in quantities} | densities, _filled(pairs, recorded)
        )
        return [replace(x, value=nodes[x.name]) for x in quantities], {x: nodes[x] for x in densities}

    def _quantities(self, scope: Scope, recorded: Mapping[str, Recorded]) -> Iterator[Quantity]:
        sound = scope.sound
        names = [name for name, x in self._fitted.items() if recorded[name].values.size > x.values.size]
        if not names:
            raise refuse(_PREDICT, "The new rows add to none of the data on the left of a `~`.")
        for number, name in enumerate(names):
            own, new = recorded[name], slice(len(self._fitted[name].values), None)
            if not own.seen[new].all():
                message = (
                    f"The `~` on `{name}` doesn't reach every new row. For a loop's end, write `len(...)`."
                )
                raise refuse(_PREDICT, message)
            ending = f"_{name if name.isidentifier() else number}" * (len(names) > 1)
            found = {
                part: graph.where(sound, node[new], np.nan) for part, node in own.parts.items() if node.shape
            }
            if count := _categories(own):
                chances = graph.stack([found[str(k)] for k in range(count)])
                axes = (*[None] * own.values.ndim, own.levels or None)
                yield Quantity(
                    f"prediction{ending}", graph.transpose(chances, (*range(1, chances.ndim), 0)), axes=axes
                )
            elif all(mean_of(each) is not None for each in own.distributions):
                yield Quantity(f"prediction{ending}", found["mean"])
            yield Quantity(f"observation{ending}", found["draw"], own.discrete)


def _alike(a: Array, b: Array) -> bool:
    return np.allclose(a, b, rtol=1e-7, atol=1e-12, equal_nan=True)


def _categories(recorded: Recorded) -> int:
    return max(
        (int(x.variable("").upper) + 1 for x in recorded.distributions if x.name in _CATEGORIES), default=0
    )


def _grew(old: Variable, new: Variable) -> bool:
    return (old.shape, old.axes) != (new.shape, new.axes)


def _cannot_draw(variable: Variable) -> SpecError:
    message = (
        f"The new rows need new elements of `{variable.name}`, and the model doesn't say how to draw them."
    )
    return refuse(
        _PREDICT, f"{message} Each needs a `~` of its own, and no type or bound that ties it to others."
    )


def _draw_within(variable: Variable, site: Site, x: Node, distribution: Distribution) -> Node:
    own = distribution.variable("")
    if variable.lowers is not None or variable.uppers is not None or variable.type != own.type:
        raise _cannot_draw(variable)
    if variable.lower > own.lower or variable.upper < own.upper:
        distribution = Truncated(
            distribution, *(x if np.isfinite(x) else None for x in (variable.lower, variable.upper))
        )
    return parts.draw(site, x, distribution)


def _old_places(old: Variable, new: Variable) -> Array:
    """For each element of the grown variable its flat position in the fitted one, or -1."""
    along = []
    for axis, (before, after) in enumerate(zip(old.shape, new.shape, strict=True)):
        labels = [
            (each.axes and each.axes[axis]) or range(size) for each, size in ((old, before), (new, after))
        ]
        numbers = {label: number for number, label in enumerate(labels[0])}
        along.append([numbers.get(label, -1) for label in labels[1]])
    numbered = np.pad(np.arange(old.size).reshape(old.shape), (0, 1), constant_values=-1)
    return numbered[np.ix_(*along)]


def _filled(pairs: list[tuple[Variable, Variable]], recorded: Mapping[str, Recorded]) -> dict[Node, Node]:
    """For each grown variable's input: its fitted elements, and draws of the others."""
    by_input = {variable_input(new): (old, new) for old, new in pairs}
    places = {node: _old_places(*pair) for node, pair in by_input.items()}
    for node, (_, new) in by_input.items():
        own, fresh = recorded.get(new.name), places[node] < 0
        # A vector that is drawn whole can't be partly old.
        if (
            own is None
            or not own.seen[fresh].all()
            or own.firsts[fresh].sum() * own.seen.sum() != own.firsts.sum() * fresh.sum()
        ):
            raise _cannot_draw(new)
    draws = {node: recorded[new.name].parts["draw"] for node, (_, new) in by_input.items()}
    needs = {
        node: [x for x in graph.ordered([draw]) if x in draws and x is not node]
        for node, draw in draws.items()
    }
    filled: dict[Node, Node] = {}
    try:
        for node in TopologicalSorter(needs).static_order():
            is_new = graph.data(places[node] < 0)
            fitted = graph.gather(graph.flatten(variable_input(by_input[node][0])), graph.data(places[node]))
            (draw,) = graph.substitute([draws[node]], filled | {node: graph.where(is_new, np.nan, fitted)})
            filled[node] = graph.where(is_new, draw, fitted)
    except CycleError:
        raise _cannot_draw(pairs[0][1]) from None
    return filled
