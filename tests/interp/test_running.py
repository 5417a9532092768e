"""The interpreter's own ways: the order of blocks, the format of `print`, and its memory."""

import resource

import numpy as np
import pytest

from harness import assert_close, assert_equal

pytestmark = pytest.mark.devices("interp")


def test_blocks_run_in_order(device):
    device.run('kernel k() grid(2, 1, 2) { print("{} {} {}", bid(0), bid(1), bid(2)); }')
    assert device.output == "0 0 0\n1 0 0\n0 0 1\n1 0 1\n"


def test_print_format(device):
    source = """kernel k(x: f32[5]) grid(1) {
        print("{} and {} 100%", reshape(arange(4) - 1, [2, 2]), arange(2) > 0);
        print("{} {} {}", load(x, [0], [5]), x[0] as bf16, max_value(u64));
    }"""
    device.run(source, np.array([1 / 3, -0.0, 1e20, -np.inf, -np.nan], np.float32))
    assert device.output.splitlines() == [
        "[[-1, 0], [1, 2]] and [false, true] 100%",
        "[0.333333, -0, 1e+20, -inf, nan] 0.333984 18446744073709551615",
    ]


def test_carried_values_may_swap(device):
    source = """kernel k(n: int) -> (c: int[4]) grid(1) {
        let mut a, mut b = arange(2), arange(2) + 10;
        for i in range(n) { a, b = b, a; }
        store(c, [0], cat([a, b]));
    }"""
    assert_equal(device.run(source, 3), [10, 11, 0, 1])


def test_long_sum_is_accurate(device):
    x = np.full(2**18, 0.1, np.float32)
    source = "kernel k<N>(x: f32[N]) -> (y: f32[1]) grid(1) { y[0] = sum(load(x, [0], [N])); }"
    assert_close(device.run(source, x), [x.sum(dtype=np.float64)])


def growth_in_megabytes(target, source):
    kernel = target.kernel(source)
    result = target.allocate(8)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    target.launch(kernel, target.array(result.address, "i64", [1]))
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


@pytest.mark.parametrize("unroll", ["", "@unroll"])
def test_memory_follows_the_live_tiles(device, unroll):
    # Keeping every tile would take 500 MB.
    source = f"""kernel k() -> (c: int[1]) grid(1) {{
        let mut t = reshape(arange(65536), [256, 256]);
        {unroll} for i in range(1000) {{ t = transpose(t); }}
        c[0] = sum(t);
    }}"""
    assert device.call(growth_in_megabytes, source) < 50
