"""The paths that kernels take, which no result shows. They must survive small changes to a kernel."""

import re

import pytest
from cases.test_pipelines import PLAIN_STEP, matmul_with

from harness import EXAMPLES, run_tilec


def usual_plan(source, *options, arch="sm_90a"):
    """The GPU tile IR of a file's first entry."""
    result = run_tilec(source, "--arch", arch, "--emit", "gpu-ir", "-o", "-", *options)
    assert result.returncode == 0, result.stderr
    return re.split(r"^// \S+: \d+ threads", result.stdout, flags=re.MULTILINE)[1]


def plan_of(text, folder, **options):
    (folder / "k.tile").write_text(text)
    return usual_plan(folder / "k.tile", **options)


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
    "sliced": matmul_with("acc += dot(left(a[lo:], i, k), right(b, k, j));", "lo: int"),
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_hopper_loops_have_a_producer_and_no_barrier(name, tmp_path):
    plan = plan_of(VARIATIONS[name], tmp_path)
    assert "persistent" in plan and "wgmma" in plan
    assert [count(plan, each) for each in ("to_shared", "barrier")] == [0, 0]
    assert re.search(r"dot_wait .*index [12]", plan), "the dots do not stay in flight"


@pytest.mark.parametrize("name", VARIATIONS)
def test_ampere_loops_are_staged(name, tmp_path):
    plan = plan_of(VARIATIONS[name], tmp_path, arch="sm_80")
    assert "mma.sync" in plan and count(plan, "ring_wait") == 1
    assert "to_shared" not in plan[: plan.index("ring_end")]


@pytest.mark.parametrize("options", [[], ["-DCAUSAL=true"], ["-DD=80"], ["-DD=64", "-DBM=192"]])
def test_attention_overlaps_its_second_dot_and_converts_nothing(options):
    plan = usual_plan(EXAMPLES / "attention.tile", *options)
    assert count(plan, "dot") == 4 and re.search(r"dot_wait .*index 1\b", plan)
    assert [count(plan, each) for each in ("to_shared", "barrier")] == [0, 0]


def test_a_row_of_5120_costs_what_it_holds():
    plan = usual_plan(EXAMPLES / "softmax.tile", "--kernel", "softmax", "-DT=bf16", "-DN=5120")
    assert re.search(r"bf16\[5120\] = load .* 40 registers, lanes a8 ", plan)


@pytest.mark.parametrize("arch, spans", [("sm_90a", True), ("sm_80", False)])
def test_a_long_row_spans_a_cluster_where_there_are_clusters(arch, spans):
    plan = usual_plan(EXAMPLES / "softmax.tile", "--kernel", "softmax", "-DN=131072", arch=arch)
    assert ("cluster of 8" in plan) == spans


@pytest.mark.parametrize(
    "expression, conversions",
    [
        ("t - max(t, axis = 1, keepdims = true) + sum(t, axis = 0)", 0),
        ("cat([t[:, 32:], -t[:, :32]], axis = 1)", 0),
        ("reshape(reshape(t, [4, -1]) * arange(4)[:, none], [64, 64])", 0),
        ("transpose(t)", 1),
    ],
)
def test_data_moves_only_where_it_must(expression, conversions, tmp_path):
    source = f"""kernel k(x: f32[M, N]) -> (y: f32[M, N]) grid(1) {{
        let t = load(x, [0, 0], [64, 64]);
        store(y, [0, 0], {expression});
    }}"""
    assert count(plan_of(source, tmp_path), "to_shared") == conversions


def test_operands_too_large_for_shared_memory_are_refused_with_the_sizes(tmp_path):
    options = ["--arch", "sm_80", "-DT=f32", "-DBK=128", "-o", tmp_path / "k.ptx"]
    result = run_tilec(EXAMPLES / "matmul.tile", *options)
    assert result.returncode == 1 and not (tmp_path / "k.ptx").exists()
    assert re.search(r"matmul.tile:9:\d+: error: .*196608 bytes .*sm_80 has 101376", result.stderr)
    assert "f32[128, 256]" in result.stderr and "smaller tiles" in result.stderr
