"""Runs this folder's tests in a child process, since a process can hold only one libcuda.so.1.

A test that uses the `machine` fixture also runs on a real GPU, which holds the simulator to the
hardware's behaviour.
"""

import multiprocessing
import os
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from unittest import mock

import pytest
from sim.ptx_runner import run_test

from harness import environment

children = {}


@pytest.fixture(params=["simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def machine(request):
    return request.param


def child_for(machine):
    if machine not in children:
        variables = environment("sm_90" if machine == "simulator" else None, python=True)
        with mock.patch.dict(os.environ, variables):
            children[machine] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            children[machine].submit(int).result()
    return children[machine]


def pytest_pyfunc_call(pyfuncitem):
    code = pyfuncitem.function.__code__
    arguments = {name: pyfuncitem.funcargs[name] for name in code.co_varnames[: code.co_argcount]}
    machine = pyfuncitem.funcargs.get("machine", "simulator")
    request = run_test, pyfuncitem.path.stem, pyfuncitem.originalname, arguments
    error = child_for(machine).submit(*request).exception()
    if isinstance(error, BrokenExecutor) or (error and machine == "gpu"):
        children.pop(machine).shutdown()  # it has crashed, or its context may be poisoned
    if error:
        raise error
    return True
