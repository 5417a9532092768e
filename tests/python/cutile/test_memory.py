"""cuTile's ways to read and write arrays."""

from typing import Annotated

import numpy as np
import pytest
from python.kit import assert_same, ct, run
from python.support import everywhere, on_host, tilec

f32, i32 = np.float32, np.int32


def counted(*shape, dtype=i32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


@everywhere
def test_loads_pad_and_follow_an_order(target):
    def kernel(x, out):
        tile = ct.load(x, (1, 0), (4, 4), order="F", padding_mode=ct.PaddingMode.NEG_INF)
        ct.store(out, (0, 0), tile + ct.load(x, (2, 1), ()))
        ct.store(out, (3, 3), ct.num_tiles(x, 0, (4, 2), order=(1, 0)))

    x, out = counted(3, 6, dtype=f32), np.zeros((4, 4), f32)
    run(target, kernel, x, out)
    expected = np.full((4, 4), -np.inf, f32)
    expected[:2, :3], expected[3, 3] = x.T[4:] + x[2, 1], 2
    assert_same(out, expected)


@everywhere
def test_gather_and_scatter(target):
    def kernel(x, out):
        at = ct.arange(8, dtype=ct.int32) - 1
        tile = ct.gather(x, (1, at), mask=at != 2, padding_value=100 * at)
        ct.scatter(out, at + 1, tile, mask=at != 3)

    out = np.full(8, 7, i32)
    run(target, kernel, counted(2, 5), out)
    assert out.tolist() == [-100, 5, 6, 200, 7, 9, 500, 600]


@everywhere
def test_tiled_views_and_slices(target):
    def kernel(x, out, start):
        windows = x.slice(1, start, 9).tiled_view(
            (1, 4), traversal_steps=(1, 2), padding_mode=ct.PaddingMode.ZERO
        )
        rows = out.tiled_view((1, 4))
        for i in range(windows.num_tiles(1)):
            rows.store((i, 0), windows.load((1, i)))
            rows.atomic_store_add((i, 0), 100)
            rows.atomic_store_max((i, 0), 115)

    out = np.zeros((4, 4), i32)
    run(target, kernel, counted(2, 10), out, 3)
    assert out.tolist() == [
        [115, 115, 115, 116],
        [115, 116, 117, 118],
        [117, 118, 115, 115],
        [0] * 4,
    ]


@everywhere
def test_advanced_indexing(target):
    def kernel(x, rows, out):
        chosen = ct.load(rows, 0, 4)
        tile = ct.load_advanced_indexing(
            x, (chosen, ct.Slice(3, 4)), padding_mode=ct.PaddingMode.NAN
        )
        ct.store_advanced_indexing(out, (ct.Slice(1, 4), 3 - ct.arange(4, dtype=ct.int32)), tile)

    x, out = counted(5, 6, dtype=f32), np.zeros((5, 4), f32)
    run(target, kernel, x, np.array([4, 0, 9, 0], i32), out)
    padded = np.pad(x, ((0, 5), (0, 1)), constant_values=np.nan)
    assert_same(out[1:], padded[[4, 0, 9, 0], 6:2:-1])


@everywhere
@pytest.mark.parametrize("shape", [(1, 3, 5), (1, 1, 5), (3, 1, 1), (2, 3, 4)])
def test_the_strides_of_axes_of_extent_one(target, shape):
    def kernel(x, out):
        ct.scatter(out, 0, x.strides[0])
        ct.scatter(out, 1, x.strides[1])
        ct.scatter(out, 2, x.strides[2])

    out = np.zeros(3, i32)
    run(target, kernel, counted(*shape), out)
    assert out.tolist() == [shape[1] * shape[2], shape[2], 1]


@on_host
def test_raw_offsets_are_distances_in_memory(target):
    def kernel(x, out, step):
        offsets = ct.arange(4, dtype=ct.int32) * step + x.strides[0]
        out.get_raw_memory().store_offset(
            offsets // step - 1, x.get_raw_memory().load_offset(offsets)
        )

    for x, step in (counted(20)[::3], 3), (counted(6, 8)[:, 2:5], 8), (counted(6, 8).T, 1):
        out = np.zeros(4, i32)
        run(target, kernel, x, out, step)
        assert_same(out, x[1:5] if x.ndim == 1 else x[1:5, 0])


@everywhere
def test_a_lock_orders_the_blocks(target):
    def kernel(lock, total):
        while ct.atomic_cas(lock, 0, 0, 1, memory_order=ct.MemoryOrder.ACQUIRE) == 1:
            pass
        ct.store(total, 0, ct.load(total, 0, 64) + ct.bid(0))
        ct.atomic_xchg(lock, 0, 0, memory_order=ct.MemoryOrder.RELEASE)

    total = np.zeros(64, i32)
    run(target, kernel, np.zeros(1, i32), total, grid=3)
    assert_same(total, np.full(64, 3, i32))


@on_host
def test_a_race_is_found_at_its_python_line_unless_atomics_on_tiles_order_it(target):
    def kernel(flags, total, order: ct.Constant):
        ct.atomic_add(flags, ct.arange(2, dtype=ct.int32), 1, memory_order=order)
        ct.store(total, 0, ct.load(total, 0, 4) + 1)
        ct.atomic_add(flags, ct.arange(2, dtype=ct.int32), 1, memory_order=order)

    run(target, kernel, np.zeros(2, i32), np.zeros(4, i32), ct.MemoryOrder.ACQ_REL, grid=2)
    with pytest.warns(tilec.InterpreterWarning, match="race") as found:
        run(target, kernel, np.zeros(2, i32), np.zeros(4, i32), ct.MemoryOrder.RELAXED, grid=2)
    assert found[0].message.diagnostic[1:3] == (__file__, kernel.__code__.co_firstlineno + 2)


@everywhere
def test_atomics_and_ordered_accesses(target):
    def kernel(x, out):
        at = ct.arange(4, dtype=ct.int32) + 1
        ct.store(out, (0, 0), ct.atomic_cas(x, at, 2 * at - 2, -1)[None])
        old = ct.load(
            x, 0, 4, memory_order=ct.MemoryOrder.ACQUIRE, memory_scope=ct.MemoryScope.DEVICE
        )
        order, scope = ct.MemoryOrder.RELEASE, ct.MemoryScope.SYS
        ct.store(out, (1, 0), old[None], memory_order=order, memory_scope=scope)

    x, out = counted(4), np.zeros((2, 4), i32)
    run(target, kernel, x, out)
    assert out.tolist() == [[1, 2, 3, 6], [0, 1, -1, 3]]


@everywhere
def test_a_load_is_not_moved_past_a_store(target):
    def exchange(x, value):
        ct.store(x, 0, value)
        return value

    def kernel(x, out):
        ct.store(
            out, 0, ct.load(x, 0, 4) * 10 + exchange(x, ct.ones(4, ct.int32)) + ct.load(x, 0, 4)
        )

    out = np.zeros(4, i32)
    run(target, kernel, counted(4), out)
    assert out.tolist() == [2, 12, 22, 32]


@everywhere
def test_arrays_are_chosen_and_swapped_at_run_time(target):
    def kernel(a, b, untouched, steps):
        source, goal = a, b
        for _ in range(steps):
            ct.store(
                goal, 0, ct.load(source, 0, 4) + ct.load(untouched if steps > 9 else source, 0, 4)
            )
            source, goal = goal, source

    a, b = counted(4), np.zeros(4, i32)
    run(target, kernel, a, b, counted(4), 3)
    assert (a.tolist(), b.tolist()) == ([0, 4, 8, 12], [0, 8, 16, 24])
    assert "untouched: i32[_]" in ct.kernel(kernel).emit("tile", a, b, a, 3)


@everywhere
def test_lists_of_arrays(target):
    def kernel(sources, goals):
        for i in range(len(sources)):
            source = sources[i]
            for j in range(ct.num_tiles(source, 0, 4)):
                ct.store(goals[i], j, ct.load(source, j, 4) + source.shape[0])

    kernel = ct.kernel(kernel)
    for sizes in (3, 9, 4), (5,):
        goals = [np.zeros(size, i32) for size in sizes]
        run(target, kernel, [counted(size) for size in sizes], goals)
        assert [goal.tolist() for goal in goals] == [list(range(n, 2 * n)) for n in sizes]


@on_host
def test_static_axes_are_constants_for_each_value(target):
    marked = Annotated[
        ct.Array, ct.ArrayAnnotation(static_shape_dims=(-1,), static_stride_dims=(0,))
    ]

    @ct.kernel
    def kernel(x: marked, out):
        ct.store(out, 0, ct.ones(x.shape[1], ct.int32) * ct.ensure_constant(x.strides[0]))

    for x in counted(2, 4), counted(3, 8), counted(2, 8)[:, :4], counted(2, 4):
        out = np.zeros(8, i32)
        run(target, kernel, x, out)
        assert out.tolist() == [x.strides[0] // 4] * x.shape[1] + [0] * (8 - x.shape[1])


@on_host
def test_an_extent_is_never_read_in_too_few_bits(target):
    def narrow(x, out):
        ct.scatter(out, (), x.shape[0])

    def wide(x: ct.IndexedWithInt64, out):
        ct.scatter(out, (), x.shape[0])

    huge, out = np.broadcast_to(i32(1), (1 << 32) + 5), np.zeros((), np.int64)
    with pytest.raises(tilec.ArgumentError, match=r"shape\(x, 0\) <= max_value\(i32\)"):
        run(target, narrow, huge, out)
    run(target, wide, huge, out)
    assert out == (1 << 32) + 5


@everywhere
def test_assuming_a_divisor_changes_no_value(target):
    def kernel(out, n):
        ct.scatter(out, (), ct.assume_divisible_by(n, 48))

    out = np.zeros((), i32)
    run(target, kernel, out, -96)
    assert out == -96
