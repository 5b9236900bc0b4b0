"""The embedder over gRPC."""

from collections.abc import Iterator
from functools import partial

from grpc import ServicerContext

from plmsearch import __version__
from plmsearch.proteins.records import MAX_RESIDUES
from plmsearch.rpc import wire
from plmsearch.server.info import model_info
from plmsearch.server.serving import Service
from plmsearch.v1 import embedder_pb2 as pb
from plmsearch.v1.embedder_pb2_grpc import add_EmbedderServiceServicer_to_server
from plmsearch_embedder.embedder import Embedder


class _Servicer:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def Info(self, request: pb.EmbedderServiceInfoRequest, context: ServicerContext) -> pb.EmbedderServiceInfoResponse:
        hardware = self._embedder.hardware
        return pb.EmbedderServiceInfoResponse(
            version=__version__,
            models=map(model_info, self._embedder.models.values()),
            device=str(hardware.device),
            precision=hardware.precision,
            batch_tokens=hardware.token_budget,
            max_sequence_residues=MAX_RESIDUES,
            pfam_profiles=len(self._embedder.pfam or ()),
        )

    def Embed(
        self, request: pb.EmbedderServiceEmbedRequest, context: ServicerContext
    ) -> Iterator[pb.EmbedderServiceEmbedResponse]:
        embeddings = self._embedder.embed(
            request.model_fingerprint, list(request.sequences), states=request.states, scan=request.scan
        )
        for embedding in embeddings:
            for part in wire.encode_embedding(embedding):
                yield pb.EmbedderServiceEmbedResponse(part=part)


def service(embedder: Embedder) -> Service:
    add_to = partial(add_EmbedderServiceServicer_to_server, _Servicer(embedder))
    return Service(pb.DESCRIPTOR.services_by_name["EmbedderService"], add_to, embedder.warm)
