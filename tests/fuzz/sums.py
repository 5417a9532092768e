"""Loops that add up so much in so few blocks that a cluster may share them."""

import contextlib
import math

from .builder import accumulator_of
from .dots import Feed, block_numbers, finish_loop, new_total, operand_types
from .program import SMALL, listed

LEAST_BYTES = 2**20


def trips_for(b, dtype, *shapes):
    size = {"f32": 4, "tf32": 4, "f16": 2, "bf16": 2}.get(dtype, 1)
    return int(LEAST_BYTES * b.choice([1.1, 1.6, 2.3]) / size / sum(map(math.prod, shapes))) + 9


@contextlib.contextmanager
def loop(b, feed, trips):
    count = b.choice([f"cdiv({feed.extent(1)}, {feed.shape[1]})", f"{trips}"])
    head = b.choice([count, count, f"1, {count}", f"bid(0), {count}", f"0, {count} * 2, 2"])
    number = b.name("k")
    with b.scope(trips) as statements:
        yield number
    b.emit(f"for {number} in range({head}) {{", blocks=[tuple(statements)])


def product(b):
    left_type, right_type = operand_types(b)
    m, n, k = b.choice([16, 64, 64]), b.choice([16, 32, 64]), b.choice([64, 128])
    i, _, rows, _ = block_numbers(b)
    trips = trips_for(b, left_type, (m, k), (k, n))
    left, right = Feed(b, left_type, (m, k), (rows, trips)), Feed(b, right_type, (k, n), (trips, 1))
    total = new_total(b, accumulator_of(left_type), (m, n), SMALL * SMALL * k * (trips + 1))
    with loop(b, left, trips) as number:
        b.emit(f"{total} += dot({left.read(b, [i, number])}, {right.read(b, [number, '0'])});")
    finish_loop(b, [total])


def rows(b):
    dtype, shape = b.choice(["f32", "f16"]), b.choice([(1, 4096), (8, 512), (32, 128), (3, 1000)])
    i, _, count, _ = block_numbers(b)
    trips = trips_for(b, dtype, shape)
    feed = Feed(b, dtype, shape, (count, trips))
    total = new_total(b, "f32", shape, SMALL * (trips + 1))
    bound = SMALL * (trips + 1) * shape[1]
    sums = b.let_mut(f"zeros({listed(shape[:1])}, f32)", "f32", shape[:1], bound)
    with loop(b, feed, trips) as number:
        tile = f"{feed.read(b, [i, number])} as f32"
        forms = [f"{total} += {tile};", f"{total} -= {tile};", f"{sums} += sum({tile}, axis = 1);"]
        for text in b.sample(forms, b.choice([1, 2])):
            b.emit(text)
    finish_loop(b, [total, sums])


def program(b):
    b.tidy, b.pipelined, b.oddness = b.chance(0.8), True, 0.25
    b.grid = b.choice([(1,), (1,), (2,)])
    b.block_count = b.grid[0]
    b.choice([product, rows])(b)
