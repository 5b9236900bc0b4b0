import numpy as np
import pytest
from Bio.Align import PairwiseAligner

from fake_proteins import (
    BLOSUM62,
    aligned_pairs,
    code_products,
    column_scores,
    embedded,
    fused,
    letter_scores,
    unrelated,
)
from plmsearch.hits import Alignment
from plmsearch.kernels.spans import Spans
from plmsearch.model.codes import CODE_WIDTH, SCORE_UNIT, Scoring
from plmsearch.proteins.records import MAX_RESIDUES
from plmsearch_aligner import blosum, long_pairs
from plmsearch_aligner import query as query_module
from plmsearch_aligner.code_query import CodeQuery
from plmsearch_aligner.targets import TargetSpans
from support import random_codes, random_protein

# Lower limits make short proteins take the ways that long ones do.
SLICED = [(long_pairs, "SLICE_CELLS", 3_000)]
CHECKPOINTED = [(long_pairs, "SLICE_CELLS", 1), (long_pairs, "BLOCK_CELLS", 1)]
LIMITS_BY_SIZE = {
    "short": [],
    "sliced": SLICED,
    "checkpointed": CHECKPOINTED,
    "with empty lanes": [*CHECKPOINTED, (query_module, "MAX_TABLE_BYTES", 15_000)],
}
STRICT = Scoring(0.12, 0.6, 0.04, letter_weight=0.04)
LOOSE = Scoring(0, 0.1, 0.02)


@pytest.fixture(params=LIMITS_BY_SIZE)
def any_size(request, monkeypatch):
    for module, name, limit in LIMITS_BY_SIZE[request.param]:
        monkeypatch.setattr(module, name, limit)


def whole_number_costs(query, target, scoring):
    """Return the score of each pair of residues, and the two gap costs, in the kernel's units."""
    letters = scoring.letter_weight * letter_scores(query, target, masked=False)
    pair_scores = code_products(query, target) + np.rint((letters - scoring.shift) * SCORE_UNIT)
    return pair_scores, round(scoring.gap_open * SCORE_UNIT), round(scoring.gap_extend * SCORE_UNIT)


def naive(pair_scores, gap_open, gap_extend, mode, excluded=frozenset()):
    """Return the best score by Gotoh's recurrences, as the textbook has them. Only a gap crosses an excluded cell."""
    rows, columns = pair_scores.shape
    best, across, down = ([[-np.inf] * (columns + 1) for _ in range(rows + 1)] for _ in range(3))
    for i, j in np.ndindex(rows + 1, columns + 1):
        if j:
            across[i][j] = max(best[i][j - 1] - gap_open, across[i][j - 1] - gap_extend)
        if i:
            down[i][j] = max(best[i - 1][j] - gap_open, down[i - 1][j] - gap_extend)
        if (i - 1, j - 1) in excluded:
            best[i][j] = 0
        else:
            match = best[i - 1][j - 1] + pair_scores[i - 1, j - 1] if i and j else -np.inf
            best[i][j] = max(match, across[i][j], down[i][j], 0 if mode == "local" or i == j == 0 else -np.inf)
    return np.max(best) if mode == "local" else best[-1][-1]


def related_targets(rng, query, count):
    """Return pieces of the query with random stretches between them, and some wholly random targets."""
    targets = []
    for _ in range(count):
        a, b, c, d = np.sort(rng.integers(len(query.sequence) + 1, size=4))
        stretch = unrelated(rng, rng.integers(1, 12))
        targets.append(fused((query, slice(a, b)), stretch, (query, slice(c, d))) if rng.random() < 0.8 else stretch)
    return targets


def random_regions(rng, query, target, count):
    """Return regions of a pair's table, which may overlap, and may reach past its end."""
    lengths = [len(query.sequence), len(target.sequence)]
    starts = rng.integers(lengths, size=(count, 2)) + 1
    ends = starts + rng.integers(25, size=(count, 2))
    return np.stack([starts, ends], axis=2).reshape(count, 4)


def cells_of(regions):
    return {(i, j) for a, b, c, d in regions.tolist() for i in range(a - 1, b) for j in range(c - 1, d)}


def letter_spans(sequences):
    return TargetSpans.of_letters(Spans.of_letters(sequences))


