"""`tilec FILE` and `tilec check`."""

import re
import resource
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, PTXAS, ROOT, environment

BROKEN = "kernel k(x: f32[N]) {\n    let y = z;\n}\n"
needs_ptxas = pytest.mark.skipif(not PTXAS, reason="there is no ptxas")


def test_output_is_named_after_the_source(tilec):
    assert tilec("add.tile").stdout == ""
    assert re.findall(r"\.entry (\S+)\(", Path("add.ptx").read_text()) == [
        "add$usual",
        "add$in_place",
        "add$unaligned_in_place",
        "add",
    ]


def test_standard_streams(tilec):
    piped = tilec("-", input='#line 1 "add.tile"\n' + Path("add.tile").read_text()).stdout
    assert piped == tilec("add.tile", "-o", "-").stdout
    assert "<stdin>:2:13: error" in tilec.refusal("-", input=BROKEN)


@pytest.mark.parametrize(("on", "target"), [("none", "sm_80"), ("sm_90", "sm_90a")])
def test_default_architecture(tilec, on, target):
    assert f".target {target}\n" in tilec("add.tile", "-o", "-", on=on).stdout


@pytest.mark.parametrize(
    ("stage", "words"),
    [("ast", "add"), ("ir", "store"), ("gpu-ir", "store"), ("llvm", "define "), ("ptx", ".entry")],
)
def test_stages(tilec, stage, words):
    assert words in tilec("add.tile", f"--emit={stage}").stdout


def test_the_ir_after_each_pass_that_a_wrong_name_lists(tilec):
    message = tilec.refusal("add.tile", "--after", "optimizer", status=2)
    names = re.search(r"no pass `optimizer`; in order, they are (.*)", message)[1].split(", ")
    texts = {name: tilec("add.tile", "--after", name).stdout for name in names}
    optimiser = names[: names.index("optimiser") + 1]
    assert [name for name in names if texts[name].startswith("kernel add(")] == optimiser
    assert texts["optimiser"] == texts[optimiser[-2]] != tilec("add.tile", "--emit=ir").stdout
    assert "lanes" not in texts["plan-accesses"] and "lanes" in texts["assign-layouts"]
    assert texts[names[-1]] == tilec("add.tile", "--emit=gpu-ir").stdout


def test_only_ir_is_shown_after_a_pass(tilec):
    message = tilec.refusal("add.tile", "--emit", "ptx", "--after", "hoist", status=2)
    assert "only the stages ir and gpu-ir" in message


def test_defines_and_choice_of_kernel(tilec):
    ptx = tilec("relu_square.tile", "--kernel", "square", "-DT=f16", "-D", "warps=2", "-o-").stdout
    assert '"T" "f16"' in ptx
    assert "threads 64 " in ptx
    assert "rectify" not in ptx


def test_include_folder(tilec):
    Path("library").mkdir()
    Path("library/two.tile").write_text("const TWO = 2;")
    Path("k.tile").write_text('import "two.tile"; kernel k() grid(TWO) {}')
    assert "two.tile" in tilec.refusal("check", "k.tile")
    tilec("check", "k.tile", "-I", "library")


@needs_ptxas
@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_a_file_of_many_entries_assembles(tilec, arch):
    name = 'naïve "copy"\\.tile'
    body = '{ print("{}", sin(x[0])); assert(x[0] > 0, "é\\n\\""); }'
    Path(name).write_text("".join(f"kernel {k}(x: f64[1]) grid(1) {body}\n" for k in ("a", "min")))
    tilec(name, "-g", "--arch", arch, "-o", "k.ptx")
    ptx = Path("k.ptx").read_text("ascii")
    assert re.findall(r"\.file\s+(\d+)", ptx) == ["1", "2", "3", "4"]
    assert re.search(r"\.loc\s+4 2 ", ptx)
    subprocess.run([PTXAS, "-arch", arch, "k.ptx", "-o", "k.cubin"], check=True)


def test_statistics(tilec):
    tools = {"CUDA_HOME": Path(PTXAS).resolve().parent.parent} if PTXAS else {}
    text = tilec("add.tile", "--stats", variables=tools).stdout
    assert "load a f32[1024]: 16-byte" in text
    usual, general = text.split("\n\n")
    assert "fallback" not in usual and "any arrays: only a fallback" in general
    assert "`--entries default` shows the others" in general
    assert not PTXAS or len(re.findall(r"[1-9]\d* registers,", text)) == 2
    assert "not known" in tilec("add.tile", "--stats", variables={"CUDA_HOME": "/none"}).stdout


