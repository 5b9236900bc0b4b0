"""This module chooses a query's candidates so that a large family on one domain leaves places for the others."""

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Candidates, IndexQuery
from plmsearch.model.predictor import Floats
from plmsearch.model.ranker import VectorRanker, vector_signals

WINDOW_TURNS = 0.5  # for each place that goes by overall score, the windows together may fill this many


def select_candidates(
    candidates: Candidates, lengths: NDArray[np.integer], query: IndexQuery, ranker: VectorRanker
) -> Candidates:
    """Return up to `query.limit` of the candidates, in the order that they came in.

    A higher limit only adds to those that are chosen. `lengths` are the candidates' numbers of residues.
    """
    if len(lengths) <= query.limit:
        return candidates
    signals = vector_signals(candidates.similarity, candidates.cosine, candidates.best_cosine)
    bits = ranker.pair_bits(signals, query.query_length, lengths)
    order = _order_of_choice(bits, candidates.best_cosine, candidates.window, len(query.vectors))
    rows = np.sort(order[: query.limit])
    return Candidates._make(column[rows] for column in candidates)


def _order_of_choice(bits: Floats, cosines: Floats, windows: NDArray[np.int32], vector_count: int) -> NDArray[np.intp]:
    """Return the rows of all targets, in the order in which they are given places.

    A target's turn comes at its rank by `bits`, or sooner if it is among the nearest of those that
    match the same one of the query's vectors best.
    """
    by_bits = np.argsort(-bits, kind="stable")
    if vector_count == 1:
        return by_bits
    turns = np.empty(len(bits))
    turns[by_bits] = np.arange(len(bits))

    by_window = np.lexsort((-cosines, windows))
    window_starts = np.searchsorted(windows[by_window], windows[by_window])
    ranks_in_window = np.arange(len(bits)) - window_starts
    window_turns = (1 + ranks_in_window) * vector_count / WINDOW_TURNS
    turns[by_window] = np.minimum(turns[by_window], window_turns)
    return by_bits[np.argsort(turns[by_bits], kind="stable")]
