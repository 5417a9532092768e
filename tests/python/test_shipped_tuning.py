"""Tuning on first use, explanations, files of winners, and chains."""

import ctypes
import gc
import pickle
import threading

import numpy as np
import pytest
from python.support import everywhere, example, kernel, on_gpus, place, tilec
from python.test_streams import capture, new_stream
from python.test_tuning import delay_of, ones

from harness import assert_equal, integers

on_simulator = pytest.mark.devices("sim90")

# `seen` tells which one ran, in a way that tuning takes for rounding.
QUICK = """
@tune(DELAY = [1])
kernel slow<DELAY = 10000>(x: f32[N], step: int = 0) -> (seen: f32[]) grid(1) {
    let mut total = x[0];
    for i in range(DELAY / 4) {
        total = total * 0.5 + 1;
    }
    seen[] = where(total > 1000, 0, (1000.0 + DELAY / 1e6) * x[0]);
}
"""

# A single split is slow, and three lose the end of a row that is longer than 96.
SPLIT = """
@tune(SPLITS = [2, 3])
kernel split<SPLITS = 1>(x: f32[N], calls: mut i32[1], scale: f32 = 1) -> (parts: f32[SPLITS])
    grid(SPLITS)
{
    let mut spin = x[0];
    for i in range(where(SPLITS == 1, 3000, where(SPLITS == 2, 1000, 0))) {
        spin = spin * 0.5 + 1;
    }
    let own = load(x, [bid(0)], [where(SPLITS == 3, 32, 128 / SPLITS)]);
    parts[bid(0)] = where(spin > 1000, 0, sum(own));
    if bid(0) == 0 {
        calls[0] += 1;
    }
}

kernel join(parts: f32[S], scale: f32 = 1) -> (total: f32[]) grid(1) {
    total[] = sum(load(parts, [0], [4])) * scale;
}

kernel first_part(parts: f32[S]) -> (total: f32[]) grid(1) {
    total[] = parts[0];
}
"""


def counter():
    return tilec.to_device(np.zeros(1, np.int32))


@on_gpus
def test_first_use_tunes_only_when_chosen(target):
    assert delay_of(kernel(QUICK, cache=False)(ones(100))) == 10000
    slow = kernel(QUICK, cache=False, tune=True)
    assert "will tune first" in slow.explain(ones(100)).why
    assert delay_of(slow(ones(100), grid=1)) == 10000
    assert slow.explain(ones(100)).reason == "untuned"
    assert [delay_of(slow(ones(size))) for size in (100, 99, 300)] == [1, 1, 1]
    assert slow.explain(ones(99)).reason == "winner"

    plain = kernel(QUICK.replace("@tune(DELAY = [1])", ""), cache=False, tune=True)
    assert delay_of(plain(ones(100))) == 10000
    assert "has no @tune" in plain.explain(ones(100)).why


@on_gpus
def test_first_use_changes_the_arrays_once_from_any_thread(target):
    split = tilec.compile(SPLIT, cache=False, tune=True).split
    x, counters = ones(100), [counter() for _ in range(4)]
    threads = [threading.Thread(target=split, args=(x, calls)) for calls in counters]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [calls.to_numpy()[0] for calls in counters] == [1] * 4
    assert split.explain(x, counters[0]).reason == "winner"


@on_gpus
def test_first_use_learns_nothing_from_a_warm_up_on_zeros(target):
    slow = kernel(QUICK, cache=False, tune=True)
    assert slow(tilec.to_device(np.zeros(100, np.float32))).item() == 0
    assert slow.explain(ones(100)).reason == "untuned"
    assert delay_of(slow(ones(100))) == 1


@on_gpus
def test_a_scalar_that_always_changes_is_not_tuned_for_ever(target):
    slow = kernel(QUICK, cache=False, tune=True)
    assert [delay_of(slow(ones(8), step)) for step in range(18)] == [1] * 16 + [10000] * 2
    assert "too often" in slow.explain(ones(8), 17).why


@on_gpus
@pytest.mark.keeps_memory("a graph may have captured a module that ran on a stream")
def test_first_use_leaves_a_capture_alone(target):
    slow, x, seen = kernel(QUICK, cache=False, tune=True), ones(100), tilec.DeviceArray((), "f32")
    arrays = target.array(x.address, "f32", [100]), 0, target.array(seen.address, "f32", [])
    with new_stream() as stream:
        with capture(stream) as replay:
            slow(*arrays, stream=stream.value)
        replay()
    assert delay_of(seen) == 10000 and delay_of(slow(x)) == 1


