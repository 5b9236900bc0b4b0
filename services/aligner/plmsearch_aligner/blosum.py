"""Aligning letters, by BLOSUM62 (Henikoff and Henikoff, 1992) or by identity."""

from typing import Any

import numpy as np
from Bio.Align import substitution_matrices
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from plmsearch.hits import Mode
from plmsearch.spans import letters
from plmsearch.tags import tagged
from plmsearch_aligner.kernel import LETTERS, PAST_THE_END, Word
from plmsearch_aligner.query import Costs, Map, Query

AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"
OTHER = LETTERS - 1  # any other letter scores -1
COSTS = Costs(shift=0, gap_open=12, gap_extend=1, unit=1)  # BLAST's 11 and 1
SEG_WINDOW, SEG_BITS = 12, 2.2  # Wootton and Federhen's trigger for low complexity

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


def query(sequence: str, mode: Mode = "local", mapper: Map = map, *, masked: bool = True) -> Query:
    """Its targets are letters. Tags and stretches of low complexity are masked, as they match without being related."""
    indices = _INDEX[letters(sequence)]
    if masked:
        indices[_low_complexity(indices) | tagged(sequence)] = OTHER
    return Query(indices.reshape(-1, 1), COSTS, mode, table=_BLOSUM, mapper=mapper)


def plain_query(sequence: str) -> Query:
    """Scores 1 for the same amino acid, and nothing for another or for a gap."""
    return Query(_INDEX[letters(sequence)].reshape(-1, 1), Costs(0, 0, 0, 1), "global", table=_SAME)


def _low_complexity(indices: NDArray[np.uint8]) -> NDArray[np.bool_]:
    if len(indices) < SEG_WINDOW:
        return np.zeros(len(indices), np.bool_)
    windows = sliding_window_view(indices, SEG_WINDOW)
    counts = (windows[:, :, None] == windows[:, None]).sum(axis=2)  # of each residue's letter
    return np.convolve(-np.log2(counts / SEG_WINDOW).mean(axis=1) <= SEG_BITS, np.ones(SEG_WINDOW)) > 0
