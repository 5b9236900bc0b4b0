"""This module aligns a sample of some proteins' pairs that stands for them all.

A pair that aligns well nearly always has close vectors. So all the pairs with the closest vectors are aligned,
and a few of the others, each of which then stands for many.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import EmbeddedProtein
from plmsearch.model.alignment_table import AlignmentTable
from plmsearch.model.codes import Scoring
from plmsearch.runtime.progress import progress
from plmsearch_aligner.code_query import HspQuery
from plmsearch_aligner.targets import TargetSpans

GROUP_SIZE = 32  # a query gets a multiple of this many targets, which fills the aligner's lanes on any processor
THRESHOLD_QUERIES = 200  # the cosine above which all pairs are aligned is estimated from this many queries


class SampledPairs(NamedTuple):
    """Aligned pairs of proteins. Each occurs once, and stands for as many pairs as its weight."""

    queries: NDArray[np.intp]
    targets: NDArray[np.intp]
    weights: NDArray[np.float64]
    alignments: AlignmentTable


def align_sample(
    proteins: Sequence[EmbeddedProtein],
    scoring: Scoring,
    is_wanted: Callable[[int], NDArray[np.bool_]],
    closest_fraction: float,
    threads: int,
) -> SampledPairs:
    """Align a sample of the wanted pairs, in which the closest fraction of them is complete.

    `is_wanted` takes a protein's index, and returns whether its pair with each protein is wanted.
    """
    spans = TargetSpans.of_embedded(proteins)
    vectors = np.concatenate([protein.embedding.vectors for protein in proteins])
    bounds = np.cumsum([0, *spans.vectors.lengths])

    def earlier_targets(query: int) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Return the wanted targets that come before a query, and the best cosine of each."""
        cosines = (proteins[query].embedding.vectors @ vectors[: bounds[query]].T).max(axis=0)
        targets = np.flatnonzero(is_wanted(query)[:query])
        return targets, np.maximum.reduceat(cosines, bounds[:query])[targets]

    queries = range(1, len(proteins))
    some_cosines = [earlier_targets(query)[1] for query in queries[:: 1 + len(queries) // THRESHOLD_QUERIES]]
    threshold = np.quantile(np.concatenate(some_cosines), 1 - closest_fraction)

    def align(query: int) -> SampledPairs:
        targets, cosines = earlier_targets(query)
        rows, weights = _choose(cosines >= threshold, np.random.default_rng(query))
        alignments = HspQuery(proteins[query], scoring).alignments(spans[targets[rows]])
        return SampledPairs(np.full(len(rows), query), targets[rows], weights, alignments)

    with ThreadPoolExecutor(threads) as pool:
        samples = list(progress(pool.map(align, queries), "aligning", len(queries), unit="proteins"))
    *columns, tables = zip(*samples, strict=True)
    return SampledPairs._make([*map(np.concatenate, columns), AlignmentTable.joined(tables)])


def _choose(is_close: NDArray[np.bool_], rng: np.random.Generator) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the rows of all close targets and of enough others to fill the aligner's lanes, with their weights."""
    close = np.flatnonzero(is_close)
    distant = np.flatnonzero(~is_close)
    drawn = rng.permutation(distant)[: GROUP_SIZE // 2 + -(len(close) + GROUP_SIZE // 2) % GROUP_SIZE]
    weights = np.concatenate([np.ones(len(close)), np.full(len(drawn), len(distant) / max(len(drawn), 1))])
    return np.concatenate([close, drawn]), weights
