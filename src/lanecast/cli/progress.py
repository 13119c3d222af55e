"""A line on the terminal that says what a slow step is doing."""

import io
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TypeVar

import click

from ..api.kernel import Kernel

T = TypeVar("T")
_SECONDS_BETWEEN_UPDATES = 0.5
_ERASE = "\r" + " " * 72 + "\r"


@contextmanager
def working(describe: Callable[[], str]) -> Iterator[None]:
    """Nothing shows if the step is quick. What it prints is held back, so that the two do not mix."""
    if not sys.stderr.isatty():
        yield
        return
    start, done, printed = time.monotonic(), threading.Event(), io.StringIO()

    def show() -> None:
        while not done.wait(_SECONDS_BETWEEN_UPDATES):
            click.echo(f"{_ERASE}{describe()} ({time.monotonic() - start:.0f} s)", nl=False, err=True)
        click.echo(_ERASE, nl=False, err=True)

    (thread := threading.Thread(target=show, daemon=True)).start()
    try:
        with redirect_stdout(printed):
            yield
    finally:
        done.set()
        thread.join()
        print(printed.getvalue(), end="")


def for_each(verb: str, kernels: Sequence[Kernel], work: Callable[[Kernel], T]) -> list[T]:
    results: list[T] = []

    def describe() -> str:
        index = min(len(results), len(kernels) - 1)
        count = f", {index + 1} of {len(kernels)}" if len(kernels) > 1 else ""
        return f"{verb} {kernels[index].name[:30]}{count}"

    with working(describe):
        for kernel in kernels:
            results.append(work(kernel))
    return results
