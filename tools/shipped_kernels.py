"""Compiles the OpenCL C that silx, pyFAI, pyclesperanto-prototype, gputools and pyopencl ship, and runs some of it.

    pip install pyopencl
    pip install --no-deps silx pyFAI pyclesperanto-prototype gputools
    python tools/shipped_kernels.py [PATTERN ...]

Every kernel in every file is compiled to machine code. A file that lanecast refuses counts as a failure if Clang
accepts it. Then the launches in `shipped_runs.py` are made on lanecast and on PoCL, and the results compared.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter

import shipped_sources
from shipped_sources import Shipped

import lanecast as lc
from lanecast.passes.inline import Assumptions
from lanecast.pipeline import Recipe
from lanecast.runtime.choice import find_target
from lanecast.runtime.core.compiled import compile_kernel, uses_groups


def clang_accepts(clang: str, source: Shipped) -> bool:
    command = [clang, "-x", "cl", "-cl-std=CL1.2", "-fsyntax-only", "-Wno-error=incompatible-pointer-types"]
    return not subprocess.run(
        [*command, *source.options, "-"], input=source.text.encode(), capture_output=True
    ).returncode


def to_machine_code(kernel: lc.Kernel) -> None:
    """Make the code that a usual launch would."""
    definition = kernel._definition
    local_size = definition.signature.local_size or (shipped_sources.GROUP, 1, 1)
    assumptions = Assumptions(disjoint=True, small=True, local_size=local_size if uses_groups(definition) else None)
    compile_kernel(definition, find_target(kernel.target), Recipe(assumptions=assumptions))


def compile_file(name: str, options: argparse.Namespace, counts: Counter[str]) -> None:
    source = shipped_sources.load(name)
    try:
        program = lc.Program(source.text, source.options, options.target, file=name)
    except lc.CompileError as problem:
        is_valid = clang_accepts(options.clang, source)
        counts["failures" if is_valid else "files that Clang refuses too"] += 1
        if is_valid or options.verbose:
            print(f"{'FAILED' if is_valid else 'refused by both:'} {problem.diagnostics[0]}")
        return
    counts["files accepted"] += 1
    for kernel in program.kernels.values():
        if options.front_end_only or re.search(rf"\bvoid\s+{kernel.name}\s*\(", source.before):
            continue
        start = time.process_time()
        try:
            to_machine_code(kernel)
            counts["kernels compiled"] += 1
        except Exception:
            counts["failures"] += 1
            print(f"FAILED {name} {kernel.name}\n{traceback.format_exc(limit=-4)}")
        if options.verbose:
            print(f"{time.process_time() - start:6.2f} s  {name} {kernel.name}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", help="take only the files whose names match one of these")
    parser.add_argument("--only", choices=["compile", "run"])
    parser.add_argument("--front-end-only", action="store_true", help="make no machine code")
    parser.add_argument("--target", default="host")
    parser.add_argument("--clang", default=shutil.which("clang-22") or "clang")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    wanted = re.compile("|".join(options.patterns))
    counts = Counter(failures=0)
    with tempfile.TemporaryDirectory() as os.environ["LANECAST_CACHE_DIR"]:
        for name in shipped_sources.names() if options.only != "run" else ():
            if wanted.search(name):
                compile_file(name, options, counts)
        if options.only != "compile":
            import shipped_runs

            counts.update(shipped_runs.compare_all(wanted, options.target))
    print(", ".join(f"{what}: {count}" for what, count in sorted(counts.items())))
    return bool(counts["failures"])


if __name__ == "__main__":
    sys.exit(main())
