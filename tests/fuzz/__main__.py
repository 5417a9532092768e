"""Runs random programs, and prints a small reproducer for each kind of failure.

From the repository's root, after `make test-programs`:

    PYTHONPATH=tests build/venv/bin/python -m fuzz 0:2000 --devices sim90,sim80 -j 2
"""

import argparse
import functools
import multiprocessing
import os
import sys
import time
from collections import defaultdict

from harness import BUILD, DEVICES, Device, devices

from .compare import OptimisedInterpreter, check
from .generate import generate
from .shrink import shrink


def seed_range(text):
    first, *rest = map(int, text.split(":"))
    return range(first, *rest or [first + 1])


def parse_options():
    parser = argparse.ArgumentParser("fuzz", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("seeds", type=seed_range, help="FIRST:END, FIRST:END:STEP, or one seed")
    add(
        "--devices",
        type=lambda text: text.split(","),
        default=["sim90", "sim80"],
        help=f"seeds take these in turn: {', '.join(DEVICES)}, or opt, which interprets "
        "optimised IR (default: sim90,sim80)",
    )
    add("-j", "--jobs", type=int, default=os.cpu_count())
    add("--time", type=float, default=float("inf"), help="start no program after so many seconds")
    add("--timeout", type=float, default=60, help="seconds after which a program counts as hung")
    add("--shrink", type=int, default=1, metavar="N", help="reproducers for each kind of failure")
    add("--shrink-time", type=float, default=60, help="seconds for each reproducer")
    add("--show", action="store_true", help="print the programs instead of running them")
    options = parser.parse_args()
    if unknown := set(options.devices) - {*DEVICES, "opt"}:
        parser.error(f"no device is called {unknown.pop()}")
    return options


def device_name(options, seed):
    return options.devices[seed % len(options.devices)]


def run(options, seed, program):
    devices.TIMEOUT = options.timeout
    name = device_name(options, seed)
    device = OptimisedInterpreter() if name == "opt" else Device(name)
    return check(device, program)


def try_seed(options, deadline, seed):
    """Gives None if it is too late to start."""
    return (seed, run(options, seed, generate(seed))) if time.time() < deadline else None


def reproducer(options, found):
    seed, failure = found
    deadline = time.time() + options.shrink_time

    def still_fails(program):
        nonlocal failure
        outcome = run(options, seed, program) if time.time() < deadline else None
        if outcome is None or outcome.kind != failure.kind:
            return False
        failure = outcome
        return True

    test = shrink(generate(seed), still_fails).as_test(f"seed_{seed}")
    lines = [f"On {device_name(options, seed)}:", *failure.detail.splitlines()[:12]]
    return "".join(f"# {line[:200]}\n" for line in lines) + test


def fuzz(options, pool):
    start, count, failures = time.time(), 0, defaultdict(list)
    attempt = functools.partial(try_seed, options, start + options.time)
    for seed, failure in filter(None, pool.imap_unordered(attempt, options.seeds, chunksize=2)):
        count += 1
        if failure:
            failures[failure.kind].append((seed, failure))
            print(f"seed {seed}: {failure.kind}", flush=True)

    failed = sum(map(len, failures.values()))
    print(f"{count} programs in {time.time() - start:.0f} s, {failed} failed")
    chosen = []
    for kind, found in sorted(failures.items(), key=lambda item: -len(item[1])):
        found.sort(key=lambda each: len(generate(each[0]).source()))
        seeds = " ".join(f"{seed}({device_name(options, seed)})" for seed, _ in found[:6])
        print(f"{len(found):6} {kind}\n       {seeds}", flush=True)
        chosen += found[: options.shrink]
    for text in pool.imap_unordered(functools.partial(reproducer, options), chosen):
        print(f"\n{text}", flush=True)
    return 1 if failed else 0


def main():
    options = parse_options()
    if options.show:
        print("\n".join(generate(seed).as_test(f"seed_{seed}") for seed in options.seeds))
        return 0
    if "opt" in options.devices:
        paths = [str(BUILD / "tests" / "opt"), os.environ.get("LD_LIBRARY_PATH")]
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
    # No program is compiled twice, so caches would only fill the disk.
    os.environ |= {"TILE_CACHE": "0", "CUDA_CACHE_DISABLE": "1"}
    os.environ.setdefault("TILE_VERIFY_IR", "1")
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        return fuzz(options, pool)


if __name__ == "__main__":
    sys.exit(main())