@on_gpus
def test_an_explanation_follows_the_launch(target):
    slow = kernel(QUICK.replace("<DELAY", "<T = f64, DELAY").replace("f32[N]", "T[N]"), cache=False)
    before = slow.explain(ones(100), warps=2)
    assert before.constants == {"T": "f32", "DELAY": "10000", "warps": "2"}
    assert before.origins == {"T": "arguments", "DELAY": "default", "warps": "fixed"}
    assert (before.reason, before.winner, before.microseconds) == ("untuned", {}, None)

    tuning = slow.tune(ones(100))
    for x in ones(100), tilec.ArraySpec((100,), "f32"):
        after = slow.explain(x)
        assert (after.reason, after.winner) == ("winner", {"DELAY": "1"})
        assert after.origins["DELAY"] == "tuned" and "tuned      DELAY = 1\n" in str(after)
        assert after.microseconds == pytest.approx(tuning.microseconds, abs=0.002)
    other = slow.explain(ones(99), 7)
    assert (other.reason, other.constants["DELAY"]) == ("unchecked", "10000")
    assert "only for T=f32 N=100 step=0" in other.why and "T=f32 N=99 step=7" in other.why
    assert "gives a grid" in slow.explain(ones(100), grid=1).why
    assert "on a GPU" in slow.explain(np.ones(100, np.float32)).why
    assert "PTX" in tilec.load_ptx(slow.emit()).slow.explain(tilec.ArraySpec((1,), "f64")).why

    slow.tune(ones(100), DELAY=1, candidates={"warps": [1]})
    assert slow.explain(ones(99), DELAY=1).reason == "class winner"


def saved_winners(path, *sizes, source=QUICK):
    module = tilec.compile(source, cache=False)
    for size in sizes:
        module.slow.tune(ones(size))
    module.save_winners(path)
    return path.read_text()


@on_gpus
def test_a_file_of_winners_serves_where_they_were_checked(target, tmp_path):
    text = saved_winners(path := tmp_path / "slow.winners", 100)
    assert "kernel slow\n" in text and "for   N=100 step=0\n    use   DELAY=1\n" in text
    slow = kernel("// A comment.\n" + QUICK, cache=False, winners=path)
    assert [delay_of(slow(ones(size))) for size in (99, 100, 300)] == [10000, 1, 10000]
    assert f"from {path}," in slow.explain(ones(100)).why
    assert "for other calls, such as N=100" in slow.explain(ones(300)).why
    assert slow.tune(ones(100)).trials == ()

    edited = kernel(QUICK.replace("0.5", "0.25"), cache=False, winners=[path])
    assert delay_of(edited(ones(100))) == 10000
    assert "an earlier version of the kernel" in edited.explain(ones(100)).why
    older = kernel(QUICK, cache=False, winners=path, arch="sm_80")
    assert delay_of(older(ones(100))) == 10000 and "another GPU" in older.explain(ones(100)).why

    pickled = pickle.dumps(slow)
    del slow
    gc.collect()
    path.unlink()
    assert delay_of(pickle.loads(pickled)(ones(100))) == 1


@on_gpus
def test_saving_adds_to_a_file_and_loses_nothing(target, tmp_path):
    (link := tmp_path / "link").symlink_to(path := tmp_path / "slow.winners")
    first = "# Ours.\n" + saved_winners(path, 100, 20) + "# The end."
    assert first.index("N=20 ") < first.index("N=100 ")
    path.write_text(first)
    assert saved_winners(link) == first + "\n"
    assert saved_winners(link, 300).startswith(first) and link.is_symlink()

    module = tilec.compile(QUICK, cache=False, winners=path)
    module.slow.tune(ones(100), candidates={"DELAY": [30000]})
    assert delay_of(module.slow(ones(100))) == 10000
    module.save_winners(path)
    text = path.read_text()
    assert text.count("kernel slow") == 3 and text.count("use   defaults") == 1
    assert text.startswith("# Ours.") and "# The end." in text

    for other in "kernel k() {}", "tile-winners 2\n":
        path.write_text(other)
        with pytest.raises(tilec.FileError, match="not a file of winners|version 2"):
            module.save_winners(path)
        assert path.read_text() == other
    assert sorted(tmp_path.iterdir()) == [link, path]


@on_gpus
def test_those_who_save_at_once_lose_nothing(target, tmp_path):
    modules, path = [tilec.compile(QUICK, cache=False) for _ in range(6)], tmp_path / "slow.winners"
    for step, module in enumerate(modules):
        module.slow.tune(ones(1), step, DELAY=1)
    threads = [threading.Thread(target=each.save_winners, args=[path]) for each in modules]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert path.read_text().count("kernel slow") == 6


@on_gpus
def test_a_default_that_follows_from_an_extent(target):
    source = QUICK.replace("DELAY = 10000", "W = next_pow2(N), DELAY = 10000")
    slow = kernel(source, cache=False, tune=True)
    assert [delay_of(slow(ones(size))) for size in (100, 300)] == [1, 1]
    told = slow.explain(ones(100))
    assert told.constants["W"] == "128" and told.origins == {"W": "arguments", "DELAY": "tuned"}


