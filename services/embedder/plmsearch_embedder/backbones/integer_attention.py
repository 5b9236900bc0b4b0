"""This module runs self-attention in 16-bit integers.

ESM-2's heads are narrow, so the vector lanes run across queries. Here a query, a key and a value are
a token's three vectors in one head, and a word is 32 bits that hold two consecutive int16.
"""

from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.simd import (
    REGISTER_LANES,
    add_dot_words,
    aligned,
    complex_product,
    convert,
    exp2,
    load,
    maximum,
    repeat,
    store,
)
from plmsearch_embedder.backbones.integer_linear import Floats

LANES = 2 * REGISTER_LANES  # the queries that attend at once
TILE_ROWS = 4  # the rows of a product that are summed at once
STEP = 8  # the elements that are rotated at once; it must divide the head width, as it does in every published ESM
KEY_LENGTH = 32_000.0  # the Euclidean length of a rounded key, and of a rounded query
VALUE_LENGTH = 1_023.0  # the Euclidean length of a rounded value
MAX_WEIGHT = 32_700.0  # the rounded weight of the key that counts most for a query
MAX_SUMMED_WORDS = 32  # with those weights and values, the sum over this many pairs of keys fits 31 bits
NO_LOGIT = -1e30  # stands for minus infinity, which fastmath does not allow

Register = Any  # LANES float32, one for each query, in a type that only numba knows


@kernel(parallel=True)
def attend_in_integers(qkv: Floats, bounds: NDArray[np.int64], rotations: Floats) -> Floats:
    """Return the attention of each sequence of a packed batch to itself, as `[tokens, heads * head width]`.

    Parameters
    ----------
    qkv
        The queries, keys and values, as `[tokens, 3, heads, head width]`.
    bounds
        The first token of each sequence, and then the number of tokens.
    rotations
        The complex factors that rotate queries and keys, as `[positions, head width]`: real and imaginary in turn.
    """
    token_count, _, head_count, width = qkv.shape
    out = np.empty((token_count, head_count * width), np.float32)
    for head in prange(head_count):
        for sequence in range(len(bounds) - 1):
            start = bounds[sequence]
            end = bounds[sequence + 1]
            _attend_head(qkv[start:end], int(head), rotations, out[start:end])
    return out


