"""Rules for operations on shapes, reductions, scans and the standard library."""

import math

from harness import INTEGERS

from .builder import ALL, COMPUTED, NUMBERS, WHOLE, accumulator_of
from .elementwise import ANY_RANK
from .program import is_float, listed

# Parameters and body. All are associative, and the first group commutes.
REDUCERS = (
    ("x, y", "return x + y;"),
    ("x, y", "return x ^ y;"),
    ("x, y", "if x < y { return y; } return x;"),
    ("x, i, y, j", "return minimum(x, y), i + j;"),
    ("x, i, y, j", "if x > y || (x == y && i < j) { return x, i; } return y, j;"),
)
SCANNERS = (
    *REDUCERS,
    ("x, y", "return where(y != 0, y, x);"),
    ("x, y", "return x;"),
    ("x, i, y, j", "return x * y, i * y + j;"),
)


def like(b, text, value, shape):
    return b.let(text, value.dtype, shape, value.bound)


def replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def axis_of(b, value):
    """An axis, and a way to write it."""
    axis = b.randrange(len(value.shape))
    return axis, f"axis = {axis - len(value.shape) if b.chance(0.3) else axis}"


def signless(value):
    return f"{value} + 0" if is_float(value.dtype) else value.name


def reshape(b):
    value = b.tile()
    left, shape = math.prod(value.shape), []
    for _ in range(b.choice([0, 1, 1, 2, 2, 3])):
        shape.append(b.choice([n for n in range(1, min(left, 256) + 1) if left % n == 0]))
        left //= shape[-1]
    shape.append(left)
    b.shuffle(shape)
    written = replaced(shape, b.randrange(len(shape)), -1) if b.chance(0.3) else shape
    like(b, f"reshape({value}, {listed(written)})", value, shape)


def permute(b):
    value = b.tile(ALL, range(2, 9))
    order = list(range(len(value.shape)))
    if b.chance(0.5):
        order[-2:] = order[:-3:-1]
        text = f"transpose({value})"
    else:
        b.shuffle(order)
        text = f"permute({value}, {listed(order)})"
    like(b, text, value, [value.shape[axis] for axis in order])


def broadcast(b):
    value = b.tile(ALL, range(4))
    shape = [b.choice(b.extents) if n == 1 else n for n in [1] * b.randint(0, 1) + [*value.shape]]
    if shape and math.prod(shape) <= b.most_elements:
        like(b, f"broadcast({value}, {listed(shape)})", value, shape)


def join(b):
    first = b.tile(ALL, range(1, 4))
    if math.prod(first.shape) > b.most_elements:
        return
    axis, stacks = b.randrange(len(first.shape)), b.chance(0.4)
    parts = [first]
    for _ in range(b.randint(1, 2)):
        extent = first.shape[axis] if stacks or b.chance(0.5) else b.randint(1, first.shape[axis])
        parts.append(b.shaped(first.dtype, replaced(first.shape, axis, extent)))
    bounds = [part.bound for part in parts]
    if stacks:
        axis = b.randint(0, len(first.shape))
        shape = (*first.shape[:axis], len(parts), *first.shape[axis:])
    else:
        shape = replaced(first.shape, axis, sum(part.shape[axis] for part in parts))
    text = f"{'stack' if stacks else 'cat'}({listed(parts)}, axis = {axis})"
    b.let(text, first.dtype, shape, max(bounds) if all(bounds) else None)


