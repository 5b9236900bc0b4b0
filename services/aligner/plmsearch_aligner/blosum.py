"""BLOSUM62 (Henikoff and Henikoff, 1992) in the form of codes, so that the same kernel aligns letters.

A query residue's code is its row of the matrix, and a target residue's picks one column.
"""

import numpy as np
from Bio.Align import substitution_matrices
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from plmsearch.hits import Mode
from plmsearch.spans import letters
from plmsearch.tags import tagged
from plmsearch_aligner.query import Costs, Map, Query

LETTERS = "ARNDCQEGHILKMFPSTWYV"
OTHER, WIDTH = 20, 24  # any other letter scores -1; the kernel reads up to four elements at once
COSTS = Costs(shift=0, gap_open=12, gap_extend=1, unit=1)  # BLAST's 11 and 1
SEG_WINDOW, SEG_BITS = 12, 2.2  # Wootton and Federhen's trigger for low complexity

_INDEX = np.full(256, OTHER)
_INDEX[list(LETTERS.encode())] = range(len(LETTERS))
_ROWS = np.full((WIDTH, WIDTH), -1, np.int8)
_ROWS[:OTHER, :OTHER] = substitution_matrices.load("BLOSUM62").select(LETTERS)
_TABLE = np.eye(WIDTH, dtype=np.int8)[_INDEX]


def query(sequence: str, mode: Mode = "local", mapper: Map = map, *, masked: bool = True) -> Query:
    """Its targets are letters. Tags and stretches of low complexity are masked, as they match without being related."""
    indices = _INDEX[letters(sequence)]
    if masked:
        indices[_low_complexity(indices) | tagged(sequence)] = OTHER
    return Query(_ROWS[indices], COSTS, mode, table=_TABLE, mapper=mapper)


def plain_query(sequence: str) -> Query:
    """Scores 1 for the same amino acid, and nothing for another or for a gap."""
    return Query(_TABLE[letters(sequence)], Costs(0, 0, 0, 1), "global", table=_TABLE)


def _low_complexity(indices: NDArray[np.intp]) -> NDArray[np.bool_]:
    if len(indices) < SEG_WINDOW:
        return np.zeros(len(indices), np.bool_)
    windows = sliding_window_view(indices, SEG_WINDOW)
    counts = (windows[:, :, None] == windows[:, None]).sum(axis=2)  # of each residue's letter
    return np.convolve(-np.log2(counts / SEG_WINDOW).mean(axis=1) <= SEG_BITS, np.ones(SEG_WINDOW)) > 0
