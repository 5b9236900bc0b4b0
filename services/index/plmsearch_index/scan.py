"""This module compares a query's vectors with targets' vectors, exactly."""

import numpy as np
from numpy.typing import NDArray

from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.simd import add_dot_words, aligned, largest, load, repeat
from plmsearch.model.codes import MAX_VECTORS, VECTOR_LENGTH, VECTOR_WIDTH, Vectors, quantise_vectors

LANES = 16  # this many query vectors are compared at once
WORDS = VECTOR_WIDTH // 2  # a word is an int32 that holds two elements of a vector
NO_MATCH = -(2**31)
BIN_SHIFT = 22  # a histogram bins matches by the bits above these, in steps of 0.004 of cosine
BIN_COUNT = 2 ** (32 - BIN_SHIFT)


class Matches:
    """Each protein's best match so far with a query.

    A match is one int32: the product of two vectors, whose lowest bits give way to the query vector's number.

    Parameters
    ----------
    query
        The query's vectors.
    vectors
        The targets' vectors, as they are stored. A *place* is a row of this array.
    owners
        For each place, the ordinal of the protein that the vector belongs to.
    protein_count
        The number of targets.
    """

    def __init__(
        self, query: Vectors, vectors: NDArray[np.int16], owners: NDArray[np.int32], protein_count: int
    ) -> None:
        self._query = quantise_vectors(query)
        self._vectors = vectors
        self._owners = owners
        self._best = np.full(protein_count, NO_MATCH, np.int32)

    def compare(self, first: int, places: NDArray[np.int32], ranges: NDArray[np.int64]) -> None:
        """Compare LANES query vectors from `first` on with the vectors in these (start, stop) ranges of `places`."""
        _compare(self._query[first : first + LANES], first, self._vectors, self._owners, places, ranges, self._best)

    def compare_all(self, places: NDArray[np.int32]) -> None:
        """Compare every query vector with the vectors at all these places."""
        for first in range(0, len(self._query), LANES):
            self.compare(first, places, np.array([[0, len(places)]]))

    def leaders(self, overall: int, per_query_vector: int) -> NDArray[np.intp]:
        """Return the ordinals of at least the `overall` best proteins, and of the best few for each query vector."""
        return _leaders(self._best, len(self._query), overall, per_query_vector)

    def best_of(self, ordinals: NDArray[np.intp]) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return the highest cosine of each of these proteins, and the number of the query vector that has it."""
        matches = self._best[ordinals]
        windows = matches % MAX_VECTORS
        cosines = (matches - windows) / VECTOR_LENGTH**2
        return cosines.astype(np.float32), windows


@kernel()
def _compare(
    query: NDArray[np.int16],
    first: int,
    vectors: NDArray[np.int16],
    owners: NDArray[np.int32],
    places: NDArray[np.int32],
    ranges: NDArray[np.int64],
    best: NDArray[np.int32],
) -> None:
    """Raise each owner's entry of `best` to its vectors' highest match with these query vectors."""
    # The panel has a query vector in each column, and below it that vector's number.
    panel = aligned(WORDS + 1, LANES, np.int32)
    for lane in range(LANES):
        row = min(lane, len(query) - 1)  # spare lanes repeat the last vector
        for word in range(WORDS):
            panel[word, lane] = query.view(np.int32)[row, word]
        panel[WORDS, lane] = first + row
    query_numbers = load(panel, WORDS * LANES, LANES)
    high_bits = repeat(np.int32(-MAX_VECTORS), LANES)

    words = vectors.view(np.int32)
    for range_number in range(len(ranges)):
        last = ranges[range_number, 1] - 1
        for position in range(ranges[range_number, 0], last + 1, 4):  # four vectors share each load of the panel
            place0 = np.uintp(places[position])
            place1 = np.uintp(places[min(position + 1, last)])
            place2 = np.uintp(places[min(position + 2, last)])
            place3 = np.uintp(places[min(position + 3, last)])
            sums0 = sums1 = sums2 = sums3 = repeat(np.int32(0), LANES)
            for word in range(WORDS):
                lanes = load(panel, word * LANES, LANES)
                sums0 = add_dot_words(sums0, repeat(words[place0, word], LANES), lanes, vectors)
                sums1 = add_dot_words(sums1, repeat(words[place1, word], LANES), lanes, vectors)
                sums2 = add_dot_words(sums2, repeat(words[place2, word], LANES), lanes, vectors)
                sums3 = add_dot_words(sums3, repeat(words[place3, word], LANES), lanes, vectors)
            for place, sums in ((place0, sums0), (place1, sums1), (place2, sums2), (place3, sums3)):
                match = largest((sums & high_bits) + query_numbers)
                best[owners[place]] = max(best[owners[place]], match)


@kernel()
def _leaders(best: NDArray[np.int32], vector_count: int, overall: int, per_query_vector: int) -> NDArray[np.intp]:
    """Return the ordinals of the leading matches. Histograms find the cuts, as a sort would outlast the comparison."""
    histograms = np.zeros((vector_count, BIN_COUNT), np.int32)
    for match in best:
        histograms[match & (MAX_VECTORS - 1), (match - NO_MATCH) >> BIN_SHIFT] += 1

    overall_cut = _cut(histograms.sum(axis=0), overall)
    thresholds = np.empty(vector_count, np.int64)
    for number in range(vector_count):
        cut = min(_cut(histograms[number], per_query_vector), overall_cut)
        thresholds[number] = (cut << BIN_SHIFT) + NO_MATCH

    # Every ordinal is written, and only a leader's is kept. A branch here would often be mispredicted.
    leaders = np.empty(len(best) + 1, np.intp)
    leader_count = 0
    for ordinal, match in enumerate(best):
        leaders[leader_count] = ordinal
        leader_count += match >= thresholds[match & (MAX_VECTORS - 1)]
    return leaders[:leader_count]


@kernel()
def _cut(histogram: NDArray[np.integer], wanted: int) -> int:
    """Return the highest bin from which there are `wanted` matches. That is never bin 0, which is for no match."""
    cut: int = BIN_COUNT
    count = 0
    while cut > 1 and count < wanted:
        cut -= 1
        count += histogram[cut]
    return cut
