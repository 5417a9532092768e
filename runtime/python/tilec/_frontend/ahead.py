"""Compiles a tuner's candidates on every processor, before any of them is timed."""

import contextlib
import numbers
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tilec import _hooks, _native
from tilec._kernel import Kernel

# Takes a kernel, its arguments and its grid.
Compile = Callable[[Kernel, list[Any], Any], None]


def is_on_gpu(passed: list[Any]) -> bool:
    """Of a Tile kernel's arguments."""
    items = (item for each in passed for item in (each if isinstance(each, list) else [each]))
    arrays = (each.array if isinstance(each, _native.Span) else each for each in items)
    first = next((each for each in arrays if not isinstance(each, numbers.Number)), None)
    return first is not None and _hooks.describe("", first).device != _native.HOST


@contextlib.contextmanager
def compiling_ahead() -> Iterator[Compile]:
    """Its end waits for them all. An error is left for the timing to meet again."""
    count = len(os.sched_getaffinity(0))
    # Each that waits keeps its arguments alive, and those may be copies made for it alone.
    idle = threading.Semaphore(count)

    def compile_soon(kernel: Kernel, passed: list[Any], grid: Any) -> None:
        idle.acquire()
        work = pool.submit(kernel._prepare, tuple(passed), {"grid_": grid}, None)
        work.add_done_callback(lambda _: idle.release())

    with ThreadPoolExecutor(count) as pool:
        yield compile_soon
