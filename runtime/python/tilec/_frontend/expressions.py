"""Python's expressions. Constants follow Python, and a language's values have operators."""

from __future__ import annotations

import ast
import enum
import operator
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from tilec._frontend import branches, statics, text
from tilec._frontend.dependencies import MISSING
from tilec._frontend.dtypes import ElementType, Number
from tilec._frontend.errors import TileSyntaxError, TileTypeError, TileValueError
from tilec._frontend.functions import Closure, Definition, defaults_by_name
from tilec._frontend.values import (
    Compound,
    TileValue,
    Undefined,
    Value,
    check_record,
    describe,
    is_record,
)

if TYPE_CHECKING:
    from tilec._frontend.evaluator import Evaluator
    from tilec._frontend.language import Language

# The names of Python's special methods.
OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.Mod: "mod",
    ast.FloorDiv: "floordiv",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
}


def usable(language: Language, value: Any, name: str) -> Any:
    """Refuses an object from outside that could change after the kernel is compiled."""
    if isinstance(value, Undefined):
        raise type(value.error)(value.error.message)
    plain = (Number, str, tuple, range, slice, enum.Enum, ElementType, ModuleType, Value, Compound)
    if value is None or value is ... or isinstance(value, (*plain, Closure)):
        return value
    if is_record(value):
        check_record(type(value))
    elif not callable(value):
        if any(each.__name__ == "dtype" for each in type(value).__mro__):
            hint = f"use the type in `{language.operations}`"
        elif hasattr(value, "shape"):
            hint = "pass it as an argument"
        else:
            hint = "make it a number or a tuple"
        raise TileTypeError(f"{name} is {describe(value)}, which cannot be a constant: {hint}")
    return value


def name(evaluator: Evaluator, node: ast.Name) -> Any:
    value = evaluator.find(node.id)
    if evaluator.scope.holder_of(node.id) and not isinstance(value, Undefined):
        return value
    return usable(evaluator.language, value, f"`{node.id}`")


