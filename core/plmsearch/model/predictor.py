"""This module holds the SS-predictor, which estimates TM-score from two proteins' vectors and lengths."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plmsearch.model.format import (
    CLOSENESS_CEILING,
    MAX_PREDICTOR_LENGTH,
    MIN_PREDICTOR_LENGTH,
    TYPICAL_DOMAIN_LENGTH,
)

Floats = NDArray[np.floating[Any]]
Lengths = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Predictor:
    """The SS-predictor: a sigmoid of the paper's bilinear form plus a weighted sum of `terms`.

    Attributes
    ----------
    bilinear : [VECTOR_WIDTH, VECTOR_WIDTH]
        The symmetric matrix of the bilinear form.
    weights
        The weight of each term, by its name.
    """

    bilinear: NDArray[np.float32]
    weights: dict[str, float]

    def __call__(
        self, query: Floats, query_length: int, targets: Floats, target_lengths: Lengths
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the predicted TM-score and the cosine of the query's vector with each row of `targets`."""
        # Unlike BLAS, einsum rounds a row the same way whatever rows are beside it.
        cosine = np.einsum("ij,j->i", targets, query)
        form = np.einsum("ij,j->i", targets, self.bilinear @ query)
        named_terms = terms(cosine, query_length, target_lengths)
        logit = form + sum(self.weights[name] * term for name, term in named_terms.items())
        similarity = sigmoid(logit)
        return similarity.astype(np.float32), cosine.astype(np.float32)


def terms(cosine: Floats, query_lengths: int | Lengths, target_lengths: Lengths) -> dict[str, Floats]:
    """Return the terms that the predictor weighs, by name.

    Lengths count because TM-score falls as the two part, and because chance gives small proteins a higher one.
    """
    mean_length = np.clip((query_lengths + target_lengths) / 2, MIN_PREDICTOR_LENGTH, MAX_PREDICTOR_LENGTH)
    return {
        "constant": np.ones_like(cosine),
        "cosine": cosine,
        "closeness": closeness(cosine),
        "length_ratio": np.abs(np.log(query_lengths / target_lengths)),
        "length": np.log(mean_length / TYPICAL_DOMAIN_LENGTH),
    }


def closeness(cosine: Floats) -> Floats:
    """Return a cosine stretched near 1, where a small step tells a copy from a relative."""
    return -np.log(CLOSENESS_CEILING - np.minimum(cosine, 1))


def sigmoid(logit: Floats) -> Floats:
    """Return the logistic function, in a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh(logit / 2)
