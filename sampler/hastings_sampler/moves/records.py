"""Named tuples of nodes, nested at will, as a move's loops and choices carry them."""

from collections.abc import Callable
from typing import Any, TypeVar

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.graph.loops import trace

Record = TypeVar("Record", bound=tuple[Any, ...])


def _flat(record: Any, path: str = "") -> Values:
    if not isinstance(record, tuple):
        return {path: graph.as_node(record)}
    return {key: node for n, part in enumerate(record) for key, node in _flat(part, f"{path}/{n}").items()}


def _like(record: Any, values: Values, path: str = "") -> Any:
    if not isinstance(record, tuple):
        return values[path]
    return type(record)(*(_like(part, values, f"{path}/{n}") for n, part in enumerate(record)))


def choose(condition: Node, first: Record, second: Record) -> Record:
    others = _flat(second)
    chosen = {key: graph.where(condition, node, others[key]) for key, node in _flat(first).items()}
    return _like(first, chosen)  # type: ignore[no-any-return]


def loop(
    limit: int | Node,
    start: Record,
    due: Callable[[Node, Record], Node],
    body: Callable[[Node, Record], Record],
    *,
    typical: float,
) -> Record:
    """Goes on while any lane is due. All lanes take the body, which must leave the others' results alone."""

    def traced(index: Node, values: Values) -> tuple[Values, Values, Node]:
        now = _like(start, values)
        return _flat(body(index, now)), {}, due(index, now)

    return _like(start, trace(limit, _flat(start), traced, typical)[0])  # type: ignore[no-any-return]


def seldom(condition: Node, record: Record, body: Callable[[Record], Record]) -> Record:
    """`graph.when`, for a condition that few steps meet."""
    after = graph.when(condition, _flat(record), lambda now: _flat(body(_like(record, now))), typical=0.05)
    return _like(record, after)  # type: ignore[no-any-return]
