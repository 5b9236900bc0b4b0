"""This module fills the table of affine-gap alignment (Gotoh, 1982) for one query against LANES targets at once.

Each target has a vector lane. The table has a row for each query residue, and is filled one target
position at a time. Two residues score what a substitution table gives their letters, plus the dot product
of their codes if the query has codes. The products are made on the way, in bytes, so no score matrix is
ever stored. All arithmetic is exact, and a target's result does not depend on the other lanes.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.letters import LETTERS
from plmsearch.kernels.simd import (
    HAS_BYTE_PRODUCTS,
    REGISTER_LANES,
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
from plmsearch.model.alignment_table import Regions
from plmsearch.model.codes import CODE_LIMIT, CODE_WIDTH, Codes

LANES = 2 * REGISTER_LANES  # the targets in a group, which are aligned at once; more would not stay in registers
# A Word holds the elements of a code that one instruction sums, and that sum.
Word: type[np.signedinteger] = np.int32 if HAS_BYTE_PRODUCTS else np.int16
WORD_BYTES = Word().itemsize
WORDS = CODE_WIDTH // WORD_BYTES  # in one code
BYTES = WORD_BYTES * LANES  # in one word of every lane
TILE = 4  # the query residues whose dot products share one load of the targets' codes
WORDS_PER_ROW = WORDS // TILE  # the part of the next tile's products that each row makes
OFFSET = CODE_LIMIT + 1  # makes the query's codes unsigned, as the processor multiplies unsigned bytes by signed ones
PAST_THE_END = -32_000  # what a lane scores once its target has ended
IMPOSSIBLE = -(2**30)  # lower than any score, with room left to subtract from it

# For the traceback, a cell records these flags. Each is a word with one bit for each lane.
FROM_DELETION = 0  # a deletion beats the match
FROM_INSERTION = 1  # an insertion beats both
DELETION_EXTENDS = 2  # a deletion in the next column continues one here, rather than opening
INSERTION_EXTENDS = 3  # the same holds for an insertion in the next row
ABOVE_FLOOR = 4  # a local alignment has not run out
BEST_SO_FAR = 5  # the cell beats every cell that was filled before it
FLAGS = 6

# A query's memory for each residue: its spread code, the copy that this is made from, `column` and `allowed`.
QUERY_BYTES_PER_RESIDUE = 4 * WORDS + CODE_WIDTH + 3 * LANES * 4

SpreadCodes = NDArray[np.uint8] | None  # the query's, from `spread`; None aligns letters alone
GapCosts = tuple[int, int]  # for the first residue of a gap, and for each further one

# numba takes plain tuples faster than named ones.
# A problem has the query's letter indices, the substitution table, the gap costs, and whether the alignment is local.
Problem = tuple[NDArray[np.uint8], NDArray[np.integer], GapCosts, bool]
# Targets have the addresses of their letters and of their codes, their lengths, and their excluded regions.
Lanes = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64], Regions]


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
def score(problem: Problem, query_codes: SpreadCodes, targets: Lanes) -> NDArray[np.int32]:
    """Return the score of the best alignment with each target."""
    start = int(np.int64(0))  # with a literal 0, numba would compile `fill` once more
    scores = np.empty(len(targets[0]), np.int32)
    for first in range(0, len(scores), LANES):
        group = group_at(targets, first)
        lengths = group[2]
        column, best = first_state(problem)
        fill(problem, query_codes, group, start, lengths.max(), column, best, None)
        scores[first : first + LANES] = best[0, : len(lengths)]
    return scores


@njit(inline="always")
def group_at(targets: Lanes, first: int) -> Lanes:
    """Return up to LANES targets, from the one at `first` on."""
    letter_addresses, code_addresses, lengths, excluded = targets
    last = first + LANES
    return letter_addresses[first:last], code_addresses[first:last], lengths[first:last], excluded[first:last]


@kernel()
def first_state(problem: Problem) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the `column` and `best` that `fill` starts from, before any target residue."""
    query_indices, _, costs, local = problem
    query_length = len(query_indices)
    column = aligned(query_length, 2 * LANES, np.int32).reshape(query_length, 2, LANES)
    for row in range(query_length):
        border = repeat(np.int32(_border(row, costs, local)), LANES)
        store(column, 2 * LANES * row, border)
        store(column, 2 * LANES * row + LANES, border - repeat(np.int32(costs[0]), LANES))
    return column, np.zeros((2, LANES), np.int32)


