"""Reductions and scans with a function of the user's."""

from collections.abc import Callable, Sequence
from typing import Any

from tilec._frontend import program
from tilec._frontend.errors import TileSyntaxError, TileTypeError
from tilec._frontend.liveness import captures, walk
from tilec._frontend.program import (
    FUNCTION_NAME,
    Compute,
    Effect,
    Exit,
    For,
    Function,
    Node,
    Operand,
    Variable,
    While,
    builder,
)
from tilec._frontend.values import Shape, TileValue


def combine(
    builtin: str,
    tiles: Sequence[TileValue],
    step: Callable[[list[Any]], Sequence[TileValue]],
    shape: Shape,
    **named: Operand,
) -> list[Any]:
    """Tile's `reduce` or `scan` of tiles of one shape, whose results have `shape`.

    `step` takes a scalar of each tile and then another of each, and gives one of each.
    """
    scalars = [type(tile)(Node(name=side), tile.dtype) for side in "ab" for tile in tiles]
    body: program.Block = []
    with builder.inside(body), builder.watching(None):
        given = [value.node for value in step(scalars)]
    for statement in walk(body):
        node = statement.node if isinstance(statement, Compute) else Node()
        if isinstance(statement, For | While) or (node.effect and not node.function):
            raise TileSyntaxError(
                "a function that combines elements cannot loop, print or touch memory"
            )
    body.append(end := Exit(builder.origin, "return"))
    results = [Variable() for _ in tiles]
    for result, node in zip(results, given, strict=True):
        end.give(result, node)

    # A scalar from outside goes along as one more tile, whose elements all stay as they are.
    own = [scalar.node for scalar in scalars]
    outside = [node for node in captures(body) if node not in own]
    if not all(node.is_scalar for node in outside):
        raise TileTypeError("a function that combines elements can use only scalars from outside")
    for node in outside:
        results.append(Variable())
        end.give(results[-1], node)
    operands = [*tiles, *(program.call("broadcast", node, tiles[0].shape) for node in outside)]
    parameters = [*own[: len(tiles)], *outside, *own[len(tiles) :], *(Node() for _ in outside)]

    parts = program.call_parts(
        builtin, [FUNCTION_NAME, operands if operands[1:] else tiles[0]], named
    )
    function = Function("combine", body, parameters)
    builder.add(Node(parts, effect=Effect.NONE, results=results, function=function))
    return [type(tile)(node, tile.dtype, shape) for tile, node in zip(tiles, results, strict=False)]
