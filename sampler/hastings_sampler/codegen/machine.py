"""The machines that kernels are compiled for, and the step from LLVM's text to their code."""

import ctypes
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

ENTRY = "kernel"
# For each line of a kernel, the seconds that its draft may run: about what optimising it takes.
_PATIENCE = 20e-6
# The seconds that a draft takes for an addition, and the calls like one at hand that are expected to follow.
_DRAFT_SECONDS, _EXPECTED_CALLS = 1e-10, 40
# A draft may keep each of its values on the stack.
_MOST_DRAFT_VALUES = 1 << 17


@dataclass(frozen=True)
class Machine:
    triple: str
    cpu: str
    features: str = ""

    @property
    def vector(self) -> int:
        """The doubles in one register."""
        features = self.features.split(",")
        return 8 if "+avx512f" in features else 4 if "+avx2" in features else 2


PLAIN_X86 = Machine("x86_64-unknown-linux-gnu", "x86-64")
AVX2 = Machine("x86_64-unknown-linux-gnu", "x86-64-v3", "+avx2,+fma")
AARCH64 = Machine("aarch64-unknown-linux-gnu", "generic", "+neon")

_lock = threading.RLock()


@cache
def host() -> Machine:
    return Machine(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    )


@cache
def _target(machine: Machine, draft: bool = False) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return _new_target(machine, draft)


def _new_target(machine: Machine, draft: bool) -> llvm.TargetMachine:
    target, level = llvm.Target.from_triple(machine.triple), 0 if draft else 1
    return target.create_target_machine(machine.cpu, machine.features, level, reloc="pic", codemodel="small")


@cache
def _passes() -> llvm.ModulePassManager:
    """The emitter has hoisted, shared and unrolled, so a few do the rest. llvmlite never frees them."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    return passes


def _optimised(text: str, machine: Machine, context: llvm.ContextRef) -> llvm.ModuleRef:
    target = _target(machine)
    module = llvm.parse_assembly(text, context)
    module.triple, module.data_layout = machine.triple, str(target.target_data)
    with (
        llvm.create_pipeline_tuning_options(speed_level=1) as options,
        llvm.create_pass_builder(target, options) as builder,
    ):
        _passes().run(module, builder)
    return module


def assembly(text: str, machine: Machine) -> str:
    """For reading, and for machines that can't be run here."""
    with _lock, llvm.create_context() as context, _optimised(text, machine, context) as module:
        return str(_target(machine).emit_assembly(module))


class MachineCode:
    """A kernel's code, which lasts as long as this object.

    Most kernels of a small job run for less time than LLVM takes to optimise them. So unless much work is in
    sight a kernel starts as a draft, which is optimised once it has run for a while. They differ only in how
    registers and instructions are chosen, and so give the same bits.
    """

    def __init__(self, text: str, machine: Machine, width: int) -> None:
        self._text, self._machine = text, machine
        lines = text.count("\n")
        self._patience = _PATIENCE * lines if lines * width <= _MOST_DRAFT_VALUES else 0.0
        self._draft: Callable[[object], None] | None = None
        self._final: Callable[[object], None] | None = None

    def _compiled(self, *, draft: bool) -> Callable[[object], None]:
        machine = self._machine
        # A context of its own frees the module's constants and types with it.
        with llvm.create_context() as context, _optimised(self._text, machine, context) as module:
            code = _target(machine, draft).emit_object(module)
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_target(host(), draft=True))
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
        weakref.finalize(self, engine.close)
        return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address(ENTRY))

    def optimised(self) -> Callable[[object], None]:
        if self._final is None:
            with _lock:
                self._final = self._final or self._compiled(draft=False)
        return self._final

    def draft(self) -> Callable[[object], None]:
        if self._draft is None:
            with _lock:
                self._draft = self._draft or self._compiled(draft=True)
        return self._draft

    def run(self, table: object, work: float) -> None:
        """`work` is an estimate, in additions. The GIL is released meanwhile."""
        calls = 1 if self._draft else _EXPECTED_CALLS
        if self._final or calls * work * _DRAFT_SECONDS >= self._patience:
            self.optimised()(table)
            return
        draft, began = self.draft(), time.thread_time()
        draft(table)
        self._patience -= time.thread_time() - began
