"""Installing with pip, into a clean environment outside the checkout."""

import os
import shutil
import sys
import tarfile
import zipfile
from email import message_from_bytes

import pytest
from install.installed import PIP, Installed, run
from python.support import needs, python

from harness import BUILD, EXAMPLES, ROOT, environment
from harness.paths import SANITIZER_RUNTIME, run_tilec

pytestmark = [
    pytest.mark.skipif(not (ROOT / "compiler").exists(), reason="a dist cannot install"),
    pytest.mark.skipif(bool(SANITIZER_RUNTIME), reason="a wheel has no sanitizer"),
]


def build_wheel(folder, hook):
    """As pip does, but with the back end that is here, so that no test needs the network."""
    script = f"import sys, hatchling.build; hatchling.build.{hook}(sys.argv[1])"
    run(sys.executable, "-c", script, folder, cwd=ROOT, env=environment(TILE_BUILD=BUILD))
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture
def thorough(request):
    if not request.config.getoption("thorough"):
        pytest.skip("builds everything again: runs with --thorough")


@needs("hatchling")
def test_the_wheel(tmp_path):
    wheel = build_wheel(tmp_path, "build_wheel")
    version = run_tilec("--version").stdout.split()[1]
    assert wheel.name.startswith(f"tilec-{version}-cp311-abi3-linux_")
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
    assert wheel.stat().st_size < 25_000_000
    with zipfile.ZipFile(wheel) as archive:
        info = f"tilec-{version}.dist-info"
        needed = message_from_bytes(archive.read(f"{info}/METADATA")).get_all("Requires-Dist", [])
        assert [each for each in needed if "extra ==" not in each] == []
        assert b"libdevice" in archive.read(f"{info}/licenses/THIRD_PARTY_NOTICES.txt")
    Installed(tmp_path, wheel).check()


@needs("hatchling")
@pytest.mark.skipif(BUILD != ROOT / "build", reason="an editable install uses the folder build")
def test_an_editable_install_runs_the_sources(tmp_path):
    installed = Installed(tmp_path, build_wheel(tmp_path, "build_editable"))
    installed.check(home=BUILD)
    where = "import os, tilec.triton; print(os.path.realpath(tilec.triton.__file__), end='')"
    assert installed.run("python", "-c", where) == f"{ROOT}/runtime/python/tilec/triton/__init__.py"


@needs("hatchling")
def test_the_sdist_has_all_that_make_reads(tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=ROOT)
    (sdist,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if name.endswith((".o", ".so", ".pyc"))]
    run("tar", "-xf", sdist, "--strip-components=1", cwd=tmp_path)
    dry_run = ["make", "--dry-run", "package", "test-programs", "LIBDEVICE=Makefile"]
    assert "THIRD_PARTY_NOTICES" in run(*dry_run, cwd=tmp_path, env=environment(MAKEFLAGS=""))


@pytest.mark.usefixtures("thorough")
def test_a_git_url(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "TILE_BUILD"}
    Installed(tmp_path, f"git+{ROOT.as_uri()}", env=env | {"CFLAGS": "-O0"}).check()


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
