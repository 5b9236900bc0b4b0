"""This module fits the SS-predictor, which predicts a pair's TM-score from its two vectors."""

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
from plmsearch_lab.data.scored_pairs import ScoredPairs
from plmsearch_lab.training.optimise import minimise

log = logging.getLogger(__name__)

PENALTIES = 1e-4, 1e-5, 1e-6  # on the bilinear form; validation chooses one
SELF_PAIR_INTERVAL = 20  # for every so many pairs, one domain is also paired with itself

Form = Callable[[Tensor, Tensor], Tensor]  # gives every pair's logit from a square matrix and some weights


def fit_predictor(dataset: Dataset, vectors: NDArray[np.float32], scored_pairs: ScoredPairs) -> Predictor:
    """Fit the predictor, and log how it does on the validation pairs beside the paper's form on the same vectors."""
    examples = _Examples(dataset, vectors, scored_pairs)
    examples.fit("the paper's form", examples.paper_logits, 1 + VECTOR_WIDTH)
    matrix, weights = examples.fit("ours", examples.logits, len(examples.term_names))
    return Predictor((matrix + matrix.T).numpy(), dict(zip(examples.term_names, weights.tolist(), strict=True)))


class _Examples:
    """Pairs of vectors with their TM-scores, from both sides of the split."""

    def __init__(self, dataset: Dataset, vectors: NDArray[np.float32], scored_pairs: ScoredPairs) -> None:
        self_pairs = scored_pairs.pairs[::SELF_PAIR_INTERVAL, :1].repeat(2, axis=1)
        queries, targets = np.concatenate([scored_pairs.pairs, self_pairs]).T
        self._tm_scores = torch.from_numpy(np.concatenate([scored_pairs.tm_scores, np.ones(len(self_pairs))])).float()
        self._query_vectors = torch.from_numpy(vectors[queries])
        self._target_vectors = torch.from_numpy(vectors[targets])

        cosines = (self._query_vectors * self._target_vectors).sum(dim=1).numpy()
        lengths = dataset.lengths()
        terms_by_name = terms(cosines, lengths[queries], lengths[targets])
        self.term_names = list(terms_by_name)
        self._terms = torch.from_numpy(np.stack(list(terms_by_name.values()), axis=1)).float()

        self._is_training = torch.from_numpy(np.isin(queries, dataset.training))
        self._is_validation = ~self._is_training & torch.from_numpy(queries != targets)

    def logits(self, matrix: Tensor, weights: Tensor) -> Tensor:
        """Apply this product's form: a symmetric bilinear form, plus terms for the cosine and the lengths."""
        bilinear = (self._query_vectors @ (matrix + matrix.T) * self._target_vectors).sum(dim=1)
        return bilinear + self._terms @ weights

    def paper_logits(self, matrix: Tensor, weights: Tensor) -> Tensor:
        """Apply the paper's form: a linear layer on the query, and its dot product with the target."""
        return ((self._query_vectors @ matrix + weights[1:]) * self._target_vectors).sum(dim=1) + weights[0]

    def fit(self, name: str, form: Form, weight_count: int) -> list[Tensor]:
        """Return the matrix and weights of a form, under whichever penalty does best on the validation pairs."""
        starts = torch.zeros(VECTOR_WIDTH, VECTOR_WIDTH), torch.zeros(weight_count)
        fits = [
            minimise(partial(self._loss, form, self._is_training, penalty), *starts, iterations=60)
            for penalty in PENALTIES
        ]
        best_fit = min(fits, key=lambda fit: float(self._loss(form, self._is_validation, 0, *fit)))
        self._log_accuracy(name, form(*best_fit).sigmoid())
        return best_fit

    def _loss(self, form: Form, is_counted: Tensor, penalty: float, matrix: Tensor, weights: Tensor) -> Tensor:
        errors = form(matrix, weights).sigmoid() - self._tm_scores
        return errors[is_counted].square().mean() + penalty * matrix.square().sum()

    def _log_accuracy(self, name: str, all_predictions: Tensor) -> None:
        predictions = all_predictions[self._is_validation]
        tm_scores = self._tm_scores[self._is_validation]
        error = (predictions - tm_scores).abs().mean()
        correlation = torch.stack([predictions, tm_scores]).corrcoef()[0, 1]
        log.info("validation, TM-score by %s: mean error %.3f, correlation %.3f", name, error, correlation)
