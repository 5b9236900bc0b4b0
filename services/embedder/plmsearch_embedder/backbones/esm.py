"""ESM-2 (Lin et al., Science 379:1123, 2023) and ESM-1b (Rives et al., PNAS 118:e2016239118, 2021).

They differ in how they know a residue's position: ESM-2 turns queries and keys, and ESM-1b adds a vector.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from plmsearch.model.backbone import Backbone
from plmsearch_embedder.backbones.attention import Attention, packed_attention
from plmsearch_embedder.backbones.checkpoint import Checkpoint, Weights
from plmsearch_embedder.backbones.encoder import CONTEXT, Encoder
from plmsearch_embedder.backbones.linear import Dense, Norm
from plmsearch_embedder.hardware import Hardware

START, END = 0, 2
TOKENS = {letter: token for token, letter in enumerate("LAGVSERTIDPKQNFYMHWCXBUZO", 4)}
EMBEDDING_SCALE = 0.88  # training masked 12% of the tokens, and inference makes up for it
FIRST_POSITION = 2  # of ESM-1b's table


class Esm(Encoder):
    def __init__(self, backbone: Backbone, depth: int, hardware: Hardware) -> None:
        super().__init__(hardware, TOKENS, [START], [END])
        config, checkpoint = backbone.config(), Checkpoint(backbone, hardware.device)
        heads, epsilon, read = config["num_attention_heads"], config["layer_norm_eps"], checkpoint.under("")
        self.width = config["hidden_size"]

        def norm(name: str) -> Norm:
            return Norm(read(f"{name}.weight"), read(f"{name}.bias"), epsilon)

        scale = EMBEDDING_SCALE if config.get("token_dropout") else 1
        self._embeddings = scale * read("embeddings.word_embeddings.weight")
        self._first_norm = norm("embeddings.layer_norm") if config.get("emb_layer_norm_before") else None
        self._blocks = [_Block(checkpoint.under(f"encoder.layer.{i}."), heads, epsilon, hardware) for i in range(depth)]
        self._final_norm = {config["num_hidden_layers"]: norm("encoder.emb_layer_norm_after").__call__}
        self._positions: Tensor | None = None
        if config.get("position_embedding_type") == "rotary":
            # The checkpoint's frequencies are rounded, and the weights were trained with that rounding.
            frequencies = read(next((name for name in checkpoint.names if name.endswith("inv_freq")), "inv_freq"))
        else:
            self._positions = read("embeddings.position_embeddings.weight")[FIRST_POSITION:]
            frequencies = self._positions.new_zeros(self.width // heads // 2)
        angles = torch.outer(torch.arange(CONTEXT + 2, device=hardware.device), frequencies)
        self._rotations = torch.polar(torch.ones_like(angles), angles)

    def _streams(self, tokens: Tensor, lengths: list[int]) -> Iterator[Tensor]:
        x, attend = self._embeddings[tokens], packed_attention(lengths, self._rotations, self.hardware)
        if self._positions is not None:
            x += torch.cat([self._positions[:length] for length in lengths])
        if self._first_norm:
            x = self._first_norm(x)
        for block in self._blocks:
            block.update(x, attend)
            yield x


class _Block:
    def __init__(self, weights: Weights, heads: int, epsilon: float, hardware: Hardware) -> None:
        def pair(name: str) -> tuple[Tensor, Tensor]:
            return weights(f"{name}.weight"), weights(f"{name}.bias")

        def norm(name: str) -> Norm:
            return Norm(*pair(name), epsilon)

        def interleaved(rows: Tensor) -> Tensor:
            """Rotation pairs a head's two halves. Side by side, the pairs are complex numbers."""
            return torch.unflatten(rows, 0, (heads, 2, -1)).transpose(1, 2).flatten(0, 2)

        parts = zip(*(pair(f"attention.self.{name}") for name in ("query", "key", "value")), strict=True)
        self._heads = heads
        weight, bias = (torch.cat([interleaved(q), interleaved(k), v]) for q, k, v in parts)
        self._qkv = hardware.linear(Dense(weight, bias, norm("attention.LayerNorm")))
        self._mix = hardware.linear(Dense(*pair("attention.output.dense")))
        self._expand = hardware.linear(Dense(*pair("intermediate.dense"), norm("LayerNorm"), gelu=True))
        self._contract = hardware.linear(Dense(*pair("output.dense")))

    def update(self, x: Tensor, attend: Attention) -> None:
        self._mix(attend(self._qkv(x).unflatten(1, (3, self._heads, -1))), add_to=x)
        self._contract(self._expand(x), add_to=x)
