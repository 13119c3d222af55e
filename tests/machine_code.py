"""Runs IR that is already legal, with none of the passes before."""

from support import need_target

from lanecast import pipeline
from lanecast.llvm import helpers
from lanecast.runtime.choice import find_target, make_runner
from lanecast.runtime.compiled import Compiled
from lanecast.runtime.definition import Definition, Signature


def run_legal(kernel, name, count, *arrays, target=None):
    """The kernel's function takes the first index and the one past the last. It writes only the last array."""
    need_target(name)
    target, recipe = target or find_target(name), pipeline.Recipe(alignment=1)
    module = pipeline.write_module(kernel, target, recipe)
    image = helpers.compile_whole(module.text, target)
    code = Compiled(image, module.sites, module.scratch_bytes, "items", 1, (len(arrays) - 1,), 1)
    runner = make_runner(Definition(Signature.of(kernel), "", None), name, recipe)
    runner.target, runner._uses_groups, runner._variant = target, False, lambda _: code
    runner.launcher(count)(*arrays)
