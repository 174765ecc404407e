"""The step from LLVM's text to object code. As a program, it takes that step from its input to its output.

It imports nothing of ours, so that it starts quickly.
"""

import sys
from functools import cache

import llvmlite.binding as llvm

# A triple, a CPU and its features.
Names = tuple[str, str, str]


@cache
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def new_target(names: Names, draft: bool) -> llvm.TargetMachine:
    _initialise()
    target, level = llvm.Target.from_triple(names[0]), 0 if draft else 1
    return target.create_target_machine(names[1], names[2], level, reloc="pic", codemodel="small")


target_of = cache(new_target)


@cache
def _passes(draft: bool) -> llvm.ModulePassManager:
    """The emitter has hoisted, shared and unrolled, so a few do the rest. llvmlite never frees them.

    Choosing instructions is most of a draft's cost, so it has each function once and calls it.
    """
    passes = llvm.create_new_module_pass_manager()
    if not draft:
        passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    return passes


def optimised(text: str, names: Names, context: llvm.ContextRef, draft: bool = False) -> llvm.ModuleRef:
    target = target_of(names, False)
    module = llvm.parse_assembly(text, context)
    module.triple, module.data_layout = names[0], str(target.target_data)
    with (
        llvm.create_pipeline_tuning_options(speed_level=1) as options,
        llvm.create_pass_builder(target, options) as builder,
    ):
        _passes(draft).run(module, builder)
    return module


def object_code(text: str, names: Names, draft: bool) -> bytes:
    # A context of its own frees the module's constants and types with it.
    with llvm.create_context() as context, optimised(text, names, context, draft) as module:
        return bytes(target_of(names, draft).emit_object(module))


if __name__ == "__main__":
    triple, cpu, features, level = sys.argv[1:]
    sys.stdout.buffer.write(object_code(sys.stdin.read(), (triple, cpu, features), level == "draft"))
