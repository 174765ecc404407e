"""Stan's ways to share work among threads. Here they change only how a program is written."""

from collections.abc import Callable, Sequence

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language import syntax
from hastings_sampler.language.definitions import Defined
from hastings_sampler.language.functions.base import valid
from hastings_sampler.language.site import Site
from hastings_sampler.language.source import Span
from hastings_sampler.language.statements import lower_body
from hastings_sampler.language.syntax import Expression, Name
from hastings_sampler.stan.context import joined
from hastings_sampler.stan.functions.slices import SYNTAX
from hastings_sampler.stan.functions.table import TABLE
from hastings_sampler.stan.types import INT, REAL, VECTOR, Type


@TABLE.define(
    "reduce_sum reduce_sum_static",
    "function, any[], int, ... -> real",
    callback=lambda types: ([types[1], INT, INT, *types[3:]], REAL),
)
def _reduce_sum(partial_sum: Callable[..., Node], x: Node, grain: Node, *shared: Node) -> Node:
    """The sum mustn't depend on how the terms are parted, so they are taken as one part."""
    if not x.shape[0]:
        return graph.constant(0.0)
    total = partial_sum(x, graph.constant(1.0), graph.data(float(x.shape[0])), *shared)
    return valid(grain > 0, total, "The grain size must be positive.")


def _jobs(job: Name) -> syntax.Definition:
    """A function with two loops over the jobs. The first finds only the lengths of their results."""
    at = job.span

    def name(serial: int) -> Name:
        return Name(at, 0, f"map_rect#{serial}")

    def apply(own: str, *arguments: Expression) -> Expression:
        return syntax.Call(at, 0, Name(at, 0, own), arguments, {})

    def of_job(array: Name) -> syntax.Index:
        return syntax.Index(at, 0, array, (number,))

    def for_each_job(array: Name, place: Expression, value: Expression) -> syntax.Statement:
        step = syntax.Assignment(at, 0, array, value, syntax.Index(at, 0, array, (place,)))
        return syntax.Loop(at, 0, number, syntax.Call(at, 0, Name(at, 0, "range"), (count,), {}), (step,))

    number, lengths, ends, results, shared, *own = map(name, range(8))
    result, count = syntax.Call(at, 0, job, (shared, *map(of_job, own)), {}), apply("len", own[0])
    part = syntax.Slice(at, 0, joined(of_job(ends), ("-", of_job(lengths))), of_job(ends), None)
    body = (
        syntax.Declaration(at, 0, lengths, apply("zeros", count)),
        for_each_job(lengths, number, apply("len", result)),
        syntax.Declaration(at, 0, ends, apply("cumsum", lengths)),
        syntax.Declaration(at, 0, results, apply("zeros", apply("sum", lengths))),
        for_each_job(results, part, result),
        syntax.Return(at, 0, (results,)),
    )
    return syntax.Definition(at, 0, Name(at, 0, f"map_rect#{job.name}"), (shared, *own), body)


def _map_rect(span: Span, types: Sequence[Type], job: Name, *arguments: Expression) -> Expression:
    def build(site: Site, shared: Node, *own: Node) -> Node:
        counts, scope = [each.shape[0] for each in own], site.scope
        if len(set(counts)) > 1:
            raise ValueError(f"The three arrays need an element for each job, but their sizes are {counts}.")
        return Defined(_jobs(job), scope.source, scope.given, lower_body)(scope, span, (shared, *own))[0]

    return syntax.Apply(span, 0, build, arguments)


SYNTAX["map_rect"] = _map_rect
TABLE.add(
    "map_rect",
    "function, vector, vector[], real[,], int[,] -> vector",
    _map_rect,
    callback=lambda types: ([VECTOR, VECTOR, REAL.array(), INT.array()], VECTOR),
)
