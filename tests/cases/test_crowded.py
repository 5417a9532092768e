"""Tiles that shared memory cannot hold all at once. Each case checks that it takes its path."""

import numpy as np
import pytest

from harness import assert_equal, integers, run_tilec, wide

ROUNDS = "moves between threads in"
EVICTED = "waits in registers"
SHRUNK = "no room for all the warps' partial results"
DENSE = "no room for pipelining or tensor cores"


def moving(expression, shape, dtype="f32"):
    return f"""kernel k(x: {dtype}[_, _], at: i32[_, _]) -> (y: {dtype}{shape}) grid(1) {{
        let t = load(x, [0, 0], [250, 256]);
        store(y, [0, 0], {expression});
    }}"""


def product(m, n, k, dtype="f16", left="{}", result="acc"):
    left = left.format(f"load(a, [0, k], [{m}, {k}])")
    return f"""kernel k(a: {dtype}[M, K], b: {dtype}[K, N]) -> (c: f32[M, N]) grid(1) {{
        let mut acc = zeros([{m}, {n}], f32);
        for k in range(cdiv(K, {k})) {{
            acc += dot({left}, load(b, [k, 0], [{k}, {n}]));
        }}
        store(c, [0, 0], {result});
    }}"""


PLACES = np.random.default_rng(0).integers(0, 250, (16, 256)).astype(np.int32)
MOVES = {
    "reshape": ("reshape(t, [256, 250])", lambda x: x.reshape(256, 250)),
    "slice": ("t[::-1, 3:]", lambda x: x[::-1, 3:]),
    "cat": ("cat([t[:, :100], t[:, 7:150]], axis = 1)", lambda x: np.c_[x[:, :100], x[:, 7:150]]),
    "take": (
        "take_along(t, load(at, [0, 0], [16, 256]), axis = 0)",
        lambda x: np.take_along_axis(x, PLACES, 0),
    ),
}
SHARED_OPERANDS = """kernel k(a: f16[_, _], b: f16[_, _]) -> (c: f32[64, 64]) grid(1) {
    let p, q = load(a, [0, 0], [64, 256]), load(a, [1, 0], [64, 256]);
    let r, s = transpose(load(b, [0, 0], [64, 256])), transpose(load(b, [1, 0], [64, 256]) * 2);
    store(c, [0, 0], maximum(dot(p, r), dot(q, s)) + minimum(dot(q, r), dot(p, s)));
}"""
PATHS = [
    *((moving(text, "[8, 8]"), arch, ROUNDS) for text, _ in MOVES.values() for arch in (80, 90)),
    (SHARED_OPERANDS, 80, EVICTED),
    (product(128, 128, 192, result="cumsum(acc, axis = 0)"), 120, SHRUNK),
    (product(40, 8, 1024), 80, DENSE),
    (product(40, 8, 2048, "f8e4m3"), 89, DENSE),
]


@pytest.mark.parametrize("source, arch, told", PATHS, ids=range(len(PATHS)))
def test_the_case_is_crowded(source, arch, told, tmp_path):
    (tmp_path / "k.tile").write_text(source)
    options = "--arch", f"sm_{arch}", "--entries", "usual", "--stats", "-o", "/dev/null"
    result = run_tilec(tmp_path / "k.tile", *options)
    assert told in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize("name", MOVES)
def test_a_tile_larger_than_shared_memory_moves_in_rounds(device, name):
    text, reference = MOVES[name]
    x = np.arange(250 * 256, dtype=np.float32).reshape(250, 256)
    expected = reference(x)
    assert_equal(device.run(moving(text, list(expected.shape)), x, PLACES), expected)


def test_operands_that_do_not_fit_together_take_turns(device):
    a, b = integers((128, 256), "f16"), integers((128, 256), "f16")
    p, q, r, s = wide(a[:64]), wide(a[64:]), wide(b[:64]).T, 2 * wide(b[64:]).T
    expected = np.maximum(p @ r, q @ s) + np.minimum(q @ r, p @ s)
    assert_equal(device.run(SHARED_OPERANDS, a, b), expected.astype(np.float32))


@pytest.mark.devices("interp", "sim80", "sim-sm120", "gpu")
def test_a_scan_beside_a_ring_that_fills_shared_memory(device):
    a, b = integers((128, 384), "f16"), integers((384, 128), "f16")
    c = device.run(product(128, 128, 192, result="cumsum(acc, axis = 0)"), a, b)
    assert_equal(c, np.cumsum(wide(a) @ wide(b), axis=0).astype(np.float32))


def test_operands_that_fit_only_without_padding(device):
    a, b = integers((40, 2048), "f16"), integers((2048, 8), "f16")
    assert_equal(device.run(product(40, 8, 1024), a, b), (wide(a) @ wide(b)).astype(np.float32))


@pytest.mark.devices("interp", "sim-sm89", "gpu-sm89")
def test_8_bit_floats_that_fit_only_without_padding(device):
    a, b = integers((40, 2048), "f8e4m3"), integers((2048, 8), "f8e4m3")
    c = device.run(product(40, 8, 2048, "f8e4m3"), a, b)
    assert_equal(c, (wide(a) @ wide(b)).astype(np.float32))


def test_a_computed_left_operand_that_fits_only_in_fragments(device):
    a, b = integers((128, 256), "f16"), integers((256, 128), "f16")
    source = product(128, 128, 256, left="flip({}, axis = 1) + 1")
    assert_equal(device.run(source, a, b), ((wide(a)[:, ::-1] + 1) @ wide(b)).astype(np.float32))


def test_tiles_that_need_more_warps_than_wgmma_allows(device):
    source = """kernel k(a: f16[256, 64], b: f16[64, 256]) -> (y: f16[256, 512]) grid(1) {
        let product = dot(load(a, [0, 0], [256, 64]), load(b, [0, 0], [64, 256])) as f16;
        store(y, [0, 0], reshape(stack([product, -product], axis = 2), [256, 512]));
    }"""
    a, b = integers((256, 64), "f16"), integers((64, 256), "f16")
    product = wide(a) @ wide(b)
    assert_equal(device.run(source, a, b), np.stack([product, -product], 2).reshape(256, 512))


def test_counts_beside_a_ring_that_fills_shared_memory(device):
    source = """kernel k(a: f16[M, K], b: f16[K, N], at: i32[_])
        -> (c: f32[M, N], counts: i32[8192]) grid(1)
    {
        let mut acc = zeros([128, 128], f32);
        let mut seen = zeros([8192], i32);
        for k in range(cdiv(K, 128)) {
            acc += dot(load(a, [0, k], [128, 128]), load(b, [k, 0], [128, 128]));
            seen += histogram(load(at, [k], [1024]), 8192);
        }
        store(c, [0, 0], acc);
        store(counts, [0], seen);
    }"""
    a, b = integers((128, 640), "f16"), integers((640, 128), "f16")
    at = np.random.default_rng(0).integers(0, 8192, 5 * 1024).astype(np.int32)
    c, counts = device.run(source, a, b, at)
    assert_equal(c, wide(a) @ wide(b))
    assert_equal(counts, np.bincount(at, minlength=8192))
