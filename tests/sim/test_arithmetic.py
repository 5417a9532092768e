"""Each arithmetic instruction against exact integers and fractions, on edge and random values."""

import itertools
import math
import operator
import random
import struct
from fractions import Fraction

import numpy as np
import pytest
from sim.ptx_runner import run

pytestmark = pytest.mark.usefixtures("machine")

# Bits of the exponent and of the fraction.
FORMATS = {
    "e4m3": (4, 3),
    "e5m2": (5, 2),
    "f16": (5, 10),
    "bf16": (8, 7),
    "tf32": (8, 10),
    "f32": (8, 23),
    "f64": (11, 52),
}
ROUNDINGS = {
    "rn": round,
    "rz": math.trunc,
    "rm": math.floor,
    "rp": math.ceil,
    "rna": lambda x: math.trunc(x + Fraction(1 if x > 0 else -1, 2)),
}


def width(kind):
    if kind.endswith("x2"):
        return 2 * width(kind[:-2])
    return {"e4m3": 8, "e5m2": 8}.get(kind) or int(kind.lstrip("abcdefghijklmnopqrstuvwxyz"))


def decode(kind, bits):
    bits %= 1 << width(kind)
    if kind not in FORMATS:
        return bits - (bits >> (width(kind) - 1) << width(kind)) if kind[0] == "s" else bits
    if kind == "e4m3":
        exponent, fraction = divmod(bits & 127, 8)
        size = (fraction + 8 * (exponent > 0)) * 2.0 ** (max(exponent, 1) - 10)
        return math.nan if bits & 127 == 127 else math.copysign(size, 127 - bits)
    code = {"e5m2": "e", "f16": "e", "f64": "d"}.get(kind, "f")
    return struct.unpack(
        code, bits.to_bytes(width(kind) // 8).ljust(struct.calcsize(code), b"\0")[::-1]
    )[0]


def rounded(kind, value, mode="rn", saturates=False):
    """The float of this kind that an exact value rounds to."""
    exponent_bits, fraction_bits = FORMATS[kind]
    bias = 2 ** (exponent_bits - 1) - 1
    greatest = 448 if kind == "e4m3" else (2 - Fraction(1, 2**fraction_bits)) * 2**bias
    sign = 1 if value > 0 else -1
    if value != value or value == 0:
        return float(value)
    if abs(value) == math.inf:
        return sign * float(greatest) if saturates else value
    value = Fraction(value)
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    exponent -= abs(value) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, 1 - bias) - fraction_bits)
    size = abs(ROUNDINGS[mode](value / unit)) * unit
    if size > greatest:
        stays = saturates or mode in ("rz", "rm" if sign > 0 else "rp")
        size = greatest if stays else math.inf
    return math.copysign(size, sign)


def edges(kind):
    top = 1 << (width(kind) - 1)
    if kind not in FORMATS:
        return [0, 1, 2, 7, 31, 32, 33, 63, 64, top - 1, top, top + 1, 2 * top - 1]
    exponent_bits, fraction_bits = FORMATS[kind]
    normal = 1 << fraction_bits
    one, infinity = (2 ** (exponent_bits - 1) - 1) * normal, top - normal
    sizes = [0, 1, normal - 1, normal, one - normal, one + 1, infinity - 1, infinity]
    return [*sizes, *(size + top for size in sizes), one, top - 1]


