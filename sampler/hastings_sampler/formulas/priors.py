"""A regression's parameters, with their default priors and those that replace them by name."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hastings_sampler.errors import Location, refuse, suggest
from hastings_sampler.formulas.families import shown
from hastings_sampler.formulas.frame import Frame, literal
from hastings_sampler.graph import Array
from hastings_sampler.language.budget import check_length
from hastings_sampler.language.parser import parse_model
from hastings_sampler.language.source import LanguageError, Source
from hastings_sampler.language.syntax import Sampling
from hastings_sampler.limits import Limits

# A distribution in the language, for these of a parameter's elements.
Default = Callable[[Sequence[int]], str]


def scaled(template: str, scales: Array) -> Default:
    return lambda elements: template.format(listed([shown(scales[number]) for number in elements]))


def alike(text: str) -> Default:
    return lambda elements: text


def listed(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"[{', '.join(items)}]"


@dataclass(frozen=True)
class Parameter:
    """`name` is what the results call it. The model does too, unless it uses a column of that name."""

    name: str
    declaration: dict[str, Any]
    columns: Sequence[str]
    # None for group effects, which have their population.
    default: Default | None
    # Wider names that its prior may be given by, as `sd` is for `sd_Subject`, and narrower ones.
    kind: str = ""
    parts: Mapping[str, Sequence[int]] = field(default_factory=dict)

    @property
    def variable(self) -> str:
        return str(self.declaration["name"])

    def elements(self, chosen: Sequence[int]) -> str:
        """In the language."""
        shape = self.declaration.get("shape", [])
        whole = f"flatten({self.variable})" if len(shape) > 1 else self.variable
        if len(chosen) == len(self.columns):
            return whole
        if len(chosen) == len(shape) == 1 and isinstance(shape[0], list):
            return f"{whole}[{literal(shape[0][chosen[0]])}]"
        return f"{whole}[{listed(list(map(str, chosen)))}]"


@dataclass
class Priors:
    # By the names that would replace them.
    reported: dict[str, str] = field(default_factory=dict)
    # Each statement, with the field to blame for it if it was given.
    statements: dict[str, Location | None] = field(default_factory=dict)


def _distribution(text: str, loc: Location, limits: Limits) -> str:
    """On one line, once it is known to be no more than a distribution."""
    check_length(len(text), loc, limits)
    source = Source(f"x ~ {text.strip()}", loc)
    rule = "A prior is one distribution, such as `normal(0, 1)` or `normal(0, 1) T[0, ]`."
    try:
        statement, *others = parse_model(source, limits.max_nesting)
    except LanguageError:
        raise refuse(loc, rule) from None
    if others or not isinstance(statement, Sampling):
        raise refuse(loc, rule)
    return " ".join(source.text[statement.distribution.span.start : statement.span.end].split())


def check_given(priors: Priors, frame: Frame) -> None:
    """`frame` has the model's values. A distribution with more elements would count each several times."""
    for text, loc in priors.statements.items():
        if loc is not None:
            value, distribution = frame.sampled(text)
            if distribution.discrete or math.prod(distribution.shape) > value.size:
                count = f"{value.size:,} numbers" if value.size > 1 else "one number"
                raise refuse(loc, f"This must be a continuous distribution of {count}.")


def choose(
    parameters: Sequence[Parameter], given: Mapping[str, str], loc: Location, limits: Limits
) -> Priors:
    """The narrowest name wins: a column's, then its variable's, then `sd` or `cor`."""
    parameters = [each for each in parameters if each.default is not None]
    known = {
        name for each in parameters for name in (each.name, each.kind, *each.columns, *each.parts) if name
    }
    for name in (name for name in given if name not in known):
        hint = suggest(name, known) or f" There are: {', '.join(each.name for each in parameters)[:500]}."
        raise refuse((*loc, name), f"No parameter that takes a prior is called {name[:100]!r}.{hint}")
    texts = {name: _distribution(text, (*loc, name), limits) for name, text in given.items()}
    priors = Priors()
    for parameter in parameters:
        shares = _shares(parameter, texts)
        if parameter.kind == "cor":
            key = max(shares, key=len)
            _add_matrix(priors, parameter, key, texts.get(key), (*loc, key))
            continue
        for key, chosen in shares.items():
            _add(priors, parameter, chosen, key, texts.get(key), (*loc, key))
    return priors


def _shares(parameter: Parameter, texts: Mapping[str, str]) -> dict[str, list[int]]:
    """Its elements, by the name whose prior they take. Those that keep the default are under ""."""
    whole = next((name for name in (parameter.name, parameter.kind) if name in texts), "")
    keys = [whole] * len(parameter.columns)
    for name, elements in [*parameter.parts.items(), *((x, [n]) for n, x in enumerate(parameter.columns))]:
        for element in elements if name in texts else ():
            keys[element] = name
    shares: dict[str, list[int]] = {}
    for element, key in enumerate(keys):
        shares.setdefault(key, []).append(element)
    return shares


def _add(
    priors: Priors, parameter: Parameter, chosen: list[int], key: str, text: str | None, loc: Location
) -> None:
    assert parameter.default is not None
    if text is None:
        priors.reported |= {parameter.columns[element]: parameter.default([element]) for element in chosen}
        priors.statements[f"{parameter.elements(chosen)} ~ {parameter.default(chosen)}"] = None
    else:
        left = parameter.variable if len(chosen) == len(parameter.columns) else parameter.elements(chosen)
        priors.reported[key], priors.statements[f"{left} ~ {text}"] = text, loc


def _add_matrix(priors: Priors, parameter: Parameter, key: str, text: str | None, loc: Location) -> None:
    """Correlations have one prior between them, which needs no size here."""
    assert parameter.default is not None
    name, _, eta = (given := text or parameter.default([])).partition("(")
    if name.strip() != "lkj" or "," in eta:
        raise refuse(loc, "The prior of correlations is `lkj(eta)`: 1 is flat, and more favours small ones.")
    priors.reported[key or parameter.name] = given
    priors.statements[f"{parameter.variable} ~ lkj({math.isqrt(len(parameter.columns))}, {eta}"] = (
        loc if text else None
    )
