"""From a launch to its Tile kernel: what is kept, when that is trusted, and the tools around it."""

import codecs
import concurrent.futures
import contextlib
import dataclasses
import gc
import io
import re
import types
import weakref

import numpy as np
import pytest
from python.kit import assert_same, ct, run
from python.support import everywhere, needs_torch, on_gpus, on_host, python, setting, tilec

from harness import EXAMPLES, ROOT

OFFSET = 1


def counting(function):
    """A kernel, and a list that grows whenever a launch of it leaves C."""
    kernel, calls = ct.kernel(function), []
    entry = kernel._entry
    kernel._entry = lambda args, grid: calls.append(args) or entry(args, grid)
    return kernel, calls


def result_of(target, kernel, *args):
    out = np.zeros((), np.float64)
    run(target, kernel, out, *args)
    return out.item()


@everywhere
def test_only_types_and_constants_choose_the_code(target):
    def function(out, value, constant: ct.Constant):
        ct.scatter(out, (), ct.float64(value) + 1 / ct.float32(constant))

    kernel, calls = counting(function)
    launches = [
        (1, 2),
        (5, 2),
        (1.5, 2),
        (True, 2),
        (1, 2.0),
        (1, 0.0),
        (1, -0.0),
        (7, 2),
        (3, -0.0),
    ]
    results = [result_of(target, kernel, *args) for args in launches]
    assert results == [1.5, 5.5, 2.0, 1.5, 1.5, np.inf, -np.inf, 7.5, -np.inf]
    assert len(calls) == 6


@on_host
def test_arguments_in_tuples_and_records(target):
    @dataclasses.dataclass(frozen=True)
    class Work:
        array: object
        bias: object = None

    def function(out, work, sizes: tuple[ct.Constant[int], ct.ScalarInt64]):
        total = ct.sum(ct.load(work.array, 0, sizes[0])) + sizes[1]
        ct.scatter(out, (), total if work.bias is None else total + work.bias)

    (kernel, calls), x = counting(function), np.arange(8)
    assert result_of(target, kernel, Work(x), (4, 1 << 40)) == 6 + (1 << 40)
    assert result_of(target, kernel, Work(x + 1), (4, 0)) == 10
    assert result_of(target, kernel, Work(x, np.int32(100)), (8, 0)) == 128
    assert len(calls) == 2


@on_host
def test_a_change_of_anything_that_the_kernel_read_is_seen(target):
    settings = types.ModuleType("settings")
    settings.scale = 10

    class Limits:
        top = 100

    def helper():
        return captured + OFFSET

    def function(out):
        ct.scatter(out, (), abs(helper()) + settings.scale + Limits.top)

    kernel, captured = ct.kernel(function), 1000
    assert result_of(target, kernel) == 1111
    captured = 2000
    assert result_of(target, kernel) == 2111
    globals()["OFFSET"] = 2
    assert result_of(target, kernel) == 2112
    settings.scale, Limits.top = 20, 200
    assert result_of(target, kernel) == 2222
    globals()["abs"] = lambda x: -x
    assert result_of(target, kernel) == -1782


PROGRAM = """
import os, sys
import numpy as np
import cuda.tile as ct
from cuda.tile._exception import TileTypeError
import parts

SCALE = int(sys.argv[1])

def make(captured):
    @ct.kernel
    def kernel(out):
        ct.scatter(out, (), parts.twice(captured) * SCALE + parts.Mode.FAST.value{more})
    return kernel

translate, translations = ct.kernel._translate, []
ct.kernel._translate = lambda *args: translations.append(1) or translate(*args)
out = np.zeros((), np.int32)
ct.launch(None, (1,), make(int(sys.argv[2])), (out,))
print(out, len(translations))
"""
PARTS = """
import enum
Mode = enum.Enum("Mode", {{"FAST": {fast}}})
def twice(x, by={by}):
    return by * x
"""


