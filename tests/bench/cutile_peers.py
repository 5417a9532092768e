"""A cuTile kernel, for whichever `cuda.tile` is there."""

import cuda.tile as ct


@ct.kernel
def add_kernel(a, b, c, TILE: ct.Constant[int]):
    at = (ct.bid(0),)
    ct.store(c, at, ct.load(a, at, (TILE,)) + ct.load(b, at, (TILE,)))


def add(stream, a, b, c, tile=1024):
    ct.launch(stream, (ct.cdiv(len(a), tile),), add_kernel, (a, b, c, tile))
