"""How each language's launches are recorded, and run again by tilec and by its own compiler."""

import functools
import importlib
import importlib.metadata
import sys
import types
from dataclasses import dataclass
from functools import partial

import torch
import triton

import tilec.cutile
import tilec.triton

from .contest import label_of

PEER_WARPS = 8  # NVIDIA's configurations often spill on Hopper without this
OUR_MODULES = {}  # for a package: those of its modules that were imported with our `cuda.tile`


@dataclass
class Variant:
    """A launch under one configuration."""

    label: str
    grid: tuple
    args: tuple
    hints: dict


def spread(items, count):
    """At most `count` of them, picked by the golden ratio so that every parameter varies."""
    order = sorted(range(len(items)), key=lambda at: at * 0.618 % 1)
    return [items[at] for at in sorted(order[:count])]


@functools.cache
def twin_of(function):
    return tilec.triton.jit(function)


class Triton:
    """The library imports the real Triton, whose functions tilec takes too."""

    peer = "Triton"
    targets = {"Triton": 0.9}

    @staticmethod
    def intercept(keep):
        tried = []

        def launch(kernel, *args, grid, warmup, **options):
            named = dict(zip(kernel.arg_names, args, strict=False)) | options
            values, hints = twin_of(kernel.fn)._bind(**named)
            named = dict(zip(kernel.arg_names, values, strict=True))
            variant = Variant("shipped", grid(named) if callable(grid) else grid, values, hints)
            if tried:
                tried[-1].append(variant)
            else:
                finish(kernel.fn, [variant])

        def tune(tuner, *args, **options):
            tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
            tried.append([])
            for config in tuner.prune_configs(options):
                tuner.fn.run(*args, **options, **config.all_kwargs())
                stages = {"warps": config.num_warps, "stages": config.num_stages}
                tried[-1][-1].label = label_of(config.kwargs | stages)
            finish(tuner.base_fn, tried.pop())

        def finish(function, variants):
            keep(function, variants, partial(Triton.by_tilec, function, variants[0], None))

        triton.JITFunction.run, triton.runtime.Autotuner.run = launch, tune

    @staticmethod
    def by_tilec(function, variant, warps):
        twin_of(function).run(*variant.args, grid=variant.grid, warmup=False, warps_=warps)

    @staticmethod
    def contenders(module, name, variants):
        """Ours are those that our `autotune` would try. Gives them and the peers, by label."""
        kernel = getattr(importlib.import_module(module), name)
        while not isinstance(kernel, triton.JITFunction):
            kernel = kernel.fn
        ours, theirs = {}, []
        for each in variants:
            theirs.append((each.label, partial(kernel[each.grid], *each.args, **each.hints)))
            for warps in [None, each.hints.get("num_warps")][: len(variants)]:
                label = f"{each.label.partition('warps=')[0]} warps={warps}".strip()
                ours.setdefault(label, partial(Triton.by_tilec, kernel.fn, each, warps))
        return ours, {"Triton": theirs}


def has_cutile():
    return any(importlib.metadata.distributions(name="cuda-tile"))


@functools.cache
def imported_twice(module):
    """With NVIDIA's `cuda.tile`, and with ours."""

    def take():
        names = [n for n in sys.modules if f"{n}.".startswith((f"{package}.", "cuda.tile."))]
        return {name: sys.modules.pop(name) for name in names}

    package = module.partition(".")[0]
    real = importlib.import_module("cuda.tile")
    theirs, kept = importlib.import_module(module), take()
    try:
        sys.modules.update(OUR_MODULES.get(package, {}))
        tilec.cutile.install()
        return theirs, importlib.import_module(module)
    finally:
        OUR_MODULES[package] = take()
        sys.modules.update(kept)
        sys.modules["cuda"].tile = real


def shared(first, own):
    """A project may make new tensors for each configuration, but only the first's are checked."""
    forms = [(x.shape, x.stride(), x.dtype) for x in (first, own) if isinstance(x, torch.Tensor)]
    return first if len(forms) == 2 and forms[0] == forms[1] else own


class CuTile:
    """Launches are recorded with our `cuda.tile`. Both sides try each with more warps too."""

    peer = "cuTile"
    targets = {"cuTile": 0.97, "shipped over untuned": 0.97}

    @staticmethod
    def intercept(keep):
        real = tilec.cutile.launch

        def launch(stream, grid, kernel, args):
            variant = Variant("shipped", grid, args, kernel._hints)
            keep(kernel._pyfunc, [variant], partial(real, stream, grid, kernel, args))

        def search(configs, stream, grid_fn, kernel, args_fn, hints_fn=lambda _: {}, **options):
            variants = [
                Variant(str(at), grid_fn(each), args_fn(each), kernel._hints | hints_fn(each))
                for at, each in enumerate(configs)
            ]
            for each in variants:
                each.args = tuple(map(shared, variants[0].args, each.args))
            keep(kernel._pyfunc, variants, lambda: None)
            return types.SimpleNamespace(best=types.SimpleNamespace(config=configs[0]))

        tilec.cutile.install()
        tilec.cutile.launch, tilec.cutile.tune.exhaustive_search = launch, search

    @staticmethod
    def contenders(module, name, variants):
        modules, stream = imported_twice(module), torch.cuda.current_stream()
        sides = []
        for ct, home in zip((sys.modules["cuda.tile"], tilec.cutile), modules, strict=True):
            runs = {}
            for each in variants:
                hints = {n: h.here() if hasattr(h, "here") else h for n, h in each.hints.items()}
                for more in {}, {"num_worker_warps": PEER_WARPS}:
                    kernel = getattr(home, name).replace_hints(**hints | more)
                    label = f"{each.label} {PEER_WARPS} warps" if more else each.label
                    runs[label] = partial(ct.launch, stream, each.grid, kernel, each.args)
            sides.append(runs)
        theirs, ours = sides
        shipped = {"shipped": [("", theirs["shipped"])]} if "shipped" in theirs else {}
        return ours, {"cuTile": list(theirs.items())} | shipped


LANGUAGES = {"triton": Triton, "cutile": CuTile}