@on_host
def test_a_warm_cache_skips_the_front_end_only_if_nothing_has_changed(target, tmp_path):
    def outcome(scale=1, captured=1, fast=0, by=2, more="", **variables):
        (tmp_path / "main.py").write_text(PROGRAM.format(more=more))
        (tmp_path / "parts.py").write_text(PARTS.format(fast=fast, by=by))
        variables |= {"TILE_CACHE_DIR": tmp_path / "cache", "PYTHONDONTWRITEBYTECODE": "1"}
        return python(
            "-m", "tilec.cutile", tmp_path / "main.py", scale, captured, **variables
        ).split()

    assert [outcome(), outcome()] == [["2", "1"], ["2", "0"]]
    assert [outcome(scale=5), outcome(captured=4)] == [["10", "1"], ["8", "1"]]
    assert [outcome(by=3), outcome(fast=7)] == [["3", "1"], ["9", "1"]]
    assert [outcome(), outcome(TILE_CACHE="0")] == [["2", "0"], ["2", "1"]]
    more = " + ct.static_eval(int(os.environ['MORE']))"
    assert [outcome(more=more, MORE="10"), outcome(more=more, MORE="20")] == [
        ["12", "1"],
        ["22", "1"],
    ]


SCRIPT = '''# {coding}
import numpy as np
import cuda.tile as ct

@ct.kernel
def größe(maß, let, f32):
    """Été"""
    print(f'« {{{{"{{let}}"}}}} » \\\\ 100%', ct.load(maß, 0, 2) + f32)

ct.launch(None, (1,), größe, (np.arange(2), 3, 1))
'''


@on_host
@pytest.mark.parametrize("saved_as", ["utf-8", "bom-crlf-tabs", "latin-1"])
def test_a_script_as_it_is_really_saved(target, tmp_path, saved_as):
    text = SCRIPT.format(coding="coding: latin-1" * (saved_as == "latin-1"))
    if saved_as == "bom-crlf-tabs":
        data = codecs.BOM_UTF8 + text.replace("\n", "\r\n").replace("    ", "\t").encode()
    else:
        data = text.encode(saved_as)
    (path := tmp_path / 'my "first" kernel é.py').write_bytes(data)
    assert python("-m", "tilec.cutile", path, PYTHONUTF8="1") == '« {"3"} » \\ 100% [1, 2]\n'


@on_host
def test_printing(target):
    @dataclasses.dataclass(frozen=True)
    class Point:
        x: object

    def kernel(n):
        ct.printf("%5.2f|%-4d|%#x|%u%%\n", 1.5, n, 255, -n)
        ct.print(f"{ct.arange(2, dtype=ct.float32):.1f}", (n, "a"), Point(n > 0), sep=";", end="!")

    with contextlib.redirect_stdout(io.StringIO()) as output:
        run(target, kernel, 3)
    assert output.getvalue() == f" 1.50|3   |0xff|{2**32 - 3}%\n[0.0, 1.0];(3, 'a');Point(x=1)!"


@on_host
def test_text_is_formatted_as_python_does(target):
    @dataclasses.dataclass(frozen=True)
    class Price:
        cents: object

        def __format__(self, spec):
            return f"{self.cents}{spec}"

    def kernel(n):
        ct.print(f"{Price(n):c} {Price(n)!s}", (f"it's {n}",))

    with contextlib.redirect_stdout(io.StringIO()) as output:
        run(target, kernel, 3)
    assert output.getvalue() == '3c Price(cents=3) ("it\'s 3",)\n'


def product(a, b, c, size):
    i, j = ct.bid(0), ct.bid(1)
    total = ct.zeros((size, size), ct.float32)
    for k in range(ct.num_tiles(a, 1, (size, 64))):
        left = ct.load(a, (i, k), (size, 64), padding_mode=ct.PaddingMode.ZERO)
        right = ct.load(b, (k, j), (64, size), padding_mode=ct.PaddingMode.ZERO)
        total = ct.mma(left, right, total)
    ct.store(c, (i, j), total.astype(c.dtype))


def matmul_kernel(**hints):
    def matmul(a, b, c, size: ct.Constant[int]):
        product(a, b, c, size)

    return ct.kernel(**hints)(matmul) if hints else ct.kernel(matmul)


