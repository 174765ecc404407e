"""The part of a plan that its seed, chains and length have no bearing on, kept from one job to the next."""

import contextlib
import hashlib
import itertools
import threading
from collections.abc import Hashable
from weakref import WeakValueDictionary

import numpy as np
import orjson
from cachetools import LRUCache
from pydantic import BaseModel

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.chains.starts import StartSearch
from hastings_sampler.codegen import scratch_bytes
from hastings_sampler.density.target import Target
from hastings_sampler.diagnostics import Reach
from hastings_sampler.errors import refuse
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.graph import Array, Node
from hastings_sampler.language import build_derived
from hastings_sampler.language.derivation import Derivation
from hastings_sampler.limits import Limits
from hastings_sampler.proposals.auto import Auto
from hastings_sampler.proposals.probe import probe
from hastings_sampler.spec import JobSpec
from hastings_sampler.structure.bounds import bounded_columns
from hastings_sampler.structure.latents import centrings
from hastings_sampler.structure.space import Space
from hastings_sampler.table import Table
from hastings_sampler.targets import build_target

# The chains that fill two of the widest registers.
WIDE = 16
# Only small models are kept, since tracing is most of a small job and memory must stay flat.
_MODELS_KEPT, _KEPT_BYTES, _KEPT_ELEMENTS = 8, 1 << 20, 1 << 19
# With its gradient and its kernels, a node takes as much memory as so many elements; and a column's name.
_NODE_ELEMENTS, _NAME_ELEMENTS = 100, 20


def _has_loop(formula: Node) -> bool:
    return any(node.op == "loop" for node in graph.ordered([formula]))


def target_of(spec: JobSpec, table: Table | None, limits: Limits) -> Target:
    target = build_target(spec.target, table=table, limits=limits)
    if not spec.prior_only:
        return target
    from hastings_sampler.observations import observations_of

    return observations_of(target, spec.target, table, limits).prior()


class CompiledModel:
    def __init__(self, spec: JobSpec, table: Table | None, limits: Limits) -> None:
        self.target = target = target_of(spec, table, limits)
        self.proposal = spec.proposal_spec.build(target, limits)
        if spec.tempering:
            self.proposal = spec.tempering.wrap(self.proposal, target, limits)
        derived = build_derived(target, {**target.derived, **spec.derived}, limits, spec.keep)
        self.derived = derived if derived.columns else None
        self.columns = target.columns + (self.derived.columns if self.derived else ())
        self.discrete = target.discrete + (self.derived.discrete if self.derived else ())
        self.elements = sum(node.size for node in graph.ordered([target.formula]))
        self._check_memory(limits.max_kernel_bytes)
        # Whoever hands a model from thread to thread holds this while running it.
        self.in_use = threading.Lock()

    def _check_memory(self, most: int) -> None:
        # Only writing the kernel shows which arrays it stores, so first suppose that it stores all.
        outputs, elements = {"formula": self.target.formula}, self.elements
        if self.proposal.adapts and 8 * WIDE * self.target.work > most and _has_loop(self.target.formula):
            # A gradient keeps values from each iteration of a loop.
            outputs = self.oracle.gradient_graph or outputs
            elements = sum(node.size for node in graph.ordered(outputs.values()))
        if 8 * WIDE * elements > most and (needed := scratch_bytes(outputs, WIDE)) > most:
            raise refuse(
                ("target",),
                f"The model's arrays need {needed / 2**30:.3g} GiB in a worker, and the limit is "
                f"{most / 2**30:.3g} GiB. Use fewer rows, or avoid keeping a value for each of them.",
            )

    @cached_property
    def bounded(self) -> Array:
        def derive(positions: Array) -> Array:
            assert self.derivation is not None
            draws = np.pad(positions[None], ((0, 0), (0, 0), (0, 1)))
            return self.derivation.extend(draws, 0, range(1), range(len(positions)))[
                0, :, positions.shape[1] : -1
            ]

        return bounded_columns(self.target, derive if self.derived else None)

    @cached_property
    def derivation(self) -> Derivation | None:
        return Derivation(self.derived) if self.derived else None

    @cached_property
    def reach(self) -> Reach | None:
        independence = self.proposal.independence
        return probe(self.target, independence) if independence else None

    @cached_property
    def oracle(self) -> Oracle:
        """For the checks that look beyond the draws."""
        if isinstance(self.proposal, Auto):
            return self.proposal.contest.oracle
        return Oracle(Space(self.target, centrings(self.target)[0]))

    @cached_property
    def is_small(self) -> bool:
        nodes = graph.ordered([self.target.formula, *(self.derived.expressions if self.derived else ())])
        elements = sum(node.size + _NODE_ELEMENTS for node in nodes) + _NAME_ELEMENTS * len(self.columns)
        return elements + self.target.dimensions**2 <= _KEPT_ELEMENTS

    @cached_property
    def start_search(self) -> StartSearch:
        return StartSearch(self.target, self.proposal.independence)


def _described(spec: JobSpec) -> bytes | None:
    """None for what JSON can't hold, such as a Python function or a large array."""
    with contextlib.suppress(orjson.JSONEncodeError):
        parts = [spec.target, spec.proposal, spec.tempering, spec.derived, spec.keep, spec.prior_only]
        return orjson.dumps(parts, _plain)
    return None


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return dict(value)
    if isinstance(value, np.ndarray) and value.nbytes <= _KEPT_BYTES:
        return value.shape, value.dtype.str, value.tobytes().hex()
    raise TypeError


class Models:
    """Jobs share a model for as long as any has it. A few small ones are kept beyond that.

    A model's kernels serve one caller at a time, so threads that share these must hold a model's `in_use`.
    """

    def __init__(self) -> None:
        self._living = WeakValueDictionary[Hashable, CompiledModel]()
        self._kept = LRUCache[Hashable, CompiledModel](_MODELS_KEPT)
        self._keeping = threading.Lock()

    def get(self, spec: JobSpec, table: Table | None, limits: Limits) -> CompiledModel:
        text = _described(spec)
        # A table that can't be hashed may have changed.
        if text is None or not isinstance(table, Hashable):
            return CompiledModel(spec, table, limits)
        digest = hashlib.blake2b(text).digest()
        for copy in itertools.count():
            key = digest, table, limits, copy
            model = self._living[key] = self._living.get(key) or CompiledModel(spec, table, limits)
            if not model.in_use.locked():
                break
        if table is None and len(text) <= _KEPT_BYTES and model.is_small:
            with self._keeping:
                self._kept[key] = model
        return model


class _Own(threading.local):
    def __init__(self) -> None:
        self.models = Models()


this_thread = _Own()
