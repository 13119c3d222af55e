"""Test suites, which know the right answers themselves."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from .bench import Bench, Result, verdict

_PIGLIT = "lib/*/piglit"
# Khronos's suites, each with the option for its quick mode. That of `integer_ops` is chosen by a variable instead.
_KHRONOS = {
    "api": [],
    "basic": [],
    "conversions": ["-w"],
    "vectors": [],
    "integer_ops": [],
    "half": ["-w"],
    "subgroups": [],
}


def _piglit(bench: Bench, name: str, *command: Path) -> Result:
    found = re.findall(r'^PIGLIT: \{"result": "(\w+)"', bench.run(name, *command)[1], re.MULTILINE)
    return Result(name, {"pass": "passed", "skip": "skipped"}.get(found[-1] if found else "", "failed"))


def piglit_api(bench: Bench) -> Iterator[Result]:
    for test in bench.chosen([*bench.find(f"{_PIGLIT}/bin/cl-api-*"), *bench.find(f"{_PIGLIT}/bin/cl-custom-*")]):
        yield _piglit(bench, test.name, test)


def piglit_programs(bench: Bench) -> Iterator[Result]:
    """Kernels with their expected results: the language, conversions, vectors and the builtins."""
    (tester,) = bench.find(f"{_PIGLIT}/bin/cl-program-tester")
    files = [*bench.find(f"{_PIGLIT}/tests/cl/program/**/*"), *bench.find(f"{_PIGLIT}/generated_tests/cl/**/*")]
    for file in bench.chosen(file for file in files if file.suffix in (".cl", ".program_test")):
        yield _piglit(bench, f"{file.parent.name}-{file.name}", tester, file)


def clblast(bench: Bench) -> Iterator[Result]:
    """Each routine is compared with the reference BLAS, in every precision."""
    for test in bench.chosen(bench.find("bin/clblast_test_x*")):
        yield Result(test.name, verdict(bench.run(test.name, test)[0]))


def pyopencl(bench: Bench) -> Iterator[Result]:
    """The tests share a process, as they take a while to start."""
    pytest = sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--rootdir", bench.checkout / "test"
    _, listed = bench.run("pyopencl-tests", *pytest, "--collect-only", bench.checkout / "test", PYOPENCL_TEST="0:0")
    tests = [bench.checkout / "test" / line for line in bench.chosen(re.findall(r"(?m)^test_\w+\.py::.*", listed))]
    (report := bench.logs / "pyopencl.xml").unlink(missing_ok=True)
    if tests:
        bench.run("pyopencl", *pytest, f"--junitxml={report}", *tests, is_one_case=False, PYOPENCL_TEST="0:0")
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        tags = {child.tag for child in case}
        outcome = "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"
        yield Result(case.attrib["name"], outcome)


def khronos(bench: Bench) -> Iterator[Result]:
    """Only the suites that have been built are run."""
    for suite, quick in _KHRONOS.items():
        for program in filter(Path.is_file, bench.checkout.glob(f"test_conformance/{suite}/test_{suite}")):
            names = bench.run(f"cts-{suite}", program, "--help")[1].partition("Test names")[2].split()[1:]
            for name in bench.chosen(f"{suite}-{name}" for name in names):
                test = name.partition("-")[2]
                has_passed, printed = bench.run(
                    f"cts-{name}", program, *quick, test, CL_DEVICE_TYPE="cpu", CL_WIMPY_MODE="1"
                )
                is_skipped = re.search(f"(?m)^{test} (skipped|test not supported)", printed)
                yield Result(name, "skipped" if is_skipped else verdict(has_passed))
