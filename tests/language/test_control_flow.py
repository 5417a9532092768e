"""Random nests of loops and early exits give what the same code gives in Python."""

import random

import numpy as np
import pytest


class Program:
    """One function in both languages. Its variables stay small, and depend on every step."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.tile, self.python = [], []
        self.names = 0
        self.block(1, [], in_loop=False)

    def line(self, depth, tile, python=None):
        self.tile.append("    " * depth + tile)
        if python is not None:
            self.python.append("    " * depth + python)

    def number(self, known):
        name = self.random.choice(["a", "b", *known])
        return f"({name} * {self.random.randint(1, 7)} + {self.random.choice(['b', '1', *known])})"

    def condition(self, known):
        if self.random.random() < 0.15:
            return f"{self.random.choice(['0', '1', *known])} == 1"
        return f"{self.number(known)} % {self.random.randint(2, 4)} == 0"

    def fresh_name(self):
        self.names += 1
        return f"v{self.names}"

    def nested(self, depth, heads, known, in_loop):
        self.line(depth, heads[0] + " {", heads[1] + ":")
        self.block(depth + 1, known, in_loop)
        self.line(depth, "}")

    def loop(self, depth, known):
        name = self.fresh_name()
        kind = self.random.choice(["for", "@unroll for", "while"])
        if kind == "while":
            self.line(depth, f"let mut {name} = 0;", f"{name} = 0")
            self.line(depth, f"while {name} < 3 {{ {name} += 1;", f"while {name} < 3:")
            self.line(depth + 1, "", f"{name} += 1")
            self.block(depth + 1, [*known, name], in_loop=True)
            self.line(depth, "}")
            return
        ranges = ["3", "4, 0, -2"] + (["a % 4", "0, 5, b % 2 + 2"] if kind == "for" else [])
        head = f"{name} in range({self.random.choice(ranges)})"
        self.nested(depth, (f"{kind} {head}", f"for {head}"), [*known, name], in_loop=True)

    def block(self, depth, known, in_loop):
        for _ in range(self.random.randint(1, 3) + 2 * (depth == 1)):
            choice = self.random.random() if depth < 5 else 1
            if choice < 0.4:
                self.nested(depth, [f"if {self.condition(known)}"] * 2, known, in_loop)
                if self.random.random() < 0.4:
                    self.nested(depth, ("else", "else"), known, in_loop)
            elif choice < 0.6:
                self.loop(depth, known)
            elif choice < 0.7:
                text = f"{(name := self.fresh_name())} = {self.number(known)}"
                self.line(depth, f"let {text};", text)
                known = [*known, name]
            else:
                text = f"{self.random.choice('ab')} = {self.number(known)} % 1009"
                self.line(depth, text + ";", text)
        if depth > 1 and self.random.random() < 0.45:
            exits = [f"return {self.number(known)}, b"] + ["break", "continue"] * 2 * in_loop
            self.line(depth, (text := self.random.choice(exits)) + ";", text)


def source_of(programs):
    functions = [
        f"fn f{n}(x) {{\nlet mut a, mut b = x, 1;\n"
        + "\n".join(program.tile)
        + "\nreturn a, b; }\n"
        for n, program in enumerate(programs)
    ]
    calls = [
        f"y[bid(0), {n}, 0], y[bid(0), {n}, 1] = f{n}(bid(0));\n" for n in range(len(programs))
    ]
    header = f"kernel k() -> (y: int[N, {len(programs)}, 2]) grid(N) {{\n"
    return "".join([*functions, header, *calls, "}"])


def results_of(program, count):
    scope = {}
    exec("def f(x):\n    a, b = x, 1\n" + "\n".join(program.python) + "\n    return a, b", scope)
    return [scope["f"](x) for x in range(count)]


def compare(device, seeds):
    programs = [Program(seed) for seed in seeds]
    expected = np.array([results_of(program, 12) for program in programs]).transpose(1, 0, 2)
    np.testing.assert_array_equal(device.run(source_of(programs), N=12), expected)


@pytest.mark.devices("interp")
def test_many_programs(device):
    compare(device, range(400))


@pytest.mark.devices("sim*", "gpu*")
def test_some_programs_compiled(device):
    compare(device, range(12))
