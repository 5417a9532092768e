"""Splits a call's arguments into a *form*, of which a graph is specific, and the graph's values.

torch.compile traces `form_of`, and so guards all that it reads. A form is a tuple of constants: a
kind, and then what that kind needs. `rebuild` puts the arguments together again.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar, has_static_value

from tilec._arrays import View

Form = tuple[Any, ...]

# The kinds that stand for a value of the graph, and their types in a schema. torch.compile would
# specialise a symbolic float that an operator takes, so it travels as a tensor on the host.
LEAF_TYPES = {"tensor": "Tensor", "float": "Tensor", "integer": "Scalar"}
NUMBERS = (int, float, torch.SymInt, torch.SymFloat)
NESTS: dict[str, Callable[[list[Any]], Any]] = {"tuple": tuple, "list": list, "view": View._make}


def as_constant(value: Any) -> Any:
    """The graph becomes specific to a number."""
    return guard_scalar(value) if isinstance(value, NUMBERS) else value


def form_of(value: Any, leaves: list[Any]) -> Form:
    """Adds the graph's values to `leaves`."""
    if isinstance(value, torch.Tensor):
        leaves.append(value)
        return ("tensor",)
    if isinstance(value, str | torch.dtype | type) or value is None:
        return "constant", value
    if isinstance(value, NUMBERS):
        if isinstance(value, bool) or has_static_value(value):
            return "constant", guard_scalar(value)
        is_float = isinstance(value, float | torch.SymFloat)
        leaves.append(
            torch.ones((), dtype=torch.float64, device="cpu") * value if is_float else value
        )
        return ("float" if is_float else "integer",)
    if isinstance(value, View):
        return "view", forms_of([value.array, value.dtype], leaves)
    if isinstance(value, tuple | list):
        return "list" if isinstance(value, list) else "tuple", forms_of(value, leaves)
    return ("other",)


def forms_of(values: Sequence[Any], leaves: list[Any]) -> Form:
    return tuple([form_of(value, leaves) for value in values])


def is_whole(form: Form) -> bool:
    """Whether `rebuild` can make it again: a graph holds no object of another kind."""
    return all(map(is_whole, form[1])) if form[0] in NESTS else form[0] != "other"


def leaf_kinds(form: Form) -> list[str]:
    if form[0] in NESTS:
        return [kind for part in form[1] for kind in leaf_kinds(part)]
    return [form[0]] if form[0] in LEAF_TYPES else []


def rebuild(form: Form, leaves: Iterator[Any]) -> Any:
    kind = form[0]
    if kind in LEAF_TYPES:
        return next(leaves)
    if kind == "constant":
        return form[1]
    return NESTS[kind]([rebuild(part, leaves) for part in form[1]])
