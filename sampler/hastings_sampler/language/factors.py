"""Text, ids, dates and gaps in expressions. Text indexes, is compared or is an outcome: it is no number."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions import Distribution
from hastings_sampler.graph import Node
from hastings_sampler.language.functions import common_shape
from hastings_sampler.language.meanings import Meaning
from hastings_sampler.language.operands import Operands
from hastings_sampler.language.source import LanguageError, blaming
from hastings_sampler.language.syntax import Call, Expression, Number, quoted
from hastings_sampler.naming import are_ids
from hastings_sampler.table import LARGEST_EXACT_INTEGER, Column, number_type

_DATES = Column("", "date", np.empty(0))


def _through(codes: Node, numbers: Sequence[float] | graph.Array) -> Node:
    """A number for each level, at these levels."""
    if np.array_equal(numbers, np.arange(len(numbers))):
        return codes
    return graph.gather(graph.data(np.asarray(numbers, float)), codes)


def _as_factor(operands: Operands, column: Column, value: Node) -> tuple[Column, Node]:
    """For some of a column's values, its levels and the positions among them."""
    if column.type == "text":
        return column, value
    factor, iterations, known = column.distinct(), operands.scope.iterations, ~column.gaps
    if value.value is not None and np.array_equal(value.value, column.values):
        return factor, graph.data(factor.values)
    found = np.empty(len(factor.levels))
    found[factor.values[known].astype(int)] = column.values[known]
    if (grid := iterations.grid(value)) is not None:
        return factor, iterations.table(np.searchsorted(found, grid).astype(float))
    return factor, graph.sum(value[..., None] > found, value.ndim)


def _among(operands: Operands, part: Expression, factor: Column, codes: Node, levels: Sequence[str]) -> Node:
    """The positions of a factor's values among other levels, by name."""
    numbers = {level: number for number, level in enumerate(levels)}
    positions = _through(codes, [numbers.get(level, -1) for level in factor.levels])
    if not numbers.keys() >= set(factor.levels):
        wrong = operands.scope.breaches(part.span, positions >= 0, "this is not one of the levels")
        seen = None if wrong is None else operands.scope.iterations.foresee(graph.where(wrong, codes, -1.0))
        if seen is not None:
            raise LanguageError(part.span, factor.not_among(int(seen[seen >= 0][0]), levels))
    return positions


def index_of(operands: Operands, part: Expression, value: Node, labels: Sequence[str], length: int) -> Node:
    """The positions that a part of an index stands for, along an axis whose elements may have names."""
    meaning = operands.scope.meaning(part)
    if (column := meaning.column) is None:
        return _written(part, value, labels) if isinstance(part, Number) else value
    if column.type == "text" and not labels and (len(column.levels) != length or not column.header):
        count = f"`{column.header}` has {len(column.levels):,} levels" if column.header else "this is a name"
        raise ValueError(
            f"This axis has {length:,} elements with no names, and {count}. "
            f'Take the shape from the levels, as in "shape": ["{column.header or "city"}"].'
        )
    if column.type in ("integer", "real") or not labels:
        are_its_ids = len(meaning.ids) == length and tuple(labels) in ((), meaning.ids)
        if not (are_its_ids or (labels and are_ids(labels))):
            return value
    if (key := (value, tuple(labels) or meaning.ids)) in meaning.positions:
        return meaning.positions[key]
    positions = _among(operands, part, *_as_factor(operands, column, value), key[1])
    if positions.value is not None and (positions.value >= 0).all():
        meaning.positions[key] = positions
    return positions


def _written(number: Number, value: Node, labels: Sequence[str]) -> Node:
    """A number is a position, or else an id."""
    if (label := f"{number.value:.0f}") not in labels or not number.value.is_integer():
        return value
    if number.value < len(labels) and labels[int(number.value)] != label:
        raise ValueError(
            f'{label} is both a position and an id here. Write "{label}" for that id, or '
            f'"{labels[int(number.value)]}" for the id at that position.'
        )
    return graph.constant(float(labels.index(label)))


def compared(operands: Operands, left: Expression, operator: str, right: Expression) -> tuple[Node, Node]:
    """Numbers that compare as the two sides do, of which one at least is text."""
    own, text = (operands.scope.meaning(side).column for side in (left, right))
    if text is None or text.type != "text" or (own is not None and not own.header and text.header):
        return compared(operands, right, operator, left)[::-1]
    if own is None or own.type == "real":
        name = operands.scope.source.quote(right.span)
        advice = f" Write `{name} == {quoted(text.levels[0])}`, or use `level_number({name})`."
        raise ValueError(f"Text can't be compared with a number.{advice if text.header else ''}")
    value, codes = operands.coded(left), operands.coded(right)
    if own.type in ("date", "boolean"):
        return value, _through(codes, _read_levels(text, own))
    own, value = _as_factor(operands, own, value)
    if operator not in ("==", "!=") and not own.ordered:
        raise ValueError(f"Only levels with an order can be compared by `{operator}`. {_order_advice(own)}")
    if text.header and operator in ("==", "!="):
        numbers = {level: number for number, level in enumerate(own.levels)}
        return value, _through(codes, [numbers.get(level, -1) for level in text.levels])
    return value, _among(operands, right, text, codes, own.levels)


def _read_levels(text: Column, like: Column) -> graph.Array:
    """What each level is as a date, or as yes or no."""
    numbers = np.zeros(len(text.levels))
    numbers[text.values[~text.gaps].astype(int)] = text.like(like).values[~text.gaps]
    return numbers


