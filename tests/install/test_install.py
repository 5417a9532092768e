"""Programs built outside the checkout, against a copy that was installed and then moved."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, EXAMPLES, ROOT, environment
from harness.paths import SANITIZER_RUNTIME

pytestmark = [
    pytest.mark.skipif(not (ROOT / "compiler").exists(), reason="a dist cannot install"),
    pytest.mark.skipif(bool(SANITIZER_RUNTIME), reason="a user's program has no sanitizer"),
]


def run(*command, cwd=None, **variables):
    env = environment(simulate="sm_90", MAKEFLAGS="", **variables)
    child = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert child.returncode == 0, child.stdout + child.stderr
    return child.stdout


def make(goal, destination):
    build = BUILD.relative_to(ROOT) if BUILD.is_relative_to(ROOT) else BUILD
    # `-o all` installs what is being tested, and builds nothing while other tests use it.
    settings = [f"BUILD={build}", f"DESTDIR={destination}", "PREFIX=/opt/tile"]
    run("make", "-o", "all", goal, *settings, cwd=ROOT)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    make("install", folder / "staging area")
    yield (folder / "staging area/opt/tile").rename(folder / "moved")
    shutil.rmtree(folder)


@pytest.fixture
def project(tmp_path):
    here = Path(__file__).parent
    for file in here / "launch.c", here / "CMakeLists.txt", EXAMPLES / "add.tile":
        shutil.copy(file, tmp_path)
    return tmp_path


@pytest.mark.parametrize("package, kernels", [("tilert", "add.ptx"), ("tilec", "add.tile")])
def test_pkg_config(prefix, project, package, kernels):
    flags = run(
        "pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=prefix / "lib/pkgconfig"
    )
    flags = [*flags.split(), f"-Wl,-rpath,{prefix}/lib", *["-DCOMPILE"] * (package == "tilec")]
    run("cc", "-std=c99", "-Wall", "-Werror", "launch.c", *flags, "-o", "launch", cwd=project)
    run(prefix / "bin/tilec", "add.tile", "--arch", "sm_80", "-o", "add.ptx", cwd=project)
    assert run("./launch", kernels, cwd=project) == "2 4 6\n"


def test_cmake(prefix, project):
    run("cmake", "-S", ".", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=project)
    run("cmake", "--build", "out", cwd=project)
    assert run("out/with_tilec", "add.tile", cwd=project) == "2 4 6\n"
    assert run("out/with_tilert", "out/add.ptx", cwd=project) == "2 4 6\n"
    assert run("out/with_tilert_static", "out/add.ptx", cwd=project) == "2 4 6\n"


@pytest.mark.parametrize(
    "name, allowed", [("tilert", set()), ("tilec", {"tilert", "stdc++", "gcc_s", "z", "zstd"})]
)
def test_what_a_library_needs_and_exports(prefix, name, allowed):
    library = prefix / f"lib/lib{name}.so"
    dynamic = run("readelf", "-d", library)
    assert f"soname: [lib{name}.so.1]" in dynamic
    needed = set(re.findall(r"Shared library: \[lib(.*?)\.so", dynamic))
    assert needed - {"c", "m", "dl", "pthread"} <= allowed
    symbols = run("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    assert symbols and [symbol for symbol in symbols if not symbol.startswith("tile_")] == []


def test_the_manual_and_the_notices_are_installed_and_the_simulator_is_not(prefix):
    assert "Henry Spencer" in (prefix / "share/doc/tilec/THIRD_PARTY_NOTICES.txt").read_text()
    assert ".TH" in (prefix / "share/man/man1/tilec.1").read_text()
    assert not list(prefix.rglob("libcuda*"))


def test_uninstall_leaves_no_file(tmp_path):
    make("install", tmp_path)
    make("uninstall", tmp_path)
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == []
