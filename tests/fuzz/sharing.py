"""Random kernels that read `x` and write `y`, with twins in Python that list what they touch.

Most are safe to run in place for some of their numbers, and only just.
"""

import itertools
import random

LENGTH = 400
NUMBERS = ("N", "P", "Q")
MOST_TURNS = 12


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.tile, self.python, self.depth, self.names = [], [], 1, itertools.count()

    def pick(self, *choices):
        return self.random.choice(choices)

    def rarely(self, usual, *others):
        return usual if self.random.random() < 0.85 else self.pick(*others)

    def add(self, tile, python=None):
        self.tile.append("    " * self.depth + tile)
        self.python.append("    " * self.depth + (python or tile.rstrip(";")).replace("/", "//"))

    def open(self, tile, python=None):
        self.add(f"{tile} {{", f"{python or tile}:")
        self.depth += 1

    def close(self):
        self.add("", "pass")
        self.depth -= 1
        self.tile[-1] = "    " * self.depth + "}"

    def size(self):
        return self.pick("N", "N", "P", "Q", "2", "4", "(N - 1)", "cdiv(N, 2)", "(N / n)")

    def near(self, text):
        return self.rarely(text, f"({text} + 1)", f"({text} - 1)", self.size())

    def access(self, array, start, form):
        kind, width, limit, relation = form
        start = self.near(f"({start})")
        if kind == "element":
            places, tile = f"[{start}]", (f"let t = x[{start}];", f"y[{start}] = 1;")
        elif kind == "tile":
            places = f"range({start}, {start} + {width})"
            tile = (
                f"let t = load_at(x, [{start}], [{width}]);",
                f"store_at(y, [{start}], ones([{width}], i32));",
            )
        elif kind == "mask":
            mask, at = f"{{0}} {relation} {self.near(limit)}", f"{start} + {{0}}"
            places = f"[{at} for e in range({width}) if {mask}]".format("e")
            tile = f"let t = gather(x, [{at}], {mask});", f"scatter(y, [{at}], 1, {mask});"
            tile = [each.format(f"arange({width})") for each in tile]
        else:
            end = f"{start} + {self.near(limit)}"
            places = f"range(max({start}, 0), {end})[:{width}]"
            tile = (
                f"let t = load(x[{start} : {end}], [0], [{width}]);",
                f"store(y[{start} : {end}], [0], ones([{width}], i32));",
            )
        self.add(tile[array == "y"], f"yield {array!r}, {places}")

    def move(self, start, limit):
        kind = self.pick("element", "tile", "mask", "mask", "slice")
        form = kind, self.pick(2, 4, 8), limit, self.rarely("<", "<=", ">", "!=")
        for array in self.rarely("xy", "yx", "xyx", "y", "x"):
            self.access(array, start, form)

    def counted_loop(self, start, depth):
        c, first, stop = f"c{next(self.names)}", self.rarely("0", "1", "Q", "-2"), self.size()
        step = self.pick("1", "2", "4", "4", "Q", self.rarely("8", "-1", "-4"))
        factor = self.rarely("1", "4", "Q", "-1")
        self.open(f"for {c} in range({first}, {stop}, {step})")
        self.body(f"{start} + {c} * {factor}", self.pick(step, f"({stop} - {c})"), depth + 1)
        self.close()
        if self.random.random() < 0.4:
            self.move(f"{start} + {self.pick(stop, f'{stop} / 4 * 4')}", self.size())

    def loop_by_hand(self, start, depth):
        c, turn, step = f"c{next(self.names)}", f"t{next(self.names)}", self.pick("2", "4", "Q")
        self.add(f"let mut {c}, mut {turn} = 0, 0;", f"{c}, {turn} = 0, 0")
        goes_on = f"{c} + {self.pick('1', step)} <= {self.size()}", f"{turn} < {MOST_TURNS}"
        self.open("while " + " && ".join(goes_on), "while " + " and ".join(goes_on))
        self.add(f"{turn} += 1;")
        self.body(f"{start} + {c}", step, depth + 1)
        if leaving := self.rarely("", "break;", "continue;"):
            self.open(f"if {turn} == Q")
            self.add(leaving)
            self.close()
        self.open(f"if {self.rarely('0 < 1', f'{turn} % 2 == 0', f'{c} < Q')}")
        self.add(f"{c} {self.rarely('+=', '-=')} {self.near(step)};")
        self.close()
        self.close()
        if self.random.random() < 0.6:
            self.move(f"{start} + {c}", self.size())

    def body(self, start, limit, depth):
        kind = self.pick("move", "move", "for", "for", "while", "if") if depth < 2 else "move"
        if kind == "for":
            self.counted_loop(start, depth)
        elif kind == "while":
            self.loop_by_hand(start, depth)
        elif kind == "if":
            self.open(f"if {start} {self.pick('<', '>=')} {self.size()} * {self.size()}")
            self.body(start, limit, depth + 1)
            self.close()
        else:
            self.move(start, limit)

    def rows(self):
        """Opens any loop over the block's rows, and gives the row's number."""
        kind, share = self.pick("one", "one", "strides", "rounds", "share"), self.size()
        if kind == "one":
            return self.rarely("i", "(i / 2)", "(n - i)", "(i + j)", "(i * m + j)")
        if kind == "strides":
            self.open(f"for r in range(i, 7, {self.rarely('n', 'm', '2')})")
        elif kind == "share":
            self.open(f"for r in range(i * {share}, {self.near(f'(i + 1) * {share}')})")
        else:
            self.open("for r in range(2)")
            return f"(r * {self.rarely('n', 'm', '2')} + {self.near('i')})"
        return "r"


