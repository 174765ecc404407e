"""Compiles graphs to vector machine code. It knows operations and loops, and nothing of sampling."""

from hastings_sampler.codegen.choices import Occasional, lanes_for
from hastings_sampler.codegen.kernel import Kernel
from hastings_sampler.codegen.machine import AARCH64, AVX2, PLAIN_X86, Machine, host
from hastings_sampler.codegen.module import scratch_bytes

__all__ = [
    "AARCH64",
    "AVX2",
    "PLAIN_X86",
    "Kernel",
    "Machine",
    "Occasional",
    "host",
    "lanes_for",
    "scratch_bytes",
]
