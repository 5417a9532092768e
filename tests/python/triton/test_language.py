"""Triton's language, with its own meaning."""

import importlib
import json
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from python.kit import assert_same, refusal, run_triton, tl, triton
from python.support import everywhere, needs, needs_torch, on_gpus, on_host, python, tilec

f16, f32, i32 = np.float16, np.float32, np.int32
nan = np.nan


def elementwise(target, function, *arrays, dtype=None):
    """Stores what `function` gives for tensors of those vectors."""

    def kernel(out, pointers, size: tl.constexpr):
        at = tl.arange(0, size)
        tl.store(out + at, function(*[tl.load(each + at) for each in pointers]))

    out = np.zeros(len(arrays[0]), dtype or arrays[0].dtype)
    run_triton(target, kernel, out, arrays, len(out))
    return out


@on_host
@needs_torch
@needs("triton")
def test_types_and_values_are_those_of_the_real_triton(target):
    script = Path(__file__).with_name("meaning.py")
    theirs = json.loads(python(script, TRITON_INTERPRET="1"))
    ours = json.loads(python("-m", "tilec.triton", script))
    assert {
        name: (ours[name], value) for name, value in theirs.items() if ours[name] != value
    } == {}
    assert sum(value != "refused" for value in theirs.values()) > 350


@on_host
@needs("triton")
def test_every_name_of_the_real_language_is_there(target):
    of_its_compiler = {
        "constexpr_type",
        "str_to_ty",
        "tensor_descriptor_type",
        "tuple_type",
        "void",
    }
    for path in "language", "language.math", "language.extra.libdevice", "language.target_info":
        real, own = (importlib.import_module(f"{top}triton.{path}") for top in ("", "tilec."))
        names = {
            name
            for name, value in vars(real).items()
            if getattr(value, "__module__", "").startswith("triton.language")
            and name.islower()
            and name[0] != "_"
        }
        assert names - {*dir(own), *of_its_compiler} == set()


@everywhere
def test_a_scalar_takes_the_subscript_of_a_column(target):
    x = np.array([3, -5], i32)
    assert elementwise(target, lambda x: tl.math.abs(x) + tl.sum(x)[:, None], x).tolist() == [1, 3]


@everywhere
def test_a_product_of_16_bit_floats_is_fused_into_each_of_its_sums(target):
    def both(x, y):
        product = x * y
        return tl.where(x < 2, product - 1, 4 - product)

    x, y = (np.array([1, 2], f16) * f16(1 + step / 1024) for step in (1, -1))
    assert elementwise(target, both, x, y).tolist() == [-(2.0**-20), 2.0**-18]


@everywhere
def test_rounding_to_a_long_integer(target):
    x = np.array([0.5, 1.5, -2.5, 2.0**40], f32)
    rounded = elementwise(target, lambda x: tl.extra.libdevice.llrint(x), x, dtype=np.int64)
    assert rounded.tolist() == [0, 2, -2, 2**40]


