import tracemalloc
from dataclasses import replace
from itertools import islice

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
def test_an_align_job_travels_with_its_states_only_if_it_needs_them(rng, scheme):
    query, *targets = (embedded_protein(rng, length) for length in (5, 3_000, 7))
    sent = wire.AlignJob(query, targets, "global", scheme)
    received = wire.decode_align_job(wire.encode_align_job(sent))
    assert (received.mode, received.scheme) == ("global", scheme)
    for before, after in zip([query, *targets], [received.query, *received.targets], strict=True):
        expected = before.embedding if scheme == "paper" else replace(before.embedding, states=None)
        assert after.sequence == before.sequence
        np.testing.assert_equal(vars(after.embedding), vars(expected))


def test_an_align_job_is_held_once_by_its_receiver_and_not_again_by_its_sender(rng):
    protein = embedded_protein(rng, 3_000)
    job = wire.AlignJob(protein, [protein] * 29, "local", "paper")
    job_bytes = 30 * (protein.embedding.codes.nbytes + protein.embedding.states.nbytes)
    requests = (Request(message) for message in wire.encode_align_job(job))
    tracemalloc.start()
    try:
        wire.decode_align_job(requests)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert job_bytes < peak < 1.15 * job_bytes


class Request:
    """A message with as many bytes on Python's heap as it has on protobuf's, which tracemalloc cannot see."""

    def __init__(self, message):
        self._message = message
        self._ballast = message.SerializeToString()

    def __getattr__(self, name):
        return getattr(self._message, name)


@pytest.mark.parametrize(("kept", "message"), [(0, "no protein"), (1, "before a protein's last part")])
def test_an_align_job_that_is_cut_short_is_refused(rng, kept, message):
    requests = wire.encode_align_job(wire.AlignJob(embedded_protein(rng, 3_000), [], "local", "paper"))
    with pytest.raises(InputError, match=message):
        wire.decode_align_job(islice(requests, kept))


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
