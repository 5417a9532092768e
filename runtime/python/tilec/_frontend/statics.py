"""What happens at compile time alone: real Python within a kernel, and loops that are unrolled."""

from __future__ import annotations

import ast
import enum
import itertools
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from tilec._frontend.dependencies import names_in, package_of
from tilec._frontend.dtypes import ElementType, Number
from tilec._frontend.errors import (
    StaticException,
    TileError,
    TileStaticAssertionError,
    TileStaticEvalError,
    TileSyntaxError,
    TileTypeError,
)
from tilec._frontend.functions import Closure, mentioned_names
from tilec._frontend.values import (
    Compound,
    TileValue,
    Undefined,
    Value,
    check_record,
    describe,
    is_record,
    put_together,
    take_apart,
)

if TYPE_CHECKING:
    from tilec._frontend.evaluator import Evaluator

MOST_ITERATIONS = 10_000
PURE_BUILTINS = (
    *(abs, all, any, bool, dict, divmod, enumerate, float, int, isinstance, len, list, max, min),
    *(pow, range, reversed, round, sorted, str, sum, tuple, zip),
)


class Range(Compound):
    """What `range` gives: a `for` over it is a loop at run time."""

    holds = ("bounds",)

    def __init__(self, *bounds: Any) -> None:
        if not 1 <= len(bounds) <= 3:
            raise TileTypeError(f"`range` takes 1 to 3 arguments, not {len(bounds)}")
        self.bounds = bounds


def plain(value: Any) -> Any:
    """As real Python sees it: a typed constant is a number."""
    if isinstance(value, TileValue) and value.constant is not None:
        return value.constant
    if isinstance(value, Range):
        return range(*value.bounds)
    if not isinstance(value, Compound) and (parts := take_apart(value)):
        return put_together(value, [plain(part) for part in parts[1]])
    return value


def unrolled(values: Any) -> Sequence[Any]:
    values = plain(values) if isinstance(values, Range) else values
    if not isinstance(values, tuple | dict | range):
        raise TileTypeError(f"a `for` goes over a `range` or a tuple, not {describe(values)}")
    if len(values) > MOST_ITERATIONS:
        raise TileStaticEvalError(f"a loop of more than {MOST_ITERATIONS} steps cannot be unrolled")
    return tuple(values)


def is_inert(evaluator: Evaluator, value: Any) -> bool:
    """Whether Python that uses it is sure to give the same in another process."""
    if isinstance(value, ModuleType):
        return value.__name__ == "math" or evaluator.language.owns(value)
    if isinstance(value, FunctionType):
        return evaluator.language.is_operation(value)
    if type(value) in (tuple, dict) and (parts := take_apart(value)):
        return all(is_inert(evaluator, part) for part in parts[1])
    if isinstance(value, enum.Enum):
        return evaluator.language.owns(type(value))
    is_data = value is None or isinstance(value, Number | str | ElementType | Value | Compound)
    return is_data or any(value is each for each in PURE_BUILTINS)


def run_python(
    evaluator: Evaluator, node: ast.expr, finish: Callable[[Any], Any] = lambda x: x
) -> Any:
    if any(isinstance(each, ast.NamedExpr) for each in ast.walk(node)):
        raise TileSyntaxError("an expression that runs at compile time cannot assign with `:=`")
    found = {name: evaluator.find(name) for name in mentioned_names(node)}
    names = {
        name: plain(value) for name, value in found.items() if not isinstance(value, Undefined)
    }
    evaluator.dependencies.is_repeatable &= is_inert(evaluator, names)
    for name, value in names.items():
        if isinstance(value, Closure):
            names[name] = lambda *args, _to=value, **kwargs: evaluator.call(_to, args, kwargs)
    code = compile(ast.Expression(node), evaluator.scope.function.__code__.co_filename, "eval")
    evaluator.at(node)
    try:
        result = finish(eval(code, names | {"__builtins__": {}}))
    except TileError:
        raise
    except Exception as error:
        if isinstance(error, NameError) and isinstance(found.get(error.name or ""), Undefined):
            raise found[error.name or ""].error from None
        raise raised(error) from error
    # Afterwards, since it may have changed what it read.
    outside = tuple(
        value
        for value in found.values()
        if not is_inert(evaluator, value) or isinstance(value, dict)
    )
    evaluator.dependencies.watch(
        outside, names_in(code), package_of(evaluator.scope.function), set()
    )
    return result


def raised(error: object) -> StaticException:
    return StaticException(f"at compile time, this raised {type(error).__name__}: {error}")


def taken_in(evaluator: Evaluator, value: Any) -> Any:
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return tuple(taken_in(evaluator, item) for item in value)
    if is_record(value):
        check_record(type(value))  # each expression gets a copy, and a change would be lost
    return evaluator.dependencies.adopt(value)


def arguments(node: ast.Call, most: int) -> Sequence[ast.expr]:
    is_starred = any(isinstance(each, ast.Starred) for each in node.args)
    if node.keywords or is_starred or not 1 <= len(node.args) <= most:
        wanted = "one expression" if most == 1 else "a condition, and perhaps a message"
        raise TileSyntaxError(f"`{ast.unparse(node.func)}` takes {wanted}, by position")
    return node.args


def static_eval(evaluator: Evaluator, node: ast.Call) -> Any:
    return taken_in(evaluator, run_python(evaluator, *arguments(node, 1)))  # type: ignore[arg-type]


def static_iter(evaluator: Evaluator, node: ast.Call) -> Any:
    def first_items(values: Any) -> tuple[Any, ...]:
        return tuple(itertools.islice(values, MOST_ITERATIONS + 1))

    return taken_in(evaluator, run_python(evaluator, arguments(node, 1)[0], first_items))


def static_assert(evaluator: Evaluator, node: ast.Call) -> None:
    condition, *message = arguments(node, 2)
    holds = plain(taken_in(evaluator, run_python(evaluator, condition)))
    if not isinstance(holds, bool):
        raise TileTypeError(f"the condition must be a constant `bool`, not {describe(holds)}")
    if not holds:
        text = run_python(evaluator, message[0]) if message else ast.unparse(condition)
        evaluator.at(node)
        detail = "" if text is None or text == "" else f": {text}"
        raise TileStaticAssertionError(f"a static assertion failed{detail}")


def static_exception(evaluator: Evaluator, node: ast.Call) -> None:
    raise raised(run_python(evaluator, arguments(node, 1)[0]))


FORMS = {
    "exception": static_exception,
    "eval": static_eval,
    "iter": static_iter,
    "assert": static_assert,
}


def form_of(evaluator: Evaluator, function: Any) -> str | None:
    return (
        evaluator.language.static_forms.get(function)
        if isinstance(function, FunctionType)
        else None
    )
