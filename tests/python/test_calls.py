"""Arguments, keywords and results, on the host and on a device."""

import concurrent.futures
import contextlib
import gc
import io
import signal
import sys
import tracemalloc

import numpy as np
import pytest
from python.support import everywhere, example, kernel, on_host, place, tilec

from harness import DTYPES, assert_equal, random


@everywhere
def test_results_are_allocated_or_given(target):
    add, x = example("add.tile").add, random(100)
    a, given = place(target, x), place(target, 0 * x)
    made = add(a, a)
    assert type(made) is type(a)
    assert add(a, a, given) is given and add(b=a, c=given, a=a) is given
    for result in made, given, add(a, a, None):
        assert_equal(np.asarray(result), x + x)


@everywhere
def test_a_call_returns_nothing_or_a_tuple(target):
    x = place(target, np.ones(4, np.float32))
    assert example("basics/saxpy.tile").saxpy(2, x, x) is None
    assert_equal(np.asarray(x), [3] * 4)
    split = kernel("kernel k(x: f32[N]) -> (a: i32[] = 1, b: i32[N] = 2) grid(1) {}")
    b = place(target, np.zeros(4, np.int32))
    first, second = split(x, b=b)
    assert first.item() == 1 and second is b


@everywhere
def test_named_extents_and_like(target):
    count = kernel("kernel k() -> (y: i32[N]) grid(1) { store(y, [0], arange(8)); }")
    like = place(target, random(1))
    assert type(count(N=5, like=like)) is type(like) and type(count(N=5)) is np.ndarray
    assert_equal(np.asarray(count(N=np.int8(5), like=like)), np.arange(5))


@everywhere
def test_grids(target):
    source = """kernel k(y: mut int[3]) {
        if bid(0) + bid(1) + bid(2) == 0 {
            y[0], y[1], y[2] = num_blocks(0), num_blocks(1), num_blocks(2);
        }
    }"""
    y, count = place(target, np.zeros(3, np.int64)), kernel(source)
    for grid, expected in (4, [4, 1, 1]), ((2, 3), [2, 3, 1]), ([np.int32(1), 2, 3], [1, 2, 3]):
        count(y, grid=grid)
        assert_equal(np.asarray(y), expected)
    for grid in None, (), (1, 1, 1, 1), 1.5, "2", -1, 2**64 - 1:
        with pytest.raises(tilec.ArgumentError, match="grid"):
            count(y, grid=grid)


@on_host
def test_the_kernels_names_hide_the_options(target):
    source = "kernel k(grid: int, stream: int) -> (y: int[]) { y[] = grid + stream; }"
    assert kernel(source)(grid=30, stream=4, grid_=1) == 34


@on_host
def test_compile_time_parameters(target):
    source = (
        "kernel k<T = f32, V = 1.0, B = false>() -> (y: T[]) grid(1) { y[] = where(B, -V, V); }"
    )
    fill = kernel(source)
    for dtype in "f64", np.float64, np.dtype("f8"):
        assert fill(T=dtype).dtype == np.float64
    assert fill(T=DTYPES["bf16"]).dtype == DTYPES["bf16"]
    assert fill(V=2) == 2 and fill(V=np.float32(0.25), B=np.True_) == -0.25 and fill(V=None) == 1
    assert fill(V=1e-300, T="f64") == 1e-300 and fill(V=-np.inf) == -np.inf
    assert np.isnan(fill(V=np.nan)) and fill(V="3 * 4") == 12
    assert fill.specialize(V=5).specialize(B=True)() == -5
    for wrong in {"T": np.complex64}, {"V": [1]}, {"V": "1\0"}, {"W": 1}:
        for attempt in fill, fill.specialize:
            with pytest.raises(tilec.ArgumentError, match=next(iter(wrong))):
                attempt(**wrong)


