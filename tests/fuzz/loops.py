"""The ways in which people write a loop over tiles, for the rules that put dots in one.

Each form takes the builder, a `Walk` and a function `body`, which it calls with the text of the
tile's number. No form runs its body more than `walk.most` times: the bounds of sums rest on that.
"""

from dataclasses import dataclass, replace

from .control import fill_block
from .outputs import observe, observe_unused
from .program import is_float


@dataclass(frozen=True)
class Walk:
    count: str  # the number of tiles, as text
    most: int  # no less than that
    totals: tuple  # the variables that the loop carries, whose signs may be turned


def loaded(b, walk, number):
    """A scalar from -3 to 3, for each tile."""
    return f"{b.array(b.choice(['i32', 'i64', 'i8']), [walk.most])}[{number}]"


def run_time(b, *numbers):
    return b.scalar_parameter(b.choice(["int", "i32"]), b.choice(numbers))


def holds(b, walk, number):
    """A condition that is true for most tiles."""

    def from_parameter():
        if b.chance(0.25):
            return b.scalar_parameter("bool", b.chance(0.8))
        return f"{number} {b.choice(['!=', '!=', '<', '>='])} {run_time(b, 0, 1, 2, 3, 100)}"

    def from_memory():
        return f"{loaded(b, walk, b.choice([number, number, 'block']))} > -2"

    def from_written_memory():
        cell = f"{b.array('i32', [b.block_count], access='mut')}[block]"
        b.emit(f"{cell} += 1;")
        return f"{cell} % 4 != 0"

    def from_total():
        total = b.choice(walk.totals)
        scalar = b.choice([f"max({total})", f"{total}[{', '.join('0' * len(total.shape))}]"])
        return f"{scalar} as i32 % 4 != 1"

    def from_block():
        return f"({number} + block) % {b.randint(2, 5)} != 1"

    sources = [from_parameter, from_memory, from_written_memory, from_total, from_block]
    return b.choices(sources, [4, 4, 1, 2, 2])[0]()


def interrupt(b, walk, number):
    """Perhaps something that stands before, between or after the dots of a body."""
    if not b.chance(b.interruptions):
        return
    total = b.choice(walk.totals)
    kind = b.choices(["break", "continue", "return", "assert", "store"], [4, 4, 0.5, 2, 2])[0]
    if kind == "assert":
        true = b.choice([f"{number} < {run_time(b, 1000)}", f"{loaded(b, walk, number)} < 4"])
        b.emit(f"assert({true if b.chance(0.7) else f'{total} as f32 < 1e30'});")
    elif kind == "store" and b.chance(0.5):
        observe(b, total.name, total.dtype, total.shape)
    elif kind == "store":
        b.emit(f"{b.array('i64', [b.block_count], access='mut')}[block] += {number} + 1;")
    else:
        b.emit(f"if !({holds(b, walk, number)}) {{ {b.exit(kind)} }}")


def emit_loop(b, walk, header, number, body, advance="", always=True):
    """`advance` ends the body. With `always`, it comes before each `continue` too."""
    counter = f"({number} as int)"
    with b.scope(walk.most, counter, True, advance if always else "") as statements:
        body(number)
        observe_unused(b)
    b.emit(header, blocks=[tuple(statements)], ending=advance)


def plain(b, walk, body):
    counter = b.name("v")
    count = b.choice([walk.count] * 3 + [f"min({walk.count}, block)"])
    emit_loop(b, walk, f"for {counter} in range({count}) {{", counter, body)


def ranged(b, walk, body):
    counter, count = b.name("v"), walk.count
    ranges = [
        f"{count} - 1, -1, -1",
        f"{count} - 1, block % 2 - 1, {b.choice([-1, -2])}",
        f"block % 2, {count}, {b.choice([1, 2, 3])}",
        f"0, {count}, {run_time(b, 1, 1, 1, 2, 3, 0, -1, 2**31 - 1)}",
        f"{count} - 1, -1, {run_time(b, -1, -1, -1, -2, 0, 1, -(2**31))}",
        f"block % 2, {count}, {b.choice(['num_blocks(0)', loaded(b, walk, 'block')])}",
        f"max({loaded(b, walk, 'block')}, 0), {count} - abs({loaded(b, walk, 'block')}) / 2",
        f"min({count}, {run_time(b, 0, 1, 1, 2, -1)})",
        b.choice([0, 1, min(2, walk.most), walk.most]),
    ]
    emit_loop(b, walk, f"for {counter} in range({b.choice(ranges)}) {{", counter, body)


def derived(b, walk, body):
    """The tile's number is computed from the counter, or looked up."""
    counter, count = b.name("v"), walk.count
    arguments, number = b.choice(
        [
            (f"0, {count} * 32, 32", f"({counter} / 32)"),
            (f"{count}, 0, -1", f"({counter} - 1)"),
            (count, f"({count} - 1 - {counter})"),
            (count, f"(({counter} + block) % {count})"),
            (count, f"abs({loaded(b, walk, counter)} as int)"),
        ]
    )
    emit_loop(b, walk, f"for {counter} in range({arguments}) {{", number, body)


