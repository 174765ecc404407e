"""The machines that kernels are compiled for, and the step from LLVM's text to their code."""

import ctypes
import threading
import weakref
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

ENTRY = "kernel"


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
def _target(machine: Machine) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return _new_target(machine)


def _new_target(machine: Machine) -> llvm.TargetMachine:
    target = llvm.Target.from_triple(machine.triple)
    return target.create_target_machine(machine.cpu, machine.features, opt=1, reloc="pic", codemodel="small")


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
    """A compiled kernel, which lasts as long as this object. Calling `run` releases the GIL."""

    def __init__(self, text: str, machine: Machine) -> None:
        # A context of its own frees the module's constants and types with it.
        with _lock, llvm.create_context() as context, _optimised(text, machine, context) as module:
            code = _target(machine).emit_object(module)
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_target(host()))
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
        self.run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address(ENTRY))
        weakref.finalize(self, engine.close)
