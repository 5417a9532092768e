"""Autotuning, from Python and from the command."""

import contextlib
import ctypes
import gc
import io
import os
import pty
import subprocess

import numpy as np
import pytest
from python.support import example, kernel, on_gpus, on_host, python, tilec

from harness import assert_equal, environment, integers, random, run_tilec

# Far slower with a higher DELAY, on the simulator and on a GPU. `seen` tells which one ran, in a
# way that tuning takes for rounding.
SLOW = """
@tune(DELAY = [1, 30000])
kernel slow<DELAY = 10000, EVEN = false>(x: f32[N]) -> (seen: f32[])
    grid(1)
    require(!EVEN || N % 2 == 0)
{
    let mut total = x[0];
    for i in range(DELAY) {
        total = total * 0.5 + 1;
    }
    seen[] = where(total > 1000, 0, 1000.0 + DELAY / 1e6);
}
"""


def delay_of(seen):
    return min([1, 10000, 30000], key=lambda delay: abs(seen.item() - 1000 - delay / 1e6))


def ones(size):
    return tilec.to_device(np.ones(size, np.float32))


@on_gpus
def test_the_winner_serves_the_arguments_it_was_checked_on(target):
    slow = kernel(SLOW, cache=False)
    assert delay_of(slow(ones(100))) == 10000
    tuning = slow.tune(ones(100))
    assert tuning.best == {"DELAY": "1"} and delay_of(tuning.result) == 1
    assert [trial.constants for trial in tuning.trials] == [{}, {"DELAY": "1"}, {"DELAY": "30000"}]
    assert tuning.microseconds == min(trial.microseconds for trial in tuning.trials)

    assert [delay_of(slow(ones(size))) for size in (99, 100, 101)] == [10000, 1, 10000]
    assert delay_of(slow(ones(100), DELAY=30000)) == 30000
    assert delay_of(slow(ones(100), grid=1)) == 10000

    again = slow.tune(ones(99))
    assert again.trials == () and again.best == tuning.best and delay_of(again.result) == 1
    assert delay_of(slow(ones(99))) == 1
    assert len(slow.tune(ones(99), force=True).trials) == 3
    other = slow.tune(ones(99), candidates=[{"DELAY": 30000}])
    assert other.best == {} and delay_of(other.result) == delay_of(slow(ones(99))) == 10000


@on_gpus
def test_scalars_strides_alignment_and_overlap_count(target):
    source = SLOW.replace("f32[N])", "f32[N], out: mut f32[N], scale: f32 = 0)")
    slow, memory = kernel(source, cache=False), ones(64)

    def view(start, step=1):
        return target.array(memory.address + 4 * start, "f32", [8], [step])

    slow.tune(view(0, 2), view(32))
    assert delay_of(slow(view(4, 2), view(48), 0.0)) == 1
    assert delay_of(slow(view(0, 2), view(32), 1.0)) == 10000
    assert delay_of(slow(view(0, 3), view(32))) == 10000
    assert delay_of(slow(view(1, 2), view(32))) == 10000
    assert delay_of(slow(view(0, 2), view(8))) == 10000


@on_gpus
def test_a_class_winner_that_refuses_the_arguments_is_passed_over(target):
    slow, candidates = kernel(SLOW, cache=False), {"DELAY": 1, "EVEN": True}
    slow.tune(ones(100), candidates=candidates)
    assert slow.tune(ones(99), candidates=candidates).best == {}
    assert [delay_of(slow(ones(size))) for size in (99, 100)] == [10000, 1]


@on_gpus
def test_a_fixed_parameter_keeps_its_value(target):
    candidates = {"DELAY": [1, 2], "warps": [1, 2], "stages": [1]}
    tuning = kernel(SLOW, cache=False).tune(ones(1), DELAY=3, warps=1, candidates=candidates)
    assert [trial.constants for trial in tuning.trials] == [{}, {"stages": "1"}]


@on_gpus
def test_the_callers_data_changes_exactly_once(target):
    saxpy, x = example("basics/saxpy.tile", cache=False).saxpy, integers(300, "f32")
    y = tilec.to_device(np.concatenate([x, x]))
    # Every other element, backwards, and as both the input and the output.
    odd = target.array(y.address + 4 * 599, "f32", [300], [-2])
    tuning = saxpy.tune(2, odd, odd, candidates={"TILE": [64, 256]})
    assert [trial.problem for trial in tuning.trials] == [None] * 3
    assert_equal(y.to_numpy(), np.concatenate([x, x]) * np.tile([1, 3], 300))
    assert len(saxpy.tune(2, y, y).trials) == 5


