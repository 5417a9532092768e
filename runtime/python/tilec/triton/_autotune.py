"""`triton.autotune` and `triton.heuristics`. Libraries subclass `Autotuner` and read its fields."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilec import _device, _native
from tilec._frontend.ahead import compiling_ahead
from tilec._frontend.errors import TileCompilerExecutionError, TileStaticAssertionError
from tilec._frontend.functions import text_of
from tilec._tuning import progress_line
from tilec.triton._jit import KernelInterface

Hook = Callable[..., Any]
Trials = list[tuple["Config", int | None]]  # each with its warps, or None for the compiler's choice
# What drops a configuration, and does not end the tuning.
REFUSALS = TileCompilerExecutionError, TileStaticAssertionError


def copy_of(array: Any) -> Any:
    if isinstance(array, _device.DeviceArray):
        return array.to_numpy()
    return array.clone() if hasattr(array, "clone") else array.copy()


def overwrite(array: Any, copy: Any) -> None:
    """With what `copy_of` gave, or with zeros for None."""
    if isinstance(array, _device.DeviceArray):
        host = array.to_numpy()  # which also waits for the trial
        host[...] = 0 if copy is None else copy
        _native.copy_to_device(array.address, host.ctypes.data, array.nbytes)
    else:
        array[...] = 0 if copy is None else copy


class Config:
    """Values for a kernel's constants. Of the hints, only `num_warps` is tried."""

    def __init__(
        self,
        kwargs: dict[str, Any],
        num_warps: int = 4,
        num_stages: int = 3,
        num_ctas: int = 1,
        maxnreg: int | None = None,
        pre_hook: Hook | None = None,
        ir_override: Any = None,
    ) -> None:
        self.kwargs, self.num_warps, self.num_stages, self.num_ctas = (
            kwargs,
            num_warps,
            num_stages,
            num_ctas,
        )
        self.maxnreg, self.pre_hook, self.ir_override = maxnreg, pre_hook, ir_override

    def all_kwargs(self) -> dict[str, Any]:
        hints = {
            name: getattr(self, name) for name in ("num_warps", "num_ctas", "num_stages", "maxnreg")
        }
        return self.kwargs | {name: value for name, value in hints.items() if value is not None}

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(str(self))


class Heuristics(KernelInterface):
    def __init__(self, fn: Any, arg_names: list[str], values: Mapping[str, Hook]) -> None:
        self.fn, self.arg_names, self.values = fn, arg_names, values
        self._enrol()

    def run(self, *args: Any, **kwargs: Any) -> Any:
        known = dict(zip(self.arg_names, args, strict=False)) | kwargs
        for name, rule in self.values.items():
            known[name] = kwargs[name] = rule(known)
        return self.fn.run(*args, **kwargs)

    run._torchdynamo_disable = True  # type: ignore[attr-defined]


