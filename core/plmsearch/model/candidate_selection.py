"""This module chooses a query's candidates so that a large family on one domain leaves places for the others."""

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Candidates, IndexQuery
from plmsearch.model.predictor import Floats
from plmsearch.model.ranker import VectorRanker, vector_signals

WINDOW_TURNS = 0.5  # for each place that goes by a whole queue, the windows together may fill this many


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
    order = _order_of_choice(bits, candidates, len(query.vectors))
    rows = np.sort(order[: query.limit])
    return candidates.chosen(rows)


def _order_of_choice(bits: Floats, candidates: Candidates, vector_count: int) -> NDArray[np.intp]:
    """Return the rows of all targets, in the order in which they are given places.

    Targets queue by `bits`, and those that have a seed score also queue by that. A target's turn comes at its
    rank in either queue, so seeds fill up to half of the places. It comes sooner if the target leads, by cosine
    or by seed score, among those that match the same one of the query's vectors best.
    """
    by_bits = np.argsort(-bits, kind="stable")
    seeded = by_bits[candidates.seed_score[by_bits] > 0]
    by_seed = seeded[np.argsort(-candidates.seed_score[seeded], kind="stable")]

    turns = np.empty(len(bits))
    turns[by_bits] = np.arange(len(bits))
    turns[by_seed] = np.minimum(turns[by_seed], np.arange(len(by_seed)))
    if vector_count > 1:
        by_cosine = np.argsort(-candidates.best_cosine, kind="stable")
        for queue in (by_cosine, by_seed):
            window_turns = (1 + _ranks_in_window(candidates.window[queue])) * vector_count / WINDOW_TURNS
            turns[queue] = np.minimum(turns[queue], window_turns)
    return by_bits[np.argsort(turns[by_bits], kind="stable")]


def _ranks_in_window(windows: NDArray[np.int32]) -> NDArray[np.intp]:
    """Return, for each entry, the number of earlier ones that have the same window."""
    by_window = np.argsort(windows, kind="stable")
    window_starts = np.searchsorted(windows[by_window], windows[by_window])
    ranks = np.empty(len(windows), np.intp)
    ranks[by_window] = np.arange(len(windows)) - window_starts
    return ranks
