"""`triton.jit`, and what a launch gives back."""

import functools
import inspect
import itertools
import os
import re
import sys
import textwrap
import types
import weakref
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from typing import Any, ClassVar, NoReturn

from tilec import _hooks, _native
from tilec._arrays import ArraySpec, all_memory
from tilec._dtypes import dtype_of
from tilec._errors import ArgumentError
from tilec._frontend.ahead import Compile, is_on_gpu
from tilec._frontend.arguments import CONSTANT, Signature
from tilec._frontend.dependencies import Guard
from tilec._frontend.errors import TileError
from tilec._frontend.evaluator import current
from tilec._frontend.launcher import Launcher
from tilec._inspection import Block
from tilec._kernel import Kernel
from tilec.triton import _arguments
from tilec.triton._language import LANGUAGE
from tilec.triton._reductions import default_precision

# Triton's options for a launch. They are for its own back end, so they change nothing here.
HINTS = {
    *("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "launch_pdl"),
    *("launch_cooperative_grid", "sanitize_overflow", "ir_override", "extern_libs", "ptx_version"),
    *("enable_reflect_ftz", "ptx_options", "cluster_dims"),
}
MOST_REGISTERS = 255


class KernelInterface:
    """`kernel[grid](...)` launches it."""

    run: Callable[..., Any]
    # torch.compile's graphs can hold no object, so they know a kernel by a token.
    _alive: ClassVar[MutableMapping[str, Any]] = weakref.WeakValueDictionary()
    _numbers: ClassVar[Iterator[int]] = itertools.count()

    def _enrol(self) -> None:
        self._token = str(next(self._numbers))
        self._alive[self._token] = self

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        torch = sys.modules.get("torch")
        if torch and torch.compiler.is_dynamo_compiling():
            from tilec.triton._graph import launch

            return functools.partial(launch, self, grid, False)
        # Programs replace `run` to watch launches.
        if getattr(self.run, "__func__", None) is PLAIN_RUN:
            kernel: Any = self
            if not kernel.pre_run_hooks:
                return types.MethodType(kernel._start, (kernel, grid))
        return functools.partial(self.run, grid=grid, warmup=False)

    def warmup(self, *args: Any, grid: Any, **kwargs: Any) -> Any:
        """Translates it, and launches nothing. A PyTorch type may stand for a tensor."""
        is_type = [
            type(each).__name__ == "dtype" and type(each).__module__ == "torch" for each in args
        ]
        specs = (
            ArraySpec((1 << 30,), dtype_of(a).name) if t else a
            for a, t in zip(args, is_type, strict=True)
        )
        return self.run(*specs, grid=grid, warmup=True, **kwargs)

    def emit(
        self,
        stage: Any = "tile",
        /,
        *args: Any,
        arch: str | None = None,
        grid: Any = (1,),
        **kwargs: Any,
    ) -> str:
        """What the kernel becomes for these arguments, with no need of a GPU.

        "tile" is Tile source to keep and edit. The other stages, such as "stats" and "ptx", are
        those of `tilec.Kernel.emit`. An autotuned kernel shows the configuration that it would run.
        """
        return self.warmup(*args, grid=grid, **kwargs).emit(stage, arch)  # type: ignore[no-any-return]

    def inspect(self, block: Block, /, *args: Any, grid: Any, **kwargs: Any) -> Any:
        """Launches it on the interpreter, and gives each tile that one program names."""
        return self.run(*args, grid=grid, warmup=True, inspected_=block, **kwargs)


class CompiledKernel:
    """One translation of a kernel. It keeps no tensor."""

    def __init__(self, owner: "JITFunction", source: str, passed: list[Any], grid: Any) -> None:
        self.owner, self.source, self.name, self.grid = owner, source, owner.__name__, grid
        self.passed = [
            ArraySpec((each.length,), _hooks.describe("", each.array).dtype.name)
            if isinstance(each, _native.Span)
            else each
            for each in passed
        ]

    def emit(self, stage: Any = "tile", arch: str | None = None) -> str:
        return self.owner._emit(self.source, self.passed, stage, arch, self.grid)

    @functools.cached_property
    def statistics(self) -> str:
        return self.emit("stats")

    def figure(self, words: str, otherwise: int) -> int:
        found = re.search(rf"(\d+) {words}", self.statistics)
        return int(found[1]) if found else otherwise

    @property
    def n_regs(self) -> int:
        """With no ptxas to ask, the most that a thread can have."""
        return self.figure("registers", MOST_REGISTERS)

    @property
    def n_spills(self) -> int:
        return self.figure("bytes spilled", 0) // 4

    @property
    def metadata(self) -> Any:
        warps = self.figure("threads", 0) // 32
        return types.SimpleNamespace(
            name=self.name, num_warps=warps, shared=self.figure("bytes of shared", 0)
        )

    @property
    def asm(self) -> dict[str, str]:
        return {"tile": self.emit("tile"), "llir": self.emit("llvm"), "ptx": self.emit("ptx")}

    def _init_handles(self) -> None:
        """Triton's tutorials call this before they read `n_regs`."""

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return self.owner[grid]


# Functions with a kernel's parameters, so that Python sorts out a call's keywords.
BIND = "def made({names}**options_): return ({names}), options_"
# What `run` does for a plain launch, without its several dictionaries of keywords.
START = """
def made(bound_, /, {names}{hints}**options_):
    kernel_, grid_ = bound_
    debug_ = kernel_._debug_for(options_) if options_ else kernel_.debug
    if callable_(grid_):
        grid_ = grid_({{{pairs}}})
    return launch_(None, grid_, kernel_, ({names}debug_, None))
"""


def with_parameters(
    text: str, function: types.FunctionType, names: list[str]
) -> Callable[..., Any]:
    scope: dict[str, Any] = {"callable_": callable, "launch_": _native.launch}
    pairs = ", ".join(f"{name!r}: {name}" for name in names)
    usual = [f"{name}=None, " for name in ("num_warps", "num_stages") if name not in names]
    hints = "".join(["*, ", *usual]) if usual else ""
    listed = "".join(f"{name}, " for name in names)
    exec(text.format(names=listed, pairs=pairs, hints=hints), scope)
    made = scope["made"]
    made.__defaults__, made.__qualname__ = function.__defaults__, function.__qualname__
    made._torchdynamo_disable = True
    if "torch" in sys.modules:
        from tilec._tensors import hide_from_compiler

        hide_from_compiler(made, PLAIN_RUN, JITFunction._debug_for)
    return made  # type: ignore[no-any-return]


class JITFunction(KernelInterface, Launcher):
    """A kernel, or a function that kernels call."""

    _language = LANGUAGE
    __name__: str

    def __init__(
        self,
        fn: Any,
        do_not_specialize: Iterable[int | str] | None = None,
        debug: bool | None = None,
        **hints: Any,
    ) -> None:
        if not isinstance(fn, types.FunctionType):
            raise TypeError(f"`jit` decorates a Python function, not {fn!r}")
        self.fn, self.signature = fn, inspect.signature(fn, follow_wrapped=False)
        self.do_not_specialize = list(do_not_specialize or ())
        self.params = [
            _arguments.KernelParam(
                at, each, at in self.do_not_specialize or each.name in self.do_not_specialize
            )
            for at, each in enumerate(self.signature.parameters.values())
        ]
        self.arg_names = [each.name for each in self.params]
        self.constexprs = [each.num for each in self.params if each.is_constexpr]
        self._variables = tuple(each.name for each in self.params if not each.is_constexpr)
        self._defaults = {each.name: each.default for each in self.params if each.has_default}
        self.debug = bool(debug) or os.environ.get("TRITON_DEBUG", "0") not in ("", "0")
        self.pre_run_hooks: list[Callable[..., Any]] = []
        # After the kernel's own arguments come its `debug` and the warps that tuning has chosen.
        super().__init__(fn, (*(each.spec() for each in self.params), CONSTANT, CONSTANT))
        functools.update_wrapper(self, fn)
        self._enrol()

    @functools.cached_property
    def _bind(self) -> Callable[..., Any]:
        return with_parameters(BIND, self.fn, self.arg_names)

    @functools.cached_property
    def _start(self) -> Callable[..., Any]:
        return with_parameters(START, self.fn, self.arg_names)

    def _debug_for(self, options: dict[str, Any]) -> Any:
        """Checks a launch's other options too."""
        debug = options.pop("debug", None) or self.debug
        if not options.keys() <= HINTS:
            raise ArgumentError(f"{self.__name__} has no parameter `{min(options.keys() - HINTS)}`")
        return debug

    @property
    def src(self) -> str:
        return textwrap.dedent(inspect.getsource(self.fn))

    def add_pre_run_hook(self, hook: Callable[..., Any]) -> None:
        self.pre_run_hooks.append(hook)

    def run(
        self,
        *args: Any,
        grid: Any,
        warmup: bool,
        warps_: int | None = None,
        timer_: Any = None,
        compile_: Compile | None = None,
        inspected_: Block | None = None,
        **kwargs: Any,
    ) -> Any:
        """With `timer_`, which is called before each of many runs, it gives their microseconds.
        With `compile_` it hands over what it would run, and gives True. Both give None on the host.
        """
        for hook in self.pre_run_hooks:
            hook(*args, **kwargs)
        values, options = self._bind(*args, **kwargs)
        debug = self._debug_for(options) if options else self.debug
        if callable(grid):
            grid = grid(dict(zip(self.arg_names, values, strict=True)))
        if inspected_ is not None:
            return self._inspect(inspected_, (*values, debug, warps_), grid)
        if warmup:
            return CompiledKernel(self, *self._source_for((*values, debug, warps_)), grid)
        if timer_ or compile_:
            source, passed = self._source_for((*values, debug, warps_))
            if not is_on_gpu(passed):
                return None
            if not compile_:
                return self._time(source, passed, grid, None, timer_)
            compile_(self._compiled(source), passed, grid)
            return True
        return _native.launch(None, grid, self, (*values, debug, warps_))

    # torch.compile leaves a launch that no graph can hold to run as it is.
    run._torchdynamo_disable = True  # type: ignore[attr-defined]

    _unpack = staticmethod(_arguments.unpack)

    def _describe(self, args: tuple[Any, ...], passed: list[Any]) -> tuple[Any, ...]:
        sorter, (*values, debug, warps) = _arguments.Sorter(), args
        try:
            pairs = zip(self.params, values, strict=True)
            described = [sorter.describe(p.name, value, p.spec(), p.dtype) for p, value in pairs]
        except TileError as error:
            raise ArgumentError(error.message) from None
        settings = default_precision(), LANGUAGE.allows_unchecked_pointers
        return tuple(described), sorter.finish(passed), bool(debug), settings, warps

    def _source(self, described: tuple[Any, ...]) -> tuple[str, tuple[Guard, ...]]:
        """The warps change nothing in the translation, so a tuner's trials share one."""
        *shared, warps = described
        source, guards = super()._source(tuple(shared))
        hinted = f"\n@inside @warps({warps})\n"
        return source.replace("\n@inside\n", hinted) if warps else source, guards

    def _declare(self, described: tuple[Any, ...], signature: Signature) -> dict[str, Any]:
        values, places, current().options["debug"], *_ = described
        signature.attributes.append("@inside")
        return _arguments.declare(dict(zip(self.arg_names, values, strict=True)), places, signature)

    def _extras(self, kernel: Kernel, count: int) -> tuple[Any, ...]:
        return tuple(all_memory(each.dtype) for each in kernel.signature.parameters[count:])

    def _outcome(self, source: str, passed: list[Any], grid: Any) -> CompiledKernel:
        return CompiledKernel(self, source, passed, grid)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(
            f"only a kernel can call `{self.__name__}`; launch it as `{self.__name__}[grid](...)`"
        )

    def __repr__(self) -> str:
        return f"JITFunction({self.fn.__module__}:{self.fn.__qualname__})"


PLAIN_RUN = JITFunction.run


def jit(fn: Any = None, **options: Any) -> Any:
    return functools.partial(JITFunction, **options) if fn is None else JITFunction(fn, **options)
