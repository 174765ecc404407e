"""The rule against a missing Jacobian: the left of `~` must be linear in the variables, or involve data."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from hastings_sampler.language.functions import FUNCTIONS
from hastings_sampler.language.source import LanguageError, Source, Span
from hastings_sampler.language.syntax import (
    Assignment,
    Call,
    Chain,
    Expression,
    Index,
    Loop,
    Name,
    Ode,
    Prefix,
    Rate,
    Sampling,
    Slice,
    Statement,
    flattened,
)

_CONSTANT, _LINEAR, _NONLINEAR = range(3)
_LOG_JACOBIANS = {
    "log": "- log({0})",
    "log10": "- log({0})",
    "log1p": "- log1p({0})",
    "exp": "+ {0}",
    "sqrt": "- log({0})/2",
    "logit": "- log({0}) - log1p(-{0})",
}


class _Form(NamedTuple):
    """How a value depends on the variables, and whether it depends on data."""

    degree: int = _CONSTANT
    data: bool = False


def _joined(forms: Iterable[_Form], *, linear: bool = True) -> _Form:
    degrees, data = zip(_Form(), *forms, strict=True)
    return _Form(max(degrees) if linear or not any(degrees) else _NONLINEAR, any(data))


def _product(a: _Form, b: _Form) -> _Form:
    return _Form(min(a.degree + b.degree, _NONLINEAR), a.data or b.data)


class _Forms:
    def __init__(self, variables: Collection[str], data: Collection[str]) -> None:
        self.names = dict.fromkeys(data, _Form(data=True)) | dict.fromkeys(variables, _Form(_LINEAR))

    def of(self, expression: Expression) -> _Form:
        match expression:
            case Name():
                return self.names.get(expression.name, _Form())
            case Index():
                # An index picks elements without transforming them.
                picks = _joined(self.of(part) for part in expression.parts if not isinstance(part, Slice))
                return _joined([self.of(expression.array), _Form(data=picks.data)])
            case Chain():
                return self._chain(expression)
            case Call():
                return self._call(expression)
        negated = isinstance(expression, Prefix) and expression.operator == "not"
        return _joined([self.of(child) for child in expression.children], linear=not negated)

    def _chain(self, chain: Chain) -> _Form:
        form = self.of(chain.first)
        for link in chain.links:
            right = self.of(link.operand)
            if link.operator in ("*", "@", "/"):
                form = _product(form, _joined([right], linear=link.operator != "/"))
            else:
                form = _joined([form, right], linear=link.operator in ("+", "-"))
        return form

    def _call(self, call: Call) -> _Form:
        name = call.function.name
        forms = [self.of(child) for child in call.children]
        if name in ("len", "arange", "zeros", "ones", "eye"):
            return _Form()
        if name == "where" and forms:
            return _joined([_joined(forms[:1], linear=False), *forms[1:]])
        if name in ("outer", "solve") and len(forms) == 2:
            return _product(_joined(forms[:1], linear=name == "outer"), forms[1])
        return _joined(forms, linear=name in FUNCTIONS and FUNCTIONS[name].linear)

    def follow(self, statement: Statement) -> None:
        if isinstance(statement, Assignment):
            kept = [self.of(statement.element)] if statement.element else []
            self.names[statement.name.name] = _joined([self.of(statement.value), *kept])
        elif isinstance(statement, Ode):
            parts = (*statement.states, statement.time, *statement.body)
            inputs = [statement.times, *(each.value for each in parts if isinstance(each, Assignment | Rate))]
            form = _joined([self.of(each) for each in inputs], linear=False)
            self.names |= {state.name.name: form for state in statement.states}


def check_jacobians(
    source: Source, statements: Sequence[Statement], variables: Collection[str], data: Collection[str]
) -> None:
    forms = _Forms(variables, data)
    for outer in statements:
        # A loop is followed twice, so that what one iteration assigns meets the statements of the next.
        for statement in [*flattened([outer])] * (2 if isinstance(outer, Loop) else 1):
            forms.follow(statement)
            if isinstance(statement, Sampling) and forms.of(statement.value) == _Form(_NONLINEAR):
                raise LanguageError(statement.value.span, _two_ways(source, statement))


def _two_ways(source: Source, statement: Sampling) -> str:
    left, call = statement.value, statement.distribution
    parameters = source.quote(Span(call.function.span.end, call.span.end)).removeprefix("(")
    comma = ", " if call.children else ""
    plain = f"target += {call.function.name}_logpdf({source.quote(left.span)}{comma}{parameters}"
    with_jacobian = f"`{plain} + log(abs(J))`, where J is its derivative by the variable"
    argument = left.children[0] if isinstance(left, Call) and left.children else None
    if isinstance(left, Call) and left.function.name in _LOG_JACOBIANS and isinstance(argument, Name):
        with_jacobian = f"`{plain} {_LOG_JACOBIANS[left.function.name].format(argument.name)}`"
    return (
        f"`{source.quote(left.span)}` is a nonlinear function of the variables, and `~` adds no Jacobian. "
        f"To give it this distribution, add the Jacobian: {with_jacobian}. "
        f"To use the density only as a factor, without the Jacobian: `{plain}`."
    )
