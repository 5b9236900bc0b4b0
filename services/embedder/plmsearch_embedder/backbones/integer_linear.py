"""This module runs linear layers in 8-bit or 16-bit integers, with their norm and activation in the same pass.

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

# The greatest Euclidean length of an integer row. sqrt(2^31) is 46,341, so by Cauchy-Schwarz no sum overflows.
# The difference is room for rounding.
MAX_ROW_LENGTH = 46_000.0
HADAMARD_WIDTH = 32  # the inputs that one transform mixes; 128 is no more accurate
TILE_ROWS = 6  # a tile is the part of the product that is summed in registers
TILE_COLUMNS = 64 if REGISTER_LANES == 16 else 16  # a tile's sums then take three quarters of the registers
BLOCK_ROWS = 16 * TILE_ROWS  # these rows stay in the L2 cache while the weights stream past
BYTE_OFFSET = 128  # added to int8 inputs, as the processor multiplies unsigned bytes by signed ones
NO_NORM = -1.0  # takes the place of a norm's epsilon, where rows are not to be standardised

Floats = NDArray[np.float32]
Integers = NDArray[np.signedinteger[Any]]  # int8 or int16


class IntegerLinear:
    """A `Linear` that takes and returns float32, and multiplies in `dtype`, which is int8 or int16."""

    def __init__(self, dense: Dense, dtype: torch.dtype) -> None:
        self._gelu = dense.gelu
        self._dtype = dtype
        self._offset = BYTE_OFFSET if dtype == torch.int8 else 0
        weight = dense.weight
        self._outputs, inputs = weight.shape
        padded_outputs = _round_up(self._outputs, TILE_COLUMNS)

        if dense.norm:  # its weight and bias are folded into ours, so the kernel has only to standardise
            self._epsilon = dense.norm.epsilon
            gains = dense.norm.weight
            bias = dense.bias + weight @ dense.norm.bias
        else:
            self._epsilon = NO_NORM
            gains = torch.ones(inputs)
            bias = dense.bias
        self._bias = functional.pad(bias, (0, padded_outputs - self._outputs)).numpy()

        column_sizes = torch.from_numpy(np.einsum("ij,ij->j", weight, weight)).sqrt().clamp(min=1e-8)
        self._gains = (gains * column_sizes / HADAMARD_WIDTH).numpy()
        rows, self._scales = self._quantise(weight, (1 / column_sizes).numpy(), NO_NORM, padded_outputs, offset=0)
        self._initial_sums = -self._offset * rows.numpy().sum(axis=1, dtype=np.int32)  # these cancel the offset
        self._panels = rows.view(torch.int32).unflatten(0, (-1, TILE_COLUMNS)).transpose(1, 2).contiguous().numpy()

    def __call__(self, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        padded_outputs = len(self._bias)
        if add_to is not None and padded_outputs == self._outputs:
            self._apply(x, add_to, add=True)
            return add_to
        padded = torch.empty(len(x), padded_outputs)
        self._apply(x, padded, add=False)
        result = padded[:, : self._outputs]
        return result if add_to is None else add_to.add_(result)

    def _apply(self, x: Tensor, out: Tensor, *, add: bool) -> None:
        """Write the layer's result to `out`, or add it to what is there. `out` has whole tiles of columns."""
        rows, scales = self._quantise(x, self._gains, self._epsilon, _round_up(len(x), TILE_ROWS), self._offset)
        weights = self._panels, self._initial_sums, self._scales, self._bias
        _multiply(rows.numpy(), scales, *weights, self._gelu, add, out.numpy())

    def _quantise(self, x: Tensor, gains: Floats, epsilon: float, row_count: int, offset: int) -> tuple[Tensor, Floats]:
        """Return `x` as integers, padded with zeros to `row_count` rows, and the factor that restores each row."""
        # torch aligns its memory to cache lines, and numpy does not.
        rows = torch.empty(row_count, _round_up(len(gains), HADAMARD_WIDTH), dtype=self._dtype)
        rows[len(x) :] = 0
        max_integer = torch.iinfo(self._dtype).max
        scales = _quantise_rows(x.contiguous().numpy(), gains, epsilon, max_integer, offset, rows.numpy())
        return rows, scales


def _round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


