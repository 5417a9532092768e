"""Every form of loop is pipelined as the plain one is, and `--stats` says why any other is not."""

import re

import pytest
from cases.test_pipelines import LONG_STEPS, with_long_steps
from cases.test_streams import COUNTING
from plan.test_paths import STATISTICS, count, usual_plan

from harness import EXAMPLES, PTXAS, ROOT, run_tilec

KERNELS = ROOT / "tests/bench/kernels"
FORMS = ["reversed", "stepped", "with_while", "counted", "nested"]
FORMS += ["with_if", "with_continue", "with_break", "with_assert"]


@pytest.mark.parametrize("form", FORMS)
def test_a_product_stays_in_flight(form):
    plan = usual_plan(KERNELS / "matmul_loops.tile", "--kernel", form)
    assert "// producer" in plan and count(plan, "barrier") == 0
    assert len(re.findall(r"dot_wait.* 1\b", plan)) == 1


@pytest.mark.parametrize("form", FORMS)
def test_one_prologue_serves_a_product_without_a_producer(form):
    plan = usual_plan(KERNELS / "matmul_loops.tile", "--kernel", form, arch="sm_80")
    assert (count(plan, "ring_begin"), count(plan, "fill"), count(plan, "dot")) == (1, 4, 1)
    before_ring = plan[: plan.index("ring_begin")]
    assert not re.search(r"\] = (for|loop)\b", before_ring)


@pytest.mark.parametrize("form", FORMS)
def test_attention_delays_its_second_dot(form):
    assert count(usual_plan(KERNELS / "attention_loops.tile", "--kernel", form), "dot") == 3


@pytest.mark.skipif(not PTXAS, reason="needs ptxas")
@pytest.mark.parametrize("name", ["matmul", "attention"])
def test_nothing_falls_short_and_ptxas_serialises_nothing(name):
    text = run_tilec(KERNELS / f"{name}_loops.tile", *STATISTICS).stdout
    assert "serializ" not in text and "ahead" not in text and "overlap" not in text


LOOP = """kernel k(a: {mut}f16[64, K], b: f16[K, 64], a32: i32[]) -> (c: f32[64, 64]) grid(1) {{
    let mut acc, mut at, mut held = zeros([64, 64], f32), arange(64), zeros([64, 64], f16);
    for k in range(cdiv(K, 64)) {{
        {body}
    }}
    store(c, [0, 0], acc);
}}"""
STEP = "acc += dot(load(a, [0, k], [64, 64]), load(b, [k, 0], [64, 64]));"
REASONS = {
    "store(a, [0, k + 1], acc); "
    + STEP: "it depends on `a` (line 4), which the kernel also writes",
    "if max(acc) < 9 { " + STEP + " }": "`b` ahead: whether it runs depends on the reduction",
    "if atomic_load(a32, []) < 0 { break; } " + STEP: "whether it runs depends on the atomic",
    f"if k % 2 == 0 {{ {STEP} }} else {{ acc *= 0.5; }}": "in each iteration: it is in a branch",
    "let mut x = zeros([64, 64], f16); if k > 1 { x = load(a, [0, k], [64, 64]); } "
    + STEP.replace("load(a, [0, k], [64, 64])", "x"): "it is loaded in a branch",
    STEP.replace("load(a, [0, k], [64, 64])", "held")
    + " held = load(a, [0, k], [64, 64]);": "the loop carries it",
    STEP.replace("[0, k]", "[0, argmax(acc)]"): "it depends on the reduction at line 4",
    STEP.replace("load(a, [0, k], [64, 64])", "gather(a, [at[:, none], arange(64)])")
    + " at = at * 3 % 64;": "a tile that is carried through the loop at line 3",
    STEP
    + " if max(acc) > 9 { break; }": "`a` gets no producer or TMA: it depends on the reduction",
    STEP + " store(c, [0, 0], acc);": "waits for this dot in each iteration: its result is used",
    STEP.replace("[64, 64]),", "[64, 64], pad = 1),"): "`a` passes through registers",
}


@pytest.mark.parametrize("body", REASONS)
def test_reasons(body, tmp_path):
    (tmp_path / "k.tile").write_text(LOOP.format(body=body, mut="mut " * ("store(a" in body)))
    lines = run_tilec(tmp_path / "k.tile", *STATISTICS).stdout.splitlines()
    assert [line for line in lines if "k.tile:4: " in line and REASONS[body] in line], lines


def test_an_unrolled_loop_is_named_as_the_cause(tmp_path):
    source = LOOP.format(body=STEP, mut="").replace(
        "for k in range(cdiv(K, 64))", "@unroll for k in range(3)"
    )
    (tmp_path / "k.tile").write_text(source)
    text = run_tilec(tmp_path / "k.tile", "--arch", "sm_80", "--stats", "-o", "/dev/null").stdout
    assert "k.tile:4: the loop does not load `a` ahead: it is unrolled" in text


def test_a_loop_whose_end_is_not_foreseen_loads_past_it(tmp_path):
    (tmp_path / "k.tile").write_text(LOOP.format(body=STEP + " if max(acc) > 9 { break; }", mut=""))
    assert count(usual_plan(tmp_path / "k.tile"), "ring_wait") == 1


def test_a_persistent_kernel_loads_its_next_row_ahead():
    plan = usual_plan(EXAMPLES / "softmax.tile", "--kernel", "softmax_strided")
    assert count(plan, "load") == 2 and re.search(r"f32\[1024\] = for ", plan)