@needs_ptxas
def test_statistics_give_the_complaint_of_ptxas(tilec):
    Path("k.tile").write_text(
        'kernel k() -> (y: f32[]) grid(1) { y[] = asm("bogus.f32 $0, $1;", f32, 1.0); }'
    )
    tools = {"CUDA_HOME": Path(PTXAS).resolve().parent.parent}
    message = tilec.refusal("k.tile", "--stats", variables=tools)
    assert "ptxas rejects the PTX for sm_80" in message
    line = int(re.search(r"^line (\d+); error.*'bogus'", message, re.MULTILINE)[1])
    assert "bogus.f32" in tilec("k.tile", "-o-").stdout.splitlines()[line - 1]


@needs_ptxas
def test_a_ptxas_that_is_too_old_is_no_error(tilec):
    Path("k.tile").write_text("extern fn f() -> f32; kernel k(y: mut f32[]) { y[] = f(); }")
    Path("f.ptx").write_text(".version 99.0\n.visible .func (.param .b32 r) f() { ret; }")
    tools = {"CUDA_HOME": Path(PTXAS).resolve().parent.parent}
    assert "not known" in tilec("k.tile", "--link=f.ptx", "--stats", variables=tools).stdout


def test_registers_from_the_driver(tilec, gpu):
    child = tilec("run", "add.tile", "N=8", "--stats", on=gpu, variables={"CUDA_HOME": "/none"})
    assert re.search(r"\d+ registers, .* by the driver", child.stdout.replace("(", ""))


HEADER_SOURCE = """
kernel scale(int: f32[_, N], float: i8, new: bool, half: f16) -> (class: f32[2 * N]) grid(1) {
    let t = load(int[1], [0], [8]) * float + half;
    store_at(class, [where(new, N, 0)], t);
    assert(true, "??/ */");
}
kernel nothing() grid(1) {}
kernel count(xs: mut [f32[_]]) grid(1) { xs[0][0] = len(xs); }
"""
HEADER_USER = """
#include "k.h"
#include "k.h"
int main(void) {
    float x[8] = {0, 0, 1, 2, 0, 0, 0, 0};
    int64_t shape[2] = {2, 2};
    void *memory;
    tile_arg item;
    if (tile_buffer_alloc(0, sizeof x, &memory) || tile_copy_to_device(memory, x, sizeof x) ||
        my_k_launch_scale((float *)memory, shape, -3, true, 0.5, (float *)memory + 4, 2, NULL) ||
        my_k_launch_nothing(NULL) || tile_copy_to_host(x, memory, sizeof x)) return 1;
    if (my_k_launch_scale((float *)memory, shape, 0, 0, 0, NULL, 3, NULL) != TILE_ERROR_SHAPE)
        return 2;
    item = tile_vector(memory, TILE_F32, 1);
    if (my_k_launch_count(tile_list(&item, 1), NULL) || tile_copy_to_host(x, memory, sizeof x))
        return 4;
    return x[0] == 1 && x[5] == 0 && x[6] == -2.5 && x[7] == -5.5 ? 0 : 3;
}
"""


INSTANCES_SOURCE = """kernel k<T = f32, W = next_pow2(N)>(x: mut T[N], step: T) grid(1) {
    store(x, [0], load(x, [0], [W]) + step + W);
}"""
INSTANCES_USER = """
#include "k.h"
int main(void) {
    int32_t x[9] = {0};
    void *memory;
    if (tile_buffer_alloc(0, sizeof x, &memory) || tile_copy_to_device(memory, x, sizeof x) ||
        my_k_launch_k("i32", memory, tile_int(100), 3, NULL) ||
        my_k_launch_k("i32", memory, tile_int(0), 7, NULL) ||
        tile_copy_to_host(x, memory, sizeof x)) return 1;
    if (my_k_launch_k("i32", memory, tile_int(0), 9, NULL) != TILE_ERROR_SHAPE) return 2;
    return x[2] == 112 && x[6] == 8 && x[7] == 0 ? 0 : 3;
}
"""


