"""What is refused, in which words, and at which line."""

import dataclasses

import numpy as np
import pytest
from python.kit import ct, refusal, run
from python.support import everywhere, on_host, tilec

X = np.zeros((8, 8), np.float32)
SIZES = [4]

# The body of `def kernel(x, n)`, where `t` is a tile of `x`.
CASES = [
    ("ct.lod(x)", "Type", "`tilec.cutile` has no `lod`; did you mean `load`?"),
    (
        "ct.load(x, 0, 4)",
        "Type",
        "`shape` has 1 entries, but this is an array of float32 with 2 axes",
    ),
    ("ct.load(x, (0, 0), (n, 4))", "Type", "annotated `ct.Constant[int]`"),
    ("ct.load(x, (0, 0), (4, 4), pad=0)", "Type", "unexpected keyword argument 'pad'"),
    ("ct.load(x, (0.5, 0), (4, 4))", "Type", "`index` must be of an integer type, not 0.5"),
    ("ct.load(x, (0, 0), (4, 4), latency=11)", "Value", "from 1 to 10"),
    ("ct.store(x, (0, 0), t.astype(ct.float64))", "Type", "does not become float32 by itself"),
    ("ct.store(x, (0, 0), t.reshape(16))", "Type", "reshape it"),
    ("t + t.reshape((2, 8))", "Type", "(4, 4) and (2, 8) do not broadcast"),
    ("t[0]", "Type", "`ct.extract` takes a part"),
    ("x[0]", "Type", "read it with `ct.load`"),
    ("y = x == x.slice(0, 0, n)", "Type", "2 axes cannot be compared"),
    ("y = (x, 1) != (0, 1)", "Type", "2 axes cannot be compared"),
    ("y = x.tiled_view((4, 4)) in (t,)", "Type", "cannot be compared"),
    ("ct.print(f'{x.shape:10}')", "Type", "the format '10' cannot show a tuple"),
    ("t[0] = 1", "Type", "cannot be assigned"),
    ("t & t", "Type", "`&` takes integers, not float32"),
    ("y = 1 if t > 0 else 2", "Type", "for each element, use"),
    ("ct.mma(t, t, t.astype(ct.float16))", "Type", "accumulates in float32, not float16"),
    (
        "ct.exp(t.astype(ct.float16), rounding_mode=ct.RoundingMode.APPROX)",
        "Type",
        "does not apply to float16",
    ),
    ("ct.atomic_or(x, (0, 0), 1)", "Type", "and not float32"),
    ("math.sqrt(n)", "Type", "must be known at compile time"),
    ("y = 1 // (t.ndim - 2)", "Value", "by zero"),
    ("y = missing", "Syntax", "`missing` is not defined"),
    ("y = y + 1", "Syntax", "`y` is used before it is given a value"),
    ("y = SIZES[0]", "Type", "`SIZES` is a `list`, which cannot be a constant"),
    ("y = X", "Type", "pass it as an argument"),
    ("open('file')", "Type", "`open` cannot be called in a kernel"),
    ("raise ValueError", "Syntax", "cannot `raise` at run time"),
    ("del t", "Syntax", "cannot use Python's Delete"),
    ("raise ct.static_exception(KeyError(t.ndim))", "StaticEval", "raised KeyError: 2"),
    ("ct.multicast_store(x, 0, t)", "UnsupportedFeature", "no `multicast_store`"),
    ("return t", "Type", "a kernel returns nothing"),
    ("ct.static_assert(t.ndim == 3, f'got {t}')", "StaticAssertion", "got <tile[float32, (4, 4)]>"),
    ("ct.static_eval({}[1])", "StaticEval", "raised KeyError"),
    ("ct.printf('%d', 1.5)", "Type", "cannot show"),
    (
        "ct.reduce(t, 0, lambda a, b: a + ct.gather(x, (0, 0)), 0)",
        "Syntax",
        "cannot loop, print or touch memory",
    ),
    ("ct.store(x, (0, 0), ct.zeros((2048, 1024), ct.float32))", "CompilerExecution", "elements"),
]


@on_host
@pytest.mark.parametrize("line, kind, words", CASES, ids=[case[0] for case in CASES])
def test_a_refusal(target, tmp_path, line, kind, words):
    source = (
        f"import math\ndef kernel(x, n):\n    t = ct.load(x, (0, 0), (4, 4))\n    {line}  # here\n"
    )
    (path := tmp_path / "kernel.py").write_text(source)
    exec(compile(source, str(path), "exec"), names := {"ct": ct, "X": X, "SIZES": SIZES})
    error = refusal(names["kernel"], X, 1)
    assert isinstance(error, getattr(ct, f"Tile{kind}Error")) and words in error.message
    assert line in str(error)


