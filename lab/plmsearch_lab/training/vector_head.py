"""This module trains the protein vectors, on means of the states and of the code head's features.

Relatives should be nearer than unrelated domains, whole or cropped, and the cosine should tell the TM-score.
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
from plmsearch_lab.data.dataset import Dataset, Domains
from plmsearch_lab.data.labels import FOLD, SUPERFAMILY, group_at
from plmsearch_lab.data.scored_pairs import ScoredPairs
from plmsearch_lab.training.optimise import DropoutMasks, descend, seeded_torch
from plmsearch_lab.training.ranking_loss import ranking_loss

WHOLE_VIEW = 0  # a domain's first view is of all its residues, and the others are of crops
CROP_COUNT = 3
MIN_CROP_LENGTH = 64
WHOLE_CHANCE = 0.3  # that a domain is seen uncropped

BATCH_ANCHORS = 384
BATCH_UNFOLDED = 20
BATCH_SCORED_PAIRS = 128
FOLD_CHANCE = 0.3  # that an anchor's relative is drawn from its fold, and not from its superfamily

DROPOUT_MASKS = 2**12
SHARPNESS = 10.0  # turns a cosine into a logit
TM_SCORE_WEIGHT = 15.0  # ten times this predicts TM-scores a little better, and ranks worse
TYPICAL_LENGTH = 150  # of a domain; it centres the logarithms of the lengths


@torch.no_grad()
def pooled_views(code_head: CodeHead, inputs: Tensor, rng: np.random.Generator) -> Tensor:
    """Return what the vector head reads of a whole domain and of random crops, as `[1 + CROP_COUNT, width]`."""
    length = len(inputs)
    _, weight_logits, features = code_head(inputs)
    weights = (weight_logits.sigmoid() + MIN_POOLING_WEIGHT).repeat(1 + CROP_COUNT, 1)
    for crop_weights in weights[1:]:
        crop_length = rng.integers(min(MIN_CROP_LENGTH, length * 3 // 4 + 1), length + 1)
        start = rng.integers(length - crop_length + 1)
        crop_weights[:start] = 0
        crop_weights[start + crop_length :] = 0
    return (functional.normalize(weights, p=1) @ torch.cat([inputs, features], dim=1)).float()


def train_vectors(
    dataset: Dataset, views: Mapping[int, Tensor], scored_pairs: ScoredPairs, steps: int, seed: int
) -> nn.Linear:
    """Return the map from a view to a vector, given the `pooled_views` of each training domain.

    The map is linear, so the embedder can apply it to each residue before it takes any mean.
    """
    table = torch.zeros(len(dataset), *views[dataset.training[0]].shape)
    table[dataset.training] = torch.stack([views[domain] for domain in dataset.training])
    centre, spread = _centre_and_spread(table[dataset.training, WHOLE_VIEW])
    table = (table - centre) / spread

    with seeded_torch(seed):
        trainer = _Trainer(dataset, table, scored_pairs.within(dataset.training), np.random.default_rng(seed))
        descend(trainer.losses(), trainer.head, trainer.tm_score_model, steps)

    head = trainer.head
    with torch.no_grad():  # from now on, the head standardises its own input
        head.weight.div_(spread)
        head.bias.sub_(head.weight @ centre)
    return head


def _centre_and_spread(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return each column's mean, and a scale that goes half way to making the columns' variances equal."""
    centre = rows.mean(dim=0)
    deviations = (rows - centre).square().mean(dim=0).sqrt()
    return centre, (deviations * deviations.mean()).sqrt()


