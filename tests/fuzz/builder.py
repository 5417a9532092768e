"""The state of a program being generated, and the means that every rule uses.

Integer and elementwise float operations have one right result. A float sum has one only if it
needs no rounding, so each value carries a bound when it is known to hold small whole numbers, and
`exact` makes such a value from any other. Under @fast all float arithmetic is kept exact so. The
sign of a zero sum and the payload of a NaN stay open, and no rule lets them show.
"""

import contextlib
import math
import random
from dataclasses import dataclass

from harness import FLOATS, INTEGERS, LAYOUTS

from .program import SMALL, Array, Parameter, Program, Statement, Value, is_float, listed, names_in

STORAGE = ("f8e4m3", "f8e5m2", "tf32")
NUMBERS = (*FLOATS, *INTEGERS)
COMPUTED = (*NUMBERS, "bool")
ALL = (*COMPUTED, *STORAGE)
# Up to here a type holds every whole number.
WHOLE = {"f8e5m2": 8, "f8e4m3": 16, "bf16": 2**8, "f16": 2**11, "tf32": 2**11}
WHOLE |= {"f32": 2**24, "f64": 2**53}
EXTENTS = (1, 2, 3, 4, 5, 7, 8, 8, 12, 16, 16, 17, 24, 32, 32, 33, 48, 64, 64, 100, 128, 176, 256)
LONG_EXTENTS = (512, 640, 1000, 1024, 2048, 5120)
EDGE_INTEGERS = (-(2**63), -(2**31), -1, 2**31 - 8, 2**31, 2**32, 2**48, 2**57, 2**63 - 8)
USUAL_ELEMENTS, LARGE_ELEMENTS = 2048, 32768


def accumulator_of(dtype):
    if is_float(dtype):
        return "f64" if dtype == "f64" else "f32"
    return dtype if dtype[1:] in ("32", "64") else "i32"


def broadcasts_to(shape, target):
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(extent in (1, wanted) for extent, wanted in pairs)


@dataclass
class Cell:
    """A variable or array that is written. Half its bound is for what is added to it."""

    name: str
    dtype: str
    shape: tuple
    bound: int | None
    added: int = 0

    def take_room(self, amount):
        fits = self.added + amount <= self.bound // 2
        self.added += amount if fits else 0
        return fits


