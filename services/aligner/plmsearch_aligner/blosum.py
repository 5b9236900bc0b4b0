"""This module aligns proteins by their letters, with BLOSUM62 (Henikoff and Henikoff, 1992) or by identity."""

import numpy as np
from Bio.Align import substitution_matrices
from numpy.typing import ArrayLike, NDArray

from plmsearch.hits import AlignmentMode
from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.spans import letters
from plmsearch.model.format import BLOSUM_GAP_EXTEND, BLOSUM_GAP_OPEN, SEG_BITS, SEG_WINDOW
from plmsearch.model.tags import tag_mask
from plmsearch_aligner.jobs import Map
from plmsearch_aligner.kernel import LETTERS, PAST_THE_END, Word
from plmsearch_aligner.query import Costs, Query

AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"
OTHER = LETTERS - 1  # the index of any other letter, and of a masked one
OTHER_SCORE = -1  # of that index with anything

_INDEX_OF_BYTE = np.full(256, OTHER, np.uint8)
_INDEX_OF_BYTE[letters(AMINO_ACIDS)] = range(len(AMINO_ACIDS))

# The bits that a letter adds to a window's entropy, by the number of times that it occurs there.
_ENTROPY_OF_COUNT = np.array([0.0] + [-n / SEG_WINDOW * np.log2(n / SEG_WINDOW) for n in range(1, SEG_WINDOW + 1)])


def substitution_table(matrix: ArrayLike) -> NDArray[np.integer]:
    """Return a matrix of LETTERS by LETTERS as the kernel takes it, with a row for each byte."""
    table = np.asarray(matrix, Word)[_INDEX_OF_BYTE]
    table[0] = PAST_THE_END
    return table


_BLOSUM62 = np.array(substitution_matrices.load("BLOSUM62").select(AMINO_ACIDS))
MATRIX = np.pad(_BLOSUM62, (0, 1), constant_values=OTHER_SCORE)
COSTS = Costs(substitution_table(MATRIX), BLOSUM_GAP_OPEN, BLOSUM_GAP_EXTEND)
IDENTITY_COSTS = Costs(substitution_table(np.eye(LETTERS)), gap_open=0, gap_extend=0)


def letter_indices(sequence: str, *, masked: bool) -> NDArray[np.uint8]:
    """Return each residue's row of MATRIX.

    If `masked`, tags and stretches of low complexity count as unknown letters, as they match without being related.
    """
    indices = _INDEX_OF_BYTE[letters(sequence)]
    if masked:
        indices[_low_complexity(indices) | tag_mask(sequence)] = OTHER
    return indices


def query(sequence: str, mode: AlignmentMode = "local", mapper: Map = map, *, masked: bool = True) -> Query:
    """Return a query that is aligned with its targets' letters under BLOSUM62."""
    return Query(sequence, letter_indices(sequence, masked=masked), COSTS, mode, mapper=mapper)


def plain_query(sequence: str) -> Query:
    """Return a global query that scores 1 for the same amino acid, and nothing for another or for a gap."""
    return Query(sequence, letter_indices(sequence, masked=False), IDENTITY_COSTS, "global")


@kernel()
def _low_complexity(indices: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Return whether each residue lies in a window of little entropy."""
    mask = np.zeros(len(indices), np.bool_)
    counts = np.zeros(LETTERS, np.intp)
    for end in range(len(indices)):
        counts[indices[end]] += 1
        start = end + 1 - SEG_WINDOW
        if start >= 0:
            entropy = 0.0
            for count in counts:
                entropy += _ENTROPY_OF_COUNT[count]
            if entropy <= SEG_BITS:
                mask[start : end + 1] = True
            counts[indices[start]] -= 1
    return mask
