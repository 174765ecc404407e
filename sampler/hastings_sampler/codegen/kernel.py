"""A graph compiled and bound to its data, as a function on NumPy arrays."""

import ctypes
import math
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike

from hastings_sampler.caching import cached_property
from hastings_sampler.codegen.crew import Crew
from hastings_sampler.codegen.lowering import lower
from hastings_sampler.codegen.machine import Machine, MachineCode, host
from hastings_sampler.codegen.memory import Slot
from hastings_sampler.codegen.module import write_module
from hastings_sampler.codegen.routines import has_routines
from hastings_sampler.codegen.workspace import address_of, aligned
from hastings_sampler.graph import Array, Node, Shape, count_work, ordered
from hastings_sampler.graph.node import DTYPES, OPEN, collector_paused
from hastings_sampler.pausing import flag_address, pause, reserve

_SINGLE_WORK = 8
# A cached kernel keeps its engine and, in proportion to its text, its code and the structure of its graph.
_CACHED_BYTES, _BYTES_OF_ANY, _BYTES_FOR_CHARACTER = 128 << 20, 512 << 10, 4
_CALLBACK = ctypes.CFUNCTYPE(None)


def _cell(node: Node) -> type[np.generic]:
    return np.float64 if node.kind == "real" else np.int64


def _lanes_first(cells: Array, shape: Shape, lanes: int) -> Array:
    return cells.reshape(*shape, lanes).transpose(len(shape), *range(len(shape)))


@dataclass(frozen=True)
class _Structure:
    """Equal for graphs that differ only in the values of their data and the functions that they call."""

    key: Hashable
    lanes: int
    machine: Machine
    # Lent for compiling, and emptied after, so that the cache keeps no data alive.
    outputs: dict[str, Node] = field(compare=False)

    @cached_property
    def _hash(self) -> int:
        return hash(self.key)

    def __hash__(self) -> int:
        return self._hash


def _structure_key(outputs: Mapping[str, Node], nodes: Sequence[Node]) -> Hashable:
    numbers = {node: number for number, node in enumerate(nodes)}

    def attribute(node: Node) -> Hashable:
        if node.op == "loop":
            return tuple(
                numbers.get(bound) for bound in (node.attr.index, *node.attr.carried, *node.attr.journals)
            )
        return None if node.op == "call" else node.attr

    rows = tuple((n.op, attribute(n), n.shape, n.kind, *[numbers[arg] for arg in n.args]) for n in nodes)
    return rows, tuple((name, numbers[node]) for name, node in outputs.items())


def _cached_bytes(code: MachineCode) -> int:
    return _BYTES_OF_ANY + _BYTES_FOR_CHARACTER * code.characters


@cached(LRUCache(_CACHED_BYTES, _cached_bytes), lock=threading.Lock())
def _machine_code(text: str, machine: Machine, width: int) -> MachineCode:
    return MachineCode(text, machine, width)


@cached(LRUCache(_CACHED_BYTES, lambda found: _cached_bytes(found[0])), lock=threading.Lock())
def _compile(structure: _Structure) -> tuple[MachineCode, tuple[Slot, ...]]:
    """The code, and its slots with each node replaced by its number."""
    module = write_module(structure.outputs, structure.lanes, structure.machine.vector)
    numbers: dict[Hashable, int] = {node: n for n, node in enumerate(ordered(structure.outputs.values()))}
    structure.outputs.clear()
    slots = tuple(Slot(role, numbers.get(subject, subject)) for role, subject in module.slots)
    return _machine_code(module.text, structure.machine, module.width), slots


