"""The exact comparison of a query's vectors with targets' vectors."""

import numpy as np
from numpy.typing import NDArray

from plmsearch.codes import VECTOR_LENGTH, VECTOR_WIDTH, Vectors, quantise_vectors
from plmsearch.compiling import kernel
from plmsearch.database import Contents
from plmsearch.simd import dot_pairs, load, maximum, repeat, repeat_word, store

LANES = 16  # query vectors that are compared at once
PAIRED = 2 * LANES


class TargetVectors:
    """All the vectors of a database in one array, 256 bytes each."""

    def __init__(self, contents: Contents) -> None:
        self.stored: NDArray[np.int16] = np.concatenate(contents.vectors.parts)
        self.bounds = np.concatenate([[0], np.cumsum(contents.vectors.lengths)])  # where each protein's start

    def owners(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """The ordinal of the protein that each row belongs to."""
        return np.searchsorted(self.bounds, rows, side="right") - 1

    def rows(self, ordinals: NDArray[np.intp]) -> NDArray[np.intp]:
        """The rows of all these proteins' vectors."""
        counts = self.bounds[ordinals + 1] - self.bounds[ordinals]
        shifts: NDArray[np.intp] = np.repeat(self.bounds[ordinals + 1] - np.cumsum(counts), counts)
        return shifts + np.arange(len(shifts))

    def best_cosines(self, query: Vectors, ordinals: NDArray[np.intp]) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """For each protein, the highest cosine of any of its vectors with any of the query's, and which that is."""
        padded = np.pad(quantise_vectors(query), ((0, -len(query) % LANES), (0, 0)), mode="edge")
        panels = np.ascontiguousarray(padded.reshape(-1, LANES, VECTOR_WIDTH // 2, 2).swapaxes(1, 2))
        products, windows = _best_products(panels, self.stored, self.bounds, ordinals)
        return (products / VECTOR_LENGTH**2).astype(np.float32), windows


@kernel()
def _best_products(
    panels: NDArray[np.int16], stored: NDArray[np.int16], bounds: NDArray[np.int64], ordinals: NDArray[np.intp]
) -> NDArray[np.int32]:
    best, lanes = np.full((2, len(ordinals)), -(2**31), np.int32), np.empty(LANES, np.int32)
    for i, ordinal in enumerate(ordinals):
        for panel in range(len(panels)):
            peak = repeat(np.int32(-(2**31)), LANES)
            for row in range(bounds[ordinal], bounds[ordinal + 1]):
                total = repeat(np.int32(0), LANES)
                for k in range(0, VECTOR_WIDTH, 2):
                    pair = repeat_word(stored, row * VECTOR_WIDTH + k, PAIRED)
                    total = total + dot_pairs(pair, load(panels, (panel * VECTOR_WIDTH + k) * LANES, PAIRED))
                peak = maximum(peak, total)
            store(lanes, 0, peak)
            lane = lanes.argmax()
            if lanes[lane] > best[0, i]:
                best[0, i], best[1, i] = lanes[lane], panel * LANES + lane
    return best