@on_host
def test_scalars(target):
    echo = kernel("kernel k<T = f32>(x: T = 7) -> (y: T[]) grid(1) { y[] = x; }")
    assert echo() == 7 and echo(None) == 7 and echo(np.float16(0.5)) == 0.5
    assert echo(np.array(3)) == 3 and echo(2**64 - 1, T="u64") == 2**64 - 1
    assert echo(-(2**63), T="i64") == -(2**63)
    wrong = [(2**64, "u64"), (-(2**63) - 1, "i64"), (128, "i8"), (0.5, "i32"), ("1", "f32")]
    for value, dtype in [*wrong, (np.ones(1), "f32"), (1j, "f32")]:
        with pytest.raises(tilec.ArgumentError, match="x"):
            echo(value, T=dtype)


@everywhere
def test_wrong_calls_are_refused_by_name(target):
    add = example("add.tile").add
    x, short, double = (place(target, v) for v in (random(4), random(3), random(4, "f64")))
    cases = [
        ((x,), {}, "b is missing"),
        ((x, x, x, x), {}, "4 arguments are too many"),
        ((x, x), {"a": x}, "a is given twice"),
        ((x, x), {"TILES": 1}, "no parameter 'TILES' in add"),
        ((x, short), {}, "b: extent 0 is 3, but N = 4 from a"),
        ((x, double), {}, "b: .*f64"),
        ((x, 1.0), {}, "b: expected an array, not float"),
        ((x, [1.0] * 4), {}, "b: expected an array, not list"),
        ((x, x), {"stream": "fast"}, "stream: expected"),
    ]
    for args, kwargs, message in cases:
        with pytest.raises(tilec.ArgumentError, match=message):
            add(*args, **kwargs)


@everywhere
def test_a_failed_assert_is_an_exception(target):
    check = kernel('kernel k(x: f32[N]) grid(1) { assert(x[0] > 0, "not positive"); }')
    for value, outcome in [
        (-1, pytest.raises(tilec.KernelAssertionError, match="not positive")),
        (1, contextlib.nullcontext()),
    ]:
        with outcome:
            check(place(target, np.full(1, value, np.float32)))
            if not target.on_host:
                tilec.synchronize()


@on_host
def test_printing_goes_to_pythons_stdout(target):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        kernel('kernel k() grid(2) { print("block {}", bid(0)); }')()
    assert output.getvalue() == "block 0\nblock 1\n"


@on_host
def test_a_signal_ends_a_long_run(target):
    endless = kernel("kernel k(y: mut int[]) grid(1) { while true { y[] += 1; } }")
    count = np.zeros((), np.int64)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    with pytest.raises(KeyboardInterrupt):
        endless(count)
    signal.signal(signal.SIGVTALRM, previous)
    assert count > 0


@everywhere
def test_threads_share_a_kernel(target):
    add = example("add.tile", cache=False).add

    def double(number):
        x = place(target, np.full(50, number, np.float32))
        return np.asarray(add(x, x, TILE=32 << number % 3))[-1]

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        assert list(pool.map(double, range(24))) == list(range(0, 48, 2))


@everywhere
def test_calls_leak_nothing(target):
    add, x = example("add.tile").add, place(target, random(4))

    def calls():
        for _ in range(300):
            add(x, x, TILE=32, T="f32", N=4, grid=(1,), like=x)
            add.resolve(x, x)
            with contextlib.suppress(tilec.ArgumentError):
                add(x, tilec.view(x, "i32"))
        # These hold on to objects that are no longer used.
        sys._clear_type_cache()
        gc.collect()

    tracemalloc.start()
    calls()
    references, memory = sys.getrefcount(x), tracemalloc.get_traced_memory()[0]
    calls()
    grown = tracemalloc.get_traced_memory()[0] - memory
    tracemalloc.stop()
    assert sys.getrefcount(x) == references, "a reference is kept"
    assert grown < 300 * 16, f"{grown} bytes are kept"


@on_host
def test_habits_from_triton_get_hints(target):
    add, x = example("add.tile").add, np.ones(4, np.float32)
    with pytest.raises(tilec.ArgumentError, match=r"add\(\.\.\., grid=\(1, 1\)\)"):
        add[(1, 1)](x, x)
    for name in "warps", "stages":
        with pytest.raises(tilec.ArgumentError, match=f"is `{name}=` here"):
            add(x, x, **{f"num_{name}": 2})
        with pytest.raises(tilec.ArgumentError, match=f"is `{name}` here"):
            add.specialize(**{f"num_{name}": 2})
