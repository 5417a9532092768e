"""What the evaluator needs to know of a language."""

from collections.abc import Mapping
from types import FunctionType
from typing import Any

from tilec._frontend.dtypes import Number
from tilec._frontend.values import TileValue


class Language:
    """Its operations are plain functions and methods that emit code, which a kernel just calls."""

    package: str  # whose functions and classes those are
    operations: str  # the module in which users find them
    tile_class: type[TileValue]
    constant_mark: str  # the annotation that makes a parameter a constant
    subscript_hint: str = ""  # ends the message that refuses `tile[0]`
    compares_bits_in_chains: bool = True  # whether `a < b & c < d` may be meant as Python reads it
    # What runs in place of Python's own functions, such as `max` and `print`.
    replacements: Mapping[object, Any]
    # Functions that take their arguments unevaluated, each with its name in statics.py.
    static_forms: Mapping[object, str]

    def typed(self, number: Number) -> TileValue:
        """The scalar that a constant becomes where nothing else gives it a type."""
        raise NotImplementedError

    def truth(self, value: TileValue) -> TileValue:
        """The `bool` scalar that decides an `if`."""
        raise NotImplementedError

    def assigned(self, value: Any, annotation: str) -> Any:
        """What an assignment makes of a value."""
        return value

    def is_mask(self, value: Any) -> bool:
        """Whether `and`, `or` and `not` take it element by element."""
        return False

    def counter(self, bounds: tuple[Any, ...]) -> tuple[Any, list[TileValue]]:
        """The type of a `range`'s counter, and its bounds as scalars."""
        raise NotImplementedError

    def adopt(self, value: Any) -> Any:
        """What a kernel sees of an object from outside, such as another library's type, or the
        function that one of the language's decorators has wrapped."""
        return value

    def check(self, condition: Any, message: str) -> None:
        """Python's `assert`."""
        raise NotImplementedError

    def is_ours(self, module: Any) -> bool:
        return f"{module}.".startswith((f"{self.package}.", f"{__package__}."))

    def owns(self, thing: object) -> bool:
        """For a module or a class."""
        return self.is_ours(getattr(thing, "__module__", None) or getattr(thing, "__name__", ""))

    def is_operation(self, function: FunctionType) -> bool:
        """Whether it is called as it is. Any other function is translated."""
        return self.is_ours(function.__globals__.get("__name__"))
