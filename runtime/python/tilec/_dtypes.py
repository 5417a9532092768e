"""The element types of Tile, and what other libraries call them."""

from typing import NamedTuple

from tilec._errors import ArgumentError


class DType(NamedTuple):
    code: int  # its `tile_dtype`, which the extension reads by position
    name: str
    size: int
    common_name: str  # in NumPy with ml_dtypes, PyTorch, CuPy and JAX alike
    typestr: str  # in the array interfaces, with no byte order; "V" if they lack the type
    buffer_format: str | None


DTYPES = (
    DType(0, "bool", 1, "bool", "b1", "?"),
    DType(1, "i8", 1, "int8", "i1", "b"),
    DType(2, "i16", 2, "int16", "i2", "h"),
    DType(3, "i32", 4, "int32", "i4", "i"),
    DType(4, "i64", 8, "int64", "i8", "q"),
    DType(5, "u8", 1, "uint8", "u1", "B"),
    DType(6, "u16", 2, "uint16", "u2", "H"),
    DType(7, "u32", 4, "uint32", "u4", "I"),
    DType(8, "u64", 8, "uint64", "u8", "Q"),
    DType(9, "f16", 2, "float16", "f2", "e"),
    DType(10, "bf16", 2, "bfloat16", "V2", None),
    DType(11, "f32", 4, "float32", "f4", "f"),
    DType(12, "f64", 8, "float64", "f8", "d"),
    DType(13, "f8e4m3", 1, "float8_e4m3fn", "V1", None),
    DType(14, "f8e5m2", 1, "float8_e5m2", "V1", None),
    DType(15, "tf32", 4, "float32", "f4", "f"),
)

# Reversed, so that f32 wins over tf32.
BY_NAME = {dtype.common_name: dtype for dtype in reversed(DTYPES)}
BY_NAME |= {dtype.name: dtype for dtype in DTYPES}
BY_NAME["int"] = BY_NAME["i64"]
BY_TYPESTR = {dtype.typestr: dtype for dtype in reversed(DTYPES) if dtype.typestr[0] != "V"}


def foreign_name(value: object) -> str:
    """The name of a framework's type: `torch.float32`, `np.float32` or `np.dtype("f4")`."""
    return str(getattr(value, "__name__", value)).removeprefix("torch.")


def dtype_of(value: object) -> DType:
    """The type that `value` stands for: Tile's name for it, or a framework's name or type."""
    found = BY_NAME.get(foreign_name(value))
    if found is None:
        names = ", ".join(dtype.name for dtype in DTYPES)
        raise ArgumentError(f"{value!r} is not an element type; Tile has {names}")
    return found


def numpy_dtype(dtype: DType) -> object:
    """What NumPy and CuPy take for `dtype`."""
    if dtype.typestr in BY_TYPESTR:
        return dtype.common_name
    try:
        import ml_dtypes
    except ImportError:
        raise ArgumentError(f"NumPy needs the ml_dtypes package to hold {dtype.name}") from None
    return getattr(ml_dtypes, dtype.common_name)