@kernel(parallel=True, fastmath=True)
def _quantise_rows(x: Floats, gains: Floats, epsilon: float, max_integer: int, offset: int, rows: Integers) -> Floats:
    """Fill `rows` with the rows of `x`, weighted by `gains`, mixed and rounded. Return the factor that restores each.

    Unless `epsilon` is NO_NORM, each row is standardised too.
    """
    row_count, width = x.shape
    scales = np.zeros(len(rows), np.float32)
    for tile in prange((row_count + TILE_ROWS - 1) // TILE_ROWS):
        mixed = np.zeros(rows.shape[1], np.float32)
        bits = mixed.view(np.int32)  # magnitudes order as their bits do, and an integer maximum vectorises
        for row in range(tile * TILE_ROWS, min(row_count, (tile + 1) * TILE_ROWS)):
            mean = np.float32(0)
            squared_deviations = np.float32(0)
            if epsilon >= 0:
                for k in range(width):
                    mean += x[row, k]
                mean /= np.float32(width)
                for k in range(width):
                    squared_deviations += (x[row, k] - mean) * (x[row, k] - mean)

            for k in range(width):
                mixed[k] = (x[row, k] - mean) * gains[k]
            mixed[width:] = 0
            for k in range(0, len(mixed), HADAMARD_WIDTH):
                store(mixed, k, hadamard(load(mixed, k, HADAMARD_WIDTH)))

            # The scale is the finest at which both the row's length and its largest element fit.
            squares = np.float32(0)
            peak_bits = np.int32(0)
            for k in range(len(mixed)):
                squares += mixed[k] * mixed[k]
                peak_bits = max(peak_bits, np.int32(bits[k] & 0x7FFFFFFF))
            peak = np.int32(peak_bits).view(np.float32)
            scale = max(np.sqrt(squares) / MAX_ROW_LENGTH, peak / max_integer, 1e-30)

            factor = np.float32(1 / scale)
            shift = np.float32(offset)
            for k in range(len(mixed)):
                rows[row, k] = np.int32(np.rint(mixed[k] * factor + shift))
            scales[row] = scale / np.sqrt(squared_deviations / width + epsilon) if epsilon >= 0 else scale
    return scales


@kernel(parallel=True)
def _multiply(
    rows: Integers,  # [rows, width]
    row_scales: Floats,
    panels: NDArray[np.int32],  # the weights, as [columns / TILE_COLUMNS, words in a row, TILE_COLUMNS]
    initial_sums: NDArray[np.int32],  # one for each column
    column_scales: Floats,
    bias: Floats,
    gelu: bool,
    add: bool,
    out: Floats,
) -> None:
    """Multiply `rows` by the weights, restore the scales, and apply the bias and, if asked, the GELU.

    The result is written to `out` or, with `add`, added to it. A word is 32 bits of consecutive integers.
    """
    words = rows.view(np.int32)
    row_count, column_count = out.shape
    word_count = panels.shape[1]
    block_count = (row_count + BLOCK_ROWS - 1) // BLOCK_ROWS
    for job in prange(block_count * len(panels)):
        panel, block = divmod(np.intp(job), block_count)
        column = panel * TILE_COLUMNS
        for row in range(block * BLOCK_ROWS, min(row_count, (block + 1) * BLOCK_ROWS), TILE_ROWS):
            # Each row of the tile has a variable of its own, so that its sums stay in registers.
            sums0 = sums1 = sums2 = sums3 = sums4 = sums5 = load(initial_sums, column, TILE_COLUMNS)
            for k in range(word_count):
                weights = load(panels, column * word_count + k * TILE_COLUMNS, TILE_COLUMNS)
                sums0 = add_dot_words(sums0, repeat(words[row, k], TILE_COLUMNS), weights, rows)
                sums1 = add_dot_words(sums1, repeat(words[row + 1, k], TILE_COLUMNS), weights, rows)
                sums2 = add_dot_words(sums2, repeat(words[row + 2, k], TILE_COLUMNS), weights, rows)
                sums3 = add_dot_words(sums3, repeat(words[row + 3, k], TILE_COLUMNS), weights, rows)
                sums4 = add_dot_words(sums4, repeat(words[row + 4, k], TILE_COLUMNS), weights, rows)
                sums5 = add_dot_words(sums5, repeat(words[row + 5, k], TILE_COLUMNS), weights, rows)
            for i, sums in enumerate((sums0, sums1, sums2, sums3, sums4, sums5)):
                if row + i < row_count:
                    offset = (row + i) * column_count + column
                    scale = load(column_scales, column, TILE_COLUMNS) * repeat(row_scales[row + i], TILE_COLUMNS)
                    result = convert(sums, np.float32) * scale + load(bias, column, TILE_COLUMNS)
                    if gelu:
                        result = _gelu(result)
                    store(out, offset, result + load(out, offset, TILE_COLUMNS) if add else result)


@njit(inline="always")
def _gelu(x: Any) -> Any:
    """Return the GELU of a vector register, to 1e-6. The normal distribution's tail is two to a polynomial's power."""
    zero = repeat(np.float32(0), TILE_COLUMNS)
    magnitude = maximum(x, zero - x)
    power = repeat(np.float32(-0.00047331), TILE_COLUMNS)
    for coefficient in (0.00708458, -0.05182742, -0.45999242, -1.15078784, -1.00003763):
        power = power * magnitude + repeat(np.float32(coefficient), TILE_COLUMNS)
    return maximum(x, zero) - magnitude * exp2(power)
