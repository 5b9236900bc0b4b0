"""Fitting the rankers on all pairs of held-out proteins: their weights, and the tail of unrelated pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from plmsearch.model.predictor import Floats
from plmsearch.model.ranker import Evidence, Ranker
from plmsearch_lab.data.labels import FAMILY, FOLD, Lineages
from plmsearch_lab.training.optimise import minimise

SAME = FAMILY + 1  # the kinship of two proteins that were made from the same domain
KIN_WEIGHTS = np.array([0, 0, 0.5, 1, 1, 0])  # by kinship
FEWEST_IN_THE_TAIL = 30  # pairs above the last sum that is looked up
RIVALS = 64  # the unrelated targets of each query that the weights are fitted against


@dataclass(frozen=True)
class HeldOut:
    """Validation domains, then the decoys made from them."""

    kinship: NDArray[np.int8]  # [proteins, proteins]: the closest of any of their domains
    lineages: Lineages  # of the domains
    ranked: NDArray[np.bool_]  # whether each has whole domains, and so should be found by its relatives

    @property
    def domains(self) -> int:
        return len(self.lineages)


def fit_ranker(held: HeldOut, evidence: Sequence[Evidence], clan_bits: float) -> Ranker:
    """`evidence` has a row for each protein, against all of them."""
    rows = [row.signals() for row in evidence]
    signals = np.stack([[row[name] for row in rows] for name in rows[0]], axis=2, dtype=np.float32)
    chances = np.stack([row.search_space_bits() for row in evidence], dtype=np.float32)
    weights = _fit_weights(held, np.concatenate([signals, -chances[..., None]], axis=2))[:-1]
    totals, domains = signals @ weights, np.s_[: held.domains, : held.domains]
    strangers = np.triu(held.kinship < FOLD) & (chances < 1)
    samples = totals[domains][strangers[domains]], totals[strangers]  # whichever scores higher sets the E-value

    # The slope of the last seven bits that were seen, two decades of E-value, carries on beyond them.
    bits = np.array([0, 0.1, 0.4, *range(1, int(np.log2(len(samples[0]) / FEWEST_IN_THE_TAIL)) + 1)])
    sums = np.max([np.quantile(sample, 1 - 2.0**-bits) for sample in samples], axis=0)
    slope = (bits[-1] - bits[-8:][0]) / (sums[-1] - sums[-8:][0])
    named = dict(zip(rows[0], weights.astype(float).round(4).tolist(), strict=True))
    ranker = Ranker(named, sums.round(4).tolist(), bits.tolist(), float(slope), clan_bits, [0, 0])
    return replace(ranker, fold_logit=_fit_fold_logit(held, domain_bits(held, evidence, ranker)))


def domain_bits(held: HeldOut, evidence: Sequence[Evidence], ranker: Ranker) -> Floats:
    """`[domains, domains]`."""
    return np.stack([ranker.bits(row)[: held.domains] for row in evidence[: held.domains]])


def clan_log_odds(shares_clan: NDArray[np.bool_], kinship: NDArray[np.int8]) -> float:
    """How much likelier a shared clan is within a fold than across folds, in bits."""
    within, across = (shares_clan[np.triu(pairs, 1)] for pairs in (kinship >= FOLD, kinship < FOLD))
    return float(np.log2((within.sum() + 1) / (len(within) + 1) * (len(across) + 1) / (across.sum() + 1)))


def _fit_weights(held: HeldOut, signals: NDArray[np.float32]) -> NDArray[np.float32]:
    """Positive weights under which each relative outscores its query's strongest unrelated targets."""
    signals, kinship = signals[held.ranked][:, held.ranked], held.kinship[held.ranked][:, held.ranked]
    # Every query counts the same at each level, as in the measure of sensitivity.
    counts = np.stack([np.bincount(row, minlength=SAME + 1) for row in kinship])
    queries, targets = np.nonzero(KIN_WEIGHTS[kinship])
    shares = KIN_WEIGHTS[kinship[queries, targets]] / counts[queries, kinship[queries, targets]]
    relatives = torch.from_numpy(signals[queries, targets])

    def loss(logarithms: Tensor) -> Tensor:
        margins = relatives @ logarithms.exp() - (rivals @ logarithms.exp()).logsumexp(dim=1)[queries]
        # This levels off, so that the many relatives which no weights could find do not set them.
        return (
            -functional.logsigmoid(margins).logaddexp(torch.tensor(-3.0)) @ torch.tensor(shares / shares.sum()).float()
        )

    weights = np.ones(signals.shape[2], np.float32)
    for _ in range(3):
        strongest = np.argsort(np.where(kinship < FOLD, -signals @ weights, np.inf), axis=1)
        count = min(RIVALS, (kinship < FOLD).sum(axis=1).min())
        rivals = torch.from_numpy(np.take_along_axis(signals, strongest[:, :count, None], axis=1))
        weights = minimise(loss, torch.zeros(len(weights)), iterations=40)[0].exp().numpy()
    return weights


def _fit_fold_logit(held: HeldOut, bits: Floats) -> list[float]:
    pairs = np.triu_indices(held.domains, 1)
    x, same = torch.from_numpy(bits[pairs]), torch.from_numpy(held.kinship[pairs] >= FOLD).double()
    start = torch.tensor([-5.0, 0.5], dtype=torch.float64)
    return minimise(lambda w: functional.binary_cross_entropy_with_logits(w[0] + w[1] * x, same), start)[0].tolist()
