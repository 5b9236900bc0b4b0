"""Scoring every pair of held-out proteins as a search would, and fitting both rankers to that."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from plmsearch.contracts import EmbeddedProtein
from plmsearch.model.predictor import Predictor
from plmsearch.model.ranker import Evidence, Ranker
from plmsearch.runtime.progress import progress
from plmsearch_aligner.query import Costs
from plmsearch_lab.evaluation.all_pairs import AllPairs, mirror
from plmsearch_lab.evaluation.measures import Classified
from plmsearch_lab.evaluation.rankings import from_scores
from plmsearch_lab.training.calibration import HeldOut, domain_bits, fit_ranker

log = logging.getLogger(__name__)


def fit_rankers(
    held: HeldOut,
    proteins: Sequence[EmbeddedProtein],
    predictor: Predictor,
    costs: Costs,
    clan_bits: float,
    threads: int,
) -> tuple[Ranker, Ranker]:
    """The ranker by vectors alone, and the one with alignments."""
    pairs, every = AllPairs(proteins, predictor, costs), range(len(proteins))

    def fit(name: str, evidence: list[Evidence]) -> Ranker:
        ranker = fit_ranker(held, evidence, clan_bits)
        found = Classified(
            from_scores(domain_bits(held, evidence, ranker)), held.lineages, range(held.domains)
        ).figures()
        shares = (f"{k.split()[-1]} {v:.3f}" for k, v in found.items() if k.startswith("sensitivity"))
        log.info("validation, sensitivity %s: %s", name, ", ".join(shares))
        return ranker

    with ThreadPoolExecutor(threads) as pool:
        scores = np.stack(list(progress(pool.map(pairs.half_row, every), "aligning", len(every), unit="proteins")))
        mirror(scores)
        with_alignments = list(pool.map(pairs.with_alignment, every, scores))
    return fit("by vectors", list(map(pairs.by_vectors, every))), fit("with alignment", with_alignments)
