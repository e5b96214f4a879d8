"""`diff` on files that Ganglion did not write."""

import json
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from harness import read, refused, run, sets, train, write_arrays
from safetensors.numpy import save_file

WRITERS = {
    "h5": lambda path, arrays: write_arrays(path, **arrays),
    "npz": lambda path, arrays: np.savez_compressed(
        path, **{k: np.array(v, order="F") for k, v in arrays.items()}
    ),
    "safetensors": lambda path, arrays: save_file(arrays, path),
}


def write(path, **arrays):
    WRITERS[path.split(".")[-1]](path, arrays)
    return path


@pytest.mark.parametrize("kind", WRITERS)
def test_the_first_difference_across_formats_and_types(kind):
    values = np.random.default_rng(0).integers(-99, 99, size=(3, 400, 700))
    write(
        "a.h5",
        step2=values.astype(">f4"),
        step10=values.astype("i1"),
        one=np.array(1.5),
        none=np.zeros((0, 2)),
        title="text",
    )
    same = {
        "step2": values.astype("f2"),
        "step10": values.astype("f8"),
        "one": np.array(1.5, "f4"),
        "none": np.zeros((0, 2)),
    }
    result = run("diff", "a.h5", write(f"b.{kind}", **same))
    assert result["identical"] and result["compared"] == 4 and "/title" in result["notes"][0]
    same["step2"][2, 5, 699] += 0.5
    same["step10"][0, 0, 0] += 0.25
    first = run("diff", "a.h5", write(f"b.{kind}", **same), status=1)["first"]
    assert (first["path"], first["index"], first["b"] - first["a"]) == ("/step2", [2, 5, 699], 0.5)
    assert run("diff", "a.h5", f"b.{kind}", "--atol", 0.3, "--only", "step10")["identical"]
    table = run("diff", "a.h5", f"b.{kind}", "--all", status=1)["tensors"]
    assert [each["maximum"] for each in table] == [0, 0, 0.5, 0.25]


@pytest.mark.parametrize(
    ("a", "b", "is_same"),
    [
        (np.array([2**53 + 1]), np.array([2.0**53]), False),
        (np.array([2**64 - 1], "u8"), np.array([2**64 - 2], "u8"), False),
        (np.array([-1]), np.array([2**64 - 1], "u8"), False),
        (np.array([0.1]), np.array([0.1], "f4"), False),
        (np.array([np.nan], "f2"), np.array([np.inf], "f2"), False),
        (np.array([np.nan, -np.inf]), np.array([np.nan, -np.inf], "f2"), True),
        (np.array([1 + 2j]), np.array([1 + 2j], "c8"), True),
        (np.array([1 + 2j]), np.array([1 + 3j]), False),
        (np.array([True, False]), np.array([1, 0], ">u2"), True),
        (np.zeros((2, 3)), np.zeros((3, 2)), False),
    ],
    ids=str,
)
def test_values_are_compared_exactly(a, b, is_same):
    np.save("b.npy", b)
    assert (
        run("diff", write("a.h5", x=a), "b.npy", status=0 if is_same else 1)["identical"] == is_same
    )


def test_ulps_and_rows_longer_than_a_piece():
    a = np.ones((2, 600_000))
    np.save("a.npy", a)
    a[1, 590_000] = np.nextafter(1, 2)
    np.save("b.npy", np.asfortranarray(a))
    first = run("diff", "a.npy", "b.npy", status=1)["first"]
    assert (first["index"], first["ulps"]) == ([1, 590_000], 1)


def write_raw(header, data):
    text = json.dumps(header).encode()
    Path("raw.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    return "raw.safetensors"


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("BF16", "bfloat16"), ("F8_E4M3", "float8_e4m3fn"), ("F8_E5M2", "float8_e5m2")],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_every_code_of_the_small_floats(name, dtype):
    size = np.dtype(getattr(ml_dtypes, dtype)).itemsize
    codes = np.arange(256**size, dtype=f"<u{size}")
    raw = write_raw(
        {"x": {"dtype": name, "shape": [len(codes)], "data_offsets": [0, codes.nbytes]}},
        codes.tobytes(),
    )
    assert run("diff", raw, write("b.npz", x=codes.view(getattr(ml_dtypes, dtype)).astype("f4")))[
        "identical"
    ]


def test_a_trace_against_another_programs_arrays(job):
    train("run", *sets(output={"trace_steps": [1]}))
    arrays = read("run/trace-00000001.h5")
    arrays["layers/fc1/bias_grad"][0] += 1
    arrays["layers/out/activation"][3, 4] += 1
    first = run("diff", "run/trace-00000001.h5", write("theirs.npz", **arrays), status=1)["first"]
    assert (first["layer"], first["tensor"], first["index"]) == ("out", "activation", [3, 4])
    assert run(
        "diff", "run/trace-00000001.h5:/loss", write("loss.h5", J=arrays["loss"], other=1) + ":/J"
    )["identical"]


def test_what_cannot_be_compared():
    np.save("a.npy", np.ones(1000))
    write("b.npz", x=np.ones(3), y=np.ones(3))
    assert "Choose one, as in b.npz:/x" in refused("diff", "a.npy", "b.npz")
    assert "nothing to compare" in refused("diff", "b.npz", write("c.h5", z=1))
    assert (
        "missing from c.h5"
        in run("diff", "b.npz", write("c.h5", x=np.ones(3)), status=1)["first"]["problem"]
    )
    Path("short.npy").write_bytes(Path("a.npy").read_bytes()[:-1])
    assert "short.npy is truncated" in refused("diff", "a.npy", "short.npy")
    for entry in (
        {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]},
        {"dtype": "F32"},
        7,
    ):
        assert "damaged" in refused("diff", "a.npy", write_raw({"x": entry}, b"1234"))
    Path("text").write_text("1,2,3")
    assert "text is not an HDF5, .npy" in refused("diff", "a.npy", "text")
