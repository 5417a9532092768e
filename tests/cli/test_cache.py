"""The cache on disk. A miss writes a new file, so a hit is a run that leaves the same inodes."""

import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import TILEC, environment

SOURCE = """
import "factor.tile";
extern fn twist(x: f32) -> f32;
kernel k<T = f32, TILE = 8>(x: T[N]) -> (y: T[N]) grid(1) {
    store(y, [0], twist(load(x, [0], [TILE]) as f32) * FACTOR);
}
"""
TWIST = "define float @twist(float %x) {\n  %y = fadd float %x, 1.0\n  ret float %y\n}\n"
ARGUMENTS = ["run", "k.tile", "N=8", "--link", "twist.ll"]


class Cache:
    def __init__(self, tilec):
        self.tilec = tilec
        self.root = tilec.folder / "cache"
        Path("k.tile").write_text(SOURCE)
        Path("factor.tile").write_text("const FACTOR = 2;")
        Path("twist.ll").write_text(TWIST)

    def run(self, *more, on="sm_90", preexec_fn=None, **variables):
        variables = {"TILE_CACHE_DIR": self.root} | variables
        child = self.tilec(*ARGUMENTS, *more, on=on, variables=variables, preexec_fn=preexec_fn)
        assert child.stderr == ""
        return child.stdout

    def entries(self):
        return {path: path.stat().st_ino for path in self.root.glob("*/*") if path.name != "size"}


@pytest.fixture
def cache(tilec):
    return Cache(tilec)


def test_hit_and_privacy(cache):
    output = cache.run()
    entries = cache.entries()
    assert cache.run() == output
    assert cache.entries() == entries
    (entry,) = entries
    assert (entry.stat().st_mode & 0o777, entry.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_all_that_affects_the_code_is_in_the_key(cache):
    outputs = {cache.run()}
    for path, old, new in [
        ("factor.tile", "2", "3"),
        ("twist.ll", "1.0", "2.0"),
        ("k.tile", "* F", "+ F"),
    ]:
        Path(path).write_text(Path(path).read_text().replace(old, new))
        outputs.add(cache.run())
    assert len(outputs) == 4
    changes = ["T=f16", "TILE=16", "warps=2", "stages=2", "-g", "--arch=sm_80"]
    for change in changes:
        cache.run(change)
    cache.run(on="sm_86")
    assert len(cache.entries()) == 4 + len(changes) + 1


def test_warnings_survive_a_hit(cache):
    Path("w.tile").write_text("kernel k() -> (y: f32[1]) grid(1) {}")
    for _ in range(2):
        child = cache.tilec("run", "w.tile", on="sm_90", variables={"TILE_CACHE_DIR": cache.root})
        assert child.stderr.count("warning") == 1


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "version", "misplaced"])
def test_a_damaged_entry_is_a_miss(cache, damage):
    output = cache.run()
    (entry,) = cache.entries()
    good = entry.read_bytes()
    cache.run("TILE=4")
    (other,) = cache.entries().keys() - {entry}
    damaged = {
        "empty": b"",
        "cut": good[:-40],
        "flipped": good.replace(b"0f3F800000", b"0f3F800001"),
        "version": good.replace(b"tile-cache 1", b"tile-cache 2"),
        "misplaced": other.read_bytes(),
    }[damage]
    assert damaged != good
    entry.write_bytes(damaged)
    assert cache.run() == output
    assert entry.read_bytes() == good


def test_a_disk_that_takes_nothing_is_a_miss(cache):
    output = cache.run(TILE_CACHE_DIR="/dev/null/cache")
    limit = (resource.RLIMIT_FSIZE, (100, 100))
    assert cache.run(preexec_fn=lambda: resource.setrlimit(*limit)) == output
    assert not cache.entries()


def test_a_folder_that_others_can_write_is_not_used(cache):
    cache.run()
    (entry,) = cache.entries()
    entry.unlink()
    entry.parent.chmod(0o777)
    cache.run()
    assert not cache.entries()


def test_switching_off(cache):
    cache.run(TILE_CACHE=0)
    cache.run("--no-cache")
    assert not cache.root.exists()