@kernel(fastmath=True, error_model="numpy")
def _attend_head(qkv: Floats, head: int, rotations: Floats, out: Floats) -> None:
    """Fill one head's columns of `out` for one sequence."""
    length, _, _, width = qkv.shape
    rotated = _rotate_head(qkv, head, rotations)
    queries, query_scales = _round_rows(rotated[0], KEY_LENGTH)
    keys, key_scales = _round_rows(rotated[1], KEY_LENGTH)
    values, value_scales = _round_rows(rotated[2], VALUE_LENGTH)
    value_columns = np.ascontiguousarray(values.T)
    query_words = queries.view(np.int32)
    query_scales *= np.float32(np.log2(np.e) / np.sqrt(width))  # logits are then in bits, for exp2

    # Many heads attend mostly to a token whose value is nearly zero. With each value's size moved into
    # its weight, the weights that matter keep their bits.
    log_value_scales = np.log2(value_scales)
    inverse_value_scales = np.float32(1) / value_scales
    log_value_scales[length:] = NO_LOGIT
    inverse_value_scales[length:] = 0

    # Each of these has a column for each of LANES queries.
    query_lanes = aligned(width // 2, LANES, np.int32)
    weights = aligned((length + 1) // 2, LANES, np.int32)
    logits = aligned(length + -length % TILE_ROWS, LANES, np.float32)
    attended = aligned(width, LANES, np.float32)
    totals = np.empty(LANES, np.float32)
    for first in range(0, length, LANES):
        for lane in range(LANES):
            for word in range(width // 2):
                query_lanes[word, lane] = query_words[first + lane, word]
        _multiply(keys, query_lanes, logits)
        max_logits = _scale_logits(logits, load(query_scales, first, LANES), key_scales, log_value_scales)
        store(totals, 0, _fill_weights(logits, max_logits, inverse_value_scales, weights))
        _multiply(value_columns, weights, attended)
        for lane in range(min(LANES, length - first)):
            factor = np.float32(1) / totals[lane]
            for i in range(width):
                out[first + lane, head * width + i] = attended[i, lane] * factor


@njit(inline="always")
def _rotate_head(qkv: Floats, head: int, rotations: Floats) -> Floats:
    """Return one head's rotated queries, rotated keys and values, each padded with zeros to a multiple of LANES."""
    length, _, head_count, width = qkv.shape
    rotated = np.zeros((3, length + -length % LANES, width), np.float32)
    for token in range(length):
        for i in range(0, width, STEP):
            source = (3 * token * head_count + head) * width + i
            destination = token * width + i
            rotation = load(rotations, destination, STEP)
            store(rotated[0], destination, complex_product(load(qkv, source, STEP), rotation))
            store(rotated[1], destination, complex_product(load(qkv, source + head_count * width, STEP), rotation))
            store(rotated[2], destination, load(qkv, source + 2 * head_count * width, STEP))
    return rotated


@njit(inline="always")
def _scale_logits(logits: Floats, query_scales: Register, key_scales: Floats, log_value_scales: Floats) -> Register:
    """Turn integer products into logits, in place, and return each query's largest."""
    max_logits = repeat(np.float32(NO_LOGIT), LANES)
    for key in range(len(logits)):
        scaled = load(logits, key * LANES, LANES) * query_scales * repeat(key_scales[key], LANES)
        logit = scaled + repeat(log_value_scales[key], LANES)
        store(logits, key * LANES, logit)
        max_logits = maximum(max_logits, logit)
    return max_logits


@njit(inline="always")
def _fill_weights(
    logits: Floats, max_logits: Register, inverse_value_scales: Floats, weights: NDArray[np.int32]
) -> Register:
    """Write the softmax's numerators to `weights`, two keys to a word, and return its denominators."""
    shift = max_logits - repeat(np.float32(np.log2(MAX_WEIGHT)), LANES)
    half = repeat(np.float32(0.5), LANES)
    totals = repeat(np.float32(0), LANES)
    for pair in range(len(weights)):
        even = exp2(load(logits, 2 * pair * LANES, LANES) - shift)
        odd = exp2(load(logits, (2 * pair + 1) * LANES, LANES) - shift)
        word = convert(even + half, np.int32) + convert(odd + half, np.int32) * repeat(np.int32(2**16), LANES)
        store(weights, pair * LANES, word)
        even_share = even * repeat(inverse_value_scales[2 * pair], LANES)
        odd_share = odd * repeat(inverse_value_scales[2 * pair + 1], LANES)
        totals = totals + (even_share + odd_share)
    return totals


@kernel(fastmath=True, error_model="numpy")
def _round_rows(rows: Floats, length: float) -> tuple[NDArray[np.int16], Floats]:
    """Return the rows as integers of this Euclidean length, and the factor that restores each."""
    rounded = np.empty(rows.shape, np.int16)
    scales = np.empty(len(rows), np.float32)
    for row in range(len(rows)):
        squares = np.float32(1e-12)
        for i in range(rows.shape[1]):
            squares += rows[row, i] * rows[row, i]
        scales[row] = np.sqrt(squares) / np.float32(length)
        factor = np.float32(1) / scales[row]
        for i in range(rows.shape[1]):
            rounded[row, i] = np.int32(np.rint(rows[row, i] * factor))
    return rounded, scales


@kernel()
def _multiply(a: NDArray[np.int16], b: NDArray[np.int32], out: Floats) -> None:
    """Set `out` to `a @ b`, where each of the LANES words in a row of `b` holds two consecutive int16 of a column."""
    words = a.view(np.int32)
    for row in range(0, len(out), TILE_ROWS):
        for start in range(0, len(b), MAX_SUMMED_WORDS):
            # Each row of the tile has a variable of its own, so that its sums stay in registers.
            sums0 = sums1 = sums2 = sums3 = repeat(np.int32(0), LANES)
            for k in range(np.uintp(start), np.uintp(min(len(b), start + MAX_SUMMED_WORDS))):
                lanes = load(b, k * np.uintp(LANES), LANES)
                sums0 = add_dot_words(sums0, repeat(words[row, k], LANES), lanes, a)
                sums1 = add_dot_words(sums1, repeat(words[row + 1, k], LANES), lanes, a)
                sums2 = add_dot_words(sums2, repeat(words[row + 2, k], LANES), lanes, a)
                sums3 = add_dot_words(sums3, repeat(words[row + 3, k], LANES), lanes, a)
            for i, sums in enumerate((sums0, sums1, sums2, sums3)):
                offset = (row + i) * LANES
                floats = convert(sums, np.float32)
                store(out, offset, floats + load(out, offset, LANES) if start else floats)
