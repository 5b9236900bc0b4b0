"""This module turns what is known about a pair of proteins into a score in bits.

Each ranker sums a few signals with learned weights, and looks the sum up among those of unrelated pairs.
`statistics.py` turns the bits into E-values.
"""

from dataclasses import dataclass

import numpy as np

from plmsearch.model.alignment_table import AlignmentTable
from plmsearch.model.format import MAX_DOMAIN_LENGTH, MAX_LETTER_BITS, MIN_DOMAIN_LENGTH, MIN_LETTER_BITS
from plmsearch.model.predictor import Floats, Lengths, closeness
from plmsearch.model.statistics import letter_bits


@dataclass(frozen=True)
class Ranker:
    """The weights of some signals, and the calibration that turns their sum into bits.

    Attributes
    ----------
    weights
        The weight of each signal, by its name.
    sums, sum_bits
        Some weighted sums in rising order, and the bits that each is worth.
    tail_slope
        The bits for each unit just beyond the last of those sums.
    """

    weights: dict[str, float]
    sums: list[float]
    sum_bits: list[float]
    tail_slope: float

    def weighted_sum(self, signals: dict[str, Floats]) -> Floats:
        """Return the sum of the signals, each times its weight."""
        return np.asarray(sum(weight * signals[name] for name, weight in self.weights.items()), np.float64)

    def look_up(self, signals: dict[str, Floats]) -> Floats:
        """Return the bits that the signals are worth.

        Beyond the sums that were measured, bits grow only with the logarithm. That errs on the safe side, and
        leaves close pairs to be scored by their letters.
        """
        total = self.weighted_sum(signals)
        measured_range = self.sums[-1] - self.sums[0]
        beyond = measured_range * np.log1p(np.maximum(total - self.sums[-1], 0) / measured_range)
        bits: Floats = np.interp(total, self.sums, self.sum_bits) + self.tail_slope * beyond
        return bits


@dataclass(frozen=True)
class VectorRanker(Ranker):
    """A ranker of whole targets by their vectors. One unrelated target in 2^b reaches b bits."""

    def pair_bits(self, signals: dict[str, Floats], query_length: int, target_lengths: Lengths) -> Floats:
        """Return each target's score, from its `vector_signals`."""
        return self.look_up(signals) - search_space_bits(query_length, target_lengths)


@dataclass(frozen=True)
class AlignmentRanker(Ranker):
    """A ranker of local alignments, which sees nothing but the aligned parts of the two proteins.

    Its bits are on BLAST's scale: unrelated proteins of m and n residues have m n 2^-b alignments that reach b bits.
    `length_power` says how a chance alignment's score grows with its length.
    """

    length_power: float

    def bits(self, alignments: AlignmentTable) -> Floats:
        """Return each alignment's score."""
        return self.look_up(alignment_signals(alignments, self.length_power))


def vector_signals(similarity: Floats, cosine: Floats, best_cosine: Floats) -> dict[str, Floats]:
    """Return what a `VectorRanker` weighs, from the fields of `Candidates`."""
    return {"similarity": similarity, "whole": closeness(cosine), "part": closeness(best_cosine)}


def alignment_signals(alignments: AlignmentTable, length_power: float) -> dict[str, Floats]:
    """Return what an `AlignmentRanker` weighs."""
    lengths = np.clip(alignments.pair_counts, MIN_DOMAIN_LENGTH, MAX_DOMAIN_LENGTH)
    return {
        "alignment": alignments.scores / lengths**length_power,
        "region": alignments.cosines,
        "length": np.log(lengths),
        "letters": np.clip(letter_bits(alignments.letter_scores), MIN_LETTER_BITS, MAX_LETTER_BITS),
    }


def search_space_bits(query_length: int, target_lengths: Lengths) -> Floats:
    """Return the penalty, in bits, for the extra windows in which long proteins can match by chance."""
    query_domains = max(query_length / MAX_DOMAIN_LENGTH, 1)
    target_domains = np.maximum(target_lengths / MAX_DOMAIN_LENGTH, 1)
    bits: Floats = np.log2(query_domains * target_domains)
    return bits
