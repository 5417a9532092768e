"""Runs a kernel's syntax tree with types and shapes in place of data, which emits its program."""

import ast
import contextlib
import itertools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any

from tilec._frontend import calls, expressions, statements
from tilec._frontend.arguments import Signature
from tilec._frontend.dependencies import MISSING, Dependencies
from tilec._frontend.errors import (
    Place,
    TileError,
    TileInternalError,
    TileSyntaxError,
    TileTypeError,
    TileValueError,
)
from tilec._frontend.frames import Frame, Path
from tilec._frontend.functions import Scope
from tilec._frontend.joins import Leaf
from tilec._frontend.language import Language
from tilec._frontend.program import Block, Exit, Origin, builder, watch
from tilec._frontend.values import Compound, TileValue, Undefined, Value

PYTHON_FRAMES_FOR_A_CALL = 30

lock = threading.RLock()
running: list["Evaluator"] = []


class Evaluator:
    def __init__(self, dependencies: Dependencies, kernel: FunctionType) -> None:
        self.dependencies = dependencies
        self.language: Language = dependencies.language
        self.scope = Scope(kernel, kernel.__name__)
        self.frame = Frame([])
        self.signature = Signature()
        self.options: dict[str, Any] = {}  # the language's own, for this kernel
        self.node: Any = None  # the syntax that an error is shown at
        self.callers: list[tuple[Scope, Any]] = []
        self.moving: dict[tuple[Scope, ast.AST], set[Leaf]] = {}  # for each loop: see `Carrier`
        self.statement_numbers = itertools.count(1)

    def at(self, node: ast.expr | ast.stmt, statement: int | None = None) -> None:
        self.node = node
        file = self.scope.function.__code__.co_filename
        builder.origin = Origin(file, node.lineno, statement or builder.origin.statement)

    def value(self, node: ast.expr) -> Any:
        self.at(node)
        return handler(expressions.HANDLERS, node)(self, node)

    def run(self, body: Sequence[ast.stmt]) -> bool:
        """Whether any path reaches the end."""
        for node in body:
            self.at(node, next(self.statement_numbers))
            if handler(statements.HANDLERS, node)(self, node) is False:
                return False
        return True

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any] | None = None) -> Any:
        return calls.call(self, function, args, kwargs or {})

    def christen(self, name: str, value: Any) -> None:
        """The current scope gives a value this name."""
        if isinstance(value, Value | Compound):
            value.call_it(name)
        if isinstance(value, TileValue):
            watch(f"{self.scope.name}.{name}" if len(self.callers) > 1 else name, value)

    def find(self, name: str) -> Any:
        """Gives Undefined for a name that has no value."""
        if scope := self.scope.holder_of(name):
            if name in scope.values:
                return scope.values[name]
            return Undefined(TileSyntaxError(f"`{name}` is used before it is given a value"))
        value = self.dependencies.read(self.scope.function, name)
        return Undefined(TileSyntaxError(f"`{name}` is not defined")) if value is MISSING else value

    def leave(self, keyword: str = "", result: Any = None) -> Path:
        """Ends the current path."""
        builder.block.append(exit := Exit(builder.origin, keyword))
        return Path(exit, self.frame.save(), result)

    @contextlib.contextmanager
    def within(self, scope: Scope, is_call: bool = True) -> Iterator[None]:
        """After an error all stays as it was, for `trace` to read."""
        outer, node, origin = self.scope, self.node, builder.origin
        self.callers += [(outer, node)] * is_call
        self.scope = scope
        yield
        del self.callers[len(self.callers) - is_call :]
        self.scope, self.node, builder.origin = outer, node, origin

    def trace(self) -> list[Place]:
        places = []
        for scope, node in [*self.callers, (self.scope, self.node)]:
            code = scope.function.__code__
            if node is None:
                places = [Place(code.co_filename, code.co_firstlineno, scope.name)]
                continue
            columns = (
                node.col_offset,
                node.end_col_offset if node.end_lineno == node.lineno else None,
            )
            places.append(Place(code.co_filename, node.lineno, scope.name, columns))
        return places[len(places) > 1 and places[0].columns is None :]


def handler(table: dict[Any, Callable[..., Any]], node: ast.AST) -> Callable[..., Any]:
    if type(node) not in table:
        start = ast.unparse(node).partition("\n")[0]
        raise TileSyntaxError(f"a kernel cannot use Python's {type(node).__name__}: `{start}`")
    return table[type(node)]


def current() -> Evaluator:
    """For operations, which only a kernel may call."""
    if running and lock.acquire(blocking=False):
        lock.release()
        return running[-1]
    raise RuntimeError("this can be called only from a kernel, and not from the host")


@contextlib.contextmanager
def translating(
    dependencies: Dependencies, kernel: FunctionType, body: Block
) -> Iterator[Evaluator]:
    """Whatever goes wrong within becomes a TileError at the kernel's line."""
    evaluator = Evaluator(dependencies, kernel)
    with lock, builder.inside(body):
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + calls.DEEPEST * PYTHON_FRAMES_FOR_A_CALL)
        running.append(evaluator)
        try:
            yield evaluator
        except TileError as error:
            located = error if error.trace else error.locate(evaluator.trace())
            raise located.with_traceback(None) from error.__cause__
        except (TypeError, LookupError, ValueError, ArithmeticError) as error:
            # Python's own operations, on constants or with the wrong arguments.
            kind = TileTypeError if isinstance(error, TypeError | LookupError) else TileValueError
            message = f"there is no key {error}" if isinstance(error, KeyError) else str(error)
            raise kind(message).locate(evaluator.trace()) from None
        except Exception as error:
            raise TileInternalError(f"internal error: {error!r}").locate(
                evaluator.trace()
            ) from error
        finally:
            running.pop()
            sys.setrecursionlimit(limit)
