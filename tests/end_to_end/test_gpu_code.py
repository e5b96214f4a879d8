"""What nvcc made of the kernels, read from its machine code. It needs no GPU."""

import functools
import re
import shutil
import subprocess
from collections import Counter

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
    assert {name for name, *_ in kernels} == kernels_of("sm_80").keys() | kernels_of("sm_90").keys()
    assert [name for name, stack, local in kernels if int(stack) + int(local) > 0] == []


def test_both_architectures_and_ptx_are_there():
    assert set(re.findall(r"sm_\d+", dump("-lelf"))) == {"sm_80", "sm_90"}
    assert len(re.findall(r"\.target sm_90\b", dump("-ptx"))) == len(OBJECTS)


def test_every_float_operation_is_ieee_and_none_can_be_fused():
    ptx = dump("-ptx")
    operations = set(re.findall(r"\b((?:add|sub|mul|mad|fma|div|rcp|sqrt)\.\S*f(?:32|64))\b", ptx))
    assert {"fma.rn.f32", "add.rn.f32", "div.rn.f32", "mul.rn.f64"} <= operations
    assert all(re.fullmatch(r"\w+\.rn\.f\d\d", each) for each in operations), operations
    # nvcc turns a call of host code inside a constexpr function into a trap, and says nothing.
    assert not re.findall(r"\.approx|\.ftz|\batom\.|\bred\.|\btrap;|\bcall\b", ptx)


def kernels_of(architecture):
    listings = dump("-sass", "-arch", architecture).split("Function : ")[1:]
    assert listings
    return {listing.split()[0]: listing for listing in listings}


def instruction_runs(listing):
    """The instructions between one branch or barrier and the next.

    They lose their predicates, except for !PT: it is never true, so they only take their turn.
    """
    lines = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@(?!!PT)\S+ )?(\S.*?)\s*;", listing)
    runs = re.split(r"(?m)^(?:BRA|BAR).*$", "\n".join(lines))
    return [run.strip().splitlines() for run in runs]


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_inner_loops_are_ffma_128_bit_loads_and_asynchronous_copies(architecture):
    products = {k: v for k, v in kernels_of(architecture).items() if "product_kernel" in k}
    assert products
    for name, listing in products.items():
        shape = re.search(r"TileILi(\d+)E.*CopyWidthsILi(\d)ELi(\d)", name)
        columns, *widths = map(int, shape.groups())
        inner = max(instruction_runs(listing), key=lambda run: "".join(run).count("FFMA"))
        counts = Counter(line.split()[0] for line in inner)
        copies = {"LDGSTS.E.BYPASS.128" if width == 4 else "LDGSTS.E" for width in widths}
        memory = {each for each in counts if re.match(r"LD[GSL]?\b|LDGSTS|ST", each)}
        assert memory == {"LDS.128", *copies}, name
        # A load gives four values, and each of them serves several products.
        assert counts["FFMA"] >= (4 if columns >= 64 else 2) * 4 * counts["LDS.128"], name
        assert counts["FFMA"] > (0.85 if columns >= 64 else 0.7) * len(inner), name
        # Each copy takes one instruction for its address, and a convolution finds its next terms.
        others = len(inner) - counts["FFMA"] - counts["LDS.128"]
        others -= 2 * sum(counts[each] for each in copies)
        assert others < (80 if "Gathered" in name else 50), name
        # sm_90 starts an FFMA in every cycle, but only if it reuses a factor of the one before.
        reusing = sum(line.startswith("FFMA") and ".reuse" in line for line in inner)
        if architecture == "sm_90" and columns >= 64:
            assert reusing > 0.85 * counts["FFMA"], name


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_narrow_kernels_have_128_bit_loads(architecture):
    narrow = [
        v for k, v in kernels_of(architecture).items() if re.search("narrow_[a-z]+_kernel", k)
    ]
    assert narrow and all("LDG.E.128" in listing and "FFMA" in listing for listing in narrow)


def counts_in_inner_loop(listing, instruction):
    inner = max(instruction_runs(listing), key=lambda run: "".join(run).count(instruction))
    return Counter(line.split()[0].split(".")[0] for line in inner), len(inner)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_a_warp_s_stage_is_tensor_core_instructions_and_matrix_loads(architecture):
    kernels = {k: v for k, v in kernels_of(architecture).items() if "WarpCore" in k}
    assert len(kernels) == 6
    for name, listing in kernels.items():
        columns = int(re.search(r"WarpCoreILi(\d+)E", name)[1])
        counts, total = counts_in_inner_loop(listing, "HMMA.16816.F32.BF16")
        assert counts["HMMA"] == columns // 2, name
        assert counts["LDSM"] == 4 * (2 + columns // 32), name
        assert total - counts["HMMA"] - counts["LDSM"] < 60, name
        assert "LDGSTS.E.BYPASS.128" in listing, name


def test_a_group_s_four_instructions_run_without_a_wait_between_them():
    kernels = {k: v for k, v in kernels_of("sm_90").items() if "GroupCore" in k}
    assert len(kernels) == 6
    for name, listing in kernels.items():
        # If the compiler cannot keep the sums in place, it waits after every instruction.
        steps = re.findall(r"HGMMA\.64x\d+x16\.F32\.BF16|WARPGROUP\.DEPBAR\.LE gsb0, 0x\d", listing)
        assert [each[:5] for each in steps[:4]] == ["HGMMA"] * 4, name
        assert [each[-1] for each in steps[4:]] == ["1", "0"], name


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_attention_in_bfloat16_has_all_its_products_on_tensor_cores(architecture):
    products = {"attention": 2, "query_gradient": 3, "key_gradient": 4}
    found = 0
    for name, listing in kernels_of(architecture).items():
        if match := re.search(r"rounded_(\w+)_kernelILi(\d+)E", name):
            totals = 4 if match[1] == "attention" else 0
            assert listing.count("HMMA") == products[match[1]] * int(match[2]) // 2 + totals, name
            assert "MUFU.EX2" not in listing, name
            found += 1
    assert found == 6
