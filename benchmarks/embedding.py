"""The embedder beside `transformers` in float32 with length-sorted batches, on the same device."""

import numpy as np
import torch
from transformers import AutoTokenizer, EsmModel

from benchmarks.timing import fastest
from plmsearch.model import Model
from plmsearch_embedder.backbones import load_encoder
from plmsearch_gateway.wiring import Local

BATCH = 4  # sequences; on two cores, larger batches lose more to padding than they gain


def run(model: Model, sequences: list[str]) -> bool:
    """Whether every residue is within a cosine of 0.999 of the reference, at every layer used."""
    sequences, residues = sorted(sequences, key=len), sum(map(len, sequences))
    source, revision = model.backbone.source, model.backbone.revision
    tokenizer = AutoTokenizer.from_pretrained(source, revision=revision)
    expected: dict[str, tuple[torch.Tensor, ...]] = {}

    with Local([model]) as local:
        embedder, hardware = local.embedder, local.embedder.hardware
        reference = EsmModel.from_pretrained(source, revision=revision, add_pooling_layer=False).to(hardware.device)

        @torch.inference_mode()
        def plain() -> None:
            for start in range(0, len(sequences), BATCH):
                batch = sequences[start : start + BATCH]
                tokens = tokenizer(batch, padding=True, return_tensors="pt").to(hardware.device)
                states = reference(**tokens, output_hidden_states=True).hidden_states
                for row, sequence in enumerate(batch):
                    expected[sequence] = tuple(states[n][row, 1 : len(sequence) + 1].cpu() for n in model.layers)

        embedder.warm()
        theirs, ours = fastest(plain, lambda: list(embedder.embed(model.fingerprint, sequences)), rounds=2)

    backbone = load_encoder(model.backbone, max(model.layers), hardware)
    cosine = np.min(
        [
            torch.cosine_similarity(found.cpu().double(), wanted.double()).min()
            for sequence in sequences
            for found, wanted in zip(backbone([sequence], model.layers).values(), expected[sequence], strict=True)
        ]
    )
    print(f"Embedding, {model.name}, {hardware.device} in {hardware.precision}, {residues:,} residues")
    print(f"  transformers  {residues / theirs:8,.0f} residues/s")
    print(f"  plmsearch     {residues / ours:8,.0f} residues/s  {theirs / ours:5.1f}x   least cosine {cosine:.6f}")
    return bool(cosine >= 0.999)
