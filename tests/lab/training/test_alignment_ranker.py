"""The calibration, on made-up pairs whose chance scores have a known law."""

import numpy as np
import pytest

from plmsearch.model.alignment_table import AlignmentTable
from plmsearch_lab.data.calibration_set import CalibrationSet
from plmsearch_lab.data.chains import DomainTable
from plmsearch_lab.training.alignment_ranker import fit_alignment_ranker, fit_clan_evidence
from plmsearch_lab.training.sampled_pairs import SampledPairs

LENGTH = 256
PAIRS = 200_000
SCORE_PER_BIT = 2.0  # half as many unrelated pairs score this much more


def scored(scores):
    alignments = AlignmentTable.blank(len(scores))
    alignments.scores[:] = scores
    return alignments


@pytest.mark.parametrize("weight", [1, 50])
def test_bits_count_the_false_alignments_for_each_pair_of_residues(rng, weight):
    proteins = CalibrationSet(["A" * LENGTH] * 2, DomainTable([[], []]), np.ones(2, bool))
    scores = rng.exponential(SCORE_PER_BIT / np.log(2), PAIRS)
    pairs = SampledPairs(np.zeros(PAIRS, int), np.ones(PAIRS, int), np.full(PAIRS, float(weight)), scored(scores))
    ranker = fit_alignment_ranker(proteins, pairs)
    measured = np.array([2, 10, 20])
    assert ranker.bits(scored(measured)) == pytest.approx(np.log2(LENGTH**2) + measured / SCORE_PER_BIT, abs=0.3)
    (far_beyond,) = ranker.bits(scored([80]))
    assert np.log2(LENGTH**2) + 20 < far_beyond < np.log2(LENGTH**2) + 80 / SCORE_PER_BIT  # it errs on the safe side


@pytest.mark.parametrize("advantage", [0, 3])
def test_a_shared_clan_adds_at_most_half_as_many_false_hits_again(rng, advantage):
    pair_bits = -np.log2(rng.random(1_000_000))
    shares_clan = rng.random(len(pair_bits)) < 0.001 * (1 + advantage * pair_bits)  # lookalikes share one more often
    evidence = fit_clan_evidence(pair_bits, shares_clan)
    raised = evidence.raised(pair_bits[shares_clan])
    assert evidence.bits > 4
    for bits in (6, 9, 12, 14):
        assert (raised >= bits).sum() <= 0.5 * len(pair_bits) * 2.0**-bits + 1
