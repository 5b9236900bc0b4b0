"""Training the protein vectors, on means of the states and of the code head's features.

Relatives should be nearer than strangers, whole or cropped, and the cosine should tell the TM-score.
"""

from collections.abc import Iterator, Mapping
from itertools import cycle

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from plmsearch.model.codes import VECTOR_WIDTH
from plmsearch.model.format import MIN_POOLING_WEIGHT
from plmsearch_embedder.heads import CodeHead
from plmsearch_lab.data.dataset import NO_SOURCE, Dataset
from plmsearch_lab.data.labels import FOLD, SUPERFAMILY
from plmsearch_lab.data.structures import ScoredPairs
from plmsearch_lab.training.batches import damped
from plmsearch_lab.training.optimise import descend
from plmsearch_lab.training.ranking_loss import ranking_loss

CROPS, SHORTEST_CROP, WHOLE = 3, 64, 0.3  # of each domain; residues; the chance of seeing it uncropped
ANCHORS, UNFOLDED, SCORED_PAIRS = 384, 20, 128  # in a batch
FOLD_MATES = 0.3  # the chance that an anchor's relative is drawn from its fold, and not its superfamily
WEIGHT_DECAY, DROPOUT = 0.05, 0.3
SHARPNESS = 10.0
TM_WEIGHT = 15.0  # ten times this predicts TM-scores a little better, and ranks worse


@torch.no_grad()
def views(code_head: CodeHead, inputs: Tensor, rng: np.random.Generator) -> Tensor:
    """`[1 + CROPS, width]`: what the vector head reads of a whole domain, and of random parts."""
    _, weight_logits, features = code_head(inputs)
    shares = (weight_logits.sigmoid() + MIN_POOLING_WEIGHT).repeat(1 + CROPS, 1)
    for crop in shares[1:]:
        length = rng.integers(min(SHORTEST_CROP, len(inputs) * 3 // 4 + 1), len(inputs) + 1)
        start = rng.integers(len(inputs) - length + 1)
        crop[:start] = crop[start + length :] = 0
    return (functional.normalize(shares, p=1) @ torch.cat([inputs, features], dim=1)).float()


def train_vectors(
    dataset: Dataset, seen: Mapping[int, Tensor], scored: ScoredPairs, steps: int, seed: int
) -> nn.Linear:
    """The map to points. It is linear, so it can come before the mean. `seen` has each training domain's views."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    table = torch.zeros(len(dataset), *seen[dataset.training[0]].shape)
    table[dataset.training] = torch.stack([seen[domain] for domain in dataset.training])
    centre = table[dataset.training, 0].mean(dim=0)
    spread = (table[dataset.training, 0] - centre).square().mean(dim=0).sqrt()
    spread = (spread * spread.mean()).sqrt()
    table = (table - centre) / spread
    head, calibration = nn.Linear(table.shape[2], VECTOR_WIDTH), nn.Linear(3, 1)
    calibration.weight.data = torch.tensor([[2.0, -1, 0]])
    calibration.bias.data.fill_(-0.7)

    usable = np.isin(scored.pairs, dataset.training).all(axis=1)
    pairs, tm_scores = scored.pairs[usable], torch.from_numpy(scored.tm_scores[usable]).float()
    sizes = torch.tensor([len(sequence) for sequence in dataset.sequences]).div(150).log()
    masks = functional.dropout(torch.ones(2**12, table.shape[2]), DROPOUT)

    def vectors(domains: NDArray[np.intp], view: NDArray[np.intp] | int) -> Tensor:
        noisy = table[domains, view] * masks[torch.randint(len(masks), [len(domains)])]
        return functional.normalize(head(noisy))

    def each_loss() -> Iterator[Tensor]:
        for domains in _batches(dataset, rng):
            cropped = rng.integers(1, 1 + CROPS, len(domains)) * (rng.random(len(domains)) > WHOLE)
            found, kinship = vectors(domains, cropped), torch.from_numpy(dataset.kinship(domains))
            loss = ranking_loss(SHARPNESS * found @ found.T, kinship, ~torch.eye(len(domains), dtype=torch.bool))

            some = rng.integers(len(pairs), size=SCORED_PAIRS)
            a, b = pairs[some].T
            cosines = (vectors(a, 0) * vectors(b, 0)).sum(dim=1)
            terms = torch.stack([cosines, (sizes[a] - sizes[b]).abs(), sizes[a] + sizes[b]], dim=1)
            yield loss + TM_WEIGHT * functional.mse_loss(calibration(terms).sigmoid()[:, 0], tm_scores[some])

    descend(each_loss(), head, calibration, steps, WEIGHT_DECAY)
    with torch.no_grad():
        head.weight.div_(spread)
        head.bias.sub_(head.weight @ centre)
    return head


def _batches(dataset: Dataset, rng: np.random.Generator) -> Iterator[NDArray[np.intp]]:
    """From each source in turn: anchors, a relative of each, which may be itself, and unfolded sequences twice."""
    unfolded = dataset.training[dataset.sources[dataset.training] == NO_SOURCE]
    sources = []
    for domains in dataset.by_source(dataset.training):
        ordered = domains[np.lexsort(dataset.lineages[domains].T[::-1])]
        runs = []  # by level: where each domain's group starts in `ordered`, and its size
        for level in (SUPERFAMILY, FOLD):
            groups = dataset.lineages[ordered, level - 1]
            _, starts, group, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
            runs.append([starts[group], sizes[group]])
        sources.append((ordered, damped(dataset, ordered), np.array(runs)))
    for ordered, chances, spans in cycle(sources):
        anchors = rng.choice(len(ordered), ANCHORS, p=chances)
        starts, sizes = spans[(rng.random(ANCHORS) < FOLD_MATES).astype(np.intp), :, anchors].T
        yield np.r_[ordered[anchors], ordered[starts + rng.integers(sizes)], rng.choice(unfolded, UNFOLDED).repeat(2)]
