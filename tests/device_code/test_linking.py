"""The user's own device code, in each form that can be linked."""

import math
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import (
    EXAMPLES,
    PTXAS,
    TileError,
    arrange,
    assert_close,
    assert_equal,
    integers,
    random,
    run_tilec,
    wide,
)

pytestmark = pytest.mark.devices("sim*", "gpu*")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
HERE = Path(__file__).parent

DECLARATIONS = """
extern fn add(x: f32, which: i32) -> f32;
extern fn negate(x: f16) -> f16;
extern fn choose(first: bool, a: i8, b: int) -> f64;
extern fn reverse(t: tile f32[3, 50]) -> f32[3, 50];
extern fn write_sum(out: mut f32[_], t: tile f32[3, 50], at: int);
"""
ELEMENTWISE = f"""{DECLARATIONS}
kernel add(xs: f32[N], ns: i8[N]) -> (sums: f32[N], negated: f16[N], chosen: f64[N])
    grid(cdiv(N, 200))
{{
    let i = bid(0);
    let x, n = load(xs, [i], [200]), load(ns, [i], [200]);
    store(sums, [i], add(x, n as i32 & 3));
    store(negated, [i], negate(x as f16));
    store(chosen, [i], choose(x > 0, n, 1 << 40));
}}"""
BLOCK_LEVEL = f"""{DECLARATIONS}
kernel k(x: f32[R, 50], ends: mut f32[2, B]) -> (y: f32[R, 50], seen: f32[B]) grid(1) {{
    for i in range(cdiv(R, 3)) {{
        let t = load(x, [i, 0], [3, 50]);
        store(y, [i, 0], reverse(t + 1) * 2);
        write_sum(ends[1], t, i);
        seen[i] = ends[1, i];
    }}
}}"""


@pytest.fixture(scope="module", params=["ll", "bc", "ptx", pytest.param("cu", marks=needs_nvcc)])
def functions(request, tmp_path_factory):
    if request.param != "bc":
        return HERE / f"functions.{request.param}"
    assembler = shutil.which("llvm-as-22") or pytest.skip("needs llvm-as-22")
    path = tmp_path_factory.mktemp("bitcode") / "functions.bc"
    subprocess.run([assembler, HERE / "functions.ll", "-o", path], check=True)
    return path


def test_elementwise(device, functions):
    x, n = random(333), random(333, "i8")
    sums, negated, chosen = device.run(ELEMENTWISE, x, n, link=(functions,))
    assert_equal(sums, np.abs(x) + np.float32([1, 10, 100, 1000])[n & 3])
    assert_equal(negated, -x.astype(np.float16))
    assert_equal(chosen, np.where(x > 0, wide(n), 2**40))


def test_block_level(device, functions):
    x, ends = integers((12, 50), "f32"), arrange(np.zeros((2, 4), np.float32), "transposed")
    y, seen = device.run(BLOCK_LEVEL, x, ends, link=(functions,))
    tiles = x.reshape(4, 150)
    assert_equal(y, 2 * (tiles[:, ::-1] + 1).reshape(12, 50))
    assert_equal(ends, [np.zeros(4), tiles[:, 0] + tiles[:, -1]])
    assert_equal(seen, ends[1])


def test_an_array_that_is_chosen_at_run_time_is_passed(device, functions):
    source = f"""{DECLARATIONS}
    kernel k(a: mut f32[_], b: mut f32[_]) grid(2) {{
        write_sum(where(bid(0) == 0, a, b[1:]), ones([3, 50], f32), 1);
    }}"""
    a, b = np.zeros(3, np.float32), np.zeros(4, np.float32)
    device.run(source, a, b, link=(functions,))
    assert_equal(a, [0, 2, 0])
    assert_equal(b, [0, 0, 2, 0])


def test_an_item_of_a_list_is_passed(device, functions):
    source = f"""{DECLARATIONS}
    kernel k(xs: mut [f32[_, _]]) grid(3) {{
        write_sum(xs[bid(0)][1], ones([3, 50], f32), 1);
    }}"""
    xs = [np.zeros((2, 2), np.float32), arrange(np.zeros((2, 3), np.float32), "transposed")]
    device.run(source, xs, link=(functions,))
    assert_equal(xs[0], [[0, 0], [0, 2]])
    assert_equal(xs[1], [[0, 0, 0], [0, 2, 0]])


def test_a_strided_view_is_passed_only_if_all_of_it_is_in_its_parent(device, functions):
    source = f"""{DECLARATIONS}
    kernel k(x: mut f32[2, N], start: int) grid(1) {{
        let v = view(x[1], start, [2, 3], [1, -4]);
        for i in range(4) {{ write_sum(v[1], full([3, 50], i + 1, f32), i); }}
    }}"""
    x = arrange(np.zeros((2, 12), np.float32), "transposed")
    for outside in 7, 11:
        device.run(source, x, outside, link=(functions,))
    assert not x.any()
    device.run(source, x, 10, link=(functions,))
    assert_equal(x, [np.zeros(12), [0, 0, 0, 6, 0, 0, 0, 4, 0, 0, 0, 2]])


@pytest.mark.skipif(not PTXAS, reason="needs ptxas")
@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_a_file_of_several_entries_assembles(functions, arch, tmp_path):
    output = tmp_path / "out.ptx"
    source = ELEMENTWISE + BLOCK_LEVEL.removeprefix(DECLARATIONS)
    result = run_tilec("-", "--link", functions, "--arch", arch, "-g", "-o", output, input=source)
    assert result.returncode == 0, result.stderr
    subprocess.run([PTXAS, "-arch", arch, output, "-o", tmp_path / "out.cubin"], check=True)
    text = output.read_text()
    assert "unrelated" not in text
    if functions.suffix in {".ll", ".bc"}:
        assert ".func" not in text


