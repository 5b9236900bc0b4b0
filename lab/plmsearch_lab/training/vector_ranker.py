"""This module fits the vector ranker on all pairs of held-out proteins: its weights, and its table of chance."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from plmsearch.model.predictor import Floats, Lengths
from plmsearch.model.ranker import VectorRanker, search_space_bits
from plmsearch_lab.data.decoys import SAME_DOMAIN, HeldOut
from plmsearch_lab.data.labels import FOLD
from plmsearch_lab.training.optimise import minimise

KINSHIP_WEIGHTS = np.array([0, 0, 0.5, 1, 1, 0])  # how much a relative counts, from UNRELATED to SAME_DOMAIN
RIVAL_COUNT = 64  # the strongest unrelated targets of each query, which the weights are fitted against
RIVAL_ROUNDS = 3  # the rivals depend on the weights, so they are chosen again this many times
# The loss levels off here, so that the many relatives which no weights could find do not set the weights.
MIN_LOG_PROBABILITY = -3.0
MIN_TAIL_PAIRS = 30  # the unrelated pairs that lie above the last sum in the table
TAIL_BITS = 7  # the slope of the table's last bits, two decades of E-value, carries on beyond it


def fit_vector_ranker(held_out: HeldOut, named_signals: Sequence[dict[str, Floats]], lengths: Lengths) -> VectorRanker:
    """Fit a ranker to the signals of each held-out protein against them all."""
    signals = np.stack([np.stack(list(row.values()), axis=1, dtype=np.float32) for row in named_signals])
    penalties = np.stack([search_space_bits(length, lengths) for length in lengths], dtype=np.float32)

    # The penalty for long proteins is fitted as one more signal, but a ranker subtracts it outside the sum.
    weights = _fit_weights(held_out, np.concatenate([signals, -penalties[..., None]], axis=2))[:-1]
    sums, bits = _tabulate_chance(held_out, signals @ weights, penalties)
    named_weights = dict(zip(named_signals[0], weights.astype(float).round(4).tolist(), strict=True))
    return VectorRanker(named_weights, sums.round(4).tolist(), bits.tolist(), tail_slope(sums, bits))


def tail_slope(sums: Floats, bits: Floats) -> float:
    """Return the bits for each unit of the sum over the last steps of a table, each of which is about one bit."""
    start = max(len(bits) - 1 - TAIL_BITS, 0)
    return float((bits[-1] - bits[start]) / (sums[-1] - sums[start]))


def _fit_weights(held_out: HeldOut, signals: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return positive weights under which each relative outscores its query's strongest unrelated targets.

    `signals` is `[queries, targets, signals]`.
    """
    is_ranked = held_out.has_whole_domains
    signals = signals[is_ranked][:, is_ranked]
    kinship = held_out.kinship[is_ranked][:, is_ranked]
    queries, targets = np.nonzero(KINSHIP_WEIGHTS[kinship])
    relatives = torch.from_numpy(signals[queries, targets])
    importances = _importances(kinship, queries, targets)

    def loss(log_weights: Tensor) -> Tensor:
        relative_sums = relatives @ log_weights.exp()
        rival_sums = (rivals @ log_weights.exp()).logsumexp(dim=1)
        log_probabilities = functional.logsigmoid(relative_sums - rival_sums[queries])
        return -log_probabilities.logaddexp(torch.tensor(MIN_LOG_PROBABILITY)) @ importances

    weights = np.ones(signals.shape[2], np.float32)
    for _ in range(RIVAL_ROUNDS):
        rivals = _strongest_rivals(signals, kinship < FOLD, weights)
        (log_weights,) = minimise(loss, torch.zeros(len(weights)), iterations=40)
        weights = log_weights.exp().numpy()
    return weights


def _importances(kinship: NDArray[np.int8], queries: NDArray[np.intp], targets: NDArray[np.intp]) -> Tensor:
    """Weigh these pairs so that every query counts the same at each level, as in the measure of sensitivity."""
    relative_counts = np.stack([np.bincount(row, minlength=SAME_DOMAIN + 1) for row in kinship])
    levels = kinship[queries, targets]
    importances = KINSHIP_WEIGHTS[levels] / relative_counts[queries, levels]
    return torch.tensor(importances / importances.sum()).float()


def _strongest_rivals(
    signals: NDArray[np.float32], is_unrelated: NDArray[np.bool_], weights: NDArray[np.float32]
) -> Tensor:
    """Return the signals of each query's best-scoring unrelated targets, as `[queries, rivals, signals]`."""
    best_first = np.argsort(np.where(is_unrelated, -signals @ weights, np.inf), axis=1)
    count = min(RIVAL_COUNT, is_unrelated.sum(axis=1).min())
    return torch.from_numpy(np.take_along_axis(signals, best_first[:, :count, None], axis=1))


def _tabulate_chance(held_out: HeldOut, pair_sums: Floats, penalties: Floats) -> tuple[Floats, Floats]:
    """Return rising sums, and the bits of each. A sum of b bits is reached by one unrelated pair in 2^b."""
    is_unrelated = np.triu(held_out.kinship < FOLD) & (penalties < 1)
    domains = np.s_[: held_out.domain_count, : held_out.domain_count]
    domain_sums = pair_sums[domains][is_unrelated[domains]]
    protein_sums = pair_sums[is_unrelated]

    max_bits = int(np.log2(len(domain_sums) / MIN_TAIL_PAIRS))
    bits = np.array([0, 0.1, 0.4, *range(1, max_bits + 1)])
    quantiles = 1 - 2.0**-bits
    # The domains alone, or the domains with their decoys: whichever score higher by chance set the E-value.
    return np.maximum(np.quantile(domain_sums, quantiles), np.quantile(protein_sums, quantiles)), bits
