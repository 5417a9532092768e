"""Reading and writing .npy files, through a kernel that changes nothing."""

import io
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def arguments_for(content, rank):
    Path("in.npy").write_bytes(content)
    Path("k.tile").write_text(f"kernel k<T>(x: mut T[{', '.join('_' * rank)}]) grid(0) {{}}")
    return "run", "k.tile", "x=in.npy", "--out", "x=out.npy", "--device", "cpu"


def check_round_trip(tilec, array, version=None):
    tilec(*arguments_for(saved(array, version), array.ndim))
    native = array.astype(array.dtype.newbyteorder("="), order="C")
    found = np.load("out.npy")
    assert (found.dtype, found.shape) == (native.dtype, native.shape)
    assert found.tobytes() == native.tobytes()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", TYPES)
def test_types(tilec, code, order):
    check_round_trip(tilec, (np.arange(6).reshape(2, 3) * 23).astype(order + code))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_versions_and_fortran_order(tilec, version):
    check_round_trip(tilec, np.arange(24, dtype=">i2").reshape(2, 3, 4).copy("F"), version)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0, 2), (0, 2**48), (2,) * 8])
def test_shapes(tilec, shape):
    check_round_trip(tilec, np.full(shape, 7, np.uint8))


NARROW = {
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
}


@pytest.mark.parametrize("name", NARROW)
def test_every_value_that_ml_dtypes_writes(tilec, name):
    size = np.dtype(NARROW[name]).itemsize
    array = np.arange(256**size, dtype=f"u{size}").view(NARROW[name]).reshape(16, -1).T
    tilec(*arguments_for(saved(array), 2), *["--e4m3fn"] * (name == "f8e4m3"))
    np.testing.assert_array_equal(np.load("out.npy"), array.astype(np.float32))


@pytest.mark.parametrize("given", [[], ["T=f8e4m3"], ["T=f8e5m2"], ["T=u8"], ["T=bf16"]])
def test_bytes_of_no_named_type_are_not_guessed(tilec, given):
    content = saved(np.ones(4, ml_dtypes.float8_e4m3fnuz))
    assert content.startswith(saved(np.ones(4, ml_dtypes.float8_e4m3fn))[:-4])
    assert "a type that it does not name" in tilec.refusal(*arguments_for(content, 1), *given)


@pytest.mark.parametrize("kind", "ui")
@pytest.mark.parametrize("name", NARROW)
def test_integers_of_the_same_size_are_ambiguous(tilec, name, kind):
    dtype = np.dtype(NARROW[name])
    content = saved(np.ones(4, f"{kind}{dtype.itemsize}"))
    message = tilec.refusal(*arguments_for(content, 1), f"T={name}")
    assert f"may be the values or the bits of {name}" in message
    assert f"ml_dtypes.{dtype.name}" in message
    tilec(*arguments_for(saved(np.array([3, 12], f"{kind}4")), 1), f"T={name}")
    assert np.load("out.npy").tolist() == [3, 12]


def archive():
    file = io.BytesIO()
    np.savez(file, np.ones(2))
    return file.getvalue()


GOOD = saved(np.ones(4, np.float32))
REFUSED = {
    "empty": (b"", "not a .npy file"),
    "text": (b"1 2 3", "not a .npy file"),
    "magic only": (GOOD[:6], "truncated"),
    "half a header": (GOOD[:40], "truncated"),
    "last byte": (GOOD[:-1], "truncated"),
    "one byte more": (GOOD + b"\n", "trailing bytes"),
    "two arrays": (GOOD + GOOD, "trailing bytes"),
    "huge shape": (GOOD.replace(b"(4,), }" + b" " * 13, b"(99999999999999,), }"), "truncated"),
    "negative": (GOOD.replace(b"(4,)", b"(-4)"), "damaged"),
    "no order": (GOOD.replace(b"False", b"Maybe"), "damaged"),
    "version 4": (GOOD[:6] + b"\4" + GOOD[7:], "version 4"),
    "objects": (saved(np.array([{}])), "pickled"),
    "pickle": (pickle.dumps([1]), "pickled"),
    "npz": (archive(), ".npz"),
    "complex": (saved(np.ones(2, complex)), "'<c16'"),
    "strings": (saved(["a"]), "'<U1'"),
    "records": (saved(np.ones(2, "i4,f4")), "records"),
    "rank 9": (saved(np.ones((1,) * 9)), "rank"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_refused_by_name(tilec, fault):
    content, words = REFUSED[fault]
    message = tilec.refusal(*arguments_for(content, 1))
    assert message.startswith("tilec: error: in.npy: ")
    assert words in message
