"""Triton's types, and its wrapper for constants."""

import math
import operator
from collections.abc import Callable
from typing import Any

from tilec._frontend.dtypes import FLOAT_FORMATS, ElementType, Number
from tilec._frontend.errors import TileTypeError, TileUnsupportedFeatureError, TileValueError
from tilec._frontend.values import Compound, Shape, describe


class Queries:
    """What any type can be asked."""

    def is_ptr(self) -> bool:
        return isinstance(self, pointer_type)

    def is_block(self) -> bool:
        return isinstance(self, block_type)

    def with_element_ty(self, scalar_ty: Any) -> Any:
        return block_type(scalar_ty, self.shape) if isinstance(self, block_type) else scalar_ty


class dtype(Queries, ElementType):
    """An element type."""

    public = ("name",)

    @property
    def primitive_bitwidth(self) -> int:
        return 1 if self.kind == "bool" else self.bitwidth

    int_bitwidth = primitive_bitwidth

    @property
    def itemsize(self) -> int:
        return self.bitwidth // 8

    @property
    def fp_mantissa_width(self) -> int:
        return self._format()[0] - 1

    @property
    def exponent_bias(self) -> int:
        return 1 - self._format()[1]

    def _format(self) -> tuple[int, int, float]:
        if not dtype_of(self).is_float:
            raise TileTypeError(f"{self} has no mantissa or exponent")
        return FLOAT_FORMATS[self.tile_name]

    @property
    def scalar(self) -> "dtype":
        return self

    def is_floating(self) -> bool:
        return self.is_float

    def is_standard_floating(self) -> bool:
        return self.kind == "float"

    def is_fp8(self) -> bool:
        return self.kind == "storage"

    def is_int(self) -> bool:
        return not self.is_float

    def is_int_signed(self) -> bool:
        return self.kind == "signed"

    def is_int_unsigned(self) -> bool:
        return self.kind in ("unsigned", "bool")

    def is_bool(self) -> bool:
        return self.kind == "bool"

    def get_int_max_value(self) -> int:
        return 1 if self.kind == "bool" else self.limits[-1]

    def get_int_min_value(self) -> int:
        return self.limits.start

    def __repr__(self) -> str:
        return f"triton.language.{self.name.replace('fp', 'float').replace('bf', 'bfloat')}"


int1 = dtype("int1", "bool", 8, "bool")
int8 = dtype("int8", "i8", 8, "signed")
int16 = dtype("int16", "i16", 16, "signed")
int32 = dtype("int32", "i32", 32, "signed")
int64 = dtype("int64", "i64", 64, "signed")
uint8 = dtype("uint8", "u8", 8, "unsigned")
uint16 = dtype("uint16", "u16", 16, "unsigned")
uint32 = dtype("uint32", "u32", 32, "unsigned")
uint64 = dtype("uint64", "u64", 64, "unsigned")
float16 = dtype("fp16", "f16", 16, "float")
bfloat16 = dtype("bf16", "bf16", 16, "float")
float32 = dtype("fp32", "f32", 32, "float")
float64 = dtype("fp64", "f64", 64, "float")
float8e4nv = dtype("fp8e4nv", "f8e4m3", 8, "storage")
float8e5 = dtype("fp8e5", "f8e5m2", 8, "storage")
float8e4b15 = dtype("fp8e4b15", "", 8, "storage")
float8e4b8 = dtype("fp8e4b8", "", 8, "storage")
float8e5b16 = dtype("fp8e5b16", "", 8, "storage")

BY_NAME = {each.name: each for each in list(globals().values()) if isinstance(each, dtype)}
BY_TILE_NAME = {each.tile_name: each for each in BY_NAME.values()}
TFLOAT32 = dtype("tf32", "tf32", 32, "storage")  # only on the way into a dot

for name in BY_NAME:
    setattr(dtype, f"is_{name}", lambda self, name=name: self.name == name)


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    return int1 if bitwidth == 1 else BY_NAME[f"{'' if signed else 'u'}int{bitwidth}"]


class pointer_type(Queries, Compound):
    public = ("element_ty",)
    primitive_bitwidth = 64

    def __init__(self, element_ty: dtype, address_space: int = 1, const: bool = False) -> None:
        self.element_ty = element_ty

    @property
    def scalar(self) -> "pointer_type":
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, pointer_type) and other.element_ty is self.element_ty

    def __hash__(self) -> int:
        return hash(self.element_ty)

    def __repr__(self) -> str:
        return f"pointer<{self.element_ty}>"


class block_type(Queries, Compound):
    public = ("element_ty", "scalar", "shape")

    def __init__(self, element_ty: Any, shape: Shape) -> None:
        self.element_ty = self.scalar = element_ty
        self.shape = tuple(shape)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def get_block_shapes(self) -> Shape:
        return self.shape

    def __eq__(self, other: object) -> bool:
        return isinstance(other, block_type) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.scalar, self.shape))


def dtype_of(value: Any) -> dtype:
    """For an argument that must be an element type."""
    found = value.scalar if isinstance(value, block_type) else value
    if not isinstance(found, dtype):
        raise TileTypeError(
            f"expected an element type, such as `tl.float32`, not {describe(value)}"
        )
    if not found.tile_name:
        raise TileUnsupportedFeatureError(f"tilec has no {found}, which NVIDIA's GPUs lack")
    return found


def natural_type(number: Number) -> dtype:
    """That of a constant which nothing else gives one."""
    if isinstance(number, bool):
        return int1
    if isinstance(number, float):
        is_beyond = 0 < abs(number) < 2.0**-126 or float32.largest < abs(number) <= float64.largest
        return float64 if is_beyond else float32
    for each in int32, uint32, int64, uint64:
        if int(number) in each.limits:
            return each
    raise TileValueError(f"{number} does not fit in any integer type")


class constexpr:
    """As an annotation, makes a parameter a constant. As a call, marks a global as one."""

    def __init__(self, value: Any) -> None:
        self.value: Any = unwrapped(value)

    def __class_getitem__(cls, item: Any) -> type:
        return cls

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"constexpr[{self.value!r}]"


def unwrapped(value: Any) -> Any:
    return value.value if isinstance(value, constexpr) else value


def forwarded(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    """On the host, a `constexpr` acts as its value does."""

    def method(*operands: Any) -> Any:
        return function(*map(unwrapped, reversed(operands) if is_reflected else operands))

    return method


for name in [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
]:
    setattr(constexpr, f"__{name}__", forwarded(getattr(operator, f"__{name}__")))
    setattr(constexpr, f"__r{name}__", forwarded(getattr(operator, f"__{name}__"), True))
for name in ["eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "invert", "index", "getitem"]:
    setattr(constexpr, f"__{name}__", forwarded(getattr(operator, f"__{name}__")))
for convert in bool, int, float:
    setattr(constexpr, f"__{convert.__name__}__", forwarded(convert))
