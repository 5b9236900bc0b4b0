"""AUROC, AUPRC and Hit-10 at every identity threshold at once, without sorting the unrelated pairs.

Remote homologs are few. Their scores cut the line into places, and the other pairs are only counted
by place: place 2k lies just below the k-th lowest true score, and place 2k + 1 is a tie with it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange
from numpy.typing import NDArray

from plmsearch.kernels.compiling import kernel

THRESHOLDS = np.arange(10, 101, 5)  # percent identity
MEASURES = "AUROC", "AUROC variance", "AUPRC", "average precision", "Hit-10"
COUNT = len(MEASURES)

Scores = NDArray[np.float32]  # [queries, targets]; higher is better
_BANDS = np.searchsorted(THRESHOLDS, np.arange(101)).astype(np.uint8)


class Pairs(NamedTuple):
    """A pair is true at exactly `level`, false below it, and left out above it."""

    kinship: NDArray[np.int8]
    level: int
    identity: NDArray[np.uint8]  # percent, rounded up


def per_query(scores: Scores, pairs: Pairs) -> NDArray[np.float64]:
    """`[queries, THRESHOLDS, MEASURES]`, NaN where a query has no true or no false pair."""
    return _per_query(scores, *pairs, _BANDS)


def pooled(scores: Scores, pairs: Pairs) -> NDArray[np.float64]:
    """`[THRESHOLDS, MEASURES]`. Each pair counts once, with the better score of its two directions."""
    return _pooled(scores, *pairs, _BANDS)


@kernel(parallel=True)
def _per_query(
    scores: Scores, kinship: NDArray[np.int8], level: int, identity: NDArray[np.uint8], bands: NDArray[np.uint8]
) -> NDArray[np.float64]:
    found = np.full((len(scores), len(THRESHOLDS), COUNT), np.nan)
    for query in prange(len(scores)):
        cuts = np.unique(scores[query][kinship[query] == level])
        if len(cuts):
            counts = np.zeros((len(THRESHOLDS), 2, 2 * len(cuts) + 1), np.int32)
            _count(scores[query], kinship[query], level, identity[query], bands, cuts, counts)
            _sweep(counts, found[query])
    return found


@kernel()
def _pooled(
    scores: Scores, kinship: NDArray[np.int8], level: int, identity: NDArray[np.uint8], bands: NDArray[np.uint8]
) -> NDArray[np.float64]:
    true = [max(scores[i, j], scores[j, i]) for i in range(len(scores)) for j in range(i) if kinship[i, j] == level]
    cuts = np.unique(np.array(true))
    counts = np.zeros((len(THRESHOLDS), 2, 2 * len(cuts) + 1), np.int32)
    for i in range(len(scores)):
        _count(np.maximum(scores[i, :i], scores[:i, i]), kinship[i], level, identity[i], bands, cuts, counts)
    found = np.full((len(THRESHOLDS), COUNT), np.nan)
    _sweep(counts, found)
    return found


@kernel()
def _count(
    scores: Scores,
    kinship: NDArray[np.int8],
    level: int,
    identity: NDArray[np.uint8],
    bands: NDArray[np.uint8],
    cuts: Scores,
    counts: NDArray[np.int32],  # [THRESHOLDS, false or true, places]
) -> None:
    for target, score in enumerate(scores):
        if kinship[target] <= level:
            below = np.searchsorted(cuts, score)
            place = 2 * below + (below < len(cuts) and cuts[below] == score)
            counts[bands[identity[target]], int(kinship[target] == level), place] += 1


@kernel()
def _sweep(counts: NDArray[np.int32], found: NDArray[Any]) -> None:
    kept = np.zeros(counts.shape[1:], np.int64)
    for band in range(len(counts)):
        kept += counts[band]
        if kept[0].any() and kept[1].any():
            _measure(kept[0], kept[1], found[band])


@kernel(error_model="numpy")
def _measure(false: NDArray[np.int64], true: NDArray[np.int64], found: NDArray[Any]) -> None:
    """Walks down from the highest score. The variance is that of DeLong et al. (Biometrics 44:837, 1988)."""
    negatives, positives = false.sum(), true.sum()
    false_above = true_above = 0
    auroc = true_squares = false_squares = trapezoids = steps = hit = 0.0
    for place in range(len(true) - 1, -1, -1):
        beats = 1 - (false_above + false[place] / 2) / negatives
        beaten_by = (true_above + true[place] / 2) / positives
        auroc += true[place] * beats / positives
        true_squares += true[place] * beats**2 / positives
        false_squares += false[place] * beaten_by**2 / negatives
        before = true_above / (true_above + false_above) if true_above + false_above else 1.0
        if true[place] and not true_above:
            hit = false_above + false[place] < 10  # a tie counts against it
        false_above, true_above = false_above + false[place], true_above + true[place]
        if true[place]:
            after = true_above / (true_above + false_above)
            trapezoids += true[place] / positives * (before + after) / 2
            steps += true[place] / positives * after
    variance = (true_squares - auroc**2) / max(positives - 1, 1) + (false_squares - auroc**2) / max(negatives - 1, 1)
    found[0], found[1], found[2], found[3], found[4] = auroc, max(variance, 0), trapezoids, steps, hit
