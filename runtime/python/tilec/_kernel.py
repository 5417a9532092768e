"""Kernels and their signatures."""

import functools
import sys
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, NoReturn

from tilec import _native
from tilec._arrays import ArraySpec
from tilec._chain import Chain
from tilec._errors import ArgumentError
from tilec._hooks import define_pairs
from tilec._inspection import Block, Inspection, inspect
from tilec._origin import Origin
from tilec._traceable import trace_calls_as
from tilec._tuning import Candidates, Explanation, Tuning, explanation_of, run_tuner

Stage = Literal["ptx", "ast", "ir", "gpu-ir", "llvm", "header", "stats"]
Pairs = tuple[tuple[str, str], ...]
# In the order of `tile_stage`.
STAGES = ("ptx", "ast", "ir", "gpu-ir", "llvm", "header", "stats")


def stage_code(stage: str) -> int:
    if stage not in STAGES:
        raise ArgumentError(f"there is no stage {stage!r}; the stages are {', '.join(STAGES)}")
    return STAGES.index(stage)


class Parameter(NamedTuple):
    name: str
    kind: Literal["scalar", "input", "mut", "result", "list", "mut list"]
    dtype: str  # "f32", or as written while the kernel is generic: "T"
    extents: tuple[str, ...]  # as written: "B + 1"; for a list, those of each array
    has_default: bool  # a scalar's default, or the constant that fills a result
    default: bool | int | float | None  # None while the kernel is generic


class Signature(NamedTuple):
    name: str
    text: str
    is_generic: bool  # arguments or defaults have yet to decide its compile-time parameters
    has_grid: bool
    parameters: tuple[Parameter, ...]  # results last
    constants: dict[str, str | None]  # compile-time parameters as Tile source; None if undecided
    extents: tuple[str, ...]  # the run-time extents that have names
    rules: dict[str, str]  # of an instance: the constants that follow from a launch, and how

    def __str__(self) -> str:
        return self.text


