"""`triton.testing`: timing with PyTorch's events, and tables of the results."""

import csv
import os
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

__all__ = ["Benchmark", "assert_close", "do_bench", "do_bench_cudagraph", "perf_report"]

FLUSH_BYTES = 256 << 20  # several times any L2 cache
GRAPH_REPLAYS = 10


def assert_close(
    x: Any, y: Any, atol: float | None = None, rtol: float | None = None, err_msg: str = ""
) -> None:
    import torch

    tensors = (torch.as_tensor(each).detach().cpu().double() for each in (x, y))
    limits = {"atol": 1e-2 if atol is None else atol, "rtol": rtol or 0}
    torch.testing.assert_close(*tensors, **limits, equal_nan=True, msg=err_msg or None)


def summary(times: list[float], quantiles: Sequence[float] | None, return_mode: str) -> Any:
    if quantiles is not None:
        found = [sorted(times)[round(each * (len(times) - 1))] for each in quantiles]
        return found if len(found) > 1 else found[0]
    modes: dict[str, Any] = {
        "min": min,
        "max": max,
        "mean": statistics.fmean,
        "median": statistics.median,
        "all": list,
    }
    return modes[return_mode](times)


def milliseconds_of(fn: Callable[[], Any], count: int, before: Callable[[], Any]) -> list[float]:
    """With no GPU, by the host's clock."""
    import torch

    if not torch.cuda.is_available():
        start = time.perf_counter()
        fn()
        return [1e3 * (time.perf_counter() - start)]
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
    flush = torch.empty(FLUSH_BYTES, dtype=torch.int8, device="cuda")
    for start, end in pairs:
        before()
        flush.zero_()
        start.record()
        fn()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in pairs]


def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Any = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The milliseconds of a call from a cold cache, after `warmup` and over `rep` milliseconds."""

    def drop_gradients() -> None:
        for tensor in grad_to_none or ():
            tensor.grad = None

    fn()
    each = max(statistics.fmean(milliseconds_of(fn, 5, drop_gradients)), 0.05)
    milliseconds_of(fn, max(int(warmup / each), 1), drop_gradients)
    return summary(
        milliseconds_of(fn, max(int(rep / each), 1), drop_gradients), quantiles, return_mode
    )


def do_bench_cudagraph(
    fn: Callable[[], Any],
    rep: float = 20,
    grad_to_none: Any = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The same for calls that follow each other in a CUDA graph."""
    import torch

    count = max(int(rep / max(do_bench(fn, 1, 1, grad_to_none), 0.01)), 1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(count):
            for tensor in grad_to_none or ():
                tensor.grad = None
            fn()
    times = milliseconds_of(graph.replay, GRAPH_REPLAYS, lambda: None)
    return summary([each / count for each in times], quantiles, return_mode)


class Benchmark:
    """A table: a row for each of `x_vals`, and a column for each of `line_vals`."""

    def __init__(
        self,
        x_names: list[str],
        x_vals: list[Any],
        line_arg: str,
        line_vals: list[Any],
        line_names: list[str],
        plot_name: str,
        args: dict[str, Any],
        **looks: Any,
    ) -> None:
        self.x_names, self.x_vals, self.line_arg, self.line_vals = (
            x_names,
            x_vals,
            line_arg,
            line_vals,
        )
        self.line_names, self.plot_name, self.args = line_names, plot_name, args


class Mark:
    def __init__(self, fn: Callable[..., Any], benchmarks: Any) -> None:
        self.fn, self.benchmarks = (
            fn,
            [benchmarks] if isinstance(benchmarks, Benchmark) else benchmarks,
        )

    def table(self, bench: Benchmark, kwargs: dict[str, Any]) -> list[list[Any]]:
        rows: list[list[Any]] = [[*bench.x_names, *bench.line_names]]
        for x in bench.x_vals:
            values = list(x) if isinstance(x, list | tuple) else [x] * len(bench.x_names)
            fixed = dict(zip(bench.x_names, values, strict=True)) | bench.args | kwargs
            results = [self.fn(**fixed, **{bench.line_arg: line}) for line in bench.line_vals]
            rows.append(values + [r[0] if isinstance(r, list | tuple) else r for r in results])
        return rows

    def run(
        self, show_plots: bool = False, print_data: bool = False, save_path: str = "", **kwargs: Any
    ) -> None:
        """It draws no plots."""
        for bench in self.benchmarks:
            rows = self.table(bench, kwargs)
            if print_data:
                cells = [
                    [f"{c:.6g}" if isinstance(c, float) else str(c) for c in row] for row in rows
                ]
                print(
                    f"{bench.plot_name}:",
                    *("".join(f"{c:>18}" for c in row) for row in cells),
                    sep="\n",
                )
            if save_path:
                os.makedirs(save_path, exist_ok=True)
                with open(
                    os.path.join(save_path, f"{bench.plot_name}.csv"), "w", newline=""
                ) as file:
                    csv.writer(file).writerows(rows)


def perf_report(benchmarks: Any) -> Callable[[Callable[..., Any]], Mark]:
    return lambda fn: Mark(fn, benchmarks)
