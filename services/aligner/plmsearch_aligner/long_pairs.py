"""This module aligns a group of targets whose table is too large to fill in one go.

The table is filled a slice at a time, so that the work can be paused or dropped. For a traceback it is
also cut into blocks. The state before each block is saved as a checkpoint, and the block is filled again,
with flags, when the walk reaches it. So memory grows with one length times the square root of the other.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch_aligner.jobs import Slices
from plmsearch_aligner.kernel import FLAGS, LANES, Problem, SpreadCodes, fill, first_state
from plmsearch_aligner.targets import TargetSpans
from plmsearch_aligner.traceback import CURSOR_FIELDS, FLAG_BYTES_PER_CELL, Paths, start_walks, walk

SLICE_CELLS = 20_000_000  # of all lanes: a few milliseconds, beside which a change of thread costs little
BLOCK_CELLS = 4_000_000  # of one lane: the flags of this many are held at once, rather than filled twice
CHECKPOINT_BYTES_PER_CELL = 8  # for each target: its two scores


class _Checkpoint(NamedTuple):
    """The kernel's state before a block, for the lanes that are in use."""

    column: NDArray[np.int32]
    best: NDArray[np.int32]


class _Table:
    """The alignment table of up to LANES targets, of which one column is held at a time."""

    def __init__(self, problem: Problem, query_codes: SpreadCodes, targets: TargetSpans) -> None:
        self._query_codes = query_codes
        self._problem = problem
        self._targets = targets
        self._column, self.best = first_state(problem)

    def fill(self, start: int, stop: int, flags: NDArray[np.uint32] | None = None) -> Slices[None]:
        """Advance over the target positions from `start` to `stop`, with a pause after each slice."""
        query_length = len(self._column)
        lanes = self._targets.lanes
        slice_width = max(1, SLICE_CELLS // (LANES * query_length))
        for first in range(start, stop, slice_width):
            last = min(first + slice_width, stop)
            slice_flags = None if flags is None else flags[first - start :]
            fill(self._problem, self._query_codes, lanes, first, last, self._column, self.best, slice_flags)
            yield

    def save(self) -> _Checkpoint:
        return _Checkpoint(self._column[:, :, : len(self._targets)].copy(), self.best.copy())

    def restore(self, checkpoint: _Checkpoint) -> None:
        self._column[:, :, : len(self._targets)] = checkpoint.column
        self.best[:] = checkpoint.best


def score_in_slices(problem: Problem, query_codes: SpreadCodes, targets: TargetSpans) -> Slices[NDArray[np.int32]]:
    """Return the score of the best alignment with each of up to LANES targets."""
    table = _Table(problem, query_codes, targets)
    yield from table.fill(0, int(targets.lengths.max()))
    return table.best[0, : len(targets)]


def trace_in_slices(problem: Problem, query_codes: SpreadCodes, targets: TargetSpans) -> Slices[Paths]:
    """Return the best alignment with each of up to LANES targets."""
    query_indices, _, _, local = problem
    query_length = len(query_indices)
    width = int(targets.lengths.max())
    block_width = _block_width(query_length, width, len(targets))
    *earlier_starts, last_start = range(0, width, block_width)

    table = _Table(problem, query_codes, targets)
    checkpoints = []
    for start in earlier_starts:
        checkpoints.append(table.save())
        yield from table.fill(start, start + block_width)
    flags = np.empty((block_width, query_length, FLAGS), np.uint32)
    yield from table.fill(last_start, width, flags)

    scores = np.empty(len(targets), np.int32)
    steps = np.empty((len(targets), query_length + width), np.uint8)
    cursors = np.empty((len(targets), CURSOR_FIELDS), np.int64)
    start_walks(query_length, table.best, scores, cursors)
    walk(flags, last_start, local, steps, cursors)
    for start in reversed(earlier_starts):
        table.restore(checkpoints.pop())
        yield from table.fill(start, start + block_width, flags)
        walk(flags, start, local, steps, cursors)
    return Paths(scores, steps, cursors)


def table_bytes(query_length: int, target_length: int, target_count: int) -> int:
    """Return the memory of the flags and checkpoints that `trace_in_slices` holds at once."""
    block_width = _block_width(query_length, target_length, target_count)
    checkpoint_count = (target_length - 1) // block_width
    flag_bytes = block_width * query_length * FLAG_BYTES_PER_CELL
    return flag_bytes + checkpoint_count * query_length * target_count * CHECKPOINT_BYTES_PER_CELL


def _block_width(query_length: int, target_length: int, target_count: int) -> int:
    """Return the number of target positions in a block. Memory is least when flags and checkpoints take the same."""
    balanced = math.isqrt(target_length * target_count * CHECKPOINT_BYTES_PER_CELL // FLAG_BYTES_PER_CELL)
    return min(target_length, max(1, balanced, BLOCK_CELLS // query_length))
