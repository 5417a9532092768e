"""Programs whose tiles crowd shared memory, so that they take turns, rounds or smaller formats."""

from . import dots, tiles
from .builder import LARGE_ELEMENTS, accumulator_of


def large_tile(b):
    b.plain_load(
        b.choice(["f32", "f32", "i32", "f64", "i64", b.dtype()]), b.choices(b.extents, k=2)
    )
    b.choice([tiles.reshape, tiles.subscript, tiles.take_along, tiles.join])(b)
    dots.rework(b)


def shared_operands(b):
    """Several dots of a few tiles, which all live until the last of them."""
    dtype = b.choice(dots.TYPES)
    m, n, k = dots.dot_extents(b, dtype)
    lefts, rights = (
        [dots.Feed(b, dtype, shape, (1, 1)).read(b, ["0", "0"]) for _ in range(b.randint(1, 3))]
        for shape in ((m, k), (k, n))
    )
    for _ in range(b.randint(2, 4)):
        left, right, wide = b.choice(lefts), b.choice(rights), accumulator_of(dtype)
        b.let(f"dot({left}, {right})", wide, (m, n), dots.product_bound(wide, left, right, k))


def program(b):
    b.crowded, b.most_elements = True, LARGE_ELEMENTS
    b.tidy |= b.chance(0.6)
    b.extents = b.choices([100, 128, 128, 176, 176], k=3)
    b.oddness = b.choice([0.25, 1, 2])
    loops = [dots.product_loop, dots.product_loop, dots.chained_loop]
    for _ in range(b.randint(1, 2)):
        b.choice([*loops, large_tile, large_tile, shared_operands, dots.dot_of_loads])(b)
        b.choices(list(tiles.RULES), tiles.RULES.values())[0](b)
