"""Local and global alignment of residue codes: one query against many targets."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.codes import SCORE_UNIT, Codes, Scoring
from plmsearch.hits import Alignment, Mode
from plmsearch_aligner.kernel import FLAGS, LANES, Word, fill, first_column, spread
from plmsearch_aligner.traceback import FIND_END, Paths, walk

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # the built-in, or a thread pool's

BLOCK_CELLS = 4_000_000  # cells whose flags, 24 bytes each, are held at once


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
    """A protein that is ready to be aligned."""

    def __init__(self, codes: Codes, costs: Costs, mode: Mode = "local", *, mapper: Map = map) -> None:
        self.spread, self.rows = spread(codes), len(codes)
        self.costs, self.local = (costs.shift, costs.gap_open, costs.gap_extend), mode == "local"
        self._unit, self._map = costs.unit, mapper

    def scores(self, targets: Sequence[Codes]) -> NDArray[np.float32]:
        """The best alignment's score for each target, in memory linear in the query's length."""

        def score(group: list[int]) -> NDArray[np.int32]:
            table = _Table(self, [targets[i] for i in group])
            table.advance(0, table.width)
            return table.best[0, : len(group)]

        scores, groups = np.empty(len(targets), np.float32), _groups(targets)
        for group, found in zip(groups, self._map(score, groups), strict=True):
            scores[group] = found / self._unit
        return scores

    def alignments(self, targets: Sequence[Codes], sequence: str, target_sequences: Sequence[str]) -> list[Alignment]:
        """The best alignment with each target."""

        def trace(group: list[int]) -> list[Alignment]:
            table = _Table(self, [targets[i] for i in group])
            paths = table.trace()
            scores = (table.best[0, : len(group)] / self._unit).astype(np.float32).tolist()
            return paths.alignments(scores, sequence, [target_sequences[i] for i in group])

        found: dict[int, Alignment] = {}
        groups = _groups(targets)
        for group, alignments in zip(groups, self._map(trace, groups), strict=True):
            found.update(zip(group, alignments, strict=True))
        return [found[i] for i in range(len(targets))]


def _groups(targets: Sequence[Codes]) -> list[list[int]]:
    """Targets of like length share the lanes, so few lanes idle. The longest go first."""
    order = np.argsort([-len(target) for target in targets]).tolist()
    return [order[start : start + LANES] for start in range(0, len(order), LANES)]


class _Table:
    """The dynamic programming table of a query and one group of targets."""

    def __init__(self, query: Query, targets: list[Codes]) -> None:
        bounds = np.cumsum([0, *map(len, targets)])
        self._problem = query.spread, np.concatenate(targets).view(Word), bounds, query.costs, query.local
        self._column = first_column(query.rows, query.costs, query.local)
        self._local, self._count = query.local, len(targets)
        self.width = max(map(len, targets))
        self.best = np.zeros((2, LANES), np.int32)

    def advance(self, start: int, stop: int, flags: NDArray[np.uint32] | None = None) -> None:
        fill(*self._problem, start, stop, self._column, self.best, flags)

    def trace(self) -> Paths:
        """Fill the table and walk back through it.

        A large table is cut into blocks. The state before each is saved, and the block is filled
        again when the walk reaches it, so memory grows with rows * sqrt(width).
        """
        rows = len(self._column)
        block = min(self.width, max(BLOCK_CELLS // rows, 3 * math.isqrt(self.width)))
        *earlier, last = range(0, self.width, block)
        saved = []
        for start in earlier:
            saved.append((start, self._column[:, :, : self._count].copy(), self.best.copy()))
            self.advance(start, start + block)
        flags = np.empty((block, rows, FLAGS), np.uint32)
        self.advance(last, self.width, flags)

        paths, final = Paths(self._count, rows + self.width), self.best
        paths.cursors[:, 0], paths.cursors[:, 1], paths.cursors[:, 2] = rows - 1, final[1, : self._count], FIND_END
        walk(flags, last, self._local, paths.steps, paths.cursors)
        for start, column, best in reversed(saved):
            self._column[:, :, : self._count], self.best = column, best
            self.advance(start, start + block, flags)
            walk(flags, start, self._local, paths.steps, paths.cursors)
        self.best = final
        return paths
