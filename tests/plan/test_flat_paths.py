"""The paths that offsets made by hand take, for the launch at hand."""

import re

import pytest
from cases.test_flat import CONVOLUTION, FLAT
from cases.test_streams import IN_PLACE, ROWS_IN_PLACE

pytestmark = pytest.mark.devices("sim90")


def emit(target, source, name, stage, arguments, parameters):
    """A tuple stands for a bf16 array of that shape."""
    import tilec  # only the worker has it

    given = [tilec.ArraySpec(x, "bf16") if isinstance(x, tuple) else x for x in arguments]
    return target.kernel(source, name).emit(stage, *given, **parameters)


def plan_for(device, source, name, *arguments, stage="gpu-ir", **parameters):
    return device.call(emit, source, name, stage, arguments, parameters)


def transports(plan):
    return sorted(re.findall(r"transport=(\w+)", plan))


def matmul_plan(device, m, n, k, of_b, **parameters):
    arrays = (m * k,), (k * n,), (m * n,)
    return plan_for(device, FLAT, "matmul", *arrays, m, n, k, k, 1, *of_b, n, 1, **parameters)


@pytest.mark.parametrize("index", ["i32", "int"])
@pytest.mark.parametrize("of_b", [(4096, 1), (1, 4096)])
def test_a_matmul_by_pointers_is_planned_as_one_by_tiles(device, index, of_b):
    plan = matmul_plan(device, 4096, 4096, 4096, of_b, I=index)
    assert transports(plan) == ["tma"] * 3
    assert "128 of them produce" in plan and "kind=wgmma" in plan and " mask " not in plan


def test_rows_that_wrap_only_to_be_dropped_do_not_cost_tma(device):
    assert transports(matmul_plan(device, 4000, 4000, 4000, (4000, 1))) == ["tma"] * 3


AS_IN_C = {
    "pid / in_group": "quot(pid, in_group)",
    "pid % in_group % group_size": "rem(rem(pid, in_group), group_size)",
    "pid % in_group / group_size": "quot(rem(pid, in_group), group_size)",
    "cdiv(M, BM) - first_m": "quot(M + BM - 1, BM) - first_m",
    "GROUP * cdiv(N, BN)": "GROUP * quot(N + BN - 1, BN)",
    "range(cdiv(K, BK))": "range(quot(K + BK - 1, BK))",
    "rows % M": "rem(rows, M)",
    "columns % N": "rem(columns, N)",
}


@pytest.mark.parametrize("size", [4096, 4000])
def test_a_matmul_that_divides_as_in_c_keeps_its_plan(device, size):
    source = FLAT.read_text()
    for old, new in AS_IN_C.items():
        assert old in source
        source = source.replace(old, new)
    plan = plan_for(device, source, "matmul", *[(size * size,)] * 3, *[size] * 3, *[size, 1] * 3)
    assert transports(plan) == ["tma"] * 3
    assert not re.search(r"= (abs|quot|rem) |i(32|64) = (div|mod) ", plan)


def test_columns_that_wrap_within_a_tile_are_copied_in_vectors(device):
    source = PRODUCT.format("", "gather(a, [rows * n + (k + columns) % n])", "")
    plan = plan_for(device, source, "k", (64 * 200,), (2,), (256, 64), (64, 64), 200, 0)
    assert re.search(r"transport=async .*vector=8", plan)


def test_a_matmul_of_views(device):
    arguments = *[(1000 * 1000,)] * 3, *[1000] * 6
    assert transports(plan_for(device, FLAT, "matmul_by_views", *arguments)) == ["tma"] * 3


