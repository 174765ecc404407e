"""One model, and the many ways to write it down."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.generated.quadrature import Array, Axis


@dataclass(frozen=True)
class Variable:
    """A variable with its prior, and the coordinate in which the reference integrates it."""

    name: str
    axis: Axis
    # The prior's log density in the coordinate.
    log_prior: Callable[[Array], Array]
    value: Callable[[Array], Array]
    coordinate: Callable[[Array], Array]
    # The prior as a formula, and as it follows `~` in our language and in Stan. A flat one has none.
    density: str = "1"
    sampled: tuple[str, str] | None = None
    declared: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Model:
    variables: Sequence[Variable]
    # Of the variables' values, each with a last axis of length 1. It gives a term for each row.
    log_likelihood: Callable[..., Array]
    # One row's likelihood, over the variables, the data's columns and the names, which are in order.
    factor: str = ""
    data: Mapping[str, Array] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)
    # The same as one statement, in our language and in Stan.
    sampled: tuple[str, str] | None = None
    # For a model that is more than rows: its text in either language, and the variables integrated out.
    own_text: tuple[str, str] | None = None
    others: Sequence[Mapping[str, Any]] = ()

    def log_density(self, *coordinates: Array) -> Array:
        pairs = list(zip(self.variables, coordinates, strict=True))
        rows = self.log_likelihood(*(variable.value(x)[..., None] for variable, x in pairs))
        return np.asarray(rows.sum(axis=-1) + sum(variable.log_prior(x) for variable, x in pairs))

    @property
    def styles(self) -> list[str]:
        if self.own_text:
            return ["own", "own", "stan"] if self.own_text[1] else ["own"]
        return [
            *(_STYLES if self.data else ["density", "log_density", "named"]),
            *["stan"] * _suits_stan(self),
        ]

    def target(self, style: str, rng: np.random.Generator) -> dict[str, Any]:
        data = {name: column.tolist() for name, column in self.data.items()}
        if style == "stan":
            return {"stan": _stan(self, rng), "data": data | {"N": len(next(iter(data.values()), [0]))}}
        declared = [{"name": each.name, **each.declared} for each in self.variables]
        form, text = (
            ("model", _with_priors(self, self.own_text[0])) if self.own_text else _STYLES[style](self)
        )
        return {"variables": [*declared, *self.others], form: text, "data": data}


def _replaced(text: str, names: Mapping[str, str]) -> str:
    return re.sub(r"\b[A-Za-z_]\w*\b", lambda word: names.get(word[0], word[0]), text)


def _inline(model: Model) -> str:
    text = model.factor
    for name, definition in reversed(list(model.names.items())):
        text = _replaced(text, {name: f"({definition})"})
    return text


def _assignments(model: Model, prefix: str = "") -> str:
    return "".join(f"{prefix}{name} = {definition}; " for name, definition in model.names.items())


def _row(model: Model, text: str) -> str:
    return _replaced(text, {name: f"{name}[i]" for name in model.data})


def _priors(model: Model, language: int) -> str:
    return "".join(
        f"{v.name} ~ {v.sampled[language]};\n" if v.sampled else f"target += log({v.density});\n"
        for v in model.variables
    )


def _with_priors(model: Model, text: str) -> str:
    return _priors(model, 0) + text


def _loop(model: Model, before: str, body: str, after: str) -> tuple[str, str]:
    inside = _row(model, _assignments(model) + body)
    return "model", _with_priors(
        model, f"{before}for i in range(len({min(model.data)})) {{ {inside} }}\n{after}"
    )


def _named(model: Model, statements: str) -> tuple[str, str]:
    return "model", _with_priors(model, _assignments(model) + statements)


_STYLES: dict[str, Callable[[Model], tuple[str, str]]] = {
    "density": lambda m: ("density", " * ".join([*(v.density for v in m.variables), f"prod({_inline(m)})"])),
    "log_density": lambda m: (
        "log_density",
        " + ".join([*(f"log({v.density})" for v in m.variables), f"sum(log({_inline(m)}))"]),
    ),
    "named": lambda m: _named(m, f"like = {m.factor}; target += log(like)"),
    "named product": lambda m: _named(m, f"like = prod({m.factor}); target += log(like)"),
    "sampled": lambda m: _named(m, m.sampled[0] if m.sampled else f"target += log({m.factor})"),
    "loop": lambda m: _loop(m, "", m.sampled[0] if m.sampled else f"target += log({m.factor})", ""),
    "loop product": lambda m: _loop(m, "like = 1\n", f"like = like * ({m.factor})", "target += log(like)"),
    "filled array": lambda m: _loop(
        m, f"like = zeros(len({min(m.data)}))\n", f"like[i] = {m.factor}", "target += log(like)"
    ),
}

_BELL = "real bell(real y, real m, real s) { return exp(normal_lpdf(y | m, s)); }"
_STAN_NAMES = {"normal_cdf": "Phi", "normal_pdf": "bell", "pi": "pi()"}


def _suits_stan(model: Model) -> bool:
    return not any(variable.axis.whole for variable in model.variables)


def _stan(model: Model, rng: np.random.Generator) -> str:
    kinds = {name: "int" if x.dtype.kind == "i" else "real" for name, x in model.data.items()}
    data = " ".join(f"array[N] {kind} {name};" for name, kind in kinds.items())
    parameters = ""
    for each in (*({"name": v.name, **v.declared} for v in model.variables), *model.others):
        bounds = ", ".join(f"{end}={each[end]!r}" for end in ("lower", "upper") if end in each)
        parameters += (
            f"{'array[N] ' * ('shape' in each)}real{f'<{bounds}>' if bounds else ''} {each['name']}; "
        )
    if model.own_text:
        functions, _, body = model.own_text[1].rpartition("||")
    else:
        functions, multiplied = "", rng.random() < 0.3
        statement = f"like *= {model.factor}" if multiplied else f"target += log({model.factor})"
        statement = model.sampled[1] if model.sampled and not multiplied else statement
        inside = _row(model, _assignments(model, "real ") + statement)
        body = f"real like = 1; for (i in 1:N) {{ {inside}; }} target += log(like);"
    statements = _replaced(f"{_priors(model, 1)}{{ {body} }}", _STAN_NAMES)
    return (
        f"functions {{ {_BELL} {functions} }}\ndata {{ int N; {data} }}\n"
        f"parameters {{ {parameters}}}\nmodel {{ {statements} }}"
    )
