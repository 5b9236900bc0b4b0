"""This module measures how often unrelated proteins reach each alignment score, and what a shared clan is worth."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from plmsearch.model.predictor import Floats
from plmsearch.model.ranker import AlignmentRanker, alignment_signals
from plmsearch.model.statistics import ClanEvidence, effective_lengths
from plmsearch_lab.data.calibration_set import CalibrationSet
from plmsearch_lab.training.sampled_pairs import SampledPairs
from plmsearch_lab.training.vector_ranker import MIN_TAIL_PAIRS, tail_slope

# These were chosen on the validation proteins, for sensitivity both within a query and at Swiss-Prot's size. They
# are not fitted, as the far tail holds too few independent pairs for that.
WEIGHTS = {"alignment": 12.0, "region": 44.0, "length": 7.0, "letters": 1.2}
LENGTH_POWER = 0.5

LENGTH_CLASSES = 0, 15, 30, 60, 120, np.inf  # E-values must hold for the proteins of each
CLAN_SLOPE = 0.5  # 0.4 is a little more sensitive on the validation domains, and less safe
CLAN_SHARE_OF_FALSE_HITS = 0.5  # those that a shared clan raises may add this fraction to the others
MIN_CLAN_PAIRS = 10  # the false pairs above the highest score at which that is checked

Mask = NDArray[np.bool_]


def fit_alignment_ranker(proteins: CalibrationSet, unrelated: SampledPairs) -> AlignmentRanker:
    """Return a ranker whose bits are right for these pairs, and err on the safe side for each length of protein."""
    queries, targets, weights, alignments = unrelated
    ranker = AlignmentRanker(WEIGHTS, [], [], 0.0, LENGTH_POWER)
    sums = ranker.weighted_sum(alignment_signals(alignments, LENGTH_POWER))

    # An alignment outside the known domains of a real protein could be true, so only the known residues count.
    is_known = proteins.is_fully_known[queries] & proteins.is_fully_known[targets]
    is_false = is_known | proteins.domains.is_false(queries, targets, alignments.regions)
    lengths = np.array([len(sequence) for sequence in proteins.sequences])
    known_lengths = effective_lengths(np.where(proteins.is_fully_known, lengths, proteins.domains.labelled_residues))
    areas = weights * known_lengths[queries] * known_lengths[targets]

    groups = [np.ones_like(is_known)]
    for shortest, longest in pairwise(LENGTH_CLASSES):
        is_member = (shortest < lengths) & (lengths <= longest)
        groups.append(is_known & (is_member[queries] | is_member[targets]))

    grid = _table_sums(sums[is_false], weights[is_false])
    group_bits = [_bits_at(grid, sums, weights * is_false, areas, group) for group in groups if group.any()]
    bits = np.minimum.accumulate(np.min(group_bits, axis=0)[::-1])[::-1]
    slope = tail_slope(grid, group_bits[0])  # of all pairs, as a group that ends in the tail would steepen it
    return AlignmentRanker(WEIGHTS, grid.round(3).tolist(), bits.round(3).tolist(), slope, LENGTH_POWER)


def fit_clan_evidence(pair_bits: Floats, shares_clan: Mask) -> ClanEvidence:
    """Return the most that a clan can be worth while E-values hold, from all the pairs of different folds."""
    best_first = np.sort(pair_bits[shares_clan])[::-1]
    best_first = np.pad(best_first, (0, max(0, MIN_CLAN_PAIRS - len(best_first))))
    allowed_bits = np.log2(CLAN_SHARE_OF_FALSE_HITS * len(pair_bits) / np.arange(1, len(best_first) + 1))
    room = allowed_bits - CLAN_SLOPE * best_first
    return ClanEvidence(round(float(room[MIN_CLAN_PAIRS - 1 :].min()), 3), CLAN_SLOPE)


def _table_sums(sums: Floats, weights: Floats) -> Floats:
    """Return rising sums, each reached by half as many pairs as the one before, for as long as those are enough."""
    order = np.argsort(-sums)
    pairs_above = weights[order].cumsum()
    halvings = max(1, int(np.log2(pairs_above[-1] / MIN_TAIL_PAIRS)))
    counts = np.geomspace(pairs_above[-1], min(MIN_TAIL_PAIRS, pairs_above[-1] / 2), halvings + 1)
    return np.unique(np.interp(counts, pairs_above, sums[order]))


def _bits_at(grid: Floats, sums: Floats, false_weights: Floats, areas: Floats, group: Mask) -> Floats:
    """Return the bits that each sum of `grid` is worth in a group of pairs, or infinity where too few reach it."""
    reaches = sums[group, None] >= grid
    counts = false_weights[group] @ reaches
    is_measured = group.all() | (reaches.sum(axis=0) >= MIN_TAIL_PAIRS)
    return np.where(is_measured, np.log2(areas[group].sum() / np.maximum(counts, 1)), np.inf)
