"""Runs IR that is already legal, with none of the passes before."""

import re

import pytest

from lanecast import pipeline
from lanecast.llvm import backend, helpers
from lanecast.runtime import choice
from lanecast.runtime.core.compiled import Compiled, Outline
from lanecast.runtime.core.definition import Definition, Signature
from support.common import X86, need_target


def run_legal(kernel, name, count, *arrays, target=None):
    """The kernel's function takes the first index and the one past the last. It writes only the last array."""
    need_target(name)
    target, recipe = target or choice.find_target(name), pipeline.Recipe(alignment=1)
    module = pipeline.write_module(kernel, target, recipe)
    image = helpers.compile_whole(module.text, target)
    code = Compiled(image, module.sites, module.scratch_bytes, "items", 1, (len(arrays) - 1,), 1, 0)
    definition = Definition(Signature.of(kernel), "", None)
    if name not in X86:
        runner = choice.make_runner(definition, name, recipe)
    elif lacking := {*re.findall(r"\+[^,]+", target.features)} - {*backend.this_cpu().features.split(",")}:
        pytest.skip(f"this CPU lacks {', '.join(lacking)}")
    else:
        runner = choice.InProcess(definition, target, recipe)
    runner.target, runner._outline, runner._variant = target, Outline(False, 0, {}), lambda _: code
    runner._farthest_kin, runner.is_large = 0, lambda *_: False
    runner.launch(count, *arrays)
