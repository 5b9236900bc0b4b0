"""Batches for training the codes: domains, their relatives, and the strangers most like them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from plmsearch_lab.data.dataset import NO_SOURCE, AlignedPair, Dataset
from plmsearch_lab.data.labels import FOLD, kinship

ANCHORS, UNFOLDED = 12, 5  # in a batch. Each anchor brings a rival, and each of the two a relative
LOOKALIKES = 40  # the nearest domains of other folds, among which an anchor's rival is drawn
ALIGNED = 0.6  # the chance that a relative is one with a structural alignment, if there is such
KIN_ODDS = np.array([0, 0, 1, 2, 1])  # by kinship: another family of the superfamily teaches most
DAMPING = 0.3, 0.1, 0.1  # by the size of the class, fold and superfamily; mainly-beta domains are scarce
LONGEST = 450  # residues; a step's time grows with their square


class Batch(NamedTuple):
    domains: NDArray[np.intp]
    alignments: list[AlignedPair]  # between places in `domains`


def batches(dataset: Dataset, means: Tensor, rng: np.random.Generator) -> Iterator[Batch]:
    """From each source in turn. `means` has a row for each domain, by which lookalikes are found."""
    lengths = np.array([len(sequence) for sequence in dataset.sequences])
    usable = dataset.training[lengths[dataset.training] <= max(LONGEST, np.median(lengths))]
    unfolded = usable[dataset.sources[usable] == NO_SOURCE]
    for source in cycle([_Source(dataset, domains, means, rng) for domains in dataset.by_source(usable)]):
        domains, alignments = source.draw()
        yield Batch(np.concatenate([domains, rng.choice(unfolded, min(UNFOLDED, len(unfolded)))]), alignments)


def damped(dataset: Dataset, domains: NDArray[np.intp]) -> NDArray[np.float64]:
    """The chance of drawing each, such that large groups do not fill the batches."""
    odds = np.ones(len(domains))
    for groups, power in zip(dataset.lineages[domains].T, DAMPING, strict=False):
        odds /= np.bincount(groups)[groups] ** power
    return odds / float(odds.sum())


class _Source:
    """Domains go by their place in `domains`."""

    def __init__(self, dataset: Dataset, domains: NDArray[np.intp], means: Tensor, rng: np.random.Generator) -> None:
        self._domains, self._lineages, self._rng = domains, dataset.lineages[domains], rng
        self._chances = damped(dataset, domains)
        place = {domain: i for i, domain in enumerate(domains.tolist())}
        self._aligned: dict[int, list[AlignedPair]] = defaultdict(list)
        for query, target, cigar in dataset.alignments_within(domains):
            for domain in (query, target):
                self._aligned[place[domain]].append(AlignedPair(place[query], place[target], cigar))

        unit = functional.normalize(means[domains] - means[domains].mean(dim=0))
        folds = torch.from_numpy(self._lineages[:, FOLD - 1])
        self._lookalikes = torch.cat(
            [
                (rows @ unit.T).masked_fill(own[:, None] == folds, -1).topk(min(LOOKALIKES, len(unit))).indices
                for rows, own in zip(unit.split(1_000), folds.split(1_000), strict=True)
            ]
        ).numpy()

    def draw(self) -> Batch:
        anchors = self._rng.choice(len(self._domains), ANCHORS, p=self._chances)
        rivals = self._lookalikes[anchors, self._rng.integers(self._lookalikes.shape[1], size=ANCHORS)]
        drawn: list[int] = []
        alignments = []
        for domain in (*anchors.tolist(), *rivals.tolist()):
            (levels,) = kinship(self._lineages[[domain]], self._lineages)
            levels[domain] = 0
            if (pairs := self._aligned[domain]) and self._rng.random() < ALIGNED:
                pair = pairs[self._one(levels[[a + b - domain for a, b, _ in pairs]])]
                alignments.append(AlignedPair(len(drawn), len(drawn) + 1, pair.cigar))
                drawn += pair[:2]
            else:
                kin = np.flatnonzero(levels >= FOLD)
                drawn += [domain, int(kin[self._one(levels[kin])])] if len(kin) else [domain]
        return Batch(self._domains[drawn], alignments)

    def _one(self, levels: NDArray[np.int8]) -> int:
        odds = KIN_ODDS[levels] / np.bincount(levels)[levels] + 1e-6
        return int(self._rng.choice(len(odds), p=odds / odds.sum()))
