"""From the kernel's flags to paths, and from paths to alignments."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from plmsearch.compiling import kernel
from plmsearch.hits import Alignment
from plmsearch_aligner.kernel import (
    ABOVE_FLOOR,
    BEST_SO_FAR,
    DELETION_EXTENDS,
    FROM_DELETION,
    FROM_INSERTION,
    INSERTION_EXTENDS,
)

MATCH, INSERTION, DELETION = b"MID"  # an insertion uses a query residue, a deletion a target residue
FIND_END, DONE = 0, 1


class Paths:
    """Alignment paths, written from their ends backwards."""

    def __init__(self, count: int, longest: int) -> None:
        self.steps = np.empty((count, longest), np.uint8)
        # For each path: the query and target positions next in line, its last step, and its length.
        self.cursors = np.zeros((count, 4), np.int64)

    def alignments(self, scores: list[float], query: str, targets: list[str]) -> list[Alignment]:
        starts = np.cumsum([0, *map(len, targets)])
        numbers, cigars = _summarise(self.steps, self.cursors, _letters(query), _letters("".join(targets)), starts)
        return list(map(Alignment, scores, *numbers.T.tolist(), cigars.tobytes().decode().split(" ")))


def _letters(sequence: str) -> NDArray[np.uint8]:
    return np.frombuffer(sequence.encode(), np.uint8)


@kernel()
def walk(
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
        cursors[lane] = i, j, step, length


@kernel()
def _summarise(
    steps: NDArray[np.uint8],
    cursors: NDArray[np.int64],
    query: NDArray[np.uint8],
    targets: NDArray[np.uint8],
    starts: NDArray[np.int64],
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
                same = query[i] == targets[starts[lane] + j]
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
