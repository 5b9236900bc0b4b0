"""Any backbone, and its hidden states with no heads on top."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from plmsearch.errors import InputError
from plmsearch.model.backbone import Backbone
from plmsearch.proteins.records import batched
from plmsearch_embedder.backbones.encoder import Encoder
from plmsearch_embedder.backbones.esm import Esm
from plmsearch_embedder.backbones.prott5 import ProtT5
from plmsearch_embedder.hardware import Hardware
from plmsearch_embedder.pieces import split


def load_encoder(backbone: Backbone, depth: int, hardware: Hardware) -> Encoder:
    """Its first `depth` blocks."""
    if not 1 <= depth <= backbone.depth():
        raise InputError(f"{backbone.source} has layers 1 to {backbone.depth()}")
    encoder = (ProtT5 if backbone.config()["model_type"] == "t5" else Esm)(backbone, depth, hardware)
    hardware.wait()
    return encoder


def hidden_states(encoder: Encoder, sequences: Iterable[str], layers: Sequence[int]) -> Iterator[Tensor]:
    """Float32 `[residues, layers, width]` on the CPU, for sequences of any length."""
    pieces = ((piece, piece is each[-1]) for each in map(split, sequences) for piece in each)
    kept = []
    for batch in batched(pieces, encoder.hardware.token_budget, lambda item: item[0].tokens):
        texts = [piece.sequence for piece, _ in batch]
        states = torch.stack(list(encoder(texts, layers).values()), dim=1).cpu()
        for (piece, last), part in zip(batch, states.split([len(text) for text in texts]), strict=True):
            kept.append(part[piece.kept])
            if last:
                yield torch.cat(kept) if len(kept) > 1 else kept[0]  # a copy of each would fragment the heap
                kept = []
