"""That the code for sorts, selections and short rows stays as small as their work."""

import re

import pytest

from harness import EXAMPLES, run_tilec


def ptx_of(body):
    source = f"@warps(4) kernel k(x: f32[M, 65536]) -> (y: f32[M, 65536]) grid(1) {{ {body} }}"
    result = run_tilec("-", "--arch", "sm_90a", "--entries", "usual", "-o", "-", input=source)
    assert result.returncode == 0, result.stderr
    return result.stdout.split(".entry k$usual")[1].split(".entry")[0]


def test_a_long_sort_has_one_exchange_for_each_bit():
    ptx = ptx_of("store(y[0], [0], sort(load(x[0], [0], [1024]) as i32));")
    assert ptx.count("shfl.sync") == 5 * 8


def test_topk_of_a_long_row_does_not_copy_it():
    ptx = ptx_of("store(y[0], [0], topk(load(x[0], [0], [16384]), 50)[0]);")
    assert ptx.count("st.shared") < 16


def test_short_rows_are_reduced_by_eight_lanes_each():
    ptx = ptx_of("store(y, [0, 0], max(load(x, [0, 0], [16, 128]), axis = 1, keepdims = true));")
    assert ptx.count("shfl.sync") == 3


def test_a_loop_does_not_divide_by_what_it_keeps():
    ptx = ptx_of("for i in range(1000) { y[0, (i as u32) / (M as u32)] = i; }")
    assert ptx.count("div.u32") == 1
    assert ptx.index("div.u32") < ptx.index("$L__BB0_1:") < ptx.index("st.global")


def test_a_formula_with_a_division_is_finished_a_few_elements_at_a_time():
    ptx = ptx_of("""let t = load(x[0], [0], [4096]);
        store(y[0], [0], t / (1 + exp(t)) * load(x[1], [0], [4096]));""")
    assert ptx.rindex("ld.global") < ptx.index("div.rn.f32") < ptx.rindex("ex2.approx")


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("name", ["attention", "softmax"])
def test_ignoring_nan_changes_only_the_instruction(name, arch):
    def opcodes(source):
        result = run_tilec("-", "--arch", arch, "--entries", "usual", "-o", "-", input=source)
        return re.findall(r"^\s+(?:@\S+ )?([a-z][\w.]*)\s.*;$", result.stdout, re.MULTILINE)

    source = (EXAMPLES / f"{name}.tile").read_text()
    ignoring = re.sub(r"\bmax\(([^)]*)\)", r"max(\1, ignore_nan = true)", source)
    expected = [opcode.replace(".NaN", "") for opcode in opcodes(source)]
    assert "max.f32" in expected
    assert opcodes(ignoring.replace("maximum", "fmax")) == expected


@pytest.mark.parametrize(
    "value",
    [
        "bitcast(load(x, [0, 0], [16, 64]), i8)",
        "bitcast(load(x, [0, 0], [3, 512]), f16)",
        "bitcast(load(x, [0, 0], [16, 256]) as i8, i32)",
        "bitcast(load(x, [0, 0], [16, 256]) as f16, f32)",
    ],
)
def test_a_change_of_width_moves_nothing_between_threads(value):
    ptx = ptx_of(f"store(y, [0, 0], {value});")
    assert "st.global" in ptx
    assert not re.search(r"st\.shared|shfl", ptx)


def test_bytes_of_a_word_become_halves_two_at_a_time():
    ptx = ptx_of("store(y, [0, 0], bitcast(load(x, [0, 0], [16, 64]), i8) as f16);")
    assert ptx.count("sub.rn.f16x2") == 16


def test_neighbours_share_a_lookup():
    ptx = ptx_of("""let i = arange(512);
        store(y[0], [0], load(x[0], [0], [512]) * gather(x[1], [i / 4]));""")
    assert len(re.findall(r"ld\.global", ptx)) == 2


def test_a_histogram_counts_in_shared_memory():
    ptx = ptx_of("store(y[0], [0], histogram(load(x[0], [0], [1024]) as i32, 256) as f32);")
    assert ptx.count("red.relaxed.cta.shared") == 8 and "shfl.sync" not in ptx


def test_a_clamped_float_index_needs_no_check():
    body = "store(y[0], [0], gather(x[1], [{} as int]));"
    tile = "load(x[0], [0], [512])"
    plain, clamped = (ptx_of(body.format(each)) for each in (tile, f"clamp({tile}, 0, 255)"))
    assert plain.count("setp") >= clamped.count("setp") + 4
