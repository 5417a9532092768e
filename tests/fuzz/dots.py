"""Rules for dots: of any values, and fed from arrays in the loops that the compiler pipelines."""

import math

from harness import FLOATS, INTEGERS

from . import tiles
from .builder import WHOLE, accumulator_of
from .control import fill_block
from .elementwise import counting, index_mask
from .loops import Walk, any_loop, loop_over_tiles
from .memory import input_view, padding
from .program import SMALL, is_float, listed

TYPES = ("f16", "bf16") * 5 + ("f32", "f64", "tf32", "tf32", "f8e4m3", "f8e5m2", "i8", "i8", "u8")
PARTNERS = {"f8e4m3": "f8e5m2", "f8e5m2": "f8e4m3", "i8": "u8", "u8": "i8"}
# Tensor cores add f8 products with fewer bits than f32 has, so sums stay well below 2^13.
ADDEND_LIMIT = 1024


def usual_types(b):
    return ("f16", "bf16") * 6 + ("tf32", "f8e4m3", "i8") if b.pipelined else TYPES


def operand_types(b):
    dtype = b.choice(usual_types(b) if b.pipelined or b.chance(0.95) else INTEGERS)
    return dtype, PARTNERS.get(dtype, dtype) if b.chance(0.3) else dtype


def dot_extents(b, dtype):
    """M, N and K: mostly what tensor cores take, and small where they will not be used."""
    if b.crowded:
        depth = b.choice([64, 96, 128, 128, 192, 256]) // {"f64": 4, "f32": 2}.get(dtype, 1)
        return b.choice([40, 64, 64, 128, 128, 192]), b.choice([24, 64, 64, 128]), depth
    if b.pipelined:
        return b.choice([64, 64, 128]), b.choice([32, 64, 64]), b.choice([32, 32, 64])
    if b.chance(0.25):
        return [b.choice([1, 2, 3, 7, 8, 16, 17, 24, 33, 48]) for _ in range(3)]
    if dtype in ("f32", "f64") or (dtype in INTEGERS and dtype not in PARTNERS):
        return b.choice([8, 16, 32, 64]), b.choice([8, 16, 32]), b.choice([4, 8, 16])
    m = b.choice([16, 32, 64, 64, 64, 64, 100, 128, 128, 192])
    n = b.choice([8, 16, 24, 32, 32, 64, 64] + [40, 128, 128, 176] * (m <= 64))
    return m, n, b.choice([8, 16, 32, 32, 40, 64, 64] + [128] * (m + n <= 128))


def product_bound(dtype, left, right, count):
    return left.bound * right.bound * count if is_float(dtype) else None


def dot_of_values(b):
    left_type, right_type = operand_types(b)
    left = b.exact(b.tile([left_type], range(1, 4)), 8)
    k, n = left.shape[-1], b.choice([b.choice(b.extents), 1, 8, 16])
    if k > 256 or math.prod(left.shape) * n > 2**16 or math.prod(left.shape[:-1]) * n > 4096:
        return
    batch = left.shape[:-2] if b.chance(0.7) else ()
    right_shape = (k,) if b.chance(0.1) else (*batch, k, n)
    if math.prod(right_shape) > 4096:
        return
    right = b.exact(b.shaped(right_type, right_shape), 8)
    shape = left.shape[:-1] + ((n,) if len(right_shape) > 1 else ())
    dtype = accumulator_of(left_type)
    text, bound = f"dot({left}, {right})", product_bound(dtype, left, right, k)
    if b.chance(0.5):
        addend = b.exact(b.shaped(dtype, shape), ADDEND_LIMIT)
        text = b.choice([f"dot({left}, {right}, {addend})", f"{addend} + {text}"])
        bound = bound and bound + addend.bound
    b.let(text, dtype, shape, bound)
    rework(b)