def operands():
    a, b = (np.random.randint(-2, 3, shape).astype(np.float16) for shape in [(72, 136), (136, 80)])
    return a, b, np.zeros((72, 80), np.float16)


@on_host
def test_the_tile_source_is_fit_to_keep(target):
    a, b, c = operands()
    source = matmul_kernel().emit("tile", a, b, c, 64)
    assert "    let mut total = zeros([64, 64], f32);\n" in source
    assert "        total = dot(left, right, total);\n" in source and "#line" not in source
    tilec.compile(source).matmul(a, b, c, grid=(2, 2))
    assert_same(c, a @ b)


@on_host
def test_statistics_and_profiles_point_at_python(target):
    spec, first = tilec.ArraySpec((1024, 1024), "f16"), product.__code__.co_firstlineno
    kernel = matmul_kernel(num_worker_warps=ct.ByTarget(sm_70=4, default=8), occupancy=2)
    statistics = kernel.emit("stats", spec, spec, spec, 128, arch="sm_90a")
    assert f"line {first + 4}: load a f16[128, 64]: TMA into a ring" in statistics
    assert (
        f"line {first + 6}: dot to f32[128, 128]: wgmma" in statistics
        and "384 threads" in statistics
    )
    ptx = kernel.emit("ptx", spec, spec, spec, 128)
    number = re.search(r'\.file\s+(\d+) ".*test_launches.py"', ptx)[1]
    assert re.search(rf"\.loc\s+{number} {first + 6} ", ptx)


@everywhere
def test_tuning(target):
    a, b, c = operands()
    args = [each if target.on_host else tilec.to_device(each) for each in (a, b, c)]
    result = ct.tune.exhaustive_search(
        [0, 64, 32],
        None,
        lambda size: (ct.cdiv(72, size), ct.cdiv(80, size)),
        matmul_kernel(),
        lambda size: (*args, size),
        lambda size: {"occupancy": 2},
        quiet=True,
    )
    assert [(config, kind) for config, kind, _ in result.failures] == [(0, ct.TileTypeError)]
    assert [each.config for each in result.successes] == [64] + [32] * (not target.on_host)
    assert result.best.mean_us == min(each.mean_us for each in result.successes)
    assert "1 failed" in str(result)
    assert_same(np.asarray(args[2]), a @ b)


@on_gpus
def test_tuning_a_kernel_that_takes_a_list(target):
    @ct.kernel
    def fill(arrays, size: ct.Constant[int]):
        ct.store(arrays[ct.bid(0)], ct.bid(1), ct.ones(size, ct.int32))

    arrays = [tilec.to_device(np.zeros(size, np.int32)) for size in (64, 40)]
    search = ct.tune.exhaustive_search
    result = search([32, 64], 0, lambda n: (2, 64 // n), fill, lambda n: (arrays, n), quiet=True)
    assert len(result.successes) == 2 and result.best.num_samples > 1
    assert [each.to_numpy().sum() for each in arrays] == [64, 40]


@everywhere
def test_threads_translate_and_launch_at_once(target):
    @ct.kernel
    def kernel(out, n: ct.Constant[int]):
        ct.scatter(out, (), sum(ct.int32(i) * ct.num_blocks(0) for i in range(n)))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: result_of(target, kernel, n % 8 * 20), range(32)))
    assert results == [sum(range(n % 8 * 20)) for n in range(32)]


@on_host
def test_neither_a_kernel_nor_its_arguments_are_kept(target):
    def function(out):
        ct.scatter(out, (), len(kernel.__name__) if OFFSET < 0 else 1)

    kernel, out = ct.kernel(function), np.zeros(())
    run(target, kernel, out)
    references = weakref.ref(out), weakref.ref(kernel)
    del out
    assert references[0]() is None
    kernel = function = None
    gc.collect()
    assert references[1]() is None


