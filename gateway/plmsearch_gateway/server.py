"""This module serves the gateway over gRPC."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from grpc import ServicerContext
from prometheus_client import Counter

from plmsearch import __version__
from plmsearch.hits import AlignOptions, Result, SearchOptions
from plmsearch.proteins.records import MAX_RESIDUES
from plmsearch.rpc import messages, wire
from plmsearch.server.info import database_infos, model_info
from plmsearch.server.limits import MAX_REQUEST_BYTES
from plmsearch.server.memory import reserve_memory
from plmsearch.server.serving import Service
from plmsearch.v1 import gateway_pb2 as pb
from plmsearch.v1.gateway_pb2_grpc import GatewayServiceServicer, add_GatewayServiceServicer_to_server
from plmsearch_gateway import limits
from plmsearch_gateway.footprints import Footprint, Footprints
from plmsearch_gateway.pipeline import Pipeline

QUERIES = Counter("plmsearch_gateway_queries", "Queries searched.")


class _Servicer(GatewayServiceServicer):
    """The calls of `GatewayService`, which `gateway.proto` documents."""

    def __init__(self, pipeline: Pipeline, footprints: Footprints) -> None:
        self._pipeline = pipeline
        self._footprints = footprints

    def Info(self, request: pb.GatewayServiceInfoRequest, context: ServicerContext) -> pb.GatewayServiceInfoResponse:
        response = describe(self._pipeline)
        response.max_request_bytes = MAX_REQUEST_BYTES
        response.max_hits = limits.MAX_HITS
        response.max_candidates = limits.MAX_CANDIDATES
        return response

    def Search(self, request: pb.SearchRequest, context: ServicerContext) -> Iterator[pb.SearchResponse]:
        options = messages.decode_options(SearchOptions, request)
        database = self._pipeline.databases.named(request.database, options.revision)
        limits.check_search(database, options)
        limits.check_proteins(request.queries)
        queries = messages.decode_proteins(request.queries, "queries")
        pipeline = self._reserve(self._footprints.search(queries, database, options), len(queries))
        results = pipeline.search(queries, request.database, **vars(options))
        return (pb.SearchResponse(block=block) for block in messages.encode_results(_counted(results)))

    def Align(
        self, request: pb.GatewayServiceAlignRequest, context: ServicerContext
    ) -> Iterator[pb.GatewayServiceAlignResponse]:
        options = messages.decode_options(AlignOptions, request)
        model = self._pipeline.model_named(options.model)
        limits.check_proteins(request.queries, request.targets)
        queries = messages.decode_proteins(request.queries, "queries")
        targets = messages.decode_proteins(request.targets, "targets")
        limits.check_align(targets, options)
        options.check(queries, targets)
        pipeline = self._reserve(self._footprints.align(queries, targets, model, options), len(queries))
        results = pipeline.align(queries, targets, **vars(options))
        return (pb.GatewayServiceAlignResponse(block=block) for block in messages.encode_results(results))

    def Embed(
        self, request: pb.GatewayServiceEmbedRequest, context: ServicerContext
    ) -> Iterator[pb.GatewayServiceEmbedResponse]:
        limits.check_proteins(request.proteins)
        proteins = messages.decode_proteins(request.proteins, "proteins")
        reserve_memory(self._footprints.embed(proteins))
        for _, embedding in self._pipeline.embed(proteins, model=request.model, scan=request.scan):
            for part in wire.encode_embedding(embedding):
                yield pb.GatewayServiceEmbedResponse(part=part)

    def _reserve(self, footprint: Footprint, query_count: int) -> Pipeline:
        """Wait for the memory of the current call, and return a pipeline that stays within it."""
        ahead = footprint.queries_ahead(query_count, self._pipeline.ahead)
        reserve_memory(footprint.total(ahead))
        return replace(self._pipeline, ahead=ahead)


def _counted(results: Iterable[Result]) -> Iterator[Result]:
    for result in results:
        QUERIES.inc()
        yield result


def describe(pipeline: Pipeline) -> pb.GatewayServiceInfoResponse:
    """Return a pipeline's databases and models, without the limits that only a gateway has."""
    return pb.GatewayServiceInfoResponse(
        version=__version__,
        databases=database_infos(pipeline.databases),
        models=map(model_info, pipeline.models),
        max_sequence_residues=MAX_RESIDUES,
    )


def service(pipeline: Pipeline, warm: Callable[[], None], *, hosts_services: bool = False) -> Service:
    """Return the gRPC service that answers from this pipeline. If `hosts_services`, the others are in this process."""
    add_to = partial(add_GatewayServiceServicer_to_server, _Servicer(pipeline, Footprints(hosts_services)))
    return Service(pb.DESCRIPTOR.services_by_name["GatewayService"], add_to, warm, MAX_REQUEST_BYTES)
