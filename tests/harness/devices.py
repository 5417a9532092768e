"""The devices, each behind a worker process, so that a crash or a GPU fault fails only one test.

TILE_TEST_WRAPPER is put before the worker's command: "compute-sanitizer --tool racecheck", say.
"""

import contextlib
import multiprocessing
import os
import re
import shlex
import subprocess
import sys
import tempfile

import numpy as np

from .messages import Launch, Setting, TileError, View
from .paths import SANITIZER_RUNTIME, environment
from .values import tile_type

_SIM90 = {"kind": "sim", "simulate": "sm_90", "arch": "sm_90a"}
_SIM80 = {"kind": "sim", "simulate": "sm_80", "arch": "sm_80"}
DEVICES = {
    "interp": Setting("interp"),
    "sim90": Setting(**_SIM90),
    "sim80": Setting(**_SIM80),
    "sim90-early": Setting(**_SIM90, completion="early"),
    "sim80-early": Setting(**_SIM80, completion="early"),
    "sim90-file": Setting(**_SIM90, from_file=True),
    "sim80-file": Setting(**_SIM80, from_file=True),
    "sim90-general": Setting(**_SIM90, from_file=True, misalign=True),
    "sim80-general": Setting(**_SIM80, from_file=True, misalign=True),
    "sim-sm89": Setting("sim", simulate="sm_89", arch="sm_89"),
    "sim-sm90": Setting("sim", simulate="sm_90", arch="sm_90"),
    "sim-sm100": Setting("sim", simulate="sm_100", arch="sm_100a", completion="early"),
    "sim-sm110": Setting("sim", simulate="sm_110", arch="sm_110", from_file=True),
    "sim-sm120": Setting("sim", simulate="sm_120", arch="sm_120a"),
    "gpu": Setting("gpu"),
    "gpu80": Setting("gpu", arch="sm_80"),
    "gpu-sm89": Setting("gpu", arch="sm_89"),
    "gpu-sm90": Setting("gpu", arch="sm_90"),
    "gpu-file": Setting("gpu", from_file=True),
    "gpu80-file": Setting("gpu", arch="sm_80", from_file=True),
    "gpu-general": Setting("gpu", from_file=True, misalign=True),
    "gpu80-general": Setting("gpu", arch="sm_80", from_file=True, misalign=True),
}
WRAPPER = shlex.split(os.environ.get("TILE_TEST_WRAPPER", ""))
TIMEOUT = float(os.environ.get("TILE_TEST_TIMEOUT", "120"))


class WorkerError(Exception):
    """A crash, a hang, a fault in the kernel, or a finding of a sanitizer."""


class Worker:
    def __init__(self, simulate):
        self.connection, theirs = multiprocessing.Pipe()
        self.stdout, self.stderr = (tempfile.TemporaryFile("a+b") for _ in range(2))  # noqa: SIM115
        # Python leaks too, so `leaks` picks ours from the report; it must see Python's own memory.
        find_leaks = {"ASAN_OPTIONS": "", "LSAN_OPTIONS": "exitcode=0", "PYTHONMALLOC": "malloc"}
        self.process = subprocess.Popen(
            [
                *WRAPPER,
                sys.executable,
                "-Xfaulthandler",
                "-m",
                "harness.worker",
                str(theirs.fileno()),
            ],
            env=environment(simulate, python=True, **find_leaks if SANITIZER_RUNTIME else {}),
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=self.stdout,
            stderr=self.stderr,
            start_new_session=True,
        )
        theirs.close()

    def ask(self, request):
        """Gives how it went ("done", "refused", "failed" or "lost"), and the value or message."""
        try:
            self.connection.send(request)
            if not self.connection.poll(TIMEOUT):
                return "lost", f"no answer in {TIMEOUT:.0f} s"
            return self.connection.recv()
        except (EOFError, ConnectionError):
            return "lost", f"the worker ended with status {self.process.wait()}"

    def take_output(self):
        for file in self.stdout, self.stderr:
            file.seek(0)
            yield file.read().decode(errors="replace")
            file.truncate(0)
            file.seek(0)  # the worker writes at the same offset

    def leaks(self):
        """Ends a worker under the sanitizer, and gives its reports of what the libraries lost."""
        self.connection.close()
        self.process.wait(TIMEOUT)
        _, errors = self.take_output()
        ours = re.compile(r"leak of .*\n.*\n +#1 .* (lang|compiler|runtime)/|LLVM|llvm::")
        return [report for report in errors.split("\n\n") if ours.search(report)]

    def stop(self):
        self.connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        if self.process.returncode is None:
            os.killpg(self.process.pid, 9)
            self.process.wait()
        self.stdout.close()
        self.stderr.close()


