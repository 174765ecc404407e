"""The machines that kernels are compiled for, and the step from LLVM's text to their code."""

import ctypes
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import cache
from tempfile import TemporaryFile

import llvmlite.binding as llvm

from hastings_sampler import pausing
from hastings_sampler.codegen import emitting

ENTRY = "kernel"
# For each line of a kernel, the seconds that its draft may run: about what optimising it takes.
_PATIENCE = 20e-6
# The share of that which compiling a draft takes.
_DRAFT_SHARE = 0.5
_LOOK_SECONDS = 0.02
# By SIGKILL, which Windows has no name for.
_KILLED = -9
# The seconds that a draft takes for an addition.
_DRAFT_SECONDS = 1e-10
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
    # On Windows too, MCJIT loads only ELF objects.
    triple = llvm.get_process_triple() + "-elf" * (sys.platform == "win32")
    return Machine(triple, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def assembly(text: str, machine: Machine) -> str:
    """For reading, and for machines that can't be run here."""
    names = astuple(machine)
    with _lock, llvm.create_context() as context, emitting.optimised(text, names, context) as module:
        return str(emitting.target_of(names, False).emit_assembly(module))


def _compiled_apart(text: str, machine: Machine, draft: bool) -> bytes:
    """LLVM can't be interrupted, and llvmlite lets in one thread at a time. Another process can be killed."""
    command = [sys.executable, "-P", emitting.__file__, *astuple(machine), "draft" if draft else "final"]
    with TemporaryFile() as source:
        source.write(text.encode())
        source.seek(0)
        with subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE) as child:
            try:
                code = _output(child)
            finally:
                child.kill()
    if child.returncode == _KILLED:
        raise MemoryError("The compiler was killed.")
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return code


def _output(child: subprocess.Popen[bytes]) -> bytes:
    while not pausing.control().stopped:
        with suppress(subprocess.TimeoutExpired):
            return child.communicate(timeout=_LOOK_SECONDS)[0]
    raise pausing.Stopped


class MachineCode:
    """A kernel's code, which lasts as long as this object.

    Most kernels of a small job run for less time than LLVM takes to optimise them. So unless much work is in
    sight a kernel starts as a draft, which is optimised once it has run for a while. They differ only in how
    registers and instructions are chosen, and so give the same bits.
    """

    def __init__(self, text: str, machine: Machine, width: int) -> None:
        self._text, self._machine, self.characters = text, machine, len(text)
        lines = text.count("\n")
        self._seconds, self._compiling = _PATIENCE * lines, threading.Lock()
        self._patience = self._seconds if lines * width <= _MOST_DRAFT_VALUES else 0.0
        self._draft: Callable[[object], None] | None = None
        self._final: Callable[[object], None] | None = None

    def _compiled(self, *, draft: bool) -> Callable[[object], None]:
        if self._seconds * (_DRAFT_SHARE if draft else 1) > pausing.control().patience:
            code = _compiled_apart(self._text, self._machine, draft)
        else:
            with _lock:
                code = emitting.object_code(self._text, astuple(self._machine), draft)
        with _lock:
            target = emitting.new_target(astuple(host()), draft=True)
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target)
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
        weakref.finalize(self, engine.close)
        return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address(ENTRY))

    def optimised(self) -> Callable[[object], None]:
        if self._final is None:
            with self._compiling:
                self._final = self._final or self._compiled(draft=False)
        return self._final

    def draft(self) -> Callable[[object], None]:
        if self._draft is None:
            with self._compiling:
                self._draft = self._draft or self._compiled(draft=True)
        return self._draft

    def run(self, table: object, work: float, calls: int) -> None:
        """`work` is an estimate, in additions, and `calls` like this are expected. It releases the GIL."""
        if self._final or (1 if self._draft else calls) * work * _DRAFT_SECONDS >= self._patience:
            self.optimised()(table)
            return
        draft, began = self.draft(), time.thread_time()
        draft(table)
        self._patience -= time.thread_time() - began