def new_counter(b, start):
    """Also says whether its last value is to be stored."""
    dtype = b.choice(["i32", "i64"])
    counter = b.let_mut(f"({start}) as {dtype}", dtype)
    return counter, b.chance(0.3)


def with_while(b, walk, body):
    down = b.chance(0.25)
    counter, is_seen = new_counter(
        b, f"{walk.count} - 1" if down else b.choice([0, 0, "block % 2"])
    )
    step = b.choice([1, 1, 1, 2, b.scalar_parameter("i32", b.randint(1, 2))])
    advance = f"{counter} {'-' if down else '+'}= {step};"
    tests = [f"{counter} < {walk.count}", f"{counter} * 32 < {walk.count} * 32 - 5"]
    test = f"{counter} >= 0" if down else b.choice(tests)
    if b.chance(0.2):
        test += f" && {holds(b, walk, counter)}"
    style = b.random()
    if style < 0.6:
        emit_loop(b, walk, f"while {test} {{", counter.name, body, advance)
    elif style < 0.75:
        number = b.name("v")
        header = f"while {test} {{\n    let {number} = {counter};\n    {advance}"
        emit_loop(b, walk, header, number, body)
    elif style < 0.9:
        header = f"while true {{\n    if !({test}) {{ break; }}"
        emit_loop(b, walk, header, counter.name, body, advance)
    else:
        advance += f" if !({test}) {{ break; }}"
        emit_loop(b, walk, "while true {", counter.name, body, advance)
    if is_seen:
        observe(b, counter.name, counter.dtype, ())


def counted(b, walk, body):
    """A `for` loop that keeps the tile's number in a variable."""
    counter, is_seen = new_counter(b, b.choice([0, 0, "block % 2", f"{walk.count} - 1"]))
    advances = [f"{counter} += 1;"] * 4 + [
        f"{counter} -= 1;",
        f"{counter} += {b.scalar_parameter('i32', b.randint(-1, 2))};",
        f"{counter} += abs({loaded(b, walk, counter)}) as i32;",
        f"{counter} = ({counter} + 1) % 3;",
        f"{counter} += 1; if {counter} >= {walk.count} {{ {counter} = 0; }}",
    ]
    header = f"for {b.name('v')} in range({walk.count}) {{"
    emit_loop(b, walk, header, counter.name, body, b.choice(advances), b.chance(0.5))
    if is_seen:
        observe(b, counter.name, counter.dtype, ())


def between_levels(b, walk, number):
    total, kind = b.choice(walk.totals), b.random()
    if kind < 0.15:
        b.emit(f"{total} = -{total};")
    elif kind < 0.25 and is_float(total.dtype):
        b.emit(f"{total} = {total} * clamp({loaded(b, walk, number)}, -1, 1) as {total.dtype};")
    elif kind < 0.3:
        fill_block(b, 1)
    interrupt(b, walk, number)


def nested(b, walk, body):
    """Groups of tiles, with any form at either level."""
    size = min(b.choice([2, 2, 3]), walk.most)
    groups = walk.most // size
    group = b.choice([size, b.scalar_parameter("int", size)])

    def outer_body(outer):
        first = b.let(f"{outer} as int * {group}", "i64")
        count = b.choice([f"clamp({walk.count} - {first}, 0, {group})", f"{group}"])
        between_levels(b, walk, outer)
        inner = replace(walk, count=count, most=size)
        any_loop(b, inner, lambda number: body(f"({first} + {number})"), may_nest=b.chance(0.1))
        between_levels(b, walk, outer)

    count = f"min(cdiv({walk.count}, {group}), {groups})"
    any_loop(b, replace(walk, count=count, most=groups), outer_body, may_nest=False)


def any_loop(b, walk, body, may_nest=True):
    forms = {plain: 4, ranged: 3, derived: 1, with_while: 3, counted: 2, nested: 3 * may_nest}
    b.choices(list(forms), forms.values())[0](b, walk, body)


def loop_over_tiles(b, walk, work):
    """`work` takes the tile's number, and a function to call between its own steps."""

    def steps(number):
        work(number, lambda: interrupt(b, walk, number))

    def branch(number):
        with b.scope() as statements:
            steps(number)
            observe_unused(b)
        return tuple(statements)

    def body(number):
        interrupt(b, walk, number)
        if b.chance(b.interruptions):
            header = f"if {holds(b, walk, number)} {{"
            b.emit(header, blocks=[branch(number) for _ in range(b.choice([1, 1, 1, 2]))])
        else:
            steps(number)
        interrupt(b, walk, number)

    any_loop(b, walk, body)
