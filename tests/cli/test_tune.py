"""`tilec tune`, and what later commands make of its winners."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

AXPY = """
kernel axpy<TILE = 1024, BLOCKS = 1>(x: f32[N], y: mut f32[N], alpha: f32 = 1.0)
    grid(BLOCKS * cdiv(N, TILE))
{
    let i = bid(0);
    store(y, [i], alpha * load(x, [i], [TILE]) + load(y, [i], [TILE]));
}
"""
SLOW = """
kernel slow<DELAY = 10000>(x: f32[N]) -> (y: f32[]) grid(1) {
    let mut total = x[0];
    for i in range(DELAY) {
        total = total * 0.5 + 1;
    }
    y[] = where(total > 1000, 0, 1);
}
"""
TUNE_SLOW = ("tune", "slow.tile", "N=9", "--try", "DELAY=1")
WINNER = "with the stored winner of tuning: DELAY=1\n"


@pytest.fixture
def command(tilec, gpu):
    Path("axpy.tile").write_text(AXPY)
    Path("slow.tile").write_text(SLOW)
    variables = {"TILE_TUNING_DIR": tilec.folder / "winners"}
    return lambda *words, **options: tilec(*words, on=gpu, variables=variables, **options)


def records():
    return list(Path("winners").glob("*/*"))


@pytest.mark.parametrize("verb", ["run", "bench", "tune"])
def test_an_empty_grid_hides_no_compile_error(command, verb):
    arguments = ["axpy.tile", "N=1000", "TILE=0"]
    wanted = command("run", *arguments, "--device=cpu", status=1).stderr
    assert "error" in wanted
    assert wanted in command(verb, *arguments, status=1).stderr
    assert not records()


def test_a_comma_in_parentheses_is_part_of_a_value(command):
    text = command("tune", "axpy.tile", "N=1000", "--try", "TILE=min(64, 96), 32").stdout
    assert text.count(" us ") == 3 and "dropped" not in text


def test_a_candidate_that_does_nothing_is_dropped(command):
    tune = ["tune", "axpy.tile", "N=1000", "alpha=0", "--try"]
    assert "dropped  TILE=0: axpy.tile:6:" in command(*tune, "TILE=0,64").stdout
    assert "dropped  BLOCKS=0: its grid is empty" in command(*tune, "BLOCKS=0").stdout
    assert "y: verified" in command("run", "axpy.tile", "N=1000", "--verify").stdout


@pytest.mark.parametrize(
    ("dtype", "base", "words"),
    [
        ("i64", "(1 << 60)", f"holds {2**60 + 1} where it should hold {2**60}"),
        ("f64", "1e6", "holds 1000001 where it should hold 1e+06"),
    ],
)
def test_a_difference_is_shown_with_all_its_digits(command, dtype, base, words):
    source = f"kernel k<ERROR = 0>() -> (y: {dtype}[]) grid(1) {{ y[] = {base} + ERROR; }}"
    assert words in command("tune", "-", "--try", "ERROR=1", input=source).stdout


def test_tuning_on_an_empty_grid_stores_nothing(command):
    assert command("tune", "axpy.tile", "N=0").stdout.endswith("best: defaults\n")
    assert not records()


def test_a_stored_winner_with_no_blocks_is_passed_over(command):
    tune = ["tune", "axpy.tile", "N=1000", "--try", "TILE=0"]
    command(*tune)
    (entry,) = records()
    record = entry.read_bytes().split(b"\n", 1)[1] + b"define TILE 0\n"
    checksum = hashlib.sha256(bytes.fromhex(entry.name) + record).hexdigest()
    entry.write_bytes(f"tile-cache 1 {checksum}\n".encode() + record)
    text = command("run", "axpy.tile", "N=1000", "--verify", "--stats").stdout
    assert "y: verified" in text and "winner" not in text
    assert "dropped  TILE=0" in command(*tune).stdout


def test_a_failed_command_stores_nothing(command):
    command(*TUNE_SLOW, "--out", "y=absent/y.npy", status=1)
    assert not records()


def test_a_report_that_is_lost_stores_nothing(command):
    with Path("/dev/full").open("w") as full:
        command(*TUNE_SLOW, status=1, capture_output=False, stdout=full)
    assert not records()


def test_reports_are_of_what_runs(command):
    assert "DELAY = 1>" in command(*TUNE_SLOW, "--stats").stdout
    for words in ["run", "--stats"], ["bench"]:
        text = command(*words, "slow.tile", "N=9").stdout
        assert WINNER in text and "DELAY = 1>" in text and "DELAY = 10000" not in text
        text = command(*words, "slow.tile", "N=9", "--grid=1").stdout
        assert WINNER not in text and "DELAY = 10000>" in text


def test_only_force_measures_again(command):
    texts = [command(*TUNE_SLOW, *words).stdout for words in ([], [], ["--force"])]
    assert [text.count(" us ") for text in texts] == [2, 0, 2]
    assert all(text.endswith("best: DELAY=1\n") for text in texts)
    assert "--force" in texts[1]


@pytest.mark.parametrize(
    ("rows", "value"),
    [
        (8, "where(r == 3, -1e9, s)"),
        (8, "where(r < 2, s, -1e9 * r)"),
        (64, "s + where(r < 8, 0, -1e9) + where(r < 30, 0, -1e9)"),
    ],
)
def test_a_sentinel_hides_no_difference(command, rows, value):
    source = """kernel k<BK = 16>(x: f32[M, K]) -> (y: f32[M]) grid(M) {
        let mut s = 0.0;
        for k in range(K / BK) { s += sum(load(x[bid(0)], [k], [BK])); }
        let r = bid(0);
        y[r] = VALUE;
    }""".replace("VALUE", value)
    np.save("x.npy", np.ones((rows, 2000), np.float32))
    text = command("tune", "-", "x=x.npy", "--try", "BK=1024", input=source).stdout
    assert "dropped  BK=1024: its result differs: y holds 1024 where it should hold 2" in text
