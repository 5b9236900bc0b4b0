"""From all that is known about a pair of proteins to one score in bits.

The signals are summed with learned weights, and the sum is looked up among the sums of unrelated
pairs: a score of b bits is reached by one unrelated target in 2^b.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plmsearch.contracts import Candidates
from plmsearch.model.format import (
    BLOSUM_K,
    BLOSUM_LAMBDA,
    CHANCE_BLOSUM_BITS,
    COPY_BITS,
    LONGER_LENGTH_POWER,
    MAX_DOMAIN_LENGTH,
    MIN_DOMAIN_LENGTH,
    REVERSED_QUERY_WEIGHT,
    SHORTER_LENGTH_POWER,
)
from plmsearch.model.predictor import Floats, closeness, copies, sigmoid


class Evidence(NamedTuple):
    """What is known about one query and some targets."""

    query_length: int
    lengths: NDArray[np.integer]
    similarity: Floats
    cosine: Floats
    best_cosine: Floats
    shares_clan: NDArray[np.bool_]
    alignment: Floats | None = None  # the local alignment score of the codes
    blosum: Floats | None = None  # the bits of the letters' alignment that chance does not explain

    @classmethod
    def of(cls, residues: int, lengths: NDArray[np.integer], found: Candidates) -> "Evidence":
        return cls(residues, lengths, found.similarity, found.cosine, found.best_cosine, found.shares_clan)

    def signals(self) -> dict[str, Floats]:
        if self.alignment is None:
            return {"similarity": self.similarity, "whole": closeness(self.cosine), "part": closeness(self.best_cosine)}
        ours, theirs = (
            np.clip(length, MIN_DOMAIN_LENGTH, MAX_DOMAIN_LENGTH) for length in (self.query_length, self.lengths)
        )
        scale = np.minimum(ours, theirs) ** SHORTER_LENGTH_POWER * np.maximum(ours, theirs) ** LONGER_LENGTH_POWER
        signals = {"similarity": self.similarity, "whole": self.cosine, "part": self.best_cosine}
        return (
            signals | {"alignment": self.alignment / scale} | ({} if self.blosum is None else {"blosum": self.blosum})
        )

    def search_space_bits(self) -> Floats:
        """In bits, how many more than two domains have."""
        bits: Floats = np.log2(
            max(self.query_length / MAX_DOMAIN_LENGTH, 1) * np.maximum(self.lengths / MAX_DOMAIN_LENGTH, 1)
        )
        return bits


@dataclass(frozen=True)
class Ranker:
    weights: dict[str, float]
    sums: list[float]  # rising, beside the bits that each is worth
    sum_bits: list[float]
    tail_slope: float  # bits for each unit beyond the last sum
    clan_bits: float  # the log-odds of a shared clan, for the same fold against another
    fold_logit: list[float]  # intercept and slope in bits

    def bits(self, evidence: Evidence) -> Floats:
        signals = evidence.signals()
        total = sum(weight * signals[name] for name, weight in self.weights.items())
        bits = np.interp(total, self.sums, self.sum_bits) + self.tail_slope * np.maximum(total - self.sums[-1], 0)
        bits -= evidence.search_space_bits()
        if evidence.blosum is not None:  # the letters of close relatives need no help from the codes
            bits = np.where(evidence.blosum > 0, np.maximum(bits, evidence.blosum), bits)
        same = copies(evidence.cosine, evidence.query_length, evidence.lengths)
        result: Floats = bits + COPY_BITS * same + self.clan_bits * evidence.shares_clan
        return result

    def same_fold(self, bits: Floats) -> Floats:
        return sigmoid(self.fold_logit[0] + self.fold_logit[1] * bits)


def evalues(bits: Floats, targets: int) -> Floats:
    return targets * np.exp2(-np.maximum(bits, 0))


def add_blosum_evidence(
    evidence: Evidence, query: str, score: Callable[[str, NDArray[np.intp]], ArrayLike]
) -> Evidence:
    """Add the letters' evidence. `score` gives a sequence's BLOSUM62 scores with some rows.

    It finds the relatives of a protein that the language model makes nothing of, and tells a near copy
    from a remote relative. Coiled coils and biased stretches match as well backwards, so what the
    reversed query scores is taken off.
    """

    def bits(sequence: str, rows: NDArray[np.intp]) -> Floats:
        scores = np.asarray(score(sequence, rows) if len(rows) else [])
        found: Floats = (
            BLOSUM_LAMBDA * scores - np.log(BLOSUM_K * evidence.query_length * evidence.lengths[rows])
        ) / np.log(2)
        return found

    blosum = bits(query, np.arange(len(evidence.lengths))) - CHANCE_BLOSUM_BITS
    rows = np.flatnonzero(blosum > 0)
    blosum[rows] -= REVERSED_QUERY_WEIGHT * np.maximum(bits(query[::-1], rows) - 1, 0)
    return evidence._replace(blosum=np.maximum(blosum, 0))
