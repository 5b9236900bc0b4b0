"""From the kernel's flags to paths, and from paths to alignments."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from plmsearch.hits import Alignment
from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.simd import peek
from plmsearch_aligner.kernel import (
    ABOVE_FLOOR,
    BEST_SO_FAR,
    DELETION_EXTENDS,
    FLAGS,
    FROM_DELETION,
    FROM_INSERTION,
    INSERTION_EXTENDS,
    LANES,
    Problem,
    fill,
    first_state,
)

MATCH, INSERTION, DELETION = b"MID"  # an insertion uses a query residue, a deletion a target residue
FIND_END, DONE = 0, 1

# Paths are written from their ends backwards, into `steps`. For each path, `cursors` has the query and
# target positions next in line, its last step, and its length.


class Traced(NamedTuple):
    """Alignments as arrays."""

    scores: NDArray[Any]
    numbers: NDArray[np.int64]  # [alignments, 8], in the order of Alignment's fields
    cigars: NDArray[np.uint8]  # with a space after each

    def column(self, field: str) -> NDArray[np.int64]:
        return self.numbers[:, Alignment._fields.index(field) - 1]

    def alignments(self, unit: int = 1) -> list[Alignment]:
        scores = (self.scores / unit).astype(np.float32).tolist()
        return list(map(Alignment, scores, *self.numbers.T.tolist(), self.cigars.tobytes().decode().split(" ")))


@kernel()
def trace(
    problem: Problem,
    addresses: NDArray[np.int64],
    lengths: NDArray[np.int64],
    query: NDArray[np.uint8],
    targets: NDArray[np.int64],  # the addresses of their letters
    block_cells: int,
) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.uint8]]:
    """Fill each group's table and walk back through it. Gives the fields of Traced.

    A large table is cut into blocks. The state before each is saved, and the block is filled
    again when the walk reaches it, so memory grows with rows * sqrt(width).
    """
    _, rows, table, _, local = problem
    block = min(lengths.max(), max(block_cells // rows, 3 * int(np.sqrt(lengths.max()))))
    flags, scores = np.empty((block, rows, FLAGS), np.uint32), np.empty(len(lengths), np.int32)
    steps, cursors = np.empty((len(lengths), rows + lengths.max()), np.uint8), np.zeros((len(lengths), 4), np.int64)
    for first in range(0, len(lengths), LANES):
        group, (column, best) = slice(first, first + LANES), first_state(problem)
        count, width = len(lengths[group]), lengths[group].max()
        last = (width - 1) // block
        columns, bests = np.empty((last, rows, 2, count), np.int32), np.empty((last, 2, LANES), np.int32)
        for n in range(last):
            _copy(column, columns[n], best, bests[n])
            fill(problem, table, addresses[group], lengths[group], n * block, (n + 1) * block, column, best, None)
        for n in range(last, -1, -1):
            if n < last:
                _copy(columns[n], column, bests[n], best)
            stop = min(width, (n + 1) * block)
            fill(problem, table, addresses[group], lengths[group], n * block, stop, column, best, flags)
            for lane in range(count if n == last else 0):
                scores[first + lane], cursors[first + lane, 0], cursors[first + lane, 1] = (
                    best[0, lane],
                    rows - 1,
                    best[1, lane],
                )
            _walk(flags, n * block, local, steps[group], cursors[group])
    numbers, cigars = summarise(steps, cursors, query, targets)
    return scores, numbers, cigars


@kernel()
def _copy(column: NDArray[Any], to_column: NDArray[Any], best: NDArray[Any], to_best: NDArray[Any]) -> None:
    """The lanes that both have."""
    for lane in range(min(column.shape[2], to_column.shape[2])):
        for part in range(2):
            to_best[part, lane] = best[part, lane]
            for row in range(len(column)):
                to_column[row, part, lane] = column[row, part, lane]


@kernel()
def _walk(
    flags: NDArray[np.uint32], start: int, local: bool, steps: NDArray[np.uint8], cursors: NDArray[np.int64]
) -> None:
    """Follow each lane's path back through a block of flags that begins at target position `start`."""
    for lane in range(len(cursors)):
        i, j, step, length = cursors[lane]
        bit = 1 << lane
        if step == FIND_END and j >= start:
            while local and i >= 0 and not flags[j - start, i, BEST_SO_FAR] & bit:
                i -= 1
            step = MATCH
        while step != DONE and i >= 0 and j >= start:
            cell = flags[j - start, i]
            extends = cell[DELETION_EXTENDS if step == DELETION else INSERTION_EXTENDS] & bit
            if step == MATCH or not extends:
                if not cell[ABOVE_FLOOR] & bit:
                    step = DONE
                    break
                step = INSERTION if cell[FROM_INSERTION] & bit else DELETION if cell[FROM_DELETION] & bit else MATCH
            steps[lane, length] = step
            i, j, length = i - (step != DELETION), j - (step != INSERTION), length + 1
        if not local and min(i, j) < 0:  # the rest runs along the table's border
            rest = max(i, j) + 1
            steps[lane, length : length + rest] = INSERTION if i >= 0 else DELETION
            i, j, length = -1, -1, length + rest
        cursors[lane, 0], cursors[lane, 1], cursors[lane, 2], cursors[lane, 3] = i, j, step, length


@kernel()
def summarise(
    steps: NDArray[np.uint8],
    cursors: NDArray[np.int64],
    query: NDArray[np.uint8],
    targets: NDArray[np.int64],
) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Each path's numbers in the order of Alignment's fields, and the CIGARs with a space after each."""
    numbers = np.zeros((len(cursors), 8), np.int64)
    cigars, written = np.empty(2 * cursors[:, 3].sum() + len(cursors), np.uint8), 0
    for lane in range(len(cursors)):
        first_i, first_j, length = cursors[lane, 0] + 1, cursors[lane, 1] + 1, cursors[lane, 3]
        i, j, identical, different, gaps, run = first_i, first_j, 0, 0, 0, 0
        for k in range(length - 1, -1, -1):
            step = steps[lane, k]
            if step == MATCH:
                same = query[i] == peek(targets[lane] + j, np.uint8)
                identical, different = identical + same, different + (not same)
            i, j, run = i + (step != DELETION), j + (step != INSERTION), run + 1
            if k == 0 or steps[lane, k - 1] != step:
                written = _write_number(cigars, written, run)
                cigars[written] = step
                written, gaps, run = written + 1, gaps + (step != MATCH), 0
        cigars[written] = ord(" ")
        written += 1
        if length:
            numbers[lane] = first_i + 1, i, first_j + 1, j, length, identical, different, gaps
    return numbers, cigars[:written]


@njit(inline="always")
def _write_number(text: NDArray[np.uint8], at: int, number: int) -> int:
    place = 1
    while place * 10 <= number:
        place *= 10
    while place:
        text[at] = ord("0") + number // place % 10
        at, place = at + 1, place // 10
    return at
