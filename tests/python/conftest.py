"""A test whose first argument is `target` runs in the harness's worker for its device.

Only a worker has the package on its path, and the simulator or the sanitizers loaded.
"""

import inspect

import pytest


@pytest.fixture
def target(device):
    return device


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    names = list(inspect.signature(pyfuncitem.function).parameters)
    if names[:1] != ["target"]:
        return None
    device, *arguments = (pyfuncitem.funcargs[name] for name in names)
    device.call(pyfuncitem.function, *arguments)
    return True
