"""How good a ranking is, by classification and by TM-score."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from plmsearch.model.predictor import Floats
from plmsearch_lab.data.labels import FAMILY, FOLD, LEVELS, Lineages, kinship
from plmsearch_lab.evaluation.rankings import Ranking

EVALUES = 0.001, 0.1, 1, 10
PRECISION_AT = 1, 10

Figures = dict[str, float]


class Classified:
    """A false hit is of another fold. A level's relatives are those that share it, but not the one below.

    Sensitivity, true hits and AUPR are of the queries that have relatives at every level that any has.
    """

    def __init__(self, ranking: Ranking, lineages: Lineages, queries: Iterable[int]) -> None:
        self.ranking, queries = ranking, list(queries)
        sizes = np.stack([np.bincount(row, minlength=FAMILY + 1) for row in kinship(lineages, lineages)])
        relatives = {name: sizes[:, depth] - (depth == FAMILY) for name, depth in LEVELS.items()}
        self.relatives = {name: counts for name, counts in relatives.items() if counts[queries].any()}
        self.scored = [query for query in queries if all(counts[query] for counts in self.relatives.values())]
        self._kinships = {query: kinship(lineages[[query]], lineages[ranking[query].targets])[0] for query in queries}

    def figures(self) -> Figures:
        figures: Figures = {"queries all": len(self._kinships), "queries scored": len(self.scored)}
        for level in self.relatives if self.scored else ():
            recall, precision = self.precision_recall(level)
            figures[f"sensitivity {level}"] = float(self.sensitivities(level).mean())
            figures[f"true hits {level}"] = float(self._true_hits(level).mean())
            figures[f"AUPR {level}"] = float(np.diff(recall, prepend=0) @ precision)
        false = [
            own[kin < FOLD] for query, kin in self._kinships.items() if (own := self.ranking[query].evalues) is not None
        ]
        for limit in EVALUES if false else ():
            figures[f"false hits at E {limit}"] = float((np.concatenate(false) <= limit).sum() / len(self._kinships))
        return figures

    def sensitivities(self, level: str) -> Floats:
        shares: Floats = self._true_hits(level) / self.relatives[level][self.scored]
        return shares

    def precision_recall(self, level: str) -> tuple[Floats, Floats]:
        """Recall and precision down all queries' hits in one list, each weighted by one over its query's relatives."""
        kinships = [self._kinships[query] for query in self.scored]
        kin, scores = np.concatenate(kinships), np.concatenate([self.ranking[query].scores for query in self.scored])
        weights = np.repeat(1 / self.relatives[level][self.scored], [len(own) for own in kinships])
        counted = (kin == LEVELS[level]) | (kin < FOLD)
        _, step = np.unique(-scores[counted], return_inverse=True)  # tied hits arrive together
        true, every = (np.bincount(step, own[counted]).cumsum() for own in (weights * (kin >= FOLD), weights))
        return true / len(self.scored), true / every

    def same_fold(self) -> tuple[Floats, NDArray[np.bool_]]:
        """Every hit's score, and whether it has its query's fold."""
        scores = np.concatenate([self.ranking[query].scores for query in self._kinships])
        return scores, np.concatenate(list(self._kinships.values())) >= FOLD

    def _true_hits(self, level: str) -> NDArray[np.intp]:
        kinships = (self._kinships[query] for query in self.scored)
        return np.array([(own[np.minimum.accumulate(own) >= FOLD] == LEVELS[level]).sum() for own in kinships], np.intp)


def by_structure(ranking: Ranking, alike: Mapping[int, NDArray[np.intp]], known: NDArray[np.intp]) -> Figures:
    """MAP and P@k among the `known` targets. `alike` has the true hits of some queries, which count if any."""
    rows = []
    for query, wanted in alike.items():
        if len(wanted):
            targets = ranking[query].targets
            right = np.isin(targets[np.isin(targets, known)], wanted)
            precisions = right.cumsum() / (1 + np.arange(len(right)))
            rows.append([precisions[right].sum() / len(wanted), *(right[:k].sum() / k for k in PRECISION_AT)])
    names = "MAP", *(f"P@{k}" for k in PRECISION_AT)
    return {"queries traced": len(rows)} | (
        dict(zip(names, np.mean(rows, axis=0).tolist(), strict=True)) if rows else {}
    )
