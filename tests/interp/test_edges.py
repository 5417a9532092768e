"""Mistakes that bounds checks would hide, and the ordinary edges that look like them."""

import re

import numpy as np
import pytest

from harness import EXAMPLES, random

pytestmark = pytest.mark.devices("interp")

HEAD = """kernel k(x: f32[4, 100], few: f32[2, 100], ids: i32[4], y: mut f32[4, 100],
    low: mut f32[2, 100], thin: mut f32[4, 90]) grid(4) { let r = bid(0);"""


def findings(device, body):
    """The body starts on line 3."""
    x, few, y, low, thin = (
        np.ones(shape, np.float32) for shape in [(4, 100), (2, 100), (4, 100), (2, 100), (4, 90)]
    )
    device.run(f"{HEAD}\n{body}\n}}", x, few, np.int32([0, 1, 7, 1]), y, low, thin)
    return device.warnings


PUT = "store(y[r], [0], t);"
ROW = "load(x[r], [0], [128])"
SHORT_ROW = "load(few[r], [0], [128])"
PAST_FEW = "block 2 reads wholly outside `few`: index 2 on axis 0, whose extent is 2"

STRAYS = {
    "a view": (SHORT_ROW, PAST_FEW),
    "beside another array": (f"{ROW} + {SHORT_ROW}", PAST_FEW),
    "an extent of 1": ("load(few, [r, 0], [1, 128])[0]", PAST_FEW),
    "a gather from a view": ("gather(few[r], [arange(128) / 2])", PAST_FEW),
    "padding of its own": ("softmax(load(few[r], [0], [128], pad = -inf))", PAST_FEW),
    "a reduction": (f"{ROW} * max({SHORT_ROW})", PAST_FEW),
    "a scan": (f"cumsum({SHORT_ROW})", PAST_FEW),
    "a dot": ("dot(load(few[r], [0], [4]), load(x, [0, 0], [4, 128]))", PAST_FEW),
    "a condition": (f"where({SHORT_ROW} > 0, {ROW}, 0)", PAST_FEW),
    "a mask of another axis": (f"where(arange(128) < 100, {SHORT_ROW}, 0)", PAST_FEW),
    "indices": (f"gather(x[r], [{SHORT_ROW} as int])", PAST_FEW),
    "an index from data": ("load(few[ids[r]], [0], [128])", "`few`: index 7 on axis 0"),
    "before the start": (
        "load(x[r - 1], [0], [128])",
        "block 0 reads wholly outside `x`: index -1",
    ),
    "a tile": ("load(x[r], [r], [128])", "indices 128 to 255 on axis 1, whose extent is 100"),
    "a position": ("load_at(x[r], [128 * r], [128])", "indices 256 to 383 on axis 1"),
    "an extent of 1 with a pad": ("load(few, [r, 0], [1, 128], pad = 0)[0]", PAST_FEW),
}


@pytest.mark.parametrize("case", STRAYS)
def test_padding_that_reaches_a_result(device, case):
    value, words = STRAYS[case]
    (warning,) = findings(device, f"let t = {value};\n{PUT}")
    assert ":3:" in warning.splitlines()[0]
    assert words in warning
    assert "its padding reaches `y` here" in warning
    assert PUT in warning


@pytest.mark.parametrize(
    "use",
    [
        "y[r, 0] = sum(t);",
        "store_add(y[r], [0], t);",
        "let mut s = zeros([128], f32); for i in range(2) { if i == 0 { s = t; } } y[r, 0] = s[0];",
    ],
)
def test_padding_by_other_ways(device, use):
    (warning,) = findings(device, f"let t = {SHORT_ROW};\n{use}")
    assert PAST_FEW in warning


def test_attention_with_the_wrong_head(device):
    source, count = re.subn(r"h / \(H / HK\)", "h", (EXAMPLES / "attention.tile").read_text())
    assert count
    q, k = random((1, 2, 70, 64), "bf16"), random((1, 1, 70, 64), "bf16")
    device.run(source, q, k, k)
    found = [re.search(r"wholly outside `(.)`: index 1 on axis 1", w)[1] for w in device.warnings]
    assert found == ["k", "v"]


