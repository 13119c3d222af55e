"""Runs the files in this folder. `support/code_files.py` describes them."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support import code_files
from support.common import need_target

import lanecast as lc

FILES = [code_files.read(path) for path in sorted(Path(__file__).parent.rglob("*.cl"))]
REPEATED_ITEMS = 300  # Over two of the widest vectors.


def cases(subjects):
    return [
        pytest.param(file, group, subject, id=f"{file.path.stem}-{group.kernels[0]}-{subject}")
        for file in FILES
        for group in file.groups
        for subject in subjects(file, group)
    ]


@cache
def program(file):
    return lc.load(file.path, file.options, checks=file.checks)


@cache
def listing(file, name, stage):
    return re.sub(r"  ; line \d+", "", program(file)[name].ir(stage)).replace(f'kernel "{name}"', "kernel")


def distinct_kernels(file, group, target):
    """Spellings that the optimiser brings to the same IR are compiled once. The interpreter runs each as written."""
    names = group.kernels
    if target != "interp" and len(names) > 1:
        names = {listing(file, name, "optimise"): name for name in reversed(names)}.values()
    return [program(file)[name].on(target) for name in names]


def assert_matches(name, text, patterns):
    wrong = [p for p in patterns if bool(re.search(p.removeprefix("!"), text)) == p.startswith("!")]
    assert not wrong, f"{name} fails {' '.join(wrong)}:\n{text}"


def comparable(array):
    """Floats become text, so that NaN equals NaN and the zeros differ."""
    return list(map(repr, array.ravel().tolist())) if array.dtype.kind == "f" else array.ravel().tolist()


def run(kernel, launch):
    parameters = {parameter.name: parameter for parameter in kernel._definition.signature.parameters}
    given = {name: np.zeros(np.shape(values)) for name, values in launch.outputs.items()} | launch.inputs
    size, local_size = given.pop("global", None), given.pop("local", None)
    assert given.keys() == parameters.keys()
    if size is None:
        name, values = next(iter(launch.outputs.items()))
        size = np.size(values) * np.dtype(parameters[name].dtype).itemsize // parameters[name].size
    repeats = REPEATED_ITEMS // size + 1 if launch.repeats and kernel.target != "interp" else 1

    def array(name, values):
        return np.tile(np.array(values, parameters[name].dtype).ravel(), repeats)

    for name, parameter in parameters.items():
        if parameter.space:
            given[name] = lc.local(given[name]) if parameter.space == "local" else array(name, given[name])
    kernel[size * repeats](*[given[name] for name in parameters], local_size=local_size)
    for name, values in launch.outputs.items():
        assert comparable(given[name]) == comparable(array(name, values)), f"'{name}' of {kernel.name}"


@pytest.mark.parametrize("file, group, target", cases(lambda file, group: file.targets.split() * bool(group.launches)))
def test_values(file, group, target):
    need_target(target)
    for kernel in distinct_kernels(file, group, target):
        for launch in group.launches:
            if launch.error:
                with pytest.raises(getattr(lc, launch.error[0]), match=re.escape(launch.error[1])):
                    run(kernel, launch)
            else:
                run(kernel, launch)


@pytest.mark.parametrize("file, group, stage", cases(lambda _, group: group.ir))
def test_ir(file, group, stage):
    for name in group.kernels:
        assert_matches(name, listing(file, name, stage), group.ir[stage])


@pytest.mark.parametrize("file, group, target", cases(lambda _, group: group.asm))
def test_assembly(file, group, target):
    for kernel in distinct_kernels(file, group, target):
        assert_matches(kernel.name, kernel.asm().replace(kernel.name, ""), group.asm[target])
