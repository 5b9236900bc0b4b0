"""This module scores every pair of held-out proteins as a search would, and fits both rankers to those scores."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from plmsearch.model.ranker import Evidence, Ranker
from plmsearch.runtime.progress import progress
from plmsearch_lab.data.decoys import HeldOut
from plmsearch_lab.evaluation.all_pairs import AllPairs, mirror
from plmsearch_lab.evaluation.measures import Classification, Classified
from plmsearch_lab.evaluation.rankings import from_scores
from plmsearch_lab.training.calibration import domain_bits, fit_ranker

log = logging.getLogger(__name__)


def fit_rankers(held_out: HeldOut, pairs: AllPairs, clan_bits: float, threads: int) -> tuple[Ranker, Ranker]:
    """Return the ranker by vectors alone and the ranker with alignments, and log how sensitive each is."""
    classification = Classification(held_out.lineages)

    def fit(description: str, evidence: list[Evidence]) -> Ranker:
        ranker = fit_ranker(held_out, evidence, clan_bits)
        ranking = from_scores(domain_bits(held_out, evidence, ranker))
        _log_sensitivity(description, Classified(ranking, classification, range(held_out.domain_count)))
        return ranker

    aligned_evidence = _align_all(pairs, threads)
    vector_evidence = [pairs.vector_evidence(query) for query in range(len(pairs))]
    return fit("by vectors", vector_evidence), fit("with alignment", aligned_evidence)


def _align_all(pairs: AllPairs, threads: int) -> list[Evidence]:
    """Return each protein's evidence against all, with alignments."""
    queries = range(len(pairs))
    with ThreadPoolExecutor(threads) as pool:
        rows = progress(pool.map(pairs.lower_scores, queries), "aligning", len(queries), unit="proteins")
        scores = np.stack(list(rows))
        mirror(scores)
        return list(pool.map(pairs.aligned_evidence, queries, scores))


def _log_sensitivity(description: str, hits: Classified) -> None:
    figures = [f"{level} {hits.sensitivities(level).mean():.3f}" for level in hits.scored_levels]
    log.info("validation, sensitivity %s: %s", description, ", ".join(figures))
