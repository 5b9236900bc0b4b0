"""Sharing the places for candidates, so that a large family on one domain leaves some for the others."""

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Candidates, IndexQuery
from plmsearch.model.predictor import Floats
from plmsearch.model.ranker import Evidence, Ranker

WINDOW_TURNS = 0.5  # for each place that goes by overall score, the windows together may fill this many


def select_candidates(found: Candidates, lengths: NDArray[np.integer], probe: IndexQuery, ranker: Ranker) -> Candidates:
    """Up to `probe.limit` of them, in the order that they came in. `lengths` are their residues."""
    if len(lengths) <= probe.limit:
        return found
    bits = ranker.bits(Evidence.of(probe.query_length, lengths, found))
    rows = np.sort(_first_in_line(bits, found.best_cosine, found.window, len(probe.vectors), probe.limit))
    return Candidates._make(column[rows] for column in found)


def _first_in_line(
    bits: Floats, cosines: Floats, windows: NDArray[np.int32], count: int, limit: int
) -> NDArray[np.intp]:
    """The rows of the first `limit` targets. A higher limit only adds to them.

    A target's turn comes at its rank by `bits`, or sooner if it is among the nearest of those that
    match the same one of the query's `count` vectors best.
    """
    order = np.argsort(-bits, kind="stable")
    if count == 1:
        return order[:limit]
    turns = np.empty(len(bits))
    turns[order] = np.arange(len(bits))
    grouped = np.lexsort((-cosines, windows))
    ranks = np.arange(len(bits)) - np.searchsorted(windows[grouped], windows[grouped])
    turns[grouped] = np.minimum(turns[grouped], (1 + ranks) * count / WINDOW_TURNS)
    return order[np.argsort(turns[order], kind="stable")[:limit]]
