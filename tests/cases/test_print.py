"""Formats in `print` give the same text on every device."""

import numpy as np
import pytest

from harness import DTYPES, FLOATS, INTEGERS

INTEGER_SPECS = ["", "5d", "<5d", ">5", "-d", "06d", "8.2f", "e"]
BIT_SPECS = ["x", "X", "o", "#x", "#X", "018x", "<#20x"]
FLOAT_SPECS = ["08.3f", ".0f", "e", ".2E", "g", "G", "#g", "+.3g", "<9.1f", " f", "300.100f"]


def printed(device, source, *arguments):
    device.run(source, *arguments)
    lines = device.output.splitlines(keepends=True)
    return "".join(line for line in lines if not line.startswith("====="))


def check_formats(device, x, specs, shown):
    """Each as a tile and as a scalar, against Python's own formats of the numbers `shown`."""
    body = "".join(f'print("{{:{spec}}}|{{:{spec}}}|", t, x[1]);' for spec in specs)
    source = f"kernel k<T, N>(x: T[N]) grid(1) {{ let t = load(x, [0], [N]); {body} }}"
    texts = [[format(number, spec) for number in shown] for spec in specs]
    assert printed(device, source, x) == "".join(f"[{', '.join(t)}]|{t[1]}|\n" for t in texts)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(device, dtype):
    limits = np.iinfo(DTYPES[dtype])
    x = np.array([7, limits.min or 1, limits.max, 100], DTYPES[dtype])
    signs = [] if dtype == "u64" else ["+d", " d", "+07d"]
    check_formats(device, x, INTEGER_SPECS + signs, x.tolist())
    check_formats(device, x, BIT_SPECS, x.view(f"u{x.itemsize}").tolist())


@pytest.mark.parametrize("dtype", [*FLOATS, "f8e5m2"])
def test_floats(device, dtype):
    x = np.array([0.1, -2.5, 40000, 3e-5, -0.0]).astype(DTYPES[dtype])
    check_formats(device, x, FLOAT_SPECS, list(map(float, x)))
    x = np.array([np.inf, -np.nan, np.nan, -np.inf]).astype(DTYPES[dtype])
    check_formats(device, x, ["", "6.2f", "+E", "<5G"], list(map(float, x)))


def test_constants_truths_and_ends(device):
    source = r"""kernel k(n: int) grid(1) {
        print("{:3d}{:x} {:.2f}", 5, 0xffffffffffffffff, 1 / 3.0, end = "");
        print("", end = "");
        print(" {{:d}} {:<6}|{:6}|{:d}", n > 0, n < 0, n > 0, end = " 100%d {}");
        print(format = "\n{{}}");
        print("{:#o} {:#x} {:.3d} {:d}", n, n - 9, n, (n - 10) as u64);
    }"""
    lines = [
        "  5ffffffffffffffff 0.33 {:d} true  | false|1 100%d {}",
        "{}",
        f"011 0 009 {2**64 - 1}",
    ]
    assert printed(device, source, 9) == "\n".join([*lines, ""])


def test_large_tiles_go_in_rows(device):
    source = """kernel k(x: i32[3, 6]) grid(1) {
        let t = load(x, [0, 0], [3, 6]);
        print("t = {} of {}", t, 3);
        print("{:.1f}", reshape(t[:2, :4], [2, 2, 2]), rows = true);
        print("{}\\n{}", t[:2, :2] > 0, t[:2, :1] / 4.0, rows = true);
        print("{}", t, rows = false);
    }"""
    x = np.arange(18, dtype=np.int32).reshape(3, 6)
    lines = [
        "t =",
        "[[    0,     1,     2,     3,     4,     5],",
        " [    6,     7,     8,     9,    10,    11],",
        " [   12,    13,    14,    15,    16,    17]] of 3",
        *("[[[0.0, 1.0],", "  [2.0, 3.0]],", "", " [[6.0, 7.0],", "  [8.0, 9.0]]]"),
        *("[[false,  true],", " [ true,  true]]", "[[         0],", " [       1.5]]"),
        str(x.tolist()),
    ]
    assert printed(device, source, x).splitlines() == lines


def test_one_block_prints(device):
    source = """kernel k(n: int) grid(4, 3, 2) {
        let here = arange(2) + bid(0) * 100 + bid(1) * 10 + bid(2);
        print("{}", here, block = [n, 2, 1]);
        print("never", block = n + 1);
    }"""
    assert printed(device, source, 3) == "[321, 322]\n"
    assert printed(device, source.replace("[n, 2, 1]", "2"), 3) == "[200, 201]\n"
