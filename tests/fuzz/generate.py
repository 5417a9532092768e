"""From a seed to a program."""

from . import alignment, control, crowding, dots, elementwise, flat, memory, streams, sums, tiles
from .builder import Builder
from .hiding import hide_arrays
from .outputs import observe_unused

GROUPS = (elementwise.RULES, tiles.RULES, memory.RULES, dots.RULES, control.RULES, flat.RULES)


def generate(seed):
    b = Builder(seed)
    write_body(b, seed)
    if seed % 7 == 5:
        hide_arrays(b)
    return b.program()


def write_body(b, seed):
    if seed % 25 == 24:
        memory.stencil(b)
        return
    if seed % 10 == 6:
        b.choice([alignment.rows, alignment.rows, alignment.product])(b)
        return
    # Each program leaves out some rules and favours others, which reaches more than an even mix.
    b.rules = {memory.load: 1}
    for group in GROUPS:
        emphasis = b.choice([0, 1, 1, 1, 3])
        for rule, weight in group.items():
            b.rules[rule] = b.rules.get(rule, 0) + weight * emphasis * b.choice([0, 1, 1, 2])
    if seed % 5 == 2:
        dots.pipeline(b)
    elif seed % 10 == 3:
        streams.stream(b)
    elif seed % 50 == 11:
        sums.program(b)
    elif seed % 50 == 41:
        crowding.program(b)
    elif seed % 10 == 8:
        flat.program(b)
    else:
        control.fill_block(b, b.randint(8, 16) if b.chance(0.1) else b.randint(2, 7))
    observe_unused(b)
