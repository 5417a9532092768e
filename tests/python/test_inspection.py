"""Looking at a block's tiles, and at what the compiler knows."""

import numpy as np
import pytest
from python.support import kernel, on_gpus, on_host, place, tilec

SOURCE = """fn plus(a, b) { let total = a + b; return total; }
kernel k<T = f32, BK = 4>(x: T[M, K]) -> (y: f32[M]) grid(cdiv(M, 2), 2) {
    let mut acc = zeros([2], f32);
    for step in range(cdiv(K, BK)) {
        let t = load(x, [bid(0), step], [2, BK]);
        acc = plus(acc, reduce(plus, t as f32, axis = 1));
    }
    let unused, width, is_first = acc > 50, BK, bid(1) == 0;
    if is_first { let kept = acc; store(y, [bid(0)], kept); }
    assert(acc < 1000);
}"""


@on_host
def test_named_tiles_of_one_block(target):
    x = np.arange(48, dtype=np.float32).reshape(6, 8)
    seen = kernel(SOURCE).inspect((1, 1), x)
    assert np.array_equal(seen.results, x.sum(1))
    assert set(seen) == {
        *["acc", "step", "t", "unused", "width", "is_first", "plus.a", "plus.b", "plus.total"]
    }
    assert np.array_equal(seen.history("t"), [x[2:4, :4], x[2:4, 4:]])
    assert np.array_equal(seen.history("acc"), [[0, 0], x[2:4, :4].sum(1), x[2:4].sum(1)])
    assert len(seen.history("acc", line=6)) == 2 and seen.history("step") == [0, 1]
    assert seen["t"].dtype == np.float32 and seen["unused"].tolist() == [True, True]
    assert (seen["width"], seen["is_first"], seen["step"].shape) == (4, False, ())
    assert "t: f32[2, 4], line 5" in repr(seen) and "kept" not in seen
    with pytest.raises(KeyError, match="gave kept no value; it has acc, step"):
        seen.history("kept")
    assert np.array_equal(kernel(SOURCE).inspect(2, x, BK=8)["kept"], x[4:].sum(1))


@on_host
def test_types_that_numpy_lacks(target):
    x = np.array([[0x3FC0, 0xC000]], np.uint16)
    seen = kernel(SOURCE).inspect(0, tilec.view(x, "bf16"), BK=2)
    assert seen["t"].dtype == np.float32 and seen["t"].tolist() == [[1.5, -2], [0, 0]]
    assert [each.dtype for each in seen.bindings if each.name == "t"] == ["bf16"]


@on_host
def test_a_failed_assertion_leaves_the_tiles(target):
    with pytest.warns(tilec.InterpreterWarning, match=r"acc < 1000 \(4000 < 1000, at element"):
        seen = kernel(SOURCE).inspect(0, np.full((1, 4), 1000, np.float32))
    assert seen["acc"].tolist() == [4000, 0] and seen.results is None


@on_host
def test_wrong_blocks(target):
    k, x = kernel(SOURCE), np.ones((6, 8), np.float32)
    for block in 3, -1, (0, 2), (0, 0, 1):
        with pytest.raises(tilec.ArgumentError, match=r"there is no block -?\d along axis"):
            k.inspect(block, x)
    for block in x, (), (0, 0, 0, 0), 0.5:
        with pytest.raises(tilec.ArgumentError, match="takes the block first"):
            k.inspect(block, x)


@on_gpus
def test_arrays_on_a_gpu_are_refused(target):
    with pytest.raises(tilec.ArgumentError, match="needs arrays on the host"):
        kernel(SOURCE).inspect(0, place(target, np.ones((6, 8), np.float32)))


def call_twice_for_each_type(target):
    import contextlib
    import io

    k = kernel("""kernel k<T, W = 2 * 2>(x: T[N]) grid(1) {
        let t = load(x, [0], [W]);
        @unroll for i in range(2) {
            static_print("turn", i, T, t[i:], shape(t), x, N, max_value(u8));
        }
    }""")
    with contextlib.redirect_stderr(io.StringIO()) as shown:
        for dtype in "f", "f", "i", "i":
            k(place(target, np.ones(4, dtype)))
    return shown.getvalue()


@pytest.mark.devices("interp", "sim90", "gpu")
def test_static_print_speaks_once_for_each_instance(device):
    assert device.call(call_twice_for_each_type).splitlines() == [
        f"<string>:4:13: note: turn i = {i}, T = {name}, t[i:]: {name}[{4 - i}],"
        f" shape(t) = [4], x: {name}[_], N: i64, max_value(u8) = 255 as u8"
        for name in ("f32", "i32")
        for i in range(2)
    ]


def fail_an_assertion_in_a_race(target):
    import contextlib
    import io
    import warnings

    k = kernel("""kernel k(x: f32[N]) -> (y: f32[4]) grid(2) {
        let t = load(x, [bid(0)], [4]);
        static_print("hello");
        store(y, [0], t);
        assert(t < 6);
    }""")
    with (
        contextlib.redirect_stderr(io.StringIO()) as shown,
        warnings.catch_warnings(record=True) as found,
        pytest.raises(tilec.KernelAssertionError),
    ):
        warnings.simplefilter("always")
        k(place(target, np.arange(8, dtype="f")))
    return shown.getvalue(), [each.category.__name__ for each in found]


@pytest.mark.devices("interp")
def test_a_failed_assertion_hides_nothing_else(device):
    shown, categories = device.call(fail_an_assertion_in_a_race)
    assert "note: hello" in shown and categories == ["InterpreterWarning"]
