"""Launching, tuning, and running programs that import Triton."""

import contextlib
import io
import re
import threading
from unittest import mock

import numpy as np
import pytest
from python.kit import run_triton, tl, triton
from python.support import everywhere, needs, needs_torch, on_gpus, on_host, python, setting, tilec

from harness import EXAMPLES, ROOT

i32 = np.int32


@everywhere
def test_arguments_that_become_constants_or_choose_a_type(target):
    @triton.jit(do_not_specialize=["kept"])
    def kernel(Out, n, kept, wide: tl.int64, bias=None, scale=2.5):
        tl.store(Out, isinstance(n, int) + 10 * isinstance(kept, int))
        tl.store(
            Out + 1, tl.full([], n, tl.int64) if isinstance(n, int) else n.dtype.primitive_bitwidth
        )
        tl.store(
            Out + 2, wide.dtype.primitive_bitwidth * scale + (0 if bias is None else tl.load(bias))
        )

    calls, entry = [], kernel._entry
    kernel._entry = lambda *args: calls.append(1) or entry(*args)

    def outcome(*args, **keywords):
        run_triton(target, kernel, out := np.zeros(3, i32), *args, **keywords)
        return out.tolist()

    assert [outcome(1, 1, 1), outcome(5, 7, 9), outcome(-16, wide=3, kept=1)] == [
        [1, 1, 160],
        [0, 32, 160],
        [0, 32, 160],
    ]
    assert len(calls) == 2
    assert outcome(1 << 31, 2, 2, np.full(1, 5, i32), scale=1.0) == [0, 64, 69]


@on_host
def test_constants_of_every_kind(target):
    SIZE, NAME = tl.constexpr(2), tl.constexpr("twice")

    @triton.constexpr_function
    def doubled(n):
        return [n, n][0] * len([0, 0])

    @triton.jit
    def twice(x):
        return 2 * x

    def kernel(Out, f: tl.constexpr, dtype: tl.constexpr, shape: "tl.constexpr"):
        WIDTH: tl.constexpr = doubled(SIZE)
        total = tl.zeros(shape, dtype)
        for i in tl.static_range(1, WIDTH):
            total += f(tl.arange(0, WIDTH) * i) if NAME == "twice" else 0
        tl.store(Out + tl.arange(0, WIDTH), total)

    run_triton(target, kernel, out := np.zeros(4, i32), twice, tl.int32, [4])
    assert out.tolist() == [0, 12, 24, 36] and SIZE * 3 == 6 and [0, 1, 2][SIZE] == 2


@on_host
@needs_torch
def test_a_launch_with_many_tensors_reads_each_anew(target):
    torch, _ = setting(target)

    @triton.jit
    def total(Out, parts):
        value = 0.0
        for i in tl.static_range(len(parts)):
            value += tl.load(parts[i])
        tl.store(Out, value)

    out, parts = torch.zeros(1), tuple(torch.full([1], float(i)) for i in range(40))
    total[(1,)](out, parts)
    assert out.item() == 780
    for each in parts[0], parts[-1]:
        each.set_(each + 100)
    total[(1,)](out, parts)
    assert out.item() == 980


@on_host
def test_hooks_and_a_replaced_run_see_a_warm_launch(target):
    kernel, x, seen = triton.jit(lambda X, n: tl.store(X, n)), np.zeros(1, i32), []
    kernel[lambda named: (named["n"] - 1,)](x, n=2, num_warps=4)
    assert x[0] == 2
    for owner in kernel, type(kernel):
        with mock.patch.object(owner, "run") as run:
            kernel[(1,)](x, 3)
        assert run.call_count == 1 and x[0] == 2
    kernel.add_pre_run_hook(lambda X, n: seen.append(n))
    kernel[(1,)](x, 4)
    assert seen == [4] and x[0] == 4


@on_host
def test_bad_launches(target):
    kernel, x = triton.jit(lambda X, n: tl.store(X, n)), np.zeros(1, i32)
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'n'"):
        kernel[(1,)](x)
    with pytest.raises(tilec.ArgumentError, match="has no parameter `num_warp`"):
        kernel[(1,)](x, 2, num_warp=4)
    with pytest.raises(tilec.ArgumentError, match="X: expected an array, not dict"):
        kernel[(1,)]({}, 2)
    with pytest.raises(RuntimeError, match=r"launch it as `<lambda>\[grid\]"):
        kernel(x, 2)
    kernel[(0,)](x, 2)
    assert x.item() == 0


