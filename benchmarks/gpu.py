"""This module checks the embedder on a GPU against float32, and times it. Run `python -m benchmarks.gpu`."""

import tempfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import torch
from transformers import EsmConfig, EsmModel

from benchmarks.embedding import compare
from benchmarks.timing import fastest
from plmsearch.model.backbone import Backbone
from plmsearch.model.model import Model
from plmsearch_embedder.backbones.encoder import CONTEXT
from plmsearch_embedder.backbones.esm import TOKENS
from plmsearch_gateway.wiring import Services

SHAPES = {"esm2-150m": (640, 30), "esm2-650m": (1_280, 33)}  # width and depth
VOCABULARY = "<cls>", "<pad>", "<eos>", "<unk>", *TOKENS, ".", "-", "<null_1>", "<mask>"
BLOCK_OPERATIONS = 24  # a block's linear layers do this many for a residue, times the square of the width
MATRIX_SIZE = 8_192  # large enough for a product to keep a whole GPU busy
PRODUCT_COUNT = 20


@click.command()
@click.option("--real", is_flag=True, help="Use the backbones' own weights.")
@click.option("--device", default="cuda")
@click.option("--proteins", default=2_000, help="How many random proteins to embed.")
def main(real: bool, device: str, proteins: int) -> None:
    """Check and time backbones that have the shipped models' shapes and random weights, and so need no download."""
    sequences = _random_sequences(proteins)
    for name, (width, depth) in SHAPES.items():
        model = Model.load(name)
        with tempfile.TemporaryDirectory() as folder:
            if not real:
                model = replace(model, backbone=_random_backbone(Path(folder), width, depth))
            with Services([model], device=device) as services:
                residue_rate = compare(services.embedder, model, sequences)
        operation_rate = residue_rate * BLOCK_OPERATIONS * width**2 * max(model.layers)
        share = "" if device == "cpu" else f", {operation_rate / _peak_operation_rate(device):.0%} of the card's rate"
        print(f"  {operation_rate / 1e12:.1f} TFLOP/s in linear layers{share}")


def _random_sequences(count: int) -> list[str]:
    """Return sequences whose lengths are about those of a bacterium's proteins."""
    rng = np.random.default_rng(0)
    lengths = rng.gamma(2.5, 125, count).clip(30, CONTEXT).astype(int)
    amino_acids = list(TOKENS)[:20]
    return ["".join(rng.choice(amino_acids, length)) for length in lengths]


def _random_backbone(folder: Path, width: int, depth: int) -> Backbone:
    config = EsmConfig(
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=depth,
        num_attention_heads=20,
        vocab_size=len(VOCABULARY),
        pad_token_id=VOCABULARY.index("<pad>"),
        mask_token_id=VOCABULARY.index("<mask>"),
        token_dropout=True,
        position_embedding_type="rotary",
    )
    EsmModel(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY))
    return Backbone(str(folder))


def _peak_operation_rate(device: str) -> float:
    """Return the operations a second that a GPU reaches in products of large float16 matrices."""
    matrix = torch.randn(MATRIX_SIZE, MATRIX_SIZE, dtype=torch.half, device=device)

    def multiply() -> None:
        for _ in range(PRODUCT_COUNT):
            torch.matmul(matrix, matrix)
        torch.cuda.synchronize(device)

    (seconds,) = fastest(multiply, rounds=3)
    return PRODUCT_COUNT * 2 * MATRIX_SIZE**3 / seconds


if __name__ == "__main__":
    main()
