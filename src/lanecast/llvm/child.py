"""Runs LLVM's back ends in a child process, as they abort on what they cannot compile. Callers hold `backend.lock`."""

import atexit
import marshal
import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import Any

from ..diagnostics import TargetError
from ..targets import Target
from . import codegen

_CHARACTERS_QUOTED = 600
# The first two of these passes move a constant out of an index that wraps, which gives another address than the one
# that was checked. The third can regroup minima and maxima for ever. Only the back ends for GPUs run them.
_OPTIONS = ("-opt-disable=separate-const-offset-from-gep,slsr,nary-reassociate",)


class _Child:
    def __init__(self) -> None:
        self.complaints = tempfile.TemporaryFile()  # noqa: SIM115
        # In a session of its own, it does not get the terminal's Ctrl-C. It ends when its input does.
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", codegen.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.complaints,
            start_new_session=True,
        )
        assert self.process.stdin and self.process.stdout
        self.requests, self.replies = self.process.stdin, self.process.stdout
        marshal.dump([os.fspath(folder) for folder in sys.path], self.requests)

    def ask(self, request: tuple[Any, ...]) -> bytes | str:
        os.ftruncate(self.complaints.fileno(), 0)
        self.complaints.seek(0)
        try:
            marshal.dump(request, self.requests)
            self.requests.flush()
            reply: bytes | str = marshal.load(self.replies)
        except (EOFError, BrokenPipeError):
            status = self.process.wait()
            reply = self._complaints() or f"it ended with status {status}"
        # LLVM only warns of an unknown CPU or feature, and goes on without it.
        unknown = re.search(r".* is not a recognized .* for this target", self._complaints())
        return unknown[0] if unknown else reply

    def _complaints(self) -> str:
        self.complaints.seek(0)
        return self.complaints.read().decode(errors="replace")

    def close(self) -> None:
        for file in (self.requests, self.replies, self.complaints):
            with suppress(BrokenPipeError):
                file.close()


_running: list[_Child] = []


@atexit.register
def _stop() -> None:
    while _running:
        child = _running.pop()
        child.process.kill()
        child.process.wait()
        child.close()


def _disown() -> None:
    """After a fork, the child that compiles is the parent's."""
    while _running:
        child = _running.pop()
        child.process.returncode = 0
        child.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)


def ask(request: tuple[Any, ...]) -> bytes | str:
    """Send the arguments of `codegen.generate` or `codegen.declare`. A string in reply is a complaint."""
    if not _running or _running[0].process.poll() is not None:
        _stop()
        try:
            _running.append(_Child())
        except OSError as problem:
            raise TargetError(f"cannot start a process for LLVM: {problem}") from None
    try:
        return _running[0].ask(request)
    except BaseException:
        _stop()
        raise


def generate(text: str, target: Target, assembly: bool) -> bytes:
    reply = ask((text, target.triple, target.cpu, target.features, assembly, _OPTIONS + target.llvm_options))
    if isinstance(reply, str):
        raise TargetError(f"LLVM cannot compile this for '{target.name}': {reply.strip()[:_CHARACTERS_QUOTED]}")
    return target.gpu.amend(reply.decode()).encode() if target.gpu and target.gpu.amend else reply
