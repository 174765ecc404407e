"""Walking a graph, rebuilding it with changes, and counting its work. Nothing here recurses on depth."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from hastings_sampler.graph import arrays
from hastings_sampler.graph.composite import COMPOSITES
from hastings_sampler.graph.elementwise import ELEMENTWISE, where
from hastings_sampler.graph.loop_nodes import loop_node
from hastings_sampler.graph.node import Node, make
from hastings_sampler.pausing import pause

VIEWS = frozenset({"broadcast", "reshape", "transpose", "slice"})


def ordered(outputs: Iterable[Node], children: Callable[[Node], Iterable[Node]] | None = None) -> list[Node]:
    """Every node that the outputs depend on, loop bodies included, each after its args."""
    pause()
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterable[Node]]] = [(None, iter(outputs))]
    while stack:
        parent, remaining = stack[-1]
        for node in remaining:
            if node not in seen:
                seen.add(node)
                if following := children(node) if children else node.args:
                    stack.append((node, iter(following)))
                    break
                order.append(node)
        else:
            stack.pop()
            if parent is not None:
                order.append(parent)
    return order


def dependents(outputs: Iterable[Node], sources: Iterable[Node]) -> dict[Node, None]:
    """The sources, and then in order the nodes of the outputs' graph that depend on any of them."""
    found = dict.fromkeys(sources)
    for node in ordered(outputs):
        if not found.keys().isdisjoint(node.args):
            found[node] = None
    return found


class Regions:
    """Splits a graph by where its nodes are computed: at the top, or in the body of one loop."""

    def __init__(self) -> None:
        self._bodies: dict[Node, tuple[list[Node], list[Node]]] = {}

    def top(self, outputs: Iterable[Node]) -> list[Node]:
        return ordered(outputs, self.operands)

    def body(self, loop: Node) -> list[Node]:
        """The nodes computed on each iteration, in order, without the bodies of the loops among them."""
        return self._split(loop)[0]

    def captured(self, loop: Node) -> list[Node]:
        """The nodes from outside a loop that its body reads."""
        return self._split(loop)[1]

    def operands(self, node: Node) -> Sequence[Node]:
        """What must be computed before a node, in its own region or outside it."""
        if node.op != "loop":
            return node.args
        count, starts, *_ = node.attr.split(node)
        return [count, *starts, *self.captured(node)]

    def _split(self, loop: Node) -> tuple[list[Node], list[Node]]:
        if loop not in self._bodies:
            number = loop.attr.number
            ends = loop.args[1 + len(loop.attr.carried) :]
            nodes = ordered(ends, lambda node: self.operands(node) if number in node.loops else ())
            inside = [node for node in nodes if number in node.loops]
            self._bodies[loop] = inside, [node for node in nodes if number not in node.loops]
        return self._bodies[loop]


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on other args of the same shapes and kinds."""
    if tuple(args) == node.args:
        return node
    if node.op in ELEMENTWISE:
        return ELEMENTWISE[node.op](*args)
    match node.op:
        case "where":
            return where(*args)
        case "loop":
            return loop_node(node.attr, tuple(args))
        case "result" if node.attr >= (carried := len(node.args[0].attr.carried)):
            # The loop may have come to carry more.
            position = node.attr - carried + len(args[0].attr.carried)
            return make("result", tuple(args), position, node.shape, node.kind)
        case "broadcast":
            return arrays.broadcast(args[0], node.shape)
        case "reshape":
            return arrays.reshape(args[0], node.shape)
        case "slice":
            return arrays.take_slices(args[0], arrays.slice_ranges(node))
    return make(node.op, tuple(args), node.attr, node.shape, node.kind)


def _replace(
    outputs: Sequence[Node], done: dict[Node, Node], rule: Callable[[Node], Node], oldest: int = 0
) -> list[Node]:
    for node in ordered(outputs, lambda node: () if node in done or node.serial < oldest else node.args):
        if node not in done:
            done[node] = node if node.serial < oldest else rule(rebuild(node, [done[x] for x in node.args]))
    return [done[output] for output in outputs]


def redirect(
    outputs: Sequence[Node], source: Callable[[Node], Node], inside: Callable[[Node], bool]
) -> list[Node]:
    """Rebuilds each node that is `inside` as its `source`, whose args are redirected in their turn."""
    sources: dict[Node, Node] = {}

    def children(node: Node) -> Sequence[Node]:
        if inside(node):
            sources[node] = source(node)
        return sources[node].args if node in sources else ()

    new: dict[Node, Node] = {}
    for node in ordered(outputs, children):
        new[node] = rebuild(sources[node], [new[x] for x in sources[node].args]) if node in sources else node
    return [new[output] for output in outputs]


def rewrite(
    outputs: Sequence[Node],
    rule: Callable[[Node], Node],
    *,
    leaving: Iterable[Node] = (),
    since: Node | None = None,
) -> list[Node]:
    """Applies `rule` to each node once, from the leaves up, after its args have been replaced.

    Nodes that are older than `since` are left too.
    """
    return _replace(outputs, {node: node for node in leaving}, rule, 0 if since is None else since.serial)


def substitute(outputs: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """The outputs with some nodes replaced by others of the same shape and kind."""
    for old, new in replacements.items():
        if (old.shape, old.kind) != (new.shape, new.kind):
            raise TypeError(f"{new} can't stand in for {old}")
    if not replacements:
        return list(outputs)
    # A node is newer than all that it depends on.
    return _replace(outputs, dict(replacements), lambda node: node, min(old.serial for old in replacements))


def substitute_named(outputs: Mapping[str, Node], replacements: Mapping[Node, Node]) -> dict[str, Node]:
    return dict(zip(outputs, substitute(list(outputs.values()), replacements), strict=True))


def total_over(outputs: Sequence[Node], measure: Callable[[Node], float], worst: bool = False) -> float:
    regions = Regions()

    def total(node: Node) -> float:
        if node.op != "loop":
            return measure(node)
        count = node.args[0].value
        iterations = float(count) if worst and count is not None else node.attr.typical
        return max(iterations, 0) * (1 + sum(map(total, regions.body(node))))

    return sum(map(total, regions.top(outputs)))


def own_work(node: Node) -> float:
    if not node.args or node.op in VIEWS or node.op == "result":
        return 0
    if node.op in ELEMENTWISE:
        return node.size * ELEMENTWISE[node.op].cost
    if node.op in COMPOSITES:
        return COMPOSITES[node.op].cost(*(arg.shape for arg in node.args))
    if node.op == "call":
        return float(node.attr[1] * max(node.size, 1))
    if node.op == "routine":
        return node.size * min(node.shape) / 2
    if node.op in ("note", "recall"):
        return 8 * max(node.size, node.attr or 0)
    if node.op == "scatter":
        return 4 * node.args[1].size
    return node.args[0].size if node.op in arrays.REDUCTIONS else node.size


def calls_out(outputs: Iterable[Node]) -> bool:
    return any(node.op == "call" for node in ordered(outputs))


def count_work(outputs: Sequence[Node], *, worst: bool = False) -> float:
    """One lane's work, in additions. Loops count their typical iterations or, if `worst`, their most."""
    return total_over(outputs, own_work, worst)


def count_nodes(outputs: Sequence[Node]) -> float:
    """The nodes that the evaluator computes, counting those in loops once for each typical iteration."""
    return total_over(outputs, lambda node: node.value is None)