def subscript(b):
    value = b.tile()
    parts, shape = [], []
    for extent in value.shape:
        kind = b.random()
        if kind < 0.2:
            parts.append(b.choice([b.randrange(extent), f"{b.any_int()} % {extent + 1}"]))
        elif kind < 0.55:
            start = b.choice([0, extent // 2, b.randrange(extent)])
            stop, step = b.choice([extent, b.randint(start + 1, extent)]), b.choice([1, 1, 2, 3])
            parts.append(f"{start}:{stop}:{step}")
            shape.append(len(range(start, stop, step)))
        else:
            parts.append("::-1" if kind < 0.62 else ":")
            shape.append(extent)
        if b.chance(0.15) and len(value.shape) < 3:
            parts.append("none")
            shape.append(1)
    like(b, f"{value}{listed(parts)}", value, shape)


def take_along(b):
    value = b.tile()
    axis, named = axis_of(b, value)
    extent = value.shape[axis]
    shape = replaced(value.shape, axis, b.choice([extent, b.randint(1, extent)]))
    indices = b.shaped(b.choice(["i32", "i64"]), shape)
    like(b, f"take_along({value}, {indices} % {extent + 1}, {named})", value, shape)


def reduced(b, value):
    """The arguments that choose what to reduce, the result's shape, and how many make one."""
    keeps = b.chance(0.5)
    keepdims = ", keepdims = true" if keeps else ""
    if b.chance(0.25):
        return keepdims, (1,) * len(value.shape) * keeps, math.prod(value.shape)
    axis, named = axis_of(b, value)
    return f", {named}{keepdims}", replaced(value.shape, axis, *[1] * keeps), value.shape[axis]


def add_up(b, name, value, arguments, shape, count):
    dtype = accumulator_of(value.dtype)
    if is_float(dtype):
        value = b.exact(value, WHOLE[dtype] // count)
    if "prod" not in name:
        bound = value.bound and value.bound * count
        return b.let(f"{name}({value}{arguments})", dtype, shape, bound)
    factors = f"where({value} < 0, -1, 1) as {value.dtype}" if is_float(dtype) else f"{value} | 1"
    return b.let(f"{name}({factors}{arguments})", dtype, shape, 1 if is_float(dtype) else None)


def reduction(b):
    name = b.choice(["sum"] * 4 + ["max", "max", "min", "prod", "argmax", "argmin", "any", "all"])
    value = b.tile(["bool"] if name in ("any", "all") else COMPUTED if name == "sum" else NUMBERS)
    arguments, shape, count = reduced(b, value)
    if name[-3:] in ("max", "min") and b.chance(0.4):
        arguments += ", ignore_nan = true"
    if name in ("sum", "prod"):
        result = add_up(b, name, value, arguments, shape, count)
    elif name.startswith("arg"):
        result = b.let(f"{name}({signless(value)}{arguments})", "i64", shape)
    else:
        result = like(b, f"{name}({value}{arguments})", value, shape)
    if "keepdims" in arguments and result.dtype == value.dtype != "bool" and b.chance(0.6):
        b.let(f"{value} < {result}", "bool", value.shape)


def scanned(b, value):
    axis, named = axis_of(b, value)
    return f", {named}{', reverse = true' if b.chance(0.3) else ''}", value.shape, value.shape[axis]


def scan(b):
    name = b.choice(["cumsum", "cumsum", "cumsum", "cumprod"])
    value = b.tile(COMPUTED if name == "cumsum" else NUMBERS)
    add_up(b, name, value, *scanned(b, value))


def custom_combination(b):
    value = b.tile(INTEGERS)
    is_scan = b.chance(0.6)
    parameters, body = b.choice(SCANNERS if is_scan else REDUCERS)
    arguments, shape, _ = scanned(b, value) if is_scan else reduced(b, value)
    tiles = [value]
    if "i" in parameters:
        tiles.append(b.shaped(value.dtype if "*" in body else b.dtype(INTEGERS), value.shape))
    results = [b.new_value(tile.dtype, shape) for tile in tiles]
    call = f"{'scan' if is_scan else 'reduce'}({b.function(parameters, body)}"
    operands = listed(tiles) if len(tiles) > 1 else value
    b.emit(f"let {listed(results)[1:-1]} = {call}, {operands}{arguments});", results)


def ordering(b):
    value = b.tile(NUMBERS)
    axis, named = axis_of(b, value)
    if math.prod(value.shape) > 256 or max(value.shape) > 64:
        like(b, f"flip({value}, {named})", value, value.shape)
    elif b.chance(0.3):
        shape = (*value.shape[:-1], b.randint(1, min(value.shape[-1], 4)))
        results = [b.new_value(value.dtype, shape, value.bound), b.new_value("i64", shape)]
        b.emit(f"let {results[0]}, {results[1]} = topk({signless(value)}, {shape[-1]});", results)
    else:
        arguments = f"{signless(value)}, {named}, descending = {b.literal('bool')}"
        if b.chance(0.5):
            like(b, f"sort({arguments})", value, value.shape)
        else:
            b.let(f"argsort({arguments})", "i64", value.shape)


def histogram(b):
    value, bins = b.tile(["i32", "i64", "u8"]), b.choice([1, 3, 4, 8, 100, 256])
    if math.prod(value.shape) <= 4096:
        b.let(f"histogram({value}, {bins})", "i32", [bins])


def random_numbers(b):
    offsets = b.tile(["i64"], ANY_RANK)
    if math.prod(offsets.shape) <= 256:
        b.let(f"randint({b.any_int()}, {offsets}) as u32", "u32", offsets.shape)


RULES = {
    reshape: 2,
    permute: 2.5,
    broadcast: 1,
    join: 1.5,
    subscript: 2.5,
    take_along: 1,
    reduction: 6,
    scan: 2,
    custom_combination: 2,
    ordering: 0.5,
    histogram: 0.2,
    random_numbers: 0.1,
}