def sample(generator, kind):
    """Often near 1, and with few bits set, so that sums cancel and conversions tie."""
    bits = generator.getrandbits(width(kind))
    if generator.random() < 0.5:
        bits &= -1 << generator.randrange(width(kind))
    if kind in FORMATS and generator.random() < 0.7:
        exponent_bits, fraction_bits = FORMATS[kind]
        field = (1 << exponent_bits) - 1
        exponent = (field // 2 + generator.randint(-26, 34)) & field
        return bits & ~(field << fraction_bits) | exponent << fraction_bits
    return bits >> generator.choice([0, 0, generator.randrange(width(kind))])


def cases(kinds):
    generator = random.Random(0)
    rows = list(itertools.product(*map(edges, kinds)))
    rows = generator.sample(rows, min(len(rows), 400))
    return rows + [[sample(generator, kind) for kind in kinds] for _ in range(768 - len(rows))]


def register(kind, index):
    return f"%{'hhrd'[int(math.log2(width(kind))) - 3]}{index}"


def execute(text, result, kinds, rows):
    """`text` has {0} for its destination, and {1}, {2}, ... for its sources."""
    sources = np.array(rows, np.uint64)
    results = np.zeros(len(rows), np.uint64)
    loads = "".join(
        f"ld.global.b{width(kind)} {register(kind, i + 1)}, [%d10+{8 * i}];"
        for i, kind in enumerate(kinds)
    )
    body = f"""
        mad.wide.u32 %d10, %thread, {8 * len(kinds)}, %a0; {loads}
        {text.format(*(register(kind, i) for i, kind in enumerate([result, *kinds])))};
        mad.wide.u32 %d10, %thread, 8, %a1;
        st.global.b{width(result)} [%d10], {register(result, 0)};"""
    run(body, sources, results, threads=len(rows))
    return results.tolist()


def check(text, signature, reference, rows=None):
    """The reference gives None where PTX leaves the result open."""
    result, *kinds = signature.split()
    if "{" not in text:
        text += " " + ", ".join(f"{{{i}}}" for i in range(1 + len(kinds)))
    rows = rows or cases(kinds)
    compared = 0
    for row, bits in zip(rows, execute(text, result, kinds, rows), strict=True):
        values = list(map(decode, kinds, row))
        expected = reference(*values)
        if expected is not None:
            expected = float(expected) if result in FORMATS else decode(result, expected)
            actual = decode(result, bits)
            assert repr(actual) == repr(expected), f"{text} of {values}: {actual}, not {expected}"
            compared += 1
    assert compared > 50


def quotient(a, b):
    return math.trunc(Fraction(a, b))


@pytest.mark.parametrize("kind", ["s16", "u16", "s32", "u32", "s64", "u64"])
def test_integer_arithmetic(kind):
    bits = width(kind)
    for name, reference in {
        "add": operator.add,
        "sub": operator.sub,
        "mul.lo": operator.mul,
        "mul.hi": lambda a, b: a * b >> bits,
        "min": min,
        "max": max,
        "div": lambda a, b: quotient(a, b) if b else None,
        "rem": lambda a, b: a - quotient(a, b) * b if b else None,
    }.items():
        check(f"{name}.{kind}", f"{kind} " * 3, reference)
    check(f"mad.hi.{kind}", f"{kind} " * 4, lambda a, b, c: (a * b >> bits) + c)
    check(f"sad.{kind}", f"{kind} " * 4, lambda a, b, c: abs(a - b) + c)
    check(f"shr.{kind}", f"{kind} {kind} u32", lambda a, b: a >> min(b, 64))
    check(f"shl.b{bits}", f"{kind} {kind} u32", lambda a, b: a << min(b, 64))
    if bits < 64:
        wide = f"{kind[0]}{2 * bits}"
        check(f"mad.wide.{kind}", f"{wide} {kind} {kind} {wide}", lambda a, b, c: a * b + c)
    if kind[0] == "s":
        check(f"abs.{kind}", f"{kind} " * 2, abs)
        check(f"neg.{kind}", f"{kind} " * 2, operator.neg)


def test_carry_chains():
    halves = "mov.b64 {{%r10, %r11}}, {1}; mov.b64 {{%r12, %r13}}, {2};"
    whole = "; mov.b64 {0}, {{%r14, %r15}}"
    for name, reference in ("add", operator.add), ("sub", operator.sub):
        chain = f"{name}.cc.u32 %r14, %r10, %r12; {name}c.u32 %r15, %r11, %r13"
        check(halves + chain + whole, "u64 u64 u64", reference)
    chain = "mad.lo.cc.u32 %r14, %r10, %r11, %r12; madc.hi.u32 %r15, %r10, %r11, %r13"
    check(halves + chain + whole, "u64 u64 u64", lambda a, b: (a >> 32) * (a % 2**32) + b)


def permuted(a, b, selector):
    source = (b << 32 | a).to_bytes(8, "little")
    picks = [selector >> shift & 15 for shift in (0, 4, 8, 12)]
    chosen = [source[pick] if pick < 8 else 255 * (source[pick - 8] >> 7) for pick in picks]
    return int.from_bytes(bytes(chosen), "little")


def inserted(field, base, start, length):
    mask = (1 << length % 256) - 1 << start % 256
    return base & ~mask | field << start % 256 & mask


def signed_field(a, start, length):
    start, length = start % 256, length % 256
    field = a >> start & (1 << length) - 1
    return length and field - (field >> (length - 1) << length)


def byte_products(a, b, c):
    return c + sum(decode("s8", a >> i) * decode("u8", b >> i) for i in (0, 8, 16, 24))


BIT_INSTRUCTIONS = {
    "and.b64": ("u64 u64 u64", operator.and_),
    "or.b16": ("u16 u16 u16", operator.or_),
    "xor.b32": ("u32 u32 u32", operator.xor),
    "not.b32": ("u32 u32", operator.inv),
    "popc.b64": ("u32 u64", int.bit_count),
    "clz.b32": ("u32 u32", lambda a: 32 - a.bit_length()),
    "brev.b32": ("u32 u32", lambda a: int(f"{a:032b}"[::-1], 2)),
    "bfind.s64": ("u32 s64", lambda a: max(a, ~a).bit_length() - 1),
    "bfind.shiftamt.u32": ("u32 u32", lambda a: 32 - a.bit_length() if a else -1),
    "bfe.u32": ("u32 u32 u32 u32", lambda a, b, c: a >> b % 256 & (1 << c % 256) - 1),
    "bfe.s32": ("s32 s32 u32 u32", signed_field),
    "bfi.b32": ("u32 u32 u32 u32 u32", inserted),
    "prmt.b32": ("u32 u32 u32 u32", permuted),
    "prmt.b32.f4e": ("u32 u32 u32 u32", lambda a, b, c: (b << 32 | a) >> c % 4 * 8),
    "shf.l.wrap.b32": ("u32 u32 u32 u32", lambda a, b, c: (b << 32 | a) << c % 32 >> 32),
    "shf.r.clamp.b32": ("u32 u32 u32 u32", lambda a, b, c: (b << 32 | a) >> min(c, 32)),
    "lop3.b32 {0}, {1}, {2}, {3}, 0xCA": ("u32 u32 u32 u32", lambda a, b, c: a & b | ~a & c),
    "dp4a.s32.u32": ("s32 u32 u32 s32", byte_products),
    "add.s16x2": ("u32 u32 u32", lambda a, b: (a >> 16) + (b >> 16) << 16 | (a + b) % 2**16),
}


@pytest.mark.parametrize("text", BIT_INSTRUCTIONS)
def test_bit_instructions(text):
    check(text, *BIT_INSTRUCTIONS[text])


def exactly(function, kind, mode):
    """Infinities, NaNs and the signs of zeros are as in the host's doubles."""

    def reference(*values):
        if all(map(math.isfinite, values)) and (function is not operator.truediv or values[1]):
            if value := function(*map(Fraction, values)):
                return rounded(kind, value, mode)
            if mode == "rm":
                return None
        elif len(values) == 3 and all(map(math.isfinite, values[:2])):
            return values[2]
        with np.errstate(all="ignore"):
            return float(function(*map(np.float64, values)))

    return reference


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("f16", "rn"), ("bf16", "rn"), *itertools.product(["f32", "f64"], ["rn", "rz", "rm", "rp"])],
)
def test_float_arithmetic_rounds_once(kind, mode):
    for name in ["add", "sub", "mul"] + ["div"] * (width(kind) > 16):
        function = getattr(operator, "truediv" if name == "div" else name)
        check(f"{name}.{mode}.{kind}", f"{kind} " * 3, exactly(function, kind, mode))
    check(f"fma.{mode}.{kind}", f"{kind} " * 4, exactly(lambda a, b, c: a * b + c, kind, mode))


