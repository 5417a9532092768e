"""Stores that make values visible, each into an array of its own in which blocks do not meet."""

from .program import listed


def observe(b, text, dtype, shape, tolerance=0):
    def output(extents):
        access = "result" if b.chance(0.2) else "mut"
        return b.array(dtype, extents, "zeros", access, tolerance=tolerance)

    zeros = [0] * len(shape)
    style = b.random()
    if not shape:
        b.emit(f"{output([b.block_count])}[block] = {text};")
    elif style < 0.4 and len(shape) == len(b.grid):
        array = output(b.ragged(count * n) for count, n in zip(b.grid, shape, strict=True))
        b.emit(f"store({array}, {listed(f'bid({axis})' for axis in range(len(shape)))}, {text});")
    elif style < 0.6:
        array = output(map(b.ragged, [b.block_count * shape[0], *shape[1:]]))
        b.emit(f"store({array}, {listed(['block', *zeros[1:]])}, {text});")
    elif style < 0.7 and len(shape) >= 2:
        array = output([b.block_count, *map(b.ragged, [*shape[:-2], shape[-1], shape[-2]])])
        b.emit(f"store(transpose({array}[block]), {listed(zeros)}, {text});")
    elif style < 0.8:
        array = output([b.block_count, *map(b.ragged, shape)])
        starts = [b.choice([0, 0, 1, -1, 8]) if extent > 8 else 0 for extent in shape]
        b.emit(f"store_at({array}[block], {listed(starts)}, {text});")
    else:
        array = output([b.block_count, *map(b.ragged, shape)])
        b.emit(f"store({array}[block], {listed(zeros)}, {text});")


def observe_unused(b):
    """For the end of a block. What is assigned in it must be seen even if it was used."""
    written = {cell.name for cell in b.variables}
    for statement in list(b.statements):
        for value in statement.values:
            if value.name not in b.used or value.name in written or b.chance(0.05):
                observe(b, value.name, value.dtype, value.shape)