_workers = {}


def stop_workers(find_leaks=True):
    leaks = []
    while _workers:
        _, worker = _workers.popitem()
        leaks += worker.leaks() if SANITIZER_RUNTIME and find_leaks else []
        worker.stop()
    assert not leaks, "\n\n".join(leaks[:10])


class Buffers:
    """The memory behind a launch's arrays. Arrays that share some here share it on the device."""

    def __init__(self):
        self.owners, self.covered = [], []

    def describe(self, value):
        if isinstance(value, list):
            return [self.describe(item) for item in value]
        if not isinstance(value, np.ndarray):
            return value.item() if isinstance(value, np.generic) else value
        owner = value
        while getattr(owner, "base", None) is not None and not isinstance(owner.base, bytes):
            owner = owner.base
        memory = owner.ravel("K").view(np.uint8)
        known = [other.ctypes.data for other in self.owners]
        if memory.ctypes.data not in known:
            known.append(memory.ctypes.data)
            self.owners.append(memory)
            self.covered.append(np.zeros(memory.size, bool))
        index = known.index(memory.ctypes.data)
        offset = value.ctypes.data - memory.ctypes.data if value.size else 0
        if value.size:
            distinct = [
                n if step else 1 for n, step in zip(value.shape, value.strides, strict=True)
            ]
            shape, strides = (*distinct, value.itemsize), (*value.strides, 1)
            np.ndarray(shape, bool, self.covered[index], offset, strides)[...] = True
        strides = tuple(stride // value.itemsize for stride in value.strides)
        return View(index, offset, tile_type(value.dtype), value.shape, strides)

    def update(self, contents):
        for memory, covered, new in zip(self.owners, self.covered, contents, strict=True):
            changed = memory != new
            stray = np.flatnonzero(changed & ~covered)
            assert not stray.size, f"bytes between an array's elements were written: {stray[:8]}"
            if changed.any():
                memory[:] = new


class Device:
    def __init__(self, name, racy=False):
        self.name, self.setting, self.racy = name, DEVICES[name], racy
        self.kind = self.setting.kind
        self.output = ""  # what the last kernel printed
        self.warnings = []  # of the last run

    def run(self, source, /, *arguments, kernel=None, **named):
        """Runs a kernel from a string or a Path, and gives the results that were left out.

        Arrays are NumPy's and keep their strides, alignment and overlap; written ones change in
        place. Other keywords are parameters of either kind, extents, `grid`, or `link`, a tuple
        of files.
        """
        __tracebackhide__ = True
        buffers = Buffers()
        arguments = [buffers.describe(value) for value in arguments]
        named = {name: buffers.describe(value) for name, value in named.items()}
        outcome = self._ask(
            Launch(source, kernel, arguments, named, buffers.owners, buffers.covered)
        )
        buffers.update(outcome.buffers)
        self.warnings = outcome.warnings
        races = [warning for warning in self.warnings if " race" in warning.splitlines()[0]]
        assert self.racy or not races, races[0]
        return outcome.results[0] if len(outcome.results) == 1 else tuple(outcome.results)

    def call(self, function, /, *arguments):
        """Runs function(worker.Target, *arguments), from a module's top level, in the worker."""
        __tracebackhide__ = True
        return self._ask((function.__code__.co_filename, function.__name__, arguments))

    def _ask(self, request):
        __tracebackhide__ = True
        simulate = self.setting.simulate
        if simulate not in _workers:
            _workers[simulate] = Worker(simulate)
        state, value = _workers[simulate].ask((self.setting, request))
        self.output, errors = _workers[simulate].take_output()
        self.output = self.output.removeprefix("========= COMPUTE-SANITIZER\n")
        if state == "done" and re.search("^========= ", self.output, re.MULTILINE):
            state, value = "failed", "compute-sanitizer has findings"
        if state == "done":
            return value
        if state == "refused":
            raise TileError(f"{value}\n{errors}".strip())
        if state == "lost":
            _workers.pop(simulate).stop()
        raise WorkerError(f"{value}\n{self.output[-4000:]}{errors[-8000:]}".strip())
