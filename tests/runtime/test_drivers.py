"""Old drivers, and contexts that have only a part of their GPU."""

import re
import subprocess
import sys

import pytest

from harness import EXAMPLES, environment, run_tilec

ROW_SUM = """kernel k<N = 131072>(x: f32[2, N]) -> (y: f32[2, N]) grid(2) {
    let t = load(x, [bid(0), 0], [1, N]);
    store(y, [bid(0), 0], t - max(t));
}"""
# Each has a faster form in a later PTX than 8.0.
LATER_PTX = {
    "a cluster's reduction": ("sm_90", ROW_SUM),
    "atomics on vectors": (
        "sm_90",
        """kernel k(x: f32[1024]) -> (y: f32[1024] = 0) grid(1) {
            store_add(y, [0], load(x, [0], [1024])); }""",
    ),
    "a dot of mixed signs": (
        "sm_90",
        """kernel k(a: i8[64, 64], b: u8[64, 64]) -> (c: i32[64, 64]) grid(1) {
            store(c, [0, 0], dot(load(a, [0, 0], [64, 64]), load(b, [0, 0], [64, 64]))); }""",
    ),
    "an f8 dot on Ada": (
        "sm_89",
        """kernel k(a: f8e4m3[32, 32], b: f8e5m2[32, 32]) -> (c: f32[32, 32]) grid(1) {
            store(c, [0, 0], dot(load(a, [0, 0], [32, 32]), load(b, [0, 0], [32, 32]))); }""",
    ),
    "f8 on Ada": (
        "sm_89",
        """kernel k(x: f8e4m3[256]) -> (y: f8e5m2[256]) grid(1) {
            store(y, [0], (load(x, [0], [256]) as f32 * 2) as f8e5m2); }""",
    ),
}


def simulated(*arguments, source, arch="sm_90", **variables):
    return run_tilec(*arguments, input=source, env=environment(arch, **variables))


def version_of(ptx):
    return re.search(r"^\.version (.*)", ptx, re.MULTILINE)[1]


@pytest.mark.parametrize("driver", [12000, 12040, 13000])
@pytest.mark.parametrize("case", LATER_PTX)
def test_the_jit_writes_what_the_driver_can_load(case, driver):
    arch, source = LATER_PTX[case]
    child = simulated("run", "-", "--verify", source=source, arch=arch, TILE_SIM_DRIVER=driver)
    assert child.returncode == 0, child.stderr


@pytest.mark.parametrize("case", LATER_PTX)
def test_a_file_suits_this_driver_and_never_needs_more_than_12_4(case):
    arch, source = LATER_PTX[case]
    old, new = (
        version_of(simulated("-", "-o", "-", source=source, arch=arch, TILE_SIM_DRIVER=v).stdout)
        for v in (12000, 13000)
    )
    assert old <= "8.0" < new <= "8.4"


def test_user_code_runs_on_an_old_driver(tmp_path):
    (tmp_path / "a.ll").write_text("define float @f(float %x) { ret float %x }")
    (tmp_path / "b.ptx").write_text(""".version 9.0\n.target sm_80\n.address_size 64
        .visible .func (.param .b32 r) g() { st.param.f32 [r], 0f40400000; ret; }""")
    source = """extern fn f(x: f32) -> f32; extern fn g() -> f32;
        kernel k() grid(1) { print("{}", asm("add.f32 $0, $1, $1;", f32, f(g()))); }"""
    links = ["--link", tmp_path / "a.ll", "--link", tmp_path / "b.ptx"]
    child = simulated("run", "-", *links, source=source, TILE_SIM_DRIVER=12000)
    assert (child.returncode, child.stdout.splitlines()[0]) == (0, "6"), child.stderr


# It compiles any source to a function that gives its major version.
FAKE_NVRTC = r"""
#include <string.h>
static const char ptx[] = ".version 8.0\n.target sm_80\n.address_size 64\n"
    ".visible .func (.param .b32 r) f() { st.param.b32 [r], " MAJOR "; ret; }";
int nvrtcCreateProgram() { return 0; }
int nvrtcCompileProgram() { return 0; }
int nvrtcDestroyProgram() { return 0; }
int nvrtcGetPTXSize(void *p, size_t *size) { *size = sizeof ptx; return 0; }
int nvrtcGetPTX(void *p, char *text) { strcpy(text, ptx); return 0; }
int nvrtcGetProgramLogSize(void *p, size_t *size) { *size = 0; return 0; }
int nvrtcGetProgramLog() { return 0; }
"""


@pytest.mark.parametrize(
    ("variable", "folder", "driver", "majors", "chosen"),
    [
        ("CUDA_HOME", "lib64", 12080, (12, 13), 12),
        ("CUDA_PATH", "lib64", 13000, (12, 13), 13),
        ("CUDA_PATH", "lib", 12000, (13,), 13),
    ],
)
def test_the_choice_of_nvrtc(variable, folder, driver, majors, chosen, tmp_path):
    (tmp_path / folder).mkdir()
    for major in majors:
        library = tmp_path / folder / f"libnvrtc.so.{major}"
        command = ["cc", "-shared", "-fPIC", f'-DMAJOR="{major}"', "-xc", "-", "-o", library]
        subprocess.run(command, input=FAKE_NVRTC, text=True, check=True)
    (tmp_path / "f.cu").touch()
    source = 'extern fn f() -> i32; kernel k() grid(1) { print("{}", f()); }'
    variables = {"CUDA_HOME": "", variable: tmp_path, "TILE_SIM_DRIVER": driver}
    child = simulated("run", "-", "--link", tmp_path / "f.cu", source=source, **variables)
    assert child.stdout.splitlines()[:1] == [str(chosen)], child.stderr


def test_a_cluster_that_cannot_shrink_is_refused_with_the_cause(tmp_path):
    child = simulated("run", "-", "-D", "N=524288", source=ROW_SUM, TILE_SIM_CLUSTER=1)
    assert child.returncode == 1
    assert "this CUDA context has room for a cluster of 1" in child.stderr
    ptx = tmp_path / "k.ptx"
    assert simulated("-", "-o", ptx, source=ROW_SUM).returncode == 0
    child = simulated("run", ptx, source="", TILE_SIM_CLUSTER=4)
    assert "needs a cluster of 8 blocks, which does not fit in this context" in child.stderr


def test_colliding_stores_reach_across_a_cluster():
    source = """kernel k(x: f32[131072]) -> (y: f32[4] = 0) grid(1) {
        scatter(y, [arange(131072) % 4], load(x, [0], [131072])); }"""
    assert "st.relaxed.cluster" in simulated("-", "-o", "-", source=source).stdout
    child = simulated("run", "-", source=source)
    assert child.returncode == 0, child.stderr


MATMUL = f"""
import ctypes, numpy, tilec
a = tilec.to_device(numpy.ones((512, 64), numpy.float16))
b = tilec.to_device(numpy.ones((64, 256), numpy.float16))
c = tilec.load({str(EXAMPLES / "matmul.tile")!r}).matmul(a, b, BM=64)  # in no cluster
assert (c.to_numpy() == 64).all()
print(ctypes.CDLL("libcuda.so.1").tile_sim_last_blocks())
"""


@pytest.mark.parametrize("count", [2, 3])
def test_a_persistent_kernel_fills_the_context_and_no_more(count):
    env = environment("sm_90", python=True, TILE_SIM_CONTEXT_SMS=count)
    assert int(subprocess.check_output([sys.executable, "-c", MATMUL], env=env)) == count
