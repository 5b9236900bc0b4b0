"""This module fills the table of affine-gap alignment (Gotoh, 1982) for one query against LANES targets at once.

Each target has a vector lane. The table has a row for each query residue, and is filled one target
position at a time. The dot products of codes are made on the way, in bytes, so no score matrix is ever
stored. All arithmetic is exact, and a target's result does not depend on the other lanes.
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

LANES = 32  # the targets in a group, which are aligned at once
# A Word holds the elements of a code that one instruction sums, and that sum.
Word: type[np.signedinteger] = np.int32 if HAS_BYTE_PRODUCTS else np.int16
WORD_BYTES = Word().itemsize
WORDS = CODE_WIDTH // WORD_BYTES  # in one code
BYTES = WORD_BYTES * LANES  # in one word of every lane
TILE = 4  # the query residues whose dot products share one load of the targets' codes
WORDS_PER_ROW = WORDS // TILE  # the part of the next tile's products that each row makes
LETTERS = 21  # the number that a substitution table tells apart
OFFSET = CODE_LIMIT + 1  # makes the query's codes unsigned, as the processor multiplies unsigned bytes by signed ones
PAST_THE_END = -32_000  # what a lane scores once its target has ended
IMPOSSIBLE = -(2**30)  # lower than any score, with room left to subtract from it

# For the traceback, a cell records these flags. Each is a 32-bit word with one bit for each lane.
FROM_DELETION = 0  # a deletion beats the match
FROM_INSERTION = 1  # an insertion beats both
DELETION_EXTENDS = 2  # a deletion in the next column continues one here, rather than opening
INSERTION_EXTENDS = 3  # the same holds for an insertion in the next row
ABOVE_FLOOR = 4  # a local alignment has not run out
BEST_SO_FAR = 5  # the cell beats every cell that was filled before it
FLAGS = 6

# A query's memory for each residue: its spread code, the copy that this is made from, and a row of `column`.
QUERY_BYTES_PER_RESIDUE = 4 * WORDS + CODE_WIDTH + 2 * LANES * 4

GapCosts = tuple[int, int, int]  # shift, gap open and gap extend

# The fields are the query (from `spread`, or as letter indices), its length, the substitution table if it is
# in letters, the costs, and whether the alignment is local. numba takes a plain tuple faster than a named one.
Problem = tuple[NDArray[np.uint8], int, NDArray[np.integer] | None, GapCosts, bool]


def spread(query: Codes) -> NDArray[np.uint8]:
    """Return the query's codes as `fill` reads them.

    They are unsigned, they are padded to whole tiles and one tile more, and each Word is repeated to fill four bytes.
    """
    words = np.add(query, np.int8(OFFSET), order="C").view(Word)
    padded_length = len(query) + -len(query) % TILE + TILE
    copies = 4 // WORD_BYTES
    repeated = np.zeros((padded_length, WORDS * copies), Word)
    for copy in range(copies):
        repeated[: len(query), copy::copies] = words
    return repeated.view(np.uint8)


@kernel()
def score(problem: Problem, addresses: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int32]:
    """Return the score of the best alignment with each target."""
    table = problem[2]
    start = int(np.int64(0))  # with a literal 0, numba would compile `fill` once more
    scores = np.empty(len(lengths), np.int32)
    for first in range(0, len(lengths), LANES):
        group = slice(first, first + LANES)
        column, best = first_state(problem)
        fill(problem, table, addresses[group], lengths[group], start, lengths[group].max(), column, best, None)
        scores[group] = best[0, : len(scores[group])]
    return scores


@kernel()
def first_state(problem: Problem) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the `column` and `best` that `fill` starts from, before any target residue."""
    _, query_length, _, costs, local = problem
    column = aligned(query_length, 2 * LANES, np.int32).reshape(query_length, 2, LANES)
    for row in range(query_length):
        border = repeat(np.int32(_border(row, costs, local)), LANES)
        store(column, 2 * LANES * row, border)
        store(column, 2 * LANES * row + LANES, border - repeat(np.int32(costs[1]), LANES))
    return column, np.zeros((2, LANES), np.int32)


