"""This module runs ESM-2 (Lin et al., Science 379:1123, 2023) and ESM-1b (Rives et al., PNAS 118:e2016239118, 2021).

They differ in how they know a residue's position: ESM-2 turns queries and keys, and ESM-1b adds a vector.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from plmsearch.model.backbone import Backbone, Config
from plmsearch_embedder.backbones.attention import Attention, packed_attention
from plmsearch_embedder.backbones.checkpoint import Checkpoint, Weights
from plmsearch_embedder.backbones.encoder import CONTEXT, Encoder
from plmsearch_embedder.backbones.linear import Dense, Norm
from plmsearch_embedder.hardware import Hardware

START_TOKEN = 0
END_TOKEN = 2
TOKENS = {letter: token for token, letter in enumerate("LAGVSERTIDPKQNFYMHWCXBUZO", 4)}
EMBEDDING_SCALE = 0.88  # training masked 12% of the tokens, and inference makes up for it
FIRST_POSITION = 2  # the row of ESM-1b's table that the start token takes


class Esm(Encoder):
    """This encoder runs the first `depth` blocks of ESM-2 or ESM-1b."""

    def __init__(self, backbone: Backbone, config: Config, depth: int, hardware: Hardware) -> None:
        super().__init__(config, hardware, TOKENS, before=[START_TOKEN], after=[END_TOKEN])
        checkpoint = Checkpoint(backbone, hardware.device)
        self.width = config["hidden_size"]

        scale = EMBEDDING_SCALE if config.get("token_dropout") else 1
        self._embeddings = scale * checkpoint.read("embeddings.word_embeddings.weight")
        self._first_norm: Norm | None = None
        if config.get("emb_layer_norm_before"):
            self._first_norm = _read_norm(checkpoint.read, "embeddings.layer_norm", config)
        self._blocks = [_Block(checkpoint.under(f"encoder.layer.{i}."), config, hardware) for i in range(depth)]
        self._last_norm = _read_norm(checkpoint.read, "encoder.emb_layer_norm_after", config)

        self._positions: Tensor | None = None
        if config.get("position_embedding_type") == "rotary":
            frequencies = _read_frequencies(checkpoint)
        else:
            self._positions = checkpoint.read("embeddings.position_embeddings.weight")[FIRST_POSITION:]
            head_width = self.width // config["num_attention_heads"]
            frequencies = self._positions.new_zeros(head_width // 2)  # so that nothing is turned
        angles = torch.outer(torch.arange(CONTEXT + 2, device=hardware.device), frequencies)
        self._rotations = torch.polar(torch.ones_like(angles), angles)

    def _run_blocks(self, tokens: Tensor, lengths: list[int]) -> Iterator[Tensor]:
        stream = self._embeddings[tokens]
        if self._positions is not None:
            stream += torch.cat([self._positions[:length] for length in lengths])
        if self._first_norm:
            stream = self._first_norm(stream)
        attend = packed_attention(lengths, self._rotations, self.hardware)
        for block in self._blocks:
            block.update(stream, attend)
            yield stream

    def _normalise_last_layer(self, states: Tensor) -> Tensor:
        return self._last_norm(states)


class _Block:
    """One transformer block: attention, and then a feed-forward network."""

    def __init__(self, weights: Weights, config: Config, hardware: Hardware) -> None:
        self._head_count = config["num_attention_heads"]
        attention_norm = _read_norm(weights, "attention.LayerNorm", config)
        qkv_weight = _read_qkv(weights, "weight", self._head_count)
        qkv_bias = _read_qkv(weights, "bias", self._head_count)
        self._qkv = hardware.linear(Dense(qkv_weight, qkv_bias, attention_norm))
        self._mix_heads = hardware.linear(Dense(*_read_layer(weights, "attention.output.dense")))
        feed_norm = _read_norm(weights, "LayerNorm", config)
        self._expand = hardware.linear(Dense(*_read_layer(weights, "intermediate.dense"), feed_norm, gelu=True))
        self._contract = hardware.linear(Dense(*_read_layer(weights, "output.dense")))

    def update(self, stream: Tensor, attend: Attention) -> None:
        """Add the block's two contributions to the residual stream, in place."""
        attended = attend(self._qkv(stream).unflatten(1, (3, self._head_count, -1)))
        self._mix_heads(attended, add_to=stream)
        self._contract(self._expand(stream), add_to=stream)


def _read_layer(weights: Weights, name: str) -> tuple[Tensor, Tensor]:
    return weights(f"{name}.weight"), weights(f"{name}.bias")


def _read_norm(weights: Weights, name: str, config: Config) -> Norm:
    return Norm(*_read_layer(weights, name), config["layer_norm_eps"])


def _read_qkv(weights: Weights, part: str, head_count: int) -> Tensor:
    """Return the "weight" or the "bias" of one layer that makes the queries, the keys and the values."""
    query = _interleave_halves(weights(f"attention.self.query.{part}"), head_count)
    key = _interleave_halves(weights(f"attention.self.key.{part}"), head_count)
    return torch.cat([query, key, weights(f"attention.self.value.{part}")])


def _interleave_halves(rows: Tensor, head_count: int) -> Tensor:
    """Interleave each head's two halves, which rotation pairs. Side by side, the pairs are complex numbers."""
    return torch.unflatten(rows, 0, (head_count, 2, -1)).transpose(1, 2).flatten(0, 2)


def _read_frequencies(checkpoint: Checkpoint) -> Tensor:
    """Return the stored frequencies of rotation. They are rounded, and the weights were trained with that rounding."""
    names = [name for name in checkpoint.names if name.endswith("inv_freq")]
    return checkpoint.read(names[0] if names else "inv_freq")