def items(evaluator: Evaluator, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
    found: list[Any] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            found += sequence(evaluator.value(node.value), "what follows `*`")
        else:
            found.append(evaluator.value(node))
    return tuple(found)


def sequence(value: Any, what: str) -> Sequence[Any]:
    if not isinstance(value, tuple):
        raise TileTypeError(f"{what} must be a tuple, not {describe(value)}")
    return value


def mapping(evaluator: Evaluator, pairs: Iterator[tuple[Any, ast.expr]]) -> dict[Any, Any]:
    """A key of None stands for `**`."""
    found: dict[Any, Any] = {}
    for key, node in pairs:
        key = evaluator.value(key) if isinstance(key, ast.expr) else key
        value = evaluator.value(node)
        if key is None and not isinstance(value, dict):
            raise TileTypeError(f"what follows `**` must be a dict, not {describe(value)}")
        found |= value if key is None else {key: value}
    return found


def method(evaluator: Evaluator, value: Any, name: str) -> Any:
    """One that the user's class defines in its source, or MISSING."""
    found = evaluator.dependencies.read(type(value), name) if is_record(value) else MISSING
    is_written = isinstance(found, FunctionType) and not is_generated(found)
    return MethodType(found, value) if is_written else MISSING


def is_generated(function: FunctionType) -> bool:
    """As those are that `dataclass` adds."""
    code = getattr(function, "__wrapped__", function).__code__
    return bool(code.co_filename == "<string>")


def class_attribute(evaluator: Evaluator, owner: type, instance: Any, name: str) -> Any:
    found = evaluator.dependencies.read(owner, name)
    if isinstance(found, staticmethod):
        return evaluator.dependencies.adopt(found.__func__)
    if isinstance(found, classmethod):
        return MethodType(evaluator.dependencies.adopt(found.__func__), owner)
    if isinstance(found, property) and instance is not None:
        return evaluator.call(evaluator.dependencies.adopt(found.fget), [instance])
    is_method = isinstance(found, FunctionType) and instance is not None
    return MethodType(found, instance) if is_method else found


def attribute_of(evaluator: Evaluator, value: Any, name: str) -> Any:
    """MISSING if there is none."""
    if type(value) in Number.__args__ and not hasattr(value, name):
        value = evaluator.language.typed(value)
    if isinstance(value, Value | Compound | ElementType):
        is_public = name in getattr(value, "public", ()) or name in dir(type(value))
        return getattr(value, name) if is_public else MISSING
    if isinstance(value, ModuleType):
        found = evaluator.dependencies.read(value, name)
    elif isinstance(value, type):
        found = class_attribute(evaluator, value, None, name)
    elif name in getattr(value, "__dataclass_fields__", getattr(value, "_fields", ())):
        return getattr(value, name)
    elif isinstance(value, enum.Enum) and name in ("name", "value"):
        found = evaluator.dependencies.adopt(getattr(value, name))
    elif type(value).__module__ == "builtins" and not callable(value):
        return getattr(value, name, MISSING)
    else:
        found = class_attribute(evaluator, type(value), value, name)
    if found is MISSING or isinstance(found, dict) and not isinstance(value, type | ModuleType):
        return found
    return usable(evaluator.language, found, f"`{name}`")


def attribute(evaluator: Evaluator, node: ast.Attribute) -> Any:
    value = evaluator.value(node.value)
    evaluator.at(node)
    found = attribute_of(evaluator, value, node.attr)
    if found is MISSING:
        raise TileTypeError(
            f"{describe(value)} has no `{node.attr}`{text.nearest(node.attr, value)}"
        )
    return found


def apply(evaluator: Evaluator, name: str, *operands: Any) -> Any:
    """One of Python's operators, by the name of its special method."""
    first, *others = operands
    if (own := method(evaluator, first, f"__{name}__")) is not MISSING:
        return evaluator.call(own, others)
    if others and (own := method(evaluator, others[0], f"__r{name}__")) is not MISSING:
        return evaluator.call(own, [first])
    if name in ("eq", "ne") and any(isinstance(each, tuple) for each in operands):
        equal = tuples_equal(evaluator, *operands)
        return equal if name == "eq" else branches.negation(evaluator, equal)
    if name in ("eq", "ne") and all(each is not None for each in operands):
        # Python would compare the objects, but two of them may stand for one array.
        for each in operands:
            if isinstance(each, Value | Compound) and type(each).__eq__ is object.__eq__:
                raise TileTypeError(f"{describe(each)} cannot be compared")
    return getattr(operator, f"__{name}__")(*operands)


def tuples_equal(evaluator: Evaluator, left: Any, right: Any) -> Any:
    if not isinstance(left, tuple) or not isinstance(right, tuple) or len(left) != len(right):
        return False
    tests = [
        lambda a=a, b=b: apply(evaluator, "eq", a, b) for a, b in zip(left, right, strict=True)
    ]
    return branches.short_circuit(evaluator, [lambda: True, *tests, lambda: True], stop_at=False)


def compare_pair(evaluator: Evaluator, sign: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(sign, ast.Is | ast.IsNot):
        if isinstance(left, Value) and isinstance(right, Value):
            raise TileTypeError("`is` cannot compare two values that are known only at run time")
        return (left is right) == isinstance(sign, ast.Is)
    if not isinstance(sign, ast.In | ast.NotIn):
        return apply(evaluator, OPERATORS[type(sign)], left, right)
    if isinstance(right, tuple):
        tests = [lambda item=item: apply(evaluator, "eq", left, item) for item in right]
        found = branches.short_circuit(evaluator, [*tests, lambda: False], stop_at=True)
    else:
        found = apply(evaluator, "contains", right, left)
    return found if isinstance(sign, ast.In) else branches.negation(evaluator, found)


def compare(evaluator: Evaluator, node: ast.Compare) -> Any:
    if not evaluator.language.compares_bits_in_chains and any(
        isinstance(inner, ast.BinOp) and isinstance(inner.op, ast.BitAnd | ast.BitOr | ast.BitXor)
        for inner in node.comparators[:-1]
    ):
        raise TileSyntaxError(
            "`&`, `|` and `^` bind more tightly than a comparison: write `(a < b) & (c < d)`"
        )
    operands = [evaluator.value(node.left)]

    def link(sign: ast.cmpop, right: ast.expr) -> Any:
        operands.append(evaluator.value(right))
        evaluator.at(node)
        return compare_pair(evaluator, sign, *operands[-2:])

    pairs = zip(node.ops, node.comparators, strict=True)
    return branches.short_circuit(evaluator, [lambda p=p: link(*p) for p in pairs], stop_at=False)


def binary(evaluator: Evaluator, node: ast.BinOp) -> Any:
    left, right = evaluator.value(node.left), evaluator.value(node.right)
    evaluator.at(node)
    return apply(evaluator, OPERATORS[type(node.op)], left, right)


def unary(evaluator: Evaluator, node: ast.UnaryOp) -> Any:
    operand = evaluator.value(node.operand)
    evaluator.at(node)
    if isinstance(node.op, ast.Not):
        return branches.negation(evaluator, operand)
    return apply(evaluator, OPERATORS[type(node.op)], operand)


def logical(evaluator: Evaluator, node: ast.BoolOp) -> Any:
    operands = [lambda each=each: evaluator.value(each) for each in node.values]
    return branches.short_circuit(evaluator, operands, stop_at=isinstance(node.op, ast.Or))


def conditional(evaluator: Evaluator, node: ast.IfExp) -> Any:
    test = branches.test_of(evaluator, node.test)
    then, otherwise = (lambda each=each: evaluator.value(each) for each in (node.body, node.orelse))
    return branches.choose(evaluator, test, then, otherwise)


def subscript(evaluator: Evaluator, node: ast.Subscript) -> Any:
    value, index = evaluator.value(node.value), evaluator.value(node.slice)
    evaluator.at(node)
    return apply(evaluator, "getitem", value, index)


def slice_of(evaluator: Evaluator, node: ast.Slice) -> slice:
    return slice(*(each and evaluator.value(each) for each in (node.lower, node.upper, node.step)))


def closure(evaluator: Evaluator, node: Definition) -> Closure:
    defaults = defaults_by_name(node, items(evaluator, node.args.defaults))
    for parameter, default in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True):
        if default:
            defaults[parameter.arg] = evaluator.value(default)
    return Closure(node, evaluator.scope, defaults)


def call(evaluator: Evaluator, node: ast.Call) -> Any:
    function = evaluator.value(node.func)
    if form := statics.form_of(evaluator, function):
        return statics.FORMS[form](evaluator, node)
    args = items(evaluator, node.args)
    kwargs = mapping(evaluator, ((each.arg, each.value) for each in node.keywords))
    evaluator.at(node)
    return evaluator.call(function, args, kwargs)


def assign(evaluator: Evaluator, target: ast.expr, value: Any) -> None:
    if isinstance(target, ast.Name):
        evaluator.christen(target.id, value)
        evaluator.scope.values[target.id] = value
    elif isinstance(target, ast.Tuple | ast.List):
        unpack(evaluator, target.elts, sequence(value, "what is unpacked"))
    elif isinstance(target, ast.Subscript):
        owner, index = evaluator.value(target.value), evaluator.value(target.slice)
        store_item(evaluator, owner, index, value)
    else:
        raise TileSyntaxError("objects do not change in a kernel: an attribute cannot be assigned")


def store_item(evaluator: Evaluator, owner: Any, index: Any, value: Any) -> None:
    if (own := method(evaluator, owner, "__setitem__")) is MISSING:
        raise TileTypeError(f"an item of {describe(owner)} cannot be assigned")
    evaluator.call(own, [index, value])


def unpack(evaluator: Evaluator, targets: Sequence[ast.expr], values: Sequence[Any]) -> None:
    stars = [at for at, each in enumerate(targets) if isinstance(each, ast.Starred)]
    extra = len(values) - len(targets)
    if extra < -1 if stars else extra:
        raise TileValueError(f"{len(values)} values cannot be unpacked into {len(targets)} names")
    for at in stars:
        values = [*values[:at], tuple(values[at : at + extra + 1]), *values[at + extra + 1 :]]
    for target, value in zip(targets, values, strict=True):
        assign(evaluator, target.value if isinstance(target, ast.Starred) else target, value)


def comprehension(evaluator: Evaluator, node: ast.GeneratorExp | ast.ListComp) -> tuple[Any, ...]:
    found = []

    def expand(level: int, values: Any) -> None:
        generator = node.generators[level]
        for value in statics.unrolled(values):
            assign(evaluator, generator.target, value)
            if not all(is_chosen(evaluator, test) for test in generator.ifs):
                continue
            if level + 1 < len(node.generators):
                expand(level + 1, evaluator.value(node.generators[level + 1].iter))
            else:
                found.append(evaluator.value(node.elt))

    first = evaluator.value(node.generators[0].iter)
    targets = [each for generator in node.generators for each in ast.walk(generator.target)]
    names = [each.id for each in targets if isinstance(each, ast.Name)]
    with evaluator.within(evaluator.scope.inner(evaluator.scope.name, names), is_call=False):
        expand(0, first)
    return tuple(found)


def is_chosen(evaluator: Evaluator, test: ast.expr) -> bool:
    chosen = branches.test_of(evaluator, test)
    if isinstance(chosen, TileValue):
        raise TileTypeError("a comprehension's `if` must be known at compile time")
    return chosen


def formatted(evaluator: Evaluator, node: ast.FormattedValue) -> Any:
    value = evaluator.value(node.value)
    spec = evaluator.value(node.format_spec) if node.format_spec else ""
    evaluator.at(node)
    if node.conversion < 0 and (own := method(evaluator, value, "__format__")) is not MISSING:
        return evaluator.call(own, [spec])
    return text.show(evaluator, value, spec, is_repr=node.conversion in map(ord, "ra"))


HANDLERS: dict[Any, Callable[..., Any]] = {
    ast.Attribute: attribute,
    ast.BinOp: binary,
    ast.BoolOp: logical,
    ast.Call: call,
    ast.Compare: compare,
    ast.Constant: lambda evaluator, node: usable(evaluator.language, node.value, "this"),
    ast.Dict: lambda evaluator, node: mapping(evaluator, zip(node.keys, node.values, strict=True)),
    ast.FormattedValue: formatted,
    ast.GeneratorExp: comprehension,
    ast.IfExp: conditional,
    ast.JoinedStr: lambda evaluator, node: text.joined(items(evaluator, node.values)),
    ast.Lambda: closure,
    ast.List: lambda evaluator, node: items(evaluator, node.elts),
    ast.ListComp: comprehension,
    ast.Name: name,
    ast.Slice: slice_of,
    ast.Subscript: subscript,
    ast.Tuple: lambda evaluator, node: items(evaluator, node.elts),
    ast.UnaryOp: unary,
}