def test_only_the_load_that_reaches_is_blamed(device):
    body = f"let a = {SHORT_ROW};\nlet b = {SHORT_ROW};\nlet t = where(r < 2, b, a); {PUT}"
    (warning,) = findings(device, body)
    assert ":3:" in warning.splitlines()[0]


COLUMNS = "past the end of `thin`: indices 90 to 99 on axis 1, whose extent is 90"
ALL = "load(x, [0, 0], [8, 128])"
LOSSES = {
    "columns": (f"store(thin[r], [0], {ROW});", COLUMNS),
    "a whole tile": ("store(thin[r], [9], load(x[r], [9], [10]));", COLUMNS),
    "after a reduction": (f"store(thin[r], [0], softmax({ROW}) * x[0, 0]);", COLUMNS),
    "an atomic": (f"store_add(thin[r], [0], {ROW});", COLUMNS),
    "a reshape": (f"store(thin, [r, 0], {ROW}[none]);", COLUMNS),
    "a transpose": (f"store_add(transpose(thin), [0, 0], transpose({ALL}));", COLUMNS),
    "a dot's columns": (f"store_add(thin, [0, 0], dot(ones([4, 8], f32), {ALL}));", COLUMNS),
    "a dot's rows": (
        f"store_add(low, [0, 0], dot({ALL}, ones([128, 100], f32)));",
        "`low`: indices 2 to 3 on axis 0",
    ),
    "a view": (f"store(low[r], [0], {ROW});", "block 2 loses data past the end of `low`: index 2"),
}


@pytest.mark.parametrize("case", LOSSES)
def test_a_store_to_a_narrower_array(device, case):
    body, words = LOSSES[case]
    (warning,) = findings(device, body)
    assert ":3:" in warning.splitlines()[0]
    assert words in warning


QUIET = {
    "an edge": f"let t = {ROW}; {PUT}",
    "a halo of rows": f"let t = load(x[r - 1], [0], [128]) + {ROW}; {PUT}",
    "a halo of tiles": f"let t = {ROW} + load(x[r], [1], [128]); {PUT}",
    "a shift": f"let t = load_at(x[r], [-1], [128]); {PUT}",
    "padding that is not used": f"let unused = {SHORT_ROW}; let t = {ROW}; {PUT}",
    "padding that is dropped": f"store(low[r], [0], {SHORT_ROW});",
    "where": f"let t = where(inside(few[r], [0], [128]), {SHORT_ROW}, 0); {PUT}",
    "if": f"let t = {SHORT_ROW}; if r < 2 {{ {PUT} }}",
    "a factor of zero": f"let t = {SHORT_ROW} * ((r < 2) as f32) + 1; {PUT}",
    "one element": "y[r, 0] = x[r - 1, 0];",
    "a gather": f"let t = gather(x[r], [arange(128) + 100 * r]); {PUT}",
    "an empty slice": f"let t = load(x[r, 50 * r:], [0], [128]); {PUT}",
    "an empty share of a sum": "store_add(y[0], [0], load(x[0], [r], [64]));",
    "an empty share of a dot": "store(y, [0, r], dot(load(x, [0, r], [4, 64]), "
    "load(transpose(x), [r, 0], [64, 4])));",
    "a pad": f"let t = load(x[r], [r], [128], pad = 0); {PUT}",
    "a fill": "store(thin[r], [0], full([128], x[0, 0], f32));",
    "a row for every row": "store_add(low, [0, 0], broadcast(load(x[3], [0], [128]), [8, 128]));",
    "a filter that shortens": f"store(thin[r], [0], {ROW} + load_at(x[r], [10], [128]));",
    "a longer table": f"store(thin[r], [0], {ROW} * load(thin[r], [0], [128]));",
    "a slice of the source": "store(thin[r], [0], load(x[r, :90], [0], [128]));",
    "a slice of the target": f"store(thin[r, :90], [0], {ROW});",
    "the greatest few": f"store(thin[r], [0], sort({ROW}, descending = true));",
}