@kernel()
def fill(
    problem: Problem,
    query_codes: SpreadCodes,
    targets: Lanes,
    start: int,
    stop: int,
    column: NDArray[np.int32],
    best: NDArray[np.int32],
    flags: NDArray[np.uint32] | None,
) -> None:
    """Advance `column` and `best` over the target positions from `start` to `stop`.

    Parameters
    ----------
    query_codes
        The query's codes from `spread`, or None to align letters alone. They are not part of the problem,
        because numba compiles a branch away only for an argument that is None.
    targets
        Up to LANES targets.
    column : [query length, 2, LANES]
        Each cell's best score, and its best score that ends in a deletion.
    best : [2, LANES]
        Each lane's score so far, and the target position where that alignment ends.
    flags : [stop - start, query length, FLAGS]
        If given, it receives each cell's flags.
    """
    query_indices, table, costs, local = problem
    letter_addresses, code_addresses, lengths, excluded = targets
    query_length = len(query_indices)
    has_exclusions = excluded.shape[1] > 0
    gap_open = repeat(np.int32(costs[0]), LANES)
    gap_extend = repeat(np.int32(costs[1]), LANES)
    floor = repeat(np.int32(0 if local else IMPOSSIBLE), LANES)
    packed = aligned(WORDS, LANES, Word)
    peaks = np.empty(LANES, np.int32)
    codes = packed.view(np.int8)
    letter_scores = aligned(LETTERS, LANES, Word)
    products = aligned(TILE, LANES, Word)
    allowed = aligned(query_length if has_exclusions else 0, LANES, np.int32)

    for position in range(start, stop):
        _look_up(letter_addresses, lengths, position, table, letter_scores)
        if has_exclusions:
            _update_allowed(excluded, position, position == start, allowed)
        # The sums s0 to s3 belong to the rows of a tile. They are separate variables so as to stay in registers.
        s0 = s1 = s2 = s3 = base = repeat(Word(0), LANES)
        if query_codes is not None:
            _pack(code_addresses, lengths, position, packed)
            for word in range(WORDS):  # what OFFSET adds; sums may wrap around on their way
                base = add_dot_bytes(base, repeat(np.uint8(OFFSET), BYTES), load(codes, word * BYTES, BYTES))
            base = repeat(Word(0), LANES) - base
            s0, s1, s2, s3 = _add_products(base, base, base, base, query_codes, 0, codes, 0, WORDS)

        diagonal = repeat(np.int32(_border(position - 1, costs, local)), LANES)
        insertion = repeat(np.int32(_border(position, costs, local)), LANES) - gap_open
        peak = load(best, 0, LANES)
        for row in range(query_length):
            pair_score = load(letter_scores, np.intp(query_indices[row]) * LANES, LANES)
            if query_codes is not None:
                # Each row also makes a part of the next tile's products, which keeps all the processor's units busy.
                tile_row = row & (TILE - 1)
                if tile_row == 0:
                    for i, sums in enumerate((s0, s1, s2, s3)):
                        store(products, i * LANES, sums)
                    s0 = s1 = s2 = s3 = base
                next_tile = row - tile_row + TILE
                word = tile_row * WORDS_PER_ROW
                s0, s1, s2, s3 = _add_products(s0, s1, s2, s3, query_codes, next_tile, codes, word, WORDS_PER_ROW)
                pair_score = pair_score + load(products, tile_row * LANES, LANES)

            offset = 2 * LANES * row
            match = diagonal + convert(pair_score, np.int32)
            diagonal = load(column, offset, LANES)
            deletion = load(column, offset + LANES, LANES)
            no_insertion = maximum(match, deletion)
            here = maximum(maximum(no_insertion, floor), insertion)
            if has_exclusions:
                here = here & load(allowed, row * LANES, LANES)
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


@kernel()
def _update_allowed(excluded: Regions, position: int, is_first: bool, allowed: NDArray[np.int32]) -> None:
    """Keep each cell of `allowed` at 0 within an excluded region, and with all bits set elsewhere.

    A lane changes only where the target enters or leaves a region.
    """
    if is_first:
        allowed[:] = -1
    for lane, regions in enumerate(excluded):
        changes = is_first
        for region in regions:
            changes |= position == region[2] - 1 or position == region[3]
        if not changes:
            continue
        allowed[:, lane] = -1
        for region in regions:
            if region[2] - 1 <= position < region[3]:
                allowed[region[0] - 1 : region[1], lane] = 0


@njit(inline="always")
def _pack(addresses: NDArray[np.int64], lengths: NDArray[np.int64], position: int, packed: NDArray[np.integer]) -> None:
    """Write each target's code at `position` down its lane of `packed`."""
    for lane in range(LANES):
        if lane < len(lengths) and position < lengths[lane]:
            for word in range(WORDS):
                address = addresses[lane] + position * CODE_WIDTH + word * WORD_BYTES
                poke(packed, word * LANES + lane, peek(address, Word))
        else:
            for word in range(WORDS):
                poke(packed, word * LANES + lane, Word(0))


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
    return 0 if local or index < 0 else -costs[0] - index * costs[1]
