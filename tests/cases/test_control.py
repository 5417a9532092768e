"""Loops, branches and functions."""

import numpy as np
import pytest

from harness import assert_equal, integers, random

TOP, BOTTOM = 2**63 - 1, -(2**63)


def test_range_counts_as_in_python(device):
    source = """
    kernel k(start: int, stop: int, step: int) -> (seen: int[8] = -1, count: int[1]) grid(1) {
        let mut n = 0;
        for i in range(start, stop, step) {
            seen[n] = i;
            n += 1;
        }
        count[0] = n;
    }"""
    ordinary = [(0, 0, 1), (0, 1, 1), (2, 7, 1), (7, 2, 1), (7, 2, -2), (2, 7, -1), (-3, 4, 3)]
    wide = [
        (2**31 - 2, 2**31 + 2, 1),
        (0, 2**34, 2**32),
        (TOP - 3, TOP, 2),
        (BOTTOM + 3, BOTTOM, -2),
    ]
    for bounds in [
        *ordinary,
        *wide,
        (BOTTOM, TOP, TOP),
        (TOP, BOTTOM, BOTTOM),
        (0, 5, 0),
        (5, 0, 0),
    ]:
        expected = list(range(*bounds)) if bounds[2] else []
        seen, count = device.run(source, *bounds)
        assert (count[0], list(seen[: len(expected)])) == (len(expected), expected), bounds


def test_a_loop_that_never_runs_does_nothing(device):
    source = """
    kernel k(x: f32[_], n: int, counter: mut i32[1]) -> (y: f32[64]) grid(1) {
        let mut t = full([64], 7, f32);
        for i in range(n) {
            t = load(x, [0], [64]) + x[100 / n];
            counter[0] = 1;
            atomic_add(counter, [0], 1);
            assert(n > 0, "the loop ran");
        }
        store(y, [0], t);
    }"""
    for n in (0, -3):
        counter = np.zeros(1, np.int32)
        assert_equal(device.run(source, random(0), n, counter), np.full(64, 7))
        assert counter[0] == 0


def test_carried_values_change_together(device):
    source = """
    kernel k(x: i32[40], n: int) -> (y: i32[3, 40]) grid(1) {
        let mut a, mut b, mut c = load(x, [0], [40]), arange(40, i32), zeros([40], i32);
        for i in range(n) {
            a, b, c = b, a + c, a;
        }
        store(y, [0, 0], stack([a, b, c]));
    }"""
    x = integers(40)
    for n in (0, 1, 2, 7):
        a, b, c = x, np.arange(40), np.zeros(40)
        for _ in range(n):
            a, b, c = b, a + c, a
        assert_equal(device.run(source, x, n), [a, b, c])


def test_a_carried_tile_that_moves(device):
    source = """
    kernel k(x: i32[12, 12], n: int) -> (y: i32[12, 12]) grid(1) {
        let mut t = load(x, [0, 0], [12, 12]);
        for i in range(n) {
            t = transpose(cat([t[1:], t[:1]])) + max(t, axis = 0);
        }
        store(y, [0, 0], t);
    }"""
    x = expected = integers((12, 12))
    for n in range(4):
        assert_equal(device.run(source, x, n), expected)
        expected = np.roll(expected, -1, 0).T + expected.max(0)


def test_the_bounds_are_read_once(device):
    source = """
    kernel k(limit: mut int[1]) -> (count: int[1]) grid(1) {
        let mut n = 0;
        for i in range(limit[0]) {
            limit[0] += 1;
            n += 1;
        }
        count[0] = n;
    }"""
    limit = np.array([5])
    assert_equal(device.run(source, limit), [5])
    assert_equal(limit, [10])


def test_while_on_a_whole_tile(device):
    source = """
    kernel collatz(x: i32[N]) -> (steps: i32[N]) grid(cdiv(N, 100)) {
        let mut t = load(x, [bid(0)], [100], pad = 1);
        let mut count = zeros([100], i32);
        while any(t != 1) {
            count += t != 1;
            t = where(t == 1, 1, where(t % 2 == 0, t / 2, 3 * t + 1));
        }
        store(steps, [bid(0)], count);
    }"""

    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    x = np.concatenate([np.ones(100, np.int32), integers(130, "i32", 1, 26)])
    assert_equal(device.run(source, x), [steps(n) for n in x])


def test_break_and_continue_in_nested_loops(device):
    source = """
    kernel k() -> (y: int[N, 5]) grid(N) {
        let mut total = arange(5);
        for i in range(bid(0)) {
            if i == 2 { continue; }
            let mut j = 0;
            while true {
                j += 1;
                if j > i { break; } else if j % 2 == 0 { continue; }
                total = total * 3 + j;
            }
            if i == 6 { break; }
            total += 1;
        }
        store(y[bid(0)], [0], total);
    }"""

    def expected(n):
        total = np.arange(5)
        for i in (i for i in range(min(n, 7)) if i != 2):
            for j in range(1, i + 1, 2):
                total = total * 3 + j
            total += i != 6
        return total

    assert_equal(device.run(source, N=10), [expected(n) for n in range(10)])


