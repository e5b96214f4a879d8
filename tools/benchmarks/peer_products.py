"""Gives each of PyTorch's dense layers the fastest product that its build has.

PyTorch's default is its BLAS. On AMD's processors, that can have half the speed of oneDNN.
"""

import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Product = Callable[[Tensor, Tensor, Tensor | None], Tensor]
by_blas: Product = functional.linear


def inner_product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if torch.compiler.is_compiling():
        return opaque_inner_product(x, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


# The compiler takes this operator only with constant weights, so it sees another name.
opaque_inner_product = torch.library.custom_op(
    "peer::inner_product", inner_product, mutates_args=()
)
opaque_inner_product.register_fake(
    lambda x, weight, _=None: x.new_empty(*x.shape[:-1], len(weight))
)


class ByInnerProduct(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return inner_product(x, weight, bias)

    @staticmethod
    def backward(context: Any, delta: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        rows = delta.reshape(-1, delta.shape[-1])
        return (
            inner_product(delta, weight.t()) if context.needs_input_grad[0] else None,
            inner_product(rows.t(), x.reshape(-1, x.shape[-1]).t()),
            rows.sum(0) if context.needs_input_grad[2] else None,
        )


def by_inner_product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return ByInnerProduct.apply(x, weight, bias)


def by_convolution(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A 1×1 convolution of a channels-last image, which also goes to oneDNN."""
    outputs, inputs = weight.shape
    image = x.reshape(1, -1, 1, inputs).permute(0, 3, 1, 2)
    filters = weight.view(outputs, 1, 1, inputs).permute(0, 3, 1, 2)
    return functional.conv2d(image, filters, bias).permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def seconds_of(product: Product, x: Tensor, weight: Tensor) -> float:
    """The shortest of a few forward and backward passes."""
    delta = x.new_ones(*x.shape[:-1], len(weight))
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.03:
        own_x, own_weight = (
            each.detach().requires_grad_(each.requires_grad) for each in (x, weight)
        )
        start = time.perf_counter()
        product(own_x, own_weight, None).backward(delta)
        times.append(time.perf_counter() - start)
    return min(times)


def use_fastest_products(forward: Callable[[], object]) -> None:
    """Times each shape of product that `forward` has, and replaces functional.linear."""
    fastest: dict[tuple[int, ...], Product] = {}

    def choose(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if (shape := (*x.shape, len(weight))) not in fastest:
            products = by_blas, by_inner_product, by_convolution
            fastest[shape] = min(products, key=lambda each: seconds_of(each, x, weight))
        return by_blas(x, weight, bias)

    def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return fastest[(*x.shape, len(weight))](x, weight, bias)

    functional.linear = choose
    forward()
    functional.linear = by_blas if set(fastest.values()) == {by_blas} else linear
