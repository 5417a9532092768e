"""Device code that cannot be used gets a message at its line, never one from LLVM."""

import shutil

import pytest

from harness import run_tilec

SOURCE = """// The declaration is on line 2.
extern fn f(x: f32) -> f32;
kernel k(x: mut f32[N]) grid(1) { store(x, [0], f(load(x, [0], [512]))); }"""
HEADER = ".version 7.0\n.target sm_80\n.address_size 64\n"
IDENTITY_IR = "define float @f(float %x) { ret float %x }"
IDENTITY_PTX = ".visible .func (.param .b32 r) f(.param .b32 x) { ret; }"


def calling(declaration, call):
    return f"declare {declaration}\ndefine float @f(float %x) {{ call {call}\nret float %x }}"


FAULTS = {
    "nothing linked": ({}, "give the file that defines it with --link"),
    "mangled": ({"a.ll": IDENTITY_IR.replace("@f", "@_Z1ff")}, 'extern "C" __device__'),
    "private": ({"a.ptx": HEADER + IDENTITY_PTX.replace(".visible", "")}, "no linked code defines"),
    "a kernel": ({"a.ptx": HEADER + ".visible .entry f() { ret; }"}, "no linked code defines"),
    "another type": (
        {"a.ll": "define float @f(i32 %x) { ret float 0.0 }"},
        "`f` is defined as (i32) -> f32, but called as (f32) -> f32",
    ),
    "no result": ({"a.ll": "define void @f(float %x) { ret void }"}, "defined as (f32), but"),
    "another size": (
        {"a.ptx": HEADER + IDENTITY_PTX.replace(".b32 x", ".f64 x")},
        "defined as (f64) -> 32 bits",
    ),
    "another count": (
        {"a.ptx": HEADER + IDENTITY_PTX.replace(".param .b32 x", "")},
        "defined as () -> 32 bits",
    ),
    "bad syntax": ({"a.ll": "define float @f(float %x) {\n  oops\n}"}, "a.ll:2:3"),
    "invalid IR": (
        {"a.ll": "define float @f(float %x) { %y = fneg float %y\nret float %y }"},
        "cannot link",
    ),
    "damaged bitcode": ({"a.bc": "BC\xc0\xde" + "\x35\x14" * 20}, "cannot link"),
    "for the host": (
        {"a.ll": f'target triple = "x86_64-pc-linux-gnu"\n{IDENTITY_IR}'},
        "it is for x86_64-pc-linux-gnu, not nvptx64",
    ),
    "IR twice": ({"a.ll": IDENTITY_IR, "b.ll": IDENTITY_IR}, "`f` is also defined in"),
    "a variable twice": (
        {"a.ll": f"@v = global i32 1\n{IDENTITY_IR}", "b.ll": "@v = global i32 2"},
        "`v` is also defined in",
    ),
    "IR, then PTX": (
        {"a.ll": IDENTITY_IR, "b.ptx": HEADER + IDENTITY_PTX},
        "`f` is also defined in",
    ),
    "PTX, then IR": (
        {"a.ptx": HEADER + IDENTITY_PTX, "b.ll": IDENTITY_IR},
        "`f` is also defined in",
    ),
    "PTX without -rdc": ({"a.ptx": HEADER}, "-rdc=true"),
    "mangled PTX": (
        {"a.ptx": HEADER + IDENTITY_PTX.replace(" f(", " _Z1ff(")},
        'extern "C" __device__',
    ),
    "PTX twice": (
        {"a.ptx": HEADER + IDENTITY_PTX, "b.ptx": HEADER + IDENTITY_PTX},
        "`f` is also defined in",
    ),
    "IR lacks a callee": ({"a.ll": calling("void @g()", "void @g()")}, "uses `g`"),
    "PTX lacks a callee": (
        {"a.ptx": HEADER + ".extern .func g();" + IDENTITY_PTX.replace("ret;", "call g; ret;")},
        "uses `g`",
    ),
    "a newer intrinsic": (
        {"a.ll": calling(*["void @llvm.nvvm.wgmma.fence.sync.aligned()"] * 2)},
        "cannot be compiled for sm_80",
    ),
    "a bad constraint": (
        {"a.ll": calling("void @g()", 'void asm sideeffect "// $0", "Z"(float %x)')},
        "cannot be compiled for sm_80",
    ),
    "a newer target": (
        {"a.ptx": HEADER.replace("sm_80", "sm_90") + IDENTITY_PTX},
        "it is for sm_90, which is newer than sm_80",
    ),
    "truncated": ({"a.ptx": HEADER + IDENTITY_PTX[:-1]}, "ends in the middle"),
    "not PTX": ({"a.ptx": HEADER + "float f(float x);"}, "it is not PTX"),
}


