"""The exact comparison of a query's vectors with targets' vectors."""

import numpy as np
from numpy.typing import NDArray

from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.simd import add_dot_words, aligned, largest, load, repeat
from plmsearch.model.codes import MAX_VECTORS, VECTOR_LENGTH, VECTOR_WIDTH, Vectors, quantise_vectors

LANES = 16  # query vectors that are compared at once
WORDS = VECTOR_WIDTH // 2
NOTHING = -(2**31)
BINS, BIN_BITS = 1_024, 22  # of a match's highest bits: a step is 0.004 of cosine


class Matches:
    """Each protein's best match so far with a query.

    A match is one int32: the product of two vectors, whose lowest bits give way to the query vector's number.
    """

    def __init__(self, query: Vectors, stored: NDArray[np.int16], owners: NDArray[np.int32], proteins: int) -> None:
        self._query, self._stored, self._owners = quantise_vectors(query), stored, owners
        self._best = np.full(proteins, NOTHING, np.int32)

    def compare(self, first: int, places: NDArray[np.int32], ranges: NDArray[np.int64]) -> None:
        """LANES query vectors from `first` on, with the stored vectors at these (start, stop) ranges of `places`."""
        _compare(self._query[first : first + LANES], first, self._stored, self._owners, places, ranges, self._best)

    def compare_all(self, places: NDArray[np.int32]) -> None:
        for first in range(0, len(self._query), LANES):
            self.compare(first, places, np.array([[0, len(places)]]))

    def leaders(self, overall: int, each: int) -> NDArray[np.intp]:
        """The ordinals of at least the `overall` best, and of the `each` best for each query vector."""
        return _leaders(self._best, len(self._query), overall, each)

    def of(self, ordinals: NDArray[np.intp]) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Each one's highest cosine, and the query vector that has it."""
        windows = self._best[ordinals] % MAX_VECTORS
        return ((self._best[ordinals] - windows) / VECTOR_LENGTH**2).astype(np.float32), windows


@kernel()
def _compare(
    query: NDArray[np.int16],
    first: int,
    stored: NDArray[np.int16],
    owners: NDArray[np.int32],
    places: NDArray[np.int32],
    ranges: NDArray[np.int64],
    best: NDArray[np.int32],
) -> None:
    panel, words = aligned(WORDS + 1, LANES, np.int32), stored.view(np.int32)
    for lane in range(LANES):  # spare lanes repeat the last vector
        row = min(lane, len(query) - 1)
        for word in range(WORDS):
            panel[word, lane] = query.view(np.int32)[row, word]
        panel[WORDS, lane] = first + row
    numbers, mask = load(panel, WORDS * LANES, LANES), repeat(np.int32(-MAX_VECTORS), LANES)
    for n in range(len(ranges)):
        last = ranges[n, 1] - 1
        for at in range(ranges[n, 0], last + 1, 4):  # four vectors share each load of the panel
            p0, p1 = np.uintp(places[at]), np.uintp(places[min(at + 1, last)])
            p2, p3 = np.uintp(places[min(at + 2, last)]), np.uintp(places[min(at + 3, last)])
            s0 = s1 = s2 = s3 = repeat(np.int32(0), LANES)
            for k in range(WORDS):
                lanes = load(panel, k * LANES, LANES)
                s0 = add_dot_words(s0, repeat(words[p0, k], LANES), lanes, stored)
                s1 = add_dot_words(s1, repeat(words[p1, k], LANES), lanes, stored)
                s2 = add_dot_words(s2, repeat(words[p2, k], LANES), lanes, stored)
                s3 = add_dot_words(s3, repeat(words[p3, k], LANES), lanes, stored)
            for place, sums in ((p0, s0), (p1, s1), (p2, s2), (p3, s3)):
                best[owners[place]] = max(best[owners[place]], largest((sums & mask) + numbers))


@kernel()
def _leaders(best: NDArray[np.int32], count: int, overall: int, each: int) -> NDArray[np.intp]:
    """A histogram finds the cuts, as sorting would take longer than the comparison."""
    histograms = np.zeros((count + 1, BINS), np.int32)  # the last is of all; bin 0 is of those with no match
    for match in best:
        histograms[match & (MAX_VECTORS - 1), (match - NOTHING) >> BIN_BITS] += 1
    cuts, histograms[count] = np.empty(count + 1, np.int64), histograms.sum(axis=0)
    for n in range(count + 1):
        cuts[n], above = BINS, 0
        while cuts[n] > 1 and above < (overall if n == count else each):
            cuts[n] -= 1
            above += histograms[n, cuts[n]]
    lowest, found, total = (np.minimum(cuts, cuts[count]) << BIN_BITS) + NOTHING, np.empty(len(best) + 1, np.intp), 0
    for ordinal, match in enumerate(best):
        found[total] = ordinal
        total += match >= lowest[match & (MAX_VECTORS - 1)]
    return found[:total]
