"""Edge values of each type, and what the language says of them, worked out without the compiler."""

import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np

from harness import DTYPES
from harness.values import is_float

# Holds every value of every type exactly.
EXACT = np.longdouble
assert np.finfo(EXACT).nmant >= 63

FLOAT_TYPES = [name for name in DTYPES if is_float(name)]


def float_format(name):
    """The mantissa's bits, the lowest normal exponent and the largest finite value."""
    if name == "tf32":
        return 10, -126, (2 - 2**-10) * 2.0**127
    limits = ml_dtypes.finfo(DTYPES[name])
    return limits.nmant, limits.minexp, float(limits.max)


def bits_type(name):
    return np.dtype(f"u{DTYPES[name].itemsize}")


def exact(array):
    with np.errstate(invalid="ignore"):
        return (array.astype(np.float64) if is_float(array.dtype) else array).astype(EXACT)


def last_place(values, name):
    mantissa, lowest, _ = float_format(name)
    exponent = np.where(values == 0, lowest, np.frexp(values)[1] - 1)
    return np.ldexp(EXACT(1), np.maximum(exponent, lowest) - mantissa)


def convert(values, name):
    """`x as name`, for exact values of floats."""
    if name == "bool":
        return values != 0
    with np.errstate(all="ignore"):
        if not is_float(name):
            limits = np.iinfo(DTYPES[name])
            whole = np.clip(np.trunc(values), EXACT(limits.min), EXACT(limits.max))
            return np.where(np.isnan(values), 0, whole).astype(DTYPES[name])
        largest = float_format(name)[2]
        step = last_place(values, name)
        rounded = np.rint(values / step) * step
        overflow = np.copysign(largest if name.startswith("f8") else np.inf, values)
        rounded = np.where(np.abs(rounded) > largest, overflow, rounded)
        return rounded.astype(np.float64).astype(DTYPES[name])


def cast(array, source, target):
    if source == target or not (is_float(source) or is_float(target)):
        return array.astype(DTYPES[target])
    return convert(exact(array), target)


def wrap(numbers, name):
    modulus = 256 ** DTYPES[name].itemsize
    return np.array([int(n) % modulus for n in numbers], bits_type(name)).view(DTYPES[name])


def fused_multiply_add(a, b, c, name):
    """In rationals, rounded once."""
    mantissa, lowest, _ = float_format(name)
    with np.errstate(invalid="ignore"):
        results = exact(a) * exact(b) + exact(c)  # right where not finite, and for a zero's sign
    for i in np.flatnonzero(np.isfinite(results)):
        value = Fraction(float(a[i])) * Fraction(float(b[i])) + Fraction(float(c[i]))
        if value:
            exponent = abs(value.numerator).bit_length() - value.denominator.bit_length()
            exponent = max(exponent, lowest) - mantissa
            steps = math.copysign(round(value / Fraction(2) ** exponent), 1 if value > 0 else -1)
            results[i] = np.ldexp(EXACT(steps), exponent)
    return convert(results, name)


def distinct(array):
    return np.unique(array.view(f"u{array.itemsize}")).view(array.dtype)


def edges(name):
    """A few dozen values, so that every pair can be tried."""
    if name == "bool":
        return np.array([False, True])
    if not is_float(name):
        width = 8 * DTYPES[name].itemsize
        powers = [
            2**n + offset for n in (width // 2, width - 2, width - 1) for offset in (-1, 0, 1)
        ]
        numbers = [0, 1, 2, 3, 7, 100, width - 1, width, width + 1, 0x9E3779B97F4A7C15, *powers]
        return distinct(wrap(numbers + [-n for n in numbers], name))
    mantissa, lowest, largest = float_format(name)
    tiny, epsilon = 2.0 ** (lowest - mantissa), 2.0**-mantissa
    numbers = [0, tiny, 3 * tiny, 2.0**lowest - tiny, 2.0**lowest, epsilon / 2, 1 / 3, 0.5]
    numbers += [1 - epsilon / 2, 1, 1 + epsilon, 1.5, 2.5, 7, 2**mantissa - 0.5, largest, np.inf]
    return distinct(convert(np.array([*numbers, *np.negative(numbers), np.nan], EXACT), name))


def every_value(name):
    if name == "bool":
        return edges(name)
    return np.arange(256 ** DTYPES[name].itemsize).astype(bits_type(name)).view(DTYPES[name])


def cast_edges(name):
    """Also the limits of every type, and the values on and beside its ties: those that show a
    second rounding."""
    numbers = [EXACT(2) ** n for n in (7, 8, 15, 16, 31, 32, 63, 64)]
    for other in FLOAT_TYPES:
        mantissa, lowest, largest = float_format(other)
        bases = [0, 2.0**lowest, 1, 2**8, 2**14, 2**25, 2**30, 2**40, 2**62, 2**63, largest]
        for base, halves in itertools.product(np.array(bases, EXACT), (1, 3)):
            numbers.append(base + halves * last_place(base, other) / 2)
        numbers.append(EXACT(2) ** (lowest - mantissa))
    centres = convert(np.array([*numbers, *np.negative(numbers)]), name).view(bits_type(name))
    step = 1 << 13 if name == "tf32" else 1
    beside = np.concatenate([centres - step, centres, centres + step]).view(DTYPES[name])
    return distinct(np.concatenate([beside, edges(name)]).view(DTYPES[name]))


def combinations(values, count):
    """`count` arrays that between them hold every tuple of the values."""
    return [axis.ravel().copy() for axis in np.meshgrid(*[values] * count, indexing="ij")]


def random_bits(name, count, seed=0):
    data = np.random.default_rng(seed).bytes(count * DTYPES[name].itemsize)
    values = np.frombuffer(data, bits_type(name)).copy()
    if name in {"bool", "tf32"}:
        values &= 1 if name == "bool" else 0xFFFFE000
    return values.view(DTYPES[name])


def assert_no_faults(wrong, what, actual, expected, operands):
    __tracebackhide__ = True
    lines = [
        f"  {', '.join(str(exact(x[i : i + 1])[0]) for x in operands)} "
        f"gives {actual[i]}, not {expected[i]}"
        for i in np.flatnonzero(wrong)[:6]
    ]
    assert not lines, "\n".join([f"{what} is wrong {wrong.sum()} times in {wrong.size}:", *lines])


def assert_same(what, actual, expected, *operands):
    """Bit for bit, but that one NaN is as good as another."""
    __tracebackhide__ = True
    assert actual.dtype == expected.dtype
    bits = f"u{actual.itemsize}"
    wrong = actual.view(bits) != expected.view(bits)
    wrong &= ~(np.isnan(exact(actual)) & np.isnan(exact(expected)))
    assert_no_faults(wrong, what, actual, expected, operands)
