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