def assert_refused(source, options, text):
    result = run_tilec("-", "--arch", "sm_80", "-o", "-", *options, input=source)
    assert (result.returncode, result.stdout) == (1, "")
    assert ":2:" in result.stderr.splitlines()[0]
    assert text in result.stderr
    assert sum(" error: " in line for line in result.stderr.splitlines()) == 1


def link_options(folder, files):
    options = []
    for name, contents in files.items():
        (folder / name).write_bytes(contents.encode("latin-1"))
        options += ["--link", folder / name]
    return options


@pytest.mark.parametrize("fault", FAULTS)
def test_linking(fault, tmp_path):
    files, text = FAULTS[fault]
    assert_refused(SOURCE, link_options(tmp_path, files), text)


@pytest.mark.parametrize("choice", [[], ["--kernel", "k"]])
def test_check_looks_at_the_linked_code(choice, tmp_path):
    files, text = FAULTS["another type"]
    result = run_tilec("check", "-", *choice, *link_options(tmp_path, files), input=SOURCE)
    assert result.returncode == 1
    assert text in result.stderr
    options = link_options(tmp_path, {"a.ll": IDENTITY_IR})
    result = run_tilec("check", "-", *choice, *options, input=SOURCE)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_weak_or_private_definition_is_no_rival(tmp_path):
    files = {
        "a.ll": IDENTITY_IR,
        "b.ll": IDENTITY_IR.replace("define", "define linkonce_odr"),
        "c.ll": IDENTITY_IR.replace("define", "define internal"),
        "d.ptx": HEADER + IDENTITY_PTX.replace(".visible", ".weak"),
    }
    result = run_tilec("check", "-", *link_options(tmp_path, files), input=SOURCE)
    assert result.returncode == 0, result.stderr


needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
IDENTITY_CUDA = 'extern "C" __device__ float f(float x) { return x; }'
# Names that the file lacks, or that are overloaded there, must not spoil the check of `f`.
OTHER_EXTERNS = "\nextern fn absent(x: f32) -> f32; extern fn min(x: f32) -> f32;"


@needs_nvcc
@pytest.mark.parametrize(
    ("declared", "defined", "text"),
    [
        ("(x: i32) -> i32", "float f(float x)", "(f32) -> f32, but called as (i32) -> i32"),
        ("(x: f64) -> f32", "float f(float x)", "(f32) -> f32, but called as (f64) -> f32"),
        ("(x: f32) -> f32", "int f(float x)", "(f32) -> i32, but called as (f32) -> f32"),
        ("(x: i32) -> f64", "double f(short x)", "(i16) -> f64, but called as (i32) -> f64"),
        ("(x: int) -> f32", "float f(float *x)", "(pointer) -> f32, but called as (i64) -> f32"),
    ],
)
def test_the_types_of_a_cuda_function_are_checked(declared, defined, text, tmp_path):
    source = f"\nextern fn f{declared}; kernel k(y: mut f64[]) {{ y[] = f(1); }}{OTHER_EXTERNS}"
    files = {"a.cu": f'extern "C" __device__ {defined} {{ return 0; }}'}
    assert_refused(source, link_options(tmp_path, files), f"`f` is defined as {text}")


@needs_nvcc
def test_a_cuda_file_may_use_the_name_of_another_extern_fn(tmp_path):
    options = link_options(tmp_path, {"a.cu": f"typedef int absent;\n{IDENTITY_CUDA}"})
    result = run_tilec("check", "-", *options, input=SOURCE + OTHER_EXTERNS)
    assert result.returncode == 0, result.stderr


@needs_nvcc
def test_a_function_in_both_cuda_and_ir(tmp_path):
    options = link_options(tmp_path, {"a.ll": IDENTITY_IR, "b.cu": IDENTITY_CUDA})
    assert_refused(SOURCE, options, f"a.ll: `f` is also defined in {tmp_path / 'b.cu'}")


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("add.f32 $0, $1, $2;", "uses `$2`, but its last operand is `$1`"),
        ("mov.b32 $0, $99999999999999999999;", "but its last operand is `$1`"),
        ("mov.b32 $0, $x;", "has a `$` that no operand's number follows"),
        ("mov.b32 $0, ${1:z};", "has a `$` that no operand's number follows"),
        ("mov.b32 %0, %1;", "never uses `$0`"),
        ("mov.b32 $0, $1", "does not end its instruction with `;`"),
    ],
)
def test_asm(code, text):
    source = f"""kernel k(x: mut f32[N]) grid(1) {{
        store(x, [0], asm("{code}", f32, load(x, [0], [512]))); }}"""
    assert_refused(source, [], text)
