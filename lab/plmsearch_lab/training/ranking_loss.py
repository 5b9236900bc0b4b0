"""This module defines the loss that both heads are trained with."""

import torch
from torch import Tensor
from torch.nn import functional

from plmsearch_lab.data.labels import FOLD, SUPERFAMILY

# How much a relative counts, from UNRELATED to FAMILY. A family is easy, and a shared fold may not be homology.
KINSHIP_WEIGHTS = torch.tensor([0, 0, 0.7, 1, 0.5])
FOLD_HANDICAP = 2.0  # a homolog should also outscore those that only share its fold, but that matters less
MASKED_LOGIT = -1e4


def ranking_loss(logits: Tensor, kinship: Tensor, is_counted: Tensor) -> Tensor:
    """Return a loss that is small when each counted relative outscores all the rivals of its query.

    All three arguments are `[queries, targets]`.
    """
    other_folds = logits.masked_fill(kinship >= FOLD, MASKED_LOGIT).logsumexp(dim=1, keepdim=True)
    same_fold = logits.masked_fill(kinship != FOLD, MASKED_LOGIT).logsumexp(dim=1, keepdim=True) - FOLD_HANDICAP
    rivals = torch.where(kinship >= SUPERFAMILY, other_folds.logaddexp(same_fold), other_folds)

    weights = KINSHIP_WEIGHTS[kinship.long()] * is_counted
    weights /= weights.sum(dim=1, keepdim=True).clamp(min=1)
    return (functional.softplus(rivals - logits) * weights).sum() / weights.sum().clamp(min=1)
