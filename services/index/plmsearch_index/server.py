"""This module serves the index over gRPC."""

from collections.abc import Iterator
from functools import partial

from grpc import ServicerContext

from plmsearch import __version__
from plmsearch.rpc import wire
from plmsearch.server import estimates
from plmsearch.server.info import database_infos, share_info
from plmsearch.server.memory import reserve_memory
from plmsearch.server.serving import Service
from plmsearch.v1 import index_pb2 as pb
from plmsearch.v1.index_pb2_grpc import IndexServiceServicer, add_IndexServiceServicer_to_server
from plmsearch_index.search import Index


class _Servicer(IndexServiceServicer):
    """The calls of `IndexService`, which `index.proto` documents."""

    def __init__(self, index: Index) -> None:
        self._index = index

    def Info(self, request: pb.IndexServiceInfoRequest, context: ServicerContext) -> pb.IndexServiceInfoResponse:
        catalogue = self._index.databases
        return pb.IndexServiceInfoResponse(
            version=__version__, databases=database_infos(catalogue), share=share_info(catalogue)
        )

    def Candidates(self, request: pb.CandidatesRequest, context: ServicerContext) -> Iterator[pb.CandidatesResponse]:
        snapshot = wire.decode_snapshot(request.snapshot)
        query = wire.decode_index_query(request)
        database = self._index.databases.at(snapshot)
        reserve_memory(estimates.index_bytes(len(database) // database.shards, query.limit, 1 + len(query.clans)))
        return wire.encode_candidates(self._index.candidates(snapshot, request.shard, query))


def service(index: Index) -> Service:
    """Return the gRPC service that answers from this index."""
    add_to = partial(add_IndexServiceServicer_to_server, _Servicer(index))
    return Service(pb.DESCRIPTOR.services_by_name["IndexService"], add_to, index.warm)
