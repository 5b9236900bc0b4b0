"""This module turns all that is known about a pair of proteins into one score in bits.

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
    CHANCE_REVERSED_BITS,
    COPY_BITS,
    LONGER_LENGTH_POWER,
    MAX_DOMAIN_LENGTH,
    MIN_DOMAIN_LENGTH,
    REVERSED_QUERY_WEIGHT,
    SHORTER_LENGTH_POWER,
)
from plmsearch.model.predictor import Floats, closeness, copies, sigmoid


class Evidence(NamedTuple):
    """What is known about one query and some targets. Each array has a row for each target.

    Attributes
    ----------
    query_length, lengths
        The numbers of residues of the query and of the targets.
    similarity
        The predicted TM-score.
    cosine, best_cosine
        The cosine of the two whole-protein vectors, and the highest of any pair of the proteins' vectors.
    shares_clan
        Whether the target is in one of the query's Pfam clans.
    alignment
        The local alignment score of the codes, or None if nothing was aligned.
    blosum
        The bits of the letters' alignment that chance does not explain, or None if they were not aligned.
    """

    query_length: int
    lengths: NDArray[np.integer]
    similarity: Floats
    cosine: Floats
    best_cosine: Floats
    shares_clan: NDArray[np.bool_]
    alignment: Floats | None = None
    blosum: Floats | None = None

    @classmethod
    def of(cls, query_length: int, lengths: NDArray[np.integer], candidates: Candidates) -> "Evidence":
        """Return the evidence that the index gives, before any alignment."""
        return cls(
            query_length,
            lengths,
            candidates.similarity,
            candidates.cosine,
            candidates.best_cosine,
            candidates.shares_clan,
        )

    def signals(self) -> dict[str, Floats]:
        """Return the signals that a ranker weighs, by name."""
        if self.alignment is None:
            return {"similarity": self.similarity, "whole": closeness(self.cosine), "part": closeness(self.best_cosine)}
        signals = {
            "similarity": self.similarity,
            "whole": self.cosine,
            "part": self.best_cosine,
            "alignment": self.alignment / self._chance_alignment_scale(),
        }
        if self.blosum is not None:
            signals["blosum"] = self.blosum
        return signals

    def search_space_bits(self) -> Floats:
        """Return the penalty, in bits, for the extra places where long proteins can match by chance."""
        query_domains = max(self.query_length / MAX_DOMAIN_LENGTH, 1)
        target_domains = np.maximum(self.lengths / MAX_DOMAIN_LENGTH, 1)
        bits: Floats = np.log2(query_domains * target_domains)
        return bits

    def _chance_alignment_scale(self) -> Floats:
        """Return a number in proportion to what unrelated proteins of these lengths score when aligned."""
        query_length = np.clip(self.query_length, MIN_DOMAIN_LENGTH, MAX_DOMAIN_LENGTH)
        target_lengths = np.clip(self.lengths, MIN_DOMAIN_LENGTH, MAX_DOMAIN_LENGTH)
        shorter = np.minimum(query_length, target_lengths)
        longer = np.maximum(query_length, target_lengths)
        scale: Floats = shorter**SHORTER_LENGTH_POWER * longer**LONGER_LENGTH_POWER
        return scale


@dataclass(frozen=True)
class Ranker:
    """The learned weights of the signals, and the calibration that turns their sum into bits.

    Attributes
    ----------
    weights
        The weight of each signal, by its name.
    sums, sum_bits
        Some weighted sums in rising order, and the bits that each is worth.
    tail_slope
        The bits for each unit beyond the last of those sums.
    clan_bits
        The log-odds of a shared clan, for the same fold against another.
    fold_logit
        The intercept and the slope that turn bits into the log-odds of the same fold.
    """

    weights: dict[str, float]
    sums: list[float]
    sum_bits: list[float]
    tail_slope: float
    clan_bits: float
    fold_logit: list[float]

    def bits(self, evidence: Evidence) -> Floats:
        """Return each target's score, which does not depend on the other targets."""
        signals = evidence.signals()
        total = sum(weight * signals[name] for name, weight in self.weights.items())
        beyond_last_sum = np.maximum(total - self.sums[-1], 0)
        bits: Floats = np.interp(total, self.sums, self.sum_bits) + self.tail_slope * beyond_last_sum
        bits -= evidence.search_space_bits()
        if evidence.blosum is not None:  # the letters of close relatives need no help from the codes
            bits = np.where(evidence.blosum > 0, np.maximum(bits, evidence.blosum), bits)
        is_copy = copies(evidence.cosine, evidence.query_length, evidence.lengths)
        bits += np.where(is_copy, COPY_BITS, 0)
        bits += np.where(evidence.shares_clan, self.clan_bits, 0)
        return bits

    def same_fold(self, bits: Floats) -> Floats:
        """Return the probability that a target with this score has the query's fold."""
        intercept, slope = self.fold_logit
        return sigmoid(intercept + slope * bits)


def evalues(bits: Floats, target_count: int) -> Floats:
    """Return the number of unrelated targets, out of `target_count`, that are expected to reach each score."""
    return target_count * np.exp2(-np.maximum(bits, 0))


def add_blosum_evidence(
    evidence: Evidence, query: str, score: Callable[[str, NDArray[np.intp]], ArrayLike]
) -> Evidence:
    """Return the evidence with that of the letters added.

    The letters find the relatives of a protein that the language model makes nothing of, and tell a near copy
    from a remote relative. Coiled coils and biased stretches match as well backwards, so what the reversed
    query scores is taken off.

    Parameters
    ----------
    evidence
        What is known so far.
    query
        The query's sequence.
    score
        A function that returns a sequence's BLOSUM62 scores with the targets in the given rows.
    """

    def bit_scores(sequence: str, rows: NDArray[np.intp]) -> Floats:
        scores = np.asarray(score(sequence, rows) if len(rows) else [])
        log_search_space = np.log(BLOSUM_K * evidence.query_length * evidence.lengths[rows])
        bits: Floats = (BLOSUM_LAMBDA * scores - log_search_space) / np.log(2)
        return bits

    blosum = bit_scores(query, np.arange(len(evidence.lengths))) - CHANCE_BLOSUM_BITS
    above_chance = np.flatnonzero(blosum > 0)
    reversed_bits = bit_scores(query[::-1], above_chance)
    blosum[above_chance] -= REVERSED_QUERY_WEIGHT * np.maximum(reversed_bits - CHANCE_REVERSED_BITS, 0)
    return evidence._replace(blosum=np.maximum(blosum, 0))
