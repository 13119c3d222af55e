"""Python kernels from text, for tests that make many of them."""

import itertools
import linecache
import math
import sys
import textwrap

import numpy as np

import lanecast as lc

_numbers = itertools.count()


def module(text, **names):
    """Run source as a notebook would, and return its names."""
    file, text = f"<cell {next(_numbers)}>", textwrap.dedent(text).strip("\n") + "\n"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    names = {"lc": lc, "np": np, "math": math, "__name__": "cell", **names}
    exec(compile(text, file, "exec"), names)
    return names


def kernel(parameters, body, target="interp", **names):
    """The body starts on line 3, after `i` has been given the id."""
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return lc.kernel(module(f"def k({parameters}):\n    i = lc.global_id(0)\n{lines}", **names)["k"], target=target)


def function(parameters, expression, target="interp", **names):
    return lc.elementwise(module(f"def f({parameters}):\n    return {expression}", **names)["f"], target=target)


def python_calls(call):
    """Return the names of the Python functions that a call runs."""
    events = []
    sys.setprofile(lambda frame, event, _: events.append(frame.f_code.co_name) if event == "call" else None)
    try:
        call()
    finally:
        sys.setprofile(None)
    return events
