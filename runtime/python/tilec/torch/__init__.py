"""Kernels as PyTorch operators, which autograd, torch.compile and CUDA graphs understand.

layer_norm = tilec.torch.operator("mylib::layer_norm", k.forward, backward=k.backward)
y, mean, rstd = layer_norm(x, w, b)
"""

import hashlib
import sys
from collections.abc import Callable, Iterable
from typing import Any

import torch

from tilec._backward import Steps
from tilec._errors import ArgumentError
from tilec._kernel import Kernel
from tilec.torch._autocast import Autocast
from tilec.torch._gradient import Gradient
from tilec.torch._operator import Operator, record_meaning, unused_name

__all__ = ["operator", "schema"]

_registered: dict[str, Any] = {}


def operator(
    name: str,
    kernel: Kernel,
    *,
    backward: Steps = (),
    autocast: torch.dtype | bool | None = None,
    detach: Iterable[str] = (),
) -> Any:
    """Registers `kernel` as the operator `name`, "namespace::name", and returns that.

    The operator takes the kernel's parameters, and then any extents that no input tells. It
    allocates the results. Fix compile-time parameters beforehand, with `kernel.specialize`.

    `backward` is a kernel or a Python function, or several that run in turn, whose parameters are
    matched by name: `x` receives the forward call's argument or result `x`, or an earlier step's
    result, and `dy` or `grad_y` receives the gradient of the result `y`. A result named `dx` or
    `grad_x` is the gradient of the input `x`. A function returns its results as a dict, or else the
    gradients of the arrays in their order. A backward pass raises if it reaches a result whose
    gradient no step takes, unless `detach` names that result, which makes it a constant.

    Under `torch.autocast`, arrays of one type parameter take the widest of their types.
    `autocast=True` gives them the region's type instead, a type gives them that, and False leaves
    every array as it is.

    If the name is in use, it passes to the new operator, and the earlier object keeps its kernel.
    """
    if (
        not isinstance(name, str)
        or [part.isidentifier() for part in name.split("::")] != [True] * 2
    ):
        raise ArgumentError(f'an operator\'s name has the form "namespace::name", not {name!r}')
    recipe = kernel, backward, autocast, (detach,) if isinstance(detach, str) else tuple(detach)
    earlier = _registered.get(name)
    if earlier is not None and _identity(*earlier.recipe) == _identity(*recipe):
        return earlier
    register = _prepare(name, *recipe)
    if earlier is not None:
        earlier.__dict__ = _prepare(name, *earlier.recipe)(False).__dict__
        if "torch._dynamo" in sys.modules:
            torch.compiler.reset()  # its graphs call the earlier one by the name
    _registered[name] = register(True)
    return _registered[name]


def _identity(kernel: Kernel, backward: Steps, *options: Any) -> object:
    steps = backward if isinstance(backward, list | tuple) else [backward]
    return [
        each._recipe if isinstance(each, Kernel) else each for each in (kernel, *steps)
    ], options


def _prepare(
    name: str, kernel: Kernel, backward: Steps, autocast: Any, detach: tuple[str, ...]
) -> Callable[[bool], Any]:
    """Checks an operator, and gives what registers it: under its name if `is_named`."""
    forward = Operator(kernel)
    casting = Autocast(forward, autocast)
    gradient = Gradient(forward, backward, detach) if backward else None
    for result in detach:
        if not gradient or result not in forward.results:
            raise ArgumentError(
                f"detach: {result} is not a result of an operator with a backward pass"
            )

    def register(is_named: bool) -> Any:
        meaning = [
            kernel._definition(),
            autocast,
            detach,
            gradient and gradient.register_steps(name),
        ]
        digest = hashlib.sha256(repr(meaning).encode()).hexdigest()[:32]
        definition = forward.register(name if is_named else unused_name(f"{name}_{digest}"))
        if is_named:
            record_meaning(name, digest)
        casting.register(definition)
        if gradient is not None:
            definition.register_autograd(gradient.differentiate, setup_context=gradient.save)
        definition.recipe = kernel, backward, autocast, detach
        definition.pickled = _unpickle, (name, *definition.recipe)
        return definition

    return register


def schema(kernel: Kernel) -> str:
    """The schema that `operator` gives the kernel."""
    return Operator(kernel).schema()


def _unpickle(
    name: str, kernel: Kernel, backward: Steps, autocast: Any, detach: tuple[str, ...]
) -> Any:
    """It takes the name from no other operator."""
    recipe = kernel, backward, autocast, detach
    if name in _registered and _identity(*_registered[name].recipe) != _identity(*recipe):
        return _prepare(name, *recipe)(False)
    return operator(name, kernel, backward=backward, autocast=autocast, detach=detach)
