"""`for` and `while`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tilec._frontend import branches, statics
from tilec._frontend.errors import TileSyntaxError, TileTypeError
from tilec._frontend.expressions import assign
from tilec._frontend.frames import Loop, Path
from tilec._frontend.functions import assigned_names
from tilec._frontend.joins import Carrier, Conflict, Join
from tilec._frontend.program import Declare, For, Node, While, builder, serials
from tilec._frontend.statics import Range
from tilec._frontend.values import Undefined, describe

if TYPE_CHECKING:
    from tilec._frontend.evaluator import Evaluator


def iterate(evaluator: Evaluator, loop: Loop, body: Sequence[ast.stmt]) -> bool:
    evaluator.frame.loops.append(loop)
    goes_on = evaluator.run(body)
    evaluator.frame.loops.pop()
    return goes_on


def run_for(evaluator: Evaluator, node: ast.For) -> bool:
    if node.orelse:
        raise TileSyntaxError("a loop in a kernel cannot have an `else`")
    values = evaluator.value(node.iter)
    if not isinstance(values, Range):
        return unroll(evaluator, node, statics.unrolled(values))
    dtype, bounds = evaluator.language.counter(values.bounds)
    origin = builder.origin

    def begin() -> For:
        statement = For(origin, Node(), [bound.index() for bound in bounds])
        with builder.inside(statement.body):
            assign(evaluator, node.target, type(bounds[0]).of_int(statement.counter, dtype))
        return statement

    return repeat(evaluator, node, begin)


def unroll(evaluator: Evaluator, node: ast.For, values: Sequence[Any]) -> bool:
    for value in values:
        assign(evaluator, node.target, value)
        if not iterate(evaluator, Loop(len(evaluator.frame.cleanups), is_unrolled=True), node.body):
            return False
    return True


def run_while(evaluator: Evaluator, node: ast.While) -> bool:
    if node.orelse:
        raise TileSyntaxError("a loop in a kernel cannot have an `else`")
    origin = builder.origin

    def begin() -> While | None:
        statement = While(origin)
        with builder.inside(statement.head):
            test = branches.test_of(evaluator, node.test)
        if test is False:
            builder.block += statement.head
            return None
        statement.condition = None if test is True else test.node
        return statement

    return repeat(evaluator, node, begin)


def repeat(
    evaluator: Evaluator, node: ast.For | ast.While, begin: Callable[[], For | While | None]
) -> bool:
    """A variable that changes its type is fine if no iteration reads what the one before left. So
    the body is evaluated again without it, and any error is at the place that does read it."""
    frame, scope = evaluator.frame, evaluator.scope
    before, return_count, outer = frame.save(), len(frame.returns), builder.block
    names = sorted(assigned_names(node) & scope.values.keys())
    lost: dict[str, Undefined] = {}
    # It is kept for the next time, or a nest of loops would be tried exponentially often.
    moving = evaluator.moving.setdefault((scope, node), set())
    while True:
        serial, carrier, moving_count = (
            next(serials),
            Carrier(evaluator.language, moving),
            len(moving),
        )
        top = {name: lost.get(name) or carrier.start(scope.values[name], (name,)) for name in names}
        scope.values |= top
        at_top, length = frame.save(), len(outer)
        statement = begin()
        if statement is None:
            outer.insert(length, Declare(builder.origin, [*carrier.variables.values()]))
            frame.restore(before)
            return True
        loop = Loop(len(frame.cleanups))
        with builder.inside(statement.body):
            if iterate(evaluator, loop, node.body):
                loop.continues.append(evaluator.leave())
        is_endless = isinstance(statement, While) and not statement.condition
        paths = loop.continues + ([] if is_endless else loop.breaks)
        conflicts = carry(carrier, top, [(path, path.state[scope]) for path in paths])
        if len(moving) == moving_count:
            if not conflicts:
                break
            lost |= conflicts
        frame.restore(before)
        del frame.returns[return_count:]

    variables = list(carrier.variables.values())
    if not is_endless:
        frame.restore(at_top)
        scope.values |= {name: carrier.finish(value, (name,)) for name, value in top.items()}
        for name in assigned_names(node) - top.keys():
            message = f"`{name}` has no value here unless it is given one before the loop"
            scope.values[name] = Undefined(TileSyntaxError(message))
    elif loop.breaks:
        join = Join(evaluator.language, loop.breaks, serial)
        frame.restore(join.state())
        variables += join.variables
    outer += [Declare(statement.origin, variables), statement]
    return not is_endless or bool(loop.breaks)


def carry(
    carrier: Carrier, top: dict[str, Any], ends: Sequence[tuple[Path, dict[str, Any]]]
) -> dict[str, Undefined]:
    """Gives the variables that cannot be carried."""
    conflicts = {}
    for path, values in ends:
        for name, value in top.items():
            if isinstance(value, Undefined):
                continue
            try:
                carrier.carry(path.exit, value, values[name], (name,))
            except Conflict as conflict:
                first, second = conflict.args
                message = (
                    f"`{name}` starts the loop as {describe(first)}, but becomes {describe(second)}"
                )
                is_lost = isinstance(second, Undefined)
                conflicts[name] = second if is_lost else Undefined(TileTypeError(message))
    return conflicts
