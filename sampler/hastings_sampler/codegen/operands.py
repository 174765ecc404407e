"""The code for a "routine" node: it lays the operands out as BLAS and LAPACK take them."""

import math

from hastings_sampler.codegen.builder import literal
from hastings_sampler.codegen.elements import Elements
from hastings_sampler.codegen.lapack import Fortran
from hastings_sampler.codegen.memory import Buffer
from hastings_sampler.codegen.nests import copy
from hastings_sampler.graph import Node, broadcast


def write_routine(elements: Elements, node: Node) -> None:
    (start, *others), memory = node.args, elements.memory
    result, call = memory.allocate(node.shape, "real", False), Fortran(memory)
    if node.attr.triangle:
        _copy_triangle(elements, start, result, upper=node.attr.triangle == "upper")
    else:
        copy(elements, start, result)
    node.attr.write(call, result, *(_contiguous(elements, each) for each in others), *node.attr.flags)
    with elements.builder.only_if(call.failed(), 0):
        copy(elements, broadcast(math.nan, node.shape), result)
    elements.buffers[node] = result


def _contiguous(elements: Elements, node: Node) -> Buffer:
    buffer = elements.buffers.get(node)
    if buffer is None or buffer.stride != 1:
        copy(elements, node, buffer := elements.memory.allocate(node.shape, "real", False))
    return buffer


def _copy_triangle(elements: Elements, source: Node, buffer: Buffer, *, upper: bool) -> None:
    memory, size = elements.memory, elements.memory.size(source.shape[0])
    with elements.builder.loop(size) as (row, _):
        edge = elements.builder.add(row, int(not upper))
        for is_right, ends in enumerate([(0, edge), (edge, size)]):
            for column in elements.unroller.between(*ends):
                value = elements.at(source, (row, column)) if is_right == upper else literal(0.0, "real")
                memory.store(buffer, memory.ravel([row, column], source.shape), value)
