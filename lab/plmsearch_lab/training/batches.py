"""This module draws batches for training the codes: domains, their relatives, and their unrelated lookalikes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from plmsearch_lab.data.dataset import AlignedPair, Dataset, Domains
from plmsearch_lab.data.labels import FOLD, UNRELATED, group_at, kinship_with

BATCH_ANCHORS = 12  # each anchor brings a rival, and each of the two brings a relative
BATCH_UNFOLDED = 5
LOOKALIKE_COUNT = 40  # the nearest domains of other folds, among which an anchor's rival is drawn
ALIGNED_CHANCE = 0.6  # that a relative is one with a structural alignment, if there is such a relative
KINSHIP_ODDS = np.array([0, 0, 1, 2, 1])  # from UNRELATED to FAMILY; another family of the superfamily teaches most
MAX_LENGTH = 450  # residues; a step's time grows with their square
BLOCK_ROWS = 1_000  # of the matrix of cosines, which would be too large to hold whole


class Batch(NamedTuple):
    """Domains to train on, and alignments whose query and target are indices into `domains`."""

    domains: Domains
    alignments: list[AlignedPair]


def batches(dataset: Dataset, means: Tensor, rng: np.random.Generator) -> Iterator[Batch]:
    """Yield batches from each source in turn. Lookalikes are found by `means`, which has a row for each domain."""
    lengths = dataset.lengths()
    max_length = max(MAX_LENGTH, np.median(lengths))
    usable = dataset.training[lengths[dataset.training] <= max_length]
    unfolded = dataset.unfolded_among(usable)
    samplers = [_Sampler(dataset, domains, means, rng) for domains in dataset.by_source(usable)]
    for sampler in cycle(samplers):
        domains, alignments = sampler.draw()
        drawn_unfolded = rng.choice(unfolded, min(BATCH_UNFOLDED, len(unfolded)))
        yield Batch(np.concatenate([domains, drawn_unfolded]), alignments)


class _Sampler:
    """The domains of one source. Inside this class, a *member* is an index into `domains`."""

    def __init__(self, dataset: Dataset, domains: Domains, means: Tensor, rng: np.random.Generator) -> None:
        self._domains = domains
        self._lineages = dataset.lineages[domains]
        self._probabilities = dataset.sampling_probabilities(domains)
        self._alignments = _alignments_by_member(dataset, domains)
        self._lookalikes = _lookalikes(means[domains], group_at(self._lineages, FOLD))
        self._rng = rng

    def draw(self) -> Batch:
        anchors = self._rng.choice(len(self._domains), BATCH_ANCHORS, p=self._probabilities)
        rivals = self._lookalikes[anchors, self._rng.integers(self._lookalikes.shape[1], size=BATCH_ANCHORS)]
        members: list[int] = []
        alignments = []
        for member in [*anchors.tolist(), *rivals.tolist()]:
            kinships = kinship_with(self._lineages[member], self._lineages)
            kinships[member] = UNRELATED
            if self._alignments[member] and self._rng.random() < ALIGNED_CHANCE:
                pair = self._draw_alignment(member, kinships)
                alignments.append(AlignedPair(len(members), len(members) + 1, pair.cigar))
                members += [pair.query, pair.target]
            else:
                members.append(member)
                relatives = np.flatnonzero(kinships >= FOLD)
                if len(relatives):
                    members.append(int(relatives[self._draw_by_kinship(kinships[relatives])]))
        return Batch(self._domains[members], alignments)

    def _draw_alignment(self, member: int, kinships: NDArray[np.int8]) -> AlignedPair:
        pairs = self._alignments[member]
        partners = [pair.target if pair.query == member else pair.query for pair in pairs]
        return pairs[self._draw_by_kinship(kinships[partners])]

    def _draw_by_kinship(self, kinships: NDArray[np.int8]) -> int:
        """Draw an index, such that each level has its KINSHIP_ODDS however many candidates it has."""
        odds = KINSHIP_ODDS[kinships] / np.bincount(kinships)[kinships] + 1e-6
        return int(self._rng.choice(len(odds), p=odds / odds.sum()))


def _alignments_by_member(dataset: Dataset, domains: Domains) -> dict[int, list[AlignedPair]]:
    member_of = {domain: member for member, domain in enumerate(domains.tolist())}
    alignments = defaultdict(list)
    for query, target, cigar in dataset.alignments_within(domains):
        pair = AlignedPair(member_of[query], member_of[target], cigar)
        alignments[pair.query].append(pair)
        alignments[pair.target].append(pair)
    return alignments


def _lookalikes(means: Tensor, folds: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return, for each row, the rows of other folds that have the highest cosines with it."""
    directions = functional.normalize(means - means.mean(dim=0))
    all_folds = torch.from_numpy(folds)
    blocks = []
    for block, block_folds in zip(directions.split(BLOCK_ROWS), all_folds.split(BLOCK_ROWS), strict=True):
        cosines = (block @ directions.T).masked_fill(block_folds[:, None] == all_folds, -1)
        blocks.append(cosines.topk(min(LOOKALIKE_COUNT, len(directions))).indices)
    return torch.cat(blocks).numpy()
