"""Finds the fastest of some configurations of a kernel."""

import contextlib
import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from tilec._errors import Error
from tilec._frontend.ahead import compiling_ahead, is_on_gpu
from tilec._tuning import progress_line
from tilec.cutile._kernel import kernel as Kernel

__all__ = ["Measurement", "TuningResult", "exhaustive_search"]

T = TypeVar("T")

ROUNDS = 4
CONTENDING = 1.25  # a configuration is timed again while it is within this factor of the best


@dataclass(frozen=True, kw_only=True)
class Measurement(Generic[T]):
    """Each sample is the median of several runs from a cold cache."""

    config: T
    mean_us: float
    num_samples: int
    error_margin_us: float  # two standard errors; infinite for one sample


@dataclass(frozen=True, kw_only=True)
class TuningResult(Generic[T]):
    best: Measurement[T]
    successes: Sequence[Measurement[T]]
    failures: Sequence[tuple[T, type[BaseException], str]]

    def summary(self, *, top_k: int = 10, bottom_k: int = 2) -> str:
        """The fastest and the slowest configurations, and the first that failed."""
        ranked = sorted(self.successes, key=lambda each: each.mean_us)
        lines = [f"{each.mean_us:10.1f} us  {each.config}" for each in ranked]
        if (hidden := len(lines) - top_k - bottom_k) > 0:
            lines[top_k : top_k + hidden] = [f"{'':15}({hidden} more)"]
        for config, kind, message in self.failures[:top_k]:
            lines.append(
                f"{'failed':>13}  {config}: {kind.__name__}: {message.partition(chr(10))[0]}"
            )
        return "\n".join([f"{len(ranked)} succeeded, {len(self.failures)} failed", *lines])

    def __str__(self) -> str:
        return self.summary()


def measurement(config: T, samples: Sequence[float]) -> Measurement[T]:
    count = len(samples)
    margin = 2 * statistics.stdev(samples) / math.sqrt(count) if count > 1 else math.inf
    return Measurement(
        config=config, mean_us=statistics.fmean(samples), num_samples=count, error_margin_us=margin
    )


def exhaustive_search(
    search_space: Sequence[T],
    stream: Any,
    grid_fn: Callable[[T], Any],
    kernel: Kernel | Callable[[T], Kernel],
    args_fn: Callable[[T], tuple[Any, ...]],
    hints_fn: Callable[[T], dict[str, Any]] | None = None,
    *,
    quiet: bool = False,
    single_run_timeout_sec: float | None = None,
) -> TuningResult[T]:
    """Times the kernel under each configuration. The arguments' arrays are written several times.

    Configurations that become the same launch share their times. On host arrays nothing is worth
    timing, so the first that runs wins. `single_run_timeout_sec` has no effect.
    """
    configs, failures = list(search_space), []
    if not configs:
        raise ValueError("the search space is empty")
    times: dict[Any, list[float]] = {}  # by launch
    samples: dict[int, list[float]] = {}  # by the configuration's number

    modules: dict[Any, Any] = {}  # which kernels that differ only in their hints share

    @functools.cache
    def kernel_for(number: int) -> Kernel:
        own = kernel if isinstance(kernel, Kernel) else kernel(configs[number])
        if hints_fn:
            own = own.replace_hints(**hints_fn(configs[number]))
            own._kernels = modules
        return own

    def launch_for(number: int) -> tuple[Kernel, str, list[Any], Any]:
        own, config = kernel_for(number), configs[number]
        return own, *own._source_for(own._merged(args_fn(config))), grid_fn(config)

    def compile_all() -> None:
        with compiling_ahead() as compile_soon:
            for number in range(len(configs)):
                with contextlib.suppress(Error, ValueError):
                    own, source, passed, grid = launch_for(number)
                    if not is_on_gpu(passed):
                        return
                    compile_soon(own._compiled(source), passed, grid)

    def sample(number: int, turn: int) -> bool:
        """Whether it ran on a GPU."""
        (own, source, passed, grid), start = launch_for(number), time.perf_counter()
        shapes = [getattr(each, "shape", each) for each in passed if not isinstance(each, list)]
        found = times.setdefault((source, repr(grid), repr(shapes)), [])
        microseconds = found[turn] if turn < len(found) else own._time(source, passed, grid, stream)
        found[turn : turn + 1] = [
            1e6 * (time.perf_counter() - start) if microseconds is None else microseconds
        ]
        samples[number] = found
        return microseconds is not None

    compile_all()
    is_timed = True
    with progress_line(getattr(kernel, "__name__", "")) as progress:
        for number, config in enumerate(configs):
            if progress and not quiet:
                progress("timing", number, len(configs))
            try:
                is_timed = sample(number, 0)
            except (Error, ValueError) as error:
                failures.append((config, type(error), str(error)))
            if not is_timed:
                break
    if not samples:
        config, kind, message = failures[0]
        raise ValueError(
            f"no configuration runs; the first, {config}, gives {kind.__name__}: {message}"
        )
    for turn in range(1, ROUNDS if is_timed else 0):
        best = min(map(statistics.fmean, samples.values()))
        for number in [n for n, found in samples.items() if min(found) <= CONTENDING * best]:
            sample(number, turn)

    successes = tuple(measurement(configs[number], found) for number, found in samples.items())
    best_of_all = min(successes, key=lambda each: each.mean_us)
    result = TuningResult(best=best_of_all, successes=successes, failures=tuple(failures))
    if not quiet:
        print(result)
    return result
