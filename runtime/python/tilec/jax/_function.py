"""The function that users call, and its backward pass."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from tilec._backward import Backward, Interface, Steps
from tilec._errors import ArgumentError, UnsupportedError
from tilec._kernel import Kernel
from tilec.jax._call import Call, is_float

Numbers = tuple[tuple[str, str, Any], ...]  # the text tells 0.0 from -0.0, and 1 from 1.0


class Function:
    """What `tilec.jax.function` returns."""

    def __init__(self, kernel: Kernel, backward: Steps) -> None:
        self._recipe = kernel, backward
        self._forward = Call(kernel)
        self._backward = Backward(self._forward, backward) if backward else None
        steps = self._backward.kernels if self._backward else []
        self._steps = {step: Call(step.kernel) for step in steps}
        self._compiled = jax.jit(self._trace, static_argnums=1)
        self.__name__ = kernel.name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        forward = self._forward
        values = forward.by_name(args)
        if len(args) > len(values):
            raise ArgumentError(f"{forward.title} takes only {', '.join(forward.names)}")
        for name in kwargs:
            if name in values:
                raise ArgumentError(f"{forward.title}: {name} is given twice")
            if name not in forward.names:
                raise ArgumentError(
                    f"{forward.title} takes {', '.join(forward.names)}, and no {name}; fix"
                    " compile-time parameters with `specialize`"
                )
        arrays, numbers = forward.split(values | kwargs)
        made = self._compiled(arrays, tuple((name, repr(x), x) for name, x in numbers.items()))
        outputs = tuple(map(made.get, forward.outputs))
        return outputs[0] if len(outputs) == 1 else outputs

    def _trace(self, arrays: dict[str, Any], known: Numbers) -> dict[str, Any]:
        numbers = {name: x for name, _, x in known}
        if self._backward is None:
            return self._forward(arrays, numbers)
        return dict(self._with_gradient(self._backward, arrays, numbers))

    def _with_gradient(
        self, backward: Backward, arrays: dict[str, Any], numbers: dict[str, Any]
    ) -> Any:
        forward = self._forward
        constants = backward.kept(numbers, lambda: forward.instance(arrays, numbers))
        forms = {name: (x.shape, x.dtype) for name, x in arrays.items()}

        def save(primals: dict[str, Any]) -> Any:
            inputs = {name: primal.value for name, primal in primals.items()}
            results = forward(inputs, numbers)
            kept = {name: x for name, x in (inputs | results).items() if name in backward.taken}
            # Only arrays may be saved, so the names are the keys of a dict that holds nothing.
            wanted = {n: None for n, p in primals.items() if p.perturbed and is_float(p.value)}
            return results, (kept, wanted)

        def differentiate(saved: Any, gradients: dict[str, Any]) -> Any:
            kept, wanted = saved
            for name, gradient in gradients.items():
                is_reached = not isinstance(gradient, SymbolicZero) and is_float(gradient)
                if is_reached and not backward.differentiates(name):
                    raise UnsupportedError(backward.refusal(name))
            given = backward.given(constants | kept, [dense(gradients[n]) for n in forward.results])
            found = zip(wanted, backward.run(given, self._launch, wanted), strict=True)
            return (dict.fromkeys(forms) | {n: self._fitted(n, x, *forms[n]) for n, x in found},)

        run = jax.custom_vjp(lambda inputs: forward(inputs, numbers))
        run.defvjp(save, differentiate, symbolic_zeros=True)
        return run(arrays)

    def _launch(self, step: Interface, *args: Any) -> tuple[Any, ...]:
        call = self._steps[step]
        return tuple(call(*call.split(call.by_name(args))).values())

    def _fitted(self, name: str, gradient: Any, shape: Any, dtype: Any) -> Any:
        if gradient is not None and gradient.shape != shape:
            raise ArgumentError(
                f"{self._forward.title}: {name} has the shape {list(shape)}, but its gradient has"
                f" {list(gradient.shape)}"
            )
        return None if gradient is None else gradient.astype(dtype)

    def __reduce__(self) -> Any:
        return Function, self._recipe

    def __repr__(self) -> str:
        return f"<tilec.jax.Function {self._forward.kernel.signature}>"


def dense(gradient: Any) -> Any:
    """None for a result that is not a float."""
    if not isinstance(gradient, SymbolicZero):
        return gradient
    return jnp.zeros(gradient.shape, gradient.dtype) if is_float(gradient) else None
