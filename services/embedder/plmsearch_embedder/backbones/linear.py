"""A transformer's linear layer, with the normalisation before it and the activation after it."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional


class Norm(NamedTuple):
    weight: Tensor
    bias: Tensor
    epsilon: float

    def __call__(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, self.weight.shape, self.weight, self.bias, self.epsilon)


class Dense(NamedTuple):
    """`gelu(norm(x) @ weight.T + bias)`, as float32 weights."""

    weight: Tensor
    bias: Tensor
    norm: Norm | None = None
    gelu: bool = False


class Linear(Protocol):
    def __call__(self, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        """A `Dense` layer's result in any float type, or the float32 `add_to` with that added in place."""


class FloatLinear:
    """Only the product and the activation are in `dtype`."""

    def __init__(self, dense: Dense, dtype: torch.dtype) -> None:
        self._dense = dense._replace(weight=dense.weight.to(dtype), bias=dense.bias.to(dtype))

    def __call__(self, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        weight, bias, norm, gelu = self._dense
        out = functional.linear((norm(x) if norm else x).to(weight.dtype), weight, bias)
        out = torch.ops.aten.gelu_(out) if gelu else out
        return out if add_to is None else add_to.add_(out)
