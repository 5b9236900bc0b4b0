"""This module defines the compact forms that a protein is stored and searched in, and an alignment's costs.

A *code* stands for one residue in its context, and the dot product of two codes scores that pair of
residues. A *vector* stands for a whole protein or for a window of it. The sizes here belong to the
model's format: see `format.py`.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from plmsearch.errors import InputError
from plmsearch.model.format import WINDOW_SIZE, WINDOW_STRIDE

CODE_WIDTH = 64  # bytes
CODE_LENGTH = 127  # a code's greatest Euclidean length
CODE_LIMIT = 63  # the largest element of a code; the aligner's byte products rely on it
SCORE_UNIT = CODE_LENGTH**2  # the dot product of a code of the greatest length with itself

VECTOR_WIDTH = 128
MAX_VECTORS = 1_024  # of one protein; the longest protein has 781
VECTOR_LENGTH = 32_767  # the Euclidean length of a vector in its stored form, int16

Codes = NDArray[np.int8]  # [residues, CODE_WIDTH]
Vectors = NDArray[np.float32]  # [1 + windows, VECTOR_WIDTH], of unit length; the whole protein's is first


@dataclass(frozen=True)
class Scoring:
    """The costs of an alignment of codes, in units of the cosine.

    Attributes
    ----------
    shift
        Two residues score the dot product of their codes less this.
    gap_open
        The cost of the first residue of a gap.
    gap_extend
        The cost of each further residue.
    letter_weight
        Two residues also score this many times what BLOSUM62 gives their letters.
    """

    shift: float
    gap_open: float
    gap_extend: float
    letter_weight: float = 0.0

    def __post_init__(self) -> None:
        # Within these bounds, no score of the longest proteins overflows 32 bits.
        if not (abs(self.shift) <= 0.25 and 0 <= self.gap_extend <= 0.5 and self.gap_extend <= self.gap_open <= 100):
            raise InputError(
                f"{self} is outside |shift| <= 0.25, 0 <= gap_extend <= 0.5, gap_extend <= gap_open <= 100"
            )
        if not 0 <= self.letter_weight <= 0.06:  # with more, a pair of residues could overflow 16 bits
            raise InputError(f"{self} is outside 0 <= letter_weight <= 0.06")


def quantise_codes(directions: NDArray[np.float32]) -> Codes:
    """Round rows of up to unit length to codes."""
    return np.clip(np.rint(directions * CODE_LENGTH), -CODE_LIMIT, CODE_LIMIT).astype(np.int8)


def quantise_vectors(vectors: Vectors) -> NDArray[np.int16]:
    """Round vectors to their stored form."""
    return np.rint(np.clip(vectors, -1, 1) * VECTOR_LENGTH).astype(np.int16)


def restore_vectors(stored: NDArray[np.int16]) -> Vectors:
    """Return stored vectors at unit length again."""
    return stored * np.float32(1 / VECTOR_LENGTH)


def windows(length: int) -> list[slice]:
    """Return the spans of a protein that get a vector.

    The first is the whole protein. If that could hold more than one domain, evenly spaced windows follow.
    """
    whole = slice(0, length)
    if length <= WINDOW_SIZE + WINDOW_STRIDE:
        return [whole]
    last_start = length - WINDOW_SIZE
    steps = math.ceil(last_start / WINDOW_STRIDE)
    starts = [last_start * step // steps for step in range(steps + 1)]
    return [whole, *(slice(start, start + WINDOW_SIZE) for start in starts)]