@kernel()
def fill(
    problem: Problem,
    table: NDArray[np.integer] | None,
    addresses: NDArray[np.int64],
    lengths: NDArray[np.int64],
    start: int,
    stop: int,
    column: NDArray[np.int32],
    best: NDArray[np.int32],
    flags: NDArray[np.uint32] | None,
) -> None:
    """Advance `column` and `best` over the target positions from `start` to `stop`.

    Parameters
    ----------
    table
        The problem's substitution table. It is passed again because numba compiles a branch away only
        for an argument that is None.
    addresses, lengths
        The spans of up to LANES targets.
    column : [query length, 2, LANES]
        Each cell's best score, and its best score that ends in a deletion.
    best : [2, LANES]
        Each lane's score so far, and the target position where that alignment ends.
    flags : [stop - start, query length, FLAGS]
        If given, it receives each cell's flags.
    """
    query, query_length, _, costs, local = problem
    gap_open = repeat(np.int32(costs[1]), LANES)
    gap_extend = repeat(np.int32(costs[2]), LANES)
    floor = repeat(np.int32(0 if local else IMPOSSIBLE), LANES)
    packed = aligned(WORDS + 1, LANES, Word)
    peaks = np.empty(LANES, np.int32)
    codes = packed.view(np.int8)
    matches = aligned(LETTERS, LANES, Word)  # a row for each letter, or for each query residue of a tile

    for position in range(start, stop):
        # The sums s0 to s3 belong to the rows of a tile. They are separate variables so as to stay in registers.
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
        for row in range(query_length):
            if table is None:
                # Each row also makes a part of the next tile's products, which keeps all the processor's units busy.
                match_row = row & (TILE - 1)
                if match_row == 0:
                    for i, sums in enumerate((s0, s1, s2, s3)):
                        store(matches, i * LANES, sums)
                    s0 = s1 = s2 = s3 = base
                next_tile = row - match_row + TILE
                first_word = match_row * WORDS_PER_ROW
                s0, s1, s2, s3 = _add_products(s0, s1, s2, s3, query, next_tile, codes, first_word, WORDS_PER_ROW)
            else:
                match_row = int(query[row, 0])

            offset = 2 * LANES * row
            match = diagonal + convert(load(matches, match_row * LANES, LANES), np.int32)
            diagonal = load(column, offset, LANES)
            deletion = load(column, offset + LANES, LANES)
            no_insertion = maximum(match, deletion)
            here = maximum(maximum(no_insertion, floor), insertion)
            new_gap = here - gap_open
            longer_deletion = deletion - gap_extend
            longer_insertion = insertion - gap_extend
            if flags is not None:
                cell = flags[np.uintp(position - start), np.uintp(row)]
                cell[FROM_DELETION] = greater(deletion, match)
                cell[FROM_INSERTION] = greater(insertion, no_insertion)
                cell[DELETION_EXTENDS] = greater(longer_deletion, new_gap)
                cell[INSERTION_EXTENDS] = greater(longer_insertion, new_gap)
                cell[ABOVE_FLOOR] = greater(here, floor)
                cell[BEST_SO_FAR] = greater(here, peak)
            peak = maximum(peak, here)
            insertion = maximum(longer_insertion, new_gap)
            store(column, offset, here)
            store(column, offset + LANES, maximum(longer_deletion, new_gap))

        store(peaks, 0, peak)
        for lane in range(len(lengths)):
            if local and peaks[lane] > best[0, lane]:
                best[0, lane] = peaks[lane]
                best[1, lane] = position
            elif not local and position + 1 == lengths[lane]:
                best[0, lane] = column[query_length - 1, 0, lane]
                best[1, lane] = position


@njit(inline="always")
def _pack(
    addresses: NDArray[np.int64], lengths: NDArray[np.int64], position: int, shift: int, packed: NDArray[np.integer]
) -> None:
    """Write each target's code at `position` down its lane of `packed`, and under it what is added to its products."""
    for lane in range(LANES):
        if lane < len(lengths) and position < lengths[lane]:
            for word in range(WORDS):
                address = addresses[lane] + position * CODE_WIDTH + word * WORD_BYTES
                poke(packed, word * LANES + lane, peek(address, Word))
            packed[WORDS, lane] = -shift
        else:
            for word in range(WORDS):
                poke(packed, word * LANES + lane, Word(0))
            packed[WORDS, lane] = PAST_THE_END


@njit(inline="always")
def _look_up(
    addresses: NDArray[np.int64],
    lengths: NDArray[np.int64],
    position: int,
    table: NDArray[np.integer],
    matches: NDArray[np.integer],
) -> None:
    """Write the scores of each target's letter at `position` with every letter, down its lane of `matches`."""
    for lane in range(LANES):
        letter = np.uint8(0)  # no letter is byte 0, so that row of the table is for a target that has ended
        if lane < len(lengths) and position < lengths[lane]:
            letter = peek(addresses[lane] + position, np.uint8)
        for row in range(LETTERS):
            poke(matches, row * LANES + lane, table[letter, row])


@njit(inline="always")
def _add_products(
    s0: Any,
    s1: Any,
    s2: Any,
    s3: Any,
    query: NDArray[np.uint8],
    first_row: int,
    codes: NDArray[np.int8],
    first_word: int,
    word_count: int,
) -> tuple[Any, Any, Any, Any]:
    """Add to four vectors of sums the products of some words of the targets' codes with one tile of the query."""
    for i in range(word_count):
        target_words = load(codes, (first_word + i) * BYTES, BYTES)
        offset = 4 * (first_row * WORDS + first_word + i)
        s0 = add_dot_bytes(s0, repeat_word(query, offset, BYTES), target_words)
        s1 = add_dot_bytes(s1, repeat_word(query, offset + 4 * WORDS, BYTES), target_words)
        s2 = add_dot_bytes(s2, repeat_word(query, offset + 8 * WORDS, BYTES), target_words)
        s3 = add_dot_bytes(s3, repeat_word(query, offset + 12 * WORDS, BYTES), target_words)
    return s0, s1, s2, s3


@njit(inline="always")
def _border(index: int, costs: GapCosts, local: bool) -> int:
    """Return the score of the first `index + 1` residues of one protein against none of the other."""
    return 0 if local or index < 0 else -costs[1] - index * costs[2]
