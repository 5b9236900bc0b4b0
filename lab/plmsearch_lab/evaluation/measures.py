"""This module measures how good a ranking is, by a structural classification and by TM-score."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from plmsearch.model.predictor import Floats
from plmsearch_lab.data.labels import FAMILY, FOLD, LEVELS, Lineages, kinship_with
from plmsearch_lab.evaluation.rankings import Ranking

EVALUE_LIMITS = 0.001, 0.1, 1, 10  # up to which false hits are counted
PRECISION_RANKS = 1, 10  # the k of P@k

Figures = dict[str, float]  # by the name of the measure


class Classification:
    """Proteins' lineages, and how many relatives each protein has. All rankings of the proteins can share it.

    A level's relatives are those that share it with the protein, but do not share the level below.
    """

    def __init__(self, lineages: Lineages) -> None:
        self.lineages = lineages
        counts = np.stack([np.bincount(kinship_with(lineage, lineages), minlength=FAMILY + 1) for lineage in lineages])
        counts[:, FAMILY] -= 1  # a protein is not its own relative
        self.relative_counts = {name: counts[:, level] for name, level in LEVELS.items()}


class Classified:
    """The hits of some queries, each judged by a classification. A hit is false if it is of another fold.

    Attributes
    ----------
    ranking
        The hits of every protein, whether it is among the queries or not.
    levels
        The names of the levels at which any of the queries has a relative.
    scored_queries
        The queries that have relatives at all those levels. Sensitivity, true hits and AUPR are of these.
    """

    def __init__(self, ranking: Ranking, classification: Classification, queries: Iterable[int]) -> None:
        self.ranking = ranking
        self._queries = list(queries)
        self._relative_counts = classification.relative_counts
        self.levels = [level for level in LEVELS if self._relative_counts[level][self._queries].any()]
        self.scored_queries = [
            query for query in self._queries if all(self._relative_counts[level][query] for level in self.levels)
        ]
        lineages = classification.lineages
        self._hit_kinships = {
            query: kinship_with(lineages[query], lineages[ranking[query].targets]) for query in self._queries
        }

    @property
    def scored_levels(self) -> list[str]:
        """The levels that can be measured, which are none if no query is scored."""
        return self.levels if self.scored_queries else []

    def figures(self) -> Figures:
        """Return every measure by name."""
        figures: Figures = {"queries all": len(self._queries), "queries scored": len(self.scored_queries)}
        for level in self.scored_levels:
            recall, precision = self.precision_recall(level)
            figures[f"sensitivity {level}"] = float(self.sensitivities(level).mean())
            figures[f"true hits {level}"] = float(self._true_hit_counts(level).mean())
            figures[f"AUPR {level}"] = float(np.diff(recall, prepend=0) @ precision)
        return figures | self._false_hit_rates()

    def sensitivities(self, level: str) -> Floats:
        """Return, for each scored query, the fraction of its relatives that come before its first false hit."""
        fractions: Floats = self._true_hit_counts(level) / self._relative_counts[level][self.scored_queries]
        return fractions

    def precision_recall(self, level: str) -> tuple[Floats, Floats]:
        """Return the recall and the precision down one list of all the scored queries' hits.

        A hit is weighted by one over its query's number of relatives, so that every query counts the same.
        """
        queries = self.scored_queries
        scores, kinships = self._pooled_hits(queries)
        hit_counts = [len(self._hit_kinships[query]) for query in queries]
        weights = np.repeat(1 / self._relative_counts[level][queries], hit_counts)
        true_weights = np.where(kinships >= FOLD, weights, 0)

        is_counted = (kinships == LEVELS[level]) | (kinships < FOLD)
        _, ranks = np.unique(-scores[is_counted], return_inverse=True)  # tied hits arrive together
        true_so_far = np.bincount(ranks, true_weights[is_counted]).cumsum()
        all_so_far = np.bincount(ranks, weights[is_counted]).cumsum()
        return true_so_far / len(queries), true_so_far / all_so_far

    def same_fold(self) -> tuple[Floats, NDArray[np.bool_]]:
        """Return every hit's score, and whether the hit has its query's fold."""
        scores, kinships = self._pooled_hits(self._queries)
        return scores, kinships >= FOLD

    def _pooled_hits(self, queries: list[int]) -> tuple[Floats, NDArray[np.int8]]:
        scores = np.concatenate([self.ranking[query].scores for query in queries])
        kinships = np.concatenate([self._hit_kinships[query] for query in queries])
        return scores, kinships

    def _true_hit_counts(self, level: str) -> NDArray[np.intp]:
        """Return how many relatives each scored query has before its first false hit."""
        counts = []
        for query in self.scored_queries:
            kinships = self._hit_kinships[query]
            is_before_false_hit = np.minimum.accumulate(kinships) >= FOLD
            counts.append((kinships[is_before_false_hit] == LEVELS[level]).sum())
        return np.array(counts, np.intp)

    def _false_hit_rates(self) -> Figures:
        """Return the false hits of an average query up to each E-value, or nothing if the ranking has no E-values."""
        false_evalues = []
        for query, kinships in self._hit_kinships.items():
            evalues = self.ranking[query].evalues
            if evalues is not None:
                false_evalues.append(evalues[kinships < FOLD])
        if not false_evalues:
            return {}
        pooled = np.concatenate(false_evalues)
        return {
            f"false hits at E {limit}": float((pooled <= limit).sum() / len(self._queries)) for limit in EVALUE_LIMITS
        }


def structural_figures(
    ranking: Ranking, similar_targets: Mapping[int, NDArray[np.intp]], traced: NDArray[np.intp]
) -> Figures:
    """Return the mean average precision (MAP) and P@k, among the targets whose structures are known.

    `similar_targets` has the true hits of some queries. A query that has none is left out.
    """
    rows = []
    for query, true_targets in similar_targets.items():
        if not len(true_targets):
            continue
        targets = ranking[query].targets
        is_true = np.isin(targets[np.isin(targets, traced)], true_targets)
        precisions = is_true.cumsum() / (1 + np.arange(len(is_true)))
        average_precision = precisions[is_true].sum() / len(true_targets)
        rows.append([average_precision, *(is_true[:rank].sum() / rank for rank in PRECISION_RANKS)])

    figures: Figures = {"queries traced": len(rows)}
    if rows:
        names = ["MAP", *(f"P@{rank}" for rank in PRECISION_RANKS)]
        figures.update(zip(names, np.mean(rows, axis=0).tolist(), strict=True))
    return figures
