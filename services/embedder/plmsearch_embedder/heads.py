"""The small trained networks between the backbone's states and what is stored."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from plmsearch.model.codes import CODE_WIDTH, VECTOR_WIDTH


class CodeHead(nn.Module):
    """Gives each residue a direction, the logit of its weight, and the features behind them."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, width)
        self.out = nn.Linear(width, 1 + CODE_WIDTH)
        self.shortcut = nn.Linear(inputs, 1 + CODE_WIDTH, bias=False)

    def forward(self, standardised: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = functional.gelu(self.hidden(standardised))
        both = (self.shortcut(standardised) + self.out(features)).float()
        return functional.normalize(both[:, 1:]), both[:, 0], features


class Heads(nn.Module):
    """Gives each residue a direction, a weight from 0 to 1, and a point. See `summary.py` for their use."""

    mean: Tensor
    spread: Tensor

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self.code = CodeHead(inputs, width)
        self.point = nn.Linear(inputs + width, VECTOR_WIDTH)

    @classmethod
    def from_weights(cls, weights: dict[str, NDArray[Any]]) -> Self:
        heads = cls(*reversed(weights["code.hidden.weight"].shape))
        heads.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return heads.eval()

    def weights(self) -> dict[str, NDArray[np.float16]]:
        return {name: tensor.half().cpu().numpy() for name, tensor in self.state_dict().items()}

    def standardise(self, states: Tensor) -> Tensor:
        """`states` is `[residues, layers * width]`, the layers side by side."""
        return (states - self.mean) / self.spread

    def forward(self, standardised: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        directions, weight_logits, features = self.code(standardised)
        return directions, weight_logits.sigmoid(), self.point(torch.cat([standardised, features], dim=1))
