"""This module times the embedder beside `transformers` with batches sorted by length, on the same device."""

import os
import subprocess
import sys

import torch
import transformers

from benchmarks.timing import fastest
from benchmarks.work import Work
from plmsearch.model.model import Model
from plmsearch.proteins.records import batched
from plmsearch_embedder.backbones.encoder import CONTEXT
from plmsearch_embedder.backbones.loading import hidden_states, load_encoder
from plmsearch_embedder.embedder import Embedder
from plmsearch_embedder.hardware import Hardware

AVX2_ENVIRONMENT = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+f16c",
}
CPU_BATCH_SEQUENCES = 4  # on two cores, larger batches lose more to padding than they gain
GPU_BATCH_SEQUENCES = 64
TIMED_SEQUENCES = 32
CHECKED_SEQUENCES = 32
MIN_MEAN_COSINE = 0.999


def run(work: Work) -> None:
    """Time the embedding of E. coli proteins that fit the backbone's context."""
    sequences = [sequence for sequence in work.ecoli_sequences() if len(sequence) <= CONTEXT]
    compare(work.services.embedder, work.model, sequences[:TIMED_SEQUENCES])


def with_avx2(work: Work) -> None:
    """Do the same in a process whose libraries use no instruction newer than AVX2."""
    command = [sys.executable, "-m", "benchmarks", str(work.data), str(work.folder), "embed"]
    subprocess.run(command, env=os.environ | AVX2_ENVIRONMENT, check=True)


def compare(embedder: Embedder, model: Model, sequences: list[str]) -> float:
    """Print both speeds, and return the embedder's residues a second. Exit if the two disagree on the states.

    `transformers` is timed in float32 on a CPU, and in bfloat16 on a GPU.
    """
    embedder.warm()
    hardware = embedder.hardware
    reference = _Reference(model, hardware)
    cosines = _cosines(reference, model, hardware, sequences[:CHECKED_SEQUENCES])
    if hardware.is_gpu:
        reference.network.bfloat16()
    reference_seconds, seconds = fastest(
        lambda: reference.embed(sequences), lambda: list(embedder.embed(model.fingerprint, sequences)), rounds=2
    )

    residue_count = sum(map(len, sequences))
    print(f"Embedding, {model.name}, {hardware.device} in {hardware.precision}, {residue_count:,} residues")
    print(f"  transformers  {residue_count / reference_seconds:10,.0f} residues/s")
    print(f"  plmsearch     {residue_count / seconds:10,.0f} residues/s  {reference_seconds / seconds:5.1f}x")
    print(f"  cosine to float32: mean {cosines.mean():.5f}, least {cosines.min():.4f}")
    if not cosines.mean() >= MIN_MEAN_COSINE:
        sys.exit("the states differ from their reference")
    return residue_count / seconds


class _Reference:
    """A model's backbone as `transformers` runs it."""

    def __init__(self, model: Model, hardware: Hardware) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        folder = model.backbone.file("config.json").parent
        self.network: torch.nn.Module = transformers.EsmModel.from_pretrained(
            folder, add_pooling_layer=False, attn_implementation="sdpa"
        )
        self.network.to(hardware.device)
        self._tokenizer = transformers.EsmTokenizer(str(model.backbone.file("vocab.txt")))
        self._hardware = hardware

    @torch.inference_mode()
    def states(self, batch: list[str]) -> list[torch.Tensor]:
        """Return `[sequences, tokens, width]` for each layer."""
        tokens = self._tokenizer(batch, padding=True, return_tensors="pt").to(self._hardware.device)
        return list(self.network(**tokens, output_hidden_states=True).hidden_states)

    def embed(self, sequences: list[str]) -> None:
        """Compute each sequence's mean state, as a plain program would."""
        batch_size = GPU_BATCH_SEQUENCES if self._hardware.is_gpu else CPU_BATCH_SEQUENCES
        for batch in batched(sorted(sequences, key=len), batch_size, lambda _: 1):
            self.states(batch)[-1].mean(dim=1).cpu()


def _cosines(reference: _Reference, model: Model, hardware: Hardware, sequences: list[str]) -> torch.Tensor:
    """Return the cosine of each residue's state with the reference's, at each layer that the model reads."""
    encoder = load_encoder(model.backbone, max(model.layers), hardware)
    cosines = []
    for sequence, states in zip(sequences, hidden_states(encoder, sequences, model.layers), strict=True):
        token_states = torch.stack(reference.states([sequence]), dim=2)[0]
        expected = token_states[1:-1, list(model.layers)].cpu()
        cosines.append(torch.cosine_similarity(states, expected, dim=2))
    return torch.cat(cosines)