class Builder(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.fast = self.chance(0.15)
        self.tidy = self.chance(0.5)  # arrays are dense and aligned, as the tuned paths need
        self.grid = self.choice([(1,), (2,), (3,), (4,), (7,), (2, 2), (3, 2), (1, 3), (2, 1, 2)])
        self.block_count = math.prod(self.grid)
        # Few extents and types, so that values can meet.
        self.extents = self.choices(EXTENTS, k=3)
        self.most_elements = USUAL_ELEMENTS
        if self.chance(0.03):  # enough for a cluster, or to run short of shared memory
            self.most_elements = LARGE_ELEMENTS
            self.extents = self.choices([96, 100, 128, 128, 176, 256], k=3)
        self.types = [self.choice(FLOATS), self.choice(NUMBERS), self.choice(ALL), "f32", "i32"]
        self.rules = {}  # each function that adds statements, with its weight
        self.parameters, self.functions = {}, {}
        self.statements, self.values, self.counters = [], [], []
        self.variables, self.scratch = [], []
        self.used, self.name_count = set(), 0
        self.depth = 0
        self.trips = 1  # the most times that the current statement can run
        self.can_break = False
        self.advance = ""  # what the innermost loop must do before a `continue`
        self.interruptions = self.choice([0, 0.1, 0.2, 0.4])  # their chance in a loop of dots
        self.pipelined = False  # dots keep to the types and sizes that are fed through rings
        self.crowded = False  # their operands take much of shared memory, or more
        self.oddness = 1  # scales the chance of what takes a loop of dots off its usual path

    def program(self):
        attributes = ["@fast"] if self.fast else []
        if self.chance(0.1 if self.pipelined else 0.4):
            attributes.append(f"@warps({self.choice([1, 2, 3, 4, 4, 8, 8, 12, 16, 32])})")
        if self.chance(0.3):
            attributes.append(f"@stages({self.randint(1, 6)})")
        return Program(
            tuple(self.statements),
            self.grid,
            tuple(attributes),
            self.parameters,
            self.functions,
            is_large=self.most_elements == LARGE_ELEMENTS,
        )

    def chance(self, probability):
        return self.random() < probability

    def dtype(self, allowed=ALL):
        usual = [dtype for dtype in self.types if dtype in allowed]
        return self.choice(usual if usual and self.chance(0.85) else allowed)

    def shape(self, rank=None):
        rank = self.choice([1, 1, 2, 2, 2, 2, 3, 3, 4]) if rank is None else rank
        is_large = self.most_elements == LARGE_ELEMENTS
        if rank in (1, 2) and self.chance(0.4 if is_large else 0.06):
            return (1, self.choice(LONG_EXTENTS) * (6 if is_large else 1))[-rank:]
        shape = self.choices(self.extents, k=rank)
        while math.prod(shape) > self.most_elements:
            shape[self.randrange(rank)] = self.choice([1, 2, 3, 4, 8])
        return tuple(shape)

    # Statements.

    def name(self, letter):
        self.name_count += 1
        return f"{letter}{self.name_count}"

    def emit(self, text, values=(), blocks=(), ending=""):
        self.used |= names_in(f"{text} {ending}") - {value.name for value in values}
        self.statements.append(Statement(text, tuple(values), tuple(blocks), ending))
        self.values += values

    def new_value(self, dtype, shape=(), bound=None):
        if bound is not None and bound > WHOLE.get(dtype, 100):
            bound = None
        return Value(self.name("v"), dtype, tuple(shape), 1 if dtype == "bool" else bound)

    def let(self, text, dtype, shape=(), bound=None):
        value = self.new_value(dtype, shape, bound)
        self.emit(f"let {value} = {text};", [value])
        return value

    def let_mut(self, text, dtype, shape=(), bound=None):
        value = self.new_value(dtype, shape, bound)
        self.emit(f"let mut {value} = {text};", [value])
        return value

    def function(self, parameters, body):
        name = self.name("fun")
        self.functions[name] = f"fn {name}({parameters}) {{ {body} }}"
        return name

    @contextlib.contextmanager
    def scope(self, trips=1, counter=None, can_break=None, advance=""):
        """Gives the list that the statements of a nested block go into."""
        outer = self.statements, self.values, self.variables, self.counters
        outer_state = self.depth, self.trips, self.can_break, self.advance
        self.statements, self.values = [], list(self.values)
        self.variables = list(self.variables)
        self.counters = [*self.counters, counter] if counter else self.counters
        self.depth, self.trips = self.depth + 1, self.trips * max(trips, 1)
        self.can_break = self.can_break if can_break is None else can_break
        self.advance = self.advance if can_break is None else advance
        yield self.statements
        self.statements, self.values, self.variables, self.counters = outer
        self.depth, self.trips, self.can_break, self.advance = outer_state

    def exit(self, word):
        return f"{self.advance} continue;".lstrip() if word == "continue" else f"{word};"

    # Arguments.

    def array(self, dtype, shape, contents="small", access="", **options):
        """Declares an array, and gives its name. `access` is "", "mut" or "result"."""
        name, shape = self.name("a"), tuple(shape)
        layouts = ["dense", "dense", "dense", "padded"] if self.tidy else ["dense", *LAYOUTS]
        if not self.tidy and not access:
            layouts.append("broadcast")
        array = Array(dtype, shape, contents, self.choice(layouts), self.name_count, **options)
        extents = listed(extent if self.chance(0.15) else "_" for extent in shape)
        text = f"{name}: {'mut ' if access == 'mut' else ''}{dtype}{extents}"
        if access == "result":
            text += f" = {'true' if dtype == 'bool' else 1}"
        self.parameters[name] = Parameter(text, array, access == "result")
        return name

    def contents(self, dtype):
        return "small" if (self.fast and is_float(dtype)) or self.chance(0.6) else "any"

    def scalar_parameter(self, dtype, number):
        name = self.name("p")
        self.parameters[name] = Parameter(f"{name}: {dtype}", number)
        return name

    def ragged(self, extent):
        """About as long as `extent`."""
        if self.tidy:
            return -(-extent // 16) * 16 if extent > 8 else extent
        return max(extent + self.choice([0, 0, -1, 1, -3, 5]), 0 if self.chance(0.1) else 1)

    # Values.

    def find(self, wanted):
        """A value that is wanted, most likely a late one that nothing uses yet; or None."""
        found = [value for value in self.values if wanted(value)]
        weights = [(1 + at) * (1 if v.name in self.used else 8) for at, v in enumerate(found)]
        return self.choices(found, weights)[0] if found else None

    def plain_load(self, dtype, shape, contents=None):
        contents = contents or self.contents(dtype)
        bound = SMALL if contents == "small" else None
        if not shape:
            array = self.array(dtype, [self.block_count], contents)
            return self.let(f"{array}[block]", dtype, (), bound)
        extents = [shape[0] * self.block_count, *shape[1:]]
        array = self.array(dtype, map(self.ragged, extents), contents)
        numbers = listed(["block"] + [0] * (len(shape) - 1))
        return self.let(f"load({array}, {numbers}, {listed(shape)})", dtype, shape, bound)

    def cast(self, value, dtype):
        if value.dtype == dtype:
            return value
        bound = value.bound
        if dtype[0] == "u" and not is_float(value.dtype) and value.dtype != "bool":
            bound = None  # negative numbers wrap
        return self.let(f"{value} as {dtype}", dtype, value.shape, bound)

    def tile(self, types=ALL, ranks=range(1, 9)):
        """A value of one of the types and ranks."""
        value = self.find(lambda v: len(v.shape) in ranks)
        if value is None:
            return self.plain_load(self.dtype(types), self.shape(min(ranks)))
        return value if value.dtype in types else self.cast(value, self.dtype(types))

    def operand(self, dtype, shape):
        """A value of the type that broadcasts to the shape."""
        scalars = self.chance(0.25) or not shape
        value = self.find(lambda v: broadcasts_to(v.shape, shape) and (v.shape or scalars))
        if value is None or self.chance(0.2):
            smaller = [1 if self.chance(0.2) else extent for extent in shape]
            return self.plain_load(dtype, smaller[self.choice([0, 0, 0, 1]) :])
        return self.cast(value, dtype)

    def shaped(self, dtype, shape):
        """A value of just this type and shape."""
        value = self.operand(dtype, shape)
        if value.shape == tuple(shape):
            return value
        return self.let(f"broadcast({value}, {listed(shape)})", dtype, shape, value.bound)

    def exact(self, value, limit):
        """The value if it is no float or is within the bound `limit`, else a small one from it."""
        if not is_float(value.dtype) or limit is None:
            return value
        if value.bound is not None and value.bound <= limit:
            return value
        text = f"({value} as i32 % {2 * SMALL + 1} - {SMALL}) as {value.dtype}"
        return self.let(text, value.dtype, value.shape, SMALL)

    def storable(self, value, cell):
        return self.exact(value, cell.bound and cell.bound // 2)

    def new_cell_bound(self, dtype):
        return min(WHOLE[dtype], 4096) if is_float(dtype) and self.chance(0.7) else None

    def literal(self, dtype):
        if dtype == "bool":
            return self.choice(["true", "false"])
        return str(self.randint(0 if dtype[0] == "u" else -SMALL, SMALL))

    # Scalars, as text.

    def any_int(self):
        """An `int` that is not known at compile time."""
        value = self.find(lambda v: v.dtype == "i64" and not v.shape)
        if value and self.chance(0.5):
            return value.name
        if self.counters and self.chance(0.6):
            return self.choice(self.counters)
        axis = self.randrange(len(self.grid))
        if self.chance(0.6):
            return self.choice([f"bid({axis})", f"bid({axis})", "block", f"num_blocks({axis})"])
        number = self.choice(EDGE_INTEGERS) if self.chance(0.2) else self.randint(-2, 9)
        return self.scalar_parameter("int", number)

    def index(self, count):
        """An `int` or an `i32` that is mostly from 0 to `count - 1`."""
        kind = self.random()
        if kind < 0.3 or (count <= 1 and kind < 0.85):
            return str(self.randrange(max(count, 1)))
        number = f"({self.any_int()} as i32)" if self.chance(0.2) else self.any_int()
        return f"({number} % {max(count, 1)})" if kind < 0.8 else number

    def condition(self):
        value = self.find(lambda v: v.dtype == "bool")
        if value and self.chance(0.4):
            return f"{self.choice(['any', 'all'])}({value})" if value.shape else value.name
        left = self.choice([self.any_int(), f"{self.any_int()} % 2", f"{self.any_int()} % 3"])
        text = f"{left} {self.choice(['<', '<=', '==', '!=', '>', '>='])} {self.index(3)}"
        return (
            f"({text} {self.choice(['&&', '||'])} {self.condition()})" if self.chance(0.2) else text
        )
