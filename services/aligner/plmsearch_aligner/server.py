"""This module serves the aligner over gRPC."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
from grpc import ServicerContext

from plmsearch import __version__
from plmsearch.contracts import EmbeddedProtein
from plmsearch.errors import InputError
from plmsearch.model.alignment_table import Regions
from plmsearch.proteins.records import MAX_RESIDUES, batched, check_sequence
from plmsearch.rpc import aligner_wire, wire
from plmsearch.server import estimates
from plmsearch.server.info import database_infos, share_info
from plmsearch.server.limits import MIB
from plmsearch.server.memory import reserve_memory
from plmsearch.server.serving import Service
from plmsearch.v1 import aligner_pb2 as pb
from plmsearch.v1.aligner_pb2_grpc import AlignerServiceServicer, add_AlignerServiceServicer_to_server
from plmsearch_aligner.aligner import Aligner

# `Align` takes a stream of any length, so it reads and aligns the targets one block at a time.
BLOCK_BYTES = 16 * MIB
PROTEIN_OVERHEAD_BYTES = 2_000  # its Python objects, and its alignment
MAX_PROTEIN_BYTES = 4 * MIB  # the longest protein's codes, vectors and letters
MAX_PAPER_PROTEIN_BYTES = 128 * MIB  # with states of 1,280 numbers for each residue

_Received = tuple[EmbeddedProtein, Regions]  # a protein, and the regions that its alignment may not use


class _Servicer(AlignerServiceServicer):
    """The calls of `AlignerService`, which `aligner.proto` documents."""

    def __init__(self, aligner: Aligner) -> None:
        self._aligner = aligner

    def Info(self, request: pb.AlignerServiceInfoRequest, context: ServicerContext) -> pb.AlignerServiceInfoResponse:
        return pb.AlignerServiceInfoResponse(
            version=__version__,
            databases=database_infos(self._aligner.databases),
            threads=self._aligner.threads,
            share=share_info(self._aligner.databases),
        )

    def Score(self, request: pb.ScoreRequest, context: ServicerContext) -> Iterator[pb.ScoreResponse]:
        snapshot = wire.decode_snapshot(request.snapshot)
        targets = wire.decode_targets(request.targets)
        sequence = check_sequence(request.sequence)
        reserve_memory(estimates.score_bytes(len(sequence), len(targets)))
        yield pb.ScoreResponse(scores=wire.encode_tensor(self._aligner.score(snapshot, sequence, targets)))

    def Trace(self, request: pb.TraceRequest, context: ServicerContext) -> Iterator[pb.TraceResponse]:
        snapshot = wire.decode_snapshot(request.snapshot)
        targets = wire.decode_targets(request.targets)
        sequence = check_sequence(request.sequence)
        database = self._aligner.databases.at(snapshot)
        target_residues = int(database.sequences.lengths[database.ordinals(targets)].sum())
        alignment_bytes = estimates.alignment_bytes(len(sequence), len(targets), target_residues)
        reserve_memory(estimates.score_bytes(len(sequence), len(targets)) + alignment_bytes)
        query = aligner_wire.decode_traced_query(request)
        alignments = self._aligner.trace(snapshot, query, targets, aligner_wire.decode_regions(request.excluded))
        return (pb.TraceResponse(alignments=block) for block in aligner_wire.encode_alignments(alignments))

    def Align(
        self, requests: Iterator[pb.AlignerServiceAlignRequest], context: ServicerContext
    ) -> Iterator[pb.AlignerServiceAlignResponse]:
        first = next(requests)  # the guard refuses a call that has none
        mode = wire.decode_choice(wire.MODES, first.mode, "mode")
        scheme = aligner_wire.decode_scoring_scheme(first)
        max_protein_bytes = MAX_PAPER_PROTEIN_BYTES if scheme == "paper" else MAX_PROTEIN_BYTES
        reserve_memory(_align_bytes(max_protein_bytes))
        proteins = _read_proteins(chain([first], requests), max_protein_bytes)
        query, _ = next(proteins)
        for batch in batched(proteins, BLOCK_BYTES, _protein_bytes):
            targets, regions = zip(*batch, strict=True)
            alignments = self._aligner.align(query, targets, mode, scheme, _joined(regions))
            for block in aligner_wire.encode_alignments(alignments):
                yield pb.AlignerServiceAlignResponse(alignments=block)


def _align_bytes(max_protein_bytes: int) -> int:
    """Return the most that an `Align` call holds: a block and its copy, and a protein as messages, parts and whole."""
    return 2 * BLOCK_BYTES + 3 * max_protein_bytes + estimates.score_bytes(MAX_RESIDUES, 0)


def _read_proteins(requests: Iterable[pb.AlignerServiceAlignRequest], max_bytes: int) -> Iterator[_Received]:
    """Yield each protein as soon as its last part has come."""
    parts = []
    size = 0
    for request in requests:
        parts.append(request.part)
        size += request.ByteSize() + PROTEIN_OVERHEAD_BYTES
        if size > max_bytes:
            raise InputError(f"a protein's embedding is over the aligner's limit of {max_bytes // MIB} MiB")
        if request.part.last:
            (embedding,) = wire.decode_embeddings(parts)
            parts = []
            size = 0
            protein = EmbeddedProtein(check_sequence(request.sequence), embedding)
            yield protein, aligner_wire.decode_regions(request.excluded)
    if parts:
        raise InputError("the stream ended before a protein's last part")


def _joined(regions: Sequence[Regions]) -> Regions:
    if len({one_target.shape for one_target in regions}) > 1:
        raise InputError("excluded must have as many regions for each target")
    return np.concatenate(regions)


def _protein_bytes(received: _Received) -> int:
    protein, regions = received
    embedding = protein.embedding
    state_bytes = 0 if embedding.states is None else embedding.states.nbytes
    return embedding.codes.nbytes + embedding.vectors.nbytes + state_bytes + regions.nbytes + PROTEIN_OVERHEAD_BYTES


def service(aligner: Aligner) -> Service:
    """Return the gRPC service that answers from this aligner."""
    add_to = partial(add_AlignerServiceServicer_to_server, _Servicer(aligner))
    return Service(pb.DESCRIPTOR.services_by_name["AlignerService"], add_to, aligner.warm)
