"""This module gives a backbone's mean embeddings at many layers, and a model's embeddings from the same pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import EmbeddedProtein, Embedding
from plmsearch.model.model import Model
from plmsearch_embedder.heads import Heads
from plmsearch_embedder.summary import embed_states
from plmsearch_lab.cache import Arrays, Cache, Entry
from plmsearch_lab.data.states import LazyEncoder, in_chunks


class Embeddings:
    """The embeddings of some sequences, which stay in the cache until they are asked for."""

    def __init__(self, sequences: Sequence[str], entries: list[Entry]) -> None:
        self._sequences = sequences
        self._entries = entries

    @classmethod
    def compute(cls, sequences: Sequence[str], encoder: LazyEncoder, model: Model | None, cache: Cache) -> "Embeddings":
        """Embed whatever the cache lacks. A model must have the encoder's backbone, and read only its layers."""
        chunks = in_chunks(sequences, f"embedding with {encoder.backbone.source}")
        return cls(sequences, [cache.entry(_embeddings, chunk, encoder, encoder.layers, model) for chunk in chunks])

    def means(self, layer: int) -> NDArray[np.float32]:
        """Return the mean of each protein's states at a layer, as `[proteins, width]`."""
        return self._read(f"layer {layer}")

    def proteins(self) -> list[EmbeddedProtein]:
        """Return the proteins as the model embeds them."""
        code_ends = np.cumsum([len(sequence) for sequence in self._sequences])
        vector_ends = self._read("vector counts").cumsum()
        codes = np.split(self._read("codes"), code_ends[:-1])
        vectors = np.split(self._read("vectors"), vector_ends[:-1])
        return list(map(EmbeddedProtein, self._sequences, map(Embedding, codes, vectors)))

    def _read(self, name: str) -> NDArray[Any]:
        return np.concatenate([entry.read(name) for entry in self._entries])


def _embeddings(sequences: list[str], encoder: LazyEncoder, layers: Sequence[int], model: Model | None) -> Arrays:
    """Return each layer's means and, if there is a model, the proteins' codes and vectors end to end."""
    heads = Heads.from_weights(model.heads) if model else None
    means = []
    embeddings = []
    for sequence, states in zip(sequences, encoder.states(sequences), strict=True):
        means.append(states.mean(dim=0).numpy())
        if model and heads:
            model_states = states[:, [layers.index(layer) for layer in model.layers]].flatten(1)
            embeddings.append(embed_states(heads, sequence, model_states))

    means_by_layer = np.stack(means, axis=1)
    arrays = {f"layer {layer}": means_by_layer[index] for index, layer in enumerate(layers)}
    if embeddings:
        arrays["codes"] = np.concatenate([embedding.codes for embedding in embeddings])
        arrays["vectors"] = np.concatenate([embedding.vectors for embedding in embeddings])
        arrays["vector counts"] = np.array([len(embedding.vectors) for embedding in embeddings])
    return arrays
