"""What the protein language models have in common: blocks over sequences packed end to end, with no padding."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from plmsearch_embedder.hardware import Hardware

CONTEXT = 1_022  # the longest sequence that ESM was trained on


class Encoder(ABC):
    """Layer n is the residual stream after n blocks. The model's very last layer is normalised, as is usual."""

    width: int
    _final_norm: dict[int, Callable[[Tensor], Tensor]]  # by layer

    def __init__(self, hardware: Hardware, letters: Mapping[str, int], before: list[int], after: list[int]) -> None:
        self.hardware, self._before, self._after = hardware, before, after
        self._tokens = np.array([letters.get(chr(byte), letters["X"]) for byte in range(128)])

    @torch.inference_mode()
    def __call__(self, sequences: Sequence[str], layers: Sequence[int]) -> dict[int, Tensor]:
        """Float32 `[residues, width]` for each layer, for clean sequences of up to CONTEXT residues."""
        framed = [np.r_[self._before, self._tokens[list(sequence.encode())], self._after] for sequence in sequences]
        tokens = np.concatenate(framed).astype(np.int64)
        residues = self.hardware.upload(np.flatnonzero(~np.isin(tokens, self._before + self._after)))
        streams = self._streams(self.hardware.upload(tokens), [len(each) for each in framed])
        return {
            layer: self._final_norm.get(layer, lambda x: x)(x[residues])
            for layer, x in zip(range(1, max(layers) + 1), streams, strict=False)
            if layer in layers
        }

    @abstractmethod
    def _streams(self, tokens: Tensor, lengths: list[int]) -> Iterator[Tensor]:
        """The residual stream after each block. It is one tensor, updated in place."""
