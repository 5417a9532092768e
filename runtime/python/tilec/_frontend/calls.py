"""Calls. The user's functions are evaluated in place, and a language's operations just run."""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable, ItemsView, KeysView, Sequence, ValuesView
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from tilec._frontend import program, statics, text
from tilec._frontend.contexts import ContextManager
from tilec._frontend.dependencies import MISSING, is_manager
from tilec._frontend.dtypes import ElementType
from tilec._frontend.errors import TileRecursionError, TileSyntaxError, TileTypeError
from tilec._frontend.expressions import apply, attribute_of, is_generated, method
from tilec._frontend.frames import Frame, Path
from tilec._frontend.functions import Closure, Scope, defaults_by_name, definition_of
from tilec._frontend.joins import Join
from tilec._frontend.program import CAPTURES, FUNCTION_NAME, Block, Effect, Node, builder, serials
from tilec._frontend.values import Value, check_record, describe, make_record

if TYPE_CHECKING:
    from tilec._frontend.evaluator import Evaluator

DEEPEST = 500

# These work as they are, on constants and through the operators of a language's values.
PLAIN = (
    abs,
    all,
    any,
    bool,
    dict,
    divmod,
    float,
    int,
    isinstance,
    len,
    max,
    min,
    pow,
    round,
    slice,
)
PLAIN_MODULES = ("math", "_operator")
CHANGING_METHODS = ("clear", "pop", "popitem", "setdefault", "update")
# What these give is taken as a tuple.
ITERATING = (enumerate, list, reversed, sorted, tuple, zip)


