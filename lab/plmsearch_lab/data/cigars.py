"""This module turns CIGAR strings into the pairs of residues that they align."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plmsearch.kernels.compiling import kernel


class Columns(NamedTuple):
    """Aligned pairs of residues: the index of each pair's alignment, and its position in the query and the target."""

    alignment: NDArray[np.int64]
    query: NDArray[np.int64]
    target: NDArray[np.int64]


def columns(cigars: Sequence[str], query_starts: ArrayLike, target_starts: ArrayLike, step: str = "M") -> Columns:
    """Return the columns that have the letter `step`, when each alignment begins at the given positions."""
    text = "".join(f"{cigar} " for cigar in cigars).encode()
    rows = _expand(np.frombuffer(text, np.uint8), np.asarray(query_starts), np.asarray(target_starts), ord(step))
    return Columns(*np.ascontiguousarray(rows.T))


def aligned_lengths(cigar: str) -> tuple[int, int]:
    """Return how many residues of the query, and how many of the target, a CIGAR uses."""
    runs = [(int(count), step) for count, step in re.findall(r"(\d+)(\D)", cigar)]
    query_length = sum(count for count, step in runs if step != "D")
    target_length = sum(count for count, step in runs if step != "I")
    return query_length, target_length


@kernel()
def _expand(
    text: NDArray[np.uint8], query_starts: NDArray[np.int64], target_starts: NDArray[np.int64], step: int
) -> NDArray[np.int64]:
    """Return `[columns, 3]` from CIGARs that each end in a space."""
    rows = [(0, 0, 0)]  # numba cannot make an array of an empty list
    alignment = query_offset = target_offset = count = 0
    for letter in text:
        if letter == ord(" "):
            alignment += 1
            query_offset = target_offset = 0
        elif letter <= ord("9"):
            count = 10 * count + int(letter) - ord("0")
        else:
            if letter == step:
                query_position = query_starts[alignment] + query_offset
                target_position = target_starts[alignment] + target_offset
                for column in range(count):
                    rows.append((alignment, query_position + column, target_position + column))
            if letter != ord("D"):
                query_offset += count
            if letter != ord("I"):
                target_offset += count
            count = 0
    return np.array(rows, np.int64)[1:]
