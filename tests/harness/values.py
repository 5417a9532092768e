"""Element types, seeded inputs, awkward layouts in memory, and comparisons."""

import ml_dtypes
import numpy as np

DTYPES = {
    "bool": np.dtype(np.bool_),
    **{
        f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}") for kind in "iu" for bits in (8, 16, 32, 64)
    },
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "tf32": np.dtype(np.float32, metadata={"tile": "tf32"}),
    "f8e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
FLOATS = ("f16", "bf16", "f32", "f64")
INTEGERS = tuple(name for name in DTYPES if name[0] in "iu")

_generator = np.random.default_rng(0)


def reseed(seed):
    """Called before each test, so that its inputs do not depend on which others ran."""
    _generator.bit_generator.state = np.random.default_rng(seed).bit_generator.state


def numpy_type(dtype):
    """From a name in Tile, or from anything that NumPy takes as a type."""
    return DTYPES[dtype] if isinstance(dtype, str) else np.dtype(dtype)


def tile_type(dtype):
    if dtype.metadata:
        return dtype.metadata["tile"]
    return next(name for name, known in DTYPES.items() if known == dtype)


def is_float(dtype):
    return numpy_type(dtype).kind not in "biu"


def integers(shape, dtype="i32", low=-4, high=5):
    """Whole numbers in [low, high) of any type. Sums and dots of small ones are exact."""
    dtype = numpy_type(dtype)
    low = max(low, 0) if dtype.kind in "bu" else low
    return np.asarray(_generator.integers(low, high, shape)).astype(dtype)


def random(shape, dtype="f32"):
    """Normal floats, or integers and bools from their whole range."""
    dtype = numpy_type(dtype)
    if is_float(dtype):
        values = np.asarray(_generator.standard_normal(shape)).astype(dtype)
        if tile_type(dtype) == "tf32":
            values.view(np.uint32)[...] &= 0xFFFFE000
        return values
    if dtype.kind == "b":
        return integers(shape, dtype, 0, 2)
    limits = np.iinfo(dtype)
    return np.asarray(_generator.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def permutation(count, dtype="i32"):
    return _generator.permutation(count).astype(numpy_type(dtype))


def poisoned(shape, dtype="f32"):
    """For a result: NaN, or an unlikely integer, so that an unwritten element is noticed."""
    result = np.empty(shape, numpy_type(dtype))
    result.reshape(-1).view(np.uint8)[:] = 0xFF if is_float(dtype) else 0xA5
    return result


def wide(array):
    """The values in the type in which references are computed."""
    return np.asarray(array).astype(np.float64 if is_float(np.asarray(array).dtype) else np.int64)


LAYOUTS = ("dense", "transposed", "padded", "sliced", "strided", "misaligned", "reversed")


def arrange(array, layout):
    """A copy with the same values, laid out in memory as one of LAYOUTS, with poison between."""
    shape, dtype = array.shape, array.dtype
    *outer, inner = shape
    match layout:
        case "dense":
            view = poisoned(shape, dtype)
        case "transposed":
            view = poisoned(shape[::-1], dtype).T
        case "padded":  # rows start aligned, whatever their length
            view = poisoned((*outer, inner // 16 * 16 + 32), dtype)[..., :inner]
        case "sliced":
            view = poisoned([n + 3 for n in shape], dtype)[tuple(slice(1, n + 1) for n in shape)]
        case "strided":
            view = poisoned((*outer, 2 * inner), dtype)[..., ::2]
        case "misaligned":
            view = poisoned(array.size + 1, dtype)[1:].reshape(shape)
        case "reversed":
            view = np.flip(poisoned(shape, dtype))
        case _:
            raise ValueError(f"no layout is called {layout}")
    view[...] = array
    return view


def _assert_none(wrong, actual, expected):
    if wrong.any():
        places = [tuple(map(int, place)) for place in np.argwhere(wrong)]
        lines = [f"  {place}: {actual[place]}, not {expected[place]}" for place in places[:8]]
        summary = f"{len(places)} of {wrong.size} elements differ, the last at {places[-1]}"
        raise AssertionError("\n".join([summary, *lines]))


def assert_equal(actual, expected):
    """`expected` is first converted to the type of `actual`. NaN equals NaN."""
    __tracebackhide__ = True
    with np.errstate(over="ignore", invalid="ignore"):
        expected = np.asarray(expected).astype(actual.dtype)
    assert actual.shape == expected.shape, f"the shape is {actual.shape}, not {expected.shape}"
    if is_float(actual.dtype):
        assert_close(actual, expected, rtol=0, atol=0)
    elif actual.dtype.kind == "b":
        _assert_none(actual.view(np.uint8) != expected, actual.view(np.uint8), expected)
    else:
        _assert_none(actual != expected, actual, expected)


def assert_close(actual, expected, rtol=None, atol=None):
    """By default allows for a computation in the accumulator's type, and one last rounding."""
    __tracebackhide__ = True
    if not is_float(actual.dtype):
        return assert_equal(actual, expected)
    limits = ml_dtypes.finfo(actual.dtype)
    with np.errstate(invalid="ignore"):
        actual, expected = actual.astype(np.float64), np.asarray(expected).astype(np.float64)
        assert actual.shape == expected.shape, f"the shape is {actual.shape}, not {expected.shape}"
        if rtol is None:
            rtol = float(limits.eps)
        if atol is None:
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            atol = (1e-14 if limits.bits == 64 else 4e-6) * largest
            atol += float(limits.smallest_subnormal)
        right = np.isclose(actual, expected, rtol=rtol, atol=atol, equal_nan=True)
    return _assert_none(~np.asarray(right), actual, expected)
