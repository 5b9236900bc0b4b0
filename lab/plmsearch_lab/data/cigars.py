"""The pairs of residues that CIGAR strings align."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plmsearch.kernels.compiling import kernel


class Columns(NamedTuple):
    """A row for each pair of residues."""

    alignment: NDArray[np.int64]
    query: NDArray[np.int64]
    target: NDArray[np.int64]


def columns(cigars: Sequence[str], query_starts: ArrayLike, target_starts: ArrayLike, step: str = "M") -> Columns:
    """The pairs that have this letter, when each alignment begins at the given positions."""
    text = np.frombuffer("".join(f"{cigar} " for cigar in cigars).encode(), np.uint8)
    rows = _expand(text, np.asarray(query_starts), np.asarray(target_starts), ord(step))
    return Columns(*np.ascontiguousarray(rows.T))


def lengths_of(cigar: str) -> tuple[int, int]:
    """How many residues of the query and of the target it uses."""
    runs = [(int(count), step) for count, step in re.findall(r"(\d+)(\D)", cigar)]
    return sum(count for count, step in runs if step != "D"), sum(count for count, step in runs if step != "I")


@kernel()
def _expand(
    text: NDArray[np.uint8], query_starts: NDArray[np.int64], target_starts: NDArray[np.int64], step: int
) -> NDArray[np.int64]:
    rows = [(0, 0, 0)]  # numba cannot make an array of an empty list
    alignment = i = j = count = 0
    for letter in text:
        if letter == ord(" "):
            alignment, i, j = alignment + 1, 0, 0
        elif letter <= ord("9"):
            count = 10 * count + int(letter) - ord("0")
        else:
            for k in range(count if letter == step else 0):
                rows.append((alignment, query_starts[alignment] + i + k, target_starts[alignment] + j + k))
            i, j, count = i + count * (letter != ord("D")), j + count * (letter != ord("I")), 0
    return np.array(rows, np.int64)[1:]