def test_a_tiny_addend_breaks_the_tie_of_a_fused_product():
    rows = [[0x3FC0, 0x3F81 + 2 * i, 0x0100 | i % 3 // 2 << 15] for i in range(60)]
    check("fma.rn.bf16", "bf16 " * 4, exactly(lambda a, b, c: a * b + c, "bf16", "rn"), rows)


def test_flushing_and_saturation():
    def flushed(x):
        return math.copysign(0, x) if abs(x) < 2.0**-126 else x

    add = exactly(operator.add, "f32", "rn")
    check("add.ftz.f32", "f32 f32 f32", lambda a, b: flushed(add(flushed(a), flushed(b))))
    check("cvt.sat.f32.f32", "f32 f32", lambda a: None if a == 0 else min(a, 1) if a > 0 else 0)


@pytest.mark.parametrize("kind", ["f16", "bf16", "f32", "f64"])
def test_float_extremes_and_comparisons(kind):
    def ordered(pick):
        return lambda *x: pick(
            (v for v in x if v == v), key=lambda v: (v, math.copysign(1, v)), default=math.nan
        )

    check(f"min.{kind}", f"{kind} " * 3, ordered(min))
    check(f"max.{kind}", f"{kind} " * 3, ordered(max))
    if kind != "f64":
        check(
            f"max.NaN.{kind}",
            f"{kind} " * 3,
            lambda a, b: ordered(max)(a, b) if a == a and b == b else math.nan,
        )
    for name, reference in {
        "lt": operator.lt,
        "ne": lambda a, b: a < b or a > b,
        "geu": lambda a, b: not a < b,
        "nan": lambda a, b: a != a or b != b,
    }.items():
        text = f"setp.{name}.{kind} %p1, {{1}}, {{2}}; selp.u32 {{0}}, 1, 0, %p1"
        check(text, f"u32 {kind} {kind}", lambda a, b, holds=reference: int(holds(a, b)))


@pytest.mark.parametrize("kind", ["s16", "u32", "s64", "u64"])
@pytest.mark.parametrize("name", ["eq", "lt", "ge"])
def test_integer_comparisons(kind, name):
    text = f"setp.{name}.{kind} %p1|%p2, {{1}}, {{2}}; selp.u32 {{0}}, 0, 1, %p2"
    check(text, f"u32 {kind} {kind}", lambda a, b: int(getattr(operator, name)(a, b)))


@pytest.mark.parametrize("mode", ["rn", "rz", "rm", "rp"])
def test_conversions_to_floats(mode):
    for to, source in [
        *itertools.product(["f16", "bf16", "f32"], ["f64", "s32", "u64"]),
        *itertools.product(["f16", "bf16"], ["f32"]),
        ("f64", "s64"),
    ]:
        check(f"cvt.{mode}.{to}.{source}", f"{to} {source}", lambda x, to=to: rounded(to, x, mode))


@pytest.mark.parametrize("mode", ["rn", "rz", "rm", "rp"])
def test_conversions_to_integers(mode):
    for to, source in itertools.product(["s16", "s32", "u32", "s64", "u64"], ["f16", "f32", "f64"]):
        top = 1 << (width(to) - 1)
        low, high = (-top, top - 1) if to[0] == "s" else (0, 2 * top - 1)

        def reference(x, low=low, high=high, nan=top * ("64" in to + source)):
            return nan if x != x else ROUNDINGS[mode](Fraction(max(low, min(high, x))))

        check(f"cvt.{mode}i.{to}.{source}", f"{to} {source}", reference)


def test_conversions_between_integers():
    for to, source in itertools.product(["s8", "u16", "s32", "u64"], ["u8", "s16", "u32", "s64"]):
        check(f"cvt.{to}.{source}", f"{to} {source}", int)
    check("cvt.sat.s16.s32", "s16 s32", lambda x: max(-(2**15), min(2**15 - 1, x)))
    check("cvt.sat.u16.s64", "u16 s64", lambda x: max(0, min(2**16 - 1, x)))


@pytest.mark.parametrize("kind", ["e4m3", "e5m2"])
def test_eight_bit_floats(kind):
    text = f"cvt.rn.satfinite.{kind}x2.f32 {{0}}, {{1}}, {{2}}"
    check(text, f"{kind} f32 f32", lambda upper, lower: rounded(kind, lower, saturates=True))
    text = f"cvt.rn.f16x2.{kind}x2 %r9, {{1}}; mov.b32 {{{{{{0}}, %h9}}}}, %r9"
    check(text, f"f16 {kind}", float, [[bits] for bits in range(256)])


def test_packed_halves_and_tf32():
    upper = "; mov.b32 {{%h9, {0}}}, %r9"
    check(
        "cvt.rn.bf16x2.f32 %r9, {1}, {2}" + upper, "bf16 f32 f32", lambda a, b: rounded("bf16", a)
    )
    pack = "mov.b32 %r7, {{{2}, {1}}}; mov.b32 %r8, {{{1}, {2}}}; "
    check(pack + "sub.f16x2 %r9, %r7, %r8" + upper, "f16 " * 3, exactly(operator.sub, "f16", "rn"))
    for mode in "rna", "rn":
        check(
            f"cvt.{mode}.tf32.f32",
            "f32 f32",
            lambda x, mode=mode: rounded("tf32", x, mode) if x == x else None,
        )


@pytest.mark.parametrize(
    ("name", "function"),
    {
        "ex2": np.exp2,
        "lg2": np.log2,
        "sin": np.sin,
        "cos": np.cos,
        "tanh": np.tanh,
        "sqrt": np.sqrt,
        "rcp": np.reciprocal,
    }.items(),
)
def test_approximations(name, function):
    x = np.linspace(0.1, 3, 256, dtype=np.float32)
    bits = execute(f"{name}.approx.f32 {{0}}, {{1}}", "f32", ["f32"], x.view(np.uint32)[:, None])
    tolerance = 2**-11 if name == "tanh" else 2**-20  # as PTX states them
    actual = np.array(bits, np.uint32).view(np.float32)
    np.testing.assert_allclose(actual, function(x.astype(float)), tolerance, 2**-20)
