"""Linear layers in 8-bit or 16-bit integers, with what comes before and after them in the same pass.

A processor multiplies four times as many int8 as float32 in a cycle, or twice as many int16. A few
of a transformer's activations are far larger than the rest, and would leave those no bits. So each
input is first weighted by the size of its column of weights, and then mixed with its neighbours by a
Hadamard transform, which the weights undo (Ashkboos et al., QuaRot, 2024).

Every row has its own scale and the sums are exact, so a row's result never depends on its batch.
"""

from typing import Any

import numpy as np
import torch
from numba import njit, prange
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.simd import REGISTER_LANES, add_dot_words, convert, exp2, hadamard, load, maximum, repeat, store
from plmsearch_embedder.backbones.linear import Dense

ROW_LENGTH = 46_000.0  # sqrt(2^31) is 46,341, so by Cauchy-Schwarz no sum overflows; the rest is for rounding
MIXED = 32  # inputs in one Hadamard transform; 128 is no more accurate
TILE_ROWS, TILE_COLUMNS = 6, 64 if REGISTER_LANES == 16 else 16  # the sums take three quarters of the registers
BLOCK_ROWS = 16 * TILE_ROWS  # these rows stay in the L2 cache while the weights stream past
BYTE_OFFSET = 128  # the processor multiplies unsigned bytes by signed ones

Floats = NDArray[np.float32]


