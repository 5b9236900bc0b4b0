"""Where a local alignment ends, and what is measured of it."""

from dataclasses import replace

import numpy as np
import pytest

from fake_proteins import code_products, column_scores, embedded, fused, letter_scores, relative, unrelated
from plmsearch.hits import Alignment
from plmsearch.model.codes import SCORE_UNIT, VECTOR_WIDTH, Scoring, windows
from plmsearch.model.format import BLOSUM_GAP_EXTEND, BLOSUM_GAP_OPEN, FULL_WHOLE_COVERAGE, MIN_WHOLE_COVERAGE
from plmsearch_aligner import long_pairs
from plmsearch_aligner.code_query import CodeQuery, HspQuery
from plmsearch_aligner.targets import TargetSpans
from support import random_codes, random_protein, unit_rows

SCORING = Scoring(0.12, 0.45, 0.06, letter_weight=0.04)


def placed(query, *targets):
    return HspQuery(query, SCORING).alignments(TargetSpans.of_embedded(targets))


def whole_paths(query, *targets):
    return CodeQuery(query, SCORING).alignments(TargetSpans.of_embedded(targets))


def best_stretch(scores):
    """Return the highest sum of consecutive scores."""
    sums = np.cumsum([0, *scores])
    return (sums - np.minimum.accumulate(sums)).max()


def varied_targets(rng, query, count):
    """Return targets with a weak, a close and a remote match to parts of the query, and gaps between them."""
    targets = []
    for _ in range(count):
        a, b, c, d, e = np.sort(rng.integers(len(query.sequence) + 1, size=5))
        weak = relative(rng, query, 0.2), slice(a, b)
        close = relative(rng, query, 0.8, mutated(rng, query.sequence)), slice(b, c)
        remote = relative(rng, query, 0.6), slice(d, e)
        targets.append(fused(weak, close, unrelated(rng, rng.integers(1, 6)), remote))
    return targets


def with_vectors(protein, vectors):
    return protein._replace(embedding=replace(protein.embedding, vectors=vectors))


def region_vector(protein, start, end):
    """Return the windows' vectors, weighted by their squared overlaps with a region, and mixed with the whole's."""
    whole, *window_vectors = protein.embedding.vectors
    if not window_vectors:
        return whole
    in_region = np.zeros(len(protein.sequence))
    in_region[start - 1 : end] = 1
    overlaps = np.array([in_region[window].sum() for window in windows(len(in_region))[1:]])
    whole_share = np.interp(in_region.mean(), [MIN_WHOLE_COVERAGE, FULL_WHOLE_COVERAGE], [0, 1])
    total = whole_share * whole + (1 - whole_share) * np.average(window_vectors, axis=0, weights=overlaps**2)
    return total / np.linalg.norm(total)


def mutated(rng, sequence):
    """Return a sequence with every third letter replaced, so that it is no near copy."""
    others = random_protein(rng, len(sequence))
    return "".join(letter if position % 3 else others[position] for position, letter in enumerate(sequence))


def test_the_scores_are_those_of_the_cigar(rng):
    query = fused(unrelated(rng, 70), embedded("QP" * 8, random_codes(rng, 16)), unrelated(rng, 70))
    targets = varied_targets(rng, query, 40)
    table = placed(query, *targets)
    assert (table.column("length") < whole_paths(query, *targets).column("length")).sum() >= 10
    assert (table.column("gap_opens") > 0).sum() >= 10
    for target, alignment, letter_score in zip(targets, table.alignments(), table.letter_scores, strict=True):
        letters = letter_scores(query, target, masked=True)
        pair_scores = code_products(query, target) / SCORE_UNIT + SCORING.letter_weight * letters - SCORING.shift
        columns = column_scores(alignment, pair_scores, SCORING.gap_open, SCORING.gap_extend)
        assert alignment.score == pytest.approx(sum(columns), rel=1e-5)
        assert letter_score == best_stretch(column_scores(alignment, letters, BLOSUM_GAP_OPEN, BLOSUM_GAP_EXTEND))
        assert alignment.runs()[0][1] == alignment.runs()[-1][1] == "M"
        rows = zip(alignment.query_row(query.sequence), alignment.target_row(target.sequence), strict=True)
        assert alignment.identities == sum(a == b for a, b in rows)


def test_no_result_depends_on_the_other_targets_or_on_the_slices(rng, monkeypatch):
    query = unrelated(rng, 200)
    targets = varied_targets(rng, query, 35)
    together = placed(query, *targets)
    for row, target in enumerate(targets):
        np.testing.assert_equal(vars(placed(query, target)), vars(together[row : row + 1]))
    monkeypatch.setattr(long_pairs, "SLICE_CELLS", 30_000)
    monkeypatch.setattr(long_pairs, "BLOCK_CELLS", 1)
    np.testing.assert_equal(vars(placed(query, *targets)), vars(together))


