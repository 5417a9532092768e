"""What `make release` checks of the wheel that it has built."""

import re
import shutil

import pytest
from editor.client import Editor
from install.installed import Installed, run

from harness import BUILD, EXAMPLES

TOOLCHAIN = BUILD / "toolchain"
GLIBC = {"libc", "libm", "libdl", "libpthread", "librt", "ld-linux-x86-64"}


@pytest.fixture(scope="module")
def wheel():
    (path,) = BUILD.glob("release/tilec-*-cp311-abi3-manylinux_2_28_x86_64.whl")
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    yield Installed(folder, wheel)
    shutil.rmtree(folder)


@pytest.fixture
def site(installed):
    (path,) = installed.prefix.glob("lib/*/site-packages")
    return path


def test_its_size(wheel):
    assert wheel.stat().st_size < 25_000_000


def test_three_kinds_of_kernel(installed):
    installed.check()


def test_the_language_server_comes_with_the_extra(wheel, tmp_path):
    editor = Editor(tmp_path, installed=Installed(tmp_path, f"{wheel}[lsp]"), arch="sm_90a")
    editor.type((EXAMPLES / "matmul.tile").read_text())
    assert editor.findings() == []
    assert editor.hover("$acc);") == ["acc: f32[128, 256]"]
    editor.quit()


def test_it_needs_only_glibc_and_looks_only_within_itself(site):
    binaries = [site / "tilec/bin/tilec", *site.rglob("*.so*")]
    assert len(binaries) == 4
    for binary in binaries:
        dynamic = run("readelf", "-d", binary)
        needed = set(re.findall(r"Shared library: \[(.*?)\.so", dynamic))
        assert needed <= GLIBC | {"libtilec", "libtilert"}
        folders = ":".join(re.findall(r"Library r\w*path: \[(.*)\]", dynamic)).split(":")
        assert all(folder.startswith("$ORIGIN") for folder in folders if folder)


def test_it_runs_on_the_oldest_glibc(installed, site):
    glibc = TOOLCHAIN / "x86_64-conda-linux-gnu/sysroot/lib64"
    loader = [glibc / "ld-2.28.so", "--library-path", glibc]
    script = """if True:
        import array, os, tilec
        x = array.array("f", [1, 2, 3])
        add = tilec.load(os.environ["SOURCE"]).add
        print(os.confstr("CS_GNU_LIBC_VERSION"), add(x, x).tolist(), ".entry" in add.emit())
    """
    variables = {"PYTHONPATH": str(site), "SOURCE": str(EXAMPLES / "add.tile")}
    printed = installed.run(*loader, TOOLCHAIN / "bin/python", "-c", script, **variables)
    assert printed == "glibc 2.28 [2.0, 4.0, 6.0] True\n"
    assert ".entry" in installed.run(*loader, site / "tilec/bin/tilec", "matmul.tile", "-o", "-")


def test_every_notice_was_found(site):
    (path,) = site.glob("tilec-*.dist-info/licenses/THIRD_PARTY_NOTICES.txt")
    notices = path.read_text(errors="replace")
    assert "NOT FOUND" not in notices
    for words in [
        "LLVM Exceptions to the Apache 2.0 License",
        "Unicode, Inc. All rights reserved",
        "Yann Collet",
        "Henry Spencer",
        "NVIDIA Common Device Math Functions Library",
        "part or all of the Bison parser skeleton",
        "Jean-loup Gailly",
        "For Zstandard software",
        "GCC RUNTIME LIBRARY EXCEPTION",
    ]:
        assert words in notices
