"""The aligner over gRPC."""

from collections.abc import Iterator
from functools import partial

from grpc import ServicerContext

from plmsearch import __version__
from plmsearch.contracts import EmbeddedProtein
from plmsearch.errors import InputError
from plmsearch.proteins.records import check_sequence
from plmsearch.rpc import wire
from plmsearch.server.info import database_infos, share_info
from plmsearch.server.serving import Service
from plmsearch.v1 import aligner_pb2 as pb
from plmsearch.v1.aligner_pb2_grpc import add_AlignerServiceServicer_to_server
from plmsearch_aligner.aligner import Aligner


class _Servicer:
    def __init__(self, aligner: Aligner) -> None:
        self._aligner = aligner

    def Info(self, request: pb.AlignerServiceInfoRequest, context: ServicerContext) -> pb.AlignerServiceInfoResponse:
        databases = database_infos(self._aligner.databases)
        return pb.AlignerServiceInfoResponse(
            version=__version__,
            databases=databases,
            threads=self._aligner.threads,
            share=share_info(self._aligner.databases),
        )

    def Score(self, request: pb.ScoreRequest, context: ServicerContext) -> Iterator[pb.ScoreResponse]:
        snapshot, targets = wire.decode_snapshot(request.snapshot), wire.decode_targets(request.targets)
        query = wire.decode_codes(request.codes) if request.HasField("codes") else check_sequence(request.sequence)
        yield pb.ScoreResponse(scores=wire.encode_tensor(self._aligner.score(snapshot, query, targets)))

    def Trace(self, request: pb.TraceRequest, context: ServicerContext) -> Iterator[pb.TraceResponse]:
        check_sequence(request.sequence)
        snapshot, codes = wire.decode_snapshot(request.snapshot), wire.decode_codes(request.codes)
        alignments = self._aligner.trace(snapshot, codes, request.sequence, wire.decode_targets(request.targets))
        return (pb.TraceResponse(alignments=block) for block in wire.encode_alignments(alignments))

    def Align(
        self, requests: Iterator[pb.AlignerServiceAlignRequest], context: ServicerContext
    ) -> Iterator[pb.AlignerServiceAlignResponse]:
        messages = list(requests)
        sequences = [check_sequence(message.sequence) for message in messages if message.part.last]
        if not sequences:
            raise InputError("there is no protein to align")
        embeddings = list(wire.decode_embeddings(message.part for message in messages))
        query, *targets = map(EmbeddedProtein, sequences, embeddings)
        mode = wire.decode_choice(wire.MODES, messages[0].mode, "mode")
        alignments = self._aligner.align(query, targets, mode, wire.decode_scoring_scheme(messages[0]))
        return (pb.AlignerServiceAlignResponse(alignments=block) for block in wire.encode_alignments(alignments))


def service(aligner: Aligner) -> Service:
    add_to = partial(add_AlignerServiceServicer_to_server, _Servicer(aligner))
    return Service(pb.DESCRIPTOR.services_by_name["AlignerService"], add_to, aligner.warm)
