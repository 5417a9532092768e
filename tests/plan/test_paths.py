"""The paths that kernels take, which no result shows. Small changes must not lose them."""

import re

import pytest
from cases.test_attention import MASKED, TWO_LOOPS, WIDE
from cases.test_operands import BETWEEN_ONES, CHAINED, CONVERTED, STEPS, WAYS_TO_MATRICES
from cases.test_pipelines import PLAIN_STEP, batched, matmul_with

from harness import EXAMPLES, PTXAS, run_tilec

STATISTICS = ["--arch", "sm_90a", "--stats", "--entries", "usual", "-o", "/dev/null"]


def usual_plan(source, *options, arch="sm_90a", after=None):
    """The GPU tile IR of a file's first entry."""
    stage = ["--after", after] if after else ["--emit", "gpu-ir"]
    result = run_tilec(source, "--arch", arch, *stage, "-o", "-", *options)
    assert result.returncode == 0, result.stderr
    return re.split(r"^// \S+: \d+ threads", result.stdout, flags=re.MULTILINE)[1]


def plan_of(text, folder, defines="", **options):
    (folder / "k.tile").write_text(text)
    return usual_plan(folder / "k.tile", *(f"-D{each}" for each in defines.split()), **options)


def count(plan, operation):
    return len(re.findall(rf"^ *(?:%.* = )?{operation}\b", plan, re.MULTILINE))


