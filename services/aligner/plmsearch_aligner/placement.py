"""This module ends a local alignment where the relationship ends, and measures what is left.

Finding a remote homolog and placing its ends want different costs. The shift that finds it is so low that
the path runs on through unrelated neighbouring domains. So the path is cut back to its best segment under
a higher shift, which rises with the strength of the match. Wherever the letters alone still match well,
the segment is kept, so a close pair aligns as far as it does with BLOSUM62.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.letters import INDEX_OF_BYTE, OTHER
from plmsearch.kernels.simd import peek
from plmsearch.model.codes import CODE_WIDTH, SCORE_UNIT, VECTOR_WIDTH, Codes
from plmsearch.model.format import (
    BLOSUM_GAP_EXTEND,
    BLOSUM_GAP_OPEN,
    CORE_SHIFT,
    END_SHIFT_FRACTION,
    FULL_WHOLE_COVERAGE,
    MIN_CORE_PAIRS,
    MIN_END_SHIFT,
    MIN_LETTER_SEGMENT_SCORE,
    MIN_NEAR_COPY_SCORE,
    MIN_NEAR_COPY_SPAN,
    MIN_WHOLE_COVERAGE,
    WINDOW_SIZE,
)
from plmsearch_aligner.kernel import Lanes
from plmsearch_aligner.traceback import DELETION, INSERTION, MATCH, PATH_LENGTH, QUERY_POSITION, TARGET_POSITION

Values = NDArray[np.float64]  # what each step of a path scores

# A path's steps are scored in these four ways. Masking takes out the query's tags and low complexity.
JOINT = 0  # the codes and the masked letters together, before any shift
LETTERS = 1
MASKED_LETTERS = 2
IS_MATCH = 3


@kernel()
def place_ends(
    steps: NDArray[np.uint8],
    cursors: NDArray[np.int64],
    query: tuple[Codes, NDArray[np.uint8], NDArray[np.uint8]],
    targets: Lanes,
    blosum: NDArray[np.integer],
    costs: tuple[float, float, float, float],
) -> NDArray[np.float32]:
    """Cut each path back in place. Return two rows: each segment's score, and that of its letters alone.

    `query` has its codes, its letter indices and its masked letter indices. `costs` are the fields of `Scoring`.
    """
    letter_addresses, code_addresses, lengths, excluded = targets
    scores = np.zeros((2, len(cursors)), np.float32)
    for path in range(len(cursors)):
        cursor = cursors[path]
        forwards = steps[path, : cursor[PATH_LENGTH]][::-1].copy()
        forwards = _extended(forwards, cursor, query[1], letter_addresses[path], lengths[path], excluded[path])
        values = _step_values(forwards, cursor, query, letter_addresses[path], code_addresses[path], blosum, costs)
        start, stop = _choose_segment(values)
        for k in range(start, stop):
            scores[0, path] += values[JOINT, k] - costs[0] * values[IS_MATCH, k]
        scores[1, path] = _letter_score(values, start, stop)

        for k in range(start):
            cursor[QUERY_POSITION] += forwards[k] != DELETION
            cursor[TARGET_POSITION] += forwards[k] != INSERTION
        for k in range(start, stop):
            steps[path, stop - 1 - k] = forwards[k]
        cursor[PATH_LENGTH] = stop - start
    return scores


@kernel()
def _extended(
    steps: NDArray[np.uint8],
    cursor: NDArray[np.int64],
    indices: NDArray[np.uint8],
    letter_address: int,
    target_length: int,
    excluded: NDArray[np.int32],
) -> NDArray[np.uint8]:
    """Return a path with the identical pairs before and after it, and move its cursor to the new start.

    The last residues of a fragment get other codes than in the whole protein, so the path can stop short of them.
    """
    if not len(steps):
        return steps
    after_i = cursor[QUERY_POSITION] + 1 + (steps != DELETION).sum()
    after_j = cursor[TARGET_POSITION] + 1 + (steps != INSERTION).sum()
    counts = np.zeros(2, np.int64)
    ends = (cursor[QUERY_POSITION], cursor[TARGET_POSITION], -1), (after_i, after_j, 1)
    for end, (i, j, direction) in enumerate(ends):
        while 0 <= i < len(indices) and 0 <= j < target_length and not _is_excluded(excluded, i + 1, j + 1):
            if indices[i] == OTHER or indices[i] != INDEX_OF_BYTE[peek(letter_address + j, np.uint8)]:
                break
            counts[end] += 1
            i += direction
            j += direction
    cursor[QUERY_POSITION] -= counts[0]
    cursor[TARGET_POSITION] -= counts[0]
    return np.concatenate((np.full(counts[0], MATCH, np.uint8), steps, np.full(counts[1], MATCH, np.uint8)))


@njit(inline="always")
def _is_excluded(regions: NDArray[np.int32], query_position: int, target_position: int) -> bool:
    is_inside = False
    for region in regions:
        is_inside |= region[0] <= query_position <= region[1] and region[2] <= target_position <= region[3]
    return is_inside


@njit(inline="always")
def _step_values(
    steps: NDArray[np.uint8],
    cursor: NDArray[np.int64],
    query: tuple[Codes, NDArray[np.uint8], NDArray[np.uint8]],
    letter_address: int,
    code_address: int,
    blosum: NDArray[np.integer],
    costs: tuple[float, float, float, float],
) -> Values:
    """Return what each step of a path scores, with a row for each way of scoring."""
    codes, indices, masked_indices = query
    _, gap_open, gap_extend, letter_weight = costs
    values = np.zeros((4, len(steps)))
    i = cursor[QUERY_POSITION] + 1
    j = cursor[TARGET_POSITION] + 1
    for k, step in enumerate(steps):
        if step == MATCH:
            product = np.int32(0)
            for element in range(CODE_WIDTH):
                target_element = peek(code_address + j * CODE_WIDTH + element, np.int8)
                product = np.int32(product + codes[i, element] * target_element)
            letter = peek(letter_address + j, np.uint8)
            values[LETTERS, k] = blosum[letter, indices[i]]
            values[MASKED_LETTERS, k] = blosum[letter, masked_indices[i]]
            values[JOINT, k] = product / SCORE_UNIT + letter_weight * values[MASKED_LETTERS, k]
            values[IS_MATCH, k] = 1
        else:
            extends = k > 0 and steps[k - 1] == step
            values[JOINT, k] = -gap_extend if extends else -gap_open
            values[LETTERS, k] = values[MASKED_LETTERS, k] = -BLOSUM_GAP_EXTEND if extends else -BLOSUM_GAP_OPEN
        i += step != DELETION
        j += step != INSERTION
    return values


@kernel()
def _choose_segment(values: Values) -> tuple[int, int]:
    """Return the range of a path's steps to keep."""
    first = int(np.int64(0))  # with a literal 0, numba would compile `_best_segment` once more
    last = values.shape[1]
    core_start, core_stop, core_score = _best_segment(values, JOINT, CORE_SHIFT, first, last)
    core_pairs = values[IS_MATCH, core_start:core_stop].sum()
    core_strength = (core_score + CORE_SHIFT * core_pairs) / max(core_pairs, MIN_CORE_PAIRS)
    end_shift = max(MIN_END_SHIFT, END_SHIFT_FRACTION * core_strength)
    start, stop, _ = _best_segment(values, JOINT, end_shift, first, last)

    letter_start, letter_stop, letter_score = _best_segment(values, LETTERS, 0.0, first, last)
    if start == stop:  # nothing stands out, as in a peptide or in disorder
        return (letter_start, letter_stop) if letter_start < letter_stop else (first, last)
    letter_columns = letter_stop - letter_start
    if letter_score >= MIN_NEAR_COPY_SCORE * letter_columns and letter_columns >= MIN_NEAR_COPY_SPAN * (stop - start):
        return letter_start, letter_stop  # the letters of a near copy say exactly where it ends
    kept_letter_score = _best_segment(values, LETTERS, 0.0, start, stop)[2]
    covers_most = 2 * letter_columns > last
    if letter_score <= kept_letter_score or (letter_score < MIN_LETTER_SEGMENT_SCORE and not covers_most):
        return start, stop
    if letter_start <= stop and start <= letter_stop:
        return min(start, letter_start), max(stop, letter_stop)
    # The two are separate matches. The next round finds the other, unless this one is mere low complexity.
    masked_score = _best_segment(values, MASKED_LETTERS, 0.0, letter_start, letter_stop)[2]
    return (letter_start, letter_stop) if masked_score >= MIN_LETTER_SEGMENT_SCORE else (start, stop)


