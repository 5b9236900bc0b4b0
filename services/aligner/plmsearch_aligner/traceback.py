"""This module follows the kernel's flags back to paths, and turns paths into alignments.

A path is written from its end backwards, into a row of `steps`. Its row of `cursors` says how far the
walk has come, so that a walk can stop at the edge of one block of flags and carry on in the next.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.simd import peek
from plmsearch.kernels.spans import Spans, letters
from plmsearch.model.alignment_table import NUMBER_FIELDS, AlignmentTable
from plmsearch_aligner.kernel import (
    ABOVE_FLOOR,
    BEST_SO_FAR,
    DELETION_EXTENDS,
    FLAGS,
    FROM_DELETION,
    FROM_INSERTION,
    INSERTION_EXTENDS,
    LANES,
    Lanes,
    Problem,
    SpreadCodes,
    fill,
    first_state,
    group_at,
)

# The steps of a path are the letters of its CIGAR.
MATCH = ord("M")
INSERTION = ord("I")  # uses a query residue
DELETION = ord("D")  # uses a target residue
FIND_END = 0  # in place of a step: the walk has not started
DONE = 1  # in place of a step: the walk has reached the start of a local alignment

# These are the columns of `cursors`.
QUERY_POSITION = 0  # the next in line
TARGET_POSITION = 1
LAST_STEP = 2
PATH_LENGTH = 3
CURSOR_FIELDS = 4

NUMBER_COUNT = len(NUMBER_FIELDS)
FLAG_BYTES_PER_CELL = 4 * FLAGS


class Paths(NamedTuple):
    """The finished paths of a query with some targets. Each array has a row for each target."""

    scores: NDArray[np.int32] | NDArray[np.float64]
    steps: NDArray[np.uint8]
    cursors: NDArray[np.int64]

    def describe(self, sequence: str, target_letters: Spans, unit: int = 1) -> AlignmentTable:
        """Return the paths as alignments, with their scores divided by `unit`."""
        numbers, text = _summarise(self.steps, self.cursors, letters(sequence), target_letters.addresses)
        cigars = text.tobytes().decode().split(" ")[:-1]
        return AlignmentTable.of(numbers, cigars, self.scores / unit)


def path_bytes(query_length: int, target_length: int) -> int:
    """Return the most memory that one path can take: its steps, its CIGAR and a copy, its cursor and its numbers."""
    return 5 * (query_length + target_length) + 8 * (CURSOR_FIELDS + NUMBER_COUNT)


@kernel()
def trace(
    problem: Problem, query_codes: SpreadCodes, targets: Lanes
) -> tuple[NDArray[np.int32], NDArray[np.uint8], NDArray[np.int64]]:
    """Align targets whose whole table of flags fits in memory, and return the fields of `Paths`."""
    query_indices, _, _, local = problem
    query_length = len(query_indices)
    lengths = targets[2]
    start = int(np.int64(0))  # with a literal 0, numba would compile `fill` and `walk` once more
    flags = np.empty((lengths.max(), query_length, FLAGS), np.uint32)
    scores = np.empty(len(lengths), np.int32)
    steps = np.empty((len(lengths), query_length + lengths.max()), np.uint8)
    cursors = np.empty((len(lengths), CURSOR_FIELDS), np.int64)
    for first in range(0, len(lengths), LANES):
        group = slice(first, first + LANES)
        column, best = first_state(problem)
        fill(problem, query_codes, group_at(targets, first), start, lengths[group].max(), column, best, flags)
        start_walks(query_length, best, scores[group], cursors[group])
        walk(flags, start, local, steps[group], cursors[group])
    return scores, steps, cursors


@kernel()
def start_walks(
    query_length: int, best: NDArray[np.int32], scores: NDArray[np.int32], cursors: NDArray[np.int64]
) -> None:
    """Take each lane's final score from `best`, and put its cursor at the foot of the column where it ends."""
    for lane in range(len(cursors)):
        scores[lane] = best[0, lane]
        cursors[lane, QUERY_POSITION] = query_length - 1
        cursors[lane, TARGET_POSITION] = best[1, lane]
        cursors[lane, LAST_STEP] = FIND_END
        cursors[lane, PATH_LENGTH] = 0