@on_host
def test_printing_and_assertions(target):
    def kernel(X):
        tl.device_print("x", tl.load(X + tl.arange(0, 2)))
        tl.device_assert(tl.load(X) > 5, "too small")

    with contextlib.redirect_stdout(io.StringIO()) as output:
        run_triton(target, kernel, np.arange(2))
        with pytest.raises(tilec.KernelAssertionError, match="test_host.py.*too small"):
            run_triton(target, kernel, np.arange(2), debug=True)
    assert output.getvalue() == "pid (0, 0, 0) x: [0, 1]\n" * 2


def tuned_counter(**options):
    configs = [
        triton.Config({"BLOCK": size}, num_warps=warps)
        for size, warps in [(3, 1), (32, 1), (32, 1), (64, 2)]
    ]

    @triton.autotune(configs, key=["n"], **options)
    @triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
    @triton.jit
    def count(X, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
        tl.static_assert(BLOCK > 3)
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.atomic_add(X + at, 1, mask=None if EVEN else at < n)

    return count, lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),)


@on_host
def test_on_the_host_the_first_configuration_that_compiles_runs_once(target):
    (count, grid), x = tuned_counter(), np.zeros(100, i32)
    count[grid](x, 96)
    count[grid](x, n=100)
    assert x.tolist() == [2] * 96 + [1] * 4 and count.best_config.kwargs == {"BLOCK": 32}
    assert list(count.cache) == [(96, "int32"), (100, "int32")]


@on_gpus
@pytest.mark.parametrize("option, expected", [("reset_to_zero", 1), ("restore_value", 6)])
def test_tuning_resets_an_array_that_is_no_tensor(target, option, expected):
    (count, grid), x = tuned_counter(**{option: ["X"]}), tilec.to_device(np.full(100, 5, i32))
    count[grid](x, 100)
    assert x.to_numpy().tolist() == [expected] * 100


