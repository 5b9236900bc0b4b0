import numpy as np
import pytest

from plmsearch.contracts import Candidates, Embedding
from plmsearch.errors import InputError, UnavailableError
from plmsearch.hits import Alignment, Hit, Result, SearchOptions
from plmsearch.proteins.records import MAX_RESIDUES, Record
from plmsearch.rpc import messages, wire
from plmsearch.v1 import common_pb2, gateway_pb2
from support import random_codes, unit_rows

CAP = 4 * 2**20


def test_the_longest_embedding_travels_in_parts_under_the_cap(rng):
    states = rng.normal(size=(MAX_RESIDUES, 100)).astype(np.float16)
    sent = Embedding(random_codes(rng, MAX_RESIDUES), unit_rows(rng, 3, 128), states, ("PF00001",))
    parts = list(wire.encode_embedding(sent))
    assert max(part.ByteSize() for part in parts) < CAP
    (received,) = wire.decode_embeddings(parts)
    np.testing.assert_equal(vars(received), vars(sent))


@pytest.mark.parametrize("count", [0, 3, 300_000])
def test_any_number_of_candidates_travels_under_the_cap(rng, count):
    floats = rng.random((3, count), np.float32)
    sent = Candidates(
        rng.integers(9, size=(count, 2), dtype=np.int32), *floats, floats[0] > 0.5, np.arange(count, dtype=np.int32)
    )
    blocks = list(wire.encode_candidates(sent))
    assert max(block.ByteSize() for block in blocks) < CAP
    np.testing.assert_equal(wire.decode_candidates(blocks), sent)


def test_results_travel_whole_or_not_at_all():
    hit = Hit(
        "t é", 9, 1e-300, 50.5, 0.9, 0.7, ("CL1",), True, Alignment(1.5, 1, 2, 3, 4, 5, 6, 7, 8, "2M"), "M" * 30_000
    )
    sent = [Result(Record("a", "MK"), [hit] * 200), Result(Record("b", "MK"), [])]
    blocks, queries = list(messages.encode_results(sent)), [result.query for result in sent]
    assert max(block.ByteSize() for block in blocks) < CAP
    assert list(messages.decode_results(queries, blocks)) == sent
    assert not list(messages.decode_results(queries, blocks[:-2]))


def test_a_failed_query_ends_with_its_ordinal_and_status():
    def results():
        yield Result(Record("a", "MK"), [])
        raise UnavailableError("the index is down")

    blocks = messages.encode_results(results())
    assert next(blocks).status == gateway_pb2.QUERY_STATUS_COMPLETE
    assert next(blocks) == gateway_pb2.HitBlock(ordinal=1, status="QUERY_STATUS_FAILED", error="the index is down")
    with pytest.raises(UnavailableError):
        next(blocks)


def test_search_options_travel_and_unset_ones_take_the_defaults():
    options = SearchOptions(
        evalue=0, max_seqs=2, candidates=3, exhaustive=True, align=False, clans="off", alignments=False, sequences=True
    )
    assert messages.decode_options(SearchOptions, messages.encode_search("db", [], options)) == options
    assert messages.decode_options(SearchOptions, gateway_pb2.SearchRequest()) == SearchOptions()


@pytest.mark.parametrize(
    "tensor",
    [
        common_pb2.Tensor(),
        common_pb2.Tensor(dtype="int8", shape=[2, 64], data=bytes(64)),
        wire.encode_tensor(np.zeros((2, 32), np.int8)),
        wire.encode_tensor(np.zeros((0, 64), np.int8)),
        wire.encode_tensor(np.zeros((2, 64), np.float32)),
        wire.encode_tensor(np.full((2, 64), 60, np.int8)),
    ],
)
def test_malformed_codes_never_reach_a_kernel(tensor):
    with pytest.raises(InputError, match="codes"):
        wire.decode_codes(tensor)
