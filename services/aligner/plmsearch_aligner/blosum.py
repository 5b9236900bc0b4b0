"""BLOSUM62 (Henikoff and Henikoff, 1992) in the form of codes, so that the same kernel aligns letters.

A query residue's code is its row of the matrix, and a target residue's picks one column.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from Bio.Align import substitution_matrices
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from plmsearch.codes import Codes
from plmsearch.hits import Mode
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
_COLUMNS = np.eye(WIDTH, dtype=np.int8)


def query(sequence: str, mode: Mode = "local", mapper: Map = map) -> Query:
    """Tags and stretches of low complexity are masked, because they match without being related."""
    letters = _indices(sequence)
    return Query(
        _ROWS[np.where(_low_complexity(letters) | tagged(sequence), OTHER, letters)], COSTS, mode, mapper=mapper
    )


def targets(sequences: Sequence[str]) -> list[Codes]:
    codes, ends = _COLUMNS.take(_indices("".join(sequences)), axis=0), accumulate(map(len, sequences))
    return [codes[end - len(sequence) : end] for sequence, end in zip(sequences, ends, strict=True)]


def _indices(sequence: str) -> NDArray[np.intp]:
    return _INDEX[np.frombuffer(sequence.encode(), np.uint8)]


def _low_complexity(letters: NDArray[np.intp]) -> NDArray[np.bool_]:
    if len(letters) < SEG_WINDOW:
        return np.zeros(len(letters), np.bool_)
    shares = sliding_window_view(_COLUMNS[letters], SEG_WINDOW, axis=0).mean(axis=2)
    entropy = -(shares * np.log2(np.maximum(shares, 1e-9))).sum(axis=1)
    return np.convolve(entropy <= SEG_BITS, np.ones(SEG_WINDOW)) > 0