@on_gpus
def test_tuning_times_each_distinct_configuration_between_its_hooks(target):
    events, x = [], tilec.to_device(np.zeros(100, i32))

    def before(named, reset_only=False):
        events.append("reset" if reset_only else "before")
        tilec._native.copy_to_device(
            named["X"].address, (zeros := np.zeros(100, i32)).ctypes.data, zeros.nbytes
        )

    options = {"pre_hook": before, "post_hook": lambda named, exception: events.append("after")}
    count, grid = tuned_counter(cache_results=True, **options)
    count[grid](x, 100)
    assert x.to_numpy().tolist() == [1] * 100
    assert events == ["before", "after"] * (len(events) // 2) + ["reset"] and len(events) > 16
    assert sorted(each.kwargs["BLOCK"] for each in count.configs_timings) == [32, 64]
    assert count.configs_timings[count.best_config] == min(count.configs_timings.values())
    events.clear()
    again, _ = tuned_counter(cache_results=True, **options)
    for kernel in count, again:
        kernel[grid](x, 100)
    assert (
        not events and x.to_numpy().tolist() == [3] * 100 and again.best_config == count.best_config
    )


@on_gpus
def test_tuning_compiles_every_trial_on_other_threads_before_it_times_one(target, monkeypatch):
    events, prepare = [], tilec.Kernel._prepare

    def watched(*args):
        prepare(*args)
        events.append(threading.current_thread() is not threading.main_thread())

    monkeypatch.setattr(tilec.Kernel, "_prepare", watched)
    count, grid = tuned_counter(pre_hook=lambda named, reset_only=False: events.append("run"))
    count[grid](tilec.to_device(np.zeros(100, i32)), 100)
    compiled = events.count(True)
    assert compiled >= 4 and set(events[compiled:]) == {"run"}


@on_host
def test_a_launch_gives_the_compiled_kernel_and_keeps_no_tensor(target):
    import weakref

    @triton.jit
    def total(X, Out):
        tl.store(Out, tl.sum(tl.load(X + tl.arange(0, 4096))))

    x, out = np.ones(4096, np.float32), np.zeros(1, np.float32)
    compiled, reference = total[(1,)](x, out), weakref.ref(x)
    del x
    assert reference() is None and ".entry" in compiled.asm["ptx"]
    assert compiled.metadata.shared > 0 and 0 < compiled.n_regs <= 255 and compiled.n_spills == 0
    compiled[(1, 1, 1)](np.full(4096, 2, np.float32), out)
    assert out.item() == 8192


LIBRARY = """
import triton
import triton.language as tl
from triton.language.extra.cuda.libdevice import tanh
from triton.runtime.autotuner import Autotuner

@triton.jit
def fill(X):
    tl.store(X, tanh(0.0) + 3)
"""
PROGRAM = """
import sys
import numpy as np
import tilec.triton
tilec.triton.install(packages=["library"])
import library.kernels, libraryish
x = np.zeros(1)
library.kernels.fill[(1,)](x)
is_replaced = "tilec" in repr(sys.modules.get("triton"))
print(x, library.kernels.triton.__name__, libraryish.found, is_replaced)
"""
BYSTANDER = """
try:
    import triton
    found = triton.__name__ == "tilec.triton"
except ImportError:
    found = False
"""


@on_host
def test_only_the_named_packages_are_redirected(target, tmp_path):
    (tmp_path / "library").mkdir()
    for name, text in {
        "library/kernels": LIBRARY,
        "libraryish": BYSTANDER,
        "main": PROGRAM,
    }.items():
        (tmp_path / f"{name}.py").write_text(text)
    assert python(tmp_path / "main.py") == "[3.] tilec.triton False False\n"


@needs_torch
@needs("triton")
@pytest.mark.devices("interp", "gpu")
def test_the_example_beside_pytorchs_own_triton(target):
    assert "close to PyTorch's: True" in python(
        "-m", "tilec.triton", EXAMPLES / "python/triton_softmax.py"
    )


@everywhere
def test_what_a_kernel_learns_of_the_target(target):
    def kernel(Out):
        tl.store(Out, tl.target_info.is_cuda() + 2 * tl.target_info.is_hip())
        tl.store(Out + 1, tl.target_info.cuda_capability_geq(8, 9))
        tl.store(Out + 2, tl.target_info.cuda_capability_geq(99))

    run_triton(target, kernel, out := np.zeros(3, i32))
    gpus = tilec.devices()
    assert out.tolist() == [bool(gpus), bool(gpus) and gpus[0].capability >= 89, 0]


@on_host
@needs_torch
def test_benchmark_tables(target, tmp_path):
    bench = triton.testing.Benchmark(
        ["n"], [1, 2], "power", [2, 3], ["square", "cube"], "powers", {}, x_log=True
    )
    report = triton.testing.perf_report(bench)(lambda n, power: (n**power, 0, 0))
    report.run(save_path=str(tmp_path))
    assert (tmp_path / "powers.csv").read_text().split() == ["n,square,cube", "1,1,1", "2,4,8"]
    middle, low, high = triton.testing.do_bench(
        lambda: sum(range(999)), 1, 1, quantiles=[0.5, 0, 1]
    )
    assert 0 < low <= middle <= high
    triton.testing.assert_close(np.ones(2), np.full(2, 1.005))
    with pytest.raises(AssertionError, match="apart"):
        triton.testing.assert_close(np.ones(2), np.full(2, 1.005), atol=1e-3, err_msg="apart")


@on_host
def test_the_guides_examples(target, tmp_path):
    text = (ROOT / "docs/triton.md").read_text()
    (path := tmp_path / "guide.py").write_text(
        "".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    )
    (shown,) = re.findall(r"```tile\n(.*?)```", text, re.DOTALL)
    assert shown in python(path)


FACTORS = {"now": [2.0]}
OFFSET = 0.0


def test_python_at_compile_time_follows_what_it_reads(target):
    @triton.constexpr_function
    def factor():
        return FACTORS["now"][-1] + OFFSET

    @triton.jit
    def fill(out):
        tl.store(out, factor())

    def result():
        out = np.zeros(1, np.float32)
        run_triton(target, fill, out)
        return out[0]

    with mock.patch.dict(FACTORS, now=[2.0]):
        assert result() == 2
        FACTORS["now"][0] = 3.0
        assert result() == 3
        FACTORS["now"].append(4.0)
        assert result() == 4
        with mock.patch.dict(globals(), OFFSET=0.5):
            assert result() == 4.5