def test_default_folders(cache):
    cache.run(TILE_CACHE_DIR="", XDG_CACHE_HOME=cache.root, HOME=cache.root)
    assert len(list(cache.root.glob("tilec/*/" + "?" * 64))) == 1
    shutil.rmtree(cache.root)
    cache.run(TILE_CACHE_DIR="", XDG_CACHE_HOME="relative", HOME=cache.root)
    assert len(list(cache.root.glob(".cache/tilec/*/" + "?" * 64))) == 1


def test_the_least_recently_used_go_first(cache):
    cache.run()
    (used,) = cache.entries()
    cache.run("stages=2")
    (unused,) = cache.entries().keys() - {used}
    abandoned = used.with_name(used.name + ".1.2")
    foreign = used.with_name("notes.txt")
    for age, path in enumerate([abandoned, foreign, used, unused]):
        path.touch()
        os.utime(path, (age, age))
    cache.run()
    cache.run("stages=3", TILE_CACHE_SIZE=int(2.5 * used.stat().st_size))
    assert [path.exists() for path in (used, unused, abandoned, foreign)] == [1, 0, 0, 1]
    assert len(cache.entries()) == 3


def test_sixteen_processes_start_together(cache):
    env = environment("sm_90", TILE_CACHE_DIR=cache.root)
    children = [
        subprocess.Popen([TILEC, *ARGUMENTS], env=env, stdout=subprocess.PIPE, text=True)
        for _ in range(16)
    ]
    outputs = {child.communicate(timeout=120)[0] for child in children}
    assert [child.returncode for child in children] == [0] * 16
    assert len(cache.entries()) == 1
    assert outputs == {cache.run()}


def test_the_folder_is_listed_only_when_it_is_full(cache):
    """A listing shows by the abandoned draft that it removes."""
    cache.run()
    (entry,) = cache.entries()
    abandoned = entry.with_name(entry.name + ".1.2")
    abandoned.touch()
    for path in abandoned, entry.parent:
        os.utime(path, (0, 0))
    limit = int(3.5 * entry.stat().st_size)
    for stages in 2, 3:
        cache.run(f"stages={stages}", TILE_CACHE_SIZE=limit)
    assert abandoned.exists()
    cache.run("stages=4", TILE_CACHE_SIZE=limit)
    assert not abandoned.exists() and len(cache.entries()) == 3


@pytest.mark.parametrize(
    ("text", "size"),
    [("1.5G", 3 << 29), ("0.5g", 1 << 29), ("1536MiB", 3 << 29), (".001TB", 1099511627)],
)
def test_a_size_means_what_it_says(cache, text, size):
    cache.run()
    (entry,) = cache.entries()
    for stages, excess in (2, -(1 << 16)), (3, 0):
        with open(large := entry.with_name("0" * 64), "wb") as file:
            file.truncate(size + excess)
        entry.with_name("size").unlink()
        cache.run(f"stages={stages}", TILE_CACHE_SIZE=text)
        assert large.exists() == (excess < 0)


@pytest.mark.parametrize(
    "setting",
    [
        *(
            f"TILE_CACHE_SIZE={text}"
            for text in ["1,5G", "-1", "1e9", "0x10", "1.5", "G", "1.G", "1GG", "1iB", "lots"]
        ),
        "TILE_CACHE=off",
        "TILE_CACHE=00",
        "TILE_VERIFY_IR=yes",
        "TILE_INSTANCES=0",
        "TILE_INSTANCES=1k",
    ],
)
def test_an_unreadable_setting_is_refused(cache, setting):
    name, text = setting.split("=")
    message = cache.tilec.refusal(*ARGUMENTS, status=2, on="sm_90", variables={name: text})
    assert f"{name}: expected" in message and f"`{text}`" in message


def test_launches_that_differ_only_in_their_premises_each_find_their_code(tilec):
    Path("flat.tile").write_text("""
        kernel k(x: f32[L], pitch: int) -> (y: f32[8, 16]) grid(1) {
            store(y, [0, 0], gather(x, [arange(8)[:, none] * pitch + arange(16)]));
        }""")
    cache = Cache(tilec)

    def run_all():
        for pitch in 16, 32, -16:
            arguments = "run", "flat.tile", "L=128", f"pitch={pitch}", "--verify"
            tilec(*arguments, on="sm_90", variables={"TILE_CACHE_DIR": cache.root})
        return cache.entries()

    entries = run_all()
    assert len(entries) == 3  # with a view; without; and with offsets below 0
    assert run_all() == entries