def test_a_strong_domain_is_cut_from_the_weak_stretches_beside_it(rng):
    before, domain, after = (unrelated(rng, 100) for _ in range(3))
    query = fused(before, domain, after)
    target = fused(
        unrelated(rng, 7), relative(rng, before, 0.25), relative(rng, domain, 0.8), relative(rng, after, 0.25)
    )
    assert whole_paths(query, target).pair_counts[0] > 280
    assert placed(query, target).regions[0].tolist() == pytest.approx([101, 200, 108, 207], abs=3)


@pytest.mark.parametrize("length", [1, 12, 100, 500])
def test_an_identical_protein_is_aligned_in_full(rng, length):
    protein = unrelated(rng, length)
    table = placed(protein, protein)
    assert table.alignments()[0][1:] == (1, length, 1, length, length, length, 0, 0, f"{length}M")
    assert table.cosines[0] == pytest.approx(1)


def test_matching_letters_are_kept_where_the_codes_are_weak(rng):
    domain = unrelated(rng, 100)
    tail = unrelated(rng, 60)
    target = fused(domain, relative(rng, tail, 0.1, tail.sequence))
    assert placed(fused(domain, tail), target).regions.tolist() == [[1, 160, 1, 160]]


def test_a_shared_tag_does_not_take_the_place_of_a_remote_domain(rng):
    tag = embedded("MGSSHHHHHHSSGLVPRGSH", random_codes(rng, 20) // 2)
    domain = unrelated(rng, 100)
    linker = unrelated(rng, 60)
    query = fused(tag, linker, domain)
    target = fused(tag, relative(rng, linker, 0.2), relative(rng, domain, 0.8))
    assert whole_paths(query, target).regions[0, 0] == 1
    assert placed(query, target).regions[0].tolist() == pytest.approx([81, 180, 81, 180], abs=3)


@pytest.mark.parametrize(("ordinary_length", "counts"), [(100, True), (0, False)])
def test_low_complexity_scores_in_a_copy_but_only_beside_other_letters(rng, ordinary_length, counts):
    sequence = random_protein(rng, ordinary_length) + "QP" * 10
    protein = embedded(sequence, random_codes(rng, len(sequence)))
    full_score = letter_scores(protein, protein, masked=False).trace()
    assert placed(protein, protein).letter_scores.tolist() == [full_score if counts else 0]


def test_a_pair_with_nothing_in_common_has_an_empty_alignment(rng):
    codes = random_codes(rng, 1).repeat(5, axis=0)
    table = placed(embedded("WWWWW", codes), embedded("DDDDD", -codes))
    assert table.alignments() == [Alignment()]
    assert table.letter_scores.tolist() == [0]


def test_no_targets_give_no_alignments(rng):
    assert placed(unrelated(rng, 5)).alignments() == []


def filled_share(protein, start, end):
    """How much a region fills of what one of the protein's vectors stands for."""
    return (end - start + 1) / (96 if len(protein.embedding.vectors) > 1 else len(protein.sequence))


def test_the_cosine_is_that_of_the_windows_over_the_aligned_parts(rng):
    query = unrelated(rng, 450)
    targets = varied_targets(rng, query, 20)
    table = placed(query, *targets)
    assert {len(target.embedding.vectors) > 1 for target in targets} == {False, True}
    expected = [
        region_vector(query, *region[:2])
        @ region_vector(target, *region[2:])
        * min(1, filled_share(query, *region[:2]) / 0.7, filled_share(target, *region[2:]) / 0.7)
        for target, region in zip(targets, table.regions, strict=True)
    ]
    assert table.cosines == pytest.approx(expected, abs=1e-3)


def test_the_cosine_ignores_the_windows_outside_the_alignment(rng):
    domain = unrelated(rng, 100)
    proteins = fused(domain, unrelated(rng, 400)), fused(unrelated(rng, 300), domain)
    table = placed(*proteins)
    changed = []
    for protein, (start, end) in zip(proteins, table.regions.reshape(2, 2), strict=True):
        is_outside = np.array([span.stop < start or span.start >= end for span in windows(len(protein.sequence))])
        is_outside[0] = True  # the whole protein's vector
        others = unit_rows(rng, len(is_outside), VECTOR_WIDTH)
        changed.append(with_vectors(protein, np.where(is_outside[:, None], others, protein.embedding.vectors)))
    assert placed(*changed).cosines[0] == table.cosines[0] > 0.8