@kernel()
def _letter_score(values: Values, start: int, stop: int) -> float:
    """Return what the letters of a segment score. Masked ones count only in a near copy, and only beside others."""
    masked_score = _best_segment(values, MASKED_LETTERS, 0.0, start, stop)[2]
    first, last, full_score = _best_segment(values, LETTERS, 0.0, start, stop)
    if full_score < MIN_NEAR_COPY_SCORE * (last - first):
        return masked_score
    return max(masked_score, min(full_score, 2 * masked_score))


@njit(inline="always")
def _best_segment(values: Values, row: int, shift: float, first: int, last: int) -> tuple[int, int, float]:
    """Return the start, stop and score of the best run of steps from `first` to `last` (Kadane's algorithm)."""
    best_start = best_stop = start = first
    best_score = score = 0.0
    for k in range(first, last):
        score += values[row, k] - shift * values[IS_MATCH, k]
        if score <= 0:
            score = 0.0
            start = k + 1
        elif score > best_score:
            best_start, best_stop, best_score = start, k + 1, score
    return best_start, best_stop, best_score


@kernel(fastmath=True)
def region_cosines(
    regions: NDArray[np.int32],
    query_vectors: NDArray[np.int16],
    query_length: int,
    vector_addresses: NDArray[np.int64],
    vector_counts: NDArray[np.int64],
    lengths: NDArray[np.int64],
) -> NDArray[np.float32]:
    """Return the cosine of the query's vector with each target's, both taken where the two are aligned.

    It is scaled down for an alignment that is much shorter than what a vector stands for. Otherwise a chance
    match beside a true one would get the true one's cosine.
    """
    cosines = np.zeros(len(regions), np.float32)
    query_address = int(np.int64(query_vectors.ctypes.data))
    for row in range(len(regions)):
        query_start, query_end, target_start, target_end = regions[row]
        query = _region_vector(query_address, len(query_vectors), query_length, query_start, query_end)
        target = _region_vector(vector_addresses[row], vector_counts[row], lengths[row], target_start, target_end)
        product = query_square = target_square = 0.0
        for k in range(VECTOR_WIDTH):
            product += query[k] * target[k]
            query_square += query[k] * query[k]
            target_square += target[k] * target[k]
        query_coverage = (query_end - query_start + 1) / (WINDOW_SIZE if len(query_vectors) > 1 else query_length)
        target_coverage = (target_end - target_start + 1) / (WINDOW_SIZE if vector_counts[row] > 1 else lengths[row])
        scale = min(1.0, min(query_coverage, target_coverage) / FULL_WHOLE_COVERAGE)
        cosines[row] = scale * product / np.sqrt(max(query_square * target_square, 1.0))
    return cosines


