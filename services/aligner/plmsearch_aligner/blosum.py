"""This module aligns proteins by their letters, with BLOSUM62 (Henikoff and Henikoff, 1992) or by identity."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plmsearch.hits import AlignmentMode
from plmsearch.kernels.letters import INDEX_OF_BYTE, LETTERS, MATRIX, letter_indices
from plmsearch.model.format import BLOSUM_GAP_EXTEND, BLOSUM_GAP_OPEN
from plmsearch_aligner.jobs import Map
from plmsearch_aligner.kernel import PAST_THE_END, Word
from plmsearch_aligner.query import Costs, Query


def substitution_table(matrix: ArrayLike) -> NDArray[np.integer]:
    """Return a matrix of LETTERS by LETTERS as the kernel takes it, with a row for each byte."""
    table = np.asarray(matrix, Word)[INDEX_OF_BYTE]
    table[0] = PAST_THE_END
    return table


COSTS = Costs(substitution_table(MATRIX), BLOSUM_GAP_OPEN, BLOSUM_GAP_EXTEND)
IDENTITY_COSTS = Costs(substitution_table(np.eye(LETTERS)), gap_open=0, gap_extend=0)


def query(sequence: str, mode: AlignmentMode = "local", mapper: Map = map, *, masked: bool = True) -> Query:
    """Return a query that is aligned with its targets' letters under BLOSUM62."""
    return Query(sequence, letter_indices(sequence, masked=masked), COSTS, mode, mapper=mapper)


def plain_query(sequence: str) -> Query:
    """Return a global query that scores 1 for the same amino acid, and nothing for another or for a gap."""
    return Query(sequence, letter_indices(sequence, masked=False), IDENTITY_COSTS, "global")
