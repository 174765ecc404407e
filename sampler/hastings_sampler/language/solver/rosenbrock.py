"""A step of Rodas5P, an L-stable Rosenbrock method of order 5(4), for stiff systems.

Steinebach, "Construction of Rosenbrock-Wanner method Rodas5P and numerical benchmarks within the Julia
Differential Equations package" (2023). Its stages and linear algebra are loops, so that it adds little to
the compile time of the many solves that never use it.
"""

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.graph.elementwise import ELEMENTWISE, finite_or_zero, stop_gradient
from hastings_sampler.graph.gradient import jacobian
from hastings_sampler.language.solver.system import Attempt, System, differential

_GAMMA = 0.21193756319429014
_LAST = (
    -7.502846399306121,
    2.561846144803919,
    -11.627539656261098,
    -0.18268767659942256,
    0.030198172008377946,
)
# After each stage: where the next slope is taken. The last row gives the solution.
_TIMES = (0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1, 1)
_WEIGHTS = (
    (3.0,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
    *(_LAST + (1.0,) * ones for ones in range(4)),
)
# In each stage: the weights of the earlier stages, and of the rates' derivative by time.
_COUPLINGS = (
    (),
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125, -0.6610691825249471),
    (
        *(30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783),
        *(-19.097331116725623, -28.087943162872662),
    ),
    (
        *(37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047),
        *(-40.06618937091002, -54.66780262877968, -9.48861652309627),
    ),
)
_DRIFTS = (_GAMMA, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069, 0, 0, 0)
_STAGES = len(_TIMES)


class _Layout:
    """The states as one array, in which each column is a system that no other affects."""

    def __init__(self, system: System) -> None:
        self.system, first = system, next(iter(system.state.values()))
        nodes = system.reading(system.state.values())
        apart = all(
            node.shape == first.shape and (node.op in ELEMENTWISE or node.op in ("input", "where", "convert"))
            for node in nodes
        )
        self.columns = first.size if apart else 1
        self.rows = system.size // self.columns

    def join(self, values: Values) -> Node:
        shapes = {
            name: (value.size // self.columns, self.columns) for name, value in self.system.state.items()
        }
        return graph.concatenate([graph.reshape(values[name], shape) for name, shape in shapes.items()])

    def split(self, array: Node) -> Values:
        values, first = {}, 0
        for name, value in self.system.state.items():
            last = first + value.size // self.columns
            values[name], first = graph.reshape(array[first:last], value.shape), last
        return values

    def slope(self, time: Node, array: Node) -> Node:
        return self.join(self.system.slope(time, self.split(array)))


def _jacobian(layout: _Layout, time: Node, state: Node) -> Node:
    """(rate, state, column)."""
    found = finite_or_zero(jacobian(lambda point: graph.sum(layout.slope(time, point), 1), state)[1])
    loops = [node for node in layout.system.reading(layout.system.state.values()) if node.op == "loop"]
    # A loop of unknown length has no second derivative. Without one, the gradient is of a lower order.
    known = all(loop.args[end].value is not None for loop in loops for end in (0, -1))
    return found if known else stop_gradient(found)


def _drift(layout: _Layout, time: Node, state: Node, slope: Node, step: Node) -> Node:
    """The rates' derivative by time. A difference gives all columns at once, where reverse mode would not."""
    if len(layout.system.reading([layout.system.time])) == 1:
        return graph.constant(0.0)
    later = time + (1e-8 * graph.sqrt(step * (step + abs(time))) + 3e-16 * abs(time))
    return (layout.slope(later, state) - slope) * (1 / (later - time))


def _product(a: Node, b: Node) -> Node:
    return graph.sum(a[:, :, None] * b, 1)


def _inverse(matrix: Node) -> Node:
    """By Gauss-Jordan elimination. Choosing pivots would let states in large units swamp those in small.

    A pivot that is too small spoils the step, and a shorter one makes the diagonal larger.
    """

    def clear(number: Node, carried: Values) -> Values:
        before, own = carried["matrix"], graph.equal(graph.arange(matrix.shape[0]), number)[:, None]
        row = graph.where(own, 1.0, before[number]) * (1 / before[number, number])
        others = graph.where(own, 0.0, before) - graph.transpose(before, (1, 0, 2))[number][:, None] * row
        return {"matrix": graph.where(own[:, None], row, others)}

    inverse = graph.repeat(matrix.shape[0], {"matrix": stop_gradient(matrix)}, clear)["matrix"]
    return inverse - differential(_product(inverse, _product(matrix, inverse)))


def _table(rows: tuple[tuple[float, ...], ...]) -> Node:
    return graph.data(np.array([row + (0.0,) * (_STAGES - len(row)) for row in rows])[..., None, None])


def attempt(system: System, time: Node, state: Values, slope: Values, step: Node) -> Attempt:
    layout, per_time = _Layout(system), 1 / step
    start, first = layout.join(state), layout.join(slope)
    diagonal = np.eye(layout.rows)[..., None] / _GAMMA * per_time
    inverse = _inverse(diagonal - _jacobian(layout, time, start))
    drift = step * _drift(layout, time, start, first, step)

    def stage(number: Node, carried: Values) -> Values:
        earlier = graph.sum(_table(_COUPLINGS)[number] * carried["stages"], 0)
        driving = carried["slope"] + per_time * earlier + graph.data(_DRIFTS)[number] * drift
        stages = graph.scatter(carried["stages"], [number], graph.sum(inverse * driving, 1))
        after = start + graph.sum(_table(_WEIGHTS)[number] * stages, 0)
        slope = layout.slope(time + graph.data(_TIMES)[number] * step, after)
        return {"stages": stages, "state": after, "slope": slope}

    empty = graph.zeros((_STAGES, *start.shape))
    last = graph.repeat(_STAGES, {"stages": empty, "state": start, "slope": first}, stage)
    # A stiff state's own slope points far from where it goes, but the first stage's doesn't.
    after, leaving = last["state"], last["stages"][0] * (1 / _GAMMA)
    error = last["stages"][_STAGES - 1] + 0.0 * (after + last["slope"])
    return Attempt(
        *map(layout.split, (after, last["slope"], error, leaving, 2.0 * (after - start) - leaving))
    )


def work(system: System) -> float:
    rows = _Layout(system).rows
    return (9 + 3 * rows) * system.work + system.size * (2 * rows**2 + 14 * rows + 200) + 200


def elements(system: System) -> int:
    """Those of the Jacobian."""
    return _Layout(system).rows * system.size
