"""Kernels that evaluate a list of expressions, giving a row of results for each."""

import numpy as np

from harness.values import is_float, tile_type

# A thread holds several elements of the first, and packs pairs of them, but one of the second.
TILES = {"packed": 512, "single": 32}


def kernel_source(expressions, operand_count, dtype="f32"):
    """The operands are `a`, `b` and `c`. Each result is cast to their type."""
    names = "abc"[:operand_count]
    params = ", ".join(f"all_{name}: T[N]" for name in names)
    loads = [f"let {name} = load(all_{name}, [bid(0)], [TILE]);" for name in names]
    stores = [f"store(out[{i}], [bid(0)], ({text}) as T);" for i, text in enumerate(expressions)]
    body = "\n".join(loads + stores)
    return f"""kernel k<T = {dtype}, TILE = {TILES["packed"]}>({params})
        -> (out: T[{len(stores)}, N]) grid(cdiv(N, TILE)) {{ {body} }}"""


def evaluate(device, expressions, *operands, tile="packed", attributes=""):
    source = f"{attributes} {kernel_source(expressions, len(operands))}"
    return device.run(source, *operands, TILE=TILES[tile])


def constants(array):
    """Source text for each element."""
    name = tile_type(array.dtype)
    if name == "bool":
        return [str(value).lower() for value in array]
    if not is_float(name):
        return [f"({value} as {name})" for value in array]
    bits = array.view(f"u{array.itemsize}")
    return [f"bitcast({value} as u{8 * array.itemsize}, {name})" for value in bits]


def fold(device, expressions, *operands):
    """As `evaluate`, but the operands are constants in the source, and each result must be one."""
    names = ", ".join("abc"[: len(operands)])
    stores = [
        f"const r{i} = {text}; out[{i}, at] = r{i} as T;" for i, text in enumerate(expressions)
    ]
    tuples = zip(*map(constants, operands), strict=True)
    calls = [f"row(out, T, {at}, {', '.join(values)});" for at, values in enumerate(tuples)]
    out = np.zeros((len(stores), len(calls)), operands[0].dtype)
    source = f"""fn row(out, T, at, {names}) {{ {" ".join(stores)} }}
        kernel k<T>(out: mut T[_, _]) grid(1) {{ {" ".join(calls)} }}"""
    device.run(source, out)
    return out
