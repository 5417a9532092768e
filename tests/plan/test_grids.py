"""What kernels keep when they have effects, or their own loop over the tiles."""

import re

import pytest
from cases.test_grids import (
    ENDINGS,
    LAST_WRITER,
    PRODUCT,
    TICKETED_ROWS,
    WALKING_ATTENTION,
    WALKS,
    split_k,
)
from cases.test_pipelines import PLAIN_STEP, matmul_with

from harness import EXAMPLES, run_tilec


@pytest.fixture
def statistics(tmp_path):
    def of_usual_entry(text, *options):
        (tmp_path / "k.tile").write_text(text)
        result = run_tilec(
            tmp_path / "k.tile",
            "--arch",
            "sm_90a",
            "--stats",
            "--entries",
            "usual",
            "-o",
            "/dev/null",
            *options,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.split("any arr")[0]

    return of_usual_entry


def stores_by_tma(statistics):
    return bool(re.search(r"store [co] .*\]: TMA$", statistics, re.MULTILINE))


@pytest.mark.parametrize("ending", [*ENDINGS.values(), 'print("{}", sum(acc));'])
def test_effects_leave_the_loads_to_a_producer(statistics, ending):
    assert statistics(split_k(ending)).count("TMA into a ring") == 2


def test_a_call_on_elements_leaves_the_loads_to_a_producer(statistics):
    source = matmul_with(PLAIN_STEP, after="store(c, [i, j], acc * __nv_j0f(i as f32));")
    found = statistics("extern fn __nv_j0f(x: f32) -> f32;" + source)
    assert found.count("TMA into a ring") == 2


def test_only_a_store_that_no_atomic_publishes_goes_by_tma(statistics):
    assert not stores_by_tma(statistics(split_k(LAST_WRITER)))
    after = "if atomic_add(flags, [i, j], 1) == 0 { store(c, [i, j], acc); }"
    assert stores_by_tma(statistics(split_k(after)))
    assert not stores_by_tma(
        statistics(split_k(f"for n in range(0, K, num_blocks(0)) {{{after}}}"))
    )
    unordered = "store(c, [i, j], acc); atomic_add(flags, [i, j], 1, sync = false);"
    assert stores_by_tma(statistics(split_k(unordered)))


def test_loads_that_follow_a_ticket_still_run_ahead(statistics):
    assert statistics(TICKETED_ROWS).count("into a ring") == 2


@pytest.mark.parametrize("name", WALKS)
def test_a_walk_over_the_tiles_gets_what_the_grid_gets(statistics, name):
    plain = f"""{PRODUCT}
    kernel k(a: bf16[M, K], b: bf16[K, N]) -> (c: bf16[M, N]) grid(cdiv(M, 64), cdiv(N, 64)) {{
        store(c, [bid(0), bid(1)], product(a, b, bid(0), bid(1), 0, 1));
    }}"""
    found = statistics(WALKS[name])
    assert re.search(r"\d+ threads.*", statistics(plain))[0] in found and stores_by_tma(found)


@pytest.mark.parametrize("options", [[], ["-DD=64", "-DBM=192"]])
def test_attention_that_walks_the_tiles_gets_what_the_grid_gets(statistics, options):
    plain = statistics((EXAMPLES / "attention.tile").read_text(), *options)
    found = statistics(WALKING_ATTENTION, *options)
    assert re.search(r"\d+ threads.*", plain)[0] in found and stores_by_tma(found)


@pytest.mark.parametrize("rows, columns, shares", [(128, 256, True), (64, 128, False)])
def test_blocks_of_several_warpgroups_share_a_load_by_multicast(statistics, rows, columns, shares):
    text = statistics((EXAMPLES / "matmul.tile").read_text(), f"-DBM={rows}", f"-DBN={columns}")
    assert ("by multicast" in text) == shares


TRIANGLE = """kernel k(a: f16[M, K], c: mut f32[M, M]) grid(cdiv(M, 128), cdiv(M, 128)) {{
    if {test} {{
        let mut acc = zeros([128, {columns}], f32);
        for k in range(cdiv(K, 64)) {{
            let right = load(a, [bid(1), k], [{columns}, 64]);
            acc += dot(load(a, [bid(0), k], [128, 64]), transpose(right));
        }}
        store(c, [bid(0), bid(1)], acc);
    }}
}}"""


@pytest.mark.parametrize(("test", "waves"), [("bid(1) <= bid(0)", True), ("bid(0) < 9", False)])
def test_the_gpu_balances_the_blocks_of_a_triangle(statistics, test, waves):
    assert ("in several waves" in statistics(TRIANGLE.format(test=test, columns=128))) == waves


@pytest.mark.parametrize(("columns", "threads"), [(64, 256), (128, 384)])
def test_a_narrow_product_takes_one_warpgroup(statistics, columns, threads):
    assert f"{threads} threads" in statistics(TRIANGLE.format(test="true", columns=columns))


UPDATE = """kernel k(a: f16[M, K], b: f16[K, N], c: mut f32[M, N]) grid(cdiv(M, 64)) {{
    let product = dot(load(a, [bid(0), 0], [64, {k}]), load(b, [0, 0], [{k}, 128]));
    store(c, [bid(0), 0], load(c, [bid(0), 0], [64, 128]) + product);
}}"""


@pytest.mark.parametrize(("k", "has_producer"), [(16, False), (128, True)])
def test_a_lone_dot_has_a_producer_only_for_much_of_its_data(statistics, k, has_producer):
    assert ("produce)" in statistics(UPDATE.format(k=k))) == has_producer


def test_no_producer_copies_single_elements(statistics):
    source = """kernel k(a: f16[_], K: i32) -> (c: f32[64, 64]) grid(1) {
        let mut acc = zeros([64, 64], f32);
        for k in range(K) {
            let tile = gather(a, [k + 3 * arange(64)[:, none] + 999 * arange(64)]);
            acc += dot(tile, tile);
        }
        store(c, [0, 0], acc);
    }"""
    assert "produce)" not in statistics(source)


def test_a_block_prefetches_only_what_its_neighbours_do_not_load(statistics):
    text = statistics("""kernel k(x: f32[M, 1024], bias: f32[_, 1024]) -> (y: f32[M, 1024])
        grid(M) {
        let row = load(x[bid(0)], [0], [1024]) + load(bias[bid(0) / 100], [0], [1024]);
        store(y[bid(0)], [0], row / sum(row));
    }""")
    assert "prefetch x" in text and "prefetch bias" not in text


def test_a_gather_has_vectors_along_whichever_axis_is_contiguous(statistics):
    text = statistics("""kernel k(x: f16[4096]) -> (y: f16[16, 64]) grid(1) {
        let e, n = arange(64)[:, none], arange(16);
        store(y, [0, 0], transpose(gather(x, [e / 8 * 128 + n * 8 + e % 8])));
    }""")
    assert "load x f16[64, 16]: 16-byte" in text