@pytest.mark.parametrize("mode", ["local", "global"])
@pytest.mark.parametrize("length", [1, 6, 37])
@pytest.mark.parametrize("scoring", [STRICT, LOOSE], ids=["strict", "loose"])
def test_scores_and_paths_match_a_naive_dp(rng, any_size, mode, length, scoring):
    query = unrelated(rng, length)
    targets = related_targets(rng, query, 40)
    spans = TargetSpans.of_embedded(targets)
    scores = CodeQuery(query, scoring, mode).scores(spans)
    alignments = CodeQuery(query, scoring, mode).alignments(spans).alignments()
    for target, score, alignment in zip(targets, scores, alignments, strict=True):
        costs = whole_number_costs(query, target, scoring)
        expected = naive(*costs, mode)
        assert score == alignment.score == np.float32(expected / SCORE_UNIT)
        assert sum(column_scores(alignment, *costs)) == expected
        pairs = list(zip(alignment.query_row(query.sequence), alignment.target_row(target.sequence), strict=True))
        assert len(pairs) == alignment.length
        assert alignment.identities == sum(a == b for a, b in pairs)
        assert alignment.mismatches == sum(a != b and "-" not in (a, b) for a, b in pairs)
        assert alignment.gap_opens == sum(step != "M" for _, step in alignment.runs())
        if mode == "global":
            assert alignment[1:5] == (1, length, 1, len(target.sequence))


@pytest.mark.parametrize("region_count", [1, 4])
@pytest.mark.parametrize("scoring", [STRICT, LOOSE], ids=["strict", "loose"])
def test_paths_keep_out_of_excluded_regions_and_match_a_naive_dp(rng, any_size, scoring, region_count):
    query = unrelated(rng, 37)
    targets = related_targets(rng, query, 40)
    excluded = np.int32([random_regions(rng, query, target, region_count) for target in targets])
    spans = TargetSpans.of_embedded(targets)
    aligner = CodeQuery(query, scoring)
    scores = aligner.scores(spans.excluding(excluded))
    alignments = aligner.alignments(spans.excluding(excluded)).alignments()
    assert (scores < aligner.scores(spans)).sum() >= 5, "the regions must be in the way of some paths"
    for target, regions, score, alignment in zip(targets, excluded, scores, alignments, strict=True):
        costs = whole_number_costs(query, target, scoring)
        cells = cells_of(regions)
        expected = naive(*costs, "local", cells)
        assert score == alignment.score == np.float32(expected / SCORE_UNIT)
        assert sum(column_scores(alignment, *costs)) == expected
        assert cells.isdisjoint(aligned_pairs(alignment))


def test_a_region_includes_both_its_ends_and_touches_no_other_lane(rng, any_size):
    query = unrelated(rng, 30)
    regions = np.int32([[[1, 10, 1, 10]], [[21, 30, 21, 30]], [[1, 30, 1, 30]], [[1, 10, 11, 30]]])
    spans = TargetSpans.of_embedded([query] * 4).excluding(regions)
    table = CodeQuery(query, Scoring(0.25, 5, 0.5)).alignments(spans)
    assert table.regions.tolist() == [[11, 30, 11, 30], [1, 20, 1, 20], [0, 0, 0, 0], [1, 30, 1, 30]]
    assert table.alignments()[2] == Alignment()


@pytest.mark.parametrize(("sign", "shift", "letter"), [(1, -0.25, "W"), (-1, 0.25, "D")], ids=["highest", "lowest"])
def test_the_most_extreme_pair_of_residues_matches_a_naive_dp(sign, shift, letter):
    codes = np.full((3, CODE_WIDTH), 16, np.int8)
    codes[:, :23] = 17  # this is about the longest code that the wire accepts
    query = embedded("WWW", codes)
    target = embedded(letter * 3, sign * codes)
    scoring = Scoring(shift, 100, 0.5, letter_weight=0.06)
    (score,) = CodeQuery(query, scoring, "global").scores(TargetSpans.of_embedded([target]))
    assert score == np.float32(naive(*whole_number_costs(query, target, scoring), "global") / SCORE_UNIT)


def test_the_longest_gap_does_not_overflow(rng):
    codes = random_codes(rng, MAX_RESIDUES)
    query = CodeQuery(embedded("MKV", codes[-3:]), Scoring(0, 1, 0.5), "global")
    (cigar,) = query.alignments(TargetSpans.of_embedded([embedded("M" * MAX_RESIDUES, codes)])).cigars
    assert cigar == f"{MAX_RESIDUES - 3}D3M"


def test_blosum_scores_match_biopython(rng):
    reference = PairwiseAligner(mode="local", open_gap_score=-12, extend_gap_score=-1)
    reference.substitution_matrix = BLOSUM62
    query = random_protein(rng, 80)
    targets = [query, query[:30] + query[37:], *(random_protein(rng, 60) for _ in range(5))]
    expected = [reference.score(query, target) for target in targets]
    assert blosum.query(query).scores(letter_spans(targets)).tolist() == expected


def test_low_complexity_earns_no_blosum_score():
    assert blosum.query("QQPQ" * 20).scores(letter_spans(["QQPQ" * 20])).tolist() == [0]
