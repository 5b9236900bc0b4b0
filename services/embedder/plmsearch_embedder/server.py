"""This module serves an embedder over gRPC."""

import logging
import os
import signal
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial
from itertools import chain

from grpc import ServicerContext

from plmsearch import __version__
from plmsearch.proteins.records import MAX_RESIDUES
from plmsearch.rpc import wire
from plmsearch.server.info import model_info
from plmsearch.server.serving import Service
from plmsearch.v1 import embedder_pb2 as pb
from plmsearch.v1.embedder_pb2_grpc import EmbedderServiceServicer, add_EmbedderServiceServicer_to_server
from plmsearch_embedder.embedder import Embedder

log = logging.getLogger(__name__)


class _Servicer(EmbedderServiceServicer):
    """This implements `EmbedderService` of `embedder.proto`."""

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
        # The embedder reserves memory a sequence at a time. If whole calls did, a few bulk jobs would hold all of it.
        # The sequences are not copied to a list, and no variable keeps an embedding once it is sent.
        embeddings = self._embedder.embed(
            request.model_fingerprint, request.sequences, states=request.states, scan=request.scan
        )
        for part in chain.from_iterable(map(wire.encode_embedding, embeddings)):
            yield pb.EmbedderServiceEmbedResponse(part=part)


def service(embedder: Embedder) -> Service:
    """Return the gRPC service for `embedder`. If its GPU is lost, the server stops, so that it can be restarted."""

    def warm() -> None:
        embedder.warm()
        embedder.gpu_lost.add_done_callback(_stop_server)

    add_to = partial(add_EmbedderServiceServicer_to_server, _Servicer(embedder))
    return Service(pb.DESCRIPTOR.services_by_name["EmbedderService"], add_to, warm)


def _stop_server(gpu_lost: Future[str]) -> None:
    """Stop in the usual way, so that running calls get their errors. `Embedder.close` then fails the process."""
    log.error("%s; exiting, as only a new process can use it again", gpu_lost.result())
    os.kill(os.getpid(), signal.SIGTERM)
