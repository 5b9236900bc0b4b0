"""This module trains the residue codes.

Three losses act at once. Each residue should pick out its partner in a structural alignment. A
domain's best local alignment with a relative should outscore those with its lookalikes: the real
aligner finds each path, and the gradient flows through the cells on it. And residues outside any
domain should have no weight.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from plmsearch.contracts import EmbeddedProtein, Embedding
from plmsearch.model.alignment_table import AlignmentTable
from plmsearch.model.codes import VECTOR_WIDTH, Scoring, quantise_codes
from plmsearch_aligner.code_query import CodeQuery
from plmsearch_aligner.targets import TargetSpans
from plmsearch_embedder.heads import CodeHead
from plmsearch_embedder.summary import scale_by_weight
from plmsearch_lab.data.cigars import columns
from plmsearch_lab.data.dataset import AlignedPair, Dataset
from plmsearch_lab.training.batches import Batch, batches
from plmsearch_lab.training.optimise import DropoutMasks, autocast, descend, seeded_torch
from plmsearch_lab.training.ranking_loss import ranking_loss

HIDDEN_WIDTH = 512
DROPOUT_MASKS = 2**13
RANKING_WEIGHT = 5.0
RANKING_DELAY = 0.1  # the share of the steps that pass before the paths are worth following
FOLDED_WEIGHT = 0.6  # of a folded residue, in the loss on the residues' weights
UNFOLDED_WEIGHT = 15.0  # of an unfolded residue, as there are far fewer
LONGER_LENGTH_POWER = 0.1  # in what a pair scores by chance; the power of the shorter length is learned
SHIFT = 0.12  # left to training it halves, and alignments then run on through unrelated domains


def train_codes(
    dataset: Dataset, inputs: Mapping[int, Tensor], steps: int, seed: int, dtype: torch.dtype
) -> tuple[CodeHead, Scoring]:
    """Return the code head and the costs of a local alignment, given `[residues, width]` for each training domain."""
    width = inputs[dataset.training[0]].shape[1]
    means = torch.zeros(len(dataset), width)
    for domain in dataset.training:
        means[domain] = inputs[domain].float().mean(dim=0)

    def losses(head: CodeHead, scorer: _Scorer) -> Iterator[Tensor]:
        dropout = DropoutMasks(DROPOUT_MASKS, width, dtype)
        for step, batch in enumerate(batches(dataset, means, np.random.default_rng(seed))):
            lengths = [len(inputs[domain]) for domain in batch.domains]
            noisy_inputs = dropout.apply(torch.cat([inputs[domain] for domain in batch.domains]))
            with autocast(dtype):
                directions, weight_logits, _ = head(noisy_inputs)
            codes = scale_by_weight(directions, weight_logits.sigmoid())

            loss = scorer.column_loss(codes.split(lengths), batch.alignments)
            loss = loss + _weight_loss(weight_logits, lengths, batch, dataset)
            if step >= RANKING_DELAY * steps:
                loss = loss + RANKING_WEIGHT * scorer.ranking_loss(codes, lengths, batch, dataset)
            yield loss

    with seeded_torch(seed):
        head = CodeHead(width, HIDDEN_WIDTH)
        scorer = _Scorer()
        descend(losses(head, scorer), head, scorer, steps)
    return head, scorer.scoring()


class _Scorer(nn.Module):
    """The losses that compare codes, with the few numbers that they learn. Logarithms keep those positive."""

    def __init__(self) -> None:
        super().__init__()
        self.log_gap_open = _log_parameter(0.6)
        self.log_gap_extend = _log_parameter(0.04)
        self.log_shorter_length_power = _log_parameter(0.5)
        self.log_column_sharpness = _log_parameter(16)
        self.log_ranking_sharpness = _log_parameter(8)

    def scoring(self) -> Scoring:
        """Return the costs of a local alignment, as they have been learned so far."""
        return Scoring(SHIFT, round(self.log_gap_open.exp().item(), 3), round(self.log_gap_extend.exp().item(), 3))

    def column_loss(self, codes: Sequence[Tensor], alignments: list[AlignedPair]) -> Tensor:
        """Return a loss that is small when each residue's nearest code in the other protein is its partner's."""
        losses = []
        for query, target, cigar in alignments:
            _, query_residues, target_residues = map(torch.from_numpy, columns([cigar], [0], [0], "P"))
            logits = codes[query] @ codes[target].T * self.log_column_sharpness.exp()
            losses.append(functional.cross_entropy(logits[query_residues], target_residues))
            losses.append(functional.cross_entropy(logits.T[target_residues], query_residues))
        return torch.stack(losses).nanmean() if losses else torch.zeros(())

    def ranking_loss(self, codes: Tensor, lengths: list[int], batch: Batch, dataset: Dataset) -> Tensor:
        """Return a loss that is small when relatives align best. `codes` has the batch's proteins end to end."""
        log_lengths = torch.tensor(lengths).log()
        shorter = log_lengths.minimum(log_lengths[:, None])
        longer = log_lengths.maximum(log_lengths[:, None])
        log_chance_scores = self.log_shorter_length_power.exp() * shorter + LONGER_LENGTH_POWER * longer
        sharpness = self.log_ranking_sharpness.exp()
        log_scores = self._alignment_scores(codes, lengths).clamp(min=0).log1p()

        kinship = torch.from_numpy(dataset.kinship(batch.domains))
        is_other_domain = torch.from_numpy(batch.domains != batch.domains[:, None])
        return ranking_loss(sharpness * (log_scores - log_chance_scores), kinship, is_other_domain)

    def _alignment_scores(self, codes: Tensor, lengths: list[int]) -> Tensor:
        """Return the local alignment scores as `[proteins, proteins]`, differentiable along each best path."""
        offsets = np.cumsum([0, *lengths])
        stored_codes = np.split(quantise_codes(codes.detach().numpy()), offsets[1:-1])
        pairs, alignments = _align_all_pairs(stored_codes, self.scoring())
        queries, targets = pairs.T

        query_starts = offsets[queries] + alignments.column("query_start") - 1
        target_starts = offsets[targets] + alignments.column("target_start") - 1
        path = columns(alignments.cigars.tolist(), query_starts, target_starts)
        pair_of_cell, query_residues, target_residues = map(torch.from_numpy, path)
        products = codes.index_select(0, query_residues) * codes.index_select(0, target_residues)
        scores = torch.zeros(len(pairs)).index_add(0, pair_of_cell, products.sum(dim=1) - SHIFT)

        gap_opens = torch.tensor(alignments.column("gap_opens"))
        gap_extensions = torch.tensor(alignments.column("length") - alignments.pair_counts) - gap_opens
        scores -= gap_opens * self.log_gap_open.exp()
        scores -= gap_extensions * self.log_gap_extend.exp()

        half = torch.zeros(len(lengths), len(lengths)).index_put(tuple(torch.from_numpy(pairs).T), scores)
        return half + half.T