class IntegerLinear:
    """Meets `Linear`, in float32."""

    def __init__(self, dense: Dense, dtype: torch.dtype) -> None:
        self._gelu, self._dtype, (self._outputs, inputs) = dense.gelu, dtype, dense.weight.shape
        self._epsilon, weight, bias = -1.0, dense.weight, dense.bias
        gains = torch.ones(inputs)
        if dense.norm:
            self._epsilon, gains, bias = dense.norm.epsilon, dense.norm.weight, bias + weight @ dense.norm.bias
        sizes = torch.from_numpy(np.einsum("ij,ij->j", weight, weight)).sqrt().clamp(min=1e-8)
        self._gains = (gains * sizes / MIXED).numpy()

        columns = self._outputs + -self._outputs % TILE_COLUMNS
        rows, self._scales = self._quantised(weight, (1 / sizes).numpy(), -1.0, columns, offset=0)
        self._offset = BYTE_OFFSET if dtype == torch.int8 else 0
        self._starts = -self._offset * rows.numpy().sum(axis=1, dtype=np.int32)
        self._panels = rows.view(torch.int32).unflatten(0, (-1, TILE_COLUMNS)).transpose(1, 2).contiguous().numpy()
        self._bias = functional.pad(bias, (0, columns - self._outputs)).numpy()

    def __call__(self, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        rows, scales = self._quantised(x, self._gains, self._epsilon, len(x) + -len(x) % TILE_ROWS, self._offset)
        in_place = add_to is not None and self._outputs == len(self._bias)
        out = add_to if add_to is not None and in_place else torch.empty(len(x), len(self._bias))
        weights = self._panels, self._starts, self._scales, self._bias
        _multiply(rows.numpy(), scales, *weights, self._gelu, in_place, out.numpy())
        out = out[:, : self._outputs]
        return out if add_to is None or in_place else add_to.add_(out)

    def _quantised(self, x: Tensor, gains: Floats, epsilon: float, count: int, offset: int) -> tuple[Tensor, Floats]:
        """Integer rows, padded to `count`, and the factor that restores each."""
        # torch aligns its memory to cache lines, and numpy does not.
        rows = torch.empty(count, len(gains) + -len(gains) % MIXED, dtype=self._dtype)
        rows[len(x) :] = 0
        largest = torch.iinfo(self._dtype).max
        return rows, _quantise(x.contiguous().numpy(), gains, epsilon, largest, offset, rows.numpy())


@kernel(parallel=True, fastmath=True)
def _quantise(x: Floats, gains: Floats, epsilon: float, largest: int, offset: int, rows: NDArray[Any]) -> Floats:
    """With an `epsilon` of zero or more, each row is first standardised."""
    count, width = x.shape
    scales = np.zeros(len(rows), np.float32)
    for first in prange((count + TILE_ROWS - 1) // TILE_ROWS):
        mixed = np.zeros(rows.shape[1], np.float32)
        bits = mixed.view(np.int32)  # magnitudes order as their bits do, and an integer maximum vectorises
        for i in range(first * TILE_ROWS, min(count, (first + 1) * TILE_ROWS)):
            mean, spread, squares, peak = np.float32(0), np.float32(0), np.float32(0), np.int32(0)
            if epsilon >= 0:
                for k in range(width):
                    mean += x[i, k]
                mean /= np.float32(width)
                for k in range(width):
                    spread += (x[i, k] - mean) * (x[i, k] - mean)
            for k in range(width):
                mixed[k] = (x[i, k] - mean) * gains[k]
            mixed[width:] = 0
            for k in range(0, len(mixed), MIXED):
                store(mixed, k, hadamard(load(mixed, k, MIXED)))
            for k in range(len(mixed)):
                squares += mixed[k] * mixed[k]
                peak = max(peak, np.int32(bits[k] & 0x7FFFFFFF))
            scale = max(np.sqrt(squares) / ROW_LENGTH, np.int32(peak).view(np.float32) / largest, 1e-30)
            inverse, shift = np.float32(1 / scale), np.float32(offset)
            for k in range(len(mixed)):
                rows[i, k] = np.int32(np.rint(mixed[k] * inverse + shift))
            scales[i] = scale / np.sqrt(spread / width + epsilon) if epsilon >= 0 else scale
    return scales


@kernel(parallel=True)
def _multiply(
    rows: NDArray[Any],  # [rows, width]
    row_scales: Floats,
    panels: NDArray[np.int32],  # [columns / TILE_COLUMNS, words in a row, TILE_COLUMNS]
    starts: NDArray[np.int32],  # of each column's sums
    column_scales: Floats,
    bias: Floats,
    gelu: bool,
    add: bool,
    out: Floats,
) -> None:
    words, (count, columns), depth = rows.view(np.int32), out.shape, panels.shape[1]
    blocks = (count + BLOCK_ROWS - 1) // BLOCK_ROWS
    for job in prange(blocks * len(panels)):
        panel, block = divmod(np.intp(job), blocks)
        column = panel * TILE_COLUMNS
        for row in range(block * BLOCK_ROWS, min(count, (block + 1) * BLOCK_ROWS), TILE_ROWS):
            s0 = s1 = s2 = s3 = s4 = s5 = load(starts, column, TILE_COLUMNS)
            for k in range(depth):
                weights = load(panels, column * depth + k * TILE_COLUMNS, TILE_COLUMNS)
                s0 = add_dot_words(s0, repeat(words[row, k], TILE_COLUMNS), weights, rows)
                s1 = add_dot_words(s1, repeat(words[row + 1, k], TILE_COLUMNS), weights, rows)
                s2 = add_dot_words(s2, repeat(words[row + 2, k], TILE_COLUMNS), weights, rows)
                s3 = add_dot_words(s3, repeat(words[row + 3, k], TILE_COLUMNS), weights, rows)
                s4 = add_dot_words(s4, repeat(words[row + 4, k], TILE_COLUMNS), weights, rows)
                s5 = add_dot_words(s5, repeat(words[row + 5, k], TILE_COLUMNS), weights, rows)
            for i, sums in enumerate((s0, s1, s2, s3, s4, s5)):
                if row + i < count:
                    at = (row + i) * columns + column
                    scale = load(column_scales, column, TILE_COLUMNS) * repeat(row_scales[row + i], TILE_COLUMNS)
                    result = convert(sums, np.float32) * scale + load(bias, column, TILE_COLUMNS)
                    if gelu:
                        result = _gelu(result)
                    store(out, at, result + load(out, at, TILE_COLUMNS) if add else result)


@njit(inline="always")
def _gelu(x: Any) -> Any:
    """To 1e-6: the normal distribution's tail is two to the power of a polynomial."""
    zero = repeat(np.float32(0), TILE_COLUMNS)
    size = maximum(x, zero - x)
    power = repeat(np.float32(-0.00047331), TILE_COLUMNS)
    for coefficient in (0.00708458, -0.05182742, -0.45999242, -1.15078784, -1.00003763):
        power = power * size + repeat(np.float32(coefficient), TILE_COLUMNS)
    return maximum(x, zero) - size * exp2(power)
