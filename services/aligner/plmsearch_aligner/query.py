"""This module aligns one query with many targets, locally or globally, by cutting the work into jobs."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.hits import Alignment, AlignmentMode
from plmsearch.kernels.spans import Spans, letters
from plmsearch.model.codes import SCORE_UNIT, Codes, Scoring
from plmsearch.runtime.ordering import in_row_order
from plmsearch_aligner import long_pairs
from plmsearch_aligner.jobs import Job, Map, Slices
from plmsearch_aligner.kernel import LANES, QUERY_BYTES_PER_RESIDUE, Problem, score, spread
from plmsearch_aligner.traceback import FLAG_BYTES_PER_CELL, Traced, path_bytes, trace

# A group whose traceback would need more leaves some lanes empty. That starts at about 26,000 x 26,000 residues.
MAX_TABLE_BYTES = 640 * 2**20

Rows = NDArray[np.intp]  # the indices of some targets, longest first


class Costs(NamedTuple):
    """The costs of an alignment, in the whole numbers that the kernel adds. `unit` of them make a score of 1."""

    shift: int
    gap_open: int
    gap_extend: int
    unit: int

    @classmethod
    def of(cls, scoring: Scoring) -> "Costs":
        """Return costs in the units of the codes' dot products."""
        return cls(
            shift=round(scoring.shift * SCORE_UNIT),
            gap_open=round(scoring.gap_open * SCORE_UNIT),
            gap_extend=round(scoring.gap_extend * SCORE_UNIT),
            unit=SCORE_UNIT,
        )


class Query:
    """A protein that is ready to be aligned.

    Parameters
    ----------
    codes
        The protein's residue codes. With a `table`, this is instead one column of indices into it.
    costs
        The shift and the gap costs.
    mode
        Whether to align the best-matching parts, or from end to end.
    table
        A substitution table, if the targets are letters. A query residue with index `i` scores
        `table[byte, i]` with a target's letter.
    mapper
        The function that runs the jobs. By default they run one by one on the caller's thread.
    """

    def __init__(
        self,
        codes: Codes | NDArray[np.uint8],
        costs: Costs,
        mode: AlignmentMode = "local",
        *,
        table: NDArray[np.integer] | None = None,
        mapper: Map = map,
    ) -> None:
        self._codes = codes
        self._length = len(codes)
        self._costs = costs
        self._mode = mode
        self._table = table
        self._map = mapper

    def scores(self, targets: Spans) -> NDArray[np.float32]:
        """Return the score of the best alignment with each target, in memory linear in the query's length."""
        batches = self._batches(targets)
        jobs = [self._score_job(targets[rows]) for rows in batches]
        scores = np.empty(len(targets), np.float32)
        for rows, raw_scores in zip(batches, self._map(Job.result, jobs), strict=True):
            scores[rows] = raw_scores / self._costs.unit
        return scores

    def alignments(self, targets: Spans, sequence: str, target_letters: Spans) -> list[Alignment]:
        """Return the best alignment with each target. The letters serve to count identities."""
        batches = self._trace(targets, sequence, target_letters)
        return in_row_order((rows, traced.alignments(self._costs.unit)) for rows, traced in batches)

    def identities(self, targets: Spans, sequence: str, target_letters: Spans) -> NDArray[np.float32]:
        """Return the fraction of each best alignment's columns that pair the same letter."""
        fractions = np.empty(len(targets), np.float32)
        for rows, traced in self._trace(targets, sequence, target_letters):
            fractions[rows] = traced.column("identities") / np.maximum(traced.column("length"), 1)
        return fractions

    def _trace(self, targets: Spans, sequence: str, target_letters: Spans) -> Iterator[tuple[Rows, Traced]]:
        batches = [part for rows in self._batches(targets) for part in self._split_to_fit(rows, targets)]
        query_letters = letters(sequence)
        jobs = [self._trace_job(targets[rows], query_letters, target_letters[rows]) for rows in batches]
        return zip(batches, self._map(Job.result, jobs), strict=True)

    def _batches(self, targets: Spans) -> list[Rows]:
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

    def _split_to_fit(self, rows: Rows, targets: Spans) -> list[Rows]:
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

    def _score_job(self, targets: Spans) -> Job[NDArray[np.int32]]:
        slice_count = self._slice_count(int(targets.lengths[0]))

        def slices() -> Slices[NDArray[np.int32]]:
            if slice_count == 1:
                return score(self._problem(), targets.addresses, targets.lengths)
            return (yield from long_pairs.score_in_slices(self._problem(), targets))

        return Job(slices(), slice_count, self._length * QUERY_BYTES_PER_RESIDUE)

    def _trace_job(self, targets: Spans, query_letters: NDArray[np.uint8], target_letters: Spans) -> Job[Traced]:
        width = int(targets.lengths[0])
        slice_count = self._slice_count(width)

        def slices() -> Slices[Traced]:
            problem = self._problem()
            if slice_count == 1:
                fields = trace(problem, targets.addresses, targets.lengths, query_letters, target_letters.addresses)
                return Traced(*fields)
            return (yield from long_pairs.trace_in_slices(problem, targets, query_letters, target_letters))

        memory_bytes = self._length * QUERY_BYTES_PER_RESIDUE + len(targets) * path_bytes(self._length, width)
        if slice_count == 1:
            memory_bytes += self._length * width * FLAG_BYTES_PER_CELL
        else:
            memory_bytes += long_pairs.table_bytes(self._length, width, len(targets))
        return Job(slices(), slice_count, memory_bytes)

    def _slice_count(self, target_length: int) -> int:
        """Return the number of slices that it takes to fill the table of a group."""
        return max(1, math.ceil(LANES * self._length * target_length / long_pairs.SLICE_CELLS))

    def _problem(self) -> Problem:
        """Return the query as the kernel takes it. Each job makes its own, so that a waiting job holds no memory."""
        query = spread(self._codes.view(np.int8)) if self._table is None else self._codes.view(np.uint8)
        return query, self._length, self._table, self._costs[:3], self._mode == "local"
