"""This module runs TM-align (Zhang and Skolnick, 2005) on many pairs, and keeps the results on disk."""

from collections.abc import Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
from tmtools import tm_align

from plmsearch.runtime.progress import progress
from plmsearch_lab.cache import Arrays, Cache
from plmsearch_lab.data.traces import Trace

CHUNK_PAIRS = 2_000  # the work that an interruption can lose


class Superposition(NamedTuple):
    """What TM-align finds for a pair of structures.

    Attributes
    ----------
    tm_score
        The length-weighted mean of its two TM-scores. The PLMSearch paper normalises by the mean length instead.
    cigar
        The alignment, in which P pairs residues that are close in space, and M others.
    """

    tm_score: float
    cigar: str


def superpose(pairs: Sequence[tuple[Trace, Trace]], cache: Cache, threads: int) -> list[Superposition]:
    """Return the superposition of each pair, in order."""
    chunks = (pairs[start : start + CHUNK_PAIRS] for start in range(0, len(pairs), CHUNK_PAIRS))
    superpositions: list[Superposition] = []
    with ProcessPoolExecutor(threads, get_context("spawn")) as pool:
        for chunk in progress(chunks, "TM-align", len(pairs), len, unit="pairs"):
            entry = cache.entry(_Workers(pool).tm_align, chunk)
            cigars = entry.read("cigars").tobytes().decode().split(" ")
            superpositions += map(Superposition, entry.read("tm_scores").tolist(), cigars)
    return superpositions


@dataclass(frozen=True)
class _Workers:
    pool: Executor = field(compare=False)

    def tm_align(self, pairs: Sequence[tuple[Trace, Trace]]) -> Arrays:
        tm_scores, cigars = zip(*self.pool.map(_superpose_pair, pairs, chunksize=10), strict=True)
        return {"tm_scores": np.array(tm_scores), "cigars": np.frombuffer(" ".join(cigars).encode(), np.uint8)}


def _superpose_pair(pair: tuple[Trace, Trace]) -> Superposition:
    query, target = pair
    result = tm_align(query.coordinates, target.coordinates, query.record.sequence, target.record.sequence)
    lengths = [len(query.coordinates), len(target.coordinates)]
    tm_score = np.average([result.tm_norm_chain1, result.tm_norm_chain2], weights=lengths)
    steps = map(_cigar_step, result.seqxA, result.seqM, result.seqyA)
    cigar = "".join(f"{len(list(run))}{step}" for step, run in groupby(steps))
    return Superposition(round(float(tm_score), 4), cigar)


def _cigar_step(query_letter: str, mark: str, target_letter: str) -> str:
    """Translate one column of TM-align's output, which marks a close pair with a colon."""
    if query_letter == "-":
        return "D"
    if target_letter == "-":
        return "I"
    return "P" if mark == ":" else "M"
