"""Where a kernel waits for the launch before it, and where it admits the next."""

import itertools
import re

import pytest

from harness import EXAMPLES, run_tilec

WAIT, ADMIT = "griddepcontrol.wait", "griddepcontrol.launch_dependents"


def ptx_of(source, arch="sm_90a"):
    result = run_tilec("-", "--arch", arch, "--entries", "usual", "-o", "-", input=source)
    assert result.returncode == 0, result.stderr
    return result.stdout


def steps(body):
    source = f"""@warps(4) kernel k(x: f32[N], flag: mut i32[], n: int) -> (y: f32[N]) grid(2) {{
        {body} }}"""
    found = re.findall(rf"{WAIT}|{ADMIT}|\b(?:ld|st|atom)(?=[.\w]*\.global)", usual(ptx_of(source)))
    return [step for step, _ in itertools.groupby(found)]


def usual(ptx):
    return ptx.split("$usual(")[1].split(".entry")[0]


COPY = "store(y, [bid(0)], load(x, [bid(0)], [512]));"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (COPY, [WAIT, ADMIT, "ld", "st"]),
        (f"if n > 0 {{ {COPY} }}", [WAIT, ADMIT, "ld", "st"]),
        (f"while atomic_add(flag, [], 1) < n {{}} {COPY}", [WAIT, "atom", ADMIT, "ld", "st"]),
    ],
)
def test_it_waits_first_and_admits_after_its_loops(body, expected):
    assert steps(body) == expected


def test_each_role_waits_after_the_set_up_and_only_the_last_turn_admits():
    ptx = usual(ptx_of((EXAMPLES / "matmul.tile").read_text()))
    assert max(ptx.rindex("mbarrier.init"), ptx.rindex("prefetch.tensormap")) < ptx.index(WAIT)
    assert ptx.count(WAIT) == 2
    assert ptx.count(ADMIT) == 1 and re.search(rf"@%p\d+ {ADMIT}", ptx)


def test_the_wait_is_a_loop_that_loads_cannot_rise_above():
    ptx = usual(ptx_of((EXAMPLES / "add.tile").read_text()))
    label = re.findall(r"^(\$\w+):", ptx[: ptx.index(WAIT)], re.MULTILINE)[-1]
    assert re.search(rf"bra\s+{re.escape(label)};", ptx[ptx.index(WAIT) : ptx.index("ld.global")])


@pytest.mark.parametrize(("arch", "waits"), [("sm_89", False), ("sm_90", True), ("sm_120", True)])
def test_the_manifest_says_whether_it_waits(arch, waits):
    ptx = ptx_of((EXAMPLES / "add.tile").read_text(), arch)
    assert (" waits" in ptx) == (WAIT in ptx) == waits
