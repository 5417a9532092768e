"""Strings in a kernel, which may show values that are known only at run time."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from tilec._frontend import program
from tilec._frontend.dependencies import MISSING
from tilec._frontend.errors import TileTypeError
from tilec._frontend.values import Compound, TileValue, Value, describe, is_record, take_apart

if TYPE_CHECKING:
    from tilec._frontend.evaluator import Evaluator

NUMBER_FORMAT = re.compile(r"[<>]?[-+ ]?#?0?\d*(\.\d+)?([dxXoeEfFgG]?)")


class Text(Compound):
    """A format of Tile's `print`, and its operands."""

    holds = ("values",)

    def __init__(self, form: str, values: Sequence[TileValue] = ()) -> None:
        self.form, self.values = form, tuple(values)

    def __add__(self, other: Any) -> Any:
        return joined([self, other])

    def __radd__(self, other: Any) -> Any:
        return joined([other, self])


def as_text(piece: Any) -> Text:
    if isinstance(piece, str):
        return Text(piece.replace("{", "{{").replace("}", "}}"))
    if not isinstance(piece, Text):
        raise TileTypeError(f"{describe(piece)} cannot be joined to a string")
    return piece


def joined(pieces: Iterable[Any], separator: str = "") -> str | Text:
    pieces = [each for piece in pieces for each in (separator, piece)][1:]
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    texts = [as_text(piece) for piece in pieces]
    return Text("".join(each.form for each in texts), [v for each in texts for v in each.values])


def number(value: TileValue, spec: str) -> Text:
    match = NUMBER_FORMAT.fullmatch(spec)
    if not match or (match[2] and (match[2] in "dxXo") == value.dtype.is_float):
        raise TileTypeError(f"the format {spec!r} cannot show {describe(value)}")
    if value.dtype.kind == "bool":
        value = type(value)(program.call("where", value, 1, 0), value.dtype, value.shape)
    letter = match[2].replace("F", "f") or ("f" if value.dtype.is_float else "d")
    return Text(f"{{:{spec.removesuffix(match[2])}{letter}}}", [value])


def show(evaluator: Evaluator, value: Any, spec: Any = "", is_repr: bool = False) -> str | Text:
    """As `format`, `str` or `repr` would."""
    from tilec._frontend.expressions import method

    if not isinstance(spec, str):
        raise TileTypeError("a format must be known at compile time")
    if isinstance(value, TileValue):
        return number(value, spec)
    if spec and take_apart(value):
        raise TileTypeError(f"the format {spec!r} cannot show {describe(value)}")
    for name in ("__repr__",) if is_repr else ("__str__", "__repr__"):
        if (own := method(evaluator, value, name)) is not MISSING:
            return joined([evaluator.call(own, [])])
    if isinstance(value, Text):
        return Text(repr(value.form), value.values) if is_repr else value
    if isinstance(value, tuple):
        items = joined([show(evaluator, item, is_repr=True) for item in value], ", ")
        return joined(["(", items, ",)" if len(value) == 1 else ")"])
    if isinstance(value, dict):
        pairs = [joined([f"{k!r}: ", show(evaluator, v, is_repr=True)]) for k, v in value.items()]
        return joined(["{", joined(pairs, ", "), "}"])
    if is_record(value) and not value.__dataclass_params__.repr:
        return f"<{type(value).__name__} object>"
    if is_record(value):
        names = [each.name for each in dataclasses.fields(value) if each.repr]
        pairs = [joined([f"{n}=", show(evaluator, getattr(value, n), is_repr=True)]) for n in names]
        return joined([f"{type(value).__name__}(", joined(pairs, ", "), ")"])
    if isinstance(value, Value | Compound):
        raise TileTypeError(f"{describe(value)} cannot be shown: load a tile of it")
    return format(repr(value) if is_repr else value, spec)


def write(text: str | Text, rows: bool | None = None) -> None:
    """Prints it as it is. `rows` is that of Tile's `print`."""
    whole = as_text(text)
    form, end = (whole.form[:-1], None) if whole.form.endswith("\n") else (whole.form, '""')
    program.perform("print", program.quoted(form), *whole.values, end=end, rows=rows)


def nearest(name: str, owner: object) -> str:
    """For a message about a name that `owner` lacks."""
    names = getattr(owner, "__all__", None) or [n for n in dir(owner) if not n.startswith("_")]
    return "".join(
        f"; did you mean `{each}`?" for each in difflib.get_close_matches(name, names, 1, 0.75)
    )
