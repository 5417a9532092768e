"""One kernel as a custom operator: its schema, and the shapes of its results."""

import collections
import hashlib
import math
import re
from collections.abc import Mapping
from typing import Any

import torch
import torch.compiler.config
from torch._subclasses.functional_tensor import FunctionalTensorMode

from tilec._backward import Interface
from tilec._dtypes import BY_NAME
from tilec._errors import ArgumentError
from tilec._extents import axes_of
from tilec._kernel import Kernel, Parameter
from tilec._launches import WRITTEN, arguments_of, of_kinds
from tilec.torch._guards import Guards
from tilec.torch._shapes import fake_results

_digests: dict[str, str] = {}  # of all that each of the user's operators does
_uses: collections.Counter[str] = collections.Counter()  # of each stem of a name


def unused_name(name: str) -> str:
    """For an operator that only the package calls. No user's name can replace it."""
    stem = f"tilec::{name.replace('::', '_')}"
    _uses[stem] += 1
    return f"{stem}_{_uses[stem]}"


def _schema_type(parameter: Parameter, index: int) -> str:
    if parameter.kind != "scalar":
        tensor = f"Tensor(a{index}!)" if parameter.kind == "mut" else "Tensor"
        return f"{tensor}?" if parameter.has_default else tensor
    dtype = BY_NAME.get(parameter.dtype)
    by_kind = {"b": "bool", "i": "SymInt", "u": "SymInt"}
    # A SymInt ends at 2^63.
    name = by_kind.get(dtype.typestr[0], "float") if dtype and dtype.name != "u64" else "Scalar"
    # None stands for the default, which may depend on compile-time parameters.
    return f"{name}?" if parameter.has_default else name


def _tag_compiled_graphs() -> None:
    """torch.compile's caches know an operator only by its name, so they are told of the kernels."""
    digest = hashlib.sha256(repr(sorted(_digests.items())).encode()).hexdigest()[:32]
    theirs = re.sub("tilec-[0-9a-f]{32}", "", torch.compiler.config.cache_key_tag)
    torch.compiler.config.cache_key_tag = f"{theirs}tilec-{digest}"


def record_meaning(name: str, digest: str) -> None:
    _digests[name] = digest
    _tag_compiled_graphs()


def _with_groups_merged(parameter: Parameter, tensor: torch.Tensor) -> torch.Tensor:
    """A copy, if one stride does not step through its `M...`. Autograd makes such gradients."""
    if tensor.is_contiguous() or tensor.dim() <= len(parameter.extents):
        return tensor
    merged = [math.prod(sizes) for _, sizes in axes_of(parameter.extents, tensor.shape)]
    return tensor.reshape(merged).view(tensor.shape)


def call_apart(kernel: Kernel, values: Mapping[str, Any]) -> Any:
    """Inductor drops the clone that kept an input apart from what is written, so this makes it."""
    try:
        return kernel(**values)
    except ArgumentError:
        parameters = kernel.signature.parameters
        arguments = arguments_of(kernel, [values.get(each.name) for each in parameters])
        written = {x.untyped_storage() for _, x in of_kinds(arguments, *WRITTEN) if x is not None}
        inputs = {name: values[name] for name, _ in of_kinds(arguments, "input") if name in values}
        tensors = {name: x for name, x in inputs.items() if torch.is_tensor(x)}
        copies = {name: x.clone() for name, x in tensors.items() if x.untyped_storage() in written}
        if not copies:
            raise
    return kernel(**{**values, **copies})


class Operator(Interface):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        if lists := [p.name for p in self.inputs if p.kind in ("list", "mut list")]:
            raise ArgumentError(
                f"{kernel.name} takes the list {lists[0]}, which an operator cannot: call the"
                " kernel itself, or wrap that call with torch.library.custom_op"
            )
        if not kernel.signature.has_grid:
            raise ArgumentError(f"{kernel.name} needs a grid(...) of its own to be an operator")
        if all(p.kind == "scalar" for p in self.inputs):
            raise ArgumentError(f"{kernel.name} needs an array, to tell PyTorch the device")

    def types(self) -> list[str]:
        types = [_schema_type(parameter, index) for index, parameter in enumerate(self.inputs)]
        return types + ["SymInt"] * len(self.extents)

    def schema(self) -> str:
        types = self.types()
        arguments = [f"{kind} {name}" for kind, name in zip(types, self.names, strict=True)]
        for index in reversed(range(len(types))):
            # PyTorch fails on a changed tensor that is left at its default.
            if not types[index].endswith("?") or self.names[index] in self.mutated:
                break
            arguments[index] += "=None"
        returns = ", ".join(["Tensor"] * len(self.results))
        return f"({', '.join(arguments)}) -> " + (
            returns if returns == "Tensor" else f"({returns})"
        )

    def register(self, name: str) -> Any:
        grouped = [p for p in self.inputs if p.kind == "input" and "..." in "".join(p.extents)]

        def run(*args: Any) -> Any:
            values = self.by_name(args)
            for each in grouped:
                if values.get(each.name) is not None:
                    values[each.name] = _with_groups_merged(each, values[each.name])
            return call_apart(self.kernel, values)

        def fake(*args: Any) -> Any:
            _tag_compiled_graphs()  # again, since a thread may have settings of its own
            results = fake_results(self.kernel, self.by_name(args))
            return results[0] if len(results) == 1 else results or None

        definition = torch.library.custom_op(
            name, run, mutates_args=self.mutated, schema=self.schema()
        )
        definition.register_fake(fake)
        Guards(definition, self.names, self.arrays, self.mutated, self.results).install()
        if self.mutated and all(p.has_default for p in self.inputs if p.name in self.mutated):
            self.register_unchanging(definition, run, fake)
        return definition

    def register_unchanging(self, definition: Any, run: Any, fake: Any) -> None:
        """Inductor fails on an operator that may change tensors and is given none to change.

        Its graphs get a twin for such a call, whose schema has no changes.
        """
        name = unused_name(f"{definition._qualname}_unchanging")
        schema = re.sub(r"\(a[0-9]+!\)", "", self.schema())
        twin = torch.library.custom_op(name, run, mutates_args=(), schema=schema)
        twin.register_fake(fake)

        def choose(mode: Any, overload: Any, types: Any, args: Any, kwargs: Any) -> Any:
            values = self.by_name(args)
            changes = any(values.get(each) is not None for each in self.mutated)
            chosen = overload if changes else twin._opoverload
            return mode.__torch_dispatch__(chosen, types, args, kwargs)

        definition.register_torch_dispatch(FunctionalTensorMode, choose)
