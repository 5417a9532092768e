"""cuTile, as the evaluator needs to know it."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from tilec._frontend.dtypes import Number
from tilec._frontend.errors import TileTypeError
from tilec._frontend.evaluator import current
from tilec._frontend.language import Language
from tilec._frontend.operands import (
    constant,
    converted,
    integer_of,
    reshaped,
)
from tilec._frontend.statics import unrolled
from tilec._frontend.values import TileValue, describe
from tilec.cutile import _arithmetic, _control
from tilec.cutile._promotion import promoted_type
from tilec.cutile._tile import Tile
from tilec.cutile._types import bool_, foreign_type, int32, natural_type


def over_all(pick: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Python's `max` or `min`, for each element."""
    return lambda *items: functools.reduce(pick, items if len(items) > 1 else unrolled(*items))


class CuTile(Language):
    package = operations = "tilec.cutile"
    tile_class = Tile
    constant_mark = "ct.Constant[int]"
    subscript_hint = "; `ct.extract` takes a part of it"
    replacements = {
        max: over_all(_arithmetic.maximum),
        min: over_all(_arithmetic.minimum),
        print: _control.print,
    }
    static_forms = {
        _control.static_eval: "eval",
        _control.static_exception: "exception",
        _control.static_iter: "iter",
        _control.static_assert: "assert",
    }

    def typed(self, number: Number) -> TileValue:
        return Tile.of_constant(number, natural_type(number))

    def truth(self, value: TileValue) -> TileValue:
        if max(value.shape, default=1) > 1:
            raise TileTypeError(
                f"a condition must be a scalar, not {describe(value)}; for each element, use `&`,"
                " `|`, `~` and `ct.where`"
            )
        return converted(reshaped(value, ()), bool_)

    def counter(self, bounds: tuple[Any, ...]) -> tuple[Any, list[TileValue]]:
        scalars = [integer_of(bound, "range") for bound in bounds]
        if len(scalars) == 3 and scalars[2].constant == 0:
            raise TileTypeError("the step of a `range` cannot be 0")
        return promoted_type(
            [*scalars, *[constant(0, int32)] * (scalars[0].dtype.kind == "signed")]
        ), [*scalars]

    def adopt(self, value: Any) -> Any:
        numpy = sys.modules.get("numpy")
        if numpy and isinstance(value, numpy.generic) and (dtype := foreign_type(value.dtype)):
            return Tile.of_constant(value.item(), dtype)
        if getattr(value, "__code__", None) is HOST_GUARD:
            return value.__wrapped__
        return foreign_type(value) or value

    def check(self, condition: Any, message: str) -> None:
        _control.assert_(converted(condition, bool_), message)


def function(func: Any = None, /, *, host: bool = False, tile: bool = True) -> Any:
    """Marks a function that kernels call, which they can do without it too."""
    if func is None:
        return functools.partial(function, host=host, tile=tile)
    if host:
        return func

    @functools.wraps(func)
    def guard(*args: Any, **kwargs: Any) -> Any:
        return current().call(func, args, kwargs)

    return guard


HOST_GUARD = function(lambda: None).__code__