class Autotuner(KernelInterface):
    def __init__(
        self,
        fn: Any,
        arg_names: list[str],
        configs: Sequence[Config],
        key: Sequence[str],
        reset_to_zero: Sequence[str] | None,
        restore_value: Sequence[str] | None,
        pre_hook: Hook | None = None,
        post_hook: Hook | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        cache_results: bool = False,
        **timing: Any,
    ) -> None:
        self.fn, self.arg_names, self.configs, self.keys = (
            fn,
            arg_names,
            list(configs) or [Config({})],
            key,
        )
        self.reset_to_zero, self.restore_value = (
            list(reset_to_zero or ()),
            list(restore_value or ()),
        )
        self.user_defined_pre_hook, self.user_defined_post_hook = bool(pre_hook), bool(post_hook)
        self.pre_hook, self.post_hook = pre_hook or self._save, post_hook or self._restore
        pruning = prune_configs_by or {}
        self.perf_model, self.configs_top_k = pruning.get("perf_model"), pruning.get("top_k", 1.0)
        self.early_config_prune = pruning.get("early_config_prune")
        self.cache_results = cache_results or os.environ.get("TRITON_CACHE_AUTOTUNING") == "1"
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.configs_timings: dict[Config, float] = {}  # in milliseconds
        self._warps: dict[tuple[Any, ...], int | None] = {}  # None where the compiler's choice won
        self.base_fn = fn
        while hasattr(self.base_fn, "fn"):
            self.base_fn = self.base_fn.fn
        self._enrol()

    def _save(self, named: dict[str, Any], reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            if named[name] is not None:
                overwrite(named[name], None)
        kept = (
            [] if reset_only else [name for name in self.restore_value if named[name] is not None]
        )
        self.restore_copies = {name: copy_of(named[name]) for name in kept}

    def _restore(self, named: dict[str, Any], exception: Any) -> None:
        for name, copy in vars(self).pop("restore_copies", {}).items():
            overwrite(named[name], copy)

    def prune_configs(self, kwargs: dict[str, Any]) -> list[Config]:
        configs = self.configs
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs))
        count = self.configs_top_k
        count = int(len(self.configs) * count) if isinstance(count, float) and count <= 1 else count
        if (model := self.perf_model) and len(configs) > count:
            configs = sorted(
                configs, key=lambda c: model(**self.nargs, **kwargs, **c.all_kwargs())
            )[:count]
        if not configs:
            raise ValueError(f"no configuration of {self.base_fn.__name__} is left after pruning")
        return configs

    def _time(
        self, config: Config, warps: int | None, args: Any, kwargs: dict[str, Any]
    ) -> float | None:
        """None on the host, where nothing runs. The hooks go around each run."""
        named, has_run = self.nargs | kwargs | config.all_kwargs(), False

        def before_run() -> None:
            nonlocal has_run
            if has_run:
                self.post_hook(named, exception=None)
            if config.pre_hook:
                config.pre_hook(named)
            has_run = True
            self.pre_hook(named)

        # A configuration's own hook may decide what is compiled.
        if config.pre_hook:
            config.pre_hook(named)
        settings = config.all_kwargs() | {"warps_": warps, "timer_": before_run}
        try:
            microseconds: float | None = self.fn.run(*args, **kwargs, **settings)
        finally:
            if has_run:
                self.post_hook(named, exception=None)
        return microseconds

    def _compile(self, trials: Trials, args: Any, kwargs: dict[str, Any], progress: Any) -> None:
        with compiling_ahead() as compile_soon:
            for number, (config, warps) in enumerate(trials):
                if progress:
                    progress("compiling", number, len(trials))
                settings = kwargs | config.all_kwargs()
                if config.pre_hook:
                    config.pre_hook(self.nargs | settings)
                with contextlib.suppress(*REFUSALS):
                    if not self.fn.run(*args, **settings, warps_=warps, compile_=compile_soon):
                        return

    def _measure(self, trials: Trials, args: Any, kwargs: dict[str, Any]) -> int | None:
        """The number of the fastest trial. On the host the first that compiles wins, as None."""
        times, refusal = {}, None
        with progress_line(self.base_fn.__name__) as progress:
            self._compile(trials, args, kwargs, progress)
            for number, (config, warps) in enumerate(trials):
                if progress:
                    progress("timing", number, len(trials))
                try:
                    microseconds = self._time(config, warps, args, kwargs)
                except REFUSALS as error:
                    refusal = refusal or error
                    continue
                if microseconds is None:
                    del trials[:number]
                    return None
                times[number] = microseconds
        if not times and refusal:
            raise refusal
        ranked = sorted(times, key=times.__getitem__)
        self.configs_timings = {trials[at][0]: times[at] / 1e3 for at in reversed(ranked)}
        self.pre_hook(self.nargs | kwargs | trials[ranked[0]][0].all_kwargs(), reset_only=True)
        return ranked[0]

    def _tune(self, key: tuple[Any, ...], args: Any, kwargs: dict[str, Any]) -> None:
        # Configurations that differ only in hints for Triton's back end are one here.
        configs, start = self.prune_configs(kwargs), time.perf_counter()
        choices = [(c, warps) for c in configs for warps in (None, c.num_warps)]
        trials = list(
            {(repr(c.kwargs), id(c.pre_hook), w): (c, w) for c, w in reversed(choices)}.values()
        )[::-1]
        labels = [f"{config} {warps}" for config, warps in trials]
        gpus = [each.name for each in _device.devices()]
        note = ascii(
            ["autotune", text_of(self.base_fn), self.base_fn.__qualname__, key, labels, gpus]
        )
        kept = _native.load_note(note) if self.cache_results else None
        winner = json.loads(kept) if kept else self._measure(trials, args, kwargs)
        if self.cache_results and not kept and winner is not None:
            _native.store_note(note, json.dumps(winner))
        self.cache[key], self._warps[key] = trials[winner or 0]
        self.bench_time = time.perf_counter() - start
        if os.environ.get("TRITON_PRINT_AUTOTUNING") == "1":
            print(
                f"tuned {self.base_fn.__name__} for {key} in {self.bench_time:.2f} s:",
                self.cache[key],
            )

    def run(self, *args: Any, **kwargs: Any) -> Any:
        self.nargs = dict(zip(self.arg_names, args, strict=False))
        config, warps = self.configs[0], None
        if len(self.configs) > 1:
            named = self.nargs | kwargs
            named = {name: value for name, value in named.items() if name in self.arg_names}
            key = (
                *(named[name] for name in self.keys if name in named),
                *(str(each.dtype) for each in named.values() if hasattr(each, "dtype")),
            )
            if key not in self.cache and not kwargs.get("warmup"):
                self._tune(key, args, kwargs)
            config, warps = (
                self.cache.get(key) or self.prune_configs(kwargs)[0],
                self._warps.get(key),
            )
        self.best_config, settings = config, config.all_kwargs()
        if config.pre_hook:
            config.pre_hook(self.nargs | kwargs | settings)
        self.nargs = {}
        return self.fn.run(*args, **kwargs, **settings, warps_=warps)

    run._torchdynamo_disable = True  # type: ignore[attr-defined]


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    **options: Any,
) -> Callable[[Any], Autotuner]:
    """Times the configurations at the first launch for each value of the arguments in `key`."""
    return lambda fn: Autotuner(
        fn,
        fn.arg_names,
        configs,
        key,
        reset_to_zero,
        restore_value,
        prune_configs_by=prune_configs_by,
        **options,
    )


def heuristics(values: Mapping[str, Hook]) -> Callable[[Any], Heuristics]:
    """Computes some arguments from a dict of the others."""
    return lambda fn: Heuristics(fn, fn.arg_names, values)
