"""This module fits a ranker on all pairs of held-out proteins: its weights, and the tail of the unrelated pairs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from plmsearch.model.predictor import Floats
from plmsearch.model.ranker import Evidence, Ranker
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


def fit_ranker(held_out: HeldOut, evidence: Sequence[Evidence], clan_bits: float) -> Ranker:
    """Fit a ranker to the evidence of each held-out protein against them all."""
    names = list(evidence[0].signals())
    signals = np.stack([np.stack(list(row.signals().values()), axis=1, dtype=np.float32) for row in evidence])
    search_space_bits = np.stack([row.search_space_bits() for row in evidence], dtype=np.float32)

    # The penalty for long proteins is fitted as one more signal, but a ranker subtracts it outside the sum.
    weights = _fit_weights(held_out, np.concatenate([signals, -search_space_bits[..., None]], axis=2))[:-1]
    sums, bits = _tabulate_chance(held_out, signals @ weights, search_space_bits)
    tail_start = max(len(bits) - 1 - TAIL_BITS, 0)
    ranker = Ranker(
        weights=dict(zip(names, weights.astype(float).round(4).tolist(), strict=True)),
        sums=sums.round(4).tolist(),
        sum_bits=bits.tolist(),
        tail_slope=float((bits[-1] - bits[tail_start]) / (sums[-1] - sums[tail_start])),
        clan_bits=clan_bits,
        fold_logit=[0, 0],
    )
    return replace(ranker, fold_logit=_fit_fold_logit(held_out, domain_bits(held_out, evidence, ranker)))


def domain_bits(held_out: HeldOut, evidence: Sequence[Evidence], ranker: Ranker) -> Floats:
    """Return the score of each validation domain against each, without the decoys."""
    count = held_out.domain_count
    return np.stack([ranker.bits(row)[:count] for row in evidence[:count]])


def clan_log_odds(shares_clan: NDArray[np.bool_], kinship: NDArray[np.int8]) -> float:
    """Return how much likelier a shared clan is within a fold than across folds, in bits."""
    within = shares_clan[np.triu(kinship >= FOLD, 1)]
    across = shares_clan[np.triu(kinship < FOLD, 1)]
    rate_within = (within.sum() + 1) / (len(within) + 1)
    return float(np.log2(rate_within * (len(across) + 1) / (across.sum() + 1)))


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


def _tabulate_chance(held_out: HeldOut, pair_sums: Floats, search_space_bits: Floats) -> tuple[Floats, Floats]:
    """Return rising sums, and the bits of each. A sum of b bits is reached by one unrelated pair in 2^b."""
    is_unrelated = np.triu(held_out.kinship < FOLD) & (search_space_bits < 1)
    domains = np.s_[: held_out.domain_count, : held_out.domain_count]
    domain_sums = pair_sums[domains][is_unrelated[domains]]
    protein_sums = pair_sums[is_unrelated]

    max_bits = int(np.log2(len(domain_sums) / MIN_TAIL_PAIRS))
    bits = np.array([0, 0.1, 0.4, *range(1, max_bits + 1)])
    quantiles = 1 - 2.0**-bits
    # The domains alone, or the domains with their decoys: whichever score higher by chance set the E-value.
    return np.maximum(np.quantile(domain_sums, quantiles), np.quantile(protein_sums, quantiles)), bits


def _fit_fold_logit(held_out: HeldOut, bits: Floats) -> list[float]:
    """Return the intercept and slope of a logistic regression of a shared fold on a pair's bits."""
    pairs = np.triu_indices(held_out.domain_count, 1)
    pair_bits = torch.from_numpy(bits[pairs])
    is_same_fold = torch.from_numpy(held_out.kinship[pairs] >= FOLD).double()

    def loss(line: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(line[0] + line[1] * pair_bits, is_same_fold)

    (line,) = minimise(loss, torch.tensor([-5.0, 0.5], dtype=torch.float64))
    return line.tolist()
