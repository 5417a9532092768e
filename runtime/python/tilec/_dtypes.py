"""The element types of Tile, and what other libraries call them."""

from typing import NamedTuple

from tilec._errors import ArgumentError


class DType(NamedTuple):
    name: str
    size: int
    common_name: str  # in NumPy with ml_dtypes, PyTorch, CuPy and JAX alike
    typestr: str  # in the array interfaces, with no byte order; "V" if they lack the type
    buffer_format: str | None


# In the order of `tile_dtype`.
DTYPES = (
    DType("bool", 1, "bool", "b1", "?"),
    DType("i8", 1, "int8", "i1", "b"),
    DType("i16", 2, "int16", "i2", "h"),
    DType("i32", 4, "int32", "i4", "i"),
    DType("i64", 8, "int64", "i8", "q"),
    DType("u8", 1, "uint8", "u1", "B"),
    DType("u16", 2, "uint16", "u2", "H"),
    DType("u32", 4, "uint32", "u4", "I"),
    DType("u64", 8, "uint64", "u8", "Q"),
    DType("f16", 2, "float16", "f2", "e"),
    DType("bf16", 2, "bfloat16", "V2", None),
    DType("f32", 4, "float32", "f4", "f"),
    DType("f64", 8, "float64", "f8", "d"),
    DType("f8e4m3", 1, "float8_e4m3fn", "V1", None),
    DType("f8e5m2", 1, "float8_e5m2", "V1", None),
    DType("tf32", 4, "float32", "f4", "f"),
)
CODES = {dtype.name: code for code, dtype in enumerate(DTYPES)}

# Reversed, so that f32 wins over tf32.
BY_NAME = {dtype.common_name: dtype for dtype in reversed(DTYPES)}
BY_NAME |= {dtype.name: dtype for dtype in DTYPES} | {"int": DTYPES[CODES["i64"]]}
BY_TYPESTR = {dtype.typestr: dtype for dtype in reversed(DTYPES) if dtype.typestr[0] != "V"}


def foreign_name(value: object) -> str:
    """The name of a framework's type: `torch.float32`, `np.float32` or `np.dtype("f4")`."""
    return str(getattr(value, "__name__", value)).removeprefix("torch.")


def dtype_of(value: object) -> DType:
    """The type that `value` stands for: Tile's name for it, or a framework's name or type."""
    found = BY_NAME.get(foreign_name(value))
    if found is None:
        raise ArgumentError(f"{value!r} is not an element type; Tile has {', '.join(CODES)}")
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
