"""Which entries a PTX file has, and that each has the code that the JIT would make."""

import re

import numpy as np
import pytest

from harness import EXAMPLES, assert_equal, run_tilec

PRODUCT = """
kernel k(a: f16[M, K], b: f16[K, N], c: f16[M, N]) -> (d: f16[M, N])
    grid(cdiv(M, 64), cdiv(N, 32))
{
    let i, j = bid(0), bid(1);
    let mut acc = zeros([64, 32], f32);
    for k in range(cdiv(K, 32)) {
        acc += dot(load(a, [i, k], [64, 32]), load(b, [k, j], [32, 32]));
    }
    store(d, [i, j], acc + load(c, [i, j], [64, 32]));
}"""
FLAT = """
kernel flat(a: f16[_], b: f16[_], c: mut f32[64, 64], am: int, ak: int, bk: int, bn: int) grid(1) {
    let down, across = arange(64)[:, none], arange(64)[none, :];
    let left = gather(a, [down * am + across * ak]);
    store(c, [0, 0], dot(left, gather(b, [down * bk + across * bn])));
}"""


def compile_text(text, *options):
    return run_tilec("-", "--arch", "sm_80", *options, input=text)


def symbols(text, *options):
    result = compile_text(text, *options)
    assert result.returncode == 0 and not result.stderr, result.stderr
    return " ".join(re.findall(r"^// tile-entry (\S+)", result.stdout, re.MULTILINE))


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ("default", "k$usual k$in_place k$b_T k$a_T k$a_T_b_T k$K_3 k$N_3 k$odd k"),
        ("general", "k"),
        ("odd,b.T+N=50257,usual", "k$usual k$odd k$b_T_N_50257 k"),
        ("usual,M=7,K=4096,usual", "k$usual k"),
    ],
)
def test_the_entries_of_a_product(entries, expected):
    assert symbols(PRODUCT, "--entries", entries) == expected


def test_an_entry_goes_to_the_kernels_that_have_its_names():
    assert symbols(PRODUCT + FLAT, "--entries", "bk=1+bn=64") == "k flat$bk_1_bn_64 flat"


def test_a_flat_array_is_transposed_by_its_strides():
    shown = compile_text(FLAT, "--entries", "b.T", "--stats", "-o", "/dev/null").stdout
    assert "am is a multiple of 8, ak is 1, bk is 1, bn is a multiple of 8" in shown


def test_a_flat_product_has_views_and_an_entry_that_needs_none():
    options = ["--arch", "sm_90a", "--entries", "default", "--stats", "-o", "/dev/null"]
    usual, *others = run_tilec("-", *options, input=FLAT).stdout.split("\n\n")
    assert usual.count("TMA into a ring") == 2
    assert ["_view" in each for each in others if "entry irregular" in each] == [False]
    assert any("cp.async" in each for each in others if "entry irregular" in each)


def launch_flat(target):
    import tilec  # only the worker has it

    (kernel,) = tilec.load_ptx(target.kernel(FLAT).emit("ptx"))
    ones, c = target.allocate(8192), target.allocate(16384)
    ones.write(0, np.ones(4096, np.float16))
    sums = []
    for length in 4096, 4056:
        a, b = (target.array(ones.address, "f16", [each]) for each in (length, 4096))
        target.launch(kernel, a, b, target.array(c.address, "f32", [64, 64]), 64, 1, 64, 1)
        sums.append(c.read(0, 16384).view(np.float32)[::64].tolist())
    return sums


@pytest.mark.devices("sim90", "gpu")
def test_a_launch_that_breaks_a_premise_takes_another_entry(device):
    assert device.call(launch_flat) == [[64] * 64, [64] * 63 + [24]]


def test_a_header_has_them_too():
    header = run_tilec(EXAMPLES / "add.tile", "--arch", "sm_80", "--emit", "header").stdout
    assert ".entry add$in_place(" in header


@pytest.mark.parametrize("entries", ["fast", "usual,", "x.T", "a=1", "K.T", "K=", "K=1.5", "odd+"])
def test_a_wrong_entry_is_refused(entries):
    result = compile_text(PRODUCT, "--entries", entries)
    assert result.returncode == 2 and not result.stdout
    assert "no kernel can have the entry" in result.stderr


def moves_of(ptx):
    """The JIT also knows which integers are small, so only the arithmetic between these differs."""
    return re.findall(r"\b(?:(?:ld|st)\.(?:global|shared)|cp\.|w?g?mma|mbarrier|\w+matrix)\S*", ptx)


def launch_from_file(target, cases):
    """Runs each case from a file whose other entries are spoilt, and compares it with the JIT."""
    import tilec

    jit = target.kernel(PRODUCT)
    ptx = jit.emit("ptx")
    results = []
    for symbol, a, b, c, in_place in cases:
        spoilt = re.sub(rf"\.entry (?!{re.escape(symbol)}\()", ".Xntry ", ptx)
        (kernel,) = tilec.load_ptx(spoilt)
        memories = [target.allocate(each.nbytes) for each in (a, b, c, c)]
        arrays = []
        for memory, each in zip(memories, (a, b, c, c), strict=True):
            memory.write(0, each.ravel("K"))
            strides = [stride // 2 for stride in each.strides]
            arrays.append(target.array(memory.address, "f16", each.shape, strides))
        arrays[3] = arrays[3 - in_place]
        target.launch(kernel, *arrays)
        code = re.search(
            rf"tile-entry {re.escape(symbol)}\n(.*?)// tile-entry-end", ptx, re.DOTALL
        )[1]
        is_same = moves_of(code) == moves_of(jit.emit("ptx", *arrays))
        results.append((is_same, memories[3 - in_place].read(0, c.nbytes).view(np.float16)))
    return results


@pytest.mark.devices("sim90", "gpu")
def test_each_launch_takes_the_code_of_the_jit(device):
    def case(symbol, k=64, n=48, orders="CC", in_place=False):
        numbers = np.random.default_rng(0).integers
        a, b, c = (numbers(-3, 4, shape).astype(np.float16) for shape in [(80, k), (k, n), (80, n)])
        return symbol, a.copy(orders[0]), b.copy(orders[1]), c, in_place

    cases = [
        case("k$usual"),
        case("k$b_T", orders="CF"),
        case("k$a_T", orders="FC"),
        case("k$a_T_b_T", orders="FF"),
        case("k$in_place", in_place=True),
        case("k$K_3", k=61),
        case("k$N_3", n=45),
        case("k$odd", k=61, n=45),
    ]
    for (symbol, a, b, c, _), (is_same, d) in zip(
        cases, device.call(launch_from_file, cases), strict=True
    ):
        assert is_same, symbol
        assert_equal(d.reshape(c.shape), a @ b + c)
