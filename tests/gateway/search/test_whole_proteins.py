"""A hit is one local alignment, with its own place, identity and score. The proteins are joined from real ones."""

import pytest
from Bio.Align import PairwiseAligner, substitution_matrices

from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch_gateway.build.build import build
from plmsearch_gateway.build.parts import BuildInputs
from support import random_protein, write_fasta


@pytest.fixture(scope="module")
def parts(targets):
    """Proteins of different folds."""
    accessions = {"globin": "K4G713", "glutaredoxin": "A0A067AET1", "carrier": "C3PLP2", "dutpase": "P0C9C5"}
    return {name: next(one.sequence for one in targets if key in one.id) for name, key in accessions.items()}


@pytest.fixture
def align(local):
    def run(query, target, **options):
        (result,) = local.pipeline.align([Record("query", query)], [Record("target", target)], **options)
        return result.hits[0]

    return run


def regions(hit):
    return [hsp.alignment[1:5] for hsp in hit.hsps]


def test_an_alignment_ends_with_the_shared_domain(align, parts):
    query = parts["globin"] + parts["glutaredoxin"]
    target = parts["dutpase"] + parts["glutaredoxin"]
    hit = align(query, target)
    expected = len(parts["globin"]) + 1, len(query), len(parts["dutpase"]) + 1, len(target)
    assert regions(hit) == [pytest.approx(expected, abs=6)]  # as with blastp, a few letters may match by chance
    assert hit.alignment.identity > 0.95
    assert hit.bits == pytest.approx(align(parts["glutaredoxin"], parts["glutaredoxin"]).bits, rel=0.05)


def test_swapped_domains_each_get_an_alignment(align, parts):
    first, second = parts["globin"], parts["glutaredoxin"]
    hit = align(first + second, second + first)
    total = len(first) + len(second)
    assert regions(hit) == [(1, len(first), len(second) + 1, total), (len(first) + 1, total, 1, len(second))]
    assert hit.hsps[0].evalue < hit.hsps[1].evalue < 1e-30
    assert align(first + second, second + first, max_hsps=1) == hit._replace(further_hsps=())


def test_each_repeat_gets_an_alignment(align, parts):
    unit = parts["carrier"]
    expected = [(1, len(unit), copy * len(unit) + 1, (copy + 1) * len(unit)) for copy in range(4)]
    assert sorted(regions(align(unit, 4 * unit))) == expected
    assert len(align(4 * unit, unit).hsps) == 4


def test_a_copy_is_aligned_in_full_with_its_low_complexity(align, queries):
    ras = queries[2].sequence
    assert sorted(regions(align(ras, 2 * ras))) == [
        (1, len(ras), 1, len(ras)),
        (1, len(ras), len(ras) + 1, 2 * len(ras)),
    ]


def test_a_close_pair_gets_the_bits_that_blast_would_give(align, rng, parts):
    query = parts["dutpase"]
    target = "".join(random_protein(rng, 1) if rng.random() < 0.35 else letter for letter in query)
    matrix = substitution_matrices.load("BLOSUM62")
    score = PairwiseAligner(mode="local", substitution_matrix=matrix, open_gap_score=-12, extend_gap_score=-1).score
    assert align(query, target).bits == pytest.approx(0.385 * score(query, target) + 4.6, rel=0.05)


def test_an_unrelated_pair_is_not_likely_to_share_a_fold(align, parts):
    assert align(parts["globin"], parts["dutpase"]).probability < 0.3


@pytest.mark.parametrize("length", [8, 25, 60])
def test_an_exact_piece_finds_its_place_among_few_candidates(local, targets, length):
    pieces = [Record(target.id, target.sequence[20 : 20 + length]) for target in targets[::3]]
    for piece, hits, *_ in local.pipeline.search(pieces, "examples", candidates=2, max_seqs=1):
        assert (hits[0].id, hits[0].alignment[1:5]) == (piece.id, (1, length, 21, 20 + length))
        assert hits[0].is_significant or length < 25


def test_a_query_leads_its_own_ties(local, parts, tmp_path):
    copies = [Record(f"copy{number}", parts["carrier"]) for number in range(4)]
    fasta = Fasta(write_fasta(tmp_path / "copies.fa", copies))
    local.databases.add(build(tmp_path / "copies", BuildInputs([fasta], local.models[0]), local.workers))
    found = [[hit.id for hit in result.hits] for result in local.pipeline.search(copies, "copies", max_seqs=2)]
    assert found == [["copy0", "copy1"], ["copy1", "copy0"], ["copy2", "copy0"], ["copy3", "copy0"]]


def test_blocks_of_candidates_change_no_hit(local, queries, monkeypatch):
    whole = list(local.pipeline.search(queries, "examples", max_seqs=5))
    monkeypatch.setattr("plmsearch_gateway.search.search.BLOCK_CANDIDATES", 7)
    assert list(local.pipeline.search(queries, "examples", max_seqs=5)) == whole
