"""Installing with pip, into a clean environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import venv

import pytest
from python.support import needs, python

from harness import BUILD, EXAMPLES, ROOT, environment
from harness.paths import SANITIZER_RUNTIME

pytestmark = pytest.mark.skipif(bool(SANITIZER_RUNTIME), reason="a wheel has no sanitizer")
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]

USE = """if True:
    import array, sys, tilec
    x = array.array("f", [1, 2, 3])
    add = tilec.load(sys.argv[1]).add
    print(add(x, x).tolist(), ".entry" in add.emit())
    loaded = [line.split()[-1] for line in open("/proc/self/maps") if "libtile" in line]
    print(all(path.startswith(sys.prefix) for path in loaded))
"""


def run(*command, **options):
    child = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert child.returncode == 0, child.stdout + child.stderr
    return child.stdout


def install_and_use(requirement, folder, env):
    venv.create(folder / "env")
    programs = folder / "env/bin"
    run(*PIP, "--python", programs / "python", "install", requirement, cwd=folder, env=env)
    shutil.copy(EXAMPLES / "add.tile", folder)
    # With only the environment on the path, there is no LLVM, toolkit or C compiler to find.
    bare = {"cwd": folder, "env": {"PATH": str(programs), "TILE_CACHE": "0"}}
    assert run("python", "-c", USE, "add.tile", **bare) == "[2.0, 4.0, 6.0] True\nTrue\n"
    assert ".entry" in run("tilec", "add.tile", "-o", "-", **bare)
    assert subprocess.run(["tilec", "--nonsense"], capture_output=True, **bare).returncode == 2


def test_the_wheel(tmp_path):
    env = os.environ | {"TILE_BUILD": str(BUILD)}
    run(*PIP, "wheel", "--wheel-dir", tmp_path, ROOT, env=env)
    (wheel,) = tmp_path.glob("tilec-*-cp311-abi3-*.whl")
    assert wheel.stat().st_size < 25_000_000
    install_and_use(wheel, tmp_path, env)


def test_a_git_url(request, tmp_path):
    if not request.config.getoption("thorough"):
        pytest.skip("builds everything again: runs with --thorough")
    env = {name: value for name, value in os.environ.items() if name != "TILE_BUILD"}
    install_and_use(f"git+{ROOT.as_uri()}", tmp_path, env | {"CFLAGS": "-O0"})


@needs("setuptools")
def test_a_package_that_ships_ptx(tmp_path):
    source, site = (
        shutil.copytree(EXAMPLES / "python/packaged", tmp_path / "source"),
        tmp_path / "site",
    )
    options = ["--no-build-isolation", "--no-deps", "--target", site]
    run(*PIP, "install", *options, source, env=environment(python=True))
    assert [path.name for path in site.glob("my_kernels/hypot.*")] == ["hypot.ptx"]
    script = f"""if True:
        import sys, numpy, tilec
        sys.path.append({str(site)!r})
        from my_kernels import hypot
        a, b = (tilec.to_device(numpy.float32(x)) for x in ([3, 5], [4, 12]))
        print(hypot(a, b).to_numpy().tolist())
    """
    assert python("-c", script, simulate="sm_90") == "[5.0, 13.0]\n"
