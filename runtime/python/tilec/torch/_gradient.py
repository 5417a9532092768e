"""The autograd formula of an operator, from its backward kernels and functions."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake

from tilec._backward import Backward, Interface, Steps, as_tuple
from tilec._dtypes import foreign_name
from tilec._errors import ArgumentError, UnsupportedError
from tilec.torch._operator import Operator, unused_name
from tilec.torch._shapes import instance_for


class Gradient:
    def __init__(self, forward: Operator, steps: Steps, detached: Sequence[str]) -> None:
        self.forward, self.backward, self.detached = forward, Backward(forward, steps), detached
        self.operators = {step: Operator(step.kernel) for step in self.backward.kernels}
        self.definitions: dict[Interface, Any] = {}
        self.sealed: Sealed | None = None

    def register_steps(self, name: str) -> list[Any]:
        """Gives all that a compiled backward pass depends on."""
        for step, operator in self.operators.items():
            self.definitions[step] = operator.register(unused_name(f"{name}_backward"))
        if len(self.backward.steps) > len(self.operators):
            self.sealed = Sealed(unused_name(f"{name}_backward_function"), self)
        kernels = [(x._qualname, step.kernel._definition()) for step, x in self.definitions.items()]
        names = [step.names for step in self.backward.steps]
        return [kernels, names, self.sealed and self.sealed.definition._qualname]

    def save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        arguments = self.forward.by_name(inputs)
        results = dict(zip(self.forward.results, as_tuple(output), strict=True))
        kept = self.backward.kept(
            arguments | results, lambda: instance_for(self.forward.kernel, arguments)
        )
        ctx.tensor_names = [name for name, x in kept.items() if isinstance(x, torch.Tensor)]
        ctx.save_for_backward(*(kept.pop(name) for name in ctx.tensor_names))
        ctx.scalars = kept
        ctx.forms = {n: (x.shape, x.dtype) for n, x in arguments.items() if torch.is_tensor(x)}
        ctx.mark_non_differentiable(*(results[name] for name in self.detached))
        ctx.result_forms = [(x.shape, x.dtype) for x in results.values()]
        ctx.set_materialize_grads(False)  # to see which results a gradient reaches

    def differentiate(self, ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        kept = ctx.scalars | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        needs = self.forward.by_name(ctx.needs_input_grad)
        wanted = {name: ctx.forms[name] for name, is_needed in needs.items() if is_needed}
        like = next((each for each in gradients if each is not None), None)
        if like is None:
            return (None,) * len(needs)
        given, guards = [], []
        results = zip(self.forward.results, gradients, ctx.result_forms, strict=True)
        for name, gradient, (shape, dtype) in results:
            is_taken = self.backward.differentiates(name)
            if gradient is None:  # anything may stand for one that no step takes
                gradient = like.new_zeros(shape, dtype=dtype) if is_taken else like
            elif not is_taken:
                guards.append(refuse_gradients(self.backward.refusal(name), [gradient.detach()]))
            given.append(gradient)
        if self.sealed and is_fake(like):
            found = self.sealed(kept, given, wanted)
        else:
            found = self.run(kept, given, list(wanted))
        for zero in guards:  # a compiled graph keeps only what it uses
            found = [x if x is None else x + zero.to(x.dtype) for x in found]
        return tuple(map(dict(zip(wanted, found, strict=True)).get, needs))

    def run(
        self, kept: Mapping[str, Any], gradients: Sequence[Any], wanted: list[str]
    ) -> list[Any]:
        def launch(step: Interface, *args: Any) -> Any:
            return self.definitions[step](*args)

        with torch._C._DisableAutocast():
            return self.backward.run(self.backward.given(kept, gradients), launch, wanted)


class Sealed:
    """A backward pass that has Python in it, as one operator, into which no tracer looks.

    Its functions may then call any kernel, and no cached graph holds an earlier version of them.
    """

    def __init__(self, name: str, gradient: Gradient) -> None:
        self.gradient, forward = gradient, gradient.forward
        types = dict(zip(forward.names, forward.types(), strict=True))
        types |= dict.fromkeys(forward.results, "Tensor")
        self.names = [each for each in types if each in gradient.backward.taken]
        kept = "".join(f", {types[each]} kept_{each}" for each in self.names)
        forms = "int[] wanted, int[] ranks, SymInt[] sizes, str dtypes"
        schema = f"(Tensor[] gradients, {forms}{kept}) -> Tensor[]"
        self.definition = torch.library.custom_op(name, self.run, mutates_args=(), schema=schema)
        self.definition.register_fake(lambda *args: self.blanks(args[0][0], *args[2:5]))

    def __call__(
        self, kept: Mapping[str, Any], gradients: Sequence[Any], wanted: Mapping[str, Any]
    ) -> Any:
        return self.definition(
            list(gradients),
            [self.gradient.forward.names.index(name) for name in wanted],
            [len(shape) for shape, _ in wanted.values()],
            [size for shape, _ in wanted.values() for size in shape],
            " ".join(foreign_name(dtype) for _, dtype in wanted.values()),
            *(kept[name] for name in self.names),
        )

    @staticmethod
    def blanks(like: Any, ranks: list[int], sizes: list[Any], dtypes: str) -> list[Any]:
        left = iter(sizes)
        shapes = [[next(left) for _ in range(rank)] for rank in ranks]
        pairs = zip(shapes, dtypes.split(), strict=True)
        return [like.new_empty(shape, dtype=getattr(torch, name)) for shape, name in pairs]

    def run(self, *args: Any) -> list[Any]:
        gradients, places, ranks, sizes, dtypes, *kept = args
        wanted = [self.gradient.forward.names[place] for place in places]
        found = self.gradient.run(dict(zip(self.names, kept, strict=True)), gradients, wanted)
        held = {x.untyped_storage() for x in (*gradients, *kept) if torch.is_tensor(x)}
        results = self.blanks(gradients[0], ranks, sizes, dtypes)
        for index, (name, x, blank) in enumerate(zip(wanted, found, results, strict=True)):
            if x is None:
                blank.zero_()
                continue
            x = self.fitted(name, x, blank.shape)
            # The graph counts on memory of the result's own, laid out as the blank is.
            layout = x.dtype, x.stride(), x.storage_offset()
            if layout != (blank.dtype, blank.stride(), 0) or x.untyped_storage() in held:
                blank.copy_(x)
            else:
                results[index] = x
                held.add(x.untyped_storage())
        return results

    def fitted(self, name: str, gradient: Any, shape: Any) -> Any:
        """Autograd itself sums over the axes along which an input was broadcast."""
        try:
            return gradient.sum_to_size(shape)
        except RuntimeError:
            raise ArgumentError(
                f"{self.gradient.forward.title}: {name} has the shape {list(shape)}, but its"
                f" gradient has {list(gradient.shape)}"
            ) from None


@torch.library.custom_op(  # type: ignore[untyped-decorator]
    "tilec::refuse_gradients", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe]
)
def refuse_gradients(message: str, gradients: list[torch.Tensor]) -> torch.Tensor:
    """A compiled backward pass runs whole, with zeros for the outputs that were not used."""
    if any(each.any() for each in gradients):
        raise UnsupportedError(message)
    return gradients[0].new_zeros(())


refuse_gradients.register_fake(lambda message, gradients: gradients[0].new_empty(()))