class Kernel:
    """Computes what `graph.evaluate` does, `lanes` at a time. One thread at a time may call it.

    A kernel of one lane takes exactly one, and puts the elements of its arrays in the machine's lanes.
    `calls` is a guess of how often it will be called, and bears only on how soon its code is optimised.
    """

    @collector_paused()
    def __init__(
        self, outputs: Mapping[str, Node], lanes: int = 8, machine: Machine | None = None, *, calls: int = 40
    ) -> None:
        self._outputs = lower(outputs, single=lanes == 1)
        nodes = ordered(self._outputs.values())
        # Routines take one chain at a time, of any number.
        self.lanes = lanes = 1 if (by_chain := has_routines(nodes)) else lanes
        self._alone = lanes == 1 and not by_chain
        key = _structure_key(self._outputs, nodes)
        self._code, slots = _compile(_Structure(key, lanes, machine or host(), dict(self._outputs)))
        self._crew, self.shares_rows = Crew(self._code, slots, lanes, calls), Slot("board") in slots
        # What is the same in every thread's table, by slot, and the data that it points to.
        self._fixed: dict[int, int] = {}
        self._held: list[object] = []
        self._errors: list[BaseException] = []
        self._inputs: dict[int, Node] = {}
        self._results: dict[int, str] = {}
        for number, slot in enumerate(slots):
            self._bind(number, slot, nodes)
        self._stops = [number for number, slot in enumerate(slots) if slot.role == "stop"]
        counts = {node.args[0] for node in nodes if node.op == "loop"}
        self._counts = [slot for slot, node in self._inputs.items() if node in counts]
        # A single chain leaves most lanes idle.
        self._work = count_work([*self._outputs.values()]) * (_SINGLE_WORK if self._alone else 1)

    def _bind(self, number: int, slot: Slot, nodes: Sequence[Node]) -> None:
        match slot:
            case Slot("size", int(size)):
                self._fixed[number] = size
            case Slot("output", str(name)):
                self._results[number] = name
            case Slot("array", int(node)) if nodes[node].op == "input":
                self._inputs[number] = nodes[node]
            case Slot("array", int(node)):
                reserve(0 if np.asarray(nodes[node].value).flags.c_contiguous else 8 * nodes[node].size)
                self._held.append(data := np.ascontiguousarray(nodes[node].value, _cell(nodes[node])))
                self._fixed[number] = address_of(data)
            case Slot("call", int(node)):
                self._held.append(callback := _CALLBACK(self._callback(number, nodes[node])))
                self._fixed[number] = ctypes.cast(callback, ctypes.c_void_p).value or 0

    def _callback(self, slot: int, node: Node) -> Callable[[], None]:
        *operands, result = (
            _lanes_first(self._crew.own.held[number].view(_cell(each)), each.shape, self.lanes)
            for number, each in enumerate((*node.args, node), slot - len(node.args) - 1)
        )
        function, errors = node.attr[0], self._errors

        def callback() -> None:
            # An exception can't cross machine code, so the kernel runs out on NaN and raises it then.
            try:
                result[...] = np.nan if errors else function(*operands)
            except BaseException as error:
                errors.append(error)
                result[...] = np.nan

        return callback

    def _padded(self, count: int) -> int:
        if self._alone and count != 1:
            raise ValueError(f"a kernel of one lane was given {count}")
        return -(-count // self.lanes) * self.lanes

    def optimise(self) -> None:
        """Compiles the final code now, which otherwise waits until the kernel has much to do."""
        self._code.optimised()

    def empty(self, count: int, shape: Shape, dtype: type[np.generic] = np.float64) -> Array:
        """Room for an output in `count` lanes, laid out as the kernel writes it, as is any `[:, a:b]`."""
        padded = self._padded(count)
        return _lanes_first(aligned(padded * math.prod(shape), dtype), shape, padded)[:count]

    def __call__(self, inputs: Mapping[str, ArrayLike], out: Mapping[str, Array] = {}) -> dict[str, Array]:
        """The outputs. Those named in `out` are written there, in room that `empty` made."""
        given = {slot: np.asarray(inputs[node.attr[0]], _cell(node)) for slot, node in self._inputs.items()}
        count = max([len(given[slot]) for slot, node in self._inputs.items() if node.varying], default=1)
        padded = self._padded(count)
        fixed, by_lane = self._fixed | ({} if self._alone else {0: padded}), dict[int, int]()
        fixed |= dict.fromkeys(self._stops, flag_address())
        for slot, node in self._inputs.items():
            given[slot] = _laid_out(given[slot], node, padded)
            (by_lane if node.varying else fixed)[slot] = address_of(given[slot])
        results = {}
        for slot, name in self._results.items():
            node = self._outputs[name]
            shape = _closed(node, inputs)
            results[name] = out[name] if name in out else self.empty(count, shape, _cell(node))
            if results[name].shape != (count, *shape):
                raise ValueError(f"{name} needs room of shape {(count, *shape)}")
            by_lane[slot] = address_of(results[name])
        repeats = math.prod(max(given[slot].item(), 1) for slot in self._counts)
        pause()
        self._crew.run(fixed, by_lane, padded, self._work * padded * repeats)
        if self._errors:
            raise self._errors.pop()
        pause()
        return {name: a.astype(DTYPES[self._outputs[name].kind], copy=False) for name, a in results.items()}


def _closed(node: Node, inputs: Mapping[str, ArrayLike]) -> Shape:
    """An output's shape, with an open axis as long as its loop's count."""
    if OPEN not in node.shape:
        return node.shape
    count = node.args[0].args[0]
    return (max(int(np.asarray(inputs[count.attr[0]])), 0), *node.shape[1:])


def _laid_out(array: Array, node: Node, lanes: int) -> Array:
    """An input with its lanes last. Spare lanes repeat the last one, so that they too do sensible work."""
    if not node.varying:
        return np.ascontiguousarray(array.reshape(node.shape))
    by_lane = array.reshape(len(array), node.size).T
    if len(array) == lanes:
        return np.ascontiguousarray(by_lane)
    return np.take(by_lane, np.arange(lanes), 1, mode="clip")