class Feed:
    """An input array that gives one operand of a dot, tile by tile."""

    def __init__(self, b, dtype, shape, counts):
        self.dtype, self.shape = dtype, shape
        self.transposed = b.chance(0.35)
        self.stored = b.choice(["i8", "f32", "f8e4m3"]) if b.chance(0.18 * b.oddness) else dtype
        extents = [n * count for n, count in zip(shape, counts, strict=True)]
        extents = [n - b.choice([0, 0, 16]) if n > 16 else n for n in extents]
        self.extents = extents[::-1] if self.transposed else extents
        contents = "any" if self.stored in INTEGERS and not is_float(dtype) else "small"
        self.whole = None
        if b.chance(0.15):
            self.whole = b.array(self.stored, [2, self.extents[0], 2, self.extents[1]], contents)
            self.view = f"{self.whole}[1, :, 1]"
        else:
            self.view = input_view(b, self.stored, self.extents, contents)

    def extent(self, axis):
        return f"shape({self.view}, {1 - axis if self.transposed else axis})"

    def read_between_axes_of_one(self, b, numbers, shape):
        place, tile = [1, numbers[0], 1, numbers[1]], [1, shape[0], 1, shape[1]]
        text = f"load({self.whole}, {listed(place)}, {listed(tile)}) as {self.dtype}"
        order = b.choice([[0, 3, 2, 1], [3, 2, 0, 1]] if self.transposed else [[2, 0, 1, 3]])
        text = f"reshape(permute({text}, {order}), {listed(self.shape)})"
        return b.let(text, self.dtype, self.shape, SMALL if is_float(self.dtype) else None)

    def read(self, b, numbers):
        step = -1 if self.transposed else 1
        shape, numbers = self.shape[::step], numbers[::step]
        if self.whole and b.chance(0.8):
            return self.read_between_axes_of_one(b, numbers, shape)
        starts = [f"{number} * {n}" for number, n in zip(numbers, shape, strict=True)]
        pad = padding(b, self.stored) if b.chance(0.3 * b.oddness) else ""
        if not b.chance(0.3 * b.oddness):
            text = f"load({self.view}, {listed(numbers)}, {listed(shape)}{pad})"
        elif b.chance(0.5):
            starts[b.randrange(2)] += b.choice(["", " + 1", " - 8", " + 16", f" + {b.index(9)}"])
            text = f"load_at({self.view}, {listed(starts)}, {listed(shape)}{pad})"
        else:
            rows = counting(b, shape, 0, starts[0])
            if b.chance(0.6):
                table = b.plain_load("i32", [shape[0]], "any")
                rows = f"({table} % {self.extents[0] + 1})[:, none]"
            text = f"gather({self.view}, [{rows}, {counting(b, shape, 1, starts[1])}]{pad})"
        value = b.let(text, self.stored, shape, SMALL if is_float(self.dtype) else None)
        if self.transposed:
            value = b.let(f"transpose({value})", value.dtype, self.shape, value.bound)
        value = b.cast(value, self.dtype)
        if self.dtype in FLOATS and b.chance(0.1 * b.oddness):
            value = b.let(f"-{value}", value.dtype, value.shape, value.bound)
        return value


def block_numbers(b):
    """Tile numbers for a product's rows and columns, and how many there are of each."""
    if b.counters and b.chance(0.7):
        return f"((block + {b.counters[-1]}) % 3)", "(block % 2)", 3, 2
    if len(b.grid) > 1:
        return "bid(0)", "bid(1)", b.grid[0], b.grid[1]
    return b.choice([("bid(0)", "0", b.grid[0], 1), ("(bid(0) / 2)", "(bid(0) % 2)", 3, 2)])


