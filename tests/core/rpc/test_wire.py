import numpy as np
import pytest

from plmsearch.contracts import Candidates, Embedding
from plmsearch.errors import InputError
from plmsearch.proteins.records import MAX_RESIDUES
from plmsearch.rpc import wire
from plmsearch.v1 import common_pb2
from support import random_codes, unit_rows

MAX_MESSAGE_BYTES = 4 * 2**20  # what gRPC takes by default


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
    windows, seed_scores = rng.integers(999, size=(2, count), dtype=np.int32)
    sent = Candidates(rng.integers(9, size=(count, 2), dtype=np.int32), *floats, floats[0] > 0.5, windows, seed_scores)
    blocks = list(wire.encode_candidates(sent))
    assert max(block.ByteSize() for block in blocks) < MAX_MESSAGE_BYTES
    np.testing.assert_equal(wire.decode_candidates(blocks), sent)


def test_an_embedding_that_is_cut_short_is_refused(rng):
    first_part, _ = wire.encode_embedding(Embedding(random_codes(rng, 20_000), unit_rows(rng, 1, 128)))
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
