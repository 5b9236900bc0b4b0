"""This module gives a backbone's hidden states for many proteins. They take hours, so they are kept on disk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from plmsearch.model.backbone import Backbone
from plmsearch.proteins.records import batched
from plmsearch.runtime.progress import progress
from plmsearch_embedder.backbones.encoder import Encoder
from plmsearch_embedder.backbones.loading import hidden_states, load_encoder
from plmsearch_embedder.hardware import Hardware
from plmsearch_lab.cache import Arrays, Cache, Entry

CHUNK_RESIDUES = 20_000  # the work that an interruption can lose


class LazyEncoder:
    """A backbone that is loaded only if the cache lacks some of its states."""

    def __init__(self, backbone: Backbone, layers: Sequence[int], hardware: Hardware) -> None:
        self.layers = layers
        self.backbone = backbone
        self._hardware = hardware

    @cached_property
    def fingerprint(self) -> object:
        """What the states of any one layer depend on: the weights, and the precision that they are run in."""
        return self.backbone, self._file_stamps(), self._hardware.precision

    def states(self, sequences: Sequence[str]) -> Iterator[torch.Tensor]:
        """Yield float32 `[residues, layers, width]` for each sequence."""
        return hidden_states(self._encoder, sequences, self.layers)

    @cached_property
    def _encoder(self) -> Encoder:
        return load_encoder(self.backbone, max(self.layers), self._hardware)

    def _file_stamps(self) -> list[tuple[str, int, int]]:
        """Return what shows that a folder's weights were replaced. A hub's weights have a revision instead."""
        if self.backbone.revision:
            return []
        files = sorted(path for path in Path(self.backbone.source).glob("[!.]*") if path.is_file())
        return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


class States:
    """The hidden states of the sequences that were added, which are read from the cache when they are asked for."""

    def __init__(self, encoder: LazyEncoder, cache: Cache) -> None:
        self._encoder = encoder
        self._cache = cache
        self._locations: dict[str, tuple[list[Entry], slice]] = {}  # an entry for each layer, and the rows in it

    @property
    def fingerprint(self) -> object:
        """What the states of a given sequence depend on."""
        return self._encoder, self._encoder.layers

    def add(self, sequences: Sequence[str]) -> None:
        """Run the backbone on these sequences, unless their states are in the cache."""
        for chunk_sequences in in_chunks(sequences, "embedding"):
            chunk = _Chunk(self._encoder, chunk_sequences)
            entries = [self._cache.entry(chunk.layer_states, layer) for layer in self._encoder.layers]
            start = 0
            for sequence in chunk_sequences:
                self._locations[sequence] = entries, slice(start, start + len(sequence))
                start += len(sequence)

    def __getitem__(self, sequence: str) -> torch.Tensor:
        """Return a new float32 `[residues, layers * width]`, with the layers side by side."""
        entries, rows = self._locations[sequence]
        layers = [entry.read("states", rows) for entry in entries]
        return torch.from_numpy(np.concatenate(layers, axis=1)).float()


def in_chunks(sequences: Sequence[str], activity: str) -> Iterator[list[str]]:
    """Yield the sequences in chunks that each make one cache entry, and show the progress."""
    chunks = batched(sequences, CHUNK_RESIDUES, len)
    return progress(chunks, activity, _residue_count(sequences), _residue_count)


def _residue_count(sequences: Sequence[str]) -> int:
    return sum(map(len, sequences))


@dataclass(frozen=True)
class _Chunk:
    """Sequences that go through the backbone once. Each layer is cached apart, so a run on fewer layers reuses them."""

    encoder: LazyEncoder
    sequences: list[str]

    def layer_states(self, layer: int) -> Arrays:
        return {"states": self._states[:, self.encoder.layers.index(layer)].numpy()}

    @cached_property
    def _states(self) -> torch.Tensor:
        return torch.cat([states.half() for states in self.encoder.states(self.sequences)])
