"""The disk cache never changes a result, and whatever is wrong with it costs only a compile."""

import os
import subprocess
import sys

import numpy as np
import pytest

import lanecast as lc
from lanecast.frontend import opencl
from lanecast.llvm import backend
from lanecast.runtime.core import cache

SOURCE = '#include "value.h"\nkernel void k(global int *out) { out[get_global_id(0)] = VALUE + MORE; }'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANECAST_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "value.h").write_text("#define VALUE 1")
    return tmp_path / "cache"


def result(options="-DMORE=0", **settings):
    out = np.zeros(1, np.int32)
    lc.Program(SOURCE, options, **settings).k[1](out)
    return out[0]


def forbid_compiling(monkeypatch):
    monkeypatch.setattr(opencl, "Unit", None)
    monkeypatch.setattr(backend, "compile_text", None)


def test_a_hit_skips_the_front_end_and_llvm_and_still_locates_faults(folder, monkeypatch):
    result()
    forbid_compiling(monkeypatch)
    assert result() == 1
    with pytest.raises(lc.BoundsError, match="<source>:2: index 1 is outside 'out'"):
        lc.Program(SOURCE, "-DMORE=0").k[2](np.zeros(1, np.int32))


def test_options_and_included_files_are_in_the_key(folder, tmp_path):
    assert (result(), result("-DMORE=10")) == (1, 11)
    (tmp_path / "value.h").write_text("#define VALUE 2")
    assert result() == 2
    (tmp_path / "other").mkdir()
    (tmp_path / "value.h").rename(tmp_path / "other" / "value.h")
    assert result("-DMORE=0 -I other") == 2
    (tmp_path / "value.h").write_text("#define VALUE 3")  # It hides the one that was found before.
    assert result("-DMORE=0 -I other") == 3


def test_a_program_keeps_the_includes_that_it_was_made_with(folder, tmp_path):
    lc.Program(SOURCE, "-DMORE=0")
    program, out = lc.Program(SOURCE, "-DMORE=0"), np.zeros(1, np.int32)
    (tmp_path / "value.h").write_text("#define VALUE 2")
    program.k[1](out)
    assert (out[0], result()) == (1, 2)


def test_checks_are_in_the_key(folder):
    result(checks="none")
    with pytest.raises(lc.BoundsError):
        lc.Program(SOURCE, "-DMORE=0").k[2](np.zeros(1, np.int32))


def test_the_compiler_is_in_the_key(folder, monkeypatch):
    cache.write("key", 1)
    assert cache.read("key") == 1
    monkeypatch.setattr(backend, "VERSION", "another")
    monkeypatch.setattr(cache, "_compiler_version", cache._compiler_version.__wrapped__)
    assert cache.read("key") is None


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"?"])
def test_damaged_entries(folder, damage):
    result()
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert result() == 1


def test_a_cache_that_cannot_be_written(folder, monkeypatch):
    folder.write_text("a file is in the way")
    assert result() == 1
    folder.unlink()

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert result("-DMORE=1") == 2 and not list(folder.iterdir())


@pytest.mark.skipif(not hasattr(os, "geteuid"), reason="this system has no such permissions")
def test_a_home_folder_or_none(folder, monkeypatch, tmp_path):
    monkeypatch.setenv("LANECAST_CACHE_DIR", "~/kept")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert result() == 1 and list((tmp_path / "kept").iterdir())
    for name in "LANECAST_CACHE_DIR", "HOME", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert result("-DMORE=1") == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept", "value.h"]


def test_it_is_private(folder):
    cache.write("key", 1)
    (entry,) = folder.iterdir()
    assert folder.stat().st_mode & 0o077 == entry.stat().st_mode & 0o077 == 0
    entry.chmod(0o666)
    assert cache.read("key") is None


def test_it_is_bounded_and_spares_other_files(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 200_000)
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    for key in range(100):
        cache.write(key, bytes(10_000))
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 200_000
    assert cache.read(99) and not cache.read(0) and (folder / "notes.txt").exists()


def test_processes_share_it(folder, monkeypatch):
    script = f"import lanecast as lc, numpy as np; lc.Program({SOURCE!r}, '-DMORE=0').k[1](np.zeros(1, np.int32))"
    assert [child.wait() for child in [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]] == [0] * 3
    forbid_compiling(monkeypatch)
    assert result() == 1
