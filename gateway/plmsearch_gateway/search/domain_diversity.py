"""Choosing among more significant hits than can be reported, so that each of the query's domains keeps some."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from plmsearch.hits import Alignment

SHARE = 10  # a stretch of the query has a right to one place in this many
SHORTEST_DOMAIN = 25


def select_diverse_hits(
    count: int, room: int, residues: int, trace: Callable[[slice], list[Alignment]]
) -> tuple[NDArray[np.intp], list[Alignment]]:
    """The ranks of the `room` hits to report out of `count`, in order, and their alignments.

    A hit's turn comes at its rank, or sooner if few better hits cover its part of the query.
    """
    depth = np.zeros(residues, np.int32)
    turns: list[int] = []

    def queue(alignments: list[Alignment]) -> list[Alignment]:
        for alignment in alignments:
            covered = depth[alignment.query_start - 1 : alignment.query_end]
            turns.append(min(len(turns), SHARE * (1 + np.sort(covered)[len(covered) // 2])))
            covered += 1
        return alignments

    alignments = queue(trace(slice(room)))
    if (SHARE * (1 + depth) < room).sum() >= SHORTEST_DOMAIN:
        alignments += queue(trace(slice(room, count)))
    ranks = np.sort(np.argsort(turns, kind="stable")[:room])
    return ranks, [alignments[rank] for rank in ranks]