PRODUCT = """kernel k(a: bf16[_], ids: bf16[_], x: bf16[R, C], y: mut bf16[64, 64],
    n: i32, size: i32) grid(2, 2) {{
    let rows, columns = arange(64)[:, none], arange(64)[none, :];
    let picked = ids[bid(0)] as i32;
    {}
    let mut acc = zeros([64, 64], f32);
    for k in range(0, n, 64) {{
        acc += dot({}, load(x, [k / 64, 0], [64, 64]));
        {}
    }}
    store(y, [0, 0], acc);
}}"""
FORMS = {
    "no mask": ("", "gather(a, [k + columns + n * rows])", ""),
    "batches": ("", "gather(a, [bid(1) * 2 * size + bid(0) * size + rows * n + k + columns])", ""),
    "picked by data": ("", "gather(a, [picked * size + rows * n + k + columns])", ""),
    "advanced": ("let mut at = rows + columns * 64;", "gather(a, [at])", "at += 64 * 64;"),
    "backwards": ("", "gather(a, [rows * n + (n - 64 - k) + columns])", ""),
    "clamped": ("", "gather(a, [minimum(rows, n - 1) * n + k + columns])", ""),
    "a halo": (
        "",
        "gather(a, [(rows - 1) * n + k + columns], mask = rows >= 1 && k + columns < n)",
        "",
    ),
    "a view picked by data": (
        "let v = view(a, picked * size, [64, n], [n, 1]);",
        "load_at(v, [0, k], [64, 64])",
        "",
    ),
    "a view by strides": (
        "let v = view(x, 0, [R, C], [stride(x, 0), 1]);",
        "load_at(v, [k, 0], [64, 64])",
        "",
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_spellings_that_get_tma(device, name):
    arrays = (4 * 64 * 256,), (2,), (256, 64), (64, 64)
    plan = plan_for(device, PRODUCT.format(*FORMS[name]), "k", *arrays, 256, 64 * 256)
    assert transports(plan).count("tma") == 3


@pytest.mark.parametrize("index", ["i32", "int"])
@pytest.mark.parametrize(
    "name, arguments",
    [
        ("softmax", [(64000,), (64000,), 16, 4000, 4000, 4000]),
        ("swiglu", [(8000,), (8000,), (8000,), 8000]),
        ("bias_relu", [(64000,), (4000,), (64000,), 16, 4000, 4000, 4000]),
    ],
)
def test_masked_rows_move_only_in_vectors(device, name, arguments, index):
    assert not re.search("(load|store) .* mask ", plan_for(device, FLAT, name, *arguments, I=index))
    ptx = plan_for(device, FLAT, name, *arguments, stage="ptx", I=index)
    assert set(re.findall(r"(?:ld|st)\.global\S*?\.(v\d\.)?b(\d+)", ptx)) == {("v4.", "32")}


def test_a_mask_with_a_run_of_its_own_keeps_vectors(device):
    source = """kernel k(x: bf16[_], ids: bf16[_], n: i32) -> (y: bf16[64, 64]) grid(1) {
        let rows = load(ids, [0], [64])[:, none] as i32;
        store(y, [0, 0], gather(x, [rows * 512 + arange(64)], mask = arange(64)[none, :] < n));
    }"""
    assert "load x bf16[64, 64]: 16-byte" in plan_for(
        device, source, "k", (4096,), (64,), 40, stage="stats"
    )


def test_tma_stores_rows_that_the_launch_keeps_from_starting_before_a_view(device):
    source = """kernel k(a: bf16[64, K], c: mut bf16[_], m: i32, n: i32) grid(2) {
        let mut acc = zeros([64, 64], f32);
        for k in range(K / 64) {
            acc += dot(load(a, [0, k], [64, 64]), load(a, [0, k + 1], [64, 64]));
        }
        store_at(view(c, 0, [m, 64], [64, 1]), [bid(0) * n, 0], acc as bf16);
    }"""
    for n, count in (100, 3), (-10, 2):
        plan = plan_for(device, source, "k", (64, 512), (64 * 200,), 200, n)
        assert transports(plan).count("tma") == count


@pytest.mark.parametrize(("numbers", "is_ahead"), ROWS_IN_PLACE)
def test_rows_that_are_changed_in_place_are_loaded_ahead(device, numbers, is_ahead):
    source = IN_PLACE.format(rows="12").replace("f32", "bf16")
    statistics = plan_for(device, source, "k", (8192,), *numbers, stage="stats")
    assert ("does not load `x` ahead" not in statistics) == is_ahead


def test_indices_of_64_bits_hold_no_registers_in_a_loop_of_dots(device):
    source = """kernel k(a: bf16[64, K], ends: bf16[2], c: mut bf16[_]) grid(1) {
        let rows = ends[0] as int * 64 + arange(64)[:, none];
        let places, is_inside = rows * 4096 + arange(64), rows < ends[1] as int;
        let mut acc = zeros([64, 64], f32);
        for k in range(K / 64) {
            acc += dot(load(a, [0, k], [64, 64]), load(a, [0, k + 1], [64, 64]));
        }
        scatter(c, [places], acc as bf16, mask = is_inside);
    }"""
    plan = plan_for(device, source, "k", (64, 512), (2,), (1 << 20,), stage="gpu-ir")
    before, after = plan[plan.index("// consumers") :].split("= dot ")
    assert "i64[" not in before and "i64[" in after
    wide = re.findall(r"(%\d+): i64\[", after)
    assert not any(f"= lt {name}," in after for name in wide) and "] = lt " in after


def test_a_convolution_divides_and_multiplies_outside_its_loop(device):
    plan = plan_for(device, CONVOLUTION, "conv", (8, 56, 56, 256), (9 * 256, 256))
    assert transports(plan) == ["async", "tma", "tma"]
    assert not re.search(r"[iu]64(\[.*\])? = (div|mod) ", plan)
    loop = re.search(r"^ +for .*?ring_commit", plan, re.MULTILINE | re.DOTALL)[0]
    assert not re.search(r"\] = (div|mod|mul) ", loop)
