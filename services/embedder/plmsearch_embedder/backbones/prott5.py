"""The encoder of ProtT5 (Elnaggar et al., IEEE TPAMI 44:7112, 2022)."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from sentencepiece import SentencePieceProcessor
from torch import Tensor
from torch.nn import functional

from plmsearch.errors import InputError
from plmsearch.model.backbone import VOCABULARY, Backbone
from plmsearch_embedder.backbones.checkpoint import Checkpoint, Weights
from plmsearch_embedder.backbones.encoder import CONTEXT, Encoder
from plmsearch_embedder.backbones.linear import Dense, Linear
from plmsearch_embedder.hardware import Hardware

LETTERS = "ACDEFGHIKLMNPQRSTVWYX"  # it was trained with X for every other


class ProtT5(Encoder):
    def __init__(self, backbone: Backbone, depth: int, hardware: Hardware) -> None:
        config, vocabulary = backbone.config(), SentencePieceProcessor(str(backbone.file(VOCABULARY)))
        letters = {letter: vocabulary.piece_to_id(f"▁{letter}") for letter in LETTERS}
        if vocabulary.unk_id() in letters.values() or config.get("feed_forward_proj", "relu") != "relu":
            raise InputError(f"{backbone.source} is a T5 model, but not ProtT5")
        super().__init__(hardware, letters, [], [vocabulary.eos_id()])
        under = Checkpoint(backbone, hardware.device).under
        self.width, self._embeddings = config["d_model"], under("shared.")("weight")
        self._blocks = [_Block(under(f"encoder.block.{i}.layer."), config, hardware) for i in range(depth)]
        self._final_norm = {config["num_layers"]: _norm(under("encoder.")("final_layer_norm.weight"), config)}
        table = under("encoder.block.0.layer.0.SelfAttention.")("relative_attention_bias.weight")
        buckets = _buckets(len(table), config.get("relative_attention_max_distance", 128))
        self._bias = table[buckets.to(table.device)].permute(2, 0, 1).contiguous()  # [heads, query, key]

    def _streams(self, tokens: Tensor, lengths: list[int]) -> Iterator[Tensor]:
        x = self._embeddings[tokens]
        for block in self._blocks:
            block.update(x, lengths, self._bias)
            yield x


class _Block:
    def __init__(self, weights: Weights, config: dict[str, Any], hardware: Hardware) -> None:
        def linear(*names: str) -> Linear:
            weight = torch.cat([weights(f"{name}.weight") for name in names])
            return hardware.linear(Dense(weight, weight.new_zeros(len(weight))))

        self._attention_norm, self._feed_norm = (_norm(weights(f"{n}.layer_norm.weight"), config) for n in (0, 1))
        self._qkv, self._mix = linear(*(f"0.SelfAttention.{part}" for part in "qkv")), linear("0.SelfAttention.o")
        self._expand, self._contract = linear("1.DenseReluDense.wi"), linear("1.DenseReluDense.wo")

    def update(self, x: Tensor, lengths: list[int], bias: Tensor) -> None:
        attended = []
        for qkv in self._qkv(self._attention_norm(x)).unflatten(1, (3, len(bias), -1)).split(lengths):
            (q, k, v), own = qkv.permute(1, 2, 0, 3), bias[:, : len(qkv), : len(qkv)].to(qkv.dtype)
            attended.append(functional.scaled_dot_product_attention(q, k, v, own, scale=1).transpose(0, 1).flatten(1))
        self._mix(torch.cat(attended), add_to=x)
        self._contract(self._expand(self._feed_norm(x)).relu_(), add_to=x)


def _norm(weight: Tensor, config: dict[str, Any]) -> Callable[[Tensor], Tensor]:
    return lambda x: functional.rms_norm(x, list(weight.shape), weight, config["layer_norm_epsilon"])


def _buckets(count: int, farthest: int) -> Tensor:
    """`[query, key]`. Each direction has half: one for each short distance, and then a logarithmic scale."""
    offsets, half, near = torch.arange(CONTEXT + 1) - torch.arange(CONTEXT + 1)[:, None], count // 2, count // 4
    far = near + (torch.log(offsets.abs().clamp(min=1) / near) / math.log(farthest / near) * (half - near)).long()
    return torch.where(offsets.abs() < near, offsets.abs(), far.clamp(max=half - 1)) + half * (offsets > 0)
