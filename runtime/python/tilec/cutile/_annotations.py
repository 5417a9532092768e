"""What the annotations of a kernel's parameters say."""

import dataclasses
import inspect
import typing
from dataclasses import dataclass
from types import FunctionType
from typing import Annotated, Any, TypeVar

from tilec._frontend.arguments import CONSTANT, Spec, axes_spec
from tilec.cutile._types import DType, int32, int64

T = TypeVar("T")


class ConstantAnnotation:
    """The argument's value is compiled into the kernel."""

    def __repr__(self) -> str:
        return "ConstantAnnotation()"


def check_index_type(dtype: DType, name: str) -> None:
    if dtype not in (int32, int64):
        raise ValueError(f"`{name}` is int32 or int64, not {dtype}")


@dataclass(frozen=True, kw_only=True)
class ArrayAnnotation:
    """The type of an array's extents and strides, and the axes whose values are constants."""

    index_dtype: DType = int32
    static_shape_dims: tuple[int, ...] = ()
    static_stride_dims: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        check_index_type(self.index_dtype, "index_dtype")
        for axes in self.static_shape_dims, self.static_stride_dims:
            if not isinstance(axes, tuple) or any(type(axis) is not int for axis in axes):
                raise TypeError(f"the static axes must be a tuple of integers, not {axes!r}")


@dataclass(frozen=True, kw_only=True)
class ScalarAnnotation:
    """The type of an integer."""

    dtype: DType

    def __post_init__(self) -> None:
        check_index_type(self.dtype, "dtype")


@dataclass(frozen=True, kw_only=True)
class ListAnnotation:
    """What holds for each array in a list."""

    element: Any

    def __post_init__(self) -> None:
        marks = getattr(self.element, "__metadata__", [self.element])
        found = [mark for mark in marks if isinstance(mark, ArrayAnnotation)]
        if len(found) != 1:
            raise TypeError(f"`element` must have one ArrayAnnotation, but is {self.element!r}")
        object.__setattr__(self, "element", found[0])


Constant = Annotated[T, ConstantAnnotation()]
IndexedWithInt64 = Annotated[T, ArrayAnnotation(index_dtype=int64)]
ScalarInt64 = Annotated[T, ScalarAnnotation(dtype=int64)]


@dataclass(frozen=True)
class Role:
    """All that an annotation says of one argument."""

    is_constant: bool = False
    array: ArrayAnnotation = ArrayAnnotation()
    integer_type: DType = int32
    items: tuple["Role", ...] | None = None  # of a tuple; otherwise each is as the whole is
    is_repeated: bool = False  # the one of `items` stands for any number

    def spec(self) -> Spec:
        if self.items is not None:
            specs = [item.spec() for item in self.items]
            return specs if self.is_repeated else tuple(specs)
        axes = axes_spec(self.array.static_shape_dims, self.array.static_stride_dims)
        return CONSTANT * self.is_constant | axes


def role_of(annotation: Any, is_constant: bool = False) -> Role:
    role = Role(is_constant)
    if typing.get_origin(annotation) is Annotated:
        annotation, *marks = typing.get_args(annotation)
        for mark in marks:
            mark = mark.element if isinstance(mark, ListAnnotation) else mark
            if isinstance(mark, ConstantAnnotation):
                role = dataclasses.replace(role, is_constant=True)
            elif isinstance(mark, ArrayAnnotation):
                role = dataclasses.replace(role, array=mark)
            elif isinstance(mark, ScalarAnnotation):
                role = dataclasses.replace(role, integer_type=mark.dtype)
    if typing.get_origin(annotation) is not tuple or not (parts := typing.get_args(annotation)):
        return role
    items = tuple(role_of(part, role.is_constant) for part in parts if part is not ...)
    return dataclasses.replace(role, items=items, is_repeated=... in parts)


def roles_of(function: FunctionType) -> dict[str, Role]:
    """By the names of the parameters."""
    roles = {}
    for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(
                f"a kernel's arguments go by position, one each, which `{parameter}` does not"
            )
        annotation = parameter.annotation
        if isinstance(annotation, str):
            # Under `from __future__ import annotations`, the names may be the closure's too.
            annotation = eval(
                annotation, function.__globals__, dict(inspect.getclosurevars(function).nonlocals)
            )
        roles[name] = role_of(annotation)
    return roles