class Kernel(_native.Kernel):
    """One kernel of a module. Call it to launch it.

    Arguments go by position or by name, results last. A result that is left out is allocated by
    the framework of the first array. The call returns its result, a tuple of several, or None.

    Other keywords give compile-time parameters, run-time extents, and these options:
      grid    an integer or 1 to 3 of them, in place of the kernel's own
      stream  a stream or its handle, in place of the framework's current one
      like    an array whose framework and device allocate the results
      warps, stages  in place of the kernel's hints

    The kernel's own names come first; `grid_`, `stream_` and `like_` always mean the options.
    """

    _origin: Origin
    _recipe: tuple[str, str, Pairs]  # its origin's token, its name, and what has been fixed since

    @property
    def name(self) -> str:
        return self.signature.name

    @functools.cached_property
    def signature(self) -> Signature:
        name, text, is_generic, has_grid, fields, pairs, extents, texts = self._signature()
        parameters, constants = tuple(Parameter(*each) for each in fields), dict(pairs)
        rules = {each: rule for each, rule in zip(constants, texts, strict=False) if rule}
        return Signature(name, text, is_generic, has_grid, parameters, constants, extents, rules)

    def specialize(self, /, **constants: object) -> "Kernel":
        """The kernel with some compile-time parameters, `warps` or `stages` fixed."""
        return self._pass_on(self._specialize(constants), constants)

    def instantiate(self, /, *args: object, **kwargs: object) -> "Kernel":
        """The kernel as a call with these arguments decides it. Any may be left out."""
        instance = self._instantiate(args, kwargs)
        hints = {name: kwargs.get(name) for name in ("warps", "stages")}
        names = {parameter.name for parameter in self.signature.parameters}
        hints = {name: value for name, value in hints.items() if name not in names}
        # A copy made from the recipe must still follow the rules.
        found = instance.signature
        constants = {name: x for name, x in found.constants.items() if name not in found.rules}
        given = {name: kwargs[name] for name in found.rules if name in kwargs}
        return self._pass_on(instance, hints | constants | given)

    def _pass_on(self, derived: "Kernel", fixed: Mapping[str, object]) -> "Kernel":
        token, name, earlier = self._recipe
        derived._origin = self._origin
        derived._recipe = token, name, tuple(dict(earlier + define_pairs(fixed)).items())
        return derived

    def _definition(self) -> bytes:
        """Changes whenever the kernel's meaning may have, also through an import."""
        is_ptx = self._origin.make is _native.load_ptx
        text = self._origin.inputs[0] if is_ptx else self.emit("ast").encode()
        return repr((_native.version(), self.signature, self._recipe[2])).encode() + text

    def resolve(self, /, *args: object, **kwargs: object) -> dict[str, ArraySpec]:
        """Checks a call without running it, and gives each result's shape and type by name."""
        return {name: ArraySpec(shape, dtype) for name, shape, dtype in self._resolve(args, kwargs)}

    def emit(
        self, stage: Stage = "ptx", /, *args: object, entries_: str | None = None, **kwargs: object
    ) -> str:
        """The text of a stage of compilation, with no need of a GPU.

        With arrays or `ArraySpec`s, it is of the one entry that such a call would run. Without,
        `entries_` is as `entries` for a module.
        """
        return self._emit(args, kwargs, stage_code(stage), entries_)

    def inspect(self, block: Block, /, *args: object, **kwargs: object) -> Inspection:
        """Runs such a call on the interpreter, and gives each tile that one block names."""
        return inspect(self, block, args, kwargs)

    def tune(
        self,
        /,
        *args: object,
        candidates: Candidates | None = None,
        force: bool = False,
        **kwargs: object,
    ) -> Tuning:
        """Finds the fastest candidate for such arguments, keeps it for later calls, and runs it.

        `candidates` is a dict of lists, for their product, or a list of dicts; by default, those of
        the kernel's `@tune`. If a winner among them is already stored, only `force` measures again.
        """
        return run_tuner(self, None, args, kwargs, candidates, force)

    def explain(self, /, *args: object, **kwargs: object) -> Explanation:
        """Which configuration such a call uses, and why. It runs nothing, and tunes nothing."""
        return explanation_of(self._explain(args, kwargs, None))

    def then(self, kernel: "Kernel") -> Chain:
        """This kernel followed by one that takes its results, and any of its arguments, by name.

        The two are tuned as one, so a candidate may change the shapes of those results.
        """
        if not isinstance(kernel, Kernel):
            raise ArgumentError(f"then: expected a kernel, not {kernel!r}")
        return Chain(self, kernel)

    def __getitem__(self, grid: object) -> NoReturn:
        raise ArgumentError(
            f"a kernel takes no `[grid]` as in Triton: call `{self.name}(...)`, which uses the"
            f" kernel's own grid, or `{self.name}(..., grid={grid!r})`"
        )

    def __reduce__(self) -> Any:
        return kernel_of, (self._origin, *self._recipe[1:], self.signature.is_generic)

    def __deepcopy__(self, memo: object) -> "Kernel":
        return self

    def __repr__(self) -> str:
        return f"<tilec.Kernel {self.signature.text}>"


def traced_call(self: Kernel, /, *args: object, **kwargs: object) -> Any:
    torch = sys.modules.get("torch")
    if torch is None or not torch.compiler.is_dynamo_compiling():
        return _native.Kernel.__call__(self, *args, **kwargs)
    from tilec.torch._calls import call

    return call(self, args, kwargs)


trace_calls_as(Kernel, traced_call)


def kernels_of(origin: Origin) -> dict[str, Kernel]:
    kernels = [Kernel(origin.library, index) for index in range(origin.library.kernel_count())]
    for kernel in kernels:
        kernel._origin, kernel._recipe = origin, (origin.token, kernel.name, ())
    return {kernel.name: kernel for kernel in kernels}


def kernel_of(origin: Origin, name: str, fixed: Pairs, is_generic: bool = True) -> Kernel:
    kernel = kernels_of(origin)[name]
    kernel = kernel.specialize(**dict(fixed)) if fixed else kernel
    return kernel if is_generic else kernel.instantiate()
