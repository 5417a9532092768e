"""The C API, through the programs of this folder, and the libraries as files."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUILD, EXAMPLES, PTXAS, ROOT, environment, run_tilec

HERE = Path(__file__).parent
CASES = re.findall(r"\bX\((\w+)\)", (HERE / "api.h").read_text())
INCLUDE = ROOT / "runtime" / "include"
MACHINES = [pytest.param("sm_90", id="sim"), pytest.param(None, id="gpu", marks=pytest.mark.gpu)]
SKIP_STATUS = 77
IS_SANITIZED = BUILD.name == "asan"


def run_whole(*command, simulate=None, **variables):
    env = environment(simulate, **variables)
    options = {"cwd": ROOT, "env": env, "capture_output": True, "text": True, "timeout": 300}
    child = subprocess.run(command, check=False, **options)
    if child.returncode == SKIP_STATUS:
        pytest.skip(child.stdout.strip())
    assert child.returncode == 0, child.stdout + child.stderr
    return child


def run(*command, **variables):
    return run_whole(*command, **variables).stdout


@pytest.mark.parametrize("simulate", MACHINES)
@pytest.mark.parametrize("case", CASES)
def test_case(case, simulate):
    child = run_whole(BUILD / "test-bin" / "api", case, simulate=simulate)
    assert child.stdout == ""
    assert "tilec:" not in child.stderr


@pytest.mark.parametrize("simulate", MACHINES)
@pytest.mark.parametrize(
    ("case", "count"),
    [("while_running", 1), ("after_free", 1), ("after_reset", 2), ("after_fork", 1)],
)
def test_an_assert_of_the_last_launch_is_reported_at_exit(case, count, simulate):
    child = run_whole(BUILD / "test-bin" / "api", f"exit_{case}", simulate=simulate)
    line = "tilec: error: <source>:4: assertion failed in block (0, 0, 0) of k: the last launch"
    # The value depends on the number of steps.
    assert re.fullmatch((re.escape(line) + r" \(1\.\d+ < 0\)\n") * count, child.stderr)


def test_a_kernel_that_never_ends_does_not_hold_up_the_exit():
    child = run_whole(BUILD / "test-bin" / "api", "exit_while_stuck", simulate="sm_90")
    assert "the program ends while kernels are running" in child.stderr


PYTHON_HOST = """
import os, tilec
module = tilec.compile('kernel k(x: f32[N]) grid(1) { assert(N > 9, "too short"); }')
assert tilec.devices()[0].capability >= 80
assert ".entry" in module.k.emit("ptx")
if os.fork() == 0:
    module.k(tilec.DeviceArray([3], "f32"))
else:
    assert os.wait()[1] == 0
"""


@pytest.mark.parametrize("simulate", MACHINES)
def test_python_may_ask_then_fork_and_hears_of_its_last_assert(simulate):
    child = run_whole(sys.executable, "-c", PYTHON_HOST, simulate=simulate, python=True)
    assert child.stderr.count("of k: too short") == 1


@pytest.mark.skipif(IS_SANITIZED, reason="one sanitizer at a time")
@pytest.mark.parametrize("case", ["threads", "lists_in_threads"])
def test_threads_are_clean_under_thread_sanitizer(case, tmp_path):
    # Older sanitizers cannot start under the address randomisation of newer kernels.
    fixed = ["setarch", "-R"]
    can_fix = subprocess.run([*fixed, "true"], capture_output=True, check=False).returncode == 0
    program = [*(fixed if can_fix else []), BUILD / "test-bin" / "api_tsan", case]
    run(*program, simulate="sm_90", TILE_CACHE_DIR=tmp_path)


def test_each_allocation_and_driver_call_may_fail(tmp_path):
    output = run(BUILD / "test-bin" / "failure_sweep", simulate="sm_90", TILE_CACHE_DIR=tmp_path)
    assert output.count("faults") == 7


@pytest.mark.parametrize("simulate", MACHINES)
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("compile_string", "2.5 5 7.5 10 12.5"),
        ("load_ptx", "0 2 ... 5998"),
        ("bare_driver", "0 2 ... 5998"),
        ("ahead_of_time", "0 0 0 1 4 9"),
    ],
)
def test_example(name, expected, simulate, tmp_path):
    ptx = tmp_path / "add.ptx"
    assert run_tilec(EXAMPLES / "add.tile", "-o", ptx, simulate=simulate).returncode == 0
    assert run(BUILD / "examples" / name, ptx, simulate=simulate).strip() == expected


def test_example_falls_back_on_the_interpreter():
    output = run(BUILD / "examples" / "compile_string", simulate="sm_90", TILE_SIM_DEVICES=0)
    assert output.strip() == "2.5 5 7.5 10 12.5"


def test_benchmark_runs():
    assert "tile_prepared_launch" in run(BUILD / "test-bin" / "embedding", "1000", simulate="sm_90")


def test_driver_declarations_match_cuda_h():
    folder = Path(PTXAS or "/").resolve().parent.parent / "include"
    if not (folder / "cuda.h").exists():
        pytest.skip("there is no cuda.h")
    includes = [f"-I{path}" for path in (ROOT, INCLUDE, folder)]
    run("cc", "-fsyntax-only", "-DWITH_CUDA_H", *includes, HERE / "driver_declarations.c")


@pytest.mark.parametrize("language", ["c -std=c99", "c++ -std=c++11"])
def test_each_header_stands_alone(language):
    flags = ["-x", *language.split(), "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    run("cc", *flags, f"-I{INCLUDE}", *INCLUDE.glob("tile/*.h"))


@pytest.mark.parametrize("library", ["libtilert.so", "libtilec.so"])
def test_libraries_export_only_their_own_names(library):
    listing = run("nm", "-D", "--defined-only", "--format=just-symbols", BUILD / "lib" / library)
    assert listing
    assert [name for name in listing.split() if not name.startswith("tile_")] == []


def test_the_libraries_share_one_copy_of_the_state():
    runtime, compiler = (
        set(run("nm", "--defined-only", "--format=just-symbols", BUILD / "lib" / name).split())
        for name in ("libtilert.so", "libtilec.so")
    )
    assert [name for name in runtime & compiler if name.startswith("tile_")] == []


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer adds to it")
def test_runtime_is_small_quiet_and_needs_only_libc(tmp_path):
    library = shutil.copy(BUILD / "lib" / "libtilert.so", tmp_path)
    run("strip", library)
    assert Path(library).stat().st_size < 200_000
    needed = set(re.findall(r"NEEDED.*\[(?:lib)?([a-z]+)", run("readelf", "-d", library)))
    assert needed <= {"c", "m", "dl", "pthread", "ld"}
    imports = run("nm", "-D", "--undefined-only", library)
    # _exit ends the child that surveys the devices, and dprintf reports asserts at exit.
    assert not re.search(r" (exit|abort|f?puts|(__)?f?printf(_chk)?|perror|stderr)\b", imports)
