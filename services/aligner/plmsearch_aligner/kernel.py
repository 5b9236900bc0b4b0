"""Affine-gap dynamic programming (Gotoh, 1982) for one query against LANES targets at once.

Each target has a vector lane. The table is filled a target position at a time, and the dot products
of codes are made on the way, in bytes, so no score matrix is ever stored. All arithmetic is exact:
a target's result does not depend on the other lanes.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.simd import (
    HAS_BYTE_PRODUCTS,
    add_dot_bytes,
    aligned,
    convert,
    greater,
    load,
    maximum,
    peek,
    poke,
    repeat,
    repeat_word,
    store,
)
from plmsearch.model.codes import CODE_LIMIT, CODE_WIDTH, Codes

LANES = 32
Word = np.int32 if HAS_BYTE_PRODUCTS else np.int16  # the elements of a code that one instruction sums, and that sum
WORD_BYTES = Word().itemsize
WORDS, BYTES = CODE_WIDTH // WORD_BYTES, WORD_BYTES * LANES
TILE = 4  # query residues whose dot products share one load of the targets' codes
STEP = WORDS // TILE
LETTERS = 21  # that a table tells apart
OFFSET = CODE_LIMIT + 1  # the processor multiplies unsigned bytes by signed ones
PAST_THE_END = -32_000  # what a lane scores once its target has ended
IMPOSSIBLE = -(2**30)

# What a cell records for traceback. Each is a word with one bit for each lane.
FROM_DELETION, FROM_INSERTION, DELETION_EXTENDS, INSERTION_EXTENDS, ABOVE_FLOOR, BEST_SO_FAR = range(6)
FLAGS = 6

# The query from `spread` or as letters, its length, any table for letters, (shift, gap open, gap extend), and if local.
Problem = tuple[NDArray[np.uint8], int, NDArray[np.integer] | None, tuple[int, int, int], bool]


def spread(query: Codes) -> NDArray[np.uint8]:
    """The query as `fill` reads it: unsigned, in whole tiles and one more, each Word repeated to fill four bytes."""
    unsigned = np.zeros((len(query) + -len(query) % TILE + TILE, query.shape[1]), np.uint8)
    unsigned[: len(query)] = query + np.int8(OFFSET)
    return np.repeat(unsigned.view(Word), 4 // WORD_BYTES, axis=1).view(np.uint8)


@kernel()
def score(problem: Problem, addresses: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int32]:
    scores = np.empty(len(lengths), np.int32)
    for first in range(0, len(lengths), LANES):
        group, (column, best) = slice(first, first + LANES), first_state(problem)
        fill(problem, problem[2], addresses[group], lengths[group], 0, lengths[group].max(), column, best, None)
        scores[group] = best[0, : len(scores[group])]
    return scores


@kernel()
def first_state(problem: Problem) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """`column` and `best` before any target residue."""
    _, rows, _, costs, local = problem
    column = aligned(rows, 2 * LANES, np.int32).reshape(rows, 2, LANES)
    for row in range(rows):
        border = repeat(np.int32(_border(row, costs, local)), LANES)
        store(column, 2 * LANES * row, border)
        store(column, 2 * LANES * row + LANES, border - repeat(np.int32(costs[1]), LANES))
    return column, np.zeros((2, LANES), np.int32)


@kernel()
def fill(
    problem: Problem,
    table: NDArray[np.integer] | None,  # the problem's own; numba compiles a branch away only for an argument
    addresses: NDArray[np.int64],  # of up to LANES targets
    lengths: NDArray[np.int64],
    start: int,
    stop: int,
    column: NDArray[np.int32],  # [rows, 2, LANES]: the best score, and the best that ends in a deletion
    best: NDArray[np.int32],  # [2, LANES]: each lane's score so far, and the position that it ends at
    flags: NDArray[np.uint32] | None,  # [stop - start, rows, FLAGS]
) -> None:
    """Advance `column` and `best` over the target positions from `start` to `stop`."""
    query, rows, _, costs, local = problem
    gap_open, gap_extend = repeat(np.int32(costs[1]), LANES), repeat(np.int32(costs[2]), LANES)
    floor = repeat(np.int32(0 if local else IMPOSSIBLE), LANES)
    packed, peaks = aligned(WORDS + 1, LANES, Word), np.empty(LANES, np.int32)
    codes, matches = packed.view(np.int8), aligned(LETTERS, LANES, Word)

    for position in range(start, stop):
        s0 = s1 = s2 = s3 = base = repeat(Word(0), LANES)
        if table is None:
            _pack(addresses, lengths, position, costs[0], packed)
            for word in range(WORDS):  # what OFFSET adds; sums may wrap around on their way
                base = add_dot_bytes(base, repeat(np.uint8(OFFSET), BYTES), load(codes, word * BYTES, BYTES))
            base = load(packed, WORDS * LANES, LANES) - base
            s0, s1, s2, s3 = _add_products(base, base, base, base, query, 0, codes, 0, WORDS)
        else:
            _look_up(addresses, lengths, position, table, matches)

        diagonal = repeat(np.int32(_border(position - 1, costs, local)), LANES)
        insertion = repeat(np.int32(_border(position, costs, local)), LANES) - gap_open
        peak = load(best, 0, LANES)
        for row in range(rows):
            if table is None:
                # Each row also does a part of the next tile's products, which keeps all the processor's units busy.
                which = row & (TILE - 1)
                if which == 0:
                    for i, sums in enumerate((s0, s1, s2, s3)):
                        store(matches, i * LANES, sums)
                    s0 = s1 = s2 = s3 = base
                s0, s1, s2, s3 = _add_products(s0, s1, s2, s3, query, row - which + TILE, codes, which * STEP, STEP)
            else:
                which = int(query[row, 0])

            at = 2 * LANES * row
            match = diagonal + convert(load(matches, which * LANES, LANES), np.int32)
            diagonal, deletion = load(column, at, LANES), load(column, at + LANES, LANES)
            no_insertion = maximum(match, deletion)
            here = maximum(maximum(no_insertion, floor), insertion)
            opened, deleting, inserting = here - gap_open, deletion - gap_extend, insertion - gap_extend
            if flags is not None:
                cell = flags[np.uintp(position - start), np.uintp(row)]
                cell[FROM_DELETION] = greater(deletion, match)
                cell[FROM_INSERTION] = greater(insertion, no_insertion)
                cell[DELETION_EXTENDS] = greater(deleting, opened)
                cell[INSERTION_EXTENDS] = greater(inserting, opened)
                cell[ABOVE_FLOOR] = greater(here, floor)
                cell[BEST_SO_FAR] = greater(here, peak)
            peak, insertion = maximum(peak, here), maximum(inserting, opened)
            store(column, at, here)
            store(column, at + LANES, maximum(deleting, opened))

        store(peaks, 0, peak)
        for lane in range(len(lengths)):
            if local and peaks[lane] > best[0, lane]:
                best[0, lane], best[1, lane] = peaks[lane], position
            elif not local and position + 1 == lengths[lane]:
                best[0, lane], best[1, lane] = column[rows - 1, 0, lane], position


@njit(inline="always")
def _pack(
    addresses: NDArray[np.int64], lengths: NDArray[np.int64], position: int, shift: int, packed: NDArray[Any]
) -> None:
    """Each target's code down a column, and under it what is added to its products."""
    for lane in range(LANES):
        if lane < len(lengths) and position < lengths[lane]:
            for word in range(WORDS):
                poke(
                    packed, word * LANES + lane, peek(addresses[lane] + position * CODE_WIDTH + word * WORD_BYTES, Word)
                )
            packed[WORDS, lane] = -shift
        else:
            for word in range(WORDS):
                poke(packed, word * LANES + lane, Word(0))
            packed[WORDS, lane] = PAST_THE_END


