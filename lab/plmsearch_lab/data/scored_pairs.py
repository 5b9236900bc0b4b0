"""This module labels pairs of training domains with TM-align, over the whole range of TM-scores."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch_lab.cache import Cache
from plmsearch_lab.data.dataset import AlignedPair, Dataset, Domains
from plmsearch_lab.data.labels import CLASS, FAMILY, FOLD, SUPERFAMILY, UNRELATED, kinship_with
from plmsearch_lab.data.tmalign import superpose

# The chance that a domain is given a partner at each level of kinship.
PARTNER_CHANCES = {UNRELATED: 0.25, CLASS: 0.25, FOLD: 0.5, SUPERFAMILY: 1, FAMILY: 1}
# The TM-score from which an alignment is good enough to learn from, at each level of kinship.
MIN_TM_SCORES = {FOLD: 0.55, SUPERFAMILY: 0.45, FAMILY: 0.45}


class ScoredPairs(NamedTuple):
    """Pairs of domains, as `[pairs, 2]`, and their TM-scores. No pair spans two sources or both sides of the split."""

    pairs: NDArray[np.intp]
    tm_scores: NDArray[np.float64]

    def within(self, domains: Domains) -> "ScoredPairs":
        """Return the pairs of which both members are among these domains."""
        is_kept = np.isin(self.pairs, domains).all(axis=1)
        return ScoredPairs(self.pairs[is_kept], self.tm_scores[is_kept])


class _Pair(NamedTuple):
    query: int
    target: int
    kinship: int


def label_pairs(dataset: Dataset, cache: Cache, threads: int, seed: int) -> tuple[Dataset, ScoredPairs]:
    """Superpose random pairs, and return the dataset with the good alignments added, and every pair's TM-score."""
    rng = np.random.default_rng(seed)
    pairs = []
    for domains in [*dataset.by_source(dataset.training), *dataset.by_source(dataset.validation)]:
        traced_domains = domains[np.isin(domains, list(dataset.traces))]
        pairs += _choose_pairs(dataset, traced_domains, rng)
    trace_pairs = [(dataset.traces[pair.query], dataset.traces[pair.target]) for pair in pairs]
    superpositions = superpose(trace_pairs, cache, threads)

    alignments = list(dataset.alignments)
    for pair, superposition in zip(pairs, superpositions, strict=True):
        is_good = superposition.tm_score >= MIN_TM_SCORES.get(pair.kinship, np.inf)
        if is_good and _is_fully_traced(dataset, pair.query) and _is_fully_traced(dataset, pair.target):
            alignments.append(AlignedPair(pair.query, pair.target, superposition.cigar))

    scored_pairs = ScoredPairs(
        np.array([(pair.query, pair.target) for pair in pairs]),
        np.array([superposition.tm_score for superposition in superpositions]),
    )
    return replace(dataset, alignments=alignments), scored_pairs


def _choose_pairs(dataset: Dataset, domains: Domains, rng: np.random.Generator) -> list[_Pair]:
    """Draw partners for each domain among the others, and return each pair once."""
    lineages = dataset.lineages[domains]
    pairs = set()
    for domain in domains.tolist():
        kinships = kinship_with(dataset.lineages[domain], lineages)
        for level, chance in PARTNER_CHANCES.items():
            if rng.random() >= chance:
                continue
            partners = domains[(kinships == level) & (domains != domain)]
            if len(partners):
                partner = int(rng.choice(partners))
                pairs.add(_Pair(min(domain, partner), max(domain, partner), level))
    return sorted(pairs)


def _is_fully_traced(dataset: Dataset, domain: int) -> bool:
    """Return whether a domain's structure has all its residues, so that an alignment of it fits its sequence."""
    return dataset.traces[domain].record.sequence == dataset.sequences[domain]
