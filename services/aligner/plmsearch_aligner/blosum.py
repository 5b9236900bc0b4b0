"""Aligning letters, by BLOSUM62 (Henikoff and Henikoff, 1992) or by identity."""

from typing import Any

import numpy as np
from Bio.Align import substitution_matrices
from numpy.typing import ArrayLike, NDArray

from plmsearch.hits import AlignmentMode
from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.spans import letters
from plmsearch.model.format import SEG_BITS, SEG_WINDOW
from plmsearch.model.tags import tag_mask
from plmsearch_aligner.kernel import LETTERS, PAST_THE_END, Word
from plmsearch_aligner.query import Costs, Map, Query

AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"
OTHER = LETTERS - 1  # any other letter scores -1
COSTS = Costs(shift=0, gap_open=12, gap_extend=1, unit=1)  # BLAST's 11 and 1


_ENTROPY = np.array([n and -n / SEG_WINDOW * np.log2(n / SEG_WINDOW) for n in range(SEG_WINDOW + 1)])  # by count
_INDEX = np.full(256, OTHER, np.uint8)
_INDEX[list(AMINO_ACIDS.encode())] = range(OTHER)


def _table(scores: ArrayLike) -> NDArray[Any]:
    table = np.asarray(scores).astype(Word)[_INDEX]
    table[0] = PAST_THE_END
    return table


_BLOSUM = _table(
    np.pad(np.array(substitution_matrices.load("BLOSUM62").select(AMINO_ACIDS)), (0, 1), constant_values=-1)
)
_SAME = _table(np.eye(LETTERS))


def query(sequence: str, mode: AlignmentMode = "local", mapper: Map = map, *, masked: bool = True) -> Query:
    """Its targets are letters. Tags and stretches of low complexity are masked, as they match without being related."""
    indices = _INDEX[letters(sequence)]
    if masked:
        indices[_low_complexity(indices) | tag_mask(sequence)] = OTHER
    return Query(indices.reshape(-1, 1), COSTS, mode, table=_BLOSUM, mapper=mapper)


def plain_query(sequence: str) -> Query:
    """Scores 1 for the same amino acid, and nothing for another or for a gap."""
    return Query(_INDEX[letters(sequence)].reshape(-1, 1), Costs(0, 0, 0, 1), "global", table=_SAME)


@kernel()
def _low_complexity(indices: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Whether each residue is in a window of little entropy."""
    mask, counts = np.zeros(len(indices), np.bool_), np.zeros(LETTERS, np.intp)
    for end in range(len(indices)):
        counts[indices[end]] += 1
        start = end + 1 - SEG_WINDOW
        if start >= 0:
            entropy = 0.0
            for count in counts:
                entropy += _ENTROPY[count]
            if entropy <= SEG_BITS:
                mask[start : end + 1] = True
            counts[indices[start]] -= 1
    return mask