@pytest.mark.parametrize("case", QUIET)
def test_ordinary_edges(device, case):
    assert findings(device, QUIET[case]) == []


def warnings_of(device, text, shape):
    device.run(f"kernel k{text}", np.ones(shape, np.float32))
    return device.warnings


@pytest.mark.parametrize("size", [1, 2, 15, 16, 17, 18, 64, 65, 66])
@pytest.mark.parametrize("shift", [1, 2, 16, -1, -16])
def test_a_shift_is_quiet_at_every_size(device, size, shift):
    text = f"""(x: f32[N]) -> (y: f32[N]) grid(cdiv(N, 16)) {{
        store(y, [bid(0)], load_at(x, [bid(0) * 16 + {shift}], [16])); }}"""
    assert warnings_of(device, text, size) == []


SHARES = "(x: f32[M, N]) -> (y: f32[M, 4]) grid(4, M) {{ let i = bid(0); let r = bid(1); {} }}"


@pytest.mark.parametrize("size", [1, 8, 20, 24])
@pytest.mark.parametrize(
    "load",
    [
        "load(x[r], [i], [8])",
        "load(x[r], [3 - i], [8])",
        "load(x[1], [i], [8])",
        "load(x, [r, i], [1, 8])",
        "load(x, [0, i], [2, 8])",
        "load_at(x[r], [8 * i], [8])",
    ],
)
def test_more_tiles_than_the_array_has(device, load, size):
    assert warnings_of(device, SHARES.format(f"y[r, i] = sum({load});"), (2, size)) == []


@pytest.mark.parametrize(
    "load",
    [
        "load(x[r], [i + 1], [8])",
        "load(x[r], [i - 2], [8])",
        "load(x[r], [2 * i], [8])",
        "load(x[r], [8 * i], [8])",
        "load(x[r], [i + r], [8])",
        "load(x, [i, 0], [4, 8])",
        "load(x[r + 1], [i], [8], pad = 0)",
    ],
)
def test_a_miss_where_data_was_due(device, load):
    (warning,) = warnings_of(device, SHARES.format(f"y[r, i] = sum({load});"), (2, 20))
    assert "wholly outside `x`" in warning


@pytest.mark.parametrize("size", [20, 200])
@pytest.mark.parametrize(
    "source, place, verbs",
    [
        ("8 * i", "i", ["reads"]),
        ("i", "8 * i", ["writes"]),
        ("8 * i", "8 * i", ["reads", "writes"]),
    ],
)
def test_positions_given_as_tile_numbers(device, size, source, place, verbs):
    text = f"""(x: f32[N]) -> (y: f32[N] = 0) grid(cdiv(N, 8)) {{ let i = bid(0);
        store(y, [{place}], load(x, [{source}], [8], pad = 0)); }}"""
    found = warnings_of(device, text, size)
    assert sorted(re.search(r"(\w+) wholly outside", each)[1] for each in found) == verbs
    assert all("is a multiple of 8" in each for each in found)


@pytest.mark.parametrize("load", ["load(x, [i], [8])", "load(x, [i], [8], pad = 0)"])
def test_padding_into_a_longer_result(device, load):
    text = f"(x: f32[N]) -> (y: f32[64]) grid(8) {{ let i = bid(0); store(y, [i], {load}); }}"
    assert warnings_of(device, text, 20) == []


@pytest.mark.parametrize(
    "body, verb",
    [
        ("store(y[r], [0], load(view(x[r], 8, [100], [1]), [0], [128]));", "reads"),
        ("store(view(thin, r * 100, [100], [1]), [0], load(x[r], [0], [128]));", "writes"),
    ],
)
def test_a_view_that_leaves_its_parent(device, body, verb):
    (warning,) = findings(device, body)
    assert re.search(rf":3:\d+: warning: block \d {verb} an element of a view that is not", warning)


def test_a_tile_that_only_leaves_its_view(device):
    body = "store(y[r], [0], load(view(x, r * 100, [100], [1]), [0], [128]));"
    assert not findings(device, body)
