"""Services that run in the test's own process, answer at once, and fail when they are told to."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

from plmsearch.contracts import Candidates, Embedding
from plmsearch.hits import Alignment, Hit, Result
from plmsearch.rpc import messages, wire
from plmsearch.rpc.status import abort
from plmsearch.v1 import (
    aligner_pb2,
    aligner_pb2_grpc,
    embedder_pb2,
    embedder_pb2_grpc,
    gateway_pb2,
    gateway_pb2_grpc,
    index_pb2,
    index_pb2_grpc,
)

ALL_SHARDS = {"remainder": 0, "groups": 1}


def fake_embedding(sequence):
    """Return an embedding that has a row of codes for each residue."""
    return Embedding(np.ones((len(sequence), 64), np.int8), np.eye(1, 128, dtype=np.float32))


class FakeService:
    """A gRPC server on loopback. If it has an `error`, every call but Info fails with it after `after` items."""

    def __init__(self, error=None, after=0):
        self.error = error
        self.after = after
        self.calls = 0
        self._pool = ThreadPoolExecutor(4)
        self._server = grpc.server(self._pool)
        self.add_to(self._server)
        self.port = self._server.add_insecure_port("127.0.0.1:0")
        self.address = f"127.0.0.1:{self.port}"
        self._server.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._server.stop(0).wait()
        self._pool.shutdown()

    def until_failure(self, items, context):
        self.calls += 1
        if self.error is None:
            yield from items
        else:
            yield from items[: self.after]
            abort(context, self.error)


class FakeGateway(FakeService, gateway_pb2_grpc.GatewayServiceServicer):
    """A search gives each query itself as its one hit, and an alignment gives it each of its targets."""

    def add_to(self, server):
        gateway_pb2_grpc.add_GatewayServiceServicer_to_server(self, server)

    def Info(self, request, context):
        self.authorization = dict(context.invocation_metadata()).get("authorization")
        return gateway_pb2.GatewayServiceInfoResponse(version="fake")

    def Search(self, request, context):
        queries = messages.decode_proteins(request.queries, "queries")
        for block in self._blocks([_result(query, [query]) for query in queries], context):
            yield gateway_pb2.SearchResponse(block=block)

    def Align(self, request, context):
        queries = messages.decode_proteins(request.queries, "queries")
        targets = messages.decode_proteins(request.targets, "targets")
        results = [_result(query, [targets[n]] if request.paired else targets) for n, query in enumerate(queries)]
        for block in self._blocks(results, context):
            yield gateway_pb2.GatewayServiceAlignResponse(block=block)

    def Embed(self, request, context):
        for protein in self.until_failure(request.proteins, context):
            for part in wire.encode_embedding(fake_embedding(protein.sequence)):
                yield gateway_pb2.GatewayServiceEmbedResponse(part=part)

    def _blocks(self, results, context):
        return self.until_failure(list(messages.encode_results(results)), context)


def _result(query, targets):
    return Result(query, [Hit(target.header, 1, 0, 0, 0, 0, (), False, Alignment(), "") for target in targets])


class FakeEmbedder(FakeService, embedder_pb2_grpc.EmbedderServiceServicer):
    def add_to(self, server):
        embedder_pb2_grpc.add_EmbedderServiceServicer_to_server(self, server)

    def Info(self, request, context):
        return embedder_pb2.EmbedderServiceInfoResponse()

    def Embed(self, request, context):
        for sequence in self.until_failure(request.sequences, context):
            for part in wire.encode_embedding(fake_embedding(sequence)):
                yield embedder_pb2.EmbedderServiceEmbedResponse(part=part)


class FakeIndex(FakeService, index_pb2_grpc.IndexServiceServicer):
    """Its one candidate is row 7 of segment 0."""

    def add_to(self, server):
        index_pb2_grpc.add_IndexServiceServicer_to_server(self, server)

    def Info(self, request, context):
        return index_pb2.IndexServiceInfoResponse(share=ALL_SHARDS)

    def Candidates(self, request, context):
        one = np.ones(1, np.float32)
        zero = np.zeros(1, np.int32)
        candidates = Candidates(np.array([[0, 7]], np.int32), one, one, one, one > 0, zero, zero)
        return self.until_failure(list(wire.encode_candidates(candidates)), context)


class FakeAligner(FakeService, aligner_pb2_grpc.AlignerServiceServicer):
    """A target's score is its row."""

    def add_to(self, server):
        aligner_pb2_grpc.add_AlignerServiceServicer_to_server(self, server)

    def Info(self, request, context):
        return aligner_pb2.AlignerServiceInfoResponse(share=ALL_SHARDS)

    def Score(self, request, context):
        scores = wire.decode_targets(request.targets)[:, 1].astype(np.float32)
        return self.until_failure([aligner_pb2.ScoreResponse(scores=wire.encode_tensor(scores))], context)