def test_return_from_anywhere(device):
    source = """
    fn find(x, wanted) {
        for i in range(shape(x, 0)) {
            for j in range(shape(x, 1)) {
                if x[i, j] == wanted { return i, j; }
            }
        }
        return -1, -1;
    }
    kernel k(x: i32[_, _]) -> (y: int[N, 2] = 99) grid(N) {
        let i, j = find(x, bid(0));
        y[bid(0), 0] = i;
        if i < 0 { return; }
        y[bid(0), 1] = j;
    }"""
    x = integers((3, 4), "i32", 0, 9)
    expected = [np.argwhere(x == n)[0] if n in x else [-1, 99] for n in range(10)]
    assert_equal(device.run(source, x, N=10), expected)


def test_branches_that_give_tiles(device):
    source = """
    kernel k(x: f32[24, 24]) -> (y: f32[4, 24, 24]) grid(4) {
        let mut t = load(x, [0, 0], [24, 24]);
        if bid(0) == 0 {
            t = transpose(t);
        } else if bid(0) == 1 {
            t = sum(t, axis = 0);
        } else if bid(0) == 2 {
            t = dot(t as f16, t as f16);
        }
        store(y[bid(0)], [0, 0], t);
    }"""
    x = integers((24, 24), "f32")
    assert_equal(device.run(source, x), [x.T, np.broadcast_to(x.sum(0), x.shape), x @ x, x])


def test_a_branch_on_a_reduction(device):
    source = """
    kernel k(x: i32[M, 300]) -> (y: i32[M, 300]) grid(M) {
        let t = load(x[bid(0)], [0], [300]);
        if sum(t) > 0 {
            store(y[bid(0)], [0], cumsum(t));
        } else {
            store(y[bid(0)], [0], t - max(t));
        }
    }"""
    x = integers((8, 300))
    expected = np.where(x.sum(1, keepdims=True) > 0, x.cumsum(1), x - x.max(1, keepdims=True))
    assert_equal(device.run(source, x), expected)


def test_scalar_conditions_short_circuit(device):
    source = """
    fn visit(visits, i) {
        visits[bid(0), i] = 1;
        return true;
    }
    kernel k() -> (visits: i32[2, 3] = 0) grid(2) {
        let both = bid(0) == 1 && visit(visits, 0);
        let either = bid(0) == 1 || visit(visits, 1);
        visits[bid(0), 2] = both && either;
    }"""
    assert_equal(device.run(source), [[0, 1, 0], [1, 0, 1]])


def test_an_unrolled_counter_is_a_constant(device):
    source = """
    kernel k(x: i32[4, 16]) -> (y: i32[16]) grid(1) {
        let t = load(x, [0, 0], [4, 16]);
        let mut total = zeros([16], i32);
        @unroll for i in range(3, -1, -1) {
            total = total * 2 + sum(t[:i + 1], axis = 0);
        }
        store(y, [0], total);
    }"""
    x = integers((4, 16))
    assert_equal(device.run(source, x), sum(x[: i + 1].sum(0) << i for i in range(4)))


@pytest.mark.parametrize("twice", [False, True])
def test_functions_take_functions_types_and_lists(device, twice):
    source = """
    const SHAPE = [4, 6];
    fn double(x) { return x * 2; }
    fn apply(f, x, times = 1) {
        let mut y = x;
        for i in range(times) { y = f(y); }
        return y;
    }
    fn read(array, T, extents) { return load(array, [0, 0], extents) as T; }
    kernel k<TWICE = false>(x: i8[4, 6]) -> (y: i32[4, 6]) grid(1) {
        let t = read(x, i32, SHAPE);
        if TWICE {
            store(y, [0, 0], apply(double, times = 2, x = t));
        } else {
            store(y, [0, 0], apply(double, t));
        }
    }"""
    x = random((4, 6), "i8")
    assert_equal(device.run(source, x, TWICE=twice), x.astype(int) * (4 if twice else 2))


def test_imports(device, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/scale.tile").write_text("const SCALE = 3;")
    (tmp_path / "parts/apply.tile").write_text('import "scale.tile"; fn f(x) { return x * SCALE; }')
    (tmp_path / "main.tile").write_text("""
        import "parts/apply.tile";
        import "parts/scale.tile";
        kernel k() -> (y: int[8]) grid(1) { store(y, [0], f(arange(8)) + SCALE); }""")
    assert_equal(device.run(tmp_path / "main.tile"), np.arange(8) * 3 + 3)
