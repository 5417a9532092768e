"""Hints give way, and `--stats` says what fell short."""

import re

import pytest

from harness import EXAMPLES, run_tilec


def product(m, n, k, dtype="f16"):
    return f"""kernel k(a: {dtype}[M, K], b: {dtype}[K, N]) -> (c: f32[M, N]) grid(M, N) {{
    let mut acc = zeros([{m}, {n}], f32);
    for k in range(cdiv(K, {k})) {{
        acc += dot(load(a, [bid(0), k], [{m}, {k}]), load(b, [k, bid(1)], [{k}, {n}]));
    }}
    store(c, [bid(0), bid(1)], acc);
}}"""


def streaming(body):
    return f"kernel k(x: f32[N], at: i32[N]) -> (y: f32[N]) grid(1) {{\n{body}\n}}"


def compile_text(source, folder, *options):
    (folder / "k.tile").write_text(source)
    return run_tilec(folder / "k.tile", *options)


def shortfalls(path, *options):
    """Those of the usual entry, as `FILE:LINE: reason`."""
    result = run_tilec(path, "--stats", "--entries", "usual", "-o", "/dev/null", *options)
    assert result.returncode == 0, result.stderr
    return re.findall(
        r"^  \S*?(\w+\.tile:\d+: .*)", result.stdout.split("any arr")[0], re.MULTILINE
    )


# Each is near a limit: of a thread's elements, of shared memory, or of the expanded size.
NEAR_LIMITS = {
    "tall operand": product(384, 16, 192),
    "tall result": product(384, 256, 16),
    "deep": product(192, 64, 192),
    "padded": product(40, 8, 1024),
    "computed operand": product(64, 256, 256, "tf32").replace(
        "load(b, [k, bid(1)], [256, 256])", "(load(b, [k, bid(1)], [256, 256]) as f32 * 2) as tf32"
    ),
    "no tensor cores": product(128, 64, 128, "f32"),
    "long row": streaming("let t = load(x, [0], [262144]); store(y, [0], t - max(t));"),
    "long code": streaming(
        "let mut t = load(x, [0], [8192]); @unroll for i in range(1200) { t = t * t + 1; }"
        "store(y, [0], t);"
    ),
}
HINTS = [
    *(f"warps={n}" for n in (1, 2, 3, 4, 8, 12, 16, 32, 1000)),
    *(f"stages={n}" for n in (1, 2, 5, 1000)),
    "warps=16 stages=1",
]


@pytest.mark.parametrize(
    "name, arch",
    [(name, "sm_90a") for name in NEAR_LIMITS]
    + [(name, "sm_80") for name in NEAR_LIMITS if not name.endswith(" operand")],
)
def test_no_hint_makes_a_kernel_fail(name, arch, tmp_path):
    for hints in "", *HINTS:
        options = ["--arch", arch, "--emit", "gpu-ir", *(f"-D{each}" for each in hints.split())]
        result = compile_text(NEAR_LIMITS[name], tmp_path, *options)
        assert result.returncode == 0, f"{hints}: {result.stderr}"


def test_a_kernel_that_fails_anyway_gets_the_error_that_it_would_without_hints(tmp_path):
    plain, hinted = (
        compile_text(
            product(1024, 512, 16), tmp_path, "--arch", "sm_90a", "--emit", "gpu-ir", *hint
        )
        for hint in ([], ["-Dwarps=12"])
    )
    assert plain.returncode == 1 and hinted.stderr == plain.stderr
    assert plain.stderr.count("error") == 1


@pytest.mark.parametrize(
    "source, options, wanted",
    [
        (product(384, 16, 192), "-Dwarps=16", "1: the hint warps=16 .* takes 12: wgmma takes"),
        (
            product(40, 8, 1024),
            "--arch sm_80 -Dwarps=1",
            "4: the hint warps=1 is left out: .* shared",
        ),
        (product(128, 256, 128), "--arch sm_80", "3: the loop is not pipelined: .* two stages"),
        (
            product(64, 256, 96, "f32")
            .replace("acc);", "acc[1:, :]);")
            .replace("(load(a", "(2 * load(a"),
            "",
            r"3: this f32\[64, 256\] moves between threads in 2 rounds: it takes 65536 bytes",
        ),
        (product(64, 64, 32), "-Dwarps=16", "1: the hint warps=16 .* takes 8: wgmma takes"),
        (product(128, 128, 128), "-Dstages=5", r"\d: the hint stages=5 gives way to 3: no more"),
        (product(128, 128, 192), "", r"\d: the loop may wait .* just 2 of its stages"),
        (product(128, 256, 96), "", "6: the store of c is not staged .* for a stage"),
        (product(16, 64, 64), "", "4: the dot takes the slower mma.sync: .* use a taller tile"),
        (product(64, 64, 16, "f32"), "", "4: the dot is not on tensor cores.* cast .* to tf32"),
        (product(40, 8, 1024), "--arch sm_80", "4: there is no room for .*tensor cores: the tiles"),
        (streaming("y[0] = x[0];"), "-Dstages=2", "1: the hint stages=2 has no effect"),
        (
            streaming(
                "@unroll for i in range(3) { store(y, [i], gather(x, [load(at, [i], [512])])); }"
            ),
            "",
            "2: the load of x moves 4 bytes at a time: the indices .* give one position",
        ),
    ],
)
def test_a_shortfall_is_told_once_with_its_line(source, options, wanted, tmp_path):
    (tmp_path / "k.tile").write_text(source)
    told = shortfalls(tmp_path / "k.tile", "--arch", "sm_90a", *options.split())
    assert sum(bool(re.match(f"k.tile:{wanted}", line)) for line in told) == 1, told


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a", "sm_120a"])
@pytest.mark.parametrize("k", [64, 128])
def test_operands_that_crowd_shared_memory_are_foreseen(k, arch, tmp_path):
    (tmp_path / "k.tile").write_text(product(128, 256, k))
    told = shortfalls(tmp_path / "k.tile", "--arch", arch)
    assert not [line for line in told if "the tiles need at least" in line]


def test_a_shortfall_names_the_imported_file_that_it_is_in(tmp_path):
    (tmp_path / "rows.tile").write_text("\n\nfn pick(x, at) { return gather(x, [at]); }")
    body = "store(y, [0], pick(x, load(at, [0], [512])));"
    (tmp_path / "k.tile").write_text('import "rows.tile";\n' + streaming(body))
    assert any(line.startswith("rows.tile:3: ") for line in shortfalls(tmp_path / "k.tile"))


@pytest.mark.parametrize("name", ["add", "matmul", "attention"])
def test_a_kernel_on_the_fast_paths_is_told_nothing(name):
    assert shortfalls(EXAMPLES / f"{name}.tile", "--arch", "sm_90a") == []
