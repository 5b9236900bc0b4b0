"""The loss that both heads are trained with."""

import torch
from torch import Tensor
from torch.nn import functional

from plmsearch_lab.data.labels import FOLD, SUPERFAMILY

KIN_WEIGHTS = torch.tensor([0, 0, 0.7, 1, 0.5])  # by kinship: a family is easy, and a fold may not be homology
FOLD_HANDICAP = 2.0  # a homolog should also outscore mere fold-mates, but that matters less
NEVER = -1e4


def ranking_loss(logits: Tensor, kinship: Tensor, counted: Tensor) -> Tensor:
    """Small when each `counted` relative outscores all of its query's rivals. All are `[queries, targets]`."""
    strangers = logits.masked_fill(kinship >= FOLD, NEVER).logsumexp(dim=1, keepdim=True)
    fold_mates = logits.masked_fill(kinship != FOLD, NEVER).logsumexp(dim=1, keepdim=True) - FOLD_HANDICAP
    rivals = torch.where(kinship >= SUPERFAMILY, strangers.logaddexp(fold_mates), strangers)
    weights = KIN_WEIGHTS[kinship.long()] * counted
    weights /= weights.sum(dim=1, keepdim=True).clamp(min=1)
    return (functional.softplus(rivals - logits) * weights).sum() / weights.sum().clamp(min=1)
