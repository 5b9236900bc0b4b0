"""PLMAlign as published (Liu et al., Nature Communications 15:2775, 2024), on full-width embeddings.

The authors' traceback steps to the largest neighbour, which is not always the optimal path. It is
kept here so that scores can be compared with theirs.
"""

import numpy as np
from numpy.typing import NDArray

from plmsearch.hits import Alignment, AlignmentMode
from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.spans import Spans, letters
from plmsearch_aligner.traceback import DELETION, INSERTION, MATCH, Traced, summarise

GAP = 1.0
STOP_BELOW = 1e-5


def align(
    query: NDArray[np.float32], target: NDArray[np.float32], mode: AlignmentMode, sequence: str, target_sequence: str
) -> Alignment:
    """The score is the mean dot product over the path's cells. Takes 8 bytes of memory a cell."""
    products = query @ target.T
    steps, cursors = np.empty((1, len(query) + len(target)), np.uint8), np.zeros((1, 4), np.int64)
    table = _fill(products, float(products.mean()), float(products.std()) + 1e-3, mode == "local")
    score = _walk(table, products, mode == "local", steps[0], cursors[0])
    theirs = Spans.of_letters([target_sequence])
    return Traced(np.array([score]), *summarise(steps, cursors, letters(sequence), theirs.addresses)).alignments()[0]


@kernel()
def _fill(products: NDArray[np.float32], mean: float, spread: float, local: bool) -> NDArray[np.float32]:
    rows, columns = products.shape
    table = np.zeros((rows + 1, columns + 1), np.float32)
    if not local:
        table[1:, 0], table[0, 1:] = -GAP * np.arange(rows), -GAP * np.arange(columns)
    floor = 0.0 if local else -np.inf
    for i in range(rows):
        for j in range(columns):
            match = table[i, j] + (products[i, j] - mean) / spread
            table[i + 1, j + 1] = max(floor, match, table[i, j + 1] - GAP, table[i + 1, j] - GAP)
    return table[1:, 1:]


@kernel()
def _walk(
    table: NDArray[np.float32],
    products: NDArray[np.float32],
    local: bool,
    steps: NDArray[np.uint8],
    cursor: NDArray[np.int64],
) -> float:
    rows, columns = table.shape
    i, j = divmod(np.argmax(table), columns) if local else (rows - 1, columns - 1)
    total, length = float(products[i, j]), 0
    while (i or j) and not (local and table[i, j] < STOP_BELOW):
        if i == 0 or j == 0:
            step = INSERTION if i else DELETION
        elif table[i - 1, j - 1] >= max(table[i - 1, j], table[i, j - 1]):
            step = MATCH
        else:
            step = INSERTION if table[i - 1, j] >= table[i, j - 1] else DELETION
        steps[length] = step
        i, j, length = i - (step != DELETION), j - (step != INSERTION), length + 1
        total += products[i, j]
    steps[length] = MATCH
    cursor[0], cursor[1], cursor[3] = i - 1, j - 1, length + 1
    return total / (length + 1)