def _order_advice(column: Column) -> str:
    return f'Give the order in the target, as "levels": {{"{column.header}": ["{column.levels[0]}", ...]}}.'


def outcome(operands: Operands, left: Expression, call: Call, distribution: Distribution) -> Node:
    """Text on the left of `~`, as the categories that the distribution gives."""
    factor, codes = operands.scope.meaning(left).factor, operands.coded(left)
    assert factor is not None
    name, last = distribution.name, call.children[-1]
    if name.startswith("ordered_") and not factor.ordered and len(factor.levels) > 2:
        raise LanguageError(left.span, f"`{name}` needs levels with an order. {_order_advice(factor)}")
    if name == "categorical" and (labels := (None, *operands.scope.meaning(last).axes)[-1]):
        return _among(operands, left, factor, codes, labels)
    if (count := distribution.variable("").upper + 1) != len(factor.levels):
        message = f"This has {len(factor.levels):,} levels, and the distribution {count:g} categories."
        raise LanguageError(left.span, message)
    return codes


def has_categories(distribution: type[Distribution]) -> bool:
    return distribution.name in ("bernoulli", "categorical", "ordered_logistic", "ordered_probit")


def column_in(operands: Operands, expression: Expression) -> Column:
    """The values of an expression of data, as a column."""
    value, meaning = operands.coded(expression), operands.scope.meaning(expression)
    if value.value is None or value.ndim != 1 or not value.size:
        raise LanguageError(expression.span, "Levels come from a column of data, or from some of its rows.")
    if np.abs(value.value).max(initial=0) > LARGEST_EXACT_INTEGER:
        raise LanguageError(
            expression.span, "Ids this long lose digits. Read the column with the option `text`."
        )
    values, header = value.value.astype(float), operands.scope.source.quote(expression.span)
    if meaning.column is not None and np.array_equal(meaning.column.values, values):
        return meaning.column.as_factor()
    column = meaning.column or Column(header, number_type(values), values)
    return replace(column, header=header, values=values, file="", rows=None).distinct()


def _factor(operands: Operands, call: Call) -> tuple[Node, Meaning]:
    """Several columns give the combinations that occur, as `a:1`."""
    first, *others = (column_in(operands, each) for each in call.positional)
    for other in others:
        common_shape(graph.data(first.values), graph.data(other.values))
        pairs, codes = np.unique(first.values * len(other.levels) + other.values, return_inverse=True)
        split = (divmod(pair, len(other.levels)) for pair in pairs.astype(int).tolist())
        levels = tuple(f"{first.levels[a]}:{other.levels[b]}" for a, b in split)
        if len(set(levels)) < len(levels):
            raise ValueError("Two combinations of levels have one name, as some levels hold a colon.")
        header = f"{first.header}:{other.header}"
        first = replace(first, header=header, values=codes.astype(float), levels=levels, ordered=False)
    return graph.data(first.values), Meaning(first)


def _levels(operands: Operands, call: Call) -> tuple[Node, Meaning]:
    """Each level that any of the columns has, once."""
    columns = [column_in(operands, each) for each in call.positional]
    levels = list(dict.fromkeys(level for column in columns for level in column.levels))
    if are_ids(levels) or not columns[0].ordered:
        levels.sort(key=int if are_ids(levels) else str)
    values = np.arange(float(len(levels)))
    return graph.data(values), Meaning(Column(columns[0].header, "text", values, tuple(levels)))


def _level_number(operands: Operands, call: Call) -> tuple[Node, Meaning]:
    value, column = operands.coded(call.positional[0]), operands.scope.meaning(call.positional[0]).column
    if column is None:
        raise ValueError("`level_number` takes a column. For other numbers, write `level_number(factor(x))`.")
    return _as_factor(operands, column, value)[1], Meaning()


def groups_in(operands: Operands, expression: Expression) -> Node:
    """An argument that numbers groups from 0, as a factor or the ids of a shape do."""
    value, meaning = operands.coded(expression), operands.scope.meaning(expression)
    return _as_factor(operands, meaning.column, value)[1] if meaning.column and meaning.ids else value


def _date(operands: Operands, call: Call) -> tuple[Node, Meaning]:
    value, column = operands.coded(call.positional[0]), operands.scope.meaning(call.positional[0]).column
    if column is None or column.type not in ("text", "date"):
        raise ValueError('`date` takes text, as in `date("2024-03-31")`.')
    if column.type == "date":
        return value, operands.scope.meaning(call.positional[0])
    return _through(value, _read_levels(column, _DATES)), Meaning(column.like(_DATES))


def _missing(operands: Operands, call: Call) -> tuple[Node, Meaning]:
    return graph.is_nan(graph.convert(operands.as_stored(call.positional[0]), "real")), Meaning()


FUNCTIONS: dict[str, Callable[[Operands, Call], tuple[Node, Meaning]]] = {
    "factor": _factor,
    "levels": _levels,
    "level_number": _level_number,
    "date": _date,
    "missing": _missing,
}


def lower_call(operands: Operands, call: Call) -> Node:
    name = call.function.name
    if call.named or not call.positional or (len(call.positional) > 1 and name not in ("factor", "levels")):
        raise ValueError(f"Write it as `{name}(x)`.")
    with blaming(call.span):
        value, meaning = FUNCTIONS[name](operands, call)
    operands.scope.mean(call, meaning)
    return operands.stored(call.span, value)
