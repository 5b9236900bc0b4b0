"""Finding every alignment of a pair: first through a real aligner, then through one that follows a script."""

from contextlib import closing

import numpy as np
import pytest

from fake_proteins import fused, relative, unrelated
from plmsearch.database.catalogue import Catalogue
from plmsearch.hits import SIGNIFICANT_EVALUE
from plmsearch.model.alignment_table import AlignmentTable
from plmsearch.model.ranker import AlignmentRanker
from plmsearch.model.statistics import SearchSpace, letter_bits
from plmsearch_aligner.aligner import Aligner
from plmsearch_gateway.search.hsps import MIN_ROUNDS, MIN_UNALIGNED_RESIDUES, HspFinder
from plmsearch_gateway.search.pairs import hsp_finder

# With these, an alignment's bits are its raw score. 20 bits have an E-value of 1, and 27 are significant.
RANKER = AlignmentRanker({"alignment": 1}, [0, 1_000], [0, 1_000], tail_slope=1, length_power=0)
LENGTH = 1_024
SPACE = SearchSpace(LENGTH, target_count=8, residue_count=1_024)


@pytest.fixture
def find(model):
    """A function that returns the alignments of a query with each target, as in a database of a million residues."""
    with closing(Aligner(Catalogue(), threads=1)) as aligner:

        def find(query, *targets):
            space = SearchSpace(len(query.sequence), 3_000, 10**6)
            hsps = hsp_finder(aligner, model, query, targets, space).find(max_hsps=25)
            return list(hsps.by_target(space).values())

        yield find


def assert_regions(hsps, expected):
    assert np.array([hsp.alignment[1:5] for hsp in hsps]) == pytest.approx(np.array(expected), abs=3)
    assert all(hsp.evalue <= SIGNIFICANT_EVALUE for hsp in hsps)


def copy_of(rng, domain, cosine):
    return relative(rng, domain, cosine, domain.sequence)


@pytest.mark.parametrize("linker_length", [0, 30])
def test_each_repeat_has_an_alignment_whichever_protein_has_them(rng, find, linker_length):
    domain = unrelated(rng, 80)
    linker = unrelated(rng, 30), slice(linker_length)
    repeats = fused(*(part for _ in range(7) for part in (copy_of(rng, domain, 0.9), linker)))
    starts = 1 + (80 + linker_length) * np.arange(7)
    (in_target,) = find(domain, repeats)
    (in_query,) = find(repeats, domain)
    assert_regions(sorted(in_target, key=lambda hsp: hsp.alignment.target_end), [(1, 80, s, s + 79) for s in starts])
    assert_regions(sorted(in_query, key=lambda hsp: hsp.alignment.query_end), [(s, s + 79, 1, 80) for s in starts])


def test_swapped_domains_have_an_alignment_each_and_other_targets_only_one(rng, find):
    small = unrelated(rng, 70)
    large = unrelated(rng, 130)
    query = fused(small, large)
    by_chance, swapped, identical, partial = find(query, unrelated(rng, 200), fused(large, small), query, small)
    assert_regions(swapped, [(71, 200, 1, 130), (1, 70, 131, 200)])
    assert_regions(identical, [(1, 200, 1, 200)])
    assert_regions(partial, [(1, 70, 1, 70)])
    assert [hsp.evalue > SIGNIFICANT_EVALUE for hsp in by_chance] == [True]


def test_an_alignment_scores_the_same_beside_other_domains_and_targets(rng, find):
    small = unrelated(rng, 70)
    large = unrelated(rng, 130)
    query = fused(small, large)
    target = fused(large, small)
    ((_, second),) = find(query, target)
    (alone,), (_, among_others) = find(query, small, target)
    assert second == among_others
    assert second.alignment.score == alone.alignment.score


