"""That dots beside the large 16-bit ones keep their data in registers, and read it once."""

import re

import pytest
from cases.test_small_dots import DECODE, DOTS, SCALED, SCALINGS
from plan.test_paths import count, plan_of, usual_plan

from harness import PTXAS, run_tilec


@pytest.mark.parametrize("scaling", SCALINGS)
def test_a_wide_product_is_scaled_strip_by_strip(scaling, tmp_path):
    plan = plan_of(SCALED.format(step=SCALINGS[scaling]), tmp_path, "T=f8e4m3 BM=128 BN=256")
    assert re.search(r"promotes followers=\d", plan)
    assert "f32[4] = load columns" in plan


def test_a_scale_that_comes_through_a_ring_leaves_the_strips(tmp_path):
    source = SCALED.format(step=SCALINGS["in turn"]).replace("rows: f32[M, _]", "rows: f32[_, M]")
    source = source.replace("load(rows, [i, k], [BM, 1])", "load(rows[k], [i], [BM])[:, none]")
    plan = plan_of(source, tmp_path, "T=f8e4m3 BM=128 BN=256")
    assert "= fill rows" in plan and re.search(r"promotes followers=\d", plan)


def test_scales_are_loaded_ahead():
    plan = usual_plan(DOTS, "--kernel", "block_scaled_square")
    assert plan.count("is_ahead") == 2


@pytest.mark.skipif(not PTXAS, reason="needs ptxas")
@pytest.mark.parametrize(("name", "tile"), [("block_scaled", "BN"), ("block_scaled_square", "BM")])
def test_block_scaled_products_do_not_spill(name, tile):
    options = ["--kernel", name, f"-D{tile}=256", "--arch", "sm_90a", "--entries", "usual"]
    usual = run_tilec(DOTS, *options, "--stats", "-o", "/dev/null").stdout.split("\n\n")[0]
    assert " 0 bytes spilled" in usual and "one at a time" not in usual


@pytest.mark.parametrize("types", ["T=f8e4m3 S=f8e4m3", "T=tf32 S=f32 BN=64"])
def test_scores_stay_in_registers(types):
    defines = (f"-D{each}" for each in types.split())
    plan = usual_plan(DOTS, "--kernel", "attention_in", "--entries", "v.T", *defines)
    assert count(plan, "relayout") and not count(plan, "to_shared") and not count(plan, "barrier")


def test_a_complex_product_is_one_loop():
    plan = usual_plan(DOTS, "--kernel", "fft")
    assert count(plan, "dot") == 12 and "followers=3" in plan
    assert "skew_bytes" in plan


@pytest.mark.parametrize(("rows", "is_shared"), [(16, True), (64, False)])
def test_warps_do_not_each_repeat_a_few_rows_of_scores(rows, is_shared, tmp_path):
    assert bool(count(plan_of(DECODE, tmp_path, f"M={rows}"), "to_shared")) == is_shared
