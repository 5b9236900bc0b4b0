"""Self-attention that keeps each sequence of a packed batch to itself."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from plmsearch_embedder.backbones.integer_attention import STEP, attend_in_integers
from plmsearch_embedder.hardware import Hardware

Attention = Callable[[Tensor], Tensor]  # [tokens, 3, heads, head width] -> [tokens, width]

FLASH_CAPABILITY = (8, 0)


def packed_attention(lengths: Sequence[int], rotations: Tensor, hardware: Hardware) -> Attention:
    """`rotations` is complex `[positions, head width / 2]`, and turns the queries and keys."""
    bounds, device = [0, *accumulate(lengths)], rotations.device
    if hardware.in_integers and 2 * rotations.shape[1] % STEP == 0:
        problem = np.array(bounds), torch.view_as_real(rotations).flatten(1).numpy()
        return lambda qkv: torch.from_numpy(attend_in_integers(qkv.contiguous().numpy(), *problem))
    turns = torch.cat([rotations[:length] for length in lengths])
    is_half = hardware.precision != "float32"
    if not (hardware.is_gpu and is_half and torch.cuda.get_device_capability(device) >= FLASH_CAPABILITY):
        return lambda qkv: attend_one_by_one(rotated(qkv, turns), bounds)
    offsets = torch.tensor(bounds, dtype=torch.int32, device=device)
    return lambda qkv: attend_flash(rotated(qkv, turns), offsets, max(lengths))


def rotated(qkv: Tensor, turns: Tensor) -> Tensor:
    """In place, by way of float32. `turns` has a row for each token."""
    pairs = torch.view_as_complex(qkv[:, :2].float().unflatten(-1, (-1, 2)))
    qkv[:, :2] = torch.view_as_real(pairs * turns[:, None, None]).flatten(-2)
    return qkv


def attend_flash(qkv: Tensor, offsets: Tensor, longest: int) -> Tensor:
    from torch.nn.attention.varlen import varlen_attn  # takes a second to import

    attended = varlen_attn(qkv[:, 0], qkv[:, 1], qkv[:, 2], offsets, offsets, longest, longest)
    assert isinstance(attended, Tensor)
    return attended.flatten(1)


def attend_one_by_one(qkv: Tensor, bounds: Sequence[int]) -> Tensor:
    q, k, v = qkv.permute(1, 2, 0, 3)[:, None]
    parts = [
        functional.scaled_dot_product_attention(q[:, :, a:b], k[:, :, a:b], v[:, :, a:b]) for a, b in pairwise(bounds)
    ]
    return torch.cat(parts, dim=2)[0].transpose(0, 1).flatten(1)