def generate(seed):
    """The source, and a generator of the `(array, places)` that a block touches."""
    writer = Writer(seed)
    start = f"{writer.rows()} * {writer.rarely('P', '16', '(P + Q)', 'P * Q')}"
    start += writer.pick("", "", "", " + Q", " + j * 4", " + j * N")
    writer.body(start, writer.size(), 0)
    while writer.depth > 1:
        writer.close()
    scalars = ", ".join(f"{name}: {writer.pick('i32', 'int')}" for name in NUMBERS)
    source = "\n".join(
        [
            f"kernel k(x: i32[L], {scalars}) -> (y: i32[L]) {{",
            "    let i, j, n, m = bid(0), bid(1), num_blocks(0), num_blocks(1);",
            *writer.tile,
            "}",
        ]
    )
    scope = {
        "cdiv": lambda a, b: -(-a // b),
        "range": lambda *bounds: () if bounds[2:] == (0,) else range(*bounds),
    }
    exec("\n".join(["def touches(i, j, n, m, N, P, Q):", *writer.python]), scope)
    return source, scope["touches"]


def launches(seed, count):
    """Each is a grid, and the kernel's numbers."""
    chance = random.Random(seed)
    for _ in range(count):
        n = chance.randint(-1, 12)
        p = chance.choice([n, n + 1, n - 1, n + chance.randint(0, 9), 32, chance.randint(-3, 3)])
        grid = chance.choice([(1, 1), (2, 1), (3, 1), (3, 1), (2, 2)])
        yield grid, (n, p, chance.choice([-2, 0, 1, 1, 2, 3, 4, 8]))


def is_safe(touches, grid, numbers):
    """Whether each read of `x` finds what was there at the launch, in any order of blocks."""
    readers, writers = {}, {}
    for block in itertools.product(*map(range, grid)):
        for array, places in touches(*block, *grid, *numbers):
            for place in (each for each in places if 0 <= each < LENGTH):
                if array == "x" and place in writers:
                    return False
                (readers if array == "x" else writers).setdefault(place, set()).add(block)
    return all(len(readers[place] | writers[place]) == 1 for place in readers.keys() & writers)
