"""This module chooses among more significant hits than can be reported, so that each domain of a query keeps some."""

import numpy as np
from numpy.typing import NDArray

from plmsearch_gateway.search.hsps import Hsps, Rows

PLACES_PER_TURN = 10  # each stretch of the query has a right to one place in this many


def select_diverse_hits(ranked: Rows, hsps: Hsps, max_hits: int, query_length: int) -> Rows:
    """Return the `max_hits` of the ranked targets to report, in order.

    A target's turn comes at its rank, or sooner if few better hits cover the part of the query that one of
    its alignments is about.
    """
    depth = np.zeros(query_length, np.int32)  # the number of alignments so far that cover each residue
    query_ranges = hsps.alignments.regions[:, :2].tolist()
    firsts = np.searchsorted(hsps.rows, ranked).tolist()
    lasts = np.searchsorted(hsps.rows, ranked, side="right").tolist()
    turns = []
    for rank, (first, last) in enumerate(zip(firsts, lasts, strict=True)):
        covered = [depth[start - 1 : end] for start, end in query_ranges[first:last]]
        turns.append(min(rank, PLACES_PER_TURN * (1 + min(map(_median, covered)))))
        for stretch in covered:
            stretch += 1
    return ranked[np.sort(np.argsort(turns, kind="stable")[:max_hits])]


def _median(depths: NDArray[np.int32]) -> int:
    return int(np.sort(depths)[len(depths) // 2])
