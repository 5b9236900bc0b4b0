"""Checks the GPU path against float32 and times it: `python -m benchmarks.gpu`. It needs no data and no model hub.

The backbones have the shapes of the shipped models' and random weights. Add `--real` for their own weights.
"""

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
from plmsearch_embedder.backbones.esm import TOKENS
from plmsearch_gateway.wiring import Services

SHAPES = {"esm2-150m": (640, 30), "esm2-650m": (1_280, 33)}  # width and depth
SQUARE = 8_192


@click.command(help=__doc__)
@click.option("--real", is_flag=True)
@click.option("--device", default="cuda")
@click.option("--proteins", default=2_000)
def main(real: bool, device: str, proteins: int) -> None:
    rng = np.random.default_rng(0)
    lengths = rng.gamma(2.5, 125, proteins).clip(30, 1_022).astype(int)  # about those of a bacterium's
    sequences = ["".join(rng.choice(list(TOKENS)[:20], length)) for length in lengths]
    for name, (width, depth) in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            model = (
                Model.load(name) if real else replace(Model.load(name), backbone=_random(Path(folder), width, depth))
            )
            with Services([model], device=device) as local:
                rate = compare(local.embedder, model, sequences) * 24 * width**2 * max(model.layers)
        peak = f", {rate / _matmul_rate(device):.0%} of the card's rate" if device != "cpu" else ""
        print(f"  {rate / 1e12:.1f} TFLOP/s in linear layers{peak}")


def _random(folder: Path, width: int, depth: int) -> Backbone:
    shape = {
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_hidden_layers": depth,
        "num_attention_heads": 20,
    }
    tokens = {"vocab_size": 33, "pad_token_id": 1, "mask_token_id": 32, "token_dropout": True}
    EsmModel(EsmConfig(**shape, **tokens, position_embedding_type="rotary")).save_pretrained(folder)
    (folder / "vocab.txt").write_text(
        "\n".join(["<cls>", "<pad>", "<eos>", "<unk>", *TOKENS, ".", "-", "<null_1>", "<mask>"])
    )
    return Backbone(str(folder))


def _matmul_rate(device: str) -> float:
    square = torch.randn(SQUARE, SQUARE, dtype=torch.half, device=device)
    (seconds,) = fastest(lambda: [square @ square for _ in range(20)][-1][0, 0].item(), rounds=3)
    return 20 * 2 * SQUARE**3 / seconds


main()
