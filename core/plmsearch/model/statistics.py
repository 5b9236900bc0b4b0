"""This module turns scores into bits on BLAST's scale, E-values and probabilities."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plmsearch.model.format import (
    BLOSUM_K,
    BLOSUM_LAMBDA,
    CHANCE_REVERSED_BITS,
    MIN_DOMAIN_LENGTH,
    REVERSED_QUERY_WEIGHT,
    TRUE_HITS_PER_E_FOLD,
    TYPICAL_TARGET_COUNT,
)
from plmsearch.model.predictor import Floats, Lengths


class SearchSpace(NamedTuple):
    """The size of a search: one query against a number of targets, which have so many residues in all.

    Scores come in two scales. *Bits* are BLAST's, and count the places where an alignment could start.
    *Pair bits* count targets: one unrelated target in 2^b reaches b pair bits.
    """

    query_length: int
    target_count: int
    residue_count: int

    @property
    def size(self) -> float:
        """The number of places."""
        return float(effective_lengths(self.query_length)) * self.residue_count

    @property
    def bits_per_target(self) -> float:
        """The difference between bits and pair bits."""
        return float(np.log2(self.size / self.target_count))

    def evalues(self, bits: Floats) -> Floats:
        """Return the number of unrelated targets that are expected to reach each score."""
        return np.minimum(self.size * np.exp2(-bits), self.target_count)

    def probabilities(self, bits: Floats) -> Floats:
        """Return the probability that a reported alignment with each score joins parts of the same fold.

        Within a factor of e around an E-value of x, a query has about x false hits, and a nearly constant number
        of true ones. That number is smaller among few targets.
        """
        true_hits = TRUE_HITS_PER_E_FOLD * min(1, np.sqrt(self.target_count / TYPICAL_TARGET_COUNT))
        probabilities: Floats = true_hits / (true_hits + self.size * np.exp2(-bits))
        return probabilities


@dataclass(frozen=True)
class ClanEvidence:
    """What a shared Pfam clan is worth.

    Unrelated proteins seldom share a clan, but those that do also score well. So sharing one adds `bits` to a
    target of no merit, while the target's own pair bits count only at the rate `slope`.
    """

    bits: float
    slope: float

    def raised(self, pair_bits: Floats) -> Floats:
        """Return the pair bits of targets once they are known to share a clan with the query."""
        return np.maximum(pair_bits, self.bits + self.slope * pair_bits)


def effective_lengths(lengths: int | Lengths) -> Floats:
    """Return the places that proteins offer. A peptide has fewer than its length, as most leave no room to align."""
    return np.asarray(lengths * np.minimum(1, lengths / MIN_DOMAIN_LENGTH), np.float64)


def letter_bits(blosum_scores: Floats) -> Floats:
    """Return the bits that BLAST gives these BLOSUM62 scores."""
    bits: Floats = (BLOSUM_LAMBDA * blosum_scores.astype(np.float64) - np.log(BLOSUM_K)) / np.log(2)
    return bits


def bias_bits(reversed_scores: Floats, query_length: int, target_lengths: Lengths) -> Floats:
    """Return the bits of a pair's letters that their composition may explain, from what the reversed query scores.

    Coiled coils and biased stretches match as well backwards, and relatives do not.
    """
    above_chance = letter_bits(reversed_scores) - np.log2(query_length * target_lengths) - CHANCE_REVERSED_BITS
    bits: Floats = REVERSED_QUERY_WEIGHT * np.maximum(above_chance, 0)
    return bits