def call(evaluator: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    language = evaluator.language
    if isinstance(function, Closure):
        return call_closure(evaluator, function, args, kwargs)
    if isinstance(function, MethodType):
        return call(evaluator, function.__func__, [function.__self__, *args], kwargs)
    if isinstance(function, ElementType):
        return function(*args, **kwargs)  # type: ignore[operator]
    if (own := method(evaluator, function, "__call__")) is not MISSING:
        return call(evaluator, own, args, kwargs)
    if isinstance(function, Value) or not callable(function):
        raise TileTypeError(f"{describe(function)} cannot be called")
    if statics.form_of(evaluator, function):
        raise TileSyntaxError(
            f"{describe(function)} cannot be passed on: call it where it is needed"
        )
    if function in language.replacements:
        return language.replacements[function](*args, **kwargs)
    if function in SPECIAL:
        return SPECIAL[function](evaluator, *args, **kwargs)
    if isinstance(function, FunctionType) and not language.is_operation(function):
        if is_manager(function):
            generator = evaluator.dependencies.adopt(inspect.unwrap(function))
            return ContextManager(closure_of(evaluator, generator), args, kwargs)
        return call_closure(evaluator, closure_of(evaluator, function), args, kwargs)
    if isinstance(function, type) and dataclasses.is_dataclass(function):
        return construct(evaluator, function, args, kwargs)
    if function in ITERATING:
        return tuple(function(*map(statics.plain, args), **kwargs))
    if is_plain(evaluator, function):
        result = function(*args, **kwargs)
        return (
            tuple(result)
            if isinstance(result, KeysView | ValuesView | ItemsView | list)
            else result
        )
    package = evaluator.language.operations
    hint = f"; it is NumPy's, so look for one in `{package}`" if is_numpy(function) else ""
    raise TileTypeError(f"{describe(function)} cannot be called in a kernel{hint}")


def is_numpy(function: Any) -> bool:
    return type(function).__module__.partition(".")[0] == "numpy"


def is_plain(evaluator: Evaluator, function: Any) -> bool:
    if function in PLAIN or isinstance(function, FunctionType):
        return True
    if evaluator.language.owns(type(function)):
        return True
    if isinstance(function, type):
        is_named_tuple = issubclass(function, tuple) and hasattr(function, "_fields")
        return (
            is_named_tuple or issubclass(function, enum.Enum) or evaluator.language.owns(function)
        )
    if not isinstance(function, BuiltinFunctionType):
        return False
    is_method = isinstance(function.__self__, int | float | str | tuple | dict)
    return (
        function.__module__ in PLAIN_MODULES
        or is_method
        and function.__name__ not in CHANGING_METHODS
    )


def closure_of(evaluator: Evaluator, function: FunctionType) -> Closure:
    dependencies = evaluator.dependencies
    node = definition_of(function, dependencies.text_of(function))
    defaults = defaults_by_name(node, function.__defaults__ or ()) | (function.__kwdefaults__ or {})
    defaults = {name: dependencies.adopt(value) for name, value in defaults.items()}
    return Closure(node, Scope(function, function.__name__), defaults)


def run_body(evaluator: Evaluator, function: Closure, scope: Scope) -> list[Path]:
    """Gives the paths that return."""
    if len(evaluator.callers) >= DEEPEST:
        raise TileRecursionError(
            f"calls are nested more than {DEEPEST} deep: recursion must end at compile time"
        )
    outer, evaluator.frame = evaluator.frame, Frame([scope])
    returns, body = evaluator.frame.returns, function.node.body
    with evaluator.within(scope):
        file = scope.function.__code__.co_filename
        builder.origin = builder.origin._replace(file=file, line=function.node.lineno)
        for name, value in scope.values.items():
            evaluator.christen(name, value)
        if isinstance(body, ast.expr):
            returns.append(evaluator.leave("return", evaluator.value(body)))
        elif evaluator.run(body):
            returns.append(evaluator.leave("return"))
    evaluator.frame = outer
    return returns


def call_closure(
    evaluator: Evaluator, function: Closure, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    scope, serial = function.enter(args, kwargs), next(serials)
    body: Block = []
    with builder.inside(body):
        returns = run_body(evaluator, function, scope)
    if not returns or (len(returns) == 1 and returns[0].exit is body[-1]):
        builder.block += body[: len(body) - len(returns)]
        return returns[0].result if returns else None
    # It returns from within a branch or a loop, which in Tile only a function of its own can.
    join = Join(evaluator.language, returns, serial)
    result = join.result(f"what `{function.__name__}` returns")
    for each, values in join.state().items():
        each.values = values
    outlined = program.Function(function.__name__, body)
    parts = [FUNCTION_NAME, "(", CAPTURES, ")"]
    builder.add(Node(parts, effect=Effect.WRITES, results=join.variables, function=outlined))
    return result


def construct(
    evaluator: Evaluator, record_type: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    check_record(record_type)
    fields = dataclasses.fields(record_type)
    initialiser = evaluator.dependencies.read(record_type, "__init__")
    is_usual = isinstance(initialiser, FunctionType) and is_generated(initialiser)
    is_usual &= evaluator.dependencies.read(record_type, "__new__") is MISSING
    if not is_usual or any(
        not f.init or f.default_factory is not dataclasses.MISSING for f in fields
    ):
        raise TileTypeError(
            f"`{record_type.__name__}` cannot be made in a kernel, which takes no dataclass with"
            " its own `__init__` or `__new__`, an `init=False` or a `default_factory`"
        )
    bound = inspect.signature(initialiser).bind(None, *args, **kwargs).arguments
    adopt = evaluator.dependencies.adopt
    items = [bound[each.name] if each.name in bound else adopt(each.default) for each in fields]
    made = make_record(record_type, items)
    if (finish := method(evaluator, made, "__post_init__")) is not MISSING:
        call(evaluator, finish, [], {})
    return made


def replace(evaluator: Evaluator, record: Any, /, **changes: Any) -> Any:
    old = {each.name: getattr(record, each.name) for each in dataclasses.fields(record)}
    if unknown := changes.keys() - old.keys():
        raise TileTypeError(f"{describe(record)} has no field `{min(unknown)}`")
    return construct(evaluator, type(record), [], old | changes)


def get_attribute(evaluator: Evaluator, value: Any, name: str, default: Any = MISSING) -> Any:
    found = attribute_of(evaluator, value, name)
    if found is MISSING and default is MISSING:
        raise TileTypeError(f"{describe(value)} has no `{name}`")
    return default if found is MISSING else found


def length(evaluator: Evaluator, value: Any) -> Any:
    if (own := method(evaluator, value, "__len__")) is not MISSING:
        return call(evaluator, own, [], {})
    return value.length() if hasattr(value, "length") else len(statics.plain(value))


def fold(evaluator: Evaluator, function: Any, items: Any, *start: Any) -> Any:
    return functools.reduce(lambda *pair: call(evaluator, function, pair, {}), items, *start)


SPECIAL: dict[Any, Callable[..., Any]] = {
    dataclasses.replace: replace,
    functools.reduce: fold,
    getattr: get_attribute,
    hasattr: lambda evaluator, value, name: attribute_of(evaluator, value, name) is not MISSING,
    len: length,
    range: lambda evaluator, *bounds: statics.Range(*bounds),
    repr: lambda evaluator, value: text.show(evaluator, value, is_repr=True),
    str: lambda evaluator, value="": text.show(evaluator, value),
    sum: lambda evaluator, items, start=0: functools.reduce(
        functools.partial(apply, evaluator, "add"), statics.unrolled(items), start
    ),
}
