"""Checks Tile kernels and times them beside their peers. A ratio is the peer's time over ours."""

import argparse
import dataclasses
import fnmatch
import importlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from . import processes, replay
from .contest import contenders

MODULES = [
    importlib.import_module(f"bench.{path.stem}")
    for path in sorted(Path(__file__).parent.glob("rows_*.py"))
]
ROWS = [row for module in MODULES for row in module.ROWS]
MEANS = [mean for module in MODULES for mean in getattr(module, "MEANS", [])] + replay.MEANS
CORES = min(len(os.sched_getaffinity(0)), 16)


def candidate(text):
    pairs = (item.split("=") for item in text.split(",") if item)
    return {name: int(value) if value.isdigit() else value for name, value in pairs}


def parse_options():
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", help="names, groups (the part before a slash) or patterns; all if none")
    add("--list", action="store_true", help="list the rows and their targets")
    add("--each", action="store_true", help="print the time of every candidate")
    add("--candidates", type=int, metavar="N", help="try only our first N candidates")
    add("--set", type=candidate, action="append", help="a candidate in their place: BM=64,warps=8")
    add("--no-triton", dest="triton", action="store_false", help="leave out the Triton peers")
    add("--once", action="store_true", help="only launch our first candidate, for a profiler")
    add("--rounds", type=int, default=5, help="interleaved rounds (5)")
    add("--budget", type=float, default=8, help="milliseconds for a contender in a round (8)")
    add("--timeout", type=int, default=30, help="seconds after which a row counts as hung (30)")
    add("--jobs", type=int, help="processes that compile beforehand; 0 for none")
    add("--json", type=Path, help="also write the results here")
    add("--checkout", type=Path, action="append", help="race this project's kernels instead")
    add("--configurations", type=int, metavar="N", help="only N of such a kernel's, on each side")
    return parser.parse_args()


def select(patterns):
    chosen = {}
    for pattern in patterns or ["*"]:
        found = [
            row
            for row in ROWS
            if fnmatch.fnmatch(row.name, pattern) or row.name.split("/")[0] == pattern
        ]
        if not found:
            sys.exit(f"bench: no row matches {pattern}; --list shows them")
        chosen |= {row.name: row for row in found}
    return list(chosen.values())


def ratios_of(result):
    times = result.milliseconds
    peers = [name for name in times if name not in ("ours", "untuned")]
    ratios = {peer: times[peer] / times["ours"] for peer in peers}
    if "untuned" in times:
        ratios |= {f"{peer} over untuned": times[peer] / times["untuned"] for peer in peers}
    return ratios


def beside_targets(ratios, targets):
    def describe(peer):
        text = f"{peer} {ratios[peer]:.3f}" if peer in ratios else f"{peer} not run"
        if peer not in targets or peer not in ratios:
            return text
        return (
            f"{text} ({'meets' if ratios[peer] >= targets[peer] else 'UNDER'} {targets[peer]:.2f})"
        )

    return ", ".join(map(describe, ratios | targets))


def report(row, result):
    if result.milliseconds:
        ours = f"{result.milliseconds['ours'] * 1e3:9.1f} us {result.rate:>12}"
        print(f"{row.name:32}{ours}  {beside_targets(ratios_of(result), row.targets)}", end="")
        print(f"  [{result.remark}]")
    for line in result.failures:
        print(f"{row.name:32}FAILED {line}")
    for line in result.details:
        print(f"    {line}")
    sys.stdout.flush()


def report_mean(mean, ratios):
    names = fnmatch.filter([row.name for row in ROWS], mean.pattern)
    for peer, target in mean.targets.items():
        values = [ratios[name][peer] for name in names if peer in ratios.get(name, {})]
        if values:
            text = beside_targets({peer: statistics.geometric_mean(values)}, {peer: target})
            print(f"geometric mean of {mean.pattern}, {len(values)} of {len(names)} rows: {text}")


def describe_machine():
    gpu = "an unknown GPU"
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        gpu = subprocess.run(query, capture_output=True, text=True, check=False).stdout.strip()
    triton = importlib.import_module("triton")
    return f"{gpu}; PyTorch {torch.__version__}, Triton {triton.__version__}"


def launch_once(rows, options):
    for row in rows:
        next(run for name, _, run in contenders(row.prepare(), options) if name == "ours")()
        torch.cuda.synchronize()


def run_rows(rows, options):
    started, machine = time.monotonic(), describe_machine()
    print(machine, flush=True)
    if options.jobs is None:
        options.jobs = CORES if len(rows) > 3 else 0
    processes.warm(rows, options)
    warmed = time.monotonic()

    ratios, records = {}, {}
    for row, result in processes.results(rows, options):
        report(row, result)
        ratios[row.name] = ratios_of(result)
        records[row.name] = dataclasses.asdict(result)
        records[row.name] |= {"ratios": ratios[row.name], "targets": row.targets}
        if options.json:
            options.json.write_text(json.dumps({"machine": machine, "rows": records}, indent=1))
    for mean in MEANS:
        report_mean(mean, ratios)
    print(f"{warmed - started:.0f} s to compile, {time.monotonic() - warmed:.0f} s to measure")
    return any(record["failures"] for record in records.values())


def main(folder):
    options = parse_options()
    if options.checkout:
        options.jobs = CORES if options.jobs is None else options.jobs
        rows = ROWS[:] = replay.rows(options, folder)
    else:
        rows = select(options.rows)
    if options.list:
        for row in rows:
            print(f"{row.name:32}", ", ".join(f"{x:.2f} {peer}" for peer, x in row.targets.items()))
    elif options.once:
        launch_once(rows, options)
    elif run_rows(rows, options):
        sys.exit(1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