APPLY = """extern fn {0}(x: f32) -> f32;
kernel k(x: f32[N]) -> (y: f32[N]) grid(1) {{ store(y, [0], {0}(load(x, [0], [64]))); }}"""
HEADER = ".version 7.0\n.target sm_80\n.address_size 64\n"
# Each file has a private `amount` of its own.
ADDING = """.global .f32 amount = {amount};
.visible .func (.param .b32 r) {name}(.param .b32 x) {{
    .reg .f32 %a, %b;
    ld.param.f32 %a, [x];
    {call}
    ld.global.f32 %b, [amount];
    add.f32 %a, %a, %b;
    st.param.f32 [r], %a;
    ret;
}}"""


def test_files_call_each_other(device, tmp_path):
    files = {
        "outer.ll": """declare float @middle(float)
            define float @outer(float %x) { %y = call float @middle(float %x)  ret float %y }""",
        "middle.ptx": HEADER
        + ".extern .func (.param .b32 r) inner(.param .b32 x);\n"
        + ADDING.format(
            name="middle",
            amount="10.0",
            call="{ .param .b32 p; .param .b32 q; st.param.f32 [p], %a;"
            " call (q), inner, (p); ld.param.f32 %a, [q]; }",
        ),
        "inner.ptx": HEADER + ADDING.format(name="inner", amount="200.0", call=""),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    x = integers(64, "f32")
    link = tuple(tmp_path / name for name in files)
    assert_equal(device.run(APPLY.format("outer"), x, link=link), x + 210)


@pytest.mark.devices("sim[89]0*", "gpu*")  # which lack that instruction
@pytest.mark.keeps_memory("LLVM's objects cannot be freed after its fatal error")
def test_the_process_outlives_a_fatal_error_in_llvm(device, tmp_path):
    path = tmp_path / "newer.ll"
    path.write_text("""define float @f(float %x) {
        call void @llvm.nvvm.tcgen05.wait.ld()
        ret float %x
    }""")
    x = random(64)
    with pytest.raises(TileError, match="Cannot select"):
        device.run(APPLY.format("f"), x, link=(path,))
    assert_equal(device.run(APPLY.format("__nv_floorf"), x), np.floor(x))


def test_libdevice_needs_no_file(device):
    x = random(64)
    assert_close(device.run(APPLY.format("__nv_erfcf"), x), [math.erfc(value) for value in x])


@pytest.mark.parametrize(
    ("text", "name", "result", "meaning"),
    [
        ("sub.f32 $0, $2, $1;", "f32", "f32", lambda a, b: b - a),
        ("max.f64 $0, ${1}, ${2};", "f64", "f64", np.maximum),
        ("mul.f16 $0, $1, $2;", "f16", "f16", np.multiply),
        ("max.s16 $0, $1, $2;", "i8", "i8", np.maximum),
        ("mul.wide.s32 $0, $1, $2;", "i32", "i64", lambda a, b: wide(a) * b),
        ("setp.lt.u64 $0, $1, $2;", "u64", "bool", np.less),
        ("{ .reg .pred t; not.pred t, $1; and.pred $0, t, $2; }", "bool", "bool", np.less),
    ],
)
def test_asm(device, text, name, result, meaning):
    source = f"""kernel k<T>(a: T[N], b: T[N]) -> (c: {result}[N]) grid(1) {{
        store(c, [0], asm("{text}", {result}, load(a, [0], [300]), load(b, [0], [300])));
    }}"""
    a, b = random(300, name), random(300, name)
    assert_equal(device.run(source, a, b), meaning(a, b))


@needs_nvcc
def test_example(device):
    folder = EXAMPLES / "device_code"
    a, b = arrange(integers((70, 150), "f16"), "transposed"), integers((150, 90), "f16")
    c = device.run(folder / "staged_matmul.tile", a, b, link=(folder / "stage_tile.cu",))
    assert_equal(c, wide(a) @ wide(b))


HOARDER = """@own = addrspace(3) global [12000 x float] undef
define float @kept(i32 %at) {
    %p = getelementptr float, ptr addrspace(3) @own, i32 %at
    %old = atomicrmw xchg ptr addrspace(3) %p, float 1.0 monotonic
    ret float 2.0
}"""


def test_the_stages_leave_room_for_linked_shared_memory(tmp_path):
    source = """extern fn kept(at: i32) -> f32;
    @stages(4) kernel k(a: f16[128, K], b: f16[K, 128]) -> (c: f32[128, 128]) grid(1) {
        let mut acc = zeros([128, 128], f32);
        for i in range(cdiv(K, 48)) {
            acc += dot(load(a, [0, i], [128, 48]), load(b, [i, 0], [48, 128]));
        }
        store(c, [0, 0], acc * kept(K as i32));
    }"""
    sizes = []
    for count in "10", "12000":
        (tmp_path / "a.ll").write_text(HOARDER.replace("12000", count))
        options = ["--link", tmp_path / "a.ll", "--arch", "sm_80", "-o", "-"]
        ptx = run_tilec("-", *options, input=source).stdout
        sizes.append(max(map(int, re.findall(r"entry .* shared (\d+)", ptx))))
    assert sizes[1] + 48000 <= 99 * 1024 < sizes[0] + 48000
