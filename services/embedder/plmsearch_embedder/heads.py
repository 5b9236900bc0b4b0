"""This module defines the heads: the small trained networks between the backbone's states and what is stored."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from plmsearch.model.codes import CODE_WIDTH, VECTOR_WIDTH


class CodeHead(nn.Module):
    """This network makes a residue's code from `inputs` standardised states, through `width` hidden features."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, width)
        self.out = nn.Linear(width, 1 + CODE_WIDTH)
        self.shortcut = nn.Linear(inputs, 1 + CODE_WIDTH, bias=False)

    def forward(self, standardised: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each residue's unit direction, the logit of its weight, and the hidden features behind them."""
        features = functional.gelu(self.hidden(standardised))
        outputs = (self.shortcut(standardised) + self.out(features)).float()
        directions = functional.normalize(outputs[:, 1:])
        weight_logits = outputs[:, 0]
        return directions, weight_logits, features


class Heads(nn.Module):
    """These networks give each residue a direction, a weight and a point, which `summary.py` makes use of."""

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
        """Return the heads that a model stores as `weights`, ready for inference."""
        width, inputs = weights["code.hidden.weight"].shape
        with torch.random.fork_rng(devices=[]):  # new layers draw random weights from the program's generator
            heads = cls(inputs, width)
        heads.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return heads.eval()

    def weights(self) -> dict[str, NDArray[np.float16]]:
        """Return the weights in the form that a model stores."""
        return {name: tensor.half().cpu().numpy() for name, tensor in self.state_dict().items()}

    def standardise(self, states: Tensor) -> Tensor:
        """Return the z-scores of `states`, which is `[residues, layers * width]` with the layers side by side."""
        return (states - self.mean) / self.spread

    def forward(self, standardised: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each residue's unit direction, its weight from 0 to 1, and its point in the space of vectors."""
        directions, weight_logits, features = self.code(standardised)
        points = self.point(torch.cat([standardised, features], dim=1))
        return directions, weight_logits.sigmoid(), points
