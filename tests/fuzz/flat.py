"""Rules for matrices that lie in flat arrays, reached through offsets made by hand or by `view`."""

from .builder import EDGE_INTEGERS, accumulator_of
from .memory import padding
from .program import SMALL, is_float, listed


def shuffled_sum(b, terms):
    terms = b.sample(terms, len(terms))
    while len(terms) > 1:
        at = b.randrange(len(terms) - 1)
        terms[at : at + 2] = [f"({terms[at]} + {terms[at + 1]})"]
    return terms[0]


def quotient(b, left, right):
    return f"quot({left}, {right})" if b.chance(0.5) else f"(({left}) / ({right}))"


def remainder(b, left, right):
    return f"rem({left}, {right})" if b.chance(0.5) else f"(({left}) % ({right}))"


class Matrix:
    """A batch of matrices of about `counts` tiles each. If it is written, no elements overlap."""

    def __init__(self, b, dtype, shape, counts, is_written=False):
        self.b, self.dtype, self.shape, self.is_written = b, dtype, shape, is_written
        self.is_odd = not b.tidy and b.chance(0.6)
        self.type = b.choice(["i32", "i32", "int", "int", *["u32", "u64"] * self.is_odd])
        cuts = [0, 0, 0, 1, 3, 16] if self.is_odd else [0, 0, 0, 16]
        extents = [n * count for n, count in zip(shape, counts, strict=True)]
        extents = [n - cut if n > cut else n for n in extents for cut in [b.choice(cuts)]]
        if b.chance(0.1):
            extents[b.randrange(2)] = 1
        self.batches = b.block_count if is_written else b.choice([1, 1, 2, 3])
        strides, offset, length = self.lay_out(extents)
        access = "mut" if is_written else ""
        self.by_view = self.type[0] == "i" and b.chance(0.4)
        if self.by_view and b.chance(0.35):
            self.array = b.array(dtype, [self.batches, *extents], "small", access)
            self.strides = [f"stride({self.array}, {axis})" for axis in range(3)]
            self.offset = "0" if is_written or b.chance(0.7) else self.number(b.choice([-8, 3, 16]))
        else:
            self.array = b.array(dtype, [length], "small", access)
            self.strides, self.offset = list(map(self.number, strides)), self.number(offset)
        self.extents = list(map(self.number, extents))

    def lay_out(self, extents):
        """The strides of the batch, the rows and the columns; the offset; the array's length."""
        b = self.b
        inner = 0 if b.chance(0.2) else 1
        strides = [0, 1, 1]
        strides[2 - inner] = extents[inner] + b.choice([0, 0, 0, 16, *[1, 4] * self.is_odd])
        strides[0] = strides[2 - inner] * extents[1 - inner] + b.choice([0, 0, 32])
        if self.is_odd and b.chance(0.3):
            axis = b.randrange(3)
            others = [] if self.is_written else [0, 8, strides[axis] // 2, 2]
            strides[axis] = b.choice([-strides[axis], *others])
        counts = [self.batches, *extents]
        reaches = [(count - 1) * stride for count, stride in zip(counts, strides, strict=True)]
        offset = b.choice([0, 0, 0, 16, *[1, 4] * self.is_odd]) - sum(min(r, 0) for r in reaches)
        length = offset + sum(max(reach, 0) for reach in reaches) + 1
        if self.is_odd and b.chance(0.4):
            offset -= b.choice([0, 1, 16, 64])
            length = max(length + b.choice([-64, -16, -1, 0, 5]), 0)
        if self.is_odd and self.type == "int" and not self.is_written and b.chance(0.15):
            strides[b.randrange(3)] = b.choice([*EDGE_INTEGERS, 2**62])
        return strides, offset, length

    def number(self, number):
        if self.type[0] == "u":
            number %= 2 ** int(self.type[1:])
        # One parameter often serves as a stride and as an extent, and for several matrices.
        for name, known in self.b.parameters.items():
            is_same = known.declaration == f"{name}: {self.type}" and known.argument == number
            if is_same and self.b.chance(0.5):
                return name
        if self.b.chance(0.7) or (self.type == "int" and abs(number) > 2**53):
            return self.b.scalar_parameter(self.type, number)
        return f"({number} as {self.type})"

    def product(self, left, right):
        return f"{left} * {right}" if self.b.chance(0.7) else f"{right} * {left}"

    def batch(self):
        b = self.b
        if self.is_written or b.chance(0.7):
            return f"((block % {self.batches}) as {self.type})"
        return f"({b.plain_load('i32', ())} as {self.type})"

    def run(self, axis, number):
        """The indices along an axis, for the tile of this number."""
        n = self.shape[axis]
        counting = f"arange({n}) as {self.type}"
        if self.type[0] == "i" and self.b.chance(0.8):
            counting = f"arange({n}, {self.type})"
        text = shuffled_sum(self.b, [f"({number}) as {self.type} * {n}", counting])
        return text + ("[none, :]" if axis else "[:, none]")

    def within(self, run, axis):
        extent = self.extents[axis]
        forms = [f"{run} < {extent}"] * 4 + [f"{extent} > {run}", f"!({run} >= {extent})"]
        forms += [f"{run} <= {extent} - 1", f"{run} < {extent} && {run} >= 0"]
        if not self.is_written:
            forms += [f"{run} + 1 < {extent}", f"{run} > 0", f"{run} >= 8 && {run} < {extent}"]
            forms += [f"{run} < {self.b.any_int()} as {self.type} * 8"]
        return self.b.choice(forms)

    def wrapped(self, run, axis):
        n = self.extents[axis]
        forms = [remainder(self.b, run, n)] * 3 + [
            f"minimum({run}, {n} - 1)",
            f"where({run} < {n}, {run}, 0)",
        ]
        return self.b.choice(forms)

    def offsets(self, numbers, may_wrap=(True, True)):
        """The offsets of a tile, and the axes that they keep within the matrix by themselves."""
        b = self.b
        terms = [self.offset, self.product(self.batch(), self.strides[0])]
        wrapped = [axis for axis in (0, 1) if may_wrap[axis] and b.chance(0.3)]
        for axis, number in enumerate(numbers):
            run = self.run(axis, number)
            run = self.wrapped(run, axis) if axis in wrapped else run
            terms.append(self.product(run, self.strides[1 + axis]))
        text = shuffled_sum(b, terms)
        return f"{text} as {self.type}" if b.chance(0.1) else text, wrapped

    def mask(self, numbers, wrapped=()):
        b = self.b
        axes = [
            axis for axis in (0, 1) if self.is_written or (axis not in wrapped and b.chance(0.7))
        ]
        terms = [self.within(self.run(axis, numbers[axis]), axis) for axis in axes]
        terms += [b.condition()] if b.chance(0.1) else []
        return f", mask = {' && '.join(b.sample(terms, len(terms)))}" if terms else ""

    def view(self):
        b = self.b
        if b.chance(0.5):
            extents, strides = listed([self.batches, *self.extents]), listed(self.strides)
            text = f"view({self.array}, {self.offset}, {extents}, {strides})[{self.batch()}]"
        else:
            start = f"{self.offset} + {self.batch()} * {self.strides[0]}"
            text = (
                f"view({self.array}, {start}, {listed(self.extents)}, {listed(self.strides[1:])})"
            )
        return f"{text}[:{b.index(90)}, 8:]" if b.chance(0.1) else text

    def read(self, text):
        return self.b.let(text, self.dtype, self.shape, SMALL if is_float(self.dtype) else None)

    def load(self, numbers, pad=""):
        if self.by_view:
            return self.read(f"load({self.view()}, {listed(numbers)}, {listed(self.shape)}{pad})")
        offsets, wrapped = self.offsets(numbers)
        return self.read(f"gather({self.array}, [{offsets}]{self.mask(numbers, wrapped)}{pad})")

    def store(self, numbers, value):
        if self.by_view:
            self.b.emit(f"store({self.view()}, {listed(numbers)}, {value});")
        else:
            offsets, _ = self.offsets(numbers, (False, False))
            self.b.emit(f"scatter({self.array}, [{offsets}], {value}{self.mask(numbers)});")


class Walker:
    """Takes a matrix's tiles one after another along an axis, often by advancing its offsets."""

    def __init__(self, matrix, axis, across):
        self.matrix, self.axis, self.across = matrix, axis, across
        self.carried = None
        b = matrix.b
        if not matrix.by_view and b.chance(0.7):
            offsets, self.wrapped = matrix.offsets(self.numbers(0), (axis != 0, axis != 1))
            self.carried = b.name("v")
            b.emit(f"let mut {self.carried} = {offsets};")

    def numbers(self, number):
        return [self.across, number] if self.axis else [number, self.across]

    def next(self, number):
        matrix, b = self.matrix, self.matrix.b
        if not self.carried:
            return matrix.load(self.numbers(number))
        mask = matrix.mask(self.numbers(number), self.wrapped)
        tile = matrix.read(f"gather({matrix.array}, [{self.carried}]{mask})")
        step = matrix.product(matrix.shape[self.axis], matrix.strides[1 + self.axis])
        text = f"{self.carried} += {step};"
        b.emit(f"if {b.condition()} {{ {text} }}" if b.chance(0.1) else text)
        return tile


def tile_shape(b):
    return b.choice([1, 3, 8, 16, 32, 64]), b.choice([8, 16, 24, 32, 32])


def tile_numbers(b, counts, target=None):
    """None is negative if offsets into `target` would then reach another block's matrix."""

    def number(n):
        start = b.choice(
            ["block", "block", f"block - {b.scalar_parameter('i32', b.randint(0, 2))}"]
        )
        start, any_index = ("block", "1") if target and not target.by_view else (start, b.index(n))
        return b.choice([f"block % {n}", remainder(b, start, n), quotient(b, start, 2), any_index])

    return list(map(number, counts))


def flat_load(b):
    counts = [b.randint(1, 3), b.randint(1, 3)]
    matrix = Matrix(b, b.dtype(), tile_shape(b), counts)
    matrix.load(tile_numbers(b, counts), padding(b, matrix.dtype))


def flat_store(b, value=None):
    value = value or b.shaped(b.dtype(), tile_shape(b))
    counts = [b.randint(1, 2), b.randint(1, 2)]
    target = Matrix(b, value.dtype, value.shape, counts, True)
    target.store(tile_numbers(b, counts, target), value)


def flat_copy(b):
    """Between matrices of about one size, so that the store may drop the rows that a load wraps."""
    dtype, shape, counts = b.choice(["i16", "i32"]), tile_shape(b), [b.randint(1, 3), 2]
    source, target = Matrix(b, dtype, shape, counts), Matrix(b, dtype, shape, counts, True)
    numbers = tile_numbers(b, counts, target)
    tile = source.load(numbers)
    if b.chance(0.3):
        text = f"{tile} + max({tile}, axis = {b.randrange(2)}, keepdims = true)"
        tile = b.let(text, dtype, shape)
    target.store(numbers, tile)


def loop_of(b, trips, extent, body):
    """Calls `body` with the number of each tile, which has this extent."""
    k = b.name("k")
    count = b.scalar_parameter("int", trips) if b.chance(0.7) else trips
    head, number = b.choice([(count, k), (f"0, {count} * {extent}, {extent}", f"{k} / {extent}")])
    with b.scope(trips, k, can_break=False) as statements:
        body(number)
    b.emit(f"for {k} in range({head}) {{", blocks=[tuple(statements)])


def flat_sum(b):
    shape, axis, trips = tile_shape(b), b.randrange(2), b.randint(0, 3)
    counts = [max(trips, 1) if each == axis else 2 for each in (0, 1)]
    walker = Walker(Matrix(b, b.choice(["i8", "i16", "i32"]), shape, counts), axis, "block % 2")
    total = b.let_mut(f"zeros({listed(shape)}, i32)", "i32", shape)
    loop_of(b, trips, shape[axis], lambda number: b.emit(f"{total} += {walker.next(number)};"))
    b.let(f"{total} + 1", "i32", shape)


def flat_product(b):
    dtype, trips = b.choice(["f16", "bf16", "bf16", "tf32", "i8"]), b.randint(1, 3)
    m, n, k = 64, b.choice([32, 64]), 32
    left = Walker(Matrix(b, dtype, (m, k), (2, trips)), 1, "block % 2")
    right = Walker(Matrix(b, dtype, (k, n), (trips, 2)), 0, "block / 2 % 2")
    wide, bound = accumulator_of(dtype), SMALL * SMALL * k * trips
    total = b.let_mut(f"zeros({listed([m, n])}, {wide})", wide, (m, n), bound)
    loop_of(b, trips, k, lambda at: b.emit(f"{total} += dot({left.next(at)}, {right.next(at)});"))
    flat_store(b, total)


def windows(b):
    """Sums patches of images, whose indices come from quotients and remainders of two runs."""
    m, k, trips = b.choice([8, 24, 64]), b.choice([8, 16, 32]), b.randint(1, 5)
    shape = [b.randint(1, 3), b.randint(1, 6), b.randint(1, 9), b.choice([3, 8, 16, 24, 32, 64])]
    array, index = b.array(b.choice(["i8", "i16", "i32"]), shape), b.choice(["i32", "int"])
    height, width, channels = (
        b.scalar_parameter(index, b.choice([n] * 9 + [0, -n, 2**31 - 8]))
        if b.chance(0.5)
        else f"shape({array}, {axis + 1})"
        for axis, n in enumerate(shape[1:])
    )
    pixel = f"((block - {b.choice([0, 0, 0, 1])}) as {index} * {m} + arange({m}, {index}))[:, none]"
    total = b.let_mut(f"zeros({listed([m, k])}, i32)", "i32", (m, k))

    def add_patch(number):
        depth = f"(({number}) as {index} * {k} + arange({k}, {index}))[none, :]"
        tap, channel = quotient(b, depth, channels), remainder(b, depth, channels)
        if b.chance(0.5):
            steps = f"cdiv({channels}, {k})"
            tap, channel = (
                quotient(b, number, steps),
                f"{remainder(b, number, steps)} * {k} + arange({k})",
            )
        row = f"{remainder(b, quotient(b, pixel, width), height)} + {tap} / 2 - 1"
        column = f"{remainder(b, pixel, width)} * {b.randint(1, 2)} + {tap} % 2 - 1"
        places = listed([f"{pixel} / ({height} * {width})", row, column, channel])
        b.emit(f"{total} += gather({array}, {places});")

    loop_of(b, trips, k, add_patch)
    b.let(f"{total} + 1", "i32", (m, k))


def program(b):
    """A kernel of such accesses alone, most of which the compiler should see through."""
    b.tidy = b.chance(0.4)
    rules = [flat_load, flat_store, flat_copy, flat_sum, flat_product, windows]
    for rule in b.choices(rules, [2, 1, 2, 2, 2, 1.5], k=2):
        rule(b)


RULES = {flat_load: 1.5, flat_store: 0.7}
