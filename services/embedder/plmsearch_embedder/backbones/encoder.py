"""This module holds what all protein language models share: they run on sequences packed end to end, unpadded."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from plmsearch.model.backbone import Config, count_layers
from plmsearch_embedder.hardware import Hardware

CONTEXT = 1_022  # the longest sequence that ESM was trained on


class Encoder(ABC):
    """An encoder turns sequences into hidden states.

    Layer n is the residual stream after n blocks. The model's very last layer is normalised, as is usual.

    Parameters
    ----------
    config
        The backbone's configuration.
    hardware
        Where the model runs.
    letters
        The token of each amino acid. That of X stands for any other.
    before, after
        The tokens that the model expects on either side of a sequence.

    Attributes
    ----------
    width
        The number of states that a layer has for each residue.
    """

    width: int

    def __init__(
        self, config: Config, hardware: Hardware, letters: Mapping[str, int], before: list[int], after: list[int]
    ) -> None:
        self.hardware = hardware
        self._last_layer = count_layers(config)
        self._before = before
        self._after = after
        self._token_of_byte = np.array([letters.get(chr(byte), letters["X"]) for byte in range(128)])

    @torch.inference_mode()
    def __call__(self, sequences: Sequence[str], layers: Sequence[int]) -> dict[int, Tensor]:
        """Return float32 `[residues, width]` for each of `layers`, given clean sequences of up to CONTEXT residues."""
        tokenised = [self._tokenise(sequence) for sequence in sequences]
        tokens = np.concatenate(tokenised)
        is_residue = ~np.isin(tokens, self._before + self._after)
        residue_rows = self.hardware.upload(np.flatnonzero(is_residue))
        streams = self._run_blocks(self.hardware.upload(tokens), list(map(len, tokenised)))
        states = {}
        for layer, stream in enumerate(islice(streams, max(layers)), 1):
            if layer in layers:
                states[layer] = stream[residue_rows]
        if self._last_layer in states:
            states[self._last_layer] = self._normalise_last_layer(states[self._last_layer])
        return states

    def _tokenise(self, sequence: str) -> NDArray[np.int64]:
        residue_tokens = self._token_of_byte[list(sequence.encode())]
        return np.concatenate([self._before, residue_tokens, self._after]).astype(np.int64)

    @abstractmethod
    def _run_blocks(self, tokens: Tensor, lengths: list[int]) -> Iterator[Tensor]:
        """Yield the residual stream after each block. It may be one tensor, updated in place.

        `tokens` holds the sequences end to end, and `lengths` the number of tokens in each.
        """

    @abstractmethod
    def _normalise_last_layer(self, states: Tensor) -> Tensor:
        """Apply the norm that follows the model's last block."""
