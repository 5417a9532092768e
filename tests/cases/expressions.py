"""Checks expressions of whole tiles, with no kernel to write."""

import numpy as np

from harness import assert_close, assert_equal, poisoned
from harness.values import tile_type


def surrounded(tile):
    """The tile in the corner of a poisoned array, which a load of too much would see."""
    array = poisoned([1 << (n - 1).bit_length() for n in tile.shape], tile.dtype)
    array[tuple(map(slice, tile.shape))] = tile
    return array


def check(device, expectations, prelude="", exact=True, warps=None, **operands):
    """`expectations` maps expressions to values of the right type. An array operand is loaded as
    one tile, and an integer is a run-time scalar."""
    expectations = {text: np.asarray(value) for text, value in expectations.items()}
    inputs, results, body, arguments = [], [], [], []
    for name, value in operands.items():
        if isinstance(value, int):
            inputs.append(f"{name}: int")
            arguments.append(value)
            continue
        inputs.append(f"{name}_: {tile_type(value.dtype)}[{', '.join('_' * value.ndim)}]")
        body.append(f"let {name} = load({name}_, {[0] * value.ndim}, {list(value.shape)});")
        arguments.append(surrounded(value))
    for i, (text, value) in enumerate(expectations.items()):
        extents = [f"shape(r{i}, {axis}) == {n}" for axis, n in enumerate(value.shape)]
        condition = " && ".join([f"rank(r{i}) == {value.ndim}", *extents])
        results.append(f"out{i}: {tile_type(value.dtype)}{list(value.shape)}")
        body.append(f"let r{i} = {text};")
        body.append(f'static_assert({condition}, "the shape is not {list(value.shape)}");')
        body.append(f"store(out{i}, {[0] * value.ndim}, r{i});")
    head = f"kernel k({', '.join(inputs)}) -> ({', '.join(results)}) grid(1) {{"
    source = "\n".join([prelude, f"@warps({warps})" if warps else "", head, *body, "}"])
    print(source)

    outputs = device.run(source, *arguments)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    for (text, expected), actual in zip(expectations.items(), outputs, strict=True):
        try:
            (assert_equal if exact else assert_close)(actual, expected)
        except AssertionError as error:
            raise AssertionError(f"{text}: {error}") from None
