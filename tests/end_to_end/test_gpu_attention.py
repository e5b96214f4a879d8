"""What nvcc made of the attention kernels. It needs no GPU."""

import re

import pytest
from test_gpu_code import dump, instruction_runs, pytestmark  # noqa: F401

# The inner loops of each kernel: the forward pass finds its scores twice and sums the values, and
# the gradients of the queries, the keys and the values take 3, 3 and 2 products.
PRODUCTS = {"forward_kernel": 3, "backward_kernel": 8}


def named(kernel):
    return rf"\S*9attention\S*\d{kernel}\S*"


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("kernel", PRODUCTS)
def test_inner_loops_are_ffma_and_128_bit_loads(kernel, architecture):
    listings = dump("-sass", "-arch", architecture).split("Function : ")[1:]
    (listing,) = [each for each in listings if re.match(named(kernel), each)]
    runs = [[line.split()[0] for line in run] for run in instruction_runs(listing)]
    loops = [run for run in runs if run.count("FFMA") == 256]
    assert len(loops) == PRODUCTS[kernel]
    for loop in loops:
        assert [each for each in loop if each.startswith(("LD", "ST"))] == ["LDS.128"] * 32
        # The causal mask predicates the FFMAs. Selecting their results would add 256 more.
        assert len(loop) < 340
    assert "LDG.E.128" in listing


@pytest.mark.parametrize("kernel", PRODUCTS)
def test_a_multiprocessor_has_registers_for_three_blocks(kernel):
    registers = re.findall(rf"Function {named(kernel)}:\s+REG:(\d+)", dump("-res-usage"))
    assert len(registers) == 2
    assert all(3 * 128 * int(count) <= 65536 for count in registers)