@on_host
def test_an_error_shows_the_calls_that_led_to_it(target):
    def inner(t):
        return "é" and t.shap

    def kernel(x):
        inner(ct.bid(0))

    with pytest.raises(ct.TileTypeError) as raised:
        run(target, kernel, X)
    line = inner.__code__.co_firstlineno
    assert str(raised.value).splitlines() == [
        "an int32 scalar that is known only at run time has no `shap`; did you mean `shape`?",
        f'  File "{__file__}", line {line + 4}, in kernel',
        "    inner(ct.bid(0))",
        "    ^^^^^^^^^^^^^^^^",
        f'  File "{__file__}", line {line + 1}, in inner',
        '    return "é" and t.shap',
        "                   ^^^^^^",
    ]


@on_host
def test_paths_that_disagree(target):
    def branch(x, n):
        y = 1.5
        if n:
            y = ct.zeros(4, ct.float32)
        ct.store(x, (0, 0), y)  # here

    def partly(x, n):
        if n:
            y = 1
        ct.store(x, (0, 0), y)  # here

    def loop(x, n):
        total = 0
        for _ in range(n):
            total += ct.load(x, (0, 0), ())  # here

    def afterwards(x, n):
        for i in range(n):
            last = i
        ct.store(x, (0, 0), last)  # here

    assert (
        "`y` is a float32 tile of shape (4,) on one path, but 1.5 on"
        in refusal(branch, X, 1).message
    )
    assert "no value on some paths" in refusal(partly, X, 1).message
    assert "`total` starts the loop as an int32" in refusal(loop, X, 1).message
    assert "unless it is given one before the loop" in refusal(afterwards, X, 1).message


@on_host
def test_endless_recursion(target):
    def kernel(x):
        def descend(n):
            return descend(n + 1)  # here

        descend(0)

    error = refusal(kernel, X)
    assert isinstance(error, ct.TileRecursionError) and len(str(error).splitlines()) < 50


@on_host
def test_bad_launches(target):
    @ct.kernel
    def kernel(x, n, size: ct.Constant[int]):
        ct.store(x, (0, 0), ct.full((size, size), n, ct.float32))

    @dataclasses.dataclass
    class Thawed:
        size: int

    frozen = X.view()
    frozen.flags.writeable = False
    for args, words in [
        ((X, 1), r"kernel\(x, n, size\) takes 3 arguments, not 2"),
        ([X, 1, 4], "must be a tuple"),
        ((X, "1", 4), "n: a str can be passed only as a `ct.Constant`"),
        ((X, 1, {4}), "`size` is a `set`, which cannot be a constant"),
        ((X, 1, Thawed(4)), "frozen=True"),
        ((X, 1 << 40, 4), "n: .*i32"),
        (([], 1, 4), "x: an empty list"),
        (([X, X[0]], 1, 4), r"x\[1\] differs from x\[0\]"),
        ((X.astype(complex), 1, 4), "x: Tile has no element type for complex128"),
        ((frozen, 1, 4), "x.*read-only"),
    ]:
        with pytest.raises(tilec.ArgumentError, match=words):
            ct.launch(None, (1,), kernel, args)
    with pytest.raises(tilec.ArgumentError, match="is its decorator missing"):
        ct.launch(None, (1,), kernel._pyfunc, (X, 1, 4))
    with pytest.raises(TypeError, match="use `ct.launch"):
        kernel(X, 1, 4)
    with pytest.raises(RuntimeError, match="only from a kernel"):
        ct.bid(0)
    with pytest.raises(RuntimeError, match="only from a kernel"):
        ct.function(lambda: 1)()
    with pytest.raises(ValueError, match="`num_ctas` must be one of"):
        kernel.replace_hints(num_ctas=ct.ByTarget(sm_90=3))
    with pytest.raises(ct.TileUnsupportedFeatureError, match="compilation.export_kernel"):
        ct.compilation.export_kernel(kernel)
    assert not hasattr(ct.compilation, "other")  # pickle asks every module for names


@on_host
def test_what_would_be_lost_without_a_word_is_refused(target):
    @dataclasses.dataclass
    class Counter:
        count: int

    def changing():
        ct.static_eval(Counter(1))  # here

    def typed(size: ct.Constant[ct.ScalarInt64]):
        pass

    assert "must be a `@dataclass(frozen=True)`" in str(refusal(changing))
    with pytest.raises(tilec.ArgumentError, match=r"write `ct.int64\(size\)`"):
        run(target, typed, 4)


@on_host
def test_a_function_with_no_source(target):
    exec("def kernel(): pass", names := {})
    with pytest.raises(ct.TileSyntaxError, match="define it in a file"):
        run(target, names["kernel"])


@everywhere
def test_a_failed_assertion_names_its_python_line(target):
    def kernel(x):
        ct.assert_(ct.load(x, (0, 0), (4, 4)) > 0, 'say "{no}"')

    place = f"test_errors.py:{kernel.__code__.co_firstlineno + 1}"
    with pytest.raises(tilec.KernelAssertionError, match=place + '.*say "{no}"'):
        run(target, kernel, X.copy())
