"""Tensor cores and TMA against NumPy. Small integers keep every product and sum exact."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sim.ptx_runner import Tensor, run

pytestmark = pytest.mark.usefixtures("machine")

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "s8": np.int8,
    "u8": np.uint8,
    "s32": np.int32,
}
LOAD = "cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes"
BARRIER = "smem+32768"
SHARED = 33 * 1024


def matrix(kind, *shape):
    generator = np.random.default_rng([*shape, *kind.encode()])
    return generator.integers(0 if kind == "u8" else -4, 5, shape).astype(DTYPES[kind])


def product(a, b):
    return a.astype(float) @ b.astype(float)


def fragment(tile, run_length):
    """Each thread's registers, for a tile whose lanes hold runs of this length along its rows."""
    rows, columns = tile.shape
    halves = min(rows // 8, 2)
    pieces = tile.reshape(-1, halves, 8, columns // (4 * run_length), 4, run_length)
    return pieces.transpose(0, 2, 4, 3, 1, 5).copy().reshape(rows * 4 // halves, -1)


class Registers:
    """The PTX that names, loads and stores an argument with one row for each thread."""

    def __init__(self, array, argument):
        size = max(array.itemsize, 4)
        count = array[0].nbytes // size
        names = [f"%x{argument}_{i}" for i in range(count)]
        places = [f"[%row{argument}+{size * i}]" for i in range(count)]
        pairs = list(zip(names, places, strict=True))
        self.list = "{" + ", ".join(names) + "}"
        self.store = "".join(f"st.global.b{8 * size} {at}, {name};" for name, at in pairs)
        self.load = (
            f".reg .b{8 * size} %x{argument}_<{count}>; .reg .b64 %row{argument};"
            f"mad.wide.u32 %row{argument}, %thread, {array[0].nbytes}, %a{argument};"
        ) + "".join(f"ld.global.b{8 * size} {name}, {at};" for name, at in pairs)


def operand_fragment(tile):
    return fragment(tile, max(4 // tile.itemsize, 1))


@pytest.mark.parametrize(
    "form",
    [
        "16 16 f32 f16 f16",
        "16 8 f32 f16 f16",
        "16 16 f16 f16 f16",
        "16 16 f32 bf16 bf16",
        "16 8 f32 tf32 tf32",
        "16 4 f32 tf32 tf32",
        "16 32 s32 s8 u8",
        "8 16 s32 u8 s8",
        "16 32 f32 e4m3 e5m2",
        "8 4 f64 f64 f64",
        "16 4 f64 f64 f64",
        "16 16 f64 f64 f64",
    ],
)
def test_mma(form):
    m, k, total, left, right = form.split()
    a, b, c = matrix(left, int(m), int(k)), matrix(right, int(k), 8), matrix(total, int(m), 8)
    arrays = operand_fragment(a), operand_fragment(b.T), fragment(c, 2)
    x, y, z = map(Registers, arrays, itertools.count())
    run(
        f"""{x.load} {y.load} {z.load}
        mma.sync.aligned.m{m}n8k{k}.row.col.{total}.{left}.{right}.{total}
            {z.list}, {x.list}, {y.list}, {z.list}; {z.store}""",
        *arrays,
    )
    assert_array_equal(arrays[2], fragment(product(a, b) + c, 2))


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize(("stores", "loads"), [("", ".trans"), (".trans", ""), ("", "")])
def test_matrices_pass_through_shared_memory(count, stores, loads):
    tiles = np.arange(64 * count, dtype=np.uint16).reshape(count, 8, 8)
    held, memory = fragment(np.hstack(tiles), 2), np.zeros((32, 2 * count), np.uint16)
    x, y = Registers(held, 0), Registers(memory, 1)
    run(
        f"""{x.load} {y.load} mad.lo.u32 %r1, %thread, 16, %smem;
        stmatrix.sync.aligned.m8n8.x{count}{stores}.shared.b16 [%r1], {x.list}; bar.sync 0;
        ldmatrix.sync.aligned.m8n8.x{count}{loads}.shared.b16 {x.list}, [%r1]; {x.store}
        mad.lo.u32 %r1, %thread, {4 * count}, %smem;
        ld.shared{f".v{count}" * (count > 1)}.b32 {y.list}, [%r1]; {y.store}""",
        held,
        memory,
    )
    assert_array_equal(memory.reshape(tiles.shape), tiles.swapaxes(1, 2) if stores else tiles)
    assert_array_equal(
        held, fragment(np.hstack(tiles.swapaxes(1, 2) if stores != loads else tiles), 2)
    )


def after_loads(loads, size):
    return f"""
        @%first mbarrier.init.shared.b64 [{BARRIER}], 1; fence.proxy.async; bar.sync 0;
        @!%first bra WAIT;
        mbarrier.arrive.expect_tx.shared.b64 _, [{BARRIER}], {size}; {loads}
        WAIT: mbarrier.try_wait.parity.shared.b64 %p1, [{BARRIER}], 0; @!%p1 bra WAIT;"""


class Panels:
    """A wgmma operand that TMA brings in, as panels of one swizzle's width, or of 16 bytes."""

    def __init__(self, tile, swizzle, transposed, argument):
        stored = np.ascontiguousarray(tile.T if transposed else tile)
        rows, self.width, self.argument = len(stored), swizzle or 16, argument
        self.panel, self.transposed = rows * self.width, transposed
        columns = self.width // stored.itemsize
        self.tensor = Tensor(stored, (rows, columns), swizzle)
        self.loads = "".join(
            f"{LOAD.format(2)} [smem+{16384 * argument + i * self.panel}],"
            f" [%a{argument}, {{{i * columns}, 0}}], [{BARRIER}];"
            for i in range(stored.shape[1] // columns)
        )
        leading, stride = self.panel, 8 * self.width
        if transposed and not swizzle:
            leading, stride = stride, leading
        self.fields = leading << 12 | stride << 28 | (0, 128, 64, 32).index(swizzle) << 62

    def descriptor(self, step):
        panel, byte = divmod(32 * step, self.width)
        offset = 16 * self.width * step if self.transposed else panel * self.panel + byte
        start = 16384 * self.argument + offset
        return f"""add.u32 %r1, %smem, {start}; bfe.u32 %r1, %r1, 4, 14;
            cvt.u64.u32 %d9, %r1; or.b64 %d{self.argument}, %d9, {self.fields};"""


def check_wgmma(total, left, right, swizzle=128, majors=(0, 0), in_registers=False, n=64):
    k = 32 // np.dtype(DTYPES[left]).itemsize
    a, b, c = matrix(left, 64, 4 * k), matrix(right, 4 * k, n), matrix(total, 64, n)
    tiles = Panels(a, swizzle, majors[0], 0), Panels(b.T, swizzle, majors[1], 1)
    arrays = [fragment(c, 2), *(operand_fragment(part) for part in np.hsplit(a, 4))]
    sums, *parts = map(Registers, arrays, itertools.count(2))
    options = [] if total == "s32" else [1, -1]
    options += majors[in_registers:] if k == 16 else []
    steps = "".join(
        f"""{tiles[0].descriptor(step)} {tiles[1].descriptor(step)}
        wgmma.mma_async.sync.aligned.m64n{n}k{k}.{total}.{left}.{right} {sums.list},
            {part.list if in_registers else "%d0"}, %d1, {", ".join(map(str, [1, *options]))};"""
        for step, part in enumerate(parts)
    )
    body = f"""{after_loads(tiles[0].loads + tiles[1].loads, a.nbytes + b.nbytes)}
        {sums.load} {"".join(part.load for part in parts)} wgmma.fence.sync.aligned; {steps}
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; {sums.store}"""
    run(body, *(tile.tensor for tile in tiles), *arrays, threads=128, shared=SHARED)
    sign = 1 if total == "s32" else -1
    assert_array_equal(arrays[0], fragment(sign * product(a, b) + c, 2))


@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
@pytest.mark.parametrize("majors", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_wgmma_layouts(swizzle, majors):
    check_wgmma("f32", "bf16", "bf16", swizzle, majors, n=128)


@pytest.mark.parametrize("in_registers", [False, True])
@pytest.mark.parametrize(
    "kinds", ["f32 f16 f16", "f16 f16 f16", "f32 tf32 tf32", "f32 e4m3 e5m2", "s32 s8 u8"]
)
def test_wgmma_types(kinds, in_registers):
    check_wgmma(*kinds.split(), in_registers=in_registers, n=24)


def coordinates(origin):
    return "{" + ", ".join(map(str, origin[::-1])) + "}"


def bulk_store(text):
    return f"""fence.proxy.async; bar.sync 0; @%first {text};
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""


@pytest.mark.parametrize("mode", ["late", "early"])
@pytest.mark.parametrize("rank", [1, 2, 3, 4, 5])
def test_a_box_is_padded_with_zeros(mode, rank):
    shape, box, origin = (
        (2, 3, 2, 5, 12)[-rank:],
        (2, 2, 3, 4, 16)[-rank:],
        (1, -1, 0, 3, -4)[-rank:],
    )
    source = np.arange(1, 1 + np.prod(shape), dtype=np.int32).reshape(shape)
    out = np.full(box, -1, np.int32)
    load = f"{LOAD.format(rank)} [smem], [%a0, {coordinates(origin)}], [{BARRIER}];"
    store = f"cp.async.bulk.global.shared::cta.bulk_group [%a1], [smem], {out.nbytes}"
    tensor = Tensor(source, box, extents=(*shape[:-1], 10))
    run(after_loads(load, out.nbytes) + bulk_store(store), tensor, out, shared=SHARED, mode=mode)
    window = tuple(slice(8 + at, 8 + at + size) for at, size in zip(origin, box, strict=True))
    assert_array_equal(out, np.pad(source[..., :10], 8)[window])


@pytest.mark.parametrize("swizzle", [32, 64, 128])
def test_a_swizzle_permutes_chunks_by_row(swizzle):
    source = np.arange(16 * swizzle // 4, dtype=np.int32).reshape(16, -1)
    out = np.zeros((source.nbytes // 128, 8, 4), np.int32)
    load = f"{LOAD.format(2)} [smem], [%a0, {{0, 0}}], [{BARRIER}];"
    store = f"cp.async.bulk.global.shared::cta.bulk_group [%a1], [smem], {out.nbytes}"
    body = after_loads(load, out.nbytes) + bulk_store(store)
    run(body, Tensor(source, source.shape, swizzle), out, shared=SHARED)
    for line, chunks in enumerate(source.reshape(out.shape)):
        assert_array_equal(out[line], chunks[np.arange(8) ^ line % (swizzle // 16)])


@pytest.mark.parametrize("reduces", [False, True])
def test_a_tensor_store_is_clipped(reduces):
    source, out = matrix("f32", 4, 8), np.ones((8, 16), np.float32)
    load = f"{LOAD.format(2)} [smem], [%a0, {{0, 0}}], [{BARRIER}];"
    store = "cp{}.async.bulk.tensor.2d.global.shared::cta{}.bulk_group [%a1, {{8, 3}}], [smem]"
    body = after_loads(load, source.nbytes) + bulk_store(
        store.format(".reduce" * reduces, ".add" * reduces)
    )
    run(body, Tensor(source, (4, 8)), Tensor(out, (4, 8), extents=(6, 12)), shared=SHARED)
    expected = np.ones_like(out)
    expected[3:6, 8:12] = source[:3, :4] + reduces
    assert_array_equal(out, expected)


@pytest.mark.parametrize("mode", ["late", "early"])
def test_a_multicast_reaches_each_block(mode):
    source, out = np.arange(64, dtype=np.int32), np.zeros((2, 64), np.int32)
    body = f"""
        @%first mbarrier.init.shared.b64 [{BARRIER}], 1;
        fence.mbarrier_init.release.cluster; barrier.cluster.arrive; barrier.cluster.wait;
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [{BARRIER}], 256;
        mad.lo.u32 %r1, %block, 128, %smem; mul.lo.u32 %r2, %block, 32;
        @%first {LOAD.format(1)}.multicast::cluster [%r1], [%a0, {{%r2}}], [{BARRIER}], 3;
        WAIT: mbarrier.try_wait.parity.shared.b64 %p1, [{BARRIER}], 0; @!%p1 bra WAIT;
        mad.wide.u32 %d1, %block, 256, %a1;
        {bulk_store("cp.async.bulk.global.shared::cta.bulk_group [%d1], [smem], 256")}
        barrier.cluster.arrive; barrier.cluster.wait;"""
    cluster = ".reqnctapercluster 2, 1, 1"
    run(body, Tensor(source, (32,)), out, grid=2, shared=SHARED, directives=cluster, mode=mode)
    assert_array_equal(out, [source, source])
