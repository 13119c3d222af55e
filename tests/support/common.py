"""The targets that tests run on, and what to do where one is missing."""

import os
import shutil

import pytest

from lanecast.runtime.choice import obstacle
from lanecast.vectorise.plan.plan import Wishes

X86 = ["sse4", "avx2", "avx512"]
GPU = os.environ.get("LANECAST_TEST_GPU", "sm_90")
GPU_IF_ASKED = [GPU] * ("LANECAST_TEST_GPU" in os.environ)


def need_target(name):
    """Skip where a target cannot run. In CI only a missing CPU feature or GPU is an excuse."""
    if reason := obstacle(name):
        is_installable = name not in X86 and not name.startswith(("sm_", "gfx"))
        (pytest.fail if is_installable and os.environ.get("CI") else pytest.skip)(reason)


def need_tool(name):
    """Return a program's path. Without it the test is skipped, or in CI fails."""
    return shutil.which(name) or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def with_lanes(kernel, lanes):
    """Return the kernel with the vectoriser's lane count forced."""
    return type(kernel)(kernel._definition, kernel.target, kernel._recipe._replace(wishes=Wishes(lanes=lanes)))
