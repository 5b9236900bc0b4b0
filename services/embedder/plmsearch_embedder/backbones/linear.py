"""This module defines a transformer's linear layer, with the normalisation before it and the activation after it."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional


class Norm(NamedTuple):
    """A layer normalisation, which is applied by calling it."""

    weight: Tensor
    bias: Tensor
    epsilon: float

    def __call__(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, self.weight.shape, self.weight, self.bias, self.epsilon)


class Dense(NamedTuple):
    """The float32 weights of `gelu(norm(x) @ weight.T + bias)`, where the norm and the GELU are optional."""

    weight: Tensor
    bias: Tensor
    norm: Norm | None = None
    gelu: bool = False


class Linear(Protocol):
    """A `Dense` layer that is ready to run in some precision. `Hardware.linear` makes one."""

    def __call__(self, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        """Return the layer's result in any float type or, given the float32 `add_to`, add it to that in place."""


class FloatLinear:
    """A `Linear` whose product and activation are in `dtype`, while its norm stays in float32."""

    def __init__(self, dense: Dense, dtype: torch.dtype) -> None:
        self._dense = dense._replace(weight=dense.weight.to(dtype), bias=dense.bias.to(dtype))

    def __call__(self, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        weight, bias, norm, gelu = self._dense
        if norm:
            x = norm(x)
        result = functional.linear(x.to(weight.dtype), weight, bias)
        if gelu:
            result = torch.ops.aten.gelu_(result)
        return result if add_to is None else add_to.add_(result)