def _log_parameter(start: float) -> nn.Parameter:
    return nn.Parameter(torch.tensor(math.log(start)))


def _align_all_pairs(codes: list[NDArray[np.int8]], scoring: Scoring) -> tuple[NDArray[np.intp], AlignmentTable]:
    """Align each protein with every shorter one, and return the pairs, as `[pairs, 2]`, and their whole best paths.

    Only the codes count, since `scoring` gives the letters no weight.
    """
    no_vectors = np.empty((0, VECTOR_WIDTH), np.float32)
    proteins = [EmbeddedProtein("X" * len(rows), Embedding(rows, no_vectors)) for rows in codes]
    spans = TargetSpans.of_embedded(proteins)

    shortest_first = np.argsort(spans.lengths)
    pairs = []
    tables = []
    for rank in range(1, len(proteins)):
        query = shortest_first[rank]
        targets = shortest_first[:rank]
        pairs += [(query, target) for target in targets]
        tables.append(CodeQuery(proteins[query], scoring).alignments(spans[targets]))
    return np.array(pairs), AlignmentTable.joined(tables)


def _weight_loss(weight_logits: Tensor, lengths: list[int], batch: Batch, dataset: Dataset) -> Tensor:
    """Return a loss that is small when the residues of domains have full weight, and all others none."""
    is_folded = torch.zeros(len(weight_logits))
    for domain, residues in zip(batch.domains.tolist(), is_folded.split(lengths), strict=True):
        residues[dataset.folded_spans.get(domain, slice(None))] = 1
    importances = torch.where(is_folded > 0, FOLDED_WEIGHT, UNFOLDED_WEIGHT)
    return functional.binary_cross_entropy_with_logits(weight_logits, is_folded, importances)
