"""Chooses the devices for each case, and runs the unit tests that are written in C."""

import collections
import fnmatch
import os
import subprocess
import tempfile
import zlib

import pytest

from harness import BUILD, DEVICES, ROOT, Device, environment, has_gpu
from harness.devices import stop_workers
from harness.paths import SANITIZER_RUNTIME
from harness.values import reseed

SKIP_STATUS = 77

left_out = collections.Counter()  # tests, by the reason


def pytest_addoption(parser):
    parser.addoption(
        "--devices",
        default="interp,sim*",
        help=f"patterns, with commas between, for the cases' devices: {', '.join(DEVICES)}",
    )
    parser.addoption(
        "--thorough",
        action="store_true",
        help="run each case on all of those; else it takes just one of those with a dash",
    )
    parser.addoption("--require-gpu", action="store_true", help="fail if there is no GPU")
    parser.addoption("--sample", type=int, default=1, metavar="N", help="run one test in N")
    parser.addoption("--seed", type=int, default=0, help="which of the N samples")


def pytest_configure(config):
    if config.getoption("require_gpu") and not has_gpu():
        raise pytest.UsageError("there is no GPU, or no driver for it")
    if "TILE_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="tile-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["TILE_CACHE_DIR"] = cache.name
    winners = tempfile.TemporaryDirectory(prefix="tile-winners-")
    config.add_cleanup(winners.cleanup)
    os.environ["TILE_TUNING_DIR"] = winners.name
    os.environ.setdefault("TILE_VERIFY_IR", "1")


@pytest.fixture(scope="session", autouse=True)
def workers():
    yield
    stop_workers()


def matching(names, patterns):
    return [name for name in names if any(fnmatch.fnmatch(name, p) for p in patterns)]


def pytest_generate_tests(metafunc):
    if "device" not in metafunc.fixturenames:
        return
    names = matching(DEVICES, metafunc.config.getoption("devices").split(","))
    if not names:
        raise pytest.UsageError(f"--devices matches none of {', '.join(DEVICES)}")
    if marker := metafunc.definition.get_closest_marker("devices"):
        names = matching(names, marker.args)
    if metafunc.definition.get_closest_marker("gpu"):
        names = matching(names, ["gpu*"]) or ["gpu"]
    marks = {name: [pytest.mark.gpu] if DEVICES[name].kind == "gpu" else [] for name in names}
    choices = [pytest.param(name, marks=marks[name]) for name in names]
    metafunc.parametrize("device", choices, indirect=True)


@pytest.fixture
def device(request):
    has_own_worker = SANITIZER_RUNTIME and request.node.get_closest_marker("keeps_memory")
    if has_own_worker:
        stop_workers()
    yield Device(request.param, racy=bool(request.node.get_closest_marker("racy")))
    if has_own_worker:
        stop_workers(find_leaks=False)


def device_of(item):
    name = getattr(item, "callspec", None) and item.callspec.params.get("device")
    return name if isinstance(name, str) else ""


def case_hash(item):
    """The same on every device, and in every run."""
    name = device_of(item)
    case = item.nodeid.replace(f"[{name}-", "[").replace(f"[{name}]", "") if name else item.nodeid
    return zlib.crc32(case.encode())


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    lesser = {}
    for item in items:
        if "-" in device_of(item):
            lesser.setdefault(case_hash(item), []).append(item)

    def why_left_out(item):
        number, left = divmod(
            case_hash(item) + config.getoption("seed"), config.getoption("sample")
        )
        if left and not isinstance(item, UnitProgram):
            return "by --sample"
        if config.getoption("thorough") or item.get_closest_marker("thorough"):
            return None
        choices = lesser.get(case_hash(item))
        if "-" in device_of(item) and item is not choices[number % len(choices)]:
            return "on devices with a dash, of which a case takes one; --thorough runs all"
        return None

    reasons = {item: why_left_out(item) for item in items}
    items[:] = [item for item in items if not reasons[item]]
    for item, reason in reasons.items():
        item.why_left_out = reason
    config.hook.pytest_deselected(items=[item for item in reasons if reasons[item]])


def pytest_deselected(items):
    left_out.update(getattr(item, "why_left_out", "by -k, -m or --deselect") for item in items)


def pytest_sessionfinish(session):
    """Under xdist only the workers collect tests, each of them all."""
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["left_out"] = dict(left_out)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    for reason, count in getattr(node, "workeroutput", {}).get("left_out", {}).items():
        left_out[reason] = count


def pytest_terminal_summary(terminalreporter, config):
    lines = [f"{count} tests {reason}" for reason, count in left_out.items()]
    chosen = matching(DEVICES, config.getoption("devices").split(","))
    if others := [name for name in DEVICES if name not in chosen]:
        lines.append(f"every test's run on {', '.join(others)}, by --devices")
    for line in lines:
        terminalreporter.write_line(f"LEFT OUT {line}")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a GPU")
    reseed(case_hash(item))


class UnitProgram(pytest.Item):
    """NAME_test.c passes if its program, run in the repository's root, exits with 0."""

    def runtest(self):
        program = BUILD / self.path.relative_to(ROOT).with_suffix("")
        env = environment(simulate="sm_90")
        child = subprocess.run(
            [program], cwd=ROOT, env=env, capture_output=True, timeout=600, check=False
        )
        output = (child.stdout + child.stderr).decode(errors="replace")
        if child.returncode == SKIP_STATUS:
            pytest.skip(output.strip())
        if child.returncode != 0:
            pytest.fail(f"{program} ended with status {child.returncode}\n{output}", pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.name


class UnitSource(pytest.File):
    def collect(self):
        yield UnitProgram.from_parent(self, name=self.path.stem)


def pytest_collect_file(file_path, parent):
    if file_path.name.endswith("_test.c"):
        return UnitSource.from_parent(parent, path=file_path)
    return None