@on_gpus
def test_bad_candidates_are_dropped_and_reported(target):
    source = """kernel k<T = f32, TILE = 64, BLOCKS = 2>(x: T[N]) -> (y: T[N] = 0)
        grid(BLOCKS) require(BLOCKS < 9)
    {
        assert(BLOCKS != 3, "three");
        store(y, [bid(0)], load(x, [bid(0)], [TILE]));
    }"""
    problems = {
        "error": {"TILE": 2**21},
        "y holds 0 where": {"BLOCKS": 1},
        "three": {"BLOCKS": 3},
        "BLOCKS < 9": {"BLOCKS": 9},
    }
    for dtype in "f32", "bf16", "i32":
        x = integers(65, dtype, 1, 5)
        tuning = kernel(source, cache=False).tune(tilec.to_device(x), candidates=problems.values())
        assert tuning.best == {}
        assert_equal(tuning.result.to_numpy(), x)
        for trial, text in zip(tuning.trials[1:], problems, strict=True):
            assert text in trial.problem and trial.microseconds is None and text in str(tuning)

    broken = kernel(source.replace("BLOCKS = 2", "BLOCKS = 3"), cache=False)
    assert broken.tune(ones(65), candidates={"BLOCKS": [2]}).best == {"BLOCKS": "2"}
    # That winner was never compared with the default, and so is not kept.
    with pytest.raises(tilec.KernelAssertionError):
        broken(ones(65)).to_numpy()
    with pytest.raises(tilec.KernelAssertionError):
        broken.tune(ones(65), candidates={"TILE": [32]})


@on_gpus
def test_a_result_that_holds_the_answer_hides_no_gap(target):
    source = """kernel k<BLOCKS = 2>(x: f32[N]) -> (y: f32[N]) grid(BLOCKS) {
        store(y, [bid(0)], load(x, [bid(0)], [64]));
    }"""
    tuning = kernel(source, cache=False).tune(ones(128), ones(128), candidates={"BLOCKS": [1]})
    assert tuning.best == {} and "differs" in tuning.trials[1].problem


@on_gpus
def test_emit_gives_the_winner(target):
    slow = kernel(SLOW, cache=False)
    slow.tune(ones(100))
    spec = tilec.ArraySpec((100,), "f32")
    assert "stored winner of tuning: DELAY=1\n" in slow.emit("stats", spec)
    assert "winner" not in slow.emit("stats", spec, grid=1)


@on_gpus
def test_another_order_of_sums_is_no_difference(target):
    matvec = example("basics/matvec.tile", cache=False).matvec
    for dtype in "f64", "f32", "bf16":
        a, x = tilec.to_device(random((16, 300), dtype)), tilec.to_device(random(300, dtype))
        tuning = matvec.tune(a, x, BM=8, candidates={"BN": [32]})
        assert [trial.problem for trial in tuning.trials] == [None, None]


@on_gpus
def test_what_cannot_be_tuned(target):
    add, x = example("add.tile", arch="sm_80").add, ones(8)
    for candidates in [], {"TILE": []}, [1], {"TILES": [1]}:
        with pytest.raises(tilec.ArgumentError, match="candidates|TILES"):
            add.tune(x, x, candidates=candidates)
    with pytest.raises(tilec.ArgumentError, match="extent 0"):
        add.tune(x, ones(9))
    with pytest.raises(tilec.ArgumentError, match="not device memory"):
        add.tune(x, x, target.array(np.ones(8).ctypes.data, "f32", [8]))
    with pytest.raises(tilec.UnsupportedError, match="PTX"):
        tilec.load_ptx(add.emit()).add.tune(x, x)


