"""Hides some arrays of a finished program in lists, or behind a choice at run time.

The body is left as it is: a new first statement gives the array's name to an item or to the choice.
"""

import math
import re
from dataclasses import replace

from .program import Array, Items, Parameter, Statement

MOST_PARAMETERS = 30  # lists leave half the usual room
MOST_ELEMENTS = 2**22  # to which a decoy may grow


def decoy(b, array, declaration):
    """Another array for the same declaration."""
    extents = re.findall(r"\w+", declaration.partition("[")[2])
    pairs = zip(array.shape, extents, strict=True)
    more = 16 if math.prod(n + 16 for n in array.shape) <= MOST_ELEMENTS else 0
    shape = [b.choice([n, n, n, n + more, 0]) if text == "_" else n for n, text in pairs]
    return replace(array, shape=tuple(shape), seed=b.randrange(1000))


def in_list(b, name, parameter, index):
    other = decoy(b, parameter.argument, parameter.declaration)
    declaration = re.sub(r": (mut )?(.*)", r"s: \1[\2]", parameter.declaration)
    b.parameters[f"{name}s"] = Parameter(declaration, Items((other, parameter.argument)))
    return f"let {name} = {name}s[{index}];"


def in_choice(b, name, parameter, index):
    other = decoy(b, parameter.argument, parameter.declaration)
    for suffix, array in ("x", other), ("y", parameter.argument):
        b.parameters[name + suffix] = Parameter(
            parameter.declaration.replace(name, name + suffix, 1), array
        )
    start = f"let mut {name} = {name}x;"
    return b.choice([
        f"let {name} = where({index} == 1, {name}y, {name}x);",
        f"{start} if {index} == 1 {{ {name} = {name}y; }}",
        f"{start} for _ in range({index}) {{ {name} = {name}y; }}",
    ])  # fmt: skip


def hide_arrays(b):
    arguments = [each.argument for each in b.parameters.values()]
    shared = {getattr(argument, "same_as", None) for argument in arguments}
    one = b.scalar_parameter("i32", 1)
    for name, parameter in list(b.parameters.items()):
        array = parameter.argument
        is_plain = isinstance(array, Array) and not array.same_as and name not in shared
        if not is_plain or parameter.is_result or len(array.shape) > 7 or b.chance(0.3):
            continue
        if len(b.parameters) < MOST_PARAMETERS:
            hide = in_choice if b.chance(0.3) else in_list
            del b.parameters[name]
            b.statements.insert(0, Statement(hide(b, name, parameter, b.choice([one, one, "1"]))))
