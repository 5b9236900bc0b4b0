"""This module scores searches of a labelled set of proteins against itself."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from plmsearch.errors import InputError
from plmsearch.model.predictor import Floats
from plmsearch.proteins.fasta import Fasta
from plmsearch_lab.cache import Cache
from plmsearch_lab.data.labels import Lineages, lineages, read_labels
from plmsearch_lab.data.traces import Trace, read_traces
from plmsearch_lab.evaluation.measures import Classification, Classified, Figures, structural_figures
from plmsearch_lab.evaluation.rankings import Ranking
from plmsearch_lab.evaluation.report import Report, print_report, save_report

SIMILAR_TM_SCORE = 0.5  # above this, a hit is true


@dataclass(frozen=True)
class Truth:
    """What is known about the proteins of a FASTA file, each of which goes by its index in the file.

    Attributes
    ----------
    index_by_id, lineages
        Each protein's index, and its classification.
    traced
        The proteins that have structures.
    tm_scores
        For a sample of those as queries, the TM-score with each target that could be similar.
    """

    index_by_id: dict[str, int]
    lineages: Lineages
    traced: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    tm_scores: Mapping[int, dict[int, float]] = field(default_factory=dict)

    @classmethod
    def read(cls, fasta: Fasta, labels_path: Path) -> "Truth":
        """Read the classification of a FASTA file's proteins."""
        index_by_id = index_ids(fasta)
        return cls(index_by_id, lineages(read_labels(labels_path), list(index_by_id), labels_path))

    def with_structures(self, path: Path, query_count: int, cache: Cache, threads: int) -> "Truth":
        """Return this with the TM-scores of a fixed sample of queries against every protein that has a structure."""
        from plmsearch_lab.data.tmalign import superpose  # tmtools is needed only here

        traces = {
            self.index_by_id[domain_id]: trace
            for domain_id, trace in read_traces(path).items()
            if domain_id in self.index_by_id
        }
        if len(traces) < 2:
            raise InputError(f"{path}: fewer than two of its ids are in the FASTA file")

        queries: list[int] = np.random.default_rng(0).permutation(list(traces))[:query_count].tolist()
        pairs = [
            (query, target)
            for query in queries
            for target in traces
            if query != target and _could_be_similar(traces[query], traces[target])
        ]
        superpositions = superpose([(traces[query], traces[target]) for query, target in pairs], cache, threads)

        tm_scores: dict[int, dict[int, float]] = {query: {} for query in queries}
        for (query, target), superposition in zip(pairs, superpositions, strict=True):
            tm_scores[query][target] = superposition.tm_score
        return replace(self, traced=np.array(list(traces)), tm_scores=tm_scores)

    def structural_figures(self, ranking: Ranking, queries: Sequence[int]) -> Figures:
        """Return MAP and P@k for those of the queries that have TM-scores, or nothing if there are no structures."""
        if not self.tm_scores:
            return {}
        similar_targets = {query: self._similar_targets(query) for query in queries if query in self.tm_scores}
        return structural_figures(ranking, similar_targets, self.traced)

    def scores_beside_tm_scores(self, ranking: Ranking) -> Floats:
        """Return the ranking's score and the TM-score wherever both are known, as `[2, pairs]`."""
        pairs = []
        for query, tm_scores in self.tm_scores.items():
            for target, score in zip(ranking[query].targets.tolist(), ranking[query].scores, strict=True):
                if target in tm_scores:
                    pairs.append((score, tm_scores[target]))
        return np.array(pairs).reshape(-1, 2).T

    def _similar_targets(self, query: int) -> NDArray[np.intp]:
        targets = [target for target, tm_score in self.tm_scores[query].items() if tm_score > SIMILAR_TM_SCORE]
        return np.array(targets, np.intp)


def report_searches(
    title: str, truth: Truth, rankings: Mapping[str, Ranking], unannotated: Sequence[int], folder: Path | None
) -> None:
    """Print each method's figures for all queries, and for those with no Pfam family. A folder also gets plots."""
    classification = Classification(truth.lineages)

    def classify(queries: Sequence[int]) -> dict[str, Classified]:
        return {name: Classified(ranking, classification, queries) for name, ranking in rankings.items()}

    def measure(methods: dict[str, Classified], queries: Sequence[int]) -> dict[str, Figures]:
        return {
            name: hits.figures() | truth.structural_figures(hits.ranking, queries) for name, hits in methods.items()
        }

    all_queries = range(len(truth.lineages))
    methods = classify(all_queries)
    report: Report = {"All queries": measure(methods, all_queries)}
    if unannotated:
        report["Queries with no Pfam family"] = measure(classify(unannotated), unannotated)
    print_report(report)

    if folder:
        from plmsearch_lab.evaluation.plots import search_plots

        score_pairs = {}
        if truth.tm_scores:
            score_pairs = {name: truth.scores_beside_tm_scores(ranking) for name, ranking in rankings.items()}
        save_report(folder, title, report, search_plots(methods, score_pairs))


def index_ids(fasta: Fasta) -> dict[str, int]:
    """Return each id's index in the file, or raise InputError if an id occurs twice."""
    ids = [record.id for record in fasta]
    commonest_id, count = Counter(ids).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} proteins have the id {commonest_id}, so their hits cannot be told apart")
    return {protein_id: index for index, protein_id in enumerate(ids)}


def _could_be_similar(query: Trace, target: Trace) -> bool:
    """Return whether a perfect match of the whole shorter structure would be enough for a true hit."""
    lengths = len(query.coordinates), len(target.coordinates)
    return 2 * min(lengths) > SIMILAR_TM_SCORE * sum(lengths)