@needs_torch
@pytest.mark.devices("interp", "gpu")
def test_autograd_sees_only_that_a_tensor_was_overwritten(target):
    torch, device = setting(target)

    @ct.kernel
    def kernel(x, y):
        if x.dtype == torch.float32:
            ct.store(y, 0, ct.load(x, 0, 4).astype(np.float32) * 2)

    x, y = torch.ones(4, device=device, requires_grad=True), torch.zeros(4, device=device)
    ct.launch(None if target.on_host else torch.cuda.current_stream(), (1,), kernel, (x, y))
    assert y.tolist() == [2] * 4 and not y.requires_grad

    stream = None if target.on_host else torch.cuda.current_stream()
    loss = (x * y).sum()
    with torch.no_grad():  # as in an autograd.Function, which may overwrite what it saved
        ct.launch(stream, (1,), kernel, (x, y))
    loss.backward(retain_graph=True)
    ct.launch(stream, (1,), kernel, (x, y))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@on_gpus
def test_a_stream_sends_a_kernel_with_no_arrays_to_the_gpu(target):
    @ct.kernel
    def kernel():
        assert ct.bid(0) < 0

    ct.launch(0, (), kernel, ())
    with pytest.raises(tilec.KernelAssertionError, match=r"ct.bid\(0\) < 0"):
        tilec.synchronize()


@pytest.mark.devices("interp", "gpu")
def test_the_example(target):
    assert "equal to the sum: True" in python(
        "-m", "tilec.cutile", EXAMPLES / "python/cutile_add.py"
    )


@on_host
def test_the_guides_examples(target, tmp_path):
    text = (ROOT / "docs/cutile.md").read_text()
    (path := tmp_path / "guide.py").write_text(
        "".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    )
    (shown,) = re.findall(r"```tile\n(.*?)```", text, re.DOTALL)
    assert shown in python(path)


WORKERS = """
import multiprocessing
import cuda.tile as ct

def package(_):
    return ct.__name__

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.map(package, [0]))
"""


@on_host
def test_a_programs_workers_get_tilec_too(target, tmp_path):
    (path := tmp_path / "workers.py").write_text(WORKERS)
    assert python("-m", "tilec.cutile", path) == "tilec.cutile\n"


@on_host
def test_tiles_by_their_python_names(target):
    @ct.kernel
    def kernel(x, y):
        tile = ct.load(x, (ct.bid(0), ct.bid(1)), (2, 4))
        tile = tile + 1
        ct.assert_(tile != 16)
        ct.store(y, (ct.bid(0), ct.bid(1)), tile)

    x = np.arange(32, dtype=np.int32).reshape(4, 8)
    with pytest.warns(tilec.InterpreterWarning, match=r"\(16 != 16, at element \[1, 3\]\)"):
        seen = kernel.inspect((1, 0), x, np.zeros_like(x), grid=(2, 2))
    assert np.array_equal(seen.history("tile"), [x[2:, :4], x[2:, :4] + 1])


@everywhere
def test_an_array_that_is_given_twice(target):
    @ct.kernel
    def swap_and_add(source, order, result):
        at = ct.load(order, (ct.bid(0),), (4,))  # so nothing shows that blocks keep apart
        ct.scatter(result, at, ct.gather(source, at ^ 1))
        ct.scatter(result, at, ct.gather(source, at) + 10)

    order = np.arange(8, dtype=np.int32)
    for _ in range(2):
        x, y = order.copy(), order.copy()
        run(target, swap_and_add, x, order, x[:], grid=2)
        run(target, swap_and_add, order, order, y, grid=2)
        assert x.tolist() == ((order ^ 1) + 10).tolist() and y.tolist() == (order + 10).tolist()
    with pytest.raises(tilec.ArgumentError, match="overlaps"):
        run(target, swap_and_add, x[1:], order, x, grid=2)


@everywhere
def test_a_launch_with_one_array_for_two_parameters_leaves_other_launches_alone(target):
    @ct.kernel
    def subtract(a, b, result):
        ct.store(result, (0,), 3 * ct.load(a, (0,), (8,)) - ct.load(b, (0,), (8,)))

    x, y = np.arange(8, dtype=np.int32), np.ones(8, np.int32)
    for a, b in [(x, x), (x, y), (y, y), (y, x), (x, x)]:
        result = np.zeros_like(x)
        run(target, subtract, a, b, result)
        assert result.tolist() == (3 * a - b).tolist()
