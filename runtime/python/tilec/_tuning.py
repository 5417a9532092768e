"""What goes into tuning, and what comes out."""

import contextlib
import itertools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tilec import _native
from tilec._errors import ArgumentError, TileWarning
from tilec._hooks import caller_level, define_pairs

FORCE, NO_LAUNCH, IN_PLACE = 1, 2, 4  # as in tune.h
REASONS = ("no tuning", "untuned", "unchecked", "winner", "class winner")  # `tile_reason`

Candidates = Mapping[str, Iterable[object]] | Iterable[Mapping[str, object]]


def label_of(constants: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in constants.items()) or "defaults"


class Trial(NamedTuple):
    constants: dict[str, str]  # as Tile source
    microseconds: float | None  # None if it was dropped
    problem: str | None  # why it was

    def __str__(self) -> str:
        if self.problem is not None:
            return f"     dropped  {label_of(self.constants)}: {self.problem.splitlines()[0]}"
        return f"{self.microseconds:9.1f} us  {label_of(self.constants)}"


class Tuning(NamedTuple):
    result: Any  # what a plain call returns
    best: dict[str, str]  # the winner's compile-time parameters, as Tile source
    microseconds: float | None  # its time; None for host arrays
    trials: tuple[Trial, ...]  # none if a stored winner was used

    def __str__(self) -> str:
        return "\n".join([*map(str, self.trials), f"best: {label_of(self.best)}"])


class Explanation(NamedTuple):
    constants: dict[str, str]  # as Tile source; with `warps` and `stages` if they are replaced
    origins: dict[str, str]  # of each: "default", "arguments", "fixed" or "tuned"
    reason: str  # one of REASONS
    why: str
    winner: dict[str, str]  # empty if none serves, or if the defaults won
    microseconds: float | None  # the winner's time when it was tuned
    text: str

    def __str__(self) -> str:
        return self.text.rstrip()


def explanation_of(fields: tuple[Any, ...]) -> Explanation:
    settings, reason, why, winner, microseconds, text = fields
    constants = {name: value for name, value, _ in settings}
    origins = {name: origin for name, _, origin in settings}
    return Explanation(
        constants, origins, REASONS[reason], why, dict(winner), microseconds or None, text
    )


def expand(candidates: Candidates) -> list[Mapping[str, object]]:
    if isinstance(candidates, Mapping):
        lists = [
            [values] if isinstance(values, str) or not isinstance(values, Iterable) else values
            for values in candidates.values()
        ]
        candidates = [dict(zip(candidates, row, strict=True)) for row in itertools.product(*lists)]
    expanded = list(candidates)
    if not expanded or not all(isinstance(each, Mapping) for each in expanded):
        raise ArgumentError("candidates: expected a dict of lists or a list of dicts, not empty")
    return expanded


@contextlib.contextmanager
def progress_line(name: str) -> Iterator[Callable[[str, int, int], None] | None]:
    def show(phase: str, done: int, total: int) -> None:
        print(f"\r\x1b[Ktuning {name}: {phase} {done}/{total}", end="", file=sys.stderr, flush=True)

    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return
    try:
        yield show
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def run_tuner(
    kernel: _native.Kernel,
    then: _native.Kernel | None,
    args: tuple[object, ...],
    kwargs: dict[str, object],
    candidates: Candidates | None,
    force: bool,
) -> Tuning:
    """With `then`, the winner is not launched."""
    encoded = () if candidates is None else tuple(map(define_pairs, expand(candidates)))
    with progress_line(kernel._signature()[0]) as progress:
        result, best, trials = kernel._tune(
            args, kwargs, encoded, FORCE if force else 0, progress, then
        )
    if best is None:
        warnings.warn(
            f"`{kernel._signature()[0]}` was not tuned: its arrays are on the host, where nothing"
            " is timed; pass arrays on a GPU",
            TileWarning,
            stacklevel=caller_level(),
        )
    constants, microseconds, _ = best or ((), None, None)
    trials = tuple(Trial(dict(each), None if why else time, why) for each, time, why in trials)
    return Tuning(result, dict(constants), microseconds, trials)
