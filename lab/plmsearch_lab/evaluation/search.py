"""Scoring rankings of a labelled set against itself."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from plmsearch.errors import InputError
from plmsearch.proteins.fasta import Fasta
from plmsearch_lab.data.labels import Lineages, lineages, read_table
from plmsearch_lab.data.traces import read_traces
from plmsearch_lab.evaluation.measures import Classified, Figures, by_structure
from plmsearch_lab.evaluation.rankings import Ranking

ALIKE = 0.5  # the TM-score above which a hit is true


@dataclass(frozen=True)
class Truth:
    number: dict[str, int]  # each id's place in the FASTA file
    lineages: Lineages
    traced: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    tm_scores: Mapping[int, dict[int, float]] = field(default_factory=dict)  # of some of the traced, with them all

    @classmethod
    def read(cls, fasta: Fasta, labels: Path) -> "Truth":
        number = numbered(fasta)
        return cls(number, lineages(dict(read_table(labels, 2)), list(number), labels))

    def with_structures(self, path: Path, queries: int, cache: Path, threads: int) -> "Truth":
        """Runs TM-align on a fixed sample of queries against every protein that has a trace."""
        from plmsearch_lab.data.tmalign import superpose

        traces = {self.number[name]: trace for name, trace in read_traces(path).items() if name in self.number}
        if len(traces) < 2:
            raise InputError(f"{path}: fewer than two of its ids are in the FASTA file")
        sample: list[int] = np.random.default_rng(0).permutation(list(traces))[:queries].tolist()
        sizes = {protein: len(trace.coordinates) for protein, trace in traces.items()}
        pairs = [  # no other pair has enough residues in common
            (a, b)
            for a in sample
            for b in traces
            if a != b and 2 * min(sizes[a], sizes[b]) > ALIKE * (sizes[a] + sizes[b])
        ]
        found = superpose([(traces[a], traces[b]) for a, b in pairs], cache, threads)
        tm_scores: dict[int, dict[int, float]] = {a: {} for a in sample}
        for (a, b), each in zip(pairs, found, strict=True):
            tm_scores[a][b] = each.tm_score
        return replace(self, traced=np.array(list(traces)), tm_scores=tm_scores)

    def figures(self, ranking: Ranking, queries: Iterable[int]) -> Figures:
        queries = list(queries)
        alike = {
            query: np.array([target for target, score in self.tm_scores[query].items() if score > ALIKE], np.intp)
            for query in queries
            if query in self.tm_scores
        }
        structural = by_structure(ranking, alike, self.traced) if self.tm_scores else {}
        return Classified(ranking, self.lineages, queries).figures() | structural

    def beside_tm_scores(self, ranking: Ranking) -> NDArray[np.float64]:
        """`[2, pairs]`: the ranking's score and the TM-score, wherever both are known."""
        both = [
            (score, known[target])
            for query, known in self.tm_scores.items()
            for target, score in zip(ranking[query].targets.tolist(), ranking[query].scores, strict=True)
            if target in known
        ]
        return np.array(both).reshape(-1, 2).T


def numbered(fasta: Fasta) -> dict[str, int]:
    """Each id's place in the file."""
    ids = [record.id for record in fasta]
    ((commonest, count),) = Counter(ids).most_common(1)
    if count > 1:
        raise InputError(f"{count} proteins have the id {commonest}, so their hits cannot be told apart")
    return {name: i for i, name in enumerate(ids)}