class ScriptedAligner:
    """Each target's alignments have the scores in its script, in turn. After those, nothing is aligned."""

    def __init__(self, *scripts, span=10, letter_score=0, reversed_score=0):
        self.scripts = scripts
        self.span = span
        self.letter_score = letter_score
        self.reversed_score = reversed_score
        self.aligned_rows = []
        self.reversed_rows = []

    def region(self, row, turn):
        return [1 + row, self.span + row, 1 + turn * self.span, (1 + turn) * self.span]

    def align(self, rows, excluded):
        turn = len(self.aligned_rows)
        self.aligned_rows.append(rows.tolist())
        assert excluded.dtype == np.int32
        assert excluded.tolist() == [[self.region(row, earlier) for earlier in range(turn)] for row in rows]
        table = AlignmentTable.blank(len(rows))[np.arange(len(rows))]
        for index, row in enumerate(rows):
            if turn < len(self.scripts[row]):
                table.numbers[index] = [*self.region(row, turn), self.span, self.span, 0, 0]
                table.scores[index] = self.scripts[row][turn]
                table.letter_scores[index] = self.letter_score
        return table

    def score_reversed(self, rows):
        self.reversed_rows.append(rows.tolist())
        return np.full(len(rows), self.reversed_score, np.float32)

    def find(self, max_hsps=25, **limits):
        lengths = np.full(len(self.scripts), LENGTH)
        return HspFinder(RANKER, SPACE, lengths, self.align, self.score_reversed).find(max_hsps, **limits)


def bits_by_target(hsps):
    return [[hsp.bits for hsp in of_target] for of_target in hsps.by_target(SPACE).values()]


def test_a_targets_alignments_stand_together_best_first():
    hsps = ScriptedAligner([30, 50, 40], [60, 35]).find()
    assert hsps.rows.tolist() == [0, 0, 0, 1, 1]
    assert hsps.ranks.tolist() == [0, 1, 2, 0, 1]
    assert hsps.bits.tolist() == hsps.alignments.scores.tolist() == [50, 40, 30, 60, 35]
    assert hsps.alignments.column("target_start").tolist() == [11, 21, 1, 1, 11]


def test_the_best_alignment_is_always_kept_and_a_further_one_only_if_it_is_significant():
    hsps = ScriptedAligner([5], [50, 26, 27], [22, 25]).find()
    assert bits_by_target(hsps) == [[5], [50, 27], [25]]


def test_a_pair_is_aligned_again_only_after_a_promising_alignment():
    aligner = ScriptedAligner([19, 50], [20, 50], [50, 19, 50])
    assert bits_by_target(aligner.find()) == [[19], [50], [50]]
    assert aligner.aligned_rows == [[0, 1, 2], [1, 2], [1]]


@pytest.mark.parametrize(("left", "expected"), [(MIN_UNALIGNED_RESIDUES - 1, [50]), (MIN_UNALIGNED_RESIDUES, [50, 40])])
def test_a_pair_that_is_aligned_from_end_to_end_is_not_aligned_again(left, expected):
    assert bits_by_target(ScriptedAligner([50, 40], span=LENGTH - left).find()) == [expected]


@pytest.mark.parametrize(("max_hsps", "round_count"), [(1, MIN_ROUNDS), (MIN_ROUNDS + 3, MIN_ROUNDS + 3)])
def test_the_rounds_are_limited(max_hsps, round_count):
    aligner = ScriptedAligner([50] * 40)
    assert len(aligner.find(max_hsps).rows) == len(aligner.aligned_rows) == round_count


@pytest.mark.parametrize(
    ("room", "aligned_again"), [(0, []), (2, [[1, 2]]), (4, [[0, 1, 2], [1]])], ids=["none", "two", "four"]
)
def test_the_room_for_further_alignments_goes_to_the_best_targets(room, aligned_again):
    aligner = ScriptedAligner([30] * 9, [50] * 9, [40] * 9)
    assert len(aligner.find(room=room).rows) == 3 + room
    assert aligner.aligned_rows[1:] == aligned_again


def test_no_targets_give_no_alignments():
    assert ScriptedAligner().find().by_target(SPACE) == {}


def test_letters_score_a_pair_if_they_say_more_and_its_bias_is_measured_once():
    aligner = ScriptedAligner([10, 10], [500], letter_score=200)
    blast_bits = letter_bits(np.array([200]))[0]
    assert bits_by_target(aligner.find()) == [[blast_bits, blast_bits], [500]]
    assert aligner.reversed_rows == [[0]]


def test_letters_that_match_as_well_backwards_count_for_nothing():
    assert bits_by_target(ScriptedAligner([10], letter_score=200, reversed_score=200).find()) == [[10]]
