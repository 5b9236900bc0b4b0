"""This module runs the encoder of ProtT5 (Elnaggar et al., IEEE TPAMI 44:7112, 2022)."""

import math
from collections.abc import Callable, Iterator

import torch
from sentencepiece import SentencePieceProcessor
from torch import Tensor
from torch.nn import functional

from plmsearch.errors import InputError
from plmsearch.model.backbone import VOCABULARY, Backbone, Config
from plmsearch_embedder.backbones.checkpoint import Checkpoint, Weights
from plmsearch_embedder.backbones.encoder import CONTEXT, Encoder
from plmsearch_embedder.backbones.linear import Dense, Linear
from plmsearch_embedder.hardware import Hardware

LETTERS = "ACDEFGHIKLMNPQRSTVWYX"  # it was trained with X for every other
POSITION_COUNT = CONTEXT + 2  # one more than is needed: the fused GPU kernel copies a mask unless 8 divides its strides


class ProtT5(Encoder):
    """This encoder runs the first `depth` blocks of ProtT5."""

    def __init__(self, backbone: Backbone, config: Config, depth: int, hardware: Hardware) -> None:
        vocabulary = SentencePieceProcessor(str(backbone.file(VOCABULARY)))
        letters = {letter: vocabulary.piece_to_id(f"▁{letter}") for letter in LETTERS}
        if vocabulary.unk_id() in letters.values() or config.get("feed_forward_proj", "relu") != "relu":
            raise InputError(f"{backbone.source} is a T5 model, but not ProtT5")
        super().__init__(config, hardware, letters, before=[], after=[vocabulary.eos_id()])
        checkpoint = Checkpoint(backbone, hardware.device)
        self.width = config["d_model"]
        self._embeddings = checkpoint.read("shared.weight")
        self._blocks = [_Block(checkpoint.under(f"encoder.block.{i}.layer."), config, hardware) for i in range(depth)]
        self._last_norm = _read_norm(checkpoint.read, "encoder.final_layer_norm", config)
        self._position_bias = _read_position_bias(checkpoint, config).to(hardware.float_type)

    def _run_blocks(self, tokens: Tensor, lengths: list[int]) -> Iterator[Tensor]:
        stream = self._embeddings[tokens]
        for block in self._blocks:
            block.update(stream, lengths, self._position_bias)
            yield stream

    def _normalise_last_layer(self, states: Tensor) -> Tensor:
        return self._last_norm(states)


class _Block:
    """One transformer block: attention, and then a feed-forward network."""

    def __init__(self, weights: Weights, config: Config, hardware: Hardware) -> None:
        def read_linear(*names: str) -> Linear:
            weight = torch.cat([weights(f"{name}.weight") for name in names])
            return hardware.linear(Dense(weight, weight.new_zeros(len(weight))))

        self._attention_norm = _read_norm(weights, "0.layer_norm", config)
        self._qkv = read_linear("0.SelfAttention.q", "0.SelfAttention.k", "0.SelfAttention.v")
        self._mix_heads = read_linear("0.SelfAttention.o")
        self._feed_norm = _read_norm(weights, "1.layer_norm", config)
        self._expand = read_linear("1.DenseReluDense.wi")
        self._contract = read_linear("1.DenseReluDense.wo")

    def update(self, stream: Tensor, lengths: list[int], position_bias: Tensor) -> None:
        """Add the block's two contributions to the residual stream, in place."""
        head_count = len(position_bias)
        qkv = self._qkv(self._attention_norm(stream)).unflatten(1, (3, head_count, -1))
        attended = [_attend(sequence_qkv, position_bias) for sequence_qkv in qkv.split(lengths)]
        self._mix_heads(torch.cat(attended), add_to=stream)
        expanded = self._expand(self._feed_norm(stream)).relu_()
        self._contract(expanded, add_to=stream)


def _attend(qkv: Tensor, position_bias: Tensor) -> Tensor:
    """Return `[tokens, heads * head width]` for one sequence's `[tokens, 3, heads, head width]`."""
    queries, keys, values = qkv.permute(1, 2, 0, 3)[:, None]  # torch's fused kernels need a batch dimension
    mask = position_bias[None, :, : len(qkv), : len(qkv)]
    attended = functional.scaled_dot_product_attention(queries, keys, values, mask, scale=1)
    return attended[0].transpose(0, 1).flatten(1)


def _read_norm(weights: Weights, name: str, config: Config) -> Callable[[Tensor], Tensor]:
    weight = weights(f"{name}.weight")
    return lambda x: functional.rms_norm(x, list(weight.shape), weight, config["layer_norm_epsilon"])


def _read_position_bias(checkpoint: Checkpoint, config: Config) -> Tensor:
    """Return what every block adds to its attention logits, as `[heads, query position, key position]`."""
    table = checkpoint.read("encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight")
    buckets = _distance_buckets(len(table), config.get("relative_attention_max_distance", 128))
    return table[buckets.to(table.device)].permute(2, 0, 1).contiguous()


def _distance_buckets(bucket_count: int, max_distance: int) -> Tensor:
    """Return the bucket of each `[query position, key position]`.

    Each direction has half of the buckets: one for each short distance, and then a logarithmic scale.
    """
    per_direction = bucket_count // 2
    exact_count = bucket_count // 4
    positions = torch.arange(POSITION_COUNT)
    offsets = positions - positions[:, None]
    distances = offsets.abs()
    log_fractions = torch.log(distances.clamp(min=1) / exact_count) / math.log(max_distance / exact_count)
    far_buckets = exact_count + (log_fractions * (per_direction - exact_count)).long()
    buckets = torch.where(distances < exact_count, distances, far_buckets.clamp(max=per_direction - 1))
    return torch.where(offsets > 0, buckets + per_direction, buckets)
