"""The rule against a missing Jacobian: the left of `~` must be linear in the variables, or involve data."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from hastings_sampler.language.functions import FUNCTIONS
from hastings_sampler.language.source import LanguageError, Source, Span
from hastings_sampler.language.syntax import (
    Assignment,
    Call,
    Chain,
    Definition,
    Expression,
    If,
    Increment,
    Index,
    Loop,
    Name,
    Ode,
    Perform,
    Prefix,
    Rate,
    Return,
    Sampling,
    Slice,
    Statement,
    While,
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
    """Follows the statements, and raises LanguageError at a `~` that breaks the rule."""

    def __init__(self, source: Source, given: dict[str, _Form], functions: dict[str, Definition]) -> None:
        self.source, self.given, self.functions = source, given, functions
        self.names, self.returned = dict(given), _Form()
        # What the conditions of the branches around a statement make of the values that it gives.
        self.choice = _Form()
        self.calls: dict[tuple[str, tuple[_Form, ...]], _Form] = {}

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
        if name in self.functions:
            return self._result(self.functions[name], tuple(forms))
        if name in ("len", "arange", "zeros", "ones", "eye"):
            return _Form()
        if name == "where" and forms:
            return _joined([_joined(forms[:1], linear=False), *forms[1:]])
        if name in ("outer", "solve") and len(forms) == 2:
            return _product(_joined(forms[:1], linear=name == "outer"), forms[1])
        return _joined(forms, linear=name in FUNCTIONS and FUNCTIONS[name].linear)

    def _result(self, function: Definition, forms: tuple[_Form, ...]) -> _Form:
        if (key := (function.name.name, forms)) not in self.calls:
            self.calls[key] = _joined(forms)
            inner = _Forms(self.source, self.given, self.functions)
            inner.calls = self.calls
            inner.names |= zip((each.name for each in function.parameters), forms, strict=False)
            inner.follow(function.body)
            self.calls[key] = inner.returned
        return self.calls[key]

    def follow(self, statements: Sequence[Statement], *, again: bool = True) -> None:
        """A loop is followed twice, so that what one iteration assigns meets the statements of the next."""
        for statement in statements:
            match statement:
                case Assignment():
                    kept = [self.of(statement.element)] if statement.element else []
                    self.names[statement.name.name] = _joined([self.of(statement.value), self.choice, *kept])
                case Sampling() if self.of(statement.value) == _Form(_NONLINEAR):
                    raise LanguageError(statement.value.span, _two_ways(self.source, statement))
                case If():
                    self._either(statement.condition, statement.body, statement.otherwise, again)
                case While():
                    self._either(statement.condition, statement.body * (1 + again), (), False)
                case Loop():
                    self.follow(statement.body * (1 + again), again=False)
                case Return():
                    self.returned = _joined([self.returned, self.choice, *map(self.of, statement.values)])
                case Perform():
                    self.of(statement.call)
                case Increment():
                    self.of(statement.value)
                case Ode():
                    parts = (*statement.states, statement.time, *flattened(statement.body))
                    inputs = [statement.times, *(x.value for x in parts if isinstance(x, Assignment | Rate))]
                    form = _joined([self.of(each) for each in inputs], linear=False)
                    self.names |= {state.name.name: form for state in statement.states}

    def _either(
        self, condition: Expression, a: Sequence[Statement], b: Sequence[Statement], again: bool
    ) -> None:
        before, outer = dict(self.names), self.choice
        self.choice = _joined([outer, _Form(self.of(condition).degree)], linear=False)
        self.follow(a, again=again)
        first, self.names = self.names, before
        self.follow(b, again=again)
        self.names |= {name: _joined([form, self.names.get(name, form)]) for name, form in first.items()}
        self.choice = outer


def check_jacobians(
    source: Source, statements: Sequence[Statement], variables: Collection[str], data: Collection[str]
) -> None:
    given = dict.fromkeys(data, _Form(data=True)) | dict.fromkeys(variables, _Form(_LINEAR))
    functions = {each.name.name: each for each in statements if isinstance(each, Definition)}
    _Forms(source, given, functions).follow(statements)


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
