"""LLVM text to an object or to assembly. Run as a script, this is the child process that `child` talks to.

It imports nothing from lanecast, so that the child starts quickly.
"""

import marshal
import sys
from functools import cache
from typing import Any

ELF_ON_WINDOWS = "-elf"  # The end of a triple. Such objects are what llvmlite's own JIT code loads there.


@cache
def binding() -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


@cache
def _machine(triple: str, cpu: str, features: str, level: int) -> Any:
    target = binding().Target.from_triple(triple)
    reloc, model = ("static", "large") if "-windows" in triple and triple.endswith(ELF_ON_WINDOWS) else ("pic", "small")
    if triple.startswith("wasm"):
        reloc = "static"  # Anything else is for a dynamic loader, which is no part of the standard.
    return target.create_target_machine(cpu, features, opt=level, reloc=reloc, codemodel=model)


def _inline(module: Any, machine: Any) -> None:
    """The launcher's code has many small functions, with every variable in memory. Kernels never need this."""
    llvm = binding()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_always_inliner_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))


def generate(text: str, triple: str, cpu: str, features: str, assembly: bool, options: tuple[str, ...] = ()) -> bytes:
    for option in options:
        binding().set_option("lanecast", option)
    # The attribute alone leaves the slow register allocator on.
    llvm, machine = binding(), _machine(triple, cpu, features, 0 if " optnone {\n" in text else 3)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.data_layout = str(machine.target_data)
        module.verify()
        if " alwaysinline {\n" in text:
            _inline(module, machine)
        return bytes(machine.emit_assembly(module).encode() if assembly else machine.emit_object(module))


def declare(text: str) -> bytes:
    """Return declarations as LLVM understands them: renamed or upgraded, and with their attributes."""
    llvm = binding()
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.verify()
        return "".join(map(str, module.functions)).encode()


def serve() -> None:
    """Read a search path for imports, then answer each request with bytes, or with the text of an error."""
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.path[:] = marshal.load(requests)
    while requests.peek(1):  # type: ignore[union-attr]
        request = marshal.load(requests)
        try:
            marshal.dump(generate(*request) if len(request) > 1 else declare(*request), replies)
        except RuntimeError as problem:
            marshal.dump(str(problem), replies)
        replies.flush()


if __name__ == "__main__":
    serve()
