"""The SS-predictor: TM-score from two proteins' vectors and lengths."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plmsearch.model.format import COPY_COSINE

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Predictor:
    """A sigmoid of the paper's bilinear form plus weighted `terms`."""

    bilinear: NDArray[np.float32]  # [VECTOR_WIDTH, VECTOR_WIDTH], symmetric
    weights: dict[str, float]

    def __call__(
        self, query: Floats, residues: int, targets: Floats, lengths: NDArray[np.integer]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The predicted TM-score and the cosine of each row of `targets` with the query."""
        # Unlike BLAS, einsum rounds a row the same way whatever rows are beside it.
        cosine, form = (np.einsum("ij,j->i", targets, probe) for probe in (query, self.bilinear @ query))
        logit = form + sum(self.weights[name] * term for name, term in terms(cosine, residues, lengths).items())
        similarity = np.where(copies(cosine, residues, lengths), 1, sigmoid(logit))
        return similarity.astype(np.float32), cosine.astype(np.float32)


def copies(cosine: Floats, residues: int, lengths: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Whether each target is the query again, or all but a few residues of it."""
    same: NDArray[np.bool_] = (lengths == residues) & (cosine > COPY_COSINE)
    return same


def terms(cosine: Floats, first: int | NDArray[np.integer], second: NDArray[np.integer]) -> dict[str, Floats]:
    """TM-score falls as the two lengths part, and chance gives small proteins a higher one."""
    return {
        "constant": np.ones_like(cosine),
        "cosine": cosine,
        "closeness": closeness(cosine),
        "length_ratio": np.abs(np.log(first / second)),
        "length": np.log(np.clip((first + second) / 2, 30, 600) / 150),  # domains are no guide beyond these
    }


def closeness(cosine: Floats) -> Floats:
    """A cosine stretched near 1, where a small step tells a copy from a relative."""
    return -np.log(1.001 - np.minimum(cosine, 1))


def sigmoid(logit: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logit / 2)
