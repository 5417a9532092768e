"""A kernel as a function of its inputs, and the backward pass that names connect to it.

PyTorch's operators and JAX's functions share this, so it knows neither.
"""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tilec._errors import ArgumentError
from tilec._extents import unbound_extents
from tilec._kernel import Kernel

Steps = Callable[..., Any] | Sequence[Callable[..., Any]]  # kernels, or Python functions


def as_tuple(output: Any) -> tuple[Any, ...]:
    return output if isinstance(output, tuple) else (output,)


def gradient_names(name: str) -> tuple[str, str]:
    return f"d{name}", f"grad_{name}"


class Interface:
    """It takes the kernel's parameters, and then any extents that no input tells."""

    def __init__(self, kernel: Kernel) -> None:
        signature = kernel.signature
        self.kernel, self.title = kernel, kernel.name
        self.inputs = [p for p in signature.parameters if p.kind != "result"]
        self.results = [p.name for p in signature.parameters if p.kind == "result"]
        self.extents = unbound_extents(signature)
        self.names = [p.name for p in self.inputs] + self.extents
        self.arrays = [p.name for p in self.inputs if p.kind != "scalar"]
        self.mutated = [p.name for p in self.inputs if p.kind in ("mut", "mut list")]
        self.optional = {p.name for p in self.inputs if p.has_default}

    def by_name(self, args: Sequence[Any]) -> dict[str, Any]:
        """The last arguments may be left out."""
        return dict(zip(self.names, args, strict=False))


class PythonStep:
    """A function of a backward pass. It names what it takes, as a kernel does."""

    def __init__(self, function: Callable[..., Any], forward: Interface) -> None:
        if not callable(function):
            raise ArgumentError(f"backward: expected a kernel or a function, not {function!r}")
        self.function, self.forward = function, forward
        self.title = getattr(function, "__name__", repr(function))
        parameters = inspect.signature(function).parameters.values()
        for each in parameters:
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                raise ArgumentError(f"{self.title} takes {each}, but is given its values by name")
        self.names = [each.name for each in parameters]
        self.optional = {each.name for each in parameters if each.default is not each.empty}
        inherited = constants_to_inherit(forward, self.names)
        self.constants = {name: as_python(text) for name, text in inherited.items()}
        self.optional |= set(inherited)

    def __call__(self, values: Mapping[str, Any]) -> dict[str, Any]:
        values = {**self.constants, **values}
        if missing := [name for name in self.names if name not in {*values, *self.optional}]:
            raise unknown_name(self.title, missing[0], set(values))
        output = self.function(**{name: values[name] for name in self.names if name in values})
        if isinstance(output, Mapping):
            return dict(output)
        gradients = tuple(output) if isinstance(output, list) else as_tuple(output)
        if output is None or len(gradients) > len(self.forward.arrays):
            raise ArgumentError(
                f"{self.title} must return a dict, or a gradient for each of"
                f" {', '.join(self.forward.arrays)}"
            )
        names = (gradient_names(name)[0] for name in self.forward.arrays)
        return dict(zip(names, gradients, strict=False))


def unknown_name(title: str, name: str, known: set[str]) -> ArgumentError:
    return ArgumentError(f"{title} takes {name}, which is none of {', '.join(sorted(known))}")


def as_python(text: str) -> Any:
    """A type or a function stays its name."""
    try:
        return json.loads(text)
    except ValueError:
        return float(text) if text.lstrip("-") in ("inf", "nan") else text


def constants_to_inherit(forward: Interface, names: Iterable[str]) -> dict[str, str]:
    """Those that the forward kernel has fixed."""
    constants = forward.kernel.signature.constants
    shared = {name: constants.get(name) for name in names if name not in forward.names}
    return {name: text for name, text in shared.items() if text}


def with_constants_of(forward: Interface, kernel: Kernel) -> Kernel:
    """A choice such as CAUSAL holds for both directions, unless the backward kernel has its own."""
    undecided = [name for name, value in kernel.signature.constants.items() if value is None]
    return kernel.specialize(**constants_to_inherit(forward, undecided))


