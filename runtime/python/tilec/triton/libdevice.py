"""`tl.extra.libdevice`: Tile's own function where it has one, and otherwise NVIDIA's by name."""

from collections.abc import Callable
from typing import Any

from tilec._frontend import program
from tilec._frontend.operands import (
    Tile,
    common_shape,
    converted,
    elementwise,
    make,
    named,
    tile_of,
)
from tilec.triton import _arithmetic, _types, math
from tilec.triton._types import float32, float64, get_int_dtype, int1, int32, int64

OWN = """acos asin atan atan2 ceil copysign cos cosh erf erfc exp exp2 expm1 floor fma log log1p
log2 pow rsqrt sin sinh sqrt tan tanh trunc"""
FAST = {
    "cosf": "cos",
    "sinf": "sin",
    "expf": "exp",
    "logf": "log",
    "log2f": "log2",
    "tanhf": "tanh",
}
ROUNDINGS = {"rn": (), "rz": ("round_to_zero",), "rd": ("round_down",), "ru": ("round_up",)}
WHOLE = {"rn": "round", "rz": "trunc", "rd": "floor", "ru": "ceil"}
INTEGERS = {"int": int32, "uint": _types.uint32, "ll": int64, "ull": _types.uint64}
FLOATS = {"float": float32, "double": float64}

# By their parameters and then their result: `x` is a float of the operands' width, `i` is an
# integer of 32 bits, and `f` and `d` are floats of 32 and 64.
EXTERNAL = {
    "xx": """acosh asinh atanh cbrt cospi cyl_bessel_i0 cyl_bessel_i1 erfcinv erfcx erfinv exp10
        j0 j1 lgamma log10 logb normcdf normcdfinv rcbrt round sinpi tgamma y0 y1""",
    "xxx": "fdim hypot nextafter remainder rhypot",
    "xxxx": "norm3d rnorm3d",
    "xxxxx": "norm4d rnorm4d",
    "xi": "ilogb",
    "xix": "ldexp scalbn",
    "ixx": "jn yn",
    "ff": "fast_exp10f fast_log10f fast_tanf saturatef",
    "fff": "fast_powf",
    "dd": "rcp64h",
    "ii": "brev ffs",
    "iii": "hadd rhadd mul24",
    "iiii": "byte_perm sad",
    "di": "double2hiint double2loint",
    "iid": "hiloint2double",
}


def external(name: str, letters: str) -> Callable[..., Tile]:
    def apply(*values: Any) -> Tile:
        pairs = list(zip(letters[:-1], values, strict=True))
        is_double = any(letter == "x" and tile_of(v).dtype is float64 for letter, v in pairs)
        types = {
            "x": float64 if is_double else float32,
            "i": int32,
            "f": float32,
            "d": float64,
        }
        symbol = f"__nv_{name}" + "f" * ("x" in letters and not is_double)
        parameters = [f"x{at}: {types[letter].tile_name}" for at, (letter, _) in enumerate(pairs)]
        tiles, result = (
            [converted(value, types[letter]) for letter, value in pairs],
            types[letters[-1]],
        )
        node = program.call(symbol, *tiles)
        node.declaration = f"extern fn {symbol}({', '.join(parameters)}) -> {result.tile_name};"
        return make(node, result, common_shape(each.shape for each in tiles))

    return apply


def test(spelling: str) -> Callable[..., Tile]:
    return lambda x: elementwise(spelling, math.floats(x), dtype=int1)


def rounded(spelling: str, form: tuple[str, ...], *first: float) -> Callable[..., Tile]:
    """None is fused with another."""

    def apply(*values: Any) -> Tile:
        result = elementwise(spelling, math.floats(*first, *values), form=form)
        result.node.role = ""
        return result

    return apply


def to_float(goal: Any, form: tuple[str, ...]) -> Callable[..., Tile]:
    def apply(x: Any) -> Tile:
        node = program.cast(tile_of(x), goal)
        node.form = form
        return make(node, goal, tile_of(x).shape)

    return apply


def to_integer(goal: Any, spelling: str) -> Callable[..., Tile]:
    return lambda x: converted(elementwise(spelling, math.floats(x)), goal)


def bits_as(goal: Any) -> Callable[..., Tile]:
    return lambda x: _arithmetic.reinterpreted(tile_of(x), goal)


def counting(spelling: str) -> Callable[..., Tile]:
    return lambda x: converted(elementwise(spelling, [tile_of(x)]), int32)


def signbit(x: Any) -> Tile:
    (tile,) = math.floats(x)
    bits = _arithmetic.reinterpreted(tile, get_int_dtype(tile.dtype.bitwidth, signed=True))
    return converted(_arithmetic.COMPARISONS["lt"](bits, 0), int32)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: math.function(name) for name in OWN.split()},
    **{f"fast_{name}": math.function(own, "approx") for name, own in FAST.items()},
    **{
        name: external(name, letters)
        for letters, names in EXTERNAL.items()
        for name in names.split()
    },
    **{name: math.function("round") for name in ("rint", "nearbyint")},
    **{name: test("isfinite") for name in ("finitef", "isfinited")},
    "abs": _arithmetic.abs,
    "clz": counting("clz"),
    "double_as_longlong": bits_as(int64),
    "fast_dividef": _arithmetic.truediv,
    "float_as_int": bits_as(int32),
    "float_as_uint": bits_as(_types.uint32),
    "fmod": math.function("rem"),
    "int_as_float": bits_as(float32),
    "isinf": test("isinf"),
    "isnan": test("isnan"),
    "llrint": to_integer(int64, "round"),
    "llround": lambda x: converted(FUNCTIONS["round"](x), int64),
    "longlong_as_double": bits_as(float64),
    "mulhi": lambda x, y: elementwise("mulhi", _arithmetic.promoted(x, y)),
    "popc": counting("popcount"),
    "rsqrt_rn": external("frsqrt_rn", "ff"),
    "signbit": signbit,
    "uint_as_float": bits_as(float32),
}
for mode, form in ROUNDINGS.items():
    for name, spelling in {
        "add": "+",
        "sub": "-",
        "mul": "*",
        "div": "/",
        "fma": "fma",
        "sqrt": "sqrt",
    }.items():
        FUNCTIONS[f"{name}_{mode}"] = rounded(spelling, form)
    FUNCTIONS[f"rcp_{mode}"] = rounded("/", form, 1.0)
    FUNCTIONS[f"double2float_{mode}"] = to_float(float32, form)
    for name, integer in INTEGERS.items():
        for float_name, floating in FLOATS.items():
            FUNCTIONS[f"{float_name}2{name}_{mode}"] = to_integer(integer, WHOLE[mode])
            FUNCTIONS[f"{name}2{float_name}_{mode}"] = to_float(floating, form)

__all__ = sorted(FUNCTIONS)
globals().update(
    {
        n: f if f is _arithmetic.abs or f is _arithmetic.truediv else named(f, n)
        for n, f in FUNCTIONS.items()
    }
)