@njit(inline="always")
def _look_up(
    addresses: NDArray[np.int64], lengths: NDArray[np.int64], position: int, table: NDArray[Any], matches: NDArray[Any]
) -> None:
    """Each target's score with every letter, down a column. No letter is byte 0, whose row is for the ended."""
    for lane in range(LANES):
        letter = (
            peek(addresses[lane] + position, np.uint8)
            if lane < len(lengths) and position < lengths[lane]
            else np.uint8(0)
        )
        for row in range(LETTERS):
            poke(matches, row * LANES + lane, table[letter, row])


@njit(inline="always")
def _add_products(s0: Any, s1: Any, s2: Any, s3: Any, query: Any, row: int, codes: Any, first: int, count: int) -> Any:
    """Of some words of the targets' codes, with TILE rows of the query."""
    for n in range(count):
        lanes, at = load(codes, (first + n) * BYTES, BYTES), 4 * (row * WORDS + first + n)
        s0 = add_dot_bytes(s0, repeat_word(query, at, BYTES), lanes)
        s1 = add_dot_bytes(s1, repeat_word(query, at + 4 * WORDS, BYTES), lanes)
        s2 = add_dot_bytes(s2, repeat_word(query, at + 8 * WORDS, BYTES), lanes)
        s3 = add_dot_bytes(s3, repeat_word(query, at + 12 * WORDS, BYTES), lanes)
    return s0, s1, s2, s3


@njit(inline="always")
def _border(index: int, costs: tuple[int, int, int], local: bool) -> int:
    """The score of the first `index + 1` residues of one protein against none of the other."""
    return 0 if local or index < 0 else -costs[1] - index * costs[2]
