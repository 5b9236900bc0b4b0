"""An aligner that is served from the test's own process."""

from contextlib import closing
from dataclasses import replace

import grpc
import numpy as np
import pytest

from fake_proteins import fused, unrelated
from plmsearch.contracts import EmbeddedProtein
from plmsearch.model.alignment_table import no_regions
from plmsearch.model.codes import VECTOR_WIDTH
from plmsearch.proteins.records import MAX_RESIDUES
from plmsearch.rpc import aligner_wire, wire
from plmsearch.rpc.addresses import Address
from plmsearch.server.limits import MIB
from plmsearch.server.serving import Listening, Server
from plmsearch.v1 import common_pb2
from plmsearch.v1.aligner_pb2_grpc import AlignerServiceStub
from plmsearch_aligner import server as aligner_server
from plmsearch_aligner.query import Query
from plmsearch_gateway.remote.stubs import RemoteAligner

MALFORMED_REGIONS = {
    "missing": common_pb2.Tensor(),
    "int64": wire.encode_tensor(np.ones((1, 1, 4), np.int64)),
    "flat": wire.encode_tensor(np.ones((1, 4), np.int32)),
    "three numbers": wire.encode_tensor(np.ones((1, 1, 3), np.int32)),
    "cut short": common_pb2.Tensor(dtype="int32", shape=[1, 2, 4], data=bytes(16)),
    "no row": wire.encode_tensor(np.ones((0, 1, 4), np.int32)),
    "two rows": wire.encode_tensor(np.ones((2, 1, 4), np.int32)),
    "position 0": wire.encode_tensor(np.int32([[[0, 5, 1, 5]]])),
    "negative": wire.encode_tensor(np.int32([[[1, 5, -(2**31), 5]]])),
}
MALFORMED_VECTORS = {
    "missing": common_pb2.Tensor(),
    "no row": wire.encode_tensor(np.zeros((0, VECTOR_WIDTH), np.float32)),
    "narrow": wire.encode_tensor(np.eye(1, 64, dtype=np.float32)),
    "int16": wire.encode_tensor(np.eye(1, VECTOR_WIDTH, dtype=np.int16)),
    "not a number": wire.encode_tensor(np.full((1, VECTOR_WIDTH), np.nan, np.float32)),
}


@pytest.fixture(scope="module")
def address(local):
    any_port = Address("127.0.0.1", 0)
    server = Server([local.aligner_service()], Listening(any_port, any_port, None, None, None, 16, 1024 * MIB))
    server.start()
    try:
        server.warm()
        yield server.addresses["address"]
    finally:
        server.stop(0)


@pytest.fixture(scope="module")
def remote(address, local):
    with closing(RemoteAligner([address], local.databases)) as connected:
        connected.wait()
        yield connected


@pytest.fixture(scope="module")
def stored(database):
    """The first six proteins of the database."""
    return [EmbeddedProtein(record.sequence, embedding) for record, embedding in database.embedded()][:6]


@pytest.fixture
def refusal(address, monkeypatch):
    """A function that makes a call, checks that it is refused before anything is aligned, and returns the reason."""
    aligned = []
    monkeypatch.setattr(Query, "alignments", lambda *arguments: aligned.append(arguments))

    def refusal(method, request):
        with (
            grpc.insecure_channel(str(address), [("grpc.enable_http_proxy", 0)]) as channel,
            pytest.raises(grpc.RpcError) as caught,
        ):
            list(getattr(AlignerServiceStub(channel), method)(request, timeout=120))
        assert (caught.value.code(), aligned) == (grpc.StatusCode.INVALID_ARGUMENT, [])
        return caught.value.details()

    return refusal


def first_targets(count):
    return np.int32([[0, row] for row in range(count)])


def trace_request(rng, database):
    return aligner_wire.encode_trace(database.snapshot, unrelated(rng, 9), first_targets(1), no_regions(1))