@everywhere
def test_division_truncates(target):
    a, b = np.array([7, -7, 7, -7], i32), np.array([2, 2, -2, -2], i32)
    assert elementwise(target, lambda x, y: x // y, a, b).tolist() == [3, -3, -3, 3]
    assert elementwise(target, lambda x, y: x % y, a, b).tolist() == [1, -1, 1, -1]
    assert elementwise(target, lambda x, y: x % y, a + f32(0.5), b).tolist() == [
        1.5,
        -0.5,
        1.5,
        -0.5,
    ]


@on_host
def test_promotion_of_bfloat16(target):
    def kernel(X):
        x = tl.load(X + tl.arange(0, 4))
        tl.static_assert((x * 2).dtype == tl.bfloat16 and (x + x).dtype == tl.bfloat16)
        tl.static_assert((x + tl.arange(0, 4)).dtype == tl.float32 and (x / x).dtype == tl.float32)
        tl.static_assert((x + x.to(tl.float16)).dtype == tl.float16)
        tl.store(X, tl.max(x).dtype.primitive_bitwidth + tl.sum(x).dtype.primitive_bitwidth)

    x = np.zeros(4, ml_dtypes.bfloat16)
    run_triton(target, kernel, x)
    assert x[0] == 48


@everywhere
def test_nan(target):
    a, b = np.array([1, nan, 3, nan], f32), np.array([nan, 2, 0, nan], f32)
    assert_same(elementwise(target, tl.maximum, a, b), np.fmax(a, b))
    assert_same(
        elementwise(target, lambda x, y: tl.minimum(x, y, tl.PropagateNan.ALL), a, b),
        np.minimum(a, b),
    )
    assert_same(elementwise(target, tl.max, a), np.full(4, 3, f32))


@everywhere
def test_a_dot_of_float32_is_tf32_unless_it_says_otherwise(target):
    def kernel(X, Out, precision: tl.constexpr):
        at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
        tl.store(Out + at, tl.dot(tl.load(X + at), tl.load(X + at), input_precision=precision))

    x, out = np.eye(16, dtype=f32) * f32(1 + 2**-13), np.zeros((16, 16), f32)
    for precision, expected in (None, np.eye(16, dtype=f32)), ("ieee", x @ x):
        run_triton(target, kernel, x, out, precision)
        assert_same(out, expected)


@everywhere
def test_random_numbers_do_not_depend_on_how_they_are_asked_for(target):
    offsets = np.array([0, 1, -1, 2**31 - 1], i32)
    single = elementwise(target, lambda at: tl.randint(0, at), offsets, dtype=np.uint32)
    assert single[0] == 0x6627E8D5  # Philox4x32-10's published answer for zeros
    assert_same(
        elementwise(target, lambda at: tl.randint4x(0, at)[0], offsets, dtype=np.uint32), single
    )


@everywhere
def test_libdevice(target):
    functions, x = tl.extra.libdevice, np.array([0.5, -2.5, 8, 27], f32)
    np.testing.assert_allclose(elementwise(target, functions.cbrt, x), np.cbrt(x), rtol=1e-6)
    np.testing.assert_allclose(elementwise(target, functions.tanh, x), np.tanh(x), rtol=1e-6)
    assert elementwise(target, functions.round, x).tolist() == [1, -3, 8, 27]
    assert elementwise(target, functions.rint, x).tolist() == [0, -2, 8, 27]
    assert elementwise(target, functions.float2int_rd, x, dtype=i32).tolist() == [0, -3, 8, 27]
    assert_same(
        elementwise(target, lambda t: functions.add_ru(t, 1e-20), x), np.nextafter(x, f32(99))
    )


@on_host
def test_the_interpreter_names_the_line_of_a_function_that_it_lacks(target):
    with pytest.raises(tilec.Error, match=r"test_language.py:\d+.*`__nv_erfinvf` is device code"):
        elementwise(target, lambda x: tl.extra.libdevice.erfinv(x), np.zeros(4, f32))


@everywhere
def test_pointers_are_joined_split_and_gathered(target):
    def kernel(X, Y):
        at = tl.arange(0, 4)
        even, odd = (X + tl.arange(0, 8)).reshape(4, 2).split()
        tl.store(Y + at, tl.load(tl.gather(even, 3 - at, 0)))
        tl.store(tl.join(Y + 4 + at, Y + 8 + at), tl.join(tl.load(odd), tl.load(even)))
        tl.store(tl.cat(Y + 16 + at, Y + 12 + at, True), tl.load(tl.interleave(odd, even)))

    y = np.zeros(20, i32)
    run_triton(target, kernel, np.arange(8, dtype=i32), y)
    assert y.tolist() == [6, 4, 2, 0, 1, 3, 5, 7, 0, 2, 4, 6, 5, 4, 7, 6, 1, 0, 3, 2]


@on_host
def test_pointers_into_two_tensors_are_not_joined(target):
    def kernel(X, Y):
        tl.store(tl.join(X, Y), 1)

    with pytest.raises(triton.CompilationError, match="joins only pointers of one type into one"):
        run_triton(target, kernel, np.zeros(1, i32), np.zeros(1, i32))


@on_host
def test_what_types_tell_of_themselves(target):
    floats = tl.float8e4nv, tl.float8e5, tl.float16, tl.bfloat16, tl.float32, tl.float64
    assert [each.fp_mantissa_width for each in floats] == [3, 2, 10, 7, 23, 52]
    assert [each.exponent_bias for each in floats] == [7, 15, 15, 127, 127, 1023]

    def function(x):
        kind = x.type.with_element_ty(tl.int32)
        return tl.full(kind.get_block_shapes(), kind.numel + x.dtype.exponent_bias, kind)

    assert elementwise(target, function, np.zeros(2, f16), dtype=i32).tolist() == [17, 17]


@on_gpus
def test_inline_assembly(target):
    def plain(x):
        return tl.inline_asm_elementwise("neg.f32 $0, $1;", "=r,r", [x], tl.float32, True, 1)

    def packed(x, y):
        return tl.inline_asm_elementwise(
            "add.f16x2 $0, $1, $2;", "=r,r,r", [x, y], tl.float16, True, 2
        )

    def widened(x):
        text = " ".join(
            f"bfe.u32 ${at}, $8, {8 * at}, 8; add.s32 ${at + 4}, ${at}, 1000;" for at in range(4)
        )
        low, high = tl.inline_asm_elementwise(
            text, "=r," * 8 + "r", [x], (tl.int32, tl.int32), True, 4
        )
        return low + high

    x = np.arange(8)
    assert_same(elementwise(target, plain, x.astype(f32)), -x.astype(f32))
    assert_same(
        elementwise(target, packed, x.astype(f16), x[::-1].astype(f16) * 2), (14 - x).astype(f16)
    )
    assert_same(
        elementwise(target, widened, x.astype(np.uint8), dtype=i32), (2 * x + 1000).astype(i32)
    )


@on_host
def test_a_pointer_reaches_all_of_its_storage_and_no_further(target):
    def kernel(X, Out):
        tl.store(Out + tl.arange(0, 8), tl.load(X + tl.arange(0, 8) - 3))

    storage, out = np.arange(1, 9, dtype=i32), np.full(8, -1, i32)
    run_triton(target, kernel, storage[3:4], out)
    assert_same(out, storage)
    with pytest.warns(tilec.InterpreterWarning, match="reads outside `X`") as found:
        run_triton(target, kernel, storage[1:], out)
    assert out.tolist() == [0, 0, 1, 2, 3, 4, 5, 6]
    assert found[0].message.diagnostic[1:3] == (__file__, kernel.__code__.co_firstlineno + 1)


@everywhere
def test_a_stray_store_damages_nothing(target):
    def kernel(X, step):
        tl.store(X + tl.arange(0, 8).to(tl.int64) * step - 4 * step, 5)

    x = np.zeros(4, i32)
    with warnings.catch_warnings(action="ignore"):
        run_triton(target, kernel, x, 1 << 33)
    assert x.tolist() == [5, 0, 0, 0]


@everywhere
def test_pointers_into_one_storage_keep_the_order_of_their_accesses(target):
    def kernel(Source, Goal, n):
        for i in range(n):
            tl.store(Goal + i, tl.load(Source + i) * 2)

    kernel, x, apart = triton.jit(kernel), np.ones(6, i32), np.zeros(5, i32)
    run_triton(target, kernel, x[:5], apart, 5)
    run_triton(target, kernel, x[:5], x[1:], 5)
    assert (apart.tolist(), x.tolist()) == ([2] * 5, [1, 2, 4, 8, 16, 32])


@on_host
def test_one_storage_may_hold_several_types(target):
    def kernel(Bytes, Floats):
        tl.store(Floats + tl.arange(0, 4), tl.load(Bytes + tl.arange(0, 4)))

    storage = np.arange(32, dtype=np.uint8)
    run_triton(target, kernel, storage[4:8], storage[16:].view(f32))
    assert storage[16:].view(f32).tolist() == [4, 5, 6, 7]


@everywhere
def test_pointers_are_chosen_compared_and_cast(target):
    def kernel(A, B, Out):
        at = tl.arange(0, 2)
        source = A if tl.program_id(0) == 0 else B + 2
        words = source.to(tl.pointer_type(tl.int32))
        goal, end = Out + 4 * tl.program_id(0), Out + 7
        tl.store(tl.where(at == 0, goal, goal + 1), tl.load(words + at))
        tl.store(
            goal + 2 + at, tl.load(source + at, mask=at > 0, other=at - 9), mask=goal + 2 + at < end
        )

    a, b, out = np.arange(4, dtype=np.int16), np.arange(10, 16, dtype=np.int16), np.zeros(8, i32)
    run_triton(target, kernel, a, b, out, grid=(2,))
    assert out.tolist() == [*a.view(i32), -9, 1, *b[2:].view(i32), -9, 0]


@everywhere
def test_a_tensor_of_pointers_reaches_several_tensors(target):
    def kernel(Sources, Even, Odd, Counts):
        rows, columns = tl.arange(0, 4), tl.arange(0, 8)[None, :]
        source = Sources[0] + rows * 0
        for i in tl.static_range(1, tl.standard._log2(8)):
            source = tl.where(rows == i, Sources[i] + i, source)
        values = tl.load(source[:, None] + columns, mask=columns < 6, other=-1)
        goal = tl.where(rows % 2 == 0, Even, Odd) + rows // 2 * 8
        tl.store(goal[:, None] + columns, values)
        tl.store(Counts + rows, tl.atomic_add(tl.where(rows < 3, goal, Counts + 4), 100))

    sources = tuple(np.arange(8, dtype=i32) + 10 * i for i in range(3))
    even, odd, counts = np.zeros((2, 8), i32), np.zeros((2, 8), i32), np.full(5, 7, i32)
    run_triton(target, kernel, sources, even, odd, counts)
    assert even.tolist() == [[100, 1, 2, 3, 4, 5, -1, -1], [122, 23, 24, 25, 26, 27, -1, -1]]
    assert odd.tolist() == [[111, 12, 13, 14, 15, 16, -1, -1], [0, 1, 2, 3, 4, 5, -1, -1]]
    assert counts.tolist() == [0, 11, 22, 7, 107]


@everywhere
def test_offsets_do_not_wrap_on_the_way_round_a_loop(target):
    def kernel(X, Out, step):
        pointers = X + tl.arange(0, 2)
        for _ in range(4):
            pointers += step
        tl.store(Out + tl.arange(0, 2), tl.load(pointers - step.to(tl.int64) * 4 + 1))

    out = np.zeros(2, i32)
    run_triton(target, kernel, np.arange(4, dtype=i32), out, 1 << 30)
    assert out.tolist() == [1, 2]


@everywhere
def test_a_block_pointer_checks_only_the_axes_that_it_is_asked_to(target):
    def kernel(X, Out):
        block = tl.make_block_ptr(X, (2, 3), (8, 1), (1, 1), (2, 4), (1, 0))
        values = tl.load(block, boundary_check=(1,), padding_option="nan")
        tl.store(Out + tl.arange(0, 8).reshape(2, 4), values)

    out = np.zeros(8, f32)
    run_triton(target, kernel, np.arange(32, dtype=f32), out)
    assert_same(out, np.array([9, 10, nan, nan, 17, 18, nan, nan], f32))


@on_host
@pytest.mark.parametrize(
    "home", ["tilec.triton", pytest.param("triton", marks=[needs_torch, needs("triton")])]
)
def test_descriptors_from_the_host(target, home):
    def kernel(source, goal):
        rows = source.gather(tl.arange(0, 2) * 3 + 1, 4)
        goal.atomic_add([0, 0], rows + source.load([source.shape[0] - 1, 0]))

    x, out = np.arange(32, dtype=f32).reshape(4, 8), np.ones((2, 4), f32)
    arrays = [x, out] if home != "triton" else map(__import__("torch").from_numpy, [x, out])
    make = __import__(f"{home}.tools.tensor_descriptor", fromlist=["_"]).TensorDescriptor
    run_triton(target, kernel, *(make(a, list(a.shape), [a.shape[1], 1], [2, 4]) for a in arrays))
    assert_same(out, np.stack([1 + x[1, 4:] + x[3, :4], np.ones(4, f32)]))


@everywhere
def test_atomics(target):
    def kernel(Counts, Top, Olds):
        at = tl.arange(0, 8)
        tl.atomic_add(Counts + at % 3, 1, mask=at > 0, sem="relaxed")
        tl.atomic_max(Top, -1.5 * tl.program_id(0) - 1)
        tl.store(Olds + tl.atomic_add(Counts + 3, 1), 7)

    counts, top, olds = np.zeros(4, i32), np.full(1, -9, f32), np.zeros(3, i32)
    run_triton(target, kernel, counts, top, olds, grid=(3,))
    assert (counts.tolist(), top.item(), olds.tolist()) == ([6, 9, 6, 3], -1, [7] * 3)


@everywhere
def test_a_pointer_from_memory_needs_consent(target):
    def kernel(Addresses, Out):
        source = tl.load(Addresses + tl.program_id(0)).to(tl.pointer_type(tl.float32))  # here
        tl.store(Out + 4 * tl.program_id(0) + tl.arange(0, 4), tl.load(source + tl.arange(0, 4)))

    arrays = [np.arange(4, dtype=f32), np.ones(4, f32)]
    placed = arrays if target.on_host else [tilec.to_device(each) for each in arrays]
    addresses = np.array([each.ctypes.data if target.on_host else each.address for each in placed])
    out = np.zeros(8, f32)
    assert (
        "allow_unchecked_pointers()"
        in refusal(kernel, addresses, out, decorator=triton.jit).message
    )
    triton.allow_unchecked_pointers()
    try:
        run_triton(target, kernel, addresses, out, grid=(2,))
    finally:
        triton.LANGUAGE.allows_unchecked_pointers = False
    assert_same(out, np.concatenate(arrays))
    with pytest.raises(triton.CompilationError, match="allow_unchecked_pointers"):
        run_triton(target, kernel, addresses, out)


@everywhere
def test_an_infinite_constant_stays_infinite_in_eight_bits(target):
    def kernel(X, out):
        at = tl.arange(0, 2)
        tl.store(out + at, tl.load(X + at, mask=at < 1, other=float("-inf")).to(tl.float32))
        tl.store(out + 2 + at, tl.full([2], float("inf"), tl.float8e5).to(tl.float32))
        tl.store(out + 4, tl.full([], float("inf"), tl.float32).to(tl.float8e5).to(tl.float32))

    out = np.zeros(5, f32)
    run_triton(target, kernel, np.ones(2, ml_dtypes.float8_e5m2), out)
    assert_same(out, np.array([1, -np.inf, np.inf, np.inf, 57344], f32))


@on_host
def test_refusals(target):
    def scaled(X):
        tl.dot_scaled(X, X, "e2m1", X, X, "e2m1")  # here

    def threads(X):
        tl.store(X, tl.extra.cuda.num_threads())  # here

    def impure(X):
        tl.inline_asm_elementwise("mov.u32 $0, %clock;", "=r", [], tl.int32, False, 1)  # here

    def size(X, n):
        tl.arange(0, n)  # here

    def compared(X, Y):
        tl.store(X, X < Y)  # here

    def narrower(X):
        X.to(tl.pointer_type(tl.int8))  # here

    def mixed(X):
        tl.load(X).to(tl.uint32) // tl.program_id(0)  # here

    def asserted(X):
        tl.static_assert(X.dtype.element_ty.is_int(), "only integers")  # here

    def chained(X, n):
        tl.store(X, 1.0, mask=tl.program_id(0) < n & tl.program_id(0) > 0)  # here

    def bounded(X):
        tl.store(X, 1.0, boundary_check=(0,))  # here

    def numpy_function(X):
        np.exp(tl.load(X))  # here

    half = np.dtype("float16")

    def numpy_type(X):
        tl.load(X).to(half)  # here

    x = np.zeros(4, f32)
    for kernel, args, words in [
        (chained, [x, 4], "write `(a < b) & (c < d)`"),
        (bounded, [x], "is for block pointers"),
        (numpy_function, [x], "look for one in `tilec.triton.language`"),
        (numpy_type, [x], "use the type in `tilec.triton.language`"),
        (scaled, [x], "no `dot_scaled`"),
        (threads, [x], "no `num_threads`"),
        (impure, [x], "`is_pure`"),
        (size, [x, 4], "annotated `tl.constexpr`"),
        (compared, [x, x.copy()], "only pointers into one tensor"),
        (narrower, [x], "pass a `view`"),
        (mixed, [x], "differ in sign"),
        (asserted, [x], "only integers"),
    ]:
        assert words in refusal(kernel, *args, decorator=triton.jit).message
