"""A fixed set of random programs on each device, and tests of the generator's own tools."""

import re
import zlib

import pytest

from fuzz import Array
from fuzz.compare import check, describe_difference
from fuzz.generate import generate
from fuzz.shrink import shrink
from harness import run_tilec


def check_program(device, number):
    seed = zlib.crc32(device.name.encode()) % 1000 * 1000 + number
    failure = check(device, generate(seed))
    assert not failure, (
        f"{failure.detail}\nTo shrink it: make fuzz FUZZ='{seed} --devices {device.name}'"
    )


@pytest.mark.devices("sim*", "gpu*")
@pytest.mark.parametrize("number", range(60))
def test_random_program(device, number):
    check_program(device, number)


@pytest.mark.thorough
@pytest.mark.devices("sim-sm*", "gpu-sm*")
@pytest.mark.parametrize("number", range(62, 92, 5))
def test_random_loop_of_dots_for_each_family(device, number):
    check_program(device, number)


def test_programs_cover_the_language():
    text = "".join(generate(seed).source() for seed in range(600))
    words = """load load_at store store_at store_add store_add_at gather scatter inside transpose
        permute atomic_add atomic_max atomic_cas atomic_xchg atomic_load reshape broadcast cat stack
        take_along where sum prod argmax any reduce scan cumsum dot bitcast sort topk print assert
        for while break continue return else @unroll @warps @stages @fast tf32 f8e4m3 u64
        view stride"""
    assert not set(words.split()) - set(re.findall(r"[@\w]+", text))


@pytest.mark.parametrize(
    "arch, mark, least",
    [("sm_90a", "produce", 24), ("sm_120", "produce", 12), ("sm_80", "stages", 8)],
)
def test_loops_of_dots_reach_the_pipelines(arch, mark, least, tmp_path):
    def is_pipelined(seed):
        (tmp_path / "k.tile").write_text(generate(seed).source())
        result = run_tilec(tmp_path / "k.tile", "--arch", arch, "--emit", "gpu-ir", "-o", "-")
        assert result.returncode == 0, result.stderr
        return mark in re.search(r"\d+ threads.*", result.stdout)[0]

    assert sum(map(is_pipelined, range(2, 150, 5))) >= least


def test_crowded_programs_reach_exchanges_in_rounds(tmp_path):
    def takes_rounds(seed):
        (tmp_path / "k.tile").write_text(generate(seed).source())
        result = run_tilec(tmp_path / "k.tile", "--arch", "sm_80", "--emit", "gpu-ir", "-o", "-")
        return " rounds=" in result.stdout

    assert sum(map(takes_rounds, range(41, 5000, 50))) >= 5


def test_shrinking_keeps_only_what_fails():
    def fails(program):
        return "cumsum(" in program.source()

    programs = [program for program in map(generate, range(100)) if fails(program)]
    largest = max(programs, key=lambda program: len(program.source()))
    small = shrink(largest, fails)
    assert fails(small)
    assert len(small.body) == 2  # the operand's load, and the scan
    assert not small.attributes


def test_one_wrong_element_is_seen():
    array = Array("bf16", (5, 7), "any", "strided")
    changed = array.make()
    assert describe_difference("a", array, changed, array.make()) is None
    changed[3, 2] = 100
    assert "(3, 2): 100" in describe_difference("a", array, changed, array.make())