@kernel()
def walk(
    flags: NDArray[np.uint32], start: int, local: bool, steps: NDArray[np.uint8], cursors: NDArray[np.int64]
) -> None:
    """Follow each lane's path back through a block of flags that begins at target position `start`."""
    for lane in range(len(cursors)):
        i, j, step, length = cursors[lane]
        lane_bit = 1 << lane
        if step == FIND_END and j >= start:
            while local and i >= 0 and not flags[j - start, i, BEST_SO_FAR] & lane_bit:
                i -= 1
            step = MATCH

        while step != DONE and i >= 0 and j >= start:
            cell = flags[j - start, i]
            gap_extends = cell[DELETION_EXTENDS if step == DELETION else INSERTION_EXTENDS] & lane_bit
            if step == MATCH or not gap_extends:
                if not cell[ABOVE_FLOOR] & lane_bit:
                    step = DONE
                    break
                if cell[FROM_INSERTION] & lane_bit:
                    step = INSERTION
                elif cell[FROM_DELETION] & lane_bit:
                    step = DELETION
                else:
                    step = MATCH
            steps[lane, length] = step
            length += 1
            if step != DELETION:
                i -= 1
            if step != INSERTION:
                j -= 1

        if not local and min(i, j) < 0:  # the rest of a global path runs along the table's border
            remaining = max(i, j) + 1
            steps[lane, length : length + remaining] = INSERTION if i >= 0 else DELETION
            length += remaining
            i = j = -1

        cursors[lane, QUERY_POSITION] = i
        cursors[lane, TARGET_POSITION] = j
        cursors[lane, LAST_STEP] = step
        cursors[lane, PATH_LENGTH] = length


@kernel()
def _summarise(
    steps: NDArray[np.uint8],
    cursors: NDArray[np.int64],
    query_letters: NDArray[np.uint8],
    letter_addresses: NDArray[np.int64],
) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Return the NUMBER_FIELDS of finished paths, and their CIGARs with a space after each."""
    numbers = np.zeros((len(cursors), NUMBER_COUNT), np.int64)
    cigars = np.empty(2 * cursors[:, PATH_LENGTH].sum() + len(cursors), np.uint8)
    written = 0
    for path in range(len(cursors)):
        i = query_start = cursors[path, QUERY_POSITION] + 1
        j = target_start = cursors[path, TARGET_POSITION] + 1
        length = cursors[path, PATH_LENGTH]
        identities = mismatches = gap_opens = run_length = 0
        for k in range(length - 1, -1, -1):
            step = steps[path, k]
            if step == INSERTION:
                i += 1
            elif step == DELETION:
                j += 1
            else:
                if query_letters[i] == peek(letter_addresses[path] + j, np.uint8):
                    identities += 1
                else:
                    mismatches += 1
                i += 1
                j += 1

            run_length += 1
            if k == 0 or steps[path, k - 1] != step:
                written = _write_number(cigars, written, run_length)
                cigars[written] = step
                written += 1
                run_length = 0
                if step != MATCH:
                    gap_opens += 1

        cigars[written] = ord(" ")
        written += 1
        if length:
            numbers[path] = query_start + 1, i, target_start + 1, j, length, identities, mismatches, gap_opens
    return numbers, cigars[:written].copy()  # a view would keep the whole buffer alive


@njit(inline="always")
def _write_number(text: NDArray[np.uint8], offset: int, number: int) -> int:
    """Write a positive number in decimal at `text[offset]`, and return the offset after it."""
    place = 1
    while place * 10 <= number:
        place *= 10
    while place:
        text[offset] = ord("0") + number // place % 10
        offset += 1
        place //= 10
    return offset