@on_gpus
def test_a_file_as_people_save_it_or_damage_it(target, tmp_path):
    text = saved_winners(path := tmp_path / "slow.winners", 100)
    respaced = text.replace("    ", "\t").replace("DELAY=1", "DELAY = 1 ").replace("\n", "\r\n")
    for saved in respaced.rstrip(), text.replace("\n", "\r"):
        path.write_bytes(saved.encode("utf-8-sig"))
        assert delay_of(kernel(QUICK, cache=False, winners=path)(ones(100))) == 1
    for damaged, message in (
        (text.replace("DELAY=1", "DELAY=2").encode(), "winners:3: this winner has been changed"),
        (text.replace("DELAY=1", "DELAY=2").replace("\n", "\r").encode(), "winners:3: this"),
        (text.replace("N=100", "N=128").encode(), "has been changed"),
        (text[:-5].encode(), "has been changed"),
        (text[: text.index("    key")].encode(), "expected `key`, but the file ends"),
        (text.replace("kernel", "<<<<<<< HEAD\nkernel").encode(), ":3: expected `kernel`"),
        (text.encode("utf-16"), "UTF-8"),
        (b"", "not a file of winners"),
    ):
        path.write_bytes(damaged)
        with pytest.raises(tilec.FileError, match=message):
            kernel(QUICK, winners=path)
    with pytest.raises(FileNotFoundError):
        kernel(QUICK, winners=tmp_path / "none")


@on_gpus
def test_a_chain_tunes_the_shape_of_a_result(target):
    module, calls = tilec.compile(SPLIT, cache=False), counter()
    chain = module.split.then(module.join)
    tuning = chain.tune(ones(100), calls, scale=2)
    assert tuning.best == {"SPLITS": "2"} and "total holds 192 where" in tuning.trials[2].problem
    assert tuning.result.item() == chain(ones(100), calls, 2).item() == 200
    assert calls.to_numpy()[0] == 2
    assert chain.explain(ones(100), calls, 2).origins == {"SPLITS": "tuned"}

    # Three splits are right for 96, and must not reach any longer row of the class.
    assert chain.tune(ones(96), calls, force=True).best == {"SPLITS": "3"}
    assert [chain(ones(size), calls).item() for size in (96, 97)] == [96, 97]
    assert chain.explain(ones(97), calls).origins == {"SPLITS": "default"}
    assert chain.tune(ones(97), calls).best == {"SPLITS": "2"}

    # Nor does a winner reach a plain call, or a chain with another end.
    assert module.split(ones(96), calls).shape == (1,)
    other = module.split.then(module.first_part)
    assert other(ones(96), calls).item() == 96 and other.tune(ones(96), calls).best == {}
    alone = module.split.tune(ones(96), calls)
    assert alone.best == {} and "as `then`" in alone.trials[1].problem


@on_gpus
def test_a_chain_is_tuned_on_first_use_and_shipped(target, tmp_path):
    module, calls = tilec.compile(SPLIT, cache=False, tune=True), counter()
    assert module.split.then(module.join)(ones(90), calls).item() == 90
    assert calls.to_numpy()[0] == 1
    module.save_winners(path := tmp_path / "split.winners")
    assert "N=90 scale=1 then join\n    use   SPLITS=3" in path.read_text()
    for source, winner in (SPLIT, {"SPLITS": "3"}), (SPLIT.replace("[4]", "[2]"), {}):
        module = tilec.compile(source, cache=False, winners=path)
        chain = pickle.loads(pickle.dumps(module.split.then(module.join)))
        assert chain.explain(ones(90), calls).winner == winner
        assert chain(ones(90), calls).item() == 90


@everywhere
def test_the_example_of_a_chain(target):
    k, x = example("basics/split_sum.tile", cache=False), integers((2, 300), "bf16")
    chain = k.partial_sums.specialize(TILE=32).then(k.add_parts)
    tuning = chain.tune(place(target, x), candidates={"SPLITS": [1, 4]})
    assert [trial.problem for trial in tuning.trials] == [None] * (0 if target.on_host else 3)
    for y in tuning.result, chain(x=place(target, x)):
        assert_equal(y if target.on_host else y.to_numpy(), x.astype("f").sum(1))


@everywhere
def test_what_cannot_be_a_chain(target):
    module = tilec.compile(SPLIT + "kernel more(parts: f32[S], w: f32[S]) grid(1) {}")
    x, calls = place(target, np.ones(1, "f")), place(target, np.zeros(1, "i"))
    for then, args, message in (
        (module.split, (), "has no input called parts"),
        (module.more, (), "takes w, which is no parameter or result"),
        (module.join, (1, x), "parts: leave it out"),
        ("join", (), "expected a kernel"),
    ):
        with pytest.raises(tilec.ArgumentError, match=message):
            module.split.then(then)(x, calls, *args)


@on_simulator
def test_a_failure_of_any_driver_call_in_a_chain_leaks_nothing(target):
    simulator = ctypes.CDLL("libcuda.so.1")
    module, x, calls = tilec.compile(SPLIT, cache=False), ones(1), counter()
    chain = module.split.specialize(SPLITS=3).then(module.join)
    chain.tune(x, calls)
    gc.collect()
    live, failures = simulator.tile_sim_live_objects(), 0
    for call in range(1, 60):
        simulator.tile_sim_fail_call(ctypes.c_long(call))
        try:
            chain.tune(x, calls, force=True)
        except tilec.Error:
            failures += 1
        finally:
            simulator.tile_sim_fail_call(ctypes.c_long(0))
        assert simulator.tile_sim_live_objects() == live, call
    assert failures > 30