def tile_count(b, feed, trips):
    """The number of tiles along the feed's second axis, and a bound: it may be a little longer."""
    extent = feed.shape[1]
    count = f"cdiv({feed.extent(1)}, {extent})" if b.chance(0.85) else f"{trips}"
    return count, -(-(extent * trips + 15) // extent)


def accumulate(b, total, left, right):
    forms = ["{0} += dot({1}, {2});", "{0} += dot({1}, {2});", "{0} = dot({1}, {2}, {0});"]
    text = b.choice([*forms, "{0} = dot({1}, {2}) - {0};"]).format(total, left, right)
    b.emit(f"if {b.condition()} {{ {text} }}" if b.chance(0.1 * b.oddness) else text)


def new_total(b, dtype, shape, bound):
    """A variable to which no more than `bound` will be added."""
    if b.chance(0.8):
        text = f"zeros({listed(shape)}, {dtype})"
    else:
        text = b.exact(b.shaped(dtype, shape), ADDEND_LIMIT)
    return b.let_mut(text, dtype, shape, bound + ADDEND_LIMIT if is_float(dtype) else None)


def rework(b):
    """Tensor cores leave their results in layouts that nothing else gives the other operations."""
    for _ in range(b.choice([0, 0, 1, 2])):
        b.choices(list(tiles.RULES), tiles.RULES.values())[0](b)


def anything_else(b):
    fill_block(b, int(b.chance(0.2 * b.oddness)))


def finish_loop(b, totals):
    b.used -= {total.name for total in totals}
    rework(b)


def dot_of_loads(b):
    left_type, right_type = operand_types(b)
    m, n, k = dot_extents(b, left_type)
    i, j, rows, columns = block_numbers(b)
    left = Feed(b, left_type, (m, k), (rows, 1)).read(b, [i, "0"])
    right = Feed(b, right_type, (k, n), (1, columns)).read(b, ["0", j])
    dtype = accumulator_of(left_type)
    b.let(f"dot({left}, {right})", dtype, (m, n), product_bound(dtype, left, right, k))
    rework(b)


def product_loop(b):
    """A matrix product, perhaps two that share an operand, with anything else in its loop."""
    if b.trips > 4:
        return
    left_type, right_type = operand_types(b)
    m, n, k = dot_extents(b, left_type)
    i, j, rows, columns = block_numbers(b)
    trips = b.choice([1, 2, 2, 3, 3, 5, 7] if m * n <= 4096 else [1, 2, 3])
    trips += b.choice([0, 2, 4]) * b.pipelined  # enough to go round a ring
    left_feed = Feed(b, left_type, (m, k), (rows, trips))
    count = 2 if m * n <= 4096 and b.chance(0.2) else 1
    feeds = [Feed(b, right_type, (k, n), (trips, columns)) for _ in range(count)]
    tiles_text, most = tile_count(b, left_feed, trips)
    bound = SMALL * SMALL * k * most
    totals = [new_total(b, accumulator_of(left_type), (m, n), bound) for _ in feeds]

    def work(number, interrupt):
        left = left_feed.read(b, [i, number])
        anything_else(b)
        for total, feed in zip(totals, feeds, strict=True):
            right = feed.read(b, [number, j])
            if b.chance(0.4):
                interrupt()
            accumulate(b, total, left, right)
        anything_else(b)

    loop_over_tiles(b, Walk(tiles_text, most, tuple(totals)), work)
    finish_loop(b, totals)


def chained_loop(b):
    """Dot, vector work, dot, as in attention, with a running maximum and sum of each row."""
    if b.trips > 4:
        return
    dtype = b.choice([each for each in usual_types(b) if is_float(each)])
    wide = accumulator_of(dtype)
    m, n, d = dot_extents(b, dtype)
    n, trips = min(n, 64), b.choice([1, 2, 3, 4, 6])
    if b.pipelined and b.chance(0.2):  # so heavy an iteration is not peeled
        n, d, trips = 128, 128, min(trips, 3)
    i, _, rows, _ = block_numbers(b)
    queries = Feed(b, dtype, (m, d), (rows, 1)).read(b, [i, "0"])
    if b.chance(0.35):  # these stay in registers, beside weights of the same shape
        queries = b.let(f"-({queries} as f32) as {dtype}", dtype, (m, d), SMALL)
        n = d if d <= 64 else n
    bias = b.exact(b.shaped(wide, (m, n)), SMALL) if b.chance(0.15) else None
    keys, values = Feed(b, dtype, (d, n), (1, trips)), Feed(b, dtype, (n, d), (trips, 1))
    tiles_text, most = tile_count(b, keys, trips)
    count = n * most
    total = new_total(b, wide, (m, d), SMALL * SMALL * count)
    top = b.let_mut(f"full([{m}], -{WHOLE['f16']}, {wide})", wide, [m], WHOLE["f16"])
    weight = new_total(b, wide, [m], SMALL * count)

    def work(number, interrupt):
        text = f"dot({queries}, {keys.read(b, ['0', number])})"
        text += f" + {bias}" if bias else ""
        scores = b.let_mut(text, wide, (m, n), SMALL * SMALL * d + SMALL)
        if b.chance(0.5):
            forms = ["where({0}, {1}, -3)", "{1} + where({0}, 0 as {2}, -3)"]
            text = f"{scores} = {b.choice(forms).format(index_mask(b, (m, n)), scores, wide)};"
            b.emit(text if b.chance(0.5) else f"if {b.condition()} {{ {text} }}")
        interrupt()
        b.emit(f"{top} = maximum({top}, max({scores}, axis = 1));")
        text = b.choice([f"clamp({scores}, -3, 3)", f"maximum({scores} - {top}[:, none], -3)"])
        weights = b.let(f"minimum({text}, 3)", wide, (m, n), SMALL)
        if b.chance(0.7):
            sign = b.let(f"where({top} > 20, -1, 1) as {wide}", wide, [m], 1)
            b.emit(f"{weight} = {weight} * {sign} + sum({weights}, axis = 1);")
            b.emit(f"{total} = {total} * {sign}[:, none];")
        if b.chance(0.4):
            interrupt()
        accumulate(b, total, b.cast(weights, dtype), values.read(b, [number, "0"]))
        anything_else(b)

    loop_over_tiles(b, Walk(tiles_text, most, (total, weight)), work)
    finish_loop(b, [total, top, weight])


def pipeline(b):
    """A whole program around a loop that can have a producer, so it is no rule."""
    b.tidy, b.pipelined, b.oddness = True, True, 0.25
    rule = b.choice([product_loop, product_loop, chained_loop])
    if b.chance(0.2):  # as a persistent kernel does, for one result after another
        most = b.randint(2, 3)
        count = b.scalar_parameter("int", most)
        any_loop(b, Walk(count, most, (b.let_mut("block", "i64"),)), lambda _: rule(b), False)
    else:
        rule(b)
    if b.chance(0.25):
        b.choice([product_loop, rule])(b)


RULES = {dot_of_values: 2.5, dot_of_loads: 0.7, product_loop: 1.2, chained_loop: 0.4}
