"""This module runs self-attention so that each sequence of a packed batch attends only to itself.

Throughout, `qkv` holds the queries, keys and values of all tokens, as `[tokens, 3, heads, head width]`.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from plmsearch_embedder.backbones.integer_attention import STEP, attend_in_integers
from plmsearch_embedder.hardware import Hardware

Attention = Callable[[Tensor], Tensor]  # from `qkv` to [tokens, heads * head width]

MIN_FLASH_CAPABILITY = (8, 0)  # Ampere


def packed_attention(lengths: Sequence[int], rotations: Tensor, hardware: Hardware) -> Attention:
    """Return the fastest attention on `hardware` for a batch of sequences with these numbers of tokens.

    `rotations` is complex `[positions, head width / 2]`, and turns the queries and keys by their positions.
    """
    bounds = [0, *accumulate(lengths)]
    head_width = 2 * rotations.shape[1]
    if hardware.in_integers and head_width % STEP == 0:
        bounds_array = np.array(bounds)
        real_rotations = torch.view_as_real(rotations).flatten(1).numpy()
        return lambda qkv: torch.from_numpy(attend_in_integers(qkv.contiguous().numpy(), bounds_array, real_rotations))

    token_rotations = torch.cat([rotations[:length] for length in lengths])
    if _has_flash_attention(hardware):
        device_bounds = torch.tensor(bounds, dtype=torch.int32, device=rotations.device)
        return lambda qkv: attend_flash(_rotate(qkv, token_rotations), device_bounds, max(lengths))
    return lambda qkv: attend_one_by_one(_rotate(qkv, token_rotations), bounds)


def attend_flash(qkv: Tensor, bounds: Tensor, max_length: int) -> Tensor:
    """Attend within every sequence in one GPU kernel. `bounds` has each one's first token, and then the total."""
    from torch.nn.attention.varlen import varlen_attn  # takes a second to import

    attended = varlen_attn(qkv[:, 0], qkv[:, 1], qkv[:, 2], bounds, bounds, max_length, max_length)
    assert isinstance(attended, Tensor)
    return attended.flatten(1)


def attend_one_by_one(qkv: Tensor, bounds: Sequence[int]) -> Tensor:
    """Attend within one sequence at a time. `bounds` has each one's first token, and then the total."""
    by_head = qkv.permute(1, 2, 0, 3)[:, None]  # [3, 1, heads, tokens, head width]
    attended = []
    for start, end in pairwise(bounds):
        queries, keys, values = by_head[:, :, :, start:end]
        attended.append(functional.scaled_dot_product_attention(queries, keys, values))
    return torch.cat(attended, dim=2)[0].transpose(0, 1).flatten(1)


def _has_flash_attention(hardware: Hardware) -> bool:
    if not hardware.is_gpu or hardware.precision == "float32":
        return False
    return torch.cuda.get_device_capability(hardware.device) >= MIN_FLASH_CAPABILITY


def _rotate(qkv: Tensor, token_rotations: Tensor) -> Tensor:
    """Turn the queries and keys in place, by way of float32, and return `qkv`."""
    pairs = torch.view_as_complex(qkv[:, :2].float().unflatten(-1, (-1, 2)))
    qkv[:, :2] = torch.view_as_real(pairs * token_rotations[:, None, None]).flatten(-2)
    return qkv
