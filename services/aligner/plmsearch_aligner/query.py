"""Local and global alignment of residue codes: one query against many targets."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.hits import Alignment, AlignmentMode
from plmsearch.kernels.spans import Spans, letters
from plmsearch.model.codes import SCORE_UNIT, Scoring
from plmsearch_aligner.kernel import LANES, score, spread
from plmsearch_aligner.traceback import Traced, trace

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # the built-in, or a thread pool's

BLOCK_CELLS = 4_000_000  # cells whose flags, 24 bytes each, are held at once
JOB_CELLS = 20_000_000  # a few milliseconds: the cost of handing it to a thread is then small


class Costs(NamedTuple):
    """In the units of the codes' dot products, `unit` of which make a reported score of 1."""

    shift: int
    gap_open: int
    gap_extend: int
    unit: int

    @classmethod
    def of(cls, scoring: Scoring) -> "Costs":
        costs = (round(cost * SCORE_UNIT) for cost in (scoring.shift, scoring.gap_open, scoring.gap_extend))
        return cls._make((*costs, SCORE_UNIT))


class Query:
    """A protein that is ready to be aligned.

    With a `table`, its targets are letters and `codes` has one column: a residue of the query that
    has code c there scores `table[byte, c]` with a target's.
    """

    def __init__(
        self,
        codes: NDArray[Any],
        costs: Costs,
        mode: AlignmentMode = "local",
        *,
        table: NDArray[Any] | None = None,
        mapper: Map = map,
    ) -> None:
        self._problem = spread(codes) if table is None else codes, len(codes), table, costs[:3], mode == "local"
        self._rows, self._unit, self._map = len(codes), costs.unit, mapper

    def scores(self, targets: Spans) -> NDArray[np.float32]:
        """The best alignment's score for each target, in memory linear in the query's length."""
        scores = np.empty(len(targets), np.float32)
        for job, found in self._each(targets, lambda job: score(*self._arguments(targets[job]))):
            scores[job] = found / self._unit
        return scores

    def alignments(self, targets: Spans, sequence: str, target_letters: Spans) -> list[Alignment]:
        """The best alignment with each target."""
        alignments: dict[int, Alignment] = {}
        for job, traced in self._traced(targets, sequence, target_letters):
            alignments.update(zip(job.tolist(), traced.alignments(self._unit), strict=True))
        return [alignments[i] for i in range(len(targets))]

    def identities(self, targets: Spans, sequence: str, target_letters: Spans) -> NDArray[np.float32]:
        """The share of each best alignment's columns that hold the same letter twice."""
        shares = np.empty(len(targets), np.float32)
        for job, traced in self._traced(targets, sequence, target_letters):
            shares[job] = traced.column("identities") / np.maximum(traced.column("length"), 1)
        return shares

    def _traced(self, targets: Spans, sequence: str, theirs: Spans) -> Iterator[tuple[NDArray[np.intp], Traced]]:
        def run(job: NDArray[np.intp]) -> Traced:
            return Traced(*trace(*self._arguments(targets[job]), letters(sequence), theirs.addresses[job], BLOCK_CELLS))

        return self._each(targets, run)

    def _arguments(self, targets: Spans) -> tuple[Any, NDArray[np.int64], NDArray[np.int64]]:
        return self._problem, targets.addresses, targets.lengths

    def _each(self, targets: Spans, run: Callable[[NDArray[np.intp]], Any]) -> Iterator[tuple[NDArray[np.intp], Any]]:
        """Targets of like length share the lanes, so few lanes idle. The longest go first."""
        order = np.argsort(-targets.lengths)
        cells = np.cumsum(targets.lengths[order[::LANES]]) * LANES * self._rows
        jobs = np.split(order, LANES * (1 + np.flatnonzero(np.diff(cells // JOB_CELLS)))) if len(order) else []
        return zip(jobs, self._map(run, jobs), strict=True)
