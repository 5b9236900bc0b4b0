"""This module aligns full-width embeddings as PLMAlign does (Liu et al., Nature Communications 15:2775, 2024).

The authors' traceback steps to the largest neighbour, which is not always the optimal path. It is
kept here so that scores can be compared with theirs.
"""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from plmsearch.hits import Alignment, AlignmentMode
from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.spans import Spans
from plmsearch.model.alignment_table import AlignmentTable
from plmsearch_aligner.jobs import Job, Slices
from plmsearch_aligner.traceback import (
    CURSOR_FIELDS,
    DELETION,
    INSERTION,
    MATCH,
    PATH_LENGTH,
    QUERY_POSITION,
    TARGET_POSITION,
    Paths,
    path_bytes,
)

# These three are the authors' values.
GAP = 1.0  # the cost of each residue of a gap, in standard deviations of the dot products
STOP_BELOW = 1e-5  # a local path ends at a cell with a lower score
DEVIATION_PADDING = 1e-3  # added to the standard deviation, so that it is never 0

BAND_CELLS = 1_000_000  # in one slice: tens of milliseconds for the products of states that are 1,024 wide
PASSES = 3  # over the bands: for the products, their deviation and the table

States = NDArray[np.float16] | NDArray[np.float32]  # [residues, width]
Matrix = NDArray[np.float32]


def align(query: States, target: States, mode: AlignmentMode, sequence: str, target_sequence: str) -> Alignment:
    """Align two proteins' states. The score is the mean dot product over the cells of the path."""
    return alignment_job(query, target, mode, sequence, target_sequence).result().alignments()[0]


def alignment_job(
    query: States, target: States, mode: AlignmentMode, sequence: str, target_sequence: str
) -> Job[AlignmentTable]:
    """Return the job that `align` runs. It takes about 8 bytes of memory for each pair of residues."""
    band_count = len(_bands(len(query), len(target)))
    matrix_bytes = 4 * (len(query) + 1) * (len(target) + 1)
    float32_state_bytes = 4 * (math.ceil(len(query) / band_count) + len(target)) * query.shape[1]
    memory_bytes = matrix_bytes + max(matrix_bytes, float32_state_bytes) + path_bytes(len(query), len(target))
    slices = _align_in_slices(query, target, mode == "local", sequence, target_sequence)
    return Job(slices, PASSES * band_count, memory_bytes)


def _align_in_slices(
    query: States, target: States, local: bool, sequence: str, target_sequence: str
) -> Slices[AlignmentTable]:
    bands = _bands(len(query), len(target))
    products = yield from _dot_products(query, target, bands)
    mean = products.mean()
    deviation = yield from _standard_deviation(products, mean, bands)

    table = np.empty((len(query) + 1, len(target) + 1), np.float32)
    best_cell = np.zeros(2, np.int64)
    for band in bands:
        yield
        _fill(products, float(mean), deviation + DEVIATION_PADDING, local, band.start, band.stop, table, best_cell)

    last_row, last_column = best_cell.tolist() if local else (len(query) - 1, len(target) - 1)
    steps = np.empty((1, len(query) + len(target)), np.uint8)
    cursors = np.zeros((1, CURSOR_FIELDS), np.int64)
    score = _walk(table, products, local, last_row, last_column, steps[0], cursors[0])
    return Paths(np.array([score]), steps, cursors).describe(sequence, Spans.of_letters([target_sequence]))


def _bands(query_length: int, target_length: int) -> list[slice]:
    """Cut the rows into even bands of about BAND_CELLS cells."""
    count = min(query_length, math.ceil(query_length * target_length / BAND_CELLS))
    bounds = [query_length * band // count for band in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def _dot_products(query: States, target: States, bands: list[slice]) -> Slices[Matrix]:
    products = np.empty((len(query), len(target)), np.float32)
    target_columns = target.astype(np.float32, copy=False).T
    for band in bands:
        np.matmul(query[band].astype(np.float32, copy=False), target_columns, out=products[band])
        yield
    return products


def _standard_deviation(products: Matrix, mean: np.float32, bands: list[slice]) -> Slices[float]:
    """Return `products.std()`, which in one go would be too long a slice."""
    squares = np.empty_like(products)
    for band in bands:
        np.subtract(products[band], mean, out=squares[band])
        np.square(squares[band], out=squares[band])
        yield
    return float(np.sqrt(squares.mean()))


@kernel()
def _fill(
    products: Matrix,
    mean: float,
    deviation: float,
    local: bool,
    start: int,
    stop: int,
    table: Matrix,
    best_cell: NDArray[np.int64],
) -> None:
    """Fill the table for the query residues from `start` to `stop`, and keep its first highest cell in `best_cell`.

    The table's first row and column are its border, so the cell of residues i and j is `table[i + 1, j + 1]`.
    """
    target_length = products.shape[1]
    border_gap = 0.0 if local else GAP
    floor = 0.0 if local else -np.inf
    best_score = -np.inf
    if start == 0:
        table[0, 0] = 0
        for j in range(target_length):
            table[0, j + 1] = -border_gap * j
    else:
        best_score = table[best_cell[0] + 1, best_cell[1] + 1]

    for i in range(start, stop):
        table[i + 1, 0] = -border_gap * i
        for j in range(target_length):
            match = table[i, j] + (products[i, j] - mean) / deviation
            table[i + 1, j + 1] = max(floor, match, table[i, j + 1] - GAP, table[i + 1, j] - GAP)
            if table[i + 1, j + 1] > best_score:
                best_score = table[i + 1, j + 1]
                best_cell[0] = i
                best_cell[1] = j


@kernel()
def _walk(
    bordered_table: Matrix,
    products: Matrix,
    local: bool,
    i: int,
    j: int,
    steps: NDArray[np.uint8],
    cursor: NDArray[np.int64],
) -> float:
    """Walk back from the cell of residues i and j by way of the largest neighbours, and return the mean product."""
    table = bordered_table[1:, 1:]
    total = float(products[i, j])
    length = 0
    while (i or j) and not (local and table[i, j] < STOP_BELOW):
        if i == 0 or j == 0:
            step = INSERTION if i else DELETION
        elif table[i - 1, j - 1] >= max(table[i - 1, j], table[i, j - 1]):
            step = MATCH
        else:
            step = INSERTION if table[i - 1, j] >= table[i, j - 1] else DELETION
        steps[length] = step
        length += 1
        if step != DELETION:
            i -= 1
        if step != INSERTION:
            j -= 1
        total += products[i, j]
    steps[length] = MATCH
    length += 1
    cursor[QUERY_POSITION] = i - 1
    cursor[TARGET_POSITION] = j - 1
    cursor[PATH_LENGTH] = length
    return total / length