@pytest.mark.skipif(BUILD.name == "asan", reason="the program would need the sanitizer")
@pytest.mark.parametrize("compiler", ["cc -x c -std=c99", "c++ -x c++ -std=c++11"])
@pytest.mark.parametrize(
    ("source", "user", "options"),
    [
        (HEADER_SOURCE, HEADER_USER, ""),
        (INSTANCES_SOURCE, INSTANCES_USER, "--instances T=f32,i32 --instances W=4,8"),
    ],
    ids=["names", "instances"],
)
def test_header(tilec, compiler, source, user, options):
    Path("my-k.tile").write_text(source)
    Path("main.c").write_text(user)
    tilec("my-k.tile", "--emit", "header", "-o", "k.h", *options.split())
    flags = ["-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/runtime/include"]
    archive = ["-x", "none", BUILD / "lib" / "libtilert.a", "-lm", "-ldl", "-pthread"]
    subprocess.run([*compiler.split(), *flags, "main.c", *archive], check=True)
    subprocess.run(["./a.out"], env=environment("sm_90"), check=True)


@pytest.mark.parametrize(
    ("parameters", "order"),
    [
        ("offsets: i32[B + 1], x: f32[N]", "B N"),
        ("a: f32[2 * cdiv(K, M)], b: f32[N, M, K]", "K M N"),
        ("a: f32[max(N, 1)], b: f32[M, max, N]", "N M max"),
        ("a: f32[_, B + 1], b: f32[N, _]", "B N _ _"),
    ],
)
def test_extents_are_passed_as_the_signature_reads(tilec, parameters, order):
    source = f"kernel f({parameters}) grid(1) {{}}"
    header = tilec("-", "--emit", "header", input=source).stdout
    assert re.findall(r"int64_t (\w+)_,", header) == order.replace("_", "").split()
    assert re.findall(r'extent "(\w+)"', tilec("-", input=source).stdout) == order.split()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("broken.tile -o old.ptx", "broken.tile:2:13: error"),
        ("broken.tile", "broken.tile:2:13: error"),
        ("check broken.tile", "broken.tile:2:13: error"),
        ("absent.tile", "cannot read absent.tile"),
        (".", "directory"),
        ("empty.tile", "no kernel"),
        ("add.tile -D TLIE=4", "TILE"),
        ("add.tile -D TILE=f32", "error"),
        ("add.tile --kernel sub", "the kernels are: add"),
        ("add.tile -o add.tile", "will not be overwritten"),
        ("add.tile -o absent/add.ptx", "cannot write absent/add.ptx"),
        ("add.tile -o /dev/full", "No space left"),
        ("add.tile --link absent.ll", "cannot read absent.ll"),
        ("add.tile --link empty.tile", "its kind is not known"),
    ],
)
def test_errors(tilec, arguments, words):
    Path("broken.tile").write_text(BROKEN)
    Path("empty.tile").touch()
    Path("old.ptx").write_text("keep me")
    assert words in tilec.refusal(*arguments.split())


def test_a_failed_write_keeps_the_old_file(tilec):
    Path("add.ptx").write_text("keep me")
    limit = (resource.RLIMIT_FSIZE, (1000, 1000))
    assert "too large" in tilec.refusal("add.tile", preexec_fn=lambda: resource.setrlimit(*limit))


def test_output_goes_through_a_link(tilec):
    Path("real.ptx").touch(mode=0o640)
    Path("add.ptx").symlink_to("real.ptx")
    tilec("add.tile")
    assert ".entry" in Path("real.ptx").read_text()
    assert Path("real.ptx").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "run",
        "rnu add.tile",
        "add.tile --frobnicate",
        "add.tile -o",
        "add.tile matmul.tile",
        "add.tile T=f16",
        "add.tile -D T",
        "add.tile --emit sass",
        "add.tile --arch sm_75",
        "add.tile --verify",
        "run add.tile --grid 1,2,3,4",
        "run add.tile --grid -1",
        "run add.tile --device tpu",
        "run add.tile --device cpu --verify",
    ],
)
def test_wrong_command_line(tilec, arguments):
    assert tilec.refusal(*arguments.split(), status=2).startswith("tilec: error: ")


def test_check_shows_warnings_and_colour(tilec):
    Path("k.tile").write_text("kernel k() -> (y: f32[1]) {}")
    assert "warning" in tilec("check", "k.tile").stderr
    assert "\033[" not in tilec("check", "k.tile").stderr
    assert "\033[" in tilec("check", "k.tile", "--color", "always").stderr


def test_every_option_is_documented(tilec):
    options = set(re.findall(r"^  (-[-\w]+)", tilec("--help").stdout, re.MULTILINE))
    assert len(options) > 15
    for page in ("command.md", "tilec.1"):
        text = (ROOT / "docs" / page).read_text().replace("\\-", "-")
        assert [option for option in options if option not in text] == []
    assert re.fullmatch(r"tilec \d+\.\d+\.\d+\n", tilec("--version").stdout)
