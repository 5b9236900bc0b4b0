"""The embedder beside `transformers` with length-sorted batches, on the same device."""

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

AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+f16c",
}
CPU_BATCH, GPU_BATCH = 4, 64  # sequences; on two cores, larger batches lose more to padding than they gain
CHECKED = 32  # sequences
LEAST_MEAN_COSINE = 0.999


def run(work: Work) -> None:
    compare(work.local.embedder, work.local.models[0], [each for each in work.shuffled() if len(each) <= CONTEXT][:32])


def with_avx2(work: Work) -> None:
    subprocess.run(
        [sys.executable, "-m", "benchmarks", work.data, work.folder, "embed"], env=os.environ | AVX2, check=True
    )


def compare(embedder: Embedder, model: Model, sequences: list[str]) -> float:
    """Gives our residues a second. `transformers` runs in float32 on a CPU, and in bfloat16 on a GPU."""
    embedder.warm()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    hardware, source, residues = embedder.hardware, model.backbone.file("config.json").parent, sum(map(len, sequences))
    reference = transformers.EsmModel.from_pretrained(source, add_pooling_layer=False, attn_implementation="sdpa")
    reference, tokenizer = (
        reference.to(hardware.device),
        transformers.EsmTokenizer(str(model.backbone.file("vocab.txt"))),
    )

    @torch.inference_mode()
    def theirs(batch: list[str]) -> tuple[torch.Tensor, ...]:
        return reference(
            **tokenizer(batch, padding=True, return_tensors="pt").to(hardware.device), output_hidden_states=True
        ).hidden_states

    def plain() -> None:
        for batch in batched(sorted(sequences, key=len), GPU_BATCH if hardware.is_gpu else CPU_BATCH, lambda _: 1):
            theirs(batch)[-1].mean(dim=1).cpu()

    encoder, checked = load_encoder(model.backbone, max(model.layers), hardware), sequences[:CHECKED]
    cosines = torch.cat(
        [
            torch.cosine_similarity(
                ours, torch.stack(theirs([sequence]), dim=2)[0, 1:-1, list(model.layers)].cpu(), dim=2
            )
            for sequence, ours in zip(checked, hidden_states(encoder, checked, model.layers), strict=True)
        ]
    )
    if hardware.is_gpu:
        reference.bfloat16()
    slow, fast = fastest(plain, lambda: list(embedder.embed(model.fingerprint, sequences)), rounds=2)
    print(f"Embedding, {model.name}, {hardware.device} in {hardware.precision}, {residues:,} residues")
    print(f"  transformers  {residues / slow:10,.0f} residues/s")
    print(f"  plmsearch     {residues / fast:10,.0f} residues/s  {slow / fast:5.1f}x")
    print(f"  cosine to float32: mean {cosines.mean():.5f}, least {cosines.min():.4f}")
    if not cosines.mean() >= LEAST_MEAN_COSINE:
        sys.exit("the states differ from their reference")
    return residues / fast
