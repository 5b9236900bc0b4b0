"""This module holds many alignments as columns, so that an object is made only for those that are reported."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plmsearch.hits import Alignment

NUMBER_FIELDS = Alignment._fields[1:-1]  # those between its score and its CIGAR

# [targets, regions, 4]: the query's start and end and the target's start and end, counted as in Alignment.
Regions = NDArray[np.int32]


@dataclass(frozen=True)
class AlignmentTable:
    """One query's alignments with some targets. Each array has a row for each alignment.

    Attributes
    ----------
    numbers : [alignments, 8]
        The NUMBER_FIELDS of each alignment.
    cigars
        The CIGAR strings.
    scores
        The raw scores.
    letter_scores
        The BLOSUM62 score of the best stretch of the aligned letters. Only a local alignment of codes has this.
    cosines
        The cosine of the two proteins' vectors where they are aligned. Only a local alignment of codes has this.
    """

    numbers: NDArray[np.int32]
    cigars: NDArray[np.object_]
    scores: NDArray[np.float32]
    letter_scores: NDArray[np.float32]
    cosines: NDArray[np.float32]

    @classmethod
    def of(cls, numbers: NDArray[np.integer], cigars: Sequence[str], scores: NDArray[Any]) -> "AlignmentTable":
        """Return a table of alignments that have no letter scores and no cosines."""
        zeros = np.zeros(len(scores), np.float32)
        return cls(numbers.astype(np.int32), np.array(cigars, object), scores.astype(np.float32), zeros, zeros)

    @classmethod
    def blank(cls, count: int) -> "AlignmentTable":
        """Return a table of `count` rows in which nothing is aligned."""
        return cls.of(np.zeros((count, len(NUMBER_FIELDS)), np.int32), [""] * count, np.zeros(count))

    @classmethod
    def joined(cls, tables: Iterable["AlignmentTable"]) -> "AlignmentTable":
        """Return the rows of all the tables, one table after another."""
        columns = zip(*(vars(table).values() for table in (cls.blank(0), *tables)), strict=True)
        return cls(*map(np.concatenate, columns))

    @classmethod
    def in_row_order(cls, blocks: Iterable[tuple[NDArray[np.intp], "AlignmentTable"]]) -> "AlignmentTable":
        """Return one table from blocks that each have some row numbers, and a table of those rows."""
        blocks = list(blocks)
        row_numbers = np.concatenate([np.empty(0, np.intp), *(rows for rows, _ in blocks)])
        return cls.joined(table for _, table in blocks)[np.argsort(row_numbers)]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: NDArray[np.intp] | NDArray[np.bool_] | slice) -> "AlignmentTable":
        return AlignmentTable(*(column[rows] for column in vars(self).values()))

    def column(self, field: str) -> NDArray[np.int32]:
        """Return one of the NUMBER_FIELDS of every alignment."""
        return self.numbers[:, NUMBER_FIELDS.index(field)]

    @property
    def regions(self) -> NDArray[np.int32]:
        """The start and end of each alignment in the query, and then in the target."""
        return self.numbers[:, :4]

    @property
    def pair_counts(self) -> NDArray[np.int32]:
        """The number of pairs of residues in each alignment."""
        return self.column("identities") + self.column("mismatches")

    def alignments(self) -> list[Alignment]:
        """Return the alignments as objects."""
        return list(map(Alignment, self.scores.tolist(), *self.numbers.T.tolist(), self.cigars.tolist()))


def no_regions(target_count: int) -> Regions:
    """Return the regions of targets that have none."""
    return np.empty((target_count, 0, 4), np.int32)
