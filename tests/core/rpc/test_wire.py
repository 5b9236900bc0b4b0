import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from plmsearch.contracts import Candidates, EmbeddedProtein, Embedding
from plmsearch.errors import InputError
from plmsearch.model.codes import Scoring
from plmsearch.proteins.records import MAX_RESIDUES
from plmsearch.rpc import wire
from plmsearch.v1 import common_pb2
from support import random_codes, unit_rows

MAX_MESSAGE_BYTES = 4 * 2**20  # what gRPC takes by default


def embedded_protein(rng, length):
    states = rng.normal(size=(length, 200)).astype(np.float16)
    return EmbeddedProtein("M" * length, Embedding(random_codes(rng, length), unit_rows(rng, 1, 128), states))


def test_the_longest_embedding_travels_in_parts_under_the_cap(rng):
    states = rng.normal(size=(MAX_RESIDUES, 100)).astype(np.float16)
    sent = Embedding(random_codes(rng, MAX_RESIDUES), unit_rows(rng, 3, 128), states, ("PF00001",))
    parts = list(wire.encode_embedding(sent))
    assert max(part.ByteSize() for part in parts) < MAX_MESSAGE_BYTES
    (received,) = wire.decode_embeddings(parts)
    np.testing.assert_equal(vars(received), vars(sent))


@pytest.mark.parametrize("count", [0, 3, 300_000])
def test_any_number_of_candidates_travels_under_the_cap(rng, count):
    floats = rng.random((3, count), np.float32)
    sent = Candidates(
        rng.integers(9, size=(count, 2), dtype=np.int32), *floats, floats[0] > 0.5, np.arange(count, dtype=np.int32)
    )
    blocks = list(wire.encode_candidates(sent))
    assert max(block.ByteSize() for block in blocks) < MAX_MESSAGE_BYTES
    np.testing.assert_equal(wire.decode_candidates(blocks), sent)


@pytest.mark.parametrize("scheme", [Scoring(0.1, 2, 0.25), "blosum62", "paper"])
def test_proteins_travel_to_an_aligner_with_their_states_only_if_it_needs_them(rng, scheme):
    proteins = [embedded_protein(rng, length) for length in (5, 3_000, 7)]
    requests = list(wire.encode_align(proteins[0], proteins[1:], "global", scheme))
    assert (requests[0].mode, wire.decode_scoring_scheme(requests[0])) == (common_pb2.MODE_GLOBAL, scheme)
    assert [request.sequence for request in requests if request.part.last] == [protein.sequence for protein in proteins]
    embeddings = wire.decode_embeddings(request.part for request in requests)
    for sent, received in zip(proteins, embeddings, strict=True):
        expected = sent.embedding if scheme == "paper" else replace(sent.embedding, states=None)
        np.testing.assert_equal(vars(received), vars(expected))


def test_proteins_are_copied_a_part_at_a_time_on_their_way_to_an_aligner(rng):
    protein = embedded_protein(rng, 3_000)
    requests = wire.encode_align(protein, [protein] * 29, "local", "paper")
    tracemalloc.start()
    try:
        count = sum(1 for _ in wire.decode_embeddings(request.part for request in requests))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 30
    assert peak_bytes < 4 * protein.embedding.states.nbytes


def test_an_embedding_that_is_cut_short_is_refused(rng):
    first_part, _ = wire.encode_embedding(embedded_protein(rng, 3_000).embedding)
    with pytest.raises(InputError, match="before a protein's last part"):
        list(wire.decode_embeddings([first_part]))


@pytest.mark.parametrize(
    "tensor",
    [
        common_pb2.Tensor(),
        common_pb2.Tensor(dtype="int8", shape=[2, 64], data=bytes(64)),
        wire.encode_tensor(np.zeros((2, 32), np.int8)),
        wire.encode_tensor(np.zeros((0, 64), np.int8)),
        wire.encode_tensor(np.zeros((2, 64), np.float32)),
        wire.encode_tensor(np.full((2, 64), 60, np.int8)),
        wire.encode_tensor(np.eye(2, 64, dtype=np.int8) * np.int8(64)),
        wire.encode_tensor(np.eye(2, 64, dtype=np.int8) * np.int8(-128)),
    ],
)
def test_malformed_codes_never_reach_a_kernel(tensor):
    with pytest.raises(InputError, match="codes"):
        wire.decode_codes(tensor)
