"""This module chooses among more significant hits than can be reported, so that each domain of a query keeps some."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from plmsearch.hits import Alignment

PLACES_PER_TURN = 10  # each stretch of the query has a right to one place in this many
MIN_DOMAIN_RESIDUES = 25  # fewer poorly covered residues than this cannot hide another domain


def select_diverse_hits(
    hit_count: int, max_hits: int, query_length: int, trace: Callable[[slice], list[Alignment]]
) -> tuple[NDArray[np.intp], list[Alignment]]:
    """Return the ranks of the `max_hits` hits to report out of `hit_count`, in order, and their alignments.

    A hit's turn comes at its rank, or sooner if few better hits cover its part of the query. `trace`
    returns the alignments of a range of ranks. Hits beyond `max_hits` are traced only if they could get a place.
    """
    depth = np.zeros(query_length, np.int32)  # the number of hits so far that cover each residue
    alignments = trace(slice(max_hits))
    turns = _take_turns(alignments, 0, depth)

    poorly_covered = PLACES_PER_TURN * (1 + depth) < max_hits
    if poorly_covered.sum() >= MIN_DOMAIN_RESIDUES:
        further = trace(slice(max_hits, hit_count))
        turns += _take_turns(further, len(alignments), depth)
        alignments = alignments + further

    ranks = np.sort(np.argsort(turns, kind="stable")[:max_hits])
    return ranks, [alignments[rank] for rank in ranks]


def _take_turns(alignments: list[Alignment], first_rank: int, depth: NDArray[np.int32]) -> list[int]:
    """Return the turn of each hit, and add the residues that it covers to `depth`."""
    turns = []
    for rank, alignment in enumerate(alignments, first_rank):
        covered = depth[alignment.query_start - 1 : alignment.query_end]
        median_depth = np.sort(covered)[len(covered) // 2]
        turns.append(min(rank, PLACES_PER_TURN * (1 + median_depth)))
        covered += 1
    return turns
