import numpy as np
import pytest
from Bio.Align import PairwiseAligner, substitution_matrices

from plmsearch.kernels.spans import Spans
from plmsearch.model.codes import SCORE_UNIT, Scoring
from plmsearch.proteins.records import MAX_RESIDUES
from plmsearch_aligner import blosum, long_pairs
from plmsearch_aligner import query as query_module
from plmsearch_aligner.query import Costs, Query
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


def naive(products, costs, mode):
    """Return the best score by Gotoh's recurrences, as the textbook has them."""
    rows, columns = products.shape
    best, across, down = (np.full((rows + 1, columns + 1), -np.inf) for _ in range(3))
    for i, j in np.ndindex(best.shape):
        if j:
            across[i, j] = max(best[i, j - 1] - costs.gap_open, across[i, j - 1] - costs.gap_extend)
        if i:
            down[i, j] = max(best[i - 1, j] - costs.gap_open, down[i - 1, j] - costs.gap_extend)
        match = best[i - 1, j - 1] + products[i - 1, j - 1] - costs.shift if i and j else -np.inf
        best[i, j] = max(match, across[i, j], down[i, j], 0 if mode == "local" or i == j == 0 else -np.inf)
    return best.max() if mode == "local" else best[-1, -1]


def rescore(alignment, products, costs):
    """Return the score of an alignment's path."""
    i, j, score = alignment.query_start - 1, alignment.target_start - 1, 0
    for count, step in alignment.runs():
        if step == "M":
            score += np.trace(products[i : i + count, j : j + count]) - count * costs.shift
        else:
            score -= costs.gap_open + (count - 1) * costs.gap_extend
        i, j = i + count * (step != "D"), j + count * (step != "I")
    assert not alignment.length or (i, j) == (alignment.query_end, alignment.target_end)
    return score


def related_targets(rng, query, count):
    """Return pieces of the query with random stretches between them, and some wholly random targets."""
    targets = []
    for _ in range(count):
        a, b, c, d = np.sort(rng.integers(len(query) + 1, size=4))
        stretch = random_codes(rng, rng.integers(1, 12))
        targets.append(np.concatenate([query[a:b], stretch, query[c:d]]) if rng.random() < 0.8 else stretch)
    return targets


@pytest.mark.parametrize("mode", ["local", "global"])
@pytest.mark.parametrize("length", [1, 6, 37])
@pytest.mark.parametrize("scoring", [Scoring(0.12, 0.6, 0.04), Scoring(0, 0.1, 0.02)], ids=["strict", "loose"])
@pytest.mark.parametrize("size", LIMITS_BY_SIZE)
def test_scores_and_paths_match_a_naive_dp(rng, monkeypatch, mode, length, scoring, size):
    for module, name, limit in LIMITS_BY_SIZE[size]:
        monkeypatch.setattr(module, name, limit)
    codes = random_codes(rng, length)
    sequence = random_protein(rng, length)
    costs = Costs.of(scoring)
    targets = related_targets(rng, codes, 40)
    sequences = [random_protein(rng, len(target)) for target in targets]
    query = Query(codes, costs, mode)
    scores = query.scores(Spans.of(targets))
    alignments = query.alignments(Spans.of(targets), sequence, Spans.of_letters(sequences))
    for target, target_sequence, score, alignment in zip(targets, sequences, scores, alignments, strict=True):
        products = codes.astype(int) @ target.astype(int).T
        expected = naive(products, costs, mode)
        assert score == alignment.score == np.float32(expected / SCORE_UNIT)
        assert rescore(alignment, products, costs) == expected
        pairs = list(zip(alignment.query_row(sequence), alignment.target_row(target_sequence), strict=True))
        assert len(pairs) == alignment.length
        assert alignment.identities == sum(a == b for a, b in pairs)
        assert alignment.mismatches == sum(a != b and "-" not in (a, b) for a, b in pairs)
        assert alignment.gap_opens == sum(step != "M" for _, step in alignment.runs())
        if mode == "global":
            assert alignment[1:5] == (1, length, 1, len(target))


def test_the_longest_gap_does_not_overflow(rng):
    target = random_codes(rng, MAX_RESIDUES)
    (alignment,) = Query(target[-3:], Costs.of(Scoring(0, 1, 0.5)), "global").alignments(
        Spans.of([target]), "MKV", Spans.of_letters(["M" * len(target)])
    )
    assert alignment.cigar == f"{MAX_RESIDUES - 3}D3M"


def test_blosum_scores_match_biopython(rng):
    reference = PairwiseAligner(mode="local", open_gap_score=-12, extend_gap_score=-1)
    reference.substitution_matrix = substitution_matrices.load("BLOSUM62")
    query = random_protein(rng, 80)
    targets = [query, query[:30] + query[37:], *(random_protein(rng, 60) for _ in range(5))]
    assert blosum.query(query).scores(Spans.of_letters(targets)).tolist() == [
        reference.score(query, t) for t in targets
    ]


def test_low_complexity_earns_no_blosum_score():
    assert blosum.query("QQPQ" * 20).scores(Spans.of_letters(["QQPQ" * 20])).tolist() == [0]
