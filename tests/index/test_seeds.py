"""The index of seeds, over plain sequences."""

import tracemalloc

import numpy as np
import pytest
from Bio.Align import substitution_matrices

from plmsearch.kernels.spans import Spans
from plmsearch_index.seeds import SeedIndex
from support import random_protein

BLOSUM62 = substitution_matrices.load("BLOSUM62")
SWISS_PROT_RESIDUES = 200_000_000
THIOREDOXIN = (  # UniProt P0AA25
    "MSDKIIHLTDDSFDTDVLKADGAILVDFWAEWCGPCKMIAPILDEIADEYQGKLTVAKLNIDQNPGTAPKYGIRGIPTLLLFKNGEVAATKVGALSKGQLKEFLDANLA"
)


def scores(query, targets, database_residues=SWISS_PROT_RESIDUES):
    return SeedIndex(Spans.of_letters(targets)).scores(query, database_residues).tolist()


def blosum_score(query, target):
    return sum(BLOSUM62[pair] for pair in zip(query, target, strict=True))


@pytest.mark.parametrize("length", [7, 12, 25, 80])
def test_every_exact_piece_finds_its_protein_alone(rng, length):
    index = SeedIndex(Spans.of_letters([random_protein(rng, 300), THIOREDOXIN, random_protein(rng, 300)]))
    for start in range(len(THIOREDOXIN) - length + 1):
        piece = THIOREDOXIN[start : start + length]
        assert index.scores(piece, SWISS_PROT_RESIDUES).tolist() == [0, blosum_score(piece, piece), 0]


def test_similar_letters_are_a_seed():
    relative = THIOREDOXIN.translate(str.maketrans("ILDKSF", "VMNRTY"))
    assert scores(THIOREDOXIN, [relative]) == [blosum_score(THIOREDOXIN, relative)]


def test_a_target_has_the_score_of_its_best_stretch():
    weak = THIOREDOXIN[:20]
    strong = THIOREDOXIN[40:90]
    assert (
        scores(THIOREDOXIN, [weak + "X" * 30 + strong, strong + "X" * 30 + weak]) == [blosum_score(strong, strong)] * 2
    )


def test_a_match_ends_with_its_protein():
    halves = [THIOREDOXIN[:50], THIOREDOXIN[51:]]  # the boundary between them lies where the missing residue was
    assert scores(THIOREDOXIN, halves) == [blosum_score(half, half) for half in halves]
    assert scores("WCGPCKM", ["AAAWC", "PCKMAAA"]) == [0, 0]


def test_a_match_must_stand_out_in_the_whole_database():
    piece = THIOREDOXIN[51:60]
    assert scores(THIOREDOXIN, [piece], database_residues=1_000_000) == [blosum_score(piece, piece)]
    assert scores(THIOREDOXIN, [piece]) == [0]


@pytest.mark.parametrize("shared", ["MGSSHHHHHHSSGLVPRGSH", "QQPQ" * 10])
def test_a_tag_or_low_complexity_is_no_match(rng, shared):
    assert scores(shared + THIOREDOXIN, [shared + random_protein(rng, 100)]) == [0]


def test_a_query_of_nothing_but_low_complexity_finds_its_exact_copies():
    query = "QQPQ" * 7
    assert scores(query, [f"MKW{query}HC", query[:-4]]) == [blosum_score(query, query), 0]


@pytest.mark.parametrize("query", ["", "W", "WCGPCK", "X" * 30])
def test_a_query_without_a_seed_finds_nothing(query):
    assert scores(query, [THIOREDOXIN, "X" * 30, "W"]) == [0, 0, 0]


def test_a_score_does_not_depend_on_the_other_proteins(rng):
    """The threshold is at its lowest, and a lone protein's seeds share very few buckets."""
    targets = [random_protein(rng, 400) for _ in range(100)]
    query = random_protein(rng, 3_000)
    together = scores(query, targets, database_residues=1)
    assert np.count_nonzero(together) > 20
    assert together == [scores(query, [target], database_residues=1)[0] for target in targets]


def test_a_long_repeat_is_extended_only_so_far():
    repeat = THIOREDOXIN * 300
    assert scores(repeat, [repeat]) == [blosum_score(repeat[:1_000], repeat[:1_000])]


def test_building_takes_under_five_and_a_half_bytes_a_residue(rng):
    proteins = Spans.of_letters([random_protein(rng, 350) for _ in range(500)])
    SeedIndex(proteins[:1])  # compiles the kernels
    tracemalloc.start()
    SeedIndex(proteins)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 5 < peak / proteins.lengths.sum() < 5.5