VARIATIONS = {
    "plain": matmul_with(PLAIN_STEP),
    "bias": matmul_with(
        PLAIN_STEP, "bias: f32[N]", after="store(c, [i, j], relu(acc + load(bias, [j], [64])));"
    ),
    "transposed": matmul_with("acc += dot(left(a, i, k), transpose(load(b, [j, k], [64, 32])));"),
    "two products": matmul_with(f"{PLAIN_STEP} acc += dot(left(a, i, k), right(b, k + 1, j));"),
    "gathered": matmul_with(
        "acc += dot(gather(a, [rows, k * 32 + arange(32)]), right(b, k, j));",
        "picked: i32[M]",
        before="let rows = load(picked, [i], [64])[:, none];",
    ),
    "cut rows": matmul_with("acc += dot(left(a[:, :n], i, k), right(b, k, j));", "n: int"),
    "swizzled": matmul_with(PLAIN_STEP, "g: int", after="store(c, [i % g, j / g], acc);"),
    "sliced": matmul_with("acc += dot(left(a[lo:], i, k), right(b, k, j));", "lo: int"),
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_hopper_loops_have_a_producer_and_no_barrier(name, tmp_path):
    plan = plan_of(VARIATIONS[name], tmp_path)
    assert "persistent" in plan and "kind=wgmma" in plan
    assert [count(plan, each) for each in ("to_shared", "barrier")] == [0, 0]
    assert "2-byte" not in run_tilec(tmp_path / "k.tile", *STATISTICS).stdout.split("any arr")[0]
    assert re.search(r"dot_wait .*index [12]", plan), "the dots do not stay in flight"


@pytest.mark.parametrize("name", VARIATIONS)
def test_ampere_loops_are_staged(name, tmp_path):
    plan = plan_of(VARIATIONS[name], tmp_path, arch="sm_80")
    assert "mma.sync" in plan and count(plan, "ring_wait") == 1
    assert "to_shared" not in plan[: plan.index("ring_end")]


@pytest.mark.parametrize("options", [[], ["-DCAUSAL=true"], ["-DD=80"], ["-DD=64", "-DBM=192"]])
def test_attention_overlaps_its_second_dot_and_converts_nothing(options):
    plan = usual_plan(EXAMPLES / "attention.tile", *options)
    peeled = "-DD=64" in options
    assert count(plan, "dot") == 3 + peeled and re.search(r"dot_wait .*index 1\b", plan)
    assert [count(plan, each) for each in ("to_shared", "barrier")] == [0, 0]


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("types", ["A=bf16 B=i8 T=bf16", "A=f32 B=f32 T=tf32", "A=i8 B=i8 T=i8"])
def test_a_converted_right_operand_stays_in_registers(types, step, tmp_path):
    plan = plan_of(CONVERTED.format(step=STEPS[step]), tmp_path, f"{types} BM=64 BN=64")
    assert "kind=wgmma" in plan and [count(plan, each) for each in ("to_shared", "barrier")] == [
        0,
        0,
    ]


def test_warpgroups_share_the_columns_of_a_wide_second_dot(tmp_path):
    plan = plan_of(CHAINED, tmp_path, "T=bf16 BM=64 D=512")
    assert re.search(r"\[64, 512\] = dot .*<128 registers", plan) and not count(plan, "to_shared")


def test_a_small_load_starts_before_its_loop_waits(tmp_path):
    step = "acc += dot(left(a, i, k), right(b, k, j)) * scales[k + 1];"
    consumers = plan_of(matmul_with(step, "scales: f32[_]"), tmp_path).split("// consumers")[1]
    assert consumers.index("load scales") < consumers.index("ring_wait")


def test_indices_move_between_threads_before_they_are_broadcast(tmp_path):
    after = "scatter(c, [load(rows, [i], [64])[:, none], j * 64 + arange(64)], acc as f16);"
    source = matmul_with(PLAIN_STEP, "rows: i32[M]", after=after).replace("c: f32", "c: f16")
    plan = plan_of(source, tmp_path)
    assert "f16[64, 64] = to_shared" in plan and "i64[64, 64] = to_shared" not in plan


def test_a_scan_of_gathered_values_keeps_neighbours_together(tmp_path):
    source = """kernel k(x: f32[N], picked: i32[M]) -> (y: f32[M]) grid(1) {
        store(y, [0], cumsum(gather(x, [load(picked[1:], [0], [1024]) % N]))); }"""
    assert re.search(r"= scan .* lanes a[48] ", plan_of(source, tmp_path))


def test_statistics_keep_the_entries_apart_when_ptxas_warns(tmp_path):
    if not PTXAS:
        pytest.skip("needs ptxas")
    options = ["--arch", "sm_90a", "-DBM=256", "-DBK=16", "--stats", "-o", tmp_path / "k.ptx"]
    result = run_tilec(EXAMPLES / "matmul.tile", *options)
    usual = (result.stdout + result.stderr).split("any arrays")[0]
    assert "168 registers" in usual and "one at a time" in usual


def test_the_taps_of_a_stencil_share_aligned_loads(tmp_path):
    source = """kernel k(x: bf16[M, N]) -> (y: bf16[M, N], top: bf16[]) grid(M, N) {
        let mut acc = zeros([8, 256], bf16);
        @unroll for c in range(-3, 4) {
            acc += load_at(x, [bid(0) * 8, bid(1) * 256 + c], [8, 256]);
        }
        store(y, [bid(0), bid(1)], acc);
        top[] = max(acc);
    }"""
    plan = plan_of(source, tmp_path)
    assert [count(plan, each) for each in ("load", "to_shared")] == [3, 0]


def test_a_mask_is_made_only_for_the_tiles_that_need_it(tmp_path):
    plan = plan_of(
        MASKED.format("where(cols <= rows && cols < L, s, 0)"), tmp_path, after="pack-blocks"
    )
    before, branch = re.split(r"= if .*\n", plan.split("// consumers")[1])
    assert "bool[64, 64]" not in before and count(branch, "select") == 1


@pytest.mark.parametrize(
    "axes, steps, order",
    [
        ((2, 0, 1), "3", "0, 1, 2, in bands\n"),
        ((0, 1, 2), "3", "1, 2, 0, in bands\n"),
        ((0, 1, 2), "i + 1", "1, 2, 0, long ones paired with short ones\n"),
        ((1, 0, 2), "depths[n]", "0, 2, 1, in bands, in several waves\n"),
    ],
)
def test_blocks_that_share_operands_run_together(axes, steps, order, tmp_path):
    source, parameters = batched(axes, steps)
    (tmp_path / "k.tile").write_text(source)
    defines = [f"-D{name}={value}" for name, value in parameters.items()]
    assert order in run_tilec(tmp_path / "k.tile", *defines, *STATISTICS).stdout


@pytest.mark.parametrize("name, repeats", [("layernorm", True), ("softmax", False)])
def test_clusters_take_several_rows_if_those_share_weights(name, repeats):
    plan = usual_plan(EXAMPLES / f"{name}.tile", "--kernel", name, "-DN=65536")
    assert ("persistent" in plan) == repeats


@pytest.mark.parametrize(
    "depth, stages, is_staged", [(64, 4, True), (96, 3, False), (112, 2, True)]
)
def test_a_third_stage_comes_before_a_staged_store(depth, stages, is_staged):
    text = run_tilec(EXAMPLES / "matmul.tile", f"-DBK={depth}", *STATISTICS).stdout
    assert f"stages {stages}\n" in text and ("[128, 256]: TMA\n" in text) == is_staged


def test_a_hint_gives_way_before_spills_grow_without_bound(tmp_path):
    (tmp_path / "k.tile").write_text("""@warps(1) kernel k(x: i64[N]) -> (y: i64[N]) grid(1) {
        let a, b, c = load(x, [0], [2048]), load(x, [1], [2048]), load(x, [2], [2048]);
        let wide = load(x, [1], [8192]);
        store(y, [0], wide - max(wide) * sum(a * b - c));
    }""")
    text = run_tilec(tmp_path / "k.tile", "--emit", "gpu-ir", "-o", "-").stdout
    assert re.match(r"// \S+: (64|128) threads", text) and " for " not in text.splitlines()[0]


def test_a_row_of_5120_costs_what_it_holds():
    plan = usual_plan(EXAMPLES / "softmax.tile", "--kernel", "softmax", "-DT=bf16", "-DN=5120")
    assert re.search(r"bf16\[5120\] = load .*<40 registers, lanes a8 ", plan)


def test_operands_too_large_for_shared_memory_are_refused_with_the_sizes(tmp_path):
    options = ["--arch", "sm_80", "-DT=f32", "-DBK=128", "-o", tmp_path / "k.ptx"]
    result = run_tilec(EXAMPLES / "matmul.tile", *options)
    assert result.returncode == 1 and not (tmp_path / "k.ptx").exists()
    assert re.search(r"matmul.tile:9:\d+: error: .*196608 bytes .*sm_80 has 101376", result.stderr)
    assert "f32[128, 256]" in result.stderr and "smaller tiles" in result.stderr


@pytest.mark.parametrize(
    "attribute, step, is_short",
    [
        ("", "acc += dot(x, y);", False),
        ("@fast", "acc += dot(x, y);", False),
        ("", "acc += dot(x, y, short_sums = true);", True),
        ("", "acc = dot(x, y, acc, short_sums = true);", True),
    ],
)
def test_fp8_sums_are_short_only_on_request(attribute, step, is_short, tmp_path):
    (tmp_path / "k.tile").write_text(f"""{attribute}
    kernel k(a: f8e4m3[64, K], b: f8e4m3[64, K]) -> (c: f32[64, 64]) grid(1) {{
        let mut acc = zeros([64, 64], f32);
        for k in range(cdiv(K, 128)) {{
            let x, y = load(a, [0, k], [64, 128]), transpose(load(b, [0, k], [64, 128]));
            {step}
        }}
        store(c, [0, 0], acc);
    }}""")
    ptx = run_tilec(tmp_path / "k.tile", "--arch", "sm_90a", "-o", "-").stdout
    assert "wgmma.mma_async" in ptx
    assert ("add.rn.f32" not in ptx) == is_short


def test_a_cluster_waits_only_in_the_branch_that_needs_it():
    plan = usual_plan(
        EXAMPLES / "neural/rmsnorm.tile",
        "--kernel",
        "rmsnorm",
        "-DT=bf16",
        "-DN=65536",
        after="place-barriers",
    )
    assert re.findall(r"^( *)barrier$", plan, re.MULTILINE) == ["    "]


def test_two_blocks_of_a_repeating_cluster_fit_on_a_multiprocessor():
    options = ["-DT=bf16", "-DN=65536", "--kernel", "layernorm", "--arch", "sm_90a", "-o", "-"]
    assert ".maxnreg 128" in run_tilec(EXAMPLES / "layernorm.tile", *options).stdout
    assert ".maxnreg" not in run_tilec(EXAMPLES / "layernorm.tile", "-Dwarps=32", *options).stdout


@pytest.mark.parametrize("shape", ["1, 1, 128, 128", "1, 128, 1, 128", "128, 1, 128"])
def test_a_product_is_stored_by_tma_whatever_axes_of_one_it_is_given(shape, tmp_path):
    rank = shape.count(",") + 1
    (tmp_path / "k.tile").write_text(f"""
        kernel k(a: f16[M, K], b: f16[K, N], c: mut f16[{"_, " * rank}]) {{
            let mut acc = zeros([128, 128], f32);
            for k in range(cdiv(K, 64)) {{
                acc += dot(load(a, [bid(0), k], [128, 64]), load(b, [k, bid(1)], [64, 128]));
            }}
            store(c, [{"bid(0), " * (rank - 1)} bid(1)], reshape(acc, [{shape}]));
        }}""")
    assert "store c f16[128, 128]: TMA\n" in run_tilec(tmp_path / "k.tile", *STATISTICS).stdout


@pytest.mark.parametrize("way", WAYS_TO_MATRICES)
def test_axes_of_one_cost_no_path(way, tmp_path):
    plan = plan_of(BETWEEN_ONES.format(WAYS_TO_MATRICES[way]), tmp_path)
    assert plan.count("transport=tma") == 3 and count(plan, "to_shared") == 0
    assert re.search(r"dot_wait .*index 1", plan), "the dots do not stay in flight"


def test_a_required_limit_makes_a_cast_to_32_bits_free(tmp_path):
    source = """kernel k(x: f32[N], y: mut f32[N]) require(N <= max_value(i32)) {{
        for j in range(cdiv(N {0}, 1024)) {{ store(y, [j {0}], load(x, [j {0}], [1024]) * 2); }}
    }}"""
    limited = plan_of(source.format("as i32 as int"), tmp_path)
    assert limited == plan_of(source.format(""), tmp_path)
    unlimited = source.format("as i32 as int").replace("(i32)", "(i32) as int + 1")
    assert plan_of(unlimited, tmp_path).count("i32 = cast") > limited.count("i32 = cast")


@pytest.mark.parametrize(
    "added", ["s + where(cols <= rows, 0.0, -inf)", "where(cols > rows, -9.0, 0.0) + s"]
)
def test_a_mask_that_is_added_is_made_only_where_it_is_needed(added, tmp_path):
    plan = plan_of(MASKED.format(f"exp2({added})"), tmp_path, after="pack-blocks")
    before, branch = re.split(r"= if .*\n", plan.split("// consumers")[1])
    assert "bool[64, 64]" not in before and count(branch, "select") == 1


@pytest.mark.parametrize(
    "source, bn, wanted",
    [
        (TWO_LOOPS, 128, r"stages 2 \+ 2 \+ 2\n(.|\n)*store y .*: TMA"),
        (TWO_LOOPS, 64, r"stages \d( \+ \d){4}\n"),
        (WIDE, 64, r"stages 1 \+ 2 \+ 1\n"),
        (WIDE, 128, r"store y .*: 16-byte"),
    ],
    ids=["loops share rings", "only alike ones", "some get a second stage", "staging stays"],
)
def test_shared_memory_is_used_where_it_is_short(source, bn, wanted, tmp_path):
    (tmp_path / "k.tile").write_text(source)
    told = run_tilec(tmp_path / "k.tile", f"-DBN={bn}", *STATISTICS).stdout.split("any arr")[0]
    assert re.search(wanted, told), told
