"""A launch, as torch.compile traces it.

The graph gets an opaque operator that makes the launch again, heuristics and tuning included. It
must know which tensors are written, so the kernel is translated while it is traced, under each
configuration. A grid that is a function is traced under each too, and becomes a table.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from tilec._arrays import ArraySpec
from tilec._dtypes import dtype_of
from tilec._errors import Error, UnsupportedError
from tilec.torch import _opaque
from tilec.torch._forms import Form, as_constant, form_of, is_whole, leaf_kinds, rebuild
from tilec.torch._operator import record_meaning
from tilec.triton._autotune import Autotuner, Heuristics
from tilec.triton._host import TensorDescriptor
from tilec.triton._jit import JITFunction, KernelInterface
from tilec.triton._language import LANGUAGE
from tilec.triton._types import BY_NAME, dtype, unwrapped

Named = dict[str, Any]

ANY_NUMBER = 2  # stands for one of the graph's while the kernel is translated

_operators: dict[str, str] = {}  # their names, by all that they were made from


def launch(kernel: Any, grid: Any, is_wrapped: bool, /, *args: Any, **kwargs: Any) -> Any:
    layers = layers_of(kernel)
    jit, name = layers[-1], ""
    is_traced = is_wrapped or torch.compiler.is_dynamo_compiling()
    if is_traced and is_plain(layers, len(args), kwargs):
        leaves: list[Any] = []
        given = settled(jit, dict(zip(jit.arg_names, args, strict=False)) | kwargs)
        forms, additions = forms_by_name(given, leaves), additions_of(layers, given)
        variants = tuple([forms_by_name(added, []) for added in additions])
        grids = [grid(jit._defaults | given | a) for a in additions] if callable(grid) else [grid]
        table = form_of(grids, leaves)
        types = tuple([each.dtype for each in leaves if isinstance(each, torch.Tensor)])
        name = operator_name(kernel._token, len(args), forms, variants, table, types)
    if not name:
        return kernel.run(*args, grid=grid, warmup=False, **kwargs)  # which breaks the graph
    if is_wrapped:  # a cached graph shows only the outer operator, but calls this one
        record_meaning(name, "")
    return getattr(torch.ops.tilec, name)(*leaves)


class Wrapped:
    """What `wrap_triton` gives while PyTorch runs a `triton_op` on tensors that have no memory."""

    def __init__(self, kernel: KernelInterface) -> None:
        self.kernel = kernel

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(launch, self.kernel, grid, True)


def layers_of(kernel: Any) -> list[Any]:
    """Its decorators from the outermost, and then the function."""
    return (
        [kernel, *layers_of(kernel.fn)] if isinstance(kernel, Autotuner | Heuristics) else [kernel]
    )


def is_plain(layers: list[Any], count: int, kwargs: Named) -> bool:
    """Hooks and unchecked pointers may write any tensor."""
    jit = layers[-1]
    return (
        isinstance(jit, JITFunction)
        and not (jit.pre_run_hooks or LANGUAGE.allows_unchecked_pointers)
        and not any(has_hooks(each._token) for each in layers if isinstance(each, Autotuner))
        and count <= len(jit.arg_names)
        and not any(name in kwargs for name in jit.arg_names[:count])
    )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def has_hooks(token: str) -> bool:
    tuner = KernelInterface._alive[token]
    hooks = tuner.user_defined_pre_hook, tuner.user_defined_post_hook
    return any([*hooks, *(each.pre_hook for each in tuner.configs)])


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def distinct_configs(token: str) -> tuple[int, ...]:
    """The numbers of those that differ in more than hints."""
    tuner = KernelInterface._alive[token]
    settings = [each.all_kwargs() for each in tuner.configs]
    values = [[each.get(name) for name in tuner.arg_names] for each in settings]
    return tuple(at for at, each in enumerate(values) if values.index(each) == at)


def settled(jit: JITFunction, named: Named) -> Named:
    """The graph becomes specific to the numbers that the kernel takes as constants."""
    return {n: x if n in jit._variables else as_constants(x) for n, x in named.items()}


def as_constants(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)([as_constants(each) for each in value])
    return as_constant(value)


def additions_of(layers: list[Any], given: Named) -> list[Named]:
    """What the decorators add to the arguments, under each configuration."""
    outer, jit = layers[0], layers[-1]
    if outer is jit:
        return [{}]
    if isinstance(outer, Heuristics):
        choices: list[Named] = [{}]
        for name, rule in outer.values.items():
            choices[0].update(settled(jit, {name: rule(given | choices[0])}))
    else:
        choices = [outer.configs[at].all_kwargs() for at in distinct_configs(outer._token)]
        choices = [settled(jit, each) for each in choices]
    return [own | rest for own in choices for rest in additions_of(layers[1:], given | own)]


def forms_by_name(named: Named, leaves: list[Any]) -> Form:
    return tuple([(name, *own_form(unwrapped(value), leaves)) for name, value in named.items()])


def own_form(value: Any, leaves: list[Any]) -> tuple[str, Form]:
    """The name of what in `MAKERS` gives the value, and the form of its argument."""
    if isinstance(value, dtype):
        return "type", form_of(value.name, leaves)
    if isinstance(value, KernelInterface):
        return "function", form_of(value._token, leaves)
    if type(value).__name__ == "TensorDescriptor":
        parts = value.base, value.shape, value.strides, as_constants(value.block_shape)
        return "descriptor", form_of((*parts, value.padding), leaves)
    is_named_tuple = isinstance(value, tuple) and type(value) is not tuple
    return "plain", ("other",) if is_named_tuple else form_of(value, leaves)


MAKERS: dict[str, Any] = {
    "plain": lambda value: value,
    "type": BY_NAME.get,
    "function": KernelInterface._alive.get,
    "descriptor": lambda parts: TensorDescriptor(*parts),
}


def values_of(forms: Form, leaves: Iterator[Any]) -> Named:
    return {name: MAKERS[maker](rebuild(form, leaves)) for name, maker, form in forms}


def kinds_in(forms: Form) -> list[str]:
    return [kind for _, _, form in forms for kind in leaf_kinds(form)]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def operator_name(
    token: str, count: int, forms: Form, variants: Form, table: Form, types: Form
) -> str:
    """Empty for a launch that no graph can hold."""
    added = [form for variant in variants for _, _, form in variant]
    is_known = all(map(is_whole, [*(form for _, _, form in forms), *added, table]))
    if not is_known or any("tensor" in leaf_kinds(form) for form in [*added, table]):
        return ""
    site = Site(KernelInterface._alive[token], count, forms, variants, table, types)
    key = repr((token, count, forms, variants, table, types, sorted(site.written)))
    if site.written and key not in _operators:
        _operators[key] = site.define(key)
    return _operators.get(key, "")


class Site:
    """What an operator stands for."""

    def __init__(
        self, kernel: Any, count: int, forms: Form, variants: Form, table: Form, types: Form
    ) -> None:
        self.kernel, self.count, self.forms, self.table = kernel, count, forms, table
        self.types, self.kinds = types, kinds_in(forms)
        self.variants = [values_of(each, iter(lambda: ANY_NUMBER, None)) for each in variants]
        *decorators, self.jit = layers_of(kernel)
        tuners = [each for each in decorators if isinstance(each, Autotuner)]
        tuned = {name for tuner in tuners for each in tuner.configs for name in each.all_kwargs()}
        self.tuned = [name for name in self.jit.arg_names if name in tuned]
        self.written = self.find_written()
        self.translations: set[Any] = set()  # those that have run

    def find_written(self) -> set[int]:
        """Places among the leaves. A stand-in's length tells which it is."""
        types, written = iter(self.types), set()
        leaves = [
            ArraySpec((at + 1,), dtype_of(next(types)).name)
            if kind == "tensor"
            else (float if kind == "float" else int)(ANY_NUMBER)
            for at, kind in enumerate(self.kinds)
        ]
        given = values_of(self.forms, iter(leaves))
        for added in self.variants:
            with contextlib.suppress(Error):  # tuning may never try it
                made = self.jit.run(grid=(1,), warmup=True, **given | added)
                parameters = self.jit._compiled(made.source).signature.parameters
                pairs = zip(parameters, made.passed, strict=True)
                written |= {spec.shape[0] - 1 for each, spec in pairs if each.kind == "mut"}
        return written

    def define(self, meaning: str) -> str:
        name = _opaque.define(
            self.jit.__name__,
            meaning.encode(),
            self.kinds + leaf_kinds(self.table),
            self.written,
            0,
            self.run,
            lambda *leaves: None,
            reads_host=False,
        )
        _opaque.library.impl(name, torch.library.fallthrough_kernel, "Autograd")
        return name

    def grid_in(self, grids: Sequence[Any], arguments: Named) -> Any:
        for added, grid in zip(self.variants, grids, strict=True):
            if all(arguments[name] == added[name] for name in self.tuned if name in added):
                return grid
        raise self.changed("configurations")

    def changed(self, what: str) -> Error:
        return UnsupportedError(
            f"the {what} of {self.jit.__name__} have changed since torch.compile traced its launch:"
            " call torch.compiler.reset()"
        )

    def run(self, *leaves: Any) -> None:
        left = iter(leaves)
        kwargs, grids = values_of(self.forms, left), rebuild(self.table, left)
        args = [kwargs.pop(name) for name in self.jit.arg_names[: self.count]]
        grid = grids[0] if len(grids) == 1 else lambda named: self.grid_in(grids, named)
        made = self.kernel.run(*args, grid=grid, warmup=False, **kwargs)
        # A changed global has the kernel translated again.
        if made not in self.translations:
            if self.translations and not self.find_written() <= self.written:
                raise self.changed("outputs")
            self.translations.add(made)
