"""Values at the edges of the optimiser's rules, where a rule applied too freely goes wrong."""

import numpy as np
import pytest

from harness import assert_equal, random

LIMITS = [-(2**63), -1, 0, 5, 2**31 + 5, 2**32 + 5, 2**63 - 1]


@pytest.mark.parametrize("limit", LIMITS)
def test_comparison_and_mask_with_any_limit(device, limit):
    x = random(24)
    below, kept = device.run(
        """kernel k(x: f32[N], limit: int) -> (below: bool[N], kept: f32[N]) grid(cdiv(N, 8)) {
            let at = bid(0) * 8 + arange(8);
            store(below, [bid(0)], at < limit);
            store(kept, [bid(0)], gather(x, [at], mask = at <= limit));
        }""",
        x,
        limit,
    )
    assert_equal(below, [at < limit for at in range(24)])
    assert_equal(kept, [x[at] if at <= limit else 0 for at in range(24)])


def test_gather_whose_narrow_index_wraps(device):
    x = random(300)
    y = device.run(
        """kernel k(x: f32[N], start: u8) -> (y: f32[16]) grid(1) {
            store(y, [0], gather(x, [start + arange(16) as u8]));
        }""",
        x,
        250,
    )
    assert_equal(y, x[(250 + np.arange(16)) % 256])


@pytest.mark.parametrize("block", [0, -1, 255, 256, 513, -(2**21) - 1, 2**31 - 1, -(2**31)])
def test_a_large_index_is_rounded_to_f32_once(device, block):
    y = device.run(
        """kernel k(block: i32) -> (y: f32[4096]) grid(1) {
            store(y, [0], (block as int * 65535 + 1023 * (arange(4096) - 2000)) as f32);
        }""",
        block=block,
    )
    assert_equal(y, (block * 65535 + 1023 * (np.arange(4096) - 2000)).astype(np.float32))


def test_a_run_compares_with_a_limit_however_far_apart_they_are(device):
    source = """kernel k(starts: int[N], limits: int[N]) -> (y: bool[N, N, 2, 64]) grid(N, N) {
        let run, limit = starts[bid(0)] / 64 * 64 + arange(64), limits[bid(1)];
        store(y[bid(0), bid(1)], [0, 0], stack([run < limit, limit <= run]));
    }"""
    numbers = np.array([-(2**63), 30 - 2**63, -(2**62), -70, 0, 5, 64, 2**40, 2**63 - 9, 2**63 - 1])
    is_less = (numbers // 64 * 64)[:, None, None] + np.arange(64) < numbers[:, None]
    assert_equal(device.run(source, numbers, numbers), np.stack([is_less, ~is_less], 2))


@pytest.mark.parametrize("step", [8, -8, 2**30])
@pytest.mark.parametrize("start", [0, 2**30 - 9, 2**31 - 9, 2**32 - 9, -(2**31) + 9, -(2**32)])
def test_counters_and_positions_on_both_sides_of_32_bits(device, start, step):
    x = random(24)
    last, sums = device.run(
        """kernel k(x: f32[N], start: int, step: int) -> (last: i64[1], sums: f32[8]) grid(1) {
            let mut acc, mut top = zeros([8], f32), 0;
            for i in range(start, start + 4 * step, step) {
                let at = i + arange(8);
                acc += gather(x, [at], mask = at < start + 20) + load_at(x, [i - start], [8]);
                top = max(top, i);
            }
            last[0] = top;
            store(sums, [0], acc);
        }""",
        x,
        start,
        step,
    )

    def element(at):
        return x[at] if 0 <= at < 24 else np.float32(0)

    counters, expected = range(start, start + 4 * step, step), np.zeros(8, np.float32)
    for i in counters:
        expected += [
            element(at) * (at < start + 20) + element(at - start) for at in range(i, i + 8)
        ]
    assert_equal(last, [max(0, *counters)])
    assert_equal(sums, expected)


FLOAT_INDICES = {
    "clamp(t, 0, 63)": lambda t: np.clip(t, 0, 63),
    "clamp(t, 0, 64)": lambda t: np.clip(t, 0, 64),
    "clamp(t, -1, 1) * 32 + 32": lambda t: np.clip(t, -1, 1) * 32 + 32,
    "ceil(clamp(t, 0, 63.5))": lambda t: np.ceil(np.clip(t, 0, 63.5)),
    "floor(clamp(t, -0.5, 60))": lambda t: np.floor(np.clip(t, -0.5, 60)),
    "clamp(t, 0, 63.99) as bf16 as f32": lambda t: np.where(t > 63.8, 64, np.maximum(t, 0)),
    "fmin(fmax(t, 1), 70)": lambda t: np.fmin(np.fmax(t, 1), 70),
    "fmin(t, 5)": lambda t: np.fmin(t, 5),
}


@pytest.mark.parametrize("index", FLOAT_INDICES)
def test_an_index_made_from_a_float_keeps_the_checks_that_it_needs(device, index):
    source = f"""kernel k(table: i32[64], x: f32[12]) -> (y: i32[12]) grid(1) {{
        let t = load(x, [0], [12]);
        store(y, [0], gather(table, [({index}) as int], pad = -1));
    }}"""
    x = np.array([np.nan, np.inf, -np.inf, 2**32, -(2**32), -1, -0.25, 0, 1, 7, 63, 63.9], "f4")
    at = np.trunc(np.nan_to_num(FLOAT_INDICES[index](x.astype("f8"))))
    table = np.arange(100, 164, dtype=np.int32)
    assert_equal(device.run(source, table, x), np.where((at >= 0) & (at < 64), at + 100, -1))


@pytest.mark.parametrize("trips", [3, 6, 7, 32])
def test_indices_that_grow_in_a_short_loop(device, trips):
    source = f"""kernel k(table: i32[64]) -> (y: i32[32]) grid(1) {{
        let mut at, mut total = arange(32) % 2, zeros([32], i32);
        for _ in range({trips}) {{
            total += gather(table, [at], pad = -1);
            at = 2 * at + 1;
        }}
        store(y, [0], total + gather(table, [at], pad = -1));
    }}"""
    places = [(np.arange(32) % 2 + 1) * 2**k - 1 for k in range(trips + 1)]
    expected = sum(np.where(at < 64, at + 100, -1) for at in places)
    assert_equal(device.run(source, np.arange(100, 164, dtype=np.int32)), expected)