class _Trainer:
    """The vector head and its losses. `views` is `[domains, 1 + CROP_COUNT, width]`, standardised."""

    def __init__(self, dataset: Dataset, views: Tensor, scored_pairs: ScoredPairs, rng: np.random.Generator) -> None:
        width = views.shape[2]
        self.head = nn.Linear(width, VECTOR_WIDTH)
        self.tm_score_model = nn.Linear(3, 1)  # of the cosine, and the difference and sum of the log lengths
        self.tm_score_model.weight.data = torch.tensor([[2.0, -1, 0]])
        self.tm_score_model.bias.data.fill_(-0.7)

        self._dataset = dataset
        self._views = views
        self._pairs = scored_pairs.pairs
        self._tm_scores = torch.from_numpy(scored_pairs.tm_scores).float()
        self._log_lengths = torch.from_numpy(dataset.lengths()).div(TYPICAL_LENGTH).log()
        self._dropout = DropoutMasks(DROPOUT_MASKS, width)
        self._rng = rng

    def losses(self) -> Iterator[Tensor]:
        """Yield the loss of one new batch after another."""
        for domains in _batches(self._dataset, self._rng):
            yield self._ranking_loss(domains) + TM_SCORE_WEIGHT * self._tm_score_loss()

    def _ranking_loss(self, domains: Domains) -> Tensor:
        crops = self._rng.integers(1, 1 + CROP_COUNT, len(domains))
        is_cropped = self._rng.random(len(domains)) > WHOLE_CHANCE
        vectors = self._vectors(domains, np.where(is_cropped, crops, WHOLE_VIEW))
        kinship = torch.from_numpy(self._dataset.kinship(domains))
        is_other = ~torch.eye(len(domains), dtype=torch.bool)
        return ranking_loss(SHARPNESS * vectors @ vectors.T, kinship, is_other)

    def _tm_score_loss(self) -> Tensor:
        rows = self._rng.integers(len(self._pairs), size=BATCH_SCORED_PAIRS)
        queries, targets = self._pairs[rows].T
        cosines = (self._vectors(queries, WHOLE_VIEW) * self._vectors(targets, WHOLE_VIEW)).sum(dim=1)
        query_sizes = self._log_lengths[queries]
        target_sizes = self._log_lengths[targets]
        terms = torch.stack([cosines, (query_sizes - target_sizes).abs(), query_sizes + target_sizes], dim=1)
        return functional.mse_loss(self.tm_score_model(terms).sigmoid()[:, 0], self._tm_scores[rows])

    def _vectors(self, domains: Domains, view: NDArray[np.intp] | int) -> Tensor:
        return functional.normalize(self.head(self._dropout.apply(self._views[domains, view])))


def _batches(dataset: Dataset, rng: np.random.Generator) -> Iterator[Domains]:
    """Yield anchors from each source in turn, with a relative of each, and with some unfolded sequences twice."""
    unfolded = dataset.unfolded_among(dataset.training)
    samplers = [_RelativeSampler(dataset, domains) for domains in dataset.by_source(dataset.training)]
    for sampler in cycle(samplers):
        anchors, relatives = sampler.draw(rng)
        yield np.concatenate([anchors, relatives, rng.choice(unfolded, BATCH_UNFOLDED).repeat(2)])


class _RelativeSampler:
    """The domains of one source, sorted by lineage so that each fold and each superfamily is one run of them."""

    def __init__(self, dataset: Dataset, domains: Domains) -> None:
        self._domains = domains[np.lexsort(dataset.lineages[domains].T[::-1])]
        self._probabilities = dataset.sampling_probabilities(self._domains)
        lineages = dataset.lineages[self._domains]
        self._fold_runs = _runs(group_at(lineages, FOLD))
        self._superfamily_runs = _runs(group_at(lineages, SUPERFAMILY))

    def draw(self, rng: np.random.Generator) -> tuple[Domains, Domains]:
        """Return anchors and a relative of each, which may be the anchor itself."""
        anchors = rng.choice(len(self._domains), BATCH_ANCHORS, p=self._probabilities)
        is_from_fold = rng.random(BATCH_ANCHORS) < FOLD_CHANCE
        starts, sizes = np.where(is_from_fold, self._fold_runs[:, anchors], self._superfamily_runs[:, anchors])
        return self._domains[anchors], self._domains[starts + rng.integers(sizes)]


def _runs(groups: NDArray[np.int64]) -> NDArray[np.intp]:
    """Return where each domain's group starts, and how many domains it has, as `[2, domains]`."""
    _, starts, run_of_domain, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    return np.stack([starts[run_of_domain], sizes[run_of_domain]])
