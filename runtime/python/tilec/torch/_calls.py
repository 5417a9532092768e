"""A plain call of a kernel, as torch.compile traces it."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.autograd import forward_ad

from tilec import _native, _tensors
from tilec._backward import as_tuple
from tilec._errors import UnsupportedError
from tilec._kernel import Kernel, Pairs, kernel_of
from tilec._launches import unviewed
from tilec._origin import Origin
from tilec.torch import _opaque
from tilec.torch._forms import Form, as_constant, forms_of, is_whole, leaf_kinds, rebuild
from tilec.torch._gradient import refuse_gradients
from tilec.torch._operator import call_apart
from tilec.torch._shapes import fake_results

Recipe = tuple[str, str, Pairs]
# An operator's name, and for each result its position or keyword, or None if it is allocated.
Plan = tuple[str, tuple[int | str | None, ...]]

_plans: dict[tuple[Recipe, str], Plan] = {}


def call(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    leaves: list[Any] = []
    fixed = constant_names(kernel._recipe)
    given = [as_constant(x) if name in fixed else x for name, x in kwargs.items()]
    forms = forms_of([*args, *given], leaves)
    tensors = [each for each in leaves if isinstance(each, torch.Tensor)]
    is_watched = forward_ad._current_level >= 0 or (
        torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    )
    name, places = plan(kernel._recipe, forms, tuple(kwargs), is_watched)
    if not name:
        return _native.Kernel.__call__(kernel, *args, **kwargs)  # which breaks the graph
    made = list(as_tuple(getattr(torch.ops.tilec, name)(*leaves)))
    by_place = dict(enumerate(args)) | kwargs
    results = [made.pop(0) if place is None else by_place[place] for place in places]
    return results[0] if len(results) == 1 else tuple(results) if results else None


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def constant_names(recipe: Recipe) -> tuple[str, ...]:
    token, name, _ = recipe
    return tuple(kernel_of(Origin.alive[token], name, ()).signature.constants)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def plan(recipe: Recipe, forms: Form, keywords: tuple[str, ...], is_watched: bool) -> Plan:
    """The name is empty for a call that no graph can hold."""
    key = recipe, repr((forms, keywords, is_watched))
    if key not in _plans:
        token, name, fixed = recipe
        traced = Traced(kernel_of(Origin.alive[token], name, fixed), forms, keywords)
        if not all(map(is_whole, forms)) or not traced.fits_a_graph():
            return "", ()
        _plans[key] = traced.define(key[1], is_watched), traced.places
    return _plans[key]


class Traced:
    def __init__(self, kernel: Kernel, forms: Form, keywords: tuple[str, ...]) -> None:
        self.kernel, self.forms, count = kernel, forms, len(forms) - len(keywords)
        self.parameters = {each.name: each for each in kernel.signature.parameters}
        names = [*list(self.parameters)[:count], *keywords]
        self.by_name = dict(zip(names, self.forms, strict=False))
        places = zip(names, [*range(count), *keywords], self.forms, strict=False)
        given = {name: place for name, place, form in places if form != ("constant", None)}
        self.places = tuple(given.get(n) for n, p in self.parameters.items() if p.kind == "result")
        self.owners = [name for name, form in self.by_name.items() for _ in leaf_kinds(form)]
        self.kinds = [kind for form in self.by_name.values() for kind in leaf_kinds(form)]
        self.written = self.leaves_of("mut", "mut list", "result")

    def leaves_of(self, *kinds: str) -> list[int]:
        names = [name for name, each in self.parameters.items() if each.kind in kinds]
        return [at for at, name in enumerate(self.owners) if name in names and self.is_tensor(at)]

    def is_tensor(self, leaf: int) -> bool:
        return self.kinds[leaf] == "tensor"

    def fits_a_graph(self) -> bool:
        """It must run on the graph's stream, touch nothing but its tensors, and write some."""
        own = {*self.parameters, *self.kernel.signature.constants, *self.kernel.signature.extents}
        streams = [self.by_name.get(name) for name in {"stream", "stream_"} - own]
        arrays = [
            rebuild(form, iter(lambda: torch.Tensor, None))
            for name, form in self.by_name.items()
            if name in self.parameters and self.parameters[name].kind != "scalar"
        ]
        items = [x for each in arrays for x in (each if type(each) in (list, tuple) else [each])]
        return (
            len(self.by_name) == len(self.forms)
            and all(each in (None, ("constant", None)) for each in streams)
            and all(unviewed(each) is torch.Tensor or each is None for each in items)
            and "tensor" in self.kinds
            and (bool(self.written) or None in self.places)
        )

    def define(self, form: str, is_watched: bool) -> str:
        name = _opaque.define(
            self.kernel.name,
            self.kernel._definition() + form.encode(),
            self.kinds,
            self.written,
            self.places.count(None),
            self.run,
            self.fake,
            reads_host=any(self.is_tensor(at) for at in self.numbers()),
        )
        if is_watched:
            autograd = functools.partial(self.autograd, getattr(torch.ops.tilec, name).default)
            _opaque.library.impl(name, autograd, "Autograd", with_keyset=True)
        return name

    def numbers(self) -> list[int]:
        arrays = {"like", "like_", *(n for n, p in self.parameters.items() if p.kind != "scalar")}
        return [at for at, name in enumerate(self.owners) if name not in arrays]

    def values(self, leaves: Sequence[Any]) -> dict[str, Any]:
        left = iter(leaves)
        return {name: rebuild(form, left) for name, form in self.by_name.items()}

    def run(self, *leaves: Any) -> Any:
        output = call_apart(self.kernel, self.values(leaves))
        if len(self.places) <= 1:
            return output if None in self.places else None
        made = tuple(x for x, place in zip(output, self.places, strict=True) if place is None)
        return made[0] if len(made) == 1 else made or None

    def fake(self, *leaves: Any) -> Any:
        if None not in self.places:
            return None
        results = zip(fake_results(self.kernel, self.values(leaves)), self.places, strict=True)
        made = tuple(x for x, place in results if place is None)
        return made[0] if len(made) == 1 else made

    def autograd(self, overload: Any, keyset: Any, *leaves: Any) -> Any:
        """As for a call that is not compiled, a backward pass through what it writes raises."""
        title = self.kernel.name
        named = [(self.owners[at], x) for at, x in enumerate(leaves) if self.is_tensor(at)]
        named = [(name, x) for name, x in named if name in self.parameters]
        written = [(self.owners[at], leaves[at]) for at in self.written]
        _tensors.before_call(title, named, written)
        with torch.no_grad(), torch._C._AutoDispatchBelowAutograd():
            output = overload.redispatch(keyset & torch._C._after_autograd_keyset, *leaves)
        if sources := _tensors.needing_gradients(named):
            written += [("a result", x) for x in as_tuple(output) if x is not None]
            message = _tensors.no_backward_message(title, sources)
            _tensors.forbid_backward(message, sources, written, LateRefusal)
        return output


class LateRefusal(_tensors.NoGradient):
    """torch.compile traces a backward pass that may never run, so this raises only when it does."""

    @staticmethod
    def forward(ctx: Any, message: str, count: int, *tensors: Any) -> Any:
        ctx.forms = [(x.shape, x.dtype, x.device) for x in tensors]
        return _tensors.NoGradient.forward(ctx, message, count, *tensors)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        if not is_fake(gradients[0]):
            raise UnsupportedError(ctx.message)
        zero = refuse_gradients(ctx.message, list(gradients))
        zeros = (zero.to(device, dtype).expand(shape) for shape, dtype, device in ctx.forms)
        needs = zip(zeros, ctx.needs_input_grad[2:], strict=True)
        return None, None, *(x if is_needed else None for x, is_needed in needs)
