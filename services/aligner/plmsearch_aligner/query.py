"""This module aligns one query with many targets, locally or globally, by cutting the work into jobs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.hits import AlignmentMode
from plmsearch.model.alignment_table import AlignmentTable
from plmsearch.model.codes import Codes
from plmsearch_aligner import long_pairs
from plmsearch_aligner.jobs import Job, Map, Slices
from plmsearch_aligner.kernel import LANES, QUERY_BYTES_PER_RESIDUE, Problem, SpreadCodes, score, spread
from plmsearch_aligner.targets import TargetSpans
from plmsearch_aligner.traceback import FLAG_BYTES_PER_CELL, Paths, path_bytes, trace

# A group whose traceback would need more leaves some lanes empty. With 32 lanes, that starts near 26,000 x 26,000.
MAX_TABLE_BYTES = 640 * 2**20

Rows = NDArray[np.intp]  # the indices of some targets, longest first


class Costs(NamedTuple):
    """The costs of an alignment, in the whole numbers that the kernel adds. `unit` of them make a score of 1.

    A query residue with the letter index `i` scores `table[byte, i]` with a target's letter.
    """

    table: NDArray[np.integer]
    gap_open: int
    gap_extend: int
    unit: int = 1


class Query:
    """A protein that is ready to be aligned. `blosum.py` and `code_query.py` make them.

    Parameters
    ----------
    sequence, indices
        The protein's letters, and the column of the substitution table for each.
    costs
        The substitution table and the gap costs.
    mode
        Whether to align the best-matching parts, or from end to end.
    codes
        The protein's residue codes, if their dot products are to be added to the letters' scores.
    mapper
        The function that runs the jobs. By default they run one by one on the caller's thread.
    """

    def __init__(
        self,
        sequence: str,
        indices: NDArray[np.uint8],
        costs: Costs,
        mode: AlignmentMode = "local",
        codes: Codes | None = None,
        mapper: Map = map,
    ) -> None:
        self._sequence = sequence
        self._indices = indices
        self._length = len(indices)
        self._unit = costs.unit
        self._problem: Problem = indices, costs.table, (costs.gap_open, costs.gap_extend), mode == "local"
        self._codes = codes
        self._map = mapper

    def scores(self, targets: TargetSpans) -> NDArray[np.float32]:
        """Return the score of the best alignment with each target, in memory linear in the query's length."""
        batches = self._batches(targets)
        jobs = [self._score_job(targets[rows]) for rows in batches]
        scores = np.empty(len(targets), np.float32)
        for rows, raw_scores in zip(batches, self._map(Job.result, jobs), strict=True):
            scores[rows] = raw_scores / self._unit
        return scores

    def alignments(self, targets: TargetSpans) -> AlignmentTable:
        """Return the best alignment with each target."""
        batches = [part for rows in self._batches(targets) for part in self._split_to_fit(rows, targets)]
        jobs = [self._trace_job(targets[rows]) for rows in batches]
        return AlignmentTable.in_row_order(zip(batches, self._map(Job.result, jobs), strict=True))

    def _describe(self, paths: Paths, targets: TargetSpans) -> AlignmentTable:
        """Turn the paths with some targets into alignments."""
        return paths.describe(self._sequence, targets.letters, self._unit)

    def _batches(self, targets: TargetSpans) -> list[Rows]:
        """Share the targets out among jobs, the longest first.

        Targets of like length form a group of LANES, so that few lanes are idle. A group that needs more than
        one slice is a job by itself. Smaller groups are put together until they make about one slice.
        """
        order = np.argsort(-targets.lengths)
        if len(order) <= LANES:
            return [order] if len(order) else []
        group_cells = targets.lengths[order[::LANES]] * (LANES * self._length)
        slice_numbers = np.cumsum(group_cells) // long_pairs.SLICE_CELLS
        ends_a_job = (np.diff(slice_numbers) > 0) | (group_cells[:-1] > long_pairs.SLICE_CELLS)
        return np.split(order, LANES * (1 + np.flatnonzero(ends_a_job)))

    def _split_to_fit(self, rows: Rows, targets: TargetSpans) -> list[Rows]:
        """Split a group into the fewest parts whose tracebacks each fit in MAX_TABLE_BYTES."""
        width = int(targets.lengths[rows[0]])
        if self._slice_count(width) == 1:
            return [rows]
        count = len(rows)
        while count > 1 and long_pairs.table_bytes(self._length, width, count) > MAX_TABLE_BYTES:
            count -= 1
        if count == len(rows):
            return [rows]
        return [rows[:count], *self._split_to_fit(rows[count:], targets)]

    def _score_job(self, targets: TargetSpans) -> Job[NDArray[np.int32]]:
        slice_count = self._slice_count(int(targets.lengths[0]))

        def slices() -> Slices[NDArray[np.int32]]:
            if slice_count == 1:
                return score(self._problem, self._spread_codes(), targets.lanes)
            return (yield from long_pairs.score_in_slices(self._problem, self._spread_codes(), targets))

        return Job(slices(), slice_count, self._length * QUERY_BYTES_PER_RESIDUE)

    def _trace_job(self, targets: TargetSpans) -> Job[AlignmentTable]:
        width = int(targets.lengths[0])
        slice_count = self._slice_count(width)

        def slices() -> Slices[AlignmentTable]:
            if slice_count == 1:
                paths = Paths(*trace(self._problem, self._spread_codes(), targets.lanes))
            else:
                paths = yield from long_pairs.trace_in_slices(self._problem, self._spread_codes(), targets)
            return self._describe(paths, targets)

        memory_bytes = self._length * QUERY_BYTES_PER_RESIDUE + len(targets) * path_bytes(self._length, width)
        if slice_count == 1:
            memory_bytes += self._length * width * FLAG_BYTES_PER_CELL
        else:
            memory_bytes += long_pairs.table_bytes(self._length, width, len(targets))
        return Job(slices(), slice_count, memory_bytes)

    def _slice_count(self, target_length: int) -> int:
        """Return the number of slices that it takes to fill the table of a group."""
        return max(1, math.ceil(LANES * self._length * target_length / long_pairs.SLICE_CELLS))

    def _spread_codes(self) -> SpreadCodes:
        """Return the codes as the kernel takes them. Each job makes its own, so that a waiting job holds no memory."""
        return None if self._codes is None else spread(self._codes)