@on_host
def test_tuning_on_the_host_is_a_plain_call(target):
    with pytest.warns(tilec.TileWarning, match="was not tuned: .* on the host") as caught:
        tuning = kernel(SLOW).tune(random(1))
    assert caught[0].filename == __file__
    assert delay_of(tuning.result) == 10000 and tuning[1:] == ({}, None, ())
    with pytest.warns(tilec.TileWarning, match="was not tuned"):
        assert kernel(SLOW).tune(random(1), candidates={"warps": [2, 4]}).best == {}
    with pytest.raises(tilec.Error, match="wraps.*did you mean `warps`"):
        kernel(SLOW).tune(random(1), candidates={"wraps": [2, 4]})


@on_gpus
def test_progress_shows_only_on_a_terminal(target):
    for is_terminal in False, True:
        with contextlib.redirect_stderr(io.StringIO()) as output:
            output.isatty = lambda answer=is_terminal: answer
            kernel(SLOW, cache=False).tune(ones(1), DELAY=1, candidates={"warps": [1]})
        for phase in "compiling", "checking 1/2", "timing 0/":
            assert (f"tuning slow: {phase}" in output.getvalue()) == is_terminal


@pytest.mark.devices("sim90")
def test_a_failure_of_any_driver_call_leaks_nothing(target):
    simulator = ctypes.CDLL("libcuda.so.1")
    slow, x, seen = kernel(SLOW, cache=False), ones(1), tilec.DeviceArray((), "f32")
    options = {"DELAY": 1, "candidates": {"warps": [1]}, "force": True}
    slow.tune(x, seen, **options)
    gc.collect()
    live, failures = simulator.tile_sim_live_objects(), 0
    for call in range(1, 90):
        simulator.tile_sim_fail_call(ctypes.c_long(call))
        try:
            slow.tune(x, seen, **options)
        except tilec.Error:
            failures += 1
        finally:
            simulator.tile_sim_fail_call(ctypes.c_long(0))
        assert simulator.tile_sim_live_objects() == live, call
    assert failures > 30


@on_gpus
def test_the_command_and_python_share_their_winners(device, tmp_path):
    (tmp_path / "slow.tile").write_text(SLOW)
    simulate, cache = device.setting.simulate, {"TILE_TUNING_DIR": tmp_path / "winners"}
    script = f"""if True:
        import numpy, tilec
        slow = tilec.load({str(tmp_path / "slow.tile")!r}, line_info=True).slow
        print(slow(tilec.to_device(numpy.ones(100, "f"))).item())
    """

    def delay_in_a_new_process(**variables):
        return delay_of(np.float32(python("-c", script, simulate=simulate, **cache, **variables)))

    child = run_tilec(
        "tune", "slow.tile", "N=100", cwd=tmp_path, env=environment(simulate, **cache)
    )
    assert (child.returncode, child.stderr) == (0, "")
    assert child.stdout.count(" us ") == 3 and child.stdout.endswith("best: DELAY=1\n")
    assert delay_in_a_new_process() == 1
    assert delay_in_a_new_process(TILE_CACHE=0) == 10000
    for path in filter(os.path.isfile, (tmp_path / "winners").rglob("*")):
        path.write_bytes(path.read_bytes().replace(b"define DELAY 1", b"define DELAY 7"))
    assert delay_in_a_new_process() == 10000


@on_gpus
def test_the_commands_options(device, tmp_path):
    (source := tmp_path / "slow.tile").write_text(SLOW)
    options = {"simulate": device.setting.simulate}
    tries = ["--try", "DELAY=1,nonsense", "--try", "EVEN=true,false"]
    out = ["--verify", "--out", f"seen={tmp_path}/seen.npy"]
    child = run_tilec("tune", source, "N=3", "--force", *tries, *out, **options)
    assert (child.returncode, child.stderr) == (0, "")
    assert child.stdout.count("dropped") == 3 and "best: DELAY=1 EVEN=false\n" in child.stdout
    assert delay_of(np.load(tmp_path / "seen.npy")) == 1
    for wrong, status in (
        (["--device", "cpu"], 2),
        (["--try", "X=1"], 1),
        (["--try", "DELAY=1,"], 2),
    ):
        assert run_tilec("tune", source, "N=3", *wrong, **options).returncode == status

    terminal, theirs = pty.openpty()
    output = {"capture_output": False, "stdout": subprocess.DEVNULL, "stderr": theirs}
    run_tilec("tune", source, "N=3", "DELAY=1", "--force", **options, **output)
    os.close(theirs)
    assert b"tuning slow: compiling" in os.read(terminal, 4096)
    os.close(terminal)
