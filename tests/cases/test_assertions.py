"""A failed assertion shows its block, and what it compared at an element that fails."""

import numpy as np
import pytest

from harness import DTYPES, TileError

SOURCE = """fn within(v, limit) {{ return v >= 0 && v < limit; }}
kernel k<T = i32>(x: T[M, N], limit: i32) grid(cdiv(M, 24), 2) {{
    let t, r = load(x, [bid(0), bid(1)], [24, 40]), bid(0) * 24 + 5;
    let c = bid(1) * 40 + 7;
    {}
}}"""


def failure(device, body, x):
    with pytest.raises(TileError) as caught:
        device.run(SOURCE.format(body), x, 9)
    place, _, shown = str(caught.value).partition(" of k: ")
    assert place.endswith(":5: assertion failed in block (2, 1, 0)")
    return shown


def with_one(value, dtype="i32"):
    x = np.zeros((72, 80), DTYPES[dtype])
    x[53, 47] = value
    return x


SHOWN = {
    "x[r, c] < limit": "12 < 9",
    "limit >= x[r, c]": "9 >= 12",
    "t != 12": "12 != 12, at element [5, 7]",
    "within(t, limit)": "12 >= 0 && 12 < 9, at element [5, 7]",
    "!(t > 3) || t == 4 && limit > 0": "!(12 > 3) || (12 == 4 && 9 > 0), at element [5, 7]",
    "all(t <= limit)": "12 <= 9, at element [5, 7]",
    "!any(t > limit)": "!(12 > 9), at element [5, 7]",
    "transpose(t < limit)": "12 < 9, at element [7, 5]",
    "(max(t, axis = 1) < 5)[:, none] || arange(3) != 1": "12 < 5 || 1 != 1, at element [5, 1]",
    "x[r, c] >= 0 && x[r, c] < limit": "12 < 9",
    "x[r, c] < limit && x[0, 0] == 0": "12 < 9",
    "r < 0 || x[r, c] < limit": "12 < 9",
    "x[r, c] * 1000000000 < M": "12000000000 < 72",
    "!(t as bool)": "!true, at element [5, 7]",
    "(12 - t) as bool": "at element [5, 7]",
}


@pytest.mark.parametrize("condition", SHOWN)
def test_conditions(device, condition):
    found = failure(device, f"assert({condition});", with_one(12))
    assert found == f"{condition} ({SHOWN[condition]})"


@pytest.mark.parametrize(
    ("dtype", "value", "shown"),
    [
        ("i8", -100, "-100"),
        ("u16", 65535, "65535"),
        ("u64", 2**64 - 1, str(2**64 - 1)),
        ("f16", 0.1, "0.0999756"),
        ("bf16", -2.5, "-2.5"),
        ("f32", np.nan, "nan"),
        ("f64", 1 / 3, repr(1 / 3)),
    ],
)
def test_types(device, dtype, value, shown):
    found = failure(device, 'let ok = t == 0; assert(ok, "{no} %s");', with_one(value, dtype))
    assert found == f"{{no}} %s ({shown} == 0, at element [5, 7])"


def test_a_long_condition_is_cut_short(device):
    condition = " && ".join(f"t != {number}" for number in range(12, 19))
    found = failure(device, f'assert({condition}, "long");', with_one(12))
    assert found.startswith("long (12 != 12 && 12 != 13 && ")
    assert found.endswith("12 != 16 && ... && ..., at element [5, 7])")


def test_the_values_are_of_one_element(device):
    x = np.zeros((72, 80), np.int32)
    x[48:, 40:] = np.arange(960).reshape(24, 40) * (np.arange(960).reshape(24, 40) % 7 == 3)
    value, element = failure(device, "assert(t == 0);", x)[8:-2].split(" == 0, at element [")
    row, column = map(int, element.split(", "))
    assert int(value) == row * 40 + column == x[48 + row, 40 + column] != 0
