"""This module numbers the amino acids, scores them with BLOSUM62 (Henikoff and Henikoff, 1992), and masks them."""

import numpy as np
from Bio.Align import substitution_matrices
from numpy.typing import NDArray

from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.spans import letters
from plmsearch.model.format import SEG_BITS, SEG_WINDOW
from plmsearch.model.tags import tag_mask

AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"
OTHER = len(AMINO_ACIDS)  # the index of any other letter, and of a masked one
LETTERS = OTHER + 1  # the number that a substitution matrix tells apart
OTHER_SCORE = -1  # of that index with anything

INDEX_OF_BYTE = np.full(256, OTHER, np.uint8)
INDEX_OF_BYTE[letters(AMINO_ACIDS)] = range(len(AMINO_ACIDS))

_BLOSUM62 = np.array(substitution_matrices.load("BLOSUM62").select(AMINO_ACIDS))
MATRIX = np.pad(_BLOSUM62, (0, 1), constant_values=OTHER_SCORE)

# The bits that a letter adds to a window's entropy, by the number of times that it occurs there.
_ENTROPY_OF_COUNT = np.array([0.0] + [-n / SEG_WINDOW * np.log2(n / SEG_WINDOW) for n in range(1, SEG_WINDOW + 1)])


def letter_indices(sequence: str, *, masked: bool) -> NDArray[np.uint8]:
    """Return each residue's row of MATRIX.

    If `masked`, tags and stretches of low complexity count as unknown letters, as they match without being related.
    """
    indices = INDEX_OF_BYTE[letters(sequence)]
    if masked:
        indices[_low_complexity(indices) | tag_mask(sequence)] = OTHER
    return indices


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
