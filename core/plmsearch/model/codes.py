"""The compact forms that a protein is stored and searched in, and the scores of an alignment."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from plmsearch.errors import InputError

CODE_WIDTH = 64
CODE_LENGTH = 127  # a code's greatest Euclidean length
CODE_LIMIT = 63  # the largest element; the aligner's byte products rely on it
SCORE_UNIT = CODE_LENGTH**2  # the dot product of such a code with itself

VECTOR_WIDTH = 128
MAX_VECTORS = 1_024  # of one protein; the longest has 781
VECTOR_LENGTH = 32_767  # of a vector in its stored form, int16

Codes = NDArray[np.int8]  # [residues, CODE_WIDTH]
Vectors = NDArray[np.float32]  # [1 + windows, VECTOR_WIDTH], of unit length; the whole protein's is first


@dataclass(frozen=True)
class Scoring:
    """Costs in cosine units. Two residues score the dot product of their codes less `shift`."""

    shift: float
    gap_open: float  # for the first residue of a gap
    gap_extend: float  # for each further one

    def __post_init__(self) -> None:
        # Within these bounds, no score of the longest proteins overflows 32 bits.
        if not (abs(self.shift) <= 0.25 and 0 <= self.gap_extend <= 0.5 and self.gap_extend <= self.gap_open <= 100):
            raise InputError(
                f"{self} is outside |shift| <= 0.25, 0 <= gap_extend <= 0.5, gap_extend <= gap_open <= 100"
            )


def quantise_codes(directions: NDArray[np.float32]) -> Codes:
    """Rows of up to unit length as codes."""
    return np.clip(np.rint(directions * CODE_LENGTH), -CODE_LIMIT, CODE_LIMIT).astype(np.int8)


def quantise_vectors(vectors: Vectors) -> NDArray[np.int16]:
    return np.rint(np.clip(vectors, -1, 1) * VECTOR_LENGTH).astype(np.int16)


def restore_vectors(stored: NDArray[np.int16]) -> Vectors:
    return stored * np.float32(1 / VECTOR_LENGTH)


def windows(length: int, size: int, stride: int) -> list[slice]:
    """The spans that get a vector: the whole, then windows if it could hold more than one domain."""
    if length <= size + stride:
        return [slice(0, length)]
    steps = -((length - size) // -stride)
    starts = ((length - size) * step // steps for step in range(steps + 1))
    return [slice(0, length), *(slice(start, start + size) for start in starts)]
