"""Labelling pairs of training domains with TM-align, over the whole range of scores."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch_lab.data.dataset import AlignedPair, Dataset
from plmsearch_lab.data.labels import FAMILY, FOLD, SUPERFAMILY, kinship
from plmsearch_lab.data.tmalign import superpose

PARTNERS = {0: 0.25, 1: 0.25, FOLD: 0.5, SUPERFAMILY: 1, FAMILY: 1}  # the chance of one at each kinship
LEAST_TM_SCORE = {FOLD: 0.55, SUPERFAMILY: 0.45, FAMILY: 0.45}  # for an alignment to be learned from


class ScoredPairs(NamedTuple):
    pairs: NDArray[np.intp]  # [pairs, 2], each within one source and one side of the split
    tm_scores: NDArray[np.float64]


def label_pairs(dataset: Dataset, cache: Path, threads: int, seed: int) -> tuple[Dataset, ScoredPairs]:
    """The dataset with the relatives' alignments added, and every pair's score."""
    rng, traced = np.random.default_rng(seed), list(dataset.traces)
    groups = (group for split in (dataset.training, dataset.validation) for group in dataset.by_source(split))
    chosen = [pair for group in groups for pair in _choose(dataset, group[np.isin(group, traced)], rng)]
    found = superpose([(dataset.traces[a], dataset.traces[b]) for a, b, _ in chosen], cache, threads)

    whole = {domain for domain, (record, _) in dataset.traces.items() if record.sequence == dataset.sequences[domain]}
    alignments = [
        AlignedPair(a, b, cigar)
        for (a, b, level), (tm_score, cigar) in zip(chosen, found, strict=True)
        if tm_score >= LEAST_TM_SCORE.get(level, np.inf) and {a, b} <= whole
    ]
    scored = ScoredPairs(np.array(chosen)[:, :2], np.array([each.tm_score for each in found]))
    return replace(dataset, alignments=dataset.alignments + alignments), scored


def _choose(dataset: Dataset, domains: NDArray[np.intp], rng: np.random.Generator) -> list[tuple[int, int, int]]:
    """Pairs, each once, with their kinship."""
    pairs, lineages = set(), dataset.lineages[domains]
    for domain in domains.tolist():
        (levels,) = kinship(dataset.lineages[[domain]], lineages)
        for level, chance in PARTNERS.items():
            if rng.random() < chance and len(partners := domains[(levels == level) & (domains != domain)]):
                partner = int(rng.choice(partners))
                pairs.add((min(domain, partner), max(domain, partner), level))
    return sorted(pairs)
