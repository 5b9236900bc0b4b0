"""This module assesses a method's scores on one labelled set of domains."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch_lab.evaluation.measures import Figures
from plmsearch_lab.twilight.domains import LabelledDomains
from plmsearch_lab.twilight.metrics import MEASURES, NO_THRESHOLD, THRESHOLDS, Pairs, Scores, per_query, pooled
from plmsearch_lab.twilight.superfamilies import Group, extreme_groups

PER_QUERY = "Per query"
POOLED = "Pooled over pairs"
UNSEEN = "Per query, superfamilies unseen in training"
VIEWS = PER_QUERY, POOLED, UNSEEN

SAMPLED_PAIRS = 4_000  # of each kind, for the histograms and the scatter plot
AUROC_COLUMN = MEASURES.index("AUROC")

ByThreshold = dict[int, Figures]  # by percent identity; a threshold that leaves nothing to measure is missing
PairIndices = tuple[NDArray[np.intp], NDArray[np.intp]]  # rows and columns of a matrix over all pairs


class Assessment(NamedTuple):
    """How well one method does.

    Attributes
    ----------
    views
        The figures at each identity threshold, in each of the VIEWS.
    groups
        The hardest and the easiest superfamilies.
    sampled_scores
        The scores of the study's sampled false pairs, and of its true ones.
    """

    views: dict[str, ByThreshold]
    groups: dict[str, Group]
    sampled_scores: list[NDArray[np.float32]]


class Study:
    """The domains and the truth on which every method is assessed.

    `is_unseen` marks the queries whose superfamilies the model was not trained on, if that is known.
    """

    def __init__(self, domains: LabelledDomains, pairs: Pairs, is_unseen: NDArray[np.bool_] | None) -> None:
        self.pairs = pairs
        self._domains = domains
        self._is_unseen = is_unseen
        self._homolog_counts = (pairs.kinship == pairs.level).sum(axis=1)
        rng = np.random.default_rng(0)
        false_pairs = _sample_pairs(pairs.kinship < pairs.level, rng)
        true_pairs = _sample_pairs(pairs.kinship == pairs.level, rng)
        self.sampled_pairs = [false_pairs, true_pairs]

    def summarise(self, scores: Scores) -> Figures:
        """Return only the figures per query with no identity threshold, which are quick to compute."""
        return _mean_over_queries(per_query(scores, self.pairs))[NO_THRESHOLD]

    def assess(self, scores: Scores, embeddings: NDArray[np.float32] | None = None) -> Assessment:
        """Return every figure for a method's scores. With its embeddings, superfamilies are clustered too."""
        by_query = per_query(scores, self.pairs)
        views = {
            PER_QUERY: _mean_over_queries(by_query),
            POOLED: _pooled_figures(pooled(scores, self.pairs)),
            UNSEEN: {} if self._is_unseen is None else _mean_over_queries(by_query[self._is_unseen]),
        }
        aurocs = by_query[:, -1, AUROC_COLUMN]
        groups = extreme_groups(self._domains.superfamilies, self._homolog_counts, aurocs, embeddings)
        return Assessment(views, groups, [scores[pairs] for pairs in self.sampled_pairs])


def _sample_pairs(is_eligible: NDArray[np.bool_], rng: np.random.Generator) -> PairIndices:
    """Draw eligible pairs evenly. A row is drawn first, since a list of all the pairs would be too large."""
    counts = is_eligible.sum(axis=1)
    rows = rng.choice(len(is_eligible), SAMPLED_PAIRS, p=counts / counts.sum())
    columns = np.array([rng.choice(np.flatnonzero(is_eligible[row])) for row in rows])
    return rows, columns


def _mean_over_queries(by_query: NDArray[np.float64]) -> ByThreshold:
    figures = {}
    for threshold, rows in zip(THRESHOLDS.tolist(), by_query.swapaxes(0, 1), strict=True):
        scored_rows = rows[np.isfinite(rows[:, AUROC_COLUMN])]
        if len(scored_rows):
            means = _name_measures(scored_rows.mean(axis=0), without="AUROC variance")
            figures[threshold] = {"queries": len(scored_rows), **means}
    return figures


def _pooled_figures(rows: NDArray[np.float64]) -> ByThreshold:
    return {
        threshold: _name_measures(row, without="Hit-10")
        for threshold, row in zip(THRESHOLDS.tolist(), rows, strict=True)
        if np.isfinite(row[AUROC_COLUMN])
    }


def _name_measures(row: NDArray[np.float64], without: str) -> Figures:
    """Return a row of MEASURES by name, less the one that means nothing in this view."""
    return {name: value for name, value in zip(MEASURES, row.tolist(), strict=True) if name != without}