@kernel(fastmath=True)
def _region_vector(address: int, vector_count: int, length: int, start: int, end: int) -> NDArray[np.float32]:
    """Return a vector for a region of a protein, from the stored vectors at `address`.

    The windows count by the square of their share in the region. The more of the protein the region covers, the
    more they give way to the whole protein's vector, which is the less noisy. A short protein has only that.
    """
    weights = np.zeros(vector_count, np.float32)
    for number in range(1, vector_count):
        window_start = (length - WINDOW_SIZE) * (number - 1) // max(vector_count - 2, 1)
        overlap = min(window_start + WINDOW_SIZE, end) - max(window_start, start - 1)
        weights[number] = max(overlap, 0) ** 2
    coverage = (end - start + 1) / length
    whole_share = min(max((coverage - MIN_WHOLE_COVERAGE) / (FULL_WHOLE_COVERAGE - MIN_WHOLE_COVERAGE), 0), 1)
    weights *= np.float32((1 - whole_share) / max(weights.sum(), 1))
    weights[0] = whole_share if vector_count > 1 else 1

    total = np.zeros(VECTOR_WIDTH, np.float32)
    for number, weight in enumerate(weights):
        for k in range(VECTOR_WIDTH if weight else 0):
            total[k] += weight * peek(address + 2 * (number * VECTOR_WIDTH + k), np.int16)
    return total
