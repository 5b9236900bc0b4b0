"""The gateway over gRPC."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from grpc import ServicerContext
from prometheus_client import Counter

from plmsearch import __version__
from plmsearch.errors import InputError
from plmsearch.hits import AlignOptions, Result, SearchOptions
from plmsearch.proteins.records import MAX_RESIDUES, record_length
from plmsearch.rpc import messages, wire
from plmsearch.server.info import database_infos, model_info
from plmsearch.server.limits import MAX_ALIGN_RESIDUES, MAX_CANDIDATES, MAX_HITS, MAX_REQUEST_BYTES
from plmsearch.server.serving import Service
from plmsearch.v1 import gateway_pb2 as pb
from plmsearch.v1.gateway_pb2_grpc import add_GatewayServiceServicer_to_server
from plmsearch_gateway.pipeline import Pipeline

QUERIES = Counter("plmsearch_gateway_queries", "Queries searched.")


class _Servicer:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def Info(self, request: pb.GatewayServiceInfoRequest, context: ServicerContext) -> pb.GatewayServiceInfoResponse:
        limits = {"max_request_bytes": MAX_REQUEST_BYTES, "max_hits": MAX_HITS, "max_candidates": MAX_CANDIDATES}
        return describe(self._pipeline, **limits)

    def Search(self, request: pb.SearchRequest, context: ServicerContext) -> Iterator[pb.SearchResponse]:
        options = messages.decode_options(SearchOptions, request)
        targets = len(self._pipeline.databases.named(request.database, options.revision))
        _within(min(options.max_seqs, targets), MAX_HITS, "hits for a query")
        _within(
            targets if options.exhaustive else min(options.candidates, targets),
            MAX_CANDIDATES,
            "candidates for a query",
        )
        results = self._pipeline.search(
            messages.decode_proteins(request.queries, "queries"), request.database, **vars(options)
        )
        return (pb.SearchResponse(block=block) for block in messages.encode_results(map(_counted, results)))

    def Align(
        self, request: pb.GatewayServiceAlignRequest, context: ServicerContext
    ) -> Iterator[pb.GatewayServiceAlignResponse]:
        options = messages.decode_options(AlignOptions, request)
        queries, targets = (messages.decode_proteins(getattr(request, side), side) for side in ("queries", "targets"))
        if not options.paired:
            _within(len(targets), MAX_HITS, "targets")
            _within(sum(map(record_length, targets)), MAX_ALIGN_RESIDUES[options.scoring], "residues of targets")
        results = self._pipeline.align(queries, targets, **vars(options))
        return (pb.GatewayServiceAlignResponse(block=block) for block in messages.encode_results(results))

    def Embed(
        self, request: pb.GatewayServiceEmbedRequest, context: ServicerContext
    ) -> Iterator[pb.GatewayServiceEmbedResponse]:
        proteins = messages.decode_proteins(request.proteins, "proteins")
        for _, embedding in self._pipeline.embed(proteins, model=request.model, scan=request.scan):
            for part in wire.encode_embedding(embedding):
                yield pb.GatewayServiceEmbedResponse(part=part)


def _within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} is over the gateway's limit of {limit:,}")


def _counted(result: Result) -> Result:
    QUERIES.inc()
    return result


def describe(pipeline: Pipeline, **limits: Any) -> pb.GatewayServiceInfoResponse:
    return pb.GatewayServiceInfoResponse(
        version=__version__,
        databases=database_infos(pipeline.databases),
        models=map(model_info, pipeline.models),
        max_sequence_residues=MAX_RESIDUES,
        **limits,
    )


def service(pipeline: Pipeline, warm: Callable[[], None]) -> Service:
    add_to = partial(add_GatewayServiceServicer_to_server, _Servicer(pipeline))
    return Service(pb.DESCRIPTOR.services_by_name["GatewayService"], add_to, warm)
