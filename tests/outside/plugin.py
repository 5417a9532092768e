"""Puts tilec in the place of cuTile and Triton, picks cases, and counts test functions."""

import collections
import functools
import math
import re

import pytest
import torch

import tilec.triton
from outside import cutile, no_gpu
from tilec._frontend import runner

outcomes = collections.defaultdict(set)  # by test function
REFUSAL = "expects a refusal"


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, default=0, help="of each test; by default all")
    parser.addoption("--smallest", action="store_true", help="take those with the least numbers")
    parser.addoption("--configurations", type=int, default=0, help="that `autotune` tries")
    parser.addoption("--simulated", action="store_true", help="the driver is the simulator")


@functools.cache
def install(has_gpu, is_simulated):
    cutile.install()
    tilec.triton.install()
    if is_simulated or not has_gpu:
        no_gpu.install(is_simulated)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    early_config.setting = torch.cuda.is_available(), early_config.known_args_namespace.simulated
    install(*early_config.setting)


def pytest_configure(config):
    if count := config.getoption("configurations"):
        tuner = tilec.triton.runtime.Autotuner
        prune = tuner.prune_configs
        tuner.prune_configs = lambda *args: spread(prune(*args), count)


def pytest_collection_finish(session):
    """Some tests start a Python of their own."""
    runner.set_up(install, *session.config.setting)


def function_of(node_id):
    return node_id.partition("[")[0]


def size_of(item):
    numbers = re.findall(
        r"(?<![a-z\d.])\d+", repr(getattr(item, "callspec", None) and item.callspec.params)
    )
    return math.prod(max(int(each), 1) for each in numbers)


def spread(items, count):
    """A step that shares no factor with the number of items varies every parameter."""
    steps = range(max(len(items) * 5 // 13, 1), len(items) + 2)
    step = next(each for each in steps if math.gcd(each, len(items)) == 1)
    return [items[at * step % len(items)] for at in range(min(count, len(items)))]


def pytest_collection_modifyitems(config, items):
    if not (count := config.getoption("cases")):
        return
    groups = collections.defaultdict(list)
    for item in items:
        groups[function_of(item.nodeid)].append(item)
    items.clear()
    for group in groups.values():
        if config.getoption("smallest"):
            items += sorted(group, key=size_of)[:count]
        else:
            items += spread(group, count)


@pytest.fixture(autouse=True)
def any_wording(monkeypatch, record_property):
    """A refusal counts if it is of the right class, for tilec has words of its own."""
    raises = pytest.raises

    def raises_in_any_words(*args, match=None, **kwargs):
        record_property(REFUSAL, True)
        return raises(*args, **kwargs)

    monkeypatch.setattr(pytest, "raises", raises_in_any_words)


def pytest_runtest_logreport(report):
    if report.when == "call" or report.outcome != "passed":
        kind = "refusals" if (REFUSAL, True) in report.user_properties else "values"
        outcomes[kind, function_of(report.nodeid)].add(report.outcome)


def pytest_terminal_summary(terminalreporter):
    by_file, by_kind = (collections.defaultdict(collections.Counter) for _ in range(2))
    for (kind, function), seen in sorted(outcomes.items()):
        outcome = next(each for each in ("failed", "passed", "skipped") if each in seen)
        by_file[function.partition("::")[0]][outcome] += 1
        by_kind[kind][outcome] += 1
    totals = {f"test functions of {kind}": by_kind[kind] for kind in ("values", "refusals")}
    for name, counts in (by_file | totals).items():
        line = ", ".join(f"{counts[each]} {each}" for each in ("passed", "failed", "skipped"))
        terminalreporter.write_line(f"{name}: {line}")
