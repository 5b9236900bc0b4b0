"""This module computes AUROC, AUPRC and Hit-10 at every identity threshold at once, without sorting the false pairs.

Remote homologs are few. Their distinct scores cut the axis of scores into bins, and all pairs are only counted
by bin: bin 2k lies just below the k-th lowest true score, and bin 2k + 1 is a tie with it. Pairs are also
counted by *band*, which is the lowest identity threshold that keeps them.
"""

from typing import NamedTuple

import numpy as np
from numba import prange
from numpy.typing import NDArray

from plmsearch.kernels.compiling import kernel

NO_THRESHOLD = 100
THRESHOLDS = np.arange(10, NO_THRESHOLD + 1, 5)  # percent identity
MEASURES = "AUROC", "AUROC variance", "AUPRC", "average precision", "Hit-10"
MEASURE_COUNT = len(MEASURES)
HIT_RANK = 10

Scores = NDArray[np.float32]  # [queries, targets]; higher is better

_BAND_OF_IDENTITY = np.searchsorted(THRESHOLDS, np.arange(NO_THRESHOLD + 1)).astype(np.uint8)


class Pairs(NamedTuple):
    """The truth about all pairs of some proteins.

    Attributes
    ----------
    kinship, level
        A pair is true if its kinship is exactly `level`. It is false below that, and left out above it.
    identity
        Each pair's sequence identity in percent, rounded up.
    """

    kinship: NDArray[np.int8]
    level: int
    identity: NDArray[np.uint8]


def per_query(scores: Scores, pairs: Pairs) -> NDArray[np.float64]:
    """Return `[queries, THRESHOLDS, MEASURES]`, which is NaN where a query has no true or no false pair."""
    return _per_query(scores, pairs.kinship, pairs.level, pairs.identity)


def pooled(scores: Scores, pairs: Pairs) -> NDArray[np.float64]:
    """Return `[THRESHOLDS, MEASURES]`. Each pair counts once, with the better score of its two directions."""
    return _pooled(scores, pairs.kinship, pairs.level, pairs.identity)


@kernel(parallel=True)
def _per_query(
    scores: Scores, kinship: NDArray[np.int8], level: int, identity: NDArray[np.uint8]
) -> NDArray[np.float64]:
    measures = np.full((len(scores), len(THRESHOLDS), MEASURE_COUNT), np.nan)
    for query in prange(len(scores)):
        true_scores = np.unique(scores[query][kinship[query] == level])
        if len(true_scores):
            counts = np.zeros((len(THRESHOLDS), 2, 2 * len(true_scores) + 1), np.int32)
            _count_pairs(scores[query], kinship[query], level, identity[query], true_scores, counts)
            _measure_each_threshold(counts, measures[query])
    return measures


@kernel()
def _pooled(scores: Scores, kinship: NDArray[np.int8], level: int, identity: NDArray[np.uint8]) -> NDArray[np.float64]:
    all_true_scores = [
        max(scores[query, target], scores[target, query])
        for query in range(len(scores))
        for target in range(query)
        if kinship[query, target] == level
    ]
    true_scores = np.unique(np.array(all_true_scores))
    counts = np.zeros((len(THRESHOLDS), 2, 2 * len(true_scores) + 1), np.int32)
    for query in range(len(scores)):
        better_scores = np.maximum(scores[query, :query], scores[:query, query])
        _count_pairs(better_scores, kinship[query], level, identity[query], true_scores, counts)
    measures = np.full((len(THRESHOLDS), MEASURE_COUNT), np.nan)
    _measure_each_threshold(counts, measures)
    return measures


@kernel()
def _count_pairs(
    scores: Scores,
    kinship: NDArray[np.int8],
    level: int,
    identity: NDArray[np.uint8],
    true_scores: Scores,
    counts: NDArray[np.int32],
) -> None:
    """Add one query's pairs to `counts`, which is `[bands, false or true, bins]`."""
    for target, score in enumerate(scores):
        if kinship[target] <= level:
            rank = np.searchsorted(true_scores, score)
            is_tie = rank < len(true_scores) and true_scores[rank] == score
            is_true = kinship[target] == level
            counts[_BAND_OF_IDENTITY[identity[target]], int(is_true), 2 * rank + int(is_tie)] += 1


@kernel()
def _measure_each_threshold(counts: NDArray[np.int32], measures: NDArray[np.float64]) -> None:
    """Fill a row of `measures` for each threshold, from the pairs of its band and of all lower bands."""
    kept = np.zeros(counts.shape[1:], np.int64)
    for band in range(len(counts)):
        kept += counts[band]
        false_counts = kept[0]
        true_counts = kept[1]
        if false_counts.any() and true_counts.any():
            measures[band, :2] = _roc_measures(false_counts, true_counts)
            measures[band, 2:] = _precision_measures(false_counts, true_counts)


@kernel(error_model="numpy")
def _roc_measures(false_counts: NDArray[np.int64], true_counts: NDArray[np.int64]) -> tuple[float, float]:
    """Return the AUROC, and its variance by DeLong et al. (Biometrics 44:837, 1988)."""
    negatives = false_counts.sum()
    positives = true_counts.sum()
    false_above = true_above = 0
    auroc = true_squares = false_squares = 0.0
    for score_bin in range(len(true_counts) - 1, -1, -1):
        false_here = false_counts[score_bin]
        true_here = true_counts[score_bin]
        false_share_below = 1 - (false_above + false_here / 2) / negatives
        true_share_above = (true_above + true_here / 2) / positives
        auroc += true_here * false_share_below / positives
        true_squares += true_here * false_share_below**2 / positives
        false_squares += false_here * true_share_above**2 / negatives
        false_above += false_here
        true_above += true_here
    variance = (true_squares - auroc**2) / max(positives - 1, 1) + (false_squares - auroc**2) / max(negatives - 1, 1)
    return auroc, max(variance, 0.0)


@kernel(error_model="numpy")
def _precision_measures(false_counts: NDArray[np.int64], true_counts: NDArray[np.int64]) -> tuple[float, float, float]:
    """Return the AUPRC by trapezoids, the average precision, and Hit-10, in which a tie counts against the hit."""
    positives = true_counts.sum()
    all_above = true_above = 0
    auprc = average_precision = hit = 0.0
    for score_bin in range(len(true_counts) - 1, -1, -1):
        false_here = false_counts[score_bin]
        true_here = true_counts[score_bin]
        if true_here:
            if not true_above and all_above + false_here < HIT_RANK:
                hit = 1.0
            precision_before = true_above / all_above if all_above else 1.0
            precision_after = (true_above + true_here) / (all_above + true_here + false_here)
            auprc += true_here / positives * (precision_before + precision_after) / 2
            average_precision += true_here / positives * precision_after
        all_above += true_here + false_here
        true_above += true_here
    return auprc, average_precision, hit
