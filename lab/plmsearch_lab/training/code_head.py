"""Training the residue codes.

Three losses act at once. Each residue should pick out its partner in a structural alignment. A
domain's best local alignment with a relative should outscore those with its lookalikes: the real
aligner finds each path, and the gradient flows through the cells on it. And residues outside any
domain should have no weight.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from plmsearch.hits import Alignment
from plmsearch.kernels.spans import Spans
from plmsearch.model.codes import Scoring, quantise_codes
from plmsearch_aligner.query import Costs, Query
from plmsearch_embedder.heads import CodeHead
from plmsearch_embedder.summary import scale_by_weight
from plmsearch_lab.data.cigars import columns
from plmsearch_lab.data.dataset import AlignedPair, Dataset
from plmsearch_lab.training.batches import Batch, batches
from plmsearch_lab.training.optimise import descend
from plmsearch_lab.training.ranking_loss import ranking_loss

HIDDEN = 512
WEIGHT_DECAY, DROPOUT = 0.05, 0.3
RANKING_WEIGHT, RANKING_FROM = 5.0, 0.1  # the share of steps before the paths are worth following
FOLDED_WEIGHT, UNFOLDED_WEIGHT = 0.6, 15.0  # of a residue in the loss on its weight; far fewer are unfolded
LONGER_POWER = 0.1  # of the longer length, in what chance scores; that of the shorter is learned

# Left to training, it halves, and alignments then run on through unrelated domains.
SHIFT = 0.12


class _Losses(nn.Module):
    """With the few numbers that are learned beside the codes, as logarithms."""

    def __init__(self) -> None:
        super().__init__()
        self.gap_open, self.gap_extend, self.shorter_power, self.column_sharpness, self.rank_sharpness = (
            nn.Parameter(torch.tensor(math.log(start))) for start in (0.6, 0.04, 0.5, 16, 8)
        )

    def scoring(self) -> Scoring:
        return Scoring(SHIFT, round(self.gap_open.exp().item(), 3), round(self.gap_extend.exp().item(), 3))

    def column_loss(self, proteins: tuple[Tensor, ...], alignments: list[AlignedPair]) -> Tensor:
        losses = []
        for query, target, cigar in alignments:
            _, i, j = map(torch.from_numpy, columns([cigar], [0], [0], "P"))
            logits = proteins[query] @ proteins[target].T * self.column_sharpness.exp()
            losses += [functional.cross_entropy(logits[i], j), functional.cross_entropy(logits.T[j], i)]
        return torch.stack(losses).nanmean() if losses else torch.zeros(())

    def ranking_loss(self, directions: Tensor, lengths: list[int], batch: Batch, dataset: Dataset) -> Tensor:
        sizes = torch.tensor(lengths).log()
        chance = self.shorter_power.exp() * sizes.minimum(sizes[:, None]) + LONGER_POWER * sizes.maximum(sizes[:, None])
        logits = self.rank_sharpness.exp() * (self._alignment_scores(directions, lengths).clamp(min=0).log1p() - chance)
        kinship, distinct = dataset.kinship(batch.domains), batch.domains != batch.domains[:, None]
        return ranking_loss(logits, torch.from_numpy(kinship), torch.from_numpy(distinct))

    def _alignment_scores(self, directions: Tensor, lengths: list[int]) -> Tensor:
        """`[proteins, proteins]`, differentiable along each best path."""
        starts = np.cumsum([0, *lengths])
        codes = np.split(quantise_codes(directions.detach().numpy()), starts[1:-1])
        spans, costs, order = Spans.of(codes), Costs.of(self.scoring()), np.argsort(lengths)
        blanks = Spans.of_letters(["X" * length for length in lengths])
        pairs: list[tuple[int, int]] = []
        found: list[Alignment] = []
        for place, query in islice(enumerate(order), 1, None):
            shorter = order[:place]
            pairs += [(query, target) for target in shorter]
            found += Query(codes[query], costs).alignments(spans[shorter], "X" * lengths[query], blanks[shorter])

        queries, targets = np.array(pairs).T
        *numbers, cigars = zip(*found, strict=True)
        _, query_starts, _, target_starts, _, steps, same, different, gaps = np.array(numbers).astype(np.int64)
        path = columns(cigars, starts[queries] + query_starts - 1, starts[targets] + target_starts - 1)
        which, i, j = map(torch.from_numpy, path)
        cells = (directions.index_select(0, i) * directions.index_select(0, j)).sum(dim=1) - SHIFT
        scores = torch.zeros(len(found)).index_add(0, which, cells)
        scores -= torch.from_numpy(gaps) * self.gap_open.exp()
        scores -= torch.from_numpy(steps - same - different - gaps) * self.gap_extend.exp()
        half = torch.zeros(len(lengths), len(lengths)).index_put(tuple(torch.tensor(pairs).T), scores)
        return half + half.T


def train_codes(
    dataset: Dataset, inputs: Mapping[int, Tensor], steps: int, seed: int, dtype: torch.dtype
) -> tuple[CodeHead, Scoring]:
    """The head and the local costs. `inputs` has `[residues, width]` for each training domain."""
    torch.manual_seed(seed)
    width = inputs[dataset.training[0]].shape[1]
    head, losses, means = CodeHead(width, HIDDEN), _Losses(), torch.zeros(len(dataset), width)
    for domain in dataset.training:
        means[domain] = inputs[domain].float().mean(dim=0)
    # Drawing a fresh dropout mask takes as long as the step itself, so rows of one are reused.
    masks = functional.dropout(torch.ones(2**13, width), DROPOUT).to(dtype)

    def each_loss() -> Iterator[Tensor]:
        for step, batch in enumerate(batches(dataset, means, np.random.default_rng(seed))):
            lengths = [len(inputs[domain]) for domain in batch.domains]
            x = masks.index_select(0, torch.randint(len(masks), [sum(lengths)]))
            x *= torch.cat([inputs[domain] for domain in batch.domains])
            with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
                directions, weight_logits, _ = head(x)
            codes = scale_by_weight(directions, weight_logits.sigmoid())
            loss = losses.column_loss(codes.split(lengths), batch.alignments)
            loss = loss + _weight_loss(weight_logits, lengths, batch, dataset)
            if step >= RANKING_FROM * steps:
                loss = loss + RANKING_WEIGHT * losses.ranking_loss(codes, lengths, batch, dataset)
            yield loss

    descend(each_loss(), head, losses, steps, WEIGHT_DECAY)
    return head, losses.scoring()


def _weight_loss(logits: Tensor, lengths: list[int], batch: Batch, dataset: Dataset) -> Tensor:
    folded = torch.zeros(len(logits))
    for domain, part in zip(batch.domains.tolist(), folded.split(lengths), strict=True):
        part[dataset.folded.get(domain, slice(None))] = 1
    weights = torch.where(folded > 0, FOLDED_WEIGHT, UNFOLDED_WEIGHT)
    return functional.binary_cross_entropy_with_logits(logits, folded, weights)
