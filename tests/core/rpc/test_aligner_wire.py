import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from plmsearch.contracts import EmbeddedProtein, Embedding, Snapshot
from plmsearch.hits import MAX_HSPS
from plmsearch.model.alignment_table import AlignmentTable
from plmsearch.model.codes import MAX_VECTORS, Scoring
from plmsearch.proteins.records import MAX_RESIDUES
from plmsearch.rpc import aligner_wire, wire
from plmsearch.v1 import common_pb2
from support import random_codes, unit_rows

MAX_MESSAGE_BYTES = 4 * 2**20  # what gRPC takes by default


def embedded_protein(rng, length):
    states = rng.normal(size=(length, 200)).astype(np.float16)
    return EmbeddedProtein("M" * length, Embedding(random_codes(rng, length), unit_rows(rng, 1, 128), states))


def random_regions(rng, target_count, region_count):
    return rng.integers(1, MAX_RESIDUES, size=(target_count, region_count, 4), dtype=np.int32)


@pytest.mark.parametrize("scheme", [Scoring(0.1, 2, 0.25, 0.04), "blosum62", "paper"])
def test_proteins_travel_to_an_aligner_with_their_states_only_if_it_needs_them(rng, scheme):
    proteins = [embedded_protein(rng, length) for length in (5, 3_000, 7)]
    requests = list(aligner_wire.encode_align(proteins[0], proteins[1:], "global", scheme))
    assert (requests[0].mode, aligner_wire.decode_scoring_scheme(requests[0])) == (common_pb2.MODE_GLOBAL, scheme)
    assert [request.sequence for request in requests if request.part.last] == [protein.sequence for protein in proteins]
    embeddings = wire.decode_embeddings(request.part for request in requests)
    for sent, received in zip(proteins, embeddings, strict=True):
        expected = sent.embedding if scheme == "paper" else replace(sent.embedding, states=None)
        np.testing.assert_equal(vars(received), vars(expected))


def test_proteins_are_copied_a_part_at_a_time_on_their_way_to_an_aligner(rng):
    protein = embedded_protein(rng, 3_000)
    requests = aligner_wire.encode_align(protein, [protein] * 29, "local", "paper")
    tracemalloc.start()
    try:
        count = sum(1 for _ in wire.decode_embeddings(request.part for request in requests))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 30
    assert peak_bytes < 4 * protein.embedding.states.nbytes


def test_each_target_takes_its_regions_along_in_its_last_part(rng):
    query, *targets = (embedded_protein(rng, length) for length in (5, 20_000, 7))
    sent = random_regions(rng, 2, 3)
    requests = list(aligner_wire.encode_align(query, targets, "local", Scoring(0.1, 2, 0.25), sent))
    assert [request.HasField("excluded") for request in requests] == [True, False, True, True]
    _, *received = (aligner_wire.decode_regions(request.excluded) for request in requests if request.part.last)
    np.testing.assert_equal(np.concatenate(received), sent)


@pytest.mark.parametrize("region_count", [0, 1, MAX_HSPS])
def test_the_longest_query_travels_under_the_cap_with_a_full_block_of_targets(rng, region_count):
    query = EmbeddedProtein(
        "M" * MAX_RESIDUES, Embedding(random_codes(rng, MAX_RESIDUES), unit_rows(rng, MAX_VECTORS, 128))
    )
    first_block, *_ = wire.target_blocks(10**6, random_regions(rng, 1, region_count).nbytes)
    targets = rng.integers(9, size=(first_block.stop, 2), dtype=np.int32)
    excluded = random_regions(rng, len(targets), region_count)
    request = aligner_wire.encode_trace(Snapshot("db", "0" * 16), query, targets, excluded)
    assert request.ByteSize() < MAX_MESSAGE_BYTES
    received = aligner_wire.decode_traced_query(request)
    assert received.sequence == query.sequence
    np.testing.assert_equal(vars(received.embedding), vars(query.embedding))
    np.testing.assert_equal(wire.decode_targets(request.targets), targets)
    np.testing.assert_array_equal(aligner_wire.decode_regions(request.excluded), excluded, strict=True)


@pytest.mark.parametrize(
    ("count", "cigar"),
    [(0, ""), (1, ""), (120_000, "9M"), (30, "1I1D" * MAX_RESIDUES)],
    ids=["none", "one empty", "many", "longest"],
)
def test_any_number_of_alignments_travels_under_the_cap(rng, count, cigar):
    numbers = rng.integers(MAX_RESIDUES, size=(count, 8), dtype=np.int32)
    sent = AlignmentTable(numbers, np.array([cigar] * count, object), *rng.random((3, count), np.float32))
    blocks = list(aligner_wire.encode_alignments(sent))
    assert all(block.ByteSize() < MAX_MESSAGE_BYTES for block in blocks)
    np.testing.assert_equal(vars(aligner_wire.decode_alignments(blocks)), vars(sent))
