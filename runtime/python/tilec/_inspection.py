"""The tiles that one block names, as NumPy arrays."""

import operator
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tilec import _native
from tilec._dtypes import BY_NAME
from tilec._errors import ArgumentError, InterpreterWarning, KernelAssertionError
from tilec._hooks import caller_level

Block = int | Sequence[int]


class Binding(NamedTuple):
    """A value that a name was given."""

    name: str  # `y`, or `f.y` in the function `f`
    file: str
    line: int
    dtype: str  # in the kernel
    value: Any  # a NumPy array: of float32 for the floats that NumPy lacks


class Inspection(Mapping[str, Any]):
    """The last value of each name. `bindings` has them all, in the order of the run."""

    def __init__(self, bindings: list[Binding], results: Any) -> None:
        self.bindings = bindings
        self.results = results  # as a call gives them; None after a failed `assert`
        self._last = {each.name: each for each in bindings}

    def __getitem__(self, name: str) -> Any:
        if name not in self._last:
            raise KeyError(f"the block gave {name} no value; it has {', '.join(self) or 'none'}")
        return self._last[name].value

    def __iter__(self) -> Iterator[str]:
        return iter(self._last)

    def __len__(self) -> int:
        return len(self._last)

    def history(self, name: str, line: int | None = None) -> list[Any]:
        """Each value that the name was given, or only those at a line."""
        self[name]
        return [x.value for x in self.bindings if x.name == name and line in (None, x.line)]

    def __repr__(self) -> str:
        def describe(each: Binding) -> str:
            shape = str(list(each.value.shape)) if each.value.ndim else f" = {each.value}"
            return f"\n  {each.name}: {each.dtype}{shape}, line {each.line}"

        return f"<tilec.Inspection{''.join(map(describe, self._last.values()))}>"


def numbers_of(block: Block) -> tuple[int, ...]:
    try:
        numbers = tuple(map(operator.index, block if isinstance(block, Sequence) else [block]))
    except TypeError:
        numbers = ()
    if not 1 <= len(numbers) <= 3:
        raise ArgumentError("inspect takes the block first, as an integer or 1 to 3 of them")
    return numbers + (0,) * (3 - len(numbers))


def inspect(
    kernel: _native.Kernel,
    block: Block,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    rename: Callable[[str], str | None] = str,
) -> Inspection:
    """`rename` gives None for a name that is to be left out."""
    import numpy as np

    bindings, results = [], None

    def watch(name: str, file: str, line: int, dtype: str, held: str, *tile: Any) -> None:
        if shown := rename(name):
            shape, elements = tile
            value = np.frombuffer(elements, BY_NAME[held].common_name).reshape(shape)
            bindings.append(Binding(shown, file, line, dtype, value))

    try:
        results = kernel._inspect(args, kwargs, numbers_of(block), watch)
    except KernelAssertionError as error:  # which may be just what the caller is looking into
        warnings.warn(str(error), InterpreterWarning, stacklevel=caller_level())
    return Inspection(bindings, results)
