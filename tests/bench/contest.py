"""One row of the benchmark: its contenders, how they are checked, and how they are timed."""

import functools
import itertools
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch

import tilec

DEVICE = "cuda"
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
KERNELS = Path(__file__).resolve().parent / "kernels"
FLUSH_BYTES = 256 << 20  # several times any L2 cache


@dataclass
class Row:
    name: str  # "group/what"
    prepare: Callable  # gives a Contest, or a Result if the row measures by itself
    targets: dict = field(default_factory=dict)  # for a peer: the least of its time over ours
    environment: dict = field(default_factory=dict)  # if any, the row runs in a process with it
    compilers: int = 1  # processes that share the compiling of its contenders
    overdue: set = field(default_factory=set)  # contenders that did not compile in time


@dataclass
class Mean:
    """A target for the geometric mean of the rows whose names match."""

    pattern: str
    targets: dict


@dataclass
class Contest:
    """Each contender gives its result, a tensor or a tuple of them. The best candidate counts."""

    ours: Callable  # takes a candidate's compile-time parameters
    peers: dict  # for each name a function, or a list of candidates as (label, function)
    expected: Callable
    outputs: list  # tensors that contenders write, which are poisoned before each check
    candidates: list = field(default_factory=lambda: [{}])
    flops: float = 0
    bytes: float = 0
    # Of the error's norm over the result's, or one for each result. bf16 rounding gives 2e-3.
    tolerance: float | tuple = 6e-3
    unchecked: tuple = ("copy",)  # peers that do other work
    restored: list = field(default_factory=list)  # (tensor, what it holds before each check)
    untuned: bool = False  # whether to report the kernel's defaults too, as the candidate {}


@dataclass
class Result:
    milliseconds: dict  # for "ours", each peer, and perhaps "untuned"
    remark: str = ""
    rate: str = ""
    details: list = field(default_factory=list)
    failures: list = field(default_factory=list)
    errors: dict = field(default_factory=dict)  # of each candidate, for `--json`


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device=DEVICE).to(dtype)


def empty(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, device=DEVICE, dtype=dtype)


@functools.cache
def load(path, arch=None):
    return tilec.load(path, arch=arch)


def graphed(run):
    """The first call compiles and captures, so that a failure counts against one contender."""

    @functools.cache
    def capture():
        run()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            result = run()
        return graph, result

    def replay():
        graph, result = capture()
        graph.replay()
        return result

    return replay


def choices(names, *values):
    """choices("BM BN", (64, 64), (128, 64)) is a list of two candidates."""
    return [dict(zip(names.split(), each, strict=True)) for each in values]


def label_of(parameters):
    return ",".join(f"{name}={value}" for name, value in parameters.items()) or "defaults"


def contenders(contest, options):
    """Gives (name, label, function) for each candidate of each contender, the peers first."""
    for name, peer in contest.peers.items():
        if name != "Triton" or options.triton:
            for label, run in [("", peer)] if callable(peer) else peer:
                yield name, label, run
    for parameters in options.set or contest.candidates[: options.candidates]:
        yield "ours", label_of(parameters), functools.partial(contest.ours, **parameters)


def as_tuple(value):
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def check(contest, run, expected):
    """Gives the largest error in norm."""
    errors = []
    for output in contest.outputs:
        output.fill_(math.nan if output.is_floating_point() else 101)
    for tensor, contents in contest.restored:
        tensor.copy_(contents)
    tolerances = itertools.cycle(as_tuple(contest.tolerance))
    for actual, wanted in zip(as_tuple(run()), expected, strict=True):
        tolerance = next(tolerances)
        assert actual.shape == wanted.shape, f"the shape is {tuple(actual.shape)}"
        wanted = wanted if wanted.dtype == torch.float64 else wanted.float()
        error = actual.to(wanted.dtype) - wanted
        # The norm finds a small error everywhere, and the maximum a large one in a few places.
        overall = (error.norm() / wanted.norm()).item()
        worst = (error.abs().max() / wanted.abs().max()).item()
        assert overall <= tolerance and worst <= 4 * tolerance, (
            f"wrong result: the error is {overall:.2g} in norm, and {worst:.2g} at worst"
        )
        errors.append(overall)
    return max(errors)


@functools.cache
def flush_buffer():
    return empty(FLUSH_BYTES, dtype=torch.uint8)


def time_calls(run, count):
    """The median of the GPU's milliseconds for a call that starts with a cold L2 cache."""
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
    flush = flush_buffer()
    torch.cuda._sleep(200_000 * (count + 2))  # the host gets ahead, so that its time is not counted
    for start, end in events:
        flush.zero_()
        start.record()
        run()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in events)


def time_interleaved(runs, rounds, budget):
    """Each round gives every function about `budget` milliseconds, and starts with another."""
    counts = [min(max(int(budget / (time_calls(run, 1) + 0.2)), 3), 50) for run in runs]
    times = [[] for _ in runs]
    for start, step in itertools.product(range(rounds), range(len(runs))):
        index = (start + step) % len(runs)
        times[index].append(time_calls(runs[index], counts[index]))
    return [statistics.median(each) for each in times]


def checked_contenders(contest, options, overdue, result):
    """Those that run and are right. A wrong one of ours fails the row, even if another is right."""
    expected = as_tuple(contest.expected())
    for name, label, run in contenders(contest, options):
        try:
            if f"{name} {label}" in overdue:
                raise TimeoutError(f"its first call took over {options.timeout} s")
            if name in contest.unchecked:
                run()
            else:
                result.errors[f"{name} {label}"] = check(contest, run, expected)
            yield name, label, run
        except Exception as error:
            message = f"{name} {label}: {' '.join(str(error).split())[:400]}"
            is_fault = name == "ours" and not isinstance(error, tilec.CompileError)
            (result.failures if is_fault else result.details).append(message)
            try:
                torch.cuda.synchronize()
            except RuntimeError:
                raise RuntimeError(f"the context is lost after {message}") from None


def measure(contest, options, overdue=()):
    result, best = Result({}), {}
    entries = list(checked_contenders(contest, options, overdue, result))
    times = time_interleaved([run for _, _, run in entries], 2, options.budget / 2)
    for (name, label, run), time in zip(entries, times, strict=True):
        if options.each:
            result.details.append(f"{name} {label}: {time * 1e3:.1f} us")
        if name not in best or time < best[name][0]:
            best[name] = time, label, run
        if contest.untuned and (name, label) == ("ours", label_of({})):
            best["untuned"] = time, label, run
    if "ours" not in best:
        result.failures.append("no candidate of ours is left")
        return result

    times = time_interleaved([run for _, _, run in best.values()], options.rounds, options.budget)
    result.milliseconds = dict(zip(best, times, strict=True))
    result.remark = best["ours"][1]
    seconds = result.milliseconds["ours"] / 1e3
    if contest.flops:
        result.rate = f"{contest.flops / seconds / 1e12:.0f} TFLOP/s"
    elif contest.bytes:
        result.rate = f"{contest.bytes / seconds / 1e9:.0f} GB/s"
    return result
