"""The backbone's hidden states for a training set, cached on disk because they take an hour."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from plmsearch.model.backbone import Backbone
from plmsearch.proteins.records import batched
from plmsearch.runtime.files import atomic_write, raise_open_file_limit
from plmsearch.runtime.progress import progress
from plmsearch_embedder.backbones.encoder import Encoder
from plmsearch_embedder.backbones.loading import hidden_states, load_encoder
from plmsearch_embedder.hardware import Hardware

CHUNK_RESIDUES = 20_000  # the work that an interruption can lose


class States:
    """`states[sequence]` is `[residues, layers * width]`, read from the cache when it is asked for."""

    def __init__(self, backbone: Backbone, layers: Sequence[int], hardware: Hardware, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        raise_open_file_limit()
        self._backbone, self._layers, self._folder = backbone, layers, folder
        self._model = cache(lambda: load_encoder(backbone, max(layers), hardware))
        self._parts: dict[str, tuple[NDArray[np.float16], ...]] = {}

    def add(self, sequences: Sequence[str]) -> None:
        chunks = batched(sequences, CHUNK_RESIDUES, len)
        for chunk in progress(chunks, "embedding", sum(map(len, sequences)), lambda chunk: sum(map(len, chunk))):
            key = hashlib.sha256(repr((self._backbone, chunk)).encode()).hexdigest()[:20]
            paths = {layer: self._folder / f"{key}-{layer}.npy" for layer in self._layers}
            if not all(path.exists() for path in paths.values()):
                _embed(self._model(), chunk, paths)
            cuts = np.cumsum([len(sequence) for sequence in chunk])[:-1]
            arrays = (np.asarray(np.load(path, mmap_mode="r")) for path in paths.values())
            self._parts.update(zip(chunk, zip(*(np.split(array, cuts) for array in arrays), strict=True), strict=True))

    def __getitem__(self, sequence: str) -> torch.Tensor:
        return torch.from_numpy(np.concatenate(self._parts[sequence], axis=1)).float()


def _embed(encoder: Encoder, sequences: Sequence[str], paths: dict[int, Path]) -> None:
    states = torch.cat([own.half() for own in hidden_states(encoder, sequences, list(paths))])
    for path, layer in zip(paths.values(), states.unbind(1), strict=True):
        with atomic_write(path) as partial, partial.open("wb") as file:
            np.save(file, layer.contiguous().numpy())
