"""A backbone's mean embeddings at many layers, and a model's embeddings from the same pass. Both are kept on disk."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file

from plmsearch.contracts import EmbeddedProtein, Embedding
from plmsearch.model.backbone import Backbone
from plmsearch.model.model import Model
from plmsearch.proteins.records import batched
from plmsearch.runtime.files import atomic_write
from plmsearch.runtime.progress import progress
from plmsearch_embedder.backbones.encoder import Encoder
from plmsearch_embedder.backbones.loading import hidden_states, load_encoder
from plmsearch_embedder.hardware import Hardware
from plmsearch_embedder.heads import Heads
from plmsearch_embedder.summary import embed_states
from plmsearch_lab.data.states import CHUNK_RESIDUES


class Embeddings:
    """`model` must have this backbone, and its layers must be among these, which are in order."""

    def __init__(
        self,
        sequences: Sequence[str],
        backbone: Backbone,
        layers: Sequence[int],
        model: Model | None,
        hardware: Hardware,
        folder: Path,
    ) -> None:
        self._sequences, self._layers, self._model = sequences, layers, model
        self._paths: list[Path] = []
        encoder = cache(lambda: load_encoder(backbone, max(layers), hardware))
        chunks, total = batched(sequences, CHUNK_RESIDUES, len), sum(map(len, sequences))
        for chunk in progress(chunks, f"embedding with {backbone.source}", total, lambda chunk: sum(map(len, chunk))):
            key = backbone, layers, model and model.fingerprint, hardware.precision, chunk
            self._paths.append(folder / f"means-{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}.safetensors")
            if not self._paths[-1].exists():
                with atomic_write(self._paths[-1]) as partial:
                    save_file(self._embed(encoder(), chunk), partial)

    def means(self, layer: int) -> NDArray[np.float32]:
        return self._read(f"layer {layer}")

    def proteins(self) -> list[EmbeddedProtein]:
        """As the model embeds them."""
        codes = np.split(self._read("codes"), np.cumsum([len(sequence) for sequence in self._sequences])[:-1])
        vectors = np.split(self._read("vectors"), self._read("vector counts").cumsum()[:-1])
        return list(map(EmbeddedProtein, self._sequences, map(Embedding, codes, vectors)))

    def _read(self, name: str) -> NDArray[Any]:
        return np.concatenate([safe_open(path, "np").get_tensor(name) for path in self._paths])

    def _embed(self, encoder: Encoder, sequences: list[str]) -> dict[str, NDArray[Any]]:
        model, means, embeddings = self._model, [], []
        heads = model and Heads.from_weights(model.heads)
        for sequence, states in zip(sequences, hidden_states(encoder, sequences, self._layers), strict=True):
            means.append(states.mean(dim=0).numpy())
            if model and heads:
                read = states[:, [self._layers.index(layer) for layer in model.layers]].flatten(1)
                embeddings.append(embed_states(heads, sequence, read, model.window))
        arrays = {f"layer {layer}": own for layer, own in zip(self._layers, np.stack(means, axis=1), strict=True)}
        if embeddings:
            arrays |= {
                name: np.concatenate([getattr(each, name) for each in embeddings]) for name in ("codes", "vectors")
            }
            arrays["vector counts"] = np.array([len(each.vectors) for each in embeddings])
        return arrays