@pytest.mark.parametrize("name", ["row_sums", "column_sums", "recurrence", "decode"])
def test_a_loop_without_dots_fills_a_ring(name):
    plan = usual_plan(KERNELS / "streams.tile", "--kernel", name)
    assert count(plan, "ring_wait") == count(plan, "ring_begin") > 0


def test_a_row_that_is_read_twice_is_left_to_the_cache():
    plan = usual_plan(KERNELS / "streams.tile", "--kernel", "rms_norm")
    assert count(plan, "ring_wait") == 0 and re.search(r"bf16\[\d+\] = for ", plan)


STREAM = """kernel k(x: mut f32[M, N], limit: f32) -> (y: f32[N]) grid(cdiv(N, 512)) {{
    let mut acc = zeros([512], f32);
    for r in range(M) {{
        {body}
    }}
    store(y, [bid(0)], acc);
}}"""
ROW = "acc += load(x[r], [bid(0)], [512]);"
STREAM_REASONS = {
    ROW.replace("[512]", "[512], pad = 1"): "16-byte accesses, one iteration ahead",
    ROW + " store(x[r + 1], [bid(0)], acc);": "`x` (line 4), which the kernel also writes",
    ROW + " if max(acc) > limit { break; }": "ahead: it depends on the reduction at line 4",
    "if r % 3 == 0 { " + ROW + " }": "16-byte cp.async into a ring",
    "if r % 3 == 0 { " + ROW + " if r > 7 { y[0] = 1; } }": "ahead: it is in a branch",
}


@pytest.mark.parametrize("body", STREAM_REASONS)
def test_reasons_without_dots(body, tmp_path):
    (tmp_path / "k.tile").write_text(STREAM.format(body=body))
    assert STREAM_REASONS[body] in run_tilec(tmp_path / "k.tile", *STATISTICS).stdout


def test_a_state_that_is_stored_once_does_not_spread_a_recurrence():
    plan = usual_plan(KERNELS.parent / "wild/recurrences.tile", "--kernel", "delta_rule")
    assert "warps=4" in plan


def test_a_loop_over_single_elements_loads_ahead_what_it_does_not_write(tmp_path):
    (tmp_path / "k.tile").write_text(COUNTING)
    told = run_tilec(tmp_path / "k.tile", *STATISTICS).stdout
    assert "load keys i32: 4-byte accesses, one iteration ahead" in told
    assert "load counts i32: 4-byte accesses\n" in told


@pytest.mark.parametrize("form", LONG_STEPS)
def test_long_steps_are_cut_until_enough_stages_fit(tmp_path, form):
    (tmp_path / "k.tile").write_text(with_long_steps(form))
    plan = usual_plan(tmp_path / "k.tile")
    assert "stages 4" in plan and "bf16[128, 128] = fill b" in plan


@pytest.mark.parametrize("hint, depth", [(1, 256), (2, 128), (4, 64)])
def test_steps_are_cut_only_as_far_as_a_hint_needs(hint, depth):
    plan = usual_plan(EXAMPLES / "matmul.tile", "-DBK=256", f"-Dstages={hint}")
    assert f"stages {hint}" in plan and f"bf16[128, {depth}] = fill a" in plan


@pytest.mark.parametrize(
    "hints, steps, size, stages",
    [("", 4, 64, 0), ("", 4, 16, 2), ("@stages(3)", 4, 64, 3), ("", 9, 64, 4)],
)
def test_a_short_loop_of_a_tiny_block_keeps_to_its_share(tmp_path, hints, steps, size, stages):
    (tmp_path / "k.tile").write_text(f"""@warps(1) {hints}
    kernel k(a: f16[M, K], b: f16[K, 16]) -> (c: f32[M, 16]) grid(cdiv(M, 16)) {{
        let mut acc = zeros([16, 16], f32);
        for k in range({steps}) {{
            acc += dot(load(a, [bid(0), k], [16, {size}]), load(b, [k, 0], [{size}, 16]));
        }}
        store(c, [bid(0), 0], acc);
    }}""")
    found = re.findall(r"stages (\d)", usual_plan(tmp_path / "k.tile"))
    assert found[:1] == [str(stages)] * (stages > 0)


@pytest.mark.parametrize("size, has_ring", [(2048, True), (16384, False)])
def test_tiles_that_fill_a_multiprocessor_take_its_registers(tmp_path, size, has_ring):
    (tmp_path / "k.tile").write_text(f"""
    kernel k(p: f32[M, N], q: f32[M, N]) -> (y: f32[M]) grid(M) {{
        let mut total = 0.0 as f32;
        for j in range(cdiv(N, {size})) {{
            total += sum(load(p[bid(0)], [j], [{size}]) * load(q[bid(0)], [j], [{size}]));
        }}
        y[bid(0)] = total;
    }}""")
    plan = usual_plan(tmp_path / "k.tile")
    assert (count(plan, "ring_wait") > 0, "spends_registers" in plan) == (has_ring, not has_ring)


@pytest.mark.parametrize("kernel", ["with_if", "with_continue"])
def test_the_next_iteration_is_found_before_the_exponentials(kernel):
    plan = usual_plan(KERNELS / "attention_loops.tile", "--kernel", kernel)
    steady = plan.split("// consumers")[1].split("index 1")[1]
    assert steady.index("= loop") < steady.index("exp2")