def align_requests(rng, model, target_count=1):
    query, *targets = (unrelated(rng, 9) for _ in range(1 + target_count))
    return list(aligner_wire.encode_align(query, targets, "local", model.scoring["local"]))


def test_stored_and_sent_targets_align_alike_here_and_across_the_wire(remote, local, database, stored, monkeypatch):
    monkeypatch.setattr(wire, "BLOCK_BYTES", 100)  # two targets and their regions make a request
    monkeypatch.setattr(aligner_server, "BLOCK_BYTES", 1)
    query = fused(stored[0], stored[3], stored[0])
    scoring = database.model.scoring["local"]
    excluded = no_regions(len(stored))
    for _ in range(3):
        expected = local.aligner.align(query, stored, "local", scoring, excluded)
        for table in (
            remote.align(query, stored, "local", scoring, excluded),
            remote.trace(database.snapshot, query, first_targets(len(stored)), excluded),
            local.aligner.trace(database.snapshot, query, first_targets(len(stored)), excluded),
        ):
            np.testing.assert_equal(vars(table), vars(expected))
        excluded = np.concatenate([excluded, expected.regions[:, None]], axis=1)
    length = len(stored[0].sequence)
    assert sorted(excluded[0, :2, 1].tolist()) == [length, len(query.sequence)]


def test_no_targets_give_no_alignments(remote, local, database, stored):
    nothing = np.empty((0, 2), np.int32)
    for aligner in (remote, local.aligner):
        assert aligner.trace(database.snapshot, stored[0], nothing, no_regions(0)).alignments() == []
        assert aligner.align(stored[0], [], "local", database.model.scoring["local"]).alignments() == []
        assert aligner.score(database.snapshot, "MKV", nothing).tolist() == []


def test_the_longest_query_finds_a_second_copy_at_its_end(remote, database, stored, rng):
    domain = stored[0]
    length = len(domain.sequence)
    query = fused(domain, unrelated(rng, MAX_RESIDUES - 2 * length), domain)
    table = remote.trace(database.snapshot, query, first_targets(1), np.int32([[[1, length, 1, length]]]))
    assert table.regions.tolist() == [[MAX_RESIDUES - length + 1, MAX_RESIDUES, 1, length]]


@pytest.mark.parametrize("fault", MALFORMED_REGIONS)
def test_malformed_regions_never_reach_a_kernel(refusal, rng, database, fault):
    request = trace_request(rng, database)
    request.excluded.CopyFrom(MALFORMED_REGIONS[fault])
    assert "excluded" in refusal("Trace", request)
    requests = align_requests(rng, database.model)
    requests[-1].excluded.CopyFrom(MALFORMED_REGIONS[fault])
    assert "excluded" in refusal("Align", iter(requests))


def test_targets_with_unequal_numbers_of_regions_are_refused(refusal, rng, model):
    requests = align_requests(rng, model, target_count=2)
    requests[-1].excluded.CopyFrom(wire.encode_tensor(np.ones((1, 1, 4), np.int32)))
    assert "as many regions for each target" in refusal("Align", iter(requests))


@pytest.mark.parametrize("fault", MALFORMED_VECTORS)
def test_malformed_vectors_never_reach_a_kernel(refusal, rng, database, fault):
    request = trace_request(rng, database)
    request.vectors.CopyFrom(MALFORMED_VECTORS[fault])
    assert "vector" in refusal("Trace", request)
    for protein in (0, 1):
        requests = align_requests(rng, database.model)
        requests[protein].part.vectors.CopyFrom(MALFORMED_VECTORS[fault])
        assert "vector" in refusal("Align", iter(requests))


def test_codes_that_are_shorter_than_their_sequence_never_reach_a_kernel(refusal, rng, model):
    query = unrelated(rng, 9)
    target = query._replace(embedding=replace(query.embedding, codes=query.embedding.codes[:4]))
    requests = aligner_wire.encode_align(query, [target], "local", model.scoring["local"])
    assert "9 residues came with an embedding of 4" in refusal("Align", requests)
