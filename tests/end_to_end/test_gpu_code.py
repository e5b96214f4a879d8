"""What nvcc made of the kernels, read from its machine code. It needs no GPU."""

import functools
import re
import shutil
import subprocess

import pytest
from harness import BUILD

OBJECTS = sorted((BUILD / "src/backend/cuda").glob("*.o"))
pytestmark = pytest.mark.skipif(not OBJECTS, reason="this build has no CUDA back end")


@functools.cache
def dump(*words):
    assert shutil.which("cuobjdump"), "tools/test installs cuobjdump and nvdisasm"
    runs = [["cuobjdump", *words, file] for file in OBJECTS]
    return "".join(subprocess.check_output(run, text=True) for run in runs)


def test_no_kernel_spills():
    kernels = re.findall(
        r"Function (\S+):\s+REG:\d+ STACK:(\d+) .* LOCAL:(\d+)", dump("-res-usage")
    )
    assert len(kernels) > 90
    assert [name for name, stack, local in kernels if int(stack) + int(local) > 0] == []


def test_both_architectures_and_ptx_are_there():
    assert set(re.findall(r"sm_\d+", dump("-lelf"))) == {"sm_80", "sm_90"}
    assert len(re.findall(r"\.target sm_90", dump("-ptx"))) == len(OBJECTS)


def test_every_float_operation_is_ieee_and_none_can_be_fused():
    ptx = dump("-ptx")
    operations = set(re.findall(r"\b((?:add|sub|mul|mad|fma|div|rcp|sqrt)\.\S*f(?:32|64))\b", ptx))
    assert {"fma.rn.f32", "add.rn.f32", "div.rn.f32", "mul.rn.f64"} <= operations
    assert all(re.fullmatch(r"\w+\.rn\.f\d\d", each) for each in operations), operations
    # nvcc turns a call of host code inside a constexpr function into a trap, and says nothing.
    assert not re.findall(r"\.approx|\.ftz|\batom\.|\bred\.|\btrap;|\bcall\b", ptx)


def straight_runs(listing):
    """The operations between one branch or barrier and the next."""
    operations = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?([A-Z][\w.]*)", listing)
    return [run.split() for run in re.split(r"\b(?:BRA|BAR)\S*", " ".join(operations))]


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_inner_loops_are_ffma_and_128_bit_loads(architecture):
    listings = dump("-sass", "-arch", architecture).split("Function : ")[1:]
    kernels = {listing.split()[0]: listing for listing in listings}
    products = [name for name in kernels if "product_kernel" in name]
    narrow = [name for name in kernels if re.search("narrow_[a-z]+_kernel", name)]
    assert (len(products), len(narrow)) == (14, 2)
    for name in products:
        inner = max(straight_runs(kernels[name]), key=lambda run: run.count("FFMA"))
        width = int(re.search(r"TileILi(\d+)", name)[1])
        assert inner.count("FFMA") == 16 * min(width, 64), name
        # A convolution gathers its next stage in the same run.
        assert len(inner) - inner.count("FFMA") < (260 if "Gathered" in name else 100), name
        loads = [each for each in inner if each.startswith("LDS") and each != "LDS.128"]
        assert loads == (["LDS.64"] if "Gathered" in name and width == 16 else []), name  # offsets
    for name in narrow + [name for name in products if "Strided" in name]:
        assert "LDG.E.128" in kernels[name] and "FFMA" in kernels[name], name