class Backward:
    """Steps that run in turn."""

    def __init__(self, forward: Interface, steps: Steps) -> None:
        listed: Any = steps if isinstance(steps, list | tuple) else [steps]
        self.forward = forward
        self.steps = [
            Interface(with_constants_of(forward, step))
            if isinstance(step, Kernel)
            else PythonStep(step, forward)
            for step in listed
        ]
        self.kernels = [step for step in self.steps if isinstance(step, Interface)]
        self.taken = {name for step in self.steps for name in step.names}
        for each in forward, *self.kernels:
            if each.mutated:
                raise ArgumentError(
                    f"{each.title} changes {each.mutated[0]} in place, which autograd cannot"
                    " follow: make that a result"
                )
        known = {*forward.names, *forward.results}
        for result in forward.results:
            used = self.taken.intersection(gradient_names(result))
            if used and used <= known:
                raise ArgumentError(
                    f"{min(used)} may mean the gradient of {result}, or {forward.title}'s own"
                    f" {min(used)}: rename that, or call the gradient by its other name, of"
                    f" {' and '.join(gradient_names(result))}"
                )
        known.update(name for result in forward.results for name in gradient_names(result))
        for step in self.steps:
            if unknown := [name for name in step.names if name not in known | step.optional]:
                raise unknown_name(step.title, unknown[0], known)
            if isinstance(step, PythonStep):
                break  # what it makes is known only when it runs
            known.update(step.results)

    def differentiates(self, result: str) -> bool:
        return not self.taken.isdisjoint(gradient_names(result))

    def refusal(self, result: str) -> str:
        return (
            f"{self.forward.title}: a gradient has reached the result {result}, but no backward"
            f" step takes {' or '.join(gradient_names(result))}: add that, or detach the result"
        )

    def kept(self, values: Mapping[str, Any], instance: Callable[[], Kernel]) -> dict[str, Any]:
        """What the steps take of the forward call's arguments and results, with its defaults."""
        values = dict.fromkeys(self.forward.names) | dict(values)
        kept = {name: value for name, value in values.items() if name in self.taken}
        scalars = [p.name for p in self.forward.inputs if p.kind == "scalar"]
        if left_out := [name for name in scalars if kept.get(name, 0) is None]:
            parameters = instance().signature.parameters
            kept |= {p.name: p.default for p in parameters if p.name in left_out}
        return kept

    def given(self, kept: Mapping[str, Any], gradients: Sequence[Any]) -> dict[str, Any]:
        """What the first step can take, from the gradient of each result."""
        pairs = zip(self.forward.results, gradients, strict=True)
        return {name: x for result, x in pairs for name in gradient_names(result)} | dict(kept)

    def run(
        self, given: Mapping[str, Any], launch: Callable[..., Any], wanted: Iterable[str]
    ) -> list[Any]:
        """The gradients of the inputs that are `wanted`. None stands for zeros.

        `launch(step, *arguments)` runs a kernel.
        """
        made: dict[str, Any] = {}
        for step in self.steps:
            values = {**given, **made}
            if isinstance(step, PythonStep):
                made |= step(values)
            else:
                output = launch(step, *map(values.get, step.names))
                made |= zip(step.results, as_tuple(output), strict=False)
        return [self.pick(made, name) for name in wanted]

    def pick(self, made: Mapping[str, Any], name: str) -> Any:
        found = [made[each] for each in gradient_names(name) if each in made]
        if not found:
            raise ArgumentError(
                f"{self.forward.title}: {name} requires a gradient, but no backward kernel has a"
                f" result named d{name} or grad_{name}, and no function returns one"
            )
        if found[0] is not None and not hasattr(found[0], "shape"):
            raise ArgumentError(
                f"{self.forward.title}: the gradient of {name} is a {type(found[0]).__name__}"
            )
        return found[0]
