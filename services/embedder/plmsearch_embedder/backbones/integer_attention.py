"""Self-attention in 16-bit integers. ESM-2's heads are narrow, so the vector lanes run across queries."""

import numpy as np
from numba import prange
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

LANES = 2 * REGISTER_LANES  # queries that attend at once
TILE = 4  # rows of a product that are summed at once
STEP = 8  # it must divide the head width, as it does in every published ESM
LENGTH = 32_000.0  # of a query and of a key
WEIGHT, VALUE, RUN = 32_700.0, 1_023.0, 32  # the largest of each, and the pairs of keys whose sum then fits 31 bits


@kernel(parallel=True)
def attend_in_integers(qkv: Floats, bounds: NDArray[np.int64], rotations: Floats) -> Floats:
    tokens, _, heads, width = qkv.shape
    out = np.empty((tokens, heads * width), np.float32)
    for head in prange(heads):
        for sequence in range(len(bounds) - 1):
            start, end = bounds[sequence], bounds[sequence + 1]
            _attend_head(qkv[start:end], int(head), rotations, out[start:end])
    return out


@kernel(fastmath=True, error_model="numpy")
def _attend_head(qkv: Floats, head: int, rotations: Floats, out: Floats) -> None:
    length, _, heads, width = qkv.shape
    turned = np.zeros((3, length + -length % LANES, width), np.float32)
    for i in range(length):
        for d in range(0, width, STEP):
            at, turn = (3 * i * heads + head) * width + d, load(rotations, i * width + d, STEP)
            store(turned[0], i * width + d, complex_product(load(qkv, at, STEP), turn))
            store(turned[1], i * width + d, complex_product(load(qkv, at + heads * width, STEP), turn))
            store(turned[2], i * width + d, load(qkv, at + 2 * heads * width, STEP))
    (queries, query_scales), (keys, key_scales) = _rounded(turned[0], LENGTH), _rounded(turned[1], LENGTH)
    rounded, value_scales = _rounded(turned[2], VALUE)
    values, query_words = np.ascontiguousarray(rounded.T), queries.view(np.int32)
    query_scales *= np.float32(np.log2(np.e) / np.sqrt(width))
    # Many heads attend mostly to a token whose value is nearly zero. With each value's size moved into
    # its weight, the weights that matter keep their bits.
    sizes, inverses = np.log2(value_scales), np.float32(1) / value_scales
    sizes[length:] = -1e30

    rows, pairs = length + -length % TILE, (length + 1) // 2
    lanes, weights = aligned(width // 2, LANES, np.int32), aligned(pairs, LANES, np.int32)
    logits, mixed = aligned(rows, LANES, np.float32), aligned(width, LANES, np.float32)
    totals, half = np.empty(LANES, np.float32), repeat(np.float32(0.5), LANES)
    inverses[length:] = 0
    for first in range(0, length, LANES):
        for lane in range(LANES):
            for word in range(width // 2):
                lanes[word, lane] = query_words[first + lane, word]
        _multiply(keys, lanes, logits)
        scales, top = load(query_scales, first, LANES), repeat(np.float32(-1e30), LANES)
        for key in range(rows):
            logit = load(logits, key * LANES, LANES) * scales * repeat(key_scales[key], LANES) + repeat(
                sizes[key], LANES
            )
            store(logits, key * LANES, logit)
            top = maximum(top, logit)
        top, total = top - repeat(np.float32(np.log2(WEIGHT)), LANES), repeat(np.float32(0), LANES)
        for pair in range(pairs):
            even = exp2(load(logits, 2 * pair * LANES, LANES) - top)
            odd = exp2(load(logits, (2 * pair + 1) * LANES, LANES) - top)
            word = convert(even + half, np.int32) + convert(odd + half, np.int32) * repeat(np.int32(2**16), LANES)
            store(weights, pair * LANES, word)
            total = total + (even * repeat(inverses[2 * pair], LANES) + odd * repeat(inverses[2 * pair + 1], LANES))
        store(totals, 0, total)
        _multiply(values, weights, mixed)
        for lane in range(min(LANES, length - first)):
            share = np.float32(1) / totals[lane]
            for d in range(width):
                out[first + lane, head * width + d] = mixed[d, lane] * share


@kernel(fastmath=True, error_model="numpy")
def _rounded(rows: Floats, length: float) -> tuple[NDArray[np.int16], Floats]:
    """Integer rows of this Euclidean length, and the factor that restores each."""
    rounded, scales = np.empty(rows.shape, np.int16), np.empty(len(rows), np.float32)
    for i in range(len(rows)):
        squares = np.float32(1e-12)
        for d in range(rows.shape[1]):
            squares += rows[i, d] * rows[i, d]
        scales[i] = np.sqrt(squares) / np.float32(length)
        factor = np.float32(1) / scales[i]
        for d in range(rows.shape[1]):
            rounded[i, d] = np.int32(np.rint(rows[i, d] * factor))
    return rounded, scales


@kernel()
def _multiply(a: NDArray[np.int16], b: NDArray[np.int32], out: Floats) -> None:
    """`out = a @ b`, where each of the LANES words in a row of `b` holds two consecutive int16 of a column."""
    words = a.view(np.int32)
    for row in range(0, len(out), TILE):
        for start in range(0, len(b), RUN):
            s0 = s1 = s2 = s3 = repeat(np.int32(0), LANES)
            for k in range(np.uintp(start), np.uintp(min(len(b), start + RUN))):
                lanes = load(b, k * np.uintp(LANES), LANES)
                s0 = add_dot_words(s0, repeat(words[row, k], LANES), lanes, a)
                s1 = add_dot_words(s1, repeat(words[row + 1, k], LANES), lanes, a)
                s2 = add_dot_words(s2, repeat(words[row + 2, k], LANES), lanes, a)
                s3 = add_dot_words(s3, repeat(words[row + 3, k], LANES), lanes, a)
            for i, sums in enumerate((s0, s1, s2, s3)):
                at, floats = (row + i) * LANES, convert(sums, np.float32)
                store(out, at, floats + load(out, at, LANES) if start else floats)
