"""Fitting the SS-predictor to TM-scores."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from plmsearch.model.codes import VECTOR_WIDTH
from plmsearch.model.predictor import Predictor, terms
from plmsearch_lab.data.dataset import Dataset
from plmsearch_lab.data.structures import ScoredPairs
from plmsearch_lab.training.optimise import minimise

log = logging.getLogger(__name__)

PENALTIES = 1e-4, 1e-5, 1e-6  # on the bilinear form; validation chooses one
SELF_EVERY = 20  # pairs, one domain is also paired with itself


def fit_predictor(dataset: Dataset, vectors: NDArray[np.float32], scored: ScoredPairs) -> Predictor:
    """Logs how it does on the validation pairs, beside the paper's form on the same vectors."""
    selves = scored.pairs[::SELF_EVERY, :1].repeat(2, axis=1)
    pairs = np.concatenate([scored.pairs, selves])
    truth = torch.tensor([*scored.tm_scores, *[1] * len(selves)], dtype=torch.float32)
    first, second = (torch.from_numpy(vectors[side]) for side in pairs.T)
    lengths = np.array([len(sequence) for sequence in dataset.sequences])[pairs]
    named = terms((first * second).sum(dim=1).numpy(), lengths[:, 0], lengths[:, 1])
    table = torch.from_numpy(np.stack(list(named.values()), axis=1)).float()
    fitting = torch.from_numpy(np.isin(pairs[:, 0], dataset.training))
    checking = ~fitting & (torch.arange(len(pairs)) < len(scored.pairs))

    def fit(name: str, logits: Callable[[Tensor, Tensor], Tensor], width: int) -> list[Tensor]:
        def loss(rows: Tensor, penalty: float, square: Tensor, weights: Tensor) -> Tensor:
            return (logits(square, weights).sigmoid() - truth)[rows].square().mean() + penalty * square.square().sum()

        starts = torch.zeros(VECTOR_WIDTH, VECTOR_WIDTH), torch.zeros(width)
        fits = [minimise(partial(loss, fitting, penalty), *starts, iterations=60) for penalty in PENALTIES]
        best = min(fits, key=lambda each: float(loss(checking, 0, *each)))
        both = torch.stack([logits(*best).sigmoid(), truth])[:, checking]
        error, correlation = both.diff(dim=0).abs().mean(), both.corrcoef()[0, 1]
        log.info("validation, TM-score by %s: mean error %.3f, correlation %.3f", name, error, correlation)
        return best

    fit("the paper's form", lambda w, b: ((first @ w + b[1:]) * second).sum(dim=1) + b[0], 1 + VECTOR_WIDTH)
    square, weights = fit("ours", lambda w, t: (first @ (w + w.T) * second).sum(dim=1) + table @ t, len(named))
    return Predictor((square + square.T).numpy(), dict(zip(named, weights.tolist(), strict=True)))
